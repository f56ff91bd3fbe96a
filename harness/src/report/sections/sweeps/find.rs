//! Finding the sweeps among a run's cases, and the cliffs in a sweep.

use crate::analysis::Point;
use crate::analysis::stats::{distinct, grouped};
use crate::record::median;

/// What moves from one case of a sweep to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Along {
    /// One extent, in small steps or over few sizes.
    Dim(usize),
    /// The working set, in strides that cross caches.
    Size,
}

/// Cases that differ only in their dims, for one contender in one conditions, the smallest first.
pub struct Sweep<'a> {
    pub along: Along,
    /// The case, with `*` for the extents that move: the same for all contenders.
    pub pattern: String,
    pub points: Vec<&'a Point<'a>>,
}

/// A dip, or the first point after a fall that the limit does not share.
pub struct Cliff<'a> {
    pub point: &'a Point<'a>,
    /// Its throughput as a fraction of its neighbours'.
    pub depth: f64,
    /// Whether it also falls against the limit, which puts the cause in the kernel.
    pub limit_holds: bool,
}

/// Fewer cases than these fall into line by chance in an ordinary suite.
const LEAST_ALONG_A_DIM: usize = 3;
const LEAST_ALONG_SEVERAL: usize = 5;
/// A cliff has less than this fraction of its neighbours' throughput.
pub const CLIFF: f64 = 0.7;
const NEIGHBOURS: usize = 3;

pub fn sweeps<'a>(points: &'a [Point<'a>]) -> Vec<Sweep<'a>> {
    let families = grouped(points, |point| {
        (
            words(point, |_| true),
            point.case.src.rank(),
            point.contender,
            point.conditions,
        )
    });
    families
        .into_iter()
        .flat_map(|(_, family)| of_family(family))
        .collect()
}

fn of_family<'a>(mut family: Vec<&'a Point<'a>>) -> Vec<Sweep<'a>> {
    family.sort_by_key(|point| (point.working_set(), point.case.src.element_count()));
    let extents =
        |dim: usize| distinct(family.iter().map(|point| point.case.src.dims()[dim])).len();
    let moving: Vec<usize> = (0..family[0].case.src.rank())
        .filter(|&dim| extents(dim) > 1)
        .collect();
    let along = |dim: usize| {
        let mut lines = grouped(family.iter().copied(), |point| {
            words(point, |index| index == dim)
        });
        lines.retain(|(_, points)| points.len() >= LEAST_ALONG_A_DIM);
        (dim, lines)
    };
    // Of a product of ranges, the longest is the axis; channels win a tie.
    let longest = moving
        .iter()
        .copied()
        .map(along)
        .max_by_key(|(dim, lines)| {
            (
                lines.iter().map(|(_, points)| points.len()).max(),
                *dim == 1,
            )
        });
    match longest {
        Some((dim, lines)) if !lines.is_empty() => lines
            .into_iter()
            .map(|(pattern, points)| {
                let least_span = if dim == 1 { 256 } else { 16 };
                let along = if strides_over(&points, least_span) {
                    Along::Size
                } else {
                    Along::Dim(dim)
                };
                Sweep {
                    along,
                    pattern,
                    points,
                }
            })
            .collect(),
        _ if family.len() >= LEAST_ALONG_SEVERAL && grows_steadily(&family) => {
            let pattern = words(family[0], |index| moving.contains(&index));
            vec![Sweep {
                along: Along::Size,
                pattern,
                points: family,
            }]
        }
        _ => Vec::new(),
    }
}

/// The case with `*` for the dims that are `hidden`.
fn words(point: &Point, hidden: impl Fn(usize) -> bool) -> String {
    let dims = point.case.src.dims().iter().enumerate();
    let dims: Vec<_> = dims
        .map(|(index, extent)| {
            if hidden(index) {
                "*".into()
            } else {
                extent.to_string()
            }
        })
        .collect();
    let dims = dims.join("x");
    let mut words: Vec<&str> = point.text().split(' ').collect();
    if let Some(word) = words.get_mut(2) {
        *word = &dims;
    }
    words.join(" ")
}

/// Whether the working set grows by `least_span` or more, in steps that suit a logarithmic axis.
fn strides_over(points: &[&Point], least_span: u64) -> bool {
    let size = |index: usize| points[index].working_set() as f64;
    let (first, middle, last) = (size(0), size(points.len() / 2), size(points.len() - 1));
    last >= first * least_span as f64 && middle < last / 3.0
}

fn grows_steadily(points: &[&Point]) -> bool {
    let grows = |a: &Point, b: &Point| {
        a.case
            .src
            .dims()
            .iter()
            .zip(b.case.src.dims())
            .all(|(a, b)| a <= b)
    };
    points.windows(2).all(|pair| grows(pair[0], pair[1]))
}

impl<'a> Sweep<'a> {
    /// The case, with the range of each extent that moves.
    pub fn name(&self) -> String {
        let ends =
            [self.points[0], self.points[self.points.len() - 1]].map(|point| point.case.src.dims());
        let ranges = ends[0]
            .iter()
            .zip(ends[1])
            .filter(|(first, last)| first != last);
        ranges.fold(self.pattern.clone(), |name, (first, last)| {
            name.replacen('*', &format!("{{{first}..{last}}}"), 1)
        })
    }

    pub fn cliffs(&self) -> impl Iterator<Item = Cliff<'a>> {
        (0..self.points.len()).filter_map(|index| self.cliff_at(index))
    }

    fn cliff_at(&self, index: usize) -> Option<Cliff<'a>> {
        let point = self.points[index];
        let before = &self.points[index.saturating_sub(NEIGHBOURS)..index];
        let after = &self.points[index + 1..self.points.len().min(index + 1 + NEIGHBOURS)];
        let previous = &before[before.len().saturating_sub(1)..];
        let by_the_kernel = |cliff: &Cliff| cliff.limit_holds;
        // Calls cost time and caches end, so a fall on one side counts only if the limit holds.
        let dip = || below(point, &[before, after]);
        let edge = || below(point, &[before, previous]).filter(by_the_kernel);
        let start = || {
            below(point, &[after])
                .filter(|cliff| by_the_kernel(cliff) && index == 0 && self.along != Along::Size)
        };
        dip().or_else(edge).or_else(start)
    }
}

