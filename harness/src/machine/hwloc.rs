//! All use of hwloc: cores, caches, the nodes that allow memory, and pinning.
//!
//! hwloc2 panics when asked for NUMA node objects, and `TopologyObject::name` frees a string that
//! it does not own. Neither may be called.

use std::io;
use std::sync::{LazyLock, Mutex};

use hwloc2::{CpuBindFlags, CpuSet, ObjectType, Topology};

use super::topology::{Cache, Hardware};
use super::{foreign_topology_variable, sysfs, system};

static TOPOLOGY: LazyLock<Option<Mutex<Topology>>> = LazyLock::new(|| {
    // The plugins find devices, which are of no use here. They also load the system's libstdc++,
    // after which an engine that needs a newer one fails to load.
    system::set_default_env("HWLOC_PLUGINS_PATH", "");
    Topology::new().map(Mutex::new)
});

/// What the process's cpuset allows. The affinity mask is not applied.
pub(super) fn discover() -> Option<Hardware> {
    if foreign_topology_variable().is_some() {
        return sysfs::discover();
    }
    let topology = TOPOLOGY.as_ref()?.lock().ok()?;
    let objects = |kind| topology.objects_with_type(&kind).unwrap_or_default();
    let members = |set: Option<CpuSet>| set.into_iter().flatten().map(|id| id as usize).collect();
    let mut cores = objects(ObjectType::Core);
    if cores.is_empty() {
        cores = objects(ObjectType::PU);
    }
    let levels = [
        ObjectType::L1Cache,
        ObjectType::L2Cache,
        ObjectType::L3Cache,
        ObjectType::L4Cache,
    ];
    let caches = levels.into_iter().flat_map(objects).filter_map(|cache| {
        let attributes = cache.cache_attributes()?;
        Some(Cache {
            level: attributes.depth(),
            bytes: attributes.size(),
            cpus: members(cache.cpuset()),
        })
    });
    Some(Hardware {
        cores: cores.iter().map(|core| members(core.cpuset())).collect(),
        caches: caches.collect(),
        memory_nodes: Some(topology.object_at_root().nodeset()?.into_iter().collect()),
    })
}

/// Confines the calling thread to `cpu`.
pub(super) fn pin(cpu: usize) -> io::Result<()> {
    if foreign_topology_variable().is_some() {
        return sysfs::pin(cpu);
    }
    let topology = TOPOLOGY.as_ref().and_then(|topology| topology.lock().ok());
    topology
        .ok_or_else(|| io::Error::other("hwloc cannot read the topology"))?
        .set_cpubind(CpuSet::from(cpu as u32), CpuBindFlags::CPUBIND_THREAD)
        .map_err(|hwloc2::CpuBindError::Generic(code, _)| io::Error::from_raw_os_error(code))
}
