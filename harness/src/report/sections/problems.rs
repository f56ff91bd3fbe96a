//! What went wrong, and which times are in doubt?

use super::measurements::{case, keyed, status};
use super::{Role, Section};
use crate::analysis::doubts::{self, Doubt};
use crate::analysis::stats::{distinct, greatest, grouped};
use crate::analysis::{Data, Point, Source};
use crate::record::Status;
use crate::report::table::Table;
use crate::{text, units};

/// What a reader must know before believing anything else.
pub fn alerts(data: &Data) -> Vec<String> {
    let mut alerts = Vec::new();
    for source @ Source { run, .. } in data.sources {
        let name = text::aside(data.source_name(source));
        if !run.complete {
            let rows = units::count(run.rows.len(), "row");
            alerts.push(format!(
                "The run{name} is incomplete: it was cut short or lacks a shard, and holds {rows}."
            ));
        }
        // Verdicts name their own failures.
        let failures = run
            .rows
            .iter()
            .filter(|row| row.status.is_failure() && run.verdicts.is_none());
        for ((engine, status), rows) in grouped(failures, |row| (&row.key.engine, row.status)) {
            let did = match status {
                Status::Wrong => "gave a wrong output",
                _ => "crashed",
            };
            let cases = distinct(rows.iter().map(|row| run.case_name(&row.key.case)));
            let (engine, cases) = (text::shortened(engine, 40), text::listed(cases, 2));
            alerts.push(format!("{engine}{name} {did} on {cases}."));
        }
        alerts.extend(run.warnings.iter().map(|w| format!("Warning{name}: {w}.")));
    }
    let judged = |doubt: Doubt| {
        let points = data
            .points
            .iter()
            .filter(|point| point.run.verdicts.is_none());
        grouped(points.filter(|point| doubt.applies_to(point)), |point| {
            &point.engine
        })
    };
    for (engine, points) in judged(Doubt::OverLimit) {
        let share = |p: &&Point| {
            format!(
                "{} ({})",
                p.name,
                units::percent(p.share().unwrap_or_default())
            )
        };
        let cases = text::listed(points.iter().map(share), 2);
        alerts.push(format!("{engine} is too far over the limit to be believed on {cases}. Such rows stay out of every mean."));
    }
    for (engine, points) in judged(Doubt::Stalls) {
        let cases = text::listed(points.iter().map(|point| data.describe(point)), 2);
        alerts.push(format!("Some calls of {engine} stall on {cases}: its mean time is far above the median that is shown."));
    }
    if data.points.is_empty() && !data.only_logs() {
        alerts.push("Nothing was measured.".into());
    }
    alerts
}

/// The rows without a time, and those whose time is in doubt.
pub fn section(data: &Data) -> Section {
    let mut section = Section::new("problems", "Failed, skipped and flagged", Role::Problems);
    let all = units::count(data.rows().len(), "row");
    let (mut untimed, mut disturbed) = (data.rows(), data.rows());
    untimed.retain(|(_, row)| row.status != Status::Ok);
    untimed.sort_by_key(|(_, row)| !row.status.is_failure());
    disturbed.retain(|(_, row)| !row.flags.is_empty());

    let skipped = untimed.iter().filter(|(_, row)| !row.status.is_failure());
    let reasons = grouped(skipped.clone(), |(_, row)| row.note.trim_end_matches('.'));
    if let Some((reason, most)) = greatest(&reasons, |(_, rows)| rows.len() as f64) {
        let which = format!(", {} of them", most.len());
        let (count, which) = (skipped.count(), text::when(reasons.len() > 1, &which));
        section.findings.push(format!(
            "Skipped: {count} of {all}{which} for this reason: {reason}."
        ));
    }
    let alike = grouped(&untimed, |(_, row)| {
        (&row.key.engine, row.status, &row.note)
    });
    let table = Table::of("Rows without a time", &alike)
        .column("rows", |(_, rows)| rows.len())
        .column("the first", |(_, rows)| case(rows[0]))
        .column("engine", |((engine, ..), _)| text::shortened(engine, 40))
        .column("status", |(_, rows)| status(rows[0].1))
        .column("note", |((.., note), _)| note.as_str());
    section.brief.push(table.done());
    let table =
        keyed("Rows without a time", &untimed, case).column("status", |(_, row)| status(row));
    section.detail(table.column("note", |(_, row)| row.note.as_str()));

    let decisive = doubts::decisive(data);
    if !decisive.is_empty() {
        let operations = text::listed(distinct(decisive.iter().map(|p| p.case.op.to_string())), 3);
        let rows = units::count(decisive.len(), "disturbed row");
        section.findings.push(format!(
            "The figures on {operations} could change on a rerun: they rest on {rows}."
        ));
    } else if disturbed
        .iter()
        .any(|(_, row)| Doubt::of(row) == Some(Doubt::Disturbed))
    {
        section.remarks.push(
            "Too few rows were disturbed to move a mean, and the weakest case is not among them."
                .into(),
        );
    }
    // Flags that differ only in their figures are of one kind.
    let flags = disturbed
        .iter()
        .flat_map(|(_, row)| row.flags.iter().map(move |flag| (flag, row)));
    let kinds = grouped(flags, |(flag, _)| {
        flag.replace(|c: char| !c.is_alphabetic(), "")
    });
    let table = Table::of("Flags", &kinds)
        .column("rows", |(_, flags)| flags.len())
        .column("the first", |(_, flags)| {
            data.case_name(&flags[0].1.key.case)
        })
        .column("what happened", |(_, all)| all[0].0.as_str());
    let is_grave = |point| Doubt::OverLimit.applies_to(point) || Doubt::Stalls.applies_to(point);
    if decisive.is_empty() && !data.points.iter().any(is_grave) {
        section.detail(table);
    } else {
        section.show(table);
    }
    let table = keyed("Flagged measurements", &disturbed, case);
    section.detail(table.column("what happened", |(_, row)| row.flags.join(" ")));
    section
}
