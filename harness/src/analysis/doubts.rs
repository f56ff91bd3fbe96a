//! Which rows are in doubt, and whether that could change a conclusion.

use super::ratios::{self, Summary};
use super::stats::grouped;
use super::{Data, Point};
use crate::record::Doubt;

/// If this share of a mean's rows were each off by 30%, the mean would be off by 7%.
const MOST_DISTURBED: f64 = 0.25;

/// The disturbed points that a conclusion rests on: those that are over a quarter of a mean, and
/// the one that is named as furthest from the limit.
pub fn decisive<'a>(data: &'a Data) -> Vec<&'a Point<'a>> {
    let own = ratios::shares(data)
        .into_iter()
        .filter(|share| share.point.contender == 0);
    let weakest = Summary::of(own).map(|own| own.lowest.point);
    let means = grouped(data.credible(), |p| (p.case.op, p.conditions, p.contender));
    let mut decisive = Vec::new();
    for (_, mut points) in means {
        let all = points.len() as f64;
        points.retain(|point| point.row.doubt() == Some(Doubt::Disturbed));
        if points.len() as f64 <= MOST_DISTURBED * all {
            points.retain(|point| weakest.is_some_and(|named| std::ptr::eq(named, *point)));
        }
        decisive.extend(points);
    }
    decisive
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::sources;
    use crate::record::Flag;
    use crate::record::testing::{row, run};

    #[test]
    fn disturbed_rows_matter_in_numbers_or_as_the_weakest_case() {
        for (disturbed, expected) in [(1..3, 0), (1..5, 4), (11..13, 1)] {
            let rows = (1..=12).map(|n| {
                let mut row = row(
                    &format!("copy u8 {n} a"),
                    "naive",
                    100.0 + f64::from(n),
                    90.0,
                );
                row.flags.extend(
                    disturbed
                        .contains(&n)
                        .then_some(Flag::Migrations { count: 2 }),
                );
                row
            });
            let sources = sources([run(rows)]);
            assert_eq!(decisive(&Data::new(&sources, None)).len(), expected);
        }
    }
}
