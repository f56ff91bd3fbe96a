//! All figures, and the evidence behind them.

use super::{Role, Section, peers};
use crate::analysis::{Conditions, Data, Source};
use crate::record::{Doubt, Row, Status};
use crate::report::plot::palette;
use crate::report::table::{Cell, Columns, Table, Tone};
use crate::{text, units};

pub fn section(data: &Data) -> Section {
    let mut rows = data.rows();
    let mut section = Section::new("measurements", "All measurements", Role::Measurements);
    section.remarks.push("Times are medians per call; ± is half the width of their 95% interval. Faults, switches and migrations were counted during the timing.".into());
    if (2..=palette::SERIES.len()).contains(&data.contenders.len()) {
        section.show(peers::table(data));
    } else {
        section
            .brief
            .push(figures(keyed("Measurements", &rows, case)).done());
    }
    let in_full = figures(keyed("Measurements", &rows, |row| case(row).swapped()))
        .column("bytes", |(_, row)| Cell::bytes(row.bytes))
        .time("planning", |(_, row)| row.plan_ns)
        .if_varied("isa", |(_, row)| row.key.isa.as_str())
        .column("implementation", |(_, row)| row.implementation.as_str());
    section.detail(in_full);

    rows.retain(|(_, row)| row.timing.is_some());
    let per_kb = |per_byte: Option<f64>| per_byte.map(|events| 1000.0 * events);
    let evidence = keyed("Evidence", &rows, case)
        .column("samples", |(_, r)| {
            Some(r.timing.as_ref()?.samples_ns.len())
        })
        .column("ran on CPUs", |(_, row)| units::ranges(&row.evidence.cpus))
        .percent("pages placed", |(_, row)| row.evidence.pages_placed)
        .column("pages by node", |(_, row)| {
            row.evidence.page_nodes_text(units::percent)
        })
        .percent("huge pages", |(_, row)| row.evidence.huge_share)
        .column("faults", |(_, row)| row.evidence.page_faults)
        .column("switches", |(_, row)| row.evidence.context_switches)
        .column("migrations", |(_, row)| row.evidence.migrations)
        .number("cycles/B", |(_, row)| row.evidence.per_byte.cycles)
        .number("instructions/B", |(_, r)| r.evidence.per_byte.instructions)
        .number("cache misses/KB", |(_, r)| {
            per_kb(r.evidence.per_byte.cache_misses)
        })
        .number("TLB misses/KB", |(_, r)| {
            per_kb(r.evidence.per_byte.tlb_misses)
        })
        .if_varied("the limit's loop", |(_, r)| {
            Some(&*r.limit.as_ref()?.method)
        })
        .column("note", |(_, row)| row.note.as_str());
    section.detail(evidence);
    section
}

/// A row and its source.
type Sourced<'a> = (&'a Source, &'a Row);

pub(super) fn case((source, row): &Sourced) -> Cell {
    Cell::case(source.run.case_name(&row.key.case), &row.key.case)
}

/// A table that starts with what tells the rows apart.
pub(super) fn keyed<'a, 'r>(
    title: &str,
    rows: &'a [Sourced<'r>],
    case: fn(&Sourced) -> Cell,
) -> Columns<'a, Sourced<'r>> {
    Table::of(title, rows)
        .column("case", case)
        .if_varied("run", |(source, _)| source.name.as_str())
        .if_varied("engine", |(_, row)| text::shortened(&row.key.engine, 40))
        .conditions(|(_, row)| Conditions::of(&row.key))
}

fn figures<'a, 'r>(table: Columns<'a, Sourced<'r>>) -> Columns<'a, Sourced<'r>> {
    table
        .time("time", |(_, row)| row.ns())
        .percent("±", |(_, row)| {
            row.ns().map(|ns| (ns.high - ns.low) / 2.0 / ns.value)
        })
        .number("GB/s", |(_, row)| row.gbps())
        .number("limit GB/s", |(_, row)| row.limit_gbps())
        .percent("of limit", |(_, row)| row.of_limit())
        .column("status", |(_, row)| status(row))
}

/// Blank for a row with nothing to report.
pub(super) fn status(row: &Row) -> Cell {
    let doubt = match row.doubt() {
        _ if row.status.is_failure() => return Cell::from(row.status.to_string()).toned(Tone::Bad),
        _ if row.status == Status::Skipped => "skipped",
        Some(Doubt::OverLimit) => "over limit",
        Some(Doubt::Busy) => "busy",
        Some(Doubt::Stalls) => "stalls",
        Some(Doubt::Overhead) => "overhead",
        Some(Doubt::Disturbed) => "disturbed",
        None => "",
    };
    let words = text::joined([text::when(row.is_fallback, "fallback"), doubt], ", ");
    Cell::from(words).toned(Tone::Doubtful)
}
