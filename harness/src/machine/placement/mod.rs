//! Where work runs: the machine's shape, pinned pools, and memory on chosen nodes.

mod binding;
mod budget;
#[cfg_attr(not(hwloc), path = "no_hwloc.rs")]
mod hwloc;
mod plan;
mod pools;
mod topology;

pub(crate) use binding::Binding;
pub(crate) use budget::{check_memory, cpu_quota};
pub(crate) use plan::{Placement, PlacementArgs};
pub(crate) use pools::{Pool, Pools};
pub(crate) use topology::Topology;
#[cfg(test)]
pub(crate) use topology::described;

/// The hardware threads that this process may use.
pub(crate) fn usable_cpus() -> usize {
    Topology::get().cpus.len()
}
