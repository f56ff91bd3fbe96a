//! Which of the plain loops is the limit here.

use std::time::Duration;

use super::timing::{AnySeries, Buffers, Contender, Failure, Order, Series, Timer};
use crate::engines::limit::PlainLoop;
use crate::record::{HIGHEST_CREDIBLE_SHARE, Limit, median};

/// After each round of trials, the loops within this factor of the best go on.
const MARGINS: [f64; 3] = [1.5, 1.2, 1.1];
/// A few trials cannot tell close loops apart, so two go on to be timed with the engines.
const KEPT: usize = 2;

impl Contender for PlainLoop {
    fn wake(&mut self) {
        self.team.wake();
    }

    fn repeat(&mut self, calls: u64, src: &[u8], dst: &mut [u8]) -> Result<(), Failure> {
        self.run(calls, src, dst);
        Ok(())
    }

    fn park(&mut self) {
        self.team.park();
    }

    fn leading_lines(&self) -> Option<usize> {
        self.moved_lines()
    }
}

/// Tries every candidate, and returns the fastest few, calibrated to `turn`.
pub(super) fn fastest_few<C: Contender>(
    candidates: Vec<C>,
    timer: &mut Timer<impl Buffers>,
    turn: Duration,
) -> Vec<Series<C>> {
    let mut loops = Vec::new();
    for mut series in candidates.into_iter().map(Series::new) {
        let best = timer.calibrate(&mut series, turn / 4).as_secs_f64() * 1e9;
        loops.push((best, series));
    }
    let mut random = fastrand::Rng::with_seed(0);
    for margin in MARGINS {
        let mut all = Vec::from_iter(loops.iter_mut().map(|(_, one)| one as &mut AnySeries));
        timer.round(&mut all, Order::ONCE, &mut random);
        // Noise only ever adds time, so a loop is judged by its best trial.
        for (best, series) in &mut loops {
            *best = series.samples.drain(..).fold(*best, f64::min);
        }
        loops.sort_by(|a, b| a.0.total_cmp(&b.0));
        let cut = loops[0].0 * margin;
        loops.retain(|&(best, _)| best <= cut);
    }
    let kept = loops.into_iter().take(KEPT).map(|(best, mut series)| {
        if best < turn.as_nanos() as f64 {
            timer.calibrate(&mut series, turn);
        }
        series
    });
    kept.collect()
}

/// The loop with the lowest median.
pub(super) fn fastest(loops: &[Series<PlainLoop>]) -> Option<Limit> {
    let median = |series: &Series<PlainLoop>| median(&series.samples).unwrap_or(f64::INFINITY);
    let series = loops
        .iter()
        .min_by(|a, b| median(a).total_cmp(&median(b)))?;
    Some(Limit {
        method: series.contender.name(),
        timing: series.timing()?,
    })
}

/// Whether an engine's samples are too fast to believe.
pub(super) fn is_exceeded(loops: &[Series<PlainLoop>], samples: &[f64]) -> bool {
    let times = fastest(loops).zip(median(samples));
    times.is_some_and(|(limit, ns)| limit.timing.ns.value > HIGHEST_CREDIBLE_SHARE * ns)
}
