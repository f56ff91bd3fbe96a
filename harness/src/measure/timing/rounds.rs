//! How contenders take turns in a round, and when the rounds end. Commands differ in these values.

use std::time::Duration;

use super::Clock;

/// The turns of one round.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Order {
    /// Of each contender.
    pub turns: usize,
    /// Only the first of a turn's samples follows warm-ups.
    pub samples_per_turn: usize,
    /// Each order but the first, which is random, reverses the one before. Steady drift then cancels.
    pub is_mirrored: bool,
}

impl Order {
    /// One sample of each contender, in random order.
    pub const ONCE: Self = Self::of(1, 1);

    /// A B B A, twice.
    pub const MIRRORED: Self = Self {
        is_mirrored: true,
        ..Self::of(4, 1)
    };

    /// At most `samples` of each contender.
    pub const fn of(samples: usize, samples_per_turn: usize) -> Self {
        Self {
            turns: samples / samples_per_turn,
            samples_per_turn,
            is_mirrored: false,
        }
    }
}

/// How much another round is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    /// Until the time and the least rounds are spent.
    Time,
    /// Until twice the time is.
    Doubt,
    /// Whatever the clock says.
    Owed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub time: Duration,
    pub least_rounds: u32,
    /// No round starts that would end later than this after the first began, unless it is owed.
    pub deadline: Duration,
}

impl Limits {
    pub fn of(time: Duration) -> Self {
        Self {
            time,
            least_rounds: 1,
            deadline: Duration::MAX,
        }
    }

    /// Runs a round, and more as they are needed. `round` gets the share of the work that is done.
    pub fn run_rounds(self, clock: &dyn Clock, mut round: impl FnMut(f64) -> Need) {
        let (start, mut done) = (clock.now(), 0.0);
        for rounds in 1.. {
            let (need, elapsed) = (round(done), clock.now() - start);
            let time = self.time * if need == Need::Doubt { 2 } else { 1 };
            done = (elapsed.div_duration_f64(time)).min(rounds as f64 / self.least_rounds as f64);
            let is_spent = done >= 1.0 || elapsed + elapsed / rounds > self.deadline;
            if need == Need::Nothing || (is_spent && need != Need::Owed) {
                return;
            }
        }
    }
}
