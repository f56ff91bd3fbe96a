//! What a model's log says about the cases that `replay` measured, and what could be saved.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// The logged side of a replay. Measured times are the run's rows, matched by case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replay {
    pub file: String,
    /// The thread count that the log names.
    pub logged_threads: Option<usize>,
    /// The logged time of everything in the file, layout changes or not.
    pub logged_total_ms: Option<f64>,
    /// The fraction of the layout changes' logged time that is in skipped lines.
    pub skipped_share: Option<f64>,
    /// The costliest first.
    pub cases: Vec<ReplayCase>,
    pub skipped: Vec<SkippedLine>,
    /// The firmest evidence first.
    pub remedies: Vec<Remedy>,
    /// `None` unless the file is a log that repeats.
    pub passes: Option<Passes>,
    /// The logged time of layout changes, skipped ones included: in a steady pass, or else in all.
    pub layout_ms: Option<f64>,
    /// The logged time of the file's cases, those that a filter or a shard left out included.
    pub logged_cases_ms: Option<f64>,
    /// Whether a skipped line's time cannot be read, which makes `skipped_share` unknown.
    pub has_unknown_time: bool,
    /// Sentences on where this machine is unlike the log's, and on what was not measured.
    pub caveats: Vec<String>,
}

/// A log, split into set-up and passes through the model. Times are of every primitive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Passes {
    pub count: u64,
    /// What runs outside the passes, and the first pass's excess.
    pub setup_ms: f64,
    /// A steady pass: the median of those after the first.
    pub pass_ms: f64,
    /// The 95% interval of that median; with under six passes, their range.
    pub low_ms: f64,
    pub high_ms: f64,
}

/// Calls, and the time of them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    pub calls: u64,
    pub ms: f64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.ms += other.ms;
    }
}

/// One distinct layout change of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayCase {
    pub case: String,
    pub calls: u64,
    pub logged: Option<LoggedTimes>,
    /// Its logged part in a steady pass, if there is one.
    pub steady: Option<Cost>,
    /// Work that the file's lines do besides, which makes the measured time a lower bound.
    pub left_out: Option<String>,
}

impl ReplayCase {
    /// Its calls in a steady pass, or else in the whole file.
    pub fn counted_calls(&self) -> u64 {
        self.steady.map_or(self.calls, |steady| steady.calls)
    }
}

/// Times from the log, which may come from another machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoggedTimes {
    pub min_ms: f64,
    pub median_ms: f64,
    pub max_ms: f64,
    /// Over all calls.
    pub total_ms: f64,
}

/// A line that moves data, but in no way that a case expresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SkippedLine {
    pub line: u64,
    pub reason: String,
}

/// One change to the model or its runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remedy {
    /// An imperative, such as `Reuse the destination`.
    pub title: String,
    /// What the saving is made of, and which cases it concerns.
    pub detail: String,
    /// Over the whole file. For a log, no more than it spent on those cases.
    pub saved_ms: f64,
    /// In a steady pass, if there is one.
    pub saved_pass_ms: Option<f64>,
    /// `logged`, `measured`, `inferred` or `upper bound`.
    pub evidence: String,
    pub lines: Vec<CodeLine>,
}

/// What to type, and in what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeLine {
    pub tool: String,
    pub code: String,
}

/// Two logs of one model. Costs are those of a steady pass if both repeat, and else of all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogPair {
    pub sides: [LogSide; 2],
    /// By kind of primitive, the largest change first.
    pub kinds: Vec<Change>,
    /// By canonical case, likewise.
    pub cases: Vec<Change>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogSide {
    pub file: String,
    pub threads: Option<usize>,
    pub isa: Option<String>,
    pub total_ms: f64,
    pub passes: Option<Passes>,
}

/// What one thing costs in each of two logs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub name: String,
    pub costs: [Cost; 2],
}
