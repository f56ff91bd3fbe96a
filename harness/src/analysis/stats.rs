//! Summaries of many values.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::record::{Estimate, median_estimate};

/// `None` without values.
pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| {
        (sum + value.ln(), count + 1.0)
    });
    (count > 0.0).then(|| f64::exp(sum / count))
}

/// The median ratio of samples that were taken in the same rounds, in which drift cancels.
pub fn paired_ratio(samples: &[f64], divisors: &[f64]) -> Option<Estimate> {
    let ratios = samples.iter().zip(divisors).map(|(a, b)| a / b);
    median_estimate(&Vec::from_iter(ratios))
}

/// The least and the greatest; `None` without values.
pub fn extremes(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let ranges = values.into_iter().map(|value| (value, value));
    ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The first of the items with the least `measure`.
pub fn least<T>(items: impl IntoIterator<Item = T>, measure: impl Fn(&T) -> f64) -> Option<T> {
    let items = items.into_iter();
    items.min_by(|a, b| measure(a).total_cmp(&measure(b)))
}

/// The first of the items with the greatest `measure`.
pub fn greatest<T>(items: impl IntoIterator<Item = T>, measure: impl Fn(&T) -> f64) -> Option<T> {
    least(items, |item| -measure(item))
}

/// Groups in the order of their first items.
pub fn grouped<T, K: Hash + Eq + Clone>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut places = HashMap::new();
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

/// The distinct items, in the order they first appear.
pub fn distinct<T: Hash + Eq + Clone>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    let items = items.into_iter();
    items.filter(|item| seen.insert(item.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn geometric_mean_of_a_gain_and_its_loss_is_one() {
        assert!((geometric_mean([4.0, 0.25]).unwrap() - 1.0).abs() < 1e-12);
        assert_eq!(geometric_mean([]), None);
    }
}
