use layoutbench_layouts::logical::BufferValue;

use super::*;

fn entry(instructions: &str) -> String {
    format!("HloModule m, is_scheduled=true\nENTRY e {{\n{instructions}\n}}")
}

fn lives(workload: &Workload) -> String {
    let lives = workload.memory.as_ref().unwrap().lives.iter();
    let lives: Vec<_> = lives
        .map(|l| format!("{}:{}-{}", l.buffer, l.start, l.end))
        .collect();
    lives.join(" ")
}

#[test]
fn copies_and_transposes_become_cases() {
    let module = parsed(MODULE).unwrap();
    let expected = [
        "7 x reorder f32 5x3 ab ba",
        "1 x reorder f32 2x3x4x5 abcd acbd",
        "1 x reorder f32 3x5 ab AB2a2b",
    ];
    assert_eq!(cases(&module), expected);
    assert_skipped(
        &module,
        &[(41, "other work: negate"), (43, "memory space 0 to 1")],
    );
}

#[test]
fn a_fusion_folds_into_one_reorder_in_the_dims_of_its_source() {
    for (body, expected) in [
        (
            "p = u8[2,3,4]{0,1,2} parameter(0)\nt = u8[4,2,3]{2,1,0:T(8)} transpose(p), dimensions={2,0,1}",
            Ok("reorder u8 2x3x4 cba caB8b"),
        ),
        (
            "p = u8[6,4] parameter(0)\nt = u8[4,6] transpose(p), dimensions={1,0}\n\
             r = u8[4,2,1,3] reshape(t)\nc = u8[4,2,1,3]{1,2,3,0} copy(r)",
            Ok("reorder u8 2x3x4 abc cba"),
        ),
        (
            "p = u8[6,4]{0,1} parameter(0)\nc = u8[6,4]{1,0} copy(p)\n\
             b = u8[2,2,6]{0,1,2} bitcast(c)\nd = u8[2,2,6]{1,0,2} copy(b)",
            Ok("reorder u8 6x2x2 bca acb"),
        ),
        (
            "p = u8[3,2] parameter(0)\nt = u8[2,3] transpose(p), dimensions={1,0}\n\
             r = u8[3,2] reshape(t)\nc = u8[3,2]{0,1} copy(r)",
            Err("no single reorder"),
        ),
        (
            "p = u8[3,2] parameter(0)\nt = u8[3,2] transpose(p), dimensions={1,0}",
            Err("do not agree"),
        ),
        (
            "p = u8[3,2] parameter(0)\nt = u8[2,3] transpose(p), dimensions={1,1}",
            Err("permutation"),
        ),
        (
            "p = s4[3,2] parameter(0)\nc = s4[3,2]{0,1} copy(p)",
            Err("not stored at their own size"),
        ),
        (
            "p = u8[2] parameter(0)\nv = s8[2] convert(p)\nc = s8[2] copy(v)",
            Ok("convert u8 s8 2 a a"),
        ),
        (
            "p = f32[2] parameter(0)\nv = f16[2] convert(p)\nw = f32[2] convert(v)",
            Err("more than once"),
        ),
        (
            "p = u8[4,6] parameter(0)\nv = u8[4,6] reverse(p), dimensions={1}\nr = u8[4,2,3] reshape(v)\n\
             s = u8[4,2,2] slice(r), slice={[0:4:1], [0:2:1], [0:3:2]}",
            Ok("convert u8 u8 4x2x2 strides:6x3x2 abc flip=bc"),
        ),
        (
            "p = u8[4,6] parameter(0)\nz = u8[] constant(0)\nd = u8[2,11]{0,1} pad(p, z), padding=-1_-1_0x0_0_1",
            Ok("reorder u8 2x6 ab strides:1x4"),
        ),
        (
            "p = u8[2,2,2,2,2,2,2,2,2,2,2,2,3] parameter(0)\n\
             t = u8[3,2,2,2,2,2,2,2,2,2,2,2,2] transpose(p), dimensions={12,0,1,2,3,4,5,6,7,8,9,10,11}",
            Ok("reorder u8 4096x3 ab ba"),
        ),
        (
            "p = s4[4,2]{1,0:E(4)} parameter(0)\nc = bf16[4,2]{0,1} convert(p)",
            Ok("convert s4 bf16 4x2 ab ba"),
        ),
        (
            "p = u8[4,6] parameter(0)\nz = u8[] constant(0)\nd = u8[7,5]{0,1} pad(p, z), padding=1_2x-2_1",
            Ok("reorder u8 4x4 strides:6x1 ba pad=1x0:2x1"),
        ),
        (
            "p = u8[4,6] parameter(0)\nz = u8[] constant(0)\nd = u8[7,6] pad(p, z), padding=1_2x0_0\nv = u8[7,6] reverse(d), dimensions={0}\n\
             t = u8[6,7] transpose(v), dimensions={1,0}",
            Ok("convert u8 u8 4x6 ab ba flip=a pad=2x0:1x0"),
        ),
        (
            "p = u8[4,6] parameter(0)\nz = u8[] constant(0)\nt = u8[6,4] transpose(p), dimensions={1,0}\nr = u8[1,24] reshape(t)\n\
             d = u8[2,32] pad(r, z), padding=1_0x8_0",
            Ok("reorder u8 1x4x6 bac acb pad=1x0x2:0x0x0"),
        ),
        (
            "p = u8[4,6] parameter(0)\nz = u8[] constant(0)\nt = u8[6,4] transpose(p), dimensions={1,0}\nr = u8[24] reshape(t)\n\
             d = u8[25] pad(r, z), padding=1_0",
            Ok("reorder u8 4x6 ab ba"),
        ),
        (
            "p = u8[4,6] parameter(0)\nz = u8[] constant(0)\nd = u8[9,6] pad(p, z), padding=1_2x0_0",
            Err("do not agree"),
        ),
        ("p = u8[] parameter(0)\nc = u8[] copy(p)", Err("scalar")),
    ] {
        let text =
            format!("HloModule m\nf {{\n{body}\n}}\nENTRY e {{ r = u8[] fusion(), calls=f }}");
        let module = parsed(text).unwrap();
        match expected {
            Ok(case) => {
                assert_eq!(cases(&module), [format!("1 x {case}")]);
                let leaves_padding_out = body.contains("pad(") && !case.contains("pad=");
                assert_eq!(module.entries[0].left_out.is_some(), leaves_padding_out);
            }
            Err(reason) => assert_skipped(&module, &[(body.lines().count() as u64 + 4, reason)]),
        }
    }
}

