//! The rows themselves: those that went wrong, all figures, and the evidence behind them.

use super::{Role, Section};
use crate::analysis::Conditions;
use crate::analysis::stats::grouped;
use crate::analysis::{Data, Source};
use crate::record::{Row, Status};
use crate::report::table::{Cell, Columns, Table, Tone};
use crate::text;
use crate::units;

/// A row and the name of its source.
type Named<'a> = (&'a Source, &'a Row);

/// What a reader must know before believing anything else.
pub fn alerts(data: &Data) -> Vec<String> {
    let mut alerts = Vec::new();
    for source in data.sources {
        let (run, name) = (&source.run, text::aside(data.source_name(source)));
        if !run.complete {
            alerts.push(format!(
                "The run{name} is incomplete: it was cut short or lacks a shard, and holds {}.",
                units::count(run.rows.len(), "row")
            ));
        }
        // Verdicts name their own failures.
        let failures = run
            .rows
            .iter()
            .filter(|row| row.status.is_failure() && run.verdicts.is_none());
        for ((engine, status), rows) in grouped(failures, |row| (&row.key.engine, row.status)) {
            let did = if status == Status::Wrong {
                "gave a wrong output"
            } else {
                "crashed"
            };
            let cases = grouped(&rows, |row| &row.key.case)
                .into_iter()
                .map(|(case, _)| case.clone());
            alerts.push(format!(
                "{}{name} {did} on {}.",
                text::shortened(engine, 40),
                text::listed(cases, 2)
            ));
        }
        alerts.extend(
            run.warnings
                .iter()
                .map(|warning| format!("Warning{name}: {warning}.")),
        );
    }
    if data.points.is_empty() {
        alerts.push("Nothing was measured.".into());
    }
    alerts
}

/// The rows without a time, and those whose time is in doubt.
pub fn problems(data: &Data) -> Option<Section> {
    let rows = data.rows();
    let mut section = Section::new("problems", "Failed, skipped and disturbed", Role::Problems);
    let mut untimed: Vec<Named> = rows
        .iter()
        .copied()
        .filter(|(_, row)| row.status != Status::Ok)
        .collect();
    untimed.sort_by_key(|(_, row)| !row.status.is_failure());
    let skipped = untimed
        .iter()
        .filter(|(_, row)| row.status == Status::Skipped);
    let mut reasons = grouped(skipped.clone(), |(_, row)| &row.note);
    reasons.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
    if let Some((reason, most)) = reasons.first() {
        let which = if reasons.len() > 1 {
            format!(", {} of them", most.len())
        } else {
            String::new()
        };
        section.findings.push(format!(
            "Skipped: {} of {}{which} for this reason: {}.",
            skipped.count(),
            units::count(rows.len(), "row"),
            reason.trim_end_matches('.')
        ));
    }
    let table = keyed("Rows without a time", &untimed).column("status", |(_, row)| status(row));
    section.show(table.column("note", |(_, row)| row.note.as_str()).done());

    let disturbed: Vec<Named> = rows
        .iter()
        .copied()
        .filter(|(_, row)| !row.flags.is_empty())
        .collect();
    if !disturbed.is_empty() {
        section.findings.push(format!(
            "Disturbed, and so less certain: {} of {}.",
            disturbed.len(),
            units::count(rows.len(), "row")
        ));
    }
    section.show(disturbances(&disturbed));
    let table = keyed("Disturbed measurements", &disturbed)
        .column("what happened", |(_, row)| row.flags.join(" "));
    section.tables.push(table.done());
    (untimed.len() + disturbed.len() > 0).then_some(section)
}

/// Each kind of disturbance once: flags that differ only in their figures are of one kind.
fn disturbances(rows: &[Named]) -> Table {
    let flags = rows
        .iter()
        .flat_map(|(_, row)| row.flags.iter().map(move |flag| (flag, row)));
    let kinds = grouped(flags, |(flag, _)| {
        flag.replace(|c: char| !c.is_alphabetic(), "")
    });
    Table::of("Disturbances", &kinds)
        .column("rows", |(_, flags)| flags.len())
        .column("the first", |(_, flags)| flags[0].1.key.case.as_str())
        .column("what happened, and the remedy", |(_, flags)| {
            flags[0].0.as_str()
        })
        .done()
}

