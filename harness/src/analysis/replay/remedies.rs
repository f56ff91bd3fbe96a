//! What could be saved. Every figure is a count from the file times a time measured in this run;
//! no logged time enters one.

use super::Item;
use super::times::Times;
use crate::input::Workload;
use crate::record::{Cache, Estimate, Remedy};
use crate::units;

/// The engine that a log came from.
const ONEDNN: &str = "onednn";

/// The largest saving first.
pub(super) fn all(workload: &Workload, items: &[Item], times: &Times) -> Vec<Remedy> {
    let from_log = workload.log.is_some();
    let model = Model {
        items,
        times,
        engine: match times.engines.contains(&ONEDNN) {
            true => ONEDNN,
            false => times.engines[0],
        },
    };
    let passes = workload.log.as_ref().and_then(|log| log.passes);
    let remedies = [
        model
            .faster_kernel()
            .or_else(|| model.room_to_the_limit(from_log)),
        model.reuse(),
        passes.and_then(|passes| model.pack_once(passes)),
        model.stop_flipping(),
    ];
    let mut remedies: Vec<_> = remedies.into_iter().flatten().collect();
    remedies.sort_by(|a, b| b.saved_ms.total_cmp(&a.saved_ms));
    remedies
}

struct Model<'a> {
    items: &'a [Item<'a>],
    times: &'a Times<'a>,
    /// The one that stands for the model's kernels today.
    engine: &'a str,
}

/// A remedy's effect, summed over the cases it helps.
struct Saving<'a> {
    ms: f64,
    calls: u64,
    cases: usize,
    largest: (&'a str, f64),
}

impl Model<'_> {
    fn faster_kernel(&self) -> Option<Remedy> {
        let Self { times, engine, .. } = *self;
        let against = |other: &str| {
            let saving = self.sum(|item| {
                let faster = times.ms(&item.case, other, times.cache)?;
                Some((item.calls, gain(self.ms(item)?, faster)))
            })?;
            let how = format!(
                "{other} in place of {engine}, {}, where it is faster",
                times.cache
            );
            Some(saving.remedy("Use a faster kernel", &how))
        };
        let others = times.engines.iter().filter(|&&other| other != engine);
        let remedies = others.filter_map(|other| against(other));
        remedies.max_by(|a, b| a.saved_ms.total_cmp(&b.saved_ms))
    }

    fn room_to_the_limit(&self, from_log: bool) -> Option<Remedy> {
        let saving = self.sum(|item| {
            let limit = self.times.limit_ms(&item.case, self.engine)?;
            Some((item.calls, gain(self.ms(item)?, limit)))
        })?;
        let how = format!(
            "The limit in place of {}, {}",
            self.engine, self.times.cache
        );
        let mut remedy = saving.remedy("Use a faster kernel (at most)", &how);
        if from_log && self.engine != ONEDNN {
            remedy.detail += " The log's own kernels were not measured: to set them beside \
                these, add `--engine onednn --engine layoutbench`.";
        }
        Some(remedy)
    }

    fn reuse(&self) -> Option<Remedy> {
        let saving = self.sum(|item| {
            let ms = |cache| self.times.ms(&item.case, self.engine, cache);
            Some((item.calls, gain(ms(Cache::Fresh)?, ms(Cache::Warm)?)))
        })?;
        let how = format!(
            "Warm in place of fresh with {}, if every call now gets newly mapped memory",
            self.engine
        );
        Some(saving.remedy("Reuse the destination (at most)", &how))
    }

    fn pack_once(&self, passes: u64) -> Option<Remedy> {
        let with = format!("{} {}", self.engine, self.times.cache);
        if passes > 1 {
            let saving = self.sum(|item| {
                let repeats = item.calls.saturating_sub(item.entry.weight_tensors?);
                Some((repeats, self.ms(item)?.value))
            })?;
            let how = format!("Weights packed again in {passes} passes, at the times of {with}");
            return Some(saving.remedy("Pack weights once", &how));
        }
        let packing = self.sum(|item| {
            item.entry.weight_tensors?;
            Some((item.calls, self.ms(item)?.value))
        })?;
        Some(Remedy {
            title: "Pack weights once".to_owned(),
            detail: format!(
                "The log seems to hold one pass, which has to pack them. If later passes pack \
                 them too, each would save {} ms with {with}.",
                units::number(packing.ms)
            ),
            saved_ms: 0.0,
        })
    }

    fn stop_flipping(&self) -> Option<Remedy> {
        let saving = self.sum(|item| Some((item.entry.round_trips, self.ms(item)?.value)))?;
        let how = format!(
            "Reorders that flip a layout and flip it back before any layer with weights ran, at \
             the times of {} {}",
            self.engine, self.times.cache
        );
        Some(saving.remedy("Keep one layout between layers", &how))
    }

    fn ms(&self, item: &Item) -> Option<Estimate> {
        self.times.ms(&item.case, self.engine, self.times.cache)
    }

    /// `each` gives the calls that a case would have helped, and the milliseconds saved on each.
    fn sum(&self, each: impl Fn(&Item) -> Option<(u64, f64)>) -> Option<Saving<'_>> {
        let helped = self.items.iter().filter_map(|item| {
            let (calls, ms) = each(item)?;
            let ms = calls as f64 * ms;
            (ms > 0.0).then_some(Saving {
                ms,
                calls,
                cases: 1,
                largest: (&item.case, ms),
            })
        });
        helped.reduce(|a, b| Saving {
            ms: a.ms + b.ms,
            calls: a.calls.saturating_add(b.calls),
            cases: a.cases + b.cases,
            largest: if b.largest.1 > a.largest.1 {
                b.largest
            } else {
                a.largest
            },
        })
    }
}

/// Nothing unless the intervals are apart, or noise alone would add up to a saving.
fn gain(before: Estimate, after: Estimate) -> f64 {
    if after.high < before.low {
        before.value - after.value
    } else {
        0.0
    }
}

impl Saving<'_> {
    fn remedy(&self, title: &str, how: &str) -> Remedy {
        Remedy {
            title: title.to_owned(),
            detail: format!(
                "{how}: {} of {}. The most, {} ms, is in {}.",
                units::count(self.calls as usize, "call"),
                units::count(self.cases, "case"),
                units::number(self.largest.1),
                self.largest.0
            ),
            saved_ms: self.ms,
        }
    }
}
