//! Chooses the stages that a region's blocks pass through.

use std::sync::Arc;

use layoutbench_layouts::DType;

use super::block::{Block, Inner};
use super::pipeline::Pipeline;
use super::region::{DST, Region, SCALE, SRC};
use super::rows::{RowKernel, SHORTEST_CHANNEL_ROW};
use crate::Isa;
use crate::machine::{Core, LINE, WAY_BYTES};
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

/// The bytes of source rows, of destination rows, and of a scratch block. With half as large a block,
/// setting the stages up slows `convert f32 bf16 4x96x56x56 abcd aBcd16b`.
const CACHED_BLOCK: [usize; 3] = [2 << 10, 2 << 10, 16 << 10];

/// Zen 4 gains by fewer blocks, though they spill to the second level: `convert f32 bf16 32x192x11x13 abcd acdb`.
const LARGE_CACHED_BLOCK: [usize; 3] = [4 << 10, 4 << 10, 32 << 10];

/// Streamed rows may be shorter than prefetched ones: `convert bf16 f32 32x256x28x28 acdb abcd`. The
/// block outgrows the first-level cache, which costs less than short rows do in memory:
/// `convert f32 f16 1000x3000 ab ba`.
const STREAMED_BLOCK: [usize; 3] = [4 << 10, 1 << 10, 32 << 10];

/// What a stage does; see the [module](super) for their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Clear,
    Unpack,
    /// Into the order in which elements are converted.
    Gather,
    Reverse,
    Convert,
    /// Converts, and takes channels apart as it loads them.
    Split,
    /// Converts, and interleaves a few rows as it stores them.
    Interleave,
    /// See [`Region::in_squares`].
    Swap,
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
    pub fn new(
        region: &Region,
        side: usize,
        blocking: Blocking,
        is_staged: bool,
        isa: Isa,
    ) -> Self {
        let mut size = 1;
        loop {
            let block = Block::new(region, blocking, size);
            let mut stages = stages(region, &block, side, isa);
            stages.extend(is_staged.then_some((Action::Stream, region.job.to)));
            let in_scratch = stages[..stages.len() - 1].iter();
            let widest = in_scratch
                .map(|(_, dtype)| dtype.size())
                .fold(1, usize::max);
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
            Action::Convert | Action::Split => 10.0,
            // Its rows are best taken as the source has them: `convert bf16 s8 4096x4096 ab BA16a64b4a`.
            Action::Interleave => [9.0, 10.0][self.side],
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

/// The one kernel that takes a block from the source's layout to the destination's, if there is one.
/// `isa` is the one that permutes bytes. With it come the region's loop that its rows run along, and any that it takes in besides.
pub fn fused(
    region: &Region,
    block: &Block,
    isa: Isa,
) -> Option<(Action, RowKernel, usize, Option<usize>)> {
    let is_long = |each: &&Inner| {
        each.valid
            .iter()
            .all(|&count| count >= SHORTEST_CHANNEL_ROW)
    };
    let along = |row: &Inner| {
        let terms = [row.by[SCALE], row.by[SCALE + 1]];
        let arithmetic = region.job.arithmetic(terms.map(|step| step != 0));
        let kernel = || RowKernel::convert(region.job.from, region.job.to, arithmetic, isa);
        terms.iter().all(|step| matches!(step, 0 | 1)).then(kernel)
    };
    let is_unpadded = !region.loops.iter().any(|each| each.is_padded());
    let first = block
        .inner
        .first()
        .filter(|first| is_unpadded && first.by[DST] == 1)?;
    if is_long(&first) && first.by[SRC] != 1 {
        return Some((
            Action::Split,
            along(first)?.splitting(first.by[SRC], isa)?,
            first.index,
            None,
        ));
    }
    let (row, count) = (block.inner.get(1).filter(is_long)?, first.counts[0]);
    if first.is_cut || (row.by[SRC], row.by[DST]) != (1, count as isize) {
        return None;
    }
    let kernel = along(row)?.interleaving(count, first.by, isa)?;
    Some((Action::Interleave, kernel, row.index, Some(first.index)))
}

fn stages(region: &Region, block: &Block, side: usize, isa: Isa) -> Vec<(Action, DType)> {
    let job = &region.job;
    if region.is_zeros {
        return vec![(Action::Clear, job.to)];
    }
    if region.squares.is_some() {
        return vec![(Action::Swap, job.to), (Action::Scatter, job.to)];
    }
    if let Some((action, ..)) = fused(region, block, isa) {
        return vec![(action, job.to)];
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
        bytes: match target.machine.core() {
            _ if target.in_memory => STREAMED_BLOCK,
            Core::Zen4 => LARGE_CACHED_BLOCK,
            _ => CACHED_BLOCK,
        },
        order: if from.bits() > to.bits() {
            Order::Source
        } else {
            Order::Destination
        },
    };
    let candidate = |side: usize| {
        let route = Route::new(region, side, blocking, false, target.machine.permute_isa());
        let is_long = route.block.row_bytes(DST, to) >= 2 * LINE;
        let stream = target.in_memory && is_long && can_stream(region);
        // The prefetchers of other CPUs than Intel's need no help with long rows.
        let is_followed = route.stages.len() == 1 && route.block.row_bytes(SRC, from) >= WAY_BYTES;
        let recipe = Recipe {
            block: Some(blocking),
            prefetch: Some(target.in_memory && (target.machine.is_intel || !is_followed)),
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
    blocking.bytes[2] = blocking.bytes[2].min(2 * STREAMED_BLOCK[2]);
    let pipeline = loop {
        let route = Route::new(
            region,
            side,
            blocking,
            is_staged,
            target.machine.permute_isa(),
        );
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
