//! Conversions, 4-bit and 16-byte types, on every engine.

use crate::libraries::{cc, example, own_library};
use crate::support::{CsvRow, Sandbox};

const CASES: &str = "\
convert  u8  f32  1x3x6x10 acdb abcd scale=channel shift=channel flip=b
convert  u8  f32  1x3x6x10 acdb abcd scale=1 shift=1
convert  f32 u8   2x19x3x3 abcd aBcd16b scale=1 shift=1
convert  f32 s8   8x16x3x3 abcd ABcd4b16a4b scale=8x1x1x1
convert  f32 bf16 2x19x3x3 abcd acdb
convert  s4  bf16 8x64     ab ab scale=8x2
convert  f32 f32  4x6      ab ba shift=1
convert  f32 f32  4x6x2    abc cba flip=ac
reorder  u4       5x7      ab ba
zero-pad s4       5x3      aB4b
reorder  c128     5x7      ab ba
zero-pad s64      2x19x5x7 aBcd16b
reorder  s32      2x19x5x7 aBcd3b aBcd5b
";

fn rows(engine: &str) -> Vec<CsvRow> {
    let sandbox = Sandbox::new();
    sandbox.write("cases.txt", CASES);
    sandbox.shell(&cc(&example(), "libsimple.so", ""));
    let arguments = format!("run cases.txt --engine '{engine}' --threads 1 --time 0.001 --out run");
    sandbox.run(&arguments).exits(0);
    sandbox.rows("run")
}

/// The first letter of each status, in the order of [`CASES`].
fn statuses(rows: &[CsvRow]) -> String {
    rows.iter().map(|row| &row["status"][..1]).collect()
}

#[test]
fn naive_does_every_conversion() {
    assert_eq!(statuses(&rows("naive")), "ooooooooooooo");
}

#[test]
fn our_kernels_do_every_conversion() {
    assert_eq!(statuses(&rows("layoutbench")), "ooooooooooooo");
    assert_eq!(
        statuses(&rows(own_library().to_str().unwrap())),
        "ooooooooooooo"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn inspect_does_not_make_the_values_of_a_scale() {
    // They would take 16 GiB, and the process may map 2.
    let case = "convert f32 s8 65536x65536 ab ba scale=65536x65536";
    for flags in ["", "--json"] {
        let program = env!("CARGO_BIN_EXE_layoutbench");
        let script = format!("ulimit -v 2000000; '{program}' inspect '{case}' {flags}");
        assert!(Sandbox::new().shell(&script).contains("plan"));
    }
}

#[test]
fn ndarray_flips_but_does_not_convert() {
    assert_eq!(statuses(&rows("ndarray")), "sssssssossoss");
}

#[test]
fn an_engine_that_knows_no_conversions_declines_them_and_stays_right() {
    assert_eq!(statuses(&rows("libsimple.so")), "ssssssssssoso");
}

#[test]
fn an_engine_that_knows_no_4_bit_types_is_not_asked_to_zero_pad_them() {
    let sandbox = Sandbox::new();
    let source = "#include \"engine.h\"\n\
        static int plan;\n\
        void *layoutbench_plan(const layoutbench_case *c) { return c->op == 2 ? &plan : 0; }\n\
        int layoutbench_run(void *p, const void *src, void *dst) { return p == src && src == dst; }\n\
        void layoutbench_free(void *p) { (void)p; }\n";
    sandbox.shell(&cc(&sandbox.write("old.c", source), "libold.so", ""));
    let arguments = "run --case 'zero-pad s4 5x3 aB4b' --engine ./libold.so --threads 1";
    sandbox
        .run(arguments)
        .exits(2)
        .complains("declines 4-bit types");
}

#[test]
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn onednn_converts_what_it_can_match_and_names_its_code() {
    let rows = rows("onednn");
    assert_eq!(statuses(&rows), "sooooosssssss");
    let code = |row: &CsvRow| [row["implementation"].clone(), row["fallback"].clone()];
    assert_eq!(code(&rows[2]), ["jit:uni", ""]);
    assert_eq!(code(&rows[5]), ["simple:any", "fallback"]);
}

#[test]
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn onednn_declines_what_it_accepts_and_gets_wrong() {
    let sandbox = Sandbox::new();
    let cases = "\
        convert u8  f32     6x6       aB4b ba scale=1x6 shift=1x6
        convert f32 f8_e5m2 19x6x2x8  bcda abcd
        convert f32 s32     16x1x3x16 abcd Cbda4c scale=16x1x3x1
        convert f32 s8      19x8x6x3  acdb abcd scale=19x8x1x3
        convert f32 s8      19x8x6x3  acdb abcd scale=19x8x1x1
        convert bf16 s8     2x18x3x4  abcd acdb";
    sandbox.write("cases.txt", cases);
    sandbox
        .run("run cases.txt --engine onednn --threads 1 --time 0.001 --out run")
        .exits(0);
    assert_eq!(statuses(&sandbox.rows("run")), "ssssoo");
}
