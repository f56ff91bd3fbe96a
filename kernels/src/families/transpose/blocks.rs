//! Hands the blocks of a transpose to its sweep: directly, or through a scratch block.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::banded::run_banded;
use super::grid::{Grid, Nest};
use super::prefetch::Prefetcher;
use super::shape::Shape;
use super::staged::run_staged;
use super::sweep::Start;
use super::tiles::{Place, RAGGED};
use crate::kernel::{Buffers, Kernel};
use crate::machine::{LANE, LINE};
use crate::pieces::{Block, PADDING, Walk};
use crate::simd::{copy_short, with_vector};

impl Grid {
    /// Whether the buffers hold the rows of a block.
    pub fn fits(&self, buffers: Buffers, Block { src, dst, x, y, z }: &Block) -> bool {
        let Nest { width, y_step, .. } = self.nest;
        let src_end = src + (z.end - 1) * self.z.src + (x.end - 1) * self.x_step + 1;
        let is_written = |&y: &usize| self.shape != Shape::Masked || self.y.offset(y) != PADDING;
        let last = y.clone().rfind(is_written).unwrap_or(y.start);
        let dst_end = dst + (z.end - 1) * self.z.dst + last * y_step + width;
        let sources = y.clone().map(|y| self.y.offset(y));
        (sources.filter(|&row| row != PADDING)).all(|row| row + src_end <= buffers.src_bytes)
            && (x.clone()).all(|x| self.x.offset(x) + dst_end <= buffers.dst_bytes)
    }
}

impl Kernel for Grid {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let stream = self.stream && buffers.dst.addr().is_multiple_of(LINE);
        if let Some(staging) = self.staging.as_ref().filter(|_| !stream) {
            // SAFETY: the instruction set and the staging are those built for this grid.
            return unsafe {
                match staging.strip {
                    Some(strip) => with_vector!(
                        self.isa,
                        run_staged(self, staging, strip, walk, buffers, blocks)
                    ),
                    None => {
                        with_vector!(self.isa, run_banded(self, staging, walk, buffers, blocks))
                    }
                }
            };
        }
        walk.for_each(blocks, |block, next| {
            debug_assert!(self.fits(buffers, &block));
            let ahead = (self.prefetch > 0).then(|| Prefetcher::both_sides(self, buffers, next));
            let (origin, rows) = self.destination_rows(&block);
            // SAFETY: these are the block's own destination rows, whose lines are streamed only if
            // the destination starts on one.
            unsafe {
                let into = (buffers.dst.add(origin), rows);
                fill(
                    self,
                    &self.nest,
                    buffers,
                    &block,
                    into,
                    stream,
                    ahead.as_ref(),
                );
            }
        });
    }

    unsafe fn run_whole(&self, walk: &Walk, buffers: Buffers) {
        if cfg!(debug_assertions) {
            walk.for_each(0..1, |block, _| assert!(self.fits(buffers, &block)));
        }
        let (src, dst) = walk.start();
        let start = Start {
            place: Place {
                src: buffers.src.wrapping_add(src),
                dst: buffers.dst.wrapping_add(dst),
                src_rows: self.y.table().as_ptr(),
                dst_rows: self.x.table().as_ptr(),
                pitches: [0; 2],
            },
            lens: [self.x.len, self.y.len, self.z.count],
            stream: false,
            ahead: None,
        };
        // SAFETY: the only block is all of each axis, and without overshoot its loads stay in the
        // source.
        unsafe {
            match self.overshoot {
                0 => (self.sweep)(&self.nest, &start),
                _ => self.run(walk, buffers, 0..1),
            }
        }
    }
}

/// Runs the tiles of `block`, with its destination rows at `dst` plus each of `dst_rows`.
#[inline(always)]
pub unsafe fn fill(
    grid: &Grid,
    nest: &Nest,
    buffers: Buffers,
    block: &Block,
    (dst, dst_rows): (*mut u8, &[usize]),
    stream: bool,
    ahead: Option<&Prefetcher>,
) {
    let (base, src_rows) = grid.y.at(block.y.start);
    let origin = block.src + block.x.start * grid.x_step;
    let start = Start {
        place: Place {
            src: buffers
                .src
                .wrapping_add(origin + base + block.z.start * grid.z.src),
            dst,
            src_rows: src_rows.as_ptr(),
            dst_rows: dst_rows.as_ptr(),
            pitches: [0; 2],
        },
        lens: [block.x.len(), block.y.len(), block.z.len()],
        stream,
        ahead,
    };
    // SAFETY: the tables hold the block's rows; a sweep whose loads could leave the source is not run as it is.
    unsafe {
        if grid.overshoot > 0
            && origin + (block.z.end - 1) * grid.z.src + grid.overshoot > buffers.src_bytes
        {
            return fill_near_the_end(
                grid,
                nest,
                &start,
                buffers.src_bytes - origin - block.z.start * grid.z.src,
                buffers.src.add(buffers.src_bytes),
            );
        }
        (grid.sweep)(nest, &start);
    }
}

/// Runs a block of rows shorter than a lane, which starts `room` bytes before the source's `end`.
/// A tile that would load from past the end has its rows copied aside first.
#[cold]
unsafe fn fill_near_the_end(grid: &Grid, nest: &Nest, start: &Start, room: usize, end: *const u8) {
    static LANES: [usize; LINE] = {
        let (mut offsets, mut row) = ([0; LINE], 0);
        while row < LINE {
            (offsets[row], row) = (row * LANE, row + 1);
        }
        offsets
    };
    let ([across, len, repeats], [_, y, z]) = (start.lens, &nest.slides);
    let safe = room
        .checked_sub(grid.overshoot)
        .map_or(0, |spare| spare / grid.z.src + 1);
    let mut aside = [MaybeUninit::<[u8; LANE]>::uninit(); LINE];
    // SAFETY: the sweeps cover only tiles of the block, and a lane is loaded whole only if it ends within the source.
    unsafe {
        let sweep = |place: Place, len: usize, repeats: usize| {
            let lens = [across, len, repeats];
            (grid.sweep)(
                nest,
                &Start {
                    place,
                    lens,
                    ..*start
                },
            );
        };
        if safe > 0 {
            sweep(start.place, len, safe);
        }
        for repeat in safe..repeats {
            let plane = start.place.moved(z.by, repeat);
            // Of rows that lie one stride apart, those that stay inside can be counted.
            let spare = end.addr().saturating_sub(plane.src.addr() + LANE);
            let inside = spare.checked_div(y.by[0]).unwrap_or(0).min(len) / y.tile * y.tile;
            if inside > 0 {
                sweep(plane, inside, 1);
            }
            for first in (inside..len).step_by(y.tile) {
                let mut place = plane.moved(y.by, first.min(len - y.tile));
                let leaves = |row: *const u8| row < end && end < row.wrapping_add(LANE);
                if (0..y.tile).any(|row| leaves(place.source::<RAGGED>(row))) {
                    for (row, lane) in aside.iter_mut().enumerate().take(LINE / grid.nest.width) {
                        let from = place.source::<RAGGED>(row);
                        if leaves(from) {
                            copy_short(
                                from,
                                lane.write([0; LANE]).as_mut_ptr(),
                                across * grid.nest.width,
                            );
                        } else {
                            lane.write(from.cast::<[u8; LANE]>().read());
                        }
                    }
                    (place.src, place.src_rows) = (aside.as_ptr().cast(), LANES.as_ptr());
                }
                sweep(place, y.tile, 1);
            }
        }
    }
}
