//! What a ratio between separate runs can show. They were not timed in turns, so each row's own
//! interval says nothing of how far the machine drifted between them.

use super::compare::NOISE_PERCENT;
use super::ratios::{Ratio, Summary};
use super::stats::geometric_mean;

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

impl Ratio<'_> {
    pub fn is_between_runs(&self) -> bool {
        !std::ptr::eq(self.point.run, self.base.run)
    }

    /// Whether its whole interval is below 1 and, between runs, neither noise nor the machine
    /// explains that.
    pub fn is_slower(&self) -> bool {
        self.value.high.max(self.against_limits()) * self.noise() < 1.0
    }

    /// Several threads also depend on where their CPUs lie, so their noise counts twice.
    fn noise(&self) -> f64 {
        match self.point.conditions.threads {
            _ if !self.is_between_runs() => 1.0,
            0 | 1 => NOISE,
            _ => NOISE * NOISE,
        }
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
        let noise = self
            .ratios
            .iter()
            .map(Ratio::noise)
            .fold(1.0, f64::max)
            .ln();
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
