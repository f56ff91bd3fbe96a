//! What `gate` and `compare` concluded about a head against its base.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Key;
use crate::record::Estimate;

/// The verdicts on all cases, and the rules they were reached by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdicts {
    /// What the base is: a revision, a library or a run.
    pub base: String,
    pub head: String,
    pub threshold_percent: f64,
    /// A sentence or two on how the intervals were found.
    pub method: String,
    /// The ratios are those of shares of the limit, and not of the times themselves.
    pub by_share: bool,
    /// Undecided cases fail.
    pub strict: bool,
    /// Only wrong outputs and crashes fail.
    pub report_only: bool,
    pub warnings: Vec<String>,
    pub cases: Vec<Judged>,
}

impl Verdicts {
    /// Whether `case` counts as a regression under these rules.
    pub fn fails(&self, case: &Judged) -> bool {
        match case.verdict {
            Verdict::Wrong | Verdict::Crashed => true,
            Verdict::Declined => !self.report_only,
            Verdict::Slower => !self.report_only && !case.allowed,
            _ => false,
        }
    }

    /// Whether `case` is undecided and these rules do not let that pass.
    pub fn fails_strictly(&self, case: &Judged) -> bool {
        case.verdict == Verdict::Undecided && self.strict && !self.report_only && !case.allowed
    }

    /// How many cases were timed on both sides.
    pub fn compared(&self) -> usize {
        self.cases.iter().filter(|c| c.ratio.is_some()).count()
    }

    pub fn conclusion(&self) -> Conclusion {
        if self.cases.iter().any(|case| self.fails(case)) {
            Conclusion::Failed
        } else if self.compared() == 0 {
            Conclusion::NothingCompared
        } else if self.cases.iter().any(|case| self.fails_strictly(case)) {
            Conclusion::Undecided
        } else {
            Conclusion::Passed
        }
    }
}

/// What all verdicts together come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Passed,
    /// The rules are strict, and a case stayed undecided.
    Undecided,
    NothingCompared,
    Failed,
}

/// The verdict on one measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judged {
    /// The parameters of head's row, or of base's where head has none.
    #[serde(flatten)]
    pub key: Key,
    pub verdict: Verdict,
    /// Head's time over base's: 1.06 is 6% slower.
    pub ratio: Option<Estimate>,
    pub base_ns: Option<f64>,
    pub head_ns: Option<f64>,
    /// The slowdown is intended (`--allow`).
    #[serde(default)]
    pub allowed: bool,
    #[serde(default)]
    pub note: String,
}

/// Ordered from the most alarming to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Head crashed.
    Crashed,
    /// Head's output is wrong.
    Wrong,
    /// Head declines the case.
    Declined,
    Slower,
    Undecided,
    Faster,
    /// Only base declines the case or gets it wrong.
    BaseFailed,
    /// Only the base run has the row.
    Missing,
    /// Only the head run has the row.
    Added,
    /// The harness could not measure the case.
    Skipped,
    Unchanged,
}

impl Verdict {
    /// Judges the interval of head's time over base's.
    pub fn of_ratio(ratio: Estimate, threshold_percent: f64) -> Self {
        let threshold = threshold_percent / 100.0;
        if ratio.low > 1.0 + threshold {
            Self::Slower
        } else if ratio.high < 1.0 - threshold {
            Self::Faster
        } else if ratio.high < 1.0 + threshold {
            Self::Unchanged
        } else {
            Self::Undecided
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Crashed => "crashed",
            Self::Wrong => "wrong",
            Self::Declined => "declined",
            Self::Slower => "slower",
            Self::Undecided => "undecided",
            Self::Faster => "faster",
            Self::BaseFailed => "base-failed",
            Self::Missing => "missing",
            Self::Added => "added",
            Self::Skipped => "skipped",
            Self::Unchanged => "unchanged",
        })
    }
}
