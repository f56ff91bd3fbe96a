//! Hands the blocks of a transpose to its sweep: directly, or by way of a scratch block.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::{Grid, Tiles};
use super::shape::Shape;
use super::shift::Shift;
use super::sweep::Start;
use super::tiles::{Place, RAGGED};
use crate::families::prefetch::{Lines, Prefetcher};
use crate::kernel::{Buffers, Kernel};
use crate::machine::{LANE, LINE};
use crate::pieces::{Block, DST, Offsets, PADDING, SRC, Walk, stepped};
use crate::planner::Stores;
use crate::simd::copy_short;

/// The most rows of a block that are entries of a table.
pub const MOST_PAGED_ROWS: usize = 512;

/// Where tiles find index 0 of every axis.
#[derive(Clone, Copy)]
pub struct Plane<'a> {
    pub src: *const u8,
    pub dst: *mut u8,
    /// Its offsets, and the buffers that they are in.
    pub origin: &'a (Offsets, Buffers<'a>),
}

impl<'a> Plane<'a> {
    #[inline(always)]
    pub fn of(origin: &'a (Offsets, Buffers<'a>)) -> Self {
        let (src, dst) = origin.1.at(origin.0);
        Self { src, dst, origin }
    }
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

impl Grid {
    /// Whether the buffers hold the rows of a block.
    fn fits(&self, buffers: Buffers, Block { at, x, y, z }: &Block) -> bool {
        let tiles @ Tiles { nest, .. } = &self.tiles;
        let is_written = |&y: &usize| tiles.shape != Shape::Masked || tiles.y.offset(y) != PADDING;
        let last = y.clone().rfind(is_written).unwrap_or(y.start);
        let fit = |z: usize| {
            let [src, dst, ..] = stepped(*at, tiles.z.by(), z);
            let mut sources = (y.clone().map(|y| tiles.y.offset(y))).filter(|&row| row != PADDING);
            let (read, written) = (
                nest.source_offset(x.end - 1) + 1,
                last * nest.y_step + nest.width,
            );
            let mut destinations = x
                .clone()
                .map(|x| buffers.address(DST, dst + tiles.x.offset(x)));
            sources.all(|row| buffers.src_holds(buffers.address(SRC, src + row), read))
                && destinations.all(|row| buffers.dst_holds(row.cast_mut(), written))
        };
        fit(z.start) && fit(z.end - 1)
    }

    #[inline(always)]
    fn shift(&self, start: (*const u8, *mut u8)) -> Shift {
        let stream = self.stores != Stores::Cached;
        (self.shifts).fit(start, self.tiles.nest.width, stream)
    }

    /// For the tiles of the block before `next`, which ask for so many lines of each buffer.
    #[inline(always)]
    pub fn prefetcher<'a>(
        &'a self,
        buffers: Buffers<'a>,
        next: &Block,
        lines: [usize; 2],
    ) -> Option<Prefetcher<'a>> {
        let (Tiles { nest, .. }, Block { at, x, y, z }) = (&self.tiles, next);
        let written = y.start * nest.y_step..(y.end - 1) * nest.y_step + nest.width;
        let of = |side: usize, bytes: Range<usize>, rows| {
            Lines::new(
                (buffers, side, at[side]),
                bytes,
                rows,
                (self.tiles.z.by()[side], z),
            )
        };
        (lines[SRC] > 0).then(|| Prefetcher {
            source: of(SRC, nest.source_bytes(x), (&self.tiles.y, y)),
            per_tile: lines[SRC],
            destination: (lines[DST] > 0)
                .then(|| (of(DST, written, (&self.tiles.x, x)), lines[DST])),
        })
    }
}

