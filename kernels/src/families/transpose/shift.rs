//! Fits the grid of tiles to the cache lines of the buffers that a call is given.
//!
//! `malloc` starts a buffer 16 bytes into a line. Tiles that start with it split every store, and
//! cannot stream. So the grid starts at the destination's first whole line, here 3 elements in:
//!
//! ```text
//! row 0   h h h|a a a a|b         h, t: moved one by one, or by a tile that converts
//! row 1   b b b|c c c c|d         b, d: a tile at the seam. Its last source rows are the
//! row 2   d d d|e e e e|t               plane's first, one column further
//! ```
//!
//! If rows do not follow each other, each has a tile at either end that overlaps its neighbour.

use std::ops::Range;

use super::blocks::{Fill, Plane};
use super::grid::Tiles;
use super::shape::{Shape, Tiling};
use super::sweep::{Start, Sweep, sweep_for};
use super::tiles::{Place, RAGGED, TABLED};
use crate::kernel::{Buffers, ZEROS, prepare_ends};
use crate::machine::{LANE, LINE, Machine};
use crate::pieces::{Block, DST, PADDING, length, moved_unless_padding};
use crate::planner::Stores;

/// A row of this many tiles is worth one more at its ends; if it is streamed, it takes the second
/// number, as those two tiles read their lines from memory. The second pair is for a near cache, where
/// a store that spans two lines costs little.
const TILES_WORTH_ENDS: [[usize; 2]; 2] = [[3, 12], [usize::MAX, 4]];

/// There, a smaller plane loses by a seam: `reorder f32 64x64 ab ba`.
const BYTES_WORTH_A_SEAM: usize = 24 << 10;

/// A source row of this many tiles is worth one more, which aligns the loads of the others.
const TILES_WORTH_ALIGNED_LOADS: usize = 6;

/// The ways in which a grid can be shifted.
#[derive(Debug)]
pub struct Shifts {
    /// What stores should be aligned to; `None` if rows lie so that they cannot all be.
    store_bytes: Option<usize>,
    seam: Option<Seam>,
    /// Whether tiles at the ends of rows pay: with ordinary stores, and with streamed ones.
    has_ends: [bool; 2],
    /// What loads should be aligned to, if that pays and all rows allow it.
    load_bytes: Option<usize>,
}

#[derive(Debug)]
struct Seam {
    sweep: Sweep,
    /// The source rows from the last tile's first on, and then those of the next columns.
    rows: Vec<isize>,
    /// The last columns have no seam, for it would leave the plane.
    columns: usize,
    /// The columns from a row to the one that follows it in the destination.
    period: usize,
}

impl Tiling {
    /// See [`Seam::columns`]; 0 if x's last loop does not go on where a row ends.
    pub fn seam_columns(&self) -> usize {
        let bytes = self.row_bytes(DST);
        match &self.x[..] {
            [_] if self.rows_follow() => LINE.div_ceil(bytes),
            [inner @ .., last] if last.dst == bytes as isize && bytes >= LINE => length(inner),
            _ => 0,
        }
    }

    fn has_seam(&self) -> bool {
        let (across, columns, width) = (self.tile().0, self.seam_columns(), self.width);
        let (x_len, period) = (length(&self.x), self.seam_period());
        // The elements that are moved one by one must be few among a plane's.
        self.is_tiled()
            && columns > 0
            && x_len >= across + columns
            && x_len * self.row_bytes(DST) >= 2 * period * LINE * LINE / width
            && !matches!(self.shape, Shape::Deinterleave(_))
            && (self.cast.is_none() || self.converts_seams() && columns <= across)
            && self.is_paged == [false; 2]
    }

    fn seam_period(&self) -> usize {
        length(&self.x[..self.x.len().saturating_sub(1)])
    }

    fn is_tiled(&self) -> bool {
        self.store_bytes().is_some() && !self.is_scalar()
    }

    /// Whether tiles at the ends of rows pay.
    fn has_ends(&self, stream: bool, machine: &Machine) -> bool {
        let least = TILES_WORTH_ENDS[usize::from(machine.has_near_cache)][usize::from(stream)];
        self.is_tiled() && length(&self.y) / self.tile().1 >= least
    }

    /// Whether it streams whole lines to a buffer that starts within one.
    pub fn streams_anywhere(&self, machine: &Machine) -> bool {
        self.has_seam() || self.has_ends(true, machine)
    }
}

/// The indices by which one call's grid is shifted.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shift {
    x: usize,
    y: usize,
    /// Every tile but those at the ends then stores to aligned addresses.
    pub is_aligned: bool,
}

