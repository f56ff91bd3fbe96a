//! The timed rows of some runs, arranged for asking questions.

use std::collections::HashSet;

use super::stats::{distinct, grouped};
use super::{Conditions, Source, Variation};
use crate::cases::{Case, Op};
use crate::record::{Estimate, Row, Run, Verdicts};
use crate::{engines, text};

pub struct Data<'a> {
    pub sources: &'a [Source],
    /// In the order they ran, except that a user's library leads its source, and then the built-in
    /// engine.
    pub contenders: Vec<Contender<'a>>,
    pub points: Vec<Point<'a>>,
    pub variation: Variation,
    /// Verdicts on the sources, as opposed to those within one of them.
    pub comparison: Option<&'a Verdicts>,
    /// The comparison, or else each source's own verdicts.
    pub verdicts: Vec<&'a Verdicts>,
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

/// A row with a time.
pub struct Point<'a> {
    pub row: &'a Row,
    pub run: &'a Run,
    pub case: Case,
    /// The case as readers know it.
    pub name: String,
    pub conditions: Conditions,
    /// An index into [`Data::contenders`].
    pub contender: usize,
    /// The contender's name.
    pub engine: String,
    pub ns: Estimate,
}

impl<'a> Data<'a> {
    pub fn new(sources: &'a [Source], comparison: Option<&'a Verdicts>) -> Self {
        let runs = || sources.iter().map(|source| &source.run);
        let timed = runs()
            .flat_map(|run| &run.rows)
            .filter(|row| row.timing.is_some());
        let one_engine = distinct(timed.map(|row| &row.key.engine)).len() == 1;
        let (mut contenders, mut points) = (Vec::new(), Vec::new());
        for (source, Source { name, run }) in sources.iter().enumerate() {
            for ((engine, isa), rows) in by_contender(run) {
                let short = text::shortened(engine, 40);
                let name = match sources.len() {
                    1 => text::joined([&short, isa], " · "),
                    _ if one_engine => text::joined([name, isa], " · "),
                    _ => text::joined([name, &short, isa], " · "),
                };
                points.extend(rows.into_iter().map(|(row, ns, case)| Point {
                    row,
                    run,
                    case,
                    name: run.case_name(&row.key.case),
                    conditions: Conditions::of(&row.key),
                    contender: contenders.len(),
                    engine: name.clone(),
                    ns,
                }));
                contenders.push(Contender {
                    source,
                    engine,
                    isa,
                    name,
                });
            }
        }
        let own_verdicts = runs().filter_map(|run| run.verdicts.as_ref());
        Self {
            sources,
            contenders,
            variation: Variation::among(points.iter().map(|point| point.conditions)),
            points,
            comparison,
            verdicts: comparison.map_or_else(|| own_verdicts.collect(), |only| vec![only]),
        }
    }

    pub fn name(&self, contender: usize) -> &str {
        &self.contenders[contender].name
    }

    /// A canonical case as readers know it.
    pub fn case_name(&self, case: &str) -> String {
        let last = self.sources.last();
        last.map_or(case.to_owned(), |source| source.run.case_name(case))
    }

    /// The points that a mean may rest on.
    pub fn credible(&self) -> impl Iterator<Item = &Point<'a>> {
        self.points.iter().filter(|p| p.row.counts_in_means())
    }

    /// Whether verdicts are the whole answer, and stand beside no run of another kind.
    pub fn only_verdicts(&self) -> bool {
        self.comparison.is_some() || self.verdicts.len() == self.sources.len()
    }

    /// Whether the sources only compare logs, and were never meant to measure.
    pub fn only_logs(&self) -> bool {
        self.sources.iter().map(|source| &source.run).all(|run| {
            run.log_pair.is_some()
                || run
                    .replay
                    .as_ref()
                    .is_some_and(|replay| replay.cases.is_empty())
        })
    }

    /// Whether a source comes from this subcommand.
    pub fn ran(&self, kind: &str) -> bool {
        let mut runs = self.sources.iter().map(|source| &source.run);
        runs.any(|run| run.settings.kind == kind)
    }

    /// The first contender of each source: the one that its sentences are about.
    pub fn leads(&self, contender: usize) -> bool {
        contender == 0 || self.contenders[contender - 1].source != self.contenders[contender].source
    }

    /// Every row, timed or not, with its source.
    pub fn rows(&self) -> Vec<(&'a Source, &'a Row)> {
        let rows = |source: &'a Source| source.run.rows.iter().map(move |row| (source, row));
        self.sources.iter().flat_map(rows).collect()
    }

    /// Empty for the only source.
    pub fn source_name(&self, source: &'a Source) -> &'a str {
        text::when(self.sources.len() > 1, &source.name)
    }

    /// The case, and those of its conditions that differ within the report.
    pub fn describe(&self, point: &Point) -> String {
        point.name.clone() + &text::aside(&self.variation.varied(point.conditions))
    }
}

impl<'a> Point<'a> {
    /// The canonical case.
    pub fn text(&self) -> &'a str {
        &self.row.key.case
    }

    /// Sorts operations. Reorders go first: they are where engines differ most.
    pub fn interest(&self) -> (bool, Op) {
        (self.case.op != Op::Reorder, self.case.op)
    }

    pub fn gbps(&self) -> Estimate {
        Estimate::exact(self.row.bytes as f64).over(self.ns)
    }

    pub fn share(&self) -> Option<f64> {
        self.row.of_limit().map(|share| share.value)
    }

    pub fn working_set(&self) -> u64 {
        self.case.working_set()
    }

    /// Each level of cache, and how many bytes of it this many threads on neighbouring cores have.
    pub fn caches(&self) -> impl Iterator<Item = (u32, u64)> {
        let (host, threads) = (&self.run.host, self.conditions.threads);
        host.caches.iter().map(move |cache| {
            let reached = threads.saturating_mul(cache.instances);
            let instances = reached.div_ceil(host.cores.max(1)).min(cache.instances);
            (
                cache.level,
                cache.bytes.saturating_mul(instances.max(1) as u64),
            )
        })
    }

    /// The innermost level of cache that holds the working set.
    pub fn cache_level(&self) -> Option<u32> {
        let holding = self
            .caches()
            .find(|(_, bytes)| self.working_set() <= *bytes);
        holding.map(|(level, _)| level)
    }
}

type Timed<'a> = (&'a Row, Estimate, Case);

/// The timed rows by engine and, where an engine ran one case with several, instruction set.
fn by_contender(run: &Run) -> Vec<((&str, &str), Vec<Timed<'_>>)> {
    // A case of a later release's stays in the tables and out of the analysis.
    let timed = run
        .rows
        .iter()
        .filter_map(|row| Some((row, row.ns()?, row.key.case.parse().ok()?)));
    let timed: Vec<Timed> = timed.collect();
    let mut seen = HashSet::new();
    let keys = timed.iter().map(|&(row, ..)| &row.key);
    let repeated = keys.filter(|key| !seen.insert((&key.case, &key.engine, Conditions::of(key))));
    let several_isas: HashSet<_> = repeated.map(|key| &key.engine).collect();
    let mut groups = grouped(timed, |&(Row { key, .. }, ..)| {
        let isa = text::when(several_isas.contains(&key.engine), &key.isa);
        (key.engine.as_str(), isa)
    });
    groups.sort_by_cached_key(|((engine, _), _)| {
        let first = run.rows.iter().position(|row| row.key.engine == *engine);
        (
            !engines::is_users(engine),
            *engine != engines::BUILT_IN,
            first,
        )
    });
    groups
}
