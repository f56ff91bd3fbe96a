//! Finding the sweeps among a run's cases, and the cliffs in a sweep.

use super::stats::{distinct, greatest, grouped, least};
use super::{Data, Point};
use crate::cases::Op;
use crate::record::median;
use crate::text;

/// What moves from one case of a sweep to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Along {
    /// One extent, in small steps or over few sizes.
    Dim(usize),
    /// The working set, in strides that cross caches.
    Size,
    /// The bytes that one index of a gather or a scatter stands for.
    Block,
}

/// Cases that differ only in their dims, for one contender under the same conditions.
pub struct Sweep<'a> {
    pub along: Along,
    /// The case, with `*` for the extents that move: the same for all contenders.
    pub pattern: String,
    /// The smallest first.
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
/// From this share of the limit, which moves its bytes in one piece, paging counts as free.
pub const FREE_PAGING: f64 = 0.9;

pub fn find<'a>(data: &'a Data) -> Vec<Sweep<'a>> {
    // A model's cases fall into line by chance.
    let points = data.credible().filter(|p| p.run.replay.is_none());
    let families = grouped(points, |p| {
        let pattern = with_entries(&pattern(p, |_| true), |_| "*".into());
        (pattern, p.contender, p.conditions)
    });
    families
        .into_iter()
        .flat_map(|(_, family)| of_family(family))
        .collect()
}

/// Whether sweeping is what the run was for.
pub fn are_most_of(data: &Data, sweeps: &[Sweep]) -> bool {
    let lengths = || sweeps.iter().map(|sweep| sweep.points.len());
    2 * lengths().sum::<usize>() > data.points.len() && lengths().any(|length| length > 4)
}

/// The first contender's first, and the deepest first.
pub fn cliffs<'a>(sweeps: &[Sweep<'a>]) -> Vec<Cliff<'a>> {
    let mut cliffs: Vec<Cliff> = sweeps.iter().flat_map(Sweep::cliffs).collect();
    cliffs.sort_by(|a, b| a.depth.total_cmp(&b.depth));
    cliffs.sort_by_key(|cliff| cliff.point.contender != 0);
    cliffs
}

/// The fraction of a case's bytes that are elements.
pub fn useful_share(point: &Point) -> f64 {
    let sides = [&point.case.src, &point.case.dst].into_iter();
    let moved_padding = sides.zip(point.case.moved_bytes()).map(|(side, moved)| {
        side.padding_bytes() as f64 * (moved as f64 / side.padded_bytes().max(1) as f64)
    });
    let padding: f64 = moved_padding.sum();
    match point.case.op {
        Op::ZeroPad => 1.0,
        _ => 1.0 - padding / point.case.bytes().max(1) as f64,
    }
}

fn of_family<'a>(mut family: Vec<&'a Point<'a>>) -> Vec<Sweep<'a>> {
    family.sort_by_key(|point| (point.working_set(), point.case.src.element_count()));
    let moves = |dim: &usize| distinct(family.iter().map(|p| dims(p)[*dim])).len() > 1;
    let moving: Vec<usize> = (0..dims(family[0]).len()).filter(moves).collect();
    let along = |&dim: &usize| {
        let mut lines = grouped(family.clone(), |p| pattern(p, |index| index == dim));
        lines.retain(|(_, points)| points.len() >= LEAST_ALONG_A_DIM);
        let longest = lines.iter().map(|(_, points)| points.len()).max()?;
        Some((longest, dim, lines))
    };
    // Of a product of ranges, the longest is the axis; channels win a tie.
    let candidates = moving.iter().filter_map(along);
    let (dim, lines) = match candidates.max_by_key(|&(length, dim, _)| (length, dim == 1)) {
        Some((_, dim, lines)) => (Some(dim), lines),
        None if family.len() >= LEAST_ALONG_SEVERAL
            && (differ_in_blocks(&family) || grows_steadily(&family)) =>
        {
            let pattern = pattern(family[0], |dim| moving.contains(&dim));
            (None, vec![(pattern, family)])
        }
        None => return Vec::new(),
    };
    let sweep = |(pattern, mut points): (_, Vec<&'a Point>)| {
        let dim = dim.filter(|&dim| !strides_over(&points, if dim == 1 { 256 } else { 16 }));
        let mut along = dim.map_or(Along::Size, Along::Dim);
        if differ_in_blocks(&points) {
            points.sort_by_key(|point| point.case.block_bytes());
            along = Along::Block;
        }
        Sweep {
            along,
            pattern,
            points,
        }
    };
    lines.into_iter().map(sweep).collect()
}

fn dims(point: &Point) -> Vec<usize> {
    point.case.dims()
}

fn differ_in_blocks(points: &[&Point]) -> bool {
    distinct(points.iter().filter_map(|point| point.case.block_bytes())).len() == points.len()
}