pub fn measurements(data: &Data) -> Section {
    let rows = data.rows();
    let mut section = Section::new("measurements", "All measurements", Role::Measurements);
    let timed = || {
        keyed("Measurements", &rows)
            .column("time", |(_, row)| Cell::number(row.ns(), units::time))
            .column("±", |(_, row)| {
                Cell::number(
                    row.ns().map(|ns| (ns.high - ns.low) / 2.0 / ns.value),
                    units::percent,
                )
            })
            .column("GB/s", |(_, row)| Cell::number(row.gbps(), units::number))
            .column("limit GB/s", |(_, row)| {
                Cell::number(row.limit_gbps(), units::number)
            })
            .column("of limit", |(_, row)| {
                Cell::number(row.of_limit(), units::percent)
            })
    };
    section
        .brief
        .push(timed().column("status", |(_, row)| status(row)).done());
    let in_full = timed()
        .column("bytes", |(_, row)| Cell::bytes(row.bytes))
        .column("planning", |(_, row)| {
            Cell::number(row.plan_ns, units::time)
        })
        .if_varied("isa", |(_, row)| row.key.isa.as_str())
        .column("status", |(_, row)| status(row));
    section.tables.push(in_full.done());

    let timed: Vec<Named> = rows
        .iter()
        .copied()
        .filter(|(_, row)| row.timing.is_some())
        .collect();
    let evidence = keyed("Evidence", &timed)
        .column("samples", |(_, row)| {
            row.timing.as_ref().map(|timing| timing.samples_ns.len())
        })
        .column("ran on CPUs", |(_, row)| units::ranges(&row.evidence.cpus))
        .column("pages placed", |(_, row)| {
            Cell::number(row.evidence.pages_placed, units::percent)
        })
        .column("huge pages", |(_, row)| {
            Cell::number(row.evidence.huge_share, units::percent)
        })
        .column("faults", |(_, row)| row.evidence.page_faults)
        .column("switches", |(_, row)| row.evidence.context_switches)
        .column("migrations", |(_, row)| row.evidence.migrations)
        .column("cycles/B", |(_, row)| {
            Cell::number(row.evidence.per_byte.cycles, units::number)
        })
        .column("instructions/B", |(_, row)| {
            Cell::number(row.evidence.per_byte.instructions, units::number)
        })
        .column("cache misses/KB", |(_, row)| {
            per_thousand(row.evidence.per_byte.cache_misses)
        })
        .column("TLB misses/KB", |(_, row)| {
            per_thousand(row.evidence.per_byte.tlb_misses)
        })
        .if_varied("the limit's loop", |(_, row)| {
            row.limit.as_ref().map(|limit| limit.method.as_str())
        })
        .column("note", |(_, row)| row.note.as_str());
    section.detail(evidence);
    section.remarks.push("Times are medians per call; ± is half the width of their 95% interval. Faults, switches and migrations were counted during the timing.".into());
    section
}

fn keyed<'a>(title: &str, rows: &'a [Named<'a>]) -> Columns<'a, Named<'a>> {
    Table::of(title, rows)
        .column("case", |(_, row)| row.key.case.as_str())
        .if_varied("run", |(source, _)| source.name.as_str())
        .if_varied("engine", |(_, row)| text::shortened(&row.key.engine, 40))
        .conditions(|(_, row)| Conditions::of(&row.key))
}

/// Blank for a row with nothing to report.
fn status(row: &Row) -> Cell {
    match row.status {
        Status::Ok if row.flags.is_empty() => Cell::default(),
        Status::Ok => Cell::from("disturbed").toned(Tone::Doubtful),
        Status::Skipped => Cell::from("skipped").toned(Tone::Doubtful),
        failure => Cell::from(failure.to_string()).toned(Tone::Bad),
    }
}

fn per_thousand(per_byte: Option<f64>) -> Cell {
    Cell::number(per_byte.map(|events| 1000.0 * events), units::number)
}
