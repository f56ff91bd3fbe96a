//! The flags that every measuring command shares.

use std::path::PathBuf;
use std::time::Duration;

use layoutbench_kernels::Isa;

use super::PlanningArgs;
use crate::cases::Case;
use crate::engines::BUILT_IN;
use crate::engines::limit::LINE;
use crate::machine::{self, NodeChoice, Placement, Topology};
use crate::measure::{ALL_THREADS, Condition};
use crate::record::{Cache, Offsets, Pages};

const DEFAULT_SECONDS: f64 = 0.2;
const DEFAULT_TIMEOUT: f64 = 60.0;
const MOST_SECONDS: f64 = 3600.0;
const MOST_THREADS: usize = 8192;

/// What is empty or `None` was not given, so a command can put its own default there.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Measuring")]
pub(crate) struct MeasureArgs {
    /// Thread counts; `all` is every usable CPU [default: 1,all]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = threads)]
    pub threads: Vec<usize>,
    /// layoutbench, onednn, ndarray, naive, a library that exports engine.h, or with the Python
    /// package numpy, torch, torch-compile, jax, opencv or lb.copy (repeatable)
    /// [default: layoutbench]
    #[arg(long = "engine", value_name = "NAME|LIB")]
    pub engines: Vec<String>,
    /// The newest instruction set allowed: portable, avx2, avx512 or neon [default: the best]
    #[arg(long, value_parser = isa)]
    pub isa: Option<Isa>,
    /// The state of the buffers around each call [default: warm]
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
    /// Start both buffers so many bytes past a cache line; malloc, Vec and NumPy give 16
    /// [default: 0, and also 16 for some cases of the suites `quick` and `ci`]
    #[arg(long, value_name = "BYTES,...", value_delimiter = ',', value_parser = offset, allow_negative_numbers = true)]
    pub offset: Vec<usize>,
    /// The cases that a suite also wants on buffers as from `malloc`.
    #[arg(skip)]
    pub also_misaligned: Vec<Case>,
    /// Seconds per measurement [default: 0.2]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub time: Option<f64>,
    /// Seconds for one call into an engine, after which its row is `crashed` [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = timeout, allow_negative_numbers = true)]
    pub timeout: Option<f64>,
    /// A name for this run in reports
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// The folder for the results [default: a new one under ./results]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub planning: PlanningArgs,
    #[command(flatten)]
    pub placement: NodeChoice,
}

impl MeasureArgs {
    pub fn engines_or_ours(&self) -> Vec<String> {
        or(&self.engines, &[BUILT_IN.into()]).to_vec()
    }

    pub fn seconds(&self) -> f64 {
        self.time.unwrap_or(DEFAULT_SECONDS)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.timeout.unwrap_or(DEFAULT_TIMEOUT))
    }

    /// For a command whose `result` is of one measurement, by default on one thread.
    pub fn only_condition(&mut self, result: &str) -> anyhow::Result<Condition> {
        if self.threads.is_empty() {
            self.threads = vec![1];
        }
        let (&[condition], ..2) = (&self.own_conditions()?[..], self.engines.len()) else {
            anyhow::bail!(
                "{result} is of one engine, thread count, cache state, page size, offset and placement"
            );
        };
        Ok(condition)
    }

    /// What the flags multiply out to on this machine.
    pub fn own_conditions(&self) -> anyhow::Result<Vec<Condition>> {
        let topology = Topology::get();
        Ok(self.conditions(&self.placement.placements(topology)?, topology))
    }

    /// Every combination of the flags, in an order that maps memory anew as seldom as it can.
    pub fn conditions(&self, placements: &[Placement], topology: &Topology) -> Vec<Condition> {
        let quota = machine::cpu_quota().map_or(usize::MAX, |cpus| cpus as usize);
        let mut conditions = Vec::new();
        for &placement in placements {
            let parts = placement.parts(topology);
            let cpus = parts.iter().map(|part| part.usable_cpus(topology).len());
            let all = cpus.min().unwrap_or(1).min(quota / parts.len()).max(1);
            let first = conditions.len();
            for &cache in or(&self.cache, &[Cache::Warm]) {
                let usual = match cache {
                    Cache::Fresh => Pages::Small,
                    _ => Pages::Huge,
                };
                for &pages in or(&self.pages, &[usual]) {
                    for &threads in or(&self.threads, &[1, ALL_THREADS]) {
                        let threads = if threads == ALL_THREADS { all } else { threads };
                        for &offset in or(&self.offset, &[0]) {
                            let condition = Condition {
                                threads,
                                cache,
                                pages,
                                offsets: Offsets::both(offset),
                                placement,
                            };
                            if !conditions[first..].contains(&condition) {
                                conditions.push(condition);
                            }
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

pub(crate) fn threads(text: &str) -> Result<usize, String> {
    match text.trim().parse() {
        Ok(count @ 1..=MOST_THREADS) => Ok(count),
        _ if text.trim().eq_ignore_ascii_case("all") => Ok(ALL_THREADS),
        _ => Err(format!("write a number from 1 to {MOST_THREADS}, or `all`")),
    }
}

pub(crate) fn offset(text: &str) -> Result<usize, String> {
    let bytes = text.trim().parse().ok().filter(|&bytes| bytes < LINE);
    bytes.ok_or(format!("write a number of bytes from 0 to {}", LINE - 1))
}

pub(crate) fn seconds(text: &str) -> Result<f64, String> {
    seconds_up_to(MOST_SECONDS, text)
}

/// A year, for stepping through an engine in a debugger, is as good as no limit.
pub(super) fn timeout(text: &str) -> Result<f64, String> {
    seconds_up_to(365.0 * 86_400.0, text)
}

fn seconds_up_to(most: f64, text: &str) -> Result<f64, String> {
    match text.trim().parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= most => Ok(seconds),
        _ => Err(format!(
            "write seconds above 0 and up to {most}, such as 0.5"
        )),
    }
}

pub(crate) fn isa(text: &str) -> Result<Isa, String> {
    let isa = text.parse::<Isa>().map_err(|error| error.to_string())?;
    let available = Isa::available();
    if available.contains(&isa) {
        return Ok(isa);
    }
    let names = Vec::from_iter(available.iter().map(Isa::to_string));
    Err(format!("this CPU has only {}", names.join(", ")))
}
