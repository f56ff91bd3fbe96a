//! Which engine, instruction set, machine or commit is faster?

use super::{Role, SCREENFUL, Section, summaries};
use crate::analysis::Data;
use crate::analysis::ratios::{self, Ratio, Summary};
use crate::analysis::stats::distinct;
use crate::report::plot::{Axis, Bars, Plot, Series, palette};
use crate::report::table::{Cell, Table, Tone};
use crate::{text, units};

pub fn section(data: &Data) -> Option<Section> {
    let speedups = ratios::speedups(data);
    let all = Summary::of(speedups.clone())?;
    let by_operation = ratios::by_operation(&speedups);
    let mut pairings = distinct(speedups.iter().map(Ratio::contenders));
    pairings.truncate(palette::SERIES.len());

    let several = data.sources.len() > 1;
    let mut section = Section::new("speedups", "Speed-ups", Role::Leading.when(several));
    for &pairing in &pairings {
        let own = speedups.iter().filter(|r| r.contenders() == pairing);
        section
            .findings
            .extend(Summary::of(own.copied()).map(|own| finding(data, &own)));
    }
    section.remarks.push("A speed-up is the other's time over this one's, on the cases that both ran. Clearly slower means that its whole 95% interval lies below 1x.".into());
    if several {
        section.remarks.push("Separate runs were not timed in turns, so a machine's drift is part of any ratio between them. Shares of the limit drift less.".into());
    }
    section.plots.push(plot(data, &pairings, &by_operation));
    let table = Table::of("Speed-ups", &by_operation)
        .column("operation", |summary| summary.op().name())
        .if_varied("of", |summary| summary.lowest.point.engine.as_str())
        .column("against", |summary| summary.lowest.base.engine.as_str())
        .summary(units::factor)
        .column("clearly slower", |summary| summary.slower().len());
    section.show(table);
    section.detail(case_table(&all.ratios));
    Some(section)
}

fn finding(data: &Data, all: &Summary) -> String {
    let (ours, theirs) = (&all.lowest.point.engine, &all.lowest.base.engine);
    let by_operation = ratios::summarize(&all.ratios, |ratio| ratio.point.interest());
    let than = format!("as fast as {theirs}");
    let means = summaries::per_operation(&by_operation, units::factor, &than);
    match (all.ratios.len(), &all.slower()[..]) {
        (1, _) => format!("{ours} is {means}."),
        (count, []) => {
            format!("{ours} is {means}, and clearly slower in none of {count} measurements.")
        }
        (count, slower @ [worst, ..]) => format!(
            "{ours} is {means}. It is clearly slower in {} of {count} measurements, most of all {}, at {}.",
            slower.len(),
            data.describe(worst.point),
            units::factor(worst.value.value)
        ),
    }
}

fn plot(data: &Data, pairings: &[(usize, usize)], by_operation: &[Summary]) -> Plot {
    let name = |contender| text::shortened(data.name(contender), 27);
    let names = pairings
        .iter()
        .map(|&(a, b)| format!("{} against {}", name(a), name(b)));
    let mut series = Series::all(names);
    // Against one leading engine, each peer keeps the colour that it has in other plots.
    if pairings
        .iter()
        .all(|&(a, b)| a == 0 && b < palette::SERIES.len())
    {
        for (series, (_, peer)) in series.iter_mut().zip(pairings) {
            series.color = palette::SERIES[*peer];
        }
    }
    let (heading, mut groups) = summaries::by_operation("Speed-up", by_operation, |summary| {
        let series = pairings
            .iter()
            .position(|p| *p == summary.lowest.contenders())?;
        Some(summaries::bar(series, summary, units::factor))
    });
    groups.truncate(4 * SCREENFUL / pairings.len());
    let bars = Bars::new(heading, Axis::speedup(), series, groups);
    bars.reference(1.0, "equally fast").draw()
}

fn case_table(speedups: &[Ratio]) -> Table {
    let speedup = |ratio: &Ratio| {
        let tone = ratio.is_slower().then_some(Tone::Bad);
        Cell::number(ratio.value, units::factor).toned(tone.unwrap_or_default())
    };
    Table::of("Speed-up of each case, the weakest first", speedups)
        .point(|ratio| ratio.point)
        .if_varied("against", |ratio| ratio.base.engine.as_str())
        .time("time", |ratio| ratio.point.ns)
        .time("the other's", |ratio| ratio.base.ns)
        .column("speed-up", speedup)
        .column("95% interval", |r| {
            Cell::interval(Some(r.value), units::factor)
        })
        .done()
}
