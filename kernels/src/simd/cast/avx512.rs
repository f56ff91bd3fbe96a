//! Casts with AVX-512 F and BW. The bf16 instructions are not used, for they flush subnormals.

use std::arch::x86_64::*;

use super::{BF16, Cast, F16, F32, S4, S8, S32, Type, U4, U8, bits};
use crate::kernel::put;
use crate::simd::avx2::Avx2;
use crate::simd::avx512::Avx512;

/// The high halves of the words of two vectors.
static ODD_HALVES: [u16; 32] = {
    let (mut picks, mut i) = ([0; 32], 0);
    while i < picks.len() {
        (picks[i], i) = (2 * i as u16 + 1, i + 1);
    }
    picks
};

impl Cast for Avx512 {
    const GROUP: usize = 2;

    #[inline(always)]
    unsafe fn widen<const T: Type>(from: *const u8) -> Self {
        let integers = match T {
            F32 => return Self(_mm512_loadu_si512(from.cast())),
            F16 => {
                let floats = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
                return Self(_mm512_castps_si512(floats));
            }
            BF16 => {
                let low_halves = _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()));
                return Self(_mm512_slli_epi32::<16>(low_halves));
            }
            S8 => _mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())),
            U8 => _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())),
            S4 => _mm512_srai_epi32::<28>(nibbles_on_top(from)),
            U4 => _mm512_srli_epi32::<28>(nibbles_on_top(from)),
            _ => _mm512_loadu_si512(from.cast()),
        };
        Self(_mm512_castps_si512(_mm512_cvtepi32_ps(integers)))
    }

    #[inline(always)]
    unsafe fn narrow<const T: Type>(self, to: *mut u8) {
        match bits(T) {
            8 => _mm_storeu_si128(to.cast(), bytes::<T>(self)),
            16 => _mm256_storeu_si256(to.cast(), halves::<T>(self)),
            _ => _mm512_storeu_si512(to.cast(), words::<T>(self)),
        }
    }

    #[inline(always)]
    unsafe fn narrow_group<const T: Type>(
        [a, b, ..]: [Self; 4],
        may_be_nan: bool,
        to: *mut u8,
        stream: bool,
    ) {
        match bits(T) {
            8 => put(
                Avx2(_mm256_set_m128i(bytes::<T>(b), bytes::<T>(a))),
                to,
                stream,
            ),
            16 if T == BF16 => {
                let high_halves = _mm512_loadu_si512(ODD_HALVES.as_ptr().cast());
                let (a, b) = (rounded_bf16(a, may_be_nan), rounded_bf16(b, may_be_nan));
                put(
                    Self(_mm512_permutex2var_epi16(a, high_halves, b)),
                    to,
                    stream,
                );
            }
            16 => {
                let low = _mm512_castsi256_si512(halves::<T>(a));
                put(
                    Self(_mm512_inserti64x4::<1>(low, halves::<T>(b))),
                    to,
                    stream,
                );
            }
            _ => {
                put(Self(words::<T>(a)), to, stream);
                put(Self(words::<T>(b)), to.add(64), stream);
            }
        }
    }
}

/// Sixteen nibbles, each in the top bits of a word. A byte fills two words.
#[inline(always)]
unsafe fn nibbles_on_top(from: *const u8) -> __m512i {
    let bytes = _mm512_cvtepu8_epi64(_mm_loadl_epi64(from.cast()));
    _mm512_or_si512(
        _mm512_slli_epi64::<28>(bytes),
        _mm512_slli_epi64::<56>(bytes),
    )
}

#[inline(always)]
unsafe fn bytes<const T: Type>(vector: Avx512) -> __m128i {
    match T {
        S8 => _mm512_cvtsepi32_epi8(words::<T>(vector)),
        _ => _mm512_cvtusepi32_epi8(words::<T>(vector)),
    }
}

#[inline(always)]
unsafe fn halves<const T: Type>(vector: Avx512) -> __m256i {
    match T {
        F16 => _mm512_cvtps_ph::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(
            _mm512_castsi512_ps(vector.0),
        ),
        _ => _mm512_cvtepi32_epi16(words::<T>(vector)),
    }
}

/// Each element rounded, in the high half of its word.
#[inline(always)]
unsafe fn rounded_bf16(Avx512(raw): Avx512, may_be_nan: bool) -> __m512i {
    let is_odd = _mm512_test_epi32_mask(raw, _mm512_set1_epi32(0x1_0000));
    let below_half = _mm512_add_epi32(raw, _mm512_set1_epi32(0x7fff));
    let rounded = _mm512_mask_add_epi32(below_half, is_odd, raw, _mm512_set1_epi32(0x8000));
    if !may_be_nan {
        return rounded;
    }
    let floats = _mm512_castsi512_ps(raw);
    let is_nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(floats, floats);
    _mm512_mask_or_epi32(rounded, is_nan, raw, _mm512_set1_epi32(0x40_0000))
}

/// Each element rounded, in a word that narrowing finishes.
#[inline(always)]
unsafe fn words<const T: Type>(Avx512(raw): Avx512) -> __m512i {
    let floats = _mm512_castsi512_ps(raw);
    let is_number = _mm512_cmp_ps_mask::<_CMP_ORD_Q>(floats, floats);
    // The cast gives `i32::MIN` on overflow, which is `2^31` as an unsigned number.
    match T {
        BF16 => _mm512_srli_epi32::<16>(rounded_bf16(Avx512(raw), true)),
        // `max` gives its second operand for NaN.
        U8 => _mm512_cvtps_epi32(_mm512_max_ps(floats, _mm512_setzero_ps())),
        S8 => _mm512_maskz_cvtps_epi32(is_number, _mm512_min_ps(floats, _mm512_set1_ps(127.0))),
        S32 => {
            let too_large =
                _mm512_cmp_ps_mask::<_CMP_GE_OQ>(floats, _mm512_set1_ps(2_147_483_648.0));
            let words = _mm512_maskz_cvtps_epi32(is_number, floats);
            _mm512_mask_mov_epi32(words, too_large, _mm512_set1_epi32(i32::MAX))
        }
        _ => raw,
    }
}
