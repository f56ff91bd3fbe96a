//! Which nodes to measure on: the user's choice, and the default set of `numa`.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::topology::NODE_FOLDER;
use super::{Binding, Topology};
use crate::units;

/// The full product up to four nodes.
const MOST_PLACEMENTS: usize = 64;
/// How many nodes stand for all in a subset.
const SAMPLED_NODES: usize = 8;

/// Where workers or pages were bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Node {
    Id(u32),
    /// Pages dealt out over all nodes in turn.
    Interleaved,
    /// All nodes at once, each on its local part.
    All,
}

impl std::str::FromStr for Node {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "interleaved" => Ok(Self::Interleaved),
            "all" => Ok(Self::All),
            _ => text.parse().map(Self::Id).map_err(|_| {
                format!("{text:?} is not a node: write a number, `interleaved` or `all`")
            }),
        }
    }
}

impl TryFrom<String> for Node {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Node> for String {
    fn from(node: Node) -> Self {
        node.to_string()
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Interleaved => f.pad("interleaved"),
            Self::All => f.pad("all"),
        }
    }
}

/// Where the workers and the two buffers are bound; `None` is anywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Placement {
    pub cpu: Option<Node>,
    pub src: Option<Node>,
    pub dst: Option<Node>,
}

// The nodes asked for. An empty list leaves the choice open.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Placement")]
pub(crate) struct NodeChoice {
    /// Nodes to run on; `all` runs on every node at once, each on its own memory
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    pub cpu_node: Vec<Node>,
    /// Nodes to bind the source to, or `interleaved`
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    pub src_node: Vec<Node>,
    /// Nodes to bind the destination to, or `interleaved`
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    pub dst_node: Vec<Node>,
}

impl Placement {
    pub const ALL: Self = Self::on(Node::All, Node::All, Node::All);

    pub const fn on(cpu: Node, src: Node, dst: Node) -> Self {
        Self {
            cpu: Some(cpu),
            src: Some(src),
            dst: Some(dst),
        }
    }

    pub fn ids(cpu: u32, src: u32, dst: u32) -> Self {
        Self::on(Node::Id(cpu), Node::Id(src), Node::Id(dst))
    }

    /// What runs at the same time: every node on its own memory for [`Self::ALL`], else just this.
    pub fn parts(self, topology: &Topology) -> Vec<Self> {
        let nodes = topology.whole_nodes();
        if self != Self::ALL || nodes.is_empty() {
            return vec![self];
        }
        nodes.into_iter().map(|id| Self::ids(id, id, id)).collect()
    }

    /// The CPUs that one part may use.
    pub fn usable_cpus(self, topology: &Topology) -> Vec<usize> {
        match self.cpu {
            None => topology.cpus.clone(),
            Some(Node::Id(id)) => topology.cpus_of(id),
            Some(Node::All | Node::Interleaved) => Vec::new(),
        }
    }

    /// A CPU for each of one part's threads, or why there are too few.
    pub fn cpus(self, threads: usize, topology: &Topology) -> Result<Vec<usize>, String> {
        let usable = self.usable_cpus(topology);
        let place = match self.cpu {
            None => String::new(),
            Some(Node::All) => return Err("no node has both usable CPUs and memory".into()),
            Some(node) => format!(" on node {node}"),
        };
        usable.get(..threads).map(<[usize]>::to_vec).ok_or_else(|| {
            let threads = units::count(threads, "thread");
            let cpus = units::count(usable.len(), "CPU");
            format!("{threads} asked for, but this process may use {cpus}{place}")
        })
    }

    /// The bindings of one part's source and destination.
    pub fn bindings(self, topology: &Topology) -> Result<[Binding; 2], String> {
        Ok([
            Binding::new(self.src, topology)?,
            Binding::new(self.dst, topology)?,
        ])
    }
}

impl NodeChoice {
    /// The product of the flags. What they leave out is unbound.
    pub fn placements(&self, topology: &Topology) -> Result<Vec<Placement>> {
        self.check(topology)?;
        Ok(self.product(&[None], &[None]))
    }

