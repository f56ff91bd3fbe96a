//! Several cases in turns, so that drift on the machine does not pass for a difference between them.
//!
//! Every case is planned and verified once. Each round then sets every case up again, in random
//! order, for one turn of each of its plans. So sample `n` of every row is from round `n`.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::timing::Series;
use super::{
    Budget, Condition, Failure, Fixture, Limits, Monotonic, Need, Order, Session, TimedPlan,
};
use crate::cases::Case;
use crate::engines::limit::PlainLoop;
use crate::record::{Flag, Row};

/// So that the interval of a median ignores two disturbed rounds at each end.
const LEAST_ROUNDS: u32 = 12;
/// The share of a deadline that planning and verifying may take. The last check takes as much.
const PREPARATION: f64 = 0.25;
/// oneDNN's reference loop takes tens of nanoseconds for each input of a window, so with more than
/// these it would hold up every round.
const MOST_FALLBACK_INPUTS: f64 = 1e5;

/// The rows so far are stored after the first round and then this often, in case the run is stopped.
const STORING_INTERVAL: Duration = Duration::from_secs(1);

/// One case in one condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Trial {
    pub case: Case,
    pub condition: Condition,
    /// Places among the session's engines.
    pub engines: Vec<usize>,
    pub has_limit: bool,
}

/// What lasts from one round to the next.
struct Prepared<'a> {
    trial: &'a Trial,
    plans: Vec<TimedPlan>,
    limit: Vec<Series<PlainLoop>>,
    /// Waiting to be stored.
    rows: Vec<Row>,
}

impl Session {
    /// Measures the trials in turns with each other, and records their rows. Under a `deadline`
    /// there are fewer rounds, and the last trials may be skipped. `progress` gets the share done.
    pub fn measure_in_rounds(
        &mut self,
        trials: &[Trial],
        deadline: Option<Duration>,
        progress: impl Fn(f64),
    ) -> Result<()> {
        if trials.iter().all(|trial| self.has_rows_of(trial)) {
            return Ok(());
        }
        let (start, budget) = (Instant::now(), self.budget());
        let deadline = deadline.unwrap_or(Duration::MAX);
        let (mut prepared, mut threads) = (Vec::new(), 0);
        for (index, trial) in trials.iter().enumerate() {
            let has_time = index == 0 || start.elapsed().div_f64(PREPARATION) < deadline;
            let fixture = if has_time {
                threads = trial.condition.threads;
                self.with_fixture(&trial.case, &trial.condition, |fixture| {
                    prepare(fixture, trial, budget)
                })
            } else {
                Err(Failure::skipped("there was no time for it: give --time"))
            };
            match fixture {
                Ok(mut ready) => {
                    self.record(ready.rows.drain(..))?;
                    prepared.push(ready);
                }
                Err(failure) => self.record_failure(trial, &failure)?,
            }
        }

        let plans: usize = prepared.iter().map(|ready| ready.plans.len()).sum();
        let limits = Limits {
            time: budget.0.saturating_mul(plans as u32),
            least_rounds: LEAST_ROUNDS,
            deadline: deadline.saturating_sub(2 * start.elapsed()),
        };
        let mut random = fastrand::Rng::with_seed(0);
        let (mut stored, mut storing_is_due) = (Ok(()), Instant::now());
        limits.run_rounds(&Monotonic, |done| {
            progress(done);
            let is_stored = Instant::now() >= storing_is_due;
            let mut order = Vec::from_iter(prepared.iter_mut().filter(|ready| ready.is_running()));
            let need = order.first().map_or(Need::Nothing, |_| Need::Time);
            random.shuffle(&mut order);
            for ready in order {
                let visited = self.visit(ready, &mut threads, |fixture, plans| {
                    fixture.take_turns(plans, Order::ONCE, &mut random);
                    let running = plans.iter().filter(|it| is_stored && it.failure.is_none());
                    Vec::from_iter(running.map(|plan| unfinished_row(fixture, plan)))
                });
                match visited {
                    Ok(rows) => ready.rows = rows,
                    Err(failure) => ready.fail(&failure),
                }
            }
            if is_stored {
                stored = self.record(prepared.iter_mut().flat_map(|ready| ready.rows.drain(..)));
                storing_is_due = Instant::now() + STORING_INTERVAL;
            }
            if stored.is_ok() { need } else { Need::Nothing }
        });
        stored?;

        let mut last_rows = Vec::new();
        for mut ready in prepared {
            let rows = self.visit(&mut ready, &mut threads, |fixture, plans| {
                // Dropped here, on the thread that planned them.
                Vec::from_iter(
                    plans
                        .drain(..)
                        .map(|mut plan| fixture.verified_row(&mut plan)),
                )
            });
            let Trial {
                case, condition, ..
            } = ready.trial;
            last_rows.extend(rows.unwrap_or_else(|failure| {
                let engines = ready.plans.iter().map(|plan| plan.contender.index);
                let untimed = |engine| self.untimed(case, condition, engine, failure.clone());
                engines.map(untimed).collect()
            }));
        }
        self.record(last_rows)
    }

