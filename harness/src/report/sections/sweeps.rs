//! Where are the cliffs?

use super::{Role, Section};
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::sweeps::{self, Along, CLIFF, Cliff, FREE_PAGING, Sweep, useful_share};
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::report::plot::{Axis, Heading, Line, Lines, Plot, Scale, palette};
use crate::report::table::Table;
use crate::{text, units};

pub fn section(data: &Data) -> Option<Section> {
    let sweeps = sweeps::find(data);
    sweeps.first()?;
    let cliffs = sweeps::cliffs(&sweeps);
    let leads = data.sources.len() == 1 && sweeps::are_most_of(data, &sweeps);
    let mut section = Section::new("sweeps", "Sweeps and cliffs", Role::Leading.when(leads));
    let by_block = sweeps.iter().filter(|sweep| sweep.along == Along::Block);
    let paging = by_block.filter_map(|sweep| paging_finding(data, sweep));
    section.findings.extend(paging.take(4));
    section.findings.push(cliff_finding(data, &cliffs));
    section.findings.extend(padding_finding(&sweeps));
    let by_size = sweeps.iter().filter(|sweep| sweep.along == Along::Size);
    for (_, alike) in grouped(by_size, |sweep| &sweep.pattern).iter().take(4) {
        section.findings.extend(level_finding(data, alike[0]));
    }
    section.remarks.push(format!(
        "A cliff has under {} of the throughput of its neighbours on both sides or, if the limit does not fall with it, of those before it. Neighbours were not timed in turns, so measure a lone cliff again before chasing it.",
        units::percent(CLIFF)
    ));

    let plotted = sweeps
        .iter()
        .filter(|s| s.points[0].contender < palette::SERIES.len());
    let mut plots = grouped(plotted, |s| (s.points[0].conditions, &s.pattern, s.along));
    // The first plot may be the only one seen, so it is one with a sawtooth if there is one.
    plots.sort_by_key(|((conditions, ..), alike)| (*conditions, !alike[0].counts_elements_only()));
    section.plot_each(&plots, |(_, sweeps)| plot(data, sweeps));
    let cause = |cliff: &Cliff| match cliff.limit_holds {
        true => "the kernel: the limit holds",
        false => "the machine: the limit falls too",
    };
    let table = Table::of("Cliffs", &cliffs)
        .point(|cliff| cliff.point)
        .number("GB/s", |cliff| cliff.point.gbps())
        .percent("of neighbours", |cliff| cliff.depth)
        .percent("of limit", |cliff| cliff.point.share())
        .column("likely cause", |c| c.point.share().map(|_| cause(c)));
    section.show(table);
    section.detail(level_table(&sweeps));
    Some(section)
}

pub(super) fn level_name(level: Option<u32>) -> String {
    level.map_or("main memory".into(), |level| format!("L{level}"))
}

fn cliff_finding(data: &Data, cliffs: &[Cliff]) -> String {
    let named = cliffs.iter().map(|Cliff { point, depth, .. }| {
        let by = text::when(point.contender > 0, &point.engine);
        let case = text::joined([&data.describe(point), by], " with ");
        format!("{case} at {}", units::percent(*depth))
    });
    match (cliffs.len(), text::listed(named.take(2))) {
        (0, _) => "No point of a sweep is far below its neighbours.".into(),
        (1, named) => format!("1 point is far below its neighbours: {named} of their throughput."),
        (n, named) => {
            format!("{n} points are far below their neighbours' throughput, most of all {named}.")
        }
    }
}

fn padding_finding(sweeps: &[Sweep]) -> Option<String> {
    let sweep = sweeps.iter().find(|sweep| sweep.counts_elements_only())?;
    let step = sweep.steepest_padding_step()?;
    let [from, to] = step.map(|point| sweep.position(point));
    let [before, after] = step.map(|point| units::time(point.ns.value));
    let (name, padding) = (sweep.name(), units::percent(1.0 - useful_share(step[1])));
    Some(format!(
        "Padding costs most from {from} to {to} in {name}: it becomes {padding} of the bytes, and the time goes from {before} to {after}."
    ))
}

fn paging_finding(data: &Data, sweep: &Sweep) -> Option<String> {
    let (first, last) = (sweep.points[0], *sweep.points.last()?);
    let block = |point| units::bytes(sweep.position(point) as u64);
    let at = |point| {
        Some(format!(
            "{} at {}",
            units::percent(Point::share(point)?),
            block(point)
        ))
    };
    let who = text::when(data.contenders.len() > 1, &first.engine);
    let aside = text::aside(&data.variation.label(who, first.conditions));
    let (name, free) = (sweep.name() + &aside, units::percent(FREE_PAGING));
    Some(match sweep.free_from() {
        Some(point) if std::ptr::eq(point, first) => format!(
            "Paging costs next to nothing in {name}: even the smallest blocks, of {}, move at {free} or more of the speed of one contiguous piece.",
            block(first)
        ),
        Some(point) => format!(
            "Paging stops costing at blocks of {} in {name}: from there on it has {free} or more of the speed of one contiguous piece, against {}.",
            block(point),
            at(first)?
        ),
        None if first.case.op == Op::Copy => format!(
            "Paging still costs at the largest blocks in {name}: of the speed of one contiguous piece it has {} and {}.",
            at(first)?,
            at(last)?
        ),
        None => format!(
            "{name} has {} and {} of the limit. The limit only copies, so the cost of paging is not told apart here; sweep a copy for that.",
            at(first)?,
            at(last)?
        ),
    })
}

