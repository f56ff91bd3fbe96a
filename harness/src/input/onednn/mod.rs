//! oneDNN verbose logs, read as a stream.

mod line;
mod moves;
mod passes;
mod round_trips;
mod weights;
mod wrapped;

pub(crate) use moves::is_onednn_fallback;
pub(crate) use passes::{SLOW, Steady};

use std::collections::HashMap;
use std::hash::BuildHasher;

use anyhow::Result;

use self::line::{Call, Message};
use self::passes::Sequence;
use self::round_trips::RoundTrips;
use self::weights::Weights;
use self::wrapped::Wrapped;
use super::Workload;
use super::format::{Confidence, Format, Source};
use super::skipped::Skipped;
use super::tally::Tally;
use crate::record::{Cost, Passes};

/// Distinct lines whose meaning is remembered. A model has a few hundred for each input size.
const MAX_REMEMBERED: usize = 400_000;
/// oneDNN has about twenty kinds of primitive; more come only from damage.
const MAX_KINDS: usize = 64;

/// What a log says besides its cases.
#[derive(Clone, Debug, Default)]
pub(crate) struct LogSummary {
    pub(crate) threads: Option<usize>,
    /// The instruction set, in oneDNN's words.
    pub(crate) isa: Option<String>,
    /// Of every primitive, layout change or not.
    pub(crate) total_ms: f64,
    /// `None` if the log does not repeat.
    pub(crate) passes: Option<Passes>,
    pub(crate) kinds: Vec<PrimitiveKind>,
}

/// All the primitives of one name, such as `convolution`.
#[derive(Clone, Debug, Default)]
pub(crate) struct PrimitiveKind {
    pub(crate) name: String,
    pub(crate) total: Cost,
    pub(crate) steady: Cost,
}

impl LogSummary {
    /// Whether anything ran but layout changes. If not, the model was only loaded.
    pub(crate) fn has_layers(&self) -> bool {
        self.kinds.iter().any(|kind| !line::is_move(&kind.name))
    }

    /// What layout changes take, skipped ones included: of a steady pass, or else of the log.
    pub(crate) fn layout_ms(&self) -> f64 {
        let moves = self.kinds.iter().filter(|kind| line::is_move(&kind.name));
        moves.fold(0.0, |ms, kind| {
            ms + self.passes.map_or(kind.total, |_| kind.steady).ms
        })
    }
}

pub(super) static FORMAT: Format = Format {
    name: "oneDNN verbose log",
    // `# onednn_verbose,...` is a comment in a list, but `#12 0.5 onednn_verbose,...` is a log.
    recognize: |line, _| match line[..line::find_marker(line)?].contains(&b'#') {
        true => Some(Confidence::Possible),
        false => Some(Confidence::Certain),
    },
    read,
};

fn read(mut source: Source) -> Result<Workload> {
    let mut log = Log::default();
    source.stream(|number, line| log.read_line(number, line))?;
    log.finish_wrapped()?;

    let mut workload = Workload::new(&source.name, &FORMAT, log.tally);
    for entry in &mut workload.entries {
        entry.packs_weights = log.weights.are_packed_by(&entry.case);
    }
    if let Some((passes, parts)) = log.sequence.split().filter(|_| log.summary.has_layers()) {
        log.summary.passes = Some(passes);
        for primitive in log.primitives.values() {
            let Some(part) = primitive.id.map(|id| parts[id]) else {
                continue;
            };
            log.summary.kinds[primitive.kind].steady += part.cost;
            if let Role::Move(case) = primitive.role {
                let steady = &mut workload.entries[case].steady;
                steady.cost += part.cost;
                steady.slow_ms += part.slow_ms;
            }
        }
    }
    workload.skipped = log.skipped;
    workload.log = Some(log.summary);
    Ok(workload)
}

#[derive(Default)]
struct Log {
    summary: LogSummary,
    tally: Tally,
    skipped: Skipped,
    round_trips: RoundTrips,
    weights: Weights,
    sequence: Sequence,
    /// By a hash of [`Call::identity`]: most lines differ from an earlier one only in their times.
    primitives: HashMap<u64, Primitive>,
    /// A message that may go on in the next line.
    wrapped: Option<Wrapped>,
    /// The width at which lines have been wrapped.
    width: Option<usize>,
}

#[derive(Clone, Copy)]
struct Primitive {
    role: Role,
    /// Its place in [`LogSummary::kinds`].
    kind: usize,
    /// Its number in the [`Sequence`].
    id: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// With the number of its case.
    Move(usize),
    /// With the number of its reason.
    Skipped(usize),
    /// A primitive with weights, which dictates its layouts.
    Layer,
    Other,
}

