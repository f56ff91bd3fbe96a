//! The sentence, the bars and the columns that show means of ratios.

use crate::analysis::Variation;
use crate::analysis::ratios::Summary;
use crate::record::{Estimate, Row};
use crate::report::plot::{Bar, Group, Heading};
use crate::report::table::{Cell, Columns};
use crate::text;

/// How a ratio is written.
pub type Format = fn(f64) -> String;

/// `65% of the limit on reorder and 90% on copy`: `first` words the first mean, and `rest` the others.
pub fn per_operation<'a>(
    summaries: impl IntoIterator<Item = &'a Summary<'a>>,
    first: impl Fn(f64) -> String,
    rest: Format,
) -> String {
    let clauses = summaries.into_iter().enumerate().map(|(index, summary)| {
        let mean = if index == 0 {
            first(summary.mean)
        } else {
            rest(summary.mean)
        };
        format!("{mean} on {}", summary.op())
    });
    text::listed(clauses)
}

/// The operation, with its fallbacks under a name of their own.
pub fn operation(summary: &Summary) -> String {
    let fallback = text::when(summary.lowest.is_fallback(), "fallback");
    format!("{}{}", summary.op(), text::aside(fallback))
}

pub fn implementation(row: &Row) -> String {
    let fallback = text::when(row.is_fallback, "fallback");
    format!("{}{}", row.implementation, text::aside(fallback))
}

/// The mean among its cases; a single case shows its interval instead.
pub fn bar(series: usize, summary: &Summary, format: Format) -> Bar {
    let mut bar = Bar::new(series, summary.lowest.value, format(summary.mean));
    if summary.ratios.len() > 1 {
        bar.estimate = Estimate::exact(summary.mean);
        bar.cases = summary.ratios.iter().map(|r| r.value.value).collect();
    }
    bar
}

/// The heading and the bars of a plot by operation.
pub fn by_operation(
    subject: &str,
    summaries: &[Summary],
    bar: impl Fn(&Summary) -> Option<Bar>,
) -> (Heading, Vec<Group>) {
    let variation = Variation::among(summaries.iter().map(Summary::conditions));
    let label = |summary: &&Summary| variation.label(&operation(summary), summary.conditions());
    let subtitle = text::joined(["Geometric mean of the cases", &variation.shared()], "; ");
    let heading = Heading::new(format!("{subject} by operation"), subtitle);
    (heading, Group::all(summaries, label, bar))
}

impl<'a> Columns<'_, Summary<'a>> {
    /// The conditions, the number of cases, their mean and the lowest.
    pub fn summary(self, format: Format) -> Self {
        self.conditions(Summary::conditions)
            .column("cases", |summary| summary.ratios.len())
            .column("geomean", |summary| Cell::number(summary.mean, format))
            .column("lowest", |summary| {
                Cell::number(summary.lowest.value, format)
            })
    }
}
