//! What puts a timed row in doubt.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::units::{self, percent};

/// A share is from 0 to 1. `Display` gives a sentence, with the remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flag {
    OverLimit {
        share: f64,
    },
    Stalls {
        mean_over_median: f64,
    },
    Overhead {
        ns: f64,
        share: f64,
    },
    StrayWorker {
        cpu: usize,
    },
    Migrations {
        count: u64,
    },
    Waited {
        share: f64,
    },
    PageFaults {
        count: u64,
    },
    FewHugePages {
        share: f64,
    },
    WideInterval {
        share: f64,
    },
    /// The row was stored between rounds, and the run never came to replace it.
    Unfinished {
        rounds: usize,
    },
    /// As formats 1 and 2 stored every flag.
    #[serde(untagged)]
    Sentence(String),
}

/// Why a row's time may not be what its engine's work costs, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    OverLimit,
    /// Other work had the CPU. That explains any stalls too.
    Busy,
    /// The mean is far above the median.
    Stalls,
    /// Over a tenth of the time is the cost of calling at all.
    Overhead,
    /// By the machine, in another way.
    Disturbed,
}

impl Flag {
    pub fn doubt(&self) -> Doubt {
        match self {
            Self::OverLimit { .. } => Doubt::OverLimit,
            Self::Waited { .. } => Doubt::Busy,
            Self::Stalls { .. } => Doubt::Stalls,
            Self::Overhead { .. } => Doubt::Overhead,
            Self::Sentence(stored) if stored.starts_with("A worker waited") => Doubt::Busy,
            Self::Sentence(stored) if stored.starts_with("The mean is") => Doubt::Stalls,
            Self::Sentence(stored) if stored.starts_with("An empty call") => Doubt::Overhead,
            _ => Doubt::Disturbed,
        }
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match *self {
            Self::OverLimit { share } => format!(
                "{} of the limit is not credible, so the row stays out of every mean: the engine \
                 skips work on repeated calls, or the limit was disturbed and a rerun will show it.",
                percent(share)
            ),
            Self::Stalls { mean_over_median } => format!(
                "The mean is {} the median: some calls stall, so many calls take longer than the \
                 median says. If a rerun shows it again, the cause is in the engine.",
                units::factor(mean_over_median)
            ),
            Self::Overhead { ns, share } => format!(
                "An empty call takes {}, which is {} of the time: use a larger case to compare kernels.",
                units::time(ns),
                percent(share)
            ),
            Self::StrayWorker { cpu } => format!(
                "A worker ran on CPU {cpu}, which it was not given: the engine must pin its \
                 threads to the case's `cpus`."
            ),
            Self::Migrations { count } => {
                format!("Workers changed CPU {count} times: pin each to one CPU.")
            }
            Self::Waited { share } => format!(
                "A worker waited for its CPU {} of the time: stop other work, raise the CPU quota, \
                 or choose idle CPUs with taskset.",
                percent(share)
            ),
            Self::PageFaults { count } => format!(
                "There were {count} page faults during the timing: the engine allocates as it \
                 runs, or the system is moving pages (swap, or kernel.numa_balancing)."
            ),
            Self::FewHugePages { share } => format!(
                "Only {} of the memory was on huge pages: free or compact memory, or use --pages small.",
                percent(share)
            ),
            Self::WideInterval { share } => format!(
                "The median's interval is {} wide: raise --time, or use a quieter machine.",
                percent(share)
            ),
            Self::Unfinished { rounds } => format!(
                "The run was stopped after {}, and before the last check of the output: run it again.",
                units::count(rounds, "round")
            ),
            Self::Sentence(ref stored) => stored.clone(),
        })
    }
}
