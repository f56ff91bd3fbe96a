//! One quantity against another, with intervals as bands.

use plotters::style::Color as _;

use super::axis::FOOT;
use super::canvas::{Align, Canvas, Glyph, Key, LINE, MARGIN, Pixel, WIDTH, text_width};
use super::palette::{Color, GREY, INK, MUTED, PAPER, SERIES, VERMILION};
use super::{Axis, Heading, Plot};
use crate::record::Estimate;

pub struct Lines {
    pub heading: Heading,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
    /// A dashed line to judge the others by, and its name.
    pub reference: (Vec<(f64, f64)>, String),
    /// Named places on the horizontal axis, such as cache sizes, from left to right.
    pub marks: Vec<(f64, String)>,
    /// Points to ring and to name, the most important first.
    pub cliffs: Vec<((f64, f64), String)>,
}

pub struct Line {
    pub name: String,
    pub color: Color,
    /// From left to right.
    pub points: Vec<(f64, Estimate)>,
}

const HEIGHT: i32 = 260;
const LEFT: i32 = 92;
const RIGHT: i32 = WIDTH - MARGIN - 24;
/// With more points than this, markers would hide the line.
const MOST_MARKERS: usize = 100;

impl Lines {
    /// As many of the named `lines` as there are colours.
    pub fn new(
        heading: Heading,
        [x, y]: [Axis; 2],
        lines: impl IntoIterator<Item = (String, Vec<(f64, Estimate)>)>,
    ) -> Self {
        let line = |((name, points), color)| Line {
            name,
            color,
            points,
        };
        Self {
            heading,
            x,
            y,
            lines: lines.into_iter().zip(SERIES).map(line).collect(),
            reference: Default::default(),
            marks: Vec::new(),
            cliffs: Vec::new(),
        }
    }

    pub fn draw(&self) -> Plot {
        Plot::new(&self.heading, |svg| self.draw_into(svg))
    }

    fn draw_into(&self, svg: &mut String) {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let x = self.x.fit(points().map(|(x, _)| *x), (LEFT, RIGHT));
        let marks: Vec<_> = self.marks.iter().filter(|(at, _)| x.holds(*at)).collect();
        let above = if marks.is_empty() { 6 } else { LINE + 4 };

        let canvas = &Canvas::new(svg, &self.heading, &self.legend(), above + HEIGHT + FOOT);
        let (top, bottom) = (canvas.top + above, canvas.top + above + HEIGHT);
        let reference = || self.reference.0.iter().copied();
        let heights = points().map(|(_, y)| y.high.min(1.5 * y.value));
        let heights = heights.chain(reference().map(|(_, y)| y));
        let y = self.y.fit(heights, (bottom, top));
        let at = |(across, up): (f64, f64)| (x.pixel(across), y.pixel(up));
        y.draw_beside(canvas, LEFT, RIGHT);
        x.draw_below(canvas, top, bottom);

        let mut labels = Labels::default();
        for (value, name) in marks {
            let x = x.pixel(*value);
            canvas.line([(x, top - 2), (x, bottom)], GREY, 1);
            labels.place(canvas, name, (x, top - LINE / 2 - 3), MUTED);
        }
        canvas.dashes(reference().map(at).collect::<Vec<_>>(), INK);
        for (index, line) in self.lines.iter().enumerate().rev() {
            line.draw(canvas, Glyph::Marker(index), at);
        }
        for (point, name) in &self.cliffs {
            let (x, y) = at(*point);
            canvas.glyph(Glyph::Ring, (x, y), VERMILION);
            let beside = if y + 30 < bottom { y + 20 } else { y - 20 };
            labels.place(canvas, name, (x, beside), VERMILION);
        }
    }

    fn legend(&self) -> Vec<Key> {
        let key = |(index, line): (_, &Line)| (Glyph::Marker(index), line.color, line.name.clone());
        let mut legend: Vec<Key> = self.lines.iter().enumerate().map(key).collect();
        if !self.reference.0.is_empty() {
            legend.push((Glyph::Dashes, INK, self.reference.1.clone()));
        }
        if !self.cliffs.is_empty() {
            legend.push((Glyph::Ring, VERMILION, "far below its neighbours".into()));
        }
        legend
    }
}

impl Line {
    fn draw(&self, canvas: &Canvas, marker: Glyph, at: impl Fn((f64, f64)) -> Pixel) {
        let edge = |side: fn(&Estimate) -> f64| -> Vec<Pixel> {
            self.points.iter().map(|(x, y)| at((*x, side(y)))).collect()
        };
        let mut band = edge(|y| y.low);
        band.extend(edge(|y| y.high).into_iter().rev());
        canvas.polygon(band, self.color.mix(0.18));
        let path = edge(|y| y.value);
        canvas.line(path.clone(), self.color, 2);
        if path.len() <= MOST_MARKERS {
            for point in path {
                canvas.glyph(marker, point, self.color);
            }
        }
    }
}

/// The labels inside the plot so far: the middle and half the width of each.
#[derive(Default)]
struct Labels(Vec<(Pixel, i32)>);

impl Labels {
    /// Writes `label` unless it would touch an earlier one.
    fn place(&mut self, canvas: &Canvas, label: &str, (x, y): Pixel, color: Color) {
        let half = text_width(label) / 2 + 3;
        let x = x.max(LEFT + half).min(WIDTH - half);
        let touches = |((other_x, other_y), other_half): &(Pixel, i32)| {
            (x - other_x).abs() < half + other_half && (y - other_y).abs() < LINE
        };
        if !self.0.iter().any(touches) {
            self.0.push(((x, y), half));
            canvas.rectangle((x - half, y - 7), (x + half, y + 7), PAPER.mix(0.85));
            canvas.text(label, (x, y), Align::Center, color);
        }
    }
}
