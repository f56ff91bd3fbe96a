//! How far is each engine from the limit?

use super::{Role, SCREENFUL, Section, series_of, summaries};
use crate::analysis::ratios::{self, Ratio, Summary};
use crate::analysis::stats::{distinct, grouped, least};
use crate::analysis::{Data, Point, Variation};
use crate::record::Cache;
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Scale};
use crate::report::table::Table;
use crate::{text, units};

/// So many bars fit a plot that is scrolled through.
const MOST_BARS: usize = 128;
pub(super) const LIMIT: &str = "the limit: the fastest plain loop over the bytes";

pub fn section(data: &Data) -> Option<Section> {
    data.points.first()?;
    let shares = ratios::shares(data);
    let by_operation = ratios::by_operation(&shares);
    let mut section = Section::new("limit", "Against the limit", Role::General);
    section.findings = match &data.points[..] {
        [only] => vec![only_point(only)],
        _ => findings(data, &shares, &by_operation),
    };

    let (shown, all) = (series_of(data).len(), data.contenders.len());
    let mut plotted: Vec<&Point> = data.credible().filter(|p| p.contender < shown).collect();
    plotted.sort_by_key(|point| point.interest());
    if plotted.len() <= SCREENFUL {
        section
            .plots
            .extend(plotted.first().map(|_| case_plot(data, &plotted)));
    } else {
        section.plots.extend(summary_plot(data, &by_operation));
        let mut parts = Vec::new();
        for (_, points) in grouped(plotted, |point| point.case.op) {
            let split = points.len() > MOST_BARS / 3;
            parts.extend(grouped(points, |p| {
                split.then_some(p.conditions.unplaced())
            }));
        }
        section.plot_each(&parts, |(_, points)| case_plot(data, points));
    }
    if shown < all {
        let remark = format!("Plots show the first {shown} of {all} contenders; tables show all.");
        section.remarks.push(remark);
    }
    if by_operation.len() < shares.len() {
        let table = Table::of("Share of the limit", &by_operation)
            .column("operation", summaries::operation)
            .if_varied("engine", |summary| summary.lowest.point.engine.as_str());
        let table = table.summary(units::percent);
        section.show(table.column("on", |summary| summary.lowest.point));
        let leading = shares
            .iter()
            .filter(|share| data.leads(share.point.contender));
        section
            .tables
            .extend(Summary::of(leading.copied()).map(|all| weakest_table(&all)));
    }
    Some(section)
}

fn only_point(point: &Point) -> String {
    let Point { name, engine, .. } = point;
    let (time, conditions) = (units::time(point.ns.value), point.conditions.in_full());
    format!(
        "{name} takes {time} with {engine} ({conditions}): {}.",
        figures(point)
    )
}

fn findings(data: &Data, shares: &[Ratio], by_operation: &[Summary]) -> Vec<String> {
    let variation = Variation::among(by_operation.iter().map(Summary::conditions));
    let leads = |share: Ratio| data.leads(share.point.contender) && !share.is_fallback();
    let leading = by_operation.iter().filter(|s| leads(s.lowest));
    let mut groups = grouped(leading, |s| (s.conditions(), s.lowest.point.contender));
    groups.sort_by_key(|&((c, contender), _)| (c.cache, c.pages, c.offsets, c.threads, contender));
    let mut findings = Vec::new();
    for ((conditions, contender), alike) in groups.into_iter().take(2) {
        let means = text::when(alike.iter().any(|s| s.ratios.len() > 1), "geometric means");
        let aside = text::aside(&text::joined([&variation.varied(conditions), means], ", "));
        let reached = summaries::per_operation(
            alike,
            |share| units::percent(share) + " of the limit",
            units::percent,
        );
        findings.push(format!(
            "{} reaches {reached}{aside}.",
            data.name(contender)
        ));
    }

    let described = |point: &Point| format!("{}: {}.", data.describe(point), figures(point));
    match Summary::of(shares.iter().copied().filter(|s| s.point.contender == 0)) {
        Some(own) if own.ratios.len() > 1 => {
            let (engine, furthest) = (data.name(0), described(own.lowest.point));
            findings.push(format!("{engine} is furthest from the limit on {furthest}"));
        }
        _ if findings.is_empty() => {
            let slowest = least(data.credible(), |point| point.gbps().value).map(described);
            findings.extend(slowest.map(|on| format!("The lowest throughput is on {on}")));
        }
        _ => {}
    }
    findings
}

