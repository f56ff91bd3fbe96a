//! What a file holds that is no case, by reason.

use std::collections::HashMap;

use crate::record::SkippedLine;

/// Skipped lines past this many are counted under their reason, and listed only if it is new.
const MAX_LISTED: usize = 100_000;
const MAX_REASONS: usize = 10_000;

/// Lines that move data, but in no way that a case expresses.
#[derive(Debug, Default)]
pub(crate) struct Skipped {
    /// In the order they were met.
    pub(crate) reasons: Vec<Reason>,
    /// Whether a log's line that may be a layout change has no time that can be read.
    pub(crate) has_unknown_time: bool,
    ids: HashMap<String, usize>,
    listed: Vec<(u64, usize)>,
}

#[derive(Debug)]
pub(crate) struct Reason {
    pub(crate) text: String,
    pub(crate) count: u64,
    /// The first few of them.
    pub(crate) first_lines: Vec<u64>,
    pub(crate) logged_ms: Option<f64>,
}

impl Skipped {
    pub(super) fn add(&mut self, line: u64, reason: &str) {
        let id = self.reason_id(reason);
        self.add_known(line, id, None);
    }

    pub(super) fn add_known(&mut self, line: u64, id: usize, ms: Option<f64>) {
        let reason = &mut self.reasons[id];
        reason.count += 1;
        if let Some(ms) = ms {
            *reason.logged_ms.get_or_insert(0.0) += ms;
        }
        if reason.first_lines.len() < 5 {
            reason.first_lines.push(line);
        }
        if self.listed.len() < MAX_LISTED || reason.count == 1 {
            self.listed.push((line, id));
        }
    }

    /// The reason's number, which the caller then adds a line under.
    pub(super) fn reason_id(&mut self, reason: &str) -> usize {
        const OTHER: &str = "no case, for one of too many different reasons to keep";
        if let Some(&id) = self.ids.get(reason) {
            return id;
        }
        if self.reasons.len() >= MAX_REASONS && reason != OTHER {
            return self.reason_id(OTHER);
        }
        self.ids.insert(reason.to_owned(), self.reasons.len());
        self.reasons.push(Reason {
            text: reason.chars().take(300).collect(),
            count: 0,
            first_lines: Vec::new(),
            logged_ms: None,
        });
        self.reasons.len() - 1
    }

    pub(crate) fn count(&self) -> u64 {
        self.reasons.iter().map(|reason| reason.count).sum()
    }

    pub(crate) fn logged_ms(&self) -> f64 {
        let times = self.reasons.iter().filter_map(|reason| reason.logged_ms);
        times.fold(0.0, |total, ms| total + ms)
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = SkippedLine> + '_ {
        self.listed.iter().map(|&(line, id)| SkippedLine {
            line,
            reason: self.reasons[id].text.clone(),
        })
    }
}

impl Reason {
    /// `line 6`, or `45 times, first on lines 6, 9, 12, 15, 18`.
    pub(crate) fn place(&self) -> String {
        // One line of a batch file may hold several groups of problems.
        let lines = self.first_lines.chunk_by(u64::eq);
        let lines: Vec<_> = lines.map(|alike| alike[0].to_string()).collect();
        match self.count - self.first_lines.len() as u64 {
            0 if lines.len() == 1 => format!("line {}", lines[0]),
            0 => format!("lines {}", lines.join(", ")),
            _ => format!("{} times, first on lines {}", self.count, lines.join(", ")),
        }
    }
}
