//! Gives each piece the recipe with the lowest estimate that builds.
//!
//! It is handed its [`Family`]s and knows none of them. Nothing here touches a buffer.

mod alternatives;
mod recipe;
mod target;

use std::sync::Arc;

pub use recipe::{Blocking, Order, Recipe, Stores};
pub use target::Target;

use crate::kernel::Kernel;
use crate::pieces::{Piece, Walk};

/// What each step writes before the next has its turn; all of it stays in a second-level cache.
const SLICE_BYTES: usize = 64 << 10;

/// A recipe, and its estimate in cycles per line written. Only the order of estimates matters.
pub type Candidate = (Recipe, f32);

pub type Built = (Walk, Arc<dyn Kernel>);

/// A kind of kernel.
#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    /// The recipes worth considering: one for each tile that suits the piece. Those that cannot
    /// beat the given estimate may be left out.
    pub candidates: fn(&Piece, &Target, f32) -> Vec<Candidate>,
    /// Checks all that soundness depends on, so that any recipe from anywhere is safe to try.
    pub build: fn(&Piece, &Recipe, &Target) -> Option<Built>,
}

/// Gives the families that may write a piece.
pub type Families = fn(&Piece) -> &'static [&'static Family];

#[derive(Clone, Debug)]
pub struct Step {
    pub piece: Piece,
    pub recipe: Recipe,
    pub estimate: f32,
    pub walk: Walk,
    pub kernel: Arc<dyn Kernel>,
}

impl Step {
    pub fn new(piece: Piece, (recipe, estimate): Candidate, (walk, kernel): Built) -> Self {
        Self {
            piece,
            recipe,
            estimate,
            walk,
            kernel,
        }
    }

    fn build(piece: &Piece, chosen: Candidate, of: Families, target: &Target) -> Option<Self> {
        let family = of(piece)
            .iter()
            .find(|family| family.name == chosen.0.family)?;
        let built = (family.build)(piece, &chosen.0, target)?;
        let paged = piece.loops.iter().filter(|each| piece.is_paged(each));
        let steps: usize = paged.map(|each| each.count).product();
        let finds_entries =
            built.1.resolves_pages() || built.0.steps_of(|each| piece.is_paged(each)) == steps;
        finds_entries.then(|| Self::new(piece.clone(), chosen, built))
    }

    /// `None` if no kernel writes the piece's padding along with its elements.
    pub fn best(piece: &Piece, families: Families, target: &Target) -> Option<Self> {
        let mut all: Vec<Candidate> = Vec::new();
        for family in families(piece) {
            let to_beat = all.first().map_or(f32::INFINITY, |best| best.1);
            all.extend((family.candidates)(piece, target, to_beat));
            all.sort_by(|a, b| a.1.total_cmp(&b.1));
        }
        (all.into_iter()).find_map(|candidate| Self::build(piece, candidate, families, target))
    }
}

/// Steps that between them write every byte of a job once, so they may run in any order.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub steps: Vec<Step>,
    /// Those that other recipes for the steps may come from.
    pub families: Families,
    /// A thread takes its share of all steps in this many slices, so that steps which share
    /// cache lines meet them while they are still cached.
    pub slices: usize,
    /// Some stores bypass the caches, and need a fence after them.
    pub streams: bool,
}

impl Schedule {
    /// Between them, the families must take every piece that has no padded loop.
    pub fn new(mut pieces: Vec<Piece>, families: Families, target: &Target) -> Self {
        let mut steps = Vec::with_capacity(pieces.len());
        pieces.reverse();
        while let Some(piece) = pieces.pop() {
            if !piece.moves() && !piece.is_zeros && !piece.is_padded() {
                continue;
            }
            let together = Some(&piece).filter(|piece| !piece.has_padding_apart());
            match together.and_then(|piece| Step::best(piece, families, target)) {
                Some(step) => steps.push(step),
                None => pieces.extend(piece.split_padding().into_iter().rev()),
            }
        }
        Self::of_steps(steps, families, target)
    }

    pub fn of_steps(steps: Vec<Step>, families: Families, target: &Target) -> Self {
        let sourced = steps.iter().filter(|step| step.piece.src_bytes > 0);
        let bytes: usize = sourced.map(|step| step.piece.bytes()).sum();
        let streams = (steps.iter()).any(|step| step.recipe.stores != Stores::Cached);
        Self {
            slices: match steps.len() {
                0 | 1 => 1,
                count => (bytes / target.threads / (SLICE_BYTES * count)).max(1),
            },
            families,
            streams,
            steps,
        }
    }
}
