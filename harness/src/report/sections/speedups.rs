//! Which engine, instruction set, machine or commit is faster?

use super::{Role, SCREENFUL, Section, summaries};
use crate::analysis::drift::{Cause, NOISE};
use crate::analysis::ratios::{self, Ratio, Summary};
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Data, Variation};
use crate::record::Doubt;
use crate::report::plot::{Axis, Bars, Plot, Series, palette};
use crate::report::table::{Cell, Table, Tone};
use crate::{text, units};

pub fn section(data: &Data) -> Option<Section> {
    let speedups = ratios::speedups(data);
    let all = Summary::of(speedups.clone())?;
    let by_operation = ratios::by_operation(&speedups);
    let mut pairings = distinct(speedups.iter().map(Ratio::contenders));
    let (across, within): (Vec<_>, Vec<_>) = speedups.iter().partition(|r| r.is_between_runs());

    let role = Role::Leading.when(!across.is_empty());
    let mut section = Section::new("speedups", "Speed-ups", role);
    section.findings.extend(between_runs(data, &across));
    section
        .findings
        .extend(all_peers(data, &within, &by_operation));
    let variation = Variation::among(by_operation.iter().map(Summary::conditions));
    let key = |ratio: &Ratio| (ratio.point.conditions.unplaced(), ratio.contenders());
    for pairing in ratios::summarize(&within, key).iter().take(MOST_FINDINGS) {
        let aside = text::aside(&variation.varied(pairing.conditions()));
        section.findings.push(within_a_run(data, pairing, &aside));
    }
    section.remarks.push("A speed-up is the other's time over this one's, on the cases that both ran. Clearly slower means that its whole 95% interval lies below 1x. A fallback is a general loop that an engine runs where none of its tuned paths applies.".into());
    if !across.is_empty() {
        section.remarks.push(format!("Separate runs were not timed in turns, so a case counts as slower only beyond a factor of {NOISE}, squared on several threads; on one kind of CPU, its share of the limit must fall as far. A mean of many cases needs less, down to 1.1. `layoutbench gate` and `history` resolve smaller changes."));
    }
    pairings.truncate(palette::SERIES.len());
    section.plots.push(plot(data, &pairings, &by_operation));
    let table = Table::of("Speed-ups", &by_operation)
        .column("operation", summaries::operation)
        .if_varied("of", |summary| summary.lowest.point.engine.as_str())
        .column("against", |summary| summary.lowest.base.engine.as_str())
        .summary(units::gain)
        .column("clearly slower", |summary| summary.slower().len())
        .column("lowest on", |summary| summary.lowest.point);
    section.show(table);
    section.detail(case_table(&all.ratios));
    Some(section)
}

const MOST_FINDINGS: usize = 12;

/// A sentence for each run that differs, the latest first, and one for all that do not.
fn between_runs(data: &Data, speedups: &[Ratio]) -> Vec<String> {
    let (mut findings, mut level) = (Vec::new(), Vec::new());
    let tuned = speedups.iter().filter(|ratio| !ratio.is_fallback());
    for ((ours, theirs), ratios) in grouped(tuned.copied(), Ratio::contenders) {
        let mut operations = ratios::summarize(&ratios, |ratio| ratio.point.interest());
        let causes: Vec<Cause> = operations.iter().map(Summary::cause).collect();
        let drifted = causes.contains(&Cause::Machine);
        operations.retain(|summary| summary.cause() == Cause::Engine);
        let Some(all) = Summary::of(ratios) else {
            continue;
        };
        if operations.is_empty() && all.slower().is_empty() {
            level.push((data.name(ours).to_owned(), (theirs, drifted)));
            continue;
        }
        let means = means(&operations, data.name(theirs));
        let means = match operations.len() {
            0 => format!("about as fast as {} on average", data.name(theirs)),
            all if all == causes.len() => means,
            _ => means + "; the rest is within the drift between separate runs",
        };
        findings.push(format!(
            "{} is {means}.{}",
            data.name(ours),
            slower(data, &all)
        ));
    }
    findings.truncate(MOST_FINDINGS);
    for ((theirs, drifted), runs) in grouped(level, |(_, alike)| *alike) {
        let verb = if runs.len() == 1 { "is" } else { "are" };
        let names = text::listed(runs.into_iter().map(|(name, _)| name));
        let why = match drifted {
            true => {
                " against the limit: times differ, but the limit's differ as much, so the cause is the machine"
            }
            false => ": nothing differs by more than the noise between separate runs",
        };
        findings.push(format!(
            "{names} {verb} about as fast as {}{why}.",
            data.name(theirs)
        ));
    }
    findings
}

