//! What each tile costs, and the stores, blocks, order and prefetch that suit it.

use super::FAMILY;
use super::shape::{MOST_WORDS, Shape, Tiling};
use crate::Isa;
use crate::machine::{LANE, LINE, Machine, WAY_BYTES, WAYS};
use crate::pieces::{Loop, Piece, gcd, length};
use crate::planner::{Blocking, Candidate, Order, Recipe, Stores, Target};

/// From this many bytes on, a cached transpose whose destination rows conflict is streamed:
/// `reorder f32 512x512x3x3 abcd cdba` gains by it, and `256x256x3x3` loses. With AVX2, both lose.
const STREAM_CONFLICTS_FROM: usize = 4 << 20;

/// Single lines that are streamed a multiple of this apart all go to one memory channel. With AVX2
/// that takes three times as long as runs of eight: `reorder f32 1x32x64x64x64 aBcde16b abcde`.
const CHANNEL_STRIDE: usize = 1 << 10;

/// The hardware's own prefetcher follows this many source rows, and help only slows it:
/// `reorder f32 32x256x56x56 abcd aBcd16b`.
const FOLLOWED_ROWS: usize = 16;

/// Four lines each way keep both sides of `reorder f32 32x256x56x56 abcd acdb` and of
/// `bf16 4096x11008 ab ba` on few pages at a time.
const STREAMED: Blocking = blocking([256, 256, 8 << 10], Order::Source);

/// With AVX2, half as many rows are prefetched in time: `reorder f32 640x7872 ba ab`.
const STREAMED_SMALL: Blocking = blocking([256, 128, 4 << 10], Order::Source);

/// A few source rows, each for a page, which the hardware prefetches:
/// `reorder s8 2x512x112x112 abcd aBcd16b`.
const STREAMED_LONG: Blocking = blocking([4096, 64, 8 << 10], Order::Source);

/// Long rows on both sides: `reorder f32 1098x8192 ab ba`.
const BANDED: Blocking = blocking([1024, 8192, 32 << 10], Order::Destination);

/// Shorter destination rows than this are better staged whole: `reorder f32 32x128x20x20 abcd acdb`.
const BANDED_FROM: usize = 8 * LINE + 1;

/// Takes short source rows whole, as in `reorder f32 32x256x56x56 acdb abcd`, and fewer of those
/// that share cache sets, as in `f32 4x64x256x256 abcd acdb`.
const STREAMED_WIDE: Blocking = blocking([1024, 128, 16 << 10], Order::Source);

/// Long destination rows, since each overlaps the next by a line: `reorder f32 3001x3001 ab ba`.
const STAGED: Blocking = blocking([256, 1024, 8 << 10], Order::Source);

/// Takes short source rows whole: `reorder f32 16x96x80x80 acdb abcd`.
const STAGED_WIDE: Blocking = blocking([512, 512, 8 << 10], Order::Source);

/// In cache, for tiles that follow a few source rows: `reorder f32 1x64x56x56 abcd acdb`.
const WIDE: Blocking = blocking([4096, 128, 32 << 10], Order::Destination);

/// In cache otherwise: `reorder f32 1x64x56x56 acdb abcd`.
const TALL: Blocking = blocking([512, 1024, 32 << 10], Order::Destination);

const fn blocking(bytes: [usize; 3], order: Order) -> Blocking {
    Blocking { bytes, order }
}

pub fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    let Some(axes) = Tiling::new(piece) else {
        return Vec::new();
    };
    let candidate = |shape: Shape| {
        let recipe = axes.clone().with_shape(shape).recipe(piece, target);
        (recipe, axes.estimate(shape, recipe.stores, target))
    };
    axes.shapes(&target.machine).map(candidate).collect()
}

