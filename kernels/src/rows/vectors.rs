//! Rows that are contiguous in the destination, four vectors at a time.
//!
//! Those start on a line of the destination, wherever the row does. Single vectors cover its ends.

use layoutbench_layouts::DType;

use super::casts::{ANY, BF16, Casts, E4M3, F16, F32, F64, S4, S8, S16, Type, U4, U8};
use super::terms::{Cursor, EITHER, PLAIN, UNIFORM, VARYING};
use super::{Access, Code, RowKernel, Rows, nibbles};
use crate::Isa;
use crate::kernel::{prepare_ends, put_lanes};
use crate::machine::{LANE, LINE};
use crate::pieces::{Cast, Offsets, SRC, byte_offset};
use crate::simd::{Words, inlined, kernel, opaque, unrolled};

/// In a shorter row, the vectors at its ends cost more than the stores that span two lines.
const ALIGNED_FROM_BYTES: usize = 8 * LINE;

/// The scale and the shift change only at multiples of `span` elements.
pub fn code<V: Words>(cast: &Cast, access: Access, mode: u8, span: usize) -> Code {
    let (from, to) = (cast.from as Type, cast.to as Type);
    macro_rules! own_loops {
        ($mode:ident $strided:literal: $($from:ident $to:ident),*) => {
            match (from, to) {
                $(($from, $to) => return convert::<V, $from, $to, $mode, $strided>,)*
                _ => {}
            }
        };
    }
    if access != Access::Contiguous {
        if mode != VARYING {
            own_loops!(UNIFORM true: U8 F32, U8 F16, U8 BF16);
        }
        return convert::<V, ANY, ANY, EITHER, true>;
    }
    let fills_vectors = span.is_multiple_of(2 * V::BYTES);
    match (from, to, mode) {
        (S4, S8, PLAIN) | (U4, U8, PLAIN) => return nibbles::unpack::<V>,
        (S8, S4, PLAIN) | (U8, U4, PLAIN) if cast.is_in_range => return nibbles::pack::<V>,
        (U4, BF16, _) if fills_vectors => return nibbles::look_up::<V, U4, BF16, VARYING>,
        (U4, F16, _) if fills_vectors => return nibbles::look_up::<V, U4, F16, VARYING>,
        (S4, BF16 | F16, _) if fills_vectors => return nibbles::look_up::<V, ANY, ANY, EITHER>,
        (.., PLAIN) => own_loops!(PLAIN false: F32 BF16, F32 F16, BF16 F32, F16 F32, F64 F32),
        _ => {}
    }
    if mode != VARYING {
        own_loops!(UNIFORM false:
            F32 F32, F32 S8, F32 U8, BF16 S8, BF16 E4M3, S16 F32, S8 F32, U8 F32, U8 F16, U8 BF16
        );
    }
    own_loops!(VARYING false:
        F32 F32, F32 S8, F32 U8, BF16 S8, S8 F32, U8 F32, S8 BF16, U8 F16, U8 BF16, U4 F16, U4 BF16
    );
    convert::<V, ANY, ANY, EITHER, false>
}

/// What one load of [`pick`](crate::simd::Shuffle::pick) holds.
pub fn window_bytes(isa: Isa) -> usize {
    if isa == Isa::Avx512 { LINE } else { LANE }
}

/// Takes each element of a strided row to a word, from a window that starts with the lowest.
pub fn picks(dtype: DType, access: Access, isa: Isa) -> [u8; LINE] {
    let Access::Strided(stride) = access else {
        return [0; LINE];
    };
    let (size, words) = (dtype.size(), window_bytes(isa) / 4);
    std::array::from_fn(|byte| {
        let nth = byte / 4 % words;
        let nth = if stride < 0 { words - 1 - nth } else { nth };
        match byte % 4 {
            within if within < size => (nth * stride.unsigned_abs() * size + within) as u8,
            _ => 0x80,
        }
    })
}

pub unsafe fn convert<
    V: Words,
    const FROM: Type,
    const TO: Type,
    const MODE: u8,
    const STRIDED: bool,
>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    // SAFETY: the module's conditions; a strided kernel is made only where bytes can be picked.
    unsafe {
        if const { STRIDED } {
            kernel!(V, picks, each_row::<V, FROM, TO, MODE, true>(kernel, rows));
        } else {
            kernel!(V, each_row::<V, FROM, TO, MODE, false>(kernel, rows));
        }
    }
}

#[inline(always)]
unsafe fn each_row<
    V: Words,
    const FROM: Type,
    const TO: Type,
    const MODE: u8,
    const STRIDED: bool,
>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let casts = Casts::<FROM, TO>::of(kernel);
    let cursor = Cursor::<MODE>::new(kernel, rows.first);
    let (&Rows { len, ahead, .. }, [from_bits, to_bits], group) = (rows, casts.bits, 4 * V::WORDS);
    let stride = match kernel.access {
        Access::Strided(stride) if STRIDED => stride,
        _ => 1,
    };
    let offset = inlined!(|elements: usize| byte_offset(elements as isize * stride, from_bits));
    let aligns = rows.stream || len * to_bits >= 8 * ALIGNED_FROM_BYTES && !cursor.has_groups();
    // SAFETY: the module's conditions. Each vector lies within its row, or is its only one. A load
    // that may reach further than its own elements goes by way of the source's end.
    unsafe {
        let picks = V::load(kernel.picks.as_ptr());
        // The address of the first of so many elements, such that loads of them stay inside.
        let inside = inlined!(|first: *const u8, elements: usize| {
            let lowest = offset(elements - 1).min(0);
            (rows.source_end.inside(first.wrapping_offset(lowest))).wrapping_offset(-lowest)
        });
        let picked = inlined!(|first: *const u8| {
            let lowest = offset(if V::LANES == 4 { 15 } else { 3 }).min(0);
            let window = inlined!(|lane: usize| first.wrapping_offset(lowest + offset(4 * lane)));
            V::splat(0).pick(window, picks)
        });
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
                if ahead != 0 {
                    let lines = offset(group).unsigned_abs().div_ceil(LINE);
                    unrolled!(8, |line| if line < lines {
                        V::prefetch(from.wrapping_offset(ahead + (line * LINE) as isize));
                    });
                }
                let first = if STRIDED { inside(from, group) } else { from };
                let nth = inlined!(|i: usize| first.wrapping_offset(offset(i * V::WORDS)));
                let floats = if STRIDED {
                    casts.widen([
                        picked(nth(0)),
                        picked(nth(1)),
                        picked(nth(2)),
                        picked(nth(3)),
                    ])
                } else {
                    casts.load([nth(0), nth(1), nth(2), nth(3)])
                };
                casts.store_four(terms.apply(casts, floats, index), to, stream);
                // Opaque, or the compiler would keep an address for each vector on the stack.
                from = opaque(from.wrapping_offset(offset(group)));
                (to, index) = (to.wrapping_add(group * to_bits / 8), index + group);
            }

            let mut done = if head == 0 { end } else { 0 };
            while done < len {
                let index = done.min(len.saturating_sub(V::WORDS));
                let floats = if STRIDED {
                    casts.widen([picked(inside(source(index), V::WORDS))])
                } else {
                    let (mut from, shifted) = (source(index), &mut 0);
                    if len < V::WORDS || from_bits == 4 {
                        from = rows.source_end.inside(from);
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
