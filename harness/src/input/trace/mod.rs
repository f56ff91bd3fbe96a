//! The traces of PyTorch's profiler and of ONNX Runtime's, read as a stream.
//!
//! A trace lists operators, Python's functions and a GPU's work one kind after the other. So each
//! event is cut down to a [`Span`], the spans are sorted by time on disk, and [`Nesting`] then
//! sees what ran within what.

mod events;
mod kinds;
mod nesting;
mod onnx_runtime;
mod sorter;
mod steps;
mod tensor;
mod torch;

pub(super) use onnx_runtime::HOW_TO_RECORD as HOW_TO_PROFILE_ONNX;
pub(super) use torch::HOW_TO_RECORD as HOW_TO_TRACE_PYTORCH;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use self::events::{Event, Splitter};
use self::kinds::Kinds;
use self::nesting::{Call, Nesting};
use self::sorter::Sorter;
use self::steps::Steps;
use super::format::{Confidence, Format, Source};
use super::onednn::Log;
use super::sites::{Origin, Sites, Target};
use super::{LogSummary, PrimitiveKind, Purpose, Workload};
use crate::record::{Cost, Recorder};

const ON_GPU: &str = "on a GPU, or to or from one, so it is not measured";
const COMPILED: &str =
    "Copies within the code that `torch.compile` made are not traced, so their cost is unknown.";

pub(super) static FORMAT: Format = Format {
    name: "profiler's trace",
    recognize: |line, _| {
        let has = |key: &str| memchr::memmem::find(line, key.as_bytes()).is_some();
        let is_json = matches!(line.trim_ascii_start(), [b'{' | b'[' | b'"', ..]);
        (is_json && (has("\"traceEvents\"") || has("\"ph\":") || has("\"ph\" :")))
            .then_some(Confidence::Certain)
    },
    read,
};

/// An event, cut down to numbers.
#[derive(Clone, Copy, Default)]
struct Span {
    /// In nanoseconds.
    start: i64,
    end: i64,
    /// Its place in the file, which orders events of the same times.
    position: i64,
    line: u64,
    kind: usize,
    thread: i64,
    /// The time of the work that it started on a GPU.
    device_ns: Option<i64>,
}

impl Span {
    /// They sort by their start, and then the longer first.
    fn pack(self) -> [i64; 7] {
        let (line, kind) = (self.line as i64, self.kind as i64);
        let device_ns = self.device_ns.unwrap_or(-1);
        [
            self.start,
            -self.end,
            self.position,
            line,
            kind,
            self.thread,
            device_ns,
        ]
    }

    fn unpack([start, end, position, line, kind, thread, device_ns]: [i64; 7]) -> Self {
        Self {
            start,
            end: -end,
            position,
            line: line as u64,
            kind: kind as usize,
            thread,
            device_ns: (device_ns >= 0).then_some(device_ns),
        }
    }
}

/// The kind of a GPU's work that does more than move data.
const OTHER_WORK: usize = usize::MAX;

#[derive(Default)]
struct Trace {
    /// `None` until an event shows it.
    recorder: Option<Recorder>,
    lacks_shapes: Option<bool>,
    has_compiled_code: bool,
    threads: Option<usize>,
    kinds: Kinds,
    steps: Steps,
    by_time: Sorter<7>,
    /// PyTorch's moves and a GPU's work, each after the id that links them and whether it is the move.
    by_link: Sorter<9>,
    /// From the first operator's start to the last one's end.
    extent: Option<Range<i64>>,
    last_start: i64,
    count: i64,
    hasher: RandomState,
    /// It keeps the cases. In a trace from `lb.profile` it also reads oneDNN's lines.
    log: Log,
    /// Those lines' moves: what each is, its step, its source and its milliseconds.
    reorders: Vec<(Target, usize, Rc<str>, f64)>,
}

fn read(mut source: Source) -> Result<Workload> {
    let (mut trace, mut splitter) = (Trace::default(), Splitter::default());
    source.stream(|number, bytes| {
        splitter.feed(number, bytes, |line, text| trace.read_event(line, text))
    })?;
    let name = &source.name;
    let recorder = trace.recorder.with_context(|| {
        format!("{name} is a Chrome trace, but holds no operators of PyTorch or of ONNX Runtime")
    })?;
    ensure!(
        trace.lacks_shapes != Some(true),
        "{name} is a PyTorch trace without shapes; record it with them:\n{HOW_TO_TRACE_PYTORCH}"
    );
    let mut workload =
        (trace.finish(name, recorder)).with_context(|| format!("cannot read {name}"))?;
    let cut_off = format!("{name}: the trace is cut off; its complete events are read");
    workload
        .warnings
        .extend(splitter.is_cut_off().then_some(cut_off));
    Ok(workload)
}

