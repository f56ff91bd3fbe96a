//! Asks for the next block's source, a few lines at a time, while this block is converted.

use super::block::Block;
use super::region::SRC;
use super::rows::byte_offset;
use super::stage::repeated;
use crate::machine::LINE;
use crate::simd::prefetch;

/// A block of more rows than this is a sparse view, which is not prefetched.
const MOST_ROWS: usize = 1 << 10;

/// The lines of a block's source.
#[derive(Debug, Default)]
pub struct SourceLines {
    /// Each row's first byte, from the block's first element.
    rows: Vec<isize>,
    row_bytes: usize,
    /// The bytes to ask for per 256 elements that pass through a stage.
    pace: usize,
}

impl SourceLines {
    /// All are asked for by the time that the block has passed through this many `stages`.
    pub fn new(block: &Block, bits: usize, stages: usize) -> Self {
        let (mut rows, mut span, mut elements) = (vec![0], 1, stages.max(1));
        for each in block.order(SRC).into_iter().map(|i| &block.inner[i]) {
            let (count, by) = (each.valid[0], each.by[SRC]);
            elements *= count;
            if by.unsigned_abs() < span + 8 * LINE / bits {
                span += (count - 1) * by.unsigned_abs();
                rows.iter_mut()
                    .for_each(|row| *row += (count as isize - 1) * by.min(0));
            } else if rows.len() * count <= MOST_ROWS {
                rows = repeated(&rows, count, by);
            } else {
                return Self::default();
            }
        }
        rows.iter_mut()
            .for_each(|row| *row = byte_offset(*row, bits));
        let row_bytes = byte_offset(span as isize, bits) as usize;
        Self {
            pace: (rows.len() * row_bytes.next_multiple_of(LINE) * 256).div_ceil(elements),
            rows,
            row_bytes,
        }
    }

    /// For the block that starts at this address.
    #[inline(always)]
    pub fn starting_at(&self, start: *const u8) -> Prefetcher<'_> {
        Prefetcher {
            lines: self,
            start,
            row: 0,
            done: 0,
            credit: 0,
        }
    }
}

pub struct Prefetcher<'a> {
    lines: &'a SourceLines,
    start: *const u8,
    /// The next row, and the bytes of it that have been asked for.
    row: usize,
    done: usize,
    /// The bytes that may be asked for now, in 256ths.
    credit: usize,
}

impl Prefetcher<'_> {
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        !self.lines.rows.is_empty()
    }

    /// Asks for the share of lines that goes with this many elements.
    #[inline(always)]
    pub fn advance(&mut self, elements: usize) {
        self.credit += elements * self.lines.pace;
        while self.credit >= 256 * LINE
            && let Some(&row) = self.lines.rows.get(self.row)
        {
            let row = self.start.wrapping_offset(row);
            let left = (self.lines.row_bytes - self.done).div_ceil(LINE);
            let count = left.min(self.credit / (256 * LINE));
            for line in 0..count {
                prefetch(row.wrapping_add(self.done + line * LINE));
            }
            self.credit -= count * 256 * LINE;
            self.done += count * LINE;
            if count == left {
                // A row that starts within a line ends in one more.
                prefetch(row.wrapping_add(self.lines.row_bytes).wrapping_sub(1));
                (self.row, self.done) = (self.row + 1, 0);
            }
        }
    }
}
