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

#[cfg(target_arch = "x86_64")]
pub use avx2::NibbleTable;

use super::{Shuffle, Vector};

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

/// Whether narrowing must look out for NaN. To `bf16` it need not if the NaN's low bits are zero,
/// as are those that arithmetic makes and those of a plan's scales and shifts.
#[inline(always)]
pub const fn may_be_nan(from: Type, to: Type) -> bool {
    to != BF16 || matches!(from, F32 | F16)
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
    unsafe fn narrow_group<const T: Type>(
        vectors: [Self; 4],
        may_be_nan: bool,
        to: *mut u8,
        stream: bool,
    );
}

/// Casts within lanes, for kernels that shuffle bytes on the way. There are two lanes at most.
pub trait LaneCast: Cast + Shuffle {
    /// From words that each hold an element and zeros: a `u8` at the low end, an `s8`, `bf16` or
    /// `f32` at the high end.
    unsafe fn widen_words<const T: Type>(self) -> Self;

    /// Fills each lane with its elements of the first vector, then those of the second, and so on.
    /// `T` has 8 or 16 bits.
    unsafe fn narrow_lanes<const T: Type>(vectors: [Self; 4]) -> Self;

    /// Within each lane, the bytes that `picks` name.
    unsafe fn shuffle(self, picks: Self) -> Self;
}
