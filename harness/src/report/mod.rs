//! Turns records into answers: terminal text, plots, a page, a summary and files for CI.
//!
//! `sections` ask the questions and build a `Document`; the formats only render that.

mod data;
mod document;
mod export;
pub(crate) mod inspect;
mod markdown;
mod markup;
mod plot;
mod sections;
mod setting;
mod sources;
mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

pub use sources::{Source, open};
pub use table::{Cell, Table};
pub use terminal::table as terminal_table;

use std::path::Path;

use anyhow::Result;

use self::data::Data;
use self::document::Document;
use crate::cli::output;
use crate::record::{self, RunFolder, Verdicts};

/// Ends a run: saves it, writes its report beside it and prints its results.
pub fn publish(folder: &mut RunFolder) -> Result<()> {
    folder.save()?;
    let source = Source {
        name: String::new(),
        run: folder.run().clone(),
    };
    present(folder.path(), &[source], None)
}

/// Writes a report on `sources` into `folder` and prints it. `comparison` judges the last source
/// against the first.
pub fn present(folder: &Path, sources: &[Source], comparison: Option<&Verdicts>) -> Result<()> {
    let document = write(folder, sources, comparison)?;
    output::print(terminal::render(&document))?;
    log::info!("report: {}", folder.join("report.html").display());
    Ok(())
}

fn write(folder: &Path, sources: &[Source], comparison: Option<&Verdicts>) -> Result<Document> {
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
        let head = &sources[sources.len() - 1..];
        let data = Data::new(head);
        file(
            "github-action-benchmark.json",
            &export::github_action_benchmark(&data),
        )?;
        let [version_0, version_1] = export::bencher(&data);
        file("bencher.json", &version_0)?;
        file("bencher-v1.json", &version_1)?;
        if let Some(verdicts) = comparison.or(head[0].run.verdicts.as_ref()) {
            file("junit.xml", &export::junit(verdicts)?)?;
        }
    }
    Ok(document)
}
