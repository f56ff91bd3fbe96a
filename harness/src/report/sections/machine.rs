//! What does this machine do? The five answers of a first run.

use super::{Role, Section, sweeps};
use crate::analysis::machine::{LEAST_THREAD_GAIN, Machine, ThreadChoice, bandwidth};
use crate::analysis::stats::grouped;
use crate::analysis::{Data, Point};
use crate::report::plot::{Axis, Heading, Lines, Plot, Scale};
use crate::report::table::Table;
use crate::text;
use crate::units::{self, count, factor};

pub fn sections(data: &Data) -> Vec<Section> {
    let runs = data.sources.iter().map(|source| &source.run);
    let machines = runs.filter_map(|run| Machine::of(data, run));
    machines.map(|machine| section(data, &machine)).collect()
}

fn section(data: &Data, machine: &Machine) -> Section {
    let role = Role::Asked.when(data.sources.len() == 1);
    let mut section = Section::new("machine", "This machine", role);
    section.is_all_answer = true;
    section.findings = vec![
        copy_finding(machine),
        conversion_finding(machine),
        padding_finding(machine),
        thread_finding(machine),
        remote_finding(machine),
    ];
    section.remarks.push(format!(
        "GB/s and sizes count the bytes read plus those written. Bandwidth is that of the faster of our kernel and a plain loop. A conversion is compared with the fastest plain copy of its bytes, timed in turns with it. More threads are advised where they make our kernel at least {} as fast. `layoutbench layouts` answers for a shape of your own, and `layoutbench numa` for every pair of nodes.",
        factor(LEAST_THREAD_GAIN)
    ));
    section.plots.push(plot(machine));

    let levels = levels(machine);
    let mut table =
        Table::of("Copying, in GB/s", &levels).column("in", |&level| sweeps::level_name(level));
    for (threads, copies) in &machine.copies {
        table = table.number(&count(*threads, "thread"), |&level| {
            Machine::gbps_in(copies, level)
        });
    }
    section.show(table);
    let (conversions, threads) = (
        machine.conversions(),
        count(machine.conditions.threads, "thread"),
    );
    let table = Table::of(
        format!("Converting between layouts, on {threads}"),
        &conversions,
    )
    .column("case", |point| *point)
    .if_varied("offset", |point| point.conditions.offsets.dst)
    .time("time", |point| point.ns)
    .multiple("of a copy's", |point| copies(point));
    section.show(table);
    let paddings = machine.paddings();
    let table = Table::of("nChw16c against NCHW, for f32 1xCx56x56", &paddings)
        .column("channels", |padding| padding.channels)
        .multiple("bytes", |padding| padding.bytes)
        .multiple("time to copy", |padding| padding.copying)
        .multiple("converting, over a copy of NCHW", |padding| {
            padding.converting
        });
    section.show(table);
    section
}

fn levels(machine: &Machine) -> Vec<Option<u32>> {
    let caches = machine.run.host.caches.iter();
    caches
        .map(|cache| Some(cache.level))
        .chain([None])
        .collect()
}

/// How many copies take as long as the conversion.
fn copies(point: &Point) -> f64 {
    point.share().map_or(f64::NAN, f64::recip)
}

fn copy_finding(machine: &Machine) -> String {
    let on = |(threads, copies): &(usize, Vec<&Point>)| {
        let rates = levels(machine).into_iter().filter_map(|level| {
            let gbps = units::gbps(Machine::gbps_in(copies, level)?);
            Some(format!("{gbps} in {}", sweeps::level_name(level)))
        });
        (count(*threads, "thread"), text::listed(rates))
    };
    let (threads, rates) = on(&machine.copies[0]);
    let most = machine.copies[1..].last().map(on);
    let most = most.map(|(threads, rates)| format!(" On {threads}: {rates}."));
    format!("Copying on {threads}: {rates}.{}", most.unwrap_or_default())
}

