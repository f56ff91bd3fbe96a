//! oneDNN verbose logs, read as a stream.

mod line;
mod moves;
mod round_trips;
mod weights;

use std::collections::HashMap;
use std::hash::BuildHasher;

use anyhow::Result;

use self::line::{Call, Message};
use self::round_trips::RoundTrips;
use self::weights::Weights;
use super::Workload;
use super::format::{Confidence, Format, Source};
use super::tally::{Skipped, Tally};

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
    let mut workload = Workload::new(&source.name, &FORMAT, log.tally);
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
    round_trips: RoundTrips,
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
                if let Some(undone) = self.round_trips.undoes(id) {
                    self.tally.add_round_trip(undone);
                    self.tally.add_round_trip(id);
                }
            }
            Meaning::Skipped(reason) => self.skipped.add_known(number, reason, Some(call.ms)),
            Meaning::Layer(layer) => {
                self.round_trips.layer_ran();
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
                    self.round_trips.add_case(id, &case);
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
