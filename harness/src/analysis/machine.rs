//! What a first run shows of its machine: bandwidth, the cost of layouts, and threads that pay.

use super::stats::{greatest, grouped, least};
use super::{Conditions, Data, Point};
use crate::cases::Op;
use crate::record::{Doubt, Estimate, Node, Run, median};

/// More threads are worth their CPUs only if they gain this much.
pub const LEAST_THREAD_GAIN: f64 = 1.1;
/// The height and width of the activations that layouts are compared on.
const SIDE: usize = 56;

pub struct Machine<'a> {
    pub run: &'a Run,
    /// The conditions of all figures, where no others are named: those with the fewest threads.
    pub conditions: Conditions,
    /// For each thread count, the copies from the smallest to the largest.
    pub copies: Vec<(usize, Vec<&'a Point<'a>>)>,
    points: Vec<&'a Point<'a>>,
}

/// A tensor in blocks of 16 channels, against the same one in NCHW.
pub struct Padding {
    pub channels: usize,
    pub bytes: f64,
    pub copying: f64,
    /// The time to convert it to blocks, over that of copying it as it is.
    pub converting: Option<f64>,
}

/// Neighbouring sizes for which one thread count is best.
pub struct ThreadChoice {
    pub threads: usize,
    pub working_sets: [u64; 2],
    /// The median speed-up over the fewest threads.
    pub gain: f64,
}

/// The faster of the kernel and the plain loop.
pub fn bandwidth(point: &Point) -> Estimate {
    let limit = point.row.limit_gbps();
    (limit.filter(|limit| limit.value > point.gbps().value)).unwrap_or(point.gbps())
}

impl<'a> Machine<'a> {
    /// `None` unless `run` is a first run with a time for some copy.
    pub fn of(data: &'a Data, run: &'a Run) -> Option<Self> {
        let is_own =
            |point: &&Point| run.settings.describes_machine && std::ptr::eq(point.run, run);
        let points = Vec::from_iter(data.credible().filter(is_own));
        let is_sized = |point: &&Point| point.case.op == Op::Copy && point.case.src.rank() == 1;
        let sized = || points.iter().copied().filter(is_sized);
        let conditions = sized().map(|point| point.conditions).min()?;
        let is_alike = |it: &&Point| it.conditions.on(conditions.threads) == conditions;
        let mut copies = grouped(sized().filter(is_alike), |point| point.conditions.threads);
        copies.sort_by_key(|&(threads, _)| threads);
        Some(Self {
            run,
            conditions,
            copies,
            points,
        })
    }

    /// GB/s in a level of cache, or in main memory for `None`. Sizes near a level's edges are left
    /// out if there are others.
    pub fn gbps_in(copies: &[&Point], level: Option<u32>) -> Option<f64> {
        let within = Vec::from_iter(copies.iter().filter(|point| point.cache_level() == level));
        let inner = match (level, &within[..]) {
            (None, [.., largest]) => std::slice::from_ref(largest),
            (_, [_, inner @ .., _]) if !inner.is_empty() => inner,
            (_, all) => &all[..all.len().min(1)],
        };
        median(&Vec::from_iter(
            inner.iter().map(|point| bandwidth(point).value),
        ))
    }

    /// Reorders without padding, on aligned buffers and on others.
    pub fn conversions(&self) -> Vec<&'a Point<'a>> {
        let mut points = self.activations(Op::Reorder);
        points.retain(|point| !point.case.dst.has_padding() && point.share().is_some());
        points.sort_by_key(|point| point.working_set());
        points
    }