fn conversion_finding(machine: &Machine) -> String {
    let mut points = machine.conversions();
    points.retain(|point| point.conditions == machine.conditions);
    // A reorder's name ends in its two layouts.
    let layouts = |point: &Point| Vec::from_iter(point.name.rsplit(' ').take(2).map(String::from));
    let sizes = grouped(points, |point| point.working_set())
        .into_iter()
        .map(|(bytes, points)| {
            let level = sweeps::level_name(points[0].cache_level());
            let pairs = grouped(points, |point| {
                std::collections::BTreeSet::from_iter(layouts(point))
            });
            let pairs = pairs.iter().map(|(_, ways)| {
                let (names, there) = (layouts(ways[0]), factor(copies(ways[0])));
                let back = ways
                    .get(1)
                    .map(|back| format!("back {}", factor(copies(back))));
                format!(
                    "{} to {} {there}{}",
                    names[1],
                    names[0],
                    text::aside(&back.unwrap_or_default())
                )
            });
            format!(
                "for {} in {level}, {}",
                units::bytes(bytes),
                text::joined(pairs, ", ")
            )
        });
    match text::joined(sizes, "; ") {
        sizes if sizes.is_empty() => "No conversion between layouts could be measured.".into(),
        sizes => format!("Changing the layout, in multiples of a copy's time: {sizes}."),
    }
}

fn padding_finding(machine: &Machine) -> String {
    let costs = machine.paddings().into_iter().map(|padding| {
        let (bytes, time) = (factor(padding.bytes), factor(padding.copying));
        format!(
            "{} channels take {bytes} the bytes and {time} the time",
            padding.channels
        )
    });
    match text::joined(costs, "; ") {
        costs if costs.is_empty() => "The cost of padding could not be measured.".into(),
        costs => format!("Padding to blocks of 16 channels, on each copy: {costs}."),
    }
}

fn thread_finding(machine: &Machine) -> String {
    let fewest = machine.conditions.threads;
    if machine.copies.len() == 1 {
        return format!("Threads: only {fewest} was measured, so the best count is unknown.");
    } else if machine.was_busy() {
        return "Threads: the machine was too busy to tell how many to use.".into();
    }
    let advice = |choice: &ThreadChoice| {
        let gain = format!("{} as {fewest}", units::speed(choice.gain));
        let gain = text::aside(text::when(
            choice.threads != fewest && choice.gain >= 1.0,
            &gain,
        ));
        match choice.working_sets.map(units::bytes) {
            [from, to] if from == to => format!("{} at {from}{gain}", choice.threads),
            [from, to] => format!("{} from {from} to {to}{gain}", choice.threads),
        }
    };
    let advice = text::listed(machine.thread_choices().iter().map(advice));
    format!("Threads to use for a copy: {advice}.")
}

fn remote_finding(machine: &Machine) -> String {
    let Some((local, remote)) = machine.local_and_remote() else {
        return match machine.run.host.nodes.len() {
            0 => "Remote memory: this system does not say which NUMA nodes it has.".into(),
            1 => "Remote memory: there is none, since this machine has one NUMA node.".into(),
            nodes => format!(
                "Remote memory: not measured on these {nodes} NUMA nodes; `layoutbench numa` does that, or says why it cannot."
            ),
        };
    };
    let node = |point: &Point| point.conditions.src.map(String::from).unwrap_or_default();
    let own = bandwidth(local).value;
    let others = remote.iter().map(|point| {
        let gbps = bandwidth(point).value;
        format!(
            "{} in node {}'s ({})",
            units::gbps(gbps),
            node(point),
            units::speed(gbps / own)
        )
    });
    format!(
        "Remote memory: on {}, node {} copies {} in its own memory, against {}.",
        count(local.conditions.threads, "thread"),
        node(local),
        units::gbps(own),
        text::listed(others)
    )
}

fn plot(machine: &Machine) -> Plot {
    let place = |point: &&Point| (point.working_set() as f64, bandwidth(point));
    let lines = (machine.copies.iter()).map(|(threads, copies)| {
        (
            count(*threads, "thread"),
            copies.iter().map(place).collect(),
        )
    });
    let mark =
        |(level, bytes): (u32, u64)| (bytes as f64, format!("L{level} {}", units::bytes(bytes)));
    let subtitle = format!(
        "The caches marked are those of {}",
        count(machine.conditions.threads, "thread")
    );
    let heading = Heading::new("What this machine copies", subtitle);
    let y = Axis::plain("read plus written (GB/s, logarithmic)", Scale::Log2);
    let mut plot = Lines::new(heading, [sweeps::size_axis(), y], lines);
    plot.marks = machine.copies[0].1[0].caches().map(mark).collect();
    plot.draw()
}