/// `line` with other words for the entries of its gather, which is side 0, and of its scatter.
fn with_entries(line: &str, entries: impl Fn(usize) -> String) -> String {
    let words = line.split(' ').map(|word| {
        let side = ["gather=", "scatter="]
            .iter()
            .position(|it| word.starts_with(it));
        match side.zip(word.split_once(':')) {
            Some((side, (option, _))) => format!("{option}:{}", entries(side)),
            None => word.into(),
        }
    });
    text::joined(words, " ")
}

/// The canonical case with `*` for the dims that are `hidden`, and without the shapes of its scale
/// and shift, which move with them.
fn pattern(point: &Point, hidden: impl Fn(usize) -> bool) -> String {
    let line = with_dims(point, point.text(), |dim| hidden(dim).then(|| "*".into()));
    let words = line.split(' ').map(|word| match word.split_once('=') {
        Some((option @ ("scale" | "shift"), _)) => option,
        _ => word,
    });
    text::joined(words, " ")
}

/// A line of the point's case, with other words for some of its extents, in options too.
fn with_dims(point: &Point, line: &str, other: impl Fn(usize) -> Option<String>) -> String {
    let dims = dims(point);
    let words = line.split(' ').map(|word| {
        let (option, shape) = word.split_at(word.find('=').map_or(0, |at| at + 1));
        let is_shape =
            matches!(option, "" | "scale=" | "shift=") && shape.split('x').count() == dims.len();
        let extents = shape.split('x').enumerate().map(|(dim, extent)| {
            let is_whole = is_shape && extent.parse() == Ok(dims[dim]);
            is_whole
                .then(|| other(dim))
                .flatten()
                .unwrap_or(extent.into())
        });
        option.to_owned() + &extents.collect::<Vec<_>>().join("x")
    });
    text::joined(words, " ")
}

/// Whether the working set grows by `least_span` or more, in steps that suit a logarithmic axis.
fn strides_over(points: &[&Point], least_span: u64) -> bool {
    let size = |index: usize| points[index].working_set() as f64;
    let (first, middle, last) = (size(0), size(points.len() / 2), size(points.len() - 1));
    last >= first * least_span as f64 && middle < last / 3.0
}

fn grows_steadily(points: &[&Point]) -> bool {
    points.is_sorted_by(|a, b| dims(a).iter().zip(dims(b)).all(|(&a, b)| a <= b))
}

impl<'a> Sweep<'a> {
    /// The case, with the range of each extent that moves.
    pub fn name(&self) -> String {
        let (first, last) = (self.points[0], self.points[self.points.len() - 1]);
        let range = |from: usize, to: usize| (from != to).then(|| format!("{{{from}..{to}}}"));
        let name = with_dims(last, &last.name, |dim| {
            range(dims(first)[dim], dims(last)[dim])
        });
        with_entries(&name, |side| {
            let [from, to] =
                [first, last].map(|it| it.case.pagings()[side].map_or(0, |it| it.entries));
            range(from, to).unwrap_or(to.to_string())
        })
    }

    /// The first point from which every one reaches [`FREE_PAGING`].
    pub fn free_from(&self) -> Option<&'a Point<'a>> {
        let is_free = |point: &&&Point| point.share().is_some_and(|share| share >= FREE_PAGING);
        self.points.iter().rev().take_while(is_free).last().copied()
    }

    pub fn position(&self, point: &Point) -> f64 {
        match self.along {
            Along::Dim(dim) => dims(point)[dim] as f64,
            Along::Size => point.working_set() as f64,
            Along::Block => point.case.block_bytes().unwrap_or(1) as f64,
        }
    }

    /// Counting padding as work would hide the sawtooth that it causes.
    pub fn counts_elements_only(&self) -> bool {
        matches!(self.along, Along::Dim(_))
            && self.points.iter().any(|point| useful_share(point) < 1.0)
    }

    /// The neighbours between which the share of padding grows most.
    pub fn steepest_padding_step(&self) -> Option<[&'a Point<'a>; 2]> {
        let growth = |pair: &&[&Point]| useful_share(pair[0]) - useful_share(pair[1]);
        let step = greatest(self.points.windows(2), growth)?;
        (growth(&step) > 0.0).then(|| [step[0], step[1]])
    }

    pub fn slowest(&self) -> Option<&'a Point<'a>> {
        least(self.points.iter().copied(), |point| point.gbps().value)
    }

    /// The median throughput in each level of cache; `None` is main memory.
    pub fn median_gbps(&self) -> Vec<(Option<u32>, f64)> {
        let levels = grouped(&self.points, |point| point.cache_level()).into_iter();
        levels
            .filter_map(|(level, there)| {
                let rates: Vec<f64> = there.iter().map(|point| point.gbps().value).collect();
                Some((level, median(&rates)?))
            })
            .collect()
    }

    /// The position at which the working set outgrows each cache, with its level and size.
    pub fn cache_ends(&self) -> Vec<(f64, u32, u64)> {
        let end = |(level, bytes): (u32, u64)| {
            let beyond = self.points.iter().position(|p| p.working_set() > bytes)?;
            let (a, b) = (self.points[beyond.checked_sub(1)?], self.points[beyond]);
            let part =
                (bytes - a.working_set()) as f64 / (b.working_set() - a.working_set()) as f64;
            let (from, to) = (self.position(a), self.position(b));
            Some((from + part * (to - from), level, bytes))
        };
        self.points[0].caches().filter_map(end).collect()
    }

