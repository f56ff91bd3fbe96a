//! Chrome's trace format, one event at a time: the objects in its arrays.
//!
//! Each event is parsed by itself, so a trace may be of any length, cut off, or damaged in places.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

/// No profiler writes an event this long, or nests its arrays this deep.
const LONGEST: usize = 16 << 20;
const DEEPEST: usize = 64;

/// The fields that PyTorch, ONNX Runtime and `lb.profile` write, and that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    pub(super) cat: String,
    pub(super) name: String,
    pub(super) pid: Value,
    pub(super) tid: Value,
    /// In microseconds, as is `dur`.
    ts: f64,
    pub(super) dur: f64,
    pub(super) args: Args,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Args {
    /// Shared by a PyTorch operator and the work that it starts on a GPU.
    #[serde(rename = "External id", alias = "external id")]
    pub(super) external_id: i64,
    /// The line that called a Python function.
    #[serde(rename = "CallFrom")]
    pub(super) call_from: String,
    #[serde(rename = "Input type")]
    pub(super) types: Vec<String>,
    #[serde(rename = "Input Dims", alias = "Input dims")]
    pub(super) dims: Value,
    #[serde(rename = "Input Strides")]
    pub(super) strides: Value,
    /// The arguments that are numbers or lists of them, as text.
    #[serde(rename = "Concrete Inputs")]
    pub(super) values: Vec<String>,

    pub(super) op_name: String,
    pub(super) provider: String,
    pub(super) input_type_shape: Value,
    pub(super) output_type_shape: Value,

    pub(super) threads: Option<usize>,
    pub(super) step: usize,
    pub(super) source: String,
    /// A line of oneDNN's log, after its first comma.
    pub(super) message: String,
}

impl Event {
    /// Its start and its end, in nanoseconds.
    pub(super) fn interval(&self) -> (i64, i64) {
        // A time since 1970 has too many digits to be scaled as a float.
        const FARTHEST: f64 = 4e15;
        let ns = |us: f64| {
            let us = us.clamp(0.0, FARTHEST);
            us as i64 * 1000 + (us.fract() * 1000.0).round() as i64
        };
        (ns(self.ts), ns(self.ts) + ns(self.dur))
    }
}

/// Cuts the text of each event out of a stream of lines.
#[derive(Default)]
pub(super) struct Splitter {
    /// The open brackets around the events.
    outer: Vec<u8>,
    /// How many are open within the current event; 0 between events.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    event: Vec<u8>,
    first_line: u64,
}

impl Splitter {
    /// Passes `found` each event that ends in `bytes`, with the line on which it started.
    pub(super) fn feed(
        &mut self,
        line: u64,
        bytes: &[u8],
        mut found: impl FnMut(u64, &str) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                // No string spans lines, so a stray quote spoils only its own.
                b'\n' => (self.is_in_string, self.is_escaped) = (false, false),
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\',
                b'{' | b'[' if self.depth > 0 => self.depth += 1,
                b'{' if self.outer.last() == Some(&b'[') => {
                    (self.depth, self.first_line, start) = (1, line, at);
                }
                b'{' | b'[' => {
                    ensure!(
                        self.outer.len() < DEEPEST,
                        "its brackets nest deeper than a trace's"
                    );
                    self.outer.push(byte);
                }
                b'}' | b']' if self.depth > 1 => self.depth -= 1,
                b'}' | b']' if self.depth == 1 => {
                    self.event.extend_from_slice(&bytes[start..=at]);
                    found(self.first_line, &String::from_utf8_lossy(&self.event))?;
                    self.event.clear();
                    self.depth = 0;
                }
                b'}' | b']' => drop(self.outer.pop()),
                _ => {}
            }
        }
        if self.depth > 0 {
            self.event.extend_from_slice(&bytes[start..]);
        }
        ensure!(
            self.event.len() <= LONGEST,
            "the event that starts on line {} does not end",
            self.first_line
        );
        Ok(())
    }

    pub(super) fn is_cut_off(&self) -> bool {
        !self.outer.is_empty()
    }
}
