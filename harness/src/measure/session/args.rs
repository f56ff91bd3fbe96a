//! The flags that every measuring command shares, and the conditions that they multiply out to.

use std::path::PathBuf;

use layoutbench_kernels::Isa;

use crate::cases::Case;
use crate::machine::placement::{self, Placement, PlacementArgs, Topology};
use crate::record::{Cache, Key, Pages};

const DEFAULT_SECONDS: f64 = 0.2;
const MOST_SECONDS: f64 = 3600.0;
const MOST_THREADS: usize = 8192;

/// What is empty or `None` was not given, so a command can put its own default there.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Measuring")]
pub(crate) struct MeasureArgs {
    /// Thread counts; `all` is every usable CPU [default: 1,all]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = threads)]
    pub threads: Vec<usize>,
    /// layoutbench, onednn, ndarray, naive, or a library that exports engine.h (repeatable)
    /// [default: layoutbench]
    #[arg(long = "engine", value_name = "NAME|LIB")]
    pub engines: Vec<String>,
    /// The newest instruction set allowed: portable, avx2, avx512 or neon [default: the best]
    #[arg(long, value_parser = isa)]
    pub isa: Option<Isa>,
    /// The state of the buffers before each call [default: warm]
    #[arg(
        long,
        value_name = "STATE,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    pub cache: Vec<Cache>,
    /// The pages under the buffers [default: huge, but small for `--cache fresh`, as from malloc]
    #[arg(
        long,
        value_name = "SIZE,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    pub pages: Vec<Pages>,
    /// Seconds per measurement [default: 0.2]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub time: Option<f64>,
    /// A name for this run in reports
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// The folder for the results [default: a new one under ./results]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub placement: PlacementArgs,
}

/// Everything about a measurement but its case and its engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Condition {
    /// For each part of the placement.
    pub threads: usize,
    pub cache: Cache,
    pub pages: Pages,
    pub placement: Placement,
}

impl Condition {
    /// The threads of all parts together.
    pub fn all_threads(&self) -> usize {
        self.threads * self.placement.parts(Topology::get()).len()
    }

    /// The engine and its instruction set are left empty.
    pub fn key(&self, case: &Case) -> Key {
        Key {
            case: case.to_string(),
            threads: self.all_threads(),
            cache: self.cache,
            pages: self.pages,
            cpu_node: self.placement.cpu,
            src_node: self.placement.src,
            dst_node: self.placement.dst,
            ..Key::default()
        }
    }
}

impl MeasureArgs {
    /// Stands in `threads` for as many as a placement has CPUs.
    pub const ALL_THREADS: usize = usize::MAX;

    pub fn seconds(&self) -> f64 {
        self.time.unwrap_or(DEFAULT_SECONDS)
    }

    /// What the flags multiply out to on this machine.
    pub fn own_conditions(&self) -> anyhow::Result<Vec<Condition>> {
        let topology = Topology::get();
        Ok(self.conditions(&self.placement.placements(topology)?, topology))
    }

    /// In an order that maps memory anew as seldom as it can.
    pub fn conditions(&self, placements: &[Placement], topology: &Topology) -> Vec<Condition> {
        let quota = placement::cpu_quota().map_or(usize::MAX, |cpus| cpus as usize);
        let mut conditions = Vec::new();
        for &placement in placements {
            let parts = placement.parts(topology);
            let cpus = parts
                .iter()
                .map(|part| part.usable_cpus(topology).len())
                .min();
            let all = cpus.unwrap_or(1).min(quota / parts.len()).max(1);
            let first = conditions.len();
            for cache in or(&self.cache, &[Cache::Warm]) {
                let usual = if *cache == Cache::Fresh {
                    Pages::Small
                } else {
                    Pages::Huge
                };
                for &pages in or(&self.pages, &[usual]) {
                    for &threads in or(&self.threads, &[1, Self::ALL_THREADS]) {
                        let condition = Condition {
                            threads: if threads == Self::ALL_THREADS {
                                all
                            } else {
                                threads
                            },
                            cache: *cache,
                            pages,
                            placement,
                        };
                        if !conditions[first..].contains(&condition) {
                            conditions.push(condition);
                        }
                    }
                }
            }
            conditions[first..].sort_by_key(|condition| condition.pages == Pages::Small);
        }
        conditions
    }
}

fn or<'a, T>(given: &'a [T], default: &'a [T]) -> &'a [T] {
    if given.is_empty() { default } else { given }
}

fn threads(text: &str) -> Result<usize, String> {
    match text.trim().parse() {
        Ok(count @ 1..=MOST_THREADS) => Ok(count),
        _ if text.trim().eq_ignore_ascii_case("all") => Ok(MeasureArgs::ALL_THREADS),
        _ => Err(format!("write a number from 1 to {MOST_THREADS}, or `all`")),
    }
}

fn seconds(text: &str) -> Result<f64, String> {
    match text.trim().parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= MOST_SECONDS => Ok(seconds),
        _ => Err(format!(
            "write seconds above 0 and up to {MOST_SECONDS}, such as 0.5"
        )),
    }
}

fn isa(text: &str) -> Result<Isa, String> {
    let isa = text.parse::<Isa>().map_err(|error| error.to_string())?;
    let available = Isa::available();
    if available.contains(&isa) {
        return Ok(isa);
    }
    let names = Vec::from_iter(available.iter().map(Isa::to_string));
    Err(format!("this CPU has only {}", names.join(", ")))
}
