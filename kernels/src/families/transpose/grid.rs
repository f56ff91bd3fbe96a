//! Builds a recipe: groups the tiles of a transpose into blocks, and makes their tables.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::axes::{Axes, Lead};
use super::blocks::MOST_PAGED_ROWS;
use super::converting::{Factors, LONGEST_PADDED_ROW};
use super::shape::{Packing, Shape, Tiling};
use super::shift::Shifts;
use super::staged::{RowShape, Staging};
use super::sweep::{Sweep, sweep_for};
use super::tiles::{EVEN, RAGGED, TABLED};
use crate::Isa;
use crate::machine::{LANE, LINE, Machine};
use crate::pieces::{
    Axis, DST, Extent, Loop, Piece, SRC, Walk, gcd, length, source_extremes, stepped,
};
use crate::planner::{Blocking, Built, Order, Recipe, Stores, Target};

/// Keeps the tables small.
const LARGEST_BLOCK: usize = 256 << 10;

/// A block is a range of x, of y, and of z: the nearest other loop, if x and y fit whole.
#[derive(Debug)]
pub struct Grid {
    pub isa: Isa,
    pub tiles: Tiles,
    pub shifts: Shifts,
    pub stores: Stores,
    /// Tiles write to scratch, from where rows are streamed. With streamed stores, they do so only
    /// for a buffer that the grid cannot be fitted to.
    pub staging: Option<Staging>,
    /// The lines of the next block's source that each tile asks for.
    pub prefetch: usize,
    /// The same for tiles that write to scratch. As many are asked for while flushing, so that reads
    /// never pause.
    pub staged_prefetch: usize,
    /// Those of its destination, if it prefetches and stores into the caches.
    pub destination_prefetch: usize,
}

/// Where tiles lie, and their code.
#[derive(Debug)]
pub struct Tiles {
    pub shape: Shape,
    pub sweep: Sweep,
    /// Destination offsets along x, and source offsets along y.
    pub x: Axis,
    pub y: Axis,
    pub z: Loop,
    pub nest: Nest,
    /// Lanes loaded from short rows could leave the source: a plane's reach this far past its
    /// first element. Else 0.
    pub overshoot: usize,
    /// See [`Axes::is_paged`].
    pub is_paged: [bool; 2],
}

/// Three nested loops over tiles.
#[derive(Debug)]
pub struct Nest {
    /// Along x, y and z.
    pub slides: [Slide; 3],
    /// Which of them is the innermost, the middle and the outermost.
    pub order: [usize; 3],
    /// See [`Tiling::source_bits`].
    source_bits: [usize; 2],
    /// Destination bytes between neighbours along y. Only views make them differ from an element's.
    pub y_step: usize,
    /// The bytes of an element.
    pub width: usize,
    pub packing: Packing,
    /// Some source rows are padding.
    pub is_padded: bool,
    /// Ordinary stores of long elements are cut where lines end.
    pub avoids_split_stores: bool,
    pub factors: Option<Arc<Factors>>,
}

impl Nest {
    /// The bytes that these indices of x have in a source row.
    #[inline(always)]
    pub fn source_bytes(&self, x: &Range<usize>) -> Range<usize> {
        let [step, bits] = self.source_bits;
        self.source_offset(x.start)..((x.end - 1) * step + bits).div_ceil(8)
    }

    #[inline(always)]
    pub fn source_offset(&self, x: usize) -> usize {
        x * self.source_bits[0] / 8
    }
}

/// How a tile moves along one extent.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    /// The indices in a tile: fewer than its shape has, if the axis is shorter.
    pub tile: usize,
    /// Per index: bytes in the source and the destination, and entries in each one's table.
    pub by: [isize; 4],
    /// The same per tile.
    pub by_tile: [isize; 4],
}

impl Slide {
    fn new(tile: usize, by: [isize; 4]) -> Self {
        let by_tile = stepped([0; 4], by, tile);
        Self { tile, by, by_tile }
    }
}

/// The blocks of a grid.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// Along x, y and z.
    pub extents: [Extent; 3],
    /// Which of the outer loops z is.
    z: Option<usize>,
    pub order: Order,
}

impl Blocks {
    /// The most indices along x and y.
    pub fn longest(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.extents[axis].longest())
    }

    pub fn z(&self, axes: &Axes) -> Loop {
        self.z.map_or(Loop::ONCE, |index| axes.outer[index])
    }

    fn walk(&self, tiling: &Tiling, order: Order) -> Walk {
        let [x, y, z] = self.extents;
        let mut x_rank = x.longest().saturating_mul(tiling.source_bits[0]) / 8;
        let mut y_rank = y.longest() * tiling.y[0].dst as usize;
        if order == Order::Source {
            y_rank = y_rank.max(x_rank + 1);
        } else {
            x_rank = x_rank.max(y_rank);
        }
        let z_rank = z.longest() * self.z(tiling).distance();
        let mut outer = tiling.outer.clone();
        self.z.map(|index| outer.remove(index));
        Walk::new(
            tiling.start,
            &outer,
            &[(x, x_rank), (y, y_rank), (z, z_rank)],
        )
    }
}