impl Kernel for Grid {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let shift = self.shift(buffers.at(walk.start()));
        let stream = self.stores == Stores::Streamed && shift.is_aligned;
        if let Some(staging) = self.staging.as_ref().filter(|_| !stream) {
            // SAFETY: the staging is the one built for this grid.
            return unsafe { staging.run(self, walk, buffers, blocks) };
        }
        let lines = [
            self.prefetch,
            if stream { 0 } else { self.destination_prefetch },
        ];
        walk.for_each(blocks, |block, mut next| {
            debug_assert!(self.fits(buffers, &block));
            if stream {
                shift.prepare_ends(&self.shifts, &self.tiles, buffers, &next);
            }
            next.y = shift.rows(&self.tiles, &next.y);
            let (ahead, Block { at, x, y, z }) = (self.prefetcher(buffers, &next, lines), block);
            let fill = Fill {
                x,
                y,
                z,
                stream,
                ahead: ahead.as_ref(),
            };
            // SAFETY: these are the block's own rows, whose stores are streamed only if aligned.
            unsafe { shift.run(&self.shifts, &self.tiles, Plane::of(&(at, buffers)), fill) };
        });
    }

    unsafe fn run_whole(&self, walk: &Walk, buffers: Buffers) {
        let (tiles, origin) = (&self.tiles, (walk.start(), buffers));
        let plane = Plane::of(&origin);
        let fill = Fill {
            x: 0..tiles.x.len,
            y: 0..tiles.y.len,
            z: 0..tiles.z.count,
            stream: false,
            ahead: None,
        };
        // SAFETY: the only block is all of each axis.
        unsafe {
            if cfg!(debug_assertions) {
                return self.run(walk, buffers, 0..1);
            }
            (self.shift((plane.src, plane.dst))).run(&self.shifts, tiles, plane, fill);
        }
    }

    fn resolves_pages(&self) -> bool {
        true
    }
}

impl Tiles {
    /// Of the tile that starts at these indices of x, y and z.
    #[inline(always)]
    pub fn place(&self, plane: Plane, [x, y, z]: [usize; 3]) -> Place {
        let ((src_base, src_rows), (dst_base, dst_rows)) = (self.y.rows(y), self.x.rows(x));
        let (src, dst) = self.z.step((plane.src, plane.dst), z);
        Place {
            src: (src.wrapping_offset(src_base)).wrapping_add(self.nest.source_offset(x)),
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
        let first = [fill.x.start, fill.y.start, fill.z.start];
        let start = Start {
            place: self.place(plane, first),
            origin: plane.origin,
            first,
            lens: [fill.x.len(), fill.y.len(), fill.z.len()],
            stream: fill.stream,
            ahead: fill.ahead,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_paged {
                [false, false] => self.sweep_inside(plane, &fill.z, &start),
                _ => self.sweep_entries(plane, fill, start),
            }
        }
    }

    /// Looks up the rows that are entries of a table first.
    #[inline(never)]
    unsafe fn sweep_entries(&self, plane: Plane, fill: &Fill, mut start: Start) {
        let (mut tables, (at, buffers)) =
            ([[MaybeUninit::uninit(); MOST_PAGED_ROWS]; 2], plane.origin);
        let (across, down) = self.shape.tile(self.nest.width);
        let sides = [(&self.y, &fill.y, down), (&self.x, &fill.x, across)];
        for ((side, (axis, rows, tile)), table) in sides.into_iter().enumerate().zip(&mut tables) {
            if !self.is_paged[side] {
                continue;
            }
            let resolver = buffers.resolver(side, false);
            let (first, origin) = (at[side], resolver.resolve(at[side]));
            let real = |offset| match offset {
                PADDING => PADDING,
                _ => resolver.resolve(first + offset) - origin,
            };
            for (entry, offset) in table.iter_mut().zip(axis.range(rows.clone())) {
                entry.write(real(offset));
            }
            table[rows.len()..rows.len().max(tile)].fill(MaybeUninit::new(PADDING));
            let (back, place) = (-axis.rows(rows.start).0, &mut start.place);
            match side {
                SRC => {
                    (place.src, place.src_rows) =
                        (place.src.wrapping_offset(back), table.as_ptr().cast())
                }
                _ => {
                    (place.dst, place.dst_rows) =
                        (place.dst.wrapping_offset(back), table.as_ptr().cast())
                }
            }
        }
        // SAFETY: the caller's promise, and the tables have the rows of whole tiles.
        unsafe { self.sweep_inside(plane, &fill.z, &start) }
    }

    /// A sweep whose loads could leave the source is not run as it is.
    #[inline(always)]
    unsafe fn sweep_inside(&self, plane: Plane, planes: &Range<usize>, start: &Start) {
        let end = plane.origin.1.src.wrapping_add(plane.origin.1.src_bytes);
        let reach =
            |z: usize| (self.z.step((plane.src, plane.dst), z).0).wrapping_add(self.overshoot);
        // SAFETY: the caller's promise.
        unsafe {
            if self.overshoot > 0 && reach(planes.start).max(reach(planes.end - 1)) > end {
                let safe = planes.clone().take_while(|&z| reach(z) <= end);
                return self.fill_near_the_end(start, safe.count(), end);
            }
            (self.sweep)(&self.nest, start);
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
