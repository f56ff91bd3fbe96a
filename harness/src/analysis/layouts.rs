//! Which layout? What each costs to hold, to reach and to use.

use layoutbench_layouts::Descriptor;

use super::stats::{distinct, grouped, least, paired_ratio};
use super::{Data, Point};
use crate::cases::{Op, Use};

/// A smaller saving can come from where the buffers happen to lie.
pub const LEAST_SAVING: f64 = 0.1;

/// One tensor in several layouts, for one contender in the same conditions.
pub struct Study<'a> {
    /// The contender's, and then oneDNN's for the uses that only it has.
    pub points: Vec<&'a Point<'a>>,
    /// The data arrives in the first.
    pub layouts: Vec<&'a Descriptor>,
    pub choices: Vec<Choice<'a>>,
}

/// One use in the layouts that it was timed in.
pub struct Choice<'a> {
    pub of: Use,
    /// The fastest first.
    pub ranked: Vec<&'a Point<'a>>,
}

/// A conversion after which a use is cheaper.
pub struct Payback<'a> {
    pub of: Use,
    pub conversion: &'a Point<'a>,
    pub saved_ns: f64,
    /// How many layers save the time of the conversion.
    pub layers: usize,
    /// The same with the output converted back. A mean's output has no layout to restore.
    pub layers_with_return: Option<usize>,
}

/// What converting from one layout to another and back does for a use.
pub enum Worth<'a> {
    Pays(Payback<'a>, usize),
    Never,
    /// A time that it depends on is missing, or the saving is within the noise.
    Unknown,
}

impl<'a> Choice<'a> {
    pub fn on(&self, layout: &Descriptor) -> Option<&'a Point<'a>> {
        self.ranked
            .iter()
            .copied()
            .find(|it| it.case.src == *layout)
    }

    /// The fastest layout, and those that are not clearly slower.
    pub fn best(&self) -> Vec<&'a Descriptor> {
        let level = self
            .ranked
            .iter()
            .filter(|it| !is_cheaper(self.ranked[0], it));
        level.map(|point| &point.case.src).collect()
    }
}

impl<'a> Study<'a> {
    pub fn all(data: &'a Data) -> Vec<Self> {
        let points = data
            .points
            .iter()
            .filter(|it| it.run.settings.kind == "layouts");
        let source = |point: &Point| data.contenders[point.contender].source;
        let mut studies = Vec::new();
        for (_, points) in grouped(points, |point| (source(point), point.conditions)) {
            let (windows, others): (Vec<_>, Vec<_>) =
                points.into_iter().partition(|it| it.case.window.is_some());
            let own = grouped(others, |point| point.contender);
            if own.is_empty() {
                studies.push(Self::new(windows.clone()));
            }
            let with_windows = |(_, own): (_, Vec<_>)| Self::new([own, windows.clone()].concat());
            studies.extend(own.into_iter().map(with_windows));
        }
        studies.sort_by_key(|study| (study.points[0].contender, study.points[0].conditions));
        studies
    }

    fn new(points: Vec<&'a Point<'a>>) -> Self {
        // The other tensors are outputs on their way back.
        let first = points.iter().find(|point| point.case.op != Op::Reorder);
        let dims = first.unwrap_or(&points[0]).case.src.dims();
        let layouts = points.iter().map(|point| &point.case.src);
        let used = points
            .iter()
            .filter_map(|&it| Some((Use::of(&it.case)?, it)));
        let choice = |(of, used): (Use, Vec<(Use, &'a Point<'a>)>)| Choice {
            of,
            ranked: fastest_first(used.into_iter().map(|(_, point)| point)),
        };
        let mut choices = Vec::from_iter(grouped(used, |&(of, _)| of).into_iter().map(choice));
        choices.sort_by_key(|choice| choice.of.window.is_none());
        Self {
            layouts: distinct(layouts.filter(|layout| layout.dims() == dims)),
            choices,
            points,
        }
    }

    pub fn on(&self, op: Op, layout: &Descriptor) -> Option<&'a Point<'a>> {
        let mut points = self.points.iter().copied();
        points.find(|it| it.case.op == op && it.case.src == *layout)
    }