fn level_finding(data: &Data, sweep: &Sweep) -> Option<String> {
    let first = sweep.points[0];
    first.run.host.caches.first()?;
    let rate = |(level, gbps)| format!("{} in {}", units::gbps(gbps), level_name(level));
    let rates = text::listed(sweep.median_gbps().into_iter().map(rate));
    let who = text::when(data.contenders.len() > 1, &first.engine);
    let aside = text::aside(&data.variation.label(who, first.conditions));
    Some(format!("{}{aside} moves {rates}.", sweep.name()))
}

pub(super) fn size_axis() -> Axis {
    let bytes = |bytes: f64| units::bytes(bytes as u64);
    Axis::new("working set (bytes, logarithmic)", Scale::Log2, bytes)
}

fn axis(sweep: &Sweep) -> Axis {
    let count = |label: &str| Axis::new(label, Scale::Count, units::short_number);
    match sweep.along {
        Along::Size => size_axis(),
        Along::Block => Axis {
            label: "block size (bytes, logarithmic)".into(),
            ..size_axis()
        },
        Along::Dim(1) if sweep.points[0].case.src.rank() > 2 => count("channels"),
        Along::Dim(dim) => count(&format!("extent of dim {dim} (elements)")),
    }
}

/// `sweeps` are the same cases for several contenders.
fn plot(data: &Data, sweeps: &[&Sweep]) -> Plot {
    let (first, x) = (sweeps[0], axis(sweeps[0]));
    let elements_only = first.counts_elements_only();
    let counted = |point: &Point| {
        if elements_only {
            useful_share(point)
        } else {
            1.0
        }
    };
    let place = |p: &&Point| (first.position(p), p.gbps().map(|gbps| gbps * counted(p)));
    let lines = sweeps.iter().map(|sweep| Line {
        name: sweep.points[0].engine.clone(),
        color: palette::SERIES[sweep.points[0].contender],
        points: sweep.points.iter().map(place).collect(),
    });
    let limit = |p: &&Point| Some((first.position(p), p.row.limit_gbps()?.value * counted(p)));
    let cliffs = sweeps.iter().flat_map(|sweep| sweep.cliffs()).take(24);
    let cliffs = cliffs.map(|cliff| place(&cliff.point));
    let mark = |(at, level, bytes)| (at, format!("L{level} {}", units::bytes(bytes)));

    let whose = format!("limit and caches of {}", first.points[0].engine);
    let subtitle = [
        &first.name(),
        &first.points[0].conditions.in_full(),
        text::when(elements_only, "padding is not counted as throughput"),
        text::when(data.sources.len() > 1, &whose),
    ];
    let title = format!(
        "Throughput against {}",
        x.label.split(" (").next().unwrap_or_default()
    );
    let y = format!("{}throughput (GB/s)", text::when(elements_only, "useful "));
    let plot = Lines {
        heading: Heading::new(title, text::joined(subtitle, "; ")),
        y: Axis::new(y, Scale::Linear, units::short_number),
        lines: lines.collect(),
        reference: (
            first.points.iter().filter_map(limit).collect(),
            "the limit".into(),
        ),
        marks: first.cache_ends().into_iter().map(mark).collect(),
        cliffs: cliffs
            .map(|(at, gbps)| ((at, gbps.value), (x.format)(at)))
            .collect(),
        x,
    };
    plot.draw()
}

fn level_table(sweeps: &[Sweep]) -> Table {
    let mut table = Table::of("Median GB/s by where the working set fits", sweeps)
        .column("sweep", Sweep::name)
        .if_varied("engine", |sweep| sweep.points[0].engine.as_str())
        .conditions(|sweep| sweep.points[0].conditions)
        .column("cases", |sweep| sweep.points.len());
    let mut levels = distinct(
        sweeps
            .iter()
            .flat_map(Sweep::median_gbps)
            .map(|(level, _)| level),
    );
    levels.sort_by_key(|level| level.unwrap_or(u32::MAX));
    for level in levels {
        let there = |sweep: &Sweep| sweep.median_gbps().into_iter().find(|at| at.0 == level);
        table = table.number(&level_name(level), |sweep| Some(there(sweep)?.1));
    }
    table.column("lowest on", Sweep::slowest).done()
}
