//! An interval for the median of a growing sample that holds however often it is looked at.
//!
//! Each round falls above the true median like a fair coin, whatever the noise looks like. A bet on
//! the coin being unfair, averaged over all biases with a beta prior, is a martingale, so by
//! Ville's inequality it ever multiplies its stake by `1 / risk` with probability at most `risk`.
//! The interval holds every value against which that bet has not won.

use statrs::function::beta::ln_beta;

use crate::record::{Estimate, median};

/// Both parameters of the prior. Above 1 it favours small biases, which are those that take long.
const PRIOR: f64 = 4.0;

/// The ratios of head's time to base's, one per round.
#[derive(Clone, Debug)]
pub(super) struct Ratios {
    sorted: Vec<f64>,
    /// The chance that the interval ever misses.
    risk: f64,
    /// The interval leaves out this many rounds at each end; `None` while there are too few.
    left_out: Option<usize>,
}

impl Ratios {
    pub fn new(risk: f64) -> Self {
        Self {
            sorted: Vec::new(),
            risk,
            left_out: None,
        }
    }

    pub fn push(&mut self, ratio: f64) {
        let place = self.sorted.partition_point(|&other| other < ratio);
        self.sorted.insert(place, ratio);
        let next = self.left_out.map_or(0, |count| count + 1);
        if self.refutes(next, self.len()) {
            self.left_out = Some(next);
        }
    }

    pub fn len(&self) -> usize {
        self.sorted.len()
    }

    /// The rounds that it takes to have an interval at all.
    pub fn fewest(&self) -> usize {
        (1..)
            .find(|&rounds| self.refutes(0, rounds))
            .expect("the bet grows without bound")
    }

    pub fn estimate(&self) -> Option<Estimate> {
        let left_out = self.left_out?;
        Some(Estimate {
            value: median(&self.sorted)?,
            low: self.sorted[left_out],
            high: self.sorted[self.len() - 1 - left_out],
        })
    }

    /// Whether a value with only `beyond` of the `rounds` on one side cannot be the median.
    fn refutes(&self, beyond: usize, rounds: usize) -> bool {
        let (few, many) = (beyond as f64, rounds as f64 - beyond as f64);
        let winnings = || {
            ln_beta(few + PRIOR, many + PRIOR) - ln_beta(PRIOR, PRIOR) + rounds as f64 * 2_f64.ln()
        };
        few < many && winnings() >= -self.risk.ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exact chance that a fair coin ever leaves the bounds within `rounds` tosses.
    fn chance_of_ever_missing(risk: f64, rounds: usize) -> f64 {
        let mut ratios = Ratios::new(risk);
        let mut chance_of_heads = vec![1.0];
        for tosses in 1..=rounds {
            ratios.push(1.0);
            let before = |heads: usize| chance_of_heads.get(heads).unwrap_or(&0.0) / 2.0;
            let inside = |heads: usize| ratios.left_out < Some(heads.min(tosses - heads));
            let after = |heads: usize| before(heads) + before(heads.wrapping_sub(1));
            chance_of_heads = (0..=tosses)
                .map(|h| if inside(h) { after(h) } else { 0.0 })
                .collect();
        }
        1.0 - chance_of_heads.iter().sum::<f64>()
    }

    #[test]
    fn the_risk_bounds_all_looks_together_and_is_not_wasted() {
        for risk in [0.05, 0.01, 0.0005] {
            let missed = chance_of_ever_missing(risk, 1500);
            assert!(missed <= risk && missed > risk / 4.0, "{missed} for {risk}");
        }
    }

    #[test]
    fn the_first_interval_is_the_whole_range() {
        let mut ratios = Ratios::new(0.05 / 8.0);
        assert_eq!(ratios.fewest(), 16);
        for round in (1..=16).rev() {
            assert_eq!(ratios.estimate(), None);
            ratios.push(round.into());
        }
        assert_eq!(
            ratios.estimate(),
            Some(Estimate {
                value: 8.5,
                low: 1.0,
                high: 16.0
            })
        );
    }
}
