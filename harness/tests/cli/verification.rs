//! The values and addresses that real data has: which make an engine wrong, and which fail a probe.

use crate::libraries::{cc, fixture};
use crate::support::{CsvRow, Finished, Sandbox};

const COPY: &str = "copy f32 5000 a";

/// Runs `fixtures/careless.c` beside our kernels, on `case` and on a copy of one element.
fn run(flaw: &str, case: &str, seconds: f64) -> (Finished, Vec<CsvRow>) {
    let sandbox = Sandbox::new();
    let flags = format!("-DFLAW={flaw} -lm");
    sandbox.shell(&cc(&fixture("careless.c"), "libcareless.so", &flags));
    let finished = sandbox.run(&format!(
        "run --case '{case}' --case 'copy f32 1 a' --engine ./libcareless.so --engine layoutbench \
         --threads 1 --time {seconds} --out run"
    ));
    let rows = sandbox.rows("run");
    for ours in [&rows[1], &rows[3]] {
        assert_eq!([&ours["status"], &ours["failed_probes"]], ["ok", ""]);
    }
    (finished, rows)
}

#[test]
fn ordinary_values_decide_wrong() {
    for (flaw, case, fault) in [
        ("MANGLES_ZERO", COPY, "found 2.0, where the source has 0.0"),
        ("MANGLES_TINY", COPY, "found 0.0"),
        ("WRAPS", "convert f32 s16 5000 a a", "expected 32767"),
    ] {
        let (finished, rows) = run(flaw, case, 0.001);
        finished.exits(1).complains(fault);
        assert_eq!(rows[0]["status"], "wrong", "{flaw}");
        assert_eq!(rows[2]["status"] == "wrong", case == COPY, "{flaw}");
    }
}

#[test]
fn a_failed_probe_is_named_and_costs_no_result() {
    for (flaw, probe, words) in [
        ("DROPS_NAN", "nan", "NaN"),
        ("ABORTS_ON_NAN", "nan", "SIGABRT"),
        ("CLIPS_INFINITY", "infinity", "infinities"),
        ("DROPS_SIGN_OF_ZERO", "negative-zero", "-0"),
        ("FLUSHES", "subnormal", "subnormals"),
        ("NEEDS_ALIGNMENT", "alignment", "aligned"),
        ("READS_PAST_END", "page-end", "unreadable page"),
        ("CHANGES_NAN", "", ""),
    ] {
        let (finished, rows) = run(flaw, COPY, 0.001);
        finished.exits(0).prints(words);
        for row in [&rows[0], &rows[2]] {
            assert_eq!([&row["status"], &row["failed_probes"]], ["ok", probe]);
            assert!(row["note"].contains(words), "{flaw}");
        }
    }
}

#[test]
fn a_fault_in_one_call_of_twenty_is_found() {
    let (finished, rows) = run("RACES", "copy f32 16 a", 0.2);
    finished.exits(1);
    assert_eq!([&rows[0]["status"], &rows[2]["status"]], ["wrong"; 2]);
}
