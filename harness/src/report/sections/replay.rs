//! What do a model's layout changes cost it, and what could be saved?

use std::collections::HashMap;

use super::{Role, SCREENFUL, Section};
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Data, Point};
use crate::record::{Cache, Estimate, LoggedTimes, Remedy, Replay, ReplayCase};
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Scale, Series, palette};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units;

const NS_PER_MS: f64 = 1e6;

/// A contender in a cache state: one column of the table, and one colour of the plots.
type Way = (usize, Cache);

struct Replayed<'a> {
    data: &'a Data<'a>,
    replay: &'a Replay,
    /// The first is the one that cases are ranked by.
    ways: Vec<Way>,
    points: HashMap<(&'a str, Way), &'a Point<'a>>,
    threads: usize,
}

pub fn sections(data: &Data) -> Vec<Section> {
    let sources = 0..data.sources.len();
    sources.filter_map(|source| section(data, source)).collect()
}

/// The replay of the source with this index.
fn section(data: &Data, source: usize) -> Option<Section> {
    let replay = data.sources[source].run.replay.as_ref()?;
    let own = || {
        data.points
            .iter()
            .filter(move |point| data.contenders[point.contender].source == source)
    };
    let threads = own().next()?.conditions.threads;
    let points = own().filter(|point| point.conditions.threads == threads);
    let way = |point: &Point| (point.contender, point.conditions.cache);
    let mut ways = distinct(points.clone().map(way));
    // Cases are ranked, and remedies worked out, for the engine that was named first.
    let named_first = &data.sources[source].run.rows[0].key.engine;
    ways.sort_by_key(|&(contender, cache)| {
        (
            data.contenders[contender].engine != named_first,
            contender,
            cache,
        )
    });
    let points = points
        .rev()
        .map(|point| ((point.text(), way(point)), point))
        .collect();
    let replayed = Replayed {
        data,
        replay,
        ways,
        points,
        threads,
    };

    let mut section = Section::new("replay", "The model's layout changes", Role::Asked);
    section.findings = replayed.findings();
    section.plots.push(replayed.total_plot());
    section.show(replayed.table());
    if replay.cases.iter().any(|case| case.logged.is_some()) {
        section.plots.push(replayed.call_plot());
        let threads = replay
            .logged_threads
            .map(|threads| format!("on {}", units::count(threads, "thread")));
        section.remarks.push(format!(
            "Logged times{} may come from another machine. They stand beside the measured ones and enter no saving.",
            text::aside(&threads.unwrap_or_default())
        ));
    }
    section.remarks.push("Warm reuses the destination; fresh maps a new one for every call, as a framework that allocates does. Savings overlap, so they do not add up.".into());
    let remedies = Table::of("Remedies", &replay.remedies)
        .column("remedy", |remedy| remedy.title.as_str())
        .column("saves", |remedy| {
            Cell::number(remedy.saved_ms, milliseconds)
        })
        .column("how", |remedy| remedy.detail.as_str());
    section.show(remedies.done());
    // A page is read from the top, and a terminal from the bottom.
    section.main_tables.reverse();
    let skipped = Table::of(
        "Lines that were not replayed",
        &grouped(&replay.skipped, |skipped| &skipped.reason),
    )
    .column("reason", |(reason, _)| reason.as_str())
    .column("count", |(_, lines)| lines.len())
    .column("lines", |(_, lines)| {
        text::listed(lines.iter().map(|skipped| skipped.line.to_string()), 200)
    })
    .done();
    section.brief.push(skipped.clone());
    section.tables.push(skipped);
    Some(section)
}

fn milliseconds(ms: f64) -> String {
    format!("{} ms", units::number(ms))
}

impl<'a> Replayed<'a> {
    fn point(&self, case: &ReplayCase, way: Way) -> Option<&'a Point<'a>> {
        self.points.get(&(case.case.as_str(), way)).copied()
    }

    fn total_ms(&self, case: &ReplayCase, way: Way) -> Option<f64> {
        Some(self.point(case, way)?.ns.value * case.calls as f64 / NS_PER_MS)
    }