/// Several peers in one sentence: on the first operation, under the first conditions.
fn all_peers(data: &Data, within: &[Ratio], by_operation: &[Summary]) -> Option<String> {
    let is_fair = |s: &&Summary| s.lowest.point.contender == 0 && !s.lowest.is_fallback();
    let first = by_operation.iter().find(is_fair)?;
    let is_alike = |s: &&Summary| (s.op(), s.conditions()) == (first.op(), first.conditions());
    let peers: Vec<_> = by_operation
        .iter()
        .filter(is_fair)
        .filter(is_alike)
        .collect();
    peers.get(1)?;
    let means = peers
        .iter()
        .map(|peer| units::speed_against(peer.mean, &peer.lowest.base.engine));
    let aside = text::aside(&data.variation.varied(first.conditions()));
    let apart = text::when(within.iter().any(Ratio::is_fallback), ", fallbacks apart");
    let (op, engine, means) = (first.op(), data.name(0), text::listed(means));
    Some(format!("On {op}{aside}, {engine} is {means}{apart}."))
}

/// Two contenders under one set of conditions, with their fallbacks counted apart.
fn within_a_run(data: &Data, all: &Summary, aside: &str) -> String {
    let (ours, theirs) = (&all.lowest.point.engine, &all.lowest.base.engine);
    let (fallbacks, tuned): (Vec<_>, Vec<_>) = all.ratios.iter().partition(|r| r.is_fallback());
    let operations = ratios::summarize(&tuned, |ratio| ratio.point.interest());
    let means = means(&operations, theirs);
    let headline = Summary::of(tuned).map(|tuned| {
        let ratios = tuned.ratios.iter();
        let overhead = match ratios
            .filter(|r| r.base.row.doubt() == Some(Doubt::Overhead))
            .count()
        {
            0 => String::new(),
            count => format!(
                " In {}, over a tenth of {theirs}'s time is the cost of calling it.",
                units::count(count, "measurement")
            ),
        };
        format!(
            "{ours} is {means}{aside}.{}{overhead}",
            slower(data, &tuned)
        )
    });
    let apart = Summary::of(fallbacks).map(|fallbacks| {
        let Ratio { point, base, .. } = fallbacks.lowest;
        let who = if base.row.is_fallback { base } else { point };
        format!(
            "Counted apart{}: {} in which {} falls back on a general loop{}, where {ours} is {}.",
            text::when(headline.is_none(), aside),
            units::count(fallbacks.ratios.len(), "measurement"),
            who.engine,
            text::aside(&text::shortened(&who.row.implementation, 40)),
            units::speed_against(fallbacks.mean, theirs)
        )
    });
    text::joined(headline.iter().chain(&apart), " ")
}

fn means(operations: &[Summary], other: &str) -> String {
    summaries::per_operation(
        operations,
        |mean| units::speed_against(mean, other),
        units::speed,
    )
}

/// A sentence to follow another; empty for a single measurement.
fn slower(data: &Data, all: &Summary) -> String {
    match (all.ratios.len(), &all.slower()[..]) {
        (1, _) => String::new(),
        (count, []) => format!(" It is clearly slower in none of {count} measurements."),
        (count, slower @ [worst, ..]) => format!(
            " It is clearly slower in {} of {count} measurements, most of all {}, where it is {}.",
            slower.len(),
            data.describe(worst.point),
            units::speed(worst.value.value)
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
        Some(summaries::bar(series, summary, units::gain))
    });
    groups.truncate(4 * SCREENFUL / pairings.len());
    let mut bars = Bars::new(heading, Axis::speedup(), series, groups);
    if by_operation.iter().any(|s| s.lowest.is_between_runs()) {
        bars.band = Some((NOISE, "noise of one case between runs".into()));
    }
    bars.reference(1.0, "equally fast").draw()
}

fn case_table(speedups: &[Ratio]) -> Table {
    let speedup = |ratio: &Ratio| {
        let tone = ratio.is_slower().then_some(Tone::Bad);
        Cell::number(ratio.value, units::gain).toned(tone.unwrap_or_default())
    };
    Table::of("Speed-up of each case, the weakest first", speedups)
        .point(|ratio| ratio.point)
        .if_varied("against", |ratio| ratio.base.engine.as_str())
        .time("time", |ratio| ratio.point.ns)
        .time("the other's", |ratio| ratio.base.ns)
        .column("speed-up", speedup)
        .interval("95% interval", |r| Some(r.value), units::factor)
        .column("the other's implementation", |r| {
            summaries::implementation(r.base.row)
        })
        .done()
}
