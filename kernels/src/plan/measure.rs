//! Planning by measurement: a search from the estimate's choice, on buffers of its own.
//!
//! Each candidate is timed beside the best plan so far, since a machine's speed drifts by more
//! than plans differ. One that wins twice becomes the best, and its own runners-up come next. The
//! last winner must then beat the estimate's choice in turns of their own.

use std::collections::HashSet;
use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use layoutbench_layouts::{Allocation, PageSize, Tables};

use super::Plan;
use crate::Workers;
use crate::machine::LINE;
use crate::planner::Target;
use crate::workers::share;

/// A search ends within the longer of these. They leave room below the 50 ms and 60 calls that
/// are promised, for a slow last candidate and for freeing the buffers.
const TIME: Duration = Duration::from_millis(35);
const CALLS: u32 = 48;

/// Calls are timed in batches of about this long, which dwarfs the clock's own cost.
const BATCH: Duration = Duration::from_micros(40);

/// A plan is clearly faster than another if it takes less than this share of its time.
const CLEARLY: f64 = 0.97;

/// Another kernel is worth varying if it takes less than this share of the best time.
const CLOSE: f64 = 1.3;

/// The turns that are kept back for the last comparison.
const FINAL_ROUNDS: u32 = 3;

/// Candidates with this many times the best estimate never win, and use up the time.
const HOPELESS: f32 = 6.0;

/// Buffers that span this many times a job's bytes take longer to fill than the search may.
const SPARSEST: usize = 16;

/// What the search needs of a clock and a machine.
trait Timer {
    /// The time of one call.
    fn time(&mut self, plan: &Plan) -> f64;
    /// Whether this many more timings fit.
    fn has_time_for(&self, timings: u32) -> bool;
}

/// `None` if the estimate's choice stands.
pub fn faster(estimated: &Plan, workers: &dyn Workers, most_threads: usize) -> Option<Plan> {
    let mut targets = vec![estimated.target];
    targets[0].in_memory ^= true;
    let threads = estimated.threads();
    for threads in [most_threads.min(2 * threads), threads.div_ceil(2)] {
        targets.push(Target {
            threads,
            ..estimated.target
        });
    }
    let mut bench = Bench::new(estimated, workers, most_threads)?;
    search(estimated, &targets, &mut bench)
}

fn search(estimated: &Plan, targets: &[Target], timer: &mut impl Timer) -> Option<Plan> {
    let mut search = Search {
        best: estimated.clone(),
        best_time: timer.time(estimated),
        timer,
        since_timed: 0,
        hopeless: HOPELESS * estimated.estimate(),
        tried: HashSet::from([estimated.recipe()]),
        close: Vec::new(),
    };
    search.explore(
        targets
            .iter()
            .filter_map(|&each| estimated.with_target(each)),
    );
    let Search { best, timer, .. } = search;
    if best.recipe() == estimated.recipe() {
        return None;
    }
    let mut ratios = Vec::new();
    while ratios.len() < 3 * FINAL_ROUNDS as usize && timer.has_time_for(2) {
        ratios.push(timer.time(estimated).recip() * timer.time(&best));
    }
    ratios.sort_by(f64::total_cmp);
    (*ratios.get(ratios.len() / 2)? < CLEARLY).then_some(best)
}

struct Search<'a, T> {
    timer: &'a mut T,
    best: Plan,
    best_time: f64,
    /// The candidates since `best_time` was taken.
    since_timed: usize,
    hopeless: f32,
    tried: HashSet<String>,
    /// Other kernels than the best's that were not much slower, each with its share of that time.
    close: Vec<(f64, Plan)>,
}

