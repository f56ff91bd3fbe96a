//! Drawing in pixels, under a heading and a legend.
//!
//! No font is loaded. Labels are set in a fixed-width font instead, so that their size is known
//! and the plots can leave room for them.

use plotters::coord::Shift;
use plotters::element::{DashedPathElement, Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{Pos, VPos};

pub use plotters::style::text_anchor::HPos as Align;

use super::Heading;
use super::palette::{Color as Rgb, INK, MUTED, PAPER};
use crate::text;

pub type Pixel = (i32, i32);

pub const WIDTH: i32 = 1040;
pub const MARGIN: i32 = 16;
/// The least distance between two lines of text.
pub const LINE: i32 = 16;

const FIXED: &str = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const PROPORTIONAL: &str = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif";
/// The widest of those fixed fonts advances by 0.62 em.
const COLUMN: f64 = 12.0 * 0.62;
/// plotters divides font sizes by this.
const FONT_SCALE: f64 = 1.24;
const SWATCH: i32 = 26;

pub fn text_width(label: &str) -> i32 {
    (text::columns(label) as f64 * COLUMN).ceil() as i32
}

pub fn widest<S: AsRef<str>>(labels: impl IntoIterator<Item = S>) -> i32 {
    let widths = labels.into_iter().map(|label| text_width(label.as_ref()));
    widths.max().unwrap_or(0)
}

/// A sign in a plot, and its sample in the legend.
#[derive(Clone, Copy)]
pub enum Glyph {
    Block,
    /// One of several shapes, so that series differ in more than colour.
    Marker(usize),
    Speck,
    Tick,
    Ring,
    Dashes,
    Whisker,
}

/// An entry of the legend.
pub type Key = (Glyph, Rgb, String);

/// A plot being drawn. Its heading and legend are in place, and `top` is the first free row.
pub struct Canvas<'a> {
    area: DrawingArea<SVGBackend<'a>, Shift>,
    pub top: i32,
}

impl<'a> Canvas<'a> {
    /// Starts a plot with `height` free rows of pixels. `svg` is whole once the canvas is dropped.
    pub fn new(svg: &'a mut String, heading: &Heading, legend: &[Key], height: i32) -> Self {
        let most = (f64::from(WIDTH - 2 * MARGIN) / COLUMN) as usize;
        let subtitle = text::wrapped(&text::shortened(&heading.subtitle, 2 * most), most);
        let (mut x, mut y) = (MARGIN, 48 + LINE * subtitle.len() as i32);
        let mut keys = Vec::new();
        for (glyph, color, name) in legend {
            let name = text::shortened(name, 63);
            let width = SWATCH + text_width(&name);
            if x + width > WIDTH - MARGIN {
                (x, y) = (MARGIN, y + LINE + 2);
            }
            keys.push((*glyph, *color, name, (x, y)));
            x += width + 18;
        }
        let top = y + if keys.is_empty() { 0 } else { LINE };

        let size = (WIDTH as u32, (top + height + 8) as u32);
        let area = SVGBackend::with_string(svg, size).into_drawing_area();
        let canvas = Self { area, top };
        canvas.rectangle((0, 0), (WIDTH, size.1 as i32), PAPER);
        let bold = (PROPORTIONAL, 16.0 * FONT_SCALE, FontStyle::Bold).into_font();
        canvas.write(&heading.title, (MARGIN, 20), Align::Left, bold.color(&INK));
        for (line, y) in subtitle.iter().zip((42..).step_by(LINE as usize)) {
            let line = text::shortened(line, most);
            canvas.text(&line, (MARGIN, y), Align::Left, MUTED);
        }
        for (glyph, color, name, (x, y)) in keys {
            canvas.glyph(glyph, (x + 10, y), color);
            canvas.text(&name, (x + SWATCH, y), Align::Left, INK);
        }
        canvas
    }

    /// Text whose middle is at the height of `at`.
    pub fn text(&self, label: &str, at: Pixel, align: Align, color: Rgb) {
        self.write(label, at, align, fixed_font().color(&color));
    }

    /// Text that reads upwards.
    pub fn upright_text(&self, label: &str, at: Pixel, align: Align, color: Rgb) {
        let font = fixed_font().transform(FontTransform::Rotate270);
        self.write(label, at, align, font.color(&color));
    }

    pub fn rectangle(&self, from: Pixel, to: Pixel, color: impl Color) {
        self.element(&Rectangle::new([from, to], color.filled()));
    }

    pub fn polygon(&self, corners: Vec<Pixel>, color: impl Color) {
        self.element(&Polygon::new(corners, color.filled()));
    }

    pub fn line(&self, points: impl Into<Vec<Pixel>>, color: Rgb, width: u32) {
        self.element(&PathElement::new(points, color.stroke_width(width)));
    }

    pub fn dashes(&self, points: impl Into<Vec<Pixel>>, color: Rgb) {
        let style = color.stroke_width(1);
        self.element(&DashedPathElement::new(points.into(), 5, 3, style));
    }

    /// A horizontal interval with a cap at each end.
    pub fn whisker(&self, (left, right): (i32, i32), y: i32, color: Rgb) {
        let cap = |x| [(x, y), (x, y - 3), (x, y + 3), (x, y)];
        self.line([cap(left), cap(right)].concat(), color, 1);
    }

    pub fn glyph(&self, glyph: Glyph, (x, y): Pixel, color: Rgb) {
        match glyph {
            Glyph::Block => self.rectangle((x - 7, y - 6), (x + 7, y + 6), color),
            Glyph::Marker(shape) => match shape % 4 {
                0 => self.element(&Circle::new((x, y), 4, color.filled())),
                1 => self.rectangle((x - 3, y - 3), (x + 3, y + 3), color),
                2 => self.polygon(vec![(x, y - 5), (x + 4, y + 3), (x - 4, y + 3)], color),
                _ => self.polygon(vec![(x, y - 4), (x + 4, y), (x, y + 4), (x - 4, y)], color),
            },
            Glyph::Speck => {
                self.element(&Circle::new((x, y), 2, PAPER.filled()));
                self.element(&Circle::new((x, y), 2, color.mix(0.75)));
            }
            Glyph::Tick => self.line([(x, y - 8), (x, y + 8)], color, 2),
            Glyph::Ring => self.element(&Circle::new((x, y), 8, color.stroke_width(2))),
            Glyph::Dashes => self.dashes([(x - 10, y), (x + 11, y)], color),
            Glyph::Whisker => self.whisker((x - 8, x + 8), y, color),
        }
    }

    fn write(&self, label: &str, at: Pixel, align: Align, style: TextStyle) {
        let style = style.pos(Pos::new(align, VPos::Center));
        if !label.is_empty() {
            self.element(&Text::new(text::plain(label), at, style));
        }
    }

    fn element<E>(&self, element: &E)
    where
        for<'e> &'e E: PointCollection<'e, Pixel>,
        E: for<'b> Drawable<SVGBackend<'b>>,
    {
        let drawn = self.area.draw(element);
        drawn.expect("drawing into a string cannot fail");
    }
}

fn fixed_font() -> FontDesc<'static> {
    (FIXED, 12.0 * FONT_SCALE).into_font()
}
