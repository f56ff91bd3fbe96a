//! Rows that are contiguous in the destination, four vectors at a time.
//!
//! Those start on a line of the destination, wherever the row does. Single vectors cover its ends.

use std::mem::MaybeUninit;

use super::casts::{ANY, BF16, Casts, E4M3, F16, F32, F64, S8, S16, Type, U4, U8};
use super::terms::{Cursor, PLAIN, SPREAD, UNIFORM, VARYING};
use super::{Code, RowKernel, Rows};
use crate::kernel::{RowWriter, prepare_ends, put_all, put_lanes};
use crate::machine::{LANE, LINE};
use crate::pieces::{Cast, Offsets, SRC, byte_offset};
use crate::simd::{Words, inlined, kernel, opaque, unrolled};

/// In a shorter row, the vectors at its ends cost more than the stores that span two lines.
const ALIGNED_FROM_BYTES: usize = 8 * LINE;

/// Up to this length, the lines that a row shares with others undo what streaming gains, unless rows
/// follow each other and are joined.
pub const SHORT_ROW_BYTES: usize = 1 << 10;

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
            F32 F32, F32 S8, F32 U8, BF16 S8, F16 S8, BF16 E4M3, E4M3 BF16, S16 F32, S8 F32, S8 F16, S8 BF16, U8 F32, U8 F16, U8 BF16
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

pub unsafe fn convert<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    // SAFETY: the module's conditions.
    unsafe {
        let has_bytes = const { FROM != ANY && Casts::<FROM, TO>::FIXED.bits[0] > 4 };
        match has_bytes && !rows.stream && rows.len >= V::WORDS {
            true => kernel!(V, cached_rows::<V, FROM, TO, MODE>(kernel, rows)),
            false => kernel!(V, each_row::<V, FROM, TO, MODE>(kernel, rows)),
        }
    }
}

/// Asks for what lies `ahead` of four vectors of elements with these bits.
#[inline(always)]
pub unsafe fn prefetch<V: Words>(from: *const u8, ahead: isize, bits: usize) {
    if ahead != 0 {
        unrolled!(8, |line| if line * 8 * LINE < 4 * V::WORDS * bits {
            // SAFETY: the module's conditions.
            unsafe { V::prefetch(from.wrapping_offset(ahead).wrapping_add(line * LINE)) };
        });
    }
}

/// For ordinary stores, and rows of a vector at least. Their ends overlap the vectors beside them.
#[inline(always)]
unsafe fn cached_rows<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let (casts, cursor) = (Casts::<FROM, TO>::FIXED, Cursor::<MODE>::new(kernel, rows.first));
    let (&Rows { len, ahead, .. }, [from, to]) = (rows, casts.bits.map(|bits| bits / 8));
    let (group, last, wide) = (4 * V::WORDS, len - V::WORDS, from.max(to));
    let aligns = len * wide >= ALIGNED_FROM_BYTES && !cursor.has_groups();
    // SAFETY: the module's conditions, and each vector lies within its row.
    rows.for_each(inlined!(|at: Offsets| unsafe {
        let ((src, dst), terms) = (rows.bytes_at(at, casts.bits), cursor.row::<V>(at));
        let load = inlined!(|index: usize| {
            terms.apply(casts, casts.load::<V, 1>([src.add(index * from)]), index)[0]
        });
        let store = inlined!(|narrowed: &[V], nth: usize, index: usize| {
            let bytes = narrowed.as_ptr().cast::<u8>().add(nth * V::WORDS * to);
            dst.add(index * to).copy_from_nonoverlapping(bytes, V::WORDS * to);
        });
        let mut index = 0;
        if aligns {
            // Accesses that span two lines cost most on the side that has more of them.
            let start = if from > to { src } else { dst };
            index = start.addr().wrapping_neg() % LINE / wide;
            for index in (0..index).step_by(V::WORDS) {
                store(&[casts.narrow(load(index))], 0, index);
            }
        }
        while index + group <= len {
            let first = opaque(src.add(index * from));
            prefetch::<V>(first, ahead, 8 * from);
            let nth = inlined!(|i: usize| first.add(i * V::WORDS * from));
            let floats = terms.apply(casts, casts.load([nth(0), nth(1), nth(2), nth(3)]), index);
            put_all(casts.pack(floats, true), to, dst.add(index * to), false);
            index += group;
        }
        if index < len {
            prefetch::<V>(src.add(index * from), ahead, 8 * from);
        }
        if to < 4 && index + 2 * V::WORDS < len {
            let nth = inlined!(|i: usize| if i < 2 { index + i * V::WORDS } else { last.min(index + i * V::WORDS) });
            let packed = casts.pack([load(nth(0)), load(nth(1)), load(nth(2)), load(nth(3))], true);
            return unrolled!(4, |i| store(&packed, i, nth(i)));
        }
        while index < len {
            store(&[casts.narrow(load(index.min(last)))], 0, index.min(last));
            index += V::WORDS;
        }
    }));
}

