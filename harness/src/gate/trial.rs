//! What the rounds of one case show so far, and whether it needs more.
//!
//! Short rounds judge the median call. They cannot see a rare stall, so long rounds judge the total
//! time of many calls in a row. Those are noisier and cost more, so a case gets few of them unless
//! head keeps losing.

use std::time::Duration;

use super::interval::Ratios;
use crate::measure::Clock;
use crate::record::{Estimate, Verdict};
use crate::units;

/// Long turns drift apart by a few percent, so total time is held to no lower threshold than this.
pub(super) const LEAST_TOTAL_PERCENT: f64 = 5.0;

/// The share of a case's risk that goes to its total time.
const TOTAL_RISK: f64 = 0.2;

/// Short rounds must tell small changes as well as large ones; a stall loses nearly every long round.
const SHORT_STAKES: [f64; 4] = [0.98, 0.6, 0.3, 0.12];
const LONG_STAKES: [f64; 1] = [0.95];

/// Long rounds in which head does not stall suffice once there are this many, or they took this long.
const STEADY_ROUNDS: usize = 3;
const STEADY_TIME: Duration = Duration::from_millis(100);

/// Otherwise it takes this many, since an interruption of base can hide a stall of head.
const UNSTEADY_ROUNDS: usize = 7;

/// What a case's rounds are to find out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub threshold_percent: f64,
    /// Go on after a verdict, until the interval reaches no further than this from the estimate.
    pub precision_percent: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Round {
    Short,
    Long,
}

/// What one round measured.
pub(super) struct Measured {
    /// Head's times over base's.
    pub ratios: Vec<f64>,
    /// Head's mean call took far longer than its median one, by its own doing or the machine's.
    pub has_stalled: bool,
}

#[derive(Debug)]
pub(super) struct Trial {
    short: Ratios,
    long: Ratios,
    /// The durations of the long rounds in which head did not stall.
    steady: Vec<Duration>,
    goal: Goal,
    /// When this visit ends.
    pub deadline: Duration,
    /// The gate's time is up, but for cases that look slower.
    pub is_in_overtime: bool,
    /// The case cannot be timed on both sides.
    pub is_abandoned: bool,
}

impl Trial {
    pub fn new(goal: Goal, risk: f64) -> Self {
        Self {
            short: Ratios::new(risk * (1.0 - TOTAL_RISK), &SHORT_STAKES),
            long: Ratios::new(risk * TOTAL_RISK, &LONG_STAKES),
            steady: Vec::new(),
            goal,
            deadline: Duration::ZERO,
            is_in_overtime: false,
            is_abandoned: false,
        }
    }

    /// Adds rounds until the case is clear or this visit's time is up. `run` gives `None` to stop.
    pub fn add_rounds(
        &mut self,
        clock: &impl Clock,
        mut run: impl FnMut(Round) -> Option<Measured>,
    ) {
        loop {
            let start = clock.now();
            let Some(round) = self.next_round(start < self.deadline) else {
                return;
            };
            let Some(Measured {
                ratios,
                has_stalled,
            }) = run(round)
            else {
                return;
            };
            match round {
                Round::Short => self.short.push(ratios),
                Round::Long => {
                    self.long.push(ratios);
                    self.steady
                        .extend((!has_stalled).then(|| clock.now() - start));
                }
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.next_round(true).is_some()
    }

    /// A slow case must not stay undecided merely because few of its rounds fit the time, so some
    /// are owed whatever the clock says.
    fn next_round(&self, has_time: bool) -> Option<Round> {
        let (short, long) = (&self.short, &self.long);
        let is_total_owed = !self.has_least_long_rounds() || self.long_losses() == long.len();
        if self.is_abandoned {
            None
        } else if short.estimate().is_none() {
            Some(Round::Short)
        } else if self.is_total_in_doubt() && (has_time || is_total_owed) {
            Some(Round::Long)
        } else {
            let is_allowed = has_time || short.len() < 2 * short.fewest();
            (is_allowed && self.is_median_in_doubt()).then_some(Round::Short)
        }
    }

    fn is_median_in_doubt(&self) -> bool {
        let Some(ratio) = self.short.estimate().filter(|_| !self.is_total_slower()) else {
            return false;
        };
        let threshold = self.goal.threshold_percent / 100.0;
        let reach = 100.0 * ((ratio.high / ratio.low).sqrt() - 1.0);
        match self.median_verdict() {
            Verdict::Undecided => !self.is_in_overtime || ratio.value > 1.0 + threshold / 2.0,
            _ if self.is_in_overtime => false,
            // No slowdown, but perhaps a gain that a few more rounds would show.
            Verdict::Unchanged if ratio.value < 1.0 - threshold => true,
            _ => (self.goal.precision_percent).is_some_and(|precision| reach > precision),
        }
    }

    fn is_total_in_doubt(&self) -> bool {
        let keeps_losing = 3 * self.long_losses() >= 2 * self.long.len();
        let is_slower = self.median_verdict() == Verdict::Slower || self.is_total_slower();
        !is_slower && (keeps_losing || !self.has_least_long_rounds())
    }

    fn has_least_long_rounds(&self) -> bool {
        self.steady.len() >= STEADY_ROUNDS
            || self.steady.iter().sum::<Duration>() >= STEADY_TIME
            || self.long.len() >= UNSTEADY_ROUNDS
    }

    fn long_losses(&self) -> usize {
        self.long.count_above(self.total_limit())
    }

    fn total_limit(&self) -> f64 {
        1.0 + self.goal.threshold_percent.max(LEAST_TOTAL_PERCENT) / 100.0
    }

    pub fn is_total_slower(&self) -> bool {
        (self.long.estimate()).is_some_and(|ratio| ratio.low > self.total_limit())
    }

    fn median_verdict(&self) -> Verdict {
        let judge = |ratio| Verdict::of_ratio(ratio, self.goal.threshold_percent);
        self.short.estimate().map_or(Verdict::Undecided, judge)
    }

    pub fn verdict(&self) -> Verdict {
        if self.is_total_slower() {
            Verdict::Slower
        } else if self.is_total_in_doubt() {
            Verdict::Undecided
        } else {
            self.median_verdict()
        }
    }

    /// The ratio that the verdict rests on.
    pub fn ratio(&self) -> Option<Estimate> {
        match self.is_total_slower() {
            true => self.long.estimate(),
            false => self.short.estimate(),
        }
    }

    /// What the ratio does not tell.
    pub fn note(&self) -> String {
        let rounds = units::count(self.short.len(), "round");
        match self.short.estimate() {
            Some(median) if self.is_total_slower() => {
                format!("total time; median call {}", units::change(median.value))
            }
            _ if self.is_total_in_doubt() => format!(
                "{rounds}; slower in total time in {} of {} long ones",
                self.long_losses(),
                self.long.len()
            ),
            _ => rounds,
        }
    }
}
