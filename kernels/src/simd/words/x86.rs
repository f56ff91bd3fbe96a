//! Words with AVX2 and F16C, and with AVX-512 F and BW. The bf16 instructions are not used, for
//! they flush subnormals.

use std::arch::x86_64::*;

use super::Words;
use crate::simd::avx2::Avx2;
use crate::simd::avx512::Avx512;
use crate::simd::{Shuffle, Vector, inlined};

/// The methods that differ only in the names of their intrinsics.
macro_rules! alike {
    (
        $as_floats:ident $as_bits:ident, $packs32:ident $packus32:ident $packs16:ident $packus16:ident,
        $to_floats:ident $to_integers:ident, $and:ident $or:ident $add:ident $left:ident $right:ident
        $right_signed:ident,
        $min:ident $max:ident
    ) => {
        #[inline(always)]
        unsafe fn pack<const E: usize>(self, other: Self, to_signed: bool) -> Self {
            Self(match (E, to_signed) {
                (4, true) => $packs32(self.0, other.0),
                (4, false) => $packus32(self.0, other.0),
                (_, true) => $packs16(self.0, other.0),
                (_, false) => $packus16(self.0, other.0),
            })
        }

        #[inline(always)]
        unsafe fn to_floats(self) -> Self {
            Self($as_bits($to_floats(self.0)))
        }

        #[inline(always)]
        unsafe fn to_integers(self) -> Self {
            Self($to_integers($as_floats(self.0)))
        }

        #[inline(always)]
        unsafe fn and(self, other: Self) -> Self {
            Self($and(self.0, other.0))
        }

        #[inline(always)]
        unsafe fn or(self, other: Self) -> Self {
            Self($or(self.0, other.0))
        }

        #[inline(always)]
        unsafe fn add_integers(self, other: Self) -> Self {
            Self($add(self.0, other.0))
        }

        #[inline(always)]
        unsafe fn shift_left(self, bits: u32) -> Self {
            Self($left(self.0, Self::splat(bits).0))
        }

        #[inline(always)]
        unsafe fn shift_right(self, bits: u32) -> Self {
            Self($right(self.0, Self::splat(bits).0))
        }

        #[inline(always)]
        unsafe fn shift_right_signed(self, bits: u32) -> Self {
            Self($right_signed(self.0, Self::splat(bits).0))
        }

        // Both give their second operand if either is NaN.
        #[inline(always)]
        unsafe fn at_most(self, limit: Self) -> Self {
            Self($as_bits($min($as_floats(limit.0), $as_floats(self.0))))
        }

        #[inline(always)]
        unsafe fn at_least(self, limit: Self) -> Self {
            Self($as_bits($max($as_floats(limit.0), $as_floats(self.0))))
        }
    };
}

impl Words for Avx2 {
    alike!(
        _mm256_castsi256_ps _mm256_castps_si256,
        _mm256_packs_epi32 _mm256_packus_epi32 _mm256_packs_epi16 _mm256_packus_epi16,
        _mm256_cvtepi32_ps _mm256_cvtps_epi32,
        _mm256_and_si256 _mm256_or_si256 _mm256_add_epi32 _mm256_sllv_epi32 _mm256_srlv_epi32
        _mm256_srav_epi32,
        _mm256_min_ps _mm256_max_ps
    );

