//! The stores, blocks, order and prefetch that suit a tile.

use super::estimate::set_conflicts;
use super::shape::{Shape, Tiling};
use crate::machine::{Core, LANE, LINE, WAY_BYTES, WAYS};
use crate::pieces::{Loop, Piece, length, step_by_lines};
use crate::planner::{Blocking, Order, Recipe, Stores, Target};

/// From this many bytes on, a cached transpose whose destination rows conflict is streamed:
/// `reorder f32 512x512x3x3 abcd cdba` gains by it, and `256x256x3x3` loses. On Zen 3, both lose.
const STREAM_CONFLICTS_FROM: usize = 4 << 20;

/// Single lines that are streamed a multiple of this apart all go to one memory channel. On Zen 3
/// that takes three times as long as runs of eight: `reorder f32 1x32x64x64x64 aBcde16b abcde`.
const CHANNEL_STRIDE: usize = 1 << 10;

/// The hardware's own prefetcher follows this many source rows, and help only slows it:
/// `reorder f32 32x256x56x56 abcd aBcd16b`.
const FOLLOWED_ROWS: usize = 16;

/// Four lines each way keep both sides of `reorder f32 32x256x56x56 abcd acdb` and of
/// `bf16 4096x11008 ab ba` on few pages at a time.
const STREAMED: Blocking = blocking([256, 256, 8 << 10], Order::Source);

/// On Zen 3, for rows that start in few memory channels: `reorder f32 5376x1408 ba ab`.
const STREAMED_DEEP: Blocking = blocking([512, 256, 16 << 10], Order::Source);

/// A few source rows, each for a page, which the hardware prefetches:
/// `reorder s8 2x512x112x112 abcd aBcd16b`.
const STREAMED_LONG: Blocking = blocking([4096, 64, 8 << 10], Order::Source);

/// On Zen 3 otherwise: `reorder f32 16x320x103x8 abcd acdb`.
const STREAMED_FLAT: Blocking = blocking([2048, 128, 8 << 10], Order::Source);

/// On Zen 4, a few source rows for two pages each: `reorder f32 6656x529 ab ba`.
const STREAMED_LARGE: Blocking = blocking([8192, 128, 32 << 10], Order::Destination);

/// Long rows on both sides: `reorder f32 1098x8192 ab ba`.
const BANDED: Blocking = blocking([1024, 8192, 32 << 10], Order::Destination);

/// Shorter destination rows than this are better staged whole: `reorder f32 32x128x20x20 abcd acdb`.
const BANDED_FROM: usize = 8 * LINE + 1;

/// Takes short source rows whole, as in `reorder f32 32x256x56x56 acdb abcd`, and fewer of those
/// that share cache sets, as in `f32 4x64x256x256 abcd acdb`.
const STREAMED_WIDE: Blocking = blocking([1024, 128, 16 << 10], Order::Source);

/// Long destination rows, since each overlaps the next by a line: `reorder f32 3001x3001 ab ba`.
const STAGED: Blocking = blocking([256, 1024, 8 << 10], Order::Source);

/// On Zen, destination rows as long as the scratch block allows: `reorder f32 8192x1117 ba ab`.
const STAGED_LARGE: Blocking = blocking([2048, 16 << 10, 128 << 10], Order::Destination);

/// Takes short source rows whole: `reorder f32 16x96x80x80 acdb abcd`.
const STAGED_WIDE: Blocking = blocking([512, 512, 8 << 10], Order::Source);

/// In cache, for tiles that follow a few source rows: `reorder f32 1x64x56x56 abcd acdb`.
const WIDE: Blocking = blocking([4096, 128, 32 << 10], Order::Destination);

/// In cache otherwise: `reorder f32 1x64x56x56 acdb abcd`.
const TALL: Blocking = blocking([512, 1024, 32 << 10], Order::Destination);

/// In Zen's second-level cache: `reorder f32 1288x1194 ab ba`.
const LARGE: Blocking = blocking([2048, 2048, 128 << 10], Order::Destination);

const fn blocking(bytes: [usize; 3], order: Order) -> Blocking {
    Blocking { bytes, order }
}

/// On Zen 4, staging and prefetching then cost more than they save: `reorder f32 2611x704 ab ba`.
fn is_mostly_cached(target: &Target) -> bool {
    target.bytes <= target.machine.cache_bytes / 16 * 9
}

impl Tiling {
    pub fn recipe(mut self, piece: &Piece, target: &Target) -> Recipe {
        let stores = self.stores(piece, target);
        let (block, order) = match stores {
            Stores::Cached => self.cached_blocks(piece, target),
            Stores::Streamed => self.streamed_blocks(target.machine.core()),
            Stores::Staged => self.staged_blocks(target.machine.core()),
        };
        Recipe {
            block: Some(block),
            order: Some(order),
            prefetch: Some(self.prefetches(block, stores, target)),
            ..Recipe::new(self.lead.family().name, self.shape.name(), stores)
        }
    }

