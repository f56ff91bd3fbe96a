//! Hands the blocks of a transpose to its sweep: directly, or by way of scratch blocks.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::{Grid, Tiles};
use super::prefetch::Prefetcher;
use super::shape::Shape;
use super::shift::Shift;
use super::staged::Staging;
use super::sweep::Start;
use super::tiles::{Place, RAGGED};
use crate::kernel::{Buffers, Kernel};
use crate::machine::{LANE, LINE};
use crate::pieces::{Block, PADDING, Walk, byte_offset};
use crate::planner::Stores;
use crate::rows::{Scratch, SourceEnd};
use crate::simd::copy_short;

/// Where tiles find index 0 of every axis, and where their source ends.
#[derive(Clone, Copy)]
pub struct Plane {
    pub src: *const u8,
    pub dst: *mut u8,
    pub src_end: *const u8,
}

/// The tiles of one sweep.
#[derive(Clone)]
pub struct Fill<'a> {
    pub x: Range<usize>,
    pub y: Range<usize>,
    pub z: Range<usize>,
    /// Stores are aligned, and bypass the caches.
    pub stream: bool,
    pub ahead: Option<&'a Prefetcher<'a>>,
}

impl Fill<'_> {
    #[inline(always)]
    pub fn of(block: &Block) -> Self {
        let Block { x, y, z, .. } = block.clone();
        Self {
            x,
            y,
            z,
            stream: false,
            ahead: None,
        }
    }
}

/// The source of one call, as tiles read it.
pub struct Source<'a> {
    grid: &'a Grid,
    pub buffers: Buffers,
    /// Where a grid that converts first puts each block.
    scratch: Option<(*mut u8, &'a SourceEnd)>,
}

impl Source<'_> {
    /// The plane of `block`, of which tiles may then read these ranges of x and y.
    ///
    /// # Safety
    /// The ranges must lie within the block and a line further, as must all that is read before the next call.
    #[inline(always)]
    pub unsafe fn plane(&self, [block, next]: [&Block; 2], [x, y]: &[Range<usize>; 2]) -> Plane {
        let (src, dst) = self.buffers.at(block.at);
        let (Some(mirror), Some((scratch, end))) = (&self.grid.source, self.scratch) else {
            let src_end = self.buffers.src.wrapping_add(self.buffers.src_bytes);
            return Plane { src, dst, src_end };
        };
        let rows_of = |at, x, y: &Range<usize>| {
            let (buffer, per_index) = (self.buffers.src.cast_mut(), self.grid.per_index);
            mirror.rows(
                (buffer, end),
                scratch,
                at,
                [x, &(y.start * per_index..y.end * per_index)],
            )
        };
        let (mut rows, src) = rows_of(block.at, x, y);
        if let Some(kernel) = &mirror.kernel {
            if self.grid.prefetch > 0 {
                let [here, there] = [block, next]
                    .map(|block| rows_of(block.at, &block.x, &block.y).0.first_source());
                rows.ahead = byte_offset(there.wrapping_sub(here), kernel.from.bits());
            }
            // SAFETY: the rows are the block's own, and the mirror was made to hold them.
            unsafe { kernel.run(&rows) };
        }
        Plane {
            src,
            dst,
            src_end: std::ptr::null(),
        }
    }

    /// For the tiles of the block before `next`, if they read the source themselves.
    #[inline(always)]
    pub fn prefetcher(&self, next: Block, per_tile: usize) -> Option<Prefetcher<'_>> {
        let prefetches = per_tile > 0 && self.grid.source.is_none();
        prefetches.then(|| Prefetcher::new(self.grid, self.buffers, next, per_tile))
    }
}

