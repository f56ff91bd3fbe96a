//! Casts with AVX2 and F16C. Packs work within lanes, so a permute puts their results in order.

use std::arch::x86_64::*;

use super::{BF16, Cast, F16, F32, LaneCast, S4, S8, S32, Type, U4, U8, bits};
use crate::kernel::put;
use crate::simd::avx2::Avx2;
use crate::simd::{Shuffle, inlined, unrolled};

impl Cast for Avx2 {
    const GROUP: usize = 4;

    #[inline(always)]
    unsafe fn widen<const T: Type>(from: *const u8) -> Self {
        let integers = match T {
            F32 => return Self(_mm256_loadu_si256(from.cast())),
            F16 => {
                let floats = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
                return Self(_mm256_castps_si256(floats));
            }
            BF16 => {
                let low_halves = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
                return Self(_mm256_slli_epi32::<16>(low_halves));
            }
            S8 => _mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast())),
            U8 => _mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast())),
            S4 => _mm256_srai_epi32::<28>(nibbles_on_top(from)),
            U4 => _mm256_srli_epi32::<28>(nibbles_on_top(from)),
            _ => _mm256_loadu_si256(from.cast()),
        };
        Self(_mm256_castps_si256(_mm256_cvtepi32_ps(integers)))
    }

    #[inline(always)]
    unsafe fn narrow<const T: Type>(self, to: *mut u8) {
        let words = words::<T>(self, true);
        let (low, high) = (
            _mm256_castsi256_si128(words),
            _mm256_extracti128_si256::<1>(words),
        );
        let halves = _mm_packs_epi32(low, high);
        match T {
            F16 => _mm_storeu_si128(to.cast(), to_f16(self)),
            BF16 => _mm_storeu_si128(to.cast(), _mm_packus_epi32(low, high)),
            S8 => _mm_storel_epi64(to.cast(), _mm_packs_epi16(halves, halves)),
            U8 => _mm_storel_epi64(to.cast(), _mm_packus_epi16(halves, halves)),
            _ => _mm256_storeu_si256(to.cast(), words),
        }
    }

    #[inline(always)]
    unsafe fn narrow_group<const T: Type>(
        vectors: [Self; 4],
        may_be_nan: bool,
        to: *mut u8,
        stream: bool,
    ) {
        if may_be_nan && has_nan::<T>(vectors) {
            return unrolled!(4, |i| vectors[i].narrow::<T>(to.add(i * bits(T))));
        }
        let mut packed = vectors;
        unrolled!(bits(T) / 8, |i| {
            packed[i] = Self(match T {
                F16 => _mm256_set_m128i(to_f16(vectors[2 * i + 1]), to_f16(vectors[2 * i])),
                BF16 => _mm256_permute4x64_epi64::<0xd8>(halves(
                    vectors[2 * i],
                    vectors[2 * i + 1],
                    false,
                )),
                S8 | U8 => _mm256_permutevar8x32_epi32(
                    bytes::<T>(vectors, false),
                    _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7),
                ),
                _ => words::<T>(vectors[i], false),
            });
        });
        store_all(packed, bits(T) / 8, to, stream);
    }
}

impl LaneCast for Avx2 {
    #[inline(always)]
    unsafe fn widen_words<const T: Type>(self) -> Self {
        let integers = match T {
            U8 => self.0,
            S8 => _mm256_srai_epi32::<24>(self.0),
            _ => return self,
        };
        Self(_mm256_castps_si256(_mm256_cvtepi32_ps(integers)))
    }

    #[inline(always)]
    unsafe fn narrow_lanes<const T: Type>(vectors: [Self; 4]) -> Self {
        let [a, b, ..] = vectors;
        Self(match T {
            F16 => _mm256_permute4x64_epi64::<0xd8>(_mm256_set_m128i(to_f16(b), to_f16(a))),
            BF16 if has_nan::<T>([a, b, a, b]) => halves(a, b, true),
            BF16 => halves(a, b, false),
            _ if has_nan::<T>(vectors) => bytes::<T>(vectors, true),
            _ => bytes::<T>(vectors, false),
        })
    }

    #[inline(always)]
    unsafe fn shuffle(self, picks: Self) -> Self {
        Self(_mm256_shuffle_epi8(self.0, picks.0))
    }
}

/// What each of the 16 nibbles becomes: the low bytes and the high bytes, in both lanes.
#[derive(Clone, Copy)]
pub struct NibbleTable([__m256i; 2]);

impl NibbleTable {
    /// The nibbles in one look-up.
    pub const GROUP: usize = 32;

    /// `TO` has 16 bits, and any NaN that `result` gives must have none set in its low half.
    #[inline(always)]
    pub unsafe fn new<const FROM: Type, const TO: Type>(result: impl Fn(Avx2) -> Avx2) -> Self {
        // In the order that packing within lanes puts right.
        const NIBBLES: [u8; 8] = [0x10, 0x32, 0x98, 0xba, 0x54, 0x76, 0xdc, 0xfe];
        let a = result(Avx2::widen::<FROM>(NIBBLES.as_ptr()));
        let b = result(Avx2::widen::<FROM>(NIBBLES[4..].as_ptr()));
        let results = match TO {
            BF16 => halves(a, b, false),
            _ => Avx2::narrow_lanes::<TO>([a, b, a, b]).0,
        };
        let low_then_high = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
        let bytes = _mm256_shuffle_epi8(results, _mm256_broadcastsi128_si256(low_then_high));
        Self([
            _mm256_permute4x64_epi64::<0x88>(bytes),
            _mm256_permute4x64_epi64::<0xdd>(bytes),
        ])
    }

