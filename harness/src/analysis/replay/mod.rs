//! Sets a model's layout changes beside their measurements: the ranking, and the remedies.

mod caveats;
mod pair;
mod remedies;
#[cfg(test)]
mod tests;
mod times;
mod totals;

pub(crate) use pair::{Winner, record as record_pair};
pub(crate) use totals::{Totals, Way};

use std::collections::HashSet;

use self::remedies::Model;
use self::times::Times;
use crate::cases::Case;
use crate::input::{Entry, Workload};
use crate::record::{Host, Replay, ReplayCase, Row};

/// Skipped lines kept in the run; `inspect` lists far more.
pub(crate) const MAX_SKIPPED: usize = 10_000;
/// The engine that a log came from.
const ONEDNN: &str = "onednn";

/// A case that was chosen for the replay.
struct Item<'a> {
    entry: &'a Entry,
    /// Its canonical text, by which rows know it.
    case: String,
    /// In a steady pass, or else in the whole file; 1 where that does not say.
    calls: u64,
    /// The logged time of those calls.
    logged_ms: Option<f64>,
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
pub(crate) fn record(workload: &Workload, cases: &[Case], rows: &[Row], host: &Host) -> Replay {
    let chosen: HashSet<_> = cases.iter().collect();
    let steady = |entry: &Entry| workload.passes().map(|_| entry.steady.cost);
    let entries = workload.entries.iter();
    let mut items: Vec<_> = entries
        .filter(|entry| chosen.contains(&entry.case))
        .map(|entry| Item {
            entry,
            case: entry.case.to_string(),
            calls: steady(entry)
                .map(|cost| cost.calls)
                .or(entry.calls)
                .unwrap_or(1),
            logged_ms: steady(entry)
                .map(|cost| cost.ms)
                .or(entry.logged.map(|logged| logged.total_ms)),
        })
        .collect();
    let times = Times::of(rows);
    // Set-up comes last, in the order of its own cost.
    let cost = |item: &Item| {
        let logged = || item.entry.logged.map(|logged| logged.median_ms);
        let each = times
            .as_ref()
            .map_or_else(logged, |times| times.ranking_ms(&item.case));
        [item.calls, item.entry.calls.unwrap_or(1)].map(|calls| each.unwrap_or(0.0) * calls as f64)
    };
    items.sort_by(|a, b| {
        let (a, b) = (cost(a), cost(b));
        b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1]))
    });

    let log = workload.log.as_ref();
    let model = times
        .as_ref()
        .map(|times| Model::new(workload, &items, times));
    let mut caveats = (log.zip(times.as_ref())).map_or_else(Vec::new, |(log, times)| {
        caveats::differences(log, &items, times, host)
    });
    if model.as_ref().is_some_and(|model| !model.has_own_kernels()) {
        caveats.push(
            "What a faster kernel would save is unknown, as the log's own were not measured: add \
             `--engine onednn --engine layoutbench`."
                .to_owned(),
        );
    }
    let case = |item: &Item| ReplayCase {
        case: item.case.clone(),
        calls: item.entry.calls.unwrap_or(1),
        logged: item.entry.logged,
        steady: steady(item.entry),
        left_out: item.entry.left_out.map(str::to_owned),
    };
    Replay {
        file: workload.name.clone(),
        logged_threads: log.and_then(|log| log.threads),
        logged_total_ms: log.map(|log| log.total_ms),
        skipped_share: workload.skipped_share(),
        cases: items.iter().map(case).collect(),
        skipped: workload.skipped.lines().take(MAX_SKIPPED).collect(),
        remedies: model.map_or_else(Vec::new, |model| model.remedies()),
        passes: workload.passes(),
        layout_ms: log.map(|log| log.layout_ms()),
        logged_cases_ms: log.map(|_| workload.logged_ms()),
        has_unknown_time: workload.skipped.has_unknown_time,
        caveats,
    }
}
