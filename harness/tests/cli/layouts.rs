//! `layouts`, and the cases that stand for a tensor's consumers.

use crate::support::{Finished, Sandbox};

const QUICKLY: &str = "--threads 1 --time 0.002 --out run";

fn without_onednn(sandbox: &Sandbox, arguments: &str) -> Finished {
    let mut command = sandbox.command(arguments);
    Finished::of(command.env("LAYOUTBENCH_ONEDNN", sandbox.path("nowhere")))
}

fn timed(sandbox: &Sandbox, op: &str) -> usize {
    let rows = sandbox.rows("run").into_iter();
    rows.filter(|row| row["case"].starts_with(op) && row["status"] == "ok")
        .count()
}

#[test]
fn without_onednn_it_measures_the_rest_and_says_what_is_unknown() {
    let sandbox = Sandbox::new();
    without_onednn(
        &sandbox,
        &format!("layouts f32 1x3x8x8 nchw NCHW nhwc nChw8c {QUICKLY}"),
    )
    .exits(0)
    .complains("NCHW is the same layout as nchw")
    .complains("scripts/install-onednn")
    .prints("Time to convert")
    .prints("On 1 thread")
    .prints("pays for itself")
    .prints("Only memory-bound uses")
    .prints("Padding wastes most in nChw8c: 62% of its 2 KiB");
    let ops = ["copy", "reorder", "zero-pad", "bias", "mean"];
    assert_eq!(ops.map(|op| timed(&sandbox, op)), [3, 6, 1, 3, 3]);
    assert!(sandbox.read("run/layouts-1.svg").contains("nChw8c"));
    let run = sandbox.run_json("run");
    let rows = run["rows"].as_array().unwrap();
    let rounds = |row: &serde_json::Value| row["timing"]["samples_ns"].as_array().unwrap().len();
    assert!(rows.iter().all(|row| rounds(row) == rounds(&rows[0])));

    without_onednn(&sandbox, "layouts f32 1x3x8x8 --use conv,pool")
        .exits(2)
        .complains("scripts/install-onednn");
}

#[test]
fn a_layer_that_changes_the_shape_has_its_output_converted_back() {
    let listed = Sandbox::new()
        .run("layouts f32 1x4x8x8 nchw nhwc --use 'conv out=6 stride=2,mean' --list")
        .exits(0);
    let lines = Vec::from_iter(listed.stdout.lines().skip(4));
    let expected = [
        "conv f32 1x4x8x8 abcd out=6 kernel=3 stride=2",
        "conv f32 1x4x8x8 acdb out=6 kernel=3 stride=2",
        "reorder f32 1x6x4x4 acdb abcd",
        "mean f32 1x4x8x8 abcd",
        "mean f32 1x4x8x8 acdb",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn it_has_defaults_at_every_rank_and_refuses_bad_input() {
    let sandbox = Sandbox::new();
    for rank in 1..=12 {
        let dims = vec!["3"; rank].join("x");
        let listed = sandbox
            .run(&format!("layouts u8 {dims} --list"))
            .exits(0)
            .stdout;
        assert!(
            listed.contains("reorder") && !listed.contains("bias"),
            "{rank}"
        );
    }
    for (arguments, cause) in [
        ("f32 1x3x8x8 nchw nhcww", "nhcww"),
        ("f32 3x8 nchw", "nchw"),
        (&format!("f32 3x8 {}", "ab ".repeat(17)), "at most 16"),
        ("f32 1x3x8x8 --use copy", "not a use"),
        ("f32 1x3x8x8 --use 'bias kernel=3'", "no options"),
        ("u8 1x3x8x8 --use conv", "f32 or bf16"),
    ] {
        sandbox
            .run(&format!("layouts {arguments}"))
            .exits(2)
            .complains(cause);
    }
}

#[test]
fn only_onednn_takes_a_window() {
    let sandbox = Sandbox::new();
    let engines = "--engine layoutbench --engine naive --engine ndarray";
    sandbox
        .run(&format!(
            "run --case 'pool f32 1x4x8x8 nhwc kernel=3' {engines} {QUICKLY}"
        ))
        .exits(2)
        .complains("--engine onednn");
}

#[test]
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn onednn_runs_every_window_in_every_layout() {
    let sandbox = Sandbox::new();
    let mut cases = String::new();
    for tensor in [
        "2x19x7x6 nchw",
        "2x19x7x6 nhwc",
        "2x19x7x6 nChw8c",
        "1x3x7x6 nChw16c",
        "1x8x9 nwc",
        "1x8x4x5x6 ndhwc",
    ] {
        for window in [
            "kernel=1",
            "kernel=2 stride=2",
            "kernel=3",
            "kernel=5 stride=2",
        ] {
            cases += &format!("conv f32 {tensor} out=10 {window}\n");
            cases += &format!("depthwise f32 {tensor} {window}\npool f32 {tensor} {window}\n");
        }
    }
    sandbox.write("cases.txt", cases);
    sandbox
        .run(&format!("run cases.txt --engine onednn {QUICKLY}"))
        .exits(0);
    let rows = sandbox.rows("run");
    assert_eq!(rows.len(), 72);
    for row in rows {
        assert_eq!((&*row["status"], &*row["of_limit"]), ("ok", ""), "{row:?}");
    }
}

#[test]
#[ignore = "needs oneDNN: run scripts/install-onednn"]
fn with_onednn_every_use_has_an_answer() {
    let sandbox = Sandbox::new();
    let finished = sandbox
        .run(&format!("layouts f32 1x8x8x8 nchw nhwc {QUICKLY}"))
        .exits(0);
    assert!(!finished.stdout.contains("memory-bound"));
    let uses = ["conv", "depthwise", "pool", "bias", "mean"];
    assert_eq!(uses.map(|op| timed(&sandbox, op)), [2; 5]);
    assert!(sandbox.rows("run").iter().all(|row| row["status"] == "ok"));
}
