//! Asks the kernel to put memory on nodes, and then asks where it is.

use std::collections::HashMap;

use super::{Node, Topology, system};

/// Enough pages to notice one in ten thousand astray, few enough to ask in a millisecond or two.
const MOST_PAGES_ASKED: usize = 1 << 14;

/// With a smaller share of its pages in place, a figure is not that of its nodes.
pub(crate) const LEAST_PLACED: f64 = 0.99;

/// The nodes that a buffer's pages are dealt out over; none for an unbound buffer.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Binding(Vec<u32>);

impl Binding {
    pub(super) fn new(node: Option<Node>, topology: &Topology) -> Result<Self, String> {
        match node {
            None => Ok(Self::default()),
            Some(Node::Interleaved | Node::All) => Ok(Self(topology.memory_nodes.clone())),
            Some(Node::Id(id)) if topology.memory_nodes.contains(&id) => Ok(Self(vec![id])),
            Some(Node::Id(id)) if topology.node(id).is_some_and(|n| n.memory_bytes > 0) => Err(
                format!("the cpuset of this process allows no memory on node {id}"),
            ),
            Some(Node::Id(id)) => Err(format!("node {id} has no memory")),
        }
    }

    pub fn nodes(&self) -> &[u32] {
        &self.0
    }

    /// Binds whole pages that have not been touched yet.
    pub fn apply(&self, memory: &mut [u8]) -> Result<(), String> {
        if self.0.is_empty() || memory.is_empty() {
            return Ok(());
        }
        system::bind(memory, &self.0).map_err(|error| {
            format!("the system refuses to bind memory ({error}); a container needs CAP_SYS_NICE")
        })
    }

    /// The fraction of the pages that are where they were asked for; `None` if nothing was asked.
    pub fn placed(&self, memory: &[u8]) -> Result<Option<f64>, String> {
        if self.0.is_empty() || memory.is_empty() {
            return Ok(None);
        }
        let nodes = system::page_nodes(memory, MOST_PAGES_ASKED)
            .map_err(|error| format!("the system will not say where pages are ({error})"))?;
        // Pages are dealt out whole, so the shares may be apart by one of the largest.
        let unit = if memory.len() >= self.least_for_huge_pages() {
            system::HUGE_PAGE
        } else {
            system::page_size()
        };
        let slack = (unit as f64 / memory.len() as f64).max(0.01);
        Ok(Some(self.share_placed(&nodes, slack)))
    }

    /// A smaller buffer has too few huge pages to spread evenly over the nodes.
    pub fn least_for_huge_pages(&self) -> usize {
        match self.0.len() {
            0 | 1 => 0,
            nodes => 8 * nodes * system::HUGE_PAGE,
        }
    }

    /// Pages beyond a node's even share, plus `slack` of the whole, do not count.
    fn share_placed(&self, page_nodes: &[Option<u32>], slack: f64) -> f64 {
        let mut counts = HashMap::new();
        for node in page_nodes.iter().flatten() {
            *counts.entry(node).or_insert(0.0_f64) += 1.0;
        }
        let pages = page_nodes.len() as f64;
        let most = (pages / self.0.len() as f64 + pages * slack).ceil();
        let found = self.0.iter().filter_map(|node| counts.get(node));
        found.fold(0.0, |sum, count| sum + count.min(most)) / pages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_count_only_on_their_node_and_only_up_to_an_even_share() {
        let pages = |nodes: [u32; 4]| nodes.map(Some).repeat(25);
        assert_eq!(Binding(vec![1]).share_placed(&pages([1; 4]), 0.0), 1.0);
        assert_eq!(
            Binding(vec![1]).share_placed(&pages([1, 0, 0, 0]), 0.0),
            0.25
        );
        assert_eq!(Binding(vec![1]).share_placed(&[Some(1), None], 0.0), 0.5);
        let both = Binding(vec![0, 1]);
        assert_eq!(both.share_placed(&pages([0, 1, 0, 1]), 0.0), 1.0);
        assert_eq!(both.share_placed(&pages([0; 4]), 0.0), 0.5);
    }
}
