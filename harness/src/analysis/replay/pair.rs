//! Two logs of one model, side by side.

use anyhow::{Context, Result};

use crate::analysis::stats::grouped;
use crate::input::Workload;
use crate::record::{Change, Cost, LogPair, LogSide};

/// Which log's model is faster.
#[derive(Debug, PartialEq)]
pub(crate) enum Winner {
    /// This side is, by this factor.
    Side(usize, f64),
    /// The times of their steady passes overlap.
    TooClose,
    /// Only one repeats, so their times do not measure the same thing.
    Unknown,
}

/// With one steady pass in a log, its spread is unknown; this much is taken for noise.
const LEAST_DIFFERENCE: f64 = 1.02;

pub(crate) fn record(workloads: [&Workload; 2]) -> Result<LogPair> {
    let is_steady = workloads.iter().all(|workload| workload.passes().is_some());
    let (mut sides, mut kinds, mut cases) = (Vec::new(), Vec::new(), Vec::new());
    for (side, workload) in workloads.into_iter().enumerate() {
        let log = workload.log.as_ref().with_context(|| {
            format!(
                "{} is a {}, which holds no times; two files must both be oneDNN verbose logs",
                workload.name, workload.format
            )
        })?;
        sides.push(LogSide {
            file: workload.name.clone(),
            threads: log.threads,
            isa: log.isa.clone(),
            total_ms: log.total_ms,
            passes: log.passes,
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
                if is_steady { entry.steady.cost } else { total },
            ));
        }
    }
    Ok(LogPair {
        sides: sides.try_into().expect("there are two workloads"),
        kinds: changes(kinds),
        cases: changes(cases),
    })
}

/// The largest change first.
fn changes(costs: Vec<(String, usize, Cost)>) -> Vec<Change> {
    let ran = costs.into_iter().filter(|(.., cost)| cost.calls > 0);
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
            (Some(fast), Some(slow)) if fast.high_ms >= slow.low_ms => Winner::TooClose,
            _ if factor.is_finite() && factor >= LEAST_DIFFERENCE => Winner::Side(fast, factor),
            _ => Winner::TooClose,
        }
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
