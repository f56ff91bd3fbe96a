//! Rows whose elements lie up to a word apart in the source, forwards or backwards: one channel of
//! some pixels. One shuffle gives each element its own word.

use std::mem::MaybeUninit;

use super::casts::{BF16, Casts, F16, F32, S16, Type, U8};
use super::steps::Steps;
use super::terms::{Cursor, RowTerms, UNIFORM};
use super::vectors::{cached_rows, suits_cached_rows};
use super::{Code, RowKernel, Rows, own_loops};
use crate::machine::LINE;
use crate::pieces::{Cast, Offsets};
use crate::simd::{Words, inlined, kernel, unrolled};

/// For a scale and a shift that stay the same along a row.
pub fn code<V: Words>(cast: &Cast) -> Option<Code> {
    own_loops!(cast, convert[]: U8 F32, U8 F16, U8 BF16, S16 F32);
    None
}

/// Takes each element to a word of zeros, from a window that starts with the lowest. A window has
/// `pixels` of them, `pitch` bytes apart.
pub fn picks(pitch: isize, size: usize, pixels: usize) -> [u8; LINE] {
    std::array::from_fn(|byte| {
        let nth = byte / 4 % pixels;
        let nth = if pitch < 0 { pixels - 1 - nth } else { nth };
        if byte % 4 < size {
            (nth * pitch.unsigned_abs() + byte % 4) as u8
        } else {
            0x80
        }
    })
}

/// `N` vectors from this element on.
#[inline(always)]
unsafe fn load<V: Words, const FROM: Type, const TO: Type, const N: usize>(
    rows: &Rows,
    (first, pitch, picks): (*const u8, isize, V),
) -> [V; N] {
    let (in_window, mut words) = (if V::LANES == 4 { 16 } else { 4 }, [picks; N]);
    let lowest = pitch.min(0) * (N * V::WORDS - 1) as isize;
    let aside = &mut MaybeUninit::<[u8; 4 * LINE]>::uninit();
    // SAFETY: the module's conditions, and a load that could leave the source goes by way of a copy.
    unsafe {
        let from = rows.inside(first.wrapping_offset(lowest), aside);
        let from = from.wrapping_offset(pitch.min(0) * (in_window - 1) - lowest);
        unrolled!(N <= 4, |i| {
            let window =
                inlined!(|lane: usize| from.offset((i * V::WORDS + 4 * lane) as isize * pitch));
            words[i] = V::splat(0).pick(window, picks);
        });
        Casts::<FROM, TO>::FIXED.widen(words)
    }
}

unsafe fn convert<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions, and this code is chosen only for a CPU that picks bytes.
    unsafe {
        kernel!(V, picks, {
            let (casts, cursor) = (Casts::<FROM, TO>::FIXED, Cursor::<UNIFORM>::new(kernel, 0));
            let (pitch, picks) = (
                rows.stride * casts.bits[0] as isize / 8,
                V::load(kernel.picks.as_ptr()),
            );
            let rows = &Rows { ..*rows };
            if suits_cached_rows::<V>(rows) {
                let one = inlined!(|from| load::<V, FROM, TO, 1>(rows, (from, pitch, picks)));
                let four = inlined!(|from| load::<V, FROM, TO, 4>(rows, (from, pitch, picks)));
                return cached_rows::<V, FROM, TO, UNIFORM>(kernel, rows, pitch, one, four);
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
                let floats = load::<V, FROM, TO, 4>(rows, (from, pitch, picks));
                casts.pack(terms.apply(casts, floats, 0), true)
            });
            steps.run(kernel, rows, inlined!(|at, _| cursor.row(at)), step);
        });
    }
}

unsafe fn short_rows<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the same, and it stores only the rows' own bytes.
    unsafe {
        kernel!(V, picks, {
            let (casts, cursor) = (Casts::<FROM, TO>::FIXED, Cursor::<UNIFORM>::new(kernel, 0));
            let (pitch, picks) = (
                rows.stride * casts.bits[0] as isize / 8,
                V::load(kernel.picks.as_ptr()),
            );
            let (len, size) = (rows.len, casts.bits[1] / 8);
            rows.for_each(inlined!(|at: Offsets| {
                let ((src, dst), terms) = (rows.bytes_at(at, casts.bits), cursor.row::<V>(at));
                for index in (0..len).step_by(V::WORDS) {
                    let from = (src.wrapping_offset(index as isize * pitch), pitch, picks);
                    let floats = load::<V, FROM, TO, 1>(rows, from);
                    let narrowed = casts.narrow(terms.apply(casts, floats, 0)[0]);
                    narrowed.store_first(dst.add(index * size), V::WORDS.min(len - index) * size);
                }
            }));
        });
    }
}
