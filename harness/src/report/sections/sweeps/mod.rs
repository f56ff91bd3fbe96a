//! Where are the cliffs?

mod find;

use self::find::{Along, CLIFF, Cliff, Sweep};
use super::{Role, Section};
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::stats::{greatest, least};
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::record::{Estimate, median};
use crate::report::plot::{Axis, Heading, Line, Lines, Plot, Scale, palette};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units;

pub fn section(data: &Data) -> Option<Section> {
    let sweeps = find::sweeps(&data.points);
    // A model's cases fall into line by chance.
    sweeps.first().filter(|_| !data.ran("replay"))?;
    let mut cliffs: Vec<Cliff> = sweeps.iter().flat_map(Sweep::cliffs).collect();
    cliffs.sort_by(|a, b| {
        (a.point.contender != 0)
            .cmp(&(b.point.contender != 0))
            .then(a.depth.total_cmp(&b.depth))
    });

    let mut section = Section::new("sweeps", "Sweeps and cliffs", Role::General);
    section.findings.push(cliff_finding(data, &cliffs));
    section.findings.extend(padding_finding(&sweeps));
    let by_size = sweeps.iter().filter(|sweep| sweep.along == Along::Size);
    section.findings.extend(
        grouped(by_size, |sweep| &sweep.pattern)
            .iter()
            .take(4)
            .filter_map(|(_, alike)| level_finding(data, alike[0])),
    );
    section.remarks.push(format!(
        "A cliff has under {} of the throughput of its neighbours on both sides or, if the limit does not fall with it, of those before it. Neighbours were not timed in turns, so measure a lone cliff again before chasing it.",
        units::percent(CLIFF)
    ));

    let plotted = sweeps
        .iter()
        .filter(|sweep| sweep.points[0].contender < palette::SERIES.len());
    let mut plots = grouped(plotted, |sweep| {
        (&sweep.pattern, sweep.along, sweep.points[0].conditions)
    });
    // The first plot may be the only one seen, so it is one with a sawtooth if there is one.
    plots.sort_by_key(|((_, _, conditions), sweeps)| {
        (*conditions, !sweeps[0].counts_elements_only())
    });
    section.plot_each(&plots, |(_, sweeps)| plot(data, sweeps));
    if !cliffs.is_empty() {
        section.show(cliff_table(data, &cliffs));
    }
    section.tables.push(level_table(data, &sweeps));
    let swept: usize = sweeps.iter().map(|sweep| sweep.points.len()).sum();
    let long = sweeps.iter().any(|sweep| sweep.points.len() > 4);
    section.role =
        Role::Leading.when(long && 2 * swept > data.points.len() && data.sources.len() == 1);
    Some(section)
}

impl Sweep<'_> {
    fn position(&self, point: &Point) -> f64 {
        match self.along {
            Along::Dim(dim) => point.case.src.dims()[dim] as f64,
            Along::Size => point.working_set() as f64,
        }
    }

    fn axis(&self) -> Axis {
        match self.along {
            Along::Size => Axis::new("working set (bytes, logarithmic)", Scale::Log2, |bytes| {
                units::bytes(bytes as u64)
            }),
            Along::Dim(1) if self.points[0].case.src.rank() > 2 => {
                Axis::new("channels", Scale::Count, units::short_number)
            }
            Along::Dim(dim) => Axis::new(
                format!("extent of dim {dim} (elements)"),
                Scale::Count,
                units::short_number,
            ),
        }
    }

    /// Counting padding as work would hide the sawtooth that it causes.
    fn counts_elements_only(&self) -> bool {
        self.along != Along::Size && self.points.iter().any(|point| useful_share(point) < 1.0)
    }

    fn median_gbps(&self, level: Option<u32>) -> Option<f64> {
        let there = self
            .points
            .iter()
            .filter(|point| point.cache_level() == level);
        median(&there.map(|point| point.gbps().value).collect::<Vec<_>>())
    }

    fn levels(&self) -> Vec<Option<u32>> {
        distinct(self.points.iter().map(|point| point.cache_level()))
    }

    /// Where the working set outgrows each cache.
    fn cache_marks(&self) -> Vec<(f64, String)> {
        let mark = |(level, bytes): (u32, u64)| {
            let beyond = self
                .points
                .iter()
                .position(|point| point.working_set() > bytes)?;
            let (a, b) = (self.points[beyond.checked_sub(1)?], self.points[beyond]);
            let part =
                (bytes - a.working_set()) as f64 / (b.working_set() - a.working_set()) as f64;
            let position = self.position(a) + part * (self.position(b) - self.position(a));
            Some((position, format!("L{level} {}", units::bytes(bytes))))
        };
        self.points[0].caches().filter_map(mark).collect()
    }
}

/// The fraction of a case's bytes that are elements.
fn useful_share(point: &Point) -> f64 {
    let padding = point.case.src.padding_bytes() as f64 + point.case.dst.padding_bytes() as f64;
    if point.case.op == Op::ZeroPad {
        1.0
    } else {
        1.0 - padding / point.case.bytes().max(1) as f64
    }
}

fn level_name(level: Option<u32>) -> String {
    level.map_or("main memory".into(), |level| format!("L{level}"))
}

fn cliff_finding(data: &Data, cliffs: &[Cliff]) -> String {
    let named = cliffs.iter().map(|cliff| {
        let by = if cliff.point.contender > 0 {
            format!(" with {}", data.name(cliff.point.contender))
        } else {
            String::new()
        };
        format!(
            "{}{by} at {}",
            data.describe(cliff.point),
            units::percent(cliff.depth)
        )
    });
    match cliffs.len() {
        0 => "No point of a sweep is far below its neighbours.".into(),
        1 => format!(
            "1 point is far below its neighbours: {} of their throughput.",
            text::listed(named, 1)
        ),
        count => format!(
            "{count} points are far below their neighbours' throughput: {}.",
            text::listed(named, 2)
        ),
    }
}