    pub fn conversion(&self, from: &Descriptor, to: &Descriptor) -> Option<&'a Point<'a>> {
        let op = if from == to { Op::Copy } else { Op::Reorder };
        let mut points = self.points.iter().copied().filter(|it| it.case.op == op);
        points.find(|it| it.case.src == *from && it.case.dst == *to)
    }

    /// Those among the layouts, the fastest first.
    pub fn conversions(&self) -> Vec<&'a Point<'a>> {
        let is_among =
            |it: &&Point| it.case.op == Op::Reorder && self.layouts.contains(&&it.case.src);
        fastest_first(self.points.iter().copied().filter(is_among))
    }

    /// Between any two layouts, the soonest first.
    pub fn paybacks(&self) -> Vec<Payback<'a>> {
        let mut paybacks = Vec::new();
        for conversion in self.conversions() {
            paybacks.extend(
                self.choices
                    .iter()
                    .filter_map(|it| self.payback(it, conversion)),
            );
        }
        paybacks.sort_by_key(|payback| payback.layers);
        paybacks
    }

    /// Of converting from the first layout to `layout` and back.
    pub fn worth(&self, choice: &Choice<'a>, layout: &Descriptor) -> Worth<'a> {
        let Some((before, after)) = choice.on(self.layouts[0]).zip(choice.on(layout)) else {
            return Worth::Unknown;
        };
        if !saves(after, before) {
            return Worth::Never;
        }
        let there = self.conversion(self.layouts[0], layout);
        let payback = there.and_then(|there| self.payback(choice, there));
        let layers = payback.as_ref().and_then(|it| it.layers_with_return);
        payback
            .zip(layers)
            .map_or(Worth::Unknown, |(it, layers)| Worth::Pays(it, layers))
    }

    /// Of the layout that pays soonest, and among those the fastest.
    pub fn best_worth(&self, choice: &Choice<'a>) -> Worth<'a> {
        let others = choice
            .ranked
            .iter()
            .filter(|it| it.case.src != *self.layouts[0]);
        let worths = others.map(|point| self.worth(choice, &point.case.src));
        let soonest = least(worths, |worth| match worth {
            Worth::Pays(_, layers) => *layers as f64,
            Worth::Unknown => f64::MAX,
            Worth::Never => f64::INFINITY,
        });
        soonest.unwrap_or(Worth::Unknown)
    }

    fn payback(&self, choice: &Choice<'a>, conversion: &'a Point<'a>) -> Option<Payback<'a>> {
        let (before, after) = (
            choice.on(&conversion.case.src)?,
            choice.on(&conversion.case.dst)?,
        );
        let saved_ns = before.ns.value - after.ns.value;
        let layers = |back_ns: f64| ((conversion.ns.value + back_ns) / saved_ns).ceil() as usize;
        let back_ns = match choice.of.op {
            Op::Mean => Some(0.0),
            _ => (self.conversion(&after.case.dst, &before.case.dst)).map(|back| back.ns.value),
        };
        is_cheaper(after, before).then(|| Payback {
            of: choice.of,
            conversion,
            saved_ns,
            layers: layers(0.0),
            layers_with_return: back_ns.map(layers),
        })
    }
}

fn fastest_first<'a>(points: impl Iterator<Item = &'a Point<'a>>) -> Vec<&'a Point<'a>> {
    let mut points = Vec::from_iter(points);
    points.sort_by(|a, b| a.ns.value.total_cmp(&b.ns.value));
    points
}

fn is_cheaper(point: &Point, than: &Point) -> bool {
    let timings = point.row.timing.as_ref().zip(than.row.timing.as_ref());
    let ratio = timings.and_then(|(a, b)| paired_ratio(&b.samples_ns, &a.samples_ns));
    ratio.is_some_and(|ratio| ratio.is_slower(0.0)) && saves(point, than)
}

fn saves(point: &Point, than: &Point) -> bool {
    point.ns.value <= (1.0 - LEAST_SAVING) * than.ns.value
}

/// The fraction of the footprint that is padding.
pub fn waste(layout: &Descriptor) -> f64 {
    layout.padding_bytes() as f64 / layout.padded_bytes().max(1) as f64
}
