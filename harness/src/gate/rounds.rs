//! How the two sides take turns in one round.

use std::time::Duration;

use fastrand::Rng;

use crate::measure::{Fixture, Pace, TimedPlan};
use crate::record::median;

/// A round has as many pairs as fit this much timed work on each side, and at least one.
const ROUND: Duration = Duration::from_millis(1);

const MOST_PAIRS: usize = 15;

/// Base's plan and head's.
type Pair = [TimedPlan; 2];

/// Both sides make the same calls, so that their turns differ in the code alone.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pub pace: Pace,
    pairs: usize,
    /// A call is long, and finds nothing of use in the caches, whoever ran before.
    is_long_call: bool,
}

impl Rounds {
    /// Goes by the slower side's quickest turn, which an interruption is unlikely to have met.
    pub fn new(pair: &Pair, turn: Duration) -> Self {
        let quickest = |side: &TimedPlan| side.samples.iter().copied().reduce(f64::min);
        let call_ns = pair.iter().filter_map(quickest).fold(1.0, f64::max);
        let calls = (turn.as_nanos() as f64 / call_ns).ceil() as u64;
        let pairs = ROUND.as_nanos() as f64 / (calls as f64 * call_ns);
        let warm_ups = pair[0].pace.warm_ups.max(pair[1].pace.warm_ups);
        Self {
            pace: Pace { warm_ups, calls },
            pairs: (pairs as usize).clamp(1, MOST_PAIRS),
            // The timing loop asks for a second warm-up wherever the caches matter.
            is_long_call: pairs < 1.0 && warm_ups < 2,
        }
    }

    /// Head's time over base's, on new plans and offsets; `None` if a side has failed.
    pub fn run(self, fixture: &mut Fixture, pair: &mut Pair, rng: &mut Rng) -> Option<f64> {
        fixture.move_buffers(rng);
        // The order decides which side gets which address from the allocator.
        let first = rng.usize(..2);
        for side in [first, 1 - first] {
            pair[side].pace = self.pace;
            if let Err(failure) = fixture.replan(&mut pair[side]) {
                pair[side].failure = Some(failure);
            }
        }
        let earlier = pair[0].samples.len();
        if self.is_long_call {
            // A pair and its mirror image, after one warm-up: drift cancels, each side follows
            // itself once and the other once, and it takes half as long as a warm-up in each turn.
            let outer = rng.usize(..2);
            pair[1 - outer].pace.warm_ups = 0;
            for side in [outer, 1 - outer, 1 - outer, outer] {
                fixture.take_turns(&mut pair[side..=side], 1, rng);
                pair[side].pace.warm_ups = 0;
            }
        } else {
            fixture.take_turns(pair, self.pairs, rng);
        }
        if pair.iter().any(|side| side.failure.is_some()) {
            return None;
        }
        let [base, head] = pair.each_ref().map(|side| &side.samples[earlier..]);
        // The median of logarithms, so that swapping the sides inverts the result exactly.
        let logarithms = head.iter().zip(base).map(|(head, base)| (head / base).ln());
        median(&Vec::from_iter(logarithms)).map(f64::exp)
    }
}
