//! Why is this case slow? The causes that its variants show, each with its remedy.

use layoutbench_layouts::{Descriptor, format_dims};
use serde_json::json;

use super::{Role, Section};
use crate::analysis::Conditions;
use crate::analysis::Data;
use crate::analysis::stats::grouped;
use crate::analysis::why::{Cause, Caveat, Diagnosis, Experiment, LEAST_GAIN, Suspect, is_clear};
use crate::cases::{Case, Change};
use crate::machine::Counters;
use crate::record::{Estimate, Pages, Run};
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Series};
use crate::report::table::Table;
use crate::text;
use crate::units::{self, factor, percent, time};

/// With the first sentence and the last, so many causes fill the first screen.
const CAUSES_APART: usize = 2;

pub fn sections(data: &Data) -> Vec<Section> {
    let runs = data.sources.iter().map(|source| &source.run);
    runs.filter_map(|run| Some(section(run, &Diagnosis::of(run)?)))
        .collect()
}

fn section(run: &Run, why: &Diagnosis) -> Section {
    let mut section = Section::new("why", "Why is it slow?", Role::Asked);
    let sentence = |it: &Suspect| format!("{}: {}", heading(it), remedy(why, it));
    let mut causes = Vec::from_iter(why.causes().map(sentence));
    let rest = causes.split_off((CAUSES_APART - 1).min(causes.len()));
    let findings = [
        vec![speed_finding(run, why)],
        causes,
        vec![rest.join(" "), gap_finding(why)],
    ];
    section.findings = findings.concat();
    section.findings.retain(|finding| !finding.is_empty());
    section.remarks.push(format!(
        "Each variant removes one suspect, and is timed in turns with the case. A gain is for the same work, net of a call's fixed cost; it counts from {} on, if it is clear of the noise. The tail's gain is what it adds to aligned rows, and memory's what it adds to the best shape.",
        factor(LEAST_GAIN)
    ));
    section.plots.push(plot(run, why));
    section.show(experiment_table(run, why));
    section
}

/// What `why --json` prints.
pub fn json(run: &Run) -> serde_json::Value {
    let Some(why) = Diagnosis::of(run) else {
        return json!({"causes": [], "error": run.rows.first().map(|row| &row.note)});
    };
    let value = |estimate: Option<Estimate>| estimate.map(|it| units::seven_digits(it.value));
    let suspect = |it: &Suspect| {
        json!({
            "cause": it.cause,
            "gain": value(it.gain),
            "low": it.gain.map(|gain| units::seven_digits(gain.low)),
            "high": it.gain.map(|gain| units::seven_digits(gain.high)),
            "caveat": it.caveat,
            "remedy": it.is_found().then(|| remedy(&why, it)),
            "reason": (!it.is_found()).then(|| why_not_found(it)),
        })
    };
    let variant = |it: &Experiment| {
        json!({
            "change": it.change,
            "case": it.row.key.case,
            "ns": value(it.row.ns()),
            "gain": value(it.gain_over(&why.given)),
            "counters_per_byte": it.row.evidence.per_byte,
            "note": it.row.note,
        })
    };
    let (row, others) = (
        why.given.row,
        why.suspects.iter().filter(|it| !it.is_found()),
    );
    json!({
        "case": row.key.case,
        "engine": row.key.engine,
        "threads": row.key.threads,
        "ns": value(row.ns()),
        "limit_ns": value(row.limit_ns()),
        "fixed_ns": value(why.fixed_ns),
        "counters_per_byte": row.evidence.per_byte,
        "causes": Vec::from_iter(why.causes().map(suspect)),
        "unexplained": why.unexplained().map(units::seven_digits),
        "not_found": Vec::from_iter(others.map(suspect)),
        "variants": Vec::from_iter(why.experiments.iter().map(variant)),
    })
}

fn speed_finding(run: &Run, why: &Diagnosis) -> String {
    let row = why.given.row;
    let share = row
        .of_limit()
        .map(|share| format!(", at {} of the limit", percent(share.value)));
    format!(
        "{} takes {} for {} on {}{}.",
        text::shortened(&row.key.engine, 40),
        row.ns().map(|ns| time(ns.value)).unwrap_or_default(),
        run.case_name(&row.key.case),
        units::count(row.key.threads, "thread"),
        share.unwrap_or_default()
    )
}

fn gap_finding(why: &Diagnosis) -> String {
    let (row, has_cause) = (why.given.row, why.causes().next().is_some());
    let gap = match (why.unexplained(), row.ns().zip(row.limit_ns())) {
        (Some(share), Some((ns, limit))) => format!(
            "Of the {} above the limit, {} is left unexplained{}.",
            time(ns.value - limit.value),
            percent(share),
            text::when(
                share > 0.5,
                ": `layoutbench profile` shows where the kernel spends it"
            )
        ),
        (_, Some(_)) if !why.has_gap() => "There is no gap to the limit to explain.".into(),
        (_, Some(_)) => "How much of the gap to the limit is left unexplained is unknown.".into(),
        (_, None) => {
            "This operation has no limit, so how much faster it could be is unknown.".into()
        }
    };
    let open = grouped(why.suspects.iter().filter(|it| it.is_open()), |it| {
        why_not_found(it)
    });
    let unknown = open.into_iter().map(|(reason, suspects)| {
        let causes = text::listed(suspects.iter().map(|it| it.cause.to_string()));
        format!("Unknown: {causes} ({reason}).")
    });
    let none = text::when(!has_cause, "No variant is clearly faster.").to_owned();
    text::joined([none, gap].into_iter().chain(unknown), " ")
}

