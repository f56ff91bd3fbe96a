//! Whether head's times add up to more than is allowed, by a test that may be looked at every round.
//!
//! A median counts how often head loses, and this counts by how much. If head is within its
//! allowance, a round is no likelier to exceed that by some time than to stay under it by as much,
//! since an interruption meets either side. So a bet that pays by an odd function of the excess is
//! at best fair, and multiplies its capital by `1 / risk` with probability at most `risk`. That
//! function is `tanh`: it is linear at first, and keeps one pause of the machine from deciding.

use crate::record::{Estimate, Verdict};

/// The capital is split among bets that pay `tanh(slope * excess)`, the excess being in allowances.
/// Steep ones win soonest against a steady small loss, and gentle ones against a rare large one.
const SLOPES: [f64; 4] = [0.125, 0.5, 2.0, 8.0];

/// The estimate is where the payoffs of this slope cancel: the ratio of the sums, but that no round
/// counts for more than 16 allowances.
const ESTIMATE_SLOPE: f64 = 1.0 / 16.0;

/// The share of its capital that a bet stakes on every round.
const STAKE: f64 = 0.98;

/// An interval that the rounds do not bound yet ends this many times beyond its estimate.
const WIDEST: f64 = 1e3;

#[derive(Clone, Debug)]
pub(super) struct Total {
    /// The nanoseconds that head was allowed in each round, and those that it took.
    rounds: Vec<(f64, f64)>,
    base_sum_ns: f64,
    /// Positive while the estimate is over the allowance.
    excess: f64,
    risk: f64,
    /// Multiplies every slope.
    steepness: f64,
    /// `Undecided` while the estimate is over the allowance, and that is not proven.
    pub verdict: Verdict,
}

impl Total {
    pub fn new(risk: f64, steepness: f64) -> Self {
        Self {
            rounds: Vec::new(),
            base_sum_ns: 0.0,
            excess: 0.0,
            risk,
            steepness,
            verdict: Verdict::Unchanged,
        }
    }

    pub fn push(&mut self, [base_ns, head_ns]: [f64; 2], allowed_ns: impl Fn(f64) -> f64) {
        self.rounds.push((allowed_ns(base_ns), head_ns));
        self.base_sum_ns += base_ns;
        let payoff = self.payoffs(1.0, ESTIMATE_SLOPE).next_back();
        self.excess += payoff.expect("it has a round");
        // As `Verdict::of_ratio` would say of the interval, which is too slow to find every round.
        self.verdict = match self.excess > 0.0 {
            true if self.wins(1.0, 1.0) => Verdict::Slower,
            true => Verdict::Undecided,
            false => Verdict::Unchanged,
        };
    }

    /// Drops a doubt that rests on one round alone.
    pub fn forgive_one_round(&mut self) {
        let largest = || self.payoffs(1.0, ESTIMATE_SLOPE).fold(0.0, f64::max);
        if self.verdict == Verdict::Undecided && self.excess <= largest() {
            self.verdict = Verdict::Unchanged;
        }
    }

    /// The count of rounds.
    pub fn len(&self) -> usize {
        self.rounds.len()
    }

    /// The count of rounds in which head took more than it was allowed.
    pub fn losses(&self) -> usize {
        (self.rounds.iter().filter(|(allowed, head)| head > allowed)).count()
    }

    pub fn base_ns(&self) -> f64 {
        self.base_sum_ns / self.len() as f64
    }

    /// Head's time over base's.
    pub fn ratio(&self) -> Estimate {
        let is_exceeded = |ratio| self.payoffs(ratio, ESTIMATE_SLOPE).sum::<f64>() > 0.0;
        let value = boundary(1e-6, 1e6, is_exceeded);
        let low = boundary(value / WIDEST, value, |ratio| self.wins(ratio, 1.0));
        let high = boundary(value, value * WIDEST, |ratio| !self.wins(ratio, -1.0));
        let allowed: f64 = self.rounds.iter().map(|round| round.0).sum();
        Estimate { value, low, high }.map(|ratio| ratio * allowed / self.base_sum_ns)
    }

    /// What each round pays for head's taking more than `ratio` times its allowance.
    fn payoffs(&self, ratio: f64, slope: f64) -> impl DoubleEndedIterator<Item = f64> {
        let unit = ratio * self.rounds[0].0 / self.steepness;
        let payoff = move |(allowed, head): &(f64, f64)| slope * (head - ratio * allowed) / unit;
        self.rounds.iter().map(payoff).map(f64::tanh)
    }

    /// Whether the bets on more (`direction` 1) or on less (-1) have won. Each has half of the risk.
    fn wins(&self, ratio: f64, direction: f64) -> bool {
        let growth = |payoff: f64| (STAKE * direction * payoff).ln_1p();
        let capital = |slope| self.payoffs(ratio, slope).map(growth).sum::<f64>().exp();
        SLOPES.map(capital).iter().sum::<f64>() / SLOPES.len() as f64 >= 2.0 / self.risk
    }
}

/// The value between `low` and `high` up to which `holds` is true.
fn boundary(mut low: f64, mut high: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..20 {
        let middle = (low * high).sqrt();
        *if holds(middle) { &mut low } else { &mut high } = middle;
    }
    low
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Adds up to `rounds` rounds, until head is proven more than 5% slower.
    fn total(risk: f64, rounds: usize, mut times: impl FnMut() -> [f64; 2]) -> Total {
        let mut total = Total::new(risk, 1.0);
        while total.len() < rounds && total.verdict != Verdict::Slower {
            total.push(times(), |base| 1.05 * base);
        }
        total
    }

    #[test]
    fn a_rare_large_loss_counts_by_its_size_even_if_head_mostly_wins() {
        for (usual, mean) in [(100.0, 2.2), (50.0, 1.85)] {
            let mut heads = (0..).map(|round| if round % 10 < 3 { 500.0 } else { usual });
            let total = total(1e-3, 300, || [100.0, heads.next().unwrap()]);
            let Estimate { low, high, value } = total.ratio();
            assert_eq!(total.verdict, Verdict::Slower);
            assert!(low < mean && mean < high && (value / mean - 1.0).abs() < 0.1);
        }
    }

    #[test]
    fn the_risk_holds_at_the_allowance_under_interruptions_of_any_size() {
        let mut rng = Rng::with_seed(1);
        let mut noisy = |ns: f64| ns / rng.f64().max(1e-6).sqrt();
        let mut alarms = || total(0.2, 30, || [100.0, 105.0].map(&mut noisy)).verdict;
        assert!((0..50).filter(|_| alarms() == Verdict::Slower).count() <= 5);
    }

    #[test]
    fn one_interrupted_round_can_be_forgiven_and_two_cannot() {
        for (interrupted, verdict) in [(1, Verdict::Unchanged), (2, Verdict::Undecided)] {
            let mut heads = (0..).map(|round| if round < interrupted { 3000.0 } else { 100.0 });
            let mut total = total(1e-3, 8, || [100.0, heads.next().unwrap()]);
            assert_eq!(total.verdict, Verdict::Undecided);
            total.forgive_one_round();
            assert_eq!(total.verdict, verdict);
        }
    }

    #[test]
    fn a_few_losses_are_a_doubt_and_no_proof() {
        let total = total(1e-3, 5, || [100.0, 400.0]);
        assert_eq!(total.verdict, Verdict::Undecided);
        assert!((total.ratio().value - 4.0).abs() < 0.01 && total.ratio().low < 1.0);
    }
}
