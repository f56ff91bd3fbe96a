//! How far away is each node's memory, and how many threads does it take to saturate it?

use crate::analysis::numa::{self, SATURATED, Sweep};
use crate::analysis::stats::{distinct, extremes, least};
use crate::analysis::{Data, Source};
use crate::record::{Latency, NodeMemory, Traffic};
use crate::report::plot::{Axis, Heading, Heat, Lines, Plot, Scale, Tile, palette};
use crate::report::sections::Section;
use crate::report::table::Table;
use crate::{text, units};

/// Each run's figures, with what tells them from the other runs'.
fn measured<'a>(data: &'a Data) -> impl Iterator<Item = (&'a NodeMemory, String)> {
    data.sources.iter().filter_map(|Source { name, run }| {
        let name = text::aside(text::when(data.sources.len() > 1, name));
        Some((run.node_memory.as_ref()?, name))
    })
}

pub(super) fn findings(data: &Data) -> Vec<String> {
    let of_run = |(memory, name): (&NodeMemory, String)| {
        let sentences = [latency_finding(memory), saturation_finding(memory)];
        let sentences = sentences.into_iter().flatten();
        Vec::from_iter(sentences.map(|sentence| format!("{sentence}{name}.")))
    };
    measured(data).flat_map(of_run).collect()
}

pub(super) fn add_figures(data: &Data, section: &mut Section) {
    for (memory, name) in measured(data) {
        if !memory.latencies.is_empty() {
            let map = latency_map(memory, &name);
            if memory.latencies.len() > 1 {
                section.plots.push(map.draw());
            }
            section.brief.push(map.table());
            section.detail(latency_table(memory, &name));
        }
        let sweeps = numa::sweeps(memory);
        if sweeps.iter().any(|sweep| sweep.points.len() > 1) {
            let plots = sweeps.chunks(palette::SERIES.len());
            (section.plots).extend(plots.map(|sweeps| bandwidth_plot(sweeps, &name)));
        }
        section.show(saturation_table(&sweeps, &name));
        section.detail(bandwidth_table(memory, &name));
    }
    if measured(data).next().is_some() {
        section.remarks.push(format!(
            "Latency is the time of a load that misses every cache, with nothing else in flight. \
             Bandwidth is that of the fastest plain loop, and counts bytes read and written. A node \
             is saturated by the fewest threads that reach {}% of its best.",
            100.0 * SATURATED
        ));
    }
}

/// One value, or the least and the greatest of several.
fn span(values: impl Iterator<Item = f64>, format: fn(f64) -> String) -> Option<String> {
    let (low, high) = extremes(values)?;
    Some(distinct([format(low), format(high)]).join(" to "))
}

fn latency_finding(memory: &NodeMemory) -> Option<String> {
    let clause = |(place, is_local): (&str, bool)| {
        let all = memory.latencies.iter();
        let alike = all.filter(|each| (each.cpu_node == each.memory_node) == is_local);
        let time = span(alike.map(|each| each.timing.ns.value), units::time)?;
        Some(format!("from {place} memory takes {time}"))
    };
    let clauses = [("local", true), ("remote", false)].map(clause);
    let clauses = text::joined(clauses.into_iter().flatten(), ", and one ");
    let is_on_small_pages = |each: &Latency| each.huge_share.is_some_and(|share| share < 0.9);
    let pages = text::when(
        memory.latencies.iter().any(is_on_small_pages),
        ", with misses of the TLB, since the system gave too few huge pages",
    );
    (!clauses.is_empty()).then(|| format!("A load {clauses}{pages}"))
}

