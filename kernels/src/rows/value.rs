//! Casts of single values, written without branches so that loops of them vectorise.

use std::ops::{Add, Mul};

/// What an element is held in between reading and writing it.
pub trait Value: Copy + Add<Output = Self> + Mul<Output = Self> {
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_integer(value: impl Into<i128>) -> Self;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;

    /// The neighbour in `f32` with an odd last bit, unless the value is exact there. Rounding that
    /// to a narrower float gives what rounding the value itself does.
    #[inline(always)]
    fn to_odd_f32(self) -> f32 {
        let (exact, nearest) = (self.to_f64().abs(), self.to_f32());
        if size_of::<Self>() == size_of::<f32>() {
            return nearest;
        }
        let rounded = f64::from(nearest).abs();
        let (above, below) = (u32::from(rounded > exact), u32::from(rounded < exact));
        f32::from_bits((nearest.to_bits() - above) | above | below)
    }

    /// The nearest integer from `least` to `most`; 0 for NaN. Only its low 64 bits are given.
    fn saturate(self, least: i128, most: i128) -> u64;
}

macro_rules! values {
    ($($type:ty, |$value:ident, $least:ident, $most:ident| $saturate:expr;)*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "each type is one of them")]
        impl Value for $type {
            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn from_integer(value: impl Into<i128>) -> Self {
                value.into() as Self
            }

            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn saturate(self, $least: i128, $most: i128) -> u64 {
                let $value = self;
                $saturate
            }
        }
    )*};
}

values! {
    f32, |value, least, most| nearest_integer(value.into(), least, most);
    f64, |value, least, most| nearest_integer(value, least, most);
    i128, |value, least, most| value.clamp(least, most) as u64;
}

#[inline(always)]
fn nearest_integer(value: f64, least: i128, most: i128) -> u64 {
    /// A sum with this has no fraction, and its last bits are the other term's integer.
    const NO_FRACTION: f64 = (3_u64 << 51) as f64;
    if most == i64::MAX.into() {
        return value.round_ties_even() as i64 as u64;
    }
    if most == u64::MAX.into() {
        return value.round_ties_even() as u64;
    }
    let value = if value.is_nan() { 0.0 } else { value };
    (value.clamp(least as f64, most as f64) + NO_FRACTION).to_bits()
}

/// A float of 16 bits or fewer.
pub struct SmallFloat {
    pub bits: u32,
    fraction_bits: u32,
    /// What follows the largest finite number: infinity, or else the only NaN, or else the sign.
    pub overflow: u32,
}

pub const BF16: SmallFloat = SmallFloat::new(16, 7, 0x7f80);
pub const F16: SmallFloat = SmallFloat::new(16, 10, 0x7c00);
pub const E5M2: SmallFloat = SmallFloat::new(8, 2, 0x7c);
pub const E4M3: SmallFloat = SmallFloat::new(8, 3, 0x7f);
pub const E2M1: SmallFloat = SmallFloat::new(4, 1, 0x8);

const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
const ONE: u32 = 1 << FRACTION_BITS;
pub const QUIET: u32 = ONE / 2;
pub const INFINITY: u32 = f32::INFINITY.to_bits();
pub const SIGN: u32 = 1 << 31;

impl SmallFloat {
    const fn new(bits: u32, fraction_bits: u32, overflow: u32) -> Self {
        Self {
            bits,
            fraction_bits,
            overflow,
        }
    }

    /// The low bits of an `f32` that it lacks.
    #[inline(always)]
    pub fn dropped(&self) -> u32 {
        FRACTION_BITS - self.fraction_bits
    }

    /// By how much an `f32`'s bits exceed its own, once they are lined up.
    #[inline(always)]
    pub fn rebias(&self) -> u32 {
        (128 - (1 << (self.bits - 2 - self.fraction_bits))) * ONE
    }

    /// The bits of the `f32` that equals the normal number with these bits.
    #[inline(always)]
    pub fn as_f32(&self, magnitude: u32) -> u32 {
        (magnitude << self.dropped()) + self.rebias()
    }

    /// The bits of the `f32` that equals its smallest normal number.
    #[inline(always)]
    pub fn least_normal(&self) -> u32 {
        self.rebias() + ONE
    }

    /// What too large a value becomes: infinity, or in a type without one, the largest number.
    #[inline(always)]
    pub fn largest(&self) -> u32 {
        self.overflow - u32::from(self.overflow % 2 == 1 || !self.has_nan())
    }

    /// Without one, NaN becomes the largest number.
    #[inline(always)]
    pub fn has_nan(&self) -> bool {
        self.overflow < 1 << (self.bits - 1)
    }

    /// The `f32` whose last bit is worth the smallest subnormal.
    #[inline(always)]
    fn subnormal_base(&self) -> f32 {
        f32::from_bits(self.rebias() + (1 + self.dropped()) * ONE)
    }

    #[inline(always)]
    pub fn widen(&self, bits: u32) -> f32 {
        let sign = bits >> (self.bits - 1) << 31;
        let magnitude = bits % (1 << (self.bits - 1));
        let (lined_up, base) = (magnitude << self.dropped(), self.subnormal_base());
        let wide = if lined_up < ONE {
            (f32::from_bits(base.to_bits() + magnitude) - base).to_bits()
        } else if magnitude < self.overflow {
            lined_up + self.rebias()
        } else if lined_up.is_multiple_of(ONE) {
            INFINITY
        } else {
            INFINITY | QUIET | lined_up
        };
        f32::from_bits(sign | wide)
    }

    #[inline(always)]
    pub fn narrow(&self, value: f32) -> u32 {
        let sign = value.to_bits() >> 31 << (self.bits - 1);
        let (magnitude, base) = (value.abs().to_bits(), self.subnormal_base());
        let narrow = if magnitude < self.least_normal() {
            (value.abs() + base).to_bits() - base.to_bits()
        } else if magnitude <= INFINITY {
            let half = (1 << (self.dropped() - 1)) - 1 + (magnitude >> self.dropped() & 1);
            ((magnitude - self.rebias() + half) >> self.dropped()).min(self.largest())
        } else if !self.has_nan() {
            return self.largest();
        } else {
            self.overflow | ((magnitude | QUIET) % ONE) >> self.dropped()
        };
        sign | narrow
    }
}
