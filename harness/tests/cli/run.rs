//! `run` and `profile`: rows, their evidence, bad flags, and runs that are cut short.

use crate::support::{CsvRow, Sandbox, number};

const QUICKLY: &str = "--time 0.005 --out run";

#[test]
fn every_operation_is_measured_against_its_limit() {
    let cases = [
        ("copy u8 3x1000 ab", 6000.0),
        ("reorder f32 1x3x8x8 abcd aBcd16b", 768.0 + 4096.0),
        ("reorder f32 4x4 strides:16x2 ba", 128.0),
        ("zero-pad f32 1x3x8x8 aBcd16b", 3328.0),
        ("bias f32 1x3x8x8 aBcd8b", 4096.0),
        ("mean f32 2x3x8x8 acdb", 1536.0 + 12.0),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("cases.txt", cases.map(|(case, _)| case).join("\n"));
    let finished = sandbox.run(&format!("run cases.txt --threads 1 {QUICKLY}"));
    finished.exits(0).prints("of limit");
    let rows = sandbox.rows("run");
    assert_eq!(rows.len(), cases.len());
    for (row, (case, bytes)) in rows.iter().zip(cases) {
        assert_eq!((&*row["case"], &*row["status"]), (case, "ok"));
        assert_eq!(number(row, "bytes"), bytes);
        let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 0.01;
        let gbps = number(row, "gbps");
        assert!(is_near(gbps, bytes / number(row, "median_ns")));
        assert!(is_near(
            number(row, "of_limit"),
            gbps / number(row, "limit_gbps")
        ));
        assert_eq!((&*row["cpu_node"], &*row["pages_placed"]), ("", ""));
    }
    let run = sandbox.run_json("run");
    assert_eq!(run["complete"], true);
    assert!(
        run["host"]["compiler"]
            .as_str()
            .unwrap()
            .starts_with("rustc")
    );
    assert!(sandbox.read("run/report.html").contains("<svg"));
}

#[test]
#[cfg(target_os = "linux")]
fn only_fresh_destinations_fault_during_the_timing() {
    let sandbox = Sandbox::new();
    let flags = "--threads 1,1 --cache warm,cold,fresh --pages small";
    let finished = sandbox.run(&format!("run --case 'copy u8 1048576 a' {flags} {QUICKLY}"));
    finished.exits(0);
    let run = sandbox.run_json("run");
    let rows = run["rows"].as_array().unwrap();
    assert_eq!(rows.len(), 3);
    for row in rows {
        let samples = row["timing"]["samples_ns"].as_array().unwrap().len() as u64;
        let calls = samples * row["timing"]["calls_per_sample"].as_u64().unwrap();
        let per_call = row["evidence"]["page_faults"].as_u64().unwrap() / calls;
        // The destination has 16 of the largest base pages there are.
        assert_eq!(per_call >= 16, row["cache"] == "fresh", "{row}");
        assert_eq!(row["evidence"]["huge_share"], 0.0);
        assert_eq!(row["evidence"]["cpus"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn what_cannot_be_measured_is_skipped_with_its_reason() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "cases.txt",
        "zero-pad f32 2x16 aB16b\ncopy f32 0x3 ab\ncopy u8 64 a",
    );
    let finished = sandbox.run(&format!("run cases.txt --threads 1,8000 {QUICKLY}"));
    finished.exits(0);
    let rows = sandbox.rows("run");
    let is_skipped = |row: &CsvRow, reason| {
        row["status"] == "skipped" && row["note"].contains(reason) && row["median_ns"].is_empty()
    };
    assert!(is_skipped(&rows[0], "no padding") && is_skipped(&rows[2], "empty"));
    assert!(rows[4]["status"] == "ok" && is_skipped(&rows[5], "8000 threads"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_case_larger_than_memory_is_refused_before_it_is_allocated() {
    let finished = Sandbox::new().run("run --case 'copy f64 1048576x1048576 ab'");
    let finished = finished.exits(2).complains("nothing could be measured");
    finished.complains("needs 24 TiB").complains("is available");
}

#[test]
fn bad_flags_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--threads 0", "from 1"),
        ("--time 0", "above 0"),
        ("--time -1", "above 0"),
        ("--time NaN", "above 0"),
        ("--cache tepid", "warm, cold, fresh"),
        ("--isa sse9", "avx2"),
        ("--engine nobody", "no engine"),
        ("--src-node far", "interleaved"),
        ("--cpu-node 4000", "node"),
    ] {
        let finished = sandbox.run(&format!("run --case 'copy u8 64 a' {flags}"));
        finished.exits(2).complains(cause);
    }
    assert!(!sandbox.path("results").exists());
}

#[test]
fn no_run_overwrites_another() {
    let sandbox = Sandbox::new();
    let command = format!("run --case 'copy u8 64 a' --threads 1 {QUICKLY}");
    sandbox.run(&command).exits(0);
    let first = sandbox.read("run/run.json");
    sandbox
        .run(&command)
        .exits(2)
        .complains("already holds a run");
    assert_eq!(sandbox.read("run/run.json"), first);
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupted_run_keeps_what_it_measured() {
    use std::process::{Command, Stdio};

    for (signal, status) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command("run --case 'copy u8 {1..900} a' --threads 1 --out run");
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let results = sandbox.path("run/results.csv");
        let has_a_row = || std::fs::read_to_string(&results).is_ok_and(|csv| csv.contains(",ok,"));
        for _ in (0..3000).take_while(|_| !has_a_row()) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        let kill = format!("kill -{signal} {}", child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        // The pipes close only once the measuring process has gone too.
        assert_eq!(child.wait_with_output().unwrap().status.code(), status);

        let rows = sandbox.rows("run");
        assert!((1..900).contains(&rows.len()) && rows.iter().all(|row| row["status"] == "ok"));
        assert_eq!(sandbox.run_json("run")["complete"], false);
        assert_eq!(sandbox.path("run/report.html").exists(), status.is_some());
    }
}

#[test]
fn profile_loops_exactly_one_case() {
    let sandbox = Sandbox::new();
    let profile = |rest: &str| sandbox.run(&format!("profile --no-perf --time 0.05 {rest}"));
    profile("").exits(2).complains("--case");
    profile("--suite ci").exits(2).complains("--filter");
    profile("--case 'copy u8 64 a' --cache warm,cold")
        .exits(2)
        .complains("one engine");
    profile("--case 'copy u8 64 a' --out run")
        .exits(0)
        .complains("looping");
    let rows = sandbox.rows("run");
    assert!(rows.len() == 1 && rows[0]["status"] == "ok" && rows[0]["threads"] == "1");
}

#[test]
#[ignore = "needs perf"]
fn perf_records_the_kernels_by_name() {
    let sandbox = Sandbox::new();
    let finished = sandbox.run("profile --case 'reorder f32 512x512 ab ba' --time 0.5 --out run");
    finished
        .exits(0)
        .complains("perf report -i ")
        .complains("run/perf.data");
    let mut perf = std::process::Command::new("perf");
    perf.args(["report", "--stdio", "--sort", "symbol", "-i"]);
    let report = crate::support::Finished::of(perf.arg(sandbox.path("run/perf.data")));
    report.exits(0).prints("layoutbench_kernels");
}
