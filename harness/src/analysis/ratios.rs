//! Speeds as ratios: to the limit, to another contender, or to fewer threads; and their means.

use super::stats::{geometric_mean, grouped, least};
use super::{Conditions, Contender, Data, Point};
use crate::cases::Op;
use crate::record::Estimate;

/// How many times as fast a point is as its base.
#[derive(Clone, Copy)]
pub struct Ratio<'a> {
    pub point: &'a Point<'a>,
    /// For a share of the limit, the point itself.
    pub base: &'a Point<'a>,
    pub value: Estimate,
}

impl<'a> Ratio<'a> {
    pub fn between(point: &'a Point<'a>, base: &'a Point<'a>) -> Self {
        let value = base.ns.over(point.ns);
        Self { point, base, value }
    }

    pub fn contenders(&self) -> (usize, usize) {
        (self.point.contender, self.base.contender)
    }

    /// Whether either side ran a general loop for lack of a tuned path.
    pub fn is_fallback(&self) -> bool {
        self.point.row.is_fallback || self.base.row.is_fallback
    }

    /// How many times as many threads the point has as its base.
    pub fn ideal(&self) -> f64 {
        self.point.conditions.threads as f64 / self.base.conditions.threads.max(1) as f64
    }
}

/// Some ratios that belong together.
pub struct Summary<'a> {
    /// The lowest first.
    pub ratios: Vec<Ratio<'a>>,
    pub lowest: Ratio<'a>,
    pub mean: f64,
}

impl<'a> Summary<'a> {
    pub fn of(ratios: impl IntoIterator<Item = Ratio<'a>>) -> Option<Self> {
        let mut ratios: Vec<_> = ratios.into_iter().collect();
        ratios.sort_by(|a, b| a.value.value.total_cmp(&b.value.value));
        Some(Self {
            lowest: *ratios.first()?,
            mean: geometric_mean(ratios.iter().map(|ratio| ratio.value.value))?,
            ratios,
        })
    }

    pub fn op(&self) -> Op {
        self.lowest.point.case.op
    }

    pub fn conditions(&self) -> Conditions {
        self.lowest.point.conditions.unplaced()
    }

    pub fn slower(&self) -> Vec<&Ratio<'a>> {
        self.ratios.iter().filter(|r| r.is_slower()).collect()
    }

    /// The mean of the same ratios between the limits.
    pub fn limit_mean(&self) -> Option<f64> {
        geometric_mean(self.ratios.iter().filter_map(|ratio| {
            Some(ratio.base.row.limit_ns()?.value / ratio.point.row.limit_ns()?.value)
        }))
    }
}

/// A summary for each key, in the order of the keys.
pub fn summarize<'a, K: Ord>(
    ratios: &[Ratio<'a>],
    key: impl Fn(&Ratio<'a>) -> K,
) -> Vec<Summary<'a>> {
    let mut ratios = ratios.to_vec();
    ratios.sort_by_key(&key);
    let groups = ratios.chunk_by(|a, b| key(a) == key(b));
    groups
        .filter_map(|alike| Summary::of(alike.to_vec()))
        .collect()
}

/// A summary for each operation, under each set of conditions, for each pair of contenders.
/// Fallbacks come last, in summaries of their own.
pub fn by_operation<'a>(ratios: &[Ratio<'a>]) -> Vec<Summary<'a>> {
    summarize(ratios, |ratio| {
        let conditions = ratio.point.conditions.unplaced();
        (
            ratio.is_fallback(),
            ratio.point.interest(),
            conditions,
            ratio.contenders(),
        )
    })
}

/// Each point against its limit.
pub fn shares<'a>(data: &'a Data) -> Vec<Ratio<'a>> {
    let share = |point: &'a Point| {
        let (base, value) = (point, point.row.of_limit()?);
        Some(Ratio { point, base, value })
    };
    data.credible().filter_map(share).collect()
}

/// The contenders to compare: each later source, the latest first, against the first with the same
/// engine; then each source's leading engine against its others.
pub fn pairings(data: &Data) -> Vec<(usize, usize)> {
    let all = &data.contenders;
    let (mut across, mut within) = (Vec::new(), Vec::new());
    for (index, this) in all.iter().enumerate() {
        let is_same = |other: &Contender| (other.engine, other.isa) == (this.engine, this.isa);
        let earlier = all[..index].iter().position(is_same);
        let first = (index > 0 && data.leads(index)).then_some(0);
        across.extend(earlier.or(first).map(|base| (index, base)));
        let lead = all[..index]
            .iter()
            .position(|other| other.source == this.source);
        within.extend(lead.map(|lead| (lead, index)));
    }
    across.sort_by_key(|&(later, _)| std::cmp::Reverse(all[later].source));
    [across, within].concat()
}

