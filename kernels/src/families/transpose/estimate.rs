//! What each tile costs.

use super::axes::{Axes, Lead};
use super::shape::{MOST_WORDS, Shape};
use crate::Isa;
use crate::machine::{LANE, LINE, WAY_BYTES, WAYS};
use crate::pieces::{
    DST, Loop, Piece, SRC, gcd, is_whole_lines, length, rows_in_one_set, step_by_lines,
};
use crate::planner::{Candidate, Stores, Target};

/// More of a block's destination rows than this in one cache set take three times as long, if tiles
/// follow the source: `reorder f32 256x4288 ab ba`.
pub const CROWDED_ROWS: usize = 12;

pub fn candidates(piece: &Piece, target: &Target, lead: Lead) -> Vec<Candidate> {
    let mut all = Vec::new();
    for axes in Axes::all(piece, lead) {
        all.extend(axes.shapes(&target.machine).map(|shape| {
            let recipe = axes.clone().with_shape(shape).recipe(piece, target);
            (recipe, axes.estimate(shape, recipe.stores, target))
        }));
    }
    all
}

impl Axes {
    fn estimate(&self, shape: Shape, stores: Stores, target: &Target) -> f32 {
        let ((across, down), machine) = (shape.tile(self.width), &target.machine);
        let stages = stores == Stores::Staged;
        let has_lines = machine.isa == Isa::Avx512;
        // Short destination rows cost more than their tiles say: `reorder bf16 21x8x4x7x18x14 abcdef bcfdea`.
        let short_rows: f32 = if self.lead == Lead::Source { 1.2 } else { 1.0 };
        let weight = if machine.has_near_cache {
            self.weight_in_near_cache(shape, stores, has_lines)
        } else {
            1.0
        };
        let full_tiles = match shape {
            Shape::Converting(kind, ..) => {
                let estimate = self.converting_estimate(kind, [across, down], machine.isa);
                return estimate
                    * self.converting_penalty(kind, down, stores, target)
                    * short_rows.powi(2)
                    * target.store_penalty(stores == Stores::Streamed);
            }
            // More than 16 rows do not stay in registers.
            Shape::Lines(17..) if stages => 4.0,
            Shape::Lines(17..) => 2.6,
            Shape::Lines(rows) if rows * self.width < LINE => 1.5,
            // Half of its loads span two lines: `reorder f32 128x47 ab ba` with AVX2.
            Shape::Lines(_)
                if !has_lines
                    && stores == Stores::Cached
                    && self.y[0].src % (LINE / 2) as isize != 0 =>
            {
                2.4
            }
            Shape::Lines(_) => 2.0,
            Shape::Packed => return 2.0 * weight * MOST_WORDS as f32 / length(&self.x) as f32,
            Shape::Halves(_) if self.width >= 4 => 1.95,
            Shape::Halves(_) => 1.8,
            Shape::Masked => 2.9 * self.y[0].count as f32 / self.y[0].valid as f32,
            // Without masks, part of a vector is stored piecemeal: `reorder s8 34x15x4x75 abcd adbc`.
            Shape::Gather if !has_lines && self.row_bytes(DST) < LINE => 7.0,
            Shape::Gather if !has_lines && stores == Stores::Cached => 3.0,
            Shape::Gather => 2.8,
            Shape::Vectors => {
                let full = if length(&self.x) < across { 2.9 } else { 1.9 };
                // Where rows start on lines, other tiles store those whole. Elsewhere, half of its
                // stores span two lines where all of theirs do: `reorder f32 1x52x7x7 abcd acdb`.
                let fit = match (step_by_lines(&self.x) || self.width == LANE, has_lines) {
                    (true, true) => 1.6,
                    (true, false) => 1.2,
                    (false, true) if stages => 1.45,
                    (false, true) => 1.25,
                    (false, false) => 1.0,
                };
                full * fit
            }
            Shape::Scatter => 4.0,
            Shape::Interleave(_) | Shape::Deinterleave(_) => {
                let lanes = match shape {
                    // Up to three channels, a permute takes fewer stores.
                    Shape::Interleave(4) | Shape::Deinterleave(2) => 3.7,
                    Shape::Interleave(_) => 3.0,
                    _ => 2.2,
                };
                lanes
                    * if has_lines && machine.has_vbmi {
                        1.7
                    } else {
                        1.0
                    }
            }
            Shape::Triples => 6.0,
            Shape::Scalar(rows) => (1.0 + 2.0 / rows as f32) * 96.0 / self.width as f32,
        };
        let waste = |len: usize, tile: usize| len.next_multiple_of(tile) as f32 / len as f32;
        let columns = match shape {
            Shape::Vectors => LANE / self.width,
            _ => across,
        };
        full_tiles
            * weight
            * waste(length(&self.x), columns)
            * waste(length(&self.y), down)
            * self.penalty(shape, stores, target)
            * short_rows
            * target.store_penalty(stores == Stores::Streamed)
    }

