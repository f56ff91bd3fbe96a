//! Which layout? What each costs to hold, to reach and to use.

use layoutbench_layouts::{Descriptor, format_dims};

use super::{Role, Section};
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::stats::{greatest, least};
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::report::plot::{
    Axis, Bar, Bars, Group, Heading, Heat, Plot, Scale, Series, Tile, palette,
};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units;

const USES: [Op; 2] = [Op::Bias, Op::Mean];

/// Layouts are not timed in turns with each other, so a smaller saving than this may be drift.
const LEAST_SAVING: f64 = 0.1;

/// One tensor in several layouts, for one contender in one setting.
struct Study<'a> {
    points: Vec<&'a Point<'a>>,
    layouts: Vec<&'a Descriptor>,
    /// The contender and the setting.
    conditions: String,
}

/// A conversion after which a use is cheaper.
struct Payback<'a> {
    conversion: &'a Point<'a>,
    before: &'a Point<'a>,
    after: &'a Point<'a>,
    back: Option<&'a Point<'a>>,
}

impl Payback<'_> {
    fn saving(&self) -> f64 {
        self.before.ns.value - self.after.ns.value
    }

    fn uses(&self) -> usize {
        (self.conversion.ns.value / self.saving()).ceil() as usize
    }

    fn uses_with_return(&self) -> Option<usize> {
        Some(((self.conversion.ns.value + self.back?.ns.value) / self.saving()).ceil() as usize)
    }
}

pub fn section(data: &Data) -> Option<Section> {
    let points = data
        .points
        .iter()
        .filter(|point| point.run.settings.kind == "layouts");
    let groups = grouped(points, |point| {
        (
            point.contender,
            point.conditions,
            point.case.src.dtype(),
            point.case.src.dims(),
        )
    });
    let mut studies: Vec<Study> = groups
        .into_iter()
        .map(|((contender, setting, ..), points)| Study {
            layouts: distinct(points.iter().map(|point| &point.case.src)),
            conditions: format!("{}, {}", data.name(contender), setting.in_full()),
            points,
        })
        .collect();
    studies.sort_by_key(|study| (study.points[0].contender, study.points[0].conditions));
    let first = studies.first()?;

    let mut section = Section::new("layouts", "Which layout?", Role::Asked);
    section.findings.extend(first.use_finding());
    section.findings.extend(first.payback_finding());
    section.findings.extend(first.conversion_finding());
    section.findings.extend(first.padding_finding());
    if studies.len() > 1 {
        section
            .remarks
            .push(format!("The sentences are about {}.", first.conditions));
    }
    section.remarks.push(if first.has_uses() {
        format!(
            "A use is one bias (per-channel scale and add) or one mean (per channel). A conversion pays for itself once the uses have saved its time; savings under {}, or within the intervals, count as none.",
            units::percent(LEAST_SAVING)
        )
    } else {
        "What a layout costs to use (bias and mean) is measured for f32 tensors of rank 2 or more, by engines that have those kernels.".into()
    });

    section.plot_each(&studies, |study| study.heat().draw());
    let used: Vec<&Study> = studies.iter().filter(|study| study.has_uses()).collect();
    section.plot_each(&used, |study| study.use_plot());
    for study in &studies {
        section.brief.push(study.heat().table());
        section.show(study.layout_table());
        if !study.paybacks().is_empty() {
            section.show(study.payback_table());
        }
    }
    Some(section)
}

impl<'a> Study<'a> {
    /// As the user spelt it, if they did.
    fn name(&self, layout: &Descriptor) -> String {
        let tag = layout.spelling().to_string();
        self.points[0]
            .run
            .layout_names
            .get(&tag)
            .cloned()
            .unwrap_or(tag)
    }

    fn subtitle(&self) -> String {
        let tensor = self.layouts[0];
        format!(
            "{} {}; {}",
            tensor.dtype(),
            format_dims(tensor.dims()),
            self.conditions
        )
    }

    fn on(&self, op: Op, layout: &Descriptor) -> Option<&'a Point<'a>> {
        self.points
            .iter()
            .copied()
            .find(|point| point.case.op == op && point.case.src == *layout)
    }

