//! Findings to terminal text, plots, a page, a summary and files for CI. It computes nothing.
//!
//! `sections` put findings into words, tables and plots; the formats render a `Document` of them.

mod document;
mod export;
pub(crate) mod inspect;
mod junit;
mod markdown;
mod markup;
mod plot;
mod privacy;
mod sections;
mod table;
mod terminal;
#[cfg(test)]
mod tests;

pub use sections::why::json as why_json;
pub use table::{Cell, Table};
pub use terminal::table as terminal_table;

use std::path::Path;

use anyhow::Result;

use self::document::Document;
use crate::analysis::{Data, Source};
use crate::record::{self, RunFolder, Verdicts};

/// Saves the run, writes its report into its folder, and returns the text for the terminal.
pub fn write_beside(folder: &mut RunFolder) -> Result<String> {
    folder.save()?;
    let (name, run) = (String::new(), folder.run().clone());
    write(folder.path(), &[Source { name, run }], None)
}

/// Writes a report on `sources` into `folder`, and returns its text for the terminal.
/// `comparison` judges the last source against the first.
pub fn write(folder: &Path, sources: &[Source], comparison: Option<&Verdicts>) -> Result<String> {
    let (shared, shared_comparison) = privacy::shareable(sources, comparison)?;
    let document = Document::new(&shared, shared_comparison.as_ref());
    let plots = document.files.iter();
    let mut files = Vec::from_iter(plots.map(|(name, plot)| (name.clone(), plot.svg.clone())));
    let mut file = |name: &str, text| files.push((name.into(), text));
    file("report.html", markup::page(&document)?);
    file("summary.md", markdown::render(&document));
    // A history or a test result is about one run.
    if let ([_], _) | (_, Some(_)) = (sources, comparison) {
        let head = Data::new(&sources[sources.len() - 1..], comparison);
        let history = export::github_action_benchmark(&head);
        file("github-action-benchmark.json", history);
        let [version_0, version_1] = export::bencher(&head);
        file("bencher.json", version_0);
        file("bencher-v1.json", version_1);
        if let Some(verdicts) = head.verdicts.first() {
            file("junit.xml", junit::render(verdicts)?);
        }
    }
    record::write_files(folder, &files)?;
    Ok(terminal::render(&document))
}