impl Trace {
    fn read_event(&mut self, line: u64, text: &str) -> Result<()> {
        let Ok(event) = serde_json::from_str::<Event>(text) else {
            if text.contains("aten::") || text.contains("op_name") {
                self.log.skipped.add(line, "the event is damaged");
                self.log.skipped.has_unknown_time = true;
            }
            return Ok(());
        };
        let ((start, end), Event { name, args, .. }) = (event.interval(), &event);
        self.count += 1;
        let thread = self.hasher.hash_one((&event.pid, &event.tid)) as i64;
        let own = Span {
            start,
            end,
            position: self.count,
            line,
            thread,
            ..Span::default()
        };
        let span = |kind| Span { kind, ..own }.pack();
        let linked = |is_move: bool, kind| {
            let [a, b, c, d, e, f, g] = span(kind);
            [args.external_id, is_move.into(), a, b, c, d, e, f, g]
        };
        match event.cat.as_str() {
            "user_annotation" | "cpu_op" | "Operator" if name.starts_with("ProfilerStep#") => {
                self.recorder.get_or_insert(Recorder::PyTorch);
                self.steps.marked.push(start..end);
            }
            "Session" => {
                self.recorder.get_or_insert(Recorder::OnnxRuntime);
                self.steps
                    .marked
                    .extend((name == "model_run").then_some(start..end));
            }
            "cpu_op" | "Operator" => {
                self.saw_operator(Recorder::PyTorch, start..end);
                self.has_compiled_code |= name.starts_with("Torch-Compiled Region");
                if name.starts_with("aten::") {
                    *self.lacks_shapes.get_or_insert(true) &= args.dims.is_null();
                }
                match self.kinds.torch_operator(&event)? {
                    Some(kind) if self.kinds.moves_data(kind) && args.external_id > 0 => {
                        self.by_link.push(linked(true, kind))?
                    }
                    Some(kind) => self.by_time.push(span(kind))?,
                    None => {}
                }
            }
            "python_function" => {
                if let Some(kind) = self.kinds.python_function(&event)? {
                    self.by_time.push(span(kind))?;
                }
            }
            "kernel" | "gpu_memcpy" | "Memcpy" => {
                self.saw_operator(Recorder::PyTorch, start..end);
                let kind = self.kinds.on_device(name)?.unwrap_or(OTHER_WORK);
                self.by_link.push(linked(false, kind))?;
            }
            // Early versions also log a fence before and after each node.
            "Node" if name.ends_with("_kernel_time") => {
                self.saw_operator(Recorder::OnnxRuntime, start..end);
                let node = name.trim_end_matches("_kernel_time");
                if let Some(kind) = self.kinds.onnx_node(node, args)? {
                    self.by_time.push(span(kind))?;
                }
            }
            "layoutbench" => self.read_own_event(line, &event)?,
            _ => {}
        }
        Ok(())
    }

    fn saw_operator(&mut self, recorder: Recorder, Range { start, end }: Range<i64>) {
        self.recorder.get_or_insert(recorder);
        self.last_start = self.last_start.max(start);
        let extent = self.extent.get_or_insert(start..end);
        *extent = extent.start.min(start)..extent.end.max(end);
    }

    /// What `lb.profile` adds to PyTorch's trace.
    fn read_own_event(
        &mut self,
        line: u64,
        Event {
            name, dur, args, ..
        }: &Event,
    ) -> Result<()> {
        self.recorder = Some(Recorder::Profile);
        if name == "threads" {
            self.threads = args.threads.filter(|&threads| threads > 0);
        } else if name == "pass" {
            self.steps.clocked_ms.push(dur / 1e3);
        } else if let Some((target, ms)) = self.log.read_move(line, &args.message)? {
            self.reorders
                .push((target, args.step, self.kinds.source(&args.source), ms));
        }
        Ok(())
    }

    /// Gives each move the time of the GPU's work that it started. A GPU's copy that no move
    /// started stands by itself.
    fn link_devices(&mut self) -> Result<()> {
        let (mut current, mut device_ns, mut unclaimed) = (0, None, Vec::new());
        std::mem::take(&mut self.by_link).drain(|[id, is_move, rest @ ..]| {
            if id != current || id <= 0 {
                unclaimed
                    .drain(..)
                    .try_for_each(|span| self.by_time.push(span))?;
                (current, device_ns) = (id, None);
            }
            let mut span = Span::unpack(rest);
            if is_move == 1 {
                unclaimed.clear();
                span.device_ns = device_ns.take();
                self.by_time.push(span.pack())?;
            } else {
                device_ns = Some((span.end - span.start).saturating_add(device_ns.unwrap_or(0)));
                unclaimed.extend((span.kind != OTHER_WORK).then_some(rest));
            }
            Ok(())
        })?;
        Ok((unclaimed.into_iter()).try_for_each(|span| self.by_time.push(span))?)
    }

