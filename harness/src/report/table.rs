//! A table as data, so that the terminal, Markdown and HTML show the same figures.

use serde::Serialize;

use super::text;
use crate::record::Estimate;
use crate::units;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Table {
    pub title: String,
    pub headers: Vec<Header>,
    pub rows: Vec<Vec<Cell>>,
    /// The columns left out because every row agrees on them, such as `cache warm`.
    pub shared: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Header {
    pub name: String,
    pub numeric: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Cell {
    pub text: String,
    /// What the cell sorts by, if it is a quantity.
    pub value: Option<f64>,
    pub tone: Tone,
}

/// How much attention a cell asks for. The text always says it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl Cell {
    /// A quantity in the unit that `format` gives it; blank if there is none.
    pub fn number(value: impl Into<Option<f64>>, format: impl Fn(f64) -> String) -> Self {
        let value = value.into();
        Self {
            text: value.map(format).unwrap_or_default(),
            value: value.map(units::seven_digits),
            tone: Tone::Plain,
        }
    }

    pub fn estimate(estimate: Option<Estimate>, format: impl Fn(f64) -> String) -> Self {
        Self::number(estimate.map(|estimate| estimate.value), format)
    }

    /// Sorts by its lower end.
    pub fn interval(estimate: Option<Estimate>, format: impl Fn(f64) -> String) -> Self {
        let cell = |Estimate { low, high, .. }| {
            Self::number(low, |_| format!("{} to {}", format(low), format(high)))
        };
        estimate.map(cell).unwrap_or_default()
    }

    pub fn bytes(count: u64) -> Self {
        Self::number(count as f64, |_| units::bytes(count))
    }

    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Self {
        Self::number(count as f64, |_| count.to_string())
    }
}

impl From<u64> for Cell {
    fn from(count: u64) -> Self {
        Self::number(count as f64, |_| count.to_string())
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(cell: Option<T>) -> Self {
        cell.map(Into::into).unwrap_or_default()
    }
}

impl Table {
    /// Starts a table with a row per item.
    pub fn of<T>(title: impl Into<String>, items: &[T]) -> Columns<'_, T> {
        let table = Self {
            title: title.into(),
            rows: vec![Vec::new(); items.len()],
            ..Self::default()
        };
        Columns { items, table }
    }

    /// The title, and what all rows share.
    pub fn caption(&self) -> String {
        format!("{}{}", self.title, text::aside(&self.shared.join(", ")))
    }
}

/// A table being built, column by column. Columns that are blank throughout are left out.
pub struct Columns<'a, T> {
    items: &'a [T],
    table: Table,
}

impl<'a, T> Columns<'a, T> {
    pub fn column<C: Into<Cell>>(mut self, name: &str, cell: impl Fn(&'a T) -> C) -> Self {
        let cells: Vec<Cell> = self.items.iter().map(|item| cell(item).into()).collect();
        if cells.iter().any(|cell| !cell.text.is_empty()) {
            self.table.headers.push(Header {
                name: name.to_owned(),
                numeric: cells.iter().any(|cell| cell.value.is_some()),
            });
            for (row, cell) in self.table.rows.iter_mut().zip(cells) {
                row.push(cell);
            }
        }
        self
    }

    /// A column that is stated once beside the table if all rows agree on it.
    pub fn if_varied<C: Into<Cell>>(self, name: &str, cell: impl Fn(&'a T) -> C) -> Self {
        self.if_varied_else(name, &cell, |item| {
            format!("{name} {}", cell(item).into().text)
        })
    }

    /// The same, in the words that `stated` gives.
    pub fn if_varied_else<C: Into<Cell>>(
        mut self,
        name: &str,
        cell: impl Fn(&'a T) -> C,
        stated: impl Fn(&'a T) -> String,
    ) -> Self {
        let mut texts = self.items.iter().map(|item| cell(item).into().text);
        let first = texts.next().unwrap_or_default();
        if texts.any(|text| text != first) {
            return self.column(name, cell);
        }
        if !first.is_empty() {
            self.table.shared.push(stated(&self.items[0]));
        }
        self
    }

    pub fn done(self) -> Table {
        self.table
    }
}
