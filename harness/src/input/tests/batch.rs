use super::*;

/// Reads the first of some files.
fn with_files<S: AsRef<str>>(files: &[(S, S)]) -> Result<Workload, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name.as_ref());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.as_ref()).unwrap();
    }
    read(&folder.path().join(files[0].0.as_ref())).map_err(|error| format!("{error:#}"))
}

#[test]
fn dims_stand_for_the_product_of_the_lists() {
    let batch = parsed(
        "--sdt=f32,s8 --ddt=,u2 # --ddt=u8\n\
         --dtag=axb, \\\n  aB\\\n x8b --runtime-dim-mask=0,63 2x16x3_n\"a#b\"\n\
         --reset --strides=:9x2 2x3 --strides= \\\n --stag=ba 4x5\n\
         --attr-post-ops=relu 6x6 --reset --oflag=,zp_comp:1 7\n\
         --reset --dt=bf16 --tag=Ab4a,any,abc 3x3 --engine=gpu --reset 3x4",
    )
    .unwrap();
    let expected = [
        "reorder f32 2x16x3 abc acb",
        "reorder f32 2x16x3 abc aBc8b",
        "convert s8 f32 2x16x3 abc acb",
        "convert s8 f32 2x16x3 abc aBc8b",
        "reorder f32 2x3 ab strides:9x2",
        "reorder f32 4x5 ba ab",
        "copy f32 7 a",
        "zero-pad bf16 3x3 Ab4a",
    ];
    assert_eq!(cases(&batch), expected);
    assert_skipped(
        &batch,
        &[
            (4, "`u2`"),
            (7, "relu"),
            (8, "hidden"),
            (8, "rank 3"),
            (8, "GPU"),
        ],
    );
}

#[test]
fn attributes_multiply_with_the_types() {
    let batch = parsed(
        "--ddt=s8 --attr-scales=,src:per_dim_0+dst:per_dim_1,src:common:2 --oflag=,zp_comp:1 4x6\n\
         --reset --sdt=s4 --attr-scales=src:per_tensor:f16:1x16 --attr-zero-points=src0:common:-1 8x64\n\
         --reset --alg=reference --attr=\"oscale=per_dim_1:0.5;\" 2x3",
    )
    .unwrap();
    let expected = [
        "convert f32 s8 4x6 ab ab",
        "convert f32 s8 4x6 ab ab scale=4x6",
        "convert f32 s8 4x6 ab ab scale=1",
        "convert s4 f32 8x64 ab ab scale=8x4 shift=1",
        "convert f32 f32 2x3 ab ab scale=1x3",
    ];
    assert_eq!(cases(&batch), expected);
    assert!(
        batch
            .lower_bound_summary()
            .unwrap()
            .ends_with("3 cases, measured without compensation sums")
    );
}

#[test]
fn names_give_counts_that_add_up() {
    let batch = parsed("2x3_n\"a.inf*3000\" 4x5n\"b*1\" 2x3_n\"c*2\" 2x3").unwrap();
    assert_eq!(
        cases(&batch),
        ["3003 x copy f32 2x3 ab", "1 x copy f32 4x5 ab"]
    );
}

#[test]
fn commands_are_read_as_pasted() {
    for pasted in [
        "$ OMP_NUM_THREADS=4 numactl -C 0-3 ./benchdnn --reorder --mode=P --stag=ba 64x32",
        "It is slow:\n```\nPS C:\\b> .\\benchdnn.exe --reorder \\\n  --stag=\"ba\" \\\n 64x32 2>&1 | tee log\n```\nThanks",
        "0:PASSED __REPRO: --reorder --stag=ba 64x32\ntests:1 passed:1",
        "Run `benchdnn --reorder --stag=ba 64x32` twice.",
    ] {
        assert_eq!(
            cases(&parsed(pasted).unwrap()),
            ["reorder f32 64x32 ba ab"],
            "{pasted}"
        );
    }
    let two = parsed("benchdnn --reorder --stag=ba 2x3\nbenchdnn --reorder 4x5").unwrap();
    assert_eq!(cases(&two), ["reorder f32 2x3 ba ab", "copy f32 4x5 ab"]);
}

#[test]
fn includes_lie_beside_their_file_and_share_its_state() {
    let batch = with_files(&[
        ("top", "--dtag=ba --batch=sets/a 4x4 --batch=sets/shapes"),
        ("sets/a", "--batch=shapes --sdt=u8 --ddt=u8,u2"),
        ("sets/shapes", "\n2x3"),
    ])
    .unwrap();
    let expected = ["f32 2x3", "u8 4x4", "u8 2x3"].map(|t| format!("reorder {t} ab ba"));
    assert_eq!(cases(&batch), expected);
    assert_skipped(&batch, &[(1, "`u2`"), (2, "supported (in shapes)")]);
}

#[test]
fn runaway_files_meet_their_limits() {
    let chain = |length: usize, fan_out: usize| {
        let file = |n| {
            (
                format!("f{n}"),
                format!("--batch=f{} ", n + 1).repeat(fan_out),
            )
        };
        let last = (format!("f{length}"), "2x3".to_owned());
        with_files(&(0..length).map(file).chain([last]).collect::<Vec<_>>())
    };
    assert!(chain(32, 1).is_ok());
    assert!(chain(33, 1).unwrap_err().contains("limit of 32"));
    assert!(
        chain(30, 2)
            .unwrap_err()
            .contains("more than 10000 includes")
    );

    let cycle = with_files(&[("a", "--batch=b"), ("b", "\n--batch=./a")]).unwrap_err();
    assert!(
        cycle.ends_with("b:2: the includes form a cycle: a -> b -> a"),
        "{cycle}"
    );

    let lists = |n| refusal(format!("--sdt={0} --ddt={0} --stag={0} 2x3", ",".repeat(n)));
    assert!(lists(100).contains("more than 1000000 problems"));
    assert!(lists(1000).contains("more than 1000 values"));
}

#[test]
fn mistakes_have_a_place() {
    assert!(refusal("--reset\n--stga=ab 2x3").starts_with("file:2: `--stga`"));
    assert!(refusal("--reset\n--stga=ab 2x3").ends_with("did you mean `--stag`?"));
    assert!(refusal("--alg=relu --dt=f32 --tag=aBx16b 2x19").contains("belongs to another driver"));
    assert!(refusal("--sdt=f32:f32 2x19").contains("belongs to another driver"));
    assert!(refusal("--conv ic3oc8").contains("`--conv` is not"));
    assert!(refusal("--reset 2x3y").starts_with("file:1: bad dims"));
    assert!(refusal("--batch=missing").contains("cannot include"));
    assert!(refusal("--sdt=f32").contains("no dims"));
}

#[test]
fn values_other_than_tags_are_read_in_any_letter_case() {
    let batch = "--ddt=S8 --dtag=aB4b --cross-engine=NONE --attr-scales=SRC:PER_DIM_1 2x8";
    assert_eq!(
        cases(&parsed(batch).unwrap()),
        ["convert f32 s8 2x8 ab aB4b scale=1x8"]
    );
}
