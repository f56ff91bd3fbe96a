//! How the two sides take turns in one round.

use std::hint::black_box;
use std::time::Duration;

use fastrand::Rng;

use crate::measure::{Fixture, Pace, TimedPlan};

/// A short round has as many samples as fit this much timed work on each side, and at least one.
const ROUND: Duration = Duration::from_millis(2);

/// More would tell little that the round's first ones have not.
const MOST_SAMPLES: usize = 16;

/// A long turn has at least this many calls, unless they would take a case's whole time.
const LONG_TURN_CALLS: f64 = 64.0;

/// It also lasts at least this share of that time: 15 ms by default.
const LONG_TURN_SHARE: f64 = 1.0 / 60.0;

/// A short round runs below up to this many unused frames of the stack, each about this large.
const MOST_FRAMES: usize = 1024;
const FRAME_BYTES: usize = 256;

/// Base's plan and head's.
type Pair = [TimedPlan; 2];

/// Both sides make the same calls, so that their turns differ in the code alone.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pub pace: Pace,
    turns: usize,
    samples_per_turn: usize,
    long_turn_calls: u64,
    /// A call is long, and finds nothing of use in the caches, whoever ran before.
    is_long_call: bool,
}

impl Rounds {
    /// Goes by the slower side's quickest turn, which an interruption is unlikely to have met.
    pub fn new(pair: &Pair, has_workers: bool, turn: Duration, time_per_case: Duration) -> Self {
        let quickest = |side: &TimedPlan| side.samples.iter().copied().reduce(f64::min);
        let call_ns = pair.iter().filter_map(quickest).fold(1.0, f64::max);
        let calls = (turn.as_nanos() as f64 / call_ns).ceil() as u64;
        let fitting = (ROUND.as_nanos() as f64 / (calls as f64 * call_ns)) as usize;
        let samples = fitting.clamp(1, MOST_SAMPLES);
        let warm_ups = pair[0].pace.warm_ups.max(pair[1].pace.warm_ups);
        // Timed calls should outnumber the warm-ups. Workers, though, sleep after every sample.
        let wanted = if has_workers {
            1
        } else {
            (2 * u64::from(warm_ups)).div_ceil(calls)
        };
        let samples_per_turn = (wanted as usize).clamp(1, samples);
        // The calibrated pace also allows for flushing or unmapping between the calls.
        let calibrated = pair[0].pace.calls.max(pair[1].pace.calls);
        let elapsed_ns = call_ns.max(turn.as_nanos() as f64 / calibrated as f64);
        let fit = time_per_case.as_nanos() as f64 / elapsed_ns;
        let long_turn_calls = LONG_TURN_CALLS.clamp(fit * LONG_TURN_SHARE, fit);
        Self {
            long_turn_calls: long_turn_calls.ceil() as u64,
            pace: Pace { warm_ups, calls },
            turns: samples / samples_per_turn,
            samples_per_turn,
            // The timing loop asks for a second warm-up wherever the caches matter.
            is_long_call: fitting == 0 && warm_ups < 2,
        }
    }

    /// Head's time over base's, sample by sample; `None` if a side has failed.
    pub fn short(self, fixture: &mut Fixture, pair: &mut Pair, rng: &mut Rng) -> Option<Vec<f64>> {
        renew(fixture, pair, self.pace, rng);
        let earlier = pair[0].samples.len();
        below_frames(rng.usize(..MOST_FRAMES), &mut || {
            for (side, warms_up) in self.order(rng) {
                pair[side].pace.warm_ups = if warms_up { self.pace.warm_ups } else { 0 };
                fixture.take_turns(&mut pair[side..=side], 1, rng);
            }
        });
        let is_sound = pair.iter().all(|side| side.failure.is_none());
        let [base, head] = pair
            .each_ref()
            .map(|side| side.samples.iter().skip(earlier));
        is_sound.then(|| head.zip(base).map(|(head, base)| head / base).collect())
    }

    /// Whose each sample of a short round is, and whether warm-ups come before it.
    fn order(self, rng: &mut Rng) -> Vec<(usize, bool)> {
        let mut order = Vec::new();
        if self.is_long_call {
            // Pairs and their mirror images, after one warm-up: drift cancels, each side follows
            // itself as often as the other, and it takes half as long as a warm-up in each turn.
            let (one, other) = if rng.bool() { (0, 1) } else { (1, 0) };
            order.extend(
                [one, other, other, one]
                    .repeat(2)
                    .into_iter()
                    .map(|side| (side, false)),
            );
            order[0].1 = true;
        } else {
            for first in (0..self.turns).map(|_| rng.usize(..2)) {
                for side in [first, 1 - first] {
                    order.extend((0..self.samples_per_turn).map(|sample| (side, sample == 0)));
                }
            }
        }
        order
    }

    /// The mean time of a call in one long turn, for each side. The plans' own samples stay as they are.
    pub fn long(self, fixture: &mut Fixture, pair: &mut Pair, rng: &mut Rng) -> Option<[f64; 2]> {
        let calls = self.long_turn_calls;
        renew(fixture, pair, Pace { calls, ..self.pace }, rng);
        let earlier = pair.each_ref().map(|side| (side.samples.len(), side.usage));
        fixture.take_turns(pair, 1, rng);
        let [base, head] = [0, 1].map(|side| {
            let (plan, (samples, usage)) = (&mut pair[side], earlier[side]);
            (plan.pace, plan.usage) = (self.pace, usage);
            let mean = plan.samples.split_off(samples).pop();
            mean.filter(|_| plan.failure.is_none())
        });
        Some([base?, head?])
    }
}

/// Moves the buffers and makes new plans, so that no lucky placement lasts beyond a round.
fn renew(fixture: &mut Fixture, pair: &mut Pair, pace: Pace, rng: &mut Rng) {
    fixture.move_buffers(rng);
    // The order decides which side gets which address from the allocator.
    let first = rng.usize(..2);
    for side in [first, 1 - first] {
        pair[side].pace = pace;
        if let Err(failure) = fixture.replan(&mut pair[side]) {
            pair[side].failure = Some(failure);
        }
    }
}

/// Runs `work` further down the stack. At one address, the stack can collide in the first-level cache
/// with one side's tables and not with the other's, for a whole process.
#[inline(never)]
fn below_frames(frames: usize, work: &mut dyn FnMut()) {
    let unused = [0_u8; FRAME_BYTES];
    match frames {
        0 => work(),
        _ => below_frames(frames - 1, work),
    }
    black_box(&unused);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_frame_moves_the_work_down_the_stack() {
        let address = |frames| {
            let mut address = 0;
            below_frames(frames, &mut || {
                let local = 0_u8;
                address = std::ptr::from_ref(black_box(&local)).addr();
            });
            address
        };
        let moved = address(0) - address(MOST_FRAMES);
        assert!(
            (MOST_FRAMES * FRAME_BYTES..1 << 19).contains(&moved),
            "{moved}"
        );
    }
}
