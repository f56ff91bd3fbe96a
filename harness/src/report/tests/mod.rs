//! Reports on made-up runs whose right answers are known.

#[cfg(unix)]
mod browser;
mod gallery;
mod headlines;

use std::fs;

use serde_json::{Value, json};

use self::gallery::HOSTILE;
use super::document::Document;
use super::terminal;
use crate::cases::Suite;
use crate::record::testing::{row, run};
use crate::record::{Row, Run, Status};

fn document(run: Run) -> Document {
    Document::new(&gallery::sources([run]), None)
}

/// The files of a report, by name.
fn written(run: Run) -> std::collections::HashMap<String, String> {
    let scratch = tempfile::tempdir().unwrap();
    super::write(scratch.path(), &gallery::sources([run]), None).unwrap();
    let files = fs::read_dir(scratch.path()).unwrap().map(Result::unwrap);
    files
        .map(|file| {
            (
                file.file_name().into_string().unwrap(),
                fs::read_to_string(file.path()).unwrap(),
            )
        })
        .collect()
}

#[track_caller]
fn assert_says(document: &Document, expected: &str) {
    let text = terminal::render(document);
    let squeezed = text
        .split(' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    assert!(squeezed.contains(expected), "no {expected:?} in\n{text}");
}

#[test]
fn means_are_geometric_and_the_weakest_case_is_named() {
    let [a, b] = ["reorder u8 2x3 ab ba", "reorder u8 5x7 ab ba"];
    let report = document(run([
        row(a, "naive", 800.0, 90.0),
        row(a, "layoutbench", 100.0, 90.0),
        row(b, "naive", 100.0, 80.0),
        row(b, "layoutbench", 200.0, 80.0),
    ]));
    assert_eq!(
        report.answer,
        [
            "layoutbench reaches 60% of the limit on reorder (geometric means).",
            "layoutbench is furthest from the limit on reorder u8 5x7 row-major column-major: 10.0 GB/s, 40% of the L1 cache's limit of 25.0 GB/s.",
            "layoutbench is 2.00x as fast as naive on reorder. It is clearly slower in 1 of 2 measurements, most of all reorder u8 5x7 row-major column-major, where it is 2.00x slower.",
        ]
    );
    assert_says(&report, "reorder naive 2 30% 11% reorder u8 2x3 row-major");
}

#[test]
fn later_runs_are_compared_with_the_first() {
    let runs = [("old", 300.0), ("new", 100.0)].map(|(label, ns)| {
        let mut run = run([row("copy u8 9 a", "layoutbench", ns, 90.0)]);
        run.settings.label = Some(label.into());
        run
    });
    let report = Document::new(&gallery::sources(runs), None);
    assert_eq!(report.answer[0], "new is 3.00x as fast as old on copy.");
}

#[test]
fn a_gate_beside_other_runs_does_not_hide_them() {
    let sources = gallery::sources([gallery::labelled("nightly", 1), gallery::gate("head")]);
    let sections = Document::new(&sources, None).sections;
    assert!(
        ["limit", "verdicts"]
            .iter()
            .all(|id| sections.iter().any(|section| section.id == *id))
    );
}

#[test]
fn failures_come_before_the_answer() {
    let timed = row("copy u8 9 a", "mine", 2.0, 1.0);
    let mut cut_short = run([Row::untimed(timed.key, 18, Status::Wrong, "first at [3]")]);
    cut_short.complete = false;
    cut_short.warnings.push("this is a debug build".into());
    let report = document(cut_short);
    assert!(report.alerts[0].contains("incomplete"));
    assert_eq!(
        report.alerts[1..],
        [
            "mine gave a wrong output on copy u8 9 a.",
            "Warning: this is a debug build. Nothing was measured."
        ]
    );
    assert_says(&report, "wrong first at [3]");
}

#[test]
fn sweeps_name_their_cliffs_and_mark_the_caches() {
    let channels = document(gallery::sweep(Suite::Channels));
    assert_says(
        &channels,
        "reorder f32 1x10x56x56 NCHW NHWC 50.8 38% 30% the kernel",
    );
    assert_says(&channels, "Padding costs most from 16 to 17");
    assert!(
        channels
            .plot
            .unwrap()
            .svg
            .contains("useful throughput (GB/s)")
    );

    let sizes = document(gallery::sweep(Suite::Sizes));
    assert_says(&sizes, "72.0 GB/s in L3 and 32.0 GB/s in main memory");
    let svg = sizes.plot.unwrap().svg;
    assert!(
        ["L1 48 KiB", "L2 1 MiB", "L3 32 MiB"]
            .iter()
            .all(|mark| svg.contains(mark))
    );
}

#[test]
fn a_conversion_pays_back_once_its_time_is_saved() {
    let report = document(gallery::layouts());
    assert_says(
        &report,
        "and back pays for itself after 7 layers of bias (in nChw16c). No conversion from nchw pays for itself in mean.",
    );
    assert_says(&report, "500 ns nChw16c after 7 layers (nChw16c)");
    assert_says(&report, "600 ns any never");
    let paybacks = &report.sections[0].tables[0].rows;
    let cells = paybacks[0].iter().map(|cell| cell.text.as_str());
    assert_eq!(
        Vec::from_iter(cells)[..],
        ["nchw", "nChw16c", "bias", "1.00 us", "300 ns", "4", "7"]
    );
    assert_says(
        &report,
        "On 1 thread, nChw16c is fastest for bias; no layout is clearly faster for mean.",
    );
    assert_says(&report, "Padding wastes most in nChw16c: 47% of its 8 KiB.");
}

#[test]
fn a_layer_of_onednn_is_weighed_against_our_conversions_of_its_input_and_output() {
    let mut run = gallery::layouts();
    for (case, engine, ns) in [
        ("conv f32 1x17x8x8 abcd out=4 kernel=1", "onednn", 9000.0),
        ("conv f32 1x17x8x8 acdb out=4 kernel=1", "onednn", 7700.0),
        ("reorder f32 1x4x8x8 acdb abcd", "layoutbench", 250.0),
    ] {
        run.rows.push(row(case, engine, ns, 100.0));
    }
    let report = document(run);
    assert_says(&report, "pays for itself within 1 layer of conv (in NHWC)");
    assert_says(&report, "Conversions on 1 thread take from 1.00 us");
}

#[test]
fn a_cause_comes_with_its_remedy_and_what_is_left() {
    let report = document(gallery::why());
    assert_says(
        &report,
        "1,008 columns in place of 1,001: 3.00x faster per byte",
    );
    assert_says(&report, "20% is left unexplained");
}

#[test]
fn the_remote_penalty_is_against_the_same_cpus_on_their_own_memory() {
    let report = document(gallery::numa(3));
    assert_says(&report, "changes by +75.0% for copy and +75.0% for reorder");
    assert_says(&report, "remote source 6 28.8 72% +25.0%");
    assert_says(
        &document(gallery::numa(1)),
        "one NUMA node, so there is nothing remote to compare",
    );
}

#[test]
fn thread_scaling_is_against_the_fewest_threads() {
    let on = |threads, ns| {
        let mut row = row("copy u8 9 a", "layoutbench", ns, 10.0);
        row.key.threads = threads;
        row
    };
    assert_says(
        &document(run([on(4, 40.0), on(1, 120.0)])),
        "On 4 threads against 1, layoutbench is 3.00x as fast on copy in cache.",
    );
}

#[test]
fn a_replay_keeps_logged_and_measured_times_apart() {
    let mut run = gallery::replay("model.log");
    let replay = run.replay.as_mut().unwrap();
    replay.cases.truncate(1);
    replay.cases[0].logged.as_mut().unwrap().total_ms = 500.0;
    run.rows = vec![row(&replay.cases[0].case, "layoutbench", 2e6, 1e6)];
    let report = document(run);
    assert_says(&report, "6 layout changes (1 distinct) take 12.0 ms warm.");
    assert_says(
        &report,
        "cost the log 500 ms: 25% of the 2000 ms that its logged primitives take.",
    );
    assert_says(
        &report,
        "90% of the layout changes' logged time. Not replayed: 1 line.",
    );
    assert_says(&report, "Reuse the destination 12.5 ms");
}

#[test]
fn exports_have_the_forms_that_their_services_read() {
    let files = written(run([row("copy u8 1000 a", "layoutbench", 100.0, 50.0)]));
    let json = |name: &str| serde_json::from_str::<Value>(&files[name]).unwrap();
    let name = "copy u8 1000 a [layoutbench, 1 thread, warm, huge pages]";
    assert_eq!(
        json("bencher.json"),
        json!({name: {"latency": {"value": 100.0, "lower_value": 99.0, "upper_value": 101.0}}})
    );
    assert_eq!(
        json("bencher-v1.json"),
        json!({name: [{"measures": {"latency": {"value": 100.0}}}]})
    );
    let history = json("github-action-benchmark.json");
    assert_eq!(
        history[0],
        json!({"name": name, "unit": "GB/s", "value": 20.0, "range": "± 0.200", "extra": "100 ns a call on Test CPU"})
    );
    assert_eq!(history[1]["value"], 50.0);
}

#[test]
fn junit_fails_the_cases_that_fail_the_gate() {
    let run = gallery::gate(HOSTILE);
    let verdicts = run.verdicts.clone().unwrap();
    let files = written(run);
    let junit = roxmltree::Document::parse(&files["junit.xml"]).unwrap();
    let count = |tag| {
        junit
            .descendants()
            .filter(|node| node.has_tag_name(tag))
            .count()
    };
    use crate::record::Standing::{Failed, Refused};
    let failing = verdicts
        .cases
        .iter()
        .filter(|case| matches!(verdicts.standing(case), Failed | Refused))
        .count();
    assert!(failing > 1 && failing < verdicts.cases.len());
    assert_eq!(
        [count("testcase"), count("failure")],
        [verdicts.cases.len(), failing]
    );
    assert!(
        files["summary.md"].contains("- Failed: 1 wrong"),
        "{}",
        files["summary.md"]
    );
}

#[test]
fn hostile_labels_stay_text_in_every_file() {
    for run in [
        gallery::hostile(),
        gallery::replay(HOSTILE),
        gallery::gate(HOSTILE),
    ] {
        for (name, content) in written(run)
            .iter()
            .filter(|(name, _)| !name.ends_with(".json"))
        {
            let outside_code: String = content.split("```").step_by(2).collect();
            assert!(
                !outside_code.contains("<img") && !content.contains(['\u{1b}', '\u{202e}']),
                "{name}"
            );
            if name.ends_with(".svg") {
                roxmltree::Document::parse(content).unwrap();
            }
        }
    }
}

#[test]
fn five_thousand_rows_fit_their_limits() {
    let run = gallery::five_thousand_rows();
    assert_eq!(run.rows.len(), 5000);
    let files = written(run);
    assert!(
        files["report.html"].len() < 10_000_000,
        "{}",
        files["report.html"].len()
    );
    assert!(files["summary.md"].len() < 65_536);
}

/// Gives about one value in sixty another of its type.
fn damage(value: &mut Value, random: &mut fastrand::Rng) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, random)),
        Value::Array(items) if random.usize(..60) == 0 => items.clear(),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, random)),
        _ if random.usize(..60) > 0 => {}
        Value::Number(number) if number.is_f64() => {
            *value = [0.0, -1.0, 1e-300, 1e308][random.usize(..4)].into()
        }
        Value::Number(_) => *value = [0, 1, u64::MAX][random.usize(..3)].into(),
        Value::String(text) => text.clear(),
        _ => {}
    }
}

#[test]
fn a_run_that_loads_can_be_reported() {
    let scratch = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut reported = 0;
    for mut run in [
        gallery::layouts(),
        gallery::why(),
        gallery::numa(2),
        gallery::replay(""),
        gallery::gate(""),
        gallery::sweep(Suite::Sizes),
    ] {
        run.rows.truncate(8);
        run.verdicts
            .iter_mut()
            .for_each(|verdicts| verdicts.cases.truncate(4));
        for _ in 0..200 {
            let mut value = serde_json::to_value(&run).unwrap();
            damage(&mut value, &mut random);
            fs::write(scratch.path().join("run.json"), value.to_string()).unwrap();
            if let Ok(sources) = crate::analysis::open(&[scratch.path().to_owned()]) {
                terminal::render(&Document::new(&sources, None));
                reported += 1;
            }
        }
    }
    assert!(reported > 50, "{reported}");
}
