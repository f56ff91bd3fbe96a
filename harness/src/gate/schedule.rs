//! Sharing the time among the cases: clear ones stop early, and doubtful ones get what they leave.

use std::time::Duration;

use super::interval::Ratios;
use crate::measure::Clock;
use crate::record::{CONFIDENCE, Estimate, Verdict};

/// The chance that any interval of a run, at any look, misses its true ratio.
const RISK: f64 = 1.0 - CONFIDENCE;

/// A doubtful case is visited this often at most. Visits lie apart, so a spell of noise passes.
const PASSES: u32 = 4;

/// What is known about one case.
#[derive(Debug)]
pub(super) struct Trial {
    ratios: Ratios,
    threshold_percent: f64,
    /// When this visit ends.
    deadline: Duration,
    /// The case cannot be timed on both sides.
    pub is_abandoned: bool,
}

impl Trial {
    /// Adds rounds until the case is clear or this visit's time is up. `round` gives head's time
    /// over base's, or `None` to stop.
    pub fn add_rounds(&mut self, clock: &impl Clock, mut round: impl FnMut() -> Option<f64>) {
        // A slow case must not stay undecided merely because few of its rounds fit the time.
        let owed = 2 * self.ratios.fewest();
        while self.is_open() && (clock.now() < self.deadline || self.ratios.len() < owed) {
            let Some(ratio) = round() else { return };
            self.ratios.push(ratio);
        }
    }

    pub fn rounds(&self) -> usize {
        self.ratios.len()
    }

    pub fn ratio(&self) -> Option<Estimate> {
        self.ratios.estimate()
    }

    pub fn verdict(&self) -> Verdict {
        let judge = |ratio| Verdict::of_ratio(ratio, self.threshold_percent);
        self.ratio().map_or(Verdict::Undecided, judge)
    }

    fn is_open(&self) -> bool {
        // No slowdown, but perhaps a gain that a few more rounds would show.
        let looks_faster = |ratio: Estimate| ratio.value < 1.0 - self.threshold_percent / 100.0;
        !self.is_abandoned
            && match self.verdict() {
                Verdict::Undecided => true,
                Verdict::Unchanged => self.ratio().is_some_and(looks_faster),
                _ => false,
            }
    }
}

/// Calls `visit` for each case, and again for those left open, until `time` is up. `visit` sets the
/// case up and calls [`Trial::add_rounds`]. `bytes` has each case's size.
pub fn share_time<E>(
    bytes: &[u64],
    threshold_percent: f64,
    time: Duration,
    clock: &impl Clock,
    mut visit: impl FnMut(usize, &mut Trial) -> Result<(), E>,
) -> Result<(), E> {
    let new = |risk| Trial {
        ratios: Ratios::new(risk),
        threshold_percent,
        deadline: Duration::ZERO,
        is_abandoned: false,
    };
    let mut trials = Vec::from_iter(risks(bytes).map(new));
    let end = clock.now() + time;
    for passes_left in (1..=PASSES).rev() {
        let open = trials.iter().filter(|trial| trial.is_open()).count() as u32;
        let left = end.saturating_sub(clock.now());
        if open == 0 || (left.is_zero() && passes_left < PASSES) {
            break;
        }
        // The last open case has nobody to make way for.
        let share = if open == 1 {
            left
        } else {
            left / open / passes_left
        };
        for (index, trial) in trials.iter_mut().enumerate() {
            if trial.is_open() {
                trial.deadline = end.min(clock.now() + share);
                visit(index, trial)?;
            }
        }
    }
    Ok(())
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

    /// A gate at 3% whose rounds give `ratio(case, time)` and take `round` each.
    fn gate(
        cases: usize,
        round: Duration,
        mut ratio: impl FnMut(usize, Duration) -> f64,
    ) -> Outcome {
        let clock = FakeClock::default();
        let (mut verdicts, mut rounds) = (vec![Verdict::Skipped; cases], vec![0; cases]);
        let time = TIME_PER_CASE * cases as u32;
        share_time(&vec![1; cases], 3.0, time, &clock, |case, trial| {
            trial.add_rounds(&clock, || {
                clock.0.set(clock.now() + round);
                Some(ratio(case, clock.now()))
            });
            (verdicts[case], rounds[case]) = (trial.verdict(), trial.rounds());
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
        for _ in 0..100 {
            let outcome = gate(8, ROUND, |case, _| truth[case] * noise(&mut rng, 0.015));
            assert_eq!(outcome.verdicts, expected);
        }
    }

    #[test]
    fn heavy_noise_leaves_cases_undecided_and_raises_no_alarm() {
        let mut rng = Rng::with_seed(2);
        let runs = (0..30).map(|_| gate(8, ROUND, |_, _| noise(&mut rng, 0.3)));
        let verdicts: Vec<_> = runs.flat_map(|outcome| outcome.verdicts).collect();
        assert!(verdicts.contains(&Verdict::Undecided));
        assert!(!verdicts.contains(&Verdict::Slower) && !verdicts.contains(&Verdict::Faster));
    }

    #[test]
    fn the_risk_is_shared_among_the_cases() {
        // On the threshold itself any verdict is a miss. Unshared, most runs would have one.
        let mut rng = Rng::with_seed(3);
        let mut misses = || {
            let outcome = gate(40, ROUND * 3, |_, _| 1.03 * noise(&mut rng, 0.01));
            outcome
                .verdicts
                .iter()
                .any(|&verdict| verdict != Verdict::Undecided)
        };
        assert!((0..150).filter(|_| misses()).count() as f64 <= 150.0 * RISK);
    }

    #[test]
    fn large_cases_get_more_of_the_risk_and_the_whole_stays() {
        let risks = Vec::from_iter(risks(&[0, 1 << 10, 1 << 30, u64::MAX]));
        assert!((risks.iter().sum::<f64>() - RISK).abs() < 1e-12);
        assert!(risks.is_sorted() && risks[0] >= RISK / 8.0 && risks[3] > RISK / 2.0);
    }

    #[test]
    fn a_doubtful_case_gets_the_time_that_clear_ones_leave_and_no_more() {
        let mut above = false;
        let outcome = gate(8, ROUND, |case, _| {
            above = !above;
            if case == 2 && above { 1.1 } else { 1.0 }
        });
        assert_eq!(outcome.verdicts[2], Verdict::Undecided);
        assert_eq!(outcome.rounds[..2], [16, 16]);
        assert!(outcome.elapsed.abs_diff(8 * TIME_PER_CASE) <= PASSES * ROUND);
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
