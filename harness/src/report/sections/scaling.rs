//! What do more threads buy?

use super::{Role, Section, factor_tick, series_of};
use crate::analysis::stats;
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Conditions, Variation};
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::record::Estimate;
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Line, Lines, Plot, Scale, palette};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units;

/// What is alike in the cases that one speed-up is the mean of.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Class {
    op: Op,
    in_memory: bool,
    /// With the fewest threads measured.
    from: Conditions,
}

struct Step {
    class: Class,
    contender: usize,
    threads: usize,
    cases: usize,
    /// The geometric mean of the time with the fewest threads over the time with these.
    speedup: f64,
    limit_speedup: Option<f64>,
}

pub fn section(data: &Data) -> Option<Section> {
    let steps = steps(data);
    let first = steps.first()?;
    let mut section = Section::new("threads", "Thread scaling", Role::General);
    let variation = Variation::among(steps.iter().map(|step| step.class.from));
    let name = |class: Class| {
        text::joined(
            [
                format!("{} {}", class.op, class.place()),
                variation.varied(class.from),
            ],
            ", ",
        )
    };

    let own = || {
        steps
            .iter()
            .filter(|step| step.contender == first.contender && step.class.from == first.class.from)
    };
    let most = own().map(|step| step.threads).max()?;
    let gains = own().filter(|step| step.threads == most).map(|step| {
        format!(
            "{} on {} {}",
            units::factor(step.speedup),
            step.class.op,
            step.class.place()
        )
    });
    section.findings.push(format!(
        "From {} to {most} threads, {} gains {}.",
        first.class.from.threads,
        data.name(first.contender),
        text::listed(gains, 6)
    ));
    section.remarks.push("In cache means that the working set fits the last level. Where the limit does not scale either, the memory system is the bound and not the kernel.".into());

    let subtitle = text::joined(
        ["Geometric mean of the cases", &variation.shared()],
        "; baseline ",
    );
    if distinct(steps.iter().map(|step| step.threads)).len() == 1 {
        section.plots.push(bars(data, &steps, &subtitle, name));
    } else {
        section.plot_each(
            &grouped(&steps, |step| step.contender),
            |(contender, steps)| {
                lines(
                    steps,
                    format!("{}. {subtitle}", data.name(*contender)),
                    name,
                )
            },
        );
    }
    let table = Table::of("Speed-up from more threads", &steps)
        .column("operation", |step| name(step.class))
        .if_varied("engine", |step| data.name(step.contender))
        .column("threads", |step| {
            Cell::number(step.threads as f64, |_| {
                format!("{} to {}", step.class.from.threads, step.threads)
            })
        })
        .column("cases", |step| step.cases)
        .column("speed-up", |step| Cell::number(step.speedup, units::factor))
        .column("of ideal", |step| {
            Cell::number(step.speedup / step.ideal(), units::percent)
        })
        .column("the limit's", |step| {
            Cell::number(step.limit_speedup, units::factor)
        });
    section.tables.push(table.done());
    Some(section)
}

impl Class {
    fn place(self) -> &'static str {
        if self.in_memory {
            "out of cache"
        } else {
            "in cache"
        }
    }
}

impl Step {
    fn ideal(&self) -> f64 {
        self.threads as f64 / self.class.from.threads.max(1) as f64
    }
}

fn steps(data: &Data) -> Vec<Step> {
    let series = grouped(&data.points, |point| {
        (
            point.contender,
            point.text(),
            Conditions {
                threads: 0,
                ..point.conditions
            },
        )
    });
    let pairs = series.into_iter().flat_map(|(_, mut points)| {
        points.sort_by_key(|point| point.conditions.threads);
        let fewest = points.remove(0);
        points.into_iter().map(move |more| (fewest, more))
    });
    let mut groups = grouped(pairs, |(fewest, more): &(&Point, &Point)| {
        let class = Class {
            op: fewest.case.op,
            in_memory: fewest.cache_level().is_none(),
            from: fewest.conditions.unplaced(),
        };
        (class, fewest.contender, more.conditions.threads)
    });
    groups.sort_by_key(|(key, _)| *key);
    let step = |((class, contender, threads), pairs): (_, Vec<(&Point, &Point)>)| {
        let speedups = pairs
            .iter()
            .map(|(fewest, more)| fewest.ns.value / more.ns.value);
        let limits = pairs.iter().filter_map(|(fewest, more)| {
            Some(fewest.row.limit_ns()?.value / more.row.limit_ns()?.value)
        });
        Some(Step {
            class,
            contender,
            threads,
            cases: pairs.len(),
            speedup: stats::geometric_mean(speedups)?,
            limit_speedup: stats::geometric_mean(limits),
        })
    };
    groups.into_iter().filter_map(step).collect()
}

fn speedup_axis() -> Axis {
    Axis::new("speed-up (x)", Scale::Linear, factor_tick)
}

fn bars(data: &Data, steps: &[Step], subtitle: &str, name: impl Fn(Class) -> String) -> Plot {
    let bar = |step: &Step| Bar {
        limit: step.limit_speedup,
        ..Bar::new(
            step.contender,
            Estimate::exact(step.speedup),
            units::factor(step.speedup),
        )
    };
    let plotted = steps
        .iter()
        .filter(|step| step.contender < palette::SERIES.len());
    let groups = grouped(plotted, |step| step.class)
        .into_iter()
        .map(|(class, steps)| Group {
            label: name(class),
            bars: steps.into_iter().map(bar).collect(),
        });
    let heading = Heading::new(
        format!("Speed-up on {} threads", steps[0].threads),
        subtitle,
    );
    let mut bars = Bars::new(heading, speedup_axis(), series_of(data), groups.collect());
    bars.reference = Some((steps[0].ideal(), "ideal".into()));
    bars.draw()
}

fn lines(steps: &[&Step], subtitle: String, name: impl Fn(Class) -> String) -> Plot {
    let start = |class: Class| class.from.threads as f64;
    let classes = grouped(steps.iter().copied(), |step| step.class)
        .into_iter()
        .zip(palette::SERIES);
    let lines = classes.map(|((class, steps), color)| {
        let points = steps.iter().map(|step| (step.threads as f64, step.speedup));
        let points = [(start(class), 1.0)].into_iter().chain(points);
        Line {
            name: name(class),
            color,
            points: points
                .map(|(threads, speedup)| (threads, Estimate::exact(speedup)))
                .collect(),
        }
    });
    // The ideal ends a little above the best line, or it would flatten them all.
    let reach = steps
        .iter()
        .map(|step| step.ideal().min(1.3 * step.speedup))
        .fold(1.0, f64::max);
    let from = start(steps[0].class);
    Lines {
        heading: Heading::new("Speed-up against thread count", subtitle),
        x: Axis::new("threads", Scale::Count, units::short_number),
        y: speedup_axis(),
        lines: lines.collect(),
        reference: (vec![(from, 1.0), (from * reach, reach)], "ideal".into()),
        marks: Vec::new(),
        cliffs: Vec::new(),
    }
    .draw()
}
