//! What could be saved. A saving is a part of what the file spends on its cases, so it never
//! exceeds that: calls that the log shows to be needless, or a ratio measured here side by side.

use std::collections::{BTreeSet, HashMap};

use super::times::Times;
use super::{Item, ONEDNN};
use crate::analysis::stats::greatest;
use crate::cases::{Case, Op};
use crate::engines::BUILT_IN;
use crate::input::{SLOW, Workload};
use crate::record::{Cache, CodeLine, Estimate, Remedy};
use crate::units;

/// A remedy that saves less of a pass, or of the file, is left out.
const LEAST_SHARE: f64 = 0.01;
/// Where this share of the reorders between two layouts are round trips, the framework converts
/// around every layer, and all of them would go.
const HABIT: f64 = 0.25;

/// What a saving rests on, the firmest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The log holds the calls that would go, with their times.
    Logged,
    /// Both ways were timed here.
    Measured,
    /// The log has slow calls, and a measurement here shows what could explain them.
    Inferred,
    /// The limit is faster, but no kernel that was measured is.
    UpperBound,
}

pub(super) struct Model<'a> {
    workload: &'a Workload,
    items: &'a [Item<'a>],
    times: &'a Times<'a>,
    passes: Option<u64>,
}

/// A remedy's effect, summed over the cases it helps.
struct Saving<'a> {
    /// In a steady pass, or in the whole file if that does not repeat.
    ms: f64,
    total_ms: f64,
    cases: usize,
    largest: (&'a Case, f64),
}

