//! Operations on 32-bit words, in which every conversion is written once.

// Each body is its intrinsics and nothing else; their safety is the trait's contract.
#![allow(unsafe_op_in_unsafe_fn)]

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::Shuffle;

/// A vector of words, which hold integers or `f32`. See [`Vector`](super::Vector) for safety.
pub trait Words: Shuffle {
    const WORDS: usize = Self::BYTES / 4;

    /// Integers of 4, 8 or 16 `bits`, each into a word. Like the next two, it reads as many
    /// elements as there are words.
    unsafe fn load_integers(from: *const u8, bits: usize, is_signed: bool) -> Self;
    unsafe fn load_f16(from: *const u8) -> Self;
    unsafe fn load_f64(from: *const u8) -> Self;

    /// The `f16` in one half of each word.
    unsafe fn widen_f16(self, is_upper: bool) -> Self;

    /// For [`look_up`](Self::look_up): the 16-bit results of the 16 nibbles, in order. A vector
    /// that has room for more holds them twice.
    unsafe fn nibble_table(results: [Self; 2]) -> [Self; 2];

    /// The line of results for the 32 nibbles at this address, in as many vectors as it takes.
    unsafe fn look_up(table: [Self; 2], nibbles: *const u8) -> [Self; 4];

    /// The floats of both vectors as `f16`, in order.
    unsafe fn pack_f16(self, other: Self) -> Self;

    /// Each float that is not NaN rounded to `bf16`, in the upper half of its word.
    #[inline(always)]
    unsafe fn round_to_bf16(self) -> Self {
        let is_odd = self.shift_right(16).and(Self::splat(1));
        self.add_integers(Self::splat(0x7fff)).add_integers(is_odd)
    }

    /// The upper halves of the words of both vectors, in order.
    #[inline(always)]
    unsafe fn upper_halves(self, other: Self) -> Self {
        let packed = self.shift_right(16).pack::<4>(other.shift_right(16), false);
        packed.sort_packed::<2, false>()
    }

    /// Puts the words of `COUNT` vectors that were packed within lanes in order; or the reverse.
    #[inline(always)]
    unsafe fn sort_packed<const COUNT: usize, const IS_REVERSE: bool>(self) -> Self {
        let picks = const { &sorting_picks(Self::WORDS, COUNT, IS_REVERSE) };
        match Self::LANES {
            1 => self,
            _ => self.permute_words(Self::load(picks.as_ptr().cast())),
        }
    }

    /// Within each lane, the signed integers of `E` bytes from `self` and then from `other`,
    /// saturated to half that size.
    unsafe fn pack<const E: usize>(self, other: Self, to_signed: bool) -> Self;

    /// The words that `picks` name. With 16 words, only the low four bits of a pick count.
    unsafe fn permute_words(self, picks: Self) -> Self;

    /// The first three words of each lane, side by side.
    #[inline(always)]
    unsafe fn without_fourth_words(self) -> Self {
        static PICKS: [u32; 16] = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0];
        self.permute_words(Self::load(PICKS.as_ptr().cast()))
    }

    /// Of signed integers.
    unsafe fn to_floats(self) -> Self;

    /// Rounds to nearest even. What lies below the range gives `i32::MIN`. What lies above it gives
    /// that or `i32::MAX`, and NaN that or 0.
    unsafe fn to_integers(self) -> Self;

    unsafe fn and(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    unsafe fn add_integers(self, other: Self) -> Self;
    unsafe fn shift_left(self, bits: u32) -> Self;
    /// Fills up with zeros.
    unsafe fn shift_right(self, bits: u32) -> Self;
    unsafe fn shift_right_signed(self, bits: u32) -> Self;

    /// Of floats. A NaN in `self` stays one.
    unsafe fn at_most(self, limit: Self) -> Self;
    unsafe fn at_least(self, limit: Self) -> Self;

    /// Word by word, `then` if the float is at most `limit`, which NaN is not.
    unsafe fn if_at_most(self, limit: Self, then: Self, otherwise: Self) -> Self;

    /// Whether either has `i16::MIN` in the half of a word.
    unsafe fn has_least_half(self, other: Self) -> bool;

    /// Whether any float of the four is NaN.
    unsafe fn has_nan(vectors: [Self; 4]) -> bool;
}

const fn sorting_picks(words: usize, count: usize, is_reverse: bool) -> [u32; 16] {
    let (mut picks, mut sorted) = ([0; 16], 0);
    while sorted < words {
        let (vector, nth, per_lane) = (sorted * count / words, sorted % (words / count), 4 / count);
        let packed = nth / per_lane * 4 + vector * per_lane + nth % per_lane;
        match is_reverse {
            false => picks[sorted] = packed as u32,
            true => picks[packed] = sorted as u32,
        }
        sorted += 1;
    }
    picks
}
