//! What `gate`, `compare` and `history` concluded about a head against its base.
//!
//! [`Verdict::of_ratio`] is the one rule for faster and slower, [`Judged::of_rows`] the one table of
//! verdicts, and [`Verdicts::standing`] the one rule for passing. The exit status, the summary, JUnit
//! and the page only put them into words.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Estimate, Key, Row, Status};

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
    /// Cases without evidence fail.
    pub strict: bool,
    /// Only wrong outputs and crashes fail.
    pub report_only: bool,
    /// The gate was stopped, or some of its shards are missing.
    pub unfinished: bool,
    pub warnings: Vec<String>,
    pub cases: Vec<Judged>,
}

/// What a case's verdict counts as under the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It was measured, and head is right and no slower.
    Passed,
    /// Base has no time for it, and head no fault, so there is nothing to lose.
    NotApplicable,
    /// It would fail, but `--allow` or `--report-only` accepts that.
    Accepted,
    /// There is no evidence either way.
    Unproven,
    /// The same, and that is refused: by `--strict`, or as the case looks slower or was not set up.
    Refused,
    /// The gate ended before it was done with the case.
    Unfinished,
    Failed,
}

/// What all verdicts together come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Passed,
    /// No case failed, but some are unproven.
    PassedInPart,
    /// The same, and some are refused.
    Undecided,
    NothingCompared,
    Unfinished,
    Failed,
}

impl Verdicts {
    pub fn standing(&self, case: &Judged) -> Standing {
        let is_accepted = self.report_only || case.allowed;
        match case.verdict {
            Verdict::Unchanged | Verdict::Faster => Standing::Passed,
            Verdict::BaseFailed => Standing::NotApplicable,
            Verdict::Skipped | Verdict::Missing | Verdict::Added if case.unsupported => {
                Standing::NotApplicable
            }
            Verdict::Slower if is_accepted => Standing::Accepted,
            Verdict::Declined if self.report_only => Standing::Accepted,
            Verdict::Crashed | Verdict::Wrong | Verdict::Declined | Verdict::Slower => {
                Standing::Failed
            }
            Verdict::NotReached => Standing::Unfinished,
            Verdict::Undecided if self.unfinished => Standing::Unfinished,
            Verdict::Undecided | Verdict::Skipped | Verdict::Missing | Verdict::Added => {
                let limit = 1.0 + self.threshold_percent / 100.0;
                let looks_slower = case.ratio.is_some_and(|ratio| ratio.value > limit);
                let is_refused = self.strict || looks_slower || case.verdict == Verdict::Skipped;
                match is_refused && !is_accepted {
                    true => Standing::Refused,
                    false => Standing::Unproven,
                }
            }
        }
    }

    pub fn conclusion(&self) -> Conclusion {
        let any = |standing| self.count(standing) > 0;
        if any(Standing::Failed) {
            Conclusion::Failed
        } else if self.unfinished || any(Standing::Unfinished) {
            Conclusion::Unfinished
        } else if self.compared() == 0 {
            Conclusion::NothingCompared
        } else if any(Standing::Refused) {
            Conclusion::Undecided
        } else if any(Standing::Unproven) {
            Conclusion::PassedInPart
        } else {
            Conclusion::Passed
        }
    }

    pub fn count(&self, standing: Standing) -> usize {
        let standings = self.cases.iter().map(|case| self.standing(case));
        standings.filter(|&other| other == standing).count()
    }

    /// How many cases have a ratio.
    pub fn compared(&self) -> usize {
        self.cases.iter().filter(|c| c.ratio.is_some()).count()
    }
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
    /// The ratio and the times are those of many calls in a row, and not of the median call.
    #[serde(default)]
    pub by_total_time: bool,
    /// They are those of planning or of a plan's first call. The note says which.
    #[serde(default)]
    pub by_startup: bool,
    /// Each side that has the case declines it.
    #[serde(default)]
    pub unsupported: bool,
    /// The slowdown is intended (`--allow`).
    #[serde(default)]
    pub allowed: bool,
    #[serde(default)]
    pub note: String,
}

impl Judged {
    /// A verdict without times.
    pub fn new(key: Key, verdict: Verdict, note: impl Into<String>) -> Self {
        Self {
            key,
            verdict,
            ratio: None,
            base_ns: None,
            head_ns: None,
            by_total_time: false,
            by_startup: false,
            unsupported: false,
            allowed: false,
            note: note.into(),
        }
    }