fn heading(suspect: &Suspect) -> String {
    format!("{}, {}", suspect.cause, gain_text(suspect))
}

fn gain_text(suspect: &Suspect) -> String {
    suspect
        .gain
        .map(|gain| units::gain(gain.value))
        .unwrap_or_default()
}

fn why_not_found(suspect: &Suspect) -> String {
    match (suspect.experiments.first(), suspect.caveat) {
        (_, Some(Caveat::NoHugePages)) => "the system granted no huge pages".into(),
        (None, _) => "nothing to remove".into(),
        _ if !suspect.is_open() => "no clear gain".into(),
        _ if suspect.gain.is_some() => "too noisy to tell: raise --time".into(),
        (Some(it), _) if it.row.timing.is_some() => "too few rounds: raise --time".into(),
        (Some(it), _) => format!("{}: {}", it.row.status, text::shortened(&it.row.note, 60)),
    }
}

/// What to do about a cause that was found, from the variants that were clearly faster.
fn remedy(why: &Diagnosis, suspect: &Suspect) -> String {
    let faster = suspect.experiments.iter().filter_map(|it| {
        let gain = it
            .gain_over(&why.given)
            .filter(|&gain| is_clear(Some(gain)))?;
        Some(format!(
            "{}: {} faster{}.",
            change_text(why, it),
            factor(gain.value),
            per_call(why, it)
        ))
    });
    let faster = text::joined(faster, " ");
    let fixed = why.fixed_ns.map(|ns| {
        format!(
            "A call takes {} with next to nothing to do.",
            time(ns.value)
        )
    });
    let parts = match (suspect.cause, suspect.caveat) {
        (Cause::Offset, Some(Caveat::AlreadyAvoided)) => [
            format!("On buffers that start 16 bytes past a cache line, as from malloc, it is {} slower.", gain_text(suspect)),
            "It was measured on aligned ones: allocate yours on 64 bytes.".into(),
        ],
        (_, Some(Caveat::AlreadyAvoided)) => [
            format!("On small pages, as from malloc, it is {} slower.", gain_text(suspect)),
            "It was measured on huge ones: ask for them with madvise(MADV_HUGEPAGE).".into(),
        ],
        (_, Some(Caveat::TailOrAlignment)) => [
            faster,
            "The engine takes no padded rows, so whether that is the tail or the alignment is unknown.".into(),
        ],
        (Cause::Overhead, _) if faster.is_empty() => [
            fixed.unwrap_or_default(),
            "No larger call was measured to be faster, so the remedy is unknown.".into(),
        ],
        (Cause::Overhead, _) => [fixed.unwrap_or_default(), faster],
        (Cause::Memory, _) => {
            let limit = why.limit_gain_in_cache().map(|gain| format!("A plain loop is {} there.", units::speed(gain)));
            [faster, limit.unwrap_or_default()]
        }
        _ => [faster, String::new()],
    };
    text::joined(parts, " ")
}

/// A variant of about the same size stands in for the case, so its whole time matters too.
fn per_call(why: &Diagnosis, experiment: &Experiment) -> String {
    let unit = if why.given.case.window.is_some() {
        "input"
    } else {
        "byte"
    };
    match (experiment.change, experiment.row.ns()) {
        _ if experiment.case.work() == why.given.case.work() => String::new(),
        (Change::OddExtents | Change::WholeVectors, Some(ns)) => {
            format!(" per {unit}, and {} a call", time(ns.value))
        }
        _ => format!(" per {unit}"),
    }
}

/// `1,040 columns in place of 1,024`.
fn change_text(
    why: &Diagnosis,
    Experiment {
        change, case, row, ..
    }: &Experiment,
) -> String {
    let (given, key) = (&why.given.case, &why.given.row.key);
    let (old, new) = (given.src.dims(), case.src.dims());
    match change {
        Change::OddPitches | Change::AlignedRows => pitch_text(given, case),
        Change::OtherPages if row.key.pages == Pages::Huge => {
            "Huge pages (madvise with MADV_HUGEPAGE) in place of small".into()
        }
        Change::OtherPages => "Small pages in place of huge".into(),
        Change::OtherOffset => format!(
            "Buffers that start on a cache line in place of {} bytes past one",
            key.offsets
        ),
        Change::OneThread => format!("1 thread in place of {}", key.threads),
        Change::Batched => format!(
            "{} times as much in each call",
            units::short_number(case.work() / given.work())
        ),
        Change::InCache if old == new => {
            format!("Buffers that are in cache in place of {} ones", key.cache)
        }
        Change::InCache => format!(
            "Pieces of {} ({}) that stay in cache{}",
            format_dims(new),
            units::bytes(case.working_set()),
            text::when(key.cache != row.key.cache, ", and are reused")
        ),
        _ => match (old, new) {
            ([a, old], [b, new]) if a == b => format!(
                "{} columns in place of {}",
                grouped_digits(*new),
                grouped_digits(*old)
            ),
            ([old, a], [new, b]) if a == b => format!(
                "{} rows in place of {}",
                grouped_digits(*new),
                grouped_digits(*old)
            ),
            _ => format!(
                "Extents of {} in place of {}",
                format_dims(new),
                format_dims(old)
            ),
        },
    }
}

