//! A stored replay's cases, matched with their rows and added up.

use std::collections::HashMap;

use super::LB_COPY;
use crate::analysis::stats::distinct;
use crate::analysis::{Data, Point};
use crate::engines::BUILT_IN;
use crate::record::{Cache, Cost, Replay, ReplayCase, Site};

/// A measured total is given only if the cases that it lacks hold less than this of the logged time.
const MAX_UNMEASURED: f64 = 0.1;

/// A contender in a cache state.
pub(crate) type Way = (usize, Cache);

pub(crate) struct Totals<'a> {
    pub(crate) replay: &'a Replay,
    /// Empty if nothing was timed. The first is the one that cases are ranked by.
    pub(crate) ways: Vec<Way>,
    pub(crate) threads: usize,
    /// Empty if the file has no times.
    pub(crate) sites: Vec<Site>,
    /// Our kernels: through `lb.copy` if that was measured, and then by themselves.
    pub(crate) ours: Vec<Way>,
    points: HashMap<(&'a str, Way), &'a Point<'a>>,
}

impl<'a> Totals<'a> {
    /// `None` unless the source with this index is a replay that has something to show.
    pub(crate) fn of(data: &'a Data<'a>, source: usize) -> Option<Self> {
        let run = &data.sources[source].run;
        let own =
            (data.points.iter()).filter(|point| data.contenders[point.contender].source == source);
        let replay = run.replay.as_ref()?;
        let threads = own.clone().next().map(|point| point.conditions.threads);
        let threads = threads.or(replay.whole_ms.map(|_| replay.logged_threads.unwrap_or(1)))?;
        let points = own.filter(|point| point.conditions.threads == threads);
        let way = |point: &Point| (point.contender, point.conditions.cache);
        let mut ways = distinct(points.clone().map(way));
        let named_first = run.rows.first().map_or("", |row| &row.key.engine);
        ways.sort_by_key(|&(contender, cache)| {
            (
                data.contenders[contender].engine != named_first,
                contender,
                cache,
            )
        });
        let way_of = |engine| {
            ways.iter()
                .find(|way| data.contenders[way.0].engine == engine)
        };
        Some(Self {
            replay,
            sites: sites(replay),
            ours: [LB_COPY, BUILT_IN]
                .into_iter()
                .filter_map(way_of)
                .copied()
                .collect(),
            ways,
            threads,
            points: points
                .rev()
                .map(|point| ((point.row.key.case.as_str(), way(point)), point))
                .collect(),
        })
    }

    pub(crate) fn point(&self, case: &ReplayCase, way: Way) -> Option<&'a Point<'a>> {
        self.points.get(&(case.case.as_str(), way)).copied()
    }

    /// What the calls of `sites` take by themselves with [our kernels](Self::ours).
    pub(crate) fn our_ms(&self, sites: &[&Site]) -> Option<f64> {
        self.sum(sites, &self.ours, |point| Some(point.ns.value))
    }

    /// What they would take at the limit.
    pub(crate) fn limit_ms(&self, sites: &[&Site]) -> Option<f64> {
        self.sum(sites, &self.ways, |point| Some(point.row.limit_ns()?.value))
    }

    /// Each site counts with the first of `ways` that measured it.
    fn sum(&self, sites: &[&Site], ways: &[Way], ns: fn(&Point) -> Option<f64>) -> Option<f64> {
        let (mut total, mut logged, mut unmeasured) = (0.0, 0.0, 0.0);
        for Site { case, cost, .. } in sites {
            let timed = |&way| ns(self.points.get(&(case.as_deref()?, way))?);
            match ways.iter().find_map(timed) {
                Some(ns) => total += ns * cost.calls as f64 / 1e6,
                None => unmeasured += cost.ms,
            }
            logged += cost.ms;
        }
        (total > 0.0 && unmeasured <= MAX_UNMEASURED * logged).then_some(total)
    }

    /// The measured time of a case's [counted calls](ReplayCase::counted_calls).
    pub(crate) fn case_ms(&self, case: &ReplayCase, way: Way) -> Option<f64> {
        Some(self.point(case, way)?.ns.value * case.counted_calls() as f64 / 1e6)
    }

    /// The cases with counted calls that were timed this way.
    pub(crate) fn measured(&self, way: Way) -> impl Iterator<Item = &'a ReplayCase> {
        (self.replay.cases.iter())
            .filter(move |case| case.counted_calls() > 0 && self.point(case, way).is_some())
    }

    pub(crate) fn model(&self, way: Way) -> Cost {
        let cost = |case: &ReplayCase| {
            Some(Cost::of(
                case.counted_calls(),
                self.point(case, way)?.ns.value / 1e6,
            ))
        };
        self.measured(way).filter_map(cost).sum()
    }

    /// The first case, with its share of the measured time, if there are several.
    pub(crate) fn costliest(&self) -> Option<(&'a ReplayCase, f64)> {
        let way = *self.ways.first()?;
        let mut cases = self.measured(way);
        let (first, _) = cases.next().zip(cases.next())?;
        Some((first, self.case_ms(first, way)? / self.model(way).ms))
    }

    /// The logged time of layout changes, and of every primitive: in a steady pass, or else in all.
    pub(crate) fn logged_ms(&self) -> Option<(f64, f64)> {
        let replay = self.replay;
        let pass_ms = replay.passes.map(|passes| passes.pass_ms);
        let whole = replay.whole_ms.or(pass_ms).or(replay.logged_total_ms);
        // Runs of format 1 have only their cases' times.
        let layout = replay
            .layout_ms
            .unwrap_or_else(|| logged_total(replay.cases.iter()));
        Some((layout, whole.filter(|&ms| ms > 0.0)?))
    }

    /// The fraction of the layout changes' logged time whose cases were timed, if it is known.
    pub(crate) fn measured_share(&self) -> Option<f64> {
        let cases = self.replay.cases.iter();
        let timed =
            cases.filter(|case| self.ways.iter().any(|&way| self.point(case, way).is_some()));
        let in_cases = self
            .replay
            .logged_cases_ms
            .unwrap_or_else(|| logged_total(self.replay.cases.iter()));
        let share = (1.0 - self.replay.skipped_share?) * logged_total(timed) / in_cases;
        share.is_finite().then_some(share)
    }
}

fn logged_total<'a>(cases: impl Iterator<Item = &'a ReplayCase>) -> f64 {
    cases
        .filter_map(|case| case.logged)
        .fold(0.0, |ms, logged| ms + logged.total_ms)
}

/// A run that stored no sites has one for each case.
fn sites(replay: &Replay) -> Vec<Site> {
    if replay.whole_ms.is_some() {
        return replay.sites.clone();
    }
    let site = |case: &ReplayCase| {
        let all = Cost {
            calls: case.calls,
            ms: case.logged?.total_ms,
        };
        let cost = Some(case.steady.unwrap_or(all)).filter(|cost| cost.calls > 0)?;
        Some(Site {
            case: Some(case.case.clone()),
            cost,
            ..Site::default()
        })
    };
    replay.cases.iter().filter_map(site).collect()
}
