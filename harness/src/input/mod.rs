//! Files that hold cases: our own lists, and the logs, traces, batch files and modules that users have.

mod allocations;
mod attributes;
mod benchdnn;
mod format;
mod hlo;
mod list;
mod onednn;
mod refusals;
mod sites;
mod skipped;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod trace;

pub(crate) use hlo::{LiveRange, Memory};
pub(crate) use onednn::is_onednn_fallback;
pub(crate) use sites::{LogSummary, PrimitiveKind, Purpose, Site, Target};
pub(crate) use tally::{Entry, STALL};
pub(crate) use text::read_text;

use std::io;
use std::path::Path;

use anyhow::{Context, Result};

use self::format::Format;
use self::skipped::Skipped;
use self::tally::Tally;
use self::text::Lines;
use crate::cases::Case;
use crate::record::{Passes, Recorder};
use crate::units;

/// Everything that one file says.
#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) name: String,
    /// The name of its format.
    pub(crate) format: &'static str,
    /// In the order of their first appearance.
    pub(crate) entries: Vec<Entry>,
    pub(crate) skipped: Skipped,
    pub(crate) warnings: Vec<String>,
    /// A sentence on the file as a whole.
    pub(crate) note: Option<String>,
    /// For a log or a trace.
    pub(crate) log: Option<LogSummary>,
    pub(crate) memory: Option<Memory>,
}

/// Reads a file of any format; `-` is standard input, and a profile's folder is its trace.
pub(crate) fn read(path: &Path) -> Result<Workload> {
    let saved_trace = path.join("trace.json.gz");
    if path == Path::new("-") {
        format::read(
            Path::new("<stdin>"),
            Lines::new(io::stdin().lock()).context("cannot read <stdin>")?,
        )
    } else if saved_trace.is_file() {
        format::read(path, Lines::open(&saved_trace)?)
    } else {
        format::read(path, Lines::open(path)?)
    }
}

/// Reads a case given on the command line.
pub(crate) fn from_line(line: &str) -> Result<Workload> {
    let name = format!("case `{:.200}`", line.trim());
    list::read(&name, line, |_| name.clone())
}

impl Workload {
    fn new(name: &str, format: &Format, tally: Tally) -> Self {
        Self {
            name: name.to_owned(),
            format: format.name,
            entries: tally.into_entries(),
            skipped: Skipped::default(),
            warnings: Vec::new(),
            note: None,
            log: None,
            memory: None,
        }
    }

    fn set_log(&mut self, log: LogSummary) {
        for site in log.sites.iter().filter(|_| log.passes.is_some()) {
            if let Target::Case(id) = site.target {
                self.entries[id].steady += site.cost;
            }
        }
        self.log = Some(log);
    }

    pub(crate) fn cases(&self) -> impl Iterator<Item = &Case> {
        self.entries.iter().map(|entry| &entry.case)
    }

    /// A file without times counts as oneDNN's.
    pub(crate) fn recorder(&self) -> Recorder {
        (self.log.as_ref()).map_or(Recorder::OneDnn, |log| log.recorder)
    }

    /// `None` unless it is a log or a trace that repeats.
    pub(crate) fn passes(&self) -> Option<Passes> {
        self.log.as_ref()?.passes
    }

    /// The logged time of the cases.
    pub(crate) fn logged_ms(&self) -> f64 {
        let logged = self.entries.iter().filter_map(|entry| entry.logged);
        logged.fold(0.0, |total, logged| total + logged.total_ms)
    }

    /// The fraction of the layout changes' logged time that is in skipped lines; `None` if the
    /// time of one cannot be read.
    pub(crate) fn skipped_share(&self) -> Option<f64> {
        let skipped = self.skipped.logged_ms();
        let all = skipped + self.logged_ms();
        (all > 0.0 && !self.skipped.has_unknown_time).then(|| skipped / all)
    }

    /// How much was skipped, in a sentence; `None` if nothing was.
    pub(crate) fn skipped_summary(&self) -> Option<String> {
        let count = self.skipped.count();
        if count == 0 {
            return None;
        }
        // One line of a batch file stands for many problems, which may be skipped for many reasons.
        let noun = match self.recorder() {
            _ if self.format == benchdnn::FORMAT.name => "problem group",
            Recorder::OneDnn => "line",
            _ => "call",
        };
        let mut summary = format!("skipped {}", units::count(count as usize, noun));
        let ms = self.skipped.logged_ms();
        if self.skipped.has_unknown_time {
            summary +=
                ": their share of the logged time is unknown, as not all their times can be read";
            if ms > 0.0 {
                summary += &format!("; the others take {} ms", units::short_number(ms));
            }
        } else if let (Some(share), Some(log)) = (self.skipped_share(), &self.log) {
            summary += &format!(
                ": {} ms, {} of the logged time of layout changes and {} of all logged time",
                units::short_number(ms),
                units::share(share),
                units::share(ms / log.total_ms)
            );
        }
        Some(summary)
    }

    /// Which cases do less than the lines they stand for, in a sentence.
    pub(crate) fn lower_bound_summary(&self) -> Option<String> {
        let (cases, left_out) = self.marked(|entry| entry.left_out)?;
        Some(format!(
            "a lower bound in {cases}, measured without {}",
            left_out.join(" or ")
        ))
    }

    /// Which cases rest on what the file does not say, in a sentence.
    pub(crate) fn assumed_summary(&self) -> Option<String> {
        let (cases, assumed) = self.marked(|entry| entry.assumed)?;
        Some(format!(
            "assumed in {cases}, as the file does not say: {}",
            assumed.join("; ")
        ))
    }

    /// How many cases have a mark, and the distinct marks.
    fn marked(
        &self,
        mark: fn(&Entry) -> Option<&'static str>,
    ) -> Option<(String, Vec<&'static str>)> {
        let mut marks: Vec<_> = self.entries.iter().filter_map(mark).collect();
        let cases = units::count(marks.len(), "case");
        marks.sort_unstable();
        marks.dedup();
        (!marks.is_empty()).then_some((cases, marks))
    }

    /// Says on stderr what looks like a mistake, and what was skipped.
    pub(crate) fn warn(&self) {
        const SHOWN: usize = 12;
        self.warnings
            .iter()
            .take(SHOWN)
            .for_each(|warning| log::warn!("{warning}"));
        if self.warnings.len() > SHOWN {
            log::warn!(
                "those are the first {SHOWN} of {} warnings",
                self.warnings.len()
            );
        }
        for summary in [self.lower_bound_summary(), self.assumed_summary()]
            .into_iter()
            .flatten()
        {
            log::info!("{}: {summary}", self.name);
        }
        let Some(summary) = self.skipped_summary() else {
            return;
        };
        log::warn!("{}: {summary}", self.name);
        for reason in self.skipped.reasons.iter().take(SHOWN) {
            log::info!("  {}: {}", reason.place(), reason.text);
        }
        if self.skipped.reasons.len() > SHOWN {
            log::info!("  and more, which `layoutbench inspect` lists");
        }
    }
}