/// The shortest stride that changed on each side; the longer ones follow from it.
fn pitch_text(given: &Case, variant: &Case) -> String {
    let changed = |side: &str, old: &Descriptor, new: &Descriptor| {
        let dims = (0..old.rank()).filter(|&dim| old.dims()[dim] > 1);
        let strides = dims.map(|dim| (old.strides()[dim], new.strides()[dim]));
        let (old, new) = strides.filter(|(old, new)| old != new).min()?;
        let (old, new) = (grouped_digits(old), grouped_digits(new));
        Some(format!("{new} elements in place of {old}{side}"))
    };
    let sides = match given.op.has_two_layouts() {
        true => [
            changed(" in the source", &given.src, &variant.src),
            changed(" in the destination", &given.dst, &variant.dst),
        ],
        false => [changed("", &given.src, &variant.src), None],
    };
    format!(
        "A pitch of {}",
        text::joined(sides.iter().flatten(), ", and of ")
    )
}

/// `1,040`.
fn grouped_digits(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped_digits(number / 1000), number % 1000),
    }
}

fn subtitle(run: &Run, why: &Diagnosis) -> String {
    let key = &why.given.row.key;
    let (case, engine) = (run.case_name(&key.case), text::shortened(&key.engine, 40));
    format!("{case}; {engine}, {}", Conditions::of(key).in_full())
}

fn plot(run: &Run, why: &Diagnosis) -> Plot {
    let group = |it: &Suspect| {
        let (gain, text) = match it.gain {
            Some(gain) => (gain, gain_text(it)),
            None if it.experiments.is_empty() => (Estimate::exact(1.0), why_not_found(it)),
            None => (Estimate::exact(1.0), "unknown".into()),
        };
        Group {
            label: it.cause.to_string(),
            bars: vec![Bar::new(usize::from(!it.is_found()), gain, text)],
        }
    };
    let heading = Heading::new("The gain from removing each suspect", subtitle(run, why));
    let mut series = Series::all(["a cause", "no clear gain"]);
    series[1].color = crate::report::plot::palette::GREY;
    let bars = Bars::new(
        heading,
        Axis::speedup(),
        series,
        why.suspects.iter().map(group).collect(),
    );
    match why.given.row.of_limit() {
        Some(share) => bars.reference(1.0 / share.value, "the limit").draw(),
        None => bars.draw(),
    }
}

fn experiment_table(run: &Run, why: &Diagnosis) -> Table {
    let experiments = Vec::from_iter([&why.given].into_iter().chain(&why.experiments));
    let variant = |it: &&Experiment| match it.change {
        Change::Given => "as given".into(),
        Change::Regular => "odd and whole".into(),
        Change::OtherPages => format!("{} pages", it.row.key.pages),
        Change::OtherOffset => format!("offset {}", it.row.key.offsets),
        Change::OneThread => "1 thread".into(),
        named => json!(named).to_string().trim_matches('"').replace('-', " "),
    };
    let shape = |Experiment { case, .. }: &&Experiment| {
        let views = [&case.src, &case.dst]
            .into_iter()
            .take(1 + usize::from(case.op.has_two_layouts()));
        let views = views
            .filter(|layout| layout.has_gaps())
            .map(Descriptor::spelling);
        text::joined([format_dims(case.src.dims())].into_iter().chain(views), " ")
    };
    let gain = |it: &&Experiment| {
        it.gain_over(&why.given)
            .filter(|_| !matches!(it.change, Change::Given | Change::Tiny))
    };
    let per_line = |count: fn(&Counters) -> Option<f64>| {
        move |it: &&Experiment| Some(64.0 * count(&it.row.evidence.per_byte)?)
    };
    Table::of(format!("Variants: {}", subtitle(run, why)), &experiments)
        .column::<String>("variant", variant)
        .column("shape", shape)
        .time("time", |it| it.row.ns())
        .factor("gain", gain)
        .interval("95% interval", gain, units::number)
        .number("cycles /64 B", per_line(|it| it.cycles))
        .number("instr. /64 B", per_line(|it| it.instructions))
        .number("cache misses /64 B", per_line(|it| it.cache_misses))
        .number("TLB misses /64 B", per_line(|it| it.tlb_misses))
        .done()
}
