//! What each tile costs.

use super::shape::{Lead, MOST_WORDS, Shape, Tiling};
use crate::Isa;
use crate::machine::{Core, LANE, LINE, Machine, WAY_BYTES, WAYS};
use crate::pieces::{Loop, Piece, gcd, length, rows_in_one_set, step_by_lines};
use crate::planner::{Candidate, Stores, Target};

pub fn candidates(piece: &Piece, target: &Target, lead: Lead) -> Vec<Candidate> {
    let of_axes = |axes: Tiling| {
        axes.shapes(&target.machine).map(move |shape| {
            let recipe = axes.clone().with_shape(shape).recipe(piece, target);
            (recipe, axes.estimate(shape, recipe.stores, target))
        })
    };
    Tiling::all(piece, lead).flat_map(of_axes).collect()
}

impl Tiling {
    fn estimate(&self, shape: Shape, stores: Stores, target: &Target) -> f32 {
        let (across, down) = shape.tile(self.width);
        let full_tiles = match shape {
            // More than 16 rows do not stay in registers.
            Shape::Lines(17..) => 2.6,
            Shape::Lines(rows) if rows * self.width < LINE => 1.5,
            Shape::Lines(_) => 2.0,
            Shape::Packed => {
                let unused = MOST_WORDS as f32 / length(&self.x) as f32;
                return 2.0 * unused * self.core_penalty(shape, stores, target);
            }
            Shape::Halves(_) => 1.8,
            Shape::Masked => 2.9 * self.y[0].count as f32 / self.y[0].valid as f32,
            Shape::Gather => 2.8,
            Shape::Vectors if length(&self.x) < across => 2.9,
            Shape::Vectors => 1.9,
            Shape::Scatter => 4.0,
            // Up to three channels, a permute takes fewer stores.
            Shape::Interleave(4) | Shape::Deinterleave(2) => 3.7,
            Shape::Interleave(_) => 3.0,
            Shape::Deinterleave(_) => 2.2,
            Shape::Scalar(rows) => (1.0 + 2.0 / rows as f32) * 96.0 / self.width as f32,
        };
        let waste = |len: usize, tile: usize| len.next_multiple_of(tile) as f32 / len as f32;
        let columns = if shape == Shape::Vectors {
            LANE / self.width
        } else {
            across
        };
        // Short destination rows cost more than their tiles say: `reorder bf16 21x8x4x7x18x14 abcdef bcfdea`.
        let short_rows = if self.lead == Lead::Source { 1.2 } else { 1.0 };
        let penalty = self.penalty(shape, stores, target)
            * self.isa_penalty(shape, stores, &target.machine)
            * self.core_penalty(shape, stores, target)
            * short_rows;
        full_tiles * waste(length(&self.x), columns) * waste(length(&self.y), down) * penalty
    }

    /// What a cost is multiplied by where the instruction set lacks something, or has better.
    fn isa_penalty(&self, shape: Shape, stores: Stores, machine: &Machine) -> f32 {
        let is_partial = length(&self.y) * self.width < LINE;
        let staging = if stores == Stores::Staged && machine.isa == Isa::Avx2 {
            1.5
        } else {
            1.0
        };
        staging
            * match (shape, machine.isa) {
                (Shape::Vectors, Isa::Avx512) if stores == Stores::Cached => 1.45,
                (Shape::Vectors, Isa::Avx512) => 2.9,
                (Shape::Interleave(_) | Shape::Deinterleave(_), Isa::Avx512)
                    if machine.has_vbmi =>
                {
                    1.7
                }
                // Without masks, part of a vector is stored piecemeal: `reorder s8 34x15x4x75 abcd adbc`.
                (Shape::Gather, Isa::Avx2 | Isa::Neon) if is_partial => 2.5,
                _ => 1.0,
            }
    }

