//! Follows the events of each thread in the order of time, to count each move once and to say
//! which line and which operator caused it.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use layoutbench_layouts::DType;

use super::kinds::{Kind, Operator};
use super::tensor::PADDING;
use super::torch::{self, IndexShape};
use super::{ON_GPU, Span, onnx_runtime};
use crate::cases::Case;
use crate::input::Purpose;
use crate::input::sites::Origin;
use crate::input::tally::Move;

/// Python's own limit on recursion is lower.
const DEEPEST: usize = 2048;
/// Times are rounded, so an event may seem to end this much after the one that it is in.
const ROUNDING_NS: i64 = 1000;
/// Within an operator that moves data, these make a temporary: a move of its own.
const TEMPORARIES: [&str; 5] = ["contiguous", "clone", "to", "_to_copy", "reshape"];
/// These always move data, through other operators.
const WRAPPERS: [&str; 4] = ["roll", "stack", "constant_pad_nd", "repeat"];
/// Copies that a program asks for by name, and so could make in another way.
const EXPLICIT: [&str; 7] = [
    "copy_",
    "contiguous",
    "clone",
    "to",
    "type_as",
    "reshape",
    "flatten",
];

/// One call of an operator that only moves data.
pub(super) struct Call {
    pub(super) span: Span,
    /// Without the time of the moves within it.
    pub(super) ns: i64,
    /// Its purpose is that of the first move.
    pub(super) origin: Origin,
    pub(super) moves: Result<Vec<Move>, String>,
}

pub(super) struct Nesting<'a> {
    kinds: &'a [Kind],
    /// Whether oneDNN's own lines are at hand for the operators that it carries out.
    has_onednn_log: bool,
    threads: HashMap<i64, Thread<'a>>,
}

#[derive(Default)]
struct Thread<'a> {
    /// The outermost first.
    open: Vec<Open<'a>>,
    line: Option<Rc<str>>,
    /// The best guess at a type that the trace leaves out: the latest, preferring floats to indices.
    dtype: Option<DType>,
}

/// An event that has started and not ended.
#[derive(Default)]
struct Open<'a> {
    span: Span,
    operator: Option<&'a Operator>,
    source: Option<Rc<str>>,
    /// The type of its tensors, if it or a copy within it shows that.
    dtype: Option<DType>,
    /// The time of the moves within it that were counted by themselves.
    counted_ns: i64,
    /// The time that a pad took to fill its result.
    fill_ns: i64,
    holds_move: bool,
    indices: Vec<&'a IndexShape>,
}

impl Open<'_> {
    fn name(&self) -> &str {
        self.operator.map_or("", |operator| &operator.name)
    }
}

impl<'a> Nesting<'a> {
    pub(super) fn new(kinds: &'a [Kind], has_onednn_log: bool) -> Self {
        let threads = HashMap::new();
        Self {
            kinds,
            has_onednn_log,
            threads,
        }
    }

    /// Takes events by their start, the longer first. Gives the calls that had ended by then.
    pub(super) fn start(&mut self, span: Span) -> Vec<Call> {
        let thread = self.threads.entry(span.thread).or_default();
        let mut calls = Vec::new();
        while let Some(Open {
            span: last,
            operator,
            ..
        }) = thread.open.last()
            && (last.end <= span.start
                // Those of ONNX Runtime's nodes that move data hold no others.
                || operator.is_some_and(|operator| operator.source.is_some())
                || last.end < span.end - ROUNDING_NS
                || (last.start, last.end, last.kind) == (span.start, span.end, span.kind)
                || thread.open.len() == DEEPEST)
        {
            calls.extend(thread.close(self.has_onednn_log));
        }
        let inherited = thread
            .open
            .last()
            .map_or(&thread.line, |outer| &outer.source);
        let (operator, source) = match &self.kinds[span.kind] {
            Kind::Line(line) => {
                thread.line = Some(line.clone());
                // Python code that an operator calls back is further in than that operator's line.
                (thread.open.last_mut().into_iter())
                    .for_each(|outer| outer.source = Some(line.clone()));
                return calls;
            }
            Kind::Function(line) => (None, Some(line)),
            Kind::Operator(operator) => (
                Some(&**operator),
                operator.source.as_ref().or(inherited.as_ref()),
            ),
        };
        let (source, dtype) = (
            source.cloned(),
            operator.and_then(|operator| operator.dtype),
        );
        if dtype.is_some_and(DType::is_float) || !thread.dtype.is_some_and(DType::is_float) {
            thread.dtype = dtype.or(thread.dtype);
        }
        thread.open.push(Open {
            span,
            operator,
            source,
            dtype,
            ..Open::default()
        });
        calls
    }

    /// The calls that were still open at the end.
    pub(super) fn finish(self) -> Vec<Call> {
        let mut calls = Vec::new();
        for mut thread in self.threads.into_values() {
            while !thread.open.is_empty() {
                calls.extend(thread.close(self.has_onednn_log));
            }
        }
        calls.sort_by_key(|call| (call.span.start, call.span.line));
        calls
    }
}

