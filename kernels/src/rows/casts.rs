//! Widens elements to vectors of `f32` and narrows them again, by the rules of
//! [`Conversion`](layoutbench_layouts::Conversion).
//!
//! The usual pairs of types have loops of their own. All others share one, which branches on its
//! types once for every few vectors.

// These are vector operations and nothing else; their safety is the traits' contract.
#![allow(unsafe_op_in_unsafe_fn)]

use layoutbench_layouts::DType;

use super::value::{self, INFINITY, QUIET, SIGN, SmallFloat};
use crate::simd::{Words, inlined, rarely, unrolled};

/// A [`DType`] as a const parameter.
pub type Type = u8;

/// In place of a type: the kernel's, whatever that is.
pub const ANY: Type = Type::MAX;
pub const F64: Type = DType::F64 as Type;
pub const F32: Type = DType::F32 as Type;
pub const BF16: Type = DType::Bf16 as Type;
pub const F16: Type = DType::F16 as Type;
pub const E5M2: Type = DType::F8E5M2 as Type;
pub const E4M3: Type = DType::F8E4M3 as Type;
pub const E2M1: Type = DType::F4E2M1 as Type;
pub const S32: Type = DType::S32 as Type;
pub const S16: Type = DType::S16 as Type;
pub const U16: Type = DType::U16 as Type;
pub const S8: Type = DType::S8 as Type;
pub const U8: Type = DType::U8 as Type;
pub const S4: Type = DType::S4 as Type;
pub const U4: Type = DType::U4 as Type;

#[inline(always)]
const fn bits(dtype: Type) -> usize {
    match dtype {
        S4 | U4 | E2M1 => 4,
        S8 | U8 | E5M2 | E4M3 => 8,
        BF16 | F16 | S16 | U16 => 16,
        F64 => 64,
        _ => 32,
    }
}

/// Calls a function with a type as its second parameter: `$known`, or if that is [`ANY`], whichever
/// of those listed `$dtype` is.
macro_rules! with_type {
    ($known:ident or $dtype:expr, [$last:ident $($listed:ident)*], $function:ident<$($more:ident),*> $arguments:tt) => {
        with_type!(@ $known, $dtype, $last [$($listed)*], $function [$($more),*] $arguments)
    };
    (@ $known:ident, $dtype:expr, $last:ident [$($listed:ident)*], $function:ident $more:tt $arguments:tt) => {
        if const { $known != ANY } {
            with_type!(@call $function $known $more $arguments)
        } else {
            match $dtype {
                $($listed => with_type!(@call $function $listed $more $arguments),)*
                _ => with_type!(@call $function $last $more $arguments),
            }
        }
    };
    (@call $function:ident $dtype:ident [$($more:ident),*] $arguments:tt) => {
        $function::<V, $dtype, $($more),*> $arguments
    };
}

/// The two types of a kernel.
#[derive(Clone, Copy)]
pub struct Casts<const FROM: Type, const TO: Type> {
    from: Type,
    to: Type,
    pub bits: [usize; 2],
}

impl<const FROM: Type, const TO: Type> Casts<FROM, TO> {
    /// Where neither is [`ANY`].
    pub const FIXED: Self = Self {
        from: FROM,
        to: TO,
        bits: [bits(FROM), bits(TO)],
    };

    /// Whether narrowing must look out for NaN. To `bf16` it need not if the NaN is quiet and its
    /// low bits are zero, as are those that arithmetic makes and those of a plan's scales and shifts.
    const CHECKS_NAN: bool = TO != BF16 || !matches!(FROM, S4 | U4 | S8 | U8 | E4M3 | E2M1);

    #[inline(always)]
    pub fn of(from: DType, to: DType) -> Self {
        let bits = |known, dtype: DType| match known {
            ANY => dtype.bits(),
            _ => bits(known),
        };
        Self {
            from: from as Type,
            to: to as Type,
            bits: [bits(FROM, from), bits(TO, to)],
        }
    }

    /// Loads a vector's worth of elements from each address, and no more.
    #[inline(always)]
    pub unsafe fn load<V: Words, const N: usize>(self, from: [*const u8; N]) -> [V; N] {
        with_type!(FROM or self.from, [F32 F64 BF16 F16 E5M2 E4M3 S32 S16 U16 S8 U8 S4 U4 E2M1], load<N>(from))
    }

