//! One case on both sides: verified, then timed in rounds, and checked between them.

use std::time::Duration;

use fastrand::Rng;

use super::rounds::Rounds;
use super::trial::Trial;
use crate::cases::Case;
use crate::measure::{Condition, Failure, Fixture, Monotonic, Order, Session};
use crate::record::{Judged, Row};

/// A shared machine changes speed within a millisecond, so the shorter the turns, the more of its
/// noise a pair cancels. This is still a thousand times what reading the clock costs.
const TURN: Duration = Duration::from_micros(50);

/// Workers sleep between turns, and a turn must dwarf their waking.
const TURN_WITH_WORKERS: Duration = Duration::from_micros(500);

/// The turns that set the pace, and that give a side a time if the other has failed.
const FIRST_TURNS: Order = Order::of(3, 1);

/// One case under one condition on two of the session's engines, and what lasts between its visits.
#[derive(Clone)]
pub(super) struct Comparison<'a> {
    pub case: &'a Case,
    condition: Condition,
    /// The indices of base and head.
    engines: [usize; 2],
    rounds: Option<Rounds>,
    samples: [Vec<f64>; 2],
}

impl<'a> Comparison<'a> {
    pub fn new(case: &'a Case, condition: Condition, engines: [usize; 2]) -> Self {
        Self {
            case,
            condition,
            engines,
            rounds: None,
            samples: Default::default(),
        }
    }

    pub fn untimed(&self, session: &Session, side: usize, failure: Failure) -> Row {
        session.untimed(self.case, &self.condition, self.engines[side], failure)
    }

    /// Gives the verdict so far, and the rows of base and head; `None` if another visit soon will.
    pub fn visit(
        &mut self,
        session: &mut Session,
        trial: &mut Trial,
    ) -> Option<(Judged, [Row; 2])> {
        let (case, condition, time_per_case) = (self.case, self.condition, session.budget().0);
        let measure = |fixture: &mut Fixture| self.measure(fixture, trial, time_per_case);
        let measured = session.with_fixture(case, &condition, measure);
        let [base, head] = measured.unwrap_or_else(|it| Some([Err(it.clone()), Err(it)]))?;
        let [base, head] = [(0, base), (1, head)]
            .map(|(side, row)| row.unwrap_or_else(|failure| self.untimed(session, side, failure)));
        trial.is_abandoned = true;
        let judged = Judged::of_rows(Some(&base), Some(&head), |judged, _, _| {
            trial.is_abandoned = false;
            trial.judge(judged);
        });
        Some((judged, [base, head]))
    }

    fn measure(
        &mut self,
        fixture: &mut Fixture,
        trial: &mut Trial,
        time_per_case: Duration,
    ) -> Option<[Result<Row, Failure>; 2]> {
        let (mut rng, is_first) = (Rng::new(), self.rounds.is_none());
        let has_workers = self.condition.threads > 1;
        let turn = if has_workers { TURN_WITH_WORKERS } else { TURN };
        let mut plans = [0, 1].map(|side| {
            let mut plan = fixture.plan(self.engines[side])?;
            plan.samples = std::mem::take(&mut self.samples[side]);
            if is_first {
                fixture.verify(&mut plan)?;
                fixture.calibrate(&mut plan, turn);
                fixture.take_turns(std::slice::from_mut(&mut plan), FIRST_TURNS, &mut rng);
            }
            Ok(plan)
        });
        if let [Ok(base), Ok(head)] = plans {
            let mut pair = [base, head];
            // What base makes of the probes matters only if head fails one.
            if is_first && fixture.probe(&mut pair[1]).note().is_some() {
                fixture.probe(&mut pair[0]);
            }
            let new = || Rounds::new(&pair, has_workers, turn, time_per_case);
            let rounds = self.rounds.get_or_insert_with(new);
            trial.add_rounds(&Monotonic, |round| {
                rounds.run(round, fixture, &mut pair, &mut rng)
            });
            self.samples = pair.each_ref().map(|side| side.samples.clone());
            // Rows cost more than the one round of a visit that only adds a spell.
            if !is_first && trial.lacks_spells() && pair.iter().all(|it| it.failure.is_none()) {
                return None;
            }
            plans = pair.map(Ok);
        }
        Some(plans.map(|plan| Ok(fixture.verified_row(&mut plan?))))
    }
}
