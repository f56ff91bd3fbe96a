//! Loads that widen elements to `f32`, and stores that narrow them again.

// Each body is its intrinsics and nothing else; their safety is the trait's contract.
#![allow(unsafe_op_in_unsafe_fn)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;

use layoutbench_layouts::DType;

use super::Vector;

/// A [`DType`] as a const parameter.
pub type Type = u8;

pub const F32: Type = DType::F32 as Type;
pub const BF16: Type = DType::Bf16 as Type;
pub const F16: Type = DType::F16 as Type;
pub const S32: Type = DType::S32 as Type;
pub const S8: Type = DType::S8 as Type;
pub const U8: Type = DType::U8 as Type;
pub const S4: Type = DType::S4 as Type;
pub const U4: Type = DType::U4 as Type;

#[inline(always)]
pub const fn bits(dtype: Type) -> usize {
    match dtype {
        S4 | U4 => 4,
        S8 | U8 => 8,
        BF16 | F16 => 16,
        _ => 32,
    }
}

/// A vector of `f32` that is loaded from and stored as the types above, by the rules of
/// [`Conversion`](layoutbench_layouts::Conversion). See [`Vector`] for safety.
pub trait Cast: Vector {
    const FLOATS: usize = Self::BYTES / 4;

    /// The vectors that narrow best together, up to 4.
    const GROUP: usize;

    /// Reads [`FLOATS`](Self::FLOATS) elements and no more. A `bf16` NaN is not made quiet.
    unsafe fn widen<const T: Type>(from: *const u8) -> Self;

    /// Writes [`FLOATS`](Self::FLOATS) elements, of 8 bits or more.
    unsafe fn narrow<const T: Type>(self, to: *mut u8);

    /// Writes the first [`GROUP`](Self::GROUP) vectors. To `stream`, `to` must be aligned to a
    /// vector, or to the group's bytes if those are fewer.
    unsafe fn narrow_group<const T: Type>(vectors: [Self; 4], to: *mut u8, stream: bool);
}
