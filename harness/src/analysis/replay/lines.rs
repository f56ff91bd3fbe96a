//! A file's moves, gathered by the line of the program that caused them.

use crate::analysis::stats::{distinct, grouped};
use crate::input::{self, Target, Workload};
use crate::record::{Cost, Site};
use crate::text;

/// The sites of one [place](Site::place).
pub(crate) struct Line<'a> {
    pub(crate) place: &'a str,
    /// Never empty.
    pub(crate) sites: Vec<&'a Site>,
    pub(crate) cost: Cost,
}

impl Line<'_> {
    pub(crate) fn operators(&self) -> String {
        text::joined(
            distinct(self.sites.iter().map(|site| &site.operator))
                .into_iter()
                .take(3),
            ", ",
        )
    }
}

/// The file's sites as they are stored, the costliest first.
pub(crate) fn sites(workload: &Workload) -> Vec<Site> {
    let site = |input::Site {
                    target,
                    origin,
                    cost,
                }: &input::Site| {
        let (case, reason) = match *target {
            Target::Case(id) => (Some(workload.entries[id].case.to_string()), None),
            Target::Skipped(id) => (None, Some(workload.skipped.reasons[id].text.clone())),
        };
        Site {
            case,
            reason,
            source: origin.source.as_deref().map(str::to_owned),
            operator: origin.operator.to_string(),
            cost: *cost,
        }
    };
    let mut sites: Vec<_> = workload
        .log
        .iter()
        .flat_map(|log| &log.sites)
        .map(site)
        .collect();
    sites.sort_by(|a, b| b.cost.ms.total_cmp(&a.cost.ms));
    sites
}

/// The costliest first.
pub(crate) fn lines(sites: &[Site]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for (place, sites) in grouped(sites, |site| site.place()) {
        let cost = sites.iter().map(|site| site.cost).sum();
        lines.push(Line { place, sites, cost });
    }
    lines.sort_by(|a, b| b.cost.ms.total_cmp(&a.cost.ms));
    lines
}
