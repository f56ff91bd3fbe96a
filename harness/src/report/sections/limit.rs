//! How far is each engine from the limit?

use super::{Role, SCREENFUL, Section, by_interest, in_percent, percent_tick, series_of};
use crate::analysis::stats;
use crate::analysis::stats::least;
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Conditions, Variation};
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::record::Estimate;
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Scale};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units;

/// So many fit a plot that is scrolled through.
const MOST_BARS: usize = 128;

/// All cases of one operation, for one contender in one conditions.
struct Summary<'a> {
    op: Op,
    conditions: Conditions,
    contender: usize,
    shares: Vec<f64>,
    mean: f64,
    weakest: &'a Point<'a>,
}

pub fn section(data: &Data) -> Option<Section> {
    let first = data.points.first()?;
    let mut section = Section::new("limit", "Against the limit", Role::General);
    let summaries = summaries(data);
    section.findings = match data.points.len() {
        1 => vec![only_point(data, first)],
        _ => findings(data, &summaries),
    };

    let mut plotted: Vec<&Point> = data
        .points
        .iter()
        .filter(|point| point.contender < series_of(data).len())
        .collect();
    plotted.sort_by_key(|point| by_interest(point.case.op));
    if plotted.len() <= SCREENFUL {
        section.plots.push(case_plot(data, &plotted));
    } else {
        section.plots.extend(summary_plot(data, &summaries));
        let by_op = grouped(plotted, |point| point.case.op).into_iter();
        let parts = by_op.flat_map(|(_, points)| {
            let split = points.len() > MOST_BARS / 3;
            grouped(points, |point| split.then_some(point.conditions.unplaced()))
        });
        section.plot_each(&parts.collect::<Vec<_>>(), |(_, points)| {
            case_plot(data, points)
        });
    }
    if series_of(data).len() < data.contenders.len() {
        let (shown, all) = (series_of(data).len(), data.contenders.len());
        section.remarks.push(format!(
            "Plots show the first {shown} of {all} contenders; tables show all."
        ));
    }
    if summaries.iter().any(|summary| summary.shares.len() > 1) {
        section.show(summary_table(data, &summaries));
        section.tables.push(weakest_table(data));
    }
    Some(section)
}

fn summaries<'a>(data: &'a Data) -> Vec<Summary<'a>> {
    let limited = data.points.iter().filter(|point| point.share().is_some());
    let mut groups = grouped(limited, |point| {
        (point.case.op, point.conditions.unplaced(), point.contender)
    });
    groups.sort_by_key(|((op, conditions, contender), _)| {
        (by_interest(*op), *conditions, *contender)
    });
    let summarize = |((op, conditions, contender), points): (_, Vec<&'a Point>)| {
        let shares: Vec<f64> = points.iter().filter_map(|point| point.share()).collect();
        Some(Summary {
            op,
            conditions,
            contender,
            mean: stats::geometric_mean(shares.iter().copied())?,
            shares,
            weakest: furthest(points)?,
        })
    };
    groups.into_iter().filter_map(summarize).collect()
}

fn furthest<'a>(points: impl IntoIterator<Item = &'a Point<'a>>) -> Option<&'a Point<'a>> {
    least(points, |point| point.share().unwrap_or(f64::INFINITY))
        .filter(|point| point.share().is_some())
}

fn only_point(data: &Data, point: &Point) -> String {
    let against = point
        .share()
        .zip(point.row.limit_gbps())
        .map(|(share, limit)| {
            format!(
                ", {} of the limit of {} GB/s",
                units::percent(share),
                units::number(limit.value)
            )
        });
    format!(
        "{} takes {} with {} ({}): {} GB/s{}.",
        point.text(),
        units::time(point.ns.value),
        data.name(0),
        point.conditions.in_full(),
        units::number(point.gbps().value),
        against.unwrap_or_default()
    )
}

fn findings(data: &Data, summaries: &[Summary]) -> Vec<String> {
    let variation = Variation::among(summaries.iter().map(|summary| summary.conditions));
    let leading = summaries
        .iter()
        .filter(|summary| data.leads(summary.contender));
    let mut groups = grouped(leading, |summary| (summary.conditions, summary.contender));
    groups.sort_by_key(|((conditions, contender), _)| {
        (
            conditions.cache,
            conditions.pages,
            conditions.threads,
            *contender,
        )
    });
    let shares = groups
        .iter()
        .take(2)
        .map(|((conditions, contender), summaries)| {
            let per_op = summaries.iter().enumerate().map(|(index, summary)| {
                let of = if index == 0 { " of the limit" } else { "" };
                format!("{}{of} on {}", units::percent(summary.mean), summary.op)
            });
            let cases: usize = summaries.iter().map(|summary| summary.shares.len()).sum();
            let means = if cases > summaries.len() {
                "geometric means"
            } else {
                ""
            };
            let aside = text::aside(&text::joined([&variation.varied(*conditions), means], ", "));
            format!(
                "{} reaches {}{aside}.",
                data.name(*contender),
                text::listed(per_op, Op::ALL.len())
            )
        });
    let mut findings: Vec<String> = shares.collect();

    let own: Vec<&Point> = data
        .points
        .iter()
        .filter(|point| point.contender == 0)
        .collect();
    if let Some(point) = furthest(own.iter().copied()).filter(|_| own.len() > 1) {
        findings.push(format!(
            "{} is furthest from the limit on {}: {}.",
            data.name(0),
            data.describe(point),
            figures(point)
        ));
    } else if findings.is_empty() {
        findings.extend(least(own, |point| point.gbps().value).map(|point| {
            format!(
                "No limit was measured. The lowest throughput is on {}: {}.",
                data.describe(point),
                figures(point)
            )
        }));
    }
    findings
}

