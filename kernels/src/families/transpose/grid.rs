//! Builds a recipe: groups the tiles of a transpose into blocks, and makes their tables.

use std::fmt;
use std::sync::Arc;

use super::axis::Axis;
use super::banded;
use super::shape::{Lead, Packing, Shape, Tiling};
use super::sweep::{Sweep, sweep_for};
use super::tiles::{EVEN, RAGGED, TABLED};
use crate::Isa;
use crate::machine::{LANE, LINE};
use crate::pieces::{Block, Extent, Loop, Piece, Walk, last_source, length, step_by_lines};
use crate::planner::{Blocking, Built, Order, Recipe, Stores, Target};

/// The scratch block of a staged transpose, on the stack. It fits a first-level cache.
pub const STAGING_BYTES: usize = 32 << 10;

/// What is staged between two flushes: with less, `reorder f32 16x19x21x45x47 abcde acdeb` slows.
const STRIP_BYTES: usize = 8 << 10;

/// Keeps the tables small.
const LARGEST_BLOCK: usize = 256 << 10;

/// A block is a range of x, of y, and of z: the nearest other loop, if x and y fit whole.
#[derive(Clone, Debug)]
pub struct Grid {
    pub isa: Isa,
    pub shape: Shape,
    /// The code that runs the tiles of a block.
    pub sweep: Sweep,
    /// Destination offsets along x, and source offsets along y.
    pub x: Axis,
    pub y: Axis,
    /// Source bytes between neighbours along x. Only views make it differ from an element's.
    pub x_step: usize,
    pub z: Loop,
    /// The loops over a block's tiles.
    pub nest: Nest,
    /// Lanes loaded from short rows could leave the source: a block's reach this far past its
    /// first byte. Else 0.
    pub overshoot: usize,
    /// Tiles write whole lines, which bypass the caches if the destination starts on one.
    pub stream: bool,
    /// Otherwise rows are streamed from a scratch block.
    pub staging: Option<Staging>,
    /// The lines of the next block's source that each tile asks for.
    pub prefetch: usize,
    /// Those of its destination, if it prefetches and stores into the caches.
    pub destination_prefetch: usize,
}

impl Grid {
    /// An offset in the destination and a table, whose sums are the rows of a block's first plane.
    #[inline(always)]
    pub fn destination_rows(&self, block: &Block) -> (usize, &[usize]) {
        let (base, rows) = self.x.at(block.x.start);
        let within = block.y.start * self.nest.y_step + block.z.start * self.z.dst;
        (block.dst + base + within, rows)
    }
}

/// Three nested loops over tiles.
#[derive(Clone, Copy, Debug)]
pub struct Nest {
    /// Along x, y and z.
    pub slides: [Slide; 3],
    /// Which of them is the innermost, the middle and the outermost.
    pub order: [usize; 3],
    /// Destination bytes between neighbours along y.
    pub y_step: usize,
    /// The bytes of an element.
    pub width: usize,
    pub packing: Packing,
}

/// How a tile moves along one extent.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    /// The indices in a tile: fewer than its shape has, if the axis is shorter.
    pub tile: usize,
    /// Per index: bytes in the source and the destination, and entries in each one's table.
    pub by: [usize; 4],
    /// The same per tile.
    pub by_tile: [usize; 4],
}

impl Slide {
    fn new(tile: usize, by: [usize; 4]) -> Self {
        let by_tile = by.map(|step| step.wrapping_mul(tile));
        Self { tile, by, by_tile }
    }
}

/// The shape of the scratch block.
#[derive(Clone, Debug)]
pub struct Staging {
    /// Offsets of its rows.
    pub rows: Axis,
    pub nest: Nest,
    pub pitch: usize,
    /// Rows filled between two flushes; a tile more may fit. `None` if it is filled in [`banded`] order.
    pub strip: Option<usize>,
    /// Indices past a block's end along y that are filled too: a line's worth, if y is cut.
    pub overlap: usize,
    /// In a destination that starts on a line, so do all rows and cuts, and no overlap is needed.
    pub rows_on_lines: bool,
    /// Its rows follow each other as the destination's do, so they are flushed as one.
    pub is_dense: bool,
}

pub fn build(piece: &Piece, recipe: &Recipe, target: &Target, lead: Lead) -> Option<Built> {
    let axes = Tiling::all(piece, lead).find_map(|axes| {
        let shape = (axes.shapes(&target.machine)).find(|shape| shape.name() == recipe.tile)?;
        Some(axes.with_shape(shape))
    })?;
    axes.build(piece, recipe, target.machine.isa)
}

