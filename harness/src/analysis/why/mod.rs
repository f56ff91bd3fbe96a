//! Why a case is slow: what each variant gained, which causes that shows, and what is left.

#[cfg(test)]
pub(crate) mod tests;

use std::fmt;

use serde::Serialize;

use super::stats::{greatest, least, paired_ratio};
use crate::cases::{Case, Change};
use crate::record::{Estimate, Pages, Row, Run};

/// A smaller gain can come from where the buffers happen to lie.
pub const LEAST_GAIN: f64 = 1.1;
/// The whole interval of a gain must lie above this many percent.
const NOISE_PERCENT: f64 = 5.0;
/// An interval that reaches this far does not rule a cause out.
const LARGE_GAIN: f64 = 1.3;
/// The range of fewer rounds than this says nothing about the noise.
const FEWEST_ROUNDS: usize = 3;
/// From this share of the limit on, there is no gap to explain.
const AT_THE_LIMIT: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Stride,
    Tail,
    Alignment,
    /// Where the buffers start.
    Offset,
    Pages,
    Memory,
    Overhead,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A variant and its row.
#[derive(Clone)]
pub struct Experiment<'a> {
    pub change: Change,
    pub case: Case,
    pub row: &'a Row,
    /// For each round, what the given case would take at this variant's pace. Empty if not timed.
    times: Vec<f64>,
}

/// What the experiments say about one cause.
pub struct Suspect<'a> {
    pub cause: Cause,
    /// How much faster the case is without it. `None` if no variant was timed.
    pub gain: Option<Estimate>,
    /// The variants that remove it, the fastest first. Empty if the case has nothing to remove.
    pub experiments: Vec<Experiment<'a>>,
    pub caveat: Option<Caveat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Caveat {
    /// Whole vectors also align rows, and the engine takes no view that would align them alone.
    TailOrAlignment,
    /// The case was measured on huge pages or aligned buffers, and the gain is what others would lose.
    AlreadyAvoided,
    NoHugePages,
}

pub struct Diagnosis<'a> {
    pub given: Experiment<'a>,
    pub experiments: Vec<Experiment<'a>>,
    /// What a call takes when it has next to nothing to do.
    pub fixed_ns: Option<Estimate>,
    /// All seven, the largest gain first.
    pub suspects: Vec<Suspect<'a>>,
}

impl Experiment<'_> {
    pub fn is_timed(&self) -> bool {
        self.times.len() >= FEWEST_ROUNDS
    }

    /// How much faster than `other` this is, for the same work.
    pub fn gain_over(&self, other: &Self) -> Option<Estimate> {
        paired_ratio(&other.times, &self.times).filter(|_| self.is_timed() && other.is_timed())
    }
}

impl Suspect<'_> {
    pub fn is_found(&self) -> bool {
        is_clear(self.gain)
    }

    /// Whether it was tried, and neither found nor ruled out.
    pub fn is_open(&self) -> bool {
        let may_be_large = self.gain.is_none_or(|gain| gain.high > LARGE_GAIN);
        may_be_large && !self.is_found() && !self.experiments.is_empty()
    }
}

pub fn is_clear(gain: Option<Estimate>) -> bool {
    gain.is_some_and(|gain| gain.value >= LEAST_GAIN && gain.is_slower(NOISE_PERCENT))
}

