//! Builds a recipe: the blocks of a converting transpose, and the tables of their rows.

use std::fmt;
use std::sync::Arc;

use layoutbench_layouts::DType;

use super::axes::{Axes, Tile, unscaled, words};
use super::blocks::Strip;
use super::{pack, pixels, unpack};
use crate::machine::{LANE, LINE};
use crate::pieces::{Axis, DST, Extent, Loop, PADDING, Piece, SRC, Walk, byte_offset, length};
use crate::planner::{Built, Order, Recipe, Stores, Target};
use crate::rows::terms::Term;

/// A block has about this many rows at most, which keeps the tables small; and never more than
/// [`MOST_ROWS`].
const BLOCK_ROWS: usize = 384;
pub const MOST_ROWS: usize = BLOCK_ROWS + 2 * LINE;

/// Rows of more tiles than this lose little by their ends, and their seam would take a long table.
const MOST_TILES_WITH_SEAM: usize = 16;

/// Runs the tiles of a strip.
pub type Sweep = unsafe fn(&Grid, &Strip);

/// The walk's `x` and `y` are the axes'.
#[derive(Debug)]
pub struct Grid {
    pub types: [DType; 2],
    pub tile: Tile,
    pub sweep: Sweep,
    /// The indices of x and y: in all, and in a tile.
    pub lens: [usize; 2],
    pub tile_lens: [usize; 2],
    /// Source elements from one index of x to the next.
    pub step: usize,
    /// See [`Axes::run`].
    pub run: usize,
    /// The fewest indices of y in a strip, and what those of one that is shorter than a tile are a multiple of.
    pub least: usize,
    /// Offsets in the source count bytes of elements with this many bits. It is 8 if rows split
    /// bytes, so that they count elements.
    pub offset_bits: usize,
    pub splits_bytes: bool,
    /// Source offsets along y, without padding, and destination bytes along x.
    pub y: Axis,
    pub x: Axis,
    /// For each entry of y's table: the highest offset up to there.
    pub highest: Vec<isize>,
    /// And the bytes of its element: all ones, or zeros for padding. Empty without padding.
    pub keep: Vec<u8>,
    /// The bytes that a tile loads from each source row.
    pub reach: usize,
    /// For [`Tile::Pixels`]: how a load's pixels become words.
    pub picks: [u8; LINE],
    /// The bytes that a tile writes to each row.
    pub row_bytes: usize,
    pub rows_follow: bool,
    /// See [`Axes::mode`].
    pub mode: u8,
    /// The scale and the shift, laid out along the axis that a tile's floats lie along.
    pub terms: [Term; 2],
    /// Their offsets along the other axis.
    pub term_rows: Axis<2>,
    /// Whether either changes along x and along y.
    pub changes_along: [bool; 2],
    /// See [`Axes::rows_are_aligned`] and [`Axes::is_by_rows`].
    pub is_aligned: bool,
    pub is_by_rows: bool,
    /// The tables of y go on into the next index of x.
    pub has_seam: bool,
    /// The rows of the source, or of the destination, are entries of a table.
    pub is_paged: [bool; 2],
    pub stream: bool,
    pub prefetch: bool,
}

