//! `why`, on engines whose time follows from one defect.

use serde_json::Value;

use crate::libraries::{CHOSEN, cc, cc_flawed, fixture};
use crate::support::Sandbox;

/// A tail, rows off their lines, a conflict and too large for the variant in cache: every suspect.
const SUSPICIOUS: &str = "reorder f32 256x135 ab ba";

fn why(sandbox: &Sandbox, arguments: &str) -> Value {
    let finished = sandbox.run(&format!("why {arguments} --json")).exits(0);
    serde_json::from_str(&finished.stdout).unwrap()
}

/// The causes of over 2x, which is far below any defect and far above what load can feign.
fn large_causes(defect: &str, arguments: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.shell(&cc(
        &fixture("slow.c"),
        "slow.so",
        &format!("-DDEFECT={defect}"),
    ));
    let answer = why(
        &sandbox,
        &format!("{arguments} --engine ./slow.so --time 0.1"),
    );
    let causes = answer["causes"].as_array().unwrap().iter();
    let large = causes.filter(|cause| cause["gain"].as_f64().unwrap() > 2.0);
    large
        .map(|cause| cause["cause"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_defect_of_shape_or_size_is_found_alone() {
    assert_eq!(large_causes("NONE", SUSPICIOUS), [""; 0]);
    for cause in ["stride", "tail", "alignment", "memory"] {
        assert_eq!(large_causes(&cause.to_uppercase(), SUSPICIOUS), [cause]);
    }
}

#[test]
fn the_start_of_the_buffers_is_a_cause_from_either_side() {
    for offset in [0, 16] {
        let arguments = format!("reorder f32 48x48 ab ba --offset {offset}");
        assert_eq!(large_causes("OFFSET", &arguments), ["offset"]);
    }
}

#[test]
fn the_cost_of_a_call_and_of_threads_is_overhead() {
    let case = "reorder f32 48x48 ab ba";
    assert_eq!(large_causes("OVERHEAD", case), ["overhead"]);
    if std::thread::available_parallelism().unwrap().get() > 1 {
        assert_eq!(
            large_causes("THREADS", &format!("{case} --threads 2")),
            ["overhead"]
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn small_pages_are_a_cause_where_there_are_huge_ones() {
    let sandbox = Sandbox::new();
    sandbox.shell(&cc(&fixture("slow.c"), "slow.so", "-DDEFECT=PAGES"));
    let arguments = "reorder f32 176x176 ab ba --engine ./slow.so --pages small --time 0.1";
    let answer = why(&sandbox, arguments);
    let mut others = answer["not_found"].as_array().unwrap().iter();
    if !others.any(|suspect| suspect["caveat"] == "no-huge-pages") {
        assert_eq!(answer["causes"][0]["cause"], "pages", "{answer}");
    }
}

#[test]
fn the_answer_has_a_remedy_the_gap_and_one_plot() {
    let sandbox = Sandbox::new();
    sandbox.shell(&cc(&fixture("slow.c"), "slow.so", "-DDEFECT=STRIDE"));
    sandbox
        .run("why 'reorder f32 48x256 ab ba' --engine ./slow.so --time 0.1 --out run")
        .exits(0)
        .prints("272 columns in place of 256: ")
        .prints("A pitch of 272 elements in place of 256 in the source: ")
        .prints("left unexplained");
    let files = std::fs::read_dir(sandbox.path("run")).unwrap();
    let plots =
        files.filter(|file| file.as_ref().unwrap().path().extension() == Some("svg".as_ref()));
    assert_eq!(plots.count(), 1);
    sandbox
        .run("report run --out again")
        .exits(0)
        .prints("272 columns");
}

#[test]
fn every_operation_has_an_answer() {
    let sandbox = Sandbox::new();
    for case in [
        "copy u8 1 a",
        "zero-pad f32 2x5x9x9 nChw8c",
        "bias f32 2x5x9x9 nhwc",
        "mean f32 2x5x9x9 nchw",
        "convert u8 f32 1x3x9x9 nhwc nchw scale=channel flip=b",
    ] {
        let answer = why(&sandbox, &format!("{case} --engine naive --time 0.002"));
        let count = |key: &str| answer[key].as_array().unwrap().len();
        assert_eq!(count("causes") + count("not_found"), 7, "{case}");
        let variants = answer["variants"].as_array().unwrap();
        assert!(
            variants.iter().all(|variant| variant["ns"].is_number()),
            "{answer}"
        );
    }
}

#[test]
fn what_cannot_be_timed_gets_no_advice() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("'copy u8 {8,9} a'", "one case"),
        ("'copy u8 0 a'", "empty"),
        ("'copy u8 8 a' --threads 1,2", "one engine, thread count"),
        (
            "'copy u8 8 A4a' --engine ndarray",
            "nothing could be measured",
        ),
    ] {
        sandbox
            .run(&format!("why {arguments}"))
            .exits(2)
            .complains(cause);
    }
    for flaw in ["WRONG_ELEMENT", "CRASHES_RUNNING"] {
        sandbox.shell(&cc_flawed("flawed.so", &format!("-DFLAW={flaw}")));
        let finished = sandbox.run(&format!(
            "why '{CHOSEN}' --engine ./flawed.so --time 0.002 --json"
        ));
        let answer: Value = serde_json::from_str(&finished.exits(1).stdout).unwrap();
        assert_eq!(answer["causes"], Value::Array(Vec::new()));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn rounds_outlast_an_interruption_and_are_measured_anew_after_a_crash() {
    for (end, status) in [("kill(getppid(), SIGINT), pause()", 130), ("abort()", 1)] {
        let sandbox = Sandbox::new();
        // It ends the run once, when rows have been stored.
        let ends = format!(
            r#"'-DON_RUN=if (p->calls % 64 == 0 && !system("grep -qs ,ok, run/results.csv && mkdir once 2>&-")) {end}'"#
        );
        sandbox.shell(&crate::false_greens::cc_gated("a.so", &ends));
        let why = sandbox.run("why 'copy u8 3x8 ab' --engine ./a.so --time 0.1 --out run");
        why.exits(status);
        let mut rows = sandbox.rows("run");
        rows.retain(|row| row["status"] == "ok");
        let is_unfinished = |row: &crate::support::CsvRow| row["flags"].contains("was stopped");
        assert!(rows.len() > 1 && rows.iter().all(|row| is_unfinished(row) == (status == 130)));
        assert!(sandbox.path("run/report.html").exists());
    }
}