    pub fn cliffs(&self) -> impl Iterator<Item = Cliff<'a>> {
        (0..self.points.len()).filter_map(|index| self.cliff_at(index))
    }

    fn cliff_at(&self, index: usize) -> Option<Cliff<'a>> {
        let point = self.points[index];
        let before = &self.points[index.saturating_sub(NEIGHBOURS)..index];
        let after = &self.points[index + 1..self.points.len().min(index + 1 + NEIGHBOURS)];
        let previous = &before[before.len().saturating_sub(1)..];
        // Calls cost time and caches end, so a fall on one side counts only if the limit holds.
        let one_sided = match (index, self.along) {
            (0, Along::Dim(_)) => below(point, &[after]),
            _ => below(point, &[before, previous]),
        };
        below(point, &[before, after]).or(one_sided.filter(|cliff| cliff.limit_holds))
    }
}

/// `point`, if it is far below the median of each of `sides`.
fn below<'a>(point: &'a Point<'a>, sides: &[&[&Point]]) -> Option<Cliff<'a>> {
    let lowest = |measure: fn(&&Point) -> Option<f64>| {
        sides.iter().try_fold(f64::INFINITY, |lowest, side| {
            let values: Vec<f64> = side.iter().filter_map(measure).collect();
            Some(lowest.min(median(&values)?))
        })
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
    use crate::analysis::testing::sources;
    use crate::record::testing::{row, run};

    /// Each sweep among cases with these dims, times and limits: its axis, name and cliffs.
    fn found(
        cases: impl IntoIterator<Item = (String, (f64, f64))>,
    ) -> Vec<(Along, String, Vec<String>)> {
        let rows = cases
            .into_iter()
            .map(|(dims, (ns, limit_ns))| row(&format!("copy f32 {dims} abc"), "x", ns, limit_ns));
        let sources = sources([run(rows)]);
        let data = Data::new(&sources, None);
        let cliffs = |sweep: &Sweep| {
            sweep
                .cliffs()
                .map(|cliff| cliff.point.text().to_owned())
                .collect()
        };
        find(&data)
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
                "copy f32 1x{1..20}x8 NCW".into(),
                cliffs.into()
            )]
        );
    }

    #[test]
    fn conversions_and_4_bit_types_sweep_too() {
        for (line, name) in [
            (
                "convert u8 f32 1x{1..6}x8x8 nhwc nchw scale=channel flip=d",
                "convert u8 f32 1x{1..6}x8x8 NHWC NCHW scale=1x{1..6}x1x1 flip=d",
            ),
            (
                "reorder s4 8x{3..8} ab ba",
                "reorder s4 8x{3..8} row-major column-major",
            ),
        ] {
            let cases = crate::cases::parse_line(line).unwrap();
            let sources = sources([run(cases
                .iter()
                .map(|case| row(&case.to_string(), "naive", 2.0, 1.0)))]);
            let data = Data::new(&sources, None);
            let found: Vec<_> = find(&data)
                .iter()
                .map(|s| (s.name(), s.points.len()))
                .collect();
            assert_eq!(found, [(name.to_owned(), 6)]);
        }
    }

    #[test]
    fn paging_is_free_from_the_block_after_which_the_limit_is_always_near() {
        // Each block's size, and the time beside a limit of 10.
        let times = [
            (64, 30.0),
            (128, 10.5),
            (256, 12.0),
            (512, 11.0),
            (1024, 10.0),
        ];
        type Line = fn(usize) -> String;
        let growing: Line = |block| format!("copy u8 8x{block} ab gather=a:32");
        let same_bytes: Line = |block| {
            format!(
                "copy u8 {}x{block} ab scatter=a:{}",
                4096 / block,
                8192 / block
            )
        };
        for (line, name) in [
            (growing, "8x{64..1024} row-major gather=a:32"),
            (
                same_bytes,
                "{64..4}x{64..1024} row-major scatter=a:{128..8}",
            ),
        ] {
            let sources = sources([run(
                times.map(|(block, ns)| row(&line(block), "x", ns, 10.0))
            )]);
            let data = Data::new(&sources, None);
            let [sweep] = &find(&data)[..] else {
                panic!("{name}")
            };
            assert_eq!(
                (sweep.along, sweep.name()),
                (Along::Block, format!("copy u8 {name}"))
            );
            assert_eq!(sweep.position(sweep.free_from().unwrap()), 512.0);
        }
    }

    #[test]
    fn the_axis_follows_what_moves() {
        let axes = |dims: Vec<String>| -> Vec<_> {
            found(dims.into_iter().map(|dims| (dims, (20.0, 10.0))))
                .into_iter()
                .map(|(along, name, _)| (along, name))
                .collect()
        };
        let size = |dims: &str| (Along::Size, format!("copy f32 {dims} NCW"));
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
                .map(|dims| (Along::Dim(2), format!("copy f32 {dims} NCW")))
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
