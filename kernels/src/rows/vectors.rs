//! Rows that are contiguous in both buffers, four vectors at a time.

use std::mem::MaybeUninit;

use super::casts::{ANY, BF16, Casts, E4M3, F16, F32, F64, S4, S8, S16, S32, Type, U4, U8};
use super::steps::{Steps, prefetch};
use super::terms::{Cursor, EITHER, PLAIN, RowTerms, SPREAD, UNIFORM, VARYING};
use super::{Code, RowKernel, Rows};
use crate::kernel::put_all;
use crate::machine::LINE;
use crate::pieces::{Cast, Offsets, SRC, byte_offset, stepped};
use crate::simd::{Words, inlined, kernel, opaque, unrolled};

/// In a shorter row, the vectors at its ends cost more than the accesses that span two lines.
const ALIGNED_FROM_BYTES: usize = 16 * LINE;

/// Returns `$function` for a pair of types that is listed, with its further parameters.
macro_rules! own_loops {
    ($cast:expr, $function:ident $more:tt: $($from:ident $to:ident),*) => {
        match ($cast.from as Type, $cast.to as Type) {
            $(($from, $to) => return $crate::rows::own_loops!(@ $function $from $to $more),)*
            _ => {}
        }
    };
    (@ $function:ident $from:ident $to:ident [$($more:tt),*]) => {
        Some($function::<V, $from, $to, $($more),*>)
    };
}
pub(crate) use own_loops;

/// The code of a usual pair of types.
pub fn own_code<V: Words>(cast: &Cast, mode: u8) -> Option<Code> {
    if mode == PLAIN {
        own_loops!(cast, convert[PLAIN]: F32 BF16, F32 F16, BF16 F32, F16 F32, F64 F32);
    }
    if mode <= UNIFORM {
        own_loops!(cast, convert[UNIFORM]:
            F32 F32, F32 S8, F32 U8, BF16 S8, F16 S8, S32 S8, F32 E4M3, BF16 E4M3, E4M3 F32,
            E4M3 BF16, S16 F32, S8 F32, S8 F16, S8 BF16, U8 F32, U8 F16, U8 BF16
        );
    }
    if mode == SPREAD {
        own_loops!(cast, convert[SPREAD]:
            F32 F32, F32 S8, F32 U8, S8 F32, U8 F32, S8 BF16, U8 F16, U8 BF16, U4 F16, U4 BF16
        );
    }
    own_loops!(cast, convert[VARYING]: F32 F32, F32 S8, F32 U8, S8 F32, U8 F32);
    None
}

/// For rows that [suit](suits_cached_rows) it, of pairs that would otherwise take the code for any types.
pub fn cached_code<V: Words>(cast: &Cast) -> Option<Code> {
    own_loops!(cast, cached[]:
        U8 F16, U8 BF16, S8 F16, S8 BF16, BF16 S8, F16 S8, S32 S8, F32 E4M3, E4M3 F32, E4M3 BF16,
        U4 F32, U4 F16, U4 BF16, S4 F32, S4 F16, S4 BF16
    );
    None
}

unsafe fn cached<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions.
    unsafe {
        match suits_cached_rows::<V>(rows) {
            true => kernel!(V, cached_rows::<V, FROM, TO, VARYING>(kernel, rows)),
            false => (kernel.general_code)(kernel, rows),
        }
    }
}

/// Rows of a vector at least, and too short to stream if they were to.
#[inline(always)]
fn suits_cached_rows<V: Words>(rows: &Rows) -> bool {
    rows.len >= V::WORDS && (!rows.stream || rows.len < 4 * V::WORDS)
}

pub unsafe fn convert<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    // SAFETY: the module's conditions.
    unsafe {
        if const { FROM != ANY && Casts::<FROM, TO>::FIXED.bits[0] > 4 }
            && suits_cached_rows::<V>(rows)
        {
            return kernel!(V, cached_rows::<V, FROM, TO, MODE>(kernel, rows));
        }
        kernel!(V, {
            let casts = Casts::<FROM, TO>::of(kernel.from, kernel.to);
            let cursor = Cursor::<MODE>::new(kernel, rows.first);
            let steps = Steps {
                bits: casts.bits,
                stride: 1,
                unit: 4 * V::WORDS,
                starts_anywhere: true,
                has_cached_loop: false,
                ends: short_rows::<V>,
            };
            let step = inlined!(
                |from: *const u8, (terms, index): &mut (RowTerms<V, MODE>, usize)| {
                    let nth = inlined!(|i: usize| from.add(i * V::WORDS * casts.bits[0] / 8));
                    let floats =
                        terms.apply(casts, casts.load([nth(0), nth(1), nth(2), nth(3)]), *index);
                    *index += 4 * V::WORDS;
                    casts.pack(floats, true)
                }
            );
            steps.run(
                kernel,
                rows,
                inlined!(|at, first| (cursor.row(at), first)),
                step,
            );
        });
    }
}

/// The elements of `size` bytes before a row's first whole line, if it is long enough to skip them.
#[inline(always)]
pub fn aligning_head(start: *const u8, len: usize, size: usize) -> usize {
    usize::from(len * size >= ALIGNED_FROM_BYTES) * (start.addr().wrapping_neg() % LINE / size)
}

