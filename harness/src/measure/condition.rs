//! The conditions that a case is measured under.

use crate::cases::Case;
use crate::machine::{self, Placement, Topology};
use crate::record::{Cache, Key, Offsets, Pages};

/// As a thread count: as many as a placement has CPUs.
pub(crate) const ALL_THREADS: usize = usize::MAX;

/// Everything about a measurement but its case and its engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Condition {
    /// For each part of the placement.
    pub threads: usize,
    pub cache: Cache,
    pub pages: Pages,
    pub offsets: Offsets,
    pub placement: Placement,
}

impl Condition {
    /// The threads of all parts together.
    pub fn all_threads(&self) -> usize {
        self.threads * self.placement.parts(Topology::get()).len()
    }

    /// The engine and its instruction set are left empty.
    pub fn key(&self, case: &Case) -> Key {
        Key {
            case: case.to_string(),
            threads: self.all_threads(),
            cache: self.cache,
            pages: self.pages,
            offsets: self.offsets,
            cpu_node: self.placement.cpu,
            src_node: self.placement.src,
            dst_node: self.placement.dst,
            ..Key::default()
        }
    }
}

/// The values to combine. An empty list stands for the default.
#[derive(Default)]
pub(crate) struct ConditionGrid<'a> {
    pub threads: &'a [usize],
    pub caches: &'a [Cache],
    pub pages: &'a [Pages],
    pub offsets: &'a [usize],
}

impl ConditionGrid<'_> {
    /// Every combination, in an order that maps memory anew as seldom as it can.
    pub fn on(&self, placements: &[Placement], topology: &Topology) -> Vec<Condition> {
        let quota = machine::cpu_quota().map_or(usize::MAX, |cpus| cpus as usize);
        let mut conditions = Vec::new();
        for &placement in placements {
            let parts = placement.parts(topology);
            let cpus = parts.iter().map(|part| part.usable_cpus(topology).len());
            let all = cpus.min().unwrap_or(1).min(quota / parts.len()).max(1);
            let first = conditions.len();
            for &cache in or(self.caches, &[Cache::Warm]) {
                let usual = match cache {
                    Cache::Fresh => Pages::Small,
                    _ => Pages::Huge,
                };
                for &pages in or(self.pages, &[usual]) {
                    for &threads in or(self.threads, &[1, ALL_THREADS]) {
                        let threads = if threads == ALL_THREADS { all } else { threads };
                        for &offset in or(self.offsets, &[0]) {
                            let condition = Condition {
                                threads,
                                cache,
                                pages,
                                offsets: Offsets::both(offset),
                                placement,
                            };
                            if !conditions[first..].contains(&condition) {
                                conditions.push(condition);
                            }
                        }
                    }
                }
            }
            conditions[first..].sort_by_key(|condition| condition.pages == Pages::Small);
        }
        conditions
    }
}

fn or<'a, T>(given: &'a [T], default: &'a [T]) -> &'a [T] {
    if given.is_empty() { default } else { given }
}