    /// Where lines arrive sooner, narrow loads and stores cost less than those weights say, and
    /// shuffles more. These were fitted to the candidates of 1,175 reorders.
    fn weight_in_near_cache(&self, shape: Shape, stores: Stores, has_lines: bool) -> f32 {
        match shape {
            Shape::Packed => 1.8,
            Shape::Vectors if self.row_bytes(SRC) < LINE => 0.8,
            Shape::Vectors if has_lines || step_by_lines(&self.x) => 1.15,
            Shape::Halves(_) if self.row_bytes(SRC) < LINE => 1.3,
            Shape::Gather if !has_lines && stores == Stores::Streamed => 0.7,
            Shape::Scatter if has_lines && stores == Stores::Cached && !step_by_lines(&self.x) => {
                0.75
            }
            Shape::Interleave(_) if self.width == 1 => 0.6,
            Shape::Lines(_) if self.width >= 4 && (has_lines || step_by_lines(&self.x)) => 0.85,
            _ => 1.0,
        }
    }

    /// What padding, and the way that rows fall into the first-level cache, multiply a cost by.
    fn penalty(&self, shape: Shape, stores: Stores, target: &Target) -> f32 {
        let (Self { x, y, .. }, (across, down)) = (self, shape.tile(self.width));
        let loaded = set_conflicts(y, down, SRC);
        let is_cached = stores == Stores::Cached && target.is_mostly_cached();
        let stored = set_conflicts(x, if is_cached { across } else { 1 }, DST);
        // Rows that are read a part of a line at a time must stay until the next part is.
        let reread = match shape {
            Shape::Halves(_) | Shape::Masked | Shape::Gather if loaded > WAYS => 2.0,
            Shape::Halves(_) | Shape::Gather if !self.follows_source() && length(x) > across => 1.2,
            // Halves gain by splitting fewer loads, which aligned rows never do.
            Shape::Halves(_) if is_whole_lines(y[0].src) => 1.15,
            // Likewise for rows that are written half a line at a time.
            Shape::Vectors if stored.max(loaded) > WAYS => 2.2,
            Shape::Vectors if target.in_memory && stores == Stores::Cached => 1.6,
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
        let rank = |stride: isize| {
            let distance = stride.unsigned_abs();
            (gcd(distance, WAY_BYTES).max(4 * LINE), distance)
        };
        (self.x.first()).is_some_and(|first| rank(self.y[0].src) >= rank(first.dst))
    }
}

/// How many of the first `rows` along an axis fall into one set of the first-level cache.
pub fn set_conflicts(axis: &[Loop], rows: usize, side: usize) -> usize {
    let (mut left, mut in_one_set) = (rows, 1);
    for each in axis {
        in_one_set *= rows_in_one_set(each.valid.min(left), each.by()[side]);
        left = left.div_ceil(each.count);
    }
    in_one_set
}