/// Takes ordinary stores, and lets the vectors at a row's ends overlap those beside them.
#[inline(always)]
unsafe fn cached_rows<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let (casts, cursor) = (
        Casts::<FROM, TO>::FIXED,
        Cursor::<MODE>::new(kernel, rows.first),
    );
    let (&Rows { len, ahead, .. }, [from, to]) = (rows, casts.bits.map(|bits| bits / 8));
    let (group, last, wide) = (4 * V::WORDS, len - V::WORDS, from.max(to));
    let aligns = len * wide >= ALIGNED_FROM_BYTES && !cursor.has_groups();
    // SAFETY: the module's conditions, and each vector lies within its row.
    rows.for_each(inlined!(|at: Offsets| unsafe {
        let ((src, dst), terms) = (rows.bytes_at(at, casts.bits), cursor.row::<V>(at));
        let offset = inlined!(|index: usize| byte_offset(index as isize, casts.bits[0]));
        let is_odd = inlined!(|index: usize| from == 0 && (at[SRC] + index as isize) % 2 != 0);
        let source =
            inlined!(|index: usize| opaque(src.offset(offset(index + usize::from(is_odd(0))))));
        let load = inlined!(|index: usize| {
            let floats = load_vectors(casts, source(index), is_odd(index));
            terms.apply::<1, FROM, TO>(casts, floats, index)[0]
        });
        let store = inlined!(|narrowed: &[V], nth: usize, index: usize| {
            let bytes = narrowed.as_ptr().cast::<u8>().add(nth * V::WORDS * to);
            dst.add(index * to)
                .copy_from_nonoverlapping(bytes, V::WORDS * to);
        });
        let mut index = 0;
        if aligns {
            // Accesses that span two lines cost most on the side that has more of them.
            index = aligning_head(if from > to { src } else { dst }, len, wide);
            for index in (0..index).step_by(V::WORDS) {
                store(&[casts.narrow(load(index))], 0, index);
            }
        }
        while index + group <= len {
            prefetch::<V>(source(index), ahead, offset(group) as usize);
            let floats = terms.apply(
                casts,
                load_vectors(casts, source(index), is_odd(index)),
                index,
            );
            put_all(casts.pack(floats, true), to, dst.add(index * to), false);
            index += group;
        }
        if index < len {
            prefetch::<V>(source(index), ahead, offset(group) as usize);
        }
        if to < 4 && index + 2 * V::WORDS < len {
            let nth = inlined!(|i: usize| if i < 2 {
                index + i * V::WORDS
            } else {
                last.min(index + i * V::WORDS)
            });
            let packed = casts.pack(
                [load(nth(0)), load(nth(1)), load(nth(2)), load(nth(3))],
                true,
            );
            return unrolled!(4, |i| store(&packed, i, nth(i)));
        }
        while index < len {
            store(&[casts.narrow(load(index.min(last)))], 0, index.min(last));
            index += V::WORDS;
        }
    }));
}

/// Vectors that follow each other. If they start at the upper nibble of a byte, each is shifted first.
#[inline(always)]
unsafe fn load_vectors<V: Words, const FROM: Type, const TO: Type, const N: usize>(
    casts: Casts<FROM, TO>,
    first: *const u8,
    is_odd: bool,
) -> [V; N] {
    let (bytes, mut from, mut shifted) = (V::WORDS * casts.bits[0] / 8, [first; N], [0_u64; N]);
    // SAFETY: the module's conditions, and each byte that is read has a nibble of its vector.
    unsafe {
        let nibbles = inlined!(|from: *const u8| {
            let mut word = [0; 8];
            word.as_mut_ptr()
                .copy_from_nonoverlapping(from, bytes.min(8));
            u64::from_le_bytes(word)
        });
        unrolled!(N <= 4, |i| from[i] = first.add(i * bytes));
        if !is_odd {
            return casts.load(from);
        }
        unrolled!(N <= 4, |i| {
            shifted[i] = nibbles(from[i]) >> 4 | nibbles(from[i].add(1)) << 4;
            from[i] = (&raw const shifted[i]).cast();
        });
        casts.load(from)
    }
}

/// Rows of any types and length, a vector at a time.
pub unsafe fn short_rows<V: Words>(kernel: &RowKernel, rows: &Rows) {
    let casts = Casts::<ANY, ANY>::of(kernel.from, kernel.to);
    // SAFETY: the module's conditions. A load that could leave the source goes by way of a copy.
    unsafe {
        let load = inlined!(|from: *const u8, offset: isize| {
            let (mut aside, mut shifted) = (
                MaybeUninit::<[u8; 2 * LINE]>::uninit(),
                MaybeUninit::<V>::uninit(),
            );
            casts.load([match casts.bits[0] == 4 && offset % 2 != 0 {
                true => rows.after_first_nibble(from, &mut shifted),
                false => rows.inside(from, &mut aside),
            }])
        });
        kernel!(V, each_vector::<V, ANY, ANY, EITHER>(kernel, rows, load));
    }
}

/// Stores only the rows' own bytes. `load` is given a vector's first byte and its offset.
#[inline(always)]
pub unsafe fn each_vector<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    kernel: &RowKernel,
    rows: &Rows,
    load: impl Fn(*const u8, isize) -> [V; 1],
) {
    let (casts, cursor) = (
        Casts::<FROM, TO>::of(kernel.from, kernel.to),
        Cursor::<MODE>::new(kernel, rows.first),
    );
    // SAFETY: the module's conditions.
    rows.for_each(inlined!(|at: Offsets| unsafe {
        let terms = cursor.row::<V>(at);
        for index in (0..rows.len).step_by(V::WORDS) {
            let at = stepped(at, [rows.stride, 1, 0, 0], index);
            let ((from, to), len) = (
                rows.bytes_at(at, casts.bits),
                V::WORDS.min(rows.len - index),
            );
            V::prefetch(from.wrapping_offset(rows.ahead));
            let [floats] = terms.apply(casts, load(from, at[SRC]), index);
            casts
                .narrow(floats)
                .store_first(to, len * casts.bits[1] / 8);
        }
    }));
}
