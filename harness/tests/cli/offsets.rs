//! `--offset`, and the suites that cover both alignments.

use crate::libraries::{cc, fixture, own_library};
use crate::support::{Sandbox, number};

const QUICKLY: &str = "--threads 1 --time 0.002 --out run";

fn with_engine(flaw: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let flags = format!("-DFLAW={flaw} -lm");
    sandbox.shell(&cc(&fixture("careless.c"), "libcareless.so", &flags));
    sandbox
}

/// `OFFSET STATUS` of each row.
fn outcomes(sandbox: &Sandbox) -> Vec<String> {
    let rows = sandbox.rows("run").into_iter();
    Vec::from_iter(rows.map(|row| format!("{} {}", row["offset"], row["status"])))
}

#[test]
fn both_buffers_start_at_the_offset_even_as_the_gate_moves_them() {
    let sandbox = with_engine("NEEDS_OFFSET_20");
    let flags = format!("--case 'copy f32 999 a' {QUICKLY}");
    let run = format!("run {flags} --engine ./libcareless.so --offset 0,20,2");
    sandbox.run(&run).exits(1);
    assert_eq!(outcomes(&sandbox), ["0 wrong", "20 ok", "2 skipped"]);
    sandbox.shell("rm -r run");
    let sides = "--base ./libcareless.so --head ./libcareless.so";
    sandbox.run(&format!("gate {flags} {sides} --offset 20"));
    assert_eq!(outcomes(&sandbox), ["20 ok"; 2]);
    for bad in ["64", "-1", "x"] {
        sandbox
            .run(&format!("run --offset {bad}"))
            .exits(2)
            .complains("from 0 to 63");
    }
}

#[test]
fn every_operation_has_its_limit_in_every_cache_state() {
    let sandbox = Sandbox::new();
    let cases = "reorder f32 2x19x5x7 abcd aBcd16b\nzero-pad f32 2x19x5x7 aBcd16b\n\
                 mean f32 2x19x5x7 abcd\ncopy u8 9x30 strides:200x1";
    sandbox.write("cases.txt", cases);
    let flags = "--offset 60 --cache warm,fresh,consumed";
    sandbox
        .run(&format!("run cases.txt {flags} {QUICKLY}"))
        .exits(0);
    assert_eq!(outcomes(&sandbox), ["60 ok"; 12]);
    assert!(
        sandbox
            .rows("run")
            .iter()
            .all(|row| number(row, "limit_gbps") > 0.0)
    );
}

#[test]
fn a_suite_adds_misaligned_buffers_for_the_engines_that_take_them() {
    let filter = "--filter '^copy f32 1x64x56x56'";
    for (flaw, flags, expected) in [
        ("NONE", "", &["0 ok", "16 ok"][..]),
        ("NONE", "--offset 0", &["0 ok"]),
        ("NEEDS_ALIGNMENT", "", &["0 ok", "16 skipped"]),
    ] {
        let sandbox = with_engine(flaw);
        let arguments = format!("run {filter} {flags} --engine ./libcareless.so {QUICKLY}");
        sandbox.run(&arguments).exits(0);
        assert_eq!(outcomes(&sandbox), expected);
    }
    let (sandbox, ours) = (Sandbox::new(), own_library());
    let sides = format!("--base {0} --head {0}", ours.display());
    sandbox.run(&format!("gate {sides} --filter 1x24x56x56 {QUICKLY}"));
    assert_eq!(outcomes(&sandbox), ["0 ok", "0 ok", "16 ok", "16 ok"]);
}
