//! Judging one build of an engine against another, in short turns on the same buffers.

mod build;
mod cache;
mod calibrate;
mod comparison;
mod git;
mod interval;
mod rounds;
mod schedule;
mod slowdown;
mod snapshot;

use std::time::Duration;

pub(crate) use self::build::{Build, BuildCommand, BuildOptions};
pub(crate) use self::calibrate::calibrate;
use self::comparison::Comparison;
pub(crate) use self::slowdown::Slowdown;
use crate::cases::Case;
use crate::measure::{Condition, Monotonic, Session};
use crate::record::{CONFIDENCE, Judged, Row, Verdict, Verdicts};
use crate::units;

/// The engines' names, in the order that the session holds them.
pub(crate) const SIDES: [&str; 2] = ["base", "head"];

/// Eight cases, set-up included, then end within 8 s even if none can be decided.
const TIME_PER_CASE: Duration = Duration::from_millis(900);

/// A few cases leave each other little time, and so get more.
const LEAST_TIME: Duration = Duration::from_secs(5);

/// What a gate is asked to decide.
pub(crate) struct Gate<'a> {
    measurements: Vec<(&'a Case, Condition)>,
    threshold_percent: f64,
    time_per_case: Duration,
    /// Is told of each visit to a measurement, and its index.
    progress: &'a dyn Fn(usize, &Case),
}

impl<'a> Gate<'a> {
    pub(crate) fn new(
        session: &mut Session,
        cases: &'a [Case],
        threshold_percent: f64,
        seconds_per_case: Option<f64>,
        progress: &'a dyn Fn(usize, &Case),
    ) -> Self {
        session.randomize_offsets();
        let conditions = session.conditions();
        let each_condition = |case| conditions.iter().map(move |condition| (case, *condition));
        let measurements = Vec::from_iter(cases.iter().flat_map(each_condition));
        let default = TIME_PER_CASE.max(LEAST_TIME / measurements.len().max(1) as u32);
        let time_per_case = seconds_per_case.map_or(default, Duration::from_secs_f64);
        session.run_mut().settings.time_seconds = time_per_case.as_secs_f64();
        Self {
            measurements,
            threshold_percent,
            time_per_case,
            progress,
        }
    }

    /// Judges every case, and stores each verdict as it is reached, beside its two rows.
    ///
    /// After an engine's crash this is called again, and takes up the cases still to be decided.
    pub(crate) fn run(
        &self,
        session: &mut Session,
        rules: Verdicts,
        is_allowed: impl Fn(&Case) -> bool,
    ) -> anyhow::Result<()> {
        let rules = Verdicts {
            method: method(),
            ..rules
        };
        let earlier = session.run_mut().verdicts.get_or_insert(rules).cases.iter();
        let settled = Vec::from_iter(earlier.map(|judged| judged.verdict != Verdict::Undecided));
        let is_settled = |index: usize| settled.get(index) == Some(&true);
        self.judge(session, is_settled, |session, index, mut judged, rows| {
            judged.allowed = is_allowed(self.measurements[index].0);
            if let Some(verdicts) = &mut session.run_mut().verdicts {
                match verdicts.cases.get_mut(index) {
                    Some(earlier) => *earlier = judged,
                    None => verdicts.cases.push(judged),
                }
            }
            rows.into_iter().try_for_each(|row| session.record(row))?;
            session.save()
        })?;
        let cases = session.run().verdicts.iter().flat_map(|all| &all.cases);
        let undecided = cases
            .filter(|case| case.verdict == Verdict::Undecided)
            .count();
        if undecided > 0 {
            session.warn(format!(
                "{} stayed undecided: allow more --time, or raise --threshold",
                units::count(undecided, "case")
            ));
        }
        Ok(())
    }

    /// Hands `found` the state of a measurement after each visit to it. First visits come in order.
    fn judge(
        &self,
        session: &mut Session,
        is_settled: impl Fn(usize) -> bool,
        mut found: impl FnMut(&mut Session, usize, Judged, [Row; 2]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let new = |&(case, condition)| Comparison::new(case, condition);
        let mut comparisons = Vec::from_iter(self.measurements.iter().map(new));
        let bytes = Vec::from_iter(self.measurements.iter().map(|(case, _)| case.bytes()));
        let time = self.time_per_case * bytes.len() as u32;
        let visit = |index, trial: &mut schedule::Trial| {
            trial.is_abandoned = is_settled(index);
            if trial.is_abandoned {
                return Ok(());
            }
            (self.progress)(index, comparisons[index].case);
            let (judged, rows) = comparisons[index].visit(session, trial);
            found(session, index, judged, rows)
        };
        schedule::share_time(&bytes, self.threshold_percent, time, &Monotonic, visit)
    }
}

fn method() -> String {
    format!(
        "Base and head took turns in random order on the same buffers, in rounds with fresh plans \
         and offsets. Each change is the median over the rounds; the intervals hold together, over \
         all cases and all looks, with {} confidence.",
        units::percent(CONFIDENCE)
    )
}
