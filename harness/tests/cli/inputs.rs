//! Choosing cases, `inspect` and `replay`.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox};

const LOG: &str = "\
onednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:1
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0,,,8x8,9
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0,,,256x256,0.1
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0,,,256x256,0.2
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f4_e2m1::blocked:ba::f0,,,8x8,3.1
onednn_verbose,v1,primitive,exec,cpu,softmax,jit:uni,forward_inference,src:f32::blocked:ba::f0,,,8x8,0
";

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn files_flags_and_suites_mix_into_one_list_of_distinct_cases() {
    let sandbox = Sandbox::new();
    sandbox.write("mine", "copy F32 1x16x16x16 NCHW\nreorder f32 8x8 nc cn\n");
    let log = File::open(sandbox.write("log", LOG)).unwrap();
    let line = "run mine - --case 'copy u8 {1,2} a' --suite reference --list";
    let listed = Finished::of(sandbox.command(line).stdin(log)).exits(0);
    let cases: Vec<_> = listed.stdout.lines().collect();
    assert_eq!(cases.len(), 2 + 1 + 2 + 50);
    assert_eq!(
        cases[1..4],
        [
            "reorder f32 8x8 ab ba",
            "reorder f32 256x256 ab ba",
            "copy u8 1 a"
        ]
    );
    listed
        .complains("25% of the logged time")
        .complains("line 5: the type `f4_e2m1`");
    assert!(!sandbox.path("results").exists());
}

#[test]
fn shards_divide_what_the_filter_keeps() {
    let sandbox = Sandbox::new();
    let list =
        |flags: &str| sandbox.run(&format!("run --case 'copy u8 {{8..14}} a' --list {flags}"));
    assert_eq!(
        list("--filter ' 1. ' --shard 2/2").exits(0).stdout,
        "copy u8 11 a\ncopy u8 13 a\n"
    );
    assert_eq!(list("--shard 8/8").exits(0).stdout, "");
    list("--shard 0/2").exits(2).complains("from 1 to N");
    list("--filter nchw")
        .exits(2)
        .complains("such as `copy u8 8 a`");
}

#[test]
fn bad_input_exits_2_with_its_place_cause_and_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("typo", "# fine\ncopy f32 1x3x8x8 nhwx\n");
    sandbox.write("empty", "");
    for command in ["run", "inspect", "replay"] {
        let run = |file| sandbox.run(&format!("{command} {file}")).exits(2);
        run("typo").complains("typo:2: bad layout `nhwx`: no such layout; did you mean `nhwc`?");
        run("empty").complains("empty is empty");
        run("missing").complains("cannot open missing");
    }
    sandbox
        .run("run quick")
        .exits(2)
        .complains("`--suite quick`");
    sandbox
        .run("run copy f32 4 a")
        .exits(2)
        .complains("`--case 'LINE'`");
    let slip = sandbox.run("run --list --case 'copy u8 1x224x224x3 nhwc'");
    slip.exits(0)
        .complains("did you mean `copy u8 1x3x224x224 acdb`?");
}

#[test]
fn inspect_explains_a_case() {
    let sandbox = Sandbox::new();
    let shown = sandbox
        .run("inspect reorder f32 1x3x5x5 nchw nChw8c --isa portable")
        .exits(0);
    shown
        .prints("reorder f32 1x3x5x5 abcd aBcd8b\n")
        .prints("200x200x40x8")
        .prints("500 bytes, 62% of the size")
        .prints("0 1 2 . . . . . 0 1 2 . . . . .")
        .prints("portable");
    let shown = sandbox
        .run("inspect 'zero-pad f32 1x3x5x5 nChw8c' --json")
        .exits(0);
    assert_eq!(
        parsed(&shown.stdout)["cases"][0]["dst"]["padded_dims"],
        json!([1, 8, 5, 5])
    );
    sandbox
        .run("inspect 'copy f32 0x3 ab'")
        .exits(0)
        .prints("the tensor is empty");
}

#[test]
fn inspect_lists_a_file_with_null_where_it_does_not_say() {
    let sandbox = Sandbox::new();
    let inspect = |text: &str| {
        sandbox.write("my file", text);
        parsed(&sandbox.run("inspect 'my file' --json").exits(0).stdout)
    };
    let counts = |case: &Value| json!([case["case"], case["calls"], case["logged_ms"]]);

    let log = inspect(LOG);
    assert_eq!(
        counts(&log["cases"][1]),
        json!(["reorder f32 256x256 ab ba", 2, 0.3])
    );
    assert_eq!(
        log["skipped"],
        json!([{"line": 5, "reason": "the type `f4_e2m1` is not supported"}])
    );
    for key in ["peak_live_bytes", "passes", "setup_ms", "pass_ms"] {
        assert_eq!(log.get(key), Some(&Value::Null));
    }
    let repeated = inspect(&(LOG.replace(",9\n", ",19\n") + LOG + LOG));
    assert_eq!(
        json!([
            repeated["passes"],
            repeated["setup_ms"],
            repeated["pass_ms"]
        ]),
        json!([3, 10.0, 12.4])
    );
    assert_eq!(
        counts(&inspect("--dtag=ba 2x3")["cases"][0]),
        json!(["reorder f32 2x3 ab ba", null, null])
    );

    let module =
        inspect("ENTRY e {\na = f32[3,5] parameter(0)\nb = f32[3,5]{1,0:T(2,2)} copy(a)\n}");
    assert_eq!(module["peak_live_bytes"], 60 + 96);
    let shown = sandbox.run("inspect 'my file'").exits(0);
    shown
        .prints("156 bytes at step 1 (b)")
        .prints("1-2")
        .prints("lost to padding: 36 bytes");
}

#[test]
fn replay_measures_warm_and_fresh_and_ranks_by_what_it_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("log", LOG);
    let shown = sandbox.run("replay log --time 0.01 --out out").exits(0);
    let shown = shown
        .prints("that its logged primitives take")
        .prints("median");
    let mut table = shown
        .stdout
        .lines()
        .skip_while(|line| !line.starts_with("Layout changes;"))
        .take_while(|line| !line.is_empty());
    assert!(table.clone().count() > 3 && table.all(|line| line.len() <= 100));
    let rows = sandbox.rows("out");
    assert!(
        rows.iter()
            .all(|row| row["status"] == "ok" && row["threads"] == "1")
    );
    let caches: Vec<_> = rows.iter().map(|row| &row["cache"]).collect();
    assert_eq!(caches, ["warm", "fresh", "warm", "fresh"]);
    let replay = &parsed(&sandbox.read("out/run.json"))["replay"];
    assert_eq!(replay["cases"][0]["case"], "reorder f32 256x256 ab ba");
    assert_eq!(replay["skipped"][0]["line"], 5);
}

#[test]
fn two_logs_are_set_side_by_side_with_the_winner_first() {
    let sandbox = Sandbox::new();
    sandbox.write("a.log", LOG.repeat(3));
    sandbox.write("b.log", LOG.replace(",9\n", ",2.8\n").repeat(3));
    let shown = sandbox.run("replay a.log b.log --out out").exits(0);
    let answer = "A steady pass takes 12.4 ms in a.log and 6.20 ms in b.log: b.log wins";
    assert!(shown.stdout.starts_with(answer), "{}", shown.stdout);
    shown.prints("Set-up takes").prints("-6.20 ms");
    sandbox
        .run("report out --out again")
        .exits(0)
        .prints(answer);
    sandbox
        .run("replay a.log b.log --list")
        .exits(2)
        .complains("give one log");
}