impl Tiling {
    fn estimate(&self, shape: Shape, stores: Stores, target: &Target) -> f32 {
        let (across, down) = shape.tile(self.width);
        let full_tiles = match shape {
            // More than 16 rows do not stay in registers.
            Shape::Lines(17..) => 2.6,
            Shape::Lines(rows) if rows * self.width < LINE => 1.5,
            Shape::Lines(_) => 2.0,
            Shape::Packed => return 2.0 * MOST_WORDS as f32 / length(&self.x) as f32,
            Shape::Halves(_) => 1.8,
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
        let penalty =
            self.penalty(shape, stores, target) * self.isa_penalty(shape, stores, &target.machine);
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
                // Its stores come in one burst: `reorder bf16 16x256x52x51 abcd acdb`.
                (Shape::Lines(17..), Isa::Avx2) if stores == Stores::Streamed => 1.35,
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

    /// What padding, and the way that rows fall into the first-level cache, multiply a cost by.
    fn penalty(&self, shape: Shape, stores: Stores, target: &Target) -> f32 {
        let (Self { x, y, .. }, (across, down)) = (self, shape.tile(self.width));
        let loaded = set_conflicts(y, down, |each| each.src);
        let is_cached =
            stores == Stores::Cached && (!target.in_memory || target.machine.isa == Isa::Avx2);
        let stored = set_conflicts(x, if is_cached { across } else { 1 }, |each| each.dst);
        // Rows that are read a part of a line at a time must stay until the next part is.
        let reread = match shape {
            Shape::Halves(_) | Shape::Gather if loaded > WAYS => 2.0,
            Shape::Halves(_) | Shape::Gather if !self.follows_source() && length(x) > across => 1.2,
            // Halves gain by splitting fewer loads, which aligned rows never do.
            Shape::Halves(_) if y[0].src.is_multiple_of(LINE) => 1.15,
            // Likewise for rows that are written half a line at a time.
            Shape::Vectors if stored.max(loaded) > WAYS => 2.2,
            Shape::Vectors if length(y) * self.width < LINE || !is_cached => 1.0,
            Shape::Vectors if self.follows_source() => 1.3,
            _ => 1.0,
        };
        // Whole groups of padding rows are not zipped.
        let skipped =
            matches!(shape, Shape::Lines(_)) && y[0].count >= down && y[0].valid <= down / 2;
        (if skipped { 0.6 } else { 1.0 }) * reread * (stored as f32 / WAYS as f32).max(1.0).sqrt()
    }

    fn recipe(mut self, piece: &Piece, target: &Target) -> Recipe {
        let stores = self.stores(piece, target);
        let is_avx2 = target.machine.isa == Isa::Avx2;
        let (x_bytes, y_bytes) = (length(&self.x) * self.width, length(&self.y) * self.width);
        let is_scalar = matches!(self.shape, Shape::Scalar(_));
        let loaded = set_conflicts(&self.y, self.shape.tile(self.width).1, |each| each.src);
        let cached_along_source = match self.shape {
            _ if target.in_memory && !is_avx2 => false,
            Shape::Scalar(_) => self.width >= LINE,
            Shape::Scatter | Shape::Packed => false,
            _ => self.follows_source(),
        };
        let (block, order) = match stores {
            Stores::Streamed if is_avx2 && y_bytes <= LINE => (STREAMED_LONG, Order::Source),
            Stores::Streamed if x_bytes <= STREAMED_WIDE.bytes[0] || loaded > WAYS => {
                (STREAMED_WIDE, Order::Destination)
            }
            Stores::Streamed if is_avx2 => (STREAMED_SMALL, Order::Destination),
            Stores::Streamed => (STREAMED, Order::Destination),
            Stores::Staged if x_bytes <= STAGED_WIDE.bytes[0] => (STAGED_WIDE, Order::Destination),
            Stores::Staged if is_avx2 && !is_scalar && y_bytes >= BANDED_FROM => {
                (BANDED, Order::Source)
            }
            Stores::Staged => (STAGED, Order::Destination),
            Stores::Cached if cached_along_source => (WIDE, Order::Source),
            Stores::Cached => (TALL, Order::Destination),
        };
        let prefetch = match stores {
            Stores::Cached if is_avx2 => false,
            _ if block == BANDED => true,
            _ => target.in_memory && self.source_streams(block, stores) > FOLLOWED_ROWS,
        };
        Recipe {
            block: Some(block),
            order: Some(order),
            prefetch: Some(prefetch),
            ..Recipe::new(FAMILY.name, self.shape.name(), stores)
        }
    }

    fn stores(&self, piece: &Piece, target: &Target) -> Stores {
        let is_avx2 = target.machine.isa == Isa::Avx2;
        let conflicts = !is_avx2
            && !target.read_next
            && piece.bytes() > STREAM_CONFLICTS_FROM
            && set_conflicts(&self.x, LINE / self.width, |each| each.dst) > WAYS;
        let one_channel = is_avx2
            && self.width < LINE
            && (self.x.first()).is_some_and(|first| first.dst.is_multiple_of(CHANNEL_STRIDE));
        let streams = (target.in_memory || conflicts) && self.writes_lines(piece);
        // The lines at both ends of a short row are read first anyway: `reorder f32 4x80x64x64 acdb`
        // into a crop.
        let has_whole_lines =
            !is_avx2 || streams || self.rows_follow() || length(&self.y) * self.width >= 8 * LINE;
        if target.in_memory && self.can_stage() && has_whole_lines && (one_channel || !streams) {
            return Stores::Staged;
        }
        Stores::streamed_if(streams)
    }

    /// The separate stretches of source that a block reads: rows that adjoin count as one.
    fn source_streams(&mut self, block: Blocking, stores: Stores) -> usize {
        let (_, [(x, _), (y, _), _]) = self.cut_into_blocks(block, stores, Order::Destination);
        let (mut streams, mut bytes) = (y.longest(), x.longest() * self.width);
        if self.y.len() > 1 && streams == length(&self.y) {
            while let Some(next) = (self.y.iter()).find(|each| each.src == bytes && each.count > 1)
            {
                (streams, bytes) = (streams / next.count, bytes * next.count);
            }
        }
        streams
    }

    /// Whether tiles had better follow the source's rows than the destination's. They follow those
    /// that share fewer cache sets or else lie further apart, which leaves the other side compact.
    fn follows_source(&self) -> bool {
        let rank = |stride: usize| (gcd(stride, WAY_BYTES).max(4 * LINE), stride);
        (self.x.first()).is_some_and(|first| rank(self.y[0].src) >= rank(first.dst))
    }
}

/// How many of the first `rows` along an axis fall into one set of the first-level cache.
fn set_conflicts(axis: &[Loop], rows: usize, stride: impl Fn(&Loop) -> usize) -> usize {
    let (mut left, mut in_one_set) = (rows, 1);
    for each in axis {
        let steps = each.valid.min(left);
        in_one_set *= steps.div_ceil(WAY_BYTES / gcd(stride(each), WAY_BYTES));
        left = left.div_ceil(each.count);
    }
    in_one_set
}
