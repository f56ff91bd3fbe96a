//! 256-bit vectors.

// Each body is its intrinsics and nothing else; their safety is the traits' contract.
#![allow(unsafe_op_in_unsafe_fn)]

use std::arch::x86_64::*;

use super::{Shuffle, Vector, copy_short};

#[derive(Clone, Copy)]
pub struct Avx2(pub __m256i);

impl Vector for Avx2 {
    const BYTES: usize = 32;

    #[inline(always)]
    unsafe fn splat(bits: u32) -> Self {
        Self(_mm256_set1_epi32(bits as i32))
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        Self(_mm256_loadu_si256(from.cast()))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        _mm256_storeu_si256(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm256_stream_si256(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn fence() {
        _mm_sfence();
    }

    #[inline(always)]
    unsafe fn prefetch(line: *const u8) {
        _mm_prefetch::<_MM_HINT_T1>(line.cast());
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        let kept = _mm256_and_si256(self.0, set.0);
        Self(_mm256_or_si256(kept, _mm256_andnot_si256(self.0, clear.0)))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(_mm256_castps_si256(_mm256_add_ps(
            _mm256_castsi256_ps(self.0),
            _mm256_castsi256_ps(other.0),
        )))
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self(_mm256_castps_si256(_mm256_mul_ps(
            _mm256_castsi256_ps(self.0),
            _mm256_castsi256_ps(other.0),
        )))
    }

    #[inline(always)]
    unsafe fn total(self) -> f32 {
        let all = _mm256_castsi256_ps(self.0);
        let four = _mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps::<1>(all));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }
}

impl Shuffle for Avx2 {
    #[inline(always)]
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        Self(_mm256_loadu2_m128i(from(1).cast(), from(0).cast()))
    }

    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8, len: usize) {
        if len == 16 {
            return _mm256_storeu2_m128i(to(1).cast(), to(0).cast(), self.0);
        }
        let bytes = (&raw const self).cast::<u8>();
        copy_short(bytes, to(0), len % 16);
        copy_short(bytes.add(16), to(1), len % 16);
    }

    #[inline(always)]
    unsafe fn zip<const E: usize>(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        let (low, high) = match E {
            1 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
            2 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
            4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
            _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
        };
        [Self(low), Self(high)]
    }

    #[inline(always)]
    unsafe fn shuffle_lanes(self, picks: Self) -> Self {
        Self(_mm256_shuffle_epi8(self.0, picks.0))
    }

    #[inline(always)]
    unsafe fn store_lane(self, lane: usize, to: *mut u8) {
        let lane = match lane {
            0 => _mm256_castsi256_si128(self.0),
            _ => _mm256_extracti128_si256::<1>(self.0),
        };
        _mm_storeu_si128(to.cast(), lane);
    }

    #[inline(always)]
    unsafe fn group_lanes([Self(a), Self(b), Self(c), Self(d)]: [Self; 4]) -> [Self; 4] {
        [
            Self(_mm256_permute2x128_si256::<0x20>(a, b)),
            Self(_mm256_permute2x128_si256::<0x20>(c, d)),
            Self(_mm256_permute2x128_si256::<0x31>(a, b)),
            Self(_mm256_permute2x128_si256::<0x31>(c, d)),
        ]
    }

    #[inline(always)]
    unsafe fn join(self, next: Self, _: usize) -> Self {
        Self(_mm256_permute2x128_si256::<0x21>(self.0, next.0))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn opaque(mut self) -> Self {
        std::arch::asm!("/* {} */", inout(ymm_reg) self.0, options(pure, nomem, nostack, preserves_flags));
        self
    }

    #[inline(always)]
    unsafe fn pick(self, window: impl Fn(usize) -> *const u8, picks: Self) -> Self {
        let picked = _mm256_shuffle_epi8(Self::load_lanes(window).0, picks.0);
        Self(_mm256_or_si256(self.0, picked))
    }
}
