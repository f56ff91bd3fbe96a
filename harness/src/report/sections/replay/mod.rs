//! What do a model's layout changes cost it, and what could be saved?

mod plots;
pub mod sentences;

use super::{Role, Section};
use crate::analysis::Data;
use crate::analysis::replay::{self, Line, Totals, Way};
use crate::analysis::stats::grouped;
use crate::record::{LoggedTimes, Recorder, Replay, ReplayCase};
use crate::report::table::{Cell, Columns, Table};
use crate::{text, units};

/// The columns of measured times that fit a terminal beside a case and its logged time.
const BRIEF_WAYS: usize = 2;
/// The lines of a program that the terminal and the summary list.
const BRIEF_LINES: usize = 10;
/// The line numbers that are listed for each reason to skip.
const FIRST_LINES: usize = 5;

pub fn sections(data: &Data) -> Vec<Section> {
    let replays = (0..data.sources.len()).filter_map(|source| Totals::of(data, source));
    replays.map(|totals| section(data, &totals)).collect()
}

fn section(data: &Data, totals: &Totals) -> Section {
    let replay = totals.replay;
    let mut section = Section::new("replay", "The model's layout changes", Role::Asked);
    let (lines, is_trace) = (
        replay::lines(&totals.sites),
        replay.recorder != Recorder::OneDnn,
    );
    section.findings = sentences::all(data, totals, &lines);
    if !lines.is_empty() {
        section.plots.push(plots::lines(data, totals, &lines));
    } else if !totals.ways.is_empty() {
        section.plots.push(plots::totals(data, totals));
    }
    if !lines.is_empty() && !totals.ways.is_empty() {
        section.plots.push(plots::calls(data, totals));
        section.remarks.push("A move costs its calls times their median. Measured by itself it has warm caches and allocates nothing, so it is often faster than in the model whatever the kernel. For blocked layouts, which `lb.copy` does not take, its figure is that of the kernels alone. A saving never exceeds what the model spent. To check one, record the changed model and run `layoutbench replay BEFORE AFTER`.".into());
    }
    section.remarks.push("Warm reuses the destination; fresh maps a new one for every call. Savings overlap, so they do not add up.".into());

    // A page is read from the top, and a terminal from the bottom.
    let (skipped, advice) = (skipped(replay), remedies(replay));
    if is_trace {
        section.brief = vec![by_line(data, totals, &lines, BRIEF_LINES)];
        section
            .main_tables
            .push(by_line(data, totals, &lines, usize::MAX));
    } else if !totals.ways.is_empty() {
        section.brief = vec![brief_cases(data, totals), skipped.clone()];
    }
    advice.into_iter().for_each(|table| section.show(table));
    if is_trace {
        section.detail(by_site(data, totals));
    }
    if !totals.ways.is_empty() {
        let tables = if is_trace {
            &mut section.tables
        } else {
            &mut section.main_tables
        };
        tables.push(all_cases(data, totals));
    }
    section.detail(skipped);
    section
}

/// A line's source, or else its case by the name that readers know.
fn line_name(data: &Data, line: &Line) -> String {
    match line.sites[0].source {
        Some(_) => line.place.to_owned(),
        None => data.case_name(line.place),
    }
}

/// What our kernels are called in this run.
fn our_name(data: &Data, totals: &Totals) -> String {
    (totals.ours.first()).map_or_else(String::new, |way| data.name(way.0).to_string())
}

fn by_line(data: &Data, totals: &Totals, lines: &[Line], most: usize) -> Table {
    let (replay, ours) = (totals.replay, our_name(data, totals));
    let shown = &lines[..lines.len().min(most)];
    let title = format!(
        "Moves by source{}{}; {ours}{}limit are the same moves by themselves",
        text::when(replay.passes.is_some(), ", in one pass"),
        text::when(
            shown.len() < lines.len(),
            &format!(" (the costliest {} of {})", shown.len(), lines.len())
        ),
        if ours.is_empty() { "the " } else { " and " },
    );
    let ns = |ms: Option<f64>| ms.map(|ms| ms * 1e6);
    let whole = totals.logged_ms().map(|(_, whole)| whole);
    let remedy = |line: &Line| {
        let helps =
            |remedy: &crate::record::Remedy| remedy.places.iter().any(|place| place == line.place);
        replay
            .remedies
            .iter()
            .position(helps)
            .map(|index| index + 1)
    };
    Table::of(title, shown)
        .column("source", |line| line_name(data, line))
        .column("operator", |line| line.operators())
        .column("calls", |line| line.cost.calls)
        .time("time", |line| line.cost.ms * 1e6)
        .percent("share", |line| Some((line.cost.ms / whole?).min(1.0)))
        .time(&ours, |line| ns(totals.our_ms(&line.sites)))
        .time("limit", |line| ns(totals.limit_ms(&line.sites)))
        .column("remedy", remedy)
        .done()
}

fn by_site(data: &Data, totals: &Totals) -> Table {
    Table::of("Every move of each source", &totals.sites)
        .column("source", |site| site.source.as_deref())
        .column("operator", |site| site.operator.as_str())
        .case(data, |site| site.case.as_ref())
        .column("calls", |site| site.cost.calls)
        .time("time", |site| site.cost.ms * 1e6)
        .time(&our_name(data, totals), |site| {
            Some(totals.our_ms(&[site])? * 1e6)
        })
        .time("limit", |site| Some(totals.limit_ms(&[site])? * 1e6))
        .column("not measured", |site| site.reason.as_deref())
        .done()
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
        .case(data, |case| Some(&case.case))
        .column("calls", |case| match case.counted_calls() {
            0 if replay.recorder == Recorder::OneDnn => Cell::number(0.0, |_| "set-up".into()),
            0 => Cell::number(0.0, |_| "none".into()),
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
        .column("assumed", |case| case.assumed.as_deref())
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
    .column("first lines", |(_, lines)| {
        let first = lines.iter().take(FIRST_LINES);
        text::listed(first.map(|skipped| skipped.line.to_string()))
    })
    .done()
}