    /// Reads a group of nibbles and writes their results. To `stream`, `to` must be aligned.
    #[inline(always)]
    pub unsafe fn look_up(self, from: *const u8, to: *mut u8, stream: bool) {
        // A word for each byte, in the order that zipping within lanes puts right.
        let spread = _mm256_setr_epi16(0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15);
        let spread = _mm256_or_si256(spread, _mm256_set1_epi16(i16::MIN));
        let words = _mm256_shuffle_epi8(
            _mm256_broadcastsi128_si256(_mm_loadu_si128(from.cast())),
            spread,
        );
        let nibbles = _mm256_and_si256(
            _mm256_or_si256(words, _mm256_slli_epi16::<4>(words)),
            _mm256_set1_epi8(0xf),
        );
        let (low, high) = (
            _mm256_shuffle_epi8(self.0[0], nibbles),
            _mm256_shuffle_epi8(self.0[1], nibbles),
        );
        let [a, b] = Avx2(low).zip::<1>(Avx2(high));
        store_all([a, b, a, b], 2, to, stream);
    }
}

/// Stores the first `count` vectors, with one branch for all.
#[inline(always)]
unsafe fn store_all(vectors: [Avx2; 4], count: usize, to: *mut u8, stream: bool) {
    let store = inlined!(|stream: bool| unrolled!(4, |i| if i < count {
        put(vectors[i], to.add(32 * i), stream);
    }));
    if stream { store(true) } else { store(false) }
}

/// Whether there is a NaN that narrowing must allow for, which takes far longer than this test.
#[inline(always)]
unsafe fn has_nan<const T: Type>(vectors: [Avx2; 4]) -> bool {
    let float = inlined!(|i: usize| _mm256_castsi256_ps(vectors[i].0));
    let unordered = inlined!(|i| _mm256_cmp_ps::<_CMP_UNORD_Q>(float(i), float(i + 1)));
    matches!(T, BF16 | S8) && _mm256_movemask_ps(_mm256_or_ps(unordered(0), unordered(2))) != 0
}

/// Two vectors as `bf16`, packed within lanes.
#[inline(always)]
unsafe fn halves(a: Avx2, b: Avx2, may_be_nan: bool) -> __m256i {
    _mm256_packus_epi32(words::<BF16>(a, may_be_nan), words::<BF16>(b, may_be_nan))
}

/// Four vectors as bytes, packed within lanes.
#[inline(always)]
unsafe fn bytes<const T: Type>(vectors: [Avx2; 4], may_be_nan: bool) -> __m256i {
    let word = inlined!(|i: usize| words::<T>(vectors[i], may_be_nan));
    let (low, high) = (
        _mm256_packs_epi32(word(0), word(1)),
        _mm256_packs_epi32(word(2), word(3)),
    );
    match T {
        S8 => _mm256_packs_epi16(low, high),
        _ => _mm256_packus_epi16(low, high),
    }
}

/// Eight nibbles, each in the top bits of a word.
#[inline(always)]
unsafe fn nibbles_on_top(from: *const u8) -> __m256i {
    let all = _mm256_set1_epi32(from.cast::<i32>().read_unaligned());
    _mm256_sllv_epi32(all, _mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0))
}

#[inline(always)]
unsafe fn to_f16(vector: Avx2) -> __m128i {
    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(vector.0))
}

/// Each element rounded, in a word that a saturating pack finishes.
#[inline(always)]
unsafe fn words<const T: Type>(Avx2(raw): Avx2, may_be_nan: bool) -> __m256i {
    let floats = _mm256_castsi256_ps(raw);
    let is_nan = match may_be_nan {
        true => _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(floats, floats)),
        false => _mm256_setzero_si256(),
    };
    // The cast gives `i32::MIN` for NaN and on overflow; `min` passes on a NaN in its second place.
    let at_most_255 = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255.0), floats));
    match T {
        BF16 => {
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(raw), _mm256_set1_epi32(1));
            let rounded = _mm256_add_epi32(_mm256_add_epi32(raw, _mm256_set1_epi32(0x7fff)), odd);
            let quiet = _mm256_or_si256(raw, _mm256_set1_epi32(0x40_0000));
            _mm256_srli_epi32::<16>(_mm256_blendv_epi8(rounded, quiet, is_nan))
        }
        U8 => at_most_255,
        S8 => _mm256_andnot_si256(is_nan, at_most_255),
        S32 => {
            let too_large = _mm256_cmp_ps::<_CMP_GE_OQ>(floats, _mm256_set1_ps(2_147_483_648.0));
            let words =
                _mm256_xor_si256(_mm256_cvtps_epi32(floats), _mm256_castps_si256(too_large));
            _mm256_and_si256(
                words,
                _mm256_castps_si256(_mm256_cmp_ps::<_CMP_ORD_Q>(floats, floats)),
            )
        }
        _ => raw,
    }
}
