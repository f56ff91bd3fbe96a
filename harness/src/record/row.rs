//! One measurement, with its samples and the evidence of how it went.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Doubt, Estimate, Flag, Key, Probes, median_estimate};
use crate::machine::Counters;

/// No engine that does the work beats a plain loop over the same lines by this much.
pub const HIGHEST_CREDIBLE_SHARE: f64 = 1.5;

/// One engine on one case in one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub key: Key,
    pub status: Status,
    /// Why the row is not `ok`, or a remark on one that is.
    #[serde(default)]
    pub note: String,
    /// It is skipped since the harness could not set it up or time it, and not as it was declined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_not_set_up: bool,
    /// Source plus destination, padding included and gaps not; for zero-pad, the padding alone.
    pub bytes: u64,
    /// Only `ok` rows have one.
    pub timing: Option<Timing>,
    pub limit: Option<Limit>,
    /// The time that the engine took to plan the case.
    pub plan_ns: Option<f64>,
    #[serde(default)]
    pub evidence: Evidence,
    #[serde(default)]
    pub flags: Vec<Flag>,
    #[serde(default)]
    pub probes: Probes,
    /// The engine's name for the code that it ran; empty if it does not say.
    #[serde(default)]
    pub implementation: String,
    /// That code is a peer's general loop, for cases that its tuned paths do not take.
    #[serde(default, rename = "fallback")]
    pub is_fallback: bool,
    /// What a call with nothing to do takes, for an engine that is called through Python.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_call_ns: Option<f64>,
}

impl Row {
    /// An `ok` row.
    pub fn measured(key: Key, bytes: u64, timing: Timing, limit: Option<Limit>) -> Self {
        Self {
            timing: Some(timing),
            limit,
            ..Self::untimed(key, bytes, Status::Ok, "")
        }
    }

    /// A row that is wrong, crashed or skipped, and why.
    pub fn untimed(key: Key, bytes: u64, status: Status, note: impl Into<String>) -> Self {
        Self {
            key,
            status,
            note: note.into(),
            bytes,
            ..Self::default()
        }
    }

    /// Nanoseconds per call.
    pub fn ns(&self) -> Option<Estimate> {
        self.timing.as_ref().map(|timing| timing.ns)
    }

    /// The limit's nanoseconds per call.
    pub fn limit_ns(&self) -> Option<Estimate> {
        self.limit.as_ref().map(|limit| limit.timing.ns)
    }

    /// 10^9 bytes a second.
    pub fn gbps(&self) -> Option<Estimate> {
        Some(Estimate::exact(self.bytes as f64).over(self.ns()?))
    }

    /// The limit in 10^9 bytes a second.
    pub fn limit_gbps(&self) -> Option<Estimate> {
        Some(Estimate::exact(self.bytes as f64).over(self.limit_ns()?))
    }

    /// The share of the limit reached; 1 is all of it.
    pub fn of_limit(&self) -> Option<Estimate> {
        Some(self.limit_ns()?.over(self.ns()?))
    }

    /// Whether the row is too fast to believe: the engine skips work, or the limit was disturbed.
    pub fn exceeds_limit(&self) -> bool {
        self.of_limit()
            .is_some_and(|share| share.value > HIGHEST_CREDIBLE_SHARE)
    }

    /// The gravest reason not to believe the time.
    pub fn doubt(&self) -> Option<Doubt> {
        // Runs of format 1 have no flag for this.
        let over_limit = self.exceeds_limit().then_some(Doubt::OverLimit);
        over_limit.or(self.flags.iter().map(Flag::doubt).min())
    }

    pub fn flag_sentences(&self) -> String {
        crate::text::joined(self.flags.iter().map(Flag::to_string), " ")
    }

    /// Whether the row has a time that means, speed-ups and headlines may rest on.
    pub fn counts_in_means(&self) -> bool {
        self.timing.is_some() && !self.exceeds_limit()
    }
}

/// How a measurement ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Wrong,
    Crashed,
    #[default]
    Skipped,
}

impl Status {
    /// Whether the engine is at fault.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Wrong | Self::Crashed)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The timed turns of one contender.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The median of the samples, with its 95% interval.
    pub ns: Estimate,
    /// Calls timed together in one sample.
    pub calls_per_sample: u64,
    /// Nanoseconds per call, in the order measured.
    pub samples_ns: Vec<f64>,
}

impl Timing {
    /// `None` without samples.
    pub fn new(mut samples_ns: Vec<f64>, calls_per_sample: u64) -> Option<Self> {
        // Digits below a picosecond would double the file and say nothing.
        for sample in &mut samples_ns {
            *sample = (*sample * 1000.0).round().max(1.0) / 1000.0;
        }
        Some(Self {
            ns: median_estimate(&samples_ns)?,
            calls_per_sample,
            samples_ns,
        })
    }

    /// The time of all timed calls over their number. Unlike the median, it shows rare stalls.
    pub fn mean_ns(&self) -> f64 {
        self.samples_ns.iter().sum::<f64>() / self.samples_ns.len().max(1) as f64
    }
}

/// The fastest plain loop over the same bytes, timed in turns with the engine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// Which loop won, such as `streaming stores, 2 threads`.
    pub method: String,
    pub timing: Timing,
}

/// What the kernel saw during the timing; `None` where it would not say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The fraction of pages found on the nodes asked for.
    pub pages_placed: Option<f64>,
    /// Each node that held some of the buffers after the timing, with its fraction of them.
    pub page_nodes: Vec<(u32, f64)>,
    /// The fraction of the buffers that lay on huge pages.
    pub huge_share: Option<f64>,
    /// The CPUs that the workers were seen on.
    pub cpus: Vec<usize>,
    pub page_faults: Option<u64>,
    pub context_switches: Option<u64>,
    pub migrations: Option<u64>,
    pub per_byte: Counters,
}

impl Evidence {
    /// Such as `0:0.5 1:0.5`, with each fraction as `format` writes it.
    pub fn page_nodes_text(&self, format: fn(f64) -> String) -> String {
        let entry = |&(node, share): &(u32, f64)| format!("{node}:{}", format(share));
        crate::text::joined(self.page_nodes.iter().map(entry), " ")
    }
}
