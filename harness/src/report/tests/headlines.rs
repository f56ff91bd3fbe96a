//! What the first screen claims, and under which names.

use super::{Document, assert_says, document, gallery, terminal, written};
use crate::analysis::testing::survey;
use crate::record::testing::{row, run};
use crate::record::{Cache, Flag, Row};

const A: &str = "reorder f32 1x3x8x8 abcd acdb";
const B: &str = "reorder bf16 1x3x8x8 abcd acdb";

const STALLS: Flag = Flag::Stalls {
    mean_over_median: 2.0,
};

fn flagged(mut row: Row, flag: Flag) -> Row {
    row.flags.push(flag);
    row
}

#[test]
fn a_fallback_is_counted_apart_and_its_implementation_shown() {
    let mut slow = row(B, "onednn", 3000.0, 90.0);
    (slow.is_fallback, slow.implementation) = (true, "ref:any".into());
    let ours = |case| row(case, "layoutbench", 100.0, 90.0);
    let run = run([ours(A), row(A, "onednn", 240.0, 90.0), ours(B), slow]);
    let report = document(run.clone());
    assert_eq!(
        report.answer[2],
        "layoutbench is 2.40x as fast as onednn on reorder. Counted apart: 1 measurement in which onednn falls back on a general loop (ref:any), where layoutbench is 30.0x as fast as onednn."
    );
    assert_says(&report, "reorder bf16 1x3x8x8 NCHW NHWC 100 ns 90% *30.0x");
    assert!(written(run)["report.html"].contains("<td>ref:any</td>"));
}

#[test]
fn a_share_that_cannot_be_true_is_an_alert_and_in_no_headline() {
    let report = document(run([
        row(A, "naive", 100.0, 50.0),
        row(B, "naive", 1.0, 620.0),
    ]));
    assert!(report.alerts[0].contains("believed on reorder bf16 1x3x8x8 NCHW NHWC (62000%)"));
    assert_eq!(
        report.answer,
        ["naive reaches 50% of the limit on reorder."]
    );
    assert_says(&report, "62000% over limit");
}

#[test]
fn all_peers_share_one_sentence_and_one_table() {
    let mut rows = [
        row(A, "numpy", 800.0, 90.0),
        flagged(
            row(A, "torch", 400.0, 90.0),
            Flag::Overhead {
                ns: 99.0,
                share: 0.25,
            },
        ),
        row(A, "layoutbench", 100.0, 90.0),
        row(A, "./mine.so", 200.0, 90.0),
    ];
    rows.iter_mut()
        .for_each(|row| row.key.cache = Cache::Consumed);
    let report = document(run(rows));
    assert_eq!(
        report.answer,
        [
            "./mine.so reaches 45% of the limit on reorder.",
            "On reorder, ./mine.so is 2.00x slower than layoutbench, 4.00x as fast as numpy and 2.00x as fast as torch."
        ]
    );
    assert_says(&report, "200 ns 45% 0.500x 4.00x ^2.00x");
    assert_says(&report, "consumed");
    assert_says(&report, "overhead over a tenth");
}

#[test]
fn a_trend_keeps_noise_out_of_its_headline() {
    let runs = [
        ("mon", 100.0),
        ("tue", 112.0),
        ("wed", 91.0),
        ("thu", 200.0),
    ]
    .map(|(day, ns)| {
        let mut run = run([row(A, "layoutbench", ns, 90.0)]);
        run.settings.label = Some(day.into());
        run
    });
    assert_eq!(
        Document::new(&gallery::sources(runs), None).answer[..2],
        [
            "thu is 2.00x slower than mon on reorder.",
            "wed and tue are about as fast as mon: nothing differs by more than the noise between separate runs."
        ]
    );
}

#[test]
fn only_disturbances_that_could_change_a_figure_are_warned_of() {
    for (disturbed, warns) in [(1, false), (4, true)] {
        let rows = (1..=6).map(|n| {
            let row = row(
                &format!("copy u8 {n} a"),
                "naive",
                100.0 + f64::from(n),
                90.0,
            );
            if n <= disturbed {
                flagged(row, Flag::Migrations { count: 2 })
            } else {
                row
            }
        });
        let text = terminal::render(&document(run(rows)));
        assert_eq!(
            [text.contains("could change"), text.contains("changed CPU")],
            [warns; 2]
        );
    }
    let stored = Flag::Sentence("The mean is 2x the median".into());
    for flag in [STALLS, stored] {
        let stalling = document(run([flagged(row(A, "naive", 2.0, 1.0), flag)]));
        assert!(stalling.alerts[0].starts_with("Some calls of naive stall"));
    }
}

