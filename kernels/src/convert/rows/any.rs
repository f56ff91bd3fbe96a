//! Rows of any two types, a chunk at a time: read into values, multiply and add, write.
//!
//! Each of the three is a plain loop without branches, which the compiler vectorises.

use std::mem::MaybeUninit;

use layoutbench_layouts::DType;

use super::value::{BF16, E4M3, E5M2, F16, Value};
use super::{Arithmetic, Code, RowKernel, Rows, nibble, set_nibble};
use crate::Isa;
use crate::convert::region::{DST, Offsets, SRC};
use crate::simd::portable::Portable;
use crate::simd::{Vector, inlined, kernel};

/// Short enough that reads and writes of memory overlap.
const CHUNK: usize = 128;

pub fn code(isa: Isa) -> Code {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 | Isa::Avx512 => convert_rows::<crate::simd::avx2::Avx2>,
        _ => convert_rows::<Portable>,
    }
}

#[inline(never)]
pub unsafe fn convert_rows<V: Vector>(kernel: &RowKernel, rows: &Rows) {
    let RowKernel { from, to, .. } = *kernel;
    let is_exact = from.is_integer() && to.is_integer() && kernel.arithmetic == Arithmetic::None;
    // SAFETY: the module's conditions.
    unsafe {
        // `f32` holds every integer that does not saturate one of 16 bits, and `f64` one of 32.
        match (from.bits().min(to.bits()), from.bits().max(to.bits())) {
            (64, _) if is_exact => through::<Portable, i128>(kernel, rows),
            (_, 64) => through::<V, f64>(kernel, rows),
            (32, _) if is_exact => through::<V, f64>(kernel, rows),
            _ => through::<V, f32>(kernel, rows),
        }
    }
}

unsafe fn through<V: Vector, T: Value>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions; `read` fills the values that are then used.
    unsafe {
        kernel!(V, {
            let mut chunk = [MaybeUninit::<T>::uninit(); CHUNK];
            rows.for_each(inlined!(|at: Offsets| {
                for first in (0..rows.len).step_by(CHUNK) {
                    let len = CHUNK.min(rows.len - first);
                    read(
                        kernel.from,
                        rows.src,
                        at[SRC] as usize + first,
                        &mut chunk[..len],
                    );
                    let values =
                        std::slice::from_raw_parts_mut(chunk.as_mut_ptr().cast::<T>(), len);
                    if let Arithmetic::Varies(varies) = kernel.arithmetic {
                        let [scale, shift] = rows.terms_at(at);
                        apply(values, scale, varies[0].then_some(first), T::times);
                        apply(values, shift, varies[1].then_some(first), T::plus);
                    }
                    write(kernel.to, rows.dst, at[DST] as usize + first, values);
                }
            }));
        });
    }
}

/// Combines `values` with the terms from `first` on, or else all with one.
#[inline(always)]
unsafe fn apply<T: Value>(
    values: &mut [T],
    terms: *const f32,
    first: Option<usize>,
    combine: impl Fn(T, f32) -> T,
) {
    // SAFETY: the caller vouches for the terms.
    unsafe {
        if let Some(first) = first {
            for (i, value) in values.iter_mut().enumerate() {
                *value = combine(*value, *terms.add(first + i));
            }
        } else {
            let term = *terms;
            for value in values {
                *value = combine(*value, term);
            }
        }
    }
}

#[inline(always)]
unsafe fn read<T: Value>(
    dtype: DType,
    src: *const u8,
    first: usize,
    values: &mut [MaybeUninit<T>],
) {
    macro_rules! each {
        ($raw:ty, |$bits:ident| $value:expr) => {
            each!(|at| {
                let $bits = src.cast::<$raw>().add(at).read_unaligned();
                $value
            })
        };
        (|$at:ident| $value:expr) => {
            for (i, value) in values.iter_mut().enumerate() {
                let $at = first + i;
                // SAFETY: the caller vouches for the elements.
                value.write(unsafe { $value });
            }
        };
    }
    match dtype {
        DType::F64 => each!(f64, |x| T::from_f64(x)),
        DType::F32 => each!(f32, |x| T::from_f32(x)),
        DType::Bf16 => each!(u16, |x| T::from_f32(BF16.widen(x.into()))),
        DType::F16 => each!(u16, |x| T::from_f32(F16.widen(x.into()))),
        DType::F8E5M2 => each!(u8, |x| T::from_f32(E5M2.widen(x.into()))),
        DType::F8E4M3 => each!(u8, |x| T::from_f32(E4M3.widen(x.into()))),
        DType::S64 => each!(i64, |x| T::from_integer(x)),
        DType::U64 => each!(u64, |x| T::from_integer(x)),
        DType::S32 => each!(i32, |x| T::from_integer(x)),
        DType::U32 => each!(u32, |x| T::from_integer(x)),
        DType::S16 => each!(i16, |x| T::from_integer(x)),
        DType::U16 => each!(u16, |x| T::from_integer(x)),
        DType::S8 => each!(i8, |x| T::from_integer(x)),
        DType::U8 => each!(u8, |x| T::from_integer(x)),
        DType::S4 => each!(|at| T::from_integer((nibble(src, at) ^ 8) as i8 - 8)),
        DType::U4 => each!(|at| T::from_integer(nibble(src, at))),
        _ => unreachable!("planning checks that {dtype} converts"),
    }
}

#[inline(always)]
unsafe fn write<T: Value>(dtype: DType, dst: *mut u8, first: usize, values: &[T]) {
    macro_rules! each {
        ($raw:ty) => {
            each!($raw, |x| x.saturate(<$raw>::MIN.into(), <$raw>::MAX.into()))
        };
        ($raw:ty, |$value:ident| $bits:expr) => {
            each!(|at, $value| dst.cast::<$raw>().add(at).write_unaligned($bits as $raw))
        };
        (|$at:ident, $value:ident| $store:expr) => {
            for (i, &$value) in values.iter().enumerate() {
                let $at = first + i;
                // SAFETY: the caller vouches for the elements.
                unsafe { $store }
            }
        };
    }
    match dtype {
        DType::F64 => each!(u64, |x| x.to_f64().to_bits()),
        DType::F32 => each!(u32, |x| x.to_f32().to_bits()),
        DType::Bf16 => each!(u16, |x| BF16.narrow(x.to_odd_f32())),
        DType::F16 => each!(u16, |x| F16.narrow(x.to_odd_f32())),
        DType::F8E5M2 => each!(u8, |x| E5M2.narrow(x.to_odd_f32())),
        DType::F8E4M3 => each!(u8, |x| E4M3.narrow(x.to_odd_f32())),
        DType::S64 => each!(i64),
        DType::U64 => each!(u64),
        DType::S32 => each!(i32),
        DType::U32 => each!(u32),
        DType::S16 => each!(i16),
        DType::U16 => each!(u16),
        DType::S8 => each!(i8),
        DType::U8 => each!(u8),
        DType::S4 => each!(|at, x| set_nibble(dst, at, x.saturate(-8, 7) as u8)),
        DType::U4 => each!(|at, x| set_nibble(dst, at, x.saturate(0, 15) as u8)),
        _ => unreachable!("planning checks that {dtype} converts"),
    }
}
