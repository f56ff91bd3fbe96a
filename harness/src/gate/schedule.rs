//! Sharing the time among the cases: clear ones stop early, and doubtful ones get what they leave.

use std::time::Duration;

use super::trial::{Goal, Trial};
use crate::measure::Clock;
use crate::record::CONFIDENCE;

/// The chance that any interval of a run, at any look, misses its true ratio.
const RISK: f64 = 1.0 - CONFIDENCE;

/// The time is shared out in this many passes. Visits lie apart, so a spell of noise goes by.
const PASSES: u32 = 3;

/// Cases that look slower but are still undecided may draw the gate out to this many times its time.
const OVERTIME: u32 = 4;

/// A narrower interval counts as this wide, so that every open case gets some time.
const LEAST_WIDTH: f64 = 0.005;

/// Calls `visit` for each case, and again for those left open, until `time` is up. `visit` sets the
/// case up and calls [`Trial::add_rounds`]. `bytes` has each case's size.
pub(super) fn share_time<E>(
    bytes: &[u64],
    goal: Goal,
    time: Duration,
    clock: &impl Clock,
    mut visit: impl FnMut(usize, &mut Trial) -> Result<(), E>,
) -> Result<(), E> {
    let mut trials = Vec::from_iter(risks(bytes).map(|risk| Trial::new(goal, risk)));
    let start = clock.now();
    for (is_overtime, end) in [(false, start + time), (true, start + time * OVERTIME)] {
        for trial in &mut trials {
            trial.is_in_overtime = is_overtime;
        }
        for passes_left in (1..=PASSES).rev() {
            let mut weights = weights(&trials);
            for (index, trial) in trials.iter_mut().enumerate() {
                let left = end.saturating_sub(clock.now());
                if trial.is_open() && !(left.is_zero() && trial.median().is_some()) {
                    let share = weights[index] / weights.iter().sum::<f64>();
                    // The last open case has nobody to make way for.
                    let passes = if share == 1.0 { 1 } else { passes_left };
                    trial.time = left.mul_f64(share) / passes;
                    visit(index, trial)?;
                    // Time is kept back for the cases that will be visited again.
                    if passes_left == 1 || !trial.is_open() {
                        weights[index] = 0.0;
                    }
                }
            }
            // One round of each case in turn, so that none has to wait for the next spell.
            while trials.iter().any(Trial::lacks_spells) {
                for (index, trial) in trials.iter_mut().enumerate() {
                    if trial.lacks_spells() {
                        trial.time = Duration::ZERO;
                        visit(index, trial)?;
                    }
                }
            }
        }
    }
    Ok(())
}

/// The open cases' claims on the time: the widths of their intervals, since a wide one can hide a
/// large slowdown. They are even until all have an interval.
fn weights(trials: &[Trial]) -> Vec<f64> {
    let width = |trial: &Trial| match trial.is_open() {
        true => (trial.median()).map(|ratio| (ratio.high / ratio.low).ln().max(LEAST_WIDTH)),
        false => Some(0.0),
    };
    let even = || Vec::from_iter(trials.iter().map(|trial| f64::from(trial.is_open())));
    Option::from_iter(trials.iter().map(width)).unwrap_or_else(even)
}