    /// The verdict on the rows of one measurement, of which there is at least one. Where both have
    /// a time and head has no fault, `by_times` gives it.
    pub fn of_rows(
        base: Option<&Row>,
        head: Option<&Row>,
        by_times: impl FnOnce(&mut Self, &Row, &Row),
    ) -> Self {
        let rows = || head.into_iter().chain(base);
        let declines = |row: &Row| row.status == Status::Skipped && !row.is_not_set_up;
        let first = rows().next().expect("a side has a row");
        let mut case = Self {
            base_ns: base.and_then(Row::ns).map(|ns| ns.value),
            head_ns: head.and_then(Row::ns).map(|ns| ns.value),
            unsupported: rows().all(declines),
            ..Self::new(first.key.clone(), Verdict::Unchanged, "")
        };
        let note = first.note.clone();
        (case.verdict, case.note) = match (base, head) {
            (_, None) => (Verdict::Missing, String::new()),
            _ if first.status == Status::Wrong => (Verdict::Wrong, note),
            _ if first.status == Status::Crashed => (Verdict::Crashed, note),
            _ if first.is_not_set_up => (Verdict::Skipped, note),
            (None, _) => (Verdict::Added, String::new()),
            _ if case.unsupported => (Verdict::Skipped, format!("on both sides: {note}")),
            (Some(base), _) if base.is_not_set_up => (Verdict::Skipped, base.note.clone()),
            _ if declines(first) => (Verdict::Declined, note),
            (Some(base), _) if base.status != Status::Ok => (
                Verdict::BaseFailed,
                format!("{}: {}", base.status, base.note),
            ),
            (Some(base), Some(head)) => match head.probes.lost_since(&base.probes) {
                Some(lost) => (Verdict::Wrong, lost),
                None => {
                    by_times(&mut case, base, head);
                    return case;
                }
            },
        };
        case
    }

    /// Head's time as it was judged: with the machine as fast as it was for base's time.
    pub fn judged_head_ns(&self) -> Option<f64> {
        let scaled = self.base_ns.zip(self.ratio);
        scaled.map(|(ns, ratio)| ns * ratio.value).or(self.head_ns)
    }
}

/// What planning, or a plan's first call, may take in head: twice as long as in base, or 1 ms longer.
pub fn allowed_startup_ns(base_ns: f64) -> f64 {
    (2.0 * base_ns).max(base_ns + 1e6)
}

/// Ordered from the most alarming to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Head crashed.
    Crashed,
    /// Head's output is wrong, or it fails a probe that base passes.
    Wrong,
    /// Head declines the case.
    Declined,
    Slower,
    /// The gate ended before it came to the case.
    NotReached,
    Undecided,
    Faster,
    /// Only base declines the case or gets it wrong.
    BaseFailed,
    /// Only the base run has the row.
    Missing,
    /// Only the head run has the row.
    Added,
    /// Both sides decline the case, or the harness could not measure it.
    Skipped,
    Unchanged,
}

impl Verdict {
    /// Judges the interval of a time over the time that it is compared with.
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
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conclusion(other: Verdict, edit: fn(&mut Verdicts)) -> Conclusion {
        let judged = |verdict| Judged::new(Key::default(), verdict, "");
        let mut verdicts = Verdicts {
            cases: vec![judged(Verdict::Unchanged), judged(other)],
            ..Verdicts::default()
        };
        verdicts.cases[0].ratio = Some(Estimate::exact(1.0));
        edit(&mut verdicts);
        verdicts.conclusion()
    }

    #[test]
    fn passing_needs_evidence_for_every_case() {
        use Conclusion::{Failed, Passed, PassedInPart, Undecided, Unfinished};
        let rules: [fn(&mut Verdicts); 5] = [
            |_| (),
            |rules| rules.strict = true,
            |rules| (rules.strict, rules.cases[1].allowed) = (true, true),
            |rules| rules.report_only = true,
            |rules| rules.unfinished = true,
        ];
        let unproven = [
            PassedInPart,
            Undecided,
            PassedInPart,
            PassedInPart,
            Unfinished,
        ];
        for (verdict, expected) in [
            (
                Verdict::Faster,
                [Passed, Passed, Passed, Passed, Unfinished],
            ),
            (Verdict::Slower, [Failed, Failed, Passed, Passed, Failed]),
            (Verdict::Declined, [Failed, Failed, Failed, Passed, Failed]),
            (Verdict::Wrong, [Failed; 5]),
            (Verdict::Crashed, [Failed; 5]),
            (Verdict::NotReached, [Unfinished; 5]),
            (Verdict::Undecided, unproven),
            (Verdict::Missing, unproven),
            (Verdict::Added, unproven),
            (
                Verdict::Skipped,
                [Undecided, Undecided, PassedInPart, PassedInPart, Unfinished],
            ),
        ] {
            let concluded = rules.map(|rule| conclusion(verdict, rule));
            assert_eq!(concluded, expected, "{verdict}");
        }
        let looks_slower = |rules: &mut Verdicts| rules.cases[1].ratio = Some(Estimate::exact(1.1));
        assert_eq!(conclusion(Verdict::Undecided, looks_slower), Undecided);
    }
}
