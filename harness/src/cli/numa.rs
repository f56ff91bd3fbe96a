//! `layoutbench numa`

use super::Outcome;
use crate::cases::Case;
use crate::cli::args::{CaseArgs, MeasureArgs};
use crate::cli::output;
use crate::cli::session;
use crate::machine::Topology;
use crate::units;

const EXAMPLES: &str = "\
Examples:
  layoutbench numa
  layoutbench numa --case 'copy f32 64x256x56x56 nchw' --threads all --full
  layoutbench numa --cpu-node 0 --src-node 0,1 --dst-node 0";

/// For the estimate: how often a measurement passes over its bytes besides its `--time`, to fill,
/// verify and calibrate, and a modest speed at which it does.
const EXTRA_PASSES: f64 = 40.0;
const BYTES_PER_SECOND: f64 = 15e9;

/// Measure each CPU node with each source node and each destination node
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
    let (placements, is_subset) = args
        .measure
        .placement
        .choice()
        .survey(args.full, topology)?;
    let conditions = args.measure.conditions(&placements, topology);
    let seconds = estimate(&cases, &args.measure) * conditions.len() as f64;

    let mut session = session::start_on("numa", &args.measure, conditions)?;
    session.run_mut().settings.shard = args.cases.selection.shard.map(|shard| shard.to_string());
    for remark in remarks(topology) {
        session.note(remark);
    }
    if is_subset {
        session
            .note("these placements are a subset that covers every distance; --full has them all");
    }
    if session.run().rows.is_empty() {
        output::note(format_args!(
            "{} in {}: this will take about {}",
            units::count(cases.len(), "case"),
            units::count(placements.len(), "placement"),
            duration(seconds)
        ));
    }
    session::measure_all(&mut session, &cases)?;
    session::finish(session)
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
    let with_the_limit = args.engines.len().max(1) + 1;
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
            let (placements, _) = args.placement.choice().survey(false, &topology).unwrap();
            let conditions = args.conditions(&placements, &topology).len();
            assert!(estimate(&cases, &args) * (conditions as f64) < 300.0);
            assert_eq!(remarks(&topology), [""; 0]);
        }
    }
}
