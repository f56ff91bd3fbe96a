//! Rows of 4-bit and 8-bit integers without arithmetic, in loops that the compiler vectorises.

use std::slice;

use layoutbench_layouts::DType;

use super::{Code, RowKernel, Rows, nibble, set_nibble};
use crate::convert::region::{DST, Offsets, SRC};
use crate::simd::{Vector, inlined, kernel};

pub fn byte_code<V: Vector>(from: DType, to: DType) -> Option<Code> {
    use DType::{S4, S8, U4, U8};
    Some(match (from, to) {
        (S4, S8) => unpack::<V, true>,
        (U4, U8 | S8) => unpack::<V, false>,
        (S8, S4) => pack::<V, true>,
        (U8, U4) => pack::<V, false>,
        (S8, U8) => change_sign::<V, true>,
        (U8, S8) => change_sign::<V, false>,
        _ => return None,
    })
}

unsafe fn unpack<V: Vector, const SIGNED: bool>(_: &RowKernel, rows: &Rows) {
    let extend = inlined!(|nibble: u8| if SIGNED {
        (nibble ^ 8).wrapping_sub(8)
    } else {
        nibble
    });
    // SAFETY: the module's conditions; the whole bytes lie between the two ends.
    unsafe {
        kernel!(V, {
            let rows = *rows;
            rows.for_each(inlined!(|at: Offsets| {
                let (first, dst) = (at[SRC] as usize, rows.dst.offset(at[DST]));
                let (head, pairs) = (first % 2, (rows.len - first % 2) / 2);
                let src = slice::from_raw_parts(rows.src.add(first.div_ceil(2)), pairs);
                for (i, &byte) in src.iter().enumerate() {
                    // Nibbles are spread as words, which takes fewer shuffles than zipping bytes.
                    let pair = ((u16::from(byte) | u16::from(byte) << 4) & 0x0f0f).to_le_bytes();
                    dst.add(head + 2 * i)
                        .cast::<[u8; 2]>()
                        .write([extend(pair[0]), extend(pair[1])]);
                }
                for end in [0, rows.len - 1] {
                    dst.add(end).write(extend(nibble(rows.src, first + end)));
                }
            }));
        });
    }
}

unsafe fn pack<V: Vector, const SIGNED: bool>(_: &RowKernel, rows: &Rows) {
    let saturate = inlined!(|byte: u8| if SIGNED {
        (byte as i8).clamp(-8, 7) as u8 & 0xf
    } else {
        byte.min(15)
    });
    // SAFETY: the module's conditions; the whole bytes lie between the two ends.
    unsafe {
        kernel!(V, {
            let rows = *rows;
            rows.for_each(inlined!(|at: Offsets| {
                let (first, src) = (at[DST] as usize, rows.src.offset(at[SRC]));
                let (head, pairs) = (first % 2, (rows.len - first % 2) / 2);
                let dst = slice::from_raw_parts_mut(rows.dst.add(first.div_ceil(2)), pairs);
                for (i, byte) in dst.iter_mut().enumerate() {
                    let [low, high] = src.add(head + 2 * i).cast::<[u8; 2]>().read();
                    *byte = saturate(low) | saturate(high) << 4;
                }
                if head == 1 {
                    set_nibble(rows.dst, first, saturate(*src));
                }
                if head + 2 * pairs < rows.len {
                    set_nibble(
                        rows.dst,
                        first + rows.len - 1,
                        saturate(*src.add(rows.len - 1)),
                    );
                }
            }));
        });
    }
}

unsafe fn change_sign<V: Vector, const FROM_SIGNED: bool>(_: &RowKernel, rows: &Rows) {
    let saturate = inlined!(|byte: u8| if FROM_SIGNED {
        (byte as i8).max(0) as u8
    } else {
        byte.min(127)
    });
    // SAFETY: the module's conditions.
    unsafe {
        kernel!(V, {
            let rows = *rows;
            rows.for_each(inlined!(|at: Offsets| {
                let (src, dst) = rows.bytes_at(at, 8, 8);
                for i in 0..rows.len {
                    dst.add(i).write(saturate(*src.add(i)));
                }
            }));
        });
    }
}
