//! 128-bit vectors on 64-bit Arm. Its cores stream whole lines by themselves, so stores are plain.

// Each body is its intrinsics and nothing else; their safety is the traits' contract.
#![allow(unsafe_op_in_unsafe_fn)]

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Shuffle, Vector};

#[derive(Clone, Copy)]
pub struct Neon(pub(super) uint8x16_t);

impl Vector for Neon {
    const BYTES: usize = 16;

    #[inline(always)]
    unsafe fn splat(bits: u32) -> Self {
        Self(vreinterpretq_u8_u32(vdupq_n_u32(bits)))
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        Self(vld1q_u8(from))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        vst1q_u8(to, self.0);
    }

    #[inline(always)]
    unsafe fn prefetch(line: *const u8) {
        asm!("prfm pldl2keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        Self(vbslq_u8(self.0, set.0, clear.0))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(vreinterpretq_u8_f32(vaddq_f32(
            vreinterpretq_f32_u8(self.0),
            vreinterpretq_f32_u8(other.0),
        )))
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self(vreinterpretq_u8_f32(vmulq_f32(
            vreinterpretq_f32_u8(self.0),
            vreinterpretq_f32_u8(other.0),
        )))
    }

    #[inline(always)]
    unsafe fn total(self) -> f32 {
        vaddvq_f32(vreinterpretq_f32_u8(self.0))
    }
}

/// Zips two byte vectors as elements of another type.
macro_rules! zip_as {
    ($a:expr, $b:expr, $from_bytes:ident, $low:ident, $high:ident, $to_bytes:ident) => {{
        let (a, b) = ($from_bytes($a), $from_bytes($b));
        ($to_bytes($low(a, b)), $to_bytes($high(a, b)))
    }};
}

impl Shuffle for Neon {
    #[inline(always)]
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        Self::load(from(0))
    }

    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8, len: usize) {
        match len {
            16 => self.store(to(0)),
            _ => self.store_first(to(0), len % 16),
        }
    }

    #[inline(always)]
    unsafe fn zip<const E: usize>(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        let (low, high) = match E {
            1 => (vzip1q_u8(a, b), vzip2q_u8(a, b)),
            2 => zip_as!(
                a,
                b,
                vreinterpretq_u16_u8,
                vzip1q_u16,
                vzip2q_u16,
                vreinterpretq_u8_u16
            ),
            4 => zip_as!(
                a,
                b,
                vreinterpretq_u32_u8,
                vzip1q_u32,
                vzip2q_u32,
                vreinterpretq_u8_u32
            ),
            _ => zip_as!(
                a,
                b,
                vreinterpretq_u64_u8,
                vzip1q_u64,
                vzip2q_u64,
                vreinterpretq_u8_u64
            ),
        };
        [Self(low), Self(high)]
    }

    #[inline(always)]
    unsafe fn shuffle_lanes(self, picks: Self) -> Self {
        Self(vqtbl1q_u8(self.0, picks.0))
    }

    #[inline(always)]
    unsafe fn store_lane(self, _: usize, to: *mut u8) {
        self.store(to);
    }

    #[inline(always)]
    unsafe fn group_lanes(vectors: [Self; 4]) -> [Self; 4] {
        vectors
    }

    #[inline(always)]
    unsafe fn join(self, next: Self, _: usize) -> Self {
        next
    }

    #[inline(always)]
    unsafe fn pick(self, window: impl Fn(usize) -> *const u8, picks: Self) -> Self {
        Self(vqtbx1q_u8(self.0, vld1q_u8(window(0)), picks.0))
    }
}
