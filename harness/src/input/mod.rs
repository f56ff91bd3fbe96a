//! Files that hold cases: our own lists, and the logs, batch files and modules that users have.

mod benchdnn;
mod detect;
mod hlo;
mod list;
mod onednn;
mod plain;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod text;

pub(crate) use detect::Format;
pub(crate) use hlo::{Life, Memory};
pub(crate) use onednn::LogSummary;
pub(crate) use tally::Entry;

use std::io;
use std::path::Path;

use anyhow::{Context, Result};

use self::tally::{Skipped, Tally};
use self::text::Lines;
use crate::cases::Case;
use crate::cli::output;
use crate::units;

/// Everything that one file says.
#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) name: String,
    pub(crate) format: Format,
    /// In the order of their first appearance.
    pub(crate) entries: Vec<Entry>,
    pub(crate) skipped: Skipped,
    pub(crate) warnings: Vec<String>,
    pub(crate) log: Option<LogSummary>,
    pub(crate) memory: Option<Memory>,
}

/// Reads a file of any format; `-` is standard input.
pub(crate) fn read(path: &Path) -> Result<Workload> {
    if path == Path::new("-") {
        read_lines(Path::new("<stdin>"), Lines::new(io::stdin().lock()))
    } else {
        read_lines(path, Lines::open(path)?)
    }
}

/// Reads a case given on the command line.
pub(crate) fn from_line(line: &str) -> Result<Workload> {
    let name = format!("case `{:.200}`", line.trim());
    list::read(&name, line, |_| name.clone())
}

fn read_lines(path: &Path, mut lines: Lines) -> Result<Workload> {
    let name = path.display().to_string();
    let cannot_read = || format!("cannot read {name}");
    let head = detect::detect(&mut lines).with_context(cannot_read)?;
    let limit = match head.format {
        Format::Log => return onednn::read(&name, &head, lines),
        Format::Hlo => hlo::MAX_BYTES,
        Format::Cases | Format::Batch => detect::MAX_LIST_BYTES,
    };
    let text = lines.into_text(head.bytes, limit);
    let text = text.with_context(cannot_read)?;
    match head.format {
        Format::Hlo => hlo::read(&name, &text, head.first_line),
        Format::Batch => benchdnn::read(path, &text),
        _ => list::read(&name, &text, |line| format!("{name}:{line}")),
    }
}

impl Workload {
    fn new(name: &str, format: Format, tally: Tally) -> Self {
        Self {
            name: name.to_owned(),
            format,
            entries: tally.into_entries(),
            skipped: Skipped::default(),
            warnings: Vec::new(),
            log: None,
            memory: None,
        }
    }

    pub(crate) fn cases(&self) -> impl Iterator<Item = &Case> {
        self.entries.iter().map(|entry| &entry.case)
    }

    /// The logged time of the cases.
    pub(crate) fn logged_ms(&self) -> f64 {
        let logged = self.entries.iter().filter_map(|entry| entry.logged);
        logged.fold(0.0, |total, logged| total + logged.total_ms)
    }

    /// The fraction of the layout changes' logged time that is in skipped lines.
    pub(crate) fn skipped_share(&self) -> Option<f64> {
        let skipped = self.skipped.logged_ms();
        let all = skipped + self.logged_ms();
        (all > 0.0).then(|| skipped / all)
    }

    /// How much was skipped, in a sentence; `None` if nothing was.
    pub(crate) fn skipped_summary(&self) -> Option<String> {
        let count = self.skipped.count();
        if count == 0 {
            return None;
        }
        // One line of a batch file stands for many problems, which may be skipped for many reasons.
        let noun = match self.format {
            Format::Batch => "problem group",
            _ => "line",
        };
        let mut summary = format!("skipped {}", units::count(count as usize, noun));
        if let (Some(share), Some(log)) = (self.skipped_share(), &self.log) {
            let ms = self.skipped.logged_ms();
            summary += &format!(
                ": {} ms, {} of the logged time of layout changes and {} of all logged time",
                units::short_number(ms),
                units::percent(share),
                units::percent(ms / log.total_ms)
            );
        }
        Some(summary)
    }

    /// Says on stderr what looks like a slip, and what was skipped.
    pub(crate) fn warn(&self) {
        const SHOWN: usize = 12;
        self.warnings
            .iter()
            .take(SHOWN)
            .for_each(|warning| log::warn!("{warning}"));
        if let Some(more @ 1..) = self.warnings.len().checked_sub(SHOWN) {
            log::warn!("and {more} more like these");
        }
        let Some(summary) = self.skipped_summary() else {
            return;
        };
        log::warn!("{}: {summary}", self.name);
        for reason in self.skipped.reasons.iter().take(SHOWN) {
            log::info!("  {}: {}", reason.place(), reason.text);
        }
        if self.skipped.reasons.len() > SHOWN {
            output::note("  and more, which `layoutbench inspect` lists");
        }
    }
}
