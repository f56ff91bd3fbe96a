//! What does remote memory cost?

use std::collections::HashMap;

use super::{Role, Section};
use crate::analysis::Conditions;
use crate::analysis::stats;
use crate::analysis::stats::greatest;
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Data, Point};
use crate::record::Node;
use crate::report::plot::{Heading, Heat, Tile};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units;

/// Beyond this many columns, a heat map keeps only those with both buffers in one place.
const MOST_COLUMNS: usize = 18;

/// Where the buffers are, seen from the CPUs.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Distance {
    Local,
    RemoteSource,
    RemoteDestination,
    Remote,
    Interleaved,
    AllNodes,
}

impl Distance {
    fn of(conditions: Conditions) -> Option<Self> {
        let (cpu, dst) = (conditions.cpu?, conditions.dst?);
        // Zero-pad has no source.
        let src = conditions.src.unwrap_or(dst);
        Some(match (src == cpu, dst == cpu) {
            _ if [src, dst].contains(&Node::Interleaved) => Self::Interleaved,
            _ if cpu == Node::All => Self::AllNodes,
            (true, true) => Self::Local,
            (false, true) => Self::RemoteSource,
            (true, false) => Self::RemoteDestination,
            (false, false) => Self::Remote,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::RemoteSource => "remote source",
            Self::RemoteDestination => "remote destination",
            Self::Remote => "all remote",
            Self::Interleaved => "interleaved",
            Self::AllNodes => "all nodes at once",
        }
    }

    fn is_remote(self) -> bool {
        matches!(
            self,
            Self::RemoteSource | Self::RemoteDestination | Self::Remote
        )
    }
}

struct Placed<'a> {
    point: &'a Point<'a>,
    distance: Distance,
    /// The time over that of the same CPUs on their own memory.
    penalty: Option<f64>,
}

pub fn section(data: &Data) -> Option<Section> {
    let placed = placed(data);
    placed.first()?;
    let mut section = Section::new("numa", "NUMA placement", Role::Asked.when(data.ran("numa")));
    section.findings = findings(data, &placed);
    section.remarks.push(
        "The penalty is the extra time over the same CPUs working on their own node's memory."
            .into(),
    );

    let maps = grouped(&placed, |Placed { point, .. }| {
        (
            point.text(),
            point.contender,
            point.conditions.cache,
            point.conditions.pages,
        )
    });
    section.plot_each(&maps, |(_, placed)| heat(data, placed).draw());

    let mut classes = grouped(
        &placed,
        |Placed {
             point, distance, ..
         }| {
            (
                point.text(),
                point.contender,
                point.conditions.unplaced(),
                *distance,
            )
        },
    );
    let cases = distinct(placed.iter().map(|placed| placed.point.text()));
    classes.sort_by_cached_key(|((case, contender, conditions, distance), _)| {
        (
            cases.iter().position(|known| known == case),
            *contender,
            *conditions,
            *distance,
        )
    });
    let mean = |placed: &[&Placed], of: fn(&Placed) -> Option<f64>| {
        stats::geometric_mean(placed.iter().filter_map(|placed| of(placed)))
    };
    let table = Table::of("Throughput by placement, geometric means", &classes)
        .column("case", |((case, ..), _)| *case)
        .if_varied("engine", |((_, contender, ..), _)| data.name(*contender))
        .conditions(|((.., conditions, _), _)| *conditions)
        .column("buffers", |((.., distance), _)| distance.name())
        .column("placements", |(_, placed)| placed.len())
        .column("GB/s", |(_, placed)| {
            Cell::number(
                mean(placed, |placed| Some(placed.point.gbps().value)),
                units::number,
            )
        })
        .column("of limit", |(_, placed)| {
            Cell::number(mean(placed, |placed| placed.point.share()), units::percent)
        })
        .column("penalty", |(_, placed)| {
            Cell::number(mean(placed, |placed| placed.penalty), units::change)
        });
    section.show(table.done());
    Some(section)
}

fn placed<'a>(data: &'a Data) -> Vec<Placed<'a>> {
    let bound = || {
        data.points
            .iter()
            .filter_map(|point| Some((point, Distance::of(point.conditions)?)))
    };
    let cpus = |point: &'a Point| {
        (
            point.text(),
            point.contender,
            point.conditions.unplaced(),
            point.conditions.cpu,
        )
    };
    let local = bound().filter(|(_, distance)| *distance == Distance::Local);
    let local: HashMap<_, f64> = local
        .map(|(point, _)| (cpus(point), point.ns.value))
        .collect();
    let place = |(point, distance): (&'a Point, _)| Placed {
        point,
        distance,
        penalty: local
            .get(&cpus(point))
            .filter(|_| distance != Distance::Local)
            .map(|local| point.ns.value / local),
    };
    bound().map(place).collect()
}