impl Grid {
    /// Whether the buffers of a plain move hold the rows of a block.
    fn fits(&self, buffers: Buffers, Block { at, x, y, z }: &Block) -> bool {
        let tiles @ Tiles { nest, .. } = &self.tiles;
        let is_written = |&y: &usize| tiles.shape != Shape::Masked || tiles.y.offset(y) != PADDING;
        let last = y.clone().rfind(is_written).unwrap_or(y.start);
        let fit = |z: usize| {
            let (src, dst) = tiles.z.step(buffers.at(*at), z);
            let mut sources = (y.clone().map(|y| tiles.y.offset(y))).filter(|&row| row != PADDING);
            let (read, written) = (
                (x.end - 1) * nest.x_step + 1,
                last * nest.y_step + nest.width,
            );
            sources.all(|row| buffers.src_holds(src.wrapping_offset(row), read))
                && (x.clone())
                    .all(|x| buffers.dst_holds(dst.wrapping_offset(tiles.x.offset(x)), written))
        };
        self.converts() || fit(z.start) && fit(z.end - 1)
    }

    fn converts(&self) -> bool {
        let last = |staging: &Staging| staging.mirror.kernel.is_some();
        self.source.is_some() || self.staging.as_ref().is_some_and(last)
    }

    #[inline(always)]
    fn shift(&self, walk: &Walk, buffers: Buffers) -> Shift {
        let stream = self.stores != Stores::Cached;
        (self.shifts).fit(buffers.at(walk.start()), self.tiles.nest.width, stream)
    }

    /// Has a frame of its own, which only grids that convert first pay for.
    #[inline(never)]
    unsafe fn run_converted(
        &self,
        walk: &Walk,
        buffers: Buffers,
        blocks: Range<usize>,
        cleared: usize,
    ) {
        let mut scratch = Scratch::new();
        // SAFETY: the caller's conditions.
        unsafe {
            let end = SourceEnd::new(buffers.src, buffers.src_bytes);
            self.run_blocks(walk, buffers, blocks, Some((scratch.start(cleared), &end)));
        }
    }

    unsafe fn run_blocks(
        &self,
        walk: &Walk,
        buffers: Buffers,
        blocks: Range<usize>,
        scratch: Option<(*mut u8, &SourceEnd)>,
    ) {
        let source = Source {
            grid: self,
            buffers,
            scratch,
        };
        if let Some(staging) = &self.staging {
            // SAFETY: the staging is the one built for this grid.
            return unsafe { staging.run(self, &source, walk, blocks) };
        }
        let shift = self.shift(walk, buffers);
        let stream = self.stores == Stores::Streamed && shift.is_aligned;
        let stored_lines = if stream { 0 } else { self.destination_prefetch };
        walk.for_each(blocks, |block, next| {
            debug_assert!(self.fits(buffers, &block));
            let reach = |block: &Block| shift.reach(&self.shifts, &self.tiles, &Fill::of(block));
            let [_, y] = reach(&next);
            let ahead = source.prefetcher(Block { y, ..next.clone() }, self.prefetch);
            let ahead = ahead.map(|ahead| ahead.with_destination(stored_lines));
            let fill = Fill {
                stream,
                ahead: ahead.as_ref(),
                ..Fill::of(&block)
            };
            // SAFETY: these are the block's own rows, whose stores are streamed only if aligned.
            unsafe {
                let plane = source.plane([&block, &next], &reach(&block));
                shift.run(&self.shifts, &self.tiles, plane, fill);
            }
        });
    }
}

impl Kernel for Grid {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        // SAFETY: the conditions are the same.
        unsafe {
            match &self.source {
                Some(mirror) => self.run_converted(walk, buffers, blocks, mirror.cleared),
                None => self.run_blocks(walk, buffers, blocks, None),
            }
        }
    }

    unsafe fn run_whole(&self, walk: &Walk, buffers: Buffers) {
        let (tiles, (src, dst)) = (&self.tiles, buffers.at(walk.start()));
        let fill = Fill {
            x: 0..tiles.x.len,
            y: 0..tiles.y.len,
            z: 0..tiles.z.count,
            stream: false,
            ahead: None,
        };
        let src_end = buffers.src.wrapping_add(buffers.src_bytes);
        // SAFETY: the only block is all of each axis.
        unsafe {
            if self.converts() || cfg!(debug_assertions) {
                return self.run(walk, buffers, 0..1);
            }
            (self.shift(walk, buffers)).run(&self.shifts, tiles, Plane { src, dst, src_end }, fill);
        }
    }
}

