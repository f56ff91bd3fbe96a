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
use crate::record::{self, Verdicts};

/// Writes a report on `sources` into `folder`, and returns its text for the terminal.
/// `comparison` judges the last source against the first.
pub fn write(folder: &Path, sources: &[Source], comparison: Option<&Verdicts>) -> Result<String> {
    let file = |name: &str, text: &str| {
        record::replace(&folder.join(name), |file| {
            Ok(file.write_all(text.as_bytes())?)
        })
    };
    let document = Document::new(sources, comparison);
    file("report.html", &markup::page(&document)?)?;
    file("summary.md", &markdown::render(&document))?;
    for (name, plot) in &document.files {
        file(name, &plot.svg)?;
    }
    // A history or a test result is about one run.
    if let ([_], _) | (_, Some(_)) = (sources, comparison) {
        let head = Data::new(&sources[sources.len() - 1..], comparison);
        let history = export::github_action_benchmark(&head);
        file("github-action-benchmark.json", &history)?;
        let [version_0, version_1] = export::bencher(&head);
        file("bencher.json", &version_0)?;
        file("bencher-v1.json", &version_1)?;
        if let Some(verdicts) = head.verdicts.first() {
            file("junit.xml", &junit::render(verdicts)?)?;
        }
    }
    Ok(terminal::render(&document))
}
