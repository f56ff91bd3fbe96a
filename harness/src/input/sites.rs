//! What a log or a trace says besides its cases: its passes, and where each move was made.

use std::collections::HashMap;
use std::rc::Rc;

use super::tally::{Samples, Stalls};
use crate::record::{Cost, Passes, Recorder};

#[derive(Clone, Debug, Default)]
pub(crate) struct LogSummary {
    pub(crate) recorder: Recorder,
    pub(crate) threads: Option<usize>,
    /// The instruction set, in oneDNN's words.
    pub(crate) isa: Option<String>,
    /// Of everything in the file, move or not.
    pub(crate) total_ms: f64,
    /// What the sites are a part of: a steady pass, or else the file.
    pub(crate) whole_ms: f64,
    /// `None` if the file does not repeat.
    pub(crate) passes: Option<Passes>,
    pub(crate) kinds: Vec<PrimitiveKind>,
    /// Whether nothing but moves ran, as when a model is only loaded.
    pub(crate) is_all_set_up: bool,
    /// Every move of a steady pass, or else of the file.
    pub(crate) sites: Vec<Site>,
    /// Calls that took far longer than usual, and by how much, if that is enough to matter.
    pub(crate) stalled: Option<Cost>,
}

impl LogSummary {
    /// What moves take of [`Self::whole_ms`], skipped ones included.
    pub(crate) fn layout_ms(&self) -> f64 {
        self.sites.iter().fold(0.0, |ms, site| ms + site.cost.ms)
    }
}

/// All the primitives of one name, such as `convolution`; or one part of a trace's time.
#[derive(Clone, Debug, Default)]
pub(crate) struct PrimitiveKind {
    pub(crate) name: String,
    pub(crate) total: Cost,
    pub(crate) steady: Cost,
}

impl PrimitiveKind {
    pub(crate) const OWN_COPIES: &str = "the framework's own copies";
}

/// The calls of one move from one place. They cost their number times their median.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub(crate) target: Target,
    pub(crate) origin: Origin,
    pub(crate) cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Target {
    /// With the number of its entry.
    Case(usize),
    /// With the number of its reason.
    Skipped(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    /// A line of Python, or the name of a node.
    pub(crate) source: Option<Rc<str>>,
    /// The operator that the source called.
    pub(crate) operator: Rc<str>,
    pub(crate) purpose: Purpose,
}

impl Origin {
    pub(super) fn onednn(source: Option<Rc<str>>) -> Self {
        Self {
            source,
            operator: "oneDNN".into(),
            purpose: Purpose::OneDnn,
        }
    }
}

/// Why a move is made, as far as that decides its remedy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// A reorder within a layer.
    OneDnn,
    /// The program asks for the copy by name, as with `contiguous`.
    Explicit,
    /// A pad that adds nothing, and still copies.
    EmptyPad,
    /// The large first part of a `cat` of two.
    Append,
    /// Keys or values are repeated for each of the query heads that share them.
    RepeatedHeads,
    #[default]
    Other,
}

/// When a call ran.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    SetUp,
    /// In a pass after the first.
    Steady,
    /// In the one such pass whose calls are counted.
    Typical,
}

/// The sites of a trace so far.
#[derive(Default)]
pub(super) struct Sites {
    ids: HashMap<(Target, Origin), usize>,
    all: Vec<(Site, Samples)>,
}

impl Sites {
    pub(super) fn add(&mut self, target: Target, origin: Origin, ms: f64, when: When) {
        if when == When::SetUp {
            return;
        }
        let id = *self.ids.entry((target, origin.clone())).or_insert_with(|| {
            let cost = Cost::default();
            self.all.push((
                Site {
                    target,
                    origin,
                    cost,
                },
                Samples::default(),
            ));
            self.all.len() - 1
        });
        let (site, samples) = &mut self.all[id];
        site.cost.calls += u64::from(when == When::Typical);
        samples.add(ms, id);
    }

    pub(super) fn finish(self) -> (Vec<Site>, Stalls) {
        let (mut sites, mut stalls) = (Vec::new(), Stalls::default());
        for (mut site, samples) in self.all {
            let each = samples.typical();
            stalls += samples.stalls(each);
            site.cost.ms = each * site.cost.calls as f64;
            sites.extend((site.cost.calls > 0).then_some(site));
        }
        (sites, stalls)
    }
}
