//! Two logs or traces of one model, side by side.

use anyhow::{Context, Result, ensure};

use crate::analysis::stats::grouped;
use crate::input::Workload;
use crate::record::{Change, Cost, LogPair, LogSide, Passes, Recorder};

/// Which log's model is faster.
#[derive(Debug, PartialEq)]
pub(crate) enum Winner {
    /// This side is, by this factor.
    Side(usize, f64),
    /// The times of their steady passes overlap.
    TooClose,
    /// Not both show their passes, so their times may not measure the same thing.
    Unknown,
}

/// With one steady pass in a log, its spread is unknown; this much is taken for noise.
const LEAST_DIFFERENCE: f64 = 1.02;
/// A first pass, and the six that a median's 95% interval needs.
const FEWEST_PASSES: u64 = 7;

pub(crate) fn record(workloads: [&Workload; 2]) -> Result<LogPair> {
    let is_steady = workloads.iter().all(|workload| workload.passes().is_some());
    let (mut sides, mut kinds, mut cases) = (Vec::new(), Vec::new(), Vec::new());
    for (side, workload) in workloads.into_iter().enumerate() {
        let log = workload.log.as_ref().with_context(|| {
            format!(
                "{} is a {}, which holds no times; two files must both be logs or traces",
                workload.name, workload.format
            )
        })?;
        sides.push(LogSide {
            file: workload.name.clone(),
            threads: log.threads,
            isa: log.isa.clone(),
            total_ms: log.total_ms,
            passes: log.passes,
            recorder: log.recorder,
            stalled: log.stalled,
        });
        for kind in &log.kinds {
            kinds.push((
                kind.name.clone(),
                side,
                if is_steady { kind.steady } else { kind.total },
            ));
        }
        for entry in &workload.entries {
            let total = Cost {
                calls: entry.calls.unwrap_or(0),
                ms: entry.logged.map_or(0.0, |logged| logged.total_ms),
            };
            cases.push((
                entry.case.to_string(),
                side,
                if is_steady { entry.steady } else { total },
            ));
        }
    }
    ensure!(
        (sides[0].recorder == Recorder::OneDnn) == (sides[1].recorder == Recorder::OneDnn),
        "a oneDNN log holds only a part of a pass, so it cannot be compared with a trace; record both the same way"
    );
    Ok(LogPair {
        sides: sides.try_into().expect("there are two workloads"),
        kinds: changes(kinds),
        cases: changes(cases),
    })
}

/// The largest change first.
fn changes(costs: Vec<(String, usize, Cost)>) -> Vec<Change> {
    let ran = costs
        .into_iter()
        .filter(|(.., cost)| *cost != Cost::default());
    let change = |(name, found): (String, Vec<(String, usize, Cost)>)| {
        let mut costs = [Cost::default(); 2];
        found
            .into_iter()
            .for_each(|(_, side, cost)| costs[side] += cost);
        Change { name, costs }
    };
    let mut changes: Vec<_> = grouped(ran, |(name, ..)| name.clone())
        .into_iter()
        .map(change)
        .collect();
    changes.sort_by(|a, b| b.ms().abs().total_cmp(&a.ms().abs()));
    changes
}

impl LogPair {
    /// Whether its times are those of a steady pass, and not of the whole logs.
    pub(crate) fn is_steady(&self) -> bool {
        self.sides.iter().all(|side| side.passes.is_some())
    }

    /// The times that are compared.
    pub(crate) fn ms(&self) -> [f64; 2] {
        self.sides.each_ref().map(|side| match side.passes {
            Some(passes) if self.is_steady() => passes.pass_ms,
            _ => side.total_ms,
        })
    }

    pub(crate) fn winner(&self) -> Winner {
        let ms = self.ms();
        let (fast, slow) = if ms[1] < ms[0] { (1, 0) } else { (0, 1) };
        let factor = ms[slow] / ms[fast];
        match (self.sides[fast].passes, self.sides[slow].passes) {
            (Some(_), None) | (None, Some(_)) => Winner::Unknown,
            // How many passes a trace without steps holds is unknown.
            (None, None) if self.sides[0].recorder != Recorder::OneDnn => Winner::Unknown,
            (Some(fast), Some(slow)) if fast.high_ms >= slow.low_ms => Winner::TooClose,
            _ if factor.is_finite() && factor >= LEAST_DIFFERENCE => Winner::Side(fast, factor),
            _ => Winner::TooClose,
        }
    }

    /// About how many passes of each would tell the two apart, if they differ as they seem to and
    /// by [`LEAST_DIFFERENCE`] at least. An interval narrows with the root of their number.
    pub(crate) fn passes_needed(&self) -> u64 {
        let [Some(a), Some(b)] = self.sides.each_ref().map(|side| side.passes) else {
            return FEWEST_PASSES;
        };
        let least = (LEAST_DIFFERENCE - 1.0) * a.pass_ms.min(b.pass_ms);
        let difference = (a.pass_ms - b.pass_ms).abs().max(least);
        let spread = |side: Passes| (side.high_ms - side.low_ms) / 2.0 * (side.timed as f64).sqrt();
        let needed = ((spread(a) + spread(b)) / difference).powi(2).ceil() as u64;
        (needed.saturating_add(1).max(FEWEST_PASSES)).max(a.timed.min(b.timed).saturating_mul(2))
    }

    /// Whether the two seem to differ by enough for one to win, given enough passes.
    pub(crate) fn seem_to_differ(&self) -> bool {
        let [a, b] = self.ms();
        a.max(b) >= LEAST_DIFFERENCE * a.min(b)
    }

    /// If the winner has more set-up: the passes that it takes to make up for that.
    pub(crate) fn break_even(&self) -> Option<u64> {
        let Winner::Side(fast, _) = self.winner() else {
            return None;
        };
        let (fast, slow) = (self.sides[fast].passes?, self.sides[1 - fast].passes?);
        let passes = (fast.setup_ms - slow.setup_ms) / (slow.pass_ms - fast.pass_ms);
        (passes > 0.0).then_some(passes.ceil() as u64)
    }
}

impl Change {
    /// The second log's time less the first's.
    pub(crate) fn ms(&self) -> f64 {
        self.costs[1].ms - self.costs[0].ms
    }
}