/// Of copies, and of the nodes with CPUs of their own if there are any.
fn saturation_finding(memory: &NodeMemory) -> Option<String> {
    let mut sweeps = numa::sweeps(memory);
    sweeps.retain(|sweep| sweep.best.traffic == Traffic::Copy);
    let is_local = |sweep: &Sweep| sweep.best.cpu_node == sweep.best.memory_node;
    let place = if sweeps.iter().any(is_local) {
        sweeps.retain(is_local);
        "its own"
    } else {
        "remote"
    };
    let best = sweeps.iter().map(|sweep| sweep.best.gbps().value);
    let start = format!(
        "A node copies {place} memory at {} GB/s",
        span(best, units::number)?
    );
    let (saturated, rising): (Vec<_>, Vec<_>) =
        sweeps.iter().partition(|sweep| sweep.saturation.is_some());
    let threads = |counts: Vec<usize>| {
        let counts = span(counts.iter().map(|&n| n as f64), units::short_number)?;
        Some(format!("{counts} thread{}", text::when(counts != "1", "s")))
    };
    let needed = saturated.iter().filter_map(|sweep| sweep.saturation);
    let needed = threads(needed.map(|point| point.threads).collect());
    let tried = threads(rising.iter().map(|sweep| sweep.best.threads).collect());
    Some(match (needed, tried) {
        (Some(needed), None) => format!("{start}, and is saturated by {needed}"),
        (Some(needed), Some(tried)) => {
            format!("{start}. Some are saturated by {needed}; others may need more than {tried}")
        }
        (None, tried) => format!(
            "{start} on {}, the most that were tried; more might copy faster",
            tried?
        ),
    })
}

fn latency_map(memory: &NodeMemory, name: &str) -> Heat {
    let all = &memory.latencies;
    let nodes = |of: fn(&Latency) -> u32| {
        let mut ids = distinct(all.iter().map(of));
        ids.sort_unstable();
        ids
    };
    let (rows, columns) = (nodes(|l| l.cpu_node), nodes(|l| l.memory_node));
    let tile = |&cpu: &u32, &memory: &u32| {
        let from_here = || all.iter().filter(move |each| each.cpu_node == cpu);
        let ns = |each: &Latency| each.timing.ns.value;
        let time = ns(from_here().find(|each| each.memory_node == memory)?);
        let nearest = ns(least(from_here(), |each| ns(each))?);
        Some(Tile {
            cost: time,
            text: units::number(time),
            detail: match time > nearest {
                true => units::change(time / nearest),
                false => "nearest".into(),
            },
        })
    };
    let names = |ids: &[u32]| ids.iter().map(|id| format!("node {id}")).collect();
    Heat {
        heading: Heading::new(
            format!("Latency in ns{name}"),
            "one thread, chasing pointers",
        ),
        rows: ("CPUs", names(&rows)),
        columns: ("memory", names(&columns)),
        tiles: Heat::tiles(&rows, &columns, tile),
        scale: ("latency", units::time),
    }
}

fn latency_table(memory: &NodeMemory, name: &str) -> Table {
    Table::of(format!("Latency{name}"), &memory.latencies)
        .column("CPU node", |each| u64::from(each.cpu_node))
        .column("memory node", |each| u64::from(each.memory_node))
        .time("latency", |each| each.timing.ns)
        .interval("95% interval", |each| Some(each.timing.ns), units::time)
        .percent("on huge pages", |each| each.huge_share)
        .done()
}

fn saturation_table(sweeps: &[Sweep], name: &str) -> Table {
    Table::of(format!("Bandwidth of each node's memory{name}"), sweeps)
        .column("memory node", |sweep| u64::from(sweep.best.memory_node))
        .column("CPU node", |sweep| u64::from(sweep.best.cpu_node))
        .column("traffic", |sweep| sweep.best.traffic.name())
        .number("GB/s on 1 thread", |sweep| sweep.points[0].gbps())
        .number("best GB/s", |sweep| sweep.best.gbps())
        .column("saturated by", |sweep| match sweep.saturation {
            Some(point) => units::count(point.threads, "thread"),
            None => format!("{} or more threads", sweep.best.threads),
        })
        .done()
}

