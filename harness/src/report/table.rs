//! A table as data, so that the terminal, Markdown and HTML show the same figures.

use serde::Serialize;

use crate::analysis::{Conditions, Data, Point};
use crate::record::Estimate;
use crate::text;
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
    /// Another spelling of the text, which the page shows on hover and filters by.
    pub alias: String,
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

/// A number, an estimate of one, or the lack of either.
pub trait Quantity {
    fn value(self) -> Option<f64>;
}

impl Quantity for f64 {
    fn value(self) -> Option<f64> {
        Some(self)
    }
}

impl Quantity for Estimate {
    fn value(self) -> Option<f64> {
        Some(self.value)
    }
}

impl<Q: Quantity> Quantity for Option<Q> {
    fn value(self) -> Option<f64> {
        self?.value()
    }
}

impl Cell {
    /// A quantity in the unit that `format` gives it; blank if there is none.
    pub fn number(value: impl Quantity, format: impl Fn(f64) -> String) -> Self {
        let value = value.value();
        Self {
            text: value.map(format).unwrap_or_default(),
            value: value.map(units::seven_digits),
            ..Self::default()
        }
    }

    /// A case under the name that readers know.
    pub fn case(name: String, canonical: &str) -> Self {
        let alias = text::when(name != canonical, canonical).to_owned();
        Self {
            alias,
            ..name.into()
        }
    }

    /// The alias in place of the text, if there is one.
    pub fn swapped(mut self) -> Self {
        if !self.alias.is_empty() {
            std::mem::swap(&mut self.text, &mut self.alias);
        }
        self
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

impl From<&Point<'_>> for Cell {
    fn from(point: &Point) -> Self {
        Self::case(point.name.clone(), point.text())
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Self {
        (count as u64).into()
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
    fn if_varied_else<C: Into<Cell>>(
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
        let stated = (!first.is_empty()).then(|| stated(&self.items[0]));
        (self.table.shared).extend(stated.filter(|words| !words.is_empty()));
        self
    }

    /// A canonical case, under the name that readers know.
    pub fn case(self, data: &Data, of: impl Fn(&'a T) -> Option<&'a String>) -> Self {
        self.column("case", |item| {
            of(item).map(|case| Cell::case(data.case_name(case), case))
        })
    }

    pub fn number<Q: Quantity>(self, name: &str, value: impl Fn(&'a T) -> Q) -> Self {
        self.column(name, |item| Cell::number(value(item), units::number))
    }

    /// Sorts by the lower end.
    pub fn interval(
        self,
        name: &str,
        of: impl Fn(&'a T) -> Option<Estimate>,
        format: fn(f64) -> String,
    ) -> Self {
        let cell = |Estimate { low, high, .. }| {
            Cell::number(low, |_| format!("{} to {}", format(low), format(high)))
        };
        self.column(name, |item| of(item).map(cell))
    }

    pub fn time<Q: Quantity>(self, name: &str, ns: impl Fn(&'a T) -> Q) -> Self {
        self.column(name, |item| Cell::number(ns(item), units::time))
    }

    pub fn percent<Q: Quantity>(self, name: &str, fraction: impl Fn(&'a T) -> Q) -> Self {
        self.column(name, |item| Cell::number(fraction(item), units::percent))
    }

    pub fn multiple<Q: Quantity>(self, name: &str, ratio: impl Fn(&'a T) -> Q) -> Self {
        self.column(name, |item| Cell::number(ratio(item), units::factor))
    }

    /// A speed-up.
    pub fn factor<Q: Quantity>(self, name: &str, ratio: impl Fn(&'a T) -> Q) -> Self {
        self.column(name, |item| Cell::number(ratio(item), units::gain))
    }

    pub fn change<Q: Quantity>(self, name: &str, ratio: impl Fn(&'a T) -> Q) -> Self {
        self.column(name, |item| Cell::number(ratio(item), units::change))
    }

    /// A column for each part of the conditions that differs between rows.
    pub fn conditions(self, of: impl Fn(&'a T) -> Conditions + Copy) -> Self {
        let part = |index: usize| move |item| of(item).parts()[index].clone();
        self.if_varied_else("threads", |item| of(item).threads, part(0))
            .if_varied_else("cache", |item| of(item).cache.to_string(), part(1))
            .if_varied_else("pages", |item| of(item).pages.to_string(), part(2))
            .if_varied_else("offset", |item| of(item).offsets.to_string(), part(4))
            .if_varied("cpu node", |item| of(item).cpu.map(String::from))
            .if_varied("src node", |item| of(item).src.map(String::from))
            .if_varied("dst node", |item| of(item).dst.map(String::from))
    }

    /// The case, and the engine and conditions where they differ between rows.
    pub fn point<'p>(self, of: impl Fn(&'a T) -> &'p Point<'p> + Copy) -> Self {
        self.column("case", of)
            .if_varied("engine", |item| of(item).engine.as_str())
            .conditions(|item| of(item).conditions)
    }

    pub fn done(self) -> Table {
        self.table
    }
}

impl<T> From<Columns<'_, T>> for Table {
    fn from(columns: Columns<'_, T>) -> Self {
        columns.table
    }
}
