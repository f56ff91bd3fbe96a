//! Rows of 4-bit and 8-bit integers without arithmetic, in loops that the compiler vectorises.

use std::array;

use layoutbench_layouts::DType;

use super::{Access, Code, RowKernel, Rows, nibble, set_nibble};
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

pub fn swap_code<V: Vector>() -> Code {
    swap_nibbles::<V>
}

/// Writes `each` of `len` values. They go in arrays, the last moved back to end with the row, for
/// the compiler's own loops are vectorised only on far longer rows.
///
/// # Safety
/// The pointers must lead to `len` values of any alignment, which lie apart.
#[inline(always)]
unsafe fn map<A: Copy, B: Copy, const N: usize>(
    from: [*const A; N],
    to: *mut B,
    len: usize,
    each: impl Fn([A; N]) -> B,
) {
    const CHUNK: usize = 32;
    // SAFETY: every access lies within `len` values.
    unsafe {
        if len < CHUNK {
            for i in 0..len {
                to.add(i)
                    .write_unaligned(each(from.map(|from| from.add(i).read_unaligned())));
            }
            return;
        }
        for first in (0..len).step_by(CHUNK) {
            let first = first.min(len - CHUNK);
            let chunk =
                inlined!(|n: usize| from[n].add(first).cast::<[A; CHUNK]>().read_unaligned());
            let (a, b) = (chunk(0), chunk(N - 1));
            let value = inlined!(|i: usize| each(array::from_fn(inlined!(|n| if n == 0 {
                a[i]
            } else {
                b[i]
            }))));
            let mut values = [value(0); CHUNK];
            for (i, slot) in values.iter_mut().enumerate() {
                *slot = value(i);
            }
            to.add(first).cast::<[B; CHUNK]>().write_unaligned(values);
        }
    }
}

unsafe fn unpack<V: Vector, const SIGNED: bool>(_: &RowKernel, rows: &Rows) {
    // Two nibbles, each in a byte. Multiplying a sign bit by 0x1e fills the bits above it.
    let spread = inlined!(|[byte]: [u8; 1]| {
        let both = (u16::from(byte) | u16::from(byte) << 4) & 0x0f0f;
        (if SIGNED {
            both | ((both & 0x0808) * 0x1e)
        } else {
            both
        })
        .to_le()
    });
    // SAFETY: the module's conditions; the whole bytes lie between the two ends.
    unsafe {
        kernel!(V, {
            let len = rows.len;
            rows.for_each(inlined!(|at: Offsets| {
                let (first, dst) = (at[SRC] as usize, rows.dst.offset(at[DST]));
                let (head, pairs) = (first % 2, (len - first % 2) / 2);
                map(
                    [rows.src.add(first.div_ceil(2))],
                    dst.add(head).cast(),
                    pairs,
                    spread,
                );
                if 2 * pairs < len {
                    for end in [0, len - 1] {
                        dst.add(end)
                            .write(spread([nibble(rows.src, first + end)]).to_ne_bytes()[0]);
                    }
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
            let len = rows.len;
            rows.for_each(inlined!(|at: Offsets| {
                let (first, src) = (at[DST] as usize, rows.src.offset(at[SRC]));
                let (head, pairs) = (first % 2, (len - first % 2) / 2);
                let both =
                    inlined!(|[[low, high]]: [[u8; 2]; 1]| saturate(low) | saturate(high) << 4);
                map(
                    [src.add(head).cast()],
                    rows.dst.add(first.div_ceil(2)),
                    pairs,
                    both,
                );
                if head == 1 {
                    set_nibble(rows.dst, first, saturate(*src));
                }
                if head + 2 * pairs < len {
                    set_nibble(rows.dst, first + len - 1, saturate(*src.add(len - 1)));
                }
            }));
        });
    }
}

unsafe fn change_sign<V: Vector, const FROM_SIGNED: bool>(_: &RowKernel, rows: &Rows) {
    let saturate = inlined!(|[byte]: [u8; 1]| if FROM_SIGNED {
        (byte as i8).max(0) as u8
    } else {
        byte.min(127)
    });
    // SAFETY: the module's conditions.
    unsafe {
        kernel!(V, {
            let len = rows.len;
            rows.for_each_address(8, 8, inlined!(|src, dst, _| map([src], dst, len, saturate)));
        });
    }
}

/// Transposes each square of four nibbles that two rows of bytes make.
unsafe fn swap_nibbles<V: Vector>(kernel: &RowKernel, rows: &Rows) {
    let Access::Bundled(_, apart) = &kernel.access else {
        return;
    };
    // SAFETY: the module's conditions, for both rows of each pair.
    unsafe {
        kernel!(V, {
            let (len, apart) = (rows.len, *apart);
            rows.for_each_address(
                8,
                8,
                inlined!(|src: *const u8, dst: *mut u8, _| {
                    let both = [src, src.offset(apart[SRC])];
                    map(both, dst, len, inlined!(|[a, b]: [u8; 2]| a & 0xf | b << 4));
                    map(
                        both,
                        dst.offset(apart[DST]),
                        len,
                        inlined!(|[a, b]: [u8; 2]| a >> 4 | b & 0xf0),
                    );
                }),
            );
        });
    }
}
