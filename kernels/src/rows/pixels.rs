//! Rows whose elements lie up to a word apart in the source, forwards or backwards: one channel of
//! some pixels. One shuffle gives each element its own word.

use std::mem::MaybeUninit;

use super::casts::{BF16, Casts, F16, F32, S16, Type, U8};
use super::steps::Steps;
use super::terms::{Cursor, RowTerms, UNIFORM};
use super::vectors::{cached_rows, each_vector, suits_cached_rows};
use super::{Code, RowKernel, Rows, own_loops};
use crate::machine::{LANE, LINE};
use crate::pieces::Cast;
use crate::simd::{Words, inlined, kernel, rarely, unrolled};

/// For a scale and a shift that stay the same along a row.
pub fn code<V: Words>(cast: &Cast) -> Option<Code> {
    own_loops!(cast, convert[]: U8 F32, U8 F16, U8 BF16, S16 F32);
    None
}

/// The bytes by which a vector's load starts before its lowest element, so that each of two lanes
/// finds its elements in its own.
fn lead(words: usize, pitch: usize) -> usize {
    if words == 8 { LANE - 4 * pitch } else { 0 }
}

/// Takes elements of `size` bytes that lie `pitch` apart to words of zeros, the lowest first.
pub fn picks(words: usize, pitch: usize, size: usize) -> [u8; LINE] {
    std::array::from_fn(|byte| {
        let in_lanes = if words == 8 { byte / LANE * LANE } else { 0 };
        let pick = (lead(words, pitch) + byte / 4 * pitch + byte % 4).wrapping_sub(in_lanes);
        if byte % 4 < size { pick as u8 } else { 0x80 }
    })
}

/// The most that the loads for four vectors read.
const REACH: usize = 4 * LINE;

/// What loads need, in a form that stays in registers.
#[derive(Clone, Copy)]
struct Source<'a, V, const FROM: Type, const TO: Type> {
    rows: &'a Rows<'a>,
    pitch: isize,
    picks: V,
    /// Loads from the first `room` addresses after this one stay inside the source.
    start: usize,
    room: usize,
}

impl<'a, V: Words, const FROM: Type, const TO: Type> Source<'a, V, FROM, TO> {
    #[inline(always)]
    unsafe fn new(kernel: &RowKernel, rows: &'a Rows<'a>) -> Self {
        Self {
            rows,
            pitch: rows.stride * (Casts::<FROM, TO>::FIXED.bits[0] / 8) as isize,
            // SAFETY: the module's conditions.
            picks: unsafe { V::load(kernel.picks.as_ptr()) },
            start: rows.buffers.src.addr(),
            room: rows.buffers.src_bytes.saturating_sub(REACH),
        }
    }

    /// `N` vectors from this element on.
    #[inline(always)]
    unsafe fn load<const N: usize>(self, first: *const u8) -> [V; N] {
        static REVERSED: [u32; 16] = [15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0];
        let (Self { pitch, picks, .. }, step) = (self, self.pitch.unsigned_abs());
        let lowest = pitch.min(0) * (N * V::WORDS - 1) as isize - lead(V::WORDS, step) as isize;
        let (mut from, mut aside) = (
            first.wrapping_offset(lowest),
            MaybeUninit::<[u8; REACH]>::uninit(),
        );
        // SAFETY: the module's conditions, and a load that could leave the source goes by way of a copy.
        unsafe {
            if from.addr().wrapping_sub(self.start) >= self.room {
                rarely();
                from = self.rows.inside(from, &mut aside);
            }
            let mut words = [picks; N];
            unrolled!(N <= 4, |i| {
                let vector = from.add(i * V::WORDS * step);
                words[i] = V::splat(0).pick(inlined!(|lane: usize| vector.add(lane * LANE)), picks);
            });
            if pitch < 0 {
                let (forwards, picks) = (words, V::load(REVERSED[16 - V::WORDS..].as_ptr().cast()));
                unrolled!(N <= 4, |i| words[i] =
                    forwards[N - 1 - i].permute_words(picks));
            }
            Casts::<FROM, TO>::FIXED.widen(words)
        }
    }
}

unsafe fn convert<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions, and this code is chosen only for a CPU that picks bytes.
    unsafe {
        kernel!(V, picks, {
            let (casts, cursor) = (Casts::<FROM, TO>::FIXED, Cursor::<UNIFORM>::new(kernel, 0));
            let source = Source::<V, FROM, TO>::new(kernel, rows);
            if suits_cached_rows::<V>(rows) {
                let (one, four) = (
                    inlined!(|at| source.load(at)),
                    inlined!(|at| source.load(at)),
                );
                return cached_rows::<V, FROM, TO, UNIFORM>(kernel, rows, source.pitch, one, four);
            }
            let steps = Steps {
                bits: casts.bits,
                stride: rows.stride,
                unit: 4 * V::WORDS,
                starts_anywhere: true,
                has_cached_loop: false,
                ends: short_rows::<V, FROM, TO>,
            };
            let step = inlined!(|from, terms: &mut RowTerms<V, UNIFORM>| {
                casts.pack(terms.apply(casts, source.load(from), 0), true)
            });
            steps.run(kernel, rows, inlined!(|at, _| cursor.row(at)), step);
        });
    }
}

unsafe fn short_rows<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the same.
    unsafe {
        kernel!(V, picks, {
            let source = Source::<V, FROM, TO>::new(kernel, rows);
            each_vector::<V, FROM, TO, UNIFORM>(kernel, rows, inlined!(|at, _| source.load(at)));
        });
    }
}
