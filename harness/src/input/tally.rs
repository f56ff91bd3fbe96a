//! The cases that a reader has found so far, in memory that does not grow with the length of a file.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::AddAssign;

use anyhow::{Result, ensure};

use crate::cases::{Case, MAX_CASES};
use crate::record::{Cost, LoggedTimes, median};

/// The calls of one case whose times are kept for the median. Beyond, they are a random sample.
const MAX_SAMPLES: usize = 1024;
/// The same for the cases after the first [`MAX_SAMPLES`], or dynamic shapes would fill memory.
const FEW_SAMPLES: usize = 64;
/// A call has stalled if it takes this many times as long as is usual. Caches alone rarely do that.
pub(crate) const STALL: f64 = 3.0;
/// Stalls that add less than this share to the usual time are not worth a word.
const NOTABLE_STALLS: f64 = 0.1;

/// What a reader makes of a line that moves data.
#[derive(Clone)]
pub(super) struct Move {
    pub(super) case: Case,
    /// Work of the line that the case does not do.
    pub(super) left_out: Option<&'static str>,
    /// What the line does not say, and the case takes for granted.
    pub(super) assumed: Option<&'static str>,
}

impl Move {
    pub(super) fn assuming_if(self, is_unknown: bool, what: &'static str) -> Self {
        if is_unknown {
            self.assuming(what)
        } else {
            self
        }
    }

    pub(super) fn assuming(self, what: &'static str) -> Self {
        let assumed = Some(what);
        Self { assumed, ..self }
    }
}

impl From<Case> for Move {
    fn from(case: Case) -> Self {
        Self {
            case,
            left_out: None,
            assumed: None,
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
    /// What some of its lines do not say.
    pub(crate) assumed: Option<&'static str>,
    /// Its part in a steady pass. Nothing unless the file repeats.
    pub(crate) steady: Cost,
    /// Calls that undo, or are undone by, another with no convolution or product between them.
    pub(crate) round_trips: u64,
    pub(crate) packs_weights: bool,
    /// Whether the log names a tuned kernel for it.
    pub(crate) was_tuned: bool,
    pub(super) samples: Samples,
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
    pub(super) fn id(
        &mut self,
        Move {
            case,
            left_out,
            assumed,
        }: Move,
        line: u64,
    ) -> Result<usize> {
        let hash = self.ids.hasher().hash_one(&case);
        let ids = self.ids.entry(hash).or_default();
        if let Some(&id) = ids.iter().find(|&&id| self.entries[id].case == case) {
            let entry = &mut self.entries[id];
            entry.left_out = entry.left_out.or(left_out);
            entry.assumed = entry.assumed.or(assumed);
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
            assumed,
            steady: Cost::default(),
            round_trips: 0,
            packs_weights: false,
            was_tuned: false,
            samples: Samples::default(),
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
        entry.calls = Some(entry.calls.unwrap_or(0) + 1);
        let logged = entry.logged.get_or_insert(LoggedTimes {
            min_ms: ms,
            ..LoggedTimes::default()
        });
        logged.min_ms = logged.min_ms.min(ms);
        logged.max_ms = logged.max_ms.max(ms);
        logged.total_ms += ms;
        entry.samples.add(ms, id);
    }

    pub(super) fn into_entries(mut self) -> Vec<Entry> {
        for entry in &mut self.entries {
            if let Some(logged) = &mut entry.logged {
                logged.median_ms = median(&entry.samples.kept).unwrap_or_default();
            }
        }
        self.entries
    }
}

/// The times of some calls: all of them, or a random sample of many.
#[derive(Clone, Debug, Default)]
pub(super) struct Samples {
    count: u64,
    kept: Vec<f64>,
}

impl Samples {
    pub(super) fn of(times: impl IntoIterator<Item = f64>) -> Self {
        let mut samples = Self::default();
        times.into_iter().for_each(|ms| samples.add(ms, 0));
        samples
    }

    /// `id` counts the samples that were begun before these.
    pub(super) fn add(&mut self, ms: f64, id: usize) {
        self.count += 1;
        if self.kept.len()
            < if id < MAX_SAMPLES {
                MAX_SAMPLES
            } else {
                FEW_SAMPLES
            }
        {
            return self.kept.push(ms);
        }
        let replaced = fastrand::Rng::with_seed(self.count).u64(..self.count);
        if let Some(sample) = self.kept.get_mut(replaced as usize) {
            *sample = ms;
        }
    }

    /// The median; but of two middle times the lesser, if the other has stalled.
    pub(super) fn typical(&self) -> f64 {
        let mut sorted = self.kept.clone();
        sorted.sort_by(f64::total_cmp);
        match sorted[sorted.len().saturating_sub(1) / 2..] {
            [low, high, ..] if sorted.len().is_multiple_of(2) && high > STALL * low => low,
            _ => median(&sorted).unwrap_or_default(),
        }
    }

    pub(super) fn stalls(&self, typical_ms: f64) -> Stalls {
        let each = self.count as f64 / self.kept.len().max(1) as f64;
        let stalled = self.kept.iter().filter(|&&ms| ms > STALL * typical_ms);
        Stalls {
            excess: Cost {
                calls: (stalled.clone().count() as f64 * each) as u64,
                ms: stalled.fold(0.0, |excess, ms| excess + (ms - typical_ms) * each),
            },
            typical_ms: typical_ms * self.count as f64,
        }
    }
}

/// The calls that stalled, among others.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stalls {
    excess: Cost,
    /// What all would have taken without stalls.
    typical_ms: f64,
}

impl Stalls {
    pub(super) fn if_notable(self) -> Option<Cost> {
        Some(self.excess).filter(|excess| excess.ms > NOTABLE_STALLS * self.typical_ms)
    }
}

impl AddAssign for Stalls {
    fn add_assign(&mut self, other: Self) {
        self.excess += other.excess;
        self.typical_ms += other.typical_ms;
    }
}
