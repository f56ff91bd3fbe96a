//! What a file holds: its cases, what was skipped and, for a module, its memory.

use std::cmp::Reverse;

use layoutbench_layouts::logical::BufferValue;

use super::exact_bytes;
use crate::analysis::replay;
use crate::input::{LiveRange, LogSummary, Memory, Workload};
use crate::record::{Recorder, Site};
use crate::report::sections::replay::sentences as replay_words;
use crate::report::{Cell, Table, terminal_table};
use crate::{text, units};

/// Buffers named as holders of the peak or of padding, and sources as the costliest.
const LARGEST: usize = 20;

pub(crate) fn file(workload: &Workload) -> String {
    let mut parts = vec![summary(workload)];
    if !workload.entries.is_empty() {
        parts.push(terminal_table(&cases(workload)));
    }
    parts.extend((workload.lower_bound_summary()).map(|summary| format!("* {summary}")));
    parts.extend((workload.assumed_summary()).map(|summary| format!("? {summary}")));
    let sites = replay::sites(workload);
    if sites.iter().any(|site| site.source.is_some()) {
        parts.push(terminal_table(&sources(&sites)));
    }
    if let Some(summary) = workload.skipped_summary() {
        let reasons = Table::of(summary, &workload.skipped.reasons)
            .column("count", |reason| reason.count)
            .column("where", |reason| reason.place())
            .column("logged ms", |reason| {
                Cell::number(reason.logged_ms, milliseconds)
            })
            .column("reason", |reason| reason.text.as_str());
        parts.push(terminal_table(&reasons.done()));
    }
    parts.extend(workload.memory.iter().flat_map(memory));
    parts.join("\n\n")
}

fn milliseconds(ms: f64) -> String {
    format!("{ms:.3}")
}

fn summary(workload: &Workload) -> String {
    let cases = units::count(workload.entries.len(), "distinct case");
    let mut summary = format!("{}: {}, {cases}", workload.name, workload.format);
    let mut calls = workload.entries.iter().map(|entry| entry.calls);
    if let Some(calls @ 1..) = calls.try_fold(0u64, |sum, calls| sum.checked_add(calls?)) {
        summary += &format!(" in {}", units::count(calls as usize, "call"));
    }
    let mut lines = vec![summary];
    lines.extend(workload.note.clone());
    if let Some(log) = workload.log.as_ref().filter(|log| log.total_ms > 0.0) {
        lines.extend(times(workload, log));
    }
    text::joined(lines, "\n")
}

fn times(workload: &Workload, log: &LogSummary) -> [String; 4] {
    let ms = workload.logged_ms();
    let whole = match log.recorder {
        Recorder::OneDnn => "of its logged primitives",
        _ => "that it spans",
    };
    let threads = log
        .threads
        .map(|threads| format!(", on {}", units::count(threads, "thread")));
    let passes = match log.passes {
        Some(passes) => format!(
            "It holds {} and {:.2} ms of set-up. Layout changes take {:.2} of a steady pass's {:.2} ms.",
            replay_words::passes(passes.count),
            passes.setup_ms,
            log.layout_ms(),
            passes.pass_ms
        ),
        None if log.is_all_set_up => "No layer ran, so all of it is set-up.".to_owned(),
        None => "It shows no passes, so set-up cannot be told from a steady pass.".to_owned(),
    };
    [
        format!(
            "They take {ms:.2} of the {:.2} ms {whole} ({}){}.",
            log.total_ms,
            units::percent(ms / log.total_ms),
            threads.unwrap_or_default()
        ),
        passes,
        replay_words::disturbance(log.stalled),
        replay_words::blind_spot(log.recorder).to_owned(),
    ]
}

fn sources(sites: &[Site]) -> Table {
    let lines = replay::lines(sites);
    let shown = &lines[..lines.len().min(LARGEST)];
    Table::of(
        format!(
            "the costliest {} of {}",
            shown.len(),
            units::count(lines.len(), "source")
        ),
        shown,
    )
    .column("source", |line| line.place)
    .column("operator", |line| line.operators())
    .column("calls", |line| line.cost.calls)
    .column("ms", |line| Cell::number(line.cost.ms, milliseconds))
    .done()
}