    /// The placements of `numa`, where what the flags leave out ranges over the usable nodes.
    /// The flag tells whether that is only a subset.
    pub fn survey(&self, full: bool, topology: &Topology) -> Result<(Vec<Placement>, bool)> {
        require_nodes(topology)?;
        self.check(topology)?;
        let (cpu_nodes, memory_nodes) = (topology.cpu_nodes(), &topology.memory_nodes);
        let bound = |ids: &[u32]| Vec::from_iter(ids.iter().map(|&id| Some(Node::Id(id))));
        let mut placements = self.product(&bound(&cpu_nodes), &bound(memory_nodes));
        if self.named().next().is_some() {
            return Ok((placements, false));
        }
        let is_subset = !full && placements.len() > MOST_PLACEMENTS;
        if is_subset {
            placements = subset(topology);
        }
        if memory_nodes.len() > 1 {
            let shown = cpu_nodes
                .iter()
                .take(if is_subset { 1 } else { usize::MAX });
            let spread = |&id| Placement::on(Node::Id(id), Node::Interleaved, Node::Interleaved);
            placements.extend(shown.map(spread));
        }
        if topology.whole_nodes().len() > 1 {
            placements.push(Placement::ALL);
        }
        Ok((placements, is_subset))
    }

    fn named(&self) -> impl Iterator<Item = &Node> {
        [&self.cpu_node, &self.src_node, &self.dst_node]
            .into_iter()
            .flatten()
    }

    fn check(&self, topology: &Topology) -> Result<()> {
        for node in self.named() {
            require_nodes(topology)?;
            if let Node::Id(id) = *node
                && topology.node(id).is_none()
            {
                let ids = Vec::from_iter(topology.nodes.iter().map(|node| node.id.to_string()));
                bail!("there is no node {id}; this machine has {}", ids.join(", "));
            }
        }
        ensure!(
            !self.cpu_node.contains(&Node::Interleaved),
            "only memory can be interleaved: give --cpu-node a number or `all`"
        );
        let mut memory = self.src_node.iter().chain(&self.dst_node);
        ensure!(
            self.cpu_node.contains(&Node::All) || !memory.any(|&node| node == Node::All),
            "`all` means every node working on its own memory: write --cpu-node all, or spread \
             the pages with `interleaved`"
        );
        Ok(())
    }

    fn product(&self, cpus: &[Option<Node>], memory: &[Option<Node>]) -> Vec<Placement> {
        let or = |given: &[Node], default: &[Option<Node>]| match given {
            [] => default.to_vec(),
            _ => given.iter().copied().map(Some).collect(),
        };
        let mut placements = Vec::new();
        for cpu in or(&self.cpu_node, cpus) {
            for src in or(&self.src_node, memory) {
                for dst in or(&self.dst_node, memory) {
                    if cpu == Some(Node::All) {
                        placements.push(Placement::ALL);
                    } else if ![src, dst].contains(&Some(Node::All)) {
                        placements.push(Placement { cpu, src, dst });
                    }
                }
            }
        }
        placements.sort();
        placements.dedup();
        placements
    }
}

fn require_nodes(topology: &Topology) -> Result<()> {
    ensure!(
        !topology.nodes.is_empty(),
        "the NUMA nodes of this machine are unknown. Placement needs Linux, with the nodes listed \
         in {NODE_FOLDER}"
    );
    Ok(())
}

/// Some nodes on their own memory, and the first node on theirs. For each distance from the first
/// node, also one node with only the source and only the destination there.
fn subset(topology: &Topology) -> Vec<Placement> {
    let sample = |ids: &[u32]| {
        let step = ids.len().div_ceil(SAMPLED_NODES).max(1);
        Vec::from_iter(ids.iter().copied().step_by(step))
    };
    let whole = sample(&topology.whole_nodes());
    let home = *whole.first().unwrap_or(&topology.cpu_nodes()[0]);
    let mut by_distance = BTreeMap::new();
    for &id in &topology.memory_nodes {
        let kind = (topology.distance(home, id), topology.cpus_of(id).is_empty());
        by_distance.entry(kind).or_insert(id);
    }
    let nearest = *by_distance.values().next().expect("a node has memory");

    let mut placements = Vec::from_iter(whole.iter().map(|&id| Placement::ids(id, id, id)));
    let sampled = sample(&topology.memory_nodes);
    placements.extend(sampled.iter().map(|&id| Placement::ids(home, id, id)));
    for id in by_distance.into_values() {
        let sides = [(id, id), (id, nearest), (nearest, id)];
        placements.extend(sides.map(|(src, dst)| Placement::ids(home, src, dst)));
    }
    placements.sort();
    placements.dedup();
    placements
}

