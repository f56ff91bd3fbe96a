//! The CPUs, caches and NUMA nodes that this process may use, as plain data.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::system::{self, files};
use super::{CacheLevel, NumaNode, hwloc};

pub(super) const NODE_FOLDER: &str = "/sys/devices/system/node";

/// Stands in for the last-level cache where the system names none.
const ASSUMED_CACHE_BYTES: u64 = 32 << 20;

/// What hwloc finds, or `sysfs` in its place.
#[derive(Default)]
pub(super) struct Hardware {
    /// The hardware threads of each core.
    pub cores: Vec<Vec<usize>>,
    pub caches: Vec<Cache>,
    /// The nodes that the cpuset allows memory on; `None` if nothing restricts them.
    pub memory_nodes: Option<Vec<u32>>,
}

/// One instance of a data cache.
#[derive(Debug, PartialEq)]
pub(super) struct Cache {
    pub level: u32,
    pub bytes: u64,
    pub cpus: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Topology {
    /// In the order in which threads get them: physical cores before their SMT siblings, and
    /// each of the two node by node.
    pub cpus: Vec<usize>,
    pub cores: usize,
    /// Every node of the machine, usable or not. Empty if the system does not list them.
    pub nodes: Vec<NumaNode>,
    /// The nodes that have memory which this process may use.
    pub memory_nodes: Vec<u32>,
    caches: Vec<Cache>,
}

impl Topology {
    /// This machine, as it was at the first call. That must precede loading engines, which may
    /// narrow the caller's affinity mask.
    pub fn get() -> &'static Self {
        static TOPOLOGY: LazyLock<Topology> = LazyLock::new(|| {
            let affinity = system::affinity();
            let hardware = hwloc::discover().unwrap_or_else(|| {
                let count = std::thread::available_parallelism().map_or(1, usize::from);
                let cpus = affinity.clone().unwrap_or_else(|| (0..count).collect());
                Hardware {
                    cores: cpus.into_iter().map(|cpu| vec![cpu]).collect(),
                    ..Hardware::default()
                }
            });
            Topology::new(hardware, affinity.as_deref(), system_nodes())
        });
        &TOPOLOGY
    }

    pub(super) fn new(
        hardware: Hardware,
        affinity: Option<&[usize]>,
        nodes: Vec<NumaNode>,
    ) -> Self {
        let mut ranked = Vec::new();
        for core in &hardware.cores {
            let allowed = |cpu: &&usize| affinity.is_none_or(|mask| mask.contains(cpu));
            ranked.extend(core.iter().filter(allowed).copied().enumerate());
        }
        // Some firmware numbers the CPUs of its sockets alternately.
        let node_of = |cpu| nodes.iter().position(|node| node.cpus.contains(&cpu));
        ranked.sort_by_cached_key(|&(sibling, cpu)| (sibling, node_of(cpu)));
        let cpus: Vec<usize> = ranked.iter().map(|&(_, cpu)| cpu).collect();

        let allowed = hardware.memory_nodes.as_ref();
        let usable = |node: &&NumaNode| {
            node.memory_bytes > 0 && allowed.is_none_or(|ids| ids.contains(&node.id))
        };
        let mut caches = hardware.caches;
        caches.retain(|cache| cache.bytes > 0 && cache.cpus.iter().any(|cpu| cpus.contains(cpu)));
        Self {
            cores: ranked.iter().filter(|&&(sibling, _)| sibling == 0).count(),
            cpus,
            memory_nodes: nodes.iter().filter(usable).map(|node| node.id).collect(),
            nodes,
            caches,
        }
    }

    pub fn node(&self, id: u32) -> Option<&NumaNode> {
        self.nodes.iter().find(|node| node.id == id)
    }

    /// The usable CPUs of a node, in the order of [`Self::cpus`].
    pub fn cpus_of(&self, id: u32) -> Vec<usize> {
        let own = self.node(id).map_or(&[][..], |node| &node.cpus);
        let usable = self.cpus.iter().copied();
        usable.filter(|cpu| own.contains(cpu)).collect()
    }

    /// How many of `cpus` are the first usable thread of a physical core.
    pub fn cores_among(&self, cpus: &[usize]) -> usize {
        let firsts = &self.cpus[..self.cores];
        cpus.iter().filter(|cpu| firsts.contains(cpu)).count()
    }

    /// The nodes that have a usable CPU.
    pub fn cpu_nodes(&self) -> Vec<u32> {
        let ids = self.nodes.iter().map(|node| node.id);
        ids.filter(|&id| !self.cpus_of(id).is_empty()).collect()
    }

    /// The nodes that can work on memory of their own.
    pub fn whole_nodes(&self) -> Vec<u32> {
        let mut ids = self.cpu_nodes();
        ids.retain(|id| self.memory_nodes.contains(id));
        ids
    }

    pub fn distance(&self, from: u32, to: u32) -> Option<u32> {
        let column = self.nodes.iter().position(|node| node.id == to)?;
        self.node(from)?.distances.get(column).copied()
    }

