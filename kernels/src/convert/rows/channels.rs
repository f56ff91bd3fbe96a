//! Rows that are split from pixels as they are loaded, or interleaved as they are stored.
//!
//! Widening and narrowing take byte shuffles anyway. With other tables, the same shuffles move a
//! few channels for nothing.

use std::array;

use layoutbench_layouts::DType;

use super::vectors::{PLAIN, UNIFORM, VARYING};
use super::{Access, Arithmetic, Code, RowKernel, Rows, splat};
use crate::convert::region::{SCALE, SRC};
use crate::kernel::put;
use crate::machine::LANE;
use crate::simd::cast::{BF16, F16, F32, LaneCast, S8, Type, U8, bits, may_be_nan};
use crate::simd::{inlined, kernel, opaque, unrolled};

/// No row of these kernels is shorter.
pub const SHORTEST_ROW: usize = 32;

/// The elements that a lane widens to.
const PER_LANE: usize = LANE / size_of::<f32>();

/// For rows whose source elements lie `stride` apart, with one scale and one shift each.
pub fn split_code<V: LaneCast>(from: DType, to: DType, stride: isize) -> Option<Code> {
    fn to_any<V: LaneCast, const FROM: Type>(to: DType) -> Option<Code> {
        Some(match to as Type {
            F32 => split::<V, FROM, F32>,
            BF16 => split::<V, FROM, BF16>,
            F16 => split::<V, FROM, F16>,
            S8 => split::<V, FROM, S8>,
            U8 => split::<V, FROM, U8>,
            _ => return None,
        })
    }
    let span = stride
        .unsigned_abs()
        .saturating_mul(PER_LANE - 1)
        .saturating_add(1);
    match from as Type {
        _ if stride == 0 || span > LANE / from.size() => None,
        F32 => to_any::<V, F32>(to),
        BF16 => to_any::<V, BF16>(to),
        S8 => to_any::<V, S8>(to),
        U8 => to_any::<V, U8>(to),
        _ => None,
    }
}

/// The 16 bytes that a lane's elements are picked from.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// From the lane's first element.
    start: isize,
    /// The same for two lanes. Each element goes to the low end of a word if it is `u8`, and else
    /// to the high end.
    picks: [[u8; LANE]; 2],
}

impl Window {
    /// One whose spare bytes lie towards the end of the row, and one towards its start.
    pub fn both(dtype: DType, stride: isize) -> [Self; 2] {
        let (size, step) = (dtype.size(), stride * dtype.size() as isize);
        let last = step * (PER_LANE as isize - 1);
        let starts = [last.min(0), last.max(0) + size as isize - LANE as isize];
        let spare = if dtype == DType::U8 { 0 } else { 4 - size };
        let window = |start: isize| {
            let pick = |i: usize| match (i % 4).checked_sub(spare).filter(|&byte| byte < size) {
                Some(byte) => ((i / 4) as isize * step + byte as isize - start) as u8,
                None => 0x80,
            };
            Self {
                start,
                picks: [array::from_fn(pick); 2],
            }
        };
        [stride < 0, stride > 0].map(|is_high| window(starts[usize::from(is_high)]))
    }
}

unsafe fn split<V: LaneCast, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    let Access::Strided(stride, [ahead, behind]) = &kernel.access else {
        return;
    };
    let step = stride * (bits(FROM) / 8) as isize;
    // The elements beyond a lane's own that its window reaches.
    let margin = (LANE - bits(FROM) / 8).div_ceil(step.unsigned_abs()) + 1 - PER_LANE;
    let (len, lane_step) = (rows.len, step * PER_LANE as isize);
    // SAFETY: the module's conditions. Each vector takes a window whose margin lies within the row.
    unsafe {
        let split_row = inlined!(
            move |src: *const u8, dst: *mut u8, terms: [*const f32; 2]| {
                let (size, group) = (bits(TO) / 8, V::GROUP * V::FLOATS);
                let (scale, shift) = (splat::<V>(terms[0]), splat::<V>(terms[1]));
                let start = inlined!(|window: &Window, first: usize| src
                    .wrapping_offset(window.start + first as isize * step));
                let value = inlined!(|from: *const u8, picks: V| {
                    let words = V::splat(0).pick(
                        inlined!(|lane: usize| from.offset(lane as isize * lane_step)),
                        picks,
                    );
                    words.widen_words::<FROM>().mul(scale).add(shift)
                });
                let stream = rows.stream && dst.addr().is_multiple_of(V::BYTES);
                let mut done = 0;
                for (window, first, end) in [(ahead, 0, len - margin), (behind, margin, len)] {
                    let (mut from, picks) =
                        (start(window, done), V::load(window.picks.as_ptr().cast()));
                    let end = if done < first { 0 } else { end };
                    while done + group <= end {
                        let mut values = [V::splat(0); 4];
                        unrolled!(V::GROUP, |i| {
                            values[i] = value(from, picks);
                            // Opaque, or the compiler would keep each lane's offset on the stack.
                            from = opaque(from.wrapping_offset(V::LANES as isize * lane_step));
                        });
                        V::narrow_group::<TO>(
                            values,
                            may_be_nan(FROM, TO),
                            dst.add(done * size),
                            stream,
                        );
                        done += group;
                    }
                }
                while done < len {
                    let first = done.min(len - V::FLOATS);
                    let window = if first < margin { ahead } else { behind };
                    let picks = V::load(window.picks.as_ptr().cast());
                    value(start(window, first), picks).narrow::<TO>(dst.add(first * size));
                    done += V::FLOATS;
                }
            }
        );
        kernel!(V, rows.for_each_address(bits(FROM), bits(TO), split_row));
    }
}