    fn stores(&self, piece: &Piece, target: &Target) -> Stores {
        let (core, cache) = (target.machine.core(), target.machine.cache_bytes);
        let conflicts = piece.bytes() > STREAM_CONFLICTS_FROM
            && set_conflicts(&self.x, LINE / self.width, |each| each.dst) > WAYS;
        let streams_early = !target.read_next
            && match core {
                Core::Zen3 => false,
                // A transpose keeps less in the cache than a copy does: `reorder bf16 1x768x64x64 abcd acdb`.
                Core::Zen4 => conflicts || target.threads == 1 && target.bytes > cache / 3,
                Core::Other => conflicts,
            };
        let streams = (target.in_memory || streams_early) && self.writes_lines(piece);
        let is_one_channel = |first: &Loop| first.dst.is_multiple_of(CHANNEL_STRIDE);
        let meets_one_channel = streams
            && core == Core::Zen3
            && self.width < LINE
            && self.x.first().is_some_and(is_one_channel);
        let streams = streams && !meets_one_channel;
        let stages = match core {
            _ if streams => false,
            // Runs and few rows are faster by ordinary stores: `reorder f32 2x215x112x112 aBcd16b abcd`.
            Core::Zen3 if self.is_scalar() || self.x_bytes() <= LINE => false,
            // The lines at both ends of a short row are read first anyway:
            // `reorder f32 4x80x64x64 acdb` into a crop.
            Core::Zen3 => meets_one_channel || self.rows_follow() || self.y_bytes() >= 8 * LINE,
            // Runs gain only where a block's rows make one stretch: `reorder f32 4x1500x16x40 acbd abcd`.
            Core::Zen4 if self.is_scalar() => {
                !is_mostly_cached(target) && self.rows_follow() && self.y_bytes() <= WAY_BYTES
            }
            Core::Zen4 => !is_mostly_cached(target),
            Core::Other => true,
        };
        if target.in_memory && stages && self.can_stage() {
            return Stores::Staged;
        }
        Stores::streamed_if(streams)
    }

    fn cached_blocks(&self, piece: &Piece, target: &Target) -> (Blocking, Order) {
        let core = target.machine.core();
        // Threads share a job evenly only if each has several blocks.
        let has_blocks =
            target.threads == 1 || piece.bytes() / target.threads >= 8 * LARGE.bytes[2];
        let along_source = match self.shape {
            Shape::Vectors | Shape::Lines(_) | Shape::Gather if core == Core::Zen3 => {
                return self.cached_blocks_on_zen3(target, has_blocks);
            }
            _ if target.in_memory && core == Core::Other => false,
            Shape::Scalar(_) => self.width >= LINE,
            Shape::Scatter | Shape::Packed => false,
            _ => self.follows_source(),
        };
        let is_large = core == Core::Zen4 && has_blocks && !self.waits_for_memory(target);
        let (block, order) = match along_source {
            true => (WIDE, Order::Source),
            false => (TALL, Order::Destination),
        };
        (if is_large { LARGE } else { block }, order)
    }

    /// Half lines had better be completed at once, as in `reorder bf16 2602x192 ba ab`, unless the
    /// source's rows are short or evict each other. Whole lines follow the source while their
    /// destination rows spread over the cache's sets.
    fn cached_blocks_on_zen3(&self, target: &Target, has_blocks: bool) -> (Blocking, Order) {
        // Some of the source then comes from memory: `reorder s8 2936x4096 ba ab`.
        let is_large = target.bytes > target.machine.cache_bytes / 2;
        let spreads_beyond = |sets: usize| !(self.x[0].dst).is_multiple_of(WAY_BYTES / sets);
        let along_source = match self.shape {
            Shape::Vectors if !is_large => {
                self.x_bytes() < 2 * LINE || self.y[0].src.is_multiple_of(WAY_BYTES)
            }
            Shape::Gather => self.x_bytes() <= LINE || spreads_beyond(2),
            _ => spreads_beyond(8),
        };
        match along_source {
            true => (if has_blocks { LARGE } else { WIDE }, Order::Source),
            false => (if is_large { TALL } else { WIDE }, Order::Destination),
        }
    }

