//! One case on both sides: verified, then timed in rounds.

use std::time::Duration;

use fastrand::Rng;

use super::schedule::Inquiry;
use crate::cases::Case;
use crate::measure::{Condition, Failure, Fixture, Monotonic, Pace, Session, TimedPlan};
use crate::record::{Judged, Row, Status, Verdict, median};
use crate::units;

/// A shared machine changes speed within a millisecond, so the shorter the turns, the more of its
/// noise a pair cancels. This is still a thousand times what reading the clock costs.
const TURN: Duration = Duration::from_micros(50);

/// Workers sleep between turns, and a turn must dwarf their waking.
const TURN_WITH_WORKERS: Duration = Duration::from_micros(500);

/// A round has as many pairs as fit this much timed work on each side, and at least one.
const ROUND: Duration = Duration::from_millis(1);

const MOST_PAIRS: usize = 15;

/// The turns that set a tempo, or that time a side whose rival has failed.
const FEW_TURNS: usize = 3;

/// What lasts from one visit to a case to the next.
#[derive(Default)]
pub(super) struct Duel {
    tempo: Option<Tempo>,
    samples: [Vec<f64>; 2],
}

/// Both sides make the same calls, so that their turns differ in the code alone.
#[derive(Clone, Copy)]
struct Tempo {
    pace: Pace,
    pairs_per_round: usize,
    /// A call is long, and finds nothing of use in the caches, whoever ran before.
    is_heavy: bool,
}

impl Tempo {
    /// Goes by the slower side's quickest turn, which an interruption is unlikely to have met.
    fn of(fixture: &mut Fixture, pair: &mut [TimedPlan; 2], turn: Duration, rng: &mut Rng) -> Self {
        pair.iter_mut()
            .for_each(|side| fixture.calibrate(side, turn));
        fixture.take_turns(pair, FEW_TURNS, rng);
        let quickest = |side: &TimedPlan| side.samples.iter().copied().reduce(f64::min);
        let call_ns = pair.iter().filter_map(quickest).fold(1.0, f64::max);
        let calls = (turn.as_nanos() as f64 / call_ns).ceil();
        let pairs = ROUND.as_nanos() as f64 / (calls * call_ns);
        let warm_ups = pair[0].pace.warm_ups.max(pair[1].pace.warm_ups);
        Self {
            pace: Pace {
                warm_ups,
                calls: calls as u64,
            },
            pairs_per_round: (pairs as usize).clamp(1, MOST_PAIRS),
            // The timing loop asks for a second warm-up wherever the caches matter.
            is_heavy: pairs < 1.0 && warm_ups < 2,
        }
    }

    fn take_turns(self, fixture: &mut Fixture, pair: &mut [TimedPlan; 2], rng: &mut Rng) {
        if !self.is_heavy {
            return fixture.take_turns(pair, self.pairs_per_round, rng);
        }
        // A pair and its mirror image, after one warm-up: drift cancels, each side follows itself
        // once and its rival once, and a verdict takes half as long as with a warm-up in each turn.
        let (outer, inner) = if rng.bool() { (0, 1) } else { (1, 0) };
        for (side, warm_ups) in [
            (outer, self.pace.warm_ups),
            (inner, 0),
            (inner, 0),
            (outer, 0),
        ] {
            pair[side].pace.warm_ups = warm_ups;
            fixture.take_turns(&mut pair[side..=side], 1, rng);
        }
    }
}