fn figures(point: &Point) -> String {
    let share = point.share().map(units::percent).unwrap_or_default();
    text::joined(
        [share, format!("{} GB/s", units::number(point.gbps().value))],
        ", ",
    )
}

fn against_the_limit(heading: Heading, data: &Data, groups: Vec<Group>) -> Plot {
    let axis = Axis::new(
        "share of the limit (%), more is better",
        Scale::Linear,
        percent_tick,
    );
    let mut bars = Bars::new(heading, axis, series_of(data), groups);
    bars.reference = Some((
        100.0,
        "the limit: the fastest plain loop over the bytes".into(),
    ));
    bars.draw()
}

fn summary_plot(data: &Data, summaries: &[Summary]) -> Option<Plot> {
    let series = series_of(data).len();
    let variation = Variation::among(summaries.iter().map(|summary| summary.conditions));
    let plotted = summaries
        .iter()
        .filter(|summary| summary.contender < series);
    let bar = |summary: &Summary| Bar {
        cases: summary.shares.iter().map(|share| 100.0 * share).collect(),
        ..Bar::new(
            summary.contender,
            Estimate::exact(100.0 * summary.mean),
            units::percent(summary.mean),
        )
    };
    let groups: Vec<Group> = grouped(plotted, |summary| (summary.op, summary.conditions))
        .into_iter()
        .take(MOST_BARS / series)
        .map(|((op, conditions), summaries)| Group {
            label: variation.label(op.name(), conditions),
            bars: summaries.into_iter().map(bar).collect(),
        })
        .collect();
    let subtitle = format!("Geometric mean of the cases; {}", variation.shared());
    let heading = Heading::new(
        "Share of the limit by operation",
        subtitle.trim_end_matches("; "),
    );
    (!groups.is_empty()).then(|| against_the_limit(heading, data, groups))
}

/// A bar for each point: its share of the limit or, where one has no limit, its throughput.
fn case_plot(data: &Data, points: &[&Point]) -> Plot {
    let limited = points.iter().all(|point| point.share().is_some());
    let measure = |point: &Point| {
        point
            .row
            .of_limit()
            .filter(|_| limited)
            .map_or(point.gbps(), in_percent)
    };
    let variation = Variation::among(points.iter().map(|point| point.conditions));
    let mut cases = grouped(points.iter().copied(), |point| {
        (point.text(), point.conditions)
    });
    let (count, room) = (
        cases.len(),
        MOST_BARS / distinct(points.iter().map(|point| point.contender)).len(),
    );
    let mut selection = String::new();
    if count > room {
        cases.sort_by(|(_, a), (_, b)| measure(a[0]).value.total_cmp(&measure(b[0]).value));
        cases.truncate(room / 4);
        selection = format!("The lowest {} of {count}", cases.len());
    } else {
        let order = distinct(points.iter().map(|point| point.text()));
        cases.sort_by_key(|((case, conditions), _)| {
            (order.iter().position(|known| known == case), *conditions)
        });
    }
    let bar = |point: &Point| {
        // Ordinary spaces would collapse, and the figures not line up.
        let share = point
            .share()
            .map(|share| format!("{:\u{a0}>6}", units::percent(share)));
        let text = format!(
            "{} GB/s{}",
            units::number(point.gbps().value),
            share.unwrap_or_default()
        );
        Bar::new(point.contender, measure(point), text)
    };
    let groups = cases.into_iter().map(|((case, conditions), points)| Group {
        label: text::joined([case, &variation.varied(conditions)], ", "),
        bars: points.into_iter().map(bar).collect(),
    });
    let subject = match distinct(points.iter().map(|point| point.case.op))[..] {
        [op] => format!("each {op}"),
        _ => "each case".to_owned(),
    };
    let subtitle = text::joined([selection, variation.shared()], "; ");
    if limited {
        let heading = Heading::new(format!("Share of the limit for {subject}"), subtitle);
        return against_the_limit(heading, data, groups.collect());
    }
    let heading = Heading::new(format!("Throughput of {subject}"), subtitle);
    let axis = Axis::new("throughput (GB/s)", Scale::Linear, units::short_number);
    Bars::new(heading, axis, series_of(data), groups.collect()).draw()
}

fn summary_table(data: &Data, summaries: &[Summary]) -> Table {
    Table::of("Share of the limit", summaries)
        .column("operation", |summary| summary.op.name())
        .if_varied("engine", |summary| data.name(summary.contender))
        .conditions(|summary| summary.conditions)
        .column("cases", |summary| summary.shares.len())
        .column("geomean", |summary| {
            Cell::number(summary.mean, units::percent)
        })
        .column("lowest", |summary| {
            Cell::number(summary.weakest.share(), units::percent)
        })
        .column("on", |summary| summary.weakest.text())
        .done()
}

fn weakest_table(data: &Data) -> Table {
    let leading = data
        .points
        .iter()
        .filter(|point| data.leads(point.contender));
    let mut points: Vec<(&Point, f64)> = leading
        .filter_map(|point| Some((point, point.share()?)))
        .collect();
    points.sort_by(|a, b| a.1.total_cmp(&b.1));
    points.truncate(10);
    Table::of("Furthest from the limit", &points)
        .column("case", |(point, _)| point.text())
        .if_varied("engine", |(point, _)| data.name(point.contender))
        .conditions(|(point, _)| point.conditions)
        .column("GB/s", |(point, _)| {
            Cell::number(point.gbps().value, units::number)
        })
        .column("limit GB/s", |(point, _)| {
            Cell::number(point.row.limit_gbps(), units::number)
        })
        .column("of limit", |(_, share)| {
            Cell::number(*share, units::percent)
        })
        .done()
}
