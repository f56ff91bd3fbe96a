//! Rows of any types and strides, a chunk at a time: read into values, multiply and add, write.
//!
//! Each of the three is a plain loop without branches, which the compiler vectorises where it can.

use std::mem::MaybeUninit;

use layoutbench_layouts::DType;

use super::value::{BF16, E2M1, E4M3, E5M2, F16, Value};
use super::{Access, Code, RowKernel, Rows};
use crate::Isa;
use crate::pieces::{DST, Offsets, SCALE, SRC};
use crate::simd::portable::Portable;
use crate::simd::{Vector, inlined, kernel};

/// Short enough that reads and writes of memory overlap.
const CHUNK: usize = 128;

pub fn code(isa: Isa) -> Code {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 | Isa::Avx512 => convert::<crate::simd::avx2::Avx2>,
        _ => convert::<Portable>,
    }
}

unsafe fn convert<V: Vector>(kernel: &RowKernel, rows: &Rows) {
    let RowKernel { from, to, .. } = *kernel;
    let is_exact = from.is_integer() && to.is_integer() && !kernel.has_arithmetic;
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

pub unsafe fn clear_nibbles(kernel: &RowKernel, rows: &Rows) {
    let Access::Zeros(stride) = kernel.access else {
        return;
    };
    rows.for_each(|at| {
        // SAFETY: the module's conditions.
        let clear = |_, offset| unsafe { set_nibble(rows.buffers.dst, offset, 0) };
        each_element(0..rows.len, [at[DST], stride], clear);
    });
}

unsafe fn through<V: Vector, T: Value>(kernel: &RowKernel, rows: &Rows) {
    let Access::Scalar(strides) = kernel.access else {
        return;
    };
    let places = kernel.terms.each_ref().map(|term| term.locate(rows.first));
    // SAFETY: the module's conditions; `read` fills the values that are then used.
    unsafe {
        kernel!(V, {
            let mut chunk = [MaybeUninit::<T>::uninit(); CHUNK];
            rows.for_each(inlined!(|at: Offsets| {
                for first in (0..rows.len).step_by(CHUNK) {
                    let len = CHUNK.min(rows.len - first);
                    let elements =
                        |side: usize| [at[side] + first as isize * strides[side], strides[side]];
                    read(
                        kernel.from,
                        rows.buffers.src,
                        elements(SRC),
                        &mut chunk[..len],
                    );
                    let values = std::slice::from_raw_parts_mut(chunk.as_mut_ptr().cast(), len);
                    for which in (0..2).filter(|_| kernel.has_arithmetic) {
                        let (term, (offset, within)) = (&kernel.terms[which], places[which]);
                        let factor = inlined!(|index: usize| {
                            let passed = offset + term.passed(within + first + index);
                            let value = term.values.get(at[SCALE + which] as usize + passed);
                            T::from_f64(value.unwrap_or_default())
                        });
                        let uniform = factor(0);
                        match term.is_uniform() {
                            true => apply(values, which, inlined!(|_| uniform)),
                            false => apply(values, which, factor),
                        }
                    }
                    write::<T>(kernel.to, rows.buffers.dst, elements(DST), values);
                }
            }));
        });
    }
}

/// Multiplies by the scale, which is term 0, or adds the shift.
#[inline(always)]
fn apply<T: Value>(values: &mut [T], which: usize, factor: impl Fn(usize) -> T) {
    for (index, value) in values.iter_mut().enumerate() {
        *value = match which {
            0 => *value * factor(index),
            _ => *value + factor(index),
        };
    }
}

/// Visits each item with the offset of its element, in a loop of its own if they are contiguous.
#[inline(always)]
fn each_element<I: Iterator>(
    items: I,
    [first, stride]: [isize; 2],
    mut visit: impl FnMut(I::Item, usize),
) {
    if stride == 1 {
        for (index, item) in items.enumerate() {
            visit(item, first as usize + index);
        }
    } else {
        for (index, item) in items.enumerate() {
            visit(item, (first + index as isize * stride) as usize);
        }
    }
}

#[inline(always)]
unsafe fn read<T: Value>(
    dtype: DType,
    src: *const u8,
    elements: [isize; 2],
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
            each_element(
                values.iter_mut(),
                elements,
                inlined!(|value: &mut MaybeUninit<T>, $at| {
                    // SAFETY: the caller vouches for the elements.
                    value.write(unsafe { $value });
                }),
            )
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
        DType::F4E2M1 => each!(|at| T::from_f32(E2M1.widen(nibble(src, at).into()))),
        DType::U4 => each!(|at| T::from_integer(nibble(src, at))),
        _ => unreachable!("planning checks that {dtype} converts"),
    }
}

#[inline(always)]
unsafe fn write<T: Value>(dtype: DType, dst: *mut u8, elements: [isize; 2], values: &[T]) {
    macro_rules! each {
        ($raw:ty) => {
            each!($raw, |x| x.saturate(<$raw>::MIN.into(), <$raw>::MAX.into()))
        };
        ($raw:ty, |$value:ident| $bits:expr) => {
            each!(|at, $value| dst.cast::<$raw>().add(at).write_unaligned($bits as $raw))
        };
        (|$at:ident, $value:ident| $store:expr) => {
            each_element(
                values.iter(),
                elements,
                inlined!(|&$value: &T, $at| {
                    // SAFETY: the caller vouches for the elements.
                    unsafe { $store }
                }),
            )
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
        DType::F4E2M1 => each!(|at, x| set_nibble(dst, at, E2M1.narrow(x.to_odd_f32()) as u8)),
        DType::U4 => each!(|at, x| set_nibble(dst, at, x.saturate(0, 15) as u8)),
        _ => unreachable!("planning checks that {dtype} converts"),
    }
}

#[inline(always)]
unsafe fn nibble(bytes: *const u8, offset: usize) -> u8 {
    // SAFETY: the caller vouches for the byte.
    (unsafe { *bytes.add(offset / 2) }) >> (offset % 2 * 4) & 0xf
}

#[inline(always)]
pub unsafe fn set_nibble(bytes: *mut u8, offset: usize, value: u8) {
    // SAFETY: the caller vouches for the whole byte.
    let (byte, place) = (unsafe { &mut *bytes.add(offset / 2) }, offset % 2 * 4);
    *byte = *byte & !(0xf << place) | (value & 0xf) << place;
}
