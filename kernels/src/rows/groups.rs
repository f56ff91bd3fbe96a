//! Rows whose scale and shift change only between steps of 32 elements, as in quantized weights.
//!
//! Steps are taken from a row's start, wherever its lines lie, so that none spans two groups. Rows
//! that start or end inside a step go the usual way.

use layoutbench_layouts::DType;

use super::casts::{ANY, BF16, Casts, E4M3, F16, F32, S4, S8, Type, U4};
use super::terms::EITHER;
use super::{Code, RowKernel, Rows, own_loops, vectors};
use crate::kernel::RowWriter;
use crate::machine::LINE;
use crate::pieces::{Cast, Offsets, SCALE, SRC};
use crate::simd::{Words, inlined, kernel, opaque, unrolled};

const STEP: usize = 32;

/// The scale and the shift change only at multiples of `span` elements, or never if that is 0.
pub fn code<V: Words>(cast: &Cast, span: usize) -> Option<Code> {
    match (cast.from, cast.to) {
        _ if !span.is_multiple_of(STEP) => return None,
        (from, DType::Bf16) if from.bits() == 4 => return Some(look_up::<V, BF16>),
        (from, DType::F16) if from.bits() == 4 => return Some(look_up::<V, F16>),
        (DType::S4, DType::S8) | (DType::U4, DType::U8) if !cast.has_arithmetic => {
            return Some(unpack::<V>);
        }
        _ if span == 0 => return None,
        _ => {}
    }
    own_loops!(cast, convert[]:
        S4 F32, U4 F32, S8 F32, S8 F16, S8 BF16, E4M3 BF16, F32 S8, F16 S8, BF16 S8, BF16 E4M3
    );
    Some(convert::<V, ANY, ANY>)
}

/// The scale and the shift as a row is passed through.
struct Groups {
    values: [*const f32; 2],
    /// What each group adds to those addresses.
    by: [usize; 2],
    span: usize,
    /// The elements of this group that are still to come, or 0 if it is not yet entered.
    left: usize,
    /// Those of the group that is entered next.
    next: usize,
}

impl Groups {
    /// Passes so many elements. If they are the first of a group or of the row, it hands `enter`
    /// their scale and shift.
    #[inline(always)]
    unsafe fn pass<V: Words>(&mut self, elements: usize, enter: impl FnOnce(V, V)) {
        if self.left == 0 {
            let [scale, shift] = self.values;
            // SAFETY: the module's conditions.
            unsafe { enter(V::splat((*scale).to_bits()), V::splat((*shift).to_bits())) };
            self.values = [
                scale.wrapping_add(self.by[0]),
                shift.wrapping_add(self.by[1]),
            ];
            (self.left, self.next) = (self.next, self.span);
        }
        self.left -= elements;
    }
}

/// Hands `steps` the whole multiples of `unit` elements at the start of each row: their addresses,
/// groups and number.
#[inline(always)]
unsafe fn each_row<V: Words>(
    kernel: &RowKernel,
    rows: &Rows,
    (bits, unit): ([usize; 2], usize),
    steps: impl Fn((*const u8, *mut u8), Groups, &mut RowWriter<V>, usize),
) {
    let [scale, shift] = &kernel.terms;
    let (starts, span) = (
        [scale.start(rows.first), shift.start(rows.first)],
        scale.group.max(shift.group),
    );
    let next = if span == 0 {
        usize::MAX
    } else {
        span - starts[0].1.max(starts[1].1)
    };
    let whole = if rows.first.is_multiple_of(STEP) {
        rows.len / unit * unit
    } else {
        0
    };
    let mut writer = RowWriter::new();
    // SAFETY: the module's conditions.
    rows.for_each(inlined!(|at: Offsets| unsafe {
        let whole = if bits[0] == 4 && at[SRC] % 2 != 0 {
            0
        } else {
            whole
        };
        let groups = Groups {
            values: [
                starts[0].0.offset(at[SCALE]),
                starts[1].0.offset(at[SCALE + 1]),
            ],
            by: [scale.group.min(1), shift.group.min(1)],
            span,
            left: 0,
            next,
        };
        let ((src, dst), bytes) = (rows.bytes_at(at, bits), whole * bits[1] / 8);
        writer.start(dst, bytes, rows.stream);
        steps((src, dst), groups, &mut writer, whole);
        if whole < rows.len {
            vectors::convert::<V, ANY, ANY, EITHER>(kernel, &rows.part(at, whole..rows.len));
        }
    }));
    // SAFETY: every row is whole.
    unsafe { writer.finish() };
}

