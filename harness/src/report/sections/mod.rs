//! One module a question. Each gives a section if the runs can answer it.

pub mod layouts;
pub mod limit;
pub mod method;
pub mod numa;
pub mod replay;
pub mod rows;
pub mod scaling;
pub mod speedups;
pub mod sweeps;
pub mod verdicts;

use serde::Serialize;

use super::plot::Plot;
use super::table::Table;
use crate::cases::Op;
use crate::record::Estimate;
use crate::units;

/// More plots than this would be scrolled past. The tables always hold everything.
const MOST_PLOTS: usize = 12;

#[derive(Debug, Default, Serialize)]
pub struct Section {
    /// Names the section's anchor and its plots' files.
    pub id: &'static str,
    pub title: &'static str,
    /// Computed sentences, the most important first.
    pub findings: Vec<String>,
    /// How to read the figures, and what they leave out.
    pub remarks: Vec<String>,
    pub plots: Vec<Plot>,
    /// For the page, before the plots.
    pub main_tables: Vec<Table>,
    /// For the page, after the plots.
    pub tables: Vec<Table>,
    /// For the terminal and the summary.
    #[serde(skip)]
    pub brief: Vec<Table>,
}

impl Section {
    fn new(id: &'static str, title: &'static str) -> Self {
        Self {
            id,
            title,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        let has_text = !self.findings.is_empty() || !self.remarks.is_empty();
        !has_text && self.plots.is_empty() && self.main_tables.is_empty() && self.tables.is_empty()
    }

    /// Adds a table to the page, the terminal and the summary.
    fn show(&mut self, table: Table) {
        if !table.rows.is_empty() {
            self.brief.push(table.clone());
            self.main_tables.push(table);
        }
    }

    /// Plots the first few of `subjects`, and says how many that leaves out.
    fn plot_each<T>(&mut self, subjects: &[T], draw: impl FnMut(&T) -> Plot) {
        self.plots
            .extend(subjects.iter().take(MOST_PLOTS).map(draw));
        if subjects.len() > MOST_PLOTS {
            let left_out = units::count(subjects.len() - MOST_PLOTS, "further plot");
            self.remarks.push(format!(
                "Left out for length: {left_out}. The tables hold all rows."
            ));
        }
    }
}

/// The first of the items with the least `measure`.
fn least<T>(items: impl IntoIterator<Item = T>, measure: impl Fn(&T) -> f64) -> Option<T> {
    items
        .into_iter()
        .min_by(|a, b| measure(a).total_cmp(&measure(b)))
}

/// The first of the items with the greatest `measure`.
fn greatest<T>(items: impl IntoIterator<Item = T>, measure: impl Fn(&T) -> f64) -> Option<T> {
    least(items, |item| -measure(item))
}

/// Reorders go first: they are where engines differ most.
fn by_interest(op: Op) -> impl Ord {
    (op != Op::Reorder, op)
}

/// An estimate of a fraction, in percent.
fn in_percent(fraction: Estimate) -> Estimate {
    fraction.map(|value| 100.0 * value)
}

fn percent_tick(percent: f64) -> String {
    format!("{}%", units::short_number(percent))
}

fn factor_tick(ratio: f64) -> String {
    format!("{}x", units::short_number(ratio))
}
