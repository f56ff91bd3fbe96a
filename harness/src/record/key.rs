//! What ran and where: the identity of a measurement.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Node;

/// The parameters of one measurement. No two rows of a run share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    /// The canonical case.
    pub case: String,
    pub engine: String,
    /// The instruction set that the engine says it used; empty if it does not say.
    pub isa: String,
    /// The threads that the engine was given.
    pub threads: usize,
    pub cache: Cache,
    pub pages: Pages,
    /// `None` is unbound, here and below.
    pub cpu_node: Option<Node>,
    pub src_node: Option<Node>,
    pub dst_node: Option<Node>,
    #[serde(default)]
    pub offsets: Offsets,
}

/// How many bytes past a cache line each buffer starts.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Offsets {
    pub src: usize,
    pub dst: usize,
}

impl Offsets {
    /// Where glibc's `malloc` starts a large block, and so `Vec` and NumPy.
    pub const MALLOC: Self = Self::both(16);

    pub const fn both(bytes: usize) -> Self {
        Self {
            src: bytes,
            dst: bytes,
        }
    }

    pub fn are_zero(self) -> bool {
        self == Self::default()
    }
}

impl fmt::Display for Offsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.src == self.dst {
            true => write!(f, "{}", self.dst),
            false => write!(f, "{} to {}", self.src, self.dst),
        }
    }
}

impl Key {
    /// What identifies a measurement before an engine has said which instruction set it uses.
    pub fn without_isa(&self) -> Self {
        Self {
            isa: String::new(),
            ..self.clone()
        }
    }

    /// What a probe's result depends on. Where the memory lies does not change a plan.
    pub fn as_probed(&self) -> Self {
        Self {
            case: self.case.clone(),
            engine: self.engine.clone(),
            threads: self.threads,
            cache: self.cache,
            ..Self::default()
        }
    }
}

/// The state of the buffers when a call starts.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Cache {
    /// As the previous call left them
    #[default]
    Warm,
    /// In no cache
    Cold,
    /// The destination is newly mapped, so the call pays for its page faults
    Fresh,
    /// As warm, and each call is followed by one read of its output, inside the timing
    Consumed,
}

/// The page size asked for.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Pages {
    /// The system's base pages
    Small,
    /// Transparent huge pages, where the system grants them
    #[default]
    Huge,
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
