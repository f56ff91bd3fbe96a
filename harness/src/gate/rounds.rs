//! How the two sides take turns in one round.

use std::hint::black_box;
use std::time::Duration;

use fastrand::Rng;

use super::trial::{LEAST_TOTAL_PERCENT, Measured, Round};
use crate::measure::{Fixture, Order, Pace, TimedPlan};
use crate::record::median;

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

/// Most cases are clear within this many rounds, so these have half as many samples.
const BRIEF_ROUNDS: usize = 24;

/// The median of fewer samples would not ignore an interruption.
const LEAST_SAMPLES: usize = 3;

/// Head's output is checked after this many calls in a row on one plan.
const CHECKED_CALLS: usize = 32;

/// Base's plan and head's.
type Pair = [TimedPlan; 2];

/// Both sides make the same calls, so that their turns differ in the code alone.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pace: Pace,
    order: Order,
    long_turn_calls: u64,
    /// A single call outlasts [`ROUND`].
    is_long_call: bool,
    count: usize,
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
        // The timing loop asks for a second warm-up wherever the caches matter. A long call without
        // one finds nothing of use in them, whoever ran before, so the plan's first call will do.
        let (order, warm_ups) = match fitting == 0 && warm_ups < 2 {
            true => (Order::MIRRORED, 0),
            false => (Order::of(samples, samples_per_turn), warm_ups),
        };
        Self {
            pace: Pace { warm_ups, calls },
            order,
            long_turn_calls: long_turn_calls.ceil() as u64,
            is_long_call: fitting == 0,
            count: 0,
        }
    }

    /// Moves the buffers and makes new plans, so that no lucky placement lasts beyond a round, and
    /// times the round. `None` if a side has failed.
    pub fn run(
        &mut self,
        round: Round,
        fixture: &mut Fixture,
        pair: &mut Pair,
        rng: &mut Rng,
    ) -> Option<Measured> {
        let mut measured = Measured::default();
        fixture.move_buffers(rng);
        // The order decides which side gets which address from the allocator.
        let first = rng.usize(..2);
        for side in [first, 1 - first] {
            match fixture.replan(&mut pair[side]) {
                Ok(ns) => measured.planning[side] = ns,
                Err(failure) => pair[side].failure = Some(failure),
            }
        }
        let (mut pace, mut order) = (self.pace, self.order);
        if round == Round::Long {
            (pace.calls, order) = (self.long_turn_calls, Order::ONCE);
        } else if self.count < BRIEF_ROUNDS {
            let least = LEAST_SAMPLES.div_ceil(order.samples_per_turn);
            order.turns = (order.turns / 2).max(least).min(order.turns);
        }
        // Where a side has one turn of long calls, its first call serves as one of the warm-ups.
        let mut groups = vec![0..=1];
        if self.is_long_call && pace.warm_ups > 0 {
            (groups, pace.warm_ups) = (vec![0..=0, 1..=1], pace.warm_ups - 1);
            rng.shuffle(&mut groups);
        }
        for sides in groups {
            let plans = &mut pair[sides.clone()];
            let first_calls = time(fixture, plans, (Pace::ONE_CALL, Order::ONCE), false, rng);
            let samples = time(fixture, plans, (pace, order), round == Round::Short, rng);
            for (side, (first_call, samples)) in sides.zip(first_calls.into_iter().zip(samples)) {
                measured.first_call[side] = first_call.iter().sum();
                measured.samples[side] = samples;
                pair[side].pace = self.pace;
            }
        }
        self.count += 1;
        measured.shows_no_stall = self.check(fixture, pair);
        (pair.iter().all(|side| side.failure.is_none())).then_some(measured)
    }

    /// Checks follow rounds 1, 3, 9 and so on. A case has more than three rounds, and so at least 64
    /// checked calls, which a fault in one call of 20 escapes under 4 times in 100.
    ///
    /// Long calls are checked in one turn after round 1, and again after rounds 81, 6561 and so on.
    /// The result tells that head's mean call in such a turn was within the allowance of base's median
    /// one. The opposite proves nothing, since base makes too few calls to show a stall of its own.
    fn check(&self, fixture: &mut Fixture, [base, head]: &mut Pair) -> bool {
        let factor: usize = if self.is_long_call { 81 } else { 3 };
        if factor.pow(self.count.ilog(factor)) != self.count {
            return false;
        }
        if !self.is_long_call {
            fixture.recheck(head, CHECKED_CALLS, None);
            return false;
        }
        let calls = (2 * CHECKED_CALLS).max(self.long_turn_calls as usize);
        let [base, head] = fixture.recheck(head, calls, Some(base));
        let mean = head.iter().sum::<f64>() / head.len() as f64;
        median(&base).is_some_and(|base| mean <= base * (1.0 + LEAST_TOTAL_PERCENT / 100.0))
    }
}

/// Gives each plan's new samples, which stay in the plan only if they are to be kept.
fn time(
    fixture: &mut Fixture,
    plans: &mut [TimedPlan],
    (pace, order): (Pace, Order),
    is_kept: bool,
    rng: &mut Rng,
) -> Vec<Vec<f64>> {
    let earlier = Vec::from_iter(plans.iter().map(|plan| (plan.samples.len(), plan.usage)));
    plans.iter_mut().for_each(|plan| plan.pace = pace);
    below_frames(rng.usize(..MOST_FRAMES), &mut || {
        fixture.take_turns(plans, order, rng)
    });
    let new = |(plan, (count, usage)): (&mut TimedPlan, (usize, _))| {
        if is_kept {
            return plan.samples[count..].to_vec();
        }
        plan.usage = usage;
        plan.samples.split_off(count)
    };
    plans.iter_mut().zip(earlier).map(new).collect()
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
