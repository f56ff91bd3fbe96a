//! What could be saved. A saving is a part of what the file spends on its cases, so it never
//! exceeds that: calls that the file shows to be needless, or a ratio measured here side by side.

use std::collections::{BTreeSet, HashMap};

use super::times::Times;
use super::{Item, LB_COPY, ONEDNN, TORCH};
use crate::analysis::stats::{greatest, grouped};
use crate::cases::{Case, Op};
use crate::engines::BUILT_IN;
use crate::input::{Purpose, Workload};
use crate::record::{CodeLine, Estimate, Recorder, Remedy};
use crate::units;

/// A remedy that saves less of a pass, or of the file, is left out.
const LEAST_SHARE: f64 = 0.01;
/// Where this share of the reorders between two layouts are round trips, the framework converts
/// around every layer, and all of them would go.
const MIN_ROUND_TRIP_SHARE: f64 = 0.25;
/// `channels_last` changes a model's own copies of images too, and can triple them. Where they
/// cost this share of the reorders that it removes, its net effect is unknown.
const MAX_OWN_COPIES_SHARE: f64 = 0.25;

/// A cache that `cat` has just copied is in the CPU's caches. Without the copy, attention must fetch
/// it from memory instead, so the writing is saved and not the reading.
const SAVED_BY_APPENDING: f64 = 0.5;

const PYTORCH: &str = "PyTorch";

/// What a saving rests on, the firmest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The file holds the calls that would go, with their times.
    Logged,
    /// Both ways were timed here.
    Measured,
    /// The limit is faster, but no kernel that was measured is.
    UpperBound,
}

pub(super) struct Model<'a> {
    pub(super) workload: &'a Workload,
    pub(super) items: &'a [Item<'a>],
    pub(super) times: &'a Times<'a>,
}

/// A remedy before it is put into words.
struct Advice<'a> {
    title: &'static str,
    evidence: Evidence,
    /// What the saving is made of.
    how: String,
    /// The tool, and what to type in it.
    lines: Vec<(&'static str, String)>,
    saving: Saving<'a>,
}

/// The items that a remedy helps, and what each gains in a steady pass or else in the whole file.
/// The first gains most.
struct Saving<'a>(Vec<(&'a Item<'a>, f64)>);

impl Saving<'_> {
    fn ms(&self) -> f64 {
        self.0.iter().map(|(_, ms)| ms).sum()
    }

    fn largest(&self) -> &Case {
        &self.0[0].0.entry.case
    }
}

impl<'a> Model<'a> {
    /// The firmest evidence first, and within it the largest saving.
    pub(super) fn remedies(&self) -> Vec<Remedy> {
        let kernel = self.faster_kernel().filter(|it| self.matters(&it.saving));
        let all = [
            (self.keep_one_layout()).filter(|it| self.own_copies_at_stake(&it.saving).is_none()),
            self.pack_once(),
            self.append_in_place(),
            self.share_heads(),
            self.skip_empty_pads(),
            kernel.or_else(|| self.room_to_the_limit()),
        ];
        let mut all: Vec<_> = all
            .into_iter()
            .flatten()
            .filter(|it| self.matters(&it.saving))
            .collect();
        all.sort_by(|a, b| {
            (a.evidence.cmp(&b.evidence)).then(b.saving.ms().total_cmp(&a.saving.ms()))
        });
        all.into_iter().map(|advice| self.remedy(advice)).collect()
    }

    /// A sentence for each remedy whose saving cannot be told.
    pub(super) fn unknowns(&self) -> Vec<String> {
        let kernel = match self.workload.recorder() {
            _ if self.has_own_kernels() => None,
            Recorder::OneDnn => {
                Some("the log's own were not measured: add `--engine onednn --engine layoutbench`")
            }
            Recorder::PyTorch | Recorder::Profile => Some(
                "PyTorch's were not measured: use the Python package's command, with `--engine torch --engine lb.copy`",
            ),
            Recorder::OnnxRuntime => None,
        };
        let kernel =
            kernel.map(|cause| format!("What a faster kernel would save is unknown, as {cause}."));
        let layout = self.keep_one_layout().filter(|it| self.matters(&it.saving));
        let layout = layout.and_then(|Advice { saving, .. }| {
            Some(format!(
                "Whether `channels_last` would help is unknown: it removes {} ms of oneDNN's reorders, but \
                 changes {} ms of the model's own copies. Profile both, and run `layoutbench replay BEFORE AFTER`.",
                units::number(saving.ms()),
                units::number(self.own_copies_at_stake(&saving)?)
            ))
        });
        kernel.into_iter().chain(layout).collect()
    }