    /// Widens the element that starts at this bit of each word.
    #[inline(always)]
    pub unsafe fn extract<V: Words, const N: usize>(self, words: [V; N], bit: u32) -> [V; N] {
        with_type!(FROM or self.from, [F32 BF16 F16 E5M2 E4M3 S32 S16 U16 S8 U8 S4 U4 E2M1], extract_all<N>(words, bit))
    }

    /// Widens words that each hold an element, and zeros above it.
    #[inline(always)]
    pub unsafe fn widen<V: Words, const N: usize>(self, mut words: [V; N]) -> [V; N] {
        if FROM != U8 {
            return self.extract(words, 0);
        }
        unrolled!(N <= 4, |i| words[i] = words[i].to_floats());
        words
    }

    /// Makes each NaN quiet, where neither arithmetic nor a cast has.
    #[inline(always)]
    pub unsafe fn quiet<V: Words, const N: usize>(self, mut floats: [V; N]) -> [V; N] {
        if const { matches!(FROM, BF16 | ANY) && matches!(TO, F32 | ANY) } && self.bits[1] == 32 {
            unrolled!(N <= 4, |i| floats[i] =
                if_nan(floats[i], floats[i].or(V::splat(QUIET)), floats[i]));
        }
        floats
    }

    /// The elements of one vector, in its first bytes.
    #[inline(always)]
    pub unsafe fn narrow<V: Words>(self, floats: V) -> V {
        with_type!(
            TO or self.to, [F32 BF16 F16 E5M2 E4M3 S32 S16 U16 S8 U8 S4 U4 E2M1],
            narrow_one<>(floats, Self::CHECKS_NAN)
        )
    }

    /// Narrows four vectors into as many as they fill; nibbles fill half of one. Elements come out in
    /// order, or else each word has those that were at its place.
    #[inline(always)]
    pub unsafe fn pack<V: Words>(self, floats: [V; 4], in_order: bool) -> [V; 4] {
        with_type!(
            TO or self.to, [F32 BF16 F16 E5M2 E4M3 S32 S16 U16 S8 U8 S4 U4 E2M1],
            narrow_four<>(floats, Self::CHECKS_NAN, in_order)
        )
    }
}

#[inline(always)]
unsafe fn if_nan<V: Words>(floats: V, then: V, otherwise: V) -> V {
    floats.if_at_most(floats, otherwise, then)
}

#[inline(always)]
unsafe fn float<V: Words>(value: f32) -> V {
    V::splat(value.to_bits())
}

#[inline(always)]
unsafe fn load<V: Words, const T: Type, const N: usize>(from: [*const u8; N]) -> [V; N] {
    let mut floats = [V::splat(0); N];
    unrolled!(N <= 4, |i| {
        floats[i] = match T {
            F64 => V::load_f64(from[i]),
            F16 => V::load_f16(from[i]),
            F32 | S32 => extract::<V, T>(V::load(from[i]), 0),
            S16 | S8 | S4 => V::load_integers(from[i], bits(T), true).to_floats(),
            U16 | U8 | U4 => V::load_integers(from[i], bits(T), false).to_floats(),
            _ => extract::<V, T>(V::load_integers(from[i], bits(T), false), 0),
        };
    });
    floats
}

#[inline(always)]
unsafe fn extract_all<V: Words, const T: Type, const N: usize>(
    mut words: [V; N],
    bit: u32,
) -> [V; N] {
    unrolled!(N <= 4, |i| words[i] = extract::<V, T>(words[i], bit));
    words
}

