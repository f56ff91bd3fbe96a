//! The timing loop that every measuring command goes through.
//!
//! Contenders take short turns on the same buffers, so that whatever drifts on the machine hits
//! them alike. A turn is: wake the workers, make some untimed calls, time a batch, park the workers.
//! Every decision here follows from the clock alone.

mod clock;
mod rounds;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use clock::{Clock, Lockstep, Monotonic};
pub(crate) use rounds::{Limits, Need, Order};

use crate::machine::system::{self, Usage};
use crate::record::{Cache, Key, Row, Status, Timing, median_estimate};

/// The fewest samples that give a median a 95% interval.
const LEAST_ROUNDS: u32 = 6;

/// A median's interval that is wider, as a share of the median, is worth more samples.
pub(super) const WIDEST_INTERVAL: f64 = 0.25;

/// What the previous turn left in the caches is lost in a call this long.
const LONG_CALL: Duration = Duration::from_millis(50);

/// Why there is no time for a row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub status: Status,
    pub note: String,
    is_not_set_up: bool,
}

impl Failure {
    pub fn new(status: Status, note: impl ToString) -> Self {
        Self {
            status,
            note: note.to_string(),
            is_not_set_up: false,
        }
    }

    /// The harness could not set the case up, or time it.
    pub fn skipped(note: impl ToString) -> Self {
        Self {
            is_not_set_up: true,
            ..Self::declined(note)
        }
    }

    /// The engine does not take the case, or the case has nothing to do.
    pub fn declined(note: impl ToString) -> Self {
        Self::new(Status::Skipped, note)
    }

    pub fn wrong(note: impl ToString) -> Self {
        Self::new(Status::Wrong, note)
    }

    pub fn row(&self, key: Key, bytes: u64) -> Row {
        Row {
            is_not_set_up: self.is_not_set_up,
            ..Row::untimed(key, bytes, self.status, &self.note)
        }
    }
}

/// An engine's plan, or one of the loops behind the limit.
pub(crate) trait Contender {
    fn wake(&mut self) {}
    /// Follows `wake`, with the buffers of the turn.
    fn bind(&mut self, _src: &[u8], _dst: &mut [u8]) {}
    fn repeat(&mut self, calls: u64, src: &[u8], dst: &mut [u8]) -> Result<(), Failure>;
    fn park(&mut self) {}
    /// How many lines it writes, if its output is the start of the destination and not the tensor.
    fn leading_lines(&self) -> Option<usize> {
        None
    }
}

pub(crate) trait Buffers {
    fn slices(&mut self) -> (&[u8], &mut [u8]);
    /// Makes the buffers cold or fresh for the next call.
    fn reset(&mut self, _cache: Cache) {}
    /// Reads the output once: the tensor, or else as many lines from the start.
    fn consume(&mut self, _leading_lines: Option<usize>) {}
}

/// The calls of one turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pace {
    pub warm_ups: u32,
    pub calls: u64,
}

impl Pace {
    pub const ONE_CALL: Self = Self {
        warm_ups: 0,
        calls: 1,
    };
}

/// A contender and what has been measured of it.
pub(crate) struct Series<C: ?Sized> {
    pub pace: Pace,
    /// Nanoseconds per call, one a turn.
    pub samples: Vec<f64>,
    /// The nanoseconds of each of those turns, with its untimed calls, where a stall can hide.
    pub turns_ns: Vec<f64>,
    /// Summed over the timed calls of those turns.
    pub usage: Option<Usage>,
    pub failure: Option<Failure>,
    pub contender: C,
}

pub(crate) type AnySeries<'a> = Series<dyn Contender + 'a>;

impl<C> Series<C> {
    pub fn new(contender: C) -> Self {
        Self {
            pace: Pace::ONE_CALL,
            samples: Vec::new(),
            turns_ns: Vec::new(),
            usage: None,
            failure: None,
            contender,
        }
    }

    pub fn timing(&self) -> Option<Timing> {
        Timing::new(self.samples.clone(), self.pace.calls)
    }
}

/// How long to measure each contender.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget(pub Duration);

impl Budget {
    /// About a millisecond: far above any clock's step, and short enough that most turns meet no
    /// interruption. Long budgets get longer turns, which keeps the record small.
    pub fn turn(self) -> Duration {
        let millisecond = Duration::from_millis(1);
        let short = (self.0 / 10).clamp(millisecond / 10, millisecond);
        short.max(self.0 / 200)
    }
}

pub(crate) struct Timer<'a, B> {
    pub buffers: B,
    clock: &'a dyn Clock,
    cache: Cache,
    warm_ups: u32,
    /// What two readings of the clock differ by with nothing between them.
    overhead: Duration,
}

/// One turn's times.
struct Turn {
    warming: Duration,
    timed: Duration,
    /// With the resets between the calls.
    elapsed: Duration,
}

impl<'a, B: Buffers> Timer<'a, B> {
    /// `cache_fill` is the bytes that a call touches, over those that the caches hold.
    pub fn new(buffers: B, clock: &'a dyn Clock, cache: Cache, cache_fill: f64) -> Self {
        let empty = |_| {
            let start = clock.now();
            clock.now() - start
        };
        Self {
            buffers,
            clock,
            cache,
            // After another contender's streaming stores, only the third call is back to speed. A
            // well-filled last-level cache takes its lines back more slowly still.
            warm_ups: match (cache, cache_fill) {
                (Cache::Cold | Cache::Fresh, _) | (_, 2.0..) => 1,
                (_, 0.25..1.0) => 5,
                _ => 2,
            },
            overhead: (0..16).map(empty).min().unwrap_or_default(),
        }
    }