fn findings(data: &Data, placed: &[Placed]) -> Vec<String> {
    let contender = placed[0].point.contender;
    let own = || {
        placed
            .iter()
            .filter(move |placed| placed.point.contender == contender)
    };
    let per_op = |distance: Distance, of: fn(&Placed) -> Option<f64>, format: fn(f64) -> String| {
        let there = || own().filter(|placed| placed.distance == distance);
        let threads = there()
            .map(|placed| placed.point.conditions.threads)
            .max()?;
        let on_most = there().filter(|placed| placed.point.conditions.threads == threads);
        let ops = grouped(on_most, |placed| placed.point.case.op);
        let means = ops.into_iter().filter_map(|(op, placed)| {
            Some(format!(
                "{} for {op}",
                format(stats::geometric_mean(placed.into_iter().filter_map(of))?)
            ))
        });
        let list = text::listed(means, 5);
        (!list.is_empty()).then(|| format!("{list}, on {}", units::count(threads, "thread")))
    };
    let penalty = |distance| per_op(distance, |placed| placed.penalty, units::change);
    let rate = |distance| {
        per_op(
            distance,
            |placed| Some(placed.point.gbps().value),
            |gbps| format!("{} GB/s", units::number(gbps)),
        )
    };

    let mut findings = Vec::new();
    if !own().any(|placed| placed.distance.is_remote()) {
        let one_node = placed[0].point.run.host.nodes.len() <= 1;
        let why = if one_node {
            "This machine has one NUMA node"
        } else {
            "No buffer was on another node than its CPUs"
        };
        findings.push(format!("{why}, so there is nothing remote to compare."));
    }
    findings.extend(penalty(Distance::Remote).map(|list| {
        format!("With all its memory on other nodes, the time of a call changes by {list}.")
    }));
    let remote = own()
        .filter(|placed| placed.distance.is_remote())
        .filter_map(|placed| Some((placed.point, placed.penalty?)));
    findings.extend(
        greatest(remote, |(_, penalty)| *penalty).map(|(point, penalty)| {
            format!(
                "The dearest placement is {}: {} in time.",
                data.describe(point),
                units::change(penalty)
            )
        }),
    );
    findings.extend(
        rate(Distance::Local)
            .map(|list| format!("On local memory, {} moves {list}.", data.name(contender))),
    );
    findings.extend(
        penalty(Distance::Interleaved)
            .map(|list| format!("Interleaving changes the time by {list}.")),
    );
    findings.extend(
        rate(Distance::AllNodes)
            .map(|list| format!("All nodes at once, each on its own part, move {list}.")),
    );
    findings
}

/// One case of one contender: a row per set of CPUs, a column per place of the buffers.
fn heat(data: &Data, placed: &[&Placed]) -> Heat {
    let cpus = |placed: &Placed| (placed.point.conditions.threads, placed.point.conditions.cpu);
    let buffers = |placed: &Placed| {
        (
            placed.point.conditions.src.or(placed.point.conditions.dst),
            placed.point.conditions.dst,
        )
    };
    let mut rows = distinct(placed.iter().map(|placed| cpus(placed)));
    let mut columns = distinct(placed.iter().map(|placed| buffers(placed)));
    rows.sort();
    columns.sort();
    let crowded = columns.len() > MOST_COLUMNS;
    columns.retain(|(src, dst)| !crowded || src == dst);
    let together = columns.iter().all(|(src, dst)| src == dst);

    let roomy = columns.len() <= 6;

    let index: HashMap<_, _> = placed
        .iter()
        .map(|placed| ((cpus(placed), buffers(placed)), *placed))
        .collect();
    let best = |of: &Placed| match of.distance {
        Distance::Local => of.point.ns.value,
        _ => placed
            .iter()
            .filter(|other| cpus(other) == cpus(of))
            .map(|other| other.point.ns.value)
            .fold(f64::INFINITY, f64::min),
    };
    let tile = |placed: &&Placed| Tile {
        // CPUs without memory of their own have nothing local to be judged by.
        cost: placed
            .penalty
            .unwrap_or_else(|| placed.point.ns.value / best(placed)),
        text: units::number(placed.point.gbps().value) + if roomy { " GB/s" } else { "" },
        detail: match (placed.distance, placed.penalty) {
            (Distance::Local | Distance::AllNodes, _) => "local".into(),
            (_, penalty) => penalty.map(units::change).unwrap_or_default(),
        },
    };
    let node = |node: &Option<Node>| match node {
        Some(Node::Interleaved) if !roomy => "intl.".to_owned(),
        _ => node.map(String::from).unwrap_or_default(),
    };
    let row_name = |(threads, cpu): &(usize, Option<Node>)| {
        format!(
            "{}, {}",
            cpu.map(|cpu| if cpu == Node::All {
                "all nodes".into()
            } else {
                format!("node {cpu}")
            })
            .unwrap_or_default(),
            units::count(*threads, "thread")
        )
    };
    let column_name = |(src, dst): &(_, _)| match src {
        Some(Node::Id(_)) if !together => format!("{}→{}", node(src), node(dst)),
        _ if src == dst => node(dst),
        _ => format!("{}→{}", node(src), node(dst)),
    };
    let first = placed[0].point;
    let conditions = format!(
        "{}, {}, {} pages",
        data.name(first.contender),
        first.conditions.cache,
        first.conditions.pages
    );
    let shortened = if !roomy
        && columns
            .iter()
            .any(|(_, dst)| *dst == Some(Node::Interleaved))
    {
        "intl. is interleaved"
    } else {
        ""
    };
    let omitted = if crowded {
        "placements with the buffers apart are in the tables"
    } else {
        ""
    };
    Heat {
        heading: Heading::new(
            format!("GB/s and remote penalty of {}", first.case.op),
            text::joined([first.text(), &conditions, shortened, omitted], "; "),
        ),
        rows: ("CPUs", rows.iter().map(row_name).collect()),
        columns: (
            if together {
                "node of the memory"
            } else {
                "node of the source → node of the destination"
            },
            columns.iter().map(column_name).collect(),
        ),
        tiles: rows
            .iter()
            .map(|row| {
                columns
                    .iter()
                    .map(|column| index.get(&(*row, *column)).map(tile))
                    .collect()
            })
            .collect(),
        scale: ("time against local", units::change),
    }
}