#[inline(always)]
unsafe fn extract<V: Words, const T: Type>(words: V, bit: u32) -> V {
    let (lowest, unused) = (words.shift_right(bit), 32 - bits(T).min(32) as u32);
    match T {
        F32 => words,
        S32 => words.to_floats(),
        BF16 => lowest.shift_left(16),
        F16 => words.widen_f16(bit > 0),
        E5M2 => lowest.shift_left(8).widen_f16(false),
        E4M3 => {
            // As an `f16` it has a 256th of its value. Only its NaN then has this bit set by a carry.
            let magnitude = lowest.and(V::splat(0x7f)).shift_left(7);
            let is_nan = magnitude.add_integers(V::splat(0x80)).and(V::splat(0x4000));
            let sign = lowest.shift_left(8).and(V::splat(0x8000));
            (magnitude.or(is_nan).or(sign).widen_f16(false)).mul(float(256.0))
        }
        E2M1 => {
            let magnitude = lowest.and(V::splat(0x7)).shift_left(9);
            let sign = lowest.shift_left(12).and(V::splat(0x8000));
            (magnitude.or(sign).widen_f16(false)).mul(float(16384.0))
        }
        S4 | U4 if V::WORDS == 16 => {
            static VALUES: [f32; 32] = {
                let (mut values, mut i) = ([0.0; 32], 0);
                while i < 16 {
                    (values[i], values[16 + i], i) = (i as f32, (i ^ 8) as f32 - 8.0, i + 1);
                }
                values
            };
            V::load(VALUES[16 * usize::from(T == S4)..].as_ptr().cast()).permute_words(lowest)
        }
        S16 | S8 | S4 => (words.shift_left(unused - bit).shift_right_signed(unused)).to_floats(),
        _ => lowest.and(V::splat(u32::MAX >> unused)).to_floats(),
    }
}

/// Each element rounded, in a word that a saturating pack finishes; a `bf16` in its upper half.
#[inline(always)]
unsafe fn round<V: Words, const T: Type>(floats: V, may_be_nan: bool) -> V {
    let integers = inlined!(|most: f32| floats.at_most(float(most)).to_integers());
    let (number, nan) = match T {
        BF16 => (floats.round_to_bf16(), floats.or(V::splat(QUIET))),
        E5M2 => round_float(floats, &value::E5M2),
        E4M3 => round_float(floats, &value::E4M3),
        E2M1 => (
            round_float(floats, &value::E2M1).0,
            V::splat(value::E2M1.largest()),
        ),
        S32 => {
            let largest = float(2_147_483_520.0);
            let most = V::splat(i32::MAX as u32);
            (
                floats.if_at_most(largest, floats.to_integers(), most),
                V::splat(0),
            )
        }
        S16 => (integers(32767.0), V::splat(0)),
        S8 => (integers(127.0), V::splat(0)),
        S4 => {
            let clamped = floats.at_most(float(7.0)).at_least(float(-8.0));
            (clamped.to_integers().and(V::splat(0xf)), V::splat(0))
        }
        U16 => return integers(65535.0),
        U8 => return integers(255.0),
        U4 => return integers(15.0),
        _ => return floats,
    };
    if may_be_nan {
        if_nan(floats, nan, number)
    } else {
        number
    }
}

/// The bits of the nearest small float, and those that a NaN gives.
#[inline(always)]
unsafe fn round_float<V: Words>(floats: V, format: &SmallFloat) -> (V, V) {
    let (dropped, least) = (format.dropped(), format.least_normal());
    let sign = floats.and(V::splat(SIGN)).shift_right(32 - format.bits);
    let largest = V::splat(format.as_f32(format.largest()));
    let magnitude = floats.and(V::splat(!SIGN)).at_most(largest);
    let power = (magnitude.at_least(V::splat(least))).and(V::splat(INFINITY));
    // The last bit of this sum is worth the small float's, so adding rounds to it.
    let sum = magnitude.add(power.add_integers(V::splat(dropped << 23)));
    let field = (power.add_integers(V::splat(least.wrapping_neg()))).shift_right(dropped);
    let number = sum.and(V::splat(0xff)).add_integers(field);
    let payload = (floats.or(V::splat(QUIET))).and(V::splat(2 * QUIET - 1));
    let nan = payload.shift_right(dropped).or(V::splat(format.overflow));
    (number.or(sign), nan.or(sign))
}

