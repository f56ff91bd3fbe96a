//! What went wrong, and which times are in doubt?

use super::measurements::{keyed, status};
use super::{Role, Section};
use crate::analysis::stats::{distinct, greatest, grouped};
use crate::analysis::{Data, Source};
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
    if data.points.is_empty() {
        alerts.push("Nothing was measured.".into());
    }
    alerts
}

/// The rows without a time, and those whose time is in doubt.
pub fn section(data: &Data) -> Section {
    let mut section = Section::new("problems", "Failed, skipped and disturbed", Role::Problems);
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
    let table = keyed("Rows without a time", &untimed).column("status", |(_, row)| status(row));
    section.show(table.column("note", |(_, row)| row.note.as_str()));

    if !disturbed.is_empty() {
        section.findings.push(format!(
            "Disturbed, and so less certain: {} of {all}.",
            disturbed.len()
        ));
    }
    // Flags that differ only in their figures are of one kind.
    let flags = disturbed
        .iter()
        .flat_map(|(_, row)| row.flags.iter().map(move |flag| (flag, row)));
    let kinds = grouped(flags, |(flag, _)| {
        flag.replace(|c: char| !c.is_alphabetic(), "")
    });
    let table = Table::of("Disturbances", &kinds)
        .column("rows", |(_, flags)| flags.len())
        .column("the first", |(_, flags)| {
            data.case_name(&flags[0].1.key.case)
        })
        .column("what happened, and the remedy", |(_, all)| {
            all[0].0.as_str()
        });
    section.show(table);
    let table = keyed("Disturbed measurements", &disturbed);
    section.detail(table.column("what happened", |(_, row)| row.flags.join(" ")));
    section
}
