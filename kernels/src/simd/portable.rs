//! A vector in plain Rust, which the compiler maps to whatever the CPU always has.

use std::array;

use super::Vector;

#[derive(Clone, Copy)]
pub struct Portable([u32; 4]);

impl Vector for Portable {
    const BYTES: usize = 16;

    #[inline(always)]
    unsafe fn splat(bits: u32) -> Self {
        Self([bits; 4])
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller vouches for 16 bytes, and any bits are a `u32`.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller vouches for 16 bytes.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        Self(array::from_fn(|i| {
            self.0[i] & set.0[i] | !self.0[i] & clear.0[i]
        }))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(array::from_fn(|i| {
            (f32::from_bits(self.0[i]) + f32::from_bits(other.0[i])).to_bits()
        }))
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self(array::from_fn(|i| {
            (f32::from_bits(self.0[i]) * f32::from_bits(other.0[i])).to_bits()
        }))
    }

    #[inline(always)]
    unsafe fn total(self) -> f32 {
        self.0.into_iter().map(f32::from_bits).sum()
    }
}
