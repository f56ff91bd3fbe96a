//! How the leading engine fares on each kind of case, in a run that holds many of every kind.

use super::ratios::{self, Ratio, Summary};
use super::stats::distinct;
use super::{Conditions, Data};
use crate::cases::{Kind, Op};

/// A run is a survey if it has so many kinds, each with so many cases.
const FEWEST_KINDS: usize = 7;
const FEWEST_OF_A_KIND: usize = 5;

/// The leading engine on some cases under one set of conditions.
pub struct Standing<'a> {
    /// `None` is all reorders.
    pub kind: Option<Kind>,
    pub shares: Summary<'a>,
    /// The speed-ups over each other engine of the run, on that engine's tuned paths.
    pub peers: Vec<Summary<'a>>,
}

/// For each set of conditions: all reorders, then each kind. Empty unless the run is a survey.
pub fn standings<'a>(data: &'a Data) -> Vec<Standing<'a>> {
    let leading = |mut ratios: Vec<Ratio<'a>>| {
        ratios.retain(|ratio| ratio.point.contender == 0 && !ratio.is_fallback());
        ratios
    };
    let shares = leading(ratios::shares(data));
    let is_of = |ratio: &Ratio, kind: Option<Kind>| match kind {
        None => ratio.point.case.op == Op::Reorder && ratio.point.case.conversion.is_plain(),
        Some(_) => Kind::of(&ratio.point.case) == kind,
    };
    let is_covered = |&kind: &Kind| {
        let cases = shares.iter().filter(|share| is_of(share, Some(kind)));
        distinct(cases.map(|s| s.point.text())).len() >= FEWEST_OF_A_KIND
    };
    if Kind::ALL.into_iter().filter(is_covered).count() < FEWEST_KINDS {
        return Vec::new();
    }
    let speedups = leading(ratios::speedups(data));
    let standing = |conditions: Conditions, kind| {
        let among = |ratios: &[Ratio<'a>]| {
            let chosen = |r: &&Ratio| r.point.conditions == conditions && is_of(r, kind);
            ratios.iter().filter(chosen).copied().collect::<Vec<_>>()
        };
        Some(Standing {
            kind,
            shares: Summary::of(among(&shares))?,
            peers: ratios::summarize(&among(&speedups), Ratio::contenders),
        })
    };
    let mut conditions = distinct(shares.iter().map(|share| share.point.conditions));
    conditions.sort();
    let kinds = || [None].into_iter().chain(Kind::ALL.map(Some));
    let all = conditions
        .into_iter()
        .flat_map(|on| kinds().filter_map(move |kind| standing(on, kind)));
    all.collect()
}

impl Summary<'_> {
    /// The least value that a tenth of the ratios do not exceed.
    pub fn tenth_percentile(&self) -> f64 {
        self.ratios[self.ratios.len().div_ceil(10) - 1].value.value
    }

    /// In how many cases the base is over 10% faster.
    pub fn losses(&self) -> usize {
        let ratios = self.ratios.iter();
        ratios.filter(|ratio| 1.1 * ratio.value.value < 1.0).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::{sources, survey};
    use crate::record::testing::run;

    #[test]
    fn each_kind_has_its_mean_its_tail_and_its_losses() {
        let whole = sources([survey()]);
        let data = Data::new(&whole, None);
        let [all, images, ..] = &standings(&data)[..] else {
            panic!()
        };
        assert_eq!(
            (all.shares.ratios.len(), images.kind),
            (42, Some(Kind::Images))
        );
        // Of 42, the fifth lowest; the six images have shares of 0.1 to 0.6, and the rest 0.8.
        assert!((all.shares.tenth_percentile() - 0.5).abs() < 1e-3);
        assert!((images.shares.mean - 0.2994).abs() < 1e-3);
        // The peer has 0.32, which is within 10% of the third, and falls back on the first.
        assert_eq!(
            (images.peers[0].ratios.len(), images.peers[0].losses()),
            (5, 1)
        );

        let part = sources([run(survey().rows.split_off(4))]);
        assert!(standings(&Data::new(&part, None)).is_empty());
    }
}