impl<'a> Diagnosis<'a> {
    /// `None` unless `run` is one of `why` whose case was timed.
    pub fn of(run: &'a Run) -> Option<Self> {
        let experiments = run.variants.iter().filter_map(|variant| {
            let row = run
                .rows
                .iter()
                .find(|row| row.key.without_isa() == variant.key)?;
            let times = row
                .timing
                .iter()
                .flat_map(|timing| timing.samples_ns.clone());
            Some(Experiment {
                change: variant.change,
                case: row.key.case.parse().ok()?,
                row,
                times: times.collect(),
            })
        });
        let mut experiments = Vec::from_iter(experiments);
        let is_given = |it: &Experiment| it.change == Change::Given && it.row.timing.is_some();
        let given = experiments.remove(experiments.iter().position(is_given)?);
        let tiny = experiments.iter().filter(|it| it.change == Change::Tiny);
        let fixed_ns = least(tiny.filter_map(|it| it.row.ns()), |ns| ns.value);
        for experiment in &mut experiments {
            // A variant of another size would otherwise gain or lose by its fixed cost alone.
            let fixed = match experiment.change {
                Change::Batched => 0.0,
                _ => fixed_ns.map_or(0.0, |fixed| fixed.low),
            };
            let scale = given.case.work() / experiment.case.work();
            for time in &mut experiment.times {
                *time = time.min(fixed) + (*time - fixed).max(0.0) * scale;
            }
        }
        let mut diagnosis = Self {
            given,
            experiments,
            fixed_ns,
            suspects: Vec::new(),
        };
        diagnosis.suspects = diagnosis.judge();
        Some(diagnosis)
    }