#[test]
fn every_move_is_a_case_or_is_listed() {
    let module = parsed(MOVES).unwrap();
    let expected = [
        "1 x reorder u8 224x224x3 strides:1920x3x1 abc",
        "1 x convert u8 u8 480x640x3 abc abc flip=b",
        "1 x copy u8 480x640x3 abc pad=2x2x0",
        "1 x convert u8 f32 224x224x3 strides:1920x3x1 cab flip=c",
        "2 x reorder u8 480x640x3 abc strides:3840x6x1",
        "2 x copy f32 8x16 strides:32x1",
    ];
    assert_eq!(cases(&module), expected);
    assert!(module.entries.iter().all(|entry| entry.left_out.is_none()));
    assert_skipped(
        &module,
        &[(31, "tiled"), (32, "broadcast"), (33, "run time")],
    );
}

#[test]
fn modules_are_read_as_pasted() {
    let body = "ENTRY %main (x: f32[4,6]) -> f32[6,4] {\n  %x = f32[4,6]{1,0} parameter(0)\n  \
        ROOT %t = f32[6,4]{1,0} transpose(f32[4,6]{1,0} %x), dimensions={1,0}\n}";
    let module = format!("HloModule m, is_scheduled=true\n\n{body}");
    let prefixed = |prefix: fn(usize) -> String| {
        let lines = module.lines().zip(8..);
        lines
            .map(|(line, number)| format!("{}{line}\n", prefix(number)))
            .collect::<String>()
    };
    for pasted in [
        format!("I did not expect this:\n```\n{body}\n```\nWhy?"),
        format!("See {module}\nThat is all."),
        prefixed(|second| format!("2026-03-04T10:11:{second}.1234567Z ")),
        prefixed(|thread| format!("I0304 10:11:12.123 {thread:4} dump.cc:57] ")),
        prefixed(|number| format!("{number:6}\t")),
        prefixed(|_| "> ".to_owned()),
        format!(
            "Slow op: `{}`, and that is odd",
            body.lines().nth(2).unwrap()
        ),
        body.lines()
            .skip(1)
            .take(2)
            .collect::<Vec<_>>()
            .join("\n")
            .replace("(f32[4,6]{1,0} ", "("),
    ] {
        assert_eq!(
            cases(&parsed(&pasted).unwrap()),
            ["1 x reorder f32 4x6 ab ba"],
            "{pasted}"
        );
    }
    let bare =
        parsed("%c = f32[4]{0} copy(%p)\n%f = f32[4]{0} fusion(%c), kind=kLoop, calls=%gone")
            .unwrap();
    assert_skipped(
        &bare,
        &[
            (1, "operand is not in the text"),
            (2, "body is not in the text"),
        ],
    );
}