impl Tiles {
    /// Of the tile that starts at these indices of x, y and z.
    #[inline(always)]
    pub fn place(&self, plane: Plane, [x, y, z]: [usize; 3]) -> Place {
        let ((src_base, src_rows), (dst_base, dst_rows)) = (self.y.rows(y), self.x.rows(x));
        let (src, dst) = self.z.step((plane.src, plane.dst), z);
        Place {
            src: (src.wrapping_offset(src_base)).wrapping_add(x * self.nest.x_step),
            dst: (dst.wrapping_offset(dst_base)).wrapping_add(y * self.nest.y_step),
            src_rows: src_rows.as_ptr(),
            dst_rows: dst_rows.as_ptr(),
            pitches: [0; 2],
        }
    }

    /// # Safety
    /// The ranges must lie within the axes, hold a tile each, and be no longer than the tables were
    /// made for. The plane must be valid for them, and stores aligned if they are streamed.
    #[inline(always)]
    pub unsafe fn fill(&self, plane: Plane, fill: &Fill) {
        let start = Start {
            place: self.place(plane, [fill.x.start, fill.y.start, fill.z.start]),
            lens: [fill.x.len(), fill.y.len(), fill.z.len()],
            stream: fill.stream,
            ahead: fill.ahead,
        };
        let reach =
            |z: usize| (self.z.step((plane.src, plane.dst), z).0).wrapping_add(self.overshoot);
        // SAFETY: the caller's promise; a sweep whose loads could leave the source is not run as it is.
        unsafe {
            if self.overshoot > 0 && reach(fill.z.start).max(reach(fill.z.end - 1)) > plane.src_end
            {
                let safe = (fill.z.clone()).take_while(|&z| reach(z) <= plane.src_end);
                return self.fill_near_the_end(&start, safe.count(), plane.src_end);
            }
            (self.sweep)(&self.nest, &start);
        }
    }

    /// Runs a block of rows shorter than a lane, whose first planes are `safe` from the source's
    /// `end`. A tile that would load from past the end has its rows copied aside first.
    #[cold]
    unsafe fn fill_near_the_end(&self, start: &Start, safe: usize, end: *const u8) {
        static LANES: [isize; LINE] = {
            let (mut offsets, mut row) = ([0; LINE], 0);
            while row < LINE {
                (offsets[row], row) = ((row * LANE) as isize, row + 1);
            }
            offsets
        };
        let (nest, [across, len, repeats]) = (&self.nest, start.lens);
        let ([_, y, z], mut aside) = (&nest.slides, [MaybeUninit::<[u8; LANE]>::uninit(); LINE]);
        // SAFETY: the sweeps cover only tiles of the block, and a lane is loaded whole only if it
        // ends within the source.
        unsafe {
            let sweep = |place: Place, len: usize, repeats: usize| {
                let lens = [across, len, repeats];
                (self.sweep)(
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
                // Of rows that rise by one stride, those that stay inside can be counted.
                let spare = end.addr().saturating_sub(plane.src.addr() + LANE);
                let inside = spare.checked_div(y.by[0].max(0) as usize).unwrap_or(0);
                let inside = inside.min(len) / y.tile * y.tile;
                if inside > 0 {
                    sweep(plane, inside, 1);
                }
                for first in (inside..len).step_by(y.tile) {
                    let mut place = plane.moved(y.by, first.min(len - y.tile));
                    let leaves = |row: *const u8| row < end && end < row.wrapping_add(LANE);
                    if (0..y.tile).any(|row| leaves(place.source::<RAGGED>(row))) {
                        for (row, lane) in aside.iter_mut().enumerate().take(LINE / nest.width) {
                            let from = place.source::<RAGGED>(row);
                            let len = if leaves(from) {
                                across * nest.width
                            } else {
                                LANE
                            };
                            copy_short(from, lane.write([0; LANE]).as_mut_ptr(), len);
                        }
                        (place.src, place.src_rows) = (aside.as_ptr().cast(), LANES.as_ptr());
                    }
                    sweep(place, y.tile, 1);
                }
            }
        }
    }
}
