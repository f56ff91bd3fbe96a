//! The stores, blocks, order and prefetch that suit a tile.

use super::converting::Kind;
use super::estimate::{CROWDED_ROWS, set_conflicts};
use super::shape::{Shape, Tiling};
use crate::Isa;
use crate::machine::{FOLLOWED_ROWS, LINE, PAGE, WAYS};
use crate::pieces::{DST, Piece, SRC, length};
use crate::planner::{Blocking, Order, Recipe, Stores, Target};

/// A transpose whose destination rows evict each other is streamed as if it were this many times as
/// large: `reorder s8 64x8192 ba ab`.
const CONFLICT_WEIGHT: usize = 16;

/// A few source rows, each for a quarter of a page. Less loses in `reorder f32 1024x256x3x3 abcd cdba`,
/// and more in `reorder f32 16x128x80x80 abcd acdb`.
const STREAMED: Blocking = blocking([1024, 128, 8 << 10], Order::Source);

/// With a near cache, the most bytes of a streamed block's source rows, and those of its destination
/// rows. The second pair is for rows that start in few memory channels: `reorder f32 1856x4096 ba ab`.
const STREAMED_NEAR: [[usize; 2]; 2] = [[8192, 128], [2048, 256]];

/// The source of such a block stays in a second-level cache beside that of the next. Each
/// thread has 32 blocks at least.
const MOST_STREAMED_BYTES: usize = 256 << 10;

/// Fewer destination rows, as each source byte makes several: `convert u4 f16 8192x11008 ab ba`.
const STREAMED_WIDENING: Blocking = blocking([512, 256, 16 << 10], Order::Source);

/// The same for a near cache, in elements of a source row and bytes of a destination row. Few and
/// long destination rows take two thirds of the time: `convert u8 f32 16x768x9x35 abcd acdb scale=1`.
const WIDENED_NEAR: [usize; 2] = [32, 2048];

/// Runs stream parts of lines at the ends of a block's rows, so those are long.
const STREAMED_RUNS: Blocking = blocking([1024, 4096, 16 << 10], Order::Source);

/// Long destination rows, since each overlaps the next by a line: `reorder f32 3001x3001 ab ba`.
const STAGED: Blocking = blocking([256, 1024, 8 << 10], Order::Source);

/// The same for a near cache: `reorder f32 225x296x145 abc acb`.
const STAGED_NEAR: Blocking = blocking([512, 2048, 8 << 10], Order::Source);

/// Runs are flushed in rows as long as the scratch block allows: `reorder f32 512x154x61 abc bac`.
const STAGED_RUNS: Blocking = blocking([2048, 16 << 10, 128 << 10], Order::Destination);

/// Takes short source rows whole: `reorder f32 16x96x80x80 acdb abcd`.
const STAGED_WIDE: Blocking = blocking([512, 512, 8 << 10], Order::Source);

/// Stays in the second-level cache: `reorder f32 1x72x40x40 abcd acdb`.
const CACHED: Blocking = blocking([2048, 2048, 128 << 10], Order::Destination);

/// Few destination rows, whose lines stay cached until the next row of tiles has written their rest:
/// `reorder f32 2353x512 ab ba`.
const CACHED_UNALIGNED: Blocking = blocking([256, 1024, 32 << 10], Order::Destination);

/// Where threads need more blocks than that gives, or both sides of the next are prefetched.
const SMALL: Blocking = blocking([512, 512, 16 << 10], Order::Destination);

const fn blocking(bytes: [usize; 3], order: Order) -> Blocking {
    Blocking { bytes, order }
}

impl Tiling {
    pub fn recipe(&self, piece: &Piece, target: &Target) -> Recipe {
        let stores = self.stores(target);
        let block = match stores {
            Stores::Cached => self.cached_block(piece, target),
            Stores::Streamed => self.streamed_block(target),
            Stores::Staged if target.machine.has_near_cache && self.width >= LINE => STAGED_RUNS,
            Stores::Staged if self.row_bytes(SRC) <= STAGED_WIDE.bytes[0] => STAGED_WIDE,
            Stores::Staged if target.machine.has_near_cache => STAGED_NEAR,
            Stores::Staged => STAGED,
        };
        Recipe {
            block: Some(block),
            order: Some(self.order(stores, target)),
            prefetch: Some(target.in_memory && self.prefetches(piece, block, stores, target)),
            ..Recipe::new(self.lead.family().name, self.shape.name(), stores)
        }
    }