impl<T: Timer> Search<'_, T> {
    /// Ends when nothing is left to try, or with `None` when time runs out.
    fn explore(&mut self, first: impl Iterator<Item = Plan>) -> Option<()> {
        for other in first {
            self.takes(other)?;
        }
        let mut around = self.best.clone();
        loop {
            let mut outcomes = around.runners_up().map(|other| self.takes(other));
            let outcome = outcomes.find(|&outcome| outcome != Some(false));
            drop(outcomes);
            around = match outcome {
                Some(won) => won.map(|_| self.best.clone())?,
                // A kernel that lost narrowly may win with other blocks or another order.
                None => {
                    self.close.sort_by(|a, b| b.0.total_cmp(&a.0));
                    let Some((_, close)) = self.close.pop() else {
                        return Some(());
                    };
                    close
                }
            };
        }
    }

    /// Whether `other` has become the best; `None` if there is no time to find out.
    fn takes(&mut self, other: Plan) -> Option<bool> {
        if !self.timer.has_time_for(4 + 2 * FINAL_ROUNDS) {
            return None;
        }
        if other.estimate() > self.hopeless || !self.tried.insert(other.recipe()) {
            return Some(false);
        }
        let mut time = self.timer.time(&other);
        self.since_timed += 1;
        if time < CLEARLY * self.best_time || self.since_timed > 4 {
            (self.best_time, self.since_timed) = (self.timer.time(&self.best), 0);
        }
        if time < CLEARLY * self.best_time {
            time = self.timer.time(&other);
        }
        let share = time / self.best_time;
        if share < CLEARLY {
            (self.best, self.best_time) = (other, time);
        } else if share < CLOSE
            && other.implementation() != self.best.implementation()
            && self.tried.insert(other.implementation())
        {
            self.close.push((share, other));
        }
        Some(share < CLEARLY)
    }
}

struct Bench<'a> {
    workers: &'a dyn Workers,
    src: Allocation,
    dst: Allocation,
    tables: [Vec<usize>; 2],
    /// The threads that read the output after each call, if it is read next.
    readers: Option<usize>,
    start: Instant,
    /// The shortest call so far, and what a timing took of late.
    call: Duration,
    timing: Duration,
    /// Whether the last call streamed, which decides what the next finds in the caches.
    streamed: Option<bool>,
}

impl<'a> Bench<'a> {
    fn new(plan: &Plan, workers: &'a dyn Workers, most_threads: usize) -> Option<Self> {
        let start = Instant::now();
        let span = plan.src_bytes + plan.dst_bytes;
        let has_no_entries = plan.paging.is_some() && plan.src_bytes == 0;
        if plan.dst_bytes == 0
            || has_no_entries
            || span / SPARSEST > plan.target.bytes.max(512 << 10)
        {
            return None;
        }
        let pages = |bytes| [PageSize::Any, PageSize::Huge][usize::from(bytes >= 1 << 20)];
        let allocate = |bytes| Allocation::new(bytes, pages(bytes)).ok();
        let mut bench = Self {
            workers,
            src: allocate(plan.src_bytes)?,
            dst: allocate(plan.dst_bytes)?,
            tables: plan.sample_tables(),
            readers: (plan.target.read_next).then_some(most_threads.min(plan.threads())),
            start,
            call: Duration::MAX,
            timing: Duration::ZERO,
            streamed: None,
        };
        // A page goes to the memory node of the thread that touches it first, so each thread touches
        // its own share. Untouched pages would all be one page of zeros.
        for buffer in [&mut bench.src, &mut bench.dst] {
            fill_in_shares(buffer, workers, plan.threads());
        }
        bench.batch(plan, 1);
        Some(bench)
    }

    fn batch(&mut self, plan: &Plan, calls: u32) -> Duration {
        let start = Instant::now();
        for _ in 0..calls {
            let [gather, scatter] = &self.tables;
            let tables = Tables { gather, scatter };
            let outcome = plan.run_paged_on(self.workers, tables, &self.src, &mut self.dst);
            outcome.expect("the buffers were made for the plan");
            let read = |part: usize, parts: usize| {
                let bytes = self.dst[share(self.dst.len(), part, parts)].iter();
                black_box(bytes.step_by(LINE).fold(0, |all, byte| all | byte));
            };
            match self.readers {
                None => {}
                Some(1) => read(0, 1),
                Some(parts) => self.workers.run(parts, &|part| read(part, parts)),
            }
        }
        let call = start.elapsed() / calls;
        self.call = self.call.min(call).max(Duration::from_nanos(10));
        call
    }
}