/// For `count` source rows that alternate in the destination. Terms that vary along the rows must
/// be the same for all of them.
pub fn interleave_code<V: LaneCast>(
    from: DType,
    to: DType,
    count: usize,
    arithmetic: Arithmetic,
) -> Option<Code> {
    fn to_any<V: LaneCast, const FROM: Type, const TERMS: u8>(
        to: DType,
        count: usize,
    ) -> Option<Code> {
        Some(match (to as Type, count) {
            (BF16, 2) => interleave::<V, FROM, BF16, 2, TERMS>,
            (F16, 2) => interleave::<V, FROM, F16, 2, TERMS>,
            (S8, 3) => interleave::<V, FROM, S8, 3, TERMS>,
            (U8, 3) => interleave::<V, FROM, U8, 3, TERMS>,
            (S8, 4) => interleave::<V, FROM, S8, 4, TERMS>,
            (U8, 4) => interleave::<V, FROM, U8, 4, TERMS>,
            _ => return None,
        })
    }
    fn with_terms<V: LaneCast, const FROM: Type>(
        to: DType,
        count: usize,
        arithmetic: Arithmetic,
    ) -> Option<Code> {
        match arithmetic {
            Arithmetic::None => to_any::<V, FROM, PLAIN>(to, count),
            Arithmetic::Varies([false, false]) => to_any::<V, FROM, UNIFORM>(to, count),
            Arithmetic::Varies(_) => to_any::<V, FROM, VARYING>(to, count),
        }
    }
    match from as Type {
        F32 => with_terms::<V, F32>(to, count, arithmetic),
        BF16 => with_terms::<V, BF16>(to, count, arithmetic),
        F16 => with_terms::<V, F16>(to, count, arithmetic),
        _ => None,
    }
}

/// Takes two lanes, each of four elements from every row, to pixels.
const fn pixel_picks(rows: usize, size: usize) -> [u8; 2 * LANE] {
    let (mut picks, mut i) = ([0; 2 * LANE], 0);
    while i < picks.len() {
        let element = i % LANE / size;
        picks[i] = (((element % rows * PER_LANE + element / rows) * size + i % size) % LANE) as u8;
        i += 1;
    }
    picks
}

unsafe fn interleave<
    V: LaneCast,
    const FROM: Type,
    const TO: Type,
    const ROWS: usize,
    const TERMS: u8,
>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let Access::Bundled(_, apart) = &kernel.access else {
        return;
    };
    // SAFETY: the module's conditions. A lane that is not full is stored whole only where later
    // pixels of the row then overwrite its spare bytes.
    unsafe {
        kernel!(V, {
            let (from_size, pixel) = (bits(FROM) / 8, ROWS * bits(TO) / 8);
            let picks = V::load(const { pixel_picks(ROWS, bits(TO) / 8) }.as_ptr());
            let (len, may_stream, varies, apart) = (rows.len, rows.stream, kernel.varies(), *apart);
            rows.for_each_address(
                bits(FROM),
                bits(TO),
                inlined!(|src: *const u8, dst: *mut u8, terms: [*const f32; 2]| {
                    let mut uniform = [[V::splat(0); 2]; 4];
                    unrolled!(2, |term| unrolled!(ROWS, |row| if TERMS != PLAIN {
                        let value = terms[term].offset(row as isize * apart[SCALE + term]);
                        uniform[row][term] = splat::<V>(value);
                    }));
                    let pixels = inlined!(|first: usize| {
                        let mut shared = uniform[0];
                        unrolled!(2, |term| if TERMS == VARYING && varies[term] {
                            shared[term] = V::load(terms[term].add(first).cast());
                        });
                        let mut values = [V::splat(0); 4];
                        unrolled!(ROWS, |row| {
                            let offset =
                                (row as isize * apart[SRC] + first as isize) * from_size as isize;
                            let value = V::widen::<FROM>(src.offset(offset));
                            let [scale, shift] = if TERMS == VARYING {
                                shared
                            } else {
                                uniform[row]
                            };
                            values[row] = if TERMS == PLAIN {
                                value
                            } else {
                                value.mul(scale).add(shift)
                            };
                        });
                        V::narrow_lanes::<TO>(values).shuffle(picks)
                    });
                    let lanes = inlined!(
                        |first: usize, lane: usize| dst.add((first + lane * PER_LANE) * pixel)
                    );
                    let stream = may_stream && dst.addr().is_multiple_of(V::BYTES);
                    let mut done = 0;
                    while done + V::FLOATS + if ROWS == 3 { 2 } else { 0 } <= len {
                        match ROWS {
                            3 => pixels(done).store_lanes(inlined!(|lane| lanes(done, lane)), LANE),
                            _ => put(pixels(done), lanes(done, 0), stream),
                        }
                        done += V::FLOATS;
                    }
                    while done < len {
                        let first = done.min(len - V::FLOATS);
                        pixels(first)
                            .store_lanes(inlined!(|lane| lanes(first, lane)), PER_LANE * pixel);
                        done += V::FLOATS;
                    }
                }),
            );
        });
    }
}