    #[inline(always)]
    unsafe fn load_integers(from: *const u8, bits: usize, is_signed: bool) -> Self {
        let nibbles_on_top = inlined!(|from: *const u8| {
            let all = _mm256_set1_epi32(from.cast::<i32>().read_unaligned());
            _mm256_sllv_epi32(all, _mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0))
        });
        Self(match (bits, is_signed) {
            (4, true) => _mm256_srai_epi32::<28>(nibbles_on_top(from)),
            (4, false) => _mm256_srli_epi32::<28>(nibbles_on_top(from)),
            (8, true) => _mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast())),
            (8, false) => _mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast())),
            (_, true) => _mm256_cvtepi16_epi32(_mm_loadu_si128(from.cast())),
            (_, false) => _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())),
        })
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u8) -> Self {
        let floats = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
        Self(_mm256_castps_si256(floats))
    }

    #[inline(always)]
    unsafe fn load_f64(from: *const u8) -> Self {
        let half = inlined!(|at: usize| _mm256_cvtpd_ps(_mm256_loadu_pd(from.add(at).cast())));
        Self(_mm256_castps_si256(_mm256_set_m128(half(32), half(0))))
    }

    #[inline(always)]
    unsafe fn widen_f16(self, is_upper: bool) -> Self {
        let (lower, upper) = (0x0d0c_0908_0504_0100, 0x0f0e_0b0a_0706_0302);
        let sorted = _mm256_shuffle_epi8(self.0, _mm256_setr_epi64x(lower, upper, lower, upper));
        let halves = match is_upper {
            false => _mm256_permute4x64_epi64::<0x08>(sorted),
            true => _mm256_permute4x64_epi64::<0x0d>(sorted),
        };
        Self(_mm256_castps_si256(_mm256_cvtph_ps(
            _mm256_castsi256_si128(halves),
        )))
    }

    /// The lower bytes of the results in both lanes, and then the upper ones.
    #[inline(always)]
    unsafe fn nibble_table([results, _]: [Self; 2]) -> [Self; 2] {
        let (lower, upper) = (0x0e0c_0a08_0604_0200, 0x0f0d_0b09_0705_0301);
        let sorted = _mm256_shuffle_epi8(results.0, _mm256_setr_epi64x(lower, upper, lower, upper));
        [
            Self(_mm256_permute4x64_epi64::<0x88>(sorted)),
            Self(_mm256_permute4x64_epi64::<0xdd>(sorted)),
        ]
    }

    #[inline(always)]
    unsafe fn look_up([lower, upper]: [Self; 2], nibbles: *const u8) -> [Self; 4] {
        // Zipping works within lanes, so each lane first gets a part of both halves.
        let bytes = _mm_shuffle_epi32::<0xd8>(_mm_loadu_si128(nibbles.cast()));
        let pairs = Self(_mm256_cvtepu8_epi16(bytes));
        let picks = pairs.or(pairs.shift_left(4)).and(Self::splat(0x0f0f_0f0f));
        let [first, second] = (lower.shuffle_lanes(picks)).zip::<1>(upper.shuffle_lanes(picks));
        [first, second, first, second]
    }

    #[inline(always)]
    unsafe fn pack_f16(self, other: Self) -> Self {
        let half = inlined!(|Self(raw)| {
            _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(raw))
        });
        Self(_mm256_set_m128i(half(other), half(self)))
    }

    #[inline(always)]
    unsafe fn permute_words(self, picks: Self) -> Self {
        Self(_mm256_permutevar8x32_epi32(self.0, picks.0))
    }

    #[inline(always)]
    unsafe fn if_at_most(self, limit: Self, then: Self, otherwise: Self) -> Self {
        let float = inlined!(|Self(raw)| _mm256_castsi256_ps(raw));
        let holds = _mm256_cmp_ps::<_CMP_LE_OQ>(float(self), float(limit));
        let chosen = _mm256_blendv_ps(float(otherwise), float(then), holds);
        Self(_mm256_castps_si256(chosen))
    }

    #[inline(always)]
    unsafe fn has_least_half(self, other: Self) -> bool {
        let least = _mm256_min_epi16(self.0, other.0);
        _mm256_movemask_epi8(_mm256_cmpeq_epi16(least, _mm256_set1_epi16(i16::MIN))) != 0
    }

    #[inline(always)]
    unsafe fn has_nan(vectors: [Self; 4]) -> bool {
        let float = inlined!(|i: usize| _mm256_castsi256_ps(vectors[i].0));
        let unordered = inlined!(|i| _mm256_cmp_ps::<_CMP_UNORD_Q>(float(i), float(i + 1)));
        _mm256_movemask_ps(_mm256_or_ps(unordered(0), unordered(2))) != 0
    }
}

/// Picks of the lower halves of one vector's words, and then of the upper halves of two.
static HALVES: [u16; 48] = {
    let (mut picks, mut i) = ([0; 48], 0);
    while i < 48 {
        (picks[i], i) = (if i < 16 { 2 * i } else { 2 * i - 31 } as u16, i + 1);
    }
    picks
};

impl Words for Avx512 {
    alike!(
        _mm512_castsi512_ps _mm512_castps_si512,
        _mm512_packs_epi32 _mm512_packus_epi32 _mm512_packs_epi16 _mm512_packus_epi16,
        _mm512_cvtepi32_ps _mm512_cvtps_epi32,
        _mm512_and_si512 _mm512_or_si512 _mm512_add_epi32 _mm512_sllv_epi32 _mm512_srlv_epi32
        _mm512_srav_epi32,
        _mm512_min_ps _mm512_max_ps
    );

