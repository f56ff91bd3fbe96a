//! Scales, and ticks whose labels have room.

use std::ops::Range;

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use super::canvas::{Align, Canvas, LINE, text_width, widest};
use super::palette::{GRID, INK, MUTED};
use crate::units;

/// What an axis measures.
#[derive(Clone, Debug)]
pub struct Axis {
    /// With the unit.
    pub label: String,
    pub scale: Scale,
    pub format: fn(f64) -> String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Always shows zero.
    Linear,
    /// Linear over whole numbers, with ticks a power of two apart, as blocks are.
    Count,
    Log2,
    Log10,
}

impl Axis {
    pub fn new(label: impl Into<String>, scale: Scale, format: fn(f64) -> String) -> Self {
        Self {
            label: label.into(),
            scale,
            format,
        }
    }

    /// As a fraction.
    pub fn share() -> Self {
        let percent = |share| format!("{}%", units::short_number(100.0 * share));
        Self::new(
            "share of the limit (%), more is better",
            Scale::Linear,
            percent,
        )
    }

    /// In nanoseconds.
    pub fn time(subject: &str) -> Self {
        Self::new(
            format!("{subject}, less is better"),
            Scale::Linear,
            units::short_time,
        )
    }

    /// In percent.
    pub fn change() -> Self {
        let percent = |percent| format!("{}%", units::short_number(percent));
        Self::new("change in time (%), less is better", Scale::Linear, percent)
    }

    pub fn plain(label: impl Into<String>, scale: Scale) -> Self {
        Self::new(label, scale, units::short_number)
    }

    pub fn speedup() -> Self {
        let factor = |ratio| format!("{}x", units::short_number(ratio));
        Self::new(
            "speed-up (x, logarithmic), more is better",
            Scale::Log2,
            factor,
        )
    }

    /// Lays the axis along `pixels`, so that it holds all of `values`.
    pub(super) fn fit(
        &self,
        values: impl IntoIterator<Item = f64>,
        pixels: (i32, i32),
    ) -> Fitted<'_> {
        let positions = values.into_iter().map(|value| self.scale.position(value));
        let (low, high) = crate::analysis::stats::extremes(positions.filter(|p| p.abs() < 1e30))
            .unwrap_or_default();
        let room = |span: f64| if span > 0.0 { span * 0.03 } else { 1.0 };
        let span = match self.scale {
            Scale::Linear if low >= 0.0 => 0.0..high + room(high),
            Scale::Linear => low - room(high - low)..high.max(0.0) + room(high - low),
            Scale::Count => low - room(high - low)..high + room(high - low),
            // At least a factor of four, which holds two ticks.
            Scale::Log2 | Scale::Log10 => {
                let room = room(high - low).max(1.05 - (high - low) / 2.0);
                low - room..high + room
            }
        };
        Fitted {
            axis: self,
            span,
            pixels,
        }
    }
}

impl Scale {
    fn position(self, value: f64) -> f64 {
        match self {
            Self::Linear | Self::Count => value,
            Self::Log2 | Self::Log10 => value.log2(),
        }
    }
}

pub(super) struct Fitted<'a> {
    axis: &'a Axis,
    span: Range<f64>,
    pixels: (i32, i32),
}

/// The rows of pixels below a plot that its horizontal axis takes.
pub(super) const FOOT: i32 = 2 * LINE + 10;

