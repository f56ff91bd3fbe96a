//! What do a model's layout changes cost it, and what could be saved?

mod plots;
mod sentences;

use super::{Role, Section};
use crate::analysis::Data;
use crate::analysis::replay::{Totals, Way};
use crate::analysis::stats::grouped;
use crate::record::{LoggedTimes, Replay, ReplayCase};
use crate::report::table::{Cell, Columns, Table};
use crate::{text, units};

/// The columns of measured times that fit a terminal beside a case and its logged time.
const BRIEF_WAYS: usize = 2;
/// The line numbers that are listed for each reason to skip.
const FIRST_LINES: usize = 5;

pub fn sections(data: &Data) -> Vec<Section> {
    let replays = (0..data.sources.len()).filter_map(|source| Totals::of(data, source));
    replays.map(|totals| section(data, &totals)).collect()
}

fn section(data: &Data, totals: &Totals) -> Section {
    let replay = totals.replay;
    let mut section = Section::new("replay", "The model's layout changes", Role::Asked);
    section.findings = sentences::all(data, totals);
    section.plots.push(plots::totals(data, totals));
    if replay.cases.iter().any(|case| case.logged.is_some()) {
        section.plots.push(plots::calls(data, totals));
        section.remarks.push("A log holds oneDNN's primitives and nothing else, so its shares are not shares of the model's whole time. A saving never exceeds what the log spent on its cases. To check one, log the changed model and run `layoutbench replay BEFORE.log AFTER.log`.".into());
    }
    section.remarks.push("Warm reuses the destination; fresh maps a new one for every call. Savings overlap, so they do not add up.".into());

    // A page is read from the top, and a terminal from the bottom.
    let (skipped, advice) = (skipped(replay), remedies(replay));
    section.brief = vec![brief_cases(data, totals), skipped.clone()];
    advice.into_iter().for_each(|table| section.show(table));
    section.main_tables.push(all_cases(data, totals));
    section.detail(skipped);
    section
}

pub(super) fn milliseconds(ms: f64) -> String {
    format!("{} ms", units::number(ms))
}

fn way_name(data: &Data, (contender, cache): Way) -> String {
    format!("{} {cache}", data.name(contender))
}

/// The columns that both tables of cases start with.
fn cases<'a>(data: &Data, totals: &Totals<'a>, ways: &[Way]) -> Columns<'a, ReplayCase> {
    let (replay, first) = (totals.replay, totals.ways[0]);
    let has_bounds = replay.cases.iter().any(|case| case.left_out.is_some());
    let title = format!(
        "Layout changes{}; total is calls x {}{}",
        text::when(replay.passes.is_some(), " of a steady pass"),
        way_name(data, first),
        text::when(has_bounds, "; >= marks a lower bound"),
    );
    let table = Table::of(title, &replay.cases)
        .column("case", |case| {
            Cell::case(data.case_name(&case.case), &case.case)
        })
        .column("calls", |case| match case.counted_calls() {
            0 => Cell::number(0.0, |_| "set-up".to_owned()),
            calls => calls.into(),
        })
        .column("total", |case| {
            let bound = text::when(case.left_out.is_some(), ">= ");
            let ms = totals
                .case_ms(case, first)
                .filter(|_| case.counted_calls() > 0);
            Cell::number(ms, |ms| format!("{bound}{}", units::time(ms * 1e6)))
        });
    ways.iter().fold(table, |table, &way| {
        table.time(&way_name(data, way), |case| {
            totals.point(case, way).map(|point| point.ns)
        })
    })
}

fn logged_ns(case: &ReplayCase, ms: fn(LoggedTimes) -> f64) -> Option<f64> {
    case.logged.map(|logged| ms(logged) * 1e6)
}

fn brief_cases(data: &Data, totals: &Totals) -> Table {
    // Another engine says more than another state of the cache.
    let mut ways = totals.ways.clone();
    ways.sort_by_key(|way| way.1 != totals.ways[0].1);
    ways.truncate(BRIEF_WAYS);
    let table = cases(data, totals, &ways);
    table
        .time("logged median", |case| {
            logged_ns(case, |logged| logged.median_ms)
        })
        .done()
}

fn all_cases(data: &Data, totals: &Totals) -> Table {
    let own_ways = totals.ways.iter().filter(|way| way.0 == totals.ways[0].0);
    let table = own_ways.fold(cases(data, totals, &totals.ways), |table, &way| {
        table.time(&format!("limit {}", way.1), |case| {
            totals.point(case, way)?.row.limit_ns()
        })
    });
    table
        .column("logged calls", |case| case.steady.map(|_| case.calls))
        .time("logged min", |case| logged_ns(case, |logged| logged.min_ms))
        .time("logged median", |case| {
            logged_ns(case, |logged| logged.median_ms)
        })
        .time("logged max", |case| logged_ns(case, |logged| logged.max_ms))
        .column("measured without", |case| case.left_out.as_deref())
        .done()
}

fn remedies(replay: &Replay) -> [Table; 2] {
    let numbered: Vec<_> = (1_usize..).zip(&replay.remedies).collect();
    let saves = if replay.passes.is_some() {
        "saves a pass"
    } else {
        "saves"
    };
    let remedies = Table::of("Remedies, the firmest evidence first", &numbered)
        .column("remedy", |(number, remedy)| {
            format!("{number}. {}", remedy.title)
        })
        .column(saves, |(_, remedy)| {
            Cell::number(
                remedy.saved_pass_ms.unwrap_or(remedy.saved_ms),
                milliseconds,
            )
        })
        .column("evidence", |(_, remedy)| remedy.evidence.as_str())
        .column("how", |(_, remedy)| remedy.detail.as_str());
    let lines = numbered
        .iter()
        .flat_map(|&(number, remedy)| remedy.lines.iter().map(move |line| (number, line)));
    let lines: Vec<_> = lines.collect();
    let lines = Table::of("What to type", &lines)
        .column("for", |(number, line)| format!("{number}. {}", line.tool))
        .column("line", |(_, line)| line.code.as_str());
    [remedies.done(), lines.done()]
}

fn skipped(replay: &Replay) -> Table {
    Table::of(
        "Lines that were not replayed",
        &grouped(&replay.skipped, |skipped| &skipped.reason),
    )
    .column("reason", |(reason, _)| reason.as_str())
    .column("count", |(_, lines)| lines.len())
    .column("lines", |(_, lines)| {
        text::listed(
            lines.iter().map(|skipped| skipped.line.to_string()),
            FIRST_LINES,
        )
    })
    .done()
}
