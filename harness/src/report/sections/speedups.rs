//! Which engine, instruction set, machine or commit is faster?

use std::collections::HashMap;

use super::SCREENFUL;
use super::{Role, Section, by_interest, factor_tick};
use crate::analysis::stats;
use crate::analysis::stats::least;
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Conditions, Variation};
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::record::Estimate;
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Scale, Series, palette};
use crate::report::table::{Cell, Table, Tone};
use crate::text;
use crate::units;

/// Two contenders on one case in one conditions.
struct Pair<'a> {
    ours: &'a Point<'a>,
    theirs: &'a Point<'a>,
    /// Their time over ours.
    speedup: Estimate,
}

impl Pair<'_> {
    fn duel(&self) -> (usize, usize) {
        (self.ours.contender, self.theirs.contender)
    }

    fn is_slower(&self) -> bool {
        self.speedup.high < 1.0
    }
}

/// The pairs of one duel on one operation in one conditions, the weakest first.
struct Summary<'a> {
    op: Op,
    conditions: Conditions,
    pairs: Vec<&'a Pair<'a>>,
}

pub fn section(data: &Data) -> Option<Section> {
    let mut pairs = pairs(data);
    let duels = distinct(pairs.iter().map(Pair::duel));
    pairs.sort_by(|a, b| a.speedup.value.total_cmp(&b.speedup.value));
    pairs.first()?;

    let mut groups = grouped(&pairs, |pair| {
        (
            pair.ours.case.op,
            pair.ours.conditions.unplaced(),
            pair.duel(),
        )
    });
    groups.sort_by_key(|((op, conditions, duel), _)| (by_interest(*op), *conditions, *duel));
    let summaries = groups
        .into_iter()
        .map(|((op, conditions, _), pairs)| Summary {
            op,
            conditions,
            pairs,
        });
    let summaries: Vec<Summary> = summaries.collect();

    let mut section = Section::new(
        "speedups",
        "Speed-ups",
        Role::Leading.when(data.sources.len() > 1),
    );
    section.findings.extend(
        duels
            .iter()
            .take(palette::SERIES.len())
            .map(|duel| finding(data, *duel, &summaries)),
    );
    section.remarks.push("A speed-up is the other's time over this one's, on the cases that both ran. Clearly slower means that its whole 95% interval lies below 1x.".into());
    if data.sources.len() > 1 {
        section.remarks.push("Separate runs were not timed in turns, so a machine's drift is part of any ratio between them. Shares of the limit drift less.".into());
    }
    section.plots.push(plot(data, &duels, &summaries));
    section.show(summary_table(data, &summaries));
    section.tables.push(pair_table(data, &pairs));
    Some(section)
}

/// Each later source against the first with the same engine, then each source's leading engine
/// against its others.
fn duels(data: &Data) -> Vec<(usize, usize)> {
    let all = &data.contenders;
    let across = all.iter().enumerate().filter_map(|(index, ours)| {
        let earlier = |theirs: &crate::analysis::Contender| {
            ours.source > theirs.source && (ours.engine, ours.isa) == (theirs.engine, theirs.isa)
        };
        let fallback = (ours.source != all[0].source && data.leads(index)).then_some(0);
        Some((index, all.iter().position(earlier).or(fallback)?))
    });
    let within = all
        .iter()
        .enumerate()
        .filter(|(index, _)| !data.leads(*index))
        .filter_map(|(index, theirs)| {
            Some((
                all.iter().position(|ours| ours.source == theirs.source)?,
                index,
            ))
        });
    across.chain(within).collect()
}

fn pairs<'a>(data: &'a Data) -> Vec<Pair<'a>> {
    let index: HashMap<_, _> = data
        .points
        .iter()
        .map(|point| ((point.contender, point.text(), point.conditions), point))
        .collect();
    let by_contender = grouped(&data.points, |point| point.contender);
    let mut pairs = Vec::new();
    for (ours, theirs) in duels(data) {
        pairs.extend(by_contender[ours].1.iter().filter_map(|&ours| {
            let theirs = *index.get(&(theirs, ours.text(), ours.conditions))?;
            let speedup = theirs.ns.over(ours.ns);
            Some(Pair {
                ours,
                theirs,
                speedup,
            })
        }));
    }
    pairs
}

fn mean<'a>(pairs: impl IntoIterator<Item = &'a &'a Pair<'a>>) -> f64 {
    stats::geometric_mean(pairs.into_iter().map(|pair| pair.speedup.value))
        .expect("no group is empty")
}

