//! Prefetches the next block's source while this one is moved.
//!
//! Lines are asked for in the order that they lie in memory. Asking in the order that tiles read
//! them costs `reorder f32 4000x3008 ab ba` much of its speed.

use std::cell::Cell;

use super::grid::Grid;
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
            block,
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

    /// Asks for up to this many more lines.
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