#[test]
fn layouts_inside_an_uncompiled_module_mean_nothing() {
    let body = "ENTRY e {\nx = f32[2,3,4]{2,1,0} parameter(0)\nr = f32[6,4]{1,0} reshape(x)\n\
        ROOT t = f32[2,4,3]{1,2,0} transpose(x), dimensions={0,2,1}\n}";
    let header = |result| {
        format!(
            "HloModule m, entry_computation_layout={{(f32[2,3,4]{{2,1,0}})->f32[2,4,3]{result}}}\n"
        )
    };
    for (header, to) in [
        (header("{2,1,0}"), "acb"),
        (header("{0,1,2}"), "bca"),
        (header("{1,2,0}"), "acb"),
        (String::new(), "acb"),
    ] {
        let module = parsed(header + body).unwrap();
        assert_eq!(cases(&module), [format!("1 x reorder f32 2x3x4 abc {to}")]);
        assert!(module.warnings[0].contains("not compiled"));
    }
}

#[test]
fn buffers_live_from_their_definition_to_their_last_use() {
    let module = parsed(MODULE).unwrap();
    assert_eq!(
        lives(&module),
        "in{0}:0-12 in{1,0}:0-12 in{1,1}:0-12 in{1}:0-12 in{}:0-12 shuffled{}:2-6 m{}:0-4 \
         tiled{}:4-6 pair{0}:6-12 pair{1}:6-6 pair{}:6-7 turned{}:8-12 far{}:10-10 out{}:11-12"
    );
    let memory = module.memory.unwrap();
    let peak = memory.peak.as_ref().unwrap();
    assert_eq!((peak.step, peak.bytes), (6, 480 + 4 + 480 + 96 + 60 + 400));
    let holds = |name: &str| {
        let mut buffers = memory.lives.iter().map(|life| &life.buffer);
        buffers.any(|buffer| buffer.instruction() == name && peak.live.contains(buffer.id()))
    };
    assert!(holds("tiled") && !holds("m") && !holds("turned"));
    assert_eq!(memory.padding_bytes(), 36);
    assert!(memory.not_modelled[0].contains("loops"));
}

#[test]
fn a_choice_of_tuples_keeps_both_alive() {
    let module = parsed(entry(
        "p = pred[] parameter(0)\na = f32[] constant(1)\nb = f32[] constant(2)\n\
         ta = (f32[]) tuple(a)\ntb = (f32[]) tuple(b)\ns = (f32[]) tuple-select(p, ta, tb)\n\
         g = f32[] get-tuple-element(s), index=0\nROOT n = f32[] negate(g)",
    ));
    assert_eq!(
        lives(&module.unwrap()),
        "p{}:0-8 a{}:1-7 b{}:2-7 ta{}:3-5 tb{}:4-5 s{}:5-6 n{}:7-8"
    );
}

