//! The cases that a reader has found so far, in memory that does not grow with the length of a file.

use std::collections::HashMap;
use std::hash::BuildHasher;

use anyhow::{Result, ensure};

use super::Steady;
use crate::cases::{Case, MAX_CASES};
use crate::record::{LoggedTimes, median};

/// The calls of one case whose times are kept for the median. Beyond, they are a random sample.
const MAX_SAMPLES: usize = 1024;
/// The same for the cases after the first [`MAX_SAMPLES`], or dynamic shapes would fill memory.
const FEW_SAMPLES: usize = 64;

/// What a reader makes of a line that moves data.
#[derive(Clone)]
pub(super) struct Move {
    pub(super) case: Case,
    /// Work of the line that the case does not do.
    pub(super) left_out: Option<&'static str>,
}

impl From<Case> for Move {
    fn from(case: Case) -> Self {
        Self {
            case,
            left_out: None,
        }
    }
}

/// A distinct case, and what the file says about it.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) case: Case,
    /// The line it first appears on.
    pub(crate) line: u64,
    pub(crate) calls: Option<u64>,
    /// Work that some of its lines do besides, which makes its time a lower bound.
    pub(crate) left_out: Option<&'static str>,
    pub(crate) logged: Option<LoggedTimes>,
    /// Nothing unless the file is a log that repeats.
    pub(crate) steady: Steady,
    /// Calls that undo, or are undone by, another with no convolution or product between them.
    pub(crate) round_trips: u64,
    pub(crate) packs_weights: bool,
    /// Whether the log names a tuned kernel for it.
    pub(crate) was_tuned: bool,
    samples: Vec<f32>,
}

/// Distinct cases, numbered in the order they were met.
#[derive(Default)]
pub(super) struct Tally {
    /// The numbers of the cases with each hash; the cases themselves are large.
    ids: HashMap<u64, Vec<usize>>,
    entries: Vec<Entry>,
}

impl Tally {
    /// The number of the move's case. A new case has no calls yet.
    pub(super) fn id(&mut self, Move { case, left_out }: Move, line: u64) -> Result<usize> {
        let hash = self.ids.hasher().hash_one(&case);
        let ids = self.ids.entry(hash).or_default();
        if let Some(&id) = ids.iter().find(|&&id| self.entries[id].case == case) {
            self.entries[id].left_out = self.entries[id].left_out.or(left_out);
            return Ok(id);
        }
        ensure!(
            self.entries.len() < MAX_CASES,
            "there are more than {MAX_CASES} distinct cases, the limit for one file"
        );
        ids.push(self.entries.len());
        self.entries.push(Entry {
            case,
            line,
            calls: Some(0),
            left_out,
            logged: None,
            steady: Steady::default(),
            round_trips: 0,
            packs_weights: false,
            was_tuned: false,
            samples: Vec::new(),
        });
        Ok(self.entries.len() - 1)
    }

    pub(super) fn entry(&mut self, id: usize) -> &mut Entry {
        &mut self.entries[id]
    }

    /// Counts `calls` of a case; one unknown count makes its total unknown.
    pub(super) fn add(
        &mut self,
        found: impl Into<Move>,
        line: u64,
        calls: Option<u64>,
    ) -> Result<()> {
        let id = self.id(found.into(), line)?;
        let total = &mut self.entries[id].calls;
        *total = total.zip(calls).and_then(|(a, b)| a.checked_add(b));
        Ok(())
    }

    pub(super) fn add_timed_call(&mut self, id: usize, ms: f64) {
        let entry = &mut self.entries[id];
        let calls = entry.calls.insert(entry.calls.unwrap_or(0) + 1);
        let logged = entry.logged.get_or_insert(LoggedTimes {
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
        if entry.samples.len() < kept {
            entry.samples.push(ms as f32);
            return;
        }
        let replaced = fastrand::Rng::with_seed(*calls).u64(..*calls);
        if let Some(sample) = entry.samples.get_mut(replaced as usize) {
            *sample = ms as f32;
        }
    }

    pub(super) fn into_entries(mut self) -> Vec<Entry> {
        for entry in &mut self.entries {
            let samples = std::mem::take(&mut entry.samples)
                .into_iter()
                .map(f64::from);
            if let Some((logged, median)) =
                entry.logged.as_mut().zip(median(&Vec::from_iter(samples)))
            {
                logged.median_ms = median.clamp(logged.min_ms, logged.max_ms);
            }
        }
        self.entries
    }
}
