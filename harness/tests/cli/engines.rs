//! `--engine`: the baselines, oneDNN, and libraries that are right, wrong or worse.

use crate::libraries::{CHOSEN, SOUND, cc, cc_flawed, example, own_library};
use crate::support::{CsvRow, Finished, Sandbox};

const QUICKLY: &str = "--time 0.002 --out run";

/// Every operation and element size, with tails, double blocks, views and a high rank.
const VARIED: &str = "\
copy     u8   2x3x5x7        acdb
copy     f32  2x3x5          strides:64x16x2
reorder  f32  2x3x5x7        abcd acdb
reorder  bf16 2x19x3x3       aBcd8b acdb
reorder  s8   21x18x3x3      abcd ABcd4b16a4b
reorder  f64  2x3x2x3x2x3x2  abcdefg gfedcba
reorder  f32  3x5            strides:1x0 strides:16x2
reorder  f32  4x64x56x56     abcd acdb
zero-pad f32  2x19x3x3       aBcd16b
bias     f32  2x19x3x3       aBcd16b
bias     f32  2x3x2x2x2x2    acdefb
mean     f32  2x19x3x3       aBcd16b
mean     f32  2x19x3x3       abcd
";

/// The first letter of each status, in the order of [`VARIED`].
fn statuses(engine: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("cases.txt", VARIED);
    sandbox.shell(&cc(&example(), "libsimple.so", "-std=c99 -pedantic"));
    let threads = std::thread::available_parallelism().unwrap().get().min(2);
    let arguments = format!("run cases.txt --engine '{engine}' --threads {threads} {QUICKLY}");
    let finished = sandbox.run(&arguments).exits(0);
    assert!(
        !finished.stderr.contains("keep spinning"),
        "{}",
        finished.stderr
    );
    sandbox
        .rows("run")
        .iter()
        .map(|row| &row["status"][..1])
        .collect()
}

#[test]
fn a_python_engine_says_how_to_get_the_package() {
    let run = Sandbox::new().run("run --engine Torch").exits(2);
    run.complains("`torch` needs Python")
        .complains("pip install .");
}

#[test]
fn naive_does_every_case() {
    assert_eq!(statuses("naive"), "ooooooooooooo");
}

#[test]
fn ndarray_moves_plain_layouts() {
    assert_eq!(statuses("ndarray"), "ooossooosssss");
}

#[test]
fn the_example_copies_and_reorders() {
    assert_eq!(statuses("libsimple.so"), "oooooooosssss");
}

#[test]
fn our_own_library_does_every_case() {
    assert_eq!(statuses(own_library().to_str().unwrap()), "ooooooooooooo");
}

#[test]
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn onednn_does_all_but_what_it_lacks() {
    assert_eq!(statuses("onednn"), "ooooosoooosoo");
}

#[test]
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn onednn_loads_after_an_older_libstdcxx() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("run --case '{CHOSEN}' --engine onednn {QUICKLY}"));
    Finished::of(command.env("LD_PRELOAD", "libstdc++.so.6")).exits(0);
    assert!(sandbox.rows("run").iter().all(|row| row["status"] == "ok"));
}

#[test]
fn a_missing_onednn_says_how_to_get_it() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("run --engine onednn");
    let finished = Finished::of(command.env("LAYOUTBENCH_ONEDNN", sandbox.path("nowhere")));
    finished
        .exits(2)
        .complains("nowhere")
        .complains("scripts/install-onednn");
}

#[test]
fn what_is_no_engine_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    let source = sandbox.write("empty.c", "int unrelated;");
    sandbox.shell(&cc(&source, "libempty.so", ""));
    sandbox.shell(&cc_flawed(
        "libunlinked.so",
        "'-DMICROSECONDS=core_microseconds()'",
    ));
    for (engine, cause) in [
        ("onedn", "layoutbench, onednn, ndarray, naive"),
        ("./absent.so", "No such file"),
        (".", "not a file"),
        ("empty.c", "cannot load empty.c"),
        ("./libempty.so", "does not export `layoutbench_plan`"),
        ("./libunlinked.so", "core_microseconds"),
    ] {
        sandbox
            .run(&format!("run --engine {engine}"))
            .exits(2)
            .complains(cause);
    }
}

/// Runs `case` between two sound ones, and gives its row.
fn row_with_flaw(flaw: &str, case: &str, exit: i32) -> CsvRow {
    let sandbox = Sandbox::new();
    sandbox.shell(&cc_flawed("libflawed.so", &format!("-DFLAW={flaw}")));
    sandbox.write("cases.txt", format!("{SOUND}\n{case}\ncopy f32 7 a"));
    let arguments = format!("run cases.txt --engine ./libflawed.so --threads 1 {QUICKLY}");
    sandbox.run(&arguments).exits(exit).prints(case);
    let [before, row, after] = sandbox.rows("run").try_into().unwrap();
    assert_eq!(
        [&before["status"], &after["status"]],
        ["ok", "ok"],
        "{flaw}"
    );
    assert_eq!([&row["case"], &row["median_ns"]], [case, ""], "{flaw}");
    row
}

#[test]
fn a_wrong_output_gets_no_time_and_its_place_is_named() {
    for (flaw, case, place) in [
        ("WRONG_ELEMENT", CHOSEN, "[0, 1, 0, 0]"),
        ("DOES_NOTHING", CHOSEN, "[0, 0, 0, 0]"),
        ("DIRTY_PADDING", CHOSEN, "padding"),
        ("WRITES_BEFORE", CHOSEN, "before"),
        ("WRITES_AFTER", CHOSEN, "past"),
        ("WRITES_GAP", "reorder f32 3x5 ab strides:16x2", "gap"),
        ("REPORTS_FAILURE", CHOSEN, "returned 7"),
    ] {
        let row = row_with_flaw(flaw, case, 1);
        assert_eq!(row["status"], "wrong", "{flaw}");
        assert!(row["note"].contains(place), "{flaw}: {}", row["note"]);
    }
}

#[test]
fn a_declined_case_is_skipped() {
    assert_eq!(row_with_flaw("DECLINES", CHOSEN, 0)["status"], "skipped");
}

#[test]
fn a_crash_costs_only_its_own_row() {
    for flaw in ["CRASHES_PLANNING", "CRASHES_RUNNING", "ABORTS"] {
        assert_eq!(
            row_with_flaw(flaw, CHOSEN, 1)["status"],
            "crashed",
            "{flaw}"
        );
    }
}

#[test]
fn workers_that_never_rest_or_are_not_pinned_are_reported() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(&cc_flawed("libflawed.so", "-DFLAW=SPINS"));
    let arguments = format!("run --case '{CHOSEN}' --engine ./libflawed.so --threads 2 {QUICKLY}");
    let finished = sandbox.run(&arguments).exits(0);
    finished
        .complains("keep spinning")
        .complains("on the calling thread's CPU");
}

#[test]
fn two_libraries_each_keep_their_own_dependency() {
    let sandbox = Sandbox::new();
    sandbox.engine_with_core("quick", 1);
    sandbox.engine_with_core("slow", 2000);
    let engines = "--engine quick/libengine.so --engine slow/libengine.so";
    sandbox
        .run(&format!(
            "run --case '{CHOSEN}' {engines} --threads 1 {QUICKLY}"
        ))
        .exits(0);
    let rows = sandbox.rows("run");
    let took_long = |row: &CsvRow| row["median_ns"].parse::<f64>().unwrap() >= 2e6;
    assert_eq!(Vec::from_iter(rows.iter().map(took_long)), [false, true]);
}