    fn cached_block(&self, piece: &Piece, target: &Target) -> Blocking {
        let has_blocks =
            target.threads == 1 || piece.bytes() / target.threads >= 8 * CACHED.bytes[2];
        let outgrows_cache = target.in_memory && self.cast.is_none() && !self.is_scalar();
        let revisits_lines = self.store_bytes().is_none()
            && match target.machine.has_near_cache {
                true => outgrows_cache && self.width < 4,
                false => outgrows_cache || self.widens(),
            };
        match self.waits_for_memory(target) {
            false if revisits_lines => CACHED_UNALIGNED,
            false if has_blocks => CACHED,
            _ => SMALL,
        }
    }

    fn streamed_block(&self, target: &Target) -> Blocking {
        match target.machine.has_near_cache {
            _ if self.is_scalar() => STREAMED_RUNS,
            true if self.widens() => {
                let [elements, bytes] = WIDENED_NEAR;
                blocking(
                    [elements * self.source_bits[1] / 8, bytes, 4 << 10],
                    Order::Source,
                )
            }
            true => {
                let [longest, bytes] = STREAMED_NEAR[usize::from(!self.spreads())];
                let most = MOST_STREAMED_BYTES.min(target.bytes / target.threads / 64);
                let row = longest.min(most / length(&self.y).min(bytes / self.width));
                blocking([row, bytes, 32 << 10], Order::Destination)
            }
            false if self.widens() => STREAMED_WIDENING,
            false if self.is_followed(target) => {
                let rows = STREAMED.bytes[1].min(target.machine.followed_pages * self.width);
                blocking([2048, rows, 16 << 10], Order::Source)
            }
            false => STREAMED,
        }
    }

    /// Whether ordinary loads and stores need prefetching.
    fn waits_for_memory(&self, target: &Target) -> bool {
        // Short destination rows that lie apart need it sooner: `reorder f32 1x80x123x153 abcd` into a
        // slice of channels.
        let has_gaps =
            (2 * LINE..32 * LINE).contains(&self.row_bytes(DST)) && self.seam_columns() == 0;
        let waits = !target.is_mostly_cached() || target.in_memory && has_gaps && self.width >= 4;
        waits && !(self.is_followed(target) && self.source_bits[1] > 8 * self.width)
    }

    /// In a job that runs out of main memory.
    fn prefetches(&self, piece: &Piece, block: Blocking, stores: Stores, target: &Target) -> bool {
        let is_near = target.machine.has_near_cache;
        match stores {
            Stores::Cached => self.waits_for_memory(target),
            _ if piece.paged_from[SRC] > 0 => true,
            // Asking for short rows one by one takes longer than they do.
            Stores::Streamed if self.widens() && is_near => false,
            _ if self.y.len() > 1 && self.row_bytes(SRC) < LINE => false,
            _ if target.is_mostly_cached() => false,
            // The hardware's prefetcher is slow to start on a few lines: `reorder f32 8x2048x4x80 abcd acbd`.
            _ if is_near && self.is_scalar() && !self.x.is_empty() => true,
            // Likewise on several rows of a page or two: `reorder s8 4096x4096 ab BA16a64b4a`.
            _ if is_near && self.row_bytes(SRC) < 4 * PAGE => {
                self.source_streams(block, stores) > 1
            }
            _ if self.is_followed(target) => {
                self.source_streams(block, stores) > target.machine.followed_pages
            }
            _ => self.source_streams(block, stores) > FOLLOWED_ROWS,
        }
    }