    pub fn paddings(&self) -> Vec<Padding> {
        let find = |op, dims: &[usize], is_blocked: bool| {
            self.activations(op).into_iter().find(
                |Point {
                     case, conditions, ..
                 }| {
                    let is_wanted =
                        case.dst.dims() == dims && case.dst.blocks().is_empty() != is_blocked;
                    is_wanted && *conditions == self.conditions && case.src.order() == [0, 1, 2, 3]
                },
            )
        };
        let padding = |channels| {
            let dims = [1, channels, SIDE, SIDE];
            let (plain, blocked) = (find(Op::Copy, &dims, false)?, find(Op::Copy, &dims, true)?);
            Some(Padding {
                channels,
                bytes: blocked.row.bytes as f64 / plain.row.bytes as f64,
                copying: blocked.ns.value / plain.ns.value,
                converting: find(Op::Reorder, &dims, true).map(|it| it.ns.value / plain.ns.value),
            })
        };
        [3, 17, 64].into_iter().filter_map(padding).collect()
    }

    fn activations(&self, op: Op) -> Vec<&'a Point<'a>> {
        let is_wanted = |point: &&Point| {
            let offsets = self.conditions.offsets;
            let is_alike = Conditions {
                offsets,
                ..point.conditions
            } == self.conditions;
            let is_f32 = point.case.src.dtype().name() == "f32";
            is_alike && is_f32 && point.case.op == op && point.case.src.dims().ends_with(&[SIDE; 2])
        };
        self.points.iter().copied().filter(is_wanted).collect()
    }

    /// Whether other work took the CPUs from over a quarter of the copies on some thread count.
    pub fn was_busy(&self) -> bool {
        let is_busy = |point: &&&Point| point.row.doubt() == Some(Doubt::Busy);
        (self.copies.iter()).any(|(_, all)| 4 * all.iter().filter(is_busy).count() > all.len())
    }

    /// For each size the fewest threads that come near the best time, joined into ranges.
    pub fn thread_choices(&self) -> Vec<ThreadChoice> {
        let all = self.copies.iter().flat_map(|(_, copies)| copies);
        let mut sizes = grouped(all, |point| point.working_set());
        sizes.sort_by_key(|&(bytes, _)| bytes);
        let choose = |(bytes, points): &(u64, Vec<&&Point>)| {
            let best = least(points, |point| point.ns.value)?.ns.value;
            let near = points
                .iter()
                .find(|it| it.ns.value < LEAST_THREAD_GAIN * best)?;
            Some((
                near.conditions.threads,
                *bytes,
                points[0].ns.value / near.ns.value,
            ))
        };
        let mut choices = Vec::from_iter(sizes.iter().filter_map(choose));
        // One size that differs from both of its neighbours is noise.
        for at in 2..choices.len() {
            if choices[at - 2].0 == choices[at].0 {
                choices[at - 1].0 = choices[at].0;
            }
        }
        let ranges = choices
            .chunk_by(|a, b| a.0 == b.0)
            .map(|range| ThreadChoice {
                threads: range[0].0,
                working_sets: [range[0].1, range[range.len() - 1].1],
                gain: median(&Vec::from_iter(range.iter().map(|it| it.2))).unwrap_or(1.0),
            });
        ranges.collect()
    }

    /// The copy on a node's own memory, and those on other nodes' by the same CPUs.
    pub fn local_and_remote(&self) -> Option<(&'a Point<'a>, Vec<&'a Point<'a>>)> {
        let is_bound = |point: &&Point| {
            let on = point.conditions;
            matches!((on.cpu, on.src), (Some(Node::Id(_)), Some(Node::Id(_))))
                && on.src == on.dst
                && on.offsets.are_zero()
        };
        let bound = || self.points.iter().copied().filter(is_bound);
        let local = bound().filter(|it| it.conditions.cpu == it.conditions.src);
        let local = greatest(local, |point| point.working_set() as f64)?;
        let is_remote = |point: &&Point| {
            let (on, own) = (point.conditions, local.conditions);
            let is_alike = (on.unplaced(), on.cpu) == (own.unplaced(), own.cpu);
            is_alike && point.case == local.case && on.src != own.src
        };
        let remote = Vec::from_iter(bound().filter(is_remote));
        (!remote.is_empty()).then_some((local, remote))
    }
}
