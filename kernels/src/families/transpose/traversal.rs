//! The stores, blocks, order and prefetch that suit a tile.

use super::converting::Kind;
use super::estimate::set_conflicts;
use super::shape::{Shape, Tiling};
use crate::Isa;
use crate::machine::{FOLLOWED_ROWS, LINE, PAGE, WAYS};
use crate::pieces::{DST, Piece, SRC, length};
use crate::planner::{Blocking, Order, Recipe, Stores, Target};

/// From this many bytes on, a cached transpose whose destination rows conflict is streamed:
/// `reorder f32 512x512x3x3 abcd cdba` gains by it, and `256x256x3x3` loses.
const STREAM_CONFLICTS_FROM: usize = 4 << 20;

/// A few source rows, each for a quarter of a page. Less loses in `reorder f32 1024x256x3x3 abcd cdba`,
/// and more in `reorder f32 16x128x80x80 abcd acdb`.
const STREAMED: Blocking = blocking([1024, 128, 8 << 10], Order::Source);

/// Fewer destination rows, as each source byte makes several: `convert u4 f16 8192x11008 ab ba`.
const STREAMED_WIDENING: Blocking = blocking([512, 256, 16 << 10], Order::Source);

/// Runs stream parts of lines at the ends of a block's rows, so those are long.
const STREAMED_RUNS: Blocking = blocking([1024, 4096, 16 << 10], Order::Source);

/// Long destination rows, since each overlaps the next by a line: `reorder f32 3001x3001 ab ba`.
const STAGED: Blocking = blocking([256, 1024, 8 << 10], Order::Source);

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
        let stores = self.stores(piece, target);
        // Short destination rows that lie apart wait for memory sooner: `reorder f32 1x80x123x153 abcd`
        // into a slice of channels.
        let has_gaps =
            (2 * LINE..32 * LINE).contains(&self.row_bytes(DST)) && self.seam_columns() == 0;
        let waits = !target.is_mostly_cached() || target.in_memory && has_gaps && self.width >= 4;
        let is_followed = self.is_followed(target);
        let waits = waits && !(is_followed && self.source_bits[1] > 8 * self.width);
        let has_blocks =
            target.threads == 1 || piece.bytes() / target.threads >= 8 * CACHED.bytes[2];
        let widens = matches!(self.shape, Shape::Converting(Kind::Unpack, ..));
        let outgrows_cache = target.in_memory && self.cast.is_none() && !self.is_scalar();
        let revisits_lines = self.store_bytes().is_none() && (widens || outgrows_cache);
        let block = match stores {
            Stores::Streamed if widens => STREAMED_WIDENING,
            Stores::Streamed if is_followed && !self.is_scalar() => {
                let rows = STREAMED.bytes[1].min(target.machine.followed_pages * self.width);
                blocking([2048, rows, 16 << 10], Order::Source)
            }
            Stores::Cached if revisits_lines && !waits => CACHED_UNALIGNED,
            Stores::Cached if has_blocks && !waits => CACHED,
            Stores::Cached => SMALL,
            Stores::Streamed if self.is_scalar() => STREAMED_RUNS,
            Stores::Streamed => STREAMED,
            Stores::Staged if self.row_bytes(SRC) <= STAGED_WIDE.bytes[0] => STAGED_WIDE,
            Stores::Staged => STAGED,
        };
        let order = self.order(stores, target);
        let needs_help = match stores {
            Stores::Cached => waits,
            _ if piece.paged_from[SRC] > 0 => true,
            // Asking for short rows one by one takes longer than they do.
            _ if self.y.len() > 1 && self.row_bytes(SRC) < LINE => false,
            _ if target.is_mostly_cached() => false,
            _ if is_followed => self.source_streams(block, stores) > target.machine.followed_pages,
            _ => self.source_streams(block, stores) > FOLLOWED_ROWS,
        };
        Recipe {
            block: Some(block),
            order: Some(order),
            prefetch: Some(target.in_memory && needs_help),
            ..Recipe::new(self.lead.family().name, self.shape.name(), stores)
        }
    }

    fn stores(&self, piece: &Piece, target: &Target) -> Stores {
        let conflicts = piece.bytes() > STREAM_CONFLICTS_FROM && self.destination_conflicts();
        let streams_early = conflicts && !target.read_next && target.machine.slow_l3_stores;
        let is_one_channel =
            (self.x.first()).is_some_and(|first| target.machine.is_one_channel(first.dst));
        // Ordinary stores do nearly as well within the last-level cache, and wherever a buffer starts.
        let streams = self.can_stream()
            && (!is_one_channel || self.is_scalar())
            && (self.streams_anywhere() || self.is_scalar() || !target.is_mostly_cached());
        // The lines at both ends of a short row are read first anyway, unless the next row follows.
        let is_long = self.seam_columns() > 0 || self.row_bytes(DST) >= 32 * LINE;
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

    /// Tiles follow the source's rows only if each store is a whole line, which needs no second visit.
    fn order(&self, stores: Stores, target: &Target) -> Order {
        // Lines that are streamed to many rows must spread over the memory's channels.
        let spreads = (self.x.iter()).any(|each| each.dst % (8 * LINE) as isize != 0);
        let follows_source = match stores {
            Stores::Cached if self.is_scalar() => self.width >= LINE && !target.in_memory,
            Stores::Cached if self.shape == Shape::Vectors => self.source_conflicts(),
            Stores::Cached => {
                let is_one_step =
                    target.machine.isa == Isa::Avx512 && !self.destination_conflicts();
                self.store_bytes() == Some(LINE) && (is_one_step || self.follows_source())
            }
            Stores::Streamed => spreads && !self.is_scalar(),
            Stores::Staged => false,
        };
        if follows_source {
            Order::Source
        } else {
            Order::Destination
        }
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

    pub fn is_scalar(&self) -> bool {
        matches!(self.shape, Shape::Scalar(_))
    }

    /// The separate stretches of source that a block reads: rows that adjoin count as one.
    fn source_streams(&self, block: Blocking, stores: Stores) -> usize {
        let [x, y, _] = self.blocks(block, Order::Destination, stores).extents;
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