    /// The most data that the caches of `cpus` can hold between them.
    pub fn cache_bytes(&self, cpus: &[usize]) -> u64 {
        let reached = |cache: &&Cache| cache.cpus.iter().any(|cpu| cpus.contains(cpu));
        let caches = self.caches.iter().filter(reached);
        match caches.map(|cache| cache.bytes).sum() {
            0 => ASSUMED_CACHE_BYTES,
            bytes => bytes,
        }
    }

    /// Innermost first. Where the instances of a level differ, it has the size of the largest.
    pub fn cache_levels(&self) -> Vec<CacheLevel> {
        let mut levels = BTreeMap::<u32, CacheLevel>::new();
        for cache in &self.caches {
            let level = levels.entry(cache.level).or_default();
            level.level = cache.level;
            level.bytes = level.bytes.max(cache.bytes);
            level.instances += 1;
        }
        levels.into_values().collect()
    }
}

/// hwloc2 knows neither the distances nor the size of a node, and counts a CPU to the memory-only
/// nodes near it too, so these come from the kernel.
fn system_nodes() -> Vec<NumaNode> {
    let ids = files::list(format!("{NODE_FOLDER}/online")).unwrap_or_default();
    let node = |id: usize| {
        let path = |name| format!("{NODE_FOLDER}/node{id}/{name}");
        let text = |name| files::text(path(name)).unwrap_or_default();
        let distances = text("distance");
        NumaNode {
            id: id as u32,
            cpus: files::list(path("cpulist")).unwrap_or_default(),
            memory_bytes: files::field(&text("meminfo"), "MemTotal:").unwrap_or(0) << 10,
            distances: distances.split(' ').flat_map(str::parse).collect(),
        }
    };
    ids.into_iter().map(node).collect()
}

#[cfg(test)]
pub(crate) mod described {
    use super::*;

    /// Sockets of `cores` two-way SMT cores and a node each, numbered as Linux does: every first
    /// thread, then every sibling. Nodes are near in groups of four.
    pub(in crate::machine) fn sockets(ids: &[u32], cores: usize) -> (Hardware, Vec<NumaNode>) {
        let all = ids.len() * cores;
        let core = |index: usize| vec![index, all + index];
        let cpus = |socket: usize| (socket * cores..(socket + 1) * cores).flat_map(core);
        let distance = |a: usize, b: usize| match () {
            () if a == b => 10,
            () if a / 4 == b / 4 => 16,
            () => 32,
        };
        let nodes = ids.iter().enumerate().map(|(socket, &id)| NumaNode {
            id,
            cpus: cpus(socket).collect(),
            memory_bytes: 1 << 30,
            distances: (0..ids.len()).map(|to| distance(socket, to)).collect(),
        });
        let caches = (0..ids.len()).map(|socket| Cache {
            level: 3,
            bytes: 8 << 20,
            cpus: cpus(socket).collect(),
        });
        let hardware = Hardware {
            cores: (0..all).map(core).collect(),
            caches: caches.collect(),
            memory_nodes: Some(ids.to_vec()),
        };
        (hardware, nodes.collect())
    }

    pub fn machine(nodes: u32, cores: usize) -> Topology {
        let (hardware, nodes) = sockets(&Vec::from_iter(0..nodes), cores);
        Topology::new(hardware, None, nodes)
    }
}

#[cfg(test)]
mod tests {
    use super::described::{machine, sockets};
    use super::*;

    #[test]
    fn physical_cores_come_before_their_siblings() {
        let topology = machine(2, 2);
        assert_eq!(topology.cpus, [0, 1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(topology.cpus_of(1), [2, 3, 6, 7]);
        assert_eq!(topology.cores, 4);
    }

    #[test]
    fn the_affinity_mask_promotes_a_sibling_and_hides_caches() {
        let (hardware, nodes) = sockets(&[0, 1], 2);
        let topology = Topology::new(hardware, Some(&[0, 4, 5]), nodes);
        assert_eq!(topology.cpus, [0, 5, 4]);
        assert_eq!(topology.cores, 2);
        assert_eq!(topology.cpu_nodes(), [0]);
        assert_eq!(topology.memory_nodes, [0, 1]);
        assert_eq!(topology.cache_levels()[0].instances, 1);
    }

    #[test]
    fn only_the_caches_in_reach_count() {
        let topology = machine(2, 2);
        assert_eq!(topology.cache_bytes(&[0, 1]), 8 << 20);
        assert_eq!(topology.cache_bytes(&[0, 2]), 16 << 20);
    }

    #[test]
    fn without_a_cpuset_every_node_is_usable() {
        let (mut hardware, nodes) = sockets(&[0, 1], 2);
        hardware.memory_nodes = None;
        assert_eq!(Topology::new(hardware, None, nodes).memory_nodes, [0, 1]);
    }

    #[test]
    fn threads_fill_one_node_first_however_its_cpus_are_numbered() {
        let (hardware, mut nodes) = sockets(&[0, 1], 2);
        (nodes[0].cpus, nodes[1].cpus) = (vec![0, 2, 4, 6], vec![1, 3, 5, 7]);
        let topology = Topology::new(hardware, None, nodes);
        assert_eq!(topology.cpus, [0, 2, 1, 3, 4, 6, 5, 7]);
        assert_eq!(topology.cores_among(&topology.cpus_of(1)), 2);
    }
}
