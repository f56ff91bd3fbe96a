//! Which layout? What each costs to hold, to reach and to use.

use layoutbench_layouts::Descriptor;

use super::stats::{distinct, grouped};
use super::{Data, Point};
use crate::cases::Op;

/// Layouts are not timed in turns with each other, so a smaller saving than this may be drift.
pub const LEAST_SAVING: f64 = 0.1;

/// One tensor in several layouts, for one contender in the same conditions.
pub struct Study<'a> {
    pub points: Vec<&'a Point<'a>>,
    /// The data arrives in the first.
    pub layouts: Vec<&'a Descriptor>,
}

/// A conversion after which a use is cheaper.
pub struct Payback<'a> {
    pub conversion: &'a Point<'a>,
    pub op: Op,
    pub saved_ns: f64,
    pub uses: usize,
    pub uses_with_return: Option<usize>,
}

impl<'a> Study<'a> {
    pub fn all(data: &'a Data) -> Vec<Self> {
        let points = data.points.iter();
        let points = points.filter(|point| point.run.settings.kind == "layouts");
        let mut groups = grouped(points, |point| (point.contender, point.conditions));
        groups.sort_by_key(|&(key, _)| key);
        let study = |(_, points): (_, Vec<&'a Point>)| Self {
            layouts: distinct(points.iter().map(|point| &point.case.src)),
            points,
        };
        groups.into_iter().map(study).collect()
    }

    /// The fastest first.
    pub fn ranked(&self, op: Op) -> Vec<&'a Point<'a>> {
        let mut points = Vec::from_iter(self.points.iter().copied().filter(|it| it.case.op == op));
        points.sort_by(|a, b| a.ns.value.total_cmp(&b.ns.value));
        points
    }

    pub fn on(&self, op: Op, layout: &Descriptor) -> Option<&'a Point<'a>> {
        self.ranked(op)
            .into_iter()
            .find(|it| it.case.src == *layout)
    }

    pub fn conversion(&self, from: &Descriptor, to: &Descriptor) -> Option<&'a Point<'a>> {
        let op = if from == to { Op::Copy } else { Op::Reorder };
        let mut points = self.ranked(op).into_iter();
        points.find(|it| it.case.src == *from && it.case.dst == *to)
    }

    pub fn uses(&self) -> Vec<Op> {
        let ops = self.points.iter().map(|point| point.case.op);
        distinct(ops.filter(|op| matches!(op, Op::Bias | Op::Mean)))
    }

    /// The soonest first.
    pub fn paybacks(&self) -> Vec<Payback<'a>> {
        let payback = |conversion: &'a Point, op| {
            let (from, to) = (&conversion.case.src, &conversion.case.dst);
            let (before, after) = (self.on(op, from)?, self.on(op, to)?);
            let saved_ns = before.ns.value - after.ns.value;
            let uses = |back: f64| ((conversion.ns.value + back) / saved_ns).ceil() as usize;
            is_cheaper(after, before).then(|| Payback {
                conversion,
                op,
                saved_ns,
                uses: uses(0.0),
                uses_with_return: self.conversion(to, from).map(|back| uses(back.ns.value)),
            })
        };
        let mut paybacks = Vec::new();
        for conversion in self.ranked(Op::Reorder) {
            paybacks.extend(self.uses().iter().filter_map(|&op| payback(conversion, op)));
        }
        paybacks.sort_by_key(|payback| payback.uses);
        paybacks
    }
}

pub fn is_cheaper(point: &Point, than: &Point) -> bool {
    point.ns.high < than.ns.low && point.ns.value <= (1.0 - LEAST_SAVING) * than.ns.value
}

/// The fraction of the footprint that is padding.
pub fn waste(layout: &Descriptor) -> f64 {
    layout.padding_bytes() as f64 / layout.padded_bytes().max(1) as f64
}