impl Log {
    fn read_line(&mut self, number: u64, bytes: &[u8]) -> Result<()> {
        if (self.wrapped.as_mut()).is_some_and(|wrapped| wrapped.extend(bytes)) {
            return Ok(());
        }
        let width = bytes.trim_ascii_end().len();
        self.finish_wrapped()?;
        for text in line::messages(bytes) {
            self.finish_wrapped()?;
            let message = line::parse(&text);
            if matches!(message, Message::CutOff { .. }) || Some(width) == self.width {
                self.wrapped = Some(Wrapped::new(number, &text, width));
            } else {
                self.read_message(number, message)?;
            }
        }
        Ok(())
    }

    fn finish_wrapped(&mut self) -> Result<()> {
        let Some(wrapped) = self.wrapped.take() else {
            return Ok(());
        };
        let message = wrapped.message();
        if matches!(message, Message::Call(_)) {
            self.width = wrapped.width().or(self.width);
        }
        self.read_message(wrapped.first_line, message)
    }

    fn read_message(&mut self, number: u64, message: Message) -> Result<()> {
        let mut skip = |reason, may_be_move: bool| {
            self.skipped.add(number, reason);
            self.skipped.has_unknown_time |= may_be_move;
        };
        match message {
            Message::Call(call) => self.count(number, &call)?,
            Message::Threads(threads) => self.summary.threads = Some(threads),
            Message::Isa(isa) => self.summary.isa = Some(format!("{isa:.200}")),
            Message::CutOff { may_be_move } => skip("the line is cut off", may_be_move),
            Message::Damaged { may_be_move } => {
                skip(
                    "the line is damaged: other output ran into its time",
                    may_be_move,
                );
            }
            Message::Other => {}
        }
        Ok(())
    }

    fn count(&mut self, number: u64, call: &Call) -> Result<()> {
        let identity = self.primitives.hasher().hash_one(call.identity);
        let primitive = match self.primitives.get(&identity) {
            Some(&known) => known,
            None => {
                if self.primitives.len() == MAX_REMEMBERED {
                    self.primitives.clear();
                }
                let role = self.role(number, call)?;
                let kind = self.kind(call.primitive);
                let id = self.sequence.add_primitive(role == Role::Layer);
                *self
                    .primitives
                    .entry(identity)
                    .or_insert(Primitive { role, kind, id })
            }
        };
        self.summary.total_ms += call.ms;
        self.summary.kinds[primitive.kind].total += Cost {
            calls: 1,
            ms: call.ms,
        };
        if let Some(id) = primitive.id {
            self.sequence.add_call(id, call.ms);
        }
        match primitive.role {
            Role::Move(id) => {
                self.tally.add_timed_call(id, call.ms);
                if let Some(undone) = self.round_trips.undoes(id) {
                    self.tally.entry(undone).round_trips += 1;
                    self.tally.entry(id).round_trips += 1;
                }
            }
            Role::Skipped(reason) => self.skipped.add_known(number, reason, Some(call.ms)),
            Role::Layer => self.round_trips.layer_ran(),
            Role::Other => {}
        }
        Ok(())
    }

    fn role(&mut self, number: u64, call: &Call) -> Result<Role> {
        Ok(match call.primitive {
            name if line::is_move(name) => match moves::read(call) {
                Ok(found) => {
                    let id = self.tally.id(found, number)?;
                    let entry = self.tally.entry(id);
                    entry.was_tuned |= !is_onednn_fallback(&entry.case, call.implementation);
                    self.round_trips.add_case(id, &entry.case);
                    Role::Move(id)
                }
                Err(reason) => Role::Skipped(self.skipped.reason_id(&reason.to_string())),
            },
            "convolution" | "deconvolution" | "inner_product" | "matmul" => {
                self.weights.add_layer(call);
                Role::Layer
            }
            _ => Role::Other,
        })
    }

    fn kind(&mut self, name: &str) -> usize {
        let kinds = &mut self.summary.kinds;
        let is_kept = line::is_move(name) || (kinds.len() < MAX_KINDS && name.len() <= 40);
        let name = if is_kept { name } else { "other" };
        let known = kinds.iter().position(|kind| kind.name == name);
        known.unwrap_or_else(|| {
            kinds.push(PrimitiveKind {
                name: name.to_owned(),
                ..PrimitiveKind::default()
            });
            kinds.len() - 1
        })
    }
}
