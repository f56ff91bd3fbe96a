//! Judges one stored run against another.
//!
//! Separate runs share no turns, so times alone would mostly measure the machine's mood. Each
//! row's share of its own limit cancels much of that, and a noise floor covers the rest.

use std::collections::{HashMap, HashSet};

use super::drift;
use crate::record::{
    Estimate, Judged, Key, Row, Run, Verdict, Verdicts, allowed_startup_ns, median,
};
use crate::{text, units};

/// The verdict on every row of either run, under the threshold and the flags in `rules`.
pub fn judge(
    base: &Run,
    head: &Run,
    rules: Verdicts,
    noise_percent: f64,
    across_cpus: bool,
) -> Verdicts {
    let pairs = pairs(base, head);
    let drifts = pairs
        .iter()
        .filter_map(|&(base, head)| Some(head?.limit_ns()?.value / base?.limit_ns()?.value));
    let drift = median(&drifts.collect::<Vec<_>>()).unwrap_or(1.0);
    let is_incomparable = base.host.cpu != head.host.cpu && !across_cpus;
    let margins = [1, 2].map(|threads| drift::noise_on(threads, noise_percent));
    let margins = margins.map(|noise| rules.threshold_percent.max(noise));
    let by_times = |case: &mut Judged, base: &Row, head: &Row| {
        if is_incomparable {
            (case.verdict, case.note) = (Verdict::Skipped, "another CPU".into());
        } else {
            judge_times(case, [base, head], drift, margins);
        }
    };
    let judge = |&(base, head): &_| Judged::of_rows(base, head, by_times);
    let cases = Vec::from_iter(pairs.iter().map(judge));
    let method = format!(
        "The change is that of each row's share of its own limit, stated as time, so that what slows the whole machine cancels: \
         head's time is scaled to base's limit. \
         It counts beyond the threshold ({}%) and the noise between runs ({}%), whichever is greater.",
        units::short_number(rules.threshold_percent),
        units::short_number(noise_percent)
    );
    Verdicts {
        threshold_percent: rules.threshold_percent.max(noise_percent),
        unfinished: !head.complete,
        method,
        by_share: true,
        warnings: warnings(base, head, &cases, is_incomparable),
        cases,
        ..rules
    }
}

/// Rows with the same parameters. The instruction set is the engine's own choice, and a commit
/// may change it, so rows that differ in nothing else match too.
fn pairs<'a>(base: &'a Run, head: &'a Run) -> Vec<(Option<&'a Row>, Option<&'a Row>)> {
    let head_keys: HashSet<&Key> = head.rows.iter().map(|row| &row.key).collect();
    let key = |row: &Row| match head_keys.contains(&row.key) {
        true => row.key.clone(),
        false => row.key.without_isa(),
    };
    let mut unmatched: HashMap<Key, &Row> = base.rows.iter().map(|row| (key(row), row)).collect();
    let mut take = |key: &Key| {
        unmatched
            .remove(key)
            .or_else(|| unmatched.remove(&key.without_isa()))
    };
    let mut pairs = Vec::from_iter(head.rows.iter().map(|row| (take(&row.key), Some(row))));
    let matched: HashSet<&Key> = pairs
        .iter()
        .filter_map(|(base, _)| Some(&(*base)?.key))
        .collect();
    let missing = base.rows.iter().filter(|row| !matched.contains(&row.key));
    pairs.extend(missing.map(|row| (Some(row), None)));
    pairs
}

