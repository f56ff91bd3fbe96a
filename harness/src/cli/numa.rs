//! `layoutbench numa`

use std::collections::{BTreeMap, BTreeSet};

use super::Outcome;
use crate::cases::Case;
use crate::cli::args::{CaseArgs, MeasureArgs};
use crate::cli::output;
use crate::cli::session;
use crate::machine::{Node, Placement, Topology};
use crate::measure::{Condition, MemoryProbe, Session};
use crate::record::NodeMemory;
use crate::{engines, units};

const EXAMPLES: &str = "\
Examples:
  layoutbench numa
  layoutbench numa --case 'copy f32 64x256x56x56 nchw' --threads all --full
  layoutbench numa --cpu-node 0 --src-node 0,1 --dst-node 0";

/// For the estimate: how often a measurement passes over its bytes besides its `--time`, to fill,
/// verify and calibrate, and a modest speed at which it does.
const EXTRA_PASSES: f64 = 40.0;
const BYTES_PER_SECOND: f64 = 15e9;

/// With more pairs of nodes than this, latency is measured only for the pairs that cases are.
const MOST_PAIRS: usize = 256;

/// Measure each CPU node with each source node and each destination node
///
/// It also measures the latency from each CPU node to each memory node, and each node's bandwidth
/// against the thread count.
///
/// The default cases are sized from the caches, to reach main memory. The placement flags narrow
/// the product; what they leave out ranges over every usable node.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    cases: CaseArgs,
    #[command(flatten)]
    measure: MeasureArgs,
    /// Measure the full product, even on more than four nodes
    #[arg(long, help_heading = "Placement")]
    full: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Outcome> {
    let topology = Topology::get();
    let Some(cases) = args.cases.cases(|| main_memory_cases(topology))? else {
        return Ok(Outcome::Success);
    };
    let (placements, is_subset) = args.measure.placement.survey(args.full, topology)?;
    let conditions = args.measure.conditions(&placements, topology);
    let survey = MemorySurvey::new(&conditions, is_subset, topology);
    let seconds = estimate(&cases, &args.measure) * conditions.len() as f64
        + survey.estimate(&args.measure, topology);

    let mut session = session::open("numa", &args.measure, conditions, || {
        engines::load_all(&args.measure.engines_or_ours())
    })?;
    session.run_mut().settings.shard = args.cases.selection.shard.map(|shard| shard.to_string());
    for remark in remarks(topology) {
        session.note(remark);
    }
    if is_subset {
        session
            .note("these placements are a subset that covers every distance; --full has them all");
    }
    if session.run().rows.is_empty() {
        log::info!(
            "{} in {}: this will take about {}",
            units::count(cases.len(), "case"),
            units::count(placements.len(), "placement"),
            duration(seconds)
        );
    }
    // After an engine's crash, the run goes on in a new process.
    if session.run().node_memory.is_none() {
        let memory = survey.measure(&mut session);
        session.run_mut().node_memory = Some(memory);
    }
    session::measure_all(&mut session, &cases)?;
    session::finish(session)
}

/// What is measured of the nodes' memory itself.
struct MemorySurvey {
    /// Pairs of a CPU node and a memory node.
    latencies: BTreeSet<(u32, u32)>,
    /// For each memory node: the nearest CPU node, and the most threads to use there.
    bandwidths: BTreeMap<u32, (u32, usize)>,
}

impl MemorySurvey {
    /// Covers the nodes and threads of `conditions`, or every node if those are only a subset.
    fn new(conditions: &[Condition], is_subset: bool, topology: &Topology) -> Self {
        let mut pairs = BTreeSet::new();
        for Placement { cpu, src, dst } in conditions.iter().map(|each| each.placement) {
            for memory in [src, dst] {
                if let (Some(Node::Id(cpu)), Some(Node::Id(memory))) = (cpu, memory) {
                    pairs.insert((cpu, memory));
                }
            }
        }
        let (cpu_nodes, memory_nodes) = (topology.cpu_nodes(), &topology.memory_nodes);
        if is_subset && cpu_nodes.len() * memory_nodes.len() <= MOST_PAIRS {
            for cpu in cpu_nodes {
                pairs.extend(memory_nodes.iter().map(|&memory| (cpu, memory)));
            }
        }
        let most_threads = conditions.iter().map(|each| each.threads).max();
        let mut by_distance = Vec::from_iter(&pairs);
        by_distance.sort_by_key(|&&(cpu, memory)| topology.distance(cpu, memory));
        let mut bandwidths = BTreeMap::new();
        for &(cpu, memory) in by_distance {
            let cpus = topology.cpus_of(cpu).len();
            let threads = most_threads.unwrap_or(1).min(cpus).max(1);
            bandwidths.entry(memory).or_insert((cpu, threads));
        }
        Self {
            latencies: pairs,
            bandwidths,
        }
    }

    /// In seconds.
    fn estimate(&self, args: &MeasureArgs, topology: &Topology) -> f64 {
        let time = args.seconds();
        let points = |&(_, threads): &(u32, usize)| 2.0 * (2 * threads.ilog2() + 1) as f64;
        let points: f64 = self.bandwidths.values().map(points).sum();
        let buffers = (self.latencies.len() + 2 * self.bandwidths.len()) as f64;
        let cached = topology.cache_bytes(&topology.cpus) / topology.nodes.len() as u64;
        // New pages are filled at a fraction of the speed of a copy.
        let filling = 4.0 * cached as f64 / (BYTES_PER_SECOND / 10.0);
        (self.latencies.len() as f64 + points) * time + buffers * filling
    }

