//! What a reader has found so far, in memory that does not grow with the length of a file.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;

use anyhow::{Result, ensure};

use crate::cases::{Case, MAX_CASES};
use crate::record::{LoggedTimes, SkippedLine, median};

/// The calls of one case whose times are kept for the median. Beyond, they are a random sample.
const MAX_SAMPLES: usize = 1024;
/// The same for the cases after the first [`MAX_SAMPLES`], or dynamic shapes would fill memory.
const FEW_SAMPLES: usize = 64;
/// Skipped lines past this many are counted under their reason, and listed only if it is new.
const MAX_LISTED: usize = 100_000;
const MAX_REASONS: usize = 10_000;

/// A distinct case, and what the file says about it.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) case: Case,
    /// The line it first appears on.
    pub(crate) line: u64,
    pub(crate) calls: Option<u64>,
    pub(crate) logged: Option<LoggedTimes>,
    /// Calls that undo, or are undone by, another with no convolution or product between them.
    pub(crate) round_trips: u64,
    /// If the case packs weights: how many tensors of weights the model has in that form.
    pub(crate) weight_tensors: Option<u64>,
}

/// Distinct cases, numbered in the order they were met.
#[derive(Default)]
pub(super) struct Tally {
    ids: HashMap<Case, usize>,
    counts: Vec<Count>,
}

#[derive(Default)]
struct Count {
    line: u64,
    calls: Option<u64>,
    round_trips: u64,
    logged: Option<LoggedTimes>,
    samples: Vec<f32>,
}

impl Tally {
    /// The case's number. A new case has no calls yet.
    pub(super) fn id(&mut self, case: Case, line: u64) -> Result<usize> {
        match self.ids.entry(case) {
            Slot::Occupied(known) => Ok(*known.get()),
            Slot::Vacant(new) => {
                ensure!(
                    self.counts.len() < MAX_CASES,
                    "there are more than {MAX_CASES} distinct cases, the limit for one file"
                );
                self.counts.push(Count {
                    line,
                    calls: Some(0),
                    ..Count::default()
                });
                Ok(*new.insert(self.counts.len() - 1))
            }
        }
    }

    /// Counts `calls` of a case; one unknown count makes its total unknown.
    pub(super) fn add(&mut self, case: Case, line: u64, calls: Option<u64>) -> Result<()> {
        let id = self.id(case, line)?;
        let total = &mut self.counts[id].calls;
        *total = total.zip(calls).and_then(|(a, b)| a.checked_add(b));
        Ok(())
    }

    pub(super) fn add_timed_call(&mut self, id: usize, ms: f64) {
        let count = &mut self.counts[id];
        let calls = count.calls.insert(count.calls.unwrap_or(0) + 1);
        let logged = count.logged.get_or_insert(LoggedTimes {
            min_ms: ms,
            ..LoggedTimes::default()
        });
        logged.min_ms = logged.min_ms.min(ms);
        logged.max_ms = logged.max_ms.max(ms);
        logged.total_ms += ms;
        let kept = if id < MAX_SAMPLES {
            MAX_SAMPLES
        } else {
            FEW_SAMPLES
        };
        if count.samples.len() < kept {
            count.samples.push(ms as f32);
            return;
        }
        let replaced = fastrand::Rng::with_seed(*calls).u64(..*calls);
        if let Some(sample) = count.samples.get_mut(replaced as usize) {
            *sample = ms as f32;
        }
    }

    pub(super) fn add_round_trip(&mut self, id: usize) {
        self.counts[id].round_trips += 1;
    }

    pub(super) fn into_entries(self) -> Vec<Entry> {
        let mut cases: Vec<_> = self.ids.into_iter().collect();
        cases.sort_unstable_by_key(|&(_, id)| id);
        let entry = |((case, _), count): ((Case, usize), Count)| {
            let samples: Vec<f64> = count.samples.into_iter().map(f64::from).collect();
            let with_median = |(logged, median): (LoggedTimes, f64)| LoggedTimes {
                median_ms: median.clamp(logged.min_ms, logged.max_ms),
                ..logged
            };
            Entry {
                case,
                line: count.line,
                calls: count.calls,
                logged: count.logged.zip(median(&samples)).map(with_median),
                round_trips: count.round_trips,
                weight_tensors: None,
            }
        };
        cases.into_iter().zip(self.counts).map(entry).collect()
    }
}

/// Lines that are not plain moves on the CPU.
#[derive(Debug, Default)]
pub(crate) struct Skipped {
    /// In the order they were met.
    pub(crate) reasons: Vec<Reason>,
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
        const OTHER: &str = "not a plain move, for one of too many different reasons to keep";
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
    /// `line 6`, or `lines 6, 9, 12, 15, 18 and 40 more`.
    pub(crate) fn place(&self) -> String {
        let lines: Vec<_> = self.first_lines.iter().map(u64::to_string).collect();
        match self.count - lines.len() as u64 {
            0 if self.count == 1 => format!("line {}", lines[0]),
            0 => format!("lines {}", lines.join(", ")),
            more => format!("lines {} and {more} more", lines.join(", ")),
        }
    }
}
