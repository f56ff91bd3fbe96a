//! Conversions, 4-bit and 16-byte types, on every engine.

use crate::libraries::{cc, example};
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
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn onednn_converts_what_it_can_match_and_names_its_code() {
    let rows = rows("onednn");
    assert_eq!(statuses(&rows), "sooooosssssss");
    let code = |row: &CsvRow| [row["implementation"].clone(), row["fallback"].clone()];
    assert_eq!(code(&rows[2]), ["jit:uni", ""]);
    assert_eq!(code(&rows[5]), ["simple:any", "fallback"]);
}