#[test]
fn an_unbounded_extent_leaves_the_peak_unknown() {
    let module = parsed(entry("p = f32[?,2] parameter(0)")).unwrap();
    assert!(module.memory.unwrap().peak.is_none());
}

#[test]
fn damage_has_a_place_and_a_cause() {
    let deep = format!("p = {} parameter(0)", "(".repeat(100_000));
    for (text, said) in [
        (
            entry("a = f32[2] negate(b)"),
            "file:3: `b` is used before it is defined",
        ),
        (
            entry("a = f32[] constant(0)\na = f32[] constant(0)"),
            "file:4: `a`: the name is defined twice",
        ),
        (
            entry("a = f32[] call(), to_apply=e"),
            "file:3: `a`: `e` is not defined before it",
        ),
        (
            entry("a = () tuple()\nb = f32[] get-tuple-element(a), index=0"),
            "no such element",
        ),
        (entry(&deep), "limit of 64"),
        (
            "HloModule m\nENTRY e {".to_owned(),
            "file:2: expected a computation, but the module is cut off",
        ),
        (MODULE.repeat(2), "file:46: a second module"),
    ] {
        let message = refusal(text);
        assert!(message.contains(said), "{message}");
    }
}

const CONVERTING_COPY: &str = "1 x convert f32 bf16 256x4x384 aBC4b128c bAC4a128c2a";

#[test]
fn a_copy_may_convert() {
    let module = parsed(include_str!("converting-copy.hlo")).unwrap();
    assert_eq!(cases(&module), [CONVERTING_COPY]);
}

#[test]
fn f8e4m3_is_moved_as_a_type_of_its_own() {
    let module = parsed(entry(
        "p = f8e4m3[2,3] parameter(0)\nc = f8e4m3[2,3]{0,1} copy(p)\nv = f32[2,3] convert(p)",
    ))
    .unwrap();
    assert_eq!(cases(&module), ["1 x reorder f8_e4m3ieee 2x3 ab ba"]);
    assert_skipped(&module, &[(5, "the types that convert")]);
}

#[test]
fn without_a_whole_entry_every_computation_is_read() {
    let cut_off = include_str!("cut-off.hlo");
    let no_entry = &cut_off[..cut_off.find("%fused_computation.3").unwrap()];
    for text in [no_entry, cut_off, &format!("{cut_off}...\n```\nWhy?")] {
        let module = parsed(text).unwrap();
        let expected = [CONVERTING_COPY, "1 x reorder f32 64x640 AB8a128b BA8b128a"];
        assert_eq!(cases(&module), expected);
        assert!(module.warnings[0].contains("cut off or has no ENTRY") && module.memory.is_none());
    }
    let fused = no_entry.replace("ROOT %copy.2", "%c").replace(
        "copy(%p.2)",
        "copy(%p.2)\n  ROOT %n = f32[64,640]{0,1:T(8,128)} negate(%c)",
    );
    assert_skipped(&parsed(fused).unwrap(), &[(11, "other work: negate")]);
}

#[test]
fn a_module_cut_anywhere_gives_only_cases_that_it_holds() {
    let whole = parsed(MOVES).unwrap();
    let mut most = 0;
    for end in MOVES.find("ENTRY").unwrap()..MOVES.rfind('}').unwrap() {
        let module = parsed(&MOVES[..end]).unwrap_or_else(|error| panic!("{end}: {error}"));
        let is_held = |case| whole.cases().any(|held| held == case);
        assert!(module.cases().all(is_held), "{end}: {:?}", cases(&module));
        most = module.entries.len();
    }
    assert_eq!(most, whole.entries.len());
}
