//! Which commit did it?

use super::{Role, Section};
use crate::analysis::history::{self, Change, Trend};
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Conditions, Data, Variation};
use crate::record::{Commit, History, Verdict};
use crate::report::plot::{Axis, Heading, Lines, Plot, Scale};
use crate::report::table::Table;
use crate::{text, units};

const LINES_PER_PLOT: usize = 5;

/// A step or a creep in one case.
struct Finding<'a> {
    case: &'a str,
    is_creep: bool,
    change: Change<'a>,
}

pub fn sections(data: &Data) -> Vec<Section> {
    let runs = data.sources.iter().filter(|_| data.comparison.is_none());
    let histories = runs.filter_map(|source| source.run.history.as_ref());
    histories.map(|history| section(data, history)).collect()
}

fn section(data: &Data, history: &History) -> Section {
    let trends = history::trends(history);
    let variation = Variation::among(trends.iter().map(|trend| Conditions::of(&trend.key)));
    let name = |trend: &Trend| {
        let path = trend.key.engine.split_once('-').unwrap_or_default().1;
        let conditions = variation.varied(Conditions::of(&trend.key));
        text::joined([&data.case_name(&trend.key.case), path, &conditions], ", ")
    };
    let named = Vec::from_iter(trends.iter().map(|trend| (name(trend), trend)));
    let mut findings = Vec::new();
    for (case, trend) in &named {
        let steps = trend.steps.iter().map(|&step| (false, step));
        let changes = steps.chain(trend.creep.map(|creep| (true, creep)));
        findings.extend(changes.map(|(is_creep, change)| Finding {
            case,
            is_creep,
            change,
        }));
    }
    findings.sort_by(|a, b| b.change.ratio.value.total_cmp(&a.change.ratio.value));

    let mut section = Section::new("history", "History", Role::Asked.when(data.only_verdicts()));
    let by_cause = grouped(&findings, |finding| {
        let position = (!finding.is_creep).then_some(finding.change.to.position);
        (position, finding.change.ratio.value > 1.0)
    });
    section
        .findings
        .extend(by_cause.iter().map(|(_, alike)| sentence(alike)));
    let tried = format!("{} of {} commits", history.commits.len(), history.last + 1);
    let threshold = units::short_number(history.threshold_percent);
    if history::next_position(history).is_some() {
        let warning =
            format!("The search ended early, after {tried}, so it may have missed changes.");
        section.findings.insert(0, warning);
    } else if findings.is_empty() && !trends.is_empty() {
        section.findings.push(format!(
            "No step and no creep beyond {threshold}%, in {tried} tried."
        ));
    }
    let passed_over = Vec::from_iter(
        history
            .commits
            .iter()
            .filter_map(|commit| Some((commit, fault(data, commit)?))),
    );
    if !passed_over.is_empty() {
        let hashes = passed_over.iter().map(|(commit, _)| commit.hash.clone());
        section
            .findings
            .push(format!("Passed over: {}.", text::listed(hashes)));
    }
    section.remarks.push(format!(
        "Tried {tried}, each in turns with the first that runs the case. A step is a change beyond {threshold}% at one \
         commit; a creep is what smaller ones add up to. A change that was undone before the next \
         sampled commit is not seen."
    ));

    section.show(
        Table::of("Steps and creeps", &findings)
            .column(
                "kind",
                |found| if found.is_creep { "creep" } else { "step" },
            )
            .column("commit", |found| place(&found.change))
            .column("subject", |found| {
                text::when(found.change.commits() == 1, &found.change.to.subject)
            })
            .column("case", |found| found.case)
            .change("change", |found| found.change.ratio),
    );
    section.show(
        Table::of("Commits passed over", &passed_over)
            .column("commit", |(commit, _)| commit.hash.as_str())
            .column("subject", |(commit, _)| commit.subject.as_str())
            .column("reason", |(_, reason)| text::shortened(reason, 160)),
    );
    section.detail(
        Table::of("Commits tried", &history.commits)
            .column("position", |commit| commit.position)
            .column("commit", |commit| commit.hash.as_str())
            .column("subject", |commit| commit.subject.as_str()),
    );
    let groups = Vec::from_iter(named.chunks(LINES_PER_PLOT));
    section.plot_each(&groups, |group| plot(history, group, &variation.shared()));
    section
}

fn sentence(alike: &[&Finding]) -> String {
    let Finding {
        is_creep, change, ..
    } = alike[0];
    let described = |found: &&Finding| {
        format!(
            "{} ({})",
            found.case,
            units::change(found.change.ratio.value)
        )
    };
    let cases = text::some_cases(alike.iter().map(described));
    let way = if change.ratio.value > 1.0 {
        "Slower"
    } else {
        "Faster"
    };
    let subject = text::shortened(&change.to.subject, 80);
    match (is_creep, change.commits()) {
        (true, count) => format!(
            "{way} by a creep, over the {count} commits {}: {cases}.",
            place(change)
        ),
        (false, 1) => format!("{way} at {} \"{subject}\": {cases}.", place(change)),
        (false, count) => format!(
            "{way} at one of the {count} commits {}, the last of which is \"{subject}\": {cases}.",
            place(change)
        ),
    }
}

/// As git would take it.
fn place(change: &Change) -> String {
    match change.commits() {
        1 => change.to.hash.clone(),
        _ => format!("{}..{}", change.from.hash, change.to.hash),
    }
}

/// Why the commit has no time for some or all of the cases.
fn fault(data: &Data, commit: &Commit) -> Option<String> {
    let faulty = commit
        .cases
        .iter()
        .filter(|case| case.verdict <= Verdict::Declined);
    let faults = text::listed(
        faulty.map(|case| format!("{}: {}", case.verdict, data.case_name(&case.key.case))),
    );
    commit
        .error
        .clone()
        .or((!faults.is_empty()).then_some(faults))
}

fn plot(history: &History, trends: &[(String, &Trend)], conditions: &str) -> Plot {
    let line = |(name, trend): &(String, &Trend)| {
        let points = trend.points.iter().map(|(commit, ratio)| {
            (
                commit.position as f64,
                ratio.map(|ratio| 100.0 * (ratio - 1.0)),
            )
        });
        (name.clone(), points.collect())
    };
    let steps = trends.iter().flat_map(|(_, trend)| &trend.steps);
    let mut marks = distinct(steps.map(|step| (step.to.position, step.to.hash.clone())));
    marks.sort();
    let first = history.commits.first().map_or("", |commit| &commit.hash);
    let threshold = [0, history.last].map(|x| (x as f64, history.threshold_percent));
    let heading = Heading::new(format!("Change in time since {first}"), conditions);
    let x = Axis::plain(format!("commits after {first}"), Scale::Count);
    let mut plot = Lines::new(heading, [x, Axis::change()], trends.iter().map(line));
    plot.reference = (threshold.into(), "threshold".into());
    plot.marks = Vec::from_iter(marks.into_iter().map(|(x, hash)| (x as f64, hash)));
    plot.draw()
}
