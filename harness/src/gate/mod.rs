//! Judging one build of an engine against another, in short turns on the same buffers.

mod build;
mod cache;
mod calibrate;
mod cargo;
mod comparison;
mod copies;
mod git;
mod interval;
mod process;
mod rounds;
mod schedule;
mod slowdown;
mod snapshot;
mod total;
mod trial;

use std::time::Duration;

use anyhow::Result;

pub(crate) use self::build::{Build, BuildOptions, Glue, Recipe};
pub(crate) use self::calibrate::calibrate;
use self::comparison::Comparison;
pub(crate) use self::copies::load;
pub(crate) use self::git::Repository;
pub(crate) use self::slowdown::Slowdown;
pub(crate) use self::trial::Goal;
use self::trial::{LEAST_TOTAL_PERCENT, Trial};
use crate::cases::Case;
use crate::measure::{Failure, Monotonic, Session};
use crate::record::{CONFIDENCE, Judged, Row, Status, Verdict, Verdicts};
use crate::units;

/// The session holds the engines in pairs, whose names start like this: one pair for each function
/// of the libraries, or else one for the libraries and perhaps one for their rayon paths.
pub(crate) const SIDES: [&str; 2] = ["base", "head"];

/// Eight cases, set-up included, then end within 8 s unless one looks slower.
const TIME_PER_CASE: Duration = Duration::from_millis(900);

/// A few cases leave each other little time, and so get more.
const LEAST_TIME: Duration = Duration::from_secs(5);

pub(crate) struct GateOptions {
    pub goal: Goal,
    pub seconds_per_case: Option<f64>,
    /// The threads for the rayon path, in place of each condition's own.
    pub rayon_threads: Option<usize>,
}

/// What a gate is asked to decide.
pub(crate) struct Gate<'a> {
    /// As they are before their first visits.
    comparisons: Vec<Comparison<'a>>,
    goal: Goal,
    /// Is told of each visit to a measurement, with its index and their count.
    progress: &'a dyn Fn(usize, usize, &Case),
}

impl<'a> Gate<'a> {
    pub fn new(
        session: &mut Session,
        cases: &'a [Case],
        options: &GateOptions,
        progress: &'a dyn Fn(usize, usize, &Case),
    ) -> Self {
        session.randomize_offsets();
        let names = &session.run().settings.engines;
        let pairs = Vec::from_iter((0..names.len()).step_by(2).map(|base| [base, base + 1]));
        let mut comparisons = Vec::new();
        for case in cases {
            let takes = |pair: &&[usize; 2]| pair.iter().any(|&at| session.engine(at).takes(case));
            let takers = Vec::from_iter(pairs.iter().filter(takes));
            // A case that no function is written for still gets its line.
            let takers = if takers.is_empty() {
                vec![&pairs[0]]
            } else {
                takers
            };
            for mut condition in session.conditions_of(case) {
                for &&pair in &takers {
                    let is_rayon = names[pair[1]] == "head-rayon";
                    if is_rayon {
                        condition.threads = options.rayon_threads.unwrap_or(condition.threads);
                    }
                    // On one thread, both paths are the same code.
                    if !is_rayon || condition.threads > 1 {
                        comparisons.push(Comparison::new(case, condition, pair));
                    }
                }
            }
        }
        let default = TIME_PER_CASE.max(LEAST_TIME / comparisons.len().max(1) as u32);
        let time_per_case = (options.seconds_per_case).map_or(default, Duration::from_secs_f64);
        session.run_mut().settings.time_seconds = time_per_case.as_secs_f64();
        Self {
            comparisons,
            goal: options.goal,
            progress,
        }
    }

    /// Judges every case, and stores each verdict as it is reached, beside its two rows. Until the
    /// end, what is stored is an unfinished gate.
    ///
    /// After an engine's crash this is called again, and takes up the cases still to be decided.
    pub fn run(
        &self,
        session: &mut Session,
        rules: Verdicts,
        is_allowed: impl Fn(&Case) -> bool,
    ) -> Result<()> {
        let not_reached = |comparison: &Comparison| {
            let row = comparison.untimed(session, 1, Failure::skipped(""));
            Judged::new(row.key, Verdict::NotReached, "")
        };
        let mut verdicts = session.run().verdicts.clone().unwrap_or_else(|| Verdicts {
            method: self.method(),
            unfinished: true,
            cases: self.comparisons.iter().map(not_reached).collect(),
            ..rules
        });
        let rows = &session.run().rows;
        let settled = Vec::from_iter(verdicts.cases.iter().map(|case| is_settled(case, rows)));
        let store = |session: &mut Session, verdicts: &Verdicts| {
            session.run_mut().verdicts = Some(verdicts.clone());
            session.save()
        };
        store(session, &verdicts)?;
        let found = |session: &mut Session, index: usize, judged, rows: [Row; 2]| {
            let allowed = is_allowed(self.comparisons[index].case);
            verdicts.cases[index] = Judged { allowed, ..judged };
            session.record(rows)?;
            store(session, &verdicts)
        };
        self.judge(session, |index| settled[index], found)?;

        let cases = verdicts.cases.iter();
        let undecided = cases
            .filter(|case| case.verdict == Verdict::Undecided)
            .count();
        if undecided > 0 {
            session.warn(format!(
                "{} stayed undecided: allow more --time, or raise --threshold",
                units::count(undecided, "case")
            ));
        }
        verdicts.unfinished = false;
        store(session, &verdicts)
    }

    /// Hands `found` the state of a measurement after each visit to it. First visits come in order.
    fn judge(
        &self,
        session: &mut Session,
        is_settled: impl Fn(usize) -> bool,
        mut found: impl FnMut(&mut Session, usize, Judged, [Row; 2]) -> Result<()>,
    ) -> Result<()> {
        let (mut all, count) = (self.comparisons.clone(), self.comparisons.len());
        let bytes = Vec::from_iter(all.iter().map(|comparison| comparison.case.bytes()));
        let time = session.budget().0 * count as u32;
        let visit = |index, trial: &mut Trial| {
            trial.is_abandoned = is_settled(index);
            if trial.is_abandoned {
                return Ok(());
            }
            (self.progress)(index, count, all[index].case);
            let visited = all[index].visit(session, trial);
            visited.map_or(Ok(()), |(judged, rows)| found(session, index, judged, rows))
        };
        schedule::share_time(&bytes, self.goal, time, &Monotonic, visit)
    }

    fn method(&self) -> String {
        format!(
            "Base and head took turns in random order on the same buffers, in rounds with fresh \
             plans and offsets. Each change is the median over their turns, and head's time is \
             base's with that change. Total time was held to {}%, and planning and a plan's first call \
             to twice base's or 1 ms more. The intervals hold together, over all cases and all looks, with {} confidence.",
            units::short_number(self.goal.threshold_percent.max(LEAST_TOTAL_PERCENT)),
            units::percent(CONFIDENCE)
        )
    }
}

/// Whether a verdict from before a crash stands. The crash may have come in a later visit.
fn is_settled(case: &Judged, rows: &[Row]) -> bool {
    let has_crashed = |row: &Row| row.status == Status::Crashed && row.key.case == case.key.case;
    let is_outdated = case.ratio.is_some() && rows.iter().any(has_crashed);
    !is_outdated && !matches!(case.verdict, Verdict::NotReached | Verdict::Undecided)
}
