//! Where and how were the figures made, and how can they be made again?

use serde::Serialize;

use super::{Role, Section};
use crate::analysis::Data;
use crate::analysis::stats::{distinct, grouped};
use crate::record::{Cache, Host, Run};
use crate::report::plot::{Heading, Heat, Tile};
use crate::report::table::{Cell, Table};
use crate::{text, units};

/// As many as Linux supports.
const MOST_NODES: usize = 1024;

const METHOD: [&str; 3] = [
    "Every output was checked against a slow reference before its time counted. The engines and the limit took short turns on the same buffers and CPUs, and each time is the median of its turns, with a distribution-free 95% interval.",
    "The limit is the fastest plain loop that touches the lines that a kernel must, on the same buffers and in the same cache state. A kernel can pass it where the loop's own overhead counts.",
    "Throughput counts source plus destination, padding included; for zero-pad, the padding alone; for a gather or a scatter, only the entries that move. A GB is 10^9 bytes.",
];

/// One run's circumstances.
#[derive(Debug, Serialize)]
pub struct Provenance {
    pub facts: Vec<(&'static str, String)>,
    pub command: String,
}

pub fn provenance(data: &Data) -> Vec<Provenance> {
    let of = |source| Provenance {
        facts: facts(data.source_name(source), &source.run),
        command: source.run.settings.command_line(),
    };
    data.sources.iter().map(of).collect()
}

pub fn section(data: &Data) -> Section {
    let mut section = Section::new("method", "Host and method", Role::Method);
    if !data.only_logs() {
        section.remarks.extend(METHOD.map(String::from));
    }
    let caches = distinct(data.points.iter().map(|point| point.conditions.cache));
    section
        .remarks
        .extend(caches.into_iter().map(|cache| cache_state(cache).into()));
    let hosts = data.sources.iter().map(|source| &source.run.host);
    let hosts = hosts.filter(|host| (2..=MOST_NODES).contains(&host.nodes.len()));
    let hosts = grouped(hosts, |host| &host.name);
    section.plot_each(&hosts, |(_, alike)| distances(alike[0]).draw());
    for (name, alike) in hosts {
        let table = Table::of(format!("NUMA nodes of {name}"), &alike[0].nodes)
            .column("node", |node| u64::from(node.id))
            .column("CPUs", |node| match &node.cpus[..] {
                [] => "none".into(),
                cpus => units::ranges(cpus),
            })
            .column("memory", |node| Cell::bytes(node.memory_bytes));
        section.detail(table);
    }
    section
}

fn cache_state(cache: Cache) -> &'static str {
    match cache {
        Cache::Warm => "Warm: a call finds the buffers as the one before left them.",
        Cache::Cold => "Cold: a call finds the buffers in no cache.",
        Cache::Fresh => {
            "Fresh: the destination is newly mapped, so a call pays for its page faults."
        }
        Cache::Consumed => {
            "Consumed: each call is followed by one read of its output, inside the timing, for every engine and the limit alike. Throughput does not count that read."
        }
    }
}

fn distances(Host { name, nodes, .. }: &Host) -> Heat {
    let names: Vec<String> = nodes.iter().map(|node| node.id.to_string()).collect();
    let tile = |distance: &u32| Tile {
        cost: f64::from(*distance).max(1.0),
        text: distance.to_string(),
        detail: String::new(),
    };
    let subtitle = format!("Distances as the firmware of {name} states them; 10 is local");
    let places: Vec<usize> = (0..nodes.len()).collect();
    Heat {
        heading: Heading::new("Topology", subtitle),
        tiles: Heat::tiles(nodes, &places, |from, &to| from.distances.get(to).map(tile)),
        rows: ("from node", names.clone()),
        columns: ("to node", names),
        scale: ("distance", units::short_number),
    }
}

fn facts(name: &str, run: &Run) -> Vec<(&'static str, String)> {
    let Run { host, settings, .. } = run;
    let list = |parts: &[&str]| text::joined(parts, ", ");
    let known = |name: &str, value: &Option<String>| {
        text::joined(value.iter().map(|value| format!("{name} {value}")), "")
    };
    let (cores, cpus) = (
        units::count(host.cores, "core"),
        units::count(host.cpus, "thread"),
    );
    let caches = host.caches.iter().map(|cache| match cache.instances {
        0 | 1 => format!("L{} {}", cache.level, units::bytes(cache.bytes)),
        count => format!("L{} {count} x {}", cache.level, units::bytes(cache.bytes)),
    });
    let memory = host.memory_bytes.map(units::bytes).unwrap_or_default();
    let nodes = match &host.nodes[..] {
        [] => "NUMA nodes unknown".to_owned(),
        [node] => format!("1 NUMA node (CPUs {})", units::ranges(&node.cpus)),
        nodes => units::count(nodes.len(), "NUMA node"),
    };
    let governor = known("governor", &host.governor);
    let pages = known("huge pages", &host.huge_pages);
    let version = format!("layoutbench {}", host.version);
    let commit = known("commit", &host.commit);
    let time = units::short_number(settings.time_seconds) + " s a measurement";
    let time = text::when(settings.time_seconds > 0.0, &time);
    let limit = format!("limit version {}", settings.limit_version);
    let limit = text::when(settings.limit_version > 0, &limit);
    let shard = known("shard", &settings.shard);
    let mut facts = vec![
        ("Run", name.to_owned()),
        ("Label", settings.label.clone().unwrap_or_default()),
        (
            "Your commit",
            settings.user_commit.clone().unwrap_or_default(),
        ),
        ("CPU", list(&[&host.cpu, &host.arch, &cores, &cpus])),
        ("Instruction sets", host.isas.join(", ")),
        ("Caches", text::joined(caches, ", ")),
        ("Memory", list(&[&memory, &nodes])),
        ("System", list(&[&host.kernel, &governor, &pages])),
        ("Build", list(&[&version, &commit, &host.compiler])),
        ("Engines", settings.engines.join(", ")),
        ("Timing", list(&[time, limit, &shard])),
        ("Started", run.started.clone()),
    ];
    let notes = run.notes.iter().chain(&run.warnings);
    facts.extend(notes.map(|note| ("Note", note.clone())));
    facts.retain(|(_, value)| !value.is_empty());
    facts
}