impl Shifts {
    pub fn new(tiling: &Tiling, tiles: &Tiles, machine: &Machine, stores: Stores) -> Self {
        let splits_cheaply = stores == Stores::Cached && machine.has_near_cache;
        let ((across, down), width) = (tiling.tile(), tiling.width);
        let (x_len, y_len) = (tiles.x.len, tiles.y.len);
        let (columns, period) = (tiling.seam_columns(), tiling.seam_period());
        let is_worth_it = !splits_cheaply || x_len * y_len * width >= BYTES_WORTH_A_SEAM;
        let seam = (tiling.has_seam() && is_worth_it).then(|| {
            let row = |y: usize| {
                let to_column = tiles.nest.source_offset(period) * (y / y_len);
                moved_unless_padding(tiles.y.offset(y % y_len), to_column as isize)
            };
            Seam {
                sweep: sweep_for(
                    tiling,
                    machine,
                    if tiles.nest.is_padded { RAGGED } else { TABLED },
                ),
                rows: (y_len - down..y_len + LINE / width).map(row).collect(),
                columns,
                period,
            }
        });
        let aligns_loads = matches!(
            tiling.shape,
            Shape::Lines(_) | Shape::Halves(_) | Shape::Scatter
        ) && (y_len * width >= LINE || tiling.shape == Shape::Scatter)
            && x_len >= TILES_WORTH_ALIGNED_LOADS * across
            && (tiling.y.iter().chain(&tiling.outer))
                .all(|each| each.src % (across * width) as isize == 0);
        Self {
            store_bytes: tiling.store_bytes(),
            seam,
            has_ends: [false, true].map(|stream| tiling.has_ends(stream, machine)),
            load_bytes: aligns_loads.then_some(across * width),
        }
    }

    /// How it can be shifted along y.
    pub fn name(&self) -> Option<&'static str> {
        match (&self.seam, self.has_ends[0]) {
            (Some(_), _) => Some("a seam"),
            (None, has_ends) => has_ends.then_some("ends"),
        }
    }

    /// For a piece that starts at these addresses.
    #[inline(always)]
    pub fn fit(&self, (src, dst): (*const u8, *mut u8), width: usize, stream: bool) -> Shift {
        // A power of two, wherever there is a shift.
        let to_next = |address: usize, bytes: usize| {
            let head = address.wrapping_neg() & (bytes - 1);
            (head & (width - 1) == 0).then_some(head >> width.trailing_zeros())
        };
        let y = self
            .store_bytes
            .and_then(|bytes| match dst.addr() & (bytes - 1) {
                0 => Some(0),
                _ if self.seam.is_some() || self.has_ends[usize::from(stream)] => {
                    to_next(dst.addr(), bytes)
                }
                _ => None,
            });
        // Its extra tile would stream some lines twice.
        let x = (self.load_bytes.filter(|_| !stream)).and_then(|bytes| to_next(src.addr(), bytes));
        Shift {
            x: x.unwrap_or(0),
            y: y.unwrap_or(0),
            is_aligned: y.is_some(),
        }
    }
}

impl Shift {
    pub fn is_none(&self) -> bool {
        self.x + self.y == 0
    }

    /// The source rows that a block with these reads, but for a seam's first ones.
    #[inline(always)]
    pub fn rows(&self, tiles: &Tiles, y: &Range<usize>) -> Range<usize> {
        let first = if y.start == 0 { 0 } else { y.start + self.y };
        let last_tile = tiles.y.len - tiles.nest.slides[1].tile;
        first.min(last_tile)..tiles.y.len.min(y.end + self.y)
    }

    /// Asks for the lines of a block's tiles at the ends of rows. They take ordinary stores, which would
    /// hold up all streamed ones that follow.
    #[inline(always)]
    pub fn prepare_ends(&self, shifts: &Shifts, tiles: &Tiles, buffers: Buffers, block: &Block) {
        let ends = [
            (block.y.start == 0, 0),
            (
                block.y.end == tiles.y.len,
                tiles.y.len - tiles.nest.slides[1].tile,
            ),
        ];
        for (_, y) in ends
            .into_iter()
            .filter(|&(is_end, _)| is_end && self.y > 0 && shifts.seam.is_none())
        {
            for z in block.z.clone() {
                let first =
                    block.at[DST] + (y * tiles.nest.y_step) as isize + z as isize * tiles.z.dst;
                for row in tiles.x.range(block.x.clone()) {
                    prepare_ends(buffers.address(DST, first + row).cast_mut(), LINE);
                }
            }
        }
    }

    /// Runs a block of the shifted grid.
    ///
    /// # Safety
    /// As for [`Tiles::fill`], and the shift must have been fitted to the piece's own addresses.
    #[inline(always)]
    pub unsafe fn run(&self, shifts: &Shifts, tiles: &Tiles, plane: Plane, mut fill: Fill) {
        // SAFETY: the caller's promise. The last block along x has room for the shift.
        unsafe {
            if self.is_none() {
                return tiles.fill(plane, &fill);
            }
            let is_first = fill.x.start == 0;
            let across = tiles.nest.slides[0].tile;
            let x = fill.x.start + self.x..tiles.x.len.min(fill.x.end + self.x);
            if is_first && self.x > 0 {
                fill.x = 0..across;
                self.run_rows(shifts, tiles, plane, &fill);
            }
            self.run_rows(shifts, tiles, plane, &Fill { x, ..fill });
        }
    }

