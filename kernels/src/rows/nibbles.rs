//! Conversions of 4-bit integers that need no float for each element.

use layoutbench_layouts::DType;

use super::casts::{ANY, Casts, Type, join_nibbles};
use super::terms::{self, Cursor, EITHER};
use super::{RowKernel, Rows, vectors};
use crate::kernel::put;
use crate::machine::LINE;
use crate::pieces::{Offsets, SRC};
use crate::simd::{Words, inlined, kernel, unrolled};

/// What each nibble becomes as a byte, unsigned and signed, for every lane.
static BYTES: [[[i8; 16]; 4]; 2] = [
    [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]; 4],
    [[0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1]; 4],
];

/// Runs `vector` on each vector of nibbles and its two of bytes. The last is moved back to end with
/// its row. Rows that are shorter, or that split bytes of the source, go the usual way.
#[inline(always)]
unsafe fn each_vector<V: Words>(
    kernel: &RowKernel,
    rows: &Rows,
    vector: impl Fn(*const u8, *mut u8),
) {
    let (bits, count) = ([kernel.from.bits(), kernel.to.bits()], 2 * V::BYTES);
    if rows.len < count || rows.len % 2 == 1 {
        // SAFETY: the module's conditions.
        return unsafe { vectors::convert::<V, ANY, ANY, EITHER, false>(kernel, rows) };
    }
    rows.for_each(inlined!(|at: Offsets| {
        if at[SRC] % 2 != 0 {
            // SAFETY: the module's conditions, for one of the rows.
            return unsafe {
                vectors::convert::<V, ANY, ANY, EITHER, false>(kernel, &rows.only(at))
            };
        }
        let (src, dst) = rows.bytes_at(at, bits);
        for index in (0..rows.len).step_by(count) {
            let index = index.min(rows.len - count);
            let from = src.wrapping_add(index * bits[0] / 8);
            if rows.ahead != 0 {
                // SAFETY: the module's conditions, and a prefetch cannot fault.
                unsafe { V::prefetch(from.wrapping_offset(rows.ahead)) };
            }
            vector(from, dst.wrapping_add(index * bits[1] / 8));
        }
    }));
}

pub unsafe fn unpack<V: Words>(kernel: &RowKernel, rows: &Rows) {
    let bytes = &BYTES[usize::from(kernel.from == DType::S4)];
    // SAFETY: the module's conditions, and the vectors lie within a row.
    unsafe {
        let vector = inlined!(|from: *const u8, to: *mut u8| {
            // Zipping works within lanes, so each lane first gets a part of both halves.
            let pairs = V::load(from).sort_packed::<2, true>();
            let (bytes, low) = (V::load(bytes.as_ptr().cast()), V::splat(0x0f0f_0f0f));
            let byte = inlined!(|nibbles: V| bytes.shuffle_lanes(nibbles.and(low)));
            let [first, second] = byte(pairs).zip::<1>(byte(pairs.shift_right(4)));
            first.store(to);
            second.store(to.add(V::BYTES));
        });
        kernel!(V, each_vector::<V>(kernel, rows, vector));
    }
}

/// The bytes must be within the range of the nibbles.
pub unsafe fn pack<V: Words>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions, and the vectors lie within a row.
    unsafe {
        let vector = inlined!(|from: *const u8, to: *mut u8| {
            let low = inlined!(|at: usize| V::load(from.add(at)).and(V::splat(0x0f0f_0f0f)));
            join_nibbles(low(0), low(V::BYTES)).store(to);
        });
        kernel!(V, each_vector::<V>(kernel, rows, vector));
    }
}

/// Every nibble, once for each lane of four vectors, as the words of a table pair them.
static NIBBLES: [[[u8; 2]; 4]; 4] = [
    [[0x20, 0x64]; 4],
    [[0x31, 0x75]; 4],
    [[0xa8, 0xec]; 4],
    [[0xb9, 0xfd]; 4],
];

/// To a 16-bit type, where whole vectors of nibbles share a scale and a shift: the 16 results of
/// each group make a table. Rows that start or end inside such a vector go the usual way.
pub unsafe fn look_up<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let (count, casts) = (2 * V::BYTES, Casts::<FROM, TO>::of(kernel));
    let usual = vectors::convert::<V, FROM, TO, MODE, false>;
    // SAFETY: the module's conditions, and the vectors lie within a row.
    unsafe {
        if !(rows.first | rows.len).is_multiple_of(count) {
            return usual(kernel, rows);
        }
        let cursor = Cursor::<MODE>::new(kernel, rows.first);
        let (span, first_end) = match terms::span(&kernel.terms) {
            0 => (rows.len, rows.len),
            span => (span, span - rows.first % span),
        };
        kernel!(V, {
            let nibbles = NIBBLES.each_ref().map(|each| each.as_ptr().cast());
            let (floats, low) = (casts.load::<V, 4>(nibbles), V::splat(0x0f0f_0f0f));
            rows.for_each(inlined!(|at: Offsets| {
                let ((src, dst), terms) = (rows.bytes_at(at, [4, 16]), cursor.row::<V>(at));
                if at[SRC] % 2 != 0 || rows.stream && !dst.addr().is_multiple_of(LINE) {
                    return usual(kernel, &rows.only(at));
                }
                let (mut index, mut end) = (0, first_end);
                while index < rows.len {
                    let [a, b, c, d] = terms.apply(casts, floats, index);
                    let first = casts.narrow_to_words::<V, 2>([a, b, a, b]);
                    let second = casts.narrow_to_words::<V, 2>([c, d, c, d]);
                    let byte = inlined!(|words: V, shift| words
                        .shift_right(shift)
                        .and(V::splat(0x00ff_00ff)));
                    let table =
                        inlined!(|shift| byte(first, shift).pack::<2>(byte(second, shift), false));
                    let tables = [table(0), table(8)];
                    while index < end.min(rows.len) {
                        let (from, to) = (src.add(index / 2), dst.add(index * 2));
                        if rows.ahead != 0 {
                            V::prefetch(from.wrapping_offset(rows.ahead));
                        }
                        // Zipping works within lanes, so each lane first gets a part of each quarter.
                        let pairs = V::load(from).sort_packed::<4, true>();
                        let picks = pairs.and(low).zip::<1>(pairs.shift_right(4).and(low));
                        unrolled!(2, |half| {
                            let bytes =
                                inlined!(|which: usize| tables[which].shuffle_lanes(picks[half]));
                            let results = bytes(0).zip::<1>(bytes(1));
                            unrolled!(2, |i| put(
                                results[i],
                                to.add((2 * half + i) * V::BYTES),
                                rows.stream
                            ));
                        });
                        index += count;
                    }
                    end += span;
                }
            }));
        });
    }
}