#[inline(always)]
unsafe fn each_row<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let casts = Casts::<FROM, TO>::of(kernel.from, kernel.to);
    let cursor = Cursor::<MODE>::new(kernel, rows.first);
    let (&Rows { len, ahead, .. }, [from_bits, to_bits], group) = (rows, casts.bits, 4 * V::WORDS);
    let offset = inlined!(|elements: usize| byte_offset(elements as isize, from_bits));
    let prefetch = inlined!(|from| unsafe { prefetch::<V>(from, ahead, from_bits) });
    let aligns = rows.stream || len * to_bits >= 8 * ALIGNED_FROM_BYTES && !cursor.has_groups();
    // SAFETY: the module's conditions. Each vector lies within its row, or is its only one. A load
    // that may reach further than its own elements goes by way of the source's end.
    unsafe {
        let (bytes, has_bytes) = (len * to_bits / 8, from_bits.min(to_bits) > 4);
        if rows.stream && has_bytes && bytes <= SHORT_ROW_BYTES && len.is_multiple_of(group) {
            let mut writer = RowWriter::new();
            rows.for_each(inlined!(|at: Offsets| {
                let ((src, dst), terms) = (rows.bytes_at(at, casts.bits), cursor.row::<V>(at));
                writer.start(dst, bytes, true);
                for index in (0..len / group).map(|step| step * group) {
                    let (from, to) = (
                        opaque(src.offset(offset(index))),
                        dst.add(index * to_bits / 8),
                    );
                    prefetch(from);
                    let nth = inlined!(|i: usize| from.offset(offset(i * V::WORDS)));
                    let floats =
                        terms.apply(casts, casts.load([nth(0), nth(1), nth(2), nth(3)]), index);
                    casts.store_four(
                        floats,
                        to,
                        inlined!(|packed, count| writer.put(packed, count, to)),
                    );
                }
            }));
            return writer.finish();
        }
        rows.for_each(inlined!(|at: Offsets| {
            let ((src, dst), terms) = (rows.bytes_at(at, casts.bits), cursor.row::<V>(at));
            // A 4-bit row may start in the upper half of its byte.
            let odd = usize::from(from_bits == 4) & at[SRC] as usize;
            let source = inlined!(|index: usize| src.wrapping_offset(offset(odd + index)));
            let target =
                inlined!(|index: usize| dst.wrapping_offset(byte_offset(index as isize, to_bits)));

            let (mut head, mut stream) = (odd, false);
            if aligns {
                head = dst.addr().wrapping_neg() % LINE * 8 / to_bits;
                head += usize::from(from_bits == 4) & (head + odd);
                stream = rows.stream && target(head).addr().is_multiple_of(LINE);
                if stream {
                    let next = byte_offset(rows.repeat.dst, to_bits);
                    prepare_ends(dst.wrapping_offset(next), len * to_bits / 8);
                }
            }
            let splits_bytes = to_bits == 4 && head % 2 == 1;
            let groups = if splits_bytes {
                0
            } else {
                len.saturating_sub(head) / group
            };
            let end = head + groups * group;

            let (mut from, mut to, mut index) = (source(head), target(head), head);
            while index < end {
                prefetch(from);
                let nth = inlined!(|i: usize| from.wrapping_offset(offset(i * V::WORDS)));
                let floats =
                    terms.apply(casts, casts.load([nth(0), nth(1), nth(2), nth(3)]), index);
                casts.store_four(
                    floats,
                    to,
                    inlined!(|packed, count| put_all(packed, count, to, stream)),
                );
                // Opaque, or the compiler would keep an address for each vector on the stack.
                from = opaque(from.wrapping_offset(offset(group)));
                (to, index) = (to.wrapping_add(group * to_bits / 8), index + group);
            }

            let mut done = if head == 0 { end } else { 0 };
            while done < len {
                let index = done.min(len.saturating_sub(V::WORDS));
                let floats = {
                    let (mut from, shifted) = (source(index), &mut 0);
 let mut aside = MaybeUninit::uninit();
                    if len < V::WORDS || from_bits == 4 {
                        from = rows.inside(from, &mut aside);
                    }
                    if from_bits == 4 && (odd + index) % 2 == 1 {
                        let nibbles = u128::from_le_bytes(from.cast::<[u8; 16]>().read());
                        *shifted = (nibbles >> 4).to_le();
                        from = (&raw const *shifted).cast();
                    }
                    casts.load::<V, 1>([from])
                };
                if ahead != 0 {
                    V::prefetch(source(index).wrapping_offset(ahead));
                }
                let [floats] = terms.apply(casts, floats, index);
                let (narrowed, to) = (casts.narrow(floats), target(index));
                let mut next = done + V::WORDS;
                if stream {
                    // Nothing may touch streamed bytes again, so each vector stores only its own.
                    next = next.min(if done < head { head.min(len) } else { len });
                    let own = (done - index) * to_bits / 8..(next - index) * to_bits / 8;
                    let line_end = target(next).addr().next_multiple_of(LINE);
                    let is_inner = done >= head && line_end <= target(len).addr();
                    // A masked store would also fetch the streamed line that its vector reaches.
                    match (own.start | own.end).is_multiple_of(LANE) {
                        true => put_lanes(
                            narrowed,
                            to,
                            own,
                            is_inner && to.addr().is_multiple_of(LANE),
                        ),
                        false => narrowed.store_part(to, own),
                    }
                } else if TO != ANY && len >= V::WORDS {
                    to.copy_from_nonoverlapping(
                        (&raw const narrowed).cast(),
                        V::WORDS * to_bits / 8,
                    );
                } else {
                    narrowed.store_first(to, V::WORDS.min(len) * to_bits / 8);
                }
                done = if (head..end).contains(&next) {
                    end
                } else {
                    next
                };
            }
        }));
    }
}
