//! The three kinds of plot. They know nothing of runs: sections describe, these draw.

mod axis;
mod bars;
mod canvas;
mod heat;
mod lines;
pub mod palette;

pub use axis::{Axis, Scale};
pub use bars::{Bar, Bars, Group, Series};
pub use heat::{Heat, Tile};
pub use lines::{Line, Lines};

use serde::Serialize;

/// What a plot is called.
#[derive(Clone, Debug)]
pub struct Heading {
    /// Set in a proportional font and never measured, so it is short and holds no user's text.
    pub title: String,
    pub subtitle: String,
}

impl Heading {
    pub fn new(title: impl Into<String>, subtitle: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            subtitle: subtitle.into(),
        }
    }
}

/// A finished plot.
#[derive(Clone, Debug, Serialize)]
pub struct Plot {
    /// Stands in for the picture where that cannot be seen.
    pub description: String,
    pub svg: String,
}

impl Plot {
    fn new(heading: &Heading, draw: impl FnOnce(&mut String)) -> Self {
        let mut svg = String::new();
        draw(&mut svg);
        let description = crate::text::joined([&heading.title, &heading.subtitle], ". ");
        Self { description, svg }
    }
}