/// The deepest tooth after the first: that one channel in a block is wasteful surprises nobody.
fn padding_finding(sweeps: &[Sweep]) -> Option<String> {
    let sweep = sweeps.iter().find(|sweep| sweep.counts_elements_only())?;
    let step = greatest(sweep.points.windows(2), |pair| {
        useful_share(pair[0]) - useful_share(pair[1])
    })?;
    let [before, after] = [step[0], step[1]];
    (useful_share(after) < useful_share(before)).then(|| {
        format!(
            "Padding costs most from {} to {} in {}: it becomes {} of the bytes, and the time goes from {} to {}.",
            sweep.position(before),
            sweep.position(after),
            sweep.name(),
            units::percent(1.0 - useful_share(after)),
            units::time(before.ns.value),
            units::time(after.ns.value)
        )
    })
}

fn level_finding(data: &Data, sweep: &Sweep) -> Option<String> {
    let levels = sweep.levels().into_iter().filter_map(|level| {
        Some(format!(
            "{} GB/s in {}",
            units::number(sweep.median_gbps(level)?),
            level_name(level)
        ))
    });
    let first = sweep.points[0];
    let who = if data.contenders.len() > 1 {
        data.name(first.contender)
    } else {
        ""
    };
    let aside = text::aside(&text::joined(
        [who, &data.variation.varied(first.conditions)],
        ", ",
    ));
    (!first.run.host.caches.is_empty())
        .then(|| format!("{}{aside} moves {}.", sweep.name(), text::listed(levels, 6)))
}

/// `sweeps` are the same cases for several contenders.
fn plot(data: &Data, sweeps: &[&Sweep]) -> Plot {
    let first = sweeps[0];
    let elements_only = first.counts_elements_only();
    let scaled = |point: &Point, gbps: Estimate| {
        gbps.map(|gbps| {
            if elements_only {
                gbps * useful_share(point)
            } else {
                gbps
            }
        })
    };
    let place = |point: &Point, gbps: Estimate| (first.position(point), scaled(point, gbps).value);
    let lines = sweeps.iter().map(|sweep| Line {
        name: data.name(sweep.points[0].contender).to_owned(),
        color: palette::SERIES[sweep.points[0].contender],
        points: sweep
            .points
            .iter()
            .map(|point| (first.position(point), scaled(point, point.gbps())))
            .collect(),
    });
    let limit = first
        .points
        .iter()
        .filter_map(|point| Some(place(point, point.row.limit_gbps()?)));
    let x = first.axis();
    let cliffs = sweeps.iter().flat_map(|sweep| sweep.cliffs()).take(24);
    let cliffs = cliffs.map(|Cliff { point, .. }| {
        (
            place(point, point.gbps()),
            (x.format)(first.position(point)),
        )
    });
    let whose = if data.sources.len() > 1 {
        format!(
            "limit and caches of {}",
            data.name(first.points[0].contender)
        )
    } else {
        String::new()
    };
    let counted = if elements_only {
        "padding is not counted as throughput"
    } else {
        ""
    };
    let against = x.label.split(" (").next().unwrap_or_default();
    Lines {
        heading: Heading::new(
            format!("Throughput against {against}"),
            text::joined(
                [
                    &first.name(),
                    &first.points[0].conditions.in_full(),
                    counted,
                    &whose,
                ],
                "; ",
            ),
        ),
        y: Axis::new(
            if elements_only {
                "useful throughput (GB/s)"
            } else {
                "throughput (GB/s)"
            },
            Scale::Linear,
            units::short_number,
        ),
        lines: lines.collect(),
        reference: (limit.collect(), "the limit".into()),
        marks: first.cache_marks(),
        cliffs: cliffs.collect(),
        x: x.clone(),
    }
    .draw()
}

fn cliff_table(data: &Data, cliffs: &[Cliff]) -> Table {
    Table::of("Cliffs", cliffs)
        .column("case", |cliff| cliff.point.text())
        .if_varied("engine", |cliff| data.name(cliff.point.contender))
        .conditions(|cliff| cliff.point.conditions)
        .column("GB/s", |cliff| {
            Cell::number(cliff.point.gbps().value, units::number)
        })
        .column("of neighbours", |cliff| {
            Cell::number(cliff.depth, units::percent)
        })
        .column("of limit", |cliff| {
            Cell::number(cliff.point.share(), units::percent)
        })
        .column("likely cause", |cliff| {
            let cause = if cliff.limit_holds {
                "the kernel: the limit holds"
            } else {
                "the machine: the limit falls too"
            };
            cliff.point.share().map(|_| cause)
        })
        .done()
}

fn level_table(data: &Data, sweeps: &[Sweep]) -> Table {
    let mut table = Table::of("Median GB/s by where the working set fits", sweeps)
        .column("sweep", |sweep| sweep.name())
        .if_varied("engine", |sweep| data.name(sweep.points[0].contender))
        .conditions(|sweep| sweep.points[0].conditions)
        .column("cases", |sweep| sweep.points.len());
    let mut levels = distinct(sweeps.iter().flat_map(Sweep::levels));
    levels.sort_by_key(|level| level.unwrap_or(u32::MAX));
    for level in levels {
        table = table.column(&level_name(level), |sweep| {
            Cell::number(sweep.median_gbps(level), units::number)
        });
    }
    let slowest = |sweep: &Sweep| {
        least(&sweep.points, |point| point.gbps().value).map(|point| point.text().to_owned())
    };
    table.column("lowest on", slowest).done()
}
