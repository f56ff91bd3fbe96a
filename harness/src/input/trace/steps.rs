//! The passes that a trace marks.

use std::ops::Range;

use crate::input::sites::When;
use crate::input::tally::{Samples, Stalls};
use crate::record::{Passes, median_estimate};

#[derive(Default)]
pub(super) struct Steps {
    /// In nanoseconds.
    pub(super) marked: Vec<Range<i64>>,
    /// The times of passes that ran without the profiler.
    pub(super) clocked_ms: Vec<f64>,
    /// The steady step of median length. Its calls are the ones counted, since shapes may change
    /// from step to step, as a cache's do.
    typical: usize,
}

impl Steps {
    /// To be called once all are marked. `last_start` is that of the last operator.
    pub(super) fn settle(&mut self, last_start: i64) {
        // A profiler that stops after `step()` has begun a step in which nothing ran.
        self.marked.retain(|step| step.start <= last_start);
        self.marked.sort_by_key(|step| step.start);
        // Passes that ran side by side cannot be told apart.
        if (self.marked.windows(2)).any(|pair| pair[1].start < pair[0].start.midpoint(pair[0].end))
        {
            self.marked.clear();
        }
        let mut steady = Vec::from_iter(self.steady());
        steady.sort_by(|&a, &b| self.ms(a).total_cmp(&self.ms(b)));
        self.typical = steady
            .get(steady.len().saturating_sub(1) / 2)
            .map_or(0, |&step| step);
    }

    pub(super) fn at(&self, ns: i64) -> When {
        let started = self.marked.partition_point(|step| step.start <= ns);
        match started
            .checked_sub(1)
            .filter(|&step| ns <= self.marked[step].end)
        {
            Some(step) => self.of(step),
            None if self.marked.is_empty() => When::Typical,
            None => When::SetUp,
        }
    }

    pub(super) fn of(&self, step: usize) -> When {
        match step {
            _ if step == self.typical => When::Typical,
            _ if self.steady().contains(&step) => When::Steady,
            _ => When::SetUp,
        }
    }

    pub(super) fn passes(&self) -> Option<(Passes, Stalls)> {
        let traced = Vec::from_iter(self.steady().map(|step| self.ms(step)));
        let setup_ms = median_estimate(&traced).map(|pass| self.ms(0) - pass.value)?;
        let times = if self.clocked_ms.is_empty() {
            &traced
        } else {
            &self.clocked_ms
        };
        let (spread, samples) = (median_estimate(times)?, Samples::of(times.iter().copied()));
        let passes = Passes {
            count: self.marked.len() as u64,
            timed: times.len() as u64,
            setup_ms: setup_ms.max(0.0),
            pass_ms: samples.typical(),
            low_ms: spread.low,
            high_ms: spread.high,
        };
        Some((passes, samples.stalls(passes.pass_ms)))
    }

    /// All but the first, which warms up, unless it is the only one.
    fn steady(&self) -> Range<usize> {
        usize::from(self.marked.len() > 1)..self.marked.len()
    }

    fn ms(&self, step: usize) -> f64 {
        (self.marked[step].end - self.marked[step].start) as f64 / 1e6
    }
}
