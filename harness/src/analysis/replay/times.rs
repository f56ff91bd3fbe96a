//! The measured side of a replay: rows on one thread count, by case, engine and cache state.

use std::collections::HashMap;

use super::{Item, ONEDNN, TORCH};
use crate::record::{Cache, Estimate, Recorder, Row};

const MS_PER_NS: f64 = 1e-6;

pub(super) struct Times<'a> {
    /// In the order they were given.
    pub(super) engines: Vec<&'a str>,
    /// Warm, unless that was not measured.
    pub(super) cache: Cache,
    pub(super) threads: usize,
    /// The engine whose kernels the file's times are of.
    pub(super) own: &'static str,
    rows: HashMap<(&'a str, &'a str, Cache), &'a Row>,
}

impl<'a> Times<'a> {
    /// `None` if nothing was timed.
    pub(super) fn of(rows: &'a [Row], recorder: Recorder) -> Option<Self> {
        let timed = || rows.iter().filter(|row| row.timing.is_some());
        let threads = timed().next()?.key.threads;
        let mut times = Self {
            engines: Vec::new(),
            cache: timed().map(|row| row.key.cache).min()?,
            threads,
            own: if recorder.is_pytorch() { TORCH } else { ONEDNN },
            rows: HashMap::new(),
        };
        for row in timed().filter(|row| row.key.threads == threads) {
            let key = &row.key;
            if !times.engines.contains(&key.engine.as_str()) {
                times.engines.push(&key.engine);
            }
            times
                .rows
                .entry((&key.case, &key.engine, key.cache))
                .or_insert(row);
        }
        Some(times)
    }

    /// The engine that stands for the model's kernels today.
    pub(super) fn base(&self) -> &'a str {
        let own = self.engines.iter().find(|&&engine| engine == self.own);
        own.unwrap_or(&self.engines[0])
    }

    /// Whether oneDNN ran its reference loop here where the log names a tuned kernel.
    pub(super) fn lacks_logged_kernel(&self, item: &Item) -> bool {
        let row = self.rows.get(&(&item.case, ONEDNN, self.cache));
        item.entry.was_tuned && row.is_some_and(|row| row.is_fallback)
    }

    /// Milliseconds per call.
    pub(super) fn ms(&self, case: &str, engine: &str, cache: Cache) -> Option<Estimate> {
        self.rows.get(&(case, engine, cache))?.ns().map(in_ms)
    }

    /// The limit that took turns with `engine`.
    pub(super) fn limit_ms(&self, case: &str, engine: &str) -> Option<Estimate> {
        self.rows
            .get(&(case, engine, self.cache))?
            .limit_ns()
            .map(in_ms)
    }

    /// The time by which cases are ranked: the first engine's.
    pub(super) fn ranking_ms(&self, case: &str) -> Option<f64> {
        Some(self.ms(case, self.engines[0], self.cache)?.value)
    }
}

fn in_ms(ns: Estimate) -> Estimate {
    ns.map(|ns| ns * MS_PER_NS)
}
