//! Where memory goes that is bound to no node: Linux puts each page on the node of the thread that
//! touches it first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::{Topology, system};

/// Enough to give each node's share to a percent or two.
const PAGES_ASKED: usize = 1 << 11;

/// All that decides where buffers' pages fall when each thread touches its own share.
#[derive(Debug, PartialEq)]
pub(crate) enum FirstTouch {
    /// All threads are on this node, so it does not matter which of them touches a page.
    OneNode(u32),
    /// The node of each thread, if they are pinned, and the buffers' lengths.
    Shares(Option<Vec<u32>>, [usize; 2]),
}

impl FirstTouch {
    /// For threads on `cpus`. `None` if all memory is on one node anyway.
    pub fn of(cpus: Option<&[usize]>, lens: [usize; 2], topology: &Topology) -> Option<Self> {
        let node_of = |cpu| topology.nodes.iter().find(|node| node.cpus.contains(cpu));
        let nodes: Option<Vec<u32>> =
            cpus.and_then(|cpus| cpus.iter().map(|cpu| Some(node_of(cpu)?.id)).collect());
        (topology.memory_nodes.len() > 1).then(|| match nodes.as_deref() {
            Some([first, rest @ ..]) if rest.iter().all(|node| node == first) => {
                Self::OneNode(*first)
            }
            _ => Self::Shares(nodes, lens),
        })
    }
}

/// Gives `region` new pages of `page` bytes, which the current pool's threads touch in even shares
/// of `buffer`. The first and the last thread also touch what lies around that. The contents are lost.
pub(crate) fn touch_in_shares(mut region: &mut [u8], buffer: Range<usize>, page: usize) {
    // If the system refuses, the pages stay where they are, and the row shows it.
    let _ = system::discard(region);
    let mut shares = Vec::new();
    for len in share_lens(region.len(), buffer, page, rayon::current_num_threads()) {
        shares.push(Mutex::new(
            region.split_off_mut(..len).expect("they add up"),
        ));
    }
    rayon::broadcast(|thread| {
        let mut share = shares[thread.index()].lock().expect("each has its own");
        (share.chunks_mut(system::page_size())).for_each(|page| page[0] = 1);
    });
}

/// A page that two shares meet in goes to the thread that has more of it.
fn share_lens(region: usize, buffer: Range<usize>, page: usize, threads: usize) -> Vec<usize> {
    let edge = |thread: usize| match thread {
        0 => 0,
        last if last == threads => region,
        _ => region.min((buffer.start + buffer.len() / threads * thread + page / 2) / page * page),
    };
    (0..threads).map(|it| edge(it + 1) - edge(it)).collect()
}

/// The share of the buffers' bytes on each node that has any. Empty if the system does not tell.
pub(crate) fn node_shares(buffers: &[&[u8]]) -> Vec<(u32, f64)> {
    let mut bytes = BTreeMap::new();
    for buffer in buffers.iter().filter(|buffer| !buffer.is_empty()) {
        let nodes = system::page_nodes(buffer, PAGES_ASKED).unwrap_or_default();
        for &node in nodes.iter().flatten() {
            *bytes.entry(node).or_insert(0.0) += buffer.len() as f64 / nodes.len() as f64;
        }
    }
    let total: f64 = bytes.values().sum();
    let share = |(node, bytes): (u32, f64)| (node, (1000.0 * bytes / total).round() / 1000.0);
    bytes.into_iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::described::machine;

    #[test]
    fn shares_are_whole_pages_and_cover_the_region() {
        assert_eq!(share_lens(1000, 20..820, 100, 4), [200, 200, 200, 400]);
        assert_eq!(share_lens(200, 10..130, 100, 4), [0, 100, 0, 100]);
        assert_eq!(share_lens(200, 10..10, 100, 1), [200]);
    }

    #[test]
    fn pages_are_touched_anew_only_if_they_would_fall_otherwise() {
        let two_nodes = machine(2, 2);
        let on = |cpus: &[usize], len| FirstTouch::of(Some(cpus), [len; 2], &two_nodes);
        assert_eq!(on(&[0], 5), on(&[0, 1], 9));
        assert_ne!(on(&[0], 5), on(&[2], 5));
        assert_ne!(on(&[0, 1], 5), on(&[0, 1, 2, 3], 5));
        assert_ne!(on(&[0, 2], 5), on(&[0, 2], 9));
        assert_eq!(FirstTouch::of(Some(&[0]), [5; 2], &machine(1, 2)), None);
    }
}