/// Rounds four vectors. Looking for a NaN among them takes far less than allowing for one.
#[inline(always)]
unsafe fn round_four<V: Words, const T: Type>(floats: [V; 4], checks_nan: bool) -> [V; 4] {
    let mut words = floats;
    if const { !matches!(T, F32 | F16 | U16 | U8 | U4) } && checks_nan && V::has_nan(floats) {
        rarely();
        unrolled!(4, |i| words[i] = round::<V, T>(floats[i], true));
    } else {
        unrolled!(4, |i| words[i] = round::<V, T>(floats[i], false));
    }
    words
}

/// Packs rounded words within lanes: two vectors of a 16-bit type, or four of a smaller one.
#[inline(always)]
unsafe fn pack_lanes<V: Words, const T: Type>([a, b, c, d]: [V; 4]) -> V {
    match const { bits(T) } {
        16 => a.pack::<4>(b, T == S16),
        _ => (a.pack::<4>(b, true)).pack::<2>(c.pack::<4>(d, true), T == S8),
    }
}

/// Pairs of bytes that each hold a nibble become bytes: those of `low`, then those of `high`.
#[inline(always)]
unsafe fn join_nibbles<V: Words>(low: V, high: V) -> V {
    let pairs = inlined!(|bytes: V| bytes.or(bytes.shift_right(4)).and(V::splat(0x00ff_00ff)));
    (pairs(low).pack::<2>(pairs(high), false)).sort_packed::<2, false>()
}

/// As many of the rounded vectors as fill one, in order. Nibbles fill only its lower half.
#[inline(always)]
unsafe fn pack<V: Words, const T: Type>(words: [V; 4]) -> V {
    match T {
        F16 => words[0].pack_f16(words[1]),
        BF16 => words[0].upper_halves(words[1]),
        F32 | S32 => words[0],
        S16 | U16 => pack_lanes::<V, T>(words).sort_packed::<2, false>(),
        S8 | U8 | E5M2 | E4M3 => pack_lanes::<V, T>(words).sort_packed::<4, false>(),
        _ => {
            let bytes = pack_lanes::<V, T>(words).sort_packed::<4, false>();
            join_nibbles(bytes, bytes)
        }
    }
}

#[inline(always)]
unsafe fn narrow_one<V: Words, const T: Type>(floats: V, checks_nan: bool) -> V {
    pack::<V, T>([round::<V, T>(floats, checks_nan); 4])
}

#[inline(always)]
unsafe fn narrow_four<V: Words, const T: Type>(
    floats: [V; 4],
    checks_nan: bool,
    in_order: bool,
) -> [V; 4] {
    static HALVES: [[u8; 16]; 4] = [[0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]; 4];
    static BYTES: [[u8; 16]; 4] = [[0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; 4];
    let picks = V::load(if bits(T) == 16 { &HALVES } else { &BYTES }.as_ptr().cast());
    if const { T == S8 } {
        // Packing saturates. Only what gave no integer at all needs more, and that shows as the least.
        let halves = inlined!(|[a, b, c, d]: [V; 4]| [a.pack::<4>(b, true), c.pack::<4>(d, true)]);
        let mut words = floats;
        unrolled!(4, |i| words[i] = floats[i].to_integers());
        let [mut low, mut high] = halves(words);
        if low.has_least_half(high) {
            rarely();
            unrolled!(4, |i| words[i] = round::<V, T>(floats[i], true));
            [low, high] = halves(words);
        }
        let bytes = low.pack::<2>(high, true);
        return [if in_order {
            bytes.sort_packed::<4, false>()
        } else {
            bytes.shuffle_lanes(picks)
        }; 4];
    }
    let mut packed @ [_, _, c, d] = round_four::<V, T>(floats, checks_nan);
    let one = inlined!(
        |words @ [a, b, ..]: [V; 4]| if in_order || const { bits(T) == 4 } {
            pack::<V, T>(words)
        } else {
            match T {
                BF16 => V::splat(0xffff_0000).select(b, a.shift_right(16)),
                F16 => a.pack_f16(b).sort_packed::<2, true>().shuffle_lanes(picks),
                _ => pack_lanes::<V, T>(words).shuffle_lanes(picks),
            }
        }
    );
    if const { bits(T) < 32 } {
        packed[0] = one(packed);
    }
    if const { bits(T) == 16 } {
        packed[1] = one([c, d, c, d]);
    }
    packed
}
