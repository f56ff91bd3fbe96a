//! A run as it is stored: everything that reports, comparisons and exports may know.
//!
//! Stored runs open in every later release, so fields are only ever added, with a default.

mod columns;
mod estimate;
mod flag;
mod folder;
mod history;
mod key;
mod load;
mod node_memory;
mod ownership;
mod probe;
mod replay;
mod row;
#[cfg(test)]
pub mod testing;
mod verdict;
mod why;

pub use columns::write_results;
pub use estimate::{CONFIDENCE, Estimate, median, median_estimate};
pub use flag::{Doubt, Flag};
pub use folder::{RunFolder, folder_without_a_run, new_folder};
pub use history::{Commit, History};
pub use key::{Cache, Key, Offsets, Pages};
pub use load::{load, runs_in};
pub use node_memory::{Bandwidth, Latency, NodeMemory, Traffic};
pub use ownership::{replace, write_files};
pub use probe::{Probe, Probes};
pub use replay::{
    Change, CodeLine, Cost, LogPair, LogSide, LoggedTimes, Passes, Recorder, Remedy, Replay,
    ReplayCase, Site, SkippedLine,
};
pub use row::{Evidence, HIGHEST_CREDIBLE_SHARE, Limit, Row, Status, Timing};
pub use verdict::{Conclusion, Judged, Standing, Verdict, Verdicts, allowed_startup_ns};
pub use why::Variant;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cases::Case;

pub(crate) use crate::machine::{Host, Node};

/// The file that makes a folder a run.
const RUN_FILE: &str = "run.json";

/// The version of `run.json` that this release writes. It reads all earlier ones too.
const FORMAT: u32 = 3;

/// One invocation of a command, and all it measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// A run is in the newest format once it has been read.
    pub format: u32,
    /// RFC 3339, in UTC.
    pub started: String,
    /// False if the run was interrupted or crashed.
    pub complete: bool,
    pub host: Host,
    pub settings: Invocation,
    /// Remarks on the run as a whole, such as that the machine has no hardware counters.
    #[serde(default)]
    pub notes: Vec<String>,
    /// What puts all figures in doubt, such as a debug build.
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdicts: Option<Verdicts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_pair: Option<LogPair>,
    /// For `numa`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_memory: Option<NodeMemory>,
    /// For `layouts`: how the user spelt each canonical layout.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub layout_names: BTreeMap<String, String>,
    /// For `why`: the case as given, and then its variants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Variant>,
    /// How the user spelt each canonical case, where that is not the usual way.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub case_names: BTreeMap<String, String>,
    /// Last, so that a row can be appended to the file.
    pub rows: Vec<Row>,
}

impl Run {
    /// A run that starts now.
    pub fn new(host: Host, settings: Invocation) -> Self {
        Self {
            format: FORMAT,
            started: format!("{:.0}", jiff::Timestamp::now()),
            host,
            settings,
            ..Self::default()
        }
    }

    /// A canonical case as readers know it: as the user spelt it, or else by the usual names.
    pub fn case_name(&self, case: &str) -> String {
        let usual = || {
            case.parse()
                .map_or(case.to_owned(), |case: Case| case.unspelled().name())
        };
        self.case_names.get(case).cloned().unwrap_or_else(usual)
    }

    /// Keeps the user's spelling of the case, where it is not the usual one.
    pub fn remember_name(&mut self, case: &Case) {
        let name = case.name();
        if name != case.clone().unspelled().name() {
            self.case_names.entry(case.to_string()).or_insert(name);
        }
    }
}

/// What was asked for. What each row really ran with is in its [`Key`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    /// The subcommand, such as `run` or `numa`; `bench` for `cargo bench`.
    pub kind: String,
    /// The words of a command line that repeats the run, the program's name first.
    pub command: Vec<String>,
    pub label: Option<String>,
    /// Changes whenever the loops behind the limit do.
    pub limit_version: u32,
    /// Seconds per measurement.
    pub time_seconds: f64,
    pub engines: Vec<String>,
    pub threads: Vec<usize>,
    /// `I/N`, if the run is one shard of a suite.
    pub shard: Option<String>,
    /// It is `run` without cases, which adds those that describe the machine.
    pub describes_machine: bool,
    /// The commit of the user's code that was judged. layoutbench's own is in [`Host`].
    pub user_commit: Option<String>,
}

impl Invocation {
    /// The same, with a flag and its value taken out of the command.
    pub fn without_flag(mut self, flag: &str) -> Self {
        let mut is_value = false;
        self.command.retain(|word| {
            let has_flag = word.split('=').next() == Some(flag);
            !std::mem::replace(&mut is_value, word == flag) && !has_flag
        });
        self
    }

    /// The command, quoted for a POSIX shell.
    pub fn command_line(&self) -> String {
        let words = self.command.iter().map(String::as_str);
        let quoter = shlex::Quoter::new().allow_nul(true);
        quoter.join(words).expect("only a NUL could be refused")
    }
}
