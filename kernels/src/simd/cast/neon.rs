//! Casts with NEON, whose own cast to integers saturates and gives 0 for NaN.
//!
//! Those of `f16` are in assembly, since the oldest supported compiler has no intrinsics for them.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{BF16, Cast, F16, F32, LaneCast, S4, S8, S32, Type, U4, U8, bits};
use crate::simd::neon::Neon;
use crate::simd::unrolled;

impl Cast for Neon {
    const GROUP: usize = 4;

    #[inline(always)]
    unsafe fn widen<const T: Type>(from: *const u8) -> Self {
        let integers = match T {
            F32 => return Self(vld1q_u8(from)),
            F16 => {
                let floats: uint8x16_t;
                asm!(
                    "fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) floats, in(vreg) vld1_u8(from),
                    options(pure, nomem, nostack),
                );
                return Self(floats);
            }
            BF16 => {
                let floats = vshll_n_u16::<16>(vreinterpret_u16_u8(vld1_u8(from)));
                return Self(vreinterpretq_u8_u32(floats));
            }
            S8 => vshrq_n_s32::<24>(vreinterpretq_s32_u32(on_top::<T>(from))),
            U8 => vreinterpretq_s32_u32(vshrq_n_u32::<24>(on_top::<T>(from))),
            S4 => vshrq_n_s32::<28>(vreinterpretq_s32_u32(on_top::<T>(from))),
            U4 => vreinterpretq_s32_u32(vshrq_n_u32::<28>(on_top::<T>(from))),
            _ => vreinterpretq_s32_u8(vld1q_u8(from)),
        };
        Self(vreinterpretq_u8_f32(vcvtq_f32_s32(integers)))
    }

    #[inline(always)]
    unsafe fn narrow<const T: Type>(self, to: *mut u8) {
        match bits(T) {
            8 => {
                let word = vget_lane_u32::<0>(vreinterpret_u32_u8(bytes::<T>(self, self)));
                to.cast::<u32>().write_unaligned(word);
            }
            16 => vst1_u8(to, halves::<T>(self)),
            _ if T == S32 => vst1q_u8(to, vreinterpretq_u8_s32(rounded(self))),
            _ => vst1q_u8(to, self.0),
        }
    }

    #[inline(always)]
    unsafe fn narrow_group<const T: Type>(vectors: [Self; 4], _: bool, to: *mut u8, _: bool) {
        let [a, b, c, d] = vectors;
        match bits(T) {
            8 => vst1q_u8(to, Self::narrow_lanes::<T>(vectors).0),
            16 => {
                vst1q_u8(to, vcombine_u8(halves::<T>(a), halves::<T>(b)));
                vst1q_u8(to.add(16), vcombine_u8(halves::<T>(c), halves::<T>(d)));
            }
            _ => unrolled!(4, |i| vectors[i].narrow::<T>(to.add(16 * i))),
        }
    }
}

impl LaneCast for Neon {
    #[inline(always)]
    unsafe fn widen_words<const T: Type>(self) -> Self {
        let integers = match T {
            U8 => vreinterpretq_s32_u8(self.0),
            S8 => vshrq_n_s32::<24>(vreinterpretq_s32_u8(self.0)),
            _ => return self,
        };
        Self(vreinterpretq_u8_f32(vcvtq_f32_s32(integers)))
    }

    #[inline(always)]
    unsafe fn narrow_lanes<const T: Type>([a, b, c, d]: [Self; 4]) -> Self {
        Self(match bits(T) {
            8 => vcombine_u8(bytes::<T>(a, b), bytes::<T>(c, d)),
            _ => vcombine_u8(halves::<T>(a), halves::<T>(b)),
        })
    }

    #[inline(always)]
    unsafe fn shuffle(self, picks: Self) -> Self {
        Self(vqtbl1q_u8(self.0, picks.0))
    }
}

/// Four bytes or nibbles, each in the top bits of a word.
#[inline(always)]
unsafe fn on_top<const T: Type>(from: *const u8) -> uint32x4_t {
    let (all, shifts) = match bits(T) {
        4 => (from.cast::<u16>().read_unaligned().into(), [28, 24, 20, 16]),
        _ => (from.cast::<u32>().read_unaligned(), [24, 16, 8, 0]),
    };
    vshlq_u32(vdupq_n_u32(all), vld1q_s32(shifts.as_ptr()))
}

#[inline(always)]
unsafe fn rounded(vector: Neon) -> int32x4_t {
    vcvtnq_s32_f32(vreinterpretq_f32_u8(vector.0))
}

#[inline(always)]
unsafe fn bytes<const T: Type>(low: Neon, high: Neon) -> uint8x8_t {
    let halves = vqmovn_high_s32(vqmovn_s32(rounded(low)), rounded(high));
    match T {
        S8 => vreinterpret_u8_s8(vqmovn_s16(halves)),
        _ => vqmovun_s16(halves),
    }
}

#[inline(always)]
unsafe fn halves<const T: Type>(Neon(raw): Neon) -> uint8x8_t {
    if T == F16 {
        let halves: uint8x8_t;
        asm!(
            "fcvtn {0:v}.4h, {1:v}.4s", lateout(vreg) halves, in(vreg) raw,
            options(pure, nomem, nostack),
        );
        return halves;
    }
    let (floats, raw) = (vreinterpretq_f32_u8(raw), vreinterpretq_u32_u8(raw));
    let odd = vandq_u32(vshrq_n_u32::<16>(raw), vdupq_n_u32(1));
    let nearest = vaddq_u32(vaddq_u32(raw, vdupq_n_u32(0x7fff)), odd);
    let quiet = vorrq_u32(raw, vdupq_n_u32(0x40_0000));
    let words = vbslq_u32(vceqq_f32(floats, floats), nearest, quiet);
    vreinterpret_u8_u16(vshrn_n_u32::<16>(words))
}
