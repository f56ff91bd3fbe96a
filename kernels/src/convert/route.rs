//! Chooses the stages that a region's blocks pass through.

use std::sync::Arc;

use layoutbench_layouts::DType;

use super::block::{Block, Inner};
use super::pipeline::Pipeline;
use super::region::{DST, Region, SRC};
use crate::machine::LINE;
use crate::pieces::{Extent, Piece, Walk};
use crate::planner::{Blocking, Built, Candidate, Family, Order, Recipe, Stores, Target};

pub static FAMILY: Family = Family {
    name: "convert",
    candidates,
    build,
};

/// The side in whose order elements are converted: before they are moved, or after.
const TILES: [&str; 2] = ["first", "last"];

/// Shorter rows are moved together before they are converted, or apart afterwards.
const SHORTEST_ROW: usize = 16;

/// The bytes of source rows, of destination rows, and of a scratch block.
const BLOCK_BYTES: [usize; 3] = [2 << 10, 2 << 10, 16 << 10];

/// What a stage does; see the [module](super) for their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Clear,
    Unpack,
    /// Into the order in which elements are converted.
    Gather,
    Reverse,
    Convert,
    /// From that order, with the padding.
    Scatter,
    Pack,
    Stream,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub block: Block,
    /// The side in whose order elements are converted.
    pub side: usize,
    /// Each with the type that it writes.
    pub stages: Vec<(Action, DType)>,
}

impl Route {
    /// The block depends on what the scratch blocks hold, and that on the block.
    pub fn new(region: &Region, side: usize, blocking: Blocking, is_staged: bool) -> Self {
        let mut size = None;
        loop {
            let block = Block::new(region, blocking, size);
            let mut stages = stages(region, &block, side);
            stages.extend(is_staged.then_some((Action::Stream, region.job.to)));
            let in_scratch = stages[..stages.len() - 1].iter();
            let widest = in_scratch.map(|(_, dtype)| dtype.size()).max();
            if widest <= size {
                return Self {
                    block,
                    side,
                    stages,
                };
            }
            size = widest;
        }
    }

    /// Rough cycles per line written.
    fn estimate(&self, to: DType) -> f32 {
        let per_element = |&(action, dtype): &(Action, DType)| match action {
            Action::Gather | Action::Scatter => 2.0 * dtype.size() as f32,
            Action::Convert => 10.0,
            _ => dtype.size() as f32,
        };
        self.stages.iter().map(per_element).sum::<f32>() * 8.0 / to.bits() as f32
    }
}

/// The type that holds a 4-bit one's values in a byte.
fn unpacked(dtype: DType) -> DType {
    match dtype {
        DType::S4 => DType::S8,
        DType::U4 => DType::U8,
        _ => dtype,
    }
}

fn stages(region: &Region, block: &Block, side: usize) -> Vec<(Action, DType)> {
    let job = &region.job;
    if region.is_zeros {
        return vec![(Action::Clear, job.to)];
    }
    let order = block.order(side);
    // The elements in a row that goes on while `continues` does, given the elements so far.
    let row = |continues: &dyn Fn(&Inner, isize) -> bool| {
        let mut len = 1;
        for each in order
            .iter()
            .map(|&i| &block.inner[i])
            .filter(|each| each.valid[0] > 1)
        {
            if len >= SHORTEST_ROW || !continues(each, len as isize) {
                break;
            }
            len *= each.valid[0];
            if each.is_cut {
                break;
            }
        }
        len.min(SHORTEST_ROW)
    };
    let longest = row(&|_, _| true);
    let gathers = row(&|each, len| each.by[SRC].abs() == len) < longest;
    let reverses = row(&|each, _| each.by[SRC] >= 0) < longest;
    let scatters = row(&|each, len| each.by[DST] == len) < longest
        || region.loops.iter().any(|each| each.is_padded());

    let (from, to) = (unpacked(job.from), unpacked(job.to));
    let widens_directly = job.to.is_float() && !gathers && !reverses && region.has_whole_bytes(SRC);
    let is_flipped = !reverses && block.inner.iter().any(|each| each.by[SRC] < 0);
    let converts = from != to || job.has_arithmetic || is_flipped;
    let all = [
        (from != job.from && !widens_directly, Action::Unpack, from),
        (gathers, Action::Gather, from),
        (reverses, Action::Reverse, from),
        (converts, Action::Convert, to),
        (scatters, Action::Scatter, to),
        (to != job.to, Action::Pack, job.to),
    ];
    let needed = all.into_iter().filter(|&(is_needed, ..)| is_needed);
    let mut stages = Vec::from_iter(needed.map(|(_, action, dtype)| (action, dtype)));
    if stages.is_empty() {
        stages.push((Action::Convert, to));
    }
    stages
}

fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    let Some(region) = &piece.region else {
        return Vec::new();
    };
    let (from, to) = (region.job.from, region.job.to);
    let blocking = Blocking {
        bytes: BLOCK_BYTES,
        order: if from.bits() > to.bits() {
            Order::Source
        } else {
            Order::Destination
        },
    };
    let candidate = |side: usize| {
        let route = Route::new(region, side, blocking, false);
        let is_long = route.block.row_bytes(DST, to) >= 4 * LINE;
        let stream = target.in_memory && is_long && can_stream(region);
        let recipe = Recipe {
            block: Some(blocking),
            prefetch: Some(target.in_memory),
            ..Recipe::new(FAMILY.name, (TILES[side], 0), Stores::streamed_if(stream))
        };
        (recipe, route.estimate(to))
    };
    vec![candidate(DST), candidate(SRC)]
}

fn can_stream(region: &Region) -> bool {
    region.job.to.bits() >= 8 && !region.is_zeros
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let region = piece.region.as_ref()?;
    let side = TILES.iter().position(|&tile| recipe.tile == (tile, 0))?;
    let (mut blocking, prefetch) = (recipe.block?, recipe.prefetch?);
    if recipe.order.is_some() || recipe.stores != Stores::Cached && !can_stream(region) {
        return None;
    }
    let (stream, mut is_staged) = (
        recipe.stores != Stores::Cached,
        recipe.stores == Stores::Staged,
    );
    blocking.bytes[2] = blocking.bytes[2].min(4 * BLOCK_BYTES[2]);
    let pipeline = loop {
        let route = Route::new(region, side, blocking, is_staged);
        match Pipeline::new(region, route, stream, prefetch, target) {
            Some(pipeline) if stream && !is_staged && !pipeline.streams_whole_lines() => {
                is_staged = true
            }
            Some(pipeline) => break pipeline,
            None if blocking.bytes[2] > LINE => blocking.bytes[2] /= 2,
            None => return None,
        }
    };
    let blocks = Extent::new(pipeline.shares(), 1, 1);
    Some((Walk::new(piece, &[], &[(blocks, 0)]), Arc::new(pipeline)))
}