    #[inline(never)]
    unsafe fn run_rows(&self, shifts: &Shifts, tiles: &Tiles, plane: Plane, fill: &Fill) {
        let (len, down) = (tiles.y.len, tiles.nest.slides[1].tile);
        let (is_first, is_last) = (fill.y.start == 0, fill.y.end == len);
        let part = |y: Range<usize>, stream: bool| Fill {
            y,
            stream,
            ..fill.clone()
        };
        // SAFETY: the caller's promise. Rows are whole tiles long, so all ranges hold whole tiles.
        unsafe {
            if self.y == 0 {
                return tiles.fill(plane, fill);
            }
            // The ends come first: they overlap lines that nothing may touch once they are streamed.
            let (x_len, converts) = (tiles.x.len, tiles.nest.factors.is_some());
            let columns = match &shifts.seam {
                None => [fill.x.clone(), fill.x.clone()],
                Some(Seam { columns, .. }) if converts => {
                    [fill.x.start..*columns, x_len - columns..fill.x.end]
                }
                Some(_) => [0..0, 0..0],
            };
            for ((is_end, y), x) in [(is_first, 0..down), (is_last, len - down..len)]
                .into_iter()
                .zip(columns)
            {
                if is_end && !x.is_empty() {
                    tiles.fill(
                        plane,
                        &Fill {
                            x,
                            ..part(y, false)
                        },
                    );
                }
            }
            let inner = fill.y.start + self.y..fill.y.end.min(len - down) + self.y;
            if !inner.is_empty() {
                tiles.fill(plane, &part(inner, fill.stream));
            }
            let Some(seam) = &shifts.seam else { return };
            if is_first && fill.x.start == 0 && !converts {
                let next = &seam.rows[down..down + self.y];
                let back = tiles.nest.source_offset(seam.period).wrapping_neg();
                move_elements(tiles, plane, fill, 0..seam.period, [back, 0], next);
            }
            if is_last {
                seam.run(tiles, plane, fill, len - down + self.y, self.y);
            }
        }
    }
}

impl Seam {
    /// Runs the tiles that start at index `y`, which is `shift` more than the last tile's.
    unsafe fn run(&self, tiles: &Tiles, plane: Plane, fill: &Fill, y: usize, shift: usize) {
        let (x_len, y_len, nest) = (tiles.x.len, tiles.y.len, &tiles.nest);
        let end = fill.x.end.min(x_len - self.columns);
        let place = tiles.place(plane, [fill.x.start, 0, fill.z.start]);
        let start = Start {
            place: Place {
                src_rows: self.rows[shift..].as_ptr(),
                dst: place.dst.wrapping_add(y * nest.width),
                ..place
            },
            origin: plane.origin,
            first: [fill.x.start, y, fill.z.start],
            lens: [end - fill.x.start, nest.slides[1].tile, fill.z.len()],
            stream: fill.stream,
            ahead: fill.ahead,
        };
        // SAFETY: the caller's promise. Columns that have a seam are followed by all that it reads
        // and writes, and the last block has a tile of them.
        unsafe {
            (self.sweep)(nest, &start);
            if fill.x.end == x_len && nest.factors.is_none() {
                let rows = &self.rows[shift..][..self.columns / self.period * y_len - y];
                move_elements(
                    tiles,
                    plane,
                    fill,
                    end..end + self.period,
                    [0, y * nest.width],
                    rows,
                );
            }
        }
    }
}

/// In each of these columns, moves a few elements from the source's `rows` to places side by side.
/// `bytes` are added to each column's addresses.
unsafe fn move_elements(
    tiles: &Tiles,
    plane: Plane,
    fill: &Fill,
    columns: Range<usize>,
    bytes: [usize; 2],
    rows: &[isize],
) {
    #[inline(always)]
    unsafe fn each<const WIDTH: usize>(src: *const u8, dst: *mut u8, rows: &[isize]) {
        for (index, &row) in rows.iter().enumerate() {
            let from = if row == PADDING {
                ZEROS.as_ptr()
            } else {
                src.wrapping_offset(row)
            };
            // SAFETY: the caller gives elements of the planes.
            unsafe { dst.add(index * WIDTH).copy_from_nonoverlapping(from, WIDTH) };
        }
    }
    for z in fill.z.clone() {
        let (src, dst) = tiles.z.step((plane.src, plane.dst), z);
        for x in columns.clone() {
            let src = src
                .wrapping_add(tiles.nest.source_offset(x))
                .wrapping_add(bytes[0]);
            let dst = dst
                .wrapping_offset(tiles.x.offset(x))
                .wrapping_add(bytes[1]);
            // SAFETY: the same; tiles that have a seam have one of these widths.
            unsafe {
                match tiles.nest.width {
                    1 => each::<1>(src, dst, rows),
                    2 => each::<2>(src, dst, rows),
                    4 => each::<4>(src, dst, rows),
                    8 => each::<8>(src, dst, rows),
                    _ => each::<LANE>(src, dst, rows),
                }
            }
        }
    }
}
