//! Quantities side by side, one under the other, with their intervals.

use plotters::style::Color as _;

use super::axis::FOOT;
use super::canvas::{Align, Canvas, Glyph, Key, LINE, MARGIN, WIDTH, widest};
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
    /// A shaded range from minus to plus this (or this factor, on a logarithmic axis), and its name.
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
        Plot::new(&self.heading, |svg| self.draw_into(svg))
    }

    fn draw_into(&self, svg: &mut String) {
        // A conversion's options make a long label, which gets a second line.
        let label = |group: &Group| {
            let lines = text::wrapped(&group.label, LABEL_COLUMNS);
            let (first, rest) = lines.split_at(lines.len().min(1));
            let rest = text::shortened(&rest.join(" "), LABEL_COLUMNS - 2);
            let rest = (!rest.is_empty()).then(|| format!("\u{a0}\u{a0}{rest}"));
            first.iter().cloned().chain(rest).collect::<Vec<_>>()
        };
        let left = MARGIN + widest(self.groups.iter().flat_map(label)) + 14;
        let right = WIDTH - MARGIN - widest(self.bars().map(|bar| &bar.text)) - 16;
        let x = self.axis.fit(self.values(), (left, right));
        // A few bars can afford to be thicker.
        let pitch = LINE + if self.bars().count() <= 10 { 6 } else { 0 };
        let height = |group: &Group| {
            (pitch * group.bars.len() as i32).max(LINE * label(group).len() as i32) + GAP
        };
        let body: i32 = self.groups.iter().map(height).sum();
        let head = if body > TALL { LINE + 4 } else { 0 };

        let canvas = &Canvas::new(svg, &self.heading, &self.legend(), head + body + FOOT);
        let (top, bottom) = (canvas.top + head, canvas.top + head + body);
        if head > 0 {
            x.draw_labels(canvas, top - LINE / 2 - 2);
        }
        let place = |y: &mut i32, group| Some((group, std::mem::replace(y, *y + height(group))));
        let placed = self.groups.iter().scan(top, place);
        for (group, y) in placed.clone().step_by(2) {
            let corner = (WIDTH - MARGIN + 6, y + height(group));
            canvas.rectangle((MARGIN - 6, y), corner, STRIPE);
        }
        if let Some([left, right]) = self.band_ends().map(|ends| ends.map(|end| x.pixel(end))) {
            canvas.rectangle((left, top), (right, bottom), GREY.mix(0.13));
        }
        x.draw_below(canvas, top, bottom);
        for (group, y) in placed {
            let middles = |count: usize, pitch: i32| {
                (y + (height(group) - pitch * (count as i32 - 1)) / 2..).step_by(pitch as usize)
            };
            let lines = label(group);
            for (line, y) in lines.iter().zip(middles(lines.len(), LINE)) {
                canvas.text(line, (MARGIN, y), Align::Left, INK);
            }
            for (bar, y) in group.bars.iter().zip(middles(group.bars.len(), pitch)) {
                self.draw_bar(canvas, bar, |value| x.pixel(value), y, pitch / 2 - 2);
                canvas.text(&bar.text, (WIDTH - MARGIN, y), Align::Right, MUTED);
            }
        }
        if let Some((value, _)) = self.reference {
            canvas.dashes([(x.pixel(value), top), (x.pixel(value), bottom)], INK);
        }
    }

    fn draw_bar(&self, canvas: &Canvas, bar: &Bar, x: impl Fn(f64) -> i32, y: i32, half: i32) {
        let Estimate { value, low, high } = bar.estimate;
        let color = self.series[bar.series].color;
        if !self.markers {
            let origin = x(f64::from(self.axis.scale != Scale::Linear));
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

    fn band_ends(&self) -> Option<[f64; 2]> {
        let (reach, _) = self.band.as_ref()?;
        Some(match self.axis.scale {
            Scale::Linear => [-reach, *reach],
            _ => [reach.recip(), *reach],
        })
    }

    fn bars(&self) -> impl Iterator<Item = &Bar> {
        self.groups.iter().flat_map(|group| &group.bars)
    }

    /// Everything that the axis must hold. One wild interval may not squeeze all the bars.
    fn values(&self) -> Vec<f64> {
        let mut values = Vec::from_iter(self.reference.as_ref().map(|(value, _)| *value));
        values.extend(self.band_ends().into_iter().flatten());
        for bar in self.bars() {
            let Estimate { value, low, high } = bar.estimate;
            let most = if self.markers { high } else { 2.0 * value };
            values.extend([low, high.min(most)]);
            values.extend(bar.cases.iter().chain(&bar.limit));
        }
        values
    }

    fn legend(&self) -> Vec<Key> {
        let mut legend = Vec::new();
        let mut add = |glyph, color, name: &str, shows: &dyn Fn(&Bar) -> bool| {
            legend.extend(self.bars().any(shows).then(|| (glyph, color, name.into())));
        };
        for (index, Series { name, color }) in self.series.iter().enumerate() {
            let marker = self.markers.then_some(Glyph::Marker(index));
            let glyph = marker.unwrap_or(Glyph::Block);
            add(glyph, *color, name, &|bar| bar.series == index);
        }
        add(Glyph::Whisker, INK, self.interval, &Bar::has_interval);
        add(Glyph::Speck, INK, "one case", &|bar| !bar.cases.is_empty());
        add(Glyph::Tick, INK, "the limit", &|bar| bar.limit.is_some());
        if let Some((_, name)) = &self.reference {
            legend.push((Glyph::Dashes, INK, name.clone()));
        }
        if let Some((_, name)) = &self.band {
            legend.push((Glyph::Block, Color(0xe6, 0xe8, 0xeb), name.clone()));
        }
        legend
    }
}