impl Thread<'_> {
    /// Ends the innermost event, and gives its call if it is a move of its own.
    fn close(&mut self, has_onednn_log: bool) -> Option<Call> {
        let closed = self.open.pop()?;
        let (operator, name) = (closed.operator?, closed.name());
        let whole_ns = closed.span.end - closed.span.start;
        let mut fill_ns = 0;
        match self.open.last_mut() {
            Some(pad) if pad.name() == "constant_pad_nd" => match name {
                "fill_" => pad.fill_ns = whole_ns,
                "copy_" => fill_ns = pad.fill_ns,
                _ => {}
            },
            Some(index) if index.name() == "index" => index.indices.extend(&operator.index_shape),
            _ => {}
        }
        let is_hollow = WRAPPERS.contains(&name) && !closed.holds_move;
        if !(operator.moves.is_some() || is_hollow)
            || (has_onednn_log && torch::is_onednn_reorder(name))
        {
            return None;
        }
        self.open
            .iter_mut()
            .for_each(|outer| outer.holds_move = true);
        if self.is_part_of_outer_move(&closed, whole_ns) {
            return None;
        }

        let mut moves = self.moves(&closed, operator);
        for found in moves.iter_mut().flatten().filter(|_| fill_ns > 0) {
            found.left_out = Some(PADDING);
        }
        let mut outer = self.open.iter().filter_map(|outer| outer.operator);
        let outermost = outer
            .find(|outer| !outer.name.contains([' ', '/']))
            .unwrap_or(operator);
        Some(Call {
            span: closed.span,
            ns: (closed.span.device_ns).unwrap_or(
                (whole_ns - closed.counted_ns)
                    .max(0)
                    .saturating_add(fill_ns),
            ),
            origin: Origin {
                source: closed.source.clone(),
                operator: outermost.name.clone(),
                purpose: self.purpose(operator, &outermost.name, &moves),
            },
            moves,
        })
    }

    /// Whether the case of a move further out covers this one. If not, its time is taken from that one's.
    fn is_part_of_outer_move(&mut self, closed: &Open, whole_ns: i64) -> bool {
        let is_move = |outer: &Open| {
            outer
                .operator
                .is_some_and(|operator| operator.moves.is_some())
        };
        let Some(at) = self.open.iter().rposition(is_move) else {
            return false;
        };
        let is_temporary =
            (self.open[at + 1..].iter()).any(|outer| TEMPORARIES.contains(&outer.name()));
        let outer = &mut self.open[at];
        let has_case = outer
            .operator
            .is_some_and(|operator| matches!(operator.moves, Some(Ok(_))));
        let is_part = !is_temporary && (has_case || outer.name() == closed.name());
        let counted_ns = if is_part { closed.counted_ns } else { whole_ns };
        outer.counted_ns = outer.counted_ns.saturating_add(counted_ns);
        if is_part {
            outer.dtype = outer.dtype.or(closed.dtype);
            let on_device = outer
                .span
                .device_ns
                .into_iter()
                .chain(closed.span.device_ns);
            outer.span.device_ns = on_device.reduce(i64::saturating_add);
        }
        is_part
    }

    fn moves(&self, closed: &Open, operator: &Operator) -> Result<Vec<Move>, String> {
        let refused = |cause: &dyn std::fmt::Display| format!("{cause} ({})", operator.name);
        if closed.span.device_ns.is_some() {
            return Err(refused(&ON_GPU));
        }
        if let Some((table, shape)) = operator.table.as_ref().zip(closed.indices.first()) {
            let found = torch::index(table, shape, closed.indices.len());
            return Ok(vec![found.map_err(|cause| refused(&cause))?]);
        }
        let hollow = || Err(refused(&"the trace does not show the copies within it"));
        let moves = operator.moves.clone().unwrap_or_else(hollow)?;
        if onnx_runtime::may_be_view(&operator.name)
            && !had_time_to_copy(closed.span, &moves[0].case)
        {
            return Err(refused(
                &"too quick for a copy, so it shared its input's memory",
            ));
        }
        if !torch::joins(&operator.name) {
            return Ok(moves);
        }
        let rolled = self.open.last().filter(|outer| outer.name() == "roll");
        let known = closed.dtype.or(rolled.and_then(|roll| roll.dtype));
        let dtype = known.or(self.dtype).unwrap_or(DType::F32);
        let typed = |mut found: Move| {
            let Case { src, dst, .. } = &found.case;
            found.case = Case::reorder(src.with_dtype(dtype)?, dst.with_dtype(dtype)?)?;
            Ok(found.assuming_if(known.is_none(), "the type"))
        };
        (moves.into_iter().map(typed).collect::<Result<_>>()).map_err(|cause| refused(&cause))
    }

    fn purpose(
        &self,
        operator: &Operator,
        outermost: &str,
        moves: &Result<Vec<Move>, String>,
    ) -> Purpose {
        let Ok([Move { case, .. }, ..]) = moves.as_deref() else {
            return Purpose::Other;
        };
        // Batch, key heads, repeats, tokens, features.
        let repeats_heads = matches!(
            (case.src.dims(), case.src.strides()),
            ([_, _, (2..), (2..), (16..)], [_, _, 0, (1..), 1])
        );
        let is_in_clone = self
            .open
            .last()
            .is_some_and(|outer| outer.name() == "clone");
        match (&*operator.name, outermost) {
            ("copy_", "pad" | "constant_pad_nd") if is_in_clone => Purpose::EmptyPad,
            ("copy_", "reshape" | "repeat_interleave") if repeats_heads => Purpose::RepeatedHeads,
            ("copy_", _) if EXPLICIT.contains(&outermost) => Purpose::Explicit,
            ("cat", "cat" | "concat" | "concatenate") | ("Pad", _) => {
                operator.purpose.unwrap_or_default()
            }
            _ => Purpose::Other,
        }
    }
}

/// A node that copies nothing still takes some microseconds, and no copy moves 500 GB/s.
fn had_time_to_copy(span: Span, case: &Case) -> bool {
    span.end - span.start >= (case.bytes() / 500).max(15_000) as i64
}
