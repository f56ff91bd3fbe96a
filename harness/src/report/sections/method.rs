//! Where and how were the figures made, and how can they be made again?

use serde::Serialize;

use super::{Role, Section};
use crate::analysis::Data;
use crate::analysis::stats::grouped;
use crate::record::{Host, Run};
use crate::report::plot::{Heading, Heat, Tile};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units;

/// As many as Linux supports.
const MOST_NODES: usize = 1024;

const METHOD: [&str; 3] = [
    "Every output was checked against a slow reference before its time counted. The engines and the limit took short turns on the same buffers and CPUs, and each time is the median of its turns, with a distribution-free 95% interval.",
    "The limit is the fastest plain loop that reads and writes as many bytes, on the same buffers and in the same cache state. A kernel can pass it where the loop's own overhead counts.",
    "Throughput counts source plus destination, padding included; for zero-pad, the padding alone. A GB is 10^9 bytes.",
];

/// One run's circumstances.
#[derive(Debug, Serialize)]
pub struct Provenance {
    /// Empty for the only run.
    pub name: String,
    pub facts: Vec<(&'static str, String)>,
    pub notes: Vec<String>,
    pub command: String,
}

pub fn provenance(data: &Data) -> Vec<Provenance> {
    let of = |source| Provenance {
        name: data.source_name(source).to_owned(),
        facts: facts(&source.run),
        notes: [&source.run.notes[..], &source.run.warnings].concat(),
        command: source.run.settings.command_line(),
    };
    data.sources.iter().map(of).collect()
}

pub fn section(data: &Data) -> Section {
    let mut section = Section::new("method", "Host and method", Role::Method);
    section.remarks.extend(METHOD.map(String::from));
    let hosts = data
        .sources
        .iter()
        .map(|source| &source.run.host)
        .filter(|host| (2..=MOST_NODES).contains(&host.nodes.len()));
    let hosts: Vec<&Host> = grouped(hosts, |host| &host.name)
        .into_iter()
        .map(|(_, alike)| alike[0])
        .collect();
    section.plot_each(&hosts, |host| distances(host).draw());
    section.tables.extend(hosts.iter().map(|host| {
        Table::of(format!("NUMA nodes of {}", host.name), &host.nodes)
            .column("node", |node| u64::from(node.id))
            .column("CPUs", |node| {
                if node.cpus.is_empty() {
                    "none".into()
                } else {
                    units::ranges(&node.cpus)
                }
            })
            .column("memory", |node| Cell::bytes(node.memory_bytes))
            .done()
    }));
    section
}

fn distances(host: &Host) -> Heat {
    let names: Vec<String> = host.nodes.iter().map(|node| node.id.to_string()).collect();
    let tile = |distance: &u32| Tile {
        cost: f64::from(*distance).max(1.0),
        text: distance.to_string(),
        detail: String::new(),
    };
    let rows = host.nodes.iter().map(|node| {
        (0..names.len())
            .map(|to| node.distances.get(to).map(tile))
            .collect()
    });
    Heat {
        heading: Heading::new(
            "Topology",
            format!(
                "Distances as the firmware of {} states them; 10 is local",
                host.name
            ),
        ),
        tiles: rows.collect(),
        rows: ("from node", names.clone()),
        columns: ("to node", names),
        scale: ("distance", units::short_number),
    }
}

fn facts(
    Run {
        host,
        settings,
        started,
        ..
    }: &Run,
) -> Vec<(&'static str, String)> {
    let caches = host.caches.iter().map(|cache| {
        let instances = if cache.instances > 1 {
            format!("{} x ", cache.instances)
        } else {
            String::new()
        };
        format!("L{} {instances}{}", cache.level, units::bytes(cache.bytes))
    });
    let nodes = match &host.nodes[..] {
        [] => "NUMA nodes unknown".to_owned(),
        [node] => format!("1 NUMA node (CPUs {})", units::ranges(&node.cpus)),
        nodes => units::count(nodes.len(), "NUMA node"),
    };
    let known = |name: &str, value: &Option<String>| {
        value
            .as_ref()
            .map(|value| format!("{name} {value}"))
            .unwrap_or_default()
    };
    let cpus = format!(
        "{}, {}",
        units::count(host.cores, "core"),
        units::count(host.cpus, "thread")
    );
    let time = (settings.time_seconds > 0.0).then(|| {
        format!(
            "{} s a measurement",
            units::short_number(settings.time_seconds)
        )
    });
    let mut facts = vec![
        ("Label", settings.label.clone().unwrap_or_default()),
        ("Host", host.name.clone()),
        ("CPU", text::joined([&host.cpu, &host.arch, &cpus], ", ")),
        ("Instruction sets", host.isas.join(", ")),
        ("Caches", text::joined(caches, ", ")),
        (
            "Memory",
            text::joined(
                [
                    host.memory_bytes.map(units::bytes).unwrap_or_default(),
                    nodes,
                ],
                ", ",
            ),
        ),
        (
            "System",
            text::joined(
                [
                    host.kernel.clone(),
                    known("governor", &host.governor),
                    known("huge pages", &host.huge_pages),
                ],
                ", ",
            ),
        ),
        (
            "Build",
            text::joined(
                [
                    format!("layoutbench {}", host.version),
                    known("commit", &host.commit),
                    host.compiler.clone(),
                ],
                ", ",
            ),
        ),
        ("Engines", settings.engines.join(", ")),
        (
            "Timing",
            text::joined(
                [
                    time.unwrap_or_default(),
                    format!("limit version {}", settings.limit_version),
                    known("shard", &settings.shard),
                ],
                ", ",
            ),
        ),
        ("Started", started.clone()),
    ];
    facts.retain(|(_, value)| !value.is_empty());
    facts
}
