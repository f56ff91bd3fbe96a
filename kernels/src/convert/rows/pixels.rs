//! Splits a channel from pixels of bytes with AVX-512: one load and one permute for sixteen of them,
//! where [`channels`](super::channels) takes four loads and two shuffles.

use layoutbench_layouts::DType;

use super::{Access, Code, RowKernel, Rows, splat};
use crate::Isa;
use crate::simd::avx512::Avx512;
use crate::simd::cast::{BF16, Cast, F16, F32, Type, U8, bits, may_be_nan};
use crate::simd::{Vector, inlined, kernel};

const PIXELS: usize = Avx512::FLOATS;

/// For rows whose source bytes lie `stride` apart. `isa` is AVX-512 only if that has VBMI.
pub fn split_code(from: DType, to: DType, stride: isize, isa: Isa) -> Option<Code> {
    let suits = isa == Isa::Avx512 && from == DType::U8 && stride.unsigned_abs() <= 4;
    match to as Type {
        _ if !const { crate::isa::BUILDS_AVX512 } || !suits => None,
        F32 => Some(split::<F32>),
        BF16 => Some(split::<BF16>),
        F16 => Some(split::<F16>),
        _ => None,
    }
}

unsafe fn split<const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    let &Access::Strided(stride, _) = &kernel.access else {
        return;
    };
    let last = stride * (PIXELS as isize - 1);
    let (lowest, span) = (last.min(0), last.unsigned_abs() + 1);
    let (len, size, may_stream) = (rows.len, bits(TO) / 8, rows.stream);
    // SAFETY: the module's conditions. A row has two vectors at least, and each load takes only
    // the bytes from a vector's first element to its last.
    unsafe {
        kernel!(Avx512, picks, {
            let picks = Avx512::ramp(-lowest as i32, stride as i32);
            let split_row = inlined!(|src: *const u8, dst: *mut u8, terms: [*const f32; 2]| {
                let (scale, shift) = (splat::<Avx512>(terms[0]), splat::<Avx512>(terms[1]));
                let value = inlined!(|first: usize| {
                    let from = src.offset(first as isize * stride + lowest);
                    let floats = Avx512::load_first(from, span).widen_picked_bytes(picks);
                    floats.mul(scale).add(shift)
                });
                let write = inlined!(|first: usize, stream: bool| {
                    let (low, high) = (value(first), value(first + PIXELS));
                    let (values, to) = ([low, high, low, low], dst.add(first * size));
                    Avx512::narrow_group::<TO>(values, may_be_nan(U8, TO), to, stream);
                });
                let stream = may_stream && dst.addr().is_multiple_of(Avx512::BYTES);
                let (pairs, rest) = (len / (2 * PIXELS), len % (2 * PIXELS));
                // The end overlaps bytes that may be streamed, which nothing may touch afterwards.
                if rest > 0 {
                    write(len - 2 * PIXELS, false);
                }
                for pair in 0..pairs {
                    write(pair * 2 * PIXELS, stream);
                }
            });
            rows.for_each_address(8, bits(TO), split_row);
        });
    }
}