impl Tiling {
    fn build(mut self, piece: &Piece, recipe: &Recipe, isa: Isa) -> Option<Built> {
        let (width, shape, blocking) = (self.width, self.shape, recipe.block?);
        let (across, down) = shape.tile(width);
        // Asked before z leaves the outer loops, for its step must keep to lines too.
        let writes_lines = self.writes_lines(piece);
        let (stream, staged) = (
            recipe.stores == Stores::Streamed,
            self.stages(recipe.stores),
        );
        if stream && !writes_lines
            || recipe.stores == Stores::Staged && !staged
            || blocking.bytes.iter().any(|&bytes| bytes > LARGEST_BLOCK)
        {
            return None;
        }
        let (z, extents) = self.cut_into_blocks(blocking, recipe.stores, recipe.order?);
        let [x_block, y_block, _] = extents.map(|(extent, _)| extent.longest());

        let x = Axis::new(&self.x, |each| each.dst, x_block, across);
        let is_cut = staged && y_block < length(&self.y);
        let overlap = if is_cut { LINE.div_ceil(width) } else { 0 };
        let y = Axis::new(&self.y, |each| each.src, y_block + overlap, down);
        let (x_step, y_step) = self.steps();
        let mut order = match recipe.order? {
            Order::Source => [0, 1, 2],
            Order::Destination => [1, 0, 2],
        };
        // Loops of one turn cost least on the outside.
        order.sort_by_key(|&axis| [x_block <= across, y_block <= down, z.count == 1][axis]);
        let nest_into = |rows: &Axis| {
            let ((dst, dst_rows), (src, src_rows)) = (rows.slide(), y.slide());
            Nest {
                slides: [
                    Slide::new(across.min(x.len), [x_step, dst, 0, dst_rows]),
                    Slide::new(down.min(y.len), [src, y_step, src_rows, 0]),
                    Slide::new(1, [z.src, z.dst, 0, 0]),
                ],
                order,
                y_step,
                width,
                packing: self.packing,
            }
        };
        let overshoots = shape == Shape::Gather
            && x.len < across
            && piece.src + last_source(&piece.loops) + LANE > piece.src_bytes;
        let rows = if self.y.iter().any(Loop::is_padded) || y.len < down {
            RAGGED
        } else if x.is_even() && y.is_even() && !overshoots {
            EVEN
        } else {
            TABLED
        };
        // A short row takes a line of its own, unless the next row follows it.
        let rows_follow = y.steps_by(x_block * width);
        let row_bytes = (x_block * width).next_multiple_of(if rows_follow { 1 } else { LINE });
        let lines_per_tile = (row_bytes * down).div_ceil(LINE * x_block.div_ceil(across));
        let staging = match staged {
            true if self.is_banded(recipe.stores, recipe.order?) => {
                assert!(x_block <= banded::MOST_ROWS, "blocks are cut to fit");
                Some(self.scratch(banded::PITCH, overlap, writes_lines, nest_into))
            }
            true => Some(self.staging(y_block, overlap, writes_lines, nest_into)?),
            false => None,
        };
        let grid = Grid {
            isa,
            shape,
            sweep: sweep_for(isa, shape, width, rows),
            x_step,
            z,
            nest: nest_into(&x),
            overshoot: if overshoots {
                last_source(&self.y) + LANE
            } else {
                0
            },
            stream,
            staging,
            prefetch: if recipe.prefetch? { lines_per_tile } else { 0 },
            destination_prefetch: self.stored_lines(&x, y_block),
            x,
            y,
        };
        Some((Walk::new(piece, &self.outer, &extents), Arc::new(grid)))
    }

    /// The destination lines that a tile touches on average; 0 if its rows skip lines.
    fn stored_lines(&self, rows: &Axis, y_block: usize) -> usize {
        let ((across, down), y_step) = (self.shape.tile(self.width), self.y[0].dst);
        if y_step > self.width.max(LINE) {
            return 0;
        }
        // A row that starts within a line touches one more.
        let bytes = y_block * y_step;
        let touched = bytes + if rows.steps_by(bytes) { 0 } else { LINE };
        (touched * across).div_ceil(LINE * y_block.div_ceil(down))
    }

    /// Source bytes between neighbours along x, and destination bytes along y.
    fn steps(&self) -> (usize, usize) {
        (
            self.x.first().map_or(self.width, |each| each.src),
            self.y[0].dst,
        )
    }

    /// Takes z from the outer loops. Gives it, and each extent with its rank in the walk.
    pub fn cut_into_blocks(
        &mut self,
        blocking: Blocking,
        stores: Stores,
        tiles_follow: Order,
    ) -> (Loop, [(Extent, usize); 3]) {
        let (across, down) = self.shape.tile(self.width);
        let (x_len, y_len) = (length(&self.x), length(&self.y));
        let [x_block, y_block, elements] = blocking.bytes.map(|bytes| bytes / self.width);
        let mut y_block = y_block.max(elements / x_len);
        let is_banded = self.is_banded(stores, tiles_follow);
        if self.stages(stores) && !is_banded {
            y_block = y_block.min(self.longest_staged_row() / self.width);
        }
        let y = Extent::new(y_len, y_block, down);
        let mut x_block = x_block.max(elements / y.longest());
        if is_banded {
            x_block = x_block.min(banded::MOST_ROWS - across);
        }
        let x = Extent::new(x_len, x_block, across);

        let z_block = elements / (x_len * y_len);
        let nearest = (0..self.outer.len()).min_by_key(|&i| self.outer[i].distance());
        let z_loop = nearest
            .filter(|_| z_block > 1)
            .map_or(Loop::ONCE, |i| self.outer.remove(i));
        let z = Extent::new(z_loop.count, z_block, 1);

        let (x_step, y_step) = self.steps();
        let (mut x_rank, mut y_rank) = (x.longest() * x_step, y.longest() * y_step);
        if blocking.order == Order::Source {
            y_rank = y_rank.max(x_rank + 1);
        } else {
            x_rank = x_rank.max(y_rank);
        }
        (
            z_loop,
            [
                (x, x_rank),
                (y, y_rank),
                (z, z.longest() * z_loop.distance()),
            ],
        )
    }

