//! A matrix of costs: the darker, the dearer.

use super::canvas::{Align, Canvas, LINE, MARGIN, WIDTH, text_width, widest};
use super::palette::{self, INK, MUTED, STRIPE};
use super::{Heading, Plot};
use crate::analysis::stats;
use crate::report::table::{Cell, Table};
use crate::text;

pub struct Heat {
    pub heading: Heading,
    /// What the rows stand for, and their names.
    pub rows: (&'static str, Vec<String>),
    pub columns: (&'static str, Vec<String>),
    /// Row by row.
    pub tiles: Vec<Vec<Option<Tile>>>,
    /// What the colour shows, and how its values are written.
    pub scale: (&'static str, fn(f64) -> String),
}

pub struct Tile {
    /// Positive; the colour follows its logarithm.
    pub cost: f64,
    pub text: String,
    pub detail: String,
}

/// The colours span at least this factor, so that mere noise is not painted as a contrast.
const LEAST_SPAN: f64 = 2.0;
const SCALE_HEIGHT: i32 = 36;

impl Heat {
    /// The tile of each of `rows` in each of `columns`.
    pub fn tiles<R, C>(
        rows: &[R],
        columns: &[C],
        tile: impl Fn(&R, &C) -> Option<Tile>,
    ) -> Vec<Vec<Option<Tile>>> {
        let row = |row| columns.iter().map(|column| tile(row, column)).collect();
        rows.iter().map(row).collect()
    }

    pub fn draw(&self) -> Plot {
        Plot::new(&self.heading, |svg| self.draw_into(svg))
    }

    fn draw_into(&self, svg: &mut String) {
        let short = |names: &[String]| -> Vec<String> {
            names.iter().map(|name| text::shortened(name, 30)).collect()
        };
        let (rows, columns) = (short(&self.rows.1), short(&self.columns.1));
        let left = MARGIN + LINE + 12 + widest(&rows) + 10;
        let width = ((WIDTH - MARGIN - left) / columns.len().max(1) as i32).clamp(1, 190);
        let fits = |labels: i32| labels + 6 <= width;
        let texts = fits(widest(self.all().map(|tile| &tile.text)));
        let details = texts
            && rows.len() <= 16
            && self.all().any(|tile| !tile.detail.is_empty())
            && fits(widest(self.all().map(|tile| &tile.detail)));
        let height = match (details, texts) {
            (true, _) => 48,
            (false, true) => 26,
            (false, false) => LINE,
        };
        let level = fits(widest(&columns));
        let head = LINE + 14 + if level { LINE } else { widest(&columns) };
        let body = (height * rows.len() as i32).max(text_width(self.rows.0));
        let (cheapest, dearest) =
            stats::extremes(self.all().map(|tile| tile.cost)).unwrap_or((1.0, 1.0));
        let dearest = dearest.max(cheapest * LEAST_SPAN);

        let canvas = &Canvas::new(svg, &self.heading, &[], head + body + SCALE_HEIGHT);
        let (top, right) = (canvas.top + head, left + width * columns.len() as i32);
        let middle = left.midpoint(right).max(text_width(self.columns.0));
        let (above, beside) = (
            (middle, canvas.top + LINE / 2),
            (MARGIN + 6, top + body / 2),
        );
        canvas.text(self.columns.0, above, Align::Center, MUTED);
        canvas.upright_text(self.rows.0, beside, Align::Center, MUTED);
        let lefts = || (left..).step_by(width as usize);
        let crowding = ((LINE + width - 1) / width) as usize;
        for (name, x) in columns.iter().zip(lefts()).step_by(crowding) {
            if level {
                canvas.text(name, (x + width / 2, top - 12), Align::Center, INK);
            } else {
                canvas.upright_text(name, (x + width / 2, top - 6), Align::Left, INK);
            }
        }
        let tops = (top..).step_by(height as usize);
        for ((name, tiles), y) in rows.iter().zip(&self.tiles).zip(tops) {
            canvas.text(name, (left - 10, y + height / 2), Align::Right, INK);
            canvas.rectangle((left, y), (right - 2, y + height - 2), STRIPE);
            for (tile, x) in tiles.iter().zip(lefts()) {
                let Some(tile) = tile else { continue };
                let shade = (tile.cost / cheapest).log(dearest / cheapest);
                let corner = (x + (width - 2).max(1), y + height - 2);
                canvas.rectangle((x, y), corner, palette::ramp(shade));
                let write = |label, below: i32| {
                    let at = (x + width / 2 - 1, y + height / 2 - 1 + below);
                    canvas.text(label, at, Align::Center, palette::on_ramp(shade));
                };
                if details {
                    write(&tile.text, -LINE / 2);
                    write(&tile.detail, LINE / 2);
                } else if texts {
                    write(&tile.text, 0);
                }
            }
        }
        self.draw_scale(canvas, (left, top + body + 20), (cheapest, dearest));
    }

    fn draw_scale(&self, canvas: &Canvas, (x, y): (i32, i32), (cheapest, dearest): (f64, f64)) {
        const STEPS: i32 = 24;
        let (name, format) = self.scale;
        let start = format!("{name}: {}", format(cheapest));
        canvas.text(&start, (x, y), Align::Left, MUTED);
        let x = x + text_width(&start) + 6;
        for step in 0..STEPS {
            let color = palette::ramp(f64::from(step) / f64::from(STEPS - 1));
            canvas.rectangle((x + 7 * step, y - 6), (x + 7 * step + 8, y + 6), color);
        }
        let end = (x + 7 * STEPS + 10, y);
        canvas.text(&format(dearest), end, Align::Left, MUTED);
    }

    /// The same matrix for where there are no pictures.
    pub fn table(&self) -> Table {
        let rows: Vec<_> = self.rows.1.iter().zip(&self.tiles).collect();
        let corner = format!("{} \\ {}", self.rows.0, self.columns.0);
        let title = format!("{}: {}", self.heading.title, self.heading.subtitle);
        let mut table = Table::of(title, &rows).column(&corner, |(name, _)| name.as_str());
        for (index, name) in self.columns.1.iter().enumerate() {
            table = table.column(name, |(_, tiles)| {
                tiles[index]
                    .as_ref()
                    .map(|tile| Cell::number(tile.cost, |_| tile.text.clone()))
            });
        }
        table.done()
    }

    fn all(&self) -> impl Iterator<Item = &Tile> {
        self.tiles.iter().flatten().flatten()
    }
}