pub fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let tile = Tile::ALL
        .into_iter()
        .find(|tile| tile.name() == recipe.tile.0)?;
    let mut axes = Axes::new(piece, (tile, recipe.tile.1 == 0), &target.machine)?;
    let (cast, blocking, stream) = (axes.cast, recipe.block?, recipe.stores == Stores::Streamed);
    if recipe.stores == Stores::Staged || stream && !axes.can_stream() {
        return None;
    }
    let (lens, [across, down]) = (
        [length(&axes.x), length(&axes.y)],
        [axes.across, axes.down()],
    );
    let [x_extent, y_extent] = axes.blocks(blocking.bytes);
    let is_paged = [piece.has_paged(SRC, &axes.y), piece.has_paged(DST, &axes.x)];
    let offset_bits = if axes.splits_bytes {
        8
    } else {
        cast.from.bits()
    };
    let has_seam = axes.rows_are_aligned()
        && axes.rows_follow()
        && lens[0] >= across * if stream { 2 } else { 6 }
        && lens[1] <= MOST_TILES_WITH_SEAM * down
        && (tile != Tile::Pixels && cast.from.bits() > 4 && !is_paged[SRC])
        && axes.x.iter().all(|each| each.values == [0; 2]);
    let (sweep, reach) = match tile {
        Tile::Pack => (pack::code(&axes)?, cast.from.bytes_for(across).max(LANE)),
        Tile::Unpack => (unpack::code(&axes)?, LANE),
        Tile::Pixels => (pixels::code(&axes)?, pixels::REACH),
    };
    let (is_aligned, is_by_rows, rows_follow) = (
        axes.rows_are_aligned(),
        axes.is_by_rows(),
        axes.rows_follow(),
    );
    let (step, run, row_bytes) = (
        axes.step(),
        axes.run(),
        axes.row_bytes().min(cast.to.bytes_for(down)),
    );
    if has_seam {
        axes.y.push(Loop::new(2, step as isize, lens[1] as isize));
    }
    let longest = [x_extent.longest(), y_extent.longest().max(down)];
    let mode = axes.mode();
    let changes_along = [&axes.x, &axes.y].map(|axis| {
        axis.iter()
            .any(|each| each.values != [0; 2] || each.is_padded())
    });
    let (terms, term_rows) = axes.lay_out_terms(longest);

    if axes.has_runs {
        // The loads for a word of each index of x lie side by side.
        axes.y[0].src = words(axes.isa) as isize;
    }
    let rows = if tile == Tile::Pixels { 1 } else { longest[1] };
    let y = Axis::new(
        &unscaled(&axes.y),
        |each| [byte_offset(each.src, offset_bits)],
        rows,
        rows,
    );
    let x = Axis::new(
        &unscaled(&axes.x),
        |each| [byte_offset(each.dst, cast.to.bits())],
        longest[0],
        longest[0],
    );
    let is_padded = axes.y.iter().any(Loop::is_padded);
    let kept = |&offset: &isize| {
        std::iter::repeat_n(if offset == PADDING { 0 } else { u8::MAX }, cast.to.size())
    };
    let keep = Vec::from_iter(y.rows(0).1.iter().filter(|_| is_padded).flat_map(kept));
    let y = y.without_padding();
    let highest = y.rows(0).1.iter().scan(isize::MIN, |highest, &offset| {
        *highest = offset.max(*highest);
        Some(*highest)
    });

    let (x_rank, y_rank) = (longest[0] * step, longest[1]);
    let ranked = match blocking.order {
        Order::Source => [(x_extent, x_rank), (y_extent, y_rank.max(x_rank + 1))],
        Order::Destination => [(x_extent, x_rank.max(y_rank)), (y_extent, y_rank)],
    };
    let grid = Grid {
        types: [cast.from, cast.to],
        tile,
        sweep,
        lens,
        tile_lens: [across, down],
        step,
        run,
        least: if tile == Tile::Pack {
            4 / cast.to.size()
        } else {
            down
        },
        offset_bits,
        splits_bytes: axes.splits_bytes,
        highest: highest.collect(),
        keep,
        y,
        x,
        reach,
        picks: pixels::picks(&axes),
        row_bytes,
        rows_follow,
        mode,
        terms,
        term_rows,
        changes_along,
        is_aligned,
        is_by_rows,
        has_seam,
        is_paged,
        stream,
        prefetch: recipe.prefetch? && !axes.splits_bytes && (tile == Tile::Pixels || step == run),
    };
    Some((Walk::new(axes.start, &axes.outer, &ranked), Arc::new(grid)))
}

impl Axes<'_> {
    /// Blocks whose source rows, destination rows and whole destination have about these bytes.
    fn blocks(&self, [source_row, row, all]: [usize; 3]) -> [Extent; 2] {
        let (x_len, y_len, size) = (length(&self.x), length(&self.y), self.cast.to.size());
        let most = if self.tile == Tile::Pixels {
            16 << 10
        } else {
            BLOCK_ROWS
        };
        let y_block = (row / size).max(all / size / x_len).min(most);
        let y = Extent::new(y_len, y_block, self.down()).with_last_of(2 * self.down());
        let x_block = 8 * source_row / self.cast.from.bits() / self.step().max(1);
        let x_block = x_block.max(all / size / y.longest()).min(BLOCK_ROWS);
        [Extent::new(x_len, x_block, self.across).with_last_of(2), y]
    }

    /// Gives [`Grid::terms`] and [`Grid::term_rows`], for blocks of these sizes.
    fn lay_out_terms(&mut self, [x_block, y_block]: [usize; 2]) -> ([Term; 2], Axis<2>) {
        let run = self.run();
        let (along, rows, longest, block) = match self.tile {
            Tile::Pack => {
                let runs = usize::from(self.has_runs);
                let along = [&self.y[..runs], &self.x].concat();
                self.y[..runs]
                    .iter_mut()
                    .for_each(|each| each.values = [0; 2]);
                (along, &mut self.y, x_block * run, y_block)
            }
            _ => (self.y.clone(), &mut self.x, y_block, x_block),
        };
        let mut others = Vec::from_iter(rows.iter_mut().chain(&mut self.outer));
        let terms = [0, 1].map(|which| {
            let (values, along) = (&self.cast.values[which], (&along[..], longest + LINE));
            Term::new(values, which, &mut self.start, along, &mut others)
        });
        let varies = rows.iter().any(|each| each.values != [0; 2]);
        let constant = [Loop::new(block, 0, 0)];
        let table = Axis::new(
            if varies { &rows[..] } else { &constant },
            |each| each.values,
            block,
            block,
        );
        (terms, table.without_padding())
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([from, to], [x, y], [across, down]) = (self.types, self.lens, self.tile_lens);
        write!(
            f,
            "convert {from} to {to} and transpose {x} across by {y} down, in tiles of {across} by {down}"
        )?;
        match (self.has_seam, self.is_aligned || self.is_by_rows) {
            (true, _) => write!(f, ", fitted to lines by a seam"),
            (_, true) => write!(f, ", fitted to lines by ends"),
            _ => Ok(()),
        }
    }
}
