//! The CPU's event counters, over all threads that start after they are opened.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

use serde::{Deserialize, Serialize};

use super::system;

/// Hardware events for each of a row's `bytes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub cycles: Option<f64>,
    pub instructions: Option<f64>,
    pub cache_misses: Option<f64>,
    pub tlb_misses: Option<f64>,
}

const HARDWARE: u32 = 0;
const CACHE: u32 = 3;

/// Cycles, instructions, last-level misses and data TLB read misses, as perf_event_open(2) has them.
const EVENTS: [(u32, u64); 4] = [
    (HARDWARE, 0),
    (HARDWARE, 1),
    (HARDWARE, 3),
    (CACHE, 3 | 1 << 16),
];

/// In the order of [`EVENTS`]; a CPU may lack some.
pub(crate) struct HardwareCounters([Option<File>; 4]);

/// For each counter: its count, the time it was on, and the time it had a register to count in.
pub(crate) type Readings = [Option<[u64; 3]>; 4];

impl HardwareCounters {
    /// Fails with a note for the run if there is no counter at all.
    pub fn open() -> Result<Self, String> {
        Self::of(EVENTS).map_err(|error| {
            let cause = match error.kind() {
                ErrorKind::PermissionDenied => {
                    "this process may not read the hardware counters (set kernel.perf_event_paranoid \
                     to 2, or give the container CAP_PERFMON)"
                }
                _ => "this machine has no hardware counters",
            };
            format!("{cause}, so cycles, instructions and misses are blank")
        })
    }

    fn of(events: [(u32, u64); 4]) -> io::Result<Self> {
        match events.map(|(kind, event)| system::open_counter(kind, event)) {
            [Err(error), Err(_), Err(_), Err(_)] => Err(error),
            opened => Ok(Self(opened.map(Result::ok))),
        }
    }

    pub fn switch(&self, on: bool) {
        for counter in self.0.iter().flatten() {
            system::switch_counter(counter, on);
        }
    }

    pub fn read(&self) -> Readings {
        self.0.each_ref().map(|counter| {
            let mut words = [[0; 8]; 3];
            counter
                .as_ref()?
                .read_exact(words.as_flattened_mut())
                .ok()?;
            Some(words.map(u64::from_ne_bytes))
        })
    }

    /// The events since `before` for each of `bytes`, scaled up where registers were shared.
    pub fn since(&self, before: Readings, bytes: f64) -> Counters {
        let after = self.read();
        let [cycles, instructions, cache_misses, tlb_misses] = std::array::from_fn(|event| {
            let (before, after) = before[event].zip(after[event])?;
            let [count, on, counting] =
                [0, 1, 2].map(|i| after[i].saturating_sub(before[i]) as f64);
            (counting > 0.0).then(|| count * on / counting / bytes)
        });
        Counters {
            cycles,
            instructions,
            cache_misses,
            tlb_misses,
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use layoutbench_layouts::{PageSize, Storage};

    use super::*;

    /// Page faults are counted through the same calls, and on machines without counters too.
    #[test]
    fn later_threads_are_counted_but_only_while_the_counters_are_on() {
        const PAGE_FAULTS: (u32, u64) = (1, 2);
        const PAGES: usize = 2000;
        let counters = match HardwareCounters::of([PAGE_FAULTS; 4]) {
            Ok(counters) => counters,
            Err(error) => return eprintln!("not tested: perf_event_open fails here: {error}"),
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .build()
            .unwrap();
        let touch = || {
            let len = PAGES * system::page_size();
            pool.install(|| Storage::allocate(len, PageSize::Small).unwrap().fill(1));
        };
        let before = counters.read();
        touch();
        counters.switch(true);
        touch();
        counters.switch(false);
        touch();
        let per_page = counters.since(before, PAGES as f64).cycles.unwrap();
        assert!((0.99..1.1).contains(&per_page), "{per_page}");
    }
}