    fn stores(&self, target: &Target) -> Stores {
        let streams_early = !target.read_next
            && target.machine.has_near_cache
            && target.bytes / target.threads > target.machine.streams_from_bytes / CONFLICT_WEIGHT
            && self.destination_conflicts();
        let is_one_channel =
            (self.x.first()).is_some_and(|first| target.machine.is_one_channel(first.dst));
        let is_alike_anywhere = self.streams_anywhere(&target.machine) || self.is_scalar();
        // A buffer that starts within a line is otherwise staged, and within a slow last-level cache
        // ordinary stores do nearly as well.
        let stages_instead = self.can_stage() && target.machine.has_near_cache && target.in_memory;
        let streams = self.can_stream()
            && (!is_one_channel || self.is_scalar())
            && (is_alike_anywhere || stages_instead || !target.is_mostly_cached());
        // The lines at both ends of a short row are read first anyway, unless the next row follows.
        let is_long = self.seam_columns() > 0 || self.joined_row_bytes() >= 32 * LINE;
        // Where elements narrow, reading the destination first adds little.
        let stages = is_long && !target.is_mostly_cached() && self.source_bits[1] <= 8 * self.width;
        if streams && (target.in_memory || streams_early) {
            Stores::Streamed
        } else if target.in_memory && stages && self.can_stage() {
            Stores::Staged
        } else {
            Stores::Cached
        }
    }

    fn order(&self, stores: Stores, target: &Target) -> Order {
        let is_near = target.machine.has_near_cache;
        let splits_long_rows =
            is_near && self.store_bytes().is_none() && self.row_bytes(DST) > 4 * LINE;
        let follows_source = match stores {
            Stores::Cached if self.is_scalar() => self.width >= LINE && !target.in_memory,
            Stores::Cached if set_conflicts(&self.x, LINE, DST) > CROWDED_ROWS => false,
            Stores::Cached if self.shape == Shape::Vectors => {
                self.source_conflicts() || splits_long_rows
            }
            // Whole lines need no second visit.
            Stores::Cached if self.store_bytes() == Some(LINE) => {
                target.machine.isa == Isa::Avx512 || self.follows_source()
            }
            Stores::Cached => {
                splits_long_rows
                    && (matches!(self.shape, Shape::Halves(_))
                        || target.in_memory && self.width >= 4)
            }
            Stores::Streamed if is_near => self.row_bytes(DST) <= 2 * LINE,
            Stores::Streamed => self.spreads() && !self.is_scalar(),
            Stores::Staged => false,
        };
        if follows_source {
            Order::Source
        } else {
            Order::Destination
        }
    }

    /// Whether lines that are streamed to many rows spread over the memory's channels.
    fn spreads(&self) -> bool {
        (self.x.iter()).any(|each| each.dst % (8 * LINE) as isize != 0)
    }

    /// Whether each source row lies in a page of its own, and the hardware follows many such.
    fn is_followed(&self, target: &Target) -> bool {
        let is_apart = self.y.iter().any(|each| each.src.unsigned_abs() >= PAGE);
        is_apart
            && self.row_bytes(SRC) / self.width * self.source_bits[1] / 8 >= PAGE / 4
            && target.machine.followed_pages > FOLLOWED_ROWS
    }

    /// Whether a tile's source rows evict each other.
    fn source_conflicts(&self) -> bool {
        set_conflicts(&self.y, self.tile().1, SRC) > WAYS
    }

    fn destination_conflicts(&self) -> bool {
        set_conflicts(&self.x, LINE / self.width, DST) > WAYS
    }

    fn widens(&self) -> bool {
        matches!(self.shape, Shape::Converting(Kind::Unpack, ..))
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.shape, Shape::Scalar(_))
    }

    /// The separate stretches of source that a block reads: rows that adjoin count as one.
    fn source_streams(&self, block: Blocking, stores: Stores) -> usize {
        let [x, y, _] = self
            .blocks(block, Order::Destination, stores == Stores::Staged)
            .extents;
        let [x, mut streams] = [x, y].map(|extent| extent.lengths().next().unwrap_or(1));
        let mut bytes = (x * self.source_bits[1] / 8) as isize;
        if self.y.len() > 1 && streams == length(&self.y) {
            while let Some(next) = (self.y.iter()).find(|each| each.src == bytes && each.count > 1)
            {
                (streams, bytes) = (streams / next.count, bytes * next.count as isize);
            }
        }
        streams
    }
}
