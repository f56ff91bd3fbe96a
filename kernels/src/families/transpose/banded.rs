//! Streams a transpose through a scratch block that is filled along the source's rows.
//!
//! Only a band of source rows is read at a time, each for long, and only the next band is
//! prefetched. So no stride makes them evict each other. Once the bands have filled a chunk of
//! every destination row, its whole lines are streamed. The rest of each row is carried to the
//! front of the scratch block, to go out with the next chunk.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::blocks::fill;
use super::grid::{Grid, Staging};
use super::prefetch::Prefetcher;
use crate::families::runs;
use crate::kernel::Buffers;
use crate::machine::LINE;
use crate::pieces::{Block, Walk};
use crate::simd::{Vector, inlined, kernel};

/// What is streamed to a row at once: fewer lines slow the memory, and more leave less room for rows.
const CHUNK_BYTES: usize = 4 * LINE;

/// A row of the scratch block: the carried line, then a chunk.
pub const PITCH: usize = LINE + CHUNK_BYTES;

/// The rows of the scratch block, which is on the stack.
pub const MOST_ROWS: usize = 320;

/// The fewest source rows in a band.
const BAND_ROWS: usize = 16;

#[inline(never)]
pub unsafe fn run_banded<V: Vector>(
    grid: &Grid,
    staging: &Staging,
    walk: &Walk,
    buffers: Buffers,
    blocks: Range<usize>,
) {
    #[repr(align(64))]
    struct Scratch([MaybeUninit<u8>; MOST_ROWS * PITCH]);
    let mut scratch = Scratch([const { MaybeUninit::uninit() }; MOST_ROWS * PITCH]);
    let chunks = scratch.0.as_mut_ptr().cast::<u8>().wrapping_add(LINE);
    let run_block = inlined!(move |block: Block, next: Block| {
        for z in block.z.clone() {
            let plane = |block: &Block, z: usize| Block {
                z: z..z + 1,
                ..block.clone()
            };
            let after = match z + 1 < block.z.end {
                true => plane(&block, z + 1),
                false => plane(&next, next.z.start),
            };
            // SAFETY: `build` checked that a block's rows fit the scratch block.
            unsafe { run_plane::<V>(grid, staging, buffers, [&plane(&block, z), &after], chunks) };
        }
    });
    // SAFETY: the caller has the instruction set.
    unsafe { kernel!(V, walk.for_each(blocks, run_block)) }
}

/// `chunks` is where the first row's chunk starts.
#[inline(always)]
unsafe fn run_plane<V: Vector>(
    grid: &Grid,
    staging: &Staging,
    buffers: Buffers,
    [block, next]: [&Block; 2],
    chunks: *mut u8,
) {
    let (width, down) = (grid.nest.width, staging.nest.slides[1].tile);
    let Range { start, end } = block.y;
    let filled = staging.filled_end(grid, end, buffers);
    let band = down.max(BAND_ROWS);
    let rows = |block: &Block, y: Range<usize>| Block { y, ..block.clone() };
    debug_assert!(grid.fits(buffers, &rows(block, start..filled)) && block.x.len() <= MOST_ROWS);
    let origin = block.dst + block.z.start * grid.z.dst;
    for x in block.x.clone().filter(|_| start == 0) {
        // SAFETY: the caller has the instruction set.
        unsafe { prefetch_shared::<V>(buffers.dst.wrapping_add(origin + grid.x.offset(x))) };
    }
    for first in (start..filled).step_by(CHUNK_BYTES / width) {
        let last = filled.min(first + CHUNK_BYTES / width);
        for top in (first..last).step_by(band) {
            let bottom = last.min(top + band);
            let after = match bottom < filled {
                true => rows(block, bottom..filled.min(bottom + band)),
                false => rows(next, next.y.start..next.y.end.min(next.y.start + band)),
            };
            let ahead = Prefetcher::by_columns(grid, buffers.src, after, grid.prefetch);
            // A band shorter than a tile starts earlier: by less than a line, and within the block.
            let top = top.min(bottom - down);
            // SAFETY: the band lies within the block, and within the chunk and the line before it.
            unsafe {
                let into = (
                    chunks.wrapping_add(top * width).wrapping_sub(first * width),
                    staging.rows.table(),
                );
                fill(
                    grid,
                    &staging.nest,
                    buffers,
                    &rows(block, top..bottom),
                    into,
                    false,
                    Some(&ahead),
                );
            }
        }
        for (row, x) in block.x.clone().enumerate() {
            // SAFETY: the chunk and the line before it hold the row from the last line boundary
            // before `first` on. The blocks on both sides of a cut move it alike.
            unsafe {
                let (chunk, to) = (
                    chunks.add(row * PITCH),
                    buffers.dst.add(origin + grid.x.offset(x)),
                );
                let line_before = |y: usize| y * width - (to.addr() + y * width) % LINE;
                let from = if first == start {
                    grid.cut(to, start)
                } else {
                    line_before(first)
                };
                let until = if last == filled {
                    grid.cut(to, end)
                } else {
                    line_before(last)
                };
                debug_assert!(buffers.dst_holds(to, until));
                let staged = chunk.wrapping_add(from).wrapping_sub(first * width);
                runs::copy::<V>(staged, to.add(from), until - from, true);
                if last < filled {
                    if filled - last <= CHUNK_BYTES / width && end == grid.y.len {
                        prefetch_shared::<V>(to.add(end * width));
                    }
                    chunk
                        .sub(LINE)
                        .copy_from_nonoverlapping(chunk.add(CHUNK_BYTES - LINE), LINE);
                }
            }
        }
    }
}

/// The line at a row's end is written by ordinary stores if a neighbour shares it, which read it.
#[inline(always)]
unsafe fn prefetch_shared<V: Vector>(row_end: *const u8) {
    if !row_end.addr().is_multiple_of(LINE) {
        // SAFETY: the caller has the instruction set, and a prefetch cannot fault.
        unsafe { V::prefetch(row_end) }
    }
}