/// `point`, if it is far below the median of each of `sides`.
fn below<'a>(point: &'a Point<'a>, sides: &[&[&Point]]) -> Option<Cliff<'a>> {
    let lowest = |measure: fn(&Point) -> Option<f64>| {
        let median = |side: &&[&Point]| {
            median(
                &side
                    .iter()
                    .filter_map(|point| measure(point))
                    .collect::<Vec<_>>(),
            )
        };
        sides
            .iter()
            .map(median)
            .try_fold(f64::INFINITY, |lowest, median| Some(lowest.min(median?)))
    };
    let throughput = lowest(|point| Some(point.gbps().value))?;
    let shares = point.share().zip(lowest(|point| point.share()));
    (point.gbps().high < CLIFF * throughput).then(|| Cliff {
        point,
        depth: point.gbps().value / throughput,
        limit_holds: shares.is_some_and(|(own, others)| own < CLIFF * others),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Data;
    use crate::analysis::Source;
    use crate::record::testing::{row, run};

    /// Each sweep among cases with these dims, times and limits: its axis, name and cliffs.
    fn found(
        cases: impl IntoIterator<Item = (String, (f64, f64))>,
    ) -> Vec<(Along, String, Vec<String>)> {
        let rows = cases
            .into_iter()
            .map(|(dims, (ns, limit_ns))| row(&format!("copy f32 {dims} abc"), "x", ns, limit_ns));
        let sources = [Source {
            name: String::new(),
            run: run(rows),
        }];
        let data = Data::new(&sources, None);
        let cliffs = |sweep: &Sweep| {
            sweep
                .cliffs()
                .map(|cliff| cliff.point.text().to_owned())
                .collect()
        };
        sweeps(&data.points)
            .iter()
            .map(|sweep| (sweep.along, sweep.name(), cliffs(sweep)))
            .collect()
    }

    #[test]
    fn dips_and_falls_of_the_kernel_are_cliffs_and_the_end_of_a_cache_is_not() {
        let times = |channels| match channels {
            1 | 7 => (50.0, 10.0),
            ..13 => (20.0, 10.0),
            13..17 => (60.0, 30.0),
            _ => (200.0, 30.0),
        };
        let cliffs = [1, 7, 17].map(|channels| format!("copy f32 1x{channels}x8 abc"));
        assert_eq!(
            found((1..=20).map(|c| (format!("1x{c}x8"), times(c)))),
            [(
                Along::Dim(1),
                "copy f32 1x{1..20}x8 abc".into(),
                cliffs.into()
            )]
        );
    }

    #[test]
    fn the_axis_follows_what_moves() {
        let axes = |dims: Vec<String>| -> Vec<_> {
            found(dims.into_iter().map(|dims| (dims, (20.0, 10.0))))
                .into_iter()
                .map(|(along, name, _)| (along, name))
                .collect()
        };
        let size = |dims: &str| (Along::Size, format!("copy f32 {dims} abc"));
        assert_eq!(
            axes((0..8).map(|n| format!("{}x4x8", 1 << n)).collect()),
            [size("{1..128}x4x8")]
        );
        assert_eq!(
            axes((0..6).map(|n| format!("1x{0}x{0}", 4 << n)).collect()),
            [size("1x{4..128}x{4..128}")]
        );
        let product = axes(
            (0..20)
                .map(|n| format!("{}x4x{}", 1 + n / 10, 60 + n % 10))
                .collect(),
        );
        assert_eq!(
            product,
            ["1x4x{60..69}", "2x4x{60..69}"]
                .map(|dims| (Along::Dim(2), format!("copy f32 {dims} abc")))
        );
        assert_eq!(
            axes(
                ["1x2x3", "9x4x1", "2x8x8", "5x1x7", "3x3x2"]
                    .map(String::from)
                    .into()
            ),
            []
        );
    }
}
