//! What this computer is: topology, caches, pinning, binding and counters.
//!
//! Only `hwloc` knows that library, and only `system` makes the operating system's own calls.

mod binding;
mod counters;
mod first_touch;
mod host;
#[cfg(hwloc)]
mod hwloc;
mod placement;
mod pools;
mod quotas;
mod sysfs;
pub(crate) mod system;
mod topology;
mod workers;

pub(crate) use binding::{Binding, LEAST_PLACED};
pub(crate) use counters::{Counters, HardwareCounters};
pub(crate) use first_touch::{FirstTouch, node_shares, touch_in_shares};
pub(crate) use host::{CacheLevel, Host, NumaNode, huge_page_mode};
pub(crate) use placement::{Node, NodeChoice, Placement};
pub(crate) use pools::{Pool, Pools};
pub(crate) use quotas::{check_memory, cpu_quota};
#[cfg(not(hwloc))]
use sysfs as hwloc;
pub(crate) use topology::Topology;
#[cfg(test)]
pub(crate) use topology::described;
pub(crate) use workers::{WorkerActivity, Workers};

/// The hardware threads that this process may use.
pub(crate) fn usable_cpus() -> usize {
    Topology::get().cpus.len()
}

/// The variable, if any, that would make hwloc describe another machine than this one. Its
/// binding calls would then succeed without binding.
pub(crate) fn foreign_topology_variable() -> Option<&'static str> {
    let value = |name| std::env::var_os(name).filter(|_| cfg!(hwloc));
    let sources = [
        "HWLOC_XMLFILE",
        "HWLOC_SYNTHETIC",
        "HWLOC_FSROOT",
        "HWLOC_CPUID_PATH",
    ];
    match value("HWLOC_THISSYSTEM") {
        Some(claim) if claim == "1" => None,
        claim => sources
            .into_iter()
            .find(|&name| value(name).is_some())
            .or(claim.map(|_| "HWLOC_THISSYSTEM")),
    }
}