impl<'a> Model<'a> {
    pub(super) fn new(workload: &'a Workload, items: &'a [Item<'a>], times: &'a Times<'a>) -> Self {
        let passes = workload.passes().map(|passes| passes.count);
        Self {
            workload,
            items,
            times,
            passes,
        }
    }

    /// The firmest evidence first, and within it the largest saving.
    pub(super) fn remedies(&self) -> Vec<Remedy> {
        let whole_ms = match (self.workload.passes(), &self.workload.log) {
            (Some(passes), _) => passes.pass_ms,
            (None, Some(log)) => log.total_ms,
            (None, None) => (self.items.iter())
                .filter_map(|item| Some(self.ms(item)?.value * item.calls as f64))
                .sum(),
        };
        let matters = |(_, remedy): &(Evidence, Remedy)| {
            remedy.saved_pass_ms.unwrap_or(remedy.saved_ms) >= LEAST_SHARE * whole_ms
        };
        let kernel = self
            .faster_kernel()
            .filter(matters)
            .or_else(|| self.room_to_the_limit());
        let remedies = [
            self.keep_one_layout(),
            self.pack_once(),
            kernel,
            self.reuse(),
        ];
        let mut remedies: Vec<_> = remedies.into_iter().flatten().filter(matters).collect();
        remedies.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.saved_ms.total_cmp(&a.1.saved_ms)));
        remedies.into_iter().map(|(_, remedy)| remedy).collect()
    }

    /// Whether the base engine can stand for the kernels that the model runs today.
    pub(super) fn has_own_kernels(&self) -> bool {
        self.workload.log.is_none() || self.times.base() != BUILT_IN
    }

    fn keep_one_layout(&self) -> Option<(Evidence, Remedy)> {
        // A tensor that changes its shape between two layers makes the same trip in two cases.
        let layouts = |item: &Item| {
            let Case { op, src, dst, .. } = &item.entry.case;
            let is_between_layers = *op == Op::Reorder && !item.entry.packs_weights;
            is_between_layers.then(|| BTreeSet::from([src.tag(), dst.tag()]))
        };
        let mut trips: HashMap<_, [u64; 2]> = HashMap::new();
        for item in self.items.iter().filter(|item| item.calls > 0) {
            let [round, all] = trips.entry(layouts(item)).or_default();
            *round += item.entry.round_trips;
            *all = all.saturating_add(item.entry.calls.unwrap_or(0));
        }
        let saving = self.sum(0, |item| {
            let &[round, all] = trips.get(&Some(layouts(item)?))?;
            let is_habit = round as f64 >= HABIT * all as f64;
            let share = item.entry.round_trips as f64 / item.entry.calls? as f64;
            Some(item.logged_ms? * if is_habit { 1.0 } else { share })
        })?;
        let case = saving.largest.0;
        let is_channels_first = [&case.src, &case.dst]
            .iter()
            .any(|side| **side == side.row_major());
        let format = match case.src.rank() {
            4 if is_channels_first => Some("channels_last"),
            5 if is_channels_first => Some("channels_last_3d"),
            _ => None,
        };
        let pytorch =
            format.map(|format| format!("model = model.to(memory_format=torch.{format})"));
        let mut lines = Vec::from_iter(pytorch.as_deref().map(|code| ("PyTorch", code)));
        lines.push(("oneDNN", "memory::desc next_src = previous_pd.dst_desc();"));
        let how = "The log's reorders between two layouts that it leaves and returns to with no \
            layer in between. In the layout that stays, layers and their packing may run at another speed";
        Some(self.remedy(
            "Keep one layout between layers",
            Evidence::Logged,
            how,
            &saving,
            &lines,
        ))
    }

    fn pack_once(&self) -> Option<(Evidence, Remedy)> {
        self.passes?;
        let saving = self.sum(1, |item| {
            item.logged_ms.filter(|_| item.entry.packs_weights)
        })?;
        let lines = [
            (
                "PyTorch",
                "model = torch.compile(model)  # and run with TORCHINDUCTOR_FREEZING=1",
            ),
            (
                "oneDNN",
                "reorder(weights, packed).execute(stream, weights, packed); // before the loop",
            ),
        ];
        let how = "The log's reorders that pack a layer's weights again in every pass";
        Some(self.remedy("Pack weights once", Evidence::Logged, how, &saving, &lines))
    }

    fn faster_kernel(&self) -> Option<(Evidence, Remedy)> {
        let (times, base) = (self.times, self.times.base());
        let against = |other: &'a str| {
            let after = |item: &Item| times.ms(&item.case, other, times.cache);
            Some((other, self.sum(0, |item| self.gain(item, after(item)?))?))
        };
        let others = times.engines.iter().copied().filter(|&other| other != base);
        let (other, saving) = greatest(others.filter_map(against), |(_, saving)| saving.ms)?;
        let how = format!(
            "{other} in place of {base}, {}, where it is faster",
            times.cache
        );
        let lines = match other {
            ONEDNN => [("oneDNN", "reorder(src, dst).execute(stream, src, dst);")],
            _ if base == ONEDNN => [(
                "oneDNN",
                "layoutbench_run(plan, src.get_data_handle(), dst.get_data_handle());",
            )],
            _ => [("C", "layoutbench_run(plan, src, dst);")],
        };
        Some(self.remedy(
            "Use a faster kernel",
            Evidence::Measured,
            &how,
            &saving,
            &lines,
        ))
    }

    fn room_to_the_limit(&self) -> Option<(Evidence, Remedy)> {
        let (times, base) = (self.times, self.times.base());
        let saving = self.sum(0, |item| self.gain(item, times.limit_ms(&item.case, base)?))?;
        let how = format!(
            "The limit in place of {base}, {}; no kernel that was measured reaches it",
            times.cache
        );
        let why = format!(
            "layoutbench why '{}' --engine {}",
            saving.largest.0,
            shlex::try_quote(base).ok()?
        );
        let lines = [("a shell", why.as_str())];
        Some(self.remedy(
            "Use a faster kernel (at most)",
            Evidence::UpperBound,
            &how,
            &saving,
            &lines,
        ))
    }

    fn reuse(&self) -> Option<(Evidence, Remedy)> {
        let saving = self.sum(0, |item| {
            let ms = |cache| self.times.ms(&item.case, self.times.base(), cache);
            let (fresh, warm) = (ms(Cache::Fresh)?, ms(Cache::Warm)?);
            let at_most = (fresh.value - warm.value) * item.calls as f64;
            let above_fastest = item.logged_ms? - item.entry.logged?.min_ms * item.calls as f64;
            (fresh.over(warm).is_slower(0.0))
                .then(|| item.entry.steady.slow_ms.min(at_most).min(above_fastest))
        })?;
        let how = format!(
            "After the first pass, logged calls that took {SLOW} times their fastest or more, as \
             far as newly mapped memory costs that much here. Other load on the machine looks the same"
        );
        let lines = [
            (
                "PyTorch",
                "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000 python model.py",
            ),
            (
                "oneDNN",
                "memory dst(pd.dst_desc(), engine); // before the loop",
            ),
        ];
        Some(self.remedy(
            "Reuse the destination",
            Evidence::Inferred,
            &how,
            &saving,
            &lines,
        ))
    }

    fn ms(&self, item: &Item) -> Option<Estimate> {
        self.times
            .ms(&item.case, self.times.base(), self.times.cache)
    }

    /// What a case's calls would save if each took `after` here: the measured difference, or
    /// the same fraction of its logged time if that is less.
    fn gain(&self, item: &Item, after: Estimate) -> Option<f64> {
        let before = self.ms(item)?;
        // Without a clear difference, noise alone would add up to a saving.
        let is_comparable = self.has_own_kernels() && !self.times.lacks_logged_kernel(item);
        (is_comparable && before.over(after).is_slower(0.0)).then(|| {
            let here = before.value * item.calls as f64;
            (1.0 - after.value / before.value)
                * item.logged_ms.map_or(here, |logged| logged.min(here))
        })
    }

    /// `each` gives what a case would save, in all but `spared` of the passes.
    fn sum(&self, spared: u64, each: impl Fn(&Item) -> Option<f64>) -> Option<Saving<'a>> {
        let repeats = self.passes.map_or(1, |passes| passes - spared) as f64;
        let helped = self.items.iter().filter_map(|item| {
            let ms = each(item).filter(|&ms| ms > 0.0)?;
            let spent = item
                .entry
                .logged
                .map_or(f64::INFINITY, |logged| logged.total_ms);
            let largest = (&item.entry.case, ms);
            Some(Saving {
                ms,
                total_ms: spent.min(ms * repeats),
                cases: 1,
                largest,
            })
        });
        helped.reduce(|a, b| Saving {
            ms: a.ms + b.ms,
            total_ms: a.total_ms + b.total_ms,
            cases: a.cases + b.cases,
            largest: if b.largest.1 > a.largest.1 {
                b.largest
            } else {
                a.largest
            },
        })
    }

    fn remedy(
        &self,
        title: &str,
        evidence: Evidence,
        how: &str,
        saving: &Saving,
        lines: &[(&str, &str)],
    ) -> (Evidence, Remedy) {
        let line = |&(tool, code): &(&str, &str)| CodeLine {
            tool: tool.to_owned(),
            code: code.to_owned(),
        };
        let remedy = Remedy {
            title: title.to_owned(),
            detail: format!(
                "{how}. It concerns {}; the most, {} ms, is in {}.",
                units::count(saving.cases, "case"),
                units::number(saving.largest.1),
                saving.largest.0.name()
            ),
            saved_ms: saving.total_ms,
            saved_pass_ms: self.passes.map(|_| saving.ms),
            evidence: match evidence {
                Evidence::Logged => "logged",
                Evidence::Measured => "measured",
                Evidence::Inferred => "inferred",
                Evidence::UpperBound => "upper bound",
            }
            .to_owned(),
            lines: lines.iter().map(line).collect(),
        };
        (evidence, remedy)
    }
}
