//! What went wrong, and which times are in doubt?

use super::measurements::{case, keyed, status};
use super::{Role, Section};
use crate::analysis::doubts;
use crate::analysis::stats::{distinct, greatest, grouped};
use crate::analysis::{Data, Point, Source};
use crate::record::{Doubt, Flag, Row, Status};
use crate::report::table::Table;
use crate::{engines, text, units};

/// What a reader must know before believing anything else.
pub fn alerts(data: &Data) -> Vec<String> {
    let busy = busy_machine(data);
    let mut alerts = Vec::from_iter(busy.clone());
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
            let (engine, cases) = (text::shortened(engine, 40), text::some_cases(cases));
            alerts.push(format!("{engine}{name} {did} on {cases}."));
        }
        alerts.extend(run.warnings.iter().map(|w| format!("Warning{name}: {w}.")));
    }
    let judged = |doubt: Doubt| {
        let points = data
            .points
            .iter()
            .filter(|point| point.run.verdicts.is_none());
        grouped(
            points.filter(|point| point.row.doubt() == Some(doubt)),
            |point| &point.engine,
        )
    };
    for (engine, points) in judged(Doubt::OverLimit) {
        let share = |p: &&Point| {
            format!(
                "{} ({})",
                p.name,
                units::percent(p.share().unwrap_or_default())
            )
        };
        let cases = text::some_cases(points.iter().map(share));
        alerts.push(format!("{engine} is too far over the limit to be believed on {cases}. Such rows stay out of every mean."));
    }
    // On a busy machine, stalls say nothing of an engine.
    for (engine, points) in judged(Doubt::Stalls).into_iter().filter(|_| busy.is_none()) {
        let cases = text::some_cases(points.iter().map(|point| data.describe(point)));
        alerts.push(format!("Some calls of {engine} stall on {cases}: its mean time is far above the median that is shown."));
    }
    if data.points.is_empty() && !data.only_logs() {
        alerts.push("Nothing was measured.".into());
    }
    alerts
}

/// Says so if any row waited for a CPU, and which figures that spoils. A gate allows for it itself.
fn busy_machine(data: &Data) -> Option<String> {
    let is_busy = |point: &&&Point| point.row.doubt() == Some(Doubt::Busy);
    let points = Vec::from_iter(data.points.iter().filter(|p| p.run.verdicts.is_none()));
    let busy = Vec::from_iter(points.iter().filter(is_busy));
    let which = match busy.len() {
        0 => return None,
        1..=3 => text::listed(busy.iter().map(|point| data.describe(point))),
        _ => {
            let by_threads = grouped(points.iter().copied(), |point| point.conditions.threads);
            let counts = by_threads.iter().filter_map(|(threads, all)| {
                let (busy, threads) = (
                    all.iter().filter(is_busy).count(),
                    units::count(*threads, "thread"),
                );
                (busy > 0).then(|| format!("{busy} of the {} on {threads}", all.len()))
            });
            text::listed(counts)
        }
    };
    Some(format!(
        "The machine was busy: {} of {} waited for a CPU. Ignore the rows marked busy ({which}) \
         and the figures made from them. Stop other work, or choose idle CPUs with taskset.",
        busy.len(),
        units::count(points.len(), "row")
    ))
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
        let operations = text::listed(distinct(decisive.iter().map(|p| p.case.op.to_string())));
        let rows = units::count(decisive.len(), "disturbed row");
        section.findings.push(format!(
            "The figures on {operations} could change on a rerun: they rest on {rows}."
        ));
    } else if disturbed
        .iter()
        .any(|(_, row)| row.doubt() == Some(Doubt::Disturbed))
    {
        section.remarks.push(
            "Too few rows were disturbed to move a mean, and the weakest case is not among them."
                .into(),
        );
    }
    let flags = disturbed
        .iter()
        .flat_map(|it| it.1.flags.iter().map(move |flag| (flag, it)));
    // Flags that differ only in their figures are of one kind.
    let kind = |flag: &Flag| flag.to_string().replace(|c: char| !c.is_alphabetic(), "");
    let sentences = Vec::from_iter(grouped(flags, |(flag, _)| kind(flag)).iter().map(
        |(_, all)| {
            let (flag, (_, row)) = all[0];
            format!("{}: {flag}", such_as(data, all.len(), row))
        },
    ));
    let table = Table::of("Flags", &sentences).column("", String::as_str);
    let is_grave = |point: &Point| {
        point
            .row
            .doubt()
            .is_some_and(|doubt| doubt <= Doubt::Stalls)
    };
    if decisive.is_empty() && !data.points.iter().any(is_grave) {
        section.detail(table);
    } else {
        section.show(table);
    }
    let table = keyed("Flagged measurements", &disturbed, case);
    section.detail(table.column("what happened", |(_, row)| row.flag_sentences()));
    add_probes(data, &mut section);
    add_notes(data, &mut section);
    section
}

/// Peers fail some probes by design, so only the user's engines and ours get a sentence.
fn add_probes(data: &Data, section: &mut Section) {
    let rows = data.rows().into_iter().map(|(_, row)| row);
    let failures = rows.flat_map(|row| row.probes.failed().map(move |failure| (failure, row)));
    let alike = grouped(failures, |((probe, _), row)| (&row.key.engine, *probe));
    let sentences = Vec::from_iter(alike.iter().map(|((engine, probe), all)| {
        let ((_, fault), row) = all[0];
        let rows = such_as(data, all.len(), row);
        format!("{rows}: {engine} fails the probe of {probe}: {fault}.")
    }));
    let table = Table::of("Failed probes", &sentences).column("", String::as_str);
    let mut by_engine = grouped(alike.iter().map(|(key, _)| key), |(engine, _)| *engine);
    by_engine.retain(|(engine, _)| engines::is_users(engine) || *engine == engines::BUILT_IN);
    for (engine, failed) in by_engine {
        let probes = text::listed(failed.iter().map(|(_, probe)| probe.to_string()));
        section.findings.push(format!(
            "{engine} is right on ordinary data, but fails {} of {probes}.",
            if failed.len() == 1 {
                "the probe"
            } else {
                "the probes"
            }
        ));
    }
    section.show(table);
}

/// What timed rows say besides their probes, such as that a function allocates its result.
fn add_notes(data: &Data, section: &mut Section) {
    let noted = data.points.iter().filter_map(|point| {
        let probes = point.row.probes.note().unwrap_or_default();
        let rest = point.row.note.strip_prefix(&probes)?;
        Some((rest.trim_start_matches("; "), point.row)).filter(|(note, _)| !note.is_empty())
    });
    for ((engine, note), all) in grouped(noted, |(note, row)| (&row.key.engine, *note)) {
        let rows = such_as(data, all.len(), all[0].1);
        section.findings.push(format!("{rows}, {engine}: {note}."));
    }
}

/// `On CASE`, or `In 5 rows, such as CASE`.
fn such_as(data: &Data, rows: usize, first: &Row) -> String {
    match (rows, data.case_name(&first.key.case)) {
        (1, case) => format!("On {case}"),
        (_, case) => format!("In {rows} rows, such as {case}"),
    }
}
