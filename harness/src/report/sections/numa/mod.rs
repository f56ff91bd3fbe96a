//! What does remote memory cost?

mod memory;

use std::collections::HashMap;

use super::{Role, Section};
use crate::analysis::Data;
use crate::analysis::numa::{self, Distance, Means, Placed};
use crate::analysis::stats::{distinct, grouped};
use crate::record::Node;
use crate::report::plot::{Heading, Heat, Tile};
use crate::report::table::Table;
use crate::{text, units};

/// Beyond this many columns, a heat map keeps only those with both buffers in one place.
const MOST_COLUMNS: usize = 18;

pub fn section(data: &Data) -> Option<Section> {
    let placed = numa::placed(data);
    placed.first()?;
    let mut section = Section::new("numa", "NUMA placement", Role::Asked.when(data.ran("numa")));
    section.findings = findings(data, &placed);
    // Next to the cost of remote memory, since the first screen has room for only a few sentences.
    let place = section.findings.len().min(1);
    (section.findings).splice(place..place, memory::findings(data));
    section.remarks.push(
        "The penalty is the extra time over the same CPUs working on their own node's memory."
            .into(),
    );
    let maps = grouped(&placed, |Placed { point: p, .. }| {
        (
            p.text(),
            p.contender,
            p.conditions.cache,
            p.conditions.pages,
        )
    });
    section.plot_each(&maps, |(_, placed)| heat(placed).draw());
    let classes = numa::by_distance(&placed);
    let table = Table::of("Throughput by placement, geometric means", &classes)
        .column("case", |means| means.first.point)
        .if_varied("engine", |means| means.first.point.engine.as_str())
        .conditions(|means| means.first.point.conditions.unplaced())
        .column("buffers", |means| name(means.first.distance))
        .column("placements", |means| means.count)
        .number("GB/s", |means| means.gbps)
        .percent("of limit", |means| means.share)
        .change("penalty", |means| means.penalty);
    section.show(table);
    memory::add_figures(data, &mut section);
    Some(section)
}

fn name(distance: Distance) -> &'static str {
    match distance {
        Distance::Local => "local",
        Distance::RemoteSource => "remote source",
        Distance::RemoteDestination => "remote destination",
        Distance::Remote => "all remote",
        Distance::Interleaved => "interleaved",
        Distance::AllNodes => "all nodes at once",
    }
}

fn findings(data: &Data, placed: &[Placed]) -> Vec<String> {
    let sentence = |start: &str, distance, figure: fn(&Means) -> Option<String>| {
        let all = numa::by_operation(placed, distance);
        let clause = |means: &Means| {
            Some(format!(
                "{} for {}",
                figure(means)?,
                means.first.point.case.op
            ))
        };
        let list = text::listed(all.iter().filter_map(clause));
        let threads = units::count(all.first()?.first.point.conditions.threads, "thread");
        (!list.is_empty()).then(|| format!("{start} {list}, on {threads}."))
    };
    let penalty = |start, distance| sentence(start, distance, |m| m.penalty.map(units::change));
    let rate = |start, distance| sentence(start, distance, |m| m.gbps.map(units::gbps));
    let first = placed[0].point;
    let costliest = match numa::costliest(placed) {
        Some(Placed { point, penalty, .. }) => penalty.map(units::change).map(|change| {
            format!(
                "The costliest placement is {}: {change} in time.",
                data.describe(point)
            )
        }),
        None if first.run.host.nodes.len() <= 1 => {
            Some("This machine has one NUMA node, so there is nothing remote to compare.".into())
        }
        None => Some(
            "No buffer was on another node than its CPUs, so there is nothing remote to compare."
                .into(),
        ),
    };
    let (remote, local) = (
        "With all its memory on other nodes, the time of a call changes by",
        format!("On local memory, {} moves", first.engine),
    );
    let findings = [
        penalty(remote, Distance::Remote),
        costliest,
        rate(&local, Distance::Local),
        penalty("Interleaving changes the time by", Distance::Interleaved),
        rate(
            "All nodes at once, each on its own part, move",
            Distance::AllNodes,
        ),
    ];
    findings.into_iter().flatten().collect()
}

/// One case of one contender: a row per set of CPUs, a column per place of the buffers.
fn heat(placed: &[&Placed]) -> Heat {
    let tiles = placed.iter().filter_map(|placed| {
        let on = placed.point.conditions;
        Some((
            ((on.threads, on.cpu?), (on.src.or(on.dst)?, on.dst?)),
            placed,
        ))
    });
    let tiles: HashMap<_, _> = tiles.collect();
    let mut rows = distinct(tiles.keys().map(|(cpus, _)| *cpus));
    let mut columns = distinct(tiles.keys().map(|(_, buffers)| *buffers));
    rows.sort();
    columns.sort();
    let crowded = columns.len() > MOST_COLUMNS;
    columns.retain(|(src, dst)| !crowded || src == dst);
    let together = columns.iter().all(|(src, dst)| src == dst);

    let tile = |placed: &Placed| Tile {
        cost: placed.cost,
        text: units::number(placed.point.gbps().value),
        detail: match placed.distance {
            Distance::Local | Distance::AllNodes => "local".into(),
            _ => placed.penalty.map(units::change).unwrap_or_default(),
        },
    };
    let row_name = |&(threads, cpu): &(usize, Node)| match cpu {
        Node::All => format!("all nodes, {}", units::count(threads, "thread")),
        _ => format!("node {cpu}, {}", units::count(threads, "thread")),
    };
    let column_name = |&(src, dst): &(Node, Node)| match src {
        Node::Interleaved if src == dst && columns.len() > 6 => "interl.".into(),
        Node::Interleaved | Node::All if src == dst => dst.to_string(),
        _ if together => dst.to_string(),
        _ => format!("{src}→{dst}"),
    };
    let first = placed[0].point;
    let [_, cache, pages, ..] = first.conditions.parts();
    let conditions = format!("{}, {cache}, {pages}", first.engine);
    let omitted = text::when(
        crowded,
        "placements with the buffers apart are in the tables",
    );
    let title = format!("GB/s and remote penalty of {}", first.case.op);
    let across = [
        "node of the source → node of the destination",
        "node of the memory",
    ];
    Heat {
        heading: Heading::new(
            title,
            text::joined([&first.name, &conditions, omitted], "; "),
        ),
        rows: ("CPUs", rows.iter().map(row_name).collect()),
        columns: (
            across[usize::from(together)],
            columns.iter().map(column_name).collect(),
        ),
        tiles: Heat::tiles(&rows, &columns, |&r, &c| Some(tile(tiles.get(&(r, c))?))),
        scale: ("time against local", units::change),
    }
}