    pub fn causes(&self) -> impl Iterator<Item = &Suspect<'a>> {
        self.suspects.iter().filter(|suspect| suspect.is_found())
    }

    /// How much faster the limit's loop is in cache, for the same bytes.
    pub fn limit_gain_in_cache(&self) -> Option<f64> {
        let small = self.fastest(&[Change::InCache])?;
        Some(small.row.limit_gbps()?.value / self.given.row.limit_gbps()?.value)
    }

    pub fn has_gap(&self) -> bool {
        (self.given.row.of_limit()).is_some_and(|share| share.value < AT_THE_LIMIT)
    }

    /// The share of the time above the limit that would remain without the causes found. The
    /// changes of shape were timed together; the other gains are taken to multiply.
    pub fn unexplained(&self) -> Option<f64> {
        let (time, limit) = (self.given.row.ns()?.value, self.given.row.limit_ns()?.value);
        let reshaped = self.best_shape().gain_over(&self.given);
        let mut left = time / reshaped.map_or(1.0, |gain| gain.value);
        let mut saved = 0.0;
        for Suspect {
            cause,
            gain,
            caveat,
            ..
        } in self.causes()
        {
            let gain = gain.map_or(1.0, |gain| gain.value);
            match cause {
                Cause::Pages | Cause::Offset if caveat.is_none() => left /= gain,
                // What memory costs the limit too is no part of the gap.
                Cause::Memory => left /= (gain / self.limit_gain_in_cache()?.max(1.0)).max(1.0),
                Cause::Overhead => saved = time - time / gain,
                _ => {}
            }
        }
        (self.has_gap()).then(|| ((left - saved - limit) / (time - limit)).clamp(0.0, 1.0))
    }

    fn judge(&self) -> Vec<Suspect<'a>> {
        use Change::*;
        let stride = self.suspect(Cause::Stride, &[OddPitches, OddExtents], &self.given);
        let mut alignment = self.suspect(Cause::Alignment, &[AlignedRows], &self.given);
        // Whole vectors align the rows too, so the tail has only the gain beyond that.
        let aligned = alignment
            .experiments
            .first()
            .filter(|_| alignment.is_found());
        let mut tail = self.suspect(Cause::Tail, &[WholeVectors], aligned.unwrap_or(&self.given));
        if tail.is_found() && alignment.gain.is_none() && !alignment.experiments.is_empty() {
            tail.caveat = Some(Caveat::TailOrAlignment);
            (alignment.gain, alignment.caveat) = (tail.gain, tail.caveat);
            alignment.experiments.insert(0, tail.experiments[0].clone());
        }
        let memory = self.suspect(Cause::Memory, &[InCache], self.best_shape());
        let mut suspects = vec![
            stride,
            tail,
            alignment,
            self.offset(),
            self.pages(),
            memory,
            self.overhead(),
        ];
        let gain = |it: &Suspect| it.gain.map_or(0.0, |gain| gain.value);
        suspects
            .sort_by(|a, b| (b.is_found().cmp(&a.is_found())).then(gain(b).total_cmp(&gain(a))));
        suspects
    }

    fn suspect(&self, cause: Cause, changes: &[Change], against: &Experiment) -> Suspect<'a> {
        let of_cause = self
            .experiments
            .iter()
            .filter(|it| changes.contains(&it.change));
        let mut experiments = Vec::from_iter(of_cause.cloned());
        experiments.sort_by(|a, b| self.gain_of(b).total_cmp(&self.gain_of(a)));
        let gain = experiments.first().and_then(|best| best.gain_over(against));
        Suspect {
            cause,
            gain,
            experiments,
            caveat: None,
        }
    }

    fn offset(&self) -> Suspect<'a> {
        let mut offset = self.suspect(Cause::Offset, &[Change::OtherOffset], &self.given);
        if let Some(other) = offset
            .experiments
            .first()
            .filter(|_| self.given.row.key.offsets.are_zero())
        {
            (offset.gain, offset.caveat) =
                (self.given.gain_over(other), Some(Caveat::AlreadyAvoided));
        }
        offset
    }

    fn pages(&self) -> Suspect<'a> {
        let mut pages = self.suspect(Cause::Pages, &[Change::OtherPages], &self.given);
        let Some(other) = pages.experiments.first().filter(|other| other.is_timed()) else {
            return pages;
        };
        let has_huge = self.given.row.key.pages == Pages::Huge;
        let huge = if has_huge { &self.given } else { other };
        if huge.row.evidence.huge_share.is_none_or(|share| share < 0.5) {
            (pages.gain, pages.caveat) = (None, Some(Caveat::NoHugePages));
        } else if has_huge && !pages.is_found() {
            (pages.gain, pages.caveat) = (huge.gain_over(other), Some(Caveat::AlreadyAvoided));
        }
        pages
    }

    /// The greater of what the fixed cost and the threads take.
    fn overhead(&self) -> Suspect<'a> {
        let changes = [Change::Batched, Change::OneThread];
        let mut overhead = self.suspect(Cause::Overhead, &changes, &self.given);
        let Some(fixed) = self.fixed_ns.filter(|_| self.given.is_timed()) else {
            return overhead;
        };
        // Moving the bytes takes at least the limit's time, whatever the subtraction leaves.
        let limit = self.given.row.limit_ns().map_or(0.0, |limit| limit.value);
        let rest = |&time: &f64| (time - fixed.low).max(limit.min(time)).max(time / 100.0);
        let rests = Vec::from_iter(self.given.times.iter().map(rest));
        let alone = self
            .fastest(&[Change::OneThread])
            .and_then(|it| it.gain_over(&self.given));
        let gains = [paired_ratio(&self.given.times, &rests), alone];
        overhead.gain = greatest(gains.into_iter().flatten(), |gain| gain.low);
        overhead
    }

    /// The case without the suspects in its shape, unless that gains nothing.
    fn best_shape(&self) -> &Experiment<'a> {
        use Change::*;
        let best = self.fastest(&[OddPitches, OddExtents, AlignedRows, WholeVectors, Regular]);
        best.filter(|best| is_clear(best.gain_over(&self.given)))
            .unwrap_or(&self.given)
    }

    fn fastest(&self, changes: &[Change]) -> Option<&Experiment<'a>> {
        let timed = self.experiments.iter().filter(|it| it.is_timed());
        greatest(timed.filter(|it| changes.contains(&it.change)), |it| {
            self.gain_of(it)
        })
    }

    fn gain_of(&self, experiment: &Experiment) -> f64 {
        experiment
            .gain_over(&self.given)
            .map_or(0.0, |gain| gain.value)
    }
}