fn finding(data: &Data, duel: (usize, usize), summaries: &[Summary]) -> String {
    let own = summaries
        .iter()
        .filter(|summary| summary.pairs[0].duel() == duel);
    let pairs: Vec<&Pair> = own
        .flat_map(|summary| summary.pairs.iter().copied())
        .collect();
    let by_op = grouped(pairs.iter().copied(), |pair| pair.ours.case.op);
    let per_op = by_op.iter().enumerate().map(|(index, (op, pairs))| {
        let than = if index == 0 {
            format!(" as fast as {}", data.name(duel.1))
        } else {
            String::new()
        };
        format!("{}{than} on {op}", units::factor(mean(pairs)))
    });
    let start = format!(
        "{} is {}",
        data.name(duel.0),
        text::listed(per_op, Op::ALL.len())
    );
    let slower: Vec<_> = pairs.iter().filter(|pair| pair.is_slower()).collect();
    match (pairs.len(), least(&slower, |pair| pair.speedup.value)) {
        (1, _) => format!("{start}."),
        (count, None) => format!("{start}, and clearly slower in none of {count} measurements."),
        (count, Some(worst)) => format!(
            "{start}. It is clearly slower in {} of {count} measurements, most of all {}, at {}.",
            slower.len(),
            data.describe(worst.ours),
            units::factor(worst.speedup.value)
        ),
    }
}

fn plot(data: &Data, duels: &[(usize, usize)], summaries: &[Summary]) -> Plot {
    let duels = &duels[..duels.len().min(palette::SERIES.len())];
    // A duel takes the colour of the contender that sets it apart, if that one has a colour of its own.
    let rivals = distinct(
        duels
            .iter()
            .map(|(ours, theirs)| *ours.max(theirs))
            .filter(|&rival| rival < palette::SERIES.len()),
    );
    let color = |index: usize| {
        palette::SERIES[if rivals.len() == duels.len() {
            rivals[index]
        } else {
            index
        }]
    };
    let series = duels
        .iter()
        .enumerate()
        .map(|(index, (ours, theirs))| Series {
            name: [ours, theirs]
                .map(|contender| text::shortened(data.name(*contender), 27))
                .join(" against "),
            color: color(index),
        });
    let variation = Variation::among(summaries.iter().map(|summary| summary.conditions));
    let bar = |summary: &Summary| {
        let series = duels
            .iter()
            .position(|duel| *duel == summary.pairs[0].duel())?;
        let text = units::factor(mean(&summary.pairs));
        Some(match summary.pairs[..] {
            [only] => Bar::new(series, only.speedup, text),
            _ => Bar {
                cases: summary
                    .pairs
                    .iter()
                    .map(|pair| pair.speedup.value)
                    .collect(),
                ..Bar::new(series, Estimate::exact(mean(&summary.pairs)), text)
            },
        })
    };
    let groups = grouped(summaries, |summary| (summary.op, summary.conditions)).into_iter();
    let groups = groups
        .take(4 * SCREENFUL / duels.len())
        .map(|((op, conditions), summaries)| Group {
            label: text::joined([op.name(), &variation.varied(conditions)], ", "),
            bars: summaries.into_iter().filter_map(bar).collect(),
        });
    let subtitle = text::joined(["Geometric mean of the cases", &variation.shared()], "; ");
    let heading = Heading::new("Speed-up by operation", subtitle);
    let axis = Axis::new(
        "speed-up (x, logarithmic), more is better",
        Scale::Log2,
        factor_tick,
    );
    let mut bars = Bars::new(heading, axis, series.collect(), groups.collect());
    bars.reference = Some((1.0, "equally fast".into()));
    bars.draw()
}

fn speedup_cell(pair: &Pair) -> Cell {
    let tone = if pair.is_slower() {
        Tone::Bad
    } else {
        Tone::Plain
    };
    Cell::number(pair.speedup.value, units::factor).toned(tone)
}

fn summary_table(data: &Data, summaries: &[Summary]) -> Table {
    Table::of("Speed-ups", summaries)
        .column("operation", |summary| summary.op.name())
        .if_varied("of", |summary| data.name(summary.pairs[0].ours.contender))
        .column("against", |summary| {
            data.name(summary.pairs[0].theirs.contender)
        })
        .conditions(|summary| summary.conditions)
        .column("cases", |summary| summary.pairs.len())
        .column("geomean", |summary| {
            Cell::number(mean(&summary.pairs), units::factor)
        })
        .column("clearly slower", |summary| {
            summary.pairs.iter().filter(|pair| pair.is_slower()).count()
        })
        .column("lowest", |summary| speedup_cell(summary.pairs[0]))
        .column("on", |summary| summary.pairs[0].ours.text())
        .done()
}

fn pair_table(data: &Data, pairs: &[Pair]) -> Table {
    Table::of("Speed-up of each case, the weakest first", pairs)
        .column("case", |pair| pair.ours.text())
        .if_varied("of", |pair| data.name(pair.ours.contender))
        .if_varied("against", |pair| data.name(pair.theirs.contender))
        .conditions(|pair| pair.ours.conditions)
        .column("time", |pair| Cell::number(pair.ours.ns.value, units::time))
        .column("the other's", |pair| {
            Cell::number(pair.theirs.ns.value, units::time)
        })
        .column("speed-up", speedup_cell)
        .column("95% interval", |pair| {
            Cell::interval(Some(pair.speedup), units::factor)
        })
        .done()
}
