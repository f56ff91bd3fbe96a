//! Quantities side by side, one under the other, with their intervals.

use plotters::style::Color as _;

use super::axis::FOOT;
use super::canvas::{self, Align, Canvas, Glyph, Key, LINE, MARGIN, WIDTH, widest};
use super::palette::{Color, GREY, INK, MUTED, SERIES, STRIPE};
use super::{Axis, Heading, Plot, Scale};
use crate::analysis::stats::grouped;
use crate::record::Estimate;
use crate::text;

/// Bars that start at zero, or at 1 on a logarithmic axis; or markers alone.
pub struct Bars {
    pub heading: Heading,
    pub axis: Axis,
    pub series: Vec<Series>,
    pub groups: Vec<Group>,
    pub markers: bool,
    /// A line across the whole plot, and its name.
    pub reference: Option<(f64, String)>,
    /// A shaded range from minus to plus this, and its name.
    pub band: Option<(f64, String)>,
    /// What the whiskers span.
    pub interval: &'static str,
}

pub struct Series {
    pub name: String,
    pub color: Color,
}

impl Series {
    /// As many of `names` as there are colours.
    pub fn all<N: ToString>(names: impl IntoIterator<Item = N>) -> Vec<Self> {
        let names = names.into_iter().map(|name| name.to_string());
        names
            .zip(SERIES)
            .map(|(name, color)| Self { name, color })
            .collect()
    }
}

pub struct Group {
    pub label: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    /// An index into [`Bars::series`].
    pub series: usize,
    pub estimate: Estimate,
    /// Written in the right margin.
    pub text: String,
    /// This bar's own limit.
    pub limit: Option<f64>,
    /// The values that the bar is the mean of.
    pub cases: Vec<f64>,
}

impl Group {
    /// A bar for each item that has one, grouped by label in the order of first appearance.
    pub fn all<T>(
        items: impl IntoIterator<Item = T>,
        label: impl Fn(&T) -> String,
        bar: impl Fn(T) -> Option<Bar>,
    ) -> Vec<Self> {
        let bars = items
            .into_iter()
            .filter_map(|item| Some((label(&item), bar(item)?)));
        let groups = grouped(bars, |(label, _)| label.clone()).into_iter();
        let group = |(label, bars): (_, Vec<_>)| Self {
            label,
            bars: bars.into_iter().map(|(_, bar)| bar).collect(),
        };
        groups.map(group).collect()
    }
}

impl Bar {
    pub fn new(series: usize, estimate: Estimate, text: String) -> Self {
        Self {
            series,
            estimate,
            text,
            limit: None,
            cases: Vec::new(),
        }
    }

    fn has_interval(&self) -> bool {
        self.estimate.low < self.estimate.high
    }
}

const GAP: i32 = 6;
/// A plot of more rows of pixels than this repeats its ticks at the top.
const TALL: i32 = 560;
const LABEL_COLUMNS: usize = 60;

impl Bars {
    pub fn new(heading: Heading, axis: Axis, series: Vec<Series>, groups: Vec<Group>) -> Self {
        Self {
            markers: false,
            heading,
            axis,
            series,
            groups,
            reference: None,
            band: None,
            interval: "95% interval",
        }
    }

    pub fn reference(mut self, value: f64, name: &str) -> Self {
        self.reference = Some((value, name.to_owned()));
        self
    }