    fn streamed_blocks(&self, core: Core) -> (Blocking, Order) {
        // Lines that are streamed to many rows must spread over the memory's channels.
        let spreads = (self.x.iter()).any(|each| !each.dst.is_multiple_of(CHANNEL_STRIDE / 2));
        match core {
            Core::Zen3 | Core::Zen4 if self.y_bytes() <= LINE => (STREAMED_LONG, Order::Source),
            Core::Zen4 if spreads => (STREAMED_LARGE, Order::Source),
            Core::Zen4 => (STREAMED_LARGE, Order::Destination),
            _ if self.x_bytes() <= STREAMED_WIDE.bytes[0] || self.source_conflicts() => {
                (STREAMED_WIDE, Order::Destination)
            }
            Core::Zen3 if spreads && !self.is_scalar() => (STREAMED_FLAT, Order::Destination),
            Core::Zen3 => (STREAMED_DEEP, Order::Destination),
            Core::Other => (STREAMED, Order::Destination),
        }
    }

    fn staged_blocks(&self, core: Core) -> (Blocking, Order) {
        let is_tiled = !self.is_scalar();
        let bands = match core {
            // A strip of whole rows is flushed as one run: `reorder f32 4x135x128x128 abcd acdb`.
            _ if self.rows_follow() && self.y_bytes() <= self.longest_staged_row() => false,
            // Whole lines are touched once, so evictions do no harm: `reorder f32 8192x1024 ab ba`.
            Core::Zen3
                if matches!(self.shape, Shape::Lines(_))
                    && (step_by_lines(&self.x) || self.source_conflicts()) =>
            {
                false
            }
            Core::Zen3 => self.y_bytes() >= BANDED_FROM,
            Core::Zen4 => is_tiled && (4 * LINE..WAY_BYTES).contains(&self.y_bytes()),
            Core::Other => false,
        };
        let is_one_stream = matches!(self.y[..], [only] if only.src <= 16 * LINE);
        match bands {
            // Long rows for the flush, as the source is read in order anyway: `reorder f32 4x170x123x132 acdb abcd`.
            _ if core == Core::Zen3 && self.width >= 4 && is_one_stream => {
                (STAGED_LARGE, Order::Destination)
            }
            _ if self.x_bytes() <= STAGED_WIDE.bytes[0] => (STAGED_WIDE, Order::Destination),
            true => (BANDED, Order::Source),
            false if core == Core::Zen4 && is_tiled => (STAGED_LARGE, Order::Destination),
            false => (STAGED, Order::Destination),
        }
    }

    fn prefetches(&mut self, block: Blocking, stores: Stores, target: &Target) -> bool {
        match (target.machine.core(), stores) {
            _ if block == BANDED => true,
            _ if !target.in_memory => false,
            (Core::Zen3, Stores::Cached) => false,
            // Its prefetcher is too slow to start on a few lines: `reorder bf16 32x2048x8x40 abcd aBcd16b`.
            (Core::Zen3, Stores::Streamed)
                if (LINE..WAY_BYTES / 2).contains(&self.x_bytes()) && !self.is_scalar() =>
            {
                true
            }
            (Core::Zen4, Stores::Cached) => !self.x.is_empty() && self.waits_for_memory(target),
            // Each line would be asked for by several rows: `reorder bf16 12x8x6x24x21x16 abcdef cdfbea`.
            (Core::Zen4, _) if self.x_bytes() < LINE && self.y.len() > 1 => false,
            // It is one stream, with little work between loads: `reorder f32 8x4x480x640 acdb abcd`.
            (Core::Zen4, Stores::Streamed) if self.x_bytes() <= LANE => false,
            // Reads would pause during each flush: `reorder bf16 8x1024x21x91 abcd aBcd8b`.
            (Core::Zen4, Stores::Staged) => true,
            // Its prefetcher is too slow to start on a few lines: `reorder f32 8x384x56x56 acdb aBcd16b`.
            (Core::Zen4, _) if self.is_scalar() && !self.x.is_empty() => true,
            _ => self.source_streams(block, stores) > FOLLOWED_ROWS,
        }
    }

    /// On Zen 4, whether ordinary loads and stores need prefetching. Short destination rows that lie
    /// apart do even if the job is mostly cached: `reorder bf16 4x25x30x13x11x9 abcdef efcbad`.
    fn waits_for_memory(&self, target: &Target) -> bool {
        let has_short_rows = self.y_bytes() < 8 * LINE && !self.rows_follow();
        target.in_memory && (has_short_rows || !is_mostly_cached(target))
    }

    /// Whether a tile's source rows evict each other.
    fn source_conflicts(&self) -> bool {
        set_conflicts(&self.y, self.shape.tile(self.width).1, |each| each.src) > WAYS
    }

    fn is_scalar(&self) -> bool {
        matches!(self.shape, Shape::Scalar(_))
    }

    fn x_bytes(&self) -> usize {
        length(&self.x) * self.width
    }

    fn y_bytes(&self) -> usize {
        length(&self.y) * self.width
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
}