    fn model_ms(&self, way: Way) -> f64 {
        self.replay
            .cases
            .iter()
            .filter_map(|case| self.total_ms(case, way))
            .sum()
    }

    fn name(&self, (contender, cache): Way) -> String {
        format!("{} {cache}", self.data.name(contender))
    }

    fn findings(&self) -> Vec<String> {
        let Replay {
            cases,
            remedies,
            skipped,
            ..
        } = self.replay;
        let first = self.ways[0];
        let measured: Vec<_> = cases
            .iter()
            .filter(|case| self.point(case, first).is_some())
            .collect();
        let calls = measured
            .iter()
            .fold(0_u64, |calls, case| calls.saturating_add(case.calls));
        let own_ways = self.ways.iter().filter(|way| way.0 == first.0);
        let totals = own_ways.map(|way| format!("{} {}", milliseconds(self.model_ms(*way)), way.1));
        let mut findings = vec![format!(
            "With {} on {}, {} ({} distinct) take {}.",
            self.data.name(first.0),
            units::count(self.threads, "thread"),
            units::count(calls as usize, "layout change"),
            measured.len(),
            text::listed(totals, 3)
        )];

        let logged = cases
            .iter()
            .filter_map(|case| case.logged)
            .map(|logged| logged.total_ms)
            .reduce(|a, b| a + b);
        let of_all = |logged: f64| {
            self.replay
                .logged_total_ms
                .filter(|all| *all > 0.0)
                .map(|all| {
                    format!(
                        ", {} of its {}",
                        units::percent(logged / all),
                        milliseconds(all)
                    )
                })
        };
        let in_log = logged.map(|logged| {
            format!(
                "In the log they take {}{}.",
                milliseconds(logged),
                of_all(logged).unwrap_or_default()
            )
        });
        let share = self.replay.skipped_share.map(|share| {
            format!(
                "{} of the layout changes' logged time",
                units::percent(share)
            )
        });
        let left_out = (!skipped.is_empty()).then(|| {
            format!(
                "Not replayed: {}{}.",
                units::count(skipped.len(), "line"),
                text::aside(&share.unwrap_or_default())
            )
        });
        findings.extend(
            Some(text::joined(in_log.iter().chain(&left_out), " ")).filter(|text| !text.is_empty()),
        );

        if !remedies.is_empty() {
            let saving = |remedy: &Remedy| {
                format!(
                    "{}, {}",
                    remedy.title.to_lowercase(),
                    milliseconds(remedy.saved_ms)
                )
            };
            findings.push(format!(
                "Each remedy would save: {}.",
                text::joined(remedies.iter().take(4).map(saving), "; ")
            ));
        }
        findings.extend(
            measured
                .first()
                .filter(|_| measured.len() > 1)
                .and_then(|case| {
                    let share = self.total_ms(case, first)? / self.model_ms(first);
                    Some(format!(
                        "The costliest is {}: {}, {} of the {} time.",
                        case.case,
                        units::count(case.calls as usize, "call"),
                        units::percent(share),
                        first.1
                    ))
                }),
        );
        findings
    }

    /// An engine keeps its colour, and is paler where it is not warm.
    fn series(&self) -> Vec<Series> {
        let least = self.ways.iter().map(|way| way.0).min().unwrap_or(0);
        let series = |way: &Way| {
            let color = *palette::SERIES.get(way.0 - least)?;
            let color = if way.1 == Cache::Warm {
                color
            } else {
                palette::paler(color)
            };
            Some(Series {
                name: self.name(*way),
                color,
            })
        };
        self.ways.iter().map_while(series).collect()
    }