    fn core_penalty(&self, shape: Shape, stores: Stores, target: &Target) -> f32 {
        let vector = if target.machine.isa == Isa::Avx512 {
            LINE
        } else {
            LINE / 2
        };
        let splits_stores = length(&self.y) * self.width >= LINE
            && self.width < LANE
            && self.x.iter().any(|each| !each.dst.is_multiple_of(vector));
        let reads_lines = self.y[0].src.is_multiple_of(LINE);
        let is_even = self.x.len() + self.y.len() == 2;
        let alignment = match (target.machine.core(), shape) {
            // Short loads span fewer lines: `reorder f32 1x21x14x14 abcd acdb`.
            (Core::Zen4, Shape::Halves(_))
                if is_even && !reads_lines && stores == Stores::Cached =>
            {
                1.25
            }
            // Long ones span none here: `reorder f32 41x39x2x9x16 abcde eadcb`.
            (Core::Zen4, Shape::Vectors)
                if vector == LINE && reads_lines && !self.follows_source() =>
            {
                1.25
            }
            _ => 1.0,
        };
        let own = match (target.machine.core(), shape) {
            // Its stores come in one burst: `reorder bf16 16x256x52x51 abcd acdb`.
            (Core::Zen3, Shape::Lines(17..)) if stores == Stores::Streamed => 1.35,
            // Other tiles may stream directly: `reorder s8 2987x5248 ba ab`.
            (Core::Zen3, Shape::Vectors) if stores == Stores::Staged && step_by_lines(&self.x) => {
                1.3
            }
            // Half a line is one vector, and needs no second shuffle: `reorder bf16 8x16x121x47 abcd acdb`.
            (Core::Zen3, Shape::Lines(16)) if self.width == 2 && stores == Stores::Cached => 1.3,
            // Whole lines fill the scratch block sooner: `reorder f32 16x48x112x112 acdb abcd`.
            (Core::Zen3, Shape::Vectors) if stores == Stores::Staged && self.width >= 4 => 1.1,
            // Whole lines are better where they are aligned: `reorder f32 768x40x3x3 abcd Acdb16a`.
            (Core::Zen3, Shape::Vectors)
                if stores == Stores::Cached
                    && step_by_lines(&self.x)
                    && self.y[0].src > 6 * LINE =>
            {
                1.2
            }
            // Fewer of its stores span two lines: `reorder s8 8x80x14x14 abcd acdb`.
            (Core::Zen4, Shape::Vectors) if stores == Stores::Cached && splits_stores => 0.7,
            // It cannot stream as other tiles may: `reorder f32 128x2048x5x5 acdb ABcd8b8a`.
            (Core::Zen4, Shape::Vectors) if target.in_memory && !splits_stores => 1.5,
            // It only joins lanes, as a permute does with less work: `reorder bf16 1x72x20x20 aBcd16b aBcd8b`.
            (Core::Zen3 | Core::Zen4, Shape::Vectors) if self.width == LANE => 1.3,
            // Its masked loads are slow here: `reorder s8 4x5x112x112 acdb abcd`.
            (Core::Zen4, Shape::Packed) => 1.3,
            _ => 1.0,
        };
        alignment * own
    }

    /// What padding, and the way that rows fall into the first-level cache, multiply a cost by.
    fn penalty(&self, shape: Shape, stores: Stores, target: &Target) -> f32 {
        let (Self { x, y, .. }, (across, down)) = (self, shape.tile(self.width));
        let loaded = set_conflicts(y, down, |each| each.src);
        let is_cached =
            stores == Stores::Cached && (!target.in_memory || target.machine.core() != Core::Other);
        let stored = set_conflicts(x, if is_cached { across } else { 1 }, |each| each.dst);
        // Rows that are read a part of a line at a time must stay until the next part is.
        let reread = match shape {
            Shape::Halves(_) | Shape::Masked | Shape::Gather if loaded > WAYS => 2.0,
            Shape::Halves(_) | Shape::Gather if !self.follows_source() && length(x) > across => 1.2,
            // Halves gain by splitting fewer loads, which aligned rows never do.
            Shape::Halves(_) if y[0].src.is_multiple_of(LINE) => 1.15,
            // Likewise for rows that are written half a line at a time.
            Shape::Vectors if stored.max(loaded) > WAYS => 2.2,
            Shape::Vectors if length(y) * self.width < LINE || !is_cached => 1.0,
            Shape::Vectors if target.machine.core() != Core::Zen3 && self.follows_source() => 1.3,
            _ => 1.0,
        };
        // Whole groups of padding rows are not zipped.
        let skipped =
            matches!(shape, Shape::Lines(_)) && y[0].count >= down && y[0].valid <= down / 2;
        (if skipped { 0.6 } else { 1.0 }) * reread * (stored as f32 / WAYS as f32).max(1.0).sqrt()
    }

    /// Whether tiles had better follow the source's rows than the destination's. They follow those
    /// that share fewer cache sets or else lie further apart, which leaves the other side compact.
    pub fn follows_source(&self) -> bool {
        let rank = |stride: usize| (gcd(stride, WAY_BYTES).max(4 * LINE), stride);
        (self.x.first()).is_some_and(|first| rank(self.y[0].src) >= rank(first.dst))
    }
}

/// How many of the first `rows` along an axis fall into one set of the first-level cache.
pub fn set_conflicts(axis: &[Loop], rows: usize, stride: impl Fn(&Loop) -> usize) -> usize {
    let (mut left, mut in_one_set) = (rows, 1);
    for each in axis {
        let steps = each.valid.min(left);
        in_one_set *= rows_in_one_set(steps, stride(each));
        left = left.div_ceil(each.count);
    }
    in_one_set
}