    fn matters(&self, saving: &Saving) -> bool {
        let measured = |item: &Item| Some(self.ms(item)?.value * item.calls as f64);
        let whole_ms = match &self.workload.log {
            Some(log) => log.whole_ms,
            None => self.items.iter().filter_map(measured).sum(),
        };
        saving.ms() >= LEAST_SHARE * whole_ms
    }

    fn is_pytorch(&self) -> bool {
        self.workload.recorder().is_pytorch()
    }

    /// Whether the base engine can stand for the kernels that the model runs today.
    fn has_own_kernels(&self) -> bool {
        match self.workload.log.as_ref().map(|log| log.recorder) {
            None => true,
            Some(Recorder::OneDnn) => self.times.base() != BUILT_IN,
            Some(Recorder::OnnxRuntime) => false,
            Some(Recorder::PyTorch | Recorder::Profile) => self.times.base() == TORCH,
        }
    }

    fn keep_one_layout(&self) -> Option<Advice<'a>> {
        // A tensor that changes its shape between two layers makes the same trip in two cases.
        let layouts = |item: &Item| {
            let Case { op, src, dst, .. } = &item.entry.case;
            let is_between_layers =
                item.purpose == Purpose::OneDnn && *op == Op::Reorder && !item.entry.packs_weights;
            is_between_layers.then(|| BTreeSet::from([src.tag(), dst.tag()]))
        };
        let mut trips: HashMap<_, [u64; 2]> = HashMap::new();
        for item in self.items {
            let [round, all] = trips.entry(layouts(item)).or_default();
            *round += item.entry.round_trips;
            *all = all.saturating_add(item.entry.calls.unwrap_or(0));
        }
        let saving = self.sum(|item| {
            let &[round, all] = trips.get(&Some(layouts(item)?))?;
            let is_around_every_layer = round as f64 >= MIN_ROUND_TRIP_SHARE * all as f64;
            let share = item.entry.round_trips as f64 / item.entry.calls? as f64;
            Some(item.logged_ms? * if is_around_every_layer { 1.0 } else { share })
        })?;
        let Case { src, dst, .. } = saving.largest();
        let is_channels_first = [src, dst].iter().any(|side| **side == side.row_major());
        let format = match src.rank() {
            4 if is_channels_first => Some("channels_last"),
            5 if is_channels_first => Some("channels_last_3d"),
            _ => None,
        };
        let pytorch = format.map(|format| {
            (
                PYTORCH,
                format!("model = model.to(memory_format=torch.{format})"),
            )
        });
        let onednn = (
            "oneDNN",
            "memory::desc next_src = previous_pd.dst_desc();".into(),
        );
        (pytorch.is_some() || !self.is_pytorch()).then(|| Advice {
            title: "Keep one layout between layers",
            evidence: Evidence::Logged,
            how: "oneDNN's reorders between two layouts that it leaves and returns to with no layer in \
                  between. In the layout that stays, layers and their packing may run at another speed"
                .into(),
            lines: pytorch.into_iter().chain([onednn]).collect(),
            saving,
        })
    }

    /// The time of the framework's own copies of images, if it is large beside `saving`.
    fn own_copies_at_stake(&self, saving: &Saving) -> Option<f64> {
        let is_at_stake =
            |item: &&Item| item.purpose != Purpose::OneDnn && item.entry.case.src.rank() >= 4;
        let ms = self
            .items
            .iter()
            .filter(is_at_stake)
            .filter_map(|item| item.logged_ms)
            .sum();
        (ms > MAX_OWN_COPIES_SHARE * saving.ms()).then_some(ms)
    }

    fn pack_once(&self) -> Option<Advice<'a>> {
        self.workload.passes()?;
        Some(Advice {
            title: "Pack weights once",
            evidence: Evidence::Logged,
            how: "oneDNN's reorders that pack a layer's weights again in every pass".into(),
            lines: vec![
                (
                    PYTORCH,
                    "model = torch.compile(model)  # and run with TORCHINDUCTOR_FREEZING=1".into(),
                ),
                (
                    "oneDNN",
                    "reorder(weights, packed).execute(stream, weights, packed); // before the loop"
                        .into(),
                ),
            ],
            saving: self.sum(|item| {
                (item.logged_ms)
                    .filter(|_| item.purpose == Purpose::OneDnn && item.entry.packs_weights)
            })?,
        })
    }

    fn append_in_place(&self) -> Option<Advice<'a>> {
        let mut advice = self.needless(
            Purpose::Append,
            "Append in place",
            "`cat` copies a large tensor to add a little to its end. If that is a cache, allocate it \
             once at its full length, and write only what is new. That saves half of the copy, as \
             the cache must still be read",
            "cache[..., n : n + t, :] = new; both = cache[..., : n + t, :]",
        )?;
        (advice.saving.0.iter_mut()).for_each(|(_, ms)| *ms *= SAVED_BY_APPENDING);
        Some(advice)
    }

    fn share_heads(&self) -> Option<Advice<'a>> {
        self.needless(
            Purpose::RepeatedHeads,
            "Let attention share its heads",
            "These copies repeat the second dim of a tensor. If it holds keys or values, attention \
             can read them as they are",
            "F.scaled_dot_product_attention(q, k, v, enable_gqa=True)",
        )
    }

    fn skip_empty_pads(&self) -> Option<Advice<'a>> {
        self.needless(
            Purpose::EmptyPad,
            "Skip pads that add nothing",
            "A pad copies its whole tensor even if every width is 0",
            "x = F.pad(x, widths) if any(widths) else x",
        )
    }

    /// Advice by which all moves of one purpose would go.
    fn needless(
        &self,
        purpose: Purpose,
        title: &'static str,
        how: &str,
        code: &str,
    ) -> Option<Advice<'a>> {
        let tool = if self.is_pytorch() {
            PYTORCH
        } else {
            "the model, before its export"
        };
        Some(Advice {
            title,
            evidence: Evidence::Logged,
            how: how.into(),
            lines: vec![(tool, code.into())],
            saving: self.sum(|item| item.logged_ms.filter(|_| item.purpose == purpose))?,
        })
    }

    fn faster_kernel(&self) -> Option<Advice<'a>> {
        let (times, base) = (self.times, self.times.base());
        let against = |other: &'a str| {
            let after = |item: &Item| times.ms(&item.case, other, times.cache);
            Some((other, self.sum(|item| self.gain(item, after(item)?))?))
        };
        // From Python, our kernels cost a call of `lb.copy`.
        let is_python = [TORCH, "numpy", "jax"].contains(&base);
        let is_out_of_reach =
            |other| other == BUILT_IN && is_python && times.engines.contains(&LB_COPY);
        let others = times
            .engines
            .iter()
            .copied()
            .filter(|&other| other != base && !is_out_of_reach(other));
        let (other, saving) = greatest(others.filter_map(against), |(_, saving)| saving.ms())?;
        let lb_copy = format!("lb.copy(dst, src, threads={})", times.threads);
        let line = match other {
            ONEDNN => (
                "oneDNN",
                "reorder(src, dst).execute(stream, src, dst);".into(),
            ),
            TORCH => (PYTORCH, "dst.copy_(src)".into()),
            "numpy" => ("NumPy", "np.copyto(dst, src)".into()),
            "jax" => ("JAX", "dst = jax.jit(move)(src)".into()),
            _ if base == TORCH => (PYTORCH, lb_copy),
            _ if is_python || other == LB_COPY => ("Python", lb_copy),
            _ if base == ONEDNN => (
                "oneDNN",
                "layoutbench_run(plan, src.get_data_handle(), dst.get_data_handle());".into(),
            ),
            _ => ("C", "layoutbench_run(plan, src, dst);".into()),
        };
        Some(Advice {
            title: "Use a faster kernel",
            evidence: Evidence::Measured,
            how: format!(
                "{other} in place of {base}, {}, where it is faster",
                times.cache
            ),
            lines: vec![line],
            saving,
        })
    }

    /// For those who write the kernels, which a framework's users do not.
    fn room_to_the_limit(&self) -> Option<Advice<'a>> {
        let (times, base) = (self.times, self.times.base());
        let saving = self.sum(|item| self.gain(item, times.limit_ms(&item.case, base)?))?;
        let why = format!(
            "layoutbench why '{}' --engine {}",
            saving.largest(),
            shlex::try_quote(base).ok()?
        );
        (!self.is_pytorch()).then(|| Advice {
            title: "Use a faster kernel (at most)",
            evidence: Evidence::UpperBound,
            how: format!(
                "The limit in place of {base}, {}; no kernel that was measured reaches it",
                times.cache
            ),
            lines: vec![("a shell", why)],
            saving,
        })
    }

    fn ms(&self, item: &Item) -> Option<Estimate> {
        self.times
            .ms(&item.case, self.times.base(), self.times.cache)
    }

    /// What a case's calls would save if each took `after` here: the measured difference, or
    /// the same fraction of its logged time if that is less.
    fn gain(&self, item: &Item, after: Estimate) -> Option<f64> {
        let before = self.ms(item)?;
        // A program cannot replace the copies within PyTorch's other operators.
        let is_replaceable = !self.is_pytorch() || item.purpose == Purpose::Explicit;
        let is_comparable =
            is_replaceable && self.has_own_kernels() && !self.times.lacks_logged_kernel(item);
        // Without a clear difference, noise alone would add up to a saving.
        (is_comparable && before.over(after).is_slower(0.0)).then(|| {
            let here = before.value * item.calls as f64;
            (1.0 - after.value / before.value)
                * item.logged_ms.map_or(here, |logged| logged.min(here))
        })
    }

    /// `each` gives what an item would save.
    fn sum(&self, each: impl Fn(&Item) -> Option<f64>) -> Option<Saving<'a>> {
        let gain = |item| Some((item, each(item).filter(|&ms| ms > 0.0)?));
        let mut helped: Vec<_> = self.items.iter().filter_map(gain).collect();
        helped.sort_by(|a, b| b.1.total_cmp(&a.1));
        (!helped.is_empty()).then_some(Saving(helped))
    }

    fn remedy(
        &self,
        Advice {
            title,
            evidence,
            how,
            mut lines,
            saving,
        }: Advice,
    ) -> Remedy {
        let by_place = grouped(&saving.0, |(item, _)| item.source.unwrap_or(&item.case));
        let gain = |(place, items): (&str, Vec<&(&Item, f64)>)| {
            (place.to_owned(), items.iter().map(|(_, ms)| ms).sum())
        };
        let mut places: Vec<(String, f64)> = by_place.into_iter().map(gain).collect();
        places.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (noun, largest) = match saving.0[0].0.source {
            Some(_) => ("source", places[0].0.clone()),
            None => ("case", saving.largest().name()),
        };
        let passes = self.workload.passes();
        // The first pass still packs.
        let spared = u64::from(
            saving.0.iter().all(|(item, _)| item.entry.packs_weights)
                && evidence == Evidence::Logged,
        );
        lines.retain(|&(tool, _)| tool != "oneDNN" || !self.is_pytorch());
        let line = |(tool, code): (&str, _)| CodeLine {
            tool: tool.to_owned(),
            code,
        };
        Remedy {
            title: title.to_owned(),
            detail: format!(
                "{how}. It concerns {}; the most, {} ms, is in {largest}.",
                units::count(places.len(), noun),
                units::number(places[0].1),
            ),
            saved_ms: saving.ms() * passes.map_or(1, |passes| passes.count - spared) as f64,
            saved_pass_ms: passes.map(|_| saving.ms()),
            evidence: match evidence {
                Evidence::Logged => "logged",
                Evidence::Measured => "measured",
                Evidence::UpperBound => "upper bound",
            }
            .to_owned(),
            lines: lines.into_iter().map(line).collect(),
            places: places.into_iter().map(|(place, _)| place).collect(),
        }
    }
}
