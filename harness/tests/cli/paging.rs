//! Gathers, scatters, borders and partial groups, through every command that takes cases.

use crate::libraries::{cc, example, fixture, own_library};
use crate::support::{CsvRow, Sandbox};

const CASES: &str = "\
copy    bf16 5x4x16 abc gather=a:40
copy    f32  9x8 ab gather=a:4
copy    u8   6x5 strides:40x2 scatter=b:11
copy    u4   4x3 ab scatter=b:10
reorder f32  3x5x4 aBc4b cab gather=b:13 scatter=a:7 pad=0x1x0:0x2x3
reorder bool 1x3x6x7 nchw nhwc pad=0x0x1x2
convert f32  s8 7x12 ab aB8b scale=7x1 shift=1 flip=ab gather=a:30
convert u8   f32 4x6 strides:0x1 ab scale=1 gather=a:9
convert f8_e4m3 bf16 10x20 ab ba scale=3x3 shift=3x1 group=4x8 flip=b scatter=a:12
convert f4_e2m1 f32 6x40 ab ab group=1x32
convert f32  f4_e2m1 6x8 ab ba
";

fn statuses(rows: &[CsvRow]) -> String {
    rows.iter().map(|row| &row["status"][..1]).collect()
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("cases.txt", CASES);
    sandbox
}

#[test]
fn an_engine_is_right_on_every_probe_or_declines() {
    let sandbox = sandbox();
    sandbox.shell(&cc(&example(), "libsimple.so", ""));
    let library = own_library();
    let engines = [
        "layoutbench",
        "naive",
        library.to_str().unwrap(),
        "ndarray",
        "libsimple.so",
    ];
    let engines = engines.map(|it| format!("--engine '{it}'")).join(" ");
    let arguments = format!("run cases.txt {engines} --threads 1 --time 0.001 --out run");
    sandbox.run(&arguments).exits(0);
    let rows = sandbox.rows("run");
    assert_eq!(statuses(&rows), "oooss".repeat(CASES.lines().count()));
    assert!(rows.iter().all(|row| row["failed_probes"].is_empty()));
    sandbox.run("report run --out again").exits(0);
}

#[test]
fn a_flaw_in_a_table_or_a_border_is_wrong() {
    let sandbox = Sandbox::new();
    let cases =
        "copy u8 8x16 ab gather=a:50\ncopy u8 8x16 ab scatter=a:50\ncopy u8 8x16 ab pad=0x2";
    sandbox.write("cases.txt", cases);
    for (flaw, expected, fault) in [
        ("NONE", "ooo", ""),
        ("IGNORES_TABLE", "wwo", "wrong element"),
        ("KEEPS_TABLE", "wwo", "with another table"),
        ("TRUSTS_ADDRESS", "wwo", "with another table"),
        (
            "CLEARS_POOL",
            "owo",
            "an entry that the table does not name",
        ),
        ("SKIPS_BORDER", "oow", "dirty border at index [0, 18]"),
        ("MANGLES_ZERO", "www", "where the source has 0"),
    ] {
        sandbox.shell(&cc(
            &fixture("pages.c"),
            "libpages.so",
            &format!("-DFLAW={flaw}"),
        ));
        let arguments =
            format!("run cases.txt --engine ./libpages.so --threads 1 --time 0.001 --out {flaw}");
        sandbox
            .run(&arguments)
            .exits((flaw != "NONE").into())
            .complains(fault);
        assert_eq!(statuses(&sandbox.rows(flaw)), expected, "{flaw}");
    }
}

#[test]
fn a_function_takes_a_border_and_is_not_called_without_its_table() {
    let sandbox = Sandbox::new();
    let source = r#"#include "layoutbench.h"
        LAYOUTBENCH_FUNCTION("mine", "copy u8 * a pad=1\ncopy u8 4 a gather=a:9", uint8_t, uint8_t) {
            dst[0] = dst[dims[0] + 1] = 0;
            for (uint64_t at = 0; at < dims[0]; at++) dst[1 + at] = src[at];
        }"#;
    sandbox.shell(&cc(&sandbox.write("mine.c", source), "libmine.so", ""));
    sandbox.write("cases.txt", "copy u8 50 a pad=1\ncopy u8 4 a gather=a:9");
    let arguments = "run cases.txt --engine ./libmine.so --threads 1 --time 0.001 --out run";
    sandbox.run(arguments).exits(0);
    let rows = sandbox.rows("run");
    assert_eq!(statuses(&rows), "os");
    assert!(rows[1]["note"].contains("layoutbench_run_paged"));
}

#[test]
fn inspect_counts_only_the_entries_that_move() {
    Sandbox::new()
        .run("inspect 'copy f32 4x6 ab gather=a:1000 pad=0x1:0x3'")
        .exits(0)
        .prints("24 of 4 bytes")
        .prints("256 bytes: read plus written")
        .prints("4 of 1000 entries along a")
        .prints("24 bytes in a row")
        .prints("0x1 before and 0x3 after")
        .prints("1000x6")
        .prints("4x10");
}

#[test]
fn other_commands_take_them_or_say_why_not() {
    let sandbox = sandbox();
    let flags = "cases.txt --filter '5x4x16|pad' --threads 1 --time 0.001";
    sandbox
        .run(&format!("tune {flags} --out wisdom"))
        .exits(0)
        .prints("gather=a:40");
    #[cfg(target_os = "linux")]
    sandbox
        .run(&format!("run {flags} --cache consumed,fresh --out states"))
        .exits(0);
    for option in ["gather=a:9", "pad=1x1", "group=3x3"] {
        let arguments = format!("why 'copy f32 4x8 ab {option}'");
        sandbox
            .run(&arguments)
            .exits(2)
            .complains("without that option");
    }
}

#[test]
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn onednn_runs_4_bit_floats_and_declines_the_options() {
    let sandbox = sandbox();
    let arguments = "run cases.txt --engine onednn --threads 1 --time 0.001 --out run";
    sandbox.run(arguments).exits(0);
    assert_eq!(statuses(&sandbox.rows("run")), "sssssssssso");
}