fn figures(point: &Point) -> String {
    let against = point.share().zip(point.row.limit_gbps());
    let against = against.map_or("with no limit to judge it by".into(), |(share, limit)| {
        let (share, limit) = (units::percent(share), units::gbps(limit.value));
        let is_cached = matches!(point.conditions.cache, Cache::Warm | Cache::Consumed);
        match point.cache_level().filter(|_| is_cached) {
            Some(level) => format!("{share} of the L{level} cache's limit of {limit}"),
            None if point.run.host.caches.is_empty() => format!("{share} of the limit of {limit}"),
            None => format!("{share} of main memory's limit of {limit}"),
        }
    });
    format!("{}, {against}", units::gbps(point.gbps().value))
}

fn summary_plot(data: &Data, by_operation: &[Summary]) -> Option<Plot> {
    let series = series_of(data);
    // An engine that declines cases has a mean of others, which the reader must see.
    let alike = grouped(by_operation, |s| (s.op(), s.conditions()));
    let counts = |all: &[&Summary]| distinct(all.iter().map(|s| s.ratios.len()));
    let counts_differ = alike.iter().any(|(_, all)| counts(all).len() > 1);
    let (heading, mut groups) = summaries::by_operation("Share of the limit", by_operation, |s| {
        let contender = s.lowest.point.contender;
        let mut bar = summaries::bar(contender, s, units::percent);
        if counts_differ {
            let cases = units::count(s.ratios.len(), "case");
            bar.text = format!("{cases}{:\u{a0}>6}", bar.text);
        }
        (contender < series.len()).then_some(bar)
    });
    groups.first()?;
    groups.truncate(MOST_BARS / series.len());
    let bars = Bars::new(heading, Axis::share(), series, groups);
    Some(bars.reference(1.0, LIMIT).draw())
}

/// A bar for each point: its share of the limit or, where one has no limit, its throughput.
fn case_plot(data: &Data, points: &[&Point]) -> Plot {
    let limited = points.iter().all(|point| point.share().is_some());
    let measure = |p: &Point| p.row.of_limit().filter(|_| limited).unwrap_or(p.gbps());
    let variation = Variation::among(points.iter().map(|point| point.conditions));
    let by_case = grouped(points.iter().copied(), |point| point.text()).into_iter();
    let cases = by_case.flat_map(|(_, points)| grouped(points, |point| point.conditions));
    let mut cases: Vec<Vec<&Point>> = cases.map(|(_, points)| points).collect();
    let room = MOST_BARS / distinct(points.iter().map(|point| point.contender)).len();
    let mut subtitle = variation.shared();
    if cases.len() > room {
        subtitle = format!("The lowest {} of {}; {subtitle}", room / 4, cases.len());
        cases.sort_by(|a, b| measure(a[0]).value.total_cmp(&measure(b[0]).value));
        cases.truncate(room / 4);
    }
    let label = |point: &&Point| variation.label(&point.name, point.conditions);
    let groups = Group::all(cases.concat(), label, |point| {
        // Ordinary spaces would collapse, and the figures not line up.
        let share = point
            .share()
            .map(|s| format!("{:\u{a0}>6}", units::percent(s)));
        let text = units::gbps(point.gbps().value) + &share.unwrap_or_default();
        let text = text::joined([text::when(point.row.is_fallback, "fallback"), &text], " ");
        Some(Bar::new(point.contender, measure(point), text))
    });
    let subject = match distinct(points.iter().map(|point| point.case.op))[..] {
        [op] => op.name(),
        _ => "case",
    };
    if limited {
        let heading = Heading::new(format!("Share of the limit for each {subject}"), subtitle);
        let bars = Bars::new(heading, Axis::share(), series_of(data), groups);
        return bars.reference(1.0, LIMIT).draw();
    }
    let heading = Heading::new(format!("Throughput of each {subject}"), subtitle);
    let axis = Axis::plain("throughput (GB/s)", Scale::Linear);
    Bars::new(heading, axis, series_of(data), groups).draw()
}

pub(super) fn weakest_table(shares: &Summary) -> Table {
    let weakest = &shares.ratios[..shares.ratios.len().min(10)];
    Table::of("Furthest from the limit", weakest)
        .point(|share| share.point)
        .number("GB/s", |share| share.point.gbps())
        .number("limit GB/s", |share| share.point.row.limit_gbps())
        .percent("of limit", |share| share.value)
        .column("implementation", |s| summaries::implementation(s.point.row))
        .done()
}