    fn all(&self, op: Op) -> impl Iterator<Item = &'a Point<'a>> {
        self.points
            .iter()
            .copied()
            .filter(move |point| point.case.op == op)
    }

    fn conversion(&self, from: &Descriptor, to: &Descriptor) -> Option<&'a Point<'a>> {
        if from == to {
            return self.on(Op::Copy, from);
        }
        self.all(Op::Reorder)
            .find(|point| point.case.src == *from && point.case.dst == *to)
    }

    fn has_uses(&self) -> bool {
        self.points
            .iter()
            .any(|point| USES.contains(&point.case.op))
    }

    /// The soonest first.
    fn paybacks(&self) -> Vec<Payback<'a>> {
        let candidates = self
            .all(Op::Reorder)
            .flat_map(|conversion| USES.map(|op| (conversion, op)));
        let payback = |(conversion, op): (&'a Point, Op)| {
            let (from, to) = (&conversion.case.src, &conversion.case.dst);
            let (before, after) = (self.on(op, from)?, self.on(op, to)?);
            is_cheaper(after, before).then(|| Payback {
                conversion,
                before,
                after,
                back: self.conversion(to, from),
            })
        };
        let mut paybacks: Vec<_> = candidates.filter_map(payback).collect();
        paybacks.sort_by_key(Payback::uses);
        paybacks
    }

    fn time_in(&self, point: &Point) -> String {
        format!(
            "{} ({})",
            self.name(&point.case.src),
            units::time(point.ns.value)
        )
    }

    fn use_finding(&self) -> Option<String> {
        let clauses = USES.into_iter().filter_map(|op| {
            let best = least(self.all(op), |point| point.ns.value)?;
            let worst = greatest(self.all(op), |point| point.ns.value)?;
            Some(if is_cheaper(best, worst) {
                format!(
                    "{op} is cheapest in {} and dearest in {}",
                    self.time_in(best),
                    self.time_in(worst)
                )
            } else {
                format!(
                    "{op} takes about {} in every layout",
                    units::time(best.ns.value)
                )
            })
        });
        self.has_uses()
            .then(|| format!("In use, {}.", text::joined(clauses, "; ")))
    }

    fn payback_finding(&self) -> Option<String> {
        let paybacks = self.paybacks();
        // The first layout named is most likely the one that the data arrives in.
        let start = self.layouts[0];
        let describe = |payback: &Payback| {
            let (from, to) = (&payback.conversion.case.src, &payback.conversion.case.dst);
            format!(
                "{} to {} pays for itself after {} of {}",
                self.name(from),
                self.name(to),
                units::count(payback.uses(), "use"),
                payback.after.case.op
            )
        };
        let from_start = paybacks
            .iter()
            .find(|payback| payback.conversion.case.src == *start);
        self.has_uses()
            .then(|| match (from_start, paybacks.first()) {
                (Some(payback), _) => format!("Converting {}.", describe(payback)),
                (None, Some(payback)) => format!(
                    "No conversion out of {} pays for itself; {}.",
                    self.name(start),
                    describe(payback)
                ),
                (None, None) => {
                    "No conversion pays for itself: none makes bias or mean clearly cheaper.".into()
                }
            })
    }

    fn conversion_finding(&self) -> Option<String> {
        let describe = |point: &Point| {
            format!(
                "{} ({} to {})",
                units::time(point.ns.value),
                self.name(&point.case.src),
                self.name(&point.case.dst)
            )
        };
        let copy = self.all(Op::Copy).next().map(|copy| {
            format!(
                "a plain copy takes {} in {}",
                units::time(copy.ns.value),
                self.name(&copy.case.src)
            )
        });
        let range = least(self.all(Op::Reorder), |point| point.ns.value)
            .zip(greatest(self.all(Op::Reorder), |point| point.ns.value));
        Some(match range {
            Some((best, worst)) => format!(
                "Conversions take from {} to {}{}.",
                describe(best),
                describe(worst),
                copy.map(|copy| format!("; {copy}")).unwrap_or_default()
            ),
            None => format!("There is no conversion to compare; {}.", copy?),
        })
    }

    fn padding_finding(&self) -> Option<String> {
        let worst = greatest(&self.layouts, |layout| waste(layout))?;
        Some(if worst.has_padding() {
            format!(
                "Padding wastes most in {}: {} of its {}.",
                self.name(worst),
                units::percent(waste(worst)),
                units::bytes(worst.padded_bytes() as u64)
            )
        } else {
            format!(
                "No layout needs padding: each holds {}.",
                units::bytes(worst.padded_bytes() as u64)
            )
        })
    }

    fn heat(&self) -> Heat {
        let names: Vec<String> = self
            .layouts
            .iter()
            .map(|layout| self.name(layout))
            .collect();
        let tile = |point: &Point| Tile {
            cost: point.ns.value,
            text: units::time(point.ns.value),
            detail: point
                .share()
                .map(|share| format!("{} of limit", units::percent(share)))
                .unwrap_or_default(),
        };
        let row = |from| {
            self.layouts
                .iter()
                .map(|to| self.conversion(from, to).map(tile))
                .collect()
        };
        Heat {
            heading: Heading::new(
                "Time to convert",
                format!("{}; the diagonal is a copy", self.subtitle()),
            ),
            rows: ("from", names.clone()),
            columns: ("to", names),
            tiles: self.layouts.iter().copied().map(row).collect(),
            scale: ("time", units::time),
        }
    }

    fn use_plot(&self) -> Plot {
        let series = USES.iter().zip(palette::SERIES).map(|(op, color)| Series {
            name: op.to_string(),
            color,
        });
        let bar = |series: usize, point: &Point| Bar {
            limit: point.row.limit_ns().map(|limit| limit.value),
            ..Bar::new(series, point.ns, units::time(point.ns.value))
        };
        let groups = self.layouts.iter().map(|layout| Group {
            label: self.name(layout),
            bars: USES
                .iter()
                .enumerate()
                .filter_map(|(series, op)| Some(bar(series, self.on(*op, layout)?)))
                .collect(),
        });
        let axis = Axis::new(
            "time per call, less is better",
            Scale::Linear,
            units::short_time,
        );
        Bars::new(
            Heading::new("Time to use each layout", self.subtitle()),
            axis,
            series.collect(),
            groups.collect(),
        )
        .draw()
    }

    fn layout_table(&self) -> Table {
        let mut table = Table::of(format!("Each layout: {}", self.subtitle()), &self.layouts)
            .column("layout", |layout| self.name(layout))
            .column("tag", |layout| layout.spelling().to_string())
            .column("footprint", |layout| Cell::bytes(layout.byte_size() as u64))
            .column("padding", |layout| {
                Cell::number(waste(layout), units::percent)
            });
        for op in [Op::Copy, Op::ZeroPad, Op::Bias, Op::Mean] {
            table = table.column(op.name(), |layout| {
                Cell::number(self.on(op, layout).map(|point| point.ns), units::time)
            });
        }
        table.done()
    }

    fn payback_table(&self) -> Table {
        Table::of(
            format!("Conversions that pay for themselves: {}", self.conditions),
            &self.paybacks(),
        )
        .column("from", |payback| self.name(&payback.conversion.case.src))
        .column("to", |payback| self.name(&payback.conversion.case.dst))
        .column("use", |payback| payback.after.case.op.name())
        .column("conversion", |payback| {
            Cell::number(payback.conversion.ns.value, units::time)
        })
        .column("saved per use", |payback| {
            Cell::number(payback.saving(), units::time)
        })
        .column("uses to pay back", Payback::uses)
        .column("with the way back", Payback::uses_with_return)
        .done()
    }
}

fn is_cheaper(point: &Point, than: &Point) -> bool {
    point.ns.high < than.ns.low && point.ns.value <= (1.0 - LEAST_SAVING) * than.ns.value
}

/// The fraction of the footprint that is padding.
fn waste(layout: &Descriptor) -> f64 {
    layout.padding_bytes() as f64 / layout.padded_bytes().max(1) as f64
}