fn fill_in_shares(buffer: &mut [u8], workers: &dyn Workers, parts: usize) {
    /// Four of these make a normal float.
    const BYTE: u8 = 0x3c;
    if parts == 1 {
        return buffer.fill(BYTE);
    }
    let len = buffer.len().div_ceil(parts).max(1);
    let shares = Vec::from_iter(buffer.chunks_mut(len).map(Mutex::new));
    workers.run(parts, &|part| {
        if let Some(Ok(mut share)) = shares.get(part).map(Mutex::lock) {
            share.fill(BYTE);
        }
    });
}

impl Timer for Bench<'_> {
    fn time(&mut self, plan: &Plan) -> f64 {
        let start = Instant::now();
        let calls = BATCH.div_duration_f64(self.call) as u32 + 1;
        // Short calls are timed up to three times, and the first of those warms the caches.
        let repeats = ((TIME / 100).div_duration_f64(self.call) as u32).clamp(1, 3);
        let streams = Some(plan.streams());
        if repeats == 1 && std::mem::replace(&mut self.streamed, streams) != streams {
            // The last-level cache takes several calls to win back what streaming has evicted.
            let fits = plan.target.bytes < plan.target.cache_bytes();
            self.batch(plan, if fits && !plan.streams() { 3 } else { 1 });
        }
        let times = (0..repeats).map(|_| self.batch(plan, calls).as_secs_f64());
        let least = times.fold(f64::INFINITY, f64::min);
        self.timing = match self.timing {
            Duration::ZERO => self.call * calls * repeats,
            before => (3 * before + start.elapsed()) / 4,
        };
        least
    }

    fn has_time_for(&self, timings: u32) -> bool {
        self.start.elapsed() + self.timing * timings < TIME.max(self.call * CALLS)
    }
}

#[cfg(test)]
mod tests {
    use layoutbench_layouts::{DType, Descriptor};

    use super::*;
    use crate::{Isa, Options};

    /// Gives times by a rule, from a recipe and the timings so far.
    struct Scripted<F>(F, u32, u32);

    impl<F: Fn(&str, u32) -> f64> Timer for Scripted<F> {
        fn time(&mut self, plan: &Plan) -> f64 {
            self.1 += 1;
            assert!(self.1 <= self.2, "the search ran out of time");
            self.0(&plan.recipe(), self.1)
        }

        fn has_time_for(&self, timings: u32) -> bool {
            self.1 + timings <= self.2
        }
    }

    fn winner(timings: u32, rule: impl Fn(&str, u32) -> f64) -> Option<String> {
        let rows = Descriptor::new(DType::F32, &[300, 700], "ab").unwrap();
        let options = Options::default().with_isa(Isa::Portable).with_threads(1);
        let plan = Plan::reorder(&rows, &rows.with_layout("ba").unwrap(), &options).unwrap();
        search(&plan, &[], &mut Scripted(rule, 0, timings)).map(|plan| plan.recipe())
    }

    fn gain(recipe: &str, word: &str, factor: f64) -> f64 {
        if recipe.contains(word) { factor } else { 1.0 }
    }

    #[test]
    fn gains_of_separate_choices_add_up() {
        let both = |recipe: &str, _| gain(recipe, "staged", 0.8) * gain(recipe, "=true", 0.9);
        let recipe = winner(200, both).unwrap();
        assert!(
            recipe.contains("staged") && recipe.contains("=true"),
            "{recipe}"
        );
        for timings in 1..30 {
            winner(timings, both);
        }
    }

    #[test]
    fn a_kernel_that_loses_narrowly_is_varied_too() {
        let rule = |recipe: &str, _| match recipe.contains("staged") {
            true => 1.1 * gain(recipe, "=true", 0.5),
            false => 1.0,
        };
        let recipe = winner(200, rule).unwrap();
        assert!(
            recipe.contains("staged") && recipe.contains("=true"),
            "{recipe}"
        );
    }

    #[test]
    fn the_estimate_stands_against_slight_gains_lucky_samples_and_drift() {
        assert_eq!(winner(200, |recipe, _| gain(recipe, "staged", 0.98)), None);
        assert_eq!(
            winner(200, |_, nth| if nth % 3 == 2 && nth < 9 {
                0.5
            } else {
                1.0
            }),
            None
        );
        assert_eq!(winner(200, |_, nth| 0.99_f64.powi(nth as i32)), None);
    }
}
