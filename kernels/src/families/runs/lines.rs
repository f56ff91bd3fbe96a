//! Streams runs one destination line at a time, joining the end of each run to the start of the next.
//!
//! Every store is then a whole line wherever runs follow each other, as gathered pages do, and
//! where only a border of zeros lies between them:
//!
//! ```text
//! |a a a a|a a 0 0|b b b b|b b 0 0|c c c c|
//! ```

// All of this relies on the caller's bytes and instruction set.
#![allow(unsafe_op_in_unsafe_fn)]

use std::mem::MaybeUninit;

use crate::kernel::{Buffers, put_all, put_part};
use crate::machine::LINE;
use crate::simd::{Vector, inlined, opaque, unrolled};

/// A line that is loaded from byte `LINE - n` on starts with `n` bytes of ones.
static MASKS: [[u8; LINE]; 2] = [[u8::MAX; LINE], [0; LINE]];

/// Writes bytes that follow each other, and holds those of the last line back until it is full.
pub struct LineWriter<V> {
    /// The next byte to write.
    pub end: *mut u8,
    /// The line so far, and then zeros.
    line: [V; 4],
    /// The bytes at its start that belong to somebody else.
    foreign: usize,
}

impl<V: Vector> LineWriter<V> {
    #[inline(always)]
    pub unsafe fn new(start: *mut u8) -> Self {
        Self {
            end: start,
            line: [V::splat(0); 4],
            foreign: start.addr() % LINE,
        }
    }

    #[inline(always)]
    fn filled(&self) -> usize {
        self.end.addr() % LINE
    }

    /// Writes what it holds.
    #[inline(always)]
    pub unsafe fn finish(&self) {
        let filled = self.filled();
        if filled > self.foreign {
            put_part(
                self.line,
                V::BYTES,
                self.end.wrapping_sub(filled),
                self.foreign..filled,
            );
        }
    }

    /// Writes the line that it holds as a full one.
    #[inline(always)]
    unsafe fn finish_line(&mut self) {
        let start = self.end.wrapping_sub(self.filled());
        match self.foreign {
            0 => put_all(self.line, V::PER_LINE, start, true),
            foreign => put_part(self.line, V::BYTES, start, foreign..LINE),
        }
        (self.end, self.line, self.foreign) = (start.wrapping_add(LINE), [V::splat(0); 4], 0);
    }

    #[inline(always)]
    pub unsafe fn zero_up_to(&mut self, to: *mut u8) {
        while to.addr() ^ self.end.addr() >= LINE {
            self.finish_line();
        }
        self.end = to;
    }

    /// Puts a line of the source into its own line, from its next byte up to the byte `end`.
    #[inline(always)]
    unsafe fn add(&mut self, from: *const u8, end: usize) {
        let first = self.filled();
        unrolled!(V::PER_LINE <= 4, |part| {
            let at = part * V::BYTES;
            let mask = inlined!(|bytes: usize| V::load(
                MASKS.as_ptr().cast::<u8>().add(LINE - bytes + at)
            ));
            let loaded = mask(end).select(V::load(from.add(at)), V::splat(0));
            self.line[part] = mask(first).select(self.line[part], loaded);
        });
    }

    /// Each load prefetches what lies `ahead` bytes further.
    #[inline(always)]
    pub unsafe fn copy(&mut self, buffers: Buffers, from: *const u8, len: usize, ahead: isize) {
        let mut aside = MaybeUninit::<[u8; LINE]>::uninit();
        let mut inside = inlined!(|line: *const u8| {
            if line.addr().wrapping_sub(buffers.src.addr()) < buffers.src_bytes.saturating_sub(LINE)
            {
                return line;
            }
            buffers.read_inside(line, aside.write([0; LINE]));
            aside.as_ptr().cast()
        });
        V::prefetch(from.wrapping_offset(ahead));
        V::prefetch(from.wrapping_offset(ahead).wrapping_add(len - 1));
        // From here on, the source is taken in the destination's lines.
        let (first, mut left) = (self.filled(), self.filled() + len);
        let mut from = from.wrapping_sub(first);
        if first > 0 && left >= LINE {
            self.add(inside(from), LINE);
            self.finish_line();
            (from, left) = (from.wrapping_add(LINE), left - LINE);
        }
        while left >= LINE {
            V::prefetch(from.wrapping_offset(ahead).wrapping_add(LINE - 1));
            unrolled!(V::PER_LINE <= 4, |part| {
                V::load(from.add(part * V::BYTES)).stream(self.end.add(part * V::BYTES));
            });
            (from, self.end, left) = (opaque(from.add(LINE)), self.end.add(LINE), left - LINE);
        }
        if left > 0 {
            self.add(inside(from), left);
            self.end = self.end.wrapping_add(left - self.filled());
        }
    }
}