impl Duel {
    /// Gives the verdict so far, and the rows of base and head.
    pub(super) fn visit(
        &mut self,
        session: &mut Session,
        case: &Case,
        condition: &Condition,
        inquiry: &mut Inquiry,
    ) -> (Judged, [Row; 2]) {
        let turn = if condition.threads == 1 {
            TURN
        } else {
            TURN_WITH_WORKERS
        };
        let staged = session.with_fixture(case, condition, |fixture| {
            self.fight(fixture, turn, inquiry)
        });
        let is_staged = staged.is_ok();
        let [base, head] = staged.unwrap_or_else(|failure| [Err(failure.clone()), Err(failure)]);
        let rows = [(0, base), (1, head)].map(|(engine, side)| {
            side.unwrap_or_else(|failure| session.untimed(case, condition, engine, failure))
        });
        let [base, head] = &rows;
        let (verdict, note) = match (base.status, head.status) {
            _ if !is_staged => (Verdict::Skipped, head.note.clone()),
            (Status::Ok, Status::Ok) => {
                (inquiry.verdict(), units::count(inquiry.rounds(), "round"))
            }
            (_, Status::Ok) => (
                Verdict::BaseFailed,
                format!("{}: {}", base.status, base.note),
            ),
            (_, Status::Skipped) => (Verdict::Declined, head.note.clone()),
            (_, Status::Wrong) => (Verdict::Wrong, head.note.clone()),
            (_, Status::Crashed) => (Verdict::Crashed, head.note.clone()),
        };
        let is_compared = base.status == Status::Ok && head.status == Status::Ok;
        if !is_compared {
            inquiry.abandon();
        }
        let judged = Judged {
            key: head.key.clone(),
            verdict,
            ratio: inquiry.ratio().filter(|_| is_compared),
            base_ns: base.ns().map(|ns| ns.value),
            head_ns: head.ns().map(|ns| ns.value),
            allowed: false,
            note,
        };
        (judged, rows)
    }

    fn fight(
        &mut self,
        fixture: &mut Fixture,
        turn: Duration,
        inquiry: &mut Inquiry,
    ) -> [Result<Row, Failure>; 2] {
        let mut rng = Rng::new();
        let is_first_visit = self.tempo.is_none();
        let entered = [0, 1].map(|engine| {
            let mut plan = fixture.plan(engine)?;
            if is_first_visit {
                fixture.verify(&mut plan)?;
            }
            Ok(plan)
        });
        let mut pair = match entered {
            [Ok(base), Ok(head)] => [base, head],
            alone => {
                return alone
                    .map(|side| side.map(|sound| time_alone(fixture, sound, turn, &mut rng)));
            }
        };
        let tempo = *self
            .tempo
            .get_or_insert_with(|| Tempo::of(fixture, &mut pair, turn, &mut rng));
        for (side, earlier) in pair.iter_mut().zip(&mut self.samples) {
            (side.pace, side.samples) = (tempo.pace, std::mem::take(earlier));
        }
        inquiry.pursue(&Monotonic, || round(fixture, &mut pair, tempo, &mut rng));
        self.samples = pair.each_ref().map(|side| side.samples.clone());
        pair.map(|mut side| {
            if side.samples.is_empty() && side.failure.is_none() {
                return Ok(time_alone(fixture, side, turn, &mut rng));
            }
            Ok(fixture.verified_row(&mut side))
        })
    }
}

/// Head's time over base's, on new plans and offsets; `None` if a side has failed.
fn round(
    fixture: &mut Fixture,
    pair: &mut [TimedPlan; 2],
    tempo: Tempo,
    rng: &mut Rng,
) -> Option<f64> {
    fixture.move_buffers(rng);
    // The order decides which side gets which address from the allocator.
    let first = rng.usize(..2);
    for side in [first, 1 - first] {
        if let Err(failure) = fixture.replan(&mut pair[side]) {
            pair[side].failure = Some(failure);
            return None;
        }
    }
    let earlier = pair[0].samples.len();
    tempo.take_turns(fixture, pair, rng);
    let [base, head] = &*pair;
    if base.failure.is_some() || head.failure.is_some() {
        return None;
    }
    let turns = head.samples[earlier..].iter().zip(&base.samples[earlier..]);
    // The median of logarithms, so that swapping the sides inverts the result exactly.
    median(&Vec::from_iter(
        turns.map(|(head, base)| (head / base).ln()),
    ))
    .map(f64::exp)
}

/// The row of a side whose rival has failed.
fn time_alone(fixture: &mut Fixture, mut side: TimedPlan, turn: Duration, rng: &mut Rng) -> Row {
    fixture.calibrate(&mut side, turn);
    fixture.take_turns(std::slice::from_mut(&mut side), FEW_TURNS, rng);
    fixture.row(&side)
}
