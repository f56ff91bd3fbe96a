//! 512-bit vectors: one is a cache line.

// Each body is its intrinsics and nothing else; their safety is the traits' contract.
#![allow(unsafe_op_in_unsafe_fn)]

use std::arch::x86_64::*;
use std::ops::Range;

use super::{Shuffle, Vector};

#[derive(Clone, Copy)]
pub struct Avx512(pub(super) __m512i);

impl Avx512 {
    /// Loads each half from its own address.
    #[inline(always)]
    pub unsafe fn load_halves(low: *const u8, high: *const u8) -> Self {
        Self::of_halves(
            _mm256_loadu_si256(low.cast()),
            _mm256_loadu_si256(high.cast()),
        )
    }

    #[inline(always)]
    pub(super) unsafe fn of_halves(low: __m256i, high: __m256i) -> Self {
        Self(_mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high))
    }

    /// The even lanes of both vectors, then the odd ones.
    #[inline(always)]
    pub unsafe fn unzip_lanes(self, other: Self) -> [Self; 2] {
        [
            Self(_mm512_shuffle_i32x4::<0x88>(self.0, other.0)),
            Self(_mm512_shuffle_i32x4::<0xdd>(self.0, other.0)),
        ]
    }

    /// The first `len` bytes, from 1 to 64, and then zeros.
    #[inline(always)]
    pub unsafe fn load_first(from: *const u8, len: usize) -> Self {
        Self(_mm512_maskz_loadu_epi8(u64::MAX >> (64 - len), from.cast()))
    }

    /// A bit for each of its eight 64-bit words that is not `value`.
    #[inline(always)]
    pub unsafe fn differ_from(self, value: isize) -> u8 {
        _mm512_cmpneq_epi64_mask(self.0, _mm512_set1_epi64(value as i64))
    }

    /// Stores the elements of `E` bytes whose bits are set in `mask`, and touches no others.
    #[inline(always)]
    pub unsafe fn store_masked<const E: usize>(self, to: *mut u8, mask: u64) {
        match E {
            1 => _mm512_mask_storeu_epi8(to.cast(), mask, self.0),
            2 => _mm512_mask_storeu_epi16(to.cast(), mask as u32, self.0),
            4 => _mm512_mask_storeu_epi32(to.cast(), mask as u16, self.0),
            _ => _mm512_mask_storeu_epi64(to.cast(), mask as u8, self.0),
        }
    }

    /// The bytes that `picks` name among the 128 of both vectors. Needs VBMI.
    #[inline(always)]
    pub unsafe fn pick_from_both(self, other: Self, picks: Self) -> Self {
        Self(_mm512_permutex2var_epi8(self.0, picks.0, other.0))
    }
}

impl Vector for Avx512 {
    const BYTES: usize = 64;

    #[inline(always)]
    unsafe fn splat(bits: u32) -> Self {
        Self(_mm512_set1_epi32(bits as i32))
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        Self(_mm512_loadu_si512(from.cast()))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        _mm512_storeu_si512(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        _mm512_stream_si512(to.cast(), self.0);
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
    unsafe fn store_part(self, to: *mut u8, bytes: Range<usize>) {
        let mask = u64::MAX >> (64 - bytes.end) & u64::MAX << bytes.start;
        _mm512_mask_storeu_epi8(to.cast(), mask, self.0);
    }

    #[inline(always)]
    unsafe fn select(self, set: Self, clear: Self) -> Self {
        Self(_mm512_ternarylogic_epi32::<0xca>(self.0, set.0, clear.0))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(_mm512_castps_si512(_mm512_add_ps(
            _mm512_castsi512_ps(self.0),
            _mm512_castsi512_ps(other.0),
        )))
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self(_mm512_castps_si512(_mm512_mul_ps(
            _mm512_castsi512_ps(self.0),
            _mm512_castsi512_ps(other.0),
        )))
    }

    #[inline(always)]
    unsafe fn total(self) -> f32 {
        _mm512_reduce_add_ps(_mm512_castsi512_ps(self.0))
    }
}

impl Shuffle for Avx512 {
    #[inline(always)]
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        let mut all = _mm512_castsi128_si512(_mm_loadu_si128(from(0).cast()));
        all = _mm512_inserti32x4::<1>(all, _mm_loadu_si128(from(1).cast()));
        all = _mm512_inserti32x4::<2>(all, _mm_loadu_si128(from(2).cast()));
        Self(_mm512_inserti32x4::<3>(
            all,
            _mm_loadu_si128(from(3).cast()),
        ))
    }

    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8, len: usize) {
        let mask = u16::MAX >> (16 - len);
        _mm_mask_storeu_epi8(to(0).cast(), mask, _mm512_castsi512_si128(self.0));
        _mm_mask_storeu_epi8(to(1).cast(), mask, _mm512_extracti32x4_epi32::<1>(self.0));
        _mm_mask_storeu_epi8(to(2).cast(), mask, _mm512_extracti32x4_epi32::<2>(self.0));
        _mm_mask_storeu_epi8(to(3).cast(), mask, _mm512_extracti32x4_epi32::<3>(self.0));
    }