#[test]
fn a_busy_machine_is_named_first_and_no_engine_is_blamed_for_it() {
    let rows = (1..=8).map(|n| {
        let mut row = row(&format!("copy u8 {n} a"), "layoutbench", 2.0, 1.0);
        row.key.threads = 1 + n % 2;
        let waited = Flag::Waited { share: 0.5 };
        flagged(row, if n % 2 == 1 { waited } else { STALLS })
    });
    let mut run = run(rows);
    run.warnings.push("something else".into());
    let alerts = document(run).alerts;
    assert!(alerts[0].starts_with(
        "The machine was busy: 4 of 8 rows waited for a CPU. Ignore the rows marked busy (4 of the 4 on 2 threads)"
    ));
    assert!(!alerts.concat().contains("stall"));
}

#[test]
fn a_first_run_ends_with_five_answers_on_the_machine() {
    let report = document(gallery::machine(2));
    assert_eq!(
        report.answer,
        [
            "Copying on 1 thread: 275 GB/s in L1, 169 GB/s in L2, 90.0 GB/s in L3 and 40.0 GB/s in main memory. On 2 threads: 275 GB/s in L1, 315 GB/s in L2, 168 GB/s in L3 and 56.6 GB/s in main memory.",
            "Changing the layout, in multiples of a copy's time: for 1.53 MiB in L3, NCHW to NHWC 1.25x (back 1.25x), NCHW to nChw16c 1.25x (back 1.25x), NHWC to nChw16c 1.25x (back 1.25x); for 196 MiB in main memory, NCHW to NHWC 1.25x, NCHW to nChw16c 1.25x.",
            "Padding to blocks of 16 channels, on each copy: 3 channels take 5.33x the bytes and 5.28x the time; 17 channels take 1.88x the bytes and 1.88x the time; 64 channels take 1.00x the bytes and 1.00x the time.",
            "Threads to use for a copy: 1 from 16 KiB to 128 KiB and 2 from 256 KiB to 256 MiB (1.87x as fast as 1).",
            "Remote memory: on 2 threads, node 0 copies 26.8 GB/s in its own memory, against 16.8 GB/s in node 1's (1.60x slower)."
        ]
    );
    assert!(terminal::render(&report).ends_with(&report.answer.join("\n")));
    assert!(
        report
            .plot
            .unwrap()
            .description
            .starts_with("What this machine copies")
    );
    assert!(document(gallery::machine(1)).answer[4].contains("one NUMA node"));
    let mut busy = gallery::machine(1);
    (busy.rows.iter_mut()).for_each(|row| row.flags.push(Flag::Waited { share: 0.5 }));
    assert!(document(busy).answer[3].contains("too busy"));
}

#[test]
fn runs_side_by_side_keep_their_own_answers() {
    let runs = [
        gallery::machine(1),
        gallery::layouts(),
        gallery::replay("model.log"),
    ];
    let joined = Document::new(&gallery::sources(runs.clone()), None)
        .answer
        .concat();
    for sentence in runs.into_iter().flat_map(|run| document(run).answer) {
        assert!(joined.contains(&sentence), "{sentence}");
    }
}

#[test]
fn a_survey_leads_with_its_kinds() {
    let report = document(survey());
    assert_eq!(
        report.answer,
        [
            "On 42 reorders, layoutbench reaches 70% of the limit as a geometric mean, and 50% at the tenth percentile.",
            "Where peers have a tuned path, it is 2.28x as fast as onednn, which is over 10% faster in 1 of 41.",
            "The weakest kind is images at 30%, and the strongest NCHW and NHWC at 80%. The worst case is reorder u8 1x3x9x8 NHWC NCHW, at 10%."
        ]
    );
    assert_says(&report, "images 6 30% 10% 10% 1.16x 1");
}

#[test]
fn readers_get_their_own_spelling_and_files_the_canonical_one() {
    let typed = "reorder f32 1x3x8x8 nchw channels_last";
    let mut run = run([A, B].map(|case| row(case, "layoutbench", 2.0, 1.0)));
    run.remember_name(&typed.parse().unwrap());
    assert_says(&document(run.clone()), typed);
    let files = written(run);
    let plot = &files["limit-1.svg"];
    assert!(
        plot.contains(typed) && plot.contains("bf16 1x3x8x8 NCHW NHWC") && !plot.contains("abcd")
    );
    assert!(files["report.html"].contains(&format!("<td title=\"{typed}\">{A}</td>")));
    assert!(files["bencher.json"].contains(A));
}

#[test]
fn every_terminal_table_fits_100_columns() {
    let name = gallery::HOSTILE;
    for run in [
        gallery::hostile(),
        gallery::replay(name),
        gallery::gate(name),
        gallery::layouts(),
    ] {
        for table in document(run).brief.iter().map(terminal::table) {
            let fits = |line| unicode_width::UnicodeWidthStr::width(line) <= 100;
            assert!(table.lines().all(fits), "{table}");
        }
    }
}
