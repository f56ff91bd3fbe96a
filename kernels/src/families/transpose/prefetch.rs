//! Prefetches the next block while this one is moved.
//!
//! Lines are asked for in the order that they lie in memory. Asking in the order that tiles read
//! them costs `reorder f32 4000x3008 ab ba` much of its speed.

use std::cell::Cell;

use super::grid::Grid;
use crate::kernel::Buffers;
use crate::machine::LINE;
use crate::pieces::{Block, PADDING};
use crate::simd::Vector;

/// A cursor over the source rows of a block.
pub struct Prefetcher<'a> {
    grid: &'a Grid,
    block: Block,
    src: *const u8,
    /// Rows that follow each other count as one.
    rows_as_one: usize,
    /// The next row's indices along y and z.
    next_row: Cell<(usize, usize)>,
    /// The offsets in the source that are left of this row.
    left: Cell<(usize, usize)>,
    /// A line of every row is asked for before the next of any, as [`banded`](super::banded) tiles
    /// read them. `left` then holds the offsets that are left of every row.
    by_columns: bool,
    /// The lines that each tile asks for.
    pub per_tile: usize,
    destination: Option<DestinationRows<'a>>,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    pub fn new(grid: &'a Grid, src: *const u8, block: Block, per_tile: usize) -> Self {
        let rows_follow = grid.y.steps_by(block.x.len() * grid.x_step);
        Self {
            grid,
            src,
            rows_as_one: if rows_follow { block.y.len() } else { 1 },
            next_row: Cell::new((block.y.start, block.z.start)),
            left: Cell::new((0, 0)),
            by_columns: false,
            per_tile,
            destination: None,
            block,
        }
    }

    /// Asks for the destination too, unless that is streamed.
    #[inline(always)]
    pub fn both_sides(grid: &'a Grid, buffers: Buffers, block: Block) -> Self {
        Self {
            destination: (!grid.stream).then(|| DestinationRows::new(grid, buffers.dst, &block)),
            ..Self::new(grid, buffers.src, block, grid.prefetch)
        }
    }

    #[inline(always)]
    pub fn by_columns(grid: &'a Grid, src: *const u8, block: Block, per_tile: usize) -> Self {
        let first = block.src + block.x.start * grid.x_step + block.z.start * grid.z.src;
        Self {
            left: Cell::new((first, first + block.x.len() * grid.x_step)),
            by_columns: true,
            ..Self::new(grid, src, block, per_tile)
        }
    }

    /// Asks for up to this many more lines of the source, and a tile's worth of the destination.
    ///
    /// # Safety
    /// The CPU must have the instruction set.
    #[inline(never)]
    pub unsafe fn fetch<V: Vector>(&self, lines: usize) {
        let (mut at, mut end) = self.left.get();
        if self.by_columns {
            let (mut y, z) = self.next_row.get();
            for _ in 0..if at < end { lines } else { 0 } {
                let offset = self.grid.y.offset(y).wrapping_add(at);
                // SAFETY: the caller's promise; a prefetch cannot fault.
                unsafe { V::prefetch(self.src.wrapping_add(offset)) };
                y += 1;
                if y == self.block.y.end {
                    (y, at) = (self.block.y.start, at + LINE);
                }
            }
            self.next_row.set((y, z));
            return self.left.set((at, end));
        }
        for _ in 0..lines {
            if at >= end {
                let Some(row) = self.take_row() else { break };
                (at, end) = row;
            }
            // SAFETY: the caller's promise; a prefetch cannot fault.
            unsafe { V::prefetch(self.src.wrapping_add(at)) };
            at += LINE;
        }
        self.left.set((at, end));
        if let Some(rows) = &self.destination {
            // SAFETY: the caller's promise.
            unsafe { rows.fetch::<V>() };
        }
    }

    #[inline(always)]
    fn take_row(&self) -> Option<(usize, usize)> {
        let (Self { grid, block, .. }, (mut y, mut z)) = (self, self.next_row.get());
        while z < block.z.end {
            let (offset, repeat) = (grid.y.offset(y), z);
            y += self.rows_as_one;
            if y == block.y.end {
                (y, z) = (block.y.start, z + 1);
            }
            self.next_row.set((y, z));
            if offset != PADDING {
                let start = block.src + block.x.start * grid.x_step + offset + repeat * grid.z.src;
                let bytes = self.rows_as_one * (block.x.len() * grid.x_step).max(grid.nest.width);
                // A row that starts within a line shares that line with the block before.
                let skipped = if bytes > LINE { LINE - 1 } else { 0 };
                return Some((start + skipped, start + skipped + bytes));
            }
        }
        None
    }
}

/// A cursor over the destination rows of a block. An ordinary store reads its line first, and the
/// hardware's prefetcher does not follow short pieces of many rows.
struct DestinationRows<'a> {
    grid: &'a Grid,
    /// The table's offsets count from here, in the block's first plane.
    origin: *const u8,
    table: &'a [usize],
    /// The rows in a plane and the planes. Rows that follow each other count as one.
    counts: (usize, usize),
    row_bytes: usize,
    next_row: Cell<(usize, usize)>,
    /// The next line to ask for, and the end of its row.
    left: Cell<(*const u8, *const u8)>,
}

impl<'a> DestinationRows<'a> {
    #[inline(always)]
    fn new(grid: &'a Grid, dst: *const u8, block: &Block) -> Self {
        let (origin, table) = grid.destination_rows(block);
        let bytes = block.y.len() * grid.nest.y_step;
        let as_one = if grid.x.steps_by(bytes) {
            block.x.len()
        } else {
            1
        };
        Self {
            grid,
            origin: dst.wrapping_add(origin),
            table,
            counts: (block.x.len() / as_one, block.z.len()),
            row_bytes: bytes * as_one,
            next_row: Cell::new((0, 0)),
            left: Cell::new((std::ptr::null(), std::ptr::null())),
        }
    }

    #[inline(never)]
    unsafe fn fetch<V: Vector>(&self) {
        let ((mut at, mut end), (mut x, mut z)) = (self.left.get(), self.next_row.get());
        let (mut lines, (stride, entries)) = (self.grid.destination_prefetch, self.grid.x.slide());
        while lines > 0 {
            if at < end {
                // SAFETY: the caller has the instruction set, and a prefetch cannot fault.
                unsafe { V::prefetch(at) };
                (at, lines) = (at.wrapping_add(LINE), lines - 1);
                continue;
            }
            if z == self.counts.1 {
                break;
            }
            let offset = self.table[x * entries] + x * stride + z * self.grid.z.dst;
            let row = self.origin.wrapping_add(offset);
            // A row that goes on in the last line of the one before must not ask for it again.
            if !(end..at).contains(&row) {
                at = row.map_addr(|address| address & !(LINE - 1));
            }
            end = row.wrapping_add(self.row_bytes);
            (x, z) = if x + 1 == self.counts.0 {
                (0, z + 1)
            } else {
                (x + 1, z)
            };
        }
        self.left.set((at, end));
        self.next_row.set((x, z));
    }
}
