//! What `numa` measures of the nodes' memory itself, without any engine.

use serde::{Deserialize, Serialize};

use super::{Estimate, Timing};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeMemory {
    pub latencies: Vec<Latency>,
    pub bandwidths: Vec<Bandwidth>,
}

/// The time of a load that misses every cache, with nothing else in flight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub cpu_node: u32,
    pub memory_node: u32,
    /// The share of the buffer that lay on huge pages. On small ones, a load also misses the TLB.
    pub huge_share: Option<f64>,
    /// A call is one load.
    pub timing: Timing,
}

/// The speed of the fastest plain loop on some threads of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bandwidth {
    pub cpu_node: u32,
    pub memory_node: u32,
    pub traffic: Traffic,
    pub threads: usize,
    /// Which loop won, as in a row's limit.
    pub method: String,
    /// Read and written in one call.
    pub bytes: u64,
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Traffic {
    Read,
    Copy,
}

impl Bandwidth {
    pub fn gbps(&self) -> Estimate {
        Estimate::exact(self.bytes as f64).over(self.timing.ns)
    }
}

impl Traffic {
    pub const ALL: [Self; 2] = [Self::Read, Self::Copy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Copy => "copy",
        }
    }
}