/// The pairings, on each case that both ran under the same conditions.
pub fn speedups<'a>(data: &'a Data) -> Vec<Ratio<'a>> {
    let cases = grouped(data.credible(), |point| (point.text(), point.conditions));
    let mut ratios = Vec::new();
    for (ours, theirs) in pairings(data) {
        ratios.extend(cases.iter().filter_map(|(_, points)| {
            let of = |contender| points.iter().find(|point| point.contender == contender);
            Some(Ratio::between(of(ours)?, of(theirs)?))
        }));
    }
    ratios
}

/// Each thread count against the fewest, by operation and by whether a cache holds the case.
pub fn scaling<'a>(data: &'a Data) -> Vec<Summary<'a>> {
    let mut ratios = Vec::new();
    let series = grouped(data.credible(), |point| {
        (point.contender, point.text(), point.conditions.on(0))
    });
    for (_, points) in series {
        let fewest = least(points.iter().copied(), |point| {
            point.conditions.threads as f64
        });
        let pairs = points
            .into_iter()
            .filter_map(|point| Some(Ratio::between(point, fewest?)));
        ratios.extend(pairs.filter(|ratio| ratio.ideal() > 1.0));
    }
    summarize(&ratios, |Ratio { point, base, .. }| {
        let class = (
            base.case.op,
            base.cache_level().is_none(),
            base.conditions.unplaced(),
        );
        (class, point.contender, point.conditions.threads)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::sources;
    use crate::record::testing::{row, run};

    const A: &str = "reorder u8 2x3 ab ba";
    const B: &str = "reorder u8 5x7 ab ba";

    fn means(summaries: &[Summary]) -> Vec<f64> {
        let rounded = |summary: &Summary| (100.0 * summary.mean).round() / 100.0;
        summaries.iter().map(rounded).collect()
    }

    #[test]
    fn means_are_geometric_and_the_built_in_engine_leads() {
        let sources = sources([run([
            row(A, "naive", 800.0, 90.0),
            row(A, "layoutbench", 100.0, 90.0),
            row(B, "naive", 100.0, 80.0),
            row(B, "layoutbench", 200.0, 80.0),
        ])]);
        let data = Data::new(&sources, None);
        let shares = by_operation(&shares(&data));
        assert_eq!(means(&shares), [0.6, 0.3]);
        assert_eq!(shares[0].lowest.point.text(), B);
        let speedups = by_operation(&speedups(&data));
        assert_eq!(means(&speedups), [2.0]);
        assert_eq!(speedups[0].slower().len(), 1);
    }

    #[test]
    fn a_users_library_leads_wherever_it_was_named() {
        let times = [
            ("layoutbench", 100.0),
            ("naive", 800.0),
            ("./mine.so", 200.0),
        ];
        let sources = sources([run(times.map(|(engine, ns)| row(A, engine, ns, 90.0)))]);
        let data = Data::new(&sources, None);
        assert_eq!(data.name(0), "./mine.so");
        assert_eq!(means(&by_operation(&speedups(&data))), [0.5, 4.0]);
    }

    #[test]
    fn rows_far_over_the_limit_are_in_no_mean() {
        let sources = sources([run([
            row(A, "layoutbench", 100.0, 140.0),
            row(A, "naive", 200.0, 140.0),
            row(B, "layoutbench", 100.0, 160.0),
            row(B, "naive", 900.0, 630.0),
        ])]);
        let data = Data::new(&sources, None);
        assert_eq!(means(&by_operation(&shares(&data))), [1.4, 0.7]);
        assert_eq!(means(&by_operation(&speedups(&data))), [2.0]);
    }

    #[test]
    fn later_runs_meet_the_first_and_each_leading_engine_its_peers() {
        let both = |ns| run(["layoutbench", "naive"].map(|engine| row(A, engine, ns, 1.0)));
        let sources = sources([both(3.0), both(2.0)]);
        let pairings = pairings(&Data::new(&sources, None));
        assert_eq!(pairings, [(2, 0), (3, 1), (0, 1), (2, 3)]);
    }

    #[test]
    fn threads_are_compared_with_the_fewest() {
        let on = |(threads, ns)| {
            let mut row = row(A, "layoutbench", ns, 10.0);
            row.key.threads = threads;
            row
        };
        let sources = sources([run([(4, 40.0), (1, 120.0), (2, 80.0)].map(on))]);
        let data = Data::new(&sources, None);
        let steps = scaling(&data);
        assert_eq!(means(&steps), [1.5, 3.0]);
        assert_eq!(steps[1].lowest.ideal(), 4.0);
    }
}
