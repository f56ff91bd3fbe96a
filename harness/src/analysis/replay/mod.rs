//! Sets a model's layout changes beside their measurements: the ranking, and the remedies.

mod caveats;
mod lines;
mod pair;
mod remedies;
#[cfg(test)]
mod tests;
mod times;
mod totals;

pub(crate) use lines::{Line, lines, sites};
pub(crate) use pair::{Winner, record as record_pair};
pub(crate) use totals::{Totals, Way};

use std::collections::HashSet;

use self::remedies::Model;
use self::times::Times;
use crate::cases::Case;
use crate::input::{Entry, Purpose, Target, Workload};
use crate::record::{Host, Recorder, Replay, ReplayCase, Row};

/// Skipped lines kept in the run; `inspect` lists far more.
pub(crate) const MAX_SKIPPED: usize = 10_000;
/// The engine that a log came from.
const ONEDNN: &str = "onednn";

/// The engine that a trace of PyTorch came from, and ours as its users would call it.
pub(crate) const TORCH: &str = "torch";
pub(crate) const LB_COPY: &str = "lb.copy";

/// The calls of a chosen case from one place; or all of them, if the file has no times.
struct Item<'a> {
    entry: &'a Entry,
    /// Its canonical text, by which rows know it.
    case: String,
    source: Option<&'a str>,
    purpose: Purpose,
    /// In a steady pass, or else in the whole file; 1 where that does not say.
    calls: u64,
    /// The logged time of those calls.
    logged_ms: Option<f64>,
}

/// In the order to measure them, so that an interrupted replay has what matters most.
pub(crate) fn costliest_first(workload: &Workload) -> Vec<Case> {
    let cost = |entry: &Entry| match entry.logged {
        Some(logged) => logged.median_ms,
        None => entry.case.bytes() as f64,
    } * entry.calls.unwrap_or(1) as f64;
    let mut entries: Vec<_> = workload.entries.iter().collect();
    entries.sort_by(|a, b| (b.steady.ms.total_cmp(&a.steady.ms)).then(cost(b).total_cmp(&cost(a))));
    entries
        .into_iter()
        .map(|entry| entry.case.clone())
        .collect()
}

fn items<'a>(workload: &'a Workload, chosen: &HashSet<&Case>) -> Vec<Item<'a>> {
    let item = |entry: &'a Entry| Item {
        entry,
        case: entry.case.to_string(),
        source: None,
        purpose: Purpose::Other,
        calls: entry.calls.unwrap_or(1),
        logged_ms: None,
    };
    let mut items: Vec<_> = match &workload.log {
        None => workload.entries.iter().map(item).collect(),
        Some(log) => Vec::from_iter(log.sites.iter().filter_map(|site| match site.target {
            Target::Case(id) => Some(Item {
                source: site.origin.source.as_deref(),
                purpose: site.origin.purpose,
                calls: site.cost.calls,
                logged_ms: Some(site.cost.ms),
                ..item(&workload.entries[id])
            }),
            Target::Skipped(_) => None,
        })),
    };
    items.retain(|item| chosen.contains(&item.entry.case));
    items
}

/// The record of replaying `cases`, given the rows measured so far.
pub(crate) fn record(workload: &Workload, cases: &[Case], rows: &[Row], host: &Host) -> Replay {
    let chosen: HashSet<_> = cases.iter().collect();
    let recorder = workload.recorder();
    let (items, times) = (items(workload, &chosen), Times::of(rows, recorder));
    let case = |entry: &Entry| ReplayCase {
        case: entry.case.to_string(),
        calls: entry.calls.unwrap_or(1),
        logged: entry.logged,
        steady: workload.passes().map(|_| entry.steady),
        left_out: entry.left_out.map(str::to_owned),
        assumed: entry.assumed.map(str::to_owned),
    };
    let entries = workload
        .entries
        .iter()
        .filter(|entry| chosen.contains(&entry.case));
    let mut cases: Vec<_> = entries.map(case).collect();
    // Set-up comes last, in the order of its own cost.
    let cost = |case: &ReplayCase| {
        let each = match times.as_ref().filter(|_| recorder == Recorder::OneDnn) {
            Some(times) => times.ranking_ms(&case.case),
            None => case.logged.map(|logged| logged.median_ms),
        };
        [case.counted_calls(), case.calls].map(|calls| each.unwrap_or(0.0) * calls as f64)
    };
    cases.sort_by(|a, b| {
        let (a, b) = (cost(a), cost(b));
        b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1]))
    });

    let log = workload.log.as_ref();
    let model = times.as_ref().map(|times| Model {
        workload,
        items: &items,
        times,
    });
    let mut caveats = (log.zip(times.as_ref())).map_or_else(Vec::new, |(log, times)| {
        caveats::differences(log, &items, times, host)
    });
    caveats.extend(workload.note.clone());
    caveats.extend(model.iter().flat_map(Model::unknowns));
    Replay {
        file: workload.name.clone(),
        logged_threads: log.and_then(|log| log.threads),
        logged_total_ms: log.map(|log| log.total_ms),
        skipped_share: workload.skipped_share(),
        cases,
        skipped: workload.skipped.lines().take(MAX_SKIPPED).collect(),
        remedies: model.map_or_else(Vec::new, |model| model.remedies()),
        passes: workload.passes(),
        layout_ms: log.map(|log| log.layout_ms()),
        logged_cases_ms: log.map(|_| workload.logged_ms()),
        has_unknown_time: workload.skipped.has_unknown_time,
        caveats,
        recorder,
        whole_ms: log.map(|log| log.whole_ms),
        sites: sites(workload),
        stalled: log.and_then(|log| log.stalled),
    }
}
