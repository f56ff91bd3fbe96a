//! What a ratio between separate runs can show. They were not timed in turns, so each row's own
//! interval says nothing of how far the machine drifted between them.

use super::ratios::{Ratio, Summary};
use super::stats::geometric_mean;
use crate::record::{Estimate, Verdict};

/// How far apart, in percent, separate runs of the same code put a share of the limit.
/// docs/reports.md has the measurement.
pub const NOISE_PERCENT: f64 = 30.0;

/// Part of the drift is common to all cases, so no mean is surer than this factor.
const LEAST_NOISE: f64 = 1.1;
/// The factor by which one case on one thread may differ between runs of one build.
pub const NOISE: f64 = 1.0 + NOISE_PERCENT / 100.0;

/// Why a mean differs from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Noise,
    /// The limit moved as far.
    Machine,
    Engine,
}

/// The noise in percent on this many threads. Several also depend on where their CPUs lie, so
/// their noise counts twice.
pub fn noise_on(threads: usize, percent: f64) -> f64 {
    100.0 * ((1.0 + percent / 100.0).powi(threads.clamp(1, 2) as i32) - 1.0)
}

/// The verdict on a ratio of times, which is also known as `other`. A change must show in both.
pub fn verdict(ratio: Estimate, other: f64, margin_percent: f64) -> Verdict {
    let judge = |ratio| Verdict::of_ratio(ratio, margin_percent);
    match (judge(ratio), judge(Estimate::exact(other))) {
        (verdict, other) if verdict == other || verdict == Verdict::Unchanged => verdict,
        _ => Verdict::Undecided,
    }
}

impl Ratio<'_> {
    pub fn is_between_runs(&self) -> bool {
        !std::ptr::eq(self.point.run, self.base.run)
    }

    /// Whether its whole interval is below 1 and, between runs, neither noise nor the machine
    /// explains that.
    pub fn is_slower(&self) -> bool {
        let time = self.point.ns.over(self.base.ns);
        verdict(time, self.against_limits().recip(), self.noise()) == Verdict::Slower
    }

    /// In percent.
    fn noise(&self) -> f64 {
        let percent = f64::from(self.is_between_runs()) * NOISE_PERCENT;
        noise_on(self.point.conditions.threads, percent)
    }

    /// The ratio of the shares of the limit where drift cancels in it, and else that of the times.
    fn against_limits(&self) -> f64 {
        let (ours, theirs) = (self.point.run, self.base.run);
        let alike = ours.host.cpu == theirs.host.cpu
            && ours.settings.limit_version == theirs.settings.limit_version;
        let shares = self.point.share().zip(self.base.share());
        let shares = shares.filter(|_| alike && self.is_between_runs());
        shares.map_or(self.value.value, |(ours, theirs)| ours / theirs)
    }
}

impl Summary<'_> {
    pub fn cause(&self) -> Cause {
        if !self.lowest.is_between_runs() {
            return Cause::Engine;
        }
        let noise = (self.ratios.iter().map(Ratio::noise).fold(0.0, f64::max) / 100.0).ln_1p();
        let margin = (noise / (self.ratios.len() as f64).sqrt()).max(LEAST_NOISE.ln());
        let against_limits = geometric_mean(self.ratios.iter().map(Ratio::against_limits));
        let (change, own_change) = (self.mean.ln(), against_limits.unwrap_or(1.0).ln());
        match (change.abs() > margin, own_change * change.signum() > margin) {
            (false, _) => Cause::Noise,
            (true, false) => Cause::Machine,
            (true, true) => Cause::Engine,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::sources;
    use crate::analysis::{Data, ratios};
    use crate::record::testing::{row, run};

    #[test]
    fn a_change_between_runs_must_pass_the_noise_in_time_and_against_the_limit() {
        for (cases, ns, limit_ns, cpu, cause, slower) in [
            (1, 120.0, 50.0, "Test CPU", Cause::Noise, 0),
            (1, 140.0, 50.0, "Test CPU", Cause::Engine, 1),
            (1, 140.0, 70.0, "Test CPU", Cause::Machine, 0),
            (1, 140.0, 70.0, "another", Cause::Engine, 1),
            (1, 100.0, 90.0, "Test CPU", Cause::Noise, 0),
            (16, 120.0, 50.0, "Test CPU", Cause::Engine, 0),
            (16, 108.0, 50.0, "Test CPU", Cause::Noise, 0),
        ] {
            let timed = |ns, limit_ns| {
                run((1..=cases).map(|n| row(&format!("copy u8 {n} a"), "naive", ns, limit_ns)))
            };
            let mut later = timed(ns, limit_ns);
            later.host.cpu = cpu.into();
            let sources = sources([timed(100.0, 50.0), later]);
            let data = Data::new(&sources, None);
            let all = Summary::of(ratios::speedups(&data)).unwrap();
            assert_eq!(
                (all.cause(), all.slower().len()),
                (cause, slower),
                "{ns} {limit_ns}"
            );
        }
    }
}
