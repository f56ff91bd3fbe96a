//! Judges one stored run against another.
//!
//! Separate runs share no turns, so times alone would mostly measure the machine's mood. Each
//! row's share of its own limit cancels much of that, and a noise floor covers the rest.

use std::collections::{HashMap, HashSet};

use crate::record::{Estimate, Judged, Key, Row, Run, Status, Verdict, Verdicts, median};
use crate::units;

/// How far apart, in percent, separate runs of the same code put a share of the limit.
/// docs/reports.md has the measurement.
pub const NOISE_PERCENT: f64 = 30.0;

/// What a change must stand out from.
struct Margins {
    percent: f64,
    /// For rows on several threads, which also depend on where the CPUs lie to each other.
    parallel_percent: f64,
    /// The median over all rows of the limit's time in head over that in base.
    drift: f64,
    /// The runs are from different CPUs, and no verdict across them was asked for.
    is_incomparable: bool,
}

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
    let noise_twice = 100.0 * ((1.0 + noise_percent / 100.0).powi(2) - 1.0);
    let margins = Margins {
        percent: rules.threshold_percent.max(noise_percent),
        parallel_percent: rules.threshold_percent.max(noise_twice),
        drift: median(&drifts.collect::<Vec<_>>()).unwrap_or(1.0),
        is_incomparable: base.host.cpu != head.host.cpu && !across_cpus,
    };
    let cases = pairs
        .into_iter()
        .filter_map(|(base, head)| judge_pair(base, head, &margins));
    let cases: Vec<Judged> = cases.collect();
    let method = format!(
        "The change is that of each row's share of its own limit, stated as time, so that what slows the whole machine cancels: \
         head's time is scaled to base's limit. \
         It counts beyond the threshold ({}%) and the noise between runs ({}%), whichever is greater.",
        units::short_number(rules.threshold_percent),
        units::short_number(noise_percent)
    );
    Verdicts {
        threshold_percent: margins.percent,
        method,
        by_share: true,
        warnings: warnings(base, head, &cases, margins.is_incomparable),
        cases,
        ..rules
    }
}

/// Rows with the same parameters. The instruction set is the engine's own choice, and a commit
/// may change it, so rows that differ in nothing else match too.
fn pairs<'a>(base: &'a Run, head: &'a Run) -> Vec<(Option<&'a Row>, Option<&'a Row>)> {
    let any_isa = |row: &Row| row.key.without_isa();
    let head_keys: HashSet<&Key> = head.rows.iter().map(|row| &row.key).collect();
    let (exact, others): (Vec<&Row>, Vec<&Row>) = base
        .rows
        .iter()
        .partition(|row| head_keys.contains(&row.key));
    let exact: HashMap<&Key, &Row> = exact.into_iter().map(|row| (&row.key, row)).collect();
    let mut loose: HashMap<Key, &Row> = others.iter().map(|row| (any_isa(row), *row)).collect();

    let partner = |row: &'a Row| {
        (
            exact
                .get(&row.key)
                .copied()
                .or_else(|| loose.remove(&any_isa(row))),
            Some(row),
        )
    };
    let mut pairs: Vec<_> = head.rows.iter().map(partner).collect();
    let matched: HashSet<&Key> = pairs
        .iter()
        .filter_map(|(base, _)| Some(&(*base)?.key))
        .collect();
    pairs.extend(
        others
            .into_iter()
            .filter(|row| !matched.contains(&row.key))
            .map(|row| (Some(row), None)),
    );
    pairs
}