/// Splits [`RISK`]: half evenly, and half by size, since rounds of large cases are the slowest.
fn risks(bytes: &[u64]) -> impl Iterator<Item = f64> {
    let weight = |&bytes: &u64| bytes.max(1) as f64;
    let (count, total) = (bytes.len() as f64, bytes.iter().map(weight).sum::<f64>());
    bytes
        .iter()
        .map(move |bytes| RISK * (1.0 / count).midpoint(weight(bytes) / total))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use fastrand::Rng;

    use super::*;
    use crate::gate::trial::{Measured, Round};
    use crate::record::{Estimate, Verdict};

    const ROUND: Duration = Duration::from_millis(5);
    const TIME_PER_CASE: Duration = Duration::from_millis(750);

    #[derive(Default)]
    struct FakeClock(Cell<Duration>);

    impl Clock for FakeClock {
        fn now(&self) -> Duration {
            self.0.get()
        }
    }

    /// A ratio's noise: bell-shaped, and one round in ten hit hard on one side or the other.
    fn noise(rng: &mut Rng, spread: f64) -> f64 {
        let bell = (rng.f64() + rng.f64() + rng.f64() - 1.5) * 2.0 * spread;
        let hit = if rng.u8(..10) == 0 {
            rng.f64() - 0.5
        } else {
            0.0
        };
        (bell + hit).exp()
    }

    struct Outcome {
        verdicts: Vec<Verdict>,
        rounds: Vec<usize>,
        elapsed: Duration,
    }

    /// A gate at 3% whose short rounds give `ratio(case, time)` and take `round` each.
    fn gate(
        cases: usize,
        round: Duration,
        mut ratio: impl FnMut(usize, Duration) -> f64,
    ) -> Outcome {
        gate_with_totals(cases, round, |case, kind, time| match kind {
            Round::Short => ratio(case, time),
            Round::Long => 1.0,
        })
    }

    fn gate_with_totals(
        cases: usize,
        round: Duration,
        mut ratio: impl FnMut(usize, Round, Duration) -> f64,
    ) -> Outcome {
        let clock = FakeClock::default();
        let (mut verdicts, mut rounds) = (vec![Verdict::Skipped; cases], vec![0; cases]);
        let time = TIME_PER_CASE * cases as u32;
        let goal = Goal {
            threshold_percent: 3.0,
            precision_percent: None,
        };
        share_time(&vec![1; cases], goal, time, &clock, |case, trial| {
            trial.add_rounds(&clock, |kind| {
                clock.0.set(clock.now() + round);
                rounds[case] += 1;
                let ratio = ratio(case, kind, clock.now());
                Some(Measured {
                    samples: [vec![1.0], vec![ratio]],
                    ..Measured::default()
                })
            });
            verdicts[case] = trial.verdict();
            Ok::<(), ()>(())
        })
        .unwrap();
        Outcome {
            verdicts,
            rounds,
            elapsed: clock.now(),
        }
    }

    #[test]
    fn changes_are_named_and_the_rest_is_unchanged() {
        let mut rng = Rng::with_seed(1);
        let truth = [1.0, 1.06, 1.0, 0.94, 1.01, 0.99, 2.0, 1.0];
        let expected = truth.map(|ratio| Verdict::of_ratio(Estimate::exact(ratio), 3.0));
        for _ in 0..20 {
            let outcome = gate(8, ROUND, |case, _| truth[case] * noise(&mut rng, 0.015));
            assert_eq!(outcome.verdicts, expected);
        }
    }

    #[test]
    fn heavy_noise_leaves_cases_undecided_and_raises_no_alarm() {
        let mut rng = Rng::with_seed(2);
        let runs = (0..3).map(|_| gate(8, ROUND, |_, _| noise(&mut rng, 0.3)));
        let verdicts: Vec<_> = runs.flat_map(|outcome| outcome.verdicts).collect();
        assert!(verdicts.contains(&Verdict::Undecided));
        assert!(!verdicts.contains(&Verdict::Slower) && !verdicts.contains(&Verdict::Faster));
    }

    #[test]
    fn the_risk_is_shared_among_the_cases() {
        // On the threshold itself any verdict is a miss. Unshared, most runs would have one.
        let mut rng = Rng::with_seed(3);
        let mut misses = || {
            let outcome = gate(20, ROUND * 6, |_, _| 1.03 * noise(&mut rng, 0.01));
            outcome
                .verdicts
                .iter()
                .any(|&verdict| verdict != Verdict::Undecided)
        };
        assert!((0..120).filter(|_| misses()).count() as f64 <= 120.0 * RISK);
    }

    #[test]
    fn large_cases_get_more_of_the_risk_and_the_whole_stays() {
        let risks = Vec::from_iter(risks(&[0, 1 << 10, 1 << 30, u64::MAX]));
        assert!((risks.iter().sum::<f64>() - RISK).abs() < 1e-12);
        assert!(risks.is_sorted() && risks[0] >= RISK / 8.0 && risks[3] > RISK / 2.0);
    }

    #[test]
    fn a_doubtful_case_gets_the_time_that_clear_ones_leave_and_more_if_it_looks_slower() {
        for (ratios, times) in [([0.9, 1.01, 1.1], 1), ([0.9, 1.03, 1.1], OVERTIME)] {
            // With the middle ratio in one round of a hundred, it is the median but proves nothing.
            let round = |round: usize| {
                ratios[if round.is_multiple_of(101) {
                    1
                } else {
                    round % 101 % 2 * 2
                }]
            };
            let mut doubtful = (0..).map(round);
            let outcome = gate(8, ROUND, |case, _| match case {
                2 => doubtful.next().unwrap(),
                _ => 1.0,
            });
            assert_eq!(outcome.verdicts[2], Verdict::Undecided);
            // Eleven short rounds, three long ones, and one for each spell that those missed.
            assert!(outcome.rounds[..2].iter().all(|&rounds| rounds <= 25));
            assert!(outcome.elapsed.abs_diff(times * 8 * TIME_PER_CASE) <= PASSES * ROUND);
        }
    }

    #[test]
    fn of_two_doubtful_cases_the_one_with_the_wider_interval_gets_more_time() {
        let mut rng = Rng::with_seed(6);
        let outcome = gate(2, ROUND, |case, _| {
            1.03 * noise(&mut rng, [0.02, 0.2][case])
        });
        assert_eq!(outcome.verdicts, [Verdict::Undecided; 2]);
        assert!(
            outcome.rounds[1] > 2 * outcome.rounds[0],
            "{:?}",
            outcome.rounds
        );
    }

    #[test]
    fn a_stall_fails_although_the_median_is_better_and_interruptions_do_not() {
        let mut rng = Rng::with_seed(5);
        for _ in 0..50 {
            let outcome = gate_with_totals(8, ROUND, |case, kind, _| match (case, kind) {
                (3, Round::Short) => 0.9,
                (_, Round::Short) => 1.0,
                (3, Round::Long) => 4.0 * noise(&mut rng, 0.1),
                (_, Round::Long) => noise(&mut rng, 0.1),
            });
            let slower = (0..8).filter(|&case| outcome.verdicts[case] == Verdict::Slower);
            assert_eq!(Vec::from_iter(slower), [3]);
        }
    }

    #[test]
    fn a_slowdown_in_three_plans_or_spells_of_ten_is_caught_19_times_in_20() {
        let mut rng = Rng::with_seed(7);
        for by_spell in [false, true] {
            let mut is_caught = |run: u64| {
                let outcome = gate_with_totals(2, ROUND / 2, |case, _, time| {
                    let mut spell = Rng::with_seed(run << 32 | (time.as_millis() / 30) as u64);
                    let draw = if by_spell { spell.f64() } else { rng.f64() };
                    noise(&mut rng, 0.005) * if case == 0 && draw < 0.3 { 5.0 } else { 1.0 }
                });
                outcome.verdicts == [Verdict::Slower, Verdict::Unchanged]
            };
            assert!((0..20).filter(|&run| is_caught(run)).count() >= 19);
        }
    }

    #[test]
    fn a_case_that_met_a_spell_of_noise_is_decided_later() {
        let mut rng = Rng::with_seed(4);
        let spread = |time| {
            if time < Duration::from_millis(400) {
                0.5
            } else {
                0.005
            }
        };
        let outcome = gate(8, ROUND, |_, time| noise(&mut rng, spread(time)));
        assert_eq!(outcome.verdicts, [Verdict::Unchanged; 8]);
    }

    #[test]
    fn a_case_slower_than_the_whole_budget_is_still_decided() {
        let outcome = gate(2, Duration::from_secs(10), |case, _| [1.0, 1.2][case]);
        assert_eq!(outcome.verdicts, [Verdict::Unchanged, Verdict::Slower]);
    }
}
