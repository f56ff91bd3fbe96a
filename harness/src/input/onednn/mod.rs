//! oneDNN verbose logs, read as a stream.

mod flips;
mod line;
mod moves;
mod weights;

pub(super) use line::find_marker;

use std::collections::HashMap;
use std::hash::BuildHasher;

use anyhow::{Context, Result};

use self::flips::Flips;
use self::line::{Call, Message};
use self::weights::Weights;
use super::detect::Head;
use super::tally::{Skipped, Tally};
use super::text::Lines;
use super::{Format, Workload};

/// Distinct lines whose meaning is remembered. A model has a few hundred for each input size.
const MAX_REMEMBERED: usize = 400_000;

/// What a log says besides its cases.
#[derive(Clone, Debug, Default)]
pub(crate) struct LogSummary {
    pub(crate) threads: Option<usize>,
    /// Of every primitive, layout change or not.
    pub(crate) total_ms: f64,
    /// Passes through the model: the calls of its least repeated layer with weights.
    pub(crate) passes: Option<u64>,
}

pub(super) fn read(name: &str, head: &Head, mut rest: Lines) -> Result<Workload> {
    let mut log = Log::default();
    let mut read_line = |number, bytes: &[u8]| {
        let read = log.read_line(number, bytes);
        read.with_context(|| format!("{name}:{number}"))
    };
    for (number, line) in (head.first_line..).zip(head.bytes.split(|&byte| byte == b'\n')) {
        read_line(number, line)?;
    }
    while let Some(line) = rest.next().with_context(|| format!("cannot read {name}"))? {
        read_line(line.number, line.bytes)?;
    }

    let mut workload = Workload::new(name, Format::Log, log.tally);
    log.summary.passes = log.weights.mark(&mut workload.entries);
    workload.skipped = log.skipped;
    workload.log = Some(log.summary);
    Ok(workload)
}

#[derive(Default)]
struct Log {
    summary: LogSummary,
    tally: Tally,
    skipped: Skipped,
    flips: Flips,
    weights: Weights,
    /// By a hash of [`Call::identity`]: most lines differ from an earlier one only in their times.
    meanings: HashMap<u64, Meaning>,
}

#[derive(Clone, Copy)]
enum Meaning {
    Move(usize),
    /// With the number of its reason.
    Skipped(usize),
    /// A primitive with weights, which dictates its layouts; with its number in [`Weights`].
    Layer(Option<usize>),
    Other,
}

impl Log {
    fn read_line(&mut self, number: u64, bytes: &[u8]) -> Result<()> {
        for text in line::messages(bytes) {
            match line::parse(&text) {
                Message::Call(call) => self.count(number, &call)?,
                Message::Threads(threads) => self.summary.threads = Some(threads),
                Message::CutOff => self.skipped.add(number, "the line is cut off"),
                Message::Other => {}
            }
        }
        Ok(())
    }

    fn count(&mut self, number: u64, call: &Call) -> Result<()> {
        self.summary.total_ms += call.ms;
        let identity = self.meanings.hasher().hash_one(call.identity);
        let meaning = match self.meanings.get(&identity) {
            Some(&known) => known,
            None => {
                if self.meanings.len() == MAX_REMEMBERED {
                    self.meanings.clear();
                }
                let meaning = self.interpret(number, call)?;
                *self.meanings.entry(identity).or_insert(meaning)
            }
        };
        match meaning {
            Meaning::Move(id) => {
                self.tally.add_timed_call(id, call.ms);
                if let Some(undone) = self.flips.undoes(id) {
                    self.tally.add_flip(undone);
                    self.tally.add_flip(id);
                }
            }
            Meaning::Skipped(reason) => self.skipped.add_known(number, reason, Some(call.ms)),
            Meaning::Layer(layer) => {
                self.flips.forget();
                self.weights.count_call(layer);
            }
            Meaning::Other => {}
        }
        Ok(())
    }

    fn interpret(&mut self, number: u64, call: &Call) -> Result<Meaning> {
        Ok(match call.primitive {
            "reorder" | "zero_pad" => match moves::case(call) {
                Ok(case) => {
                    let id = self.tally.id(case.clone(), number)?;
                    self.flips.introduce(id, &case);
                    Meaning::Move(id)
                }
                Err(reason) => Meaning::Skipped(self.skipped.reason_id(&reason.to_string())),
            },
            "convolution" | "deconvolution" | "inner_product" | "matmul" => {
                Meaning::Layer(self.weights.layer(call))
            }
            _ => Meaning::Other,
        })
    }
}