unsafe fn convert<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions, and the vectors lie within a row.
    unsafe {
        kernel!(V, {
            let casts = Casts::<FROM, TO>::of(kernel.from, kernel.to);
            let (unit, ahead) = (4 * V::WORDS, rows.ahead);
            let bytes = inlined!(|side: usize, elements: usize| elements * casts.bits[side] / 8);
            let steps = inlined!(|(mut from, mut to): (*const u8, *mut u8),
                                  mut groups: Groups,
                                  writer: &mut RowWriter<V>,
                                  len| {
                let (end, mut factors) = (to.add(bytes(1, len)), (V::splat(0), V::splat(0)));
                while to < end {
                    if ahead != 0 {
                        unrolled!(4, |line| if line * LINE < bytes(0, unit) {
                            V::prefetch(from.wrapping_offset(ahead).wrapping_add(line * LINE));
                        });
                    }
                    let nth = inlined!(|i: usize| from.add(bytes(0, i * V::WORDS)));
                    let mut floats = casts.load::<V, 4>([nth(0), nth(1), nth(2), nth(3)]);
                    unrolled!(4, |i| {
                        if (i * V::WORDS).is_multiple_of(STEP) {
                            groups.pass(
                                unit.min(STEP),
                                inlined!(|scale, shift| factors = (scale, shift)),
                            );
                        }
                        floats[i] = floats[i].mul(factors.0).add(factors.1);
                    });
                    casts.store_four(
                        floats,
                        to,
                        inlined!(|packed, count| writer.put(packed, count, to)),
                    );
                    (from, to) = (opaque(from.add(bytes(0, unit))), to.add(bytes(1, unit)));
                }
            });
            each_row(kernel, rows, (casts.bits, unit), steps);
        });
    }
}

/// From a 4-bit type to a 16-bit one: the 16 results of each group make a table.
unsafe fn look_up<V: Words, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    static NIBBLES: [u8; 8] = [0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe];
    // SAFETY: the module's conditions, and the steps lie within a row.
    unsafe {
        kernel!(V, {
            let nth = inlined!(|i: usize| NIBBLES.as_ptr().add(i * V::WORDS / 2 % 8));
            let all = Casts::<ANY, TO>::of(kernel.from, kernel.to);
            let (values, ahead) = (
                all.load::<V, 4>([nth(0), nth(1), nth(2), nth(3)]),
                rows.ahead,
            );
            // No 4-bit type has a NaN.
            let casts = Casts::<U4, TO>::of(kernel.from, kernel.to);
            let steps = inlined!(|(mut from, mut to): (*const u8, *mut u8),
                                  mut groups: Groups,
                                  writer: &mut RowWriter<V>,
                                  len: usize| {
                let (end, mut table) = (to.add(2 * len), [V::splat(0); 2]);
                while to < end {
                    groups.pass(
                        STEP,
                        inlined!(|scale, shift| {
                            let result = inlined!(|i: usize| values[i % (16 / V::WORDS)]
                                .mul(scale)
                                .add(shift));
                            let pair =
                                inlined!(|i: usize| casts.pack([result(i), result(i + 1), result(i), result(i + 1)], true)[0]);
                            table = V::nibble_table([pair(0), pair(2)]);
                            V::prefetch(from.wrapping_offset(ahead));
                        }),
                    );
                    writer.put(V::look_up(table, from), V::PER_LINE, to);
                    (from, to) = (from.add(STEP / 2), to.add(LINE));
                }
            });
            each_row(kernel, rows, ([4, 16], STEP), steps);
        });
    }
}

/// Gives each 4-bit integer a byte.
unsafe fn unpack<V: Words>(kernel: &RowKernel, rows: &Rows) {
    /// What each nibble becomes, unsigned and signed, for every lane.
    static BYTES: [[[i8; 16]; 4]; 2] = [
        [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]; 4],
        [[0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1]; 4],
    ];
    // SAFETY: the module's conditions, and the vectors lie within a row.
    unsafe {
        kernel!(V, {
            let bytes = V::load(BYTES[usize::from(kernel.from == DType::S4)].as_ptr().cast());
            let byte =
                inlined!(|nibbles: V| bytes.shuffle_lanes(nibbles.and(V::splat(0x0f0f_0f0f))));
            let steps = inlined!(|(src, dst): (*const u8, *mut u8),
                                  _,
                                  writer: &mut RowWriter<V>,
                                  len: usize| {
                for index in (0..len).step_by(2 * V::BYTES) {
                    // Zipping works within lanes, so each lane first gets a part of both halves.
                    let pairs = V::load(src.add(index / 2)).sort_packed::<2, true>();
                    let [first, second] = byte(pairs).zip::<1>(byte(pairs.shift_right(4)));
                    writer.put([first, second, first, second], 2, dst.add(index));
                }
            });
            each_row(kernel, rows, ([4, 8], 2 * V::BYTES), steps);
        });
    }
}