/// `drift` is the median over all rows of the limit's time in head over that in base. `margins`
/// are in percent: for any change, and for a slowdown on several threads.
fn judge_times(case: &mut Judged, [base, head]: [&Row; 2], drift: f64, margins: [f64; 2]) {
    let Some(by_time) = (head.ns().zip(base.ns())).map(|(head, base)| head.over(base)) else {
        return;
    };
    let by_share = (base.of_limit().zip(head.of_limit())).map(|(base, head)| base.over(head));
    let ratio = *case.ratio.insert(by_share.unwrap_or(by_time));
    // One row's limit can jump by itself, so the time must tell the same story.
    case.verdict = drift::verdict(ratio, by_time.value / drift, margins[0]);
    let has_limit_moved = case.verdict != Verdict::of_ratio(ratio, margins[0]);
    let is_within_noise =
        head.key.threads > 1 && case.verdict == Verdict::Slower && !ratio.is_slower(margins[1]);
    if is_within_noise {
        case.verdict = Verdict::Undecided;
    }
    let other_isa = format!("{} became {}", base.key.isa, head.key.isa);
    let notes = [
        text::when(
            has_limit_moved,
            "this row's limit moved, more than its time",
        ),
        text::when(is_within_noise, "within the noise of several threads"),
        text::when(by_share.is_none(), "judged by time: a side has no limit"),
        text::when(base.key.isa != head.key.isa, &other_isa),
    ];
    case.note = text::joined(notes, "; ");
    if let Some((before, after)) = base.plan_ns.zip(head.plan_ns)
        && after / drift > allowed_startup_ns(before)
        && case.verdict != Verdict::Slower
    {
        let after = after / drift;
        (case.verdict, case.by_startup, case.note) = (Verdict::Slower, true, "planning".into());
        (case.base_ns, case.head_ns) = (Some(before), Some(after));
        case.ratio = Some(Estimate::exact(after / before.max(1.0)));
    }
}