pub fn build(piece: &Piece, recipe: &Recipe, target: &Target, lead: Lead) -> Option<Built> {
    let (machine, blocking) = (&target.machine, recipe.block?);
    let with_tile = |axes: &Axes| {
        let shape = (axes.shapes(machine)).find(|shape| shape.name() == recipe.tile)?;
        Some(axes.clone().with_shape(shape))
    };
    let (mut tiling, axes) =
        Axes::all(piece, lead).find_map(|axes| Some((with_tile(&axes)?, axes)))?;
    let suits_stores = match recipe.stores {
        Stores::Cached => true,
        Stores::Streamed => tiling.can_stream(),
        Stores::Staged => tiling.can_stage(),
    };
    if !suits_stores || blocking.bytes.iter().any(|&bytes| bytes > LARGEST_BLOCK) {
        return None;
    }
    let stages = match recipe.stores {
        Stores::Streamed => {
            !tiling.streams_anywhere(machine) && !tiling.is_scalar() && tiling.can_stage()
        }
        stores => stores == Stores::Staged,
    };
    let blocks = tiling.blocks(blocking, recipe.order?, stages);
    let factors = Factors::new(&mut tiling, &blocks).map(Arc::new);
    let tiles_of =
        |tiling: &Tiling| Tiles::new(tiling, &blocks, factors.clone(), piece.src_bytes, machine);
    let (tiles, mut staging) = (tiles_of(&tiling), None);
    if stages {
        // A scratch block changes the strides, so the tile is looked for again.
        let into_scratch = |axes: &Axes| Some(tiles_of(&with_tile(axes)?));
        staging = Staging::new(axes, &tiling, &blocks, into_scratch);
    }
    if recipe.stores == Stores::Staged && staging.is_none() {
        return None;
    }
    let [x_block, y_block] = blocks.longest();
    let reads_zeros = tiles.nest.is_padded && factors.is_some();
    if reads_zeros && tiles.nest.source_bytes(&(0..x_block)).len() > LONGEST_PADDED_ROW {
        return None;
    }
    let fits = |(is_paged, rows): (bool, usize)| !is_paged || rows + LINE <= MOST_PAGED_ROWS;
    let (source_lines, destination_prefetch) = tiling.lines_per_tile(&tiles, &blocks);
    let flushes_from_memory = recipe.stores == Stores::Streamed && !target.is_mostly_cached();
    let grid = Grid {
        isa: machine.isa,
        shifts: Shifts::new(&tiling, &tiles, machine, recipe.stores),
        tiles,
        stores: recipe.stores,
        staging,
        prefetch: if recipe.prefetch? { source_lines } else { 0 },
        staged_prefetch: usize::from(recipe.prefetch? || flushes_from_memory)
            * source_lines.div_ceil(2),
        destination_prefetch,
    };
    (tiling
        .is_paged
        .into_iter()
        .zip([y_block, x_block])
        .all(fits))
    .then(|| (blocks.walk(&tiling, blocking.order), Arc::new(grid) as _))
}

impl Tiles {
    fn new(
        tiling: &Tiling,
        blocks: &Blocks,
        factors: Option<Arc<Factors>>,
        source_bytes: usize,
        machine: &Machine,
    ) -> Self {
        let (&Tiling { shape, packing, .. }, width) = (tiling, tiling.width);
        let ((across, down), [x_block, y_block]) = (tiling.tile(), blocks.longest());
        // Shifts and cuts that move to a line lengthen a block by less than that.
        let x = Axis::new(&tiling.x, DST, x_block + LINE / width, across);
        let y = Axis::new(&tiling.y, SRC, y_block + LINE, down);
        let (z, x_step, y_step) = (
            blocks.z(tiling),
            tiling.source_bits[0] / 8,
            tiling.y[0].dst as usize,
        );
        let mut order = match blocks.order {
            Order::Source => [0, 1, 2],
            Order::Destination => [1, 0, 2],
        };
        // Loops of one turn cost least on the outside.
        order.sort_by_key(|&axis| [x_block <= across, y_block <= down, z.count == 1][axis]);
        // Entries are looked up for each block, into a table of all its rows.
        let slide = |side: usize, axis: &Axis| {
            if tiling.is_paged[side] {
                (0, 1)
            } else {
                axis.slide()
            }
        };
        let ((dst, dst_rows), (src, src_rows)) = (slide(DST, &x), slide(SRC, &y));
        let slides = [
            Slide::new(across.min(x.len), [x_step as isize, dst, 0, dst_rows]),
            Slide::new(down.min(y.len), [src, y_step as isize, src_rows, 0]),
            Slide::new(1, [z.src, z.dst, 0, 0]),
        ];

        let reach = source_extremes(&tiling.y)[1] as usize + LANE;
        let last_plane = (tiling.start[SRC] + source_extremes(&tiling.outer)[1]) as usize;
        let overshoots =
            shape == Shape::Gather && x.len < across && last_plane + reach > source_bytes;
        let is_padded = tiling.y.iter().any(Loop::is_padded);
        let rows = if is_padded || y.len < down {
            RAGGED
        } else if x.even_stride().and(y.even_stride()).is_some()
            && !overshoots
            && tiling.is_paged == [false; 2]
        {
            EVEN
        } else {
            TABLED
        };
        Self {
            shape,
            sweep: sweep_for(tiling, machine, rows),
            nest: Nest {
                slides,
                order,
                source_bits: tiling.source_bits,
                y_step,
                width,
                packing,
                is_padded,
                avoids_split_stores: !machine.has_near_cache,
                factors,
            },
            is_paged: tiling.is_paged,
            overshoot: if overshoots { reach } else { 0 },
            x,
            y,
            z,
        }
    }
}