    /// A bar for each way, of the time that so many calls take.
    fn bars(&self, case: &ReplayCase, calls: f64) -> Vec<Bar> {
        let bar = |(series, way): (usize, &Way)| {
            let point = self.point(case, *way)?;
            Some(Bar {
                limit: point.row.limit_ns().map(|limit| limit.value * calls),
                ..Bar::new(
                    series,
                    point.ns.map(|ns| ns * calls),
                    units::time(point.ns.value * calls),
                )
            })
        };
        self.ways
            .iter()
            .enumerate()
            .take(self.series().len())
            .filter_map(bar)
            .collect()
    }

    fn subtitle(&self, shown: usize) -> String {
        let all = self.replay.cases.len();
        let which = if shown < all {
            format!("the costliest {shown} of {all} cases")
        } else {
            String::new()
        };
        text::joined(
            [
                text::shortened(&self.replay.file, 60),
                units::count(self.threads, "thread"),
                which,
            ],
            "; ",
        )
    }

    fn total_plot(&self) -> Plot {
        let shown = (SCREENFUL / self.series().len()).max(4);
        let groups = self.replay.cases.iter().take(shown).map(|case| Group {
            label: format!(
                "{}, {}",
                case.case,
                units::count(case.calls as usize, "call")
            ),
            bars: self.bars(case, case.calls as f64),
        });
        let heading = Heading::new("Measured cost to the model", self.subtitle(shown));
        let axis = Axis::new(
            "time of all its calls, less is better",
            Scale::Linear,
            units::short_time,
        );
        Bars::new(heading, axis, self.series(), groups.collect()).draw()
    }

    fn call_plot(&self) -> Plot {
        const SHOWN: usize = 12;
        let mut series = self.series();
        let logged = |logged: LoggedTimes| {
            let ms = Estimate {
                value: logged.median_ms,
                low: logged.min_ms,
                high: logged.max_ms,
            };
            // A log rounds its shortest times to zero, which has no logarithm.
            Bar::new(
                series.len(),
                ms.map(|ms| (ms * NS_PER_MS).max(1.0)),
                units::time(logged.median_ms * NS_PER_MS),
            )
        };
        let groups = self.replay.cases.iter().take(SHOWN).map(|case| Group {
            label: case.case.clone(),
            bars: self
                .bars(case, 1.0)
                .into_iter()
                .chain(case.logged.map(logged))
                .collect(),
        });
        let groups = groups.collect();
        series.push(Series {
            name: "logged: minimum, median, maximum".into(),
            color: palette::GREY,
        });
        let heading = Heading::new(
            "Time per call, measured here and logged",
            self.subtitle(SHOWN),
        );
        let axis = Axis::new(
            "time per call (logarithmic), less is better",
            Scale::Log10,
            units::short_time,
        );
        Bars {
            markers: true,
            ..Bars::new(heading, axis, series, groups)
        }
        .draw()
    }

    fn table(&self) -> Table {
        let first = self.ways[0];
        let logged = |case: &ReplayCase, ms: fn(LoggedTimes) -> f64| {
            Cell::number(
                case.logged.map(|logged| ms(logged) * NS_PER_MS),
                units::time,
            )
        };
        let mut table = Table::of(
            format!(
                "Layout changes by calls x time ({}); other times are per call",
                self.name(first)
            ),
            &self.replay.cases,
        )
        .column("case", |case| case.case.as_str())
        .column("calls", |case| case.calls)
        .column("calls x time", |case| {
            Cell::number(self.total_ms(case, first), milliseconds)
        });
        for way in &self.ways {
            table = table.column(&self.name(*way), |case| {
                Cell::number(self.point(case, *way).map(|point| point.ns), units::time)
            });
        }
        for way in self.ways.iter().filter(|way| way.0 == first.0) {
            table = table.column(&format!("limit {}", way.1), |case| {
                Cell::number(
                    self.point(case, *way)
                        .and_then(|point| point.row.limit_ns()),
                    units::time,
                )
            });
        }
        table
            .column("logged min", |case| logged(case, |logged| logged.min_ms))
            .column("logged median", |case| {
                logged(case, |logged| logged.median_ms)
            })
            .column("logged max", |case| logged(case, |logged| logged.max_ms))
            .done()
    }
}
