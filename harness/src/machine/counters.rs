//! The CPU's event counters, over all threads that start after they are opened.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::system::{self, files};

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

/// In the order of [`EVENTS`], each with a counter for every kind of core. A CPU may lack some.
pub(crate) struct HardwareCounters([Vec<File>; 4]);

/// A counter's count, the time it was on, and the time it had a register to count in.
type Reading = [u64; 3];

pub(crate) type Readings = [Option<Reading>; 4];

impl HardwareCounters {
    /// Fails with a note for the run if there is no counter at all.
    pub fn open() -> Result<Self, String> {
        let units = core_units(Path::new("/sys/bus/event_source/devices"));
        Self::of(EVENTS, &units).map_err(|error| {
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

    fn of(events: [(u32, u64); 4], units: &[u64]) -> io::Result<Self> {
        let on_all_units = |(kind, event)| {
            let open = |unit| system::open_counter(kind, event | unit << 32);
            io::Result::from_iter(units.iter().map(open))
        };
        match events.map(on_all_units) {
            [Err(error), Err(_), Err(_), Err(_)] => Err(error),
            opened => Ok(Self(opened.map(Result::unwrap_or_default))),
        }
    }

    pub fn switch(&self, on: bool) {
        for counter in self.0.iter().flatten() {
            system::switch_counter(counter, on);
        }
    }

    pub fn read(&self) -> Readings {
        let read = |mut counter: &File| {
            let mut words = [[0; 8]; 3];
            counter.read_exact(words.as_flattened_mut()).ok()?;
            Some(words.map(u64::from_ne_bytes))
        };
        self.0.each_ref().map(|counters| {
            let readings: Option<Vec<_>> = counters.iter().map(read).collect();
            readings?.into_iter().reduce(across_units)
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

/// The performance monitoring units to open each event on: 0, the default, unless the CPU is hybrid.
///
/// Each kind of core then has a unit with a file `cpus`, whose type goes in the upper half of an
/// event's number. The default would count on one kind only.
fn core_units(devices: &Path) -> Vec<u64> {
    let folders = devices
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let cores = folders.filter(|folder| folder.join("cpus").exists());
    let mut units = Vec::from_iter(cores.filter_map(|folder| files::number(folder.join("type"))));
    units.sort_unstable();
    if units.len() > 1 { units } else { vec![0] }
}

/// Every unit's counter is on all the time, and has a register only while on its own cores.
fn across_units(a: Reading, b: Reading) -> Reading {
    [a[0] + b[0], a[1].max(b[1]), a[2] + b[2]]
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use layoutbench_layouts::{PageSize, Storage};

    use super::*;

    #[test]
    fn a_hybrid_cpu_is_counted_on_every_kind_of_core() {
        let devices = tempfile::tempdir().unwrap();
        let add = |name: &str, unit: &str, cpus_file: &str| {
            let folder = devices.path().join(name);
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("type"), unit).unwrap();
            std::fs::write(folder.join(cpus_file), "0-3\n").unwrap();
            core_units(devices.path())
        };
        assert_eq!(add("cpu_core", "4\n", "cpus"), [0]);
        assert_eq!(add("uncore_imc_0", "17\n", "cpumask"), [0]);
        assert_eq!(add("cpu_atom", "8\n", "cpus"), [4, 8]);
        // A quarter of the time on one kind and the rest on the other needs no scaling.
        assert_eq!(across_units([10, 100, 25], [60, 100, 75]), [70, 100, 100]);
    }

    /// Page faults are counted through the same calls, and on machines without counters too.
    #[test]
    fn later_threads_are_counted_but_only_while_the_counters_are_on() {
        const PAGE_FAULTS: (u32, u64) = (1, 2);
        const PAGES: usize = 2000;
        let counters = match HardwareCounters::of([PAGE_FAULTS; 4], &[0]) {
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
