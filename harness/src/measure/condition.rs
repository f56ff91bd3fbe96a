//! The conditions that a case is measured under.

use crate::cases::Case;
use crate::machine::{Placement, Topology};
use crate::record::{Cache, Key, Offsets, Pages};

/// As a thread count: as many as a placement has CPUs.
pub(crate) const ALL_THREADS: usize = usize::MAX;

/// Everything about a measurement but its case and its engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Condition {
    /// For each part of the placement.
    pub threads: usize,
    pub cache: Cache,
    pub pages: Pages,
    pub offsets: Offsets,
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
            offsets: self.offsets,
            cpu_node: self.placement.cpu,
            src_node: self.placement.src,
            dst_node: self.placement.dst,
            ..Key::default()
        }
    }
}
