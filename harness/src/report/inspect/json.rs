//! `inspect --json`. Keys are only ever added.

use layoutbench_layouts::Descriptor;
use layoutbench_layouts::logical::BufferValue;
use serde::Serialize;

use super::plan;
use crate::analysis::replay;
use crate::engines::Setup;
use crate::input::{Entry, LiveRange, Workload};
use crate::record::{Cost, Site, SkippedLine};

#[derive(Serialize)]
struct File<'a> {
    cases: Vec<Case<'a>>,
    skipped: Vec<SkippedLine>,
    peak_live_bytes: Option<u64>,
    format: &'static str,
    /// More than `skipped` holds, if that reached its limit.
    skipped_count: u64,
    skipped_share: Option<f64>,
    logged_total_ms: Option<f64>,
    logged_threads: Option<usize>,
    peak_step: Option<usize>,
    padding_bytes: Option<u64>,
    buffers: Option<Vec<Buffer<'a>>>,
    not_modelled: Option<&'a [&'static str]>,
    passes: Option<u64>,
    setup_ms: Option<f64>,
    pass_ms: Option<f64>,
    pass_layout_ms: Option<f64>,
    sites: Vec<Site>,
    stalled: Option<Cost>,
}

#[derive(Serialize)]
struct Case<'a> {
    case: String,
    calls: Option<u64>,
    logged_ms: Option<f64>,
    line: u64,
    bytes: u64,
    lower_bound: bool,
    left_out: Option<&'static str>,
    assumed: Option<&'static str>,
    pass_calls: Option<u64>,
    pass_ms: Option<f64>,
    #[serde(flatten)]
    detail: Option<Detail<'a>>,
}

#[derive(Serialize)]
struct Detail<'a> {
    src: Layout<'a>,
    dst: Layout<'a>,
    plan: String,
}

#[derive(Serialize)]
struct Layout<'a> {
    dtype: &'static str,
    dims: &'a [usize],
    tag: String,
    padded_dims: &'a [usize],
    strides: &'a [usize],
    bytes: usize,
    padding_bytes: usize,
    has_gaps: bool,
}

#[derive(Serialize)]
struct Buffer<'a> {
    id: usize,
    instruction: &'a str,
    index: &'a [usize],
    shape: String,
    bytes: Option<usize>,
    padding_bytes: u64,
    start: usize,
    end: usize,
    live_at_peak: bool,
}

/// With a `setup`, each case comes with its layouts and its plan.
pub(crate) fn json(workload: &Workload, setup: Option<&Setup>) -> serde_json::Result<String> {
    let memory = workload.memory.as_ref();
    let peak = memory.and_then(|memory| memory.peak.as_ref());
    let passes = workload.passes();
    let at_peak = |life: &LiveRange| peak.is_some_and(|peak| peak.live.contains(life.buffer.id()));
    serde_json::to_string_pretty(&File {
        cases: workload
            .entries
            .iter()
            .map(|entry| case(entry, passes.is_some(), setup))
            .collect(),
        skipped: workload.skipped.lines().collect(),
        peak_live_bytes: peak.map(|peak| peak.bytes),
        format: workload.format,
        skipped_count: workload.skipped.count(),
        skipped_share: workload.skipped_share(),
        logged_total_ms: workload.log.as_ref().map(|log| tidy(log.total_ms)),
        logged_threads: workload.log.as_ref().and_then(|log| log.threads),
        peak_step: peak.map(|peak| peak.step),
        padding_bytes: memory.map(|memory| memory.padding_bytes()),
        buffers: memory.map(|m| {
            m.lives
                .iter()
                .map(|life| buffer(life, at_peak(life)))
                .collect()
        }),
        not_modelled: memory.map(|memory| &memory.not_modelled[..]),
        passes: passes.map(|passes| passes.count),
        setup_ms: passes.map(|passes| tidy(passes.setup_ms)),
        pass_ms: passes.map(|passes| tidy(passes.pass_ms)),
        pass_layout_ms: passes
            .and(workload.log.as_ref())
            .map(|log| tidy(log.layout_ms())),
        sites: replay::sites(workload),
        stalled: workload.log.as_ref().and_then(|log| log.stalled),
    })
}

/// Without the digits that only adding in binary made.
fn tidy(ms: f64) -> f64 {
    (ms * 1e9).round() / 1e9
}

fn case<'a>(entry: &'a Entry, repeats: bool, setup: Option<&Setup>) -> Case<'a> {
    Case {
        case: entry.case.to_string(),
        calls: entry.calls,
        logged_ms: entry.logged.map(|logged| tidy(logged.total_ms)),
        line: entry.line,
        bytes: entry.case.bytes(),
        lower_bound: entry.left_out.is_some(),
        left_out: entry.left_out,
        assumed: entry.assumed,
        pass_calls: repeats.then_some(entry.steady.calls),
        pass_ms: repeats.then(|| tidy(entry.steady.ms)),
        detail: setup.map(|setup| Detail {
            src: layout(&entry.case.src),
            dst: layout(&entry.case.dst),
            plan: plan(&entry.case, setup),
        }),
    }
}

fn layout(layout: &Descriptor) -> Layout<'_> {
    Layout {
        dtype: layout.dtype().name(),
        dims: layout.dims(),
        tag: layout.tag(),
        padded_dims: layout.padded_dims(),
        strides: layout.strides(),
        bytes: layout.byte_size(),
        padding_bytes: layout.padding_bytes(),
        has_gaps: layout.has_gaps(),
    }
}

fn buffer(life: &LiveRange, live_at_peak: bool) -> Buffer<'_> {
    Buffer {
        id: life.buffer.id().0,
        instruction: life.buffer.instruction(),
        index: life.buffer.index(),
        shape: life.shape_text(),
        bytes: life.buffer.shape().byte_size(),
        padding_bytes: life.padding_bytes(),
        start: life.start,
        end: life.end,
        live_at_peak,
    }
}
