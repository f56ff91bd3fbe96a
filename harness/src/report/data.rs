//! The timed rows of some runs, arranged for asking questions.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::plot::{Series, palette};
use super::setting::{Setting, Settings};
use super::{Source, text};
use crate::cases::{Case, Op};
use crate::engines::BUILT_IN;
use crate::record::{Estimate, Row, Run};

pub struct Data<'a> {
    pub sources: &'a [Source],
    /// In the order they ran, except that the built-in engine leads its source.
    pub contenders: Vec<Contender<'a>>,
    pub points: Vec<Point<'a>>,
    pub settings: Settings,
}

/// Something that competes: an engine, in one source.
pub struct Contender<'a> {
    pub source: usize,
    pub engine: &'a str,
    /// Empty unless the engine ran the same case with several.
    pub isa: &'a str,
    /// No more than it takes to tell it from the others.
    pub name: String,
}

impl Contender<'_> {
    pub fn is_later_run_of(&self, other: &Self) -> bool {
        self.source > other.source && (self.engine, self.isa) == (other.engine, other.isa)
    }
}

/// A row with a time.
pub struct Point<'a> {
    pub row: &'a Row,
    pub run: &'a Run,
    pub case: Case,
    pub setting: Setting,
    /// An index into [`Data::contenders`].
    pub contender: usize,
    pub ns: Estimate,
}

impl<'a> Data<'a> {
    pub fn new(sources: &'a [Source]) -> Self {
        let mut contenders = Vec::new();
        let mut points = Vec::new();
        for (source, Source { run, .. }) in sources.iter().enumerate() {
            // A case of a later release's stays in the tables and out of the analysis.
            let timed = run
                .rows
                .iter()
                .filter_map(|row| Some((row, row.ns()?, row.key.case.parse().ok()?)));
            let by_isa = engines_with_several_isas(run);
            let mut groups = grouped(timed, |(row, ..): &(&Row, _, Case)| {
                let engine = row.key.engine.as_str();
                (
                    engine,
                    if by_isa.contains(engine) {
                        row.key.isa.as_str()
                    } else {
                        ""
                    },
                )
            });
            let order = distinct(run.rows.iter().map(|row| row.key.engine.as_str()));
            groups.sort_by_key(|((engine, _), _)| {
                (
                    *engine != BUILT_IN,
                    order.iter().position(|known| known == engine),
                )
            });
            for ((engine, isa), rows) in groups {
                points.extend(rows.into_iter().map(|(row, ns, case)| Point {
                    row,
                    run,
                    case,
                    setting: Setting::of(&row.key),
                    contender: contenders.len(),
                    ns,
                }));
                contenders.push(Contender {
                    source,
                    engine,
                    isa,
                    name: String::new(),
                });
            }
        }
        name(&mut contenders, sources);
        Self {
            sources,
            contenders,
            settings: Settings::among(points.iter().map(|point| point.setting)),
            points,
        }
    }

    pub fn name(&self, contender: usize) -> &str {
        &self.contenders[contender].name
    }

    /// The first contender of each source: the one that its sentences are about.
    pub fn leads(&self, contender: usize) -> bool {
        contender == 0 || self.contenders[contender - 1].source != self.contenders[contender].source
    }

    /// The contenders that plots show, in the same colours throughout.
    pub fn series(&self) -> Vec<Series> {
        let colored = self.contenders.iter().zip(palette::SERIES);
        colored
            .map(|(contender, color)| Series {
                name: contender.name.clone(),
                color,
            })
            .collect()
    }

    /// The points of those contenders.
    pub fn plotted(&self) -> impl Iterator<Item = &Point<'a>> {
        self.points
            .iter()
            .filter(|point| point.contender < palette::SERIES.len())
    }

    /// Every row, timed or not, with its source's name if there are several.
    pub fn rows(&self) -> Vec<(&'a str, &'a Row)> {
        let rows = |source: &'a Source| {
            source
                .run
                .rows
                .iter()
                .map(|row| (self.source_name(source), row))
        };
        self.sources.iter().flat_map(rows).collect()
    }

    /// Empty for the only source.
    pub fn source_name(&self, source: &'a Source) -> &'a str {
        if self.sources.len() > 1 {
            &source.name
        } else {
            ""
        }
    }

    /// The case, and as much of the setting as differs within the report.
    pub fn describe(&self, point: &Point) -> String {
        format!(
            "{}{}",
            point.text(),
            text::aside(&self.settings.varied(point.setting))
        )
    }
}

impl<'a> Point<'a> {
    /// The canonical case.
    pub fn text(&self) -> &'a str {
        &self.row.key.case
    }

    pub fn gbps(&self) -> Estimate {
        Estimate::exact(self.row.bytes as f64).over(self.ns)
    }

    pub fn share(&self) -> Option<f64> {
        self.row.of_limit().map(|share| share.value)
    }

    /// The bytes that the case ranges over; for zero-pad that is more than it writes.
    pub fn working_set(&self) -> u64 {
        match self.case.op {
            Op::ZeroPad => self.case.dst.padded_bytes() as u64,
            _ => self.case.bytes(),
        }
    }

    /// Each level of cache, and how many bytes of it this many threads on neighbouring cores have.
    pub fn caches(&self) -> impl Iterator<Item = (u32, u64)> {
        let (host, threads) = (&self.run.host, self.setting.threads);
        host.caches.iter().map(move |cache| {
            let reached = threads
                .saturating_mul(cache.instances)
                .div_ceil(host.cores.max(1));
            let instances = reached.min(cache.instances).max(1);
            (cache.level, cache.bytes.saturating_mul(instances as u64))
        })
    }

    /// The innermost level of cache that holds the working set.
    pub fn cache_level(&self) -> Option<u32> {
        let mut holding = self
            .caches()
            .filter(|(_, bytes)| self.working_set() <= *bytes);
        holding.next().map(|(level, _)| level)
    }
}

/// Groups in the order of their first items.
pub fn grouped<T, K: Hash + Eq + Clone>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut places = HashMap::new();
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

/// The distinct items, in the order they first appear.
pub fn distinct<T: Hash + Eq + Clone>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items
        .into_iter()
        .filter(|item| seen.insert(item.clone()))
        .collect()
}

fn engines_with_several_isas(run: &Run) -> HashSet<&str> {
    let mut seen = HashSet::new();
    let keys = run
        .rows
        .iter()
        .filter(|row| row.timing.is_some())
        .map(|row| &row.key);
    let repeated = keys.filter(|key| !seen.insert((&key.case, &key.engine, Setting::of(key))));
    repeated.map(|key| key.engine.as_str()).collect()
}

fn name(contenders: &mut [Contender], sources: &[Source]) {
    let one_engine = contenders
        .windows(2)
        .all(|pair| pair[0].engine == pair[1].engine);
    for contender in contenders {
        let engine = text::shortened(contender.engine, 40);
        let (source, engine) = match (sources.len(), one_engine) {
            (1, _) => ("", engine.as_str()),
            (_, true) => (sources[contender.source].name.as_str(), ""),
            (_, false) => (sources[contender.source].name.as_str(), engine.as_str()),
        };
        contender.name = text::joined([source, engine, contender.isa], " · ");
    }
}
