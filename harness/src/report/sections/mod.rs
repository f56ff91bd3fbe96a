//! One module a question. Each gives a section if the runs can answer it.

mod history;
mod layouts;
mod limit;
mod log_pair;
mod machine;
mod measurements;
pub mod method;
mod numa;
mod peers;
pub mod problems;
pub mod replay;
mod scaling;
mod speedups;
mod summaries;
mod survey;
mod sweeps;
mod verdicts;
pub mod why;

use serde::Serialize;

use super::plot::{Plot, Series};
use super::table::Table;
use crate::analysis::Data;
use crate::units;

/// More plots than this would be scrolled past. The tables always hold everything.
const MOST_PLOTS: usize = 12;
/// So many bars fit on the first screen.
const SCREENFUL: usize = 18;

/// The sections of a report, in the order of the page.
pub fn all(data: &Data) -> Vec<Section> {
    let mut sections = vec![
        problems::section(data),
        measurements::section(data),
        method::section(data),
    ];
    sections.extend(why::sections(data));
    // Variants are no sample of cases: their means and trends would mislead.
    let only_variants = data.sources.iter().all(|it| !it.run.variants.is_empty());
    if !data.only_verdicts() && !only_variants {
        sections.extend(machine::sections(data));
        sections.extend(replay::sections(data));
        sections.extend(log_pair::sections(data));
        sections.extend(layouts::section(data));
        sections.extend(survey::section(data));
        sections.extend(limit::section(data));
        sections.extend(speedups::section(data));
        sections.extend(sweeps::section(data));
        sections.extend(numa::section(data));
        sections.extend(scaling::section(data));
    }
    sections.extend(history::sections(data));
    sections.extend(verdicts::sections(data));
    sections.retain(|section| section.role != Role::Measurements || !data.only_logs());
    sections.sort_by_key(|section| section.role);
    sections
}

/// What a section is to its report, in the order of the page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Role {
    /// The command's own question, which has the first screen and the terminal to itself.
    Asked,
    /// The first of the general sections.
    Leading,
    /// A question that any rows may answer.
    #[default]
    General,
    Problems,
    Measurements,
    Method,
}

impl Role {
    /// This role if `condition` holds, and else the general one.
    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::General }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Section {
    /// Names the section's anchor and its plots' files.
    pub id: &'static str,
    pub title: &'static str,
    pub role: Role,
    /// Computed sentences, the most important first.
    pub findings: Vec<String>,
    /// All of them belong on the first screen, if the section leads.
    #[serde(skip)]
    pub is_all_answer: bool,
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
    fn new(id: &'static str, title: &'static str, role: Role) -> Self {
        Self {
            id,
            title,
            role,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        let has_text = !self.findings.is_empty() || !self.remarks.is_empty();
        !has_text && self.plots.is_empty() && self.main_tables.is_empty() && self.tables.is_empty()
    }

    /// Adds a table to the page, the terminal and the summary. One without rows is left out.
    fn show(&mut self, table: impl Into<Table>) {
        let table = table.into();
        self.brief.push(table.clone());
        self.main_tables.push(table);
    }

    /// Adds a table to the page alone.
    fn detail(&mut self, table: impl Into<Table>) {
        self.tables.push(table.into());
    }

    /// Plots the first few of `subjects`, and says how many that leaves out.
    fn plot_each<T>(&mut self, subjects: &[T], draw: impl FnMut(&T) -> Plot) {
        let shown = subjects.iter().take(MOST_PLOTS);
        self.plots.extend(shown.map(draw));
        if subjects.len() > MOST_PLOTS {
            let left_out = units::count(subjects.len() - MOST_PLOTS, "further plot");
            let remark = format!("Left out for length: {left_out}. The tables hold all rows.");
            self.remarks.push(remark);
        }
    }
}

/// The contenders that plots show, in the same colours throughout.
fn series_of(data: &Data) -> Vec<Series> {
    Series::all(data.contenders.iter().map(|contender| &contender.name))
}
