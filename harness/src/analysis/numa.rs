//! What it costs to have the buffers on other nodes than the CPUs.

use super::stats::{geometric_mean, greatest, grouped, least};
use super::{Conditions, Data, Point};
use crate::record::{Bandwidth, Node, NodeMemory};

/// A node is saturated by the fewest threads that reach this share of its best bandwidth.
pub const SATURATED: f64 = 0.9;

/// Where the buffers are, seen from the CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Distance {
    Local,
    RemoteSource,
    RemoteDestination,
    Remote,
    Interleaved,
    AllNodes,
}

impl Distance {
    fn of(conditions: Conditions) -> Option<Self> {
        let (cpu, dst) = (conditions.cpu?, conditions.dst?);
        // Zero-pad has no source.
        let src = conditions.src.unwrap_or(dst);
        Some(match (src == cpu, dst == cpu) {
            _ if [src, dst].contains(&Node::Interleaved) => Self::Interleaved,
            _ if cpu == Node::All => Self::AllNodes,
            (true, true) => Self::Local,
            (false, true) => Self::RemoteSource,
            (true, false) => Self::RemoteDestination,
            (false, false) => Self::Remote,
        })
    }

    pub fn is_remote(self) -> bool {
        (Self::RemoteSource..=Self::Remote).contains(&self)
    }
}

/// A point that was bound to nodes.
pub struct Placed<'a> {
    pub point: &'a Point<'a>,
    pub distance: Distance,
    /// The time over that of the same CPUs on their own memory.
    pub penalty: Option<f64>,
    /// The same or, for CPUs without memory of their own, over their best time.
    pub cost: f64,
}

/// Geometric means over placements at one distance.
pub struct Means<'a> {
    pub first: &'a Placed<'a>,
    pub count: usize,
    pub gbps: Option<f64>,
    pub share: Option<f64>,
    pub penalty: Option<f64>,
}

pub fn placed<'a>(data: &'a Data) -> Vec<Placed<'a>> {
    let bound = data
        .credible()
        .filter_map(|p| Some((p, Distance::of(p.conditions)?)));
    let same_cpus = grouped(bound, |(p, _)| {
        (
            p.text(),
            p.contender,
            p.conditions.unplaced(),
            p.conditions.cpu,
        )
    });
    let mut placed = Vec::new();
    for (_, alike) in same_cpus {
        let local = alike.iter().find(|(_, to)| *to == Distance::Local);
        let best = least(&alike, |(point, _)| point.ns.value);
        for &(point, distance) in &alike {
            let over = |(other, _): &(&Point, _)| point.ns.value / other.ns.value;
            placed.push(Placed {
                point,
                distance,
                penalty: local.map(over).filter(|_| distance != Distance::Local),
                cost: local.or(best).map_or(1.0, over),
            });
        }
    }
    placed
}

/// For each case, contender, set of conditions and distance.
pub fn by_distance<'a>(placed: &'a [Placed]) -> Vec<Means<'a>> {
    let of_case = |(_, placed): (_, Vec<&'a Placed>)| {
        let mut classes = grouped(placed, |p| {
            (p.point.contender, p.point.conditions.unplaced(), p.distance)
        });
        classes.sort_by_key(|(class, _)| *class);
        classes.into_iter().map(|(_, alike)| means(&alike))
    };
    let cases = grouped(placed, |placed| placed.point.text());
    cases.into_iter().flat_map(of_case).collect()
}

/// For each operation at `distance`: the first contender on its most threads.
pub fn by_operation<'a>(placed: &'a [Placed], distance: Distance) -> Vec<Means<'a>> {
    let there = || own(placed).filter(|placed| placed.distance == distance);
    let most = there().map(|placed| placed.point.conditions.threads).max();
    let on_most = there().filter(|placed| Some(placed.point.conditions.threads) == most);
    let operations = grouped(on_most, |placed| placed.point.case.op);
    operations.iter().map(|(_, alike)| means(alike)).collect()
}

/// The first contender's costliest remote placement.
pub fn costliest<'a>(placed: &'a [Placed]) -> Option<&'a Placed<'a>> {
    let remote = own(placed).filter(|placed| placed.distance.is_remote());
    greatest(remote, |placed| placed.penalty.unwrap_or(0.0))
}

fn own<'a>(placed: &'a [Placed]) -> impl Iterator<Item = &'a Placed<'a>> {
    let all = placed.iter();
    all.filter(|other| other.point.contender == placed[0].point.contender)
}

fn means<'a>(alike: &[&'a Placed]) -> Means<'a> {
    let mean = |of: fn(&Placed) -> Option<f64>| geometric_mean(alike.iter().filter_map(|p| of(p)));
    Means {
        first: alike[0],
        count: alike.len(),
        gbps: mean(|placed| Some(placed.point.gbps().value)),
        share: mean(|placed| placed.point.share()),
        penalty: mean(|placed| placed.penalty),
    }
}

/// One kind of traffic between two nodes, on more and more threads.
pub struct Sweep<'a> {
    /// The fewest threads first.
    pub points: Vec<&'a Bandwidth>,
    pub best: &'a Bandwidth,
    /// `None` if only the most threads come near the best, so that more might do better still.
    pub saturation: Option<&'a Bandwidth>,
}

pub fn sweeps(memory: &NodeMemory) -> Vec<Sweep<'_>> {
    let alike = grouped(&memory.bandwidths, |point| {
        (point.cpu_node, point.memory_node, point.traffic)
    });
    let sweeps = alike.into_iter().filter_map(|(_, mut points)| {
        points.sort_by_key(|point| point.threads);
        let best = *greatest(&points, |point| point.gbps().value)?;
        let is_near = |point: &&Bandwidth| point.gbps().value >= SATURATED * best.gbps().value;
        let saturation = points[..points.len() - 1].iter().copied().find(is_near);
        Some(Sweep {
            points,
            best,
            saturation,
        })
    });
    sweeps.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::sources;
    use crate::record::testing::{row, run};

    #[test]
    fn a_penalty_is_against_the_same_cpus_on_their_own_memory() {
        let on = |(nodes, ns): ([u32; 3], f64)| {
            let mut row = row("copy u8 9 a", "layoutbench", ns, 90.0);
            [row.key.cpu_node, row.key.src_node, row.key.dst_node] =
                nodes.map(|id| Some(Node::Id(id)));
            row
        };
        // Node 2 has no memory.
        let rows = [
            ([0, 0, 0], 100.0),
            ([0, 1, 0], 125.0),
            ([1, 1, 1], 200.0),
            ([1, 0, 0], 300.0),
            ([2, 0, 0], 400.0),
            ([2, 1, 1], 800.0),
        ];
        let sources = sources([run(rows.map(on))]);
        let data = Data::new(&sources, None);
        let placed = placed(&data);
        let costs: Vec<_> = placed
            .iter()
            .map(|p| (p.distance, p.penalty, p.cost))
            .collect();
        assert_eq!(
            costs,
            [
                (Distance::Local, None, 1.0),
                (Distance::RemoteSource, Some(1.25), 1.25),
                (Distance::Local, None, 1.0),
                (Distance::Remote, Some(1.5), 1.5),
                (Distance::Remote, None, 1.0),
                (Distance::Remote, None, 2.0),
            ]
        );
        assert_eq!(costliest(&placed).unwrap().penalty, Some(1.5));
    }
}
