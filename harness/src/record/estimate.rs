//! Medians with their confidence intervals.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF};

use super::Verdict;

/// The confidence of every interval in a row.
pub const CONFIDENCE: f64 = 0.95;

/// A positive quantity and the interval that it is believed to lie in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// A quantity known without error.
    pub fn exact(value: f64) -> Self {
        Self {
            value,
            low: value,
            high: value,
        }
    }

    /// The estimate under a `function` that never decreases.
    pub fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self {
            value: function(self.value),
            low: function(self.low),
            high: function(self.high),
        }
    }

    /// Whether this ratio of times is [`Verdict::Slower`] at the threshold.
    pub fn is_slower(self, threshold_percent: f64) -> bool {
        Verdict::of_ratio(self, threshold_percent) == Verdict::Slower
    }

    /// The quotient. The relative errors of the two are independent, so they add in quadrature.
    pub fn over(self, divisor: Self) -> Self {
        let value = self.value / divisor.value;
        if value == 0.0 {
            return Self::exact(value);
        }
        let spread = |a: f64, b: f64| a.ln().hypot(b.ln()).exp();
        Self {
            value,
            low: value / spread(self.value / self.low, divisor.high / divisor.value),
            high: value * spread(self.high / self.value, divisor.value / divisor.low),
        }
    }
}

/// `None` without samples.
pub fn median(samples: &[f64]) -> Option<f64> {
    middle(&sorted(samples))
}

/// The median between the two order statistics that enclose it with [`CONFIDENCE`], whatever the
/// distribution. Fewer than six samples cannot reach that confidence and give their whole range.
pub fn median_estimate(samples: &[f64]) -> Option<Estimate> {
    let sorted = sorted(samples);
    let value = middle(&sorted)?;
    let count = sorted.len() as u64;
    let below_median = Binomial::new(0.5, count).ok()?;
    let outside = (1..count / 2)
        .take_while(|&rank| below_median.cdf(rank) <= (1.0 - CONFIDENCE) / 2.0)
        .count();
    Some(Estimate {
        value,
        low: sorted[outside],
        high: sorted[sorted.len() - 1 - outside],
    })
}

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

fn middle(sorted: &[f64]) -> Option<f64> {
    let upper = sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn median_intervals_use_the_tabulated_ranks() {
        for (count, low, high) in [(1, 1, 1), (5, 1, 5), (10, 2, 9), (20, 6, 15), (100, 40, 61)] {
            let samples: Vec<f64> = (1..=count).rev().map(f64::from).collect();
            let estimate = median_estimate(&samples).unwrap();
            assert_eq!(estimate.value, f64::from(count + 1) / 2.0);
            assert_eq!((estimate.low, estimate.high), (low.into(), high.into()));
        }
        assert_eq!(median_estimate(&[]), None);
    }

    #[test]
    fn dividing_an_exact_value_inverts_the_interval() {
        let time = Estimate {
            value: 4.0,
            low: 2.0,
            high: 5.0,
        };
        let rate = Estimate::exact(20.0).over(time);
        assert_eq!(rate.value, 5.0);
        assert!((rate.low - 4.0).abs() < 1e-12 && (rate.high - 10.0).abs() < 1e-12);
    }
}