    #[inline(always)]
    unsafe fn load_integers(from: *const u8, bits: usize, is_signed: bool) -> Self {
        let nibbles_on_top = inlined!(|from: *const u8| {
            let half = inlined!(|i| _mm512_set1_epi32(from.cast::<i32>().add(i).read_unaligned()));
            let shifts = _mm512_broadcast_i64x4(_mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0));
            _mm512_sllv_epi32(_mm512_mask_blend_epi32(0xff00, half(0), half(1)), shifts)
        });
        Self(match (bits, is_signed) {
            (4, true) => _mm512_srai_epi32::<28>(nibbles_on_top(from)),
            (4, false) => _mm512_srli_epi32::<28>(nibbles_on_top(from)),
            (8, true) => _mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())),
            (8, false) => _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())),
            (_, true) => _mm512_cvtepi16_epi32(_mm256_loadu_si256(from.cast())),
            (_, false) => _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())),
        })
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u8) -> Self {
        let floats = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
        Self(_mm512_castps_si512(floats))
    }

    #[inline(always)]
    unsafe fn load_f64(from: *const u8) -> Self {
        let half = inlined!(|at: usize| {
            _mm256_castps_si256(_mm512_cvtpd_ps(_mm512_loadu_pd(from.add(at).cast())))
        });
        Self::of_halves(half(0), half(64))
    }

    #[inline(always)]
    unsafe fn widen_f16(self, is_upper: bool) -> Self {
        let picks = Self::load(HALVES[16 * usize::from(is_upper)..].as_ptr().cast());
        let floats = _mm512_cvtph_ps(_mm512_castsi512_si256(_mm512_permutexvar_epi16(
            picks.0, self.0,
        )));
        Self(_mm512_castps_si512(floats))
    }

    #[inline(always)]
    unsafe fn nibble_table(results: [Self; 2]) -> [Self; 2] {
        results
    }

    #[inline(always)]
    unsafe fn look_up([results, _]: [Self; 2], nibbles: *const u8) -> [Self; 4] {
        let pairs = Self::load_integers(nibbles, 8, false);
        let picks = pairs.or(pairs.shift_left(12));
        [Self(_mm512_permutexvar_epi16(picks.0, results.0)); 4]
    }

    #[inline(always)]
    unsafe fn pack_f16(self, other: Self) -> Self {
        const ROUNDING: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
        let half = inlined!(|Self(raw)| _mm512_cvtps_ph::<ROUNDING>(_mm512_castsi512_ps(raw)));
        Self::of_halves(half(self), half(other))
    }

    #[inline(always)]
    unsafe fn round_to_bf16(self) -> Self {
        let is_odd = _mm512_test_epi32_mask(self.0, Self::splat(0x1_0000).0);
        let (half, below_half) = (Self::splat(0x8000), self.add_integers(Self::splat(0x7fff)));
        Self(_mm512_mask_add_epi32(below_half.0, is_odd, self.0, half.0))
    }

    #[inline(always)]
    unsafe fn upper_halves(self, other: Self) -> Self {
        let picks = Self::load(HALVES[16..].as_ptr().cast());
        Self(_mm512_permutex2var_epi16(self.0, picks.0, other.0))
    }

    #[inline(always)]
    unsafe fn permute_words(self, picks: Self) -> Self {
        Self(_mm512_permutexvar_epi32(picks.0, self.0))
    }

    #[inline(always)]
    unsafe fn if_at_most(self, limit: Self, then: Self, otherwise: Self) -> Self {
        let float = inlined!(|Self(raw)| _mm512_castsi512_ps(raw));
        let holds = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(float(self), float(limit));
        Self(_mm512_mask_blend_epi32(holds, otherwise.0, then.0))
    }

    #[inline(always)]
    unsafe fn has_least_half(self, other: Self) -> bool {
        _mm512_cmpeq_epi16_mask(
            _mm512_min_epi16(self.0, other.0),
            _mm512_set1_epi16(i16::MIN),
        ) != 0
    }

    #[inline(always)]
    unsafe fn has_nan(vectors: [Self; 4]) -> bool {
        let float = inlined!(|i: usize| _mm512_castsi512_ps(vectors[i].0));
        let unordered = inlined!(|i| _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(float(i), float(i + 1)));
        unordered(0) | unordered(2) != 0
    }
}
