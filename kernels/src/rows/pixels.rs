//! Rows whose elements lie up to a word apart in the source, forwards or backwards: the channels of
//! some pixels. One shuffle gives each element of a channel its own word.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::casts::{BF16, Casts, F16, F32, S16, Type, U8};
use super::steps::{SHORT_ROW_BYTES, Steps, prefetch};
use super::terms::{Cursor, RowTerms, UNIFORM};
use super::vectors::{aligning_head, each_vector};
use super::{Access, Code, RowKernel, Rows, own_loops};
use crate::kernel::put_all;
use crate::machine::{LANE, LINE};
use crate::pieces::{Cast, Loop, Offsets, stepped};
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

/// Takes elements of `size` bytes that lie `pitch` apart to words of zeros. Two lanes of a row that
/// runs backwards are loaded in each other's place.
pub fn picks(words: usize, pitch: isize, size: usize) -> [u8; LINE] {
    let step = pitch.unsigned_abs();
    std::array::from_fn(|byte| {
        let word = byte / 4 % words;
        let element = if pitch < 0 { words - 1 - word } else { word };
        let in_lanes = if words == 8 { element / 4 * LANE } else { 0 };
        let pick = lead(words, step) + element * step + byte % 4 - in_lanes;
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
    /// The source's first address, and its bytes.
    start: usize,
    len: usize,
}

impl<'a, V: Words, const FROM: Type, const TO: Type> Source<'a, V, FROM, TO> {
    const SIZE: isize = Casts::<FROM, TO>::FIXED.bits[0] as isize / 8;

    #[inline(always)]
    unsafe fn new(kernel: &RowKernel, rows: &'a Rows<'a>) -> Self {
        Self {
            rows,
            pitch: rows.stride * Self::SIZE,
            // SAFETY: the module's conditions.
            picks: unsafe { V::load(kernel.picks.as_ptr()) },
            start: rows.buffers.src.addr(),
            len: rows.buffers.src_bytes,
        }
    }

    /// The pixels for `N` vectors, from this one on.
    #[inline(always)]
    unsafe fn pixels<const N: usize>(self, first: *const u8) -> [V; N] {
        let (pitch, step) = (self.pitch, self.pitch.unsigned_abs());
        let lowest = pitch.min(0) * (N * V::WORDS - 1) as isize - lead(V::WORDS, step) as isize;
        let (reach, by) = (
            (N - 1) * V::WORDS * step + V::BYTES,
            V::WORDS as isize * pitch,
        );
        let (mut from, mut aside) = (
            first.wrapping_offset(lowest),
            MaybeUninit::<[u8; REACH]>::uninit(),
        );
        // SAFETY: the module's conditions, and a load that could leave the source goes by way of a copy.
        unsafe {
            if from.addr().wrapping_sub(self.start) >= self.len.saturating_sub(reach - 1) {
                rarely();
                from = self.rows.inside(from, &mut aside);
            }
            let (mut pixels, first) = ([self.picks; N], from.offset(-by.min(0) * (N - 1) as isize));
            unrolled!(N <= 4, |i| {
                let from = first.offset(i as isize * by);
                pixels[i] = match V::LANES == 2 && pitch < 0 {
                    true => V::load_lanes(inlined!(|lane| from.add(LANE - lane * LANE))),
                    false => V::load(from),
                };
            });
            pixels
        }
    }

    /// The floats of the channel that `picks` name.
    #[inline(always)]
    unsafe fn channel<const N: usize>(mut pixels: [V; N], picks: V) -> [V; N] {
        // SAFETY: the module's conditions, and the lanes are those of a vector.
        unsafe {
            unrolled!(N <= 4, |i| {
                let lanes = (&raw const pixels[i]).cast::<u8>();
                pixels[i] = V::splat(0).pick(inlined!(|lane| lanes.add(lane * LANE)), picks);
            });
            Casts::<FROM, TO>::FIXED.widen(pixels)
        }
    }

    /// `N` vectors of the channel that this element starts.
    #[inline(always)]
    unsafe fn load<const N: usize>(self, first: *const u8) -> [V; N] {
        // SAFETY: the module's conditions.
        unsafe { Self::channel(self.pixels(first), self.picks) }
    }
}

unsafe fn convert<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    let Access::Pixels(_, channels) = kernel.access else {
        return;
    };
    // SAFETY: the module's conditions, and this code is chosen only for a CPU that picks bytes.
    unsafe {
        let size = Casts::<FROM, TO>::FIXED.bits[1] / 8;
        let are_aligned_alike = (channels.dst * size as isize) % LINE as isize == 0
            && rows.buffers.dst.addr().is_multiple_of(size);
        // One channel at a time, whole rows that share lines are joined.
        let joins = rows.is_cut == [false; 2] && !rows.buffers.dst.addr().is_multiple_of(LINE);
        if rows.stream && are_aligned_alike && !joins && rows.len * size > SHORT_ROW_BYTES {
            return kernel!(
                V,
                picks,
                all_channels::<V, FROM, TO>(kernel, rows, channels, true)
            );
        }
        if !rows.stream && rows.len >= 2 * V::WORDS {
            return kernel!(
                V,
                picks,
                all_channels::<V, FROM, TO>(kernel, rows, channels, false)
            );
        }
        for channel in 0..channels.count {
            let rows = Rows {
                start: stepped(rows.start, channels.by(), channel),
                ..*rows
            };
            kernel!(V, picks, one_channel::<V, FROM, TO>(kernel, &rows));
        }
    }
}

/// The channels share their loads, most of which span two lines.
#[inline(always)]
unsafe fn all_channels<V: Words, const FROM: Type, const TO: Type>(
    kernel: &RowKernel,
    rows: &Rows,
    channels: Loop,
    stream: bool,
) {
    let (casts, cursor) = (Casts::<FROM, TO>::FIXED, Cursor::<UNIFORM>::new(kernel, 0));
    let (size, to, unit) = (Source::<V, FROM, TO>::SIZE, casts.bits[1] / 8, 2 * V::WORDS);
    let lowest = channels.src.min(0) * (channels.count - 1) as isize;
    // SAFETY: the module's conditions, and each step lies within its row.
    unsafe {
        let (source, last) = (Source::<V, FROM, TO>::new(kernel, rows), rows.len - unit);
        let (mut picks, ahead) = ([source.picks; 4], rows.ahead);
        unrolled!(4, |channel| if channel < channels.count {
            let bytes = (channel as isize * channels.src - lowest) * size;
            picks[channel] = source
                .picks
                .add_integers(V::splat(0x0101_0101 * bytes as u32));
        });
        rows.for_each(inlined!(|at: Offsets| {
            let ((src, dst), mut terms) = (rows.bytes_at(at, casts.bits), [cursor.row::<V>(at); 4]);
            unrolled!(4, |channel| if channel < channels.count {
                terms[channel] = cursor.row(stepped(at, channels.by(), channel));
            });
            let step = inlined!(|index: usize| {
                let from = src.wrapping_offset(lowest * size + index as isize * source.pitch);
                let (pixels, first) = (source.pixels::<2>(from), dst.add(index * to));
                prefetch::<V>(from, ahead, 2 * V::BYTES);
                unrolled!(4, |channel| if channel == 0 || channel < channels.count {
                    let floats = Source::<V, FROM, TO>::channel(pixels, picks[channel]);
                    let [a, b] = terms[channel].apply(casts, floats, 0);
                    let plane = first.offset(channels.dst * (channel * to) as isize);
                    put_all(casts.pack([a, b, a, b], true), to / 2, plane, stream);
                });
            });
            let head = aligning_head(dst, rows.len, to);
            if stream {
                let Range { start, end } = rows.span(head);
                let lines_end = end - (end - head) % (LINE / 2);
                for index in (head..lines_end).step_by(unit) {
                    step(index);
                }
                for ends in [start..head, lines_end..end]
                    .into_iter()
                    .filter(|ends| !ends.is_empty())
                {
                    for channel in 0..channels.count {
                        let at = stepped(at, channels.by(), channel);
                        short_rows::<V, FROM, TO>(kernel, &rows.part(at, ends.clone()));
                    }
                }
                return;
            }
            // The second step starts on a vector's boundary.
            let (mut index, mut next) = (0, (head + unit - 1) % unit + 1);
            loop {
                step(index);
                if index == last {
                    break;
                }
                (index, next) = (next.min(last), next + unit);
            }
        }));
    }
}

#[inline(always)]
unsafe fn one_channel<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    let (casts, cursor) = (Casts::<FROM, TO>::FIXED, Cursor::<UNIFORM>::new(kernel, 0));
    let steps = Steps {
        bits: casts.bits,
        stride: rows.stride,
        unit: 4 * V::WORDS,
        starts_anywhere: true,
        has_cached_loop: false,
        ends: short_rows::<V, FROM, TO>,
    };
    // SAFETY: the module's conditions.
    unsafe {
        let source = Source::<V, FROM, TO>::new(kernel, rows);
        let step = inlined!(|from, terms: &mut RowTerms<V, UNIFORM>| {
            casts.pack(terms.apply(casts, source.load(from), 0), true)
        });
        steps.run(kernel, rows, inlined!(|at, _| cursor.row(at)), step);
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
