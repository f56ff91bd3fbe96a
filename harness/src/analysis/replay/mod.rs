//! Sets a model's layout changes beside their measurements: the ranking, and the remedies.

mod remedies;
#[cfg(test)]
mod tests;
mod times;

use std::collections::HashSet;

use self::times::Times;
use crate::cases::Case;
use crate::input::{Entry, Workload};
use crate::record::{Replay, ReplayCase, Row};

/// Skipped lines kept in the run; `inspect` lists far more.
pub(crate) const MAX_SKIPPED: usize = 10_000;

/// A case that was chosen for the replay.
struct Item<'a> {
    entry: &'a Entry,
    /// Its canonical text, by which rows know it.
    case: String,
    /// 1 where the file does not say.
    calls: u64,
}

/// In the order to measure them, so that an interrupted replay has what matters most.
pub(crate) fn costliest_first(workload: &Workload) -> Vec<Case> {
    let cost = |entry: &Entry| match entry.logged {
        Some(logged) => logged.total_ms,
        None => entry.case.bytes() as f64 * entry.calls.unwrap_or(1) as f64,
    };
    let mut entries: Vec<_> = workload.entries.iter().collect();
    entries.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    entries
        .into_iter()
        .map(|entry| entry.case.clone())
        .collect()
}

/// The record of replaying `cases`, given the rows measured so far.
pub(crate) fn record(workload: &Workload, cases: &[Case], rows: &[Row]) -> Replay {
    let chosen: HashSet<_> = cases.iter().collect();
    let entries = workload.entries.iter();
    let mut items: Vec<_> = entries
        .filter(|entry| chosen.contains(&entry.case))
        .map(|entry| Item {
            entry,
            case: entry.case.to_string(),
            calls: entry.calls.unwrap_or(1),
        })
        .collect();
    let times = Times::of(rows);
    let cost = |item: &Item| match (&times, item.entry.logged) {
        (Some(times), _) => times.ranking_ms(&item.case).unwrap_or(0.0) * item.calls as f64,
        (None, logged) => logged.map_or(0.0, |logged| logged.total_ms),
    };
    items.sort_by(|a, b| cost(b).total_cmp(&cost(a)));

    let log = workload.log.as_ref();
    let case = |item: &Item| ReplayCase {
        case: item.case.clone(),
        calls: item.calls,
        logged: item.entry.logged,
    };
    Replay {
        file: workload.name.clone(),
        logged_threads: log.and_then(|log| log.threads),
        logged_total_ms: log.map(|log| log.total_ms),
        skipped_share: workload.skipped_share(),
        cases: items.iter().map(case).collect(),
        skipped: workload.skipped.lines().take(MAX_SKIPPED).collect(),
        remedies: times.map_or_else(Vec::new, |times| remedies::all(workload, &items, &times)),
    }
}