fn warnings(base: &Run, head: &Run, cases: &[Judged], is_incomparable: bool) -> Vec<String> {
    type Fact = (&'static str, fn(&Run) -> String);
    let facts: [Fact; 7] = [
        ("name", |run| run.host.name.clone()),
        ("CPU", |run| run.host.cpu.clone()),
        ("CPU count", |run| run.host.cpus.to_string()),
        ("caches", |run| {
            let sizes = run.host.caches.iter().map(|it| units::bytes(it.bytes));
            text::joined(sizes, " + ")
        }),
        ("kernel", |run| run.host.kernel.clone()),
        ("governor", |run| {
            run.host.governor.clone().unwrap_or("none".into())
        }),
        ("huge pages", |run| {
            run.host.huge_pages.clone().unwrap_or("none".into())
        }),
    ];
    let differing = facts.iter().filter(|(_, of)| of(base) != of(head));
    let differences: Vec<String> = differing
        .map(|(name, of)| format!("{name} {} against {}", of(base), of(head)))
        .collect();

    let mut warnings = Vec::new();
    if is_incomparable {
        warnings.push(format!(
            "The runs are from different CPUs ({} and {}), and a kernel's share of the limit changes \
             with the CPU, so times get no verdict. Measure both on one, or give --across-cpus.",
            base.host.cpu, head.host.cpu
        ));
    } else if !differences.is_empty() {
        warnings.push(format!(
            "The hosts differ, so a change may be the machine's and not the code's: {}.",
            differences.join("; ")
        ));
    }
    let versions = [base, head].map(|run| run.settings.limit_version);
    if versions[0] != versions[1] {
        warnings.push(format!("The limit's version differs ({} against {}), so shares of it may not compare: measure the base again.", versions[0], versions[1]));
    }
    for (side, run) in [("base", base), ("head", head)] {
        warnings.extend((!run.complete).then(|| format!("The {side} run is incomplete.")));
        warnings.extend(
            run.warnings
                .iter()
                .map(|warning| format!("In the {side} run, {warning}.")),
        );
    }
    if !is_incomparable && cases.iter().all(|case| case.ratio.is_none()) {
        warnings.push("No row was timed in both runs with the same case, engine, threads, cache, pages and nodes. `layoutbench report` sets unlike runs side by side.".into());
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::testing::{row, run};
    use crate::record::{Conclusion, Status};

    fn timed(ns: f64, limit_ns: f64) -> Row {
        row("copy u8 1 a", "layoutbench", ns, limit_ns)
    }

    fn judged(base: &Run, head: &Run) -> Verdicts {
        let rules = Verdicts {
            threshold_percent: 5.0,
            ..Verdicts::default()
        };
        judge(base, head, rules, 10.0, true)
    }

    #[test]
    fn each_pair_gets_its_verdict() {
        let untimed = |status| Some(Row::untimed(timed(1.0, 1.0).key, 2, status, ""));
        let usual = || Some(timed(100.0, 50.0));
        let not_set_up = || {
            untimed(Status::Skipped).map(|row| Row {
                is_not_set_up: true,
                ..row
            })
        };
        let planned = |ns| {
            usual().map(|row| Row {
                plan_ns: Some(ns),
                ..row
            })
        };
        let mut other_isa = timed(200.0, 50.0);
        other_isa.key.isa = "portable".into();
        for (base, head, expected) in [
            // The whole machine is half as fast.
            (usual(), Some(timed(200.0, 100.0)), Verdict::Unchanged),
            // Beyond the threshold but within the noise.
            (usual(), Some(timed(107.0, 50.0)), Verdict::Unchanged),
            (usual(), Some(timed(110.0, 50.0)), Verdict::Undecided),
            (usual(), Some(timed(115.0, 50.0)), Verdict::Slower),
            // A faster machine hides a slower kernel.
            (usual(), Some(timed(90.0, 30.0)), Verdict::Slower),
            (usual(), Some(timed(80.0, 50.0)), Verdict::Faster),
            (
                usual(),
                Some(Row {
                    limit: None,
                    ..timed(200.0, 100.0)
                }),
                Verdict::Slower,
            ),
            (usual(), Some(other_isa), Verdict::Slower),
            (usual(), None, Verdict::Missing),
            (None, usual(), Verdict::Added),
            (None, untimed(Status::Wrong), Verdict::Wrong),
            (usual(), untimed(Status::Crashed), Verdict::Crashed),
            (usual(), untimed(Status::Skipped), Verdict::Declined),
            (usual(), not_set_up(), Verdict::Skipped),
            (not_set_up(), usual(), Verdict::Skipped),
            (planned(1e3), planned(9e5), Verdict::Unchanged),
            (planned(3e6), planned(5e6), Verdict::Unchanged),
            (planned(1e3), planned(2e7), Verdict::Slower),
            (untimed(Status::Wrong), usual(), Verdict::BaseFailed),
        ] {
            let verdicts = judged(&run(base), &run(head.clone()));
            let verdicts: Vec<_> = verdicts.cases.iter().map(|case| case.verdict).collect();
            assert_eq!(verdicts, [expected], "{head:?}");
        }
    }

    #[test]
    fn a_jump_of_one_limit_or_of_several_threads_stays_undecided() {
        let verdict = |threads, ns, limit_ns| {
            let run_with = |mut first: Row| {
                first.key.threads = threads;
                run([
                    first,
                    row("copy u8 2 a", "x", 2.0, 1.0),
                    row("copy u8 3 a", "x", 2.0, 1.0),
                ])
            };
            judged(
                &run_with(timed(100.0, 50.0)),
                &run_with(timed(ns, limit_ns)),
            )
            .cases[0]
                .verdict
        };
        assert_eq!(verdict(1, 100.0, 25.0), Verdict::Undecided);
        assert_eq!(verdict(1, 100.0, 99.0), Verdict::Undecided);
        assert_eq!(verdict(1, 118.0, 50.0), Verdict::Slower);
        assert_eq!(verdict(2, 118.0, 50.0), Verdict::Undecided);
        assert_eq!(verdict(2, 130.0, 50.0), Verdict::Slower);
    }

    #[test]
    fn other_parameters_do_not_match_and_comparing_nothing_is_no_pass() {
        let mut head = timed(100.0, 50.0);
        head.key.threads = 2;
        let verdicts = judged(&run([timed(100.0, 50.0)]), &run([head]));
        assert_eq!(verdicts.cases.len(), 2);
        assert_eq!(verdicts.conclusion(), Conclusion::NothingCompared);
    }

    #[test]
    fn unlike_hosts_and_limits_are_warned_of() {
        let base = run([timed(100.0, 50.0)]);
        assert_eq!(judged(&base, &base).warnings, [""; 0]);
        let mut head = base.clone();
        head.host.cpu = "Other CPU".into();
        head.settings.limit_version = 7;
        let warnings = judged(&base, &head).warnings;
        assert!(
            warnings[0].ends_with("CPU Test CPU against Other CPU."),
            "{warnings:?}"
        );
        assert!(
            warnings[1].contains("limit's version differs (0 against 7)"),
            "{warnings:?}"
        );
    }
}