    fn finish(mut self, name: &str, recorder: Recorder) -> Result<Workload> {
        self.link_devices()?;
        // `lb.profile` marks only whole passes, even if no operator ran in them.
        self.steps.settle(if recorder == Recorder::Profile {
            i64::MAX
        } else {
            self.last_start
        });
        let mut sites = Sites::default();
        for (target, step, source, ms) in self.reorders {
            sites.add(
                target,
                Origin::onednn(Some(source)),
                ms,
                self.steps.of(step),
            );
        }
        let mut own = Cost::default();
        let mut count_all = |calls: Vec<Call>| {
            calls.into_iter().try_for_each(|call| {
                own += count(call, &self.steps, &mut self.log, &mut sites)?;
                anyhow::Ok(())
            })
        };
        let mut nesting = Nesting::new(&self.kinds.all, recorder == Recorder::Profile);
        self.by_time
            .drain(|span| count_all(nesting.start(Span::unpack(span))))?;
        count_all(nesting.finish())?;

        let (passes, pass_stalls) = self.steps.passes().unzip();
        let (sites, move_stalls) = sites.finish();
        let (mut workload, onednn) = self.log.into_workload(name, &FORMAT);
        workload.format = match recorder {
            Recorder::OnnxRuntime => "ONNX Runtime profile",
            _ => "PyTorch trace",
        };
        let all = self.extent.iter().chain(&self.steps.marked);
        let all = all
            .cloned()
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let total_ms = all.map_or(0.0, |ns| (ns.end - ns.start) as f64 / 1e6);
        let mut log = LogSummary {
            recorder,
            threads: self.threads,
            total_ms,
            whole_ms: passes.map_or(total_ms, |passes| passes.pass_ms),
            passes,
            stalled: move_stalls
                .if_notable()
                .or(pass_stalls.and_then(|stalls| stalls.if_notable())),
            sites,
            ..LogSummary::default()
        };
        log.kinds = parts(&log, own, onednn.move_cost());
        workload.set_log(log);
        workload.note = self.has_compiled_code.then(|| COMPILED.to_owned());
        Ok(workload)
    }
}

/// Counts a call under its cases, which share its time by their bytes, and gives their cost.
fn count(call: Call, steps: &Steps, log: &mut Log, sites: &mut Sites) -> Result<Cost> {
    let (span, mut origin) = (call.span, call.origin);
    let (ms, when) = (call.ns as f64 / 1e6, steps.at(span.start));
    let moves = match call.moves {
        Ok(moves) => moves,
        Err(reason) => {
            let reason = log.skipped.reason_id(&reason);
            log.skipped.add_known(span.line, reason, Some(ms));
            sites.add(Target::Skipped(reason), origin, ms, when);
            return Ok(Cost { calls: 1, ms });
        }
    };
    let (calls, bytes) = (
        moves.len() as u64,
        moves
            .iter()
            .map(|found| found.case.bytes() as f64)
            .sum::<f64>(),
    );
    for found in moves {
        let ms = ms * (found.case.bytes() as f64 / bytes);
        let id = log.tally.id(found, span.line)?;
        log.tally.add_timed_call(id, ms);
        sites.add(Target::Case(id), origin.clone(), ms, when);
        origin.purpose = Purpose::Other;
    }
    Ok(Cost { calls, ms })
}

/// The trace's time in parts. `own` and `onednn` are the costs of all moves, set-up included.
fn parts(log: &LogSummary, own: Cost, onednn: Cost) -> Vec<PrimitiveKind> {
    let mut steady = [Cost::default(); 2];
    for site in &log.sites {
        steady[usize::from(site.origin.purpose == Purpose::OneDnn)] += site.cost;
    }
    let rest = |all: f64, [a, b]: [Cost; 2]| Cost {
        calls: 0,
        ms: (all - a.ms - b.ms).max(0.0),
    };
    let parts = [
        (PrimitiveKind::OWN_COPIES, own, steady[0]),
        ("oneDNN's reorders", onednn, steady[1]),
        (
            "everything else",
            rest(log.total_ms, [own, onednn]),
            rest(log.whole_ms, steady),
        ),
    ];
    let kind = |(name, total, steady): (&str, _, _)| PrimitiveKind {
        name: name.to_owned(),
        total,
        steady,
    };
    parts.map(kind).into()
}
