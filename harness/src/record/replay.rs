//! What a model's log or trace says about the cases that `replay` measured, and what could be saved.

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
    pub recorder: Recorder,
    /// What `layout_ms` is a part of.
    pub whole_ms: Option<f64>,
    /// The moves that make up `layout_ms`, the costliest first. Early runs have none.
    pub sites: Vec<Site>,
    /// Calls that took far longer than usual, and by how much, if that is enough to matter.
    pub stalled: Option<Cost>,
}

/// What timed the model, and so what its file shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recorder {
    /// oneDNN's primitives, and nothing of the framework around them.
    #[default]
    OneDnn,
    /// The whole pass and PyTorch's own copies, but not oneDNN's reorders.
    PyTorch,
    OnnxRuntime,
    /// `lb.profile`: PyTorch's copies, oneDNN's reorders, and a pass timed without the profiler.
    Profile,
}

impl Recorder {
    pub fn is_pytorch(self) -> bool {
        matches!(self, Self::PyTorch | Self::Profile)
    }
}

/// The calls of one move from one place, in a steady pass or else in the whole file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// `None` if no case expresses it.
    pub case: Option<String>,
    /// Why that is.
    pub reason: Option<String>,
    /// A line of Python as `FILE:LINE`, or the name of a node.
    pub source: Option<String>,
    pub operator: String,
    /// Its calls, and their number times their median.
    pub cost: Cost,
}

impl Site {
    /// What a report lists it under: its source, or else what it does.
    pub fn place(&self) -> &str {
        let place = [&self.source, &self.case, &self.reason]
            .into_iter()
            .flatten()
            .next();
        place.map_or("", String::as_str)
    }
}

/// A file, split into set-up and passes through the model. Times are of everything in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Passes {
    pub count: u64,
    /// The passes that `pass_ms` rests on.
    pub timed: u64,
    /// What runs outside the passes, and the first pass's excess.
    pub setup_ms: f64,
    /// A steady pass, by the medians of those after the first.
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

impl Cost {
    pub fn of(calls: u64, ms_each: f64) -> Self {
        let ms = calls as f64 * ms_each;
        Self { calls, ms }
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut total = Self::default();
        costs.for_each(|cost| total += cost);
        total
    }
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
    /// What the file does not say, and the case takes for granted.
    pub assumed: Option<String>,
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
    /// An imperative, such as `Pack weights once`.
    pub title: String,
    /// What the saving is made of, and which cases it concerns.
    pub detail: String,
    /// Over the whole file. For a log, no more than it spent on those cases.
    pub saved_ms: f64,
    /// In a steady pass, if there is one.
    pub saved_pass_ms: Option<f64>,
    /// `logged`, `measured` or `upper bound`.
    pub evidence: String,
    pub lines: Vec<CodeLine>,
    /// The [places](Site::place) that it helps, the one that gains most first.
    pub places: Vec<String>,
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
    pub recorder: Recorder,
    pub stalled: Option<Cost>,
}

/// What one thing costs in each of two logs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub name: String,
    pub costs: [Cost; 2],
}