    #[inline(always)]
    unsafe fn zip<const E: usize>(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        let (low, high) = match E {
            1 => (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)),
            2 => (_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)),
            4 => (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)),
            _ => (_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)),
        };
        [Self(low), Self(high)]
    }

    #[inline(always)]
    unsafe fn shuffle_lanes(self, picks: Self) -> Self {
        Self(_mm512_shuffle_epi8(self.0, picks.0))
    }

    #[inline(always)]
    unsafe fn store_lane(self, lane: usize, to: *mut u8) {
        let lane = match lane {
            0 => _mm512_castsi512_si128(self.0),
            1 => _mm512_extracti32x4_epi32::<1>(self.0),
            2 => _mm512_extracti32x4_epi32::<2>(self.0),
            _ => _mm512_extracti32x4_epi32::<3>(self.0),
        };
        _mm_storeu_si128(to.cast(), lane);
    }

    #[inline(always)]
    unsafe fn group_lanes([Self(a), Self(b), Self(c), Self(d)]: [Self; 4]) -> [Self; 4] {
        let (ab_low, ab_high) = (
            _mm512_shuffle_i32x4::<0x44>(a, b),
            _mm512_shuffle_i32x4::<0xee>(a, b),
        );
        let (cd_low, cd_high) = (
            _mm512_shuffle_i32x4::<0x44>(c, d),
            _mm512_shuffle_i32x4::<0xee>(c, d),
        );
        [
            Self(_mm512_shuffle_i32x4::<0x88>(ab_low, cd_low)),
            Self(_mm512_shuffle_i32x4::<0xdd>(ab_low, cd_low)),
            Self(_mm512_shuffle_i32x4::<0x88>(ab_high, cd_high)),
            Self(_mm512_shuffle_i32x4::<0xdd>(ab_high, cd_high)),
        ]
    }

    #[inline(always)]
    unsafe fn join(self, next: Self, bytes: usize) -> Self {
        let first = _mm512_set1_epi64((8 - bytes / 8) as i64);
        let picks = _mm512_add_epi64(first, _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7));
        Self(_mm512_permutex2var_epi64(self.0, picks, next.0))
    }

    #[inline(always)]
    unsafe fn pick(self, window: impl Fn(usize) -> *const u8, picks: Self) -> Self {
        let (wanted, window) = (!_mm512_movepi8_mask(picks.0), Self::load(window(0)).0);
        Self(_mm512_mask_permutexvar_epi8(
            self.0, wanted, picks.0, window,
        ))
    }

    #[inline(always)]
    unsafe fn pick_two(self, window: impl Fn(usize, usize) -> *const u8, picks: [Self; 2]) -> Self {
        let picks = _mm512_min_epu8(
            picks[0].0,
            _mm512_or_si512(picks[1].0, _mm512_set1_epi8(64)),
        );
        let (first, second) = (Self::load(window(0, 0)).0, Self::load(window(1, 0)).0);
        let picked =
            _mm512_maskz_permutex2var_epi8(!_mm512_movepi8_mask(picks), first, picks, second);
        Self(_mm512_or_si512(self.0, picked))
    }
}