fn bandwidth_table(memory: &NodeMemory, name: &str) -> Table {
    Table::of(format!("Bandwidth by threads{name}"), &memory.bandwidths)
        .column("memory node", |point| u64::from(point.memory_node))
        .column("CPU node", |point| u64::from(point.cpu_node))
        .column("traffic", |point| point.traffic.name())
        .column("threads", |point| point.threads)
        .number("GB/s", |point| point.gbps())
        .interval("95% interval", |point| Some(point.gbps()), units::number)
        .column("loop", |point| point.method.as_str())
        .done()
}

fn bandwidth_plot(sweeps: &[Sweep], name: &str) -> Plot {
    let line = |sweep: &Sweep| {
        let best = sweep.best;
        let from = format!(" from node {}", best.cpu_node);
        let from = text::when(best.cpu_node != best.memory_node, &from);
        let name = format!("{}, node {}{from}", best.traffic.name(), best.memory_node);
        let points = sweep.points.iter().map(|p| (p.threads as f64, p.gbps()));
        (name, points.collect())
    };
    let mut needed = distinct(sweeps.iter().filter_map(|s| Some(s.saturation?.threads)));
    needed.sort_unstable();
    let mark = |threads: usize| (threads as f64, format!("saturated by {threads}"));
    let heading = Heading::new(
        format!("Bandwidth against thread count{name}"),
        "The fastest plain loop over a node's memory, with 95% intervals",
    );
    let axes = [
        Axis::plain("threads", Scale::Count),
        Axis::plain("GB/s", Scale::Linear),
    ];
    let mut plot = Lines::new(heading, axes, sweeps.iter().map(line));
    plot.marks = needed.into_iter().map(mark).collect();
    plot.draw()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Bandwidth, Timing};

    fn timing(ns: f64) -> Timing {
        Timing::new(vec![ns; 6], 1).unwrap()
    }

    /// For each node, the GB/s of a copy on 1, 2, 4... threads.
    fn copies(nodes: &[&[f64]]) -> Option<String> {
        let mut memory = NodeMemory::default();
        for (node, rates) in (0..).zip(nodes) {
            let point = |(step, gbps): (usize, &f64)| Bandwidth {
                cpu_node: node,
                memory_node: node,
                traffic: Traffic::Copy,
                threads: 1 << step,
                method: String::new(),
                bytes: 1 << 30,
                timing: timing(f64::from(1 << 30) / gbps),
            };
            memory
                .bandwidths
                .extend(rates.iter().enumerate().map(point));
        }
        saturation_finding(&memory)
    }

    #[test]
    fn a_node_is_called_saturated_only_if_more_threads_were_tried_and_gained_little() {
        let (flat, rising): (&[_], &[_]) = (&[20.0, 39.0, 75.0, 80.0, 78.0], &[20.0, 39.0]);
        for (nodes, expected) in [
            (&[flat][..], "at 80.0 GB/s, and is saturated by 4 threads"),
            (
                &[rising],
                "at 39.0 GB/s on 2 threads, the most that were tried",
            ),
            (&[&[20.0]], "on 1 thread, the most that were tried"),
            (&[flat, rising], "by 4 threads; others may need more than 2"),
        ] {
            let finding = copies(nodes).unwrap();
            assert!(finding.contains(expected), "{finding}");
        }
        assert_eq!(copies(&[]), None);
    }

    #[test]
    fn latency_is_given_for_local_and_for_remote_memory() {
        let latency = |(cpu_node, memory_node, ns)| Latency {
            cpu_node,
            memory_node,
            huge_share: Some(1.0),
            timing: timing(ns),
        };
        let pairs = [(0, 0, 90.0), (0, 1, 140.0), (1, 0, 150.0), (1, 1, 90.0)];
        let mut memory = NodeMemory {
            latencies: pairs.map(latency).into(),
            ..NodeMemory::default()
        };
        assert_eq!(
            latency_finding(&memory).unwrap(),
            "A load from local memory takes 90.0 ns, and one from remote memory takes 140 ns to 150 ns"
        );
        memory.latencies[0].huge_share = Some(0.0);
        assert!(latency_finding(&memory).unwrap().contains("TLB"));
    }
}