    /// Sets the trial up again for `work`. `threads` are those of the last visit.
    fn visit<T: Send>(
        &mut self,
        ready: &mut Prepared,
        threads: &mut usize,
        work: impl FnOnce(&mut Fixture, &mut Vec<TimedPlan>) -> T + Send,
    ) -> Result<T, Failure> {
        let (trial, plans, limit) = (ready.trial, &mut ready.plans, &mut ready.limit);
        let changes_pool = std::mem::replace(threads, trial.condition.threads) != *threads;
        self.with_fixture(&trial.case, &trial.condition, |fixture| {
            // The engines' workers end with a change of pool, and only planning pins new ones.
            for plan in plans
                .iter_mut()
                .filter(|it| changes_pool && it.failure.is_none())
            {
                plan.failure = fixture.replan(plan).err();
            }
            fixture.swap_limit(limit);
            let result = work(fixture, plans);
            fixture.swap_limit(limit);
            result
        })
    }

    fn has_rows_of(&self, trial: &Trial) -> bool {
        let is_recorded = |&engine| self.is_recorded(&trial.case, &trial.condition, engine);
        trial.engines.iter().all(is_recorded)
    }

    fn record_failure(&mut self, trial: &Trial, failure: &Failure) -> Result<()> {
        let (case, condition) = (&trial.case, &trial.condition);
        let engines = trial.engines.iter().copied();
        let open = engines.filter(|&engine| !self.is_recorded(case, condition, engine));
        let rows = open.map(|engine| self.untimed(case, condition, engine, failure.clone()));
        self.record(Vec::from_iter(rows))
    }
}

impl Prepared<'_> {
    fn is_running(&self) -> bool {
        self.plans.iter().any(|plan| plan.failure.is_none())
    }

    fn fail(&mut self, failure: &Failure) {
        for plan in &mut self.plans {
            plan.failure.get_or_insert_with(|| failure.clone());
        }
    }
}

fn unfinished_row(fixture: &mut Fixture, plan: &TimedPlan) -> Row {
    let (mut row, rounds) = (fixture.row(plan), plan.samples.len());
    row.flags.push(Flag::Unfinished { rounds });
    row
}

/// Plans, verifies and calibrates. The rows are those of the engines that made no plan.
fn prepare<'a>(fixture: &mut Fixture, trial: &'a Trial, budget: Budget) -> Prepared<'a> {
    let (mut plans, mut limit, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    let is_long = trial.case.window.is_some() && trial.case.work() > MOST_FALLBACK_INPUTS;
    for &engine in &trial.engines {
        match fixture.plan(engine) {
            Ok(plan) if is_long && plan.contender.is_fallback => {
                let note = "the engine has only its reference loop for this layout on this CPU";
                rows.push(fixture.untimed(engine, Failure::declined(note)));
            }
            Ok(mut plan) => {
                plan.failure = fixture.verify(&mut plan).err();
                if plan.failure.is_none() {
                    fixture.calibrate(&mut plan, budget.turn());
                }
                plans.push(plan);
            }
            Err(failure) => rows.push(fixture.untimed(engine, failure)),
        }
    }
    if trial.has_limit && plans.iter().any(|plan| plan.failure.is_none()) {
        fixture.pick_fastest_limit(budget.turn());
        fixture.swap_limit(&mut limit);
    }
    Prepared {
        trial,
        plans,
        limit,
        rows,
    }
}
