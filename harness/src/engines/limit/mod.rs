//! The limit: the fastest plain loop that reads and writes as many bytes as a case.
//!
//! It shares no code with the kernels, so no change to them can move it.

mod job;
mod loops;
mod team;

use std::rc::Rc;
use std::time::Duration;

pub(crate) use job::{Job, LINE};
use loops::{Method, Stores};
use team::Team;

use crate::measure::timing::{AnyLane, Buffers, Contender, Failure, Lane, Timer};
use crate::record::{Limit, median};
use crate::units;

/// Raise this with any change that can move the limit, so that `compare` warns.
pub(crate) const VERSION: u32 = 1;

/// After each round of trials, the loops within this factor of the best go on.
const MARGINS: [f64; 3] = [1.5, 1.2, 1.1];
/// A few trials cannot tell close loops apart, so two go on to be timed with the engines.
const FINALISTS: usize = 2;

/// One way to do a [`Job`].
pub(crate) struct PlainLoop {
    job: Rc<Job>,
    method: Method,
    team: Team,
}

impl Contender for PlainLoop {
    fn wake(&mut self) {
        self.team.wake();
    }

    fn repeat(&mut self, calls: u64, src: &[u8], dst: &mut [u8]) -> Result<(), Failure> {
        self.method
            .repeat(&self.job, &mut self.team, calls, src, dst);
        Ok(())
    }

    fn park(&mut self) {
        self.team.park();
    }
}

/// Tries every loop, on one thread and on the whole current pool, and returns the fastest few,
/// calibrated to `turn`.
pub(crate) fn audition(
    job: Job,
    timer: &mut Timer<impl Buffers>,
    turn: Duration,
) -> Vec<Lane<PlainLoop>> {
    let job = Rc::new(job);
    let mut thread_counts = vec![1, rayon::current_num_threads()];
    thread_counts.dedup();
    let mut field = Vec::new();
    for threads in thread_counts {
        for method in Method::all_for(&job) {
            let mut lane = Lane::new(PlainLoop {
                job: job.clone(),
                method,
                team: Team::new(threads),
            });
            let best = timer.calibrate(&mut lane, turn / 4).as_secs_f64() * 1e9;
            field.push((best, lane));
        }
    }
    let mut random = fastrand::Rng::with_seed(0);
    for margin in MARGINS {
        let mut lanes = Vec::from_iter(field.iter_mut().map(|(_, lane)| lane as &mut AnyLane));
        timer.cycle(&mut lanes, &mut random);
        // Noise only ever adds time, so a loop is judged by its best trial.
        for (best, lane) in &mut field {
            *best = lane.samples.drain(..).fold(*best, f64::min);
        }
        field.sort_by(|a, b| a.0.total_cmp(&b.0));
        let cut = field[0].0 * margin;
        field.retain(|&(best, _)| best <= cut);
    }
    let finalists = field.into_iter().take(FINALISTS).map(|(best, mut lane)| {
        if best < turn.as_nanos() as f64 {
            timer.calibrate(&mut lane, turn);
        }
        lane
    });
    finalists.collect()
}

/// The finalist with the lowest median.
pub(crate) fn fastest(finalists: &[Lane<PlainLoop>]) -> Option<Limit> {
    let median = |lane: &Lane<PlainLoop>| median(&lane.samples).unwrap_or(f64::INFINITY);
    let lane = finalists
        .iter()
        .min_by(|a, b| median(a).total_cmp(&median(b)))?;
    let PlainLoop { job, method, team } = &lane.contender;
    let name = match method.stores {
        _ if job.only_reads() => "vector loads",
        Stores::Libc => "libc",
        Stores::LibcInPieces => "libc in pieces",
        Stores::Vector => "vector stores",
        Stores::Streaming => "streaming stores",
    };
    Some(Limit {
        method: format!("{name}, {}", units::count(team.threads(), "thread")),
        timing: lane.timing()?,
    })
}
