//! An interval for the median of a growing sample that holds however often it is looked at.
//!
//! A ratio is as likely to fall above the true median as below it, whatever the noise looks like.
//! So a bet on each round, which pays by the share of its ratios above that median less the share
//! below, is fair, even if the ratios of one round go together. By Ville's inequality such bets
//! ever multiply their capital by `1 / risk` with probability at most `risk`. The interval holds
//! every value against which neither the bets on "above" nor those on "below" have won.

use crate::record::Estimate;

/// The interval is worked out anew whenever the rounds have grown by this share.
const GROWTH: f64 = 0.05;

/// The capital is split evenly among bets that stake these shares of theirs on every round. High
/// stakes win soonest against a value that is far off, and low ones against a near one.
const STAKES: [f64; 4] = [0.98, 0.6, 0.3, 0.12];

/// The ratios of head's time to base's.
#[derive(Clone, Debug)]
pub(super) struct Ratios {
    /// Each is sorted.
    rounds: Vec<Vec<f64>>,
    /// The chance that the interval ever misses.
    risk: f64,
    estimate: Option<Estimate>,
    next_look: usize,
}

impl Ratios {
    pub fn new(risk: f64) -> Self {
        let mut ratios = Self {
            rounds: Vec::new(),
            risk,
            estimate: None,
            next_look: 0,
        };
        ratios.next_look = ratios.fewest();
        ratios
    }

    pub fn push(&mut self, mut round: Vec<f64>) {
        round.sort_by(f64::total_cmp);
        self.rounds.push(round);
        if self.len() >= self.next_look {
            self.estimate = self.look();
            self.next_look += 1 + (self.len() as f64 * GROWTH) as usize;
        }
    }

    /// The count of rounds.
    pub fn len(&self) -> usize {
        self.rounds.len()
    }

    /// The rounds that it takes to have an interval at all.
    pub fn fewest(&self) -> usize {
        let is_enough = |&rounds: &usize| self.wins(std::iter::repeat_n(1.0, rounds));
        (1..)
            .find(is_enough)
            .expect("the capital grows without bound")
    }

    pub fn estimate(&self) -> Option<Estimate> {
        self.estimate
    }

    fn look(&self) -> Option<Estimate> {
        let mut all = self.rounds.concat();
        all.sort_by(f64::total_cmp);
        // The share of each round's ratios that are not `is_low`, less the share that are.
        let excess = |is_low: &dyn Fn(&f64) -> bool| {
            let low_share =
                |round: &Vec<f64>| round.partition_point(is_low) as f64 / round.len() as f64;
            Vec::from_iter(self.rounds.iter().map(|round| 1.0 - 2.0 * low_share(round)))
        };
        let (lower, upper) = (&all[..all.len().div_ceil(2)], &all[all.len() / 2..]);
        let at_most_median = |&value: &f64| self.wins(excess(&|&ratio| ratio < value).into_iter());
        let at_least_median = |&value: &f64| {
            self.wins(
                excess(&|&ratio| ratio <= value)
                    .iter()
                    .map(|excess| -excess),
            )
        };
        Some(Estimate {
            value: lower.last()?.midpoint(*upper.first()?),
            low: *lower[..lower.partition_point(at_most_median)].last()?,
            high: *upper.get(upper.partition_point(|value| !at_least_median(value)))?,
        })
    }

    /// Whether bets with these payoffs, from -1 to 1, have won. Each direction has half of the risk.
    fn wins(&self, payoffs: impl Iterator<Item = f64> + Clone) -> bool {
        let capital = |stake: &f64| {
            payoffs
                .clone()
                .map(|payoff| 1.0 + stake * payoff)
                .product::<f64>()
        };
        let total: f64 = STAKES.iter().map(capital).sum();
        total / STAKES.len() as f64 >= 2.0 / self.risk
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn the_risk_bounds_all_looks_together_even_if_a_rounds_ratios_go_together() {
        let mut rng = Rng::with_seed(1);
        let mut ever_misses = || {
            let mut ratios = Ratios::new(0.2);
            (0..30).any(|_| {
                let placement = rng.f64() - 0.5;
                let ratio = |_| (placement + 0.3 * (rng.f64() - 0.5)).exp();
                ratios.push((0..4).map(ratio).collect());
                (ratios.estimate()).is_some_and(|ratio| ratio.low > 1.0 || ratio.high < 1.0)
            })
        };
        // Nor is the risk wasted.
        let misses = (0..150).filter(|_| ever_misses()).count();
        assert!((5..=30).contains(&misses), "{misses}");
    }

    #[test]
    fn the_first_interval_is_the_whole_range() {
        let mut ratios = Ratios::new(0.05 / 8.0);
        assert_eq!(ratios.fewest(), 11);
        for round in (1..=11).rev() {
            assert_eq!(ratios.estimate(), None);
            ratios.push(vec![round.into()]);
        }
        let Estimate { low, value, high } = ratios.estimate().unwrap();
        assert_eq!([low, value, high], [1.0, 6.0, 11.0]);
    }
}