impl Tiling {
    pub fn blocks(&self, blocking: Blocking, order: Order, stages: bool) -> Blocks {
        let ((across, down), x_len, y_len) = (self.tile(), length(&self.x), length(&self.y));
        let [_, y_block, elements] = blocking.bytes.map(|bytes| bytes / self.width);
        let x_block = 8 * blocking.bytes[0] / self.source_bits[1];
        let most = self.is_paged.map(|is_paged| {
            if is_paged {
                MOST_PAGED_ROWS / 2
            } else {
                usize::MAX
            }
        });
        let mut y_block = y_block.max(elements / x_len).min(most[SRC]);
        if stages {
            y_block = y_block.min(self.longest_staged_row() / self.width);
        }
        let y = Extent::new(y_len, y_block, down).with_last_of(2 * down * usize::from(!stages));
        // Rows that are joined in scratch are flushed in whole steps of x's last loop.
        let period = RowShape::new(self, stages && y.longest() == y_len).period;
        let mut x_block = x_block.max(elements / y.longest()).min(most[DST]);
        if self.cast.is_some() && self.y.iter().any(Loop::is_padded) {
            x_block = x_block.min(4 * LONGEST_PADDED_ROW / self.source_bits[1]);
        }
        let unit = match across / gcd(across, period) * period {
            both if both <= x_block.max(8 * LINE) => both,
            _ => across.next_multiple_of(period),
        };
        let x = Extent::new(x_len, x_block, unit);

        let z_block = elements / (x_len * y_len);
        let z = self.nearest.filter(|_| z_block > 1);
        let planes = Extent::new(z.map_or(1, |index| self.outer[index].count), z_block, 1);
        Blocks {
            extents: [x.with_last_of(self.least_last_block()), y, planes],
            z,
            order,
        }
    }

    /// Along x, for a shift and a seam both shorten it.
    fn least_last_block(&self) -> usize {
        self.tile().0 + LINE / self.width + self.seam_columns()
    }

    /// The lines of the source and of the destination that a tile touches on average; none of the
    /// destination if its rows skip lines.
    fn lines_per_tile(&self, tiles: &Tiles, blocks: &Blocks) -> (usize, usize) {
        let ((across, down), [x_block, y_block]) = (self.tile(), blocks.longest());
        // A row that starts within a line touches one more, unless the next row follows it.
        let touch = |rows: &Axis, bytes: usize| bytes + if rows.steps_by(bytes) { 0 } else { LINE };
        let read = touch(&tiles.y, x_block * self.source_bits[1] / 8);
        let touched = touch(&tiles.x, y_block * tiles.nest.y_step);
        let is_dense = tiles.nest.y_step <= self.width.max(LINE);
        (
            (read * down).div_ceil(LINE * x_block.div_ceil(across)),
            (touched * across).div_ceil(LINE * y_block.div_ceil(down)) * usize::from(is_dense),
        )
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tiles {
            shape,
            x,
            y,
            z,
            nest,
            ..
        } = &self.tiles;
        let (across, down) = shape.tile(nest.width);
        write!(
            f,
            "transpose {} across by {} down, {} bytes each, ",
            x.len, y.len, nest.width
        )?;
        write!(f, "in tiles of {across} by {down}")?;
        if nest.factors.is_some() {
            write!(f, " that convert")?;
        }
        if z.count > 1 {
            write!(f, ", {} times", z.count)?;
        }
        let shift = self.shifts.name().filter(|_| self.staging.is_none());
        shift.map_or(Ok(()), |shift| write!(f, ", fitted to lines by {shift}"))
    }
}
