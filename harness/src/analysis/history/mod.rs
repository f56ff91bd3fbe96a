//! Steps and creeps along a range of commits, and which commit to measure next to find them.

#[cfg(test)]
mod tests;

use crate::analysis::stats::distinct;
use crate::record::{Commit, Estimate, History, Judged, Key, Verdict};

/// A range is first sampled in this many stretches.
const STRETCHES: usize = 8;

/// A commit that makes this share of what would be a creep is a step, although a small one.
const DOMINANT: f64 = 2.0 / 3.0;

/// A creep is placed in the shortest stretch that holds this share of it.
const MOST: f64 = 0.9;

/// Planning and first calls are judged coarsely, so they count as known only to within this factor.
const STARTUP_NOISE: f64 = 1.5;

/// One case over the commits.
pub struct Trend<'a> {
    pub key: Key,
    /// The commits at which it was timed, with their time over that of the first to run it.
    pub points: Vec<(&'a Commit, Estimate)>,
    /// Changes at one commit, or at one of a few that could not be told apart.
    pub steps: Vec<Change<'a>>,
    /// What the other commits add up to, if that is beyond the threshold.
    pub creep: Option<Change<'a>>,
    /// Where more commits should be measured.
    doubts: Vec<Change<'a>>,
}

/// How the time changed from one measured commit to a later one.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub from: &'a Commit,
    pub to: &'a Commit,
    pub ratio: Estimate,
}

impl Change<'_> {
    pub fn commits(&self) -> usize {
        self.to.position - self.from.position
    }

    fn size(&self) -> f64 {
        self.ratio.value.ln()
    }

    fn per_commit(&self) -> f64 {
        self.size() / self.commits() as f64
    }

    /// Whether it is beyond `limit`, a logarithm, and clear of the noise.
    fn exceeds(&self, limit: f64) -> bool {
        self.size().abs() > limit && self.wholly_exceeds(0.0)
    }

    /// Whether its whole interval is beyond `limit`, as the gate demands. Two commits are timed
    /// in different processes, which alone can set them a few percent apart.
    fn wholly_exceeds(&self, limit: f64) -> bool {
        let both_ways = [self.ratio, Estimate::exact(1.0).over(self.ratio)];
        (both_ways.iter()).any(|ratio| ratio.is_slower(100.0 * limit.exp_m1()))
    }
}

pub fn trends(history: &History) -> Vec<Trend<'_>> {
    let cases = history.commits.iter().flat_map(|commit| &commit.cases);
    let timed = cases.filter(|case| case.ratio.is_some());
    let keys = distinct(timed.map(|case| case.key.without_isa()));
    Vec::from_iter(keys.into_iter().map(|key| Trend::new(history, key)))
}

/// The position of the commit that would tell most; `None` once nothing is in doubt.
pub fn next_position(history: &History) -> Option<usize> {
    if history.commits.last()?.position < history.last {
        return Some(history.last);
    }
    let spacing = history.last.div_ceil(STRETCHES);
    let sample = widest_untried(history, 0, history.last).filter(|(from, to)| to - from > spacing);
    let (from, to) = sample.or_else(|| {
        let mut doubts = Vec::from_iter(trends(history).into_iter().flat_map(|trend| trend.doubts));
        doubts.sort_by(|a, b| b.size().abs().total_cmp(&a.size().abs()));
        let untried = |gap: &Change| widest_untried(history, gap.from.position, gap.to.position);
        let mut starts = late_starts(history).into_iter();
        let start = starts.find_map(|(before, first, _)| widest_untried(history, before, first));
        start.or_else(|| doubts.iter().find_map(untried))
    })?;
    Some(from.midpoint(to))
}

/// For each case that the range's first commit declines or gets wrong: the position of the first
/// commit known to run it, after that of the last before it known not to.
pub fn late_starts(history: &History) -> Vec<(usize, usize, Key)> {
    let (mut starts, mut before) = (Vec::<(usize, usize, Key)>::new(), 0);
    for commit in history.commits.iter().filter(|it| it.error.is_none()) {
        for case in &commit.cases {
            let key = case.key.without_isa();
            if case.verdict == Verdict::BaseFailed && starts.iter().all(|start| start.2 != key) {
                starts.push((before, commit.position, key));
            }
        }
        before = commit.position;
    }
    starts
}

