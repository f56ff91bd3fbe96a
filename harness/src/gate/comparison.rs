//! One case on both sides: verified, then timed in rounds.

use std::time::Duration;

use fastrand::Rng;

use super::rounds::Rounds;
use super::schedule::Trial;
use crate::cases::Case;
use crate::measure::{Condition, Failure, Fixture, Monotonic, Session};
use crate::record::{Judged, Row, Status, Verdict};
use crate::units;

/// A shared machine changes speed within a millisecond, so the shorter the turns, the more of its
/// noise a pair cancels. This is still a thousand times what reading the clock costs.
const TURN: Duration = Duration::from_micros(50);

/// Workers sleep between turns, and a turn must dwarf their waking.
const TURN_WITH_WORKERS: Duration = Duration::from_micros(500);

/// The turns that set the pace, and that give a side a time if the other has failed.
const FIRST_TURNS: usize = 3;

/// One case under one condition, and what lasts from one visit to it to the next.
pub(super) struct Comparison<'a> {
    pub case: &'a Case,
    condition: Condition,
    rounds: Option<Rounds>,
    samples: [Vec<f64>; 2],
}

impl<'a> Comparison<'a> {
    pub fn new(case: &'a Case, condition: Condition) -> Self {
        Self {
            case,
            condition,
            rounds: None,
            samples: Default::default(),
        }
    }

    /// Gives the verdict so far, and the rows of base and head.
    pub fn visit(&mut self, session: &mut Session, trial: &mut Trial) -> (Judged, [Row; 2]) {
        let (case, condition) = (self.case, self.condition);
        let measured =
            session.with_fixture(case, &condition, |fixture| self.measure(fixture, trial));
        let is_set_up = measured.is_ok();
        let [base, head] = measured.unwrap_or_else(|failure| [Err(failure.clone()), Err(failure)]);
        let [base, head] = [(0, base), (1, head)].map(|(engine, side)| {
            side.unwrap_or_else(|failure| session.untimed(case, &condition, engine, failure))
        });
        let (verdict, note) = match (base.status, head.status) {
            _ if !is_set_up => (Verdict::Skipped, head.note.clone()),
            (Status::Ok, Status::Ok) => (trial.verdict(), units::count(trial.rounds(), "round")),
            (status, Status::Ok) => (Verdict::BaseFailed, format!("{status}: {}", base.note)),
            (_, Status::Skipped) => (Verdict::Declined, head.note.clone()),
            (_, Status::Wrong) => (Verdict::Wrong, head.note.clone()),
            (_, Status::Crashed) => (Verdict::Crashed, head.note.clone()),
        };
        let is_compared = base.status == Status::Ok && head.status == Status::Ok;
        trial.is_abandoned = !is_compared;
        let judged = Judged {
            key: head.key.clone(),
            verdict,
            ratio: trial.ratio().filter(|_| is_compared),
            base_ns: base.ns().map(|ns| ns.value),
            head_ns: head.ns().map(|ns| ns.value),
            allowed: false,
            note,
        };
        (judged, [base, head])
    }

    fn measure(&mut self, fixture: &mut Fixture, trial: &mut Trial) -> [Result<Row, Failure>; 2] {
        let mut rng = Rng::new();
        let turn = match self.condition.threads {
            1 => TURN,
            _ => TURN_WITH_WORKERS,
        };
        let mut plans = [0, 1].map(|side| {
            let mut plan = fixture.plan(side)?;
            plan.samples = std::mem::take(&mut self.samples[side]);
            if plan.samples.is_empty() {
                fixture.verify(&mut plan)?;
                fixture.calibrate(&mut plan, turn);
                fixture.take_turns(std::slice::from_mut(&mut plan), FIRST_TURNS, &mut rng);
            }
            Ok(plan)
        });
        if let [Ok(base), Ok(head)] = plans {
            let mut pair = [base, head];
            let rounds = *self.rounds.get_or_insert_with(|| Rounds::new(&pair, turn));
            pair.iter_mut().for_each(|side| side.pace = rounds.pace);
            trial.add_rounds(&Monotonic, || rounds.run(fixture, &mut pair, &mut rng));
            self.samples = pair.each_ref().map(|side| side.samples.clone());
            plans = pair.map(Ok);
        }
        plans.map(|plan| Ok(fixture.verified_row(&mut plan?)))
    }
}