#[cfg(test)]
mod tests {
    use super::super::topology::described::{machine, sockets};
    use super::*;

    fn survey(topology: &Topology, full: bool) -> (Vec<Placement>, bool) {
        NodeChoice::default().survey(full, topology).unwrap()
    }

    #[test]
    fn one_node_has_one_placement() {
        assert_eq!(survey(&machine(1, 4), false).0, [Placement::ids(0, 0, 0)]);
    }

    #[test]
    fn two_nodes_get_the_full_product_with_interleaved_and_all() {
        let (placements, is_subset) = survey(&machine(2, 4), false);
        assert!(!is_subset);
        assert_eq!(placements.len(), 8 + 2 + 1);
        assert!(placements.contains(&Placement::ids(1, 0, 1)));
        assert_eq!(placements.last(), Some(&Placement::ALL));
    }

    #[test]
    fn many_nodes_get_a_small_subset_that_covers_every_distance() {
        for count in [8, 64] {
            let topology = machine(count, 4);
            let (placements, is_subset) = survey(&topology, false);
            assert!(is_subset && placements.len() <= 24, "{placements:?}");
            for far in [1, 4] {
                for (src, dst) in [(0, 0), (far, far), (0, far), (far, 0)] {
                    assert!(placements.contains(&Placement::ids(0, src, dst)));
                }
            }
            assert!(placements.contains(&Placement::ALL));

            let (placements, is_subset) = survey(&topology, true);
            assert!(!is_subset);
            assert_eq!(placements.len() as u32, count.pow(3) + count + 1);
        }
    }

    #[test]
    fn threads_fill_a_nodes_cores_before_its_siblings() {
        for count in [2, 8, 64] {
            let topology = machine(count, 4);
            let parts = Placement::ALL.parts(&topology);
            assert_eq!(parts.len() as u32, count);
            let (first, all) = (4 * (parts.len() - 1), 4 * parts.len());
            let last = parts.last().unwrap();
            assert_eq!(
                last.cpus(5, &topology).unwrap(),
                [first, first + 1, first + 2, first + 3, all + first]
            );
            assert!(last.cpus(9, &topology).unwrap_err().contains("8 CPUs"));
        }
    }

    #[test]
    fn nodes_may_lack_cpus_or_memory_and_numbers_may_have_gaps() {
        let (mut hardware, mut nodes) = sockets(&[0, 8, 252, 255], 2);
        nodes[1].memory_bytes = 0;
        nodes[2].cpus.clear();
        hardware.memory_nodes = Some(vec![0, 8, 252]);
        let topology = Topology::new(hardware, None, nodes);
        assert_eq!(topology.cpu_nodes(), [0, 8, 255]);
        assert_eq!(topology.memory_nodes, [0, 252]);

        let (placements, _) = survey(&topology, false);
        assert_eq!(placements.len(), 3 * 2 * 2 + 3);
        assert!(placements.contains(&Placement::ids(8, 252, 0)));
        let refusal = |src| Placement::ids(0, src, 0).bindings(&topology).unwrap_err();
        assert!(refusal(8).contains("no memory"));
        assert!(refusal(255).contains("cpuset"));
    }

    #[test]
    fn flags_multiply_and_leave_the_rest_unbound() {
        let flags = NodeChoice {
            cpu_node: vec![Node::Id(1), Node::All],
            dst_node: vec![Node::Id(0), Node::Interleaved],
            ..NodeChoice::default()
        };
        let to = |dst| Placement {
            cpu: Some(Node::Id(1)),
            src: None,
            dst: Some(dst),
        };
        assert_eq!(
            flags.placements(&machine(2, 1)).unwrap(),
            [to(Node::Id(0)), to(Node::Interleaved), Placement::ALL]
        );
        let error = flags.placements(&machine(1, 1)).unwrap_err();
        assert_eq!(error.to_string(), "there is no node 1; this machine has 0");
    }
}
