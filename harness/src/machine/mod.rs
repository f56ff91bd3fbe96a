//! What this computer is: topology, caches, pinning, binding and counters.
//!
//! Only `hwloc` knows that library, and only `system` makes the operating system's own calls.

mod binding;
mod counters;
mod host;
#[cfg_attr(not(hwloc), path = "no_hwloc.rs")]
mod hwloc;
mod placement;
mod pools;
mod quotas;
pub(crate) mod system;
mod topology;
mod workers;

pub(crate) use binding::Binding;
pub(crate) use counters::{Counters, HardwareCounters};
pub(crate) use host::{CacheLevel, Host, NumaNode, huge_page_mode};
pub(crate) use placement::{Node, NodeChoice, Placement};
pub(crate) use pools::{Pool, Pools};
pub(crate) use quotas::{check_memory, cpu_quota};
pub(crate) use topology::Topology;
#[cfg(test)]
pub(crate) use topology::described;
pub(crate) use workers::{WorkerActivity, Workers};

/// The hardware threads that this process may use.
pub(crate) fn usable_cpus() -> usize {
    Topology::get().cpus.len()
}