    /// Whether every store of a tile is a whole line, given a destination that starts on one.
    pub fn writes_lines(&self, piece: &Piece) -> bool {
        let on_lines = |bytes: usize| bytes.is_multiple_of(LINE);
        let row_bytes = length(&self.y) * self.width;
        let rows_on_lines = match self.shape {
            Shape::Lines(rows) | Shape::Halves(rows) if rows * self.width < LINE => {
                on_lines(self.x[0].count * row_bytes) && step_by_lines(&self.x[1..])
            }
            Shape::Lines(_)
            | Shape::Packed
            | Shape::Halves(_)
            | Shape::Gather
            | Shape::Deinterleave(_) => on_lines(row_bytes) && step_by_lines(&self.x),
            Shape::Scatter | Shape::Vectors | Shape::Masked | Shape::Interleave(_) => false,
            Shape::Scalar(_) => on_lines(self.width) && step_by_lines(&piece.loops),
        };
        rows_on_lines && on_lines(piece.dst) && step_by_lines(&self.outer)
    }

    /// A streamed grid stages too, when the destination does not start on a line.
    fn stages(&self, stores: Stores) -> bool {
        stores != Stores::Cached && self.can_stage()
    }

    /// In bytes. The last tile each way may almost double a strip and add a line to its rows, and
    /// the overlap adds another.
    pub fn longest_staged_row(&self) -> usize {
        STAGING_BYTES / 2 / self.shape.tile(self.width).0 - 2 * LINE
    }

    /// Whether each destination row starts where the one before it ends.
    pub fn rows_follow(&self) -> bool {
        matches!(self.x[..], [only] if only.dst == length(&self.y) * self.width)
    }

    /// Whether the destination has stretches long enough to stream.
    pub fn can_stage(&self) -> bool {
        let is_dense = self.y[0].dst == self.width && !self.has_gaps;
        is_dense && (self.rows_follow() || self.has_long_rows())
    }

    /// Whether the scratch block is filled along the source's rows, which takes whole tiles.
    fn is_banded(&self, stores: Stores, tiles_follow: Order) -> bool {
        let is_tiled = !matches!(self.shape, Shape::Scalar(_) | Shape::Interleave(_));
        (stores, tiles_follow) == (Stores::Staged, Order::Source)
            && is_tiled
            && self.has_long_rows()
    }

    fn has_long_rows(&self) -> bool {
        length(&self.y) * self.width >= 4 * LINE
    }

    /// `None` if a strip does not fit the scratch block.
    fn staging(
        &self,
        y_block: usize,
        overlap: usize,
        rows_on_lines: bool,
        nest_into: impl Fn(&Axis) -> Nest,
    ) -> Option<Staging> {
        let across = self.shape.tile(self.width).0;
        let is_dense = self.rows_follow() && y_block == length(&self.y);
        let pitch =
            ((y_block + overlap) * self.width).next_multiple_of(if is_dense { 1 } else { LINE });
        let strip = (STRIP_BYTES / pitch / across).max(1) * across;
        ((strip + across - 1) * pitch <= STAGING_BYTES).then(|| Staging {
            strip: Some(strip),
            is_dense,
            ..self.scratch(pitch, overlap, rows_on_lines, nest_into)
        })
    }

    fn scratch(
        &self,
        pitch: usize,
        overlap: usize,
        rows_on_lines: bool,
        nest_into: impl Fn(&Axis) -> Nest,
    ) -> Staging {
        let across = self.shape.tile(self.width).0;
        let rows = Axis::new(
            &[Loop::new(across + 1, 0, pitch)],
            |each| each.dst,
            0,
            across,
        );
        Staging {
            nest: nest_into(&rows),
            rows,
            pitch,
            strip: None,
            overlap,
            rows_on_lines,
            is_dense: false,
        }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (across, down) = self.shape.tile(self.nest.width);
        write!(
            f,
            "transpose {} across by {} down, {} bytes each, ",
            self.x.len, self.y.len, self.nest.width
        )?;
        write!(f, "in tiles of {across} by {down}")?;
        if self.z.count > 1 {
            write!(f, ", {} times", self.z.count)?;
        }
        Ok(())
    }
}
