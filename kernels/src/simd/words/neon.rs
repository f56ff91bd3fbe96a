//! Words with NEON. Casts of `f16` are in assembly, since the oldest supported compiler has no
//! intrinsics for them.

use std::arch::aarch64::*;
use std::arch::asm;
use std::mem::transmute_copy;

use super::Words;
use crate::simd::neon::Neon;
use crate::simd::{Shuffle, Vector};

impl Neon {
    /// The same bits as the type of 16 bytes that an intrinsic takes.
    #[inline(always)]
    unsafe fn bits<T>(self) -> T {
        transmute_copy(&self.0)
    }

    /// The reverse.
    #[inline(always)]
    unsafe fn of<T>(vector: T) -> Self {
        Self(transmute_copy(&vector))
    }

    #[inline(always)]
    unsafe fn of_f16(halves: uint8x8_t) -> Self {
        let floats: uint8x16_t;
        asm!(
            "fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) floats, in(vreg) halves,
            options(pure, nomem, nostack),
        );
        Self(floats)
    }
}

impl Words for Neon {
    #[inline(always)]
    unsafe fn load_integers(from: *const u8, bits: usize, is_signed: bool) -> Self {
        let shifted =
            |all: u32, shifts: [i32; 4]| vshlq_u32(vdupq_n_u32(all), vld1q_s32(shifts.as_ptr()));
        let on_top = match bits {
            4 => shifted(from.cast::<u16>().read_unaligned().into(), [28, 24, 20, 16]),
            8 => shifted(from.cast::<u32>().read_unaligned(), [24, 16, 8, 0]),
            _ => vshll_n_u16::<16>(vreinterpret_u16_u8(vld1_u8(from))),
        };
        let down = vdupq_n_s32(bits as i32 - 32);
        match is_signed {
            true => Self::of(vshlq_s32(vreinterpretq_s32_u32(on_top), down)),
            false => Self::of(vshlq_u32(on_top, down)),
        }
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u8) -> Self {
        Self::of_f16(vld1_u8(from))
    }

    #[inline(always)]
    unsafe fn widen_f16(self, is_upper: bool) -> Self {
        let words = if is_upper { self.shift_right(16) } else { self };
        Self::of_f16(vreinterpret_u8_u16(vmovn_u32(words.bits())))
    }

    /// The lower bytes of the results, and then the upper ones.
    #[inline(always)]
    unsafe fn nibble_table([Self(a), Self(b)]: [Self; 2]) -> [Self; 2] {
        [Self(vuzp1q_u8(a, b)), Self(vuzp2q_u8(a, b))]
    }

    #[inline(always)]
    unsafe fn look_up([lower, upper]: [Self; 2], nibbles: *const u8) -> [Self; 4] {
        let (pairs, low) = (Self::load(nibbles), Self::splat(0x0f0f_0f0f));
        let picks = pairs.and(low).zip::<1>(pairs.shift_right(4).and(low));
        let [[a, b], [c, d]] =
            picks.map(|picks| (lower.shuffle_lanes(picks)).zip::<1>(upper.shuffle_lanes(picks)));
        [a, b, c, d]
    }

    #[inline(always)]
    unsafe fn load_f64(from: *const u8) -> Self {
        let low = vcvt_f32_f64(Self::load(from).bits());
        Self::of(vcvt_high_f32_f64(low, Self::load(from.add(16)).bits()))
    }

    #[inline(always)]
    unsafe fn pack_f16(self, other: Self) -> Self {
        let halves: uint8x16_t;
        asm!(
            "fcvtn {0:v}.4h, {1:v}.4s", "fcvtn2 {0:v}.8h, {2:v}.4s",
            out(vreg) halves, in(vreg) self.0, in(vreg) other.0,
            options(pure, nomem, nostack),
        );
        Self(halves)
    }

    #[inline(always)]
    unsafe fn pack<const E: usize>(self, other: Self, to_signed: bool) -> Self {
        match (E, to_signed) {
            (4, true) => Self::of(vqmovn_high_s32(vqmovn_s32(self.bits()), other.bits())),
            (4, false) => Self::of(vqmovun_high_s32(vqmovun_s32(self.bits()), other.bits())),
            (_, true) => Self::of(vqmovn_high_s16(vqmovn_s16(self.bits()), other.bits())),
            (_, false) => Self::of(vqmovun_high_s16(vqmovun_s16(self.bits()), other.bits())),
        }
    }

    #[inline(always)]
    unsafe fn permute_words(self, picks: Self) -> Self {
        let bytes = vmlaq_n_u32(vdupq_n_u32(0x0302_0100), picks.bits(), 0x0404_0404);
        self.shuffle_lanes(Self::of(bytes))
    }

    #[inline(always)]
    unsafe fn to_floats(self) -> Self {
        Self::of(vcvtq_f32_s32(self.bits()))
    }

    #[inline(always)]
    unsafe fn to_integers(self) -> Self {
        Self::of(vcvtnq_s32_f32(self.bits()))
    }

    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        Self(vandq_u8(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        Self(vorrq_u8(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn add_integers(self, other: Self) -> Self {
        Self::of(vaddq_u32(self.bits(), other.bits()))
    }

    #[inline(always)]
    unsafe fn shift_left(self, bits: u32) -> Self {
        Self::of(vshlq_u32(self.bits(), vdupq_n_s32(bits as i32)))
    }

    #[inline(always)]
    unsafe fn shift_right(self, bits: u32) -> Self {
        self.shift_left(bits.wrapping_neg())
    }

    #[inline(always)]
    unsafe fn shift_right_signed(self, bits: u32) -> Self {
        Self::of(vshlq_s32(self.bits(), vdupq_n_s32(-(bits as i32))))
    }

    #[inline(always)]
    unsafe fn at_most(self, limit: Self) -> Self {
        Self::of(vminq_f32(self.bits(), limit.bits()))
    }

    #[inline(always)]
    unsafe fn at_least(self, limit: Self) -> Self {
        Self::of(vmaxq_f32(self.bits(), limit.bits()))
    }

    #[inline(always)]
    unsafe fn if_at_most(self, limit: Self, then: Self, otherwise: Self) -> Self {
        Self::of(vcleq_f32(self.bits(), limit.bits())).select(then, otherwise)
    }

    #[inline(always)]
    unsafe fn has_least_half(self, other: Self) -> bool {
        vminvq_s16(vminq_s16(self.bits(), other.bits())) == i16::MIN
    }

    #[inline(always)]
    unsafe fn has_nan([a, b, c, d]: [Self; 4]) -> bool {
        vmaxvq_f32(a.at_least(b).at_least(c.at_least(d)).bits()).is_nan()
    }
}