/// Within these positions, the two neighbouring tried commits with the most untried ones between.
fn widest_untried(history: &History, first: usize, last: usize) -> Option<(usize, usize)> {
    let neighbours = history.commits.windows(2);
    let gaps = neighbours.map(|pair| (pair[0].position, pair[1].position));
    gaps.filter(|&(from, to)| first <= from && to <= last && to - from > 1)
        .max_by_key(|(from, to)| to - from)
}

impl<'a> Trend<'a> {
    fn new(history: &'a History, key: Key) -> Self {
        let start = late_starts(history).into_iter().find(|it| it.2 == key);
        let first = start.map_or(0, |start| start.1);
        let ratio = |case: &Judged| {
            let noise = if case.by_startup { STARTUP_NOISE } else { 1.0 };
            let Estimate { value, low, high } = case.ratio?;
            let (low, high) = (low / noise, high * noise);
            Some(Estimate { value, low, high })
        };
        let point = |commit: &'a Commit| {
            let case = (commit.cases.iter()).find(|case| case.key.without_isa() == key);
            let first = (commit.position == first).then_some(Estimate::exact(1.0));
            Some((commit, first.or_else(|| ratio(case?))?))
        };
        let points = Vec::from_iter(history.commits.iter().filter_map(point));
        let gaps = Vec::from_iter(points.windows(2).map(|pair| Change {
            from: pair[0].0,
            to: pair[1].0,
            ratio: pair[1].1.over(pair[0].1),
        }));
        let limit = (history.threshold_percent / 100.0).ln_1p();
        let (mut steps, mut rest) = (Vec::new(), Vec::new());
        for (index, gap) in gaps.iter().enumerate() {
            let is_step = gap.wholly_exceeds(limit) && !is_gradual(&gaps, index, limit);
            if is_step { &mut steps } else { &mut rest }.push(*gap);
        }
        let mut doubts = steps.clone();

        let total = points.last().map_or(Estimate::exact(1.0), |last| last.1);
        let remainder = steps.iter().fold(total, |left, step| left.over(step.ratio));
        let mut creep = shortest_stretch(&rest, remainder).filter(|creep| creep.exceeds(limit));
        // Evenly spaced steps look like a creep, until one stretch is followed down to a commit.
        let slope = |gap: &Change| gap.per_commit() / remainder.value.ln();
        let steepest = rest.iter().max_by(|a, b| slope(a).total_cmp(&slope(b)));
        if let Some((&steepest, whole)) = steepest.zip(creep) {
            doubts.push(steepest);
            if steepest.size() / whole.size() > DOMINANT {
                steps.push(steepest);
                creep = None;
            }
        }
        Self {
            key,
            points,
            steps,
            creep,
            doubts,
        }
    }
}

/// Whether the slope on both sides of a gap accounts for it, leaving no room for a step.
fn is_gradual(gaps: &[Change], index: usize, limit: f64) -> bool {
    let gap = gaps[index];
    let neighbours = [index.wrapping_sub(1), index + 1].map(|index| gaps.get(index));
    let slopes = (neighbours.iter().flatten()).map(|next| next.per_commit() * gap.size().signum());
    slopes.reduce(f64::min).is_some_and(|slope| {
        let unexplained = gap.size().abs() - slope * gap.commits() as f64;
        gap.commits() > 1 && slope < limit && unexplained < limit
    })
}

/// The change `ratio`, placed among the `gaps` that add up to it.
fn shortest_stretch<'a>(gaps: &[Change<'a>], ratio: Estimate) -> Option<Change<'a>> {
    let starting_at = |first: usize| {
        let mut share = 0.0;
        let last = gaps[first..].iter().find(|gap| {
            share += gap.size() / ratio.value.ln();
            share >= MOST
        })?;
        let (from, to) = (gaps[first].from, last.to);
        Some(Change { from, to, ratio })
    };
    (0..gaps.len())
        .filter_map(starting_at)
        .min_by_key(Change::commits)
}