impl Fitted<'_> {
    pub fn pixel(&self, value: f64) -> i32 {
        let Range { start, end } = self.span;
        let position = self.axis.scale.position(value).clamp(start, end);
        RangedCoordf64::from(self.span.clone()).map(&position, self.pixels)
    }

    pub fn holds(&self, value: f64) -> bool {
        self.span.contains(&self.axis.scale.position(value))
    }

    /// Draws the grid from `top` to `bottom`, and the labels below it.
    pub fn draw_below(&self, canvas: &Canvas, top: i32, bottom: i32) {
        for (x, _) in self.level_ticks() {
            canvas.line([(x, top), (x, bottom + 4)], GRID, 1);
        }
        self.draw_labels(canvas, bottom + 14);
        let (left, right) = self.pixels;
        canvas.line([(left, bottom), (right, bottom)], MUTED, 1);
        let middle =
            ((left + right) / 2).min(super::canvas::WIDTH - text_width(&self.axis.label) / 2 - 4);
        canvas.text(&self.axis.label, (middle, bottom + 34), Align::Center, INK);
    }

    /// Writes the ticks of a horizontal axis at the height `y`.
    pub fn draw_labels(&self, canvas: &Canvas, y: i32) {
        for (x, label) in self.level_ticks() {
            canvas.text(&label, (x, y), Align::Center, MUTED);
        }
    }

    fn level_ticks(&self) -> Vec<(i32, String)> {
        self.ticks(|labels| widest(labels) + 20)
    }

    /// Draws the grid from `left` to `right`, and the labels left of it.
    pub fn draw_beside(&self, canvas: &Canvas, left: i32, right: i32) {
        for (y, label) in self.ticks(|_| 2 * LINE) {
            canvas.line([(left, y), (right, y)], GRID, 1);
            canvas.text(&label, (left - 8, y), Align::Right, MUTED);
        }
        let middle = (self.pixels.0 + self.pixels.1) / 2;
        canvas.upright_text(&self.axis.label, (22, middle), Align::Center, INK);
    }

    /// The densest ticks that differ and lie as far apart as their labels `need`.
    fn ticks(&self, need: impl Fn(&[String]) -> i32) -> Vec<(i32, String)> {
        let attempt = |sparseness| {
            let mut values = self.round_values(sparseness);
            values.retain(|&value| self.holds(value));
            let tick = |&value| (self.pixel(value), (self.axis.format)(value));
            let (pixels, labels): (Vec<_>, Vec<_>) = values.iter().map(tick).unzip();
            let apart = pixels
                .windows(2)
                .all(|p| (p[1] - p[0]).abs() >= need(&labels));
            let differ = labels.windows(2).all(|pair| pair[0] != pair[1]);
            (apart && differ).then(|| pixels.into_iter().zip(labels).collect())
        };
        (0..12).find_map(attempt).unwrap_or_default()
    }

    fn round_values(&self, sparseness: usize) -> Vec<f64> {
        let Range { start, end } = self.span;
        let multiples = |step: f64| {
            ((start / step).floor() as i64..=(end / step) as i64 + 1).map(move |n| n as f64 * step)
        };
        match self.axis.scale {
            Scale::Linear => RangedCoordf64::from(start..end).key_points(12 - sparseness),
            Scale::Count => {
                let step = (((end - start) / 16.0) as u64).next_power_of_two();
                multiples(step as f64 * (sparseness as f64).exp2()).collect()
            }
            Scale::Log2 => multiples((sparseness + 1) as f64).map(f64::exp2).collect(),
            Scale::Log10 => {
                let steps = &[1.0, 2.0, 5.0][..if sparseness == 0 { 3 } else { 1 }];
                let decades = multiples(sparseness.max(1) as f64 * 10_f64.log2()).map(f64::exp2);
                let within = |decade: f64| steps.iter().map(move |step| decade * step);
                decades.flat_map(within).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: Scale, values: [f64; 2], width: i32) -> String {
        let axis = Axis::new("", scale, units::short_number);
        let ticks = axis.fit(values, (0, width)).level_ticks();
        ticks
            .into_iter()
            .map(|(_, label)| label)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn ticks_are_round_and_thin_out_when_crowded() {
        assert_eq!(labels(Scale::Linear, [12.0, 41.0], 200), "0 10 20 30 40");
        assert_eq!(labels(Scale::Count, [1.0, 65.0], 200), "0 16 32 48 64");
        assert_eq!(labels(Scale::Log2, [1.0, 64.0], 200), "1 4 16 64");
        assert_eq!(labels(Scale::Log10, [1.0, 20.0], 900), "1 2 5 10 20");
        assert_eq!(labels(Scale::Log10, [1.0, 1000.0], 200), "1 10 100 1000");
        assert_eq!(labels(Scale::Log2, [8.0, 8.0], 900), "4 8 16");
    }
}