    /// What cannot be measured is left out, with a note that says why.
    fn measure(&self, session: &mut Session) -> NodeMemory {
        let progress = output::progress(self.latencies.len() + self.bandwidths.len());
        let probe = MemoryProbe {
            budget: session.budget(),
        };
        let (mut found, mut failures) = (NodeMemory::default(), BTreeMap::new());
        let mut fail = |what: &'static str, cause: String| {
            *failures.entry((what, cause)).or_insert(0) += 1;
        };
        for &(cpu, memory) in &self.latencies {
            progress.set_message(format!("latency from node {cpu} to node {memory}"));
            match probe.latency(cpu, memory) {
                Ok(latency) => found.latencies.push(latency),
                Err(cause) => fail("latency", cause),
            }
            progress.inc(1);
        }
        for (&memory, &(cpu, threads)) in &self.bandwidths {
            progress.set_message(format!("bandwidth of node {memory}"));
            match probe.bandwidths(cpu, memory, threads) {
                Ok(points) => found.bandwidths.extend(points),
                Err(cause) => fail("bandwidth", cause),
            }
            progress.inc(1);
        }
        drop(progress);
        for ((what, cause), count) in failures {
            let pairs = units::count(count, "pair");
            session.note(format_args!(
                "the {what} of {pairs} of nodes could not be measured: {cause}"
            ));
        }
        found
    }
}

/// One case of each move, with a working set of four times what a node's caches hold.
pub(crate) fn main_memory_cases(topology: &Topology) -> Vec<Case> {
    let nodes = topology.cpu_nodes().into_iter();
    let cached = nodes
        .map(|id| topology.cache_bytes(&topology.cpus_of(id)))
        .max();
    let working_set = 4 * cached.unwrap_or_else(|| topology.cache_bytes(&topology.cpus));
    let lines = [
        "copy f32 {}x64x56x56 nchw",
        "reorder f32 {}x64x56x56 nchw nChw16c",
        "zero-pad f32 {}x3x224x224 nChw16c",
    ];
    let sized = |line: &str| {
        let case = |batch: u64| -> Case {
            let line = line.replace("{}", &batch.to_string());
            Case::unspelled(line.parse().expect("the line is valid"))
        };
        let one = case(1);
        case(working_set.div_ceil((one.src_len() + one.dst.byte_size()) as u64))
    };
    lines.map(sized).into()
}

/// What keeps the survey from being the whole machine's, or from having anything remote in it.
fn remarks(topology: &Topology) -> Vec<String> {
    let mut remarks = Vec::new();
    for node in &topology.nodes {
        let id = node.id;
        if !node.cpus.is_empty() && topology.cpus_of(id).is_empty() {
            remarks.push(format!(
                "the cpuset or the affinity mask excludes the CPUs of node {id}"
            ));
        }
        if node.memory_bytes > 0 && !topology.memory_nodes.contains(&id) {
            remarks.push(format!("the cpuset excludes the memory of node {id}"));
        }
    }
    if topology.memory_nodes.len() == 1 && topology.cpu_nodes() == topology.memory_nodes {
        remarks.push("there is one usable NUMA node, so there is nothing remote to compare".into());
    }
    remarks
}

/// The seconds that all cases take under one condition.
fn estimate(cases: &[Case], args: &MeasureArgs) -> f64 {
    let with_the_limit = args.engines_or_ours().len() + 1;
    let seconds = |case: &Case| {
        with_the_limit as f64 * args.seconds()
            + EXTRA_PASSES * case.bytes() as f64 / BYTES_PER_SECOND
    };
    cases.iter().map(seconds).sum()
}

fn duration(seconds: f64) -> String {
    let (unit, name) = match seconds {
        ..120.0 => (1.0, "second"),
        ..7200.0 => (60.0, "minute"),
        _ => (3600.0, "hour"),
    };
    units::count((seconds / unit).ceil() as usize, name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::described::machine;

    #[test]
    fn default_cases_overflow_a_nodes_caches_and_a_large_machine_takes_minutes() {
        for nodes in [2, 8, 64] {
            let topology = machine(nodes, 4);
            let cases = main_memory_cases(&topology);
            for case in &cases {
                let mebibytes = (case.src_len() + case.dst.byte_size()) >> 20;
                assert!((32..36).contains(&mebibytes), "{case}");
            }
            let args = MeasureArgs::default();
            let (placements, is_subset) = args.placement.survey(false, &topology).unwrap();
            let conditions = args.conditions(&placements, &topology);
            let memory = MemorySurvey::new(&conditions, is_subset, &topology);
            let seconds = estimate(&cases, &args) * conditions.len() as f64;
            assert!(seconds + memory.estimate(&args, &topology) < 300.0);
            if nodes <= 8 {
                assert_eq!(memory.latencies.len() as u32, nodes * nodes);
                let own = (0..nodes).map(|node| (node, (node, 8)));
                assert_eq!(memory.bandwidths, own.collect());
            }
            assert_eq!(remarks(&topology), [""; 0]);
        }
    }
}
