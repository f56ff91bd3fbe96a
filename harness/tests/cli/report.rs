//! `report` and `compare`, on runs that the binary measured itself.

use serde_json::Value;

use crate::support::Sandbox;

const QUICKLY: &str = "--threads 1 --time 0.005";
const CASES: &str = "--case 'copy f32 {64,128}x8 ab' --case 'reorder u8 16x16 ab ba'";

fn measure(sandbox: &Sandbox, flags: &str) {
    sandbox
        .run(&format!("run {CASES} {QUICKLY} {flags}"))
        .exits(0);
}

/// A copy of the run `from` whose every time is known: 100 ns, against a limit of 50 ns.
fn pinned(sandbox: &Sandbox, from: &str, to: &str, edit: impl FnOnce(&mut Value)) {
    let mut run: Value = serde_json::from_str(&sandbox.read(&format!("{from}/run.json"))).unwrap();
    for row in run["rows"].as_array_mut().unwrap() {
        row["timing"]["ns"] = exactly(100.0);
        row["limit"]["timing"]["ns"] = exactly(50.0);
    }
    edit(&mut run);
    sandbox.write(&format!("{to}/run.json"), run.to_string());
}

fn exactly(ns: f64) -> Value {
    serde_json::json!({"value": ns, "low": ns, "high": ns})
}

#[test]
fn shards_join_into_a_run_that_other_commands_read() {
    let sandbox = Sandbox::new();
    measure(&sandbox, "--shard 1/2 --out shards/1");
    measure(&sandbox, "--shard 2/2 --out shards/2");
    sandbox.run("report shards/2 shards/1 --out all").exits(0);
    assert_eq!(sandbox.rows("all").len(), 3);
    assert!(
        sandbox
            .read("all/report.html")
            .contains("Joined from 2 runs")
    );
    // Writing the same report again is harmless; writing over another run is refused.
    sandbox.run("report shards --out all").exits(0);
    sandbox
        .run("report shards --out shards/1")
        .exits(2)
        .complains("already holds a run");
    assert_eq!(sandbox.rows("shards/1").len(), 2);
    sandbox.run("compare all shards").exits(0).prints("Passed");
}

#[test]
fn labels_stand_side_by_side_and_stay_text() {
    let sandbox = Sandbox::new();
    measure(&sandbox, "--label old --out a");
    measure(&sandbox, "--label '=<b>new</b>' --out b");
    let said = sandbox.run("report a b --out both").exits(0).stdout;
    assert!(
        said.contains("as fast as old") || said.contains("slower than old"),
        "{said}"
    );
    let labels: Vec<_> = sandbox
        .rows("both")
        .into_iter()
        .map(|row| row["label"].clone())
        .collect();
    assert_eq!(labels, [["old"; 3], ["'=<b>new</b>"; 3]].concat());
    for file in ["report.html", "summary.md", "limit-1.svg"] {
        let content = sandbox.read(&format!("both/{file}"));
        let outside_code: String = content.split("```").step_by(2).collect();
        assert!(
            content.contains("&lt;b&gt;new") && !outside_code.contains("<b>"),
            "{file}"
        );
    }
}

#[test]
fn compare_exits_by_its_verdicts() {
    let sandbox = Sandbox::new();
    measure(&sandbox, "--out real");
    pinned(&sandbox, "real", "base", |_| ());
    pinned(&sandbox, "real", "slow", |run| {
        run["rows"][2]["timing"]["ns"] = exactly(180.0)
    });
    let finished = sandbox.run("compare base slow --out verdict").exits(1);
    finished.prints("Slower: reorder u8 16x16 ab ba (+80.0% in time)");
    assert_eq!(
        sandbox
            .read("verdict/junit.xml")
            .matches("<failure")
            .count(),
        1
    );
    assert!(
        sandbox
            .read("verdict/summary.md")
            .contains("| **slower** | reorder u8 16x16 ab ba |")
    );
    for lenient in [
        "--noise 90%",
        "--threshold 90",
        "--allow ^reorder",
        "--report-only",
    ] {
        sandbox
            .run(&format!("compare base slow {lenient}"))
            .exits(0);
    }
    sandbox
        .run("compare slow base")
        .exits(0)
        .prints("Faster: reorder");

    pinned(&sandbox, "real", "vague", |run| {
        run["rows"][0]["timing"]["ns"]["high"] = 300.into()
    });
    sandbox
        .run("compare base vague")
        .exits(0)
        .prints("Undecided");
    sandbox.run("compare base vague --strict").exits(3);

    pinned(&sandbox, "real", "elsewhere", |run| {
        run["host"]["cpu"] = "another".into();
        run["rows"][0]["threads"] = 9.into();
    });
    let finished = sandbox
        .run("compare base elsewhere --across-cpus")
        .exits(0)
        .complains("hosts differ");
    finished.prints("1 missing, 1 added and 2 unchanged");
    pinned(&sandbox, "real", "empty", |run| {
        run["rows"] = Value::Array(Vec::new())
    });
    sandbox.run("compare base empty").exits(2);
}

#[test]
fn unusable_runs_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("newer/run.json", r#"{"format": 99}"#);
    sandbox.write("damaged/run.json", r#"{"format": 1, "rows": [{"#);
    sandbox.write("other/notes.txt", "");
    for (folder, cause) in [
        ("newer", "update layoutbench"),
        ("damaged", "is damaged"),
        ("other", "is not a run"),
        ("absent", "cannot open"),
    ] {
        for command in [
            format!("report {folder}"),
            format!("compare {folder} {folder}"),
        ] {
            sandbox
                .run(&command)
                .exits(2)
                .complains(folder)
                .complains(cause);
        }
    }
    assert!(!sandbox.path("results").exists());
}
