//! oneDNN verbose logs, read as a stream.

mod line;
mod moves;
mod passes;
mod round_trips;
mod weights;
mod wrapped;

pub(crate) use moves::is_onednn_fallback;

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;

use anyhow::Result;

use self::line::{Call, Message};
use self::passes::Sequence;
use self::round_trips::RoundTrips;
use self::weights::Weights;
use self::wrapped::Wrapped;
use super::Workload;
use super::format::{Confidence, Format, Source};
use super::sites::{LogSummary, Origin, PrimitiveKind, Site, Target};
use super::skipped::Skipped;
use super::tally::{Stalls, Tally};
use crate::record::Cost;

/// Distinct lines whose meaning is remembered. A model has a few hundred for each input size.
const MAX_REMEMBERED: usize = 400_000;
/// oneDNN has about twenty kinds of primitive; more come only from damage.
const MAX_KINDS: usize = 64;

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

    let (mut workload, calls) = log.into_workload(&source.name, &FORMAT);
    workload.set_log(calls.summary(&workload));
    Ok(workload)
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) tally: Tally,
    pub(super) skipped: Skipped,
    calls: Calls,
    round_trips: RoundTrips,
    weights: Weights,
    /// A message that may go on in the next line.
    wrapped: Option<Wrapped>,
    /// The width at which lines have been wrapped.
    width: Option<usize>,
}

/// Every primitive that ran, move or not.
#[derive(Default)]
pub(super) struct Calls {
    summary: LogSummary,
    sequence: Sequence,
    /// By a hash of [`Call::identity`]: most lines differ from an earlier one only in their times.
    primitives: HashMap<u64, Primitive>,
}

impl Calls {
    pub(super) fn move_cost(&self) -> Cost {
        let kinds = self.summary.kinds.iter();
        let moves = kinds.filter(|kind| line::is_move(&kind.name));
        moves.map(|kind| kind.total).sum()
    }

    fn summary(self, workload: &Workload) -> LogSummary {
        let mut log = self.summary;
        log.is_all_set_up = log.kinds.iter().all(|kind| line::is_move(&kind.name));
        let mut costs = BTreeMap::<_, Cost>::new();
        let (mut of_moves, mut of_all) = (Stalls::default(), Stalls::default());
        if let Some((passes, parts)) = self.sequence.split().filter(|_| !log.is_all_set_up) {
            (log.passes, log.whole_ms) = (Some(passes), passes.pass_ms);
            let followed = self
                .primitives
                .values()
                .filter_map(|it| Some((it, parts[it.id?])));
            for (primitive, part) in followed.filter(|(_, part)| part.cost.calls > 0) {
                log.kinds[primitive.kind].steady += part.cost;
                of_all += part.stalls;
                if let Role::Move(target) = primitive.role {
                    *costs.entry(target).or_default() += part.cost;
                    of_moves += part.stalls;
                }
            }
        } else {
            log.whole_ms = log.total_ms - workload.logged_ms();
            for (id, entry) in workload.entries.iter().enumerate() {
                let (calls, each) = (entry.calls.unwrap_or(0), entry.samples.typical());
                costs.insert(Target::Case(id), Cost::of(calls, each));
                log.whole_ms += each * calls as f64;
                of_moves += entry.samples.stalls(each);
            }
            for (id, reason) in workload.skipped.reasons.iter().enumerate() {
                let cost = reason.logged_ms.map(|ms| Cost {
                    calls: reason.count,
                    ms,
                });
                costs.extend(cost.map(|cost| (Target::Skipped(id), cost)));
            }
        }
        let origin = Origin::onednn(None);
        let site = |(target, cost)| Site {
            target,
            origin: origin.clone(),
            cost,
        };
        log.sites = costs.into_iter().map(site).collect();
        log.stalled = of_moves.if_notable().or(of_all.if_notable());
        log
    }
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
    Move(Target),
    /// A primitive with weights, which dictates its layouts.
    Layer,
    Other,
}

impl Log {
    /// Reads one whole message, from after its first comma. Gives its move and its time, if any.
    pub(super) fn read_move(
        &mut self,
        number: u64,
        message: &str,
    ) -> Result<Option<(Target, f64)>> {
        let text = format!("onednn_verbose,{message}");
        match line::parse(&text) {
            Message::Call(call) => Ok(match self.count(number, &call)? {
                Role::Move(target) => Some((target, call.ms)),
                _ => None,
            }),
            other => self.read_message(number, other).map(|()| None),
        }
    }

    pub(super) fn into_workload(self, name: &str, format: &Format) -> (Workload, Calls) {
        let mut workload = Workload::new(name, format, self.tally);
        for entry in &mut workload.entries {
            entry.packs_weights = self.weights.are_packed_by(&entry.case);
        }
        workload.skipped = self.skipped;
        (workload, self.calls)
    }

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
            Message::Call(call) => self.count(number, &call).map(drop)?,
            Message::Threads(threads) => self.calls.summary.threads = Some(threads),
            Message::Isa(isa) => self.calls.summary.isa = Some(format!("{isa:.200}")),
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

    fn count(&mut self, number: u64, call: &Call) -> Result<Role> {
        let identity = self.calls.primitives.hasher().hash_one(call.identity);
        let primitive = match self.calls.primitives.get(&identity) {
            Some(&known) => known,
            None => {
                if self.calls.primitives.len() == MAX_REMEMBERED {
                    self.calls.primitives.clear();
                }
                let role = self.role(number, call)?;
                let kind = self.kind(call.primitive);
                let id = self.calls.sequence.add_primitive(role == Role::Layer);
                *self
                    .calls
                    .primitives
                    .entry(identity)
                    .or_insert(Primitive { role, kind, id })
            }
        };
        self.calls.summary.total_ms += call.ms;
        self.calls.summary.kinds[primitive.kind].total += Cost::of(1, call.ms);
        if let Some(id) = primitive.id {
            self.calls.sequence.add_call(id, call.ms);
        }
        match primitive.role {
            Role::Move(Target::Case(id)) => {
                self.tally.add_timed_call(id, call.ms);
                if let Some(undone) = self.round_trips.undoes(id) {
                    self.tally.entry(undone).round_trips += 1;
                    self.tally.entry(id).round_trips += 1;
                }
            }
            Role::Move(Target::Skipped(reason)) => {
                self.skipped.add_known(number, reason, Some(call.ms))
            }
            Role::Layer => self.round_trips.layer_ran(),
            Role::Other => {}
        }
        Ok(primitive.role)
    }

    fn role(&mut self, number: u64, call: &Call) -> Result<Role> {
        Ok(match call.primitive {
            name if line::is_move(name) => match moves::read(call) {
                Ok(found) => {
                    let id = self.tally.id(found, number)?;
                    let entry = self.tally.entry(id);
                    entry.was_tuned |= !is_onednn_fallback(&entry.case, call.implementation);
                    self.round_trips.add_case(id, &entry.case);
                    Role::Move(Target::Case(id))
                }
                Err(reason) => {
                    Role::Move(Target::Skipped(self.skipped.reason_id(&reason.to_string())))
                }
            },
            "convolution" | "deconvolution" | "inner_product" | "matmul" => {
                self.weights.add_layer(call);
                Role::Layer
            }
            _ => Role::Other,
        })
    }

    fn kind(&mut self, name: &str) -> usize {
        let kinds = &mut self.calls.summary.kinds;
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