    /// Sets the series' pace so that a batch lasts about `turn`, and returns its time per call.
    pub fn calibrate(&mut self, series: &mut AnySeries, turn: Duration) -> Duration {
        let mut pace = Pace::ONE_CALL;
        loop {
            let Turn { timed, elapsed, .. } = self.turn(series, pace, &mut |_| ());
            let ratio = turn.as_secs_f64() / elapsed.as_secs_f64();
            let is_long = elapsed.div_f64(pace.calls as f64) >= LONG_CALL;
            // A first call says little unless it is long.
            let is_settled = is_long || (pace.warm_ups > 0 && ratio <= 2.0);
            let per_call = timed.div_f64(pace.calls as f64);
            pace.warm_ups = if is_long { 0 } else { self.warm_ups };
            pace.calls = (pace.calls as f64 * ratio.min(100.0)).round().max(1.0) as u64;
            if is_settled || series.failure.is_some() {
                series.pace = pace;
                return per_call;
            }
        }
    }

    /// Gives the series one turn and keeps the sample. If it `is_warm`, the turn has no warm-ups.
    pub fn sample(&mut self, series: &mut AnySeries, is_warm: bool) {
        let (mut before, mut total) = (None, series.usage);
        let mut pace = series.pace;
        pace.warm_ups *= u32::from(!is_warm);
        let turn = self.turn(series, pace, &mut |starts| match starts {
            true => before = system::usage(),
            false => {
                if let Some((before, after)) = before.zip(system::usage()) {
                    let total = total.get_or_insert_default();
                    total.page_faults += after.page_faults - before.page_faults;
                    total.context_switches += after.context_switches - before.context_switches;
                }
            }
        });
        series.usage = total;
        series
            .turns_ns
            .push((turn.warming + turn.timed).as_nanos() as f64);
        let nanoseconds = turn.timed.as_nanos().max(1) as f64;
        series.samples.push(nanoseconds / series.pace.calls as f64);
    }

    /// Gives the series a turn that leaves no sample. `probe` is told when timed calls start and end.
    pub fn observe(&mut self, series: &mut AnySeries, probe: &mut dyn FnMut(bool)) {
        let pace = series.pace;
        self.turn(series, pace, probe);
    }

    /// One round of the series that have not failed.
    pub fn round(&mut self, all: &mut [&mut AnySeries], order: Order, random: &mut fastrand::Rng) {
        let mut indices = Vec::from_iter(0..all.len());
        for turn in 0..order.turns {
            match order.is_mirrored && turn > 0 {
                true => indices.reverse(),
                false => random.shuffle(&mut indices),
            }
            for &index in &indices {
                for sample in 0..order.samples_per_turn {
                    if all[index].failure.is_none() {
                        self.sample(all[index], sample > 0);
                    }
                }
            }
        }
    }

    /// Runs rounds until the contenders have used up their budgets between them, or twice that while
    /// a median is in doubt, or until `stop` is set.
    pub fn sample_for(&mut self, all: &mut [&mut AnySeries], budget: Budget, stop: &AtomicBool) {
        let mut random = fastrand::Rng::with_seed(0);
        let limits = Limits {
            least_rounds: LEAST_ROUNDS,
            ..Limits::of(budget.0.saturating_mul(all.len() as u32))
        };
        limits.run_rounds(self.clock, |_| {
            self.round(all, Order::ONCE, &mut random);
            let running = all.iter().filter(|series| series.failure.is_none());
            let need = |series: &&mut AnySeries| match median_estimate(&series.samples) {
                Some(ns) if ns.high - ns.low > WIDEST_INTERVAL * ns.value => Need::Doubt,
                _ => Need::Time,
            };
            let need = running.map(need).max();
            (need.filter(|_| !stop.load(Ordering::Relaxed))).unwrap_or(Need::Nothing)
        });
    }

    fn turn(&mut self, series: &mut AnySeries, pace: Pace, probe: &mut dyn FnMut(bool)) -> Turn {
        let Series {
            contender, failure, ..
        } = series;
        contender.wake();
        let (src, dst) = self.buffers.slices();
        contender.bind(src, dst);
        let awake = self.clock.now();
        let (is_consumed, lines) = (self.cache == Cache::Consumed, contender.leading_lines());
        let mut repeat = |calls, buffers: &mut B| {
            let (batches, calls) = if is_consumed { (calls, 1) } else { (1, calls) };
            for _ in 0..batches {
                let (src, dst) = buffers.slices();
                if let Err(error) = contender.repeat(calls, src, dst) {
                    failure.get_or_insert(error);
                    break;
                }
                if is_consumed {
                    buffers.consume(lines);
                }
            }
        };
        repeat(pace.warm_ups.into(), &mut self.buffers);

        // Only warm calls can be timed together.
        let (batches, calls) = match self.cache {
            Cache::Warm | Cache::Consumed => (1, pace.calls),
            Cache::Cold | Cache::Fresh => (pace.calls, 1),
        };
        let begin = self.clock.now();
        let mut timed = Duration::ZERO;
        for _ in 0..batches {
            self.buffers.reset(self.cache);
            probe(true);
            let start = self.clock.now();
            repeat(calls, &mut self.buffers);
            timed += (self.clock.now() - start).saturating_sub(self.overhead);
            probe(false);
        }
        let elapsed = self.clock.now() - begin;
        contender.park();
        Turn {
            warming: begin - awake,
            timed,
            elapsed,
        }
    }
}