    pub fn draw(&self) -> Plot {
        let labels: Vec<_> = self
            .groups
            .iter()
            .map(|g| text::shortened(&g.label, LABEL_COLUMNS))
            .collect();
        let left = MARGIN + widest(&labels) + 14;
        let right = WIDTH - MARGIN - widest(self.bars().map(|bar| &bar.text)) - 16;
        let x = self.axis.fit(self.values(), (left, right));
        // A few bars can afford to be thicker.
        let pitch = if self.bars().count() <= 10 {
            LINE + 6
        } else {
            LINE
        };
        let height = |group: &Group| pitch * group.bars.len().max(1) as i32 + GAP;
        let body: i32 = self.groups.iter().map(height).sum();

        let head = if body > TALL { LINE + 4 } else { 0 };

        canvas::draw(
            &self.heading,
            &self.legend(),
            head + body + FOOT,
            |canvas, top| {
                let top = top + head;
                if head > 0 {
                    x.draw_labels(canvas, top - LINE / 2 - 2);
                }
                let tops = self.groups.iter().scan(top, |y, group| {
                    Some(std::mem::replace(y, *y + height(group)))
                });
                let placed: Vec<_> = self.groups.iter().zip(tops).collect();
                for (group, y) in placed.iter().step_by(2) {
                    canvas.rectangle(
                        (MARGIN - 6, *y),
                        (WIDTH - MARGIN + 6, y + height(group)),
                        STRIPE,
                    );
                }
                if let Some((reach, _)) = self.band {
                    canvas.rectangle(
                        (x.pixel(-reach), top),
                        (x.pixel(reach), top + body),
                        GREY.mix(0.13),
                    );
                }
                x.draw_below(canvas, top, top + body);
                for ((group, y), label) in placed.iter().zip(&labels) {
                    canvas.text(label, (MARGIN, y + height(group) / 2), Align::Left, INK);
                    for (bar, y) in group
                        .bars
                        .iter()
                        .zip((y + (GAP + pitch) / 2..).step_by(pitch as usize))
                    {
                        self.draw_bar(canvas, bar, |value| x.pixel(value), y, pitch / 2 - 2);
                        canvas.text(&bar.text, (WIDTH - MARGIN, y), Align::Right, MUTED);
                    }
                }
                if let Some((value, _)) = self.reference {
                    canvas.dashes([(x.pixel(value), top), (x.pixel(value), top + body)], INK);
                }
            },
        )
    }

    fn draw_bar(&self, canvas: &Canvas, bar: &Bar, x: impl Fn(f64) -> i32, y: i32, half: i32) {
        let Estimate { value, low, high } = bar.estimate;
        let color = self.series[bar.series].color;
        if !self.markers {
            let origin = x(if self.axis.scale == Scale::Linear {
                0.0
            } else {
                1.0
            });
            let (left, right) = (origin.min(x(value)), origin.max(x(value)));
            canvas.rectangle((left, y - half), (right.max(left + 1), y + half), color);
        }
        let mut specks: Vec<_> = bar.cases.iter().map(|&value| x(value)).collect();
        specks.sort_unstable();
        specks.dedup_by_key(|x| *x / 2);
        for (x, offset) in specks.into_iter().zip([0, -3, 3].into_iter().cycle()) {
            canvas.glyph(Glyph::Speck, (x, y + offset), INK);
        }
        if bar.has_interval() {
            canvas.whisker((x(low), x(high)), y, if self.markers { color } else { INK });
        }
        if let Some(limit) = bar.limit {
            canvas.glyph(Glyph::Tick, (x(limit), y), INK);
        }
        if self.markers {
            canvas.glyph(Glyph::Marker(bar.series), (x(value), y), color);
        }
    }

    fn bars(&self) -> impl Iterator<Item = &Bar> {
        self.groups.iter().flat_map(|group| &group.bars)
    }

    /// Everything that the axis must hold. One wild interval may not squeeze all the bars.
    fn values(&self) -> Vec<f64> {
        let mut values: Vec<f64> = self
            .band
            .iter()
            .flat_map(|(reach, _)| [-reach, *reach])
            .collect();
        values.extend(self.reference.as_ref().map(|(value, _)| value));
        for bar in self.bars() {
            let Estimate { value, low, high } = bar.estimate;
            values.extend([
                low,
                if self.markers {
                    high
                } else {
                    high.min(2.0 * value)
                },
            ]);
            values.extend(bar.cases.iter().chain(&bar.limit));
        }
        values
    }

    fn legend(&self) -> Vec<Key> {
        let used = self
            .series
            .iter()
            .enumerate()
            .filter(|(index, _)| self.bars().any(|bar| bar.series == *index));
        let glyph = |index| {
            if self.markers {
                Glyph::Marker(index)
            } else {
                Glyph::Block
            }
        };
        let mut legend: Vec<Key> = used
            .map(|(index, series)| (glyph(index), series.color, series.name.clone()))
            .collect();
        for (glyph, name, shown) in [
            (
                Glyph::Whisker,
                self.interval,
                self.bars().any(Bar::has_interval),
            ),
            (
                Glyph::Speck,
                "one case",
                self.bars().any(|bar| !bar.cases.is_empty()),
            ),
            (
                Glyph::Tick,
                "the limit",
                self.bars().any(|bar| bar.limit.is_some()),
            ),
        ] {
            legend.extend(shown.then(|| (glyph, INK, name.to_owned())));
        }
        legend.extend(
            self.reference
                .clone()
                .map(|(_, name)| (Glyph::Dashes, INK, name)),
        );
        legend.extend(
            self.band
                .clone()
                .map(|(_, name)| (Glyph::Block, Color(0xe6, 0xe8, 0xeb), name)),
        );
        legend
    }
}
