//! One case on both sides: verified, then timed in rounds.

use std::time::Duration;

use fastrand::Rng;

use super::rounds::Rounds;
use super::trial::{Measured, Round, Trial};
use crate::cases::Case;
use crate::measure::{Condition, Failure, Fixture, Monotonic, Session};
use crate::record::{Judged, Row, Status, Verdict, median};

/// A shared machine changes speed within a millisecond, so the shorter the turns, the more of its
/// noise a pair cancels. This is still a thousand times what reading the clock costs.
const TURN: Duration = Duration::from_micros(50);

/// Workers sleep between turns, and a turn must dwarf their waking.
const TURN_WITH_WORKERS: Duration = Duration::from_micros(500);

/// The turns that set the pace, and that give a side a time if the other has failed.
const FIRST_TURNS: usize = 3;

/// A mean call this many times the median one is more than a change of the machine's speed.
const STALLED: f64 = 1.5;

/// One case under one condition, on two of the session's engines.
#[derive(Clone, Copy)]
pub(super) struct Measurement<'a> {
    pub case: &'a Case,
    pub condition: Condition,
    /// The indices of base and head.
    pub engines: [usize; 2],
}

impl Measurement<'_> {
    pub fn untimed(&self, session: &Session, side: usize, failure: Failure) -> Row {
        session.untimed(self.case, &self.condition, self.engines[side], failure)
    }
}

/// What lasts from one visit to a measurement to the next.
pub(super) struct Comparison<'a> {
    measurement: Measurement<'a>,
    time_per_case: Duration,
    rounds: Option<Rounds>,
    samples: [Vec<f64>; 2],
    /// Base's mean time of a call in each long turn.
    base_means: Vec<f64>,
}

impl<'a> Comparison<'a> {
    pub fn new(measurement: Measurement<'a>, time_per_case: Duration) -> Self {
        Self {
            measurement,
            time_per_case,
            rounds: None,
            samples: Default::default(),
            base_means: Vec::new(),
        }
    }

    /// Gives the verdict so far, and the rows of base and head.
    pub fn visit(&mut self, session: &mut Session, trial: &mut Trial) -> (Judged, [Row; 2]) {
        let measurement = self.measurement;
        let measure = |fixture: &mut Fixture| self.measure(fixture, trial);
        let measured = session.with_fixture(measurement.case, &measurement.condition, measure);
        let is_set_up = measured.is_ok();
        let [base, head] = measured.unwrap_or_else(|failure| [Err(failure.clone()), Err(failure)]);
        // A side that has planned the case, and has no time all the same, is the harness's doing.
        let declines = [&base, &head].map(|side| {
            is_set_up && matches!(side, Err(failure) if failure.status == Status::Skipped)
        });
        let [base, head] = [(0, base), (1, head)].map(|(side, row)| {
            row.unwrap_or_else(|failure| measurement.untimed(session, side, failure))
        });
        let lost = head.probes.lost_since(&base.probes);
        let (verdict, note) = match (base.status, head.status) {
            _ if lost.is_some() => (Verdict::Wrong, lost.unwrap_or_default()),
            (Status::Ok, Status::Ok) => (trial.verdict(), trial.note()),
            (_, Status::Wrong) => (Verdict::Wrong, head.note.clone()),
            (_, Status::Crashed) => (Verdict::Crashed, head.note.clone()),
            _ if declines == [true; 2] => (Verdict::Skipped, "both sides decline it".into()),
            (Status::Skipped, Status::Skipped) if !declines[1] => {
                (Verdict::Skipped, head.note.clone())
            }
            (_, Status::Skipped) => (Verdict::Declined, head.note.clone()),
            (status, Status::Ok) => (Verdict::BaseFailed, format!("{status}: {}", base.note)),
        };
        let mut judged = Judged {
            base_ns: base.ns().map(|ns| ns.value),
            head_ns: head.ns().map(|ns| ns.value),
            unsupported: declines == [true; 2],
            ..Judged::new(head.key.clone(), verdict, note)
        };
        trial.is_abandoned = base.status != Status::Ok || head.status != Status::Ok;
        if !trial.is_abandoned {
            (judged.ratio, judged.by_total_time) = (trial.ratio(), trial.is_total_slower());
            if judged.by_total_time {
                judged.base_ns = median(&self.base_means);
            }
            // The medians of the two rows may come from different moments; the pairs do not.
            judged.head_ns = judged.judged_head_ns();
        }
        (judged, [base, head])
    }

    fn measure(&mut self, fixture: &mut Fixture, trial: &mut Trial) -> [Result<Row, Failure>; 2] {
        let mut rng = Rng::new();
        let has_workers = self.measurement.condition.threads > 1;
        let turn = if has_workers { TURN_WITH_WORKERS } else { TURN };
        let mut plans = [0, 1].map(|side| {
            let mut plan = fixture.plan(self.measurement.engines[side])?;
            plan.samples = std::mem::take(&mut self.samples[side]);
            if plan.samples.is_empty() {
                fixture.verify(&mut plan)?;
                fixture.probe(&mut plan);
                fixture.calibrate(&mut plan, turn);
                fixture.take_turns(std::slice::from_mut(&mut plan), FIRST_TURNS, &mut rng);
            }
            Ok(plan)
        });
        if let [Ok(base), Ok(head)] = plans {
            let mut pair = [base, head];
            let new = || Rounds::new(&pair, has_workers, turn, self.time_per_case);
            let rounds = *self.rounds.get_or_insert_with(new);
            pair.iter_mut().for_each(|side| side.pace = rounds.pace);
            trial.add_rounds(&Monotonic, |round| {
                let (ratios, has_stalled) = match round {
                    Round::Short => (rounds.short(fixture, &mut pair, &mut rng)?, false),
                    Round::Long => {
                        let [base, head] = rounds.long(fixture, &mut pair, &mut rng)?;
                        self.base_means.push(base);
                        (
                            vec![head / base],
                            head > STALLED * median(&pair[1].samples)?,
                        )
                    }
                };
                Some(Measured {
                    ratios,
                    has_stalled,
                })
            });
            self.samples = pair.each_ref().map(|side| side.samples.clone());
            plans = pair.map(Ok);
        }
        plans.map(|plan| Ok(fixture.verified_row(&mut plan?)))
    }
}