fn judge_pair(base: Option<&Row>, head: Option<&Row>, margins: &Margins) -> Option<Judged> {
    let ns = |row: Option<&Row>| Some(row?.ns()?.value);
    let mut judged = Judged {
        base_ns: ns(base),
        head_ns: ns(head),
        unsupported: (base.into_iter().chain(head)).all(|row| row.status == Status::Skipped),
        ..Judged::new(head.or(base)?.key.clone(), Verdict::Unchanged, "")
    };
    (judged.verdict, judged.note) = match (base, head) {
        (_, None) => (Verdict::Missing, String::new()),
        (_, Some(head)) if head.status == Status::Wrong => (Verdict::Wrong, head.note.clone()),
        (_, Some(head)) if head.status == Status::Crashed => (Verdict::Crashed, head.note.clone()),
        (None, Some(_)) => (Verdict::Added, String::new()),
        (_, Some(head)) if head.status == Status::Skipped => (Verdict::Skipped, head.note.clone()),
        (Some(base), _) if base.status != Status::Ok => (Verdict::BaseFailed, base.note.clone()),
        _ if margins.is_incomparable => (Verdict::Skipped, "another CPU".into()),
        (Some(base), Some(head)) => {
            let by_time = head.ns()?.over(base.ns()?);
            let by_share = base
                .of_limit()
                .zip(head.of_limit())
                .map(|(base, head)| base.over(head));
            let ratio = by_share.unwrap_or(by_time);
            judged.ratio = Some(ratio);
            let (verdict, doubt) = margins.verdict(ratio, by_time, head.key.threads);
            let notes = [
                doubt,
                by_share
                    .is_none()
                    .then(|| "judged by time: a side has no limit".to_owned()),
                (base.key.isa != head.key.isa)
                    .then(|| format!("{} became {}", base.key.isa, head.key.isa)),
            ];
            (
                verdict,
                Vec::from_iter(notes.into_iter().flatten()).join("; "),
            )
        }
    };
    Some(judged)
}

impl Margins {
    /// The verdict and, if a change beyond the margin is not believed, why not.
    fn verdict(
        &self,
        ratio: Estimate,
        by_time: Estimate,
        threads: usize,
    ) -> (Verdict, Option<String>) {
        let verdict = Verdict::of_ratio(ratio, self.percent);
        // One row's limit can jump by itself, so the time must tell the same story.
        let against_the_run = Estimate::exact(by_time.value / self.drift);
        let doubt = match verdict {
            Verdict::Unchanged | Verdict::Undecided => None,
            _ if Verdict::of_ratio(against_the_run, self.percent) != verdict => {
                Some("this row's limit moved, more than its time")
            }
            Verdict::Slower
                if threads > 1 && Verdict::of_ratio(ratio, self.parallel_percent) != verdict =>
            {
                Some("within the noise of several threads")
            }
            _ => None,
        };
        (
            if doubt.is_some() {
                Verdict::Undecided
            } else {
                verdict
            },
            doubt.map(String::from),
        )
    }
}

fn warnings(base: &Run, head: &Run, cases: &[Judged], is_incomparable: bool) -> Vec<String> {
    type Fact = (&'static str, fn(&Run) -> String);
    let facts: [Fact; 7] = [
        ("name", |run| run.host.name.clone()),
        ("CPU", |run| run.host.cpu.clone()),
        ("CPU count", |run| run.host.cpus.to_string()),
        ("caches", |run| {
            run.host
                .caches
                .iter()
                .map(|cache| units::bytes(cache.bytes))
                .collect::<Vec<_>>()
                .join(" + ")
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
    let lost = cases
        .iter()
        .filter(|case| case.verdict == Verdict::Skipped && case.base_ns.is_some())
        .count();
    if lost > 0 {
        warnings.push(format!(
            "Head skipped {} that base timed.",
            units::count(lost, "row")
        ));
    }
    if !is_incomparable && cases.iter().all(|case| case.ratio.is_none()) {
        warnings.push("No row was timed in both runs with the same case, engine, threads, cache, pages and nodes. `layoutbench report` sets unlike runs side by side.".into());
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Conclusion;
    use crate::record::testing::{row, run};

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
            (usual(), untimed(Status::Skipped), Verdict::Skipped),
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
