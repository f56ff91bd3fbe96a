//! `layoutbench run` without cases: the threads and nodes that it takes to describe the machine.

use anyhow::Result;

use super::args::MeasureArgs;
use super::session;
use crate::cases::{Case, first_run};
use crate::machine::{Placement, Topology};
use crate::measure::{ALL_THREADS, Condition, Session};

/// For each measurement, so that the whole run takes under a minute.
pub(super) const SECONDS: f64 = 0.03;

pub(super) fn cases() -> Vec<Case> {
    first_run::cases(cached_bytes())
}

fn cached_bytes() -> u64 {
    Topology::get().cache_bytes(&Topology::get().cpus)
}

/// Measures `cases` as the flags say. The copies also get more thread counts and other nodes,
/// unless the flags name those.
pub(super) fn measure(session: &mut Session, cases: &[Case], args: &MeasureArgs) -> Result<()> {
    session.run_mut().settings.describes_machine = true;
    let (topology, mut work) = (Topology::get(), session::work(session, cases));
    let (copies, given) = (first_run::copies(cached_bytes()), session.conditions());
    let (layouts, fewest) = (
        first_run::layouts(),
        given.iter().map(|on| on.threads).min(),
    );
    work.retain(|(case, on)| Some(on.threads) == fewest || !layouts.contains(case));
    let most = given.iter().map(|condition| condition.threads).max();
    let is_between = |threads: &usize| args.threads.is_empty() && Some(*threads) < most;
    for threads in [4, 16, 64].into_iter().filter(is_between) {
        work.extend(copies.iter().map(|copy| {
            (
                copy,
                Condition {
                    threads,
                    ..given[0]
                },
            )
        }));
    }
    if given[0].placement == Placement::default() {
        let on_a_node = MeasureArgs {
            threads: vec![ALL_THREADS],
            ..args.clone()
        };
        let placed = on_a_node.conditions(&local_and_remote(topology), topology);
        work.extend(placed.into_iter().map(|on| (&copies[copies.len() - 1], on)));
    }
    session::measure_each(session, &work)
}

/// The first node's CPUs on its own memory, on the nearest other node's and on the farthest's.
fn local_and_remote(topology: &Topology) -> Vec<Placement> {
    let Some(&home) = topology.whole_nodes().first() else {
        return Vec::new();
    };
    let mut others = topology.memory_nodes.clone();
    others.retain(|&node| node != home);
    others.sort_by_key(|&node| topology.distance(home, node));
    let mut nodes = match others[..] {
        [] => Vec::new(),
        [nearest, ..] => vec![home, nearest, others[others.len() - 1]],
    };
    nodes.dedup_by_key(|node| (*node == home, topology.distance(home, *node)));
    Vec::from_iter(nodes.iter().map(|&node| Placement::ids(home, node, node)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::described;

    #[test]
    fn remote_memory_is_measured_where_there_is_any() {
        assert_eq!(local_and_remote(&described::machine(1, 4)), []);
        let placements = [Placement::ids(0, 0, 0), Placement::ids(0, 1, 1)];
        assert_eq!(local_and_remote(&described::machine(2, 4)), placements);
    }
}
