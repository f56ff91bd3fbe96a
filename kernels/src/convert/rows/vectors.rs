//! Rows of the common types, a vector of `f32` at a time: widen, multiply, add, narrow.

use layoutbench_layouts::DType;

use super::{Arithmetic, Code, RowKernel, Rows, any, splat};
use crate::convert::region::SRC;
use crate::simd::cast::{BF16, Cast, F16, F32, S4, S8, S32, Type, U4, U8, bits, may_be_nan};
use crate::simd::portable::Portable;
use crate::simd::{inlined, kernel, unrolled};

/// No scale or shift.
pub const PLAIN: u8 = 0;
/// One of each for a row.
pub const UNIFORM: u8 = 1;
/// One of either for each element.
pub const VARYING: u8 = 2;

pub fn vector_code<V: Cast>(from: DType, to: DType, arithmetic: Arithmetic) -> Option<Code> {
    let terms = match arithmetic {
        // Multiplying by 1 makes a NaN quiet, which widening alone does not.
        Arithmetic::None if (from, to) == (DType::Bf16, DType::F32) => UNIFORM,
        Arithmetic::None => PLAIN,
        Arithmetic::Varies([false, false]) => UNIFORM,
        Arithmetic::Varies(_) => VARYING,
    };
    match from as Type {
        F32 => to_any::<V, F32>(to, terms),
        BF16 => to_any::<V, BF16>(to, terms),
        F16 => to_any::<V, F16>(to, terms),
        S32 => to_any::<V, S32>(to, terms),
        S8 => to_any::<V, S8>(to, terms),
        U8 => to_any::<V, U8>(to, terms),
        S4 => to_float::<V, S4>(to, terms),
        U4 => to_float::<V, U4>(to, terms),
        _ => None,
    }
}

fn to_any<V: Cast, const FROM: Type>(to: DType, terms: u8) -> Option<Code> {
    match to as Type {
        S32 => Some(with_terms::<V, FROM, S32>(terms)),
        S8 => Some(with_terms::<V, FROM, S8>(terms)),
        U8 => Some(with_terms::<V, FROM, U8>(terms)),
        _ => to_float::<V, FROM>(to, terms),
    }
}

fn to_float<V: Cast, const FROM: Type>(to: DType, terms: u8) -> Option<Code> {
    match to as Type {
        F32 => Some(with_terms::<V, FROM, F32>(terms)),
        BF16 => Some(with_terms::<V, FROM, BF16>(terms)),
        F16 => Some(with_terms::<V, FROM, F16>(terms)),
        _ => None,
    }
}

fn with_terms<V: Cast, const FROM: Type, const TO: Type>(terms: u8) -> Code {
    match terms {
        PLAIN => convert_rows::<V, FROM, TO, PLAIN>,
        UNIFORM => convert_rows::<V, FROM, TO, UNIFORM>,
        _ => convert_rows::<V, FROM, TO, VARYING>,
    }
}

pub unsafe fn convert_rows<V: Cast, const FROM: Type, const TO: Type, const TERMS: u8>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let splits_bytes =
        bits(FROM) == 4 && (rows.start[SRC] | rows.pitch[SRC] | rows.len as isize) & 1 == 1;
    let varies = kernel.varies();
    // SAFETY: the module's conditions. Every vector lies within its row, and a term is read
    // along the row only if it varies. Rows are streamed only if aligned.
    unsafe {
        if rows.len < V::FLOATS || splits_bytes {
            return any::convert_rows::<Portable>(kernel, rows);
        }
        kernel!(V, {
            let (from_bits, to_bits) = const { (bits(FROM), bits(TO)) };
            let (len, group, may_stream) = (rows.len, V::GROUP * V::FLOATS, rows.stream);
            let follows = varies.map(|varies| if varies { usize::MAX } else { 0 });
            let mut repeated = [[V::splat(0); 4]; 2];
            rows.for_each_address(
                from_bits,
                to_bits,
                inlined!(|src: *const u8, dst: *mut u8, mut terms: [*const f32; 2]| {
                    let mut uniform = [V::splat(0); 2];
                    unrolled!(2, |term| if TERMS != PLAIN {
                        uniform[term] = splat::<V>(terms[term]);
                        if TERMS == VARYING && !varies[term] {
                            repeated[term] = [uniform[term]; 4];
                            terms[term] = repeated[term].as_ptr().cast();
                        }
                    });
                    let value = inlined!(|first: usize, vector: usize| {
                        let term = inlined!(|term: usize| match TERMS {
                            VARYING => V::load(
                                terms[term]
                                    .add((first & follows[term]) + vector * V::FLOATS)
                                    .cast()
                            ),
                            _ => uniform[term],
                        });
                        let from =
                            src.add(bytes(first, from_bits) + vector * V::FLOATS * from_bits / 8);
                        match TERMS {
                            PLAIN => V::widen::<FROM>(from),
                            _ => V::widen::<FROM>(from).mul(term(0)).add(term(1)),
                        }
                    });
                    let stream = may_stream
                        && dst
                            .addr()
                            .is_multiple_of(V::BYTES.min(bytes(group, to_bits)));
                    let mut done = 0;
                    while done + group <= len {
                        let mut values = [V::splat(0); 4];
                        unrolled!(V::GROUP, |i| values[i] = value(done, i));
                        V::narrow_group::<TO>(
                            values,
                            may_be_nan(FROM, TO),
                            dst.add(bytes(done, to_bits)),
                            stream,
                        );
                        done += group;
                    }
                    while done < len {
                        // The last vector is moved back to end with the row.
                        let first = done.min(len - V::FLOATS);
                        value(first, 0).narrow::<TO>(dst.add(bytes(first, to_bits)));
                        done += V::FLOATS;
                    }
                }),
            );
        });
    }
}

#[inline(always)]
fn bytes(elements: usize, bits: usize) -> usize {
    super::byte_offset(elements as isize, bits) as usize
}