fn cases(workload: &Workload) -> Table {
    let mut entries: Vec<_> = workload.entries.iter().collect();
    let total = |entry: &crate::input::Entry| entry.logged.map_or(0.0, |logged| logged.total_ms);
    entries.sort_by(|a, b| total(b).total_cmp(&total(a)));
    let per_call = |ms: Option<f64>| Cell::number(ms.map(|ms| ms * 1e6), units::time);
    Table::of("cases", &entries)
        .column("case", |entry| {
            let bound = text::when(entry.left_out.is_some(), " *");
            format!(
                "{}{bound}{}",
                entry.case,
                text::when(entry.assumed.is_some(), " ?")
            )
        })
        .column("line", |entry| entry.line)
        .column("moves", |entry| {
            Cell::number(entry.case.bytes() as f64, |bytes| {
                units::bytes(bytes as u64)
            })
        })
        .column("calls", |entry| entry.calls)
        .column("logged ms", |e| {
            Cell::number(e.logged.map(|l| l.total_ms), milliseconds)
        })
        .column("min", |entry| {
            per_call(entry.logged.map(|logged| logged.min_ms))
        })
        .column("median", |entry| {
            per_call(entry.logged.map(|logged| logged.median_ms))
        })
        .column("max", |entry| {
            per_call(entry.logged.map(|logged| logged.max_ms))
        })
        .done()
}

fn memory(memory: &Memory) -> Vec<String> {
    let all: Vec<_> = memory.lives.iter().collect();
    let title = format!(
        "buffer lives, in steps with both ends included; {} is the end",
        memory.steps.len()
    );
    let mut parts = vec![buffers(title, &all)];

    if let Some(peak) = &memory.peak {
        let holders = all
            .iter()
            .copied()
            .filter(|life| peak.live.contains(life.buffer.id()));
        let title = format!(
            "peak of live array bytes: {} at step {} ({}), held by",
            exact_bytes(peak.bytes),
            peak.step,
            memory.steps[peak.step]
        );
        parts.push(largest(title, holders, |life| {
            life.array_bytes().unwrap_or(0)
        }));
    } else {
        parts.push("peak of live array bytes: unknown, as an extent has no bound".to_owned());
    }

    parts.push(match memory.padding_bytes() {
        0 => "lost to padding: 0 bytes".to_owned(),
        lost => {
            let title = format!(
                "lost to padding: {} over all buffers, in",
                exact_bytes(lost)
            );
            largest(title, all.iter().copied(), LiveRange::padding_bytes)
        }
    });
    parts.push(format!(
        "not modelled\n  {}",
        memory.not_modelled.join("\n  ")
    ));
    parts
}

fn largest<'a>(
    title: String,
    lives: impl Iterator<Item = &'a LiveRange>,
    bytes: impl Fn(&LiveRange) -> u64,
) -> String {
    let mut lives: Vec<_> = lives.filter(|life| bytes(life) > 0).collect();
    lives.sort_by_key(|life| Reverse(bytes(life)));
    let (shown, others) = lives.split_at(lives.len().min(LARGEST));
    let mut text = buffers(title, shown);
    if !others.is_empty() {
        let rest = exact_bytes(others.iter().map(|life| bytes(life)).sum());
        text += &format!("\nThe {} smaller ones have {rest} in all.", others.len());
    }
    text
}

fn buffers(title: String, lives: &[&LiveRange]) -> String {
    let table = Table::of(title, lives)
        .column("buffer", |life| life.buffer.to_string())
        .column("live", |life| format!("{}-{}", life.start, life.end))
        .column("bytes", |life| life.buffer.shape().byte_size())
        .column("padding", |life| {
            Some(life.padding_bytes()).filter(|&bytes| bytes > 0)
        })
        .column("shape", |life| life.shape_text());
    terminal_table(&table.done())
}
