//! How fast is the leading engine on ordinary cases, and on which kind is it weakest?

use super::{Role, Section, limit, summaries};
use crate::analysis::ratios::{self, Summary};
use crate::analysis::stats::{distinct, greatest, least};
use crate::analysis::survey::{self, Standing};
use crate::analysis::{Data, Variation};
use crate::report::plot::{Axis, Bars, Group, Heading, Plot, Series};
use crate::report::table::Table;
use crate::{text, units};

pub fn section(data: &Data) -> Option<Section> {
    let standings = survey::standings(data);
    let overall: Vec<_> = standings.iter().filter(|s| s.kind.is_none()).collect();
    overall.first()?;
    let variation = Variation::among(overall.iter().map(|all| all.shares.conditions()));
    let mut section = Section::new(
        "survey",
        "Each kind of case",
        Role::Asked.when(data.sources.len() == 1),
    );
    section.findings.push(shares_finding(&overall, &variation));
    section
        .findings
        .extend(peers_finding(overall[0], &variation));
    section
        .findings
        .extend(kinds_finding(&standings, &variation));
    section.remarks.push("A tenth of the cases are at or under the tenth percentile. Speed-ups and a peer's wins leave out the cases in which it falls back on a general loop; a win is over 10%.".into());
    section.plots.push(plot(&standings, &variation));

    let mut table = Table::of("Share of the limit by kind", &standings)
        .column("kind", name)
        .conditions(|standing| standing.shares.conditions())
        .column("cases", |standing| standing.shares.ratios.len())
        .percent("geomean", |standing| standing.shares.mean)
        .percent("10th percentile", |s| s.shares.tenth_percentile())
        .percent("lowest", |standing| standing.shares.lowest.value);
    let peer = |speedups: &Summary| speedups.lowest.base.contender;
    for contender in distinct(standings.iter().flat_map(|s| &s.peers).map(peer)) {
        let figure = |standing: &Standing, of: fn(&Summary) -> f64| {
            standing.peers.iter().find(|s| peer(s) == contender).map(of)
        };
        let name = data.name(contender);
        table = table
            .factor(&format!("over {name}"), |s| figure(s, |peer| peer.mean))
            .column(&format!("{name} wins"), |s| {
                figure(s, |peer| peer.losses() as f64).map(|wins| wins as usize)
            });
    }
    section.show(table);
    let own = ratios::shares(data)
        .into_iter()
        .filter(|s| s.point.contender == 0);
    section.show(limit::weakest_table(&Summary::of(own)?));
    let losses = overall.iter().flat_map(|all| &all.peers);
    let losses: Vec<_> = losses
        .flat_map(|peer| &peer.ratios[..peer.losses()])
        .collect();
    let table = Table::of("Reorders in which a peer is over 10% faster", &losses)
        .point(|ratio| ratio.point)
        .column("peer", |ratio| ratio.base.engine.as_str())
        .time("time", |ratio| ratio.point.ns)
        .time("the peer's", |ratio| ratio.base.ns)
        .factor("speed-up", |ratio| ratio.value);
    section.detail(table);
    Some(section)
}

fn name(standing: &Standing) -> &'static str {
    standing.kind.map_or("all reorders", |kind| kind.name())
}

fn shares_finding(overall: &[&Standing], variation: &Variation) -> String {
    let figures = overall
        .iter()
        .enumerate()
        .map(|(index, Standing { shares, .. })| {
            let [mean, tail] = [shares.mean, shares.tenth_percentile()].map(units::percent);
            match index {
                0 => format!(
                    "{mean} of the limit as a geometric mean, and {tail} at the tenth percentile{}",
                    conditions(shares, variation)
                ),
                _ => format!("{mean} and {tail}{}", conditions(shares, variation)),
            }
        });
    let first = &overall[0].shares;
    let (cases, engine) = (first.ratios.len(), &first.lowest.point.engine);
    format!(
        "On {cases} reorders, {engine} reaches {}.",
        text::joined(figures, "; ")
    )
}

fn peers_finding(all: &Standing, variation: &Variation) -> Option<String> {
    let clauses = all.peers.iter().map(|peer| {
        let (mean, name) = (peer.mean, &peer.lowest.base.engine);
        let (wins, cases) = (peer.losses(), peer.ratios.len());
        format!(
            "{}, which is over 10% faster in {wins} of {cases}",
            units::speed_against(mean, name)
        )
    });
    let aside = conditions(all.peers.first()?, variation);
    Some(format!(
        "Where peers have a tuned path{aside}, it is {}.",
        text::joined(clauses, "; ")
    ))
}

fn kinds_finding(standings: &[Standing], variation: &Variation) -> Option<String> {
    let first = standings[1..].iter().take_while(|s| s.kind.is_some());
    let weakest = least(first.clone(), |standing| standing.shares.mean)?;
    let strongest = greatest(first.clone(), |standing| standing.shares.mean)?;
    let worst = least(first.map(|s| s.shares.lowest), |share| share.value.value)?;
    let [weakest_kind, strongest_kind] =
        [weakest, strongest].map(|s| format!("{} at {}", name(s), units::percent(s.shares.mean)));
    Some(format!(
        "The weakest kind{} is {weakest_kind}, and the strongest {strongest_kind}. The worst case is {}, at {}.",
        conditions(&weakest.shares, variation),
        worst.point.name,
        units::percent(worst.value.value)
    ))
}

fn conditions(summary: &Summary, variation: &Variation) -> String {
    text::aside(&variation.varied(summary.conditions()))
}

/// A group for each kind, with a bar for each set of conditions.
fn plot(standings: &[Standing], variation: &Variation) -> Plot {
    let engine = &standings[0].shares.lowest.point.engine;
    let label = |standing: &Standing| variation.label(engine, standing.shares.conditions());
    let series = Series::all(distinct(standings.iter().map(label)));
    let groups = Group::all(
        standings,
        |s| name(s).into(),
        |standing| {
            let series = series.iter().position(|s| s.name == label(standing))?;
            Some(summaries::bar(series, &standing.shares, units::percent))
        },
    );
    let subtitle = text::joined(["Geometric mean of the cases", &variation.shared()], "; ");
    let heading = Heading::new("Share of the limit by kind", subtitle);
    let bars = Bars::new(heading, Axis::share(), series, groups);
    bars.reference(1.0, limit::LIMIT).draw()
}
