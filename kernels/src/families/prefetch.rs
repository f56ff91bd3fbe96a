//! Prefetches the next block while this one is moved.
//!
//! Lines are asked for in the order that they lie in memory. Asking in the order that tiles read
//! them costs `reorder f32 4000x3008 ab ba` much of its speed.

use std::cell::Cell;
use std::ops::Range;

use crate::kernel::Buffers;
use crate::machine::LINE;
use crate::pieces::{Axis, PADDING, Resolver};
use crate::simd::Vector;

pub struct Prefetcher<'a> {
    pub source: Lines<'a>,
    /// The lines of the source that each tile asks for.
    pub per_tile: usize,
    /// The same for the destination. An ordinary store reads its line first, and the hardware's
    /// prefetcher does not follow short pieces of many rows.
    pub destination: Option<(Lines<'a>, usize)>,
}

impl Prefetcher<'_> {
    /// Asks for up to this many more lines of the source, and a tile's worth of the destination.
    ///
    /// # Safety
    /// The CPU must have the instruction set.
    #[inline(never)]
    pub unsafe fn fetch<V: Vector>(&self, lines: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            self.source.fetch::<V>(lines);
            if let Some((destination, per_tile)) = &self.destination {
                destination.fetch::<V>(*per_tile);
            }
        }
    }
}

/// A cursor over the rows that a block has in one buffer.
pub struct Lines<'a> {
    buffer: *const u8,
    resolver: Resolver<'a>,
    /// The first plane's rows lie at this offset, plus an entry of the table, plus a stride each.
    origin: isize,
    table: &'a [isize],
    /// The stride, and the entries from row to row.
    slide: (isize, isize),
    plane_stride: isize,
    /// The rows in a plane, and the planes. Rows that follow each other count as one.
    counts: (usize, usize),
    row_bytes: usize,
    next_row: Cell<(usize, usize)>,
    /// The next line to ask for, and the end of its row.
    left: Cell<(*const u8, *const u8)>,
}

impl<'a> Lines<'a> {
    #[inline(always)]
    pub fn new(
        (buffers, side, offset): (Buffers<'a>, usize, isize),
        bytes: Range<usize>,
        (axis, rows): (&'a Axis, &Range<usize>),
        (plane_stride, planes): (isize, &Range<usize>),
    ) -> Self {
        let (base, table) = axis.rows(rows.start);
        let as_one = if axis.steps_by(bytes.len()) {
            rows.len()
        } else {
            1
        };
        Self {
            buffer: [buffers.src, buffers.dst][side],
            resolver: buffers.resolver(side, false),
            origin: offset + base + planes.start as isize * plane_stride + bytes.start as isize,
            table,
            slide: axis.slide(),
            plane_stride,
            counts: (if as_one > 1 { 1 } else { rows.len() }, planes.len()),
            row_bytes: bytes.len() * as_one,
            next_row: Cell::new((0, 0)),
            left: Cell::new((std::ptr::null(), std::ptr::null())),
        }
    }

    #[inline(always)]
    unsafe fn fetch<V: Vector>(&self, mut lines: usize) {
        let ((mut at, mut end), (mut row, mut plane)) = (self.left.get(), self.next_row.get());
        while lines > 0 {
            if at < end {
                // SAFETY: the caller has the instruction set, and a prefetch cannot fault.
                unsafe { V::prefetch(at) };
                (at, lines) = (at.wrapping_add(LINE), lines - 1);
                continue;
            }
            if plane == self.counts.1 {
                break;
            }
            let entry = self.table[row * self.slide.1 as usize];
            if entry != PADDING {
                let offset =
                    entry + row as isize * self.slide.0 + plane as isize * self.plane_stride;
                let start = self
                    .buffer
                    .wrapping_offset(self.resolver.resolve(self.origin + offset));
                // A row that goes on in the last line of the one before must not ask for it again.
                if !(end..at).contains(&start) {
                    at = start.map_addr(|address| address & !(LINE - 1));
                }
                end = start.wrapping_add(self.row_bytes);
            }
            (row, plane) = match row + 1 == self.counts.0 {
                true => (0, plane + 1),
                false => (row + 1, plane),
            };
        }
        self.left.set((at, end));
        self.next_row.set((row, plane));
    }
}
