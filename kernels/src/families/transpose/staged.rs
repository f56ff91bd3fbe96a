//! Streams a transpose through a scratch block.
//!
//! Tiles write short pieces of many rows. Gathering a strip of them first lets each row be
//! streamed in whole lines, wherever it starts. Where a row is cut between two blocks, the cut
//! moves on to the next line, for a line that is written in part must be read from memory first.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::blocks::fill;
use super::grid::{Grid, STAGING_BYTES, Staging};
use super::prefetch::Prefetcher;
use crate::families::runs;
use crate::kernel::Buffers;
use crate::machine::LINE;
use crate::pieces::{Block, Walk};
use crate::simd::{Vector, inlined, kernel};

impl Grid {
    /// The byte of a destination row that a cut before index `y` moves to.
    #[inline(always)]
    pub fn cut(&self, row: *const u8, y: usize) -> usize {
        let (byte, row_bytes) = (y * self.nest.width, self.y.len * self.nest.width);
        let to_line = row.addr().wrapping_add(byte).wrapping_neg() % LINE;
        if y == 0 {
            0
        } else {
            row_bytes.min(byte + to_line)
        }
    }
}

impl Staging {
    /// How far along y a block that ends at `end` is filled, so that its cuts can move.
    #[inline(always)]
    pub fn filled_end(&self, grid: &Grid, end: usize, buffers: Buffers) -> usize {
        let cuts_stay = self.rows_on_lines && buffers.dst.addr().is_multiple_of(LINE);
        grid.y
            .len
            .min(end + if cuts_stay { 0 } else { self.overlap })
    }
}

#[inline(never)]
pub unsafe fn run_staged<V: Vector>(
    grid: &Grid,
    staging: &Staging,
    strip_rows: usize,
    walk: &Walk,
    buffers: Buffers,
    blocks: Range<usize>,
) {
    #[repr(align(64))]
    struct Scratch([MaybeUninit<u8>; STAGING_BYTES]);
    let mut scratch = Scratch([const { MaybeUninit::uninit() }; STAGING_BYTES]);
    let scratch = scratch.0.as_mut_ptr().cast::<u8>();
    let across = staging.nest.slides[0].tile;
    let run_block = inlined!(move |block: Block, next: Block| {
        // Half the lines are asked for while flushing, so that reads never pause.
        let ahead = Prefetcher::new(grid, buffers.src, next, grid.prefetch.div_ceil(2));
        for z in block.z.clone() {
            let mut first = block.x.start;
            while first < block.x.end {
                // A remainder shorter than a tile joins the last strip.
                let end = if first + strip_rows + across > block.x.end {
                    block.x.end
                } else {
                    first + strip_rows
                };
                let strip = Block {
                    x: first..end,
                    z: z..z + 1,
                    ..block.clone()
                };
                // SAFETY: `build` checked that a strip and a tile more fit the scratch block.
                unsafe { run_strip::<V>(grid, staging, buffers, &strip, scratch, &ahead) };
                first = end;
            }
        }
    });
    // SAFETY: the caller has the instruction set.
    unsafe { kernel!(V, walk.for_each(blocks, run_block)) }
}

#[inline(always)]
unsafe fn run_strip<V: Vector>(
    grid: &Grid,
    staging: &Staging,
    buffers: Buffers,
    strip: &Block,
    scratch: *mut u8,
    ahead: &Prefetcher,
) {
    let width = grid.nest.width;
    let Range { start, end } = strip.y;
    let filled = Block {
        y: start..staging.filled_end(grid, end, buffers),
        ..strip.clone()
    };
    debug_assert!(grid.fits(buffers, &filled) && strip.x.len() * staging.pitch <= STAGING_BYTES);
    let (rows, bytes) = if staging.is_dense {
        (1, strip.x.len() * strip.y.len() * width)
    } else {
        (strip.x.len(), strip.y.len() * width)
    };
    let origin = strip.dst + strip.z.start * grid.z.dst;
    // SAFETY: `fill` writes every byte that is then copied. The blocks on both
    // sides of a cut move it alike, and never past the row's end.
    unsafe {
        let into = (scratch, staging.rows.table());
        fill(
            grid,
            &staging.nest,
            buffers,
            &filled,
            into,
            false,
            Some(ahead),
        );
        for row in 0..rows {
            let to = buffers.dst.add(origin + grid.x.offset(strip.x.start + row));
            let first = grid.cut(to, start);
            let last = if staging.is_dense {
                bytes
            } else {
                grid.cut(to, end)
            };
            let from = scratch.add(row * staging.pitch + first - start * width);
            debug_assert!(buffers.dst_holds(to, last));
            ahead.fetch::<V>(bytes.div_ceil(2 * LINE));
            runs::copy::<V>(from, to.add(first), last - first, true);
        }
    }
}
