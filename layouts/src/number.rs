//! One element: its bits, its value, and the rules of a cast.

use crate::DType;

/// The value of the element at `offset`, which counts elements. Only a 64-bit integer is rounded.
///
/// # Panics
/// If the element lies outside `bytes`, or the type is not [convertible](DType::is_convertible).
pub fn load(dtype: DType, bytes: &[u8], offset: usize) -> f64 {
    value_of(bits_at(dtype, bytes, offset), dtype)
}

/// Casts `value` as a conversion does, and writes it to the element at `offset`.
///
/// # Panics
/// As for [`load`].
pub fn store(dtype: DType, bytes: &mut [u8], offset: usize, value: f64) {
    set_bits(dtype, bytes, offset, cast(value, dtype));
}

#[inline]
pub(crate) fn bits_at(dtype: DType, bytes: &[u8], offset: usize) -> u128 {
    match dtype.bits() {
        4 => (bytes[offset / 2] >> (offset % 2 * 4) & 0xf).into(),
        8 => bytes[offset].into(),
        16 => u16::from_ne_bytes(bytes.as_chunks().0[offset]).into(),
        32 => u32::from_ne_bytes(bytes.as_chunks().0[offset]).into(),
        64 => u64::from_ne_bytes(bytes.as_chunks().0[offset]).into(),
        _ => u128::from_ne_bytes(bytes.as_chunks().0[offset]),
    }
}

/// Bits above the type's own are dropped.
#[inline]
pub(crate) fn set_bits(dtype: DType, bytes: &mut [u8], offset: usize, bits: u128) {
    match dtype.bits() {
        4 => {
            let (byte, place) = (&mut bytes[offset / 2], offset % 2 * 4);
            *byte = *byte & !(0xf << place) | (bits as u8 & 0xf) << place;
        }
        8 => bytes[offset] = bits as u8,
        16 => bytes.as_chunks_mut().0[offset] = (bits as u16).to_ne_bytes(),
        32 => bytes.as_chunks_mut().0[offset] = (bits as u32).to_ne_bytes(),
        64 => bytes.as_chunks_mut().0[offset] = (bits as u64).to_ne_bytes(),
        _ => bytes.as_chunks_mut().0[offset] = bits.to_ne_bytes(),
    }
}

/// The bits of `cast(element * scale + shift)`.
#[inline]
pub(crate) fn convert(
    bits: u128,
    from: DType,
    to: DType,
    scale: Option<f64>,
    shift: Option<f64>,
) -> u128 {
    let has_arithmetic = scale.is_some() || shift.is_some();
    if !has_arithmetic && from == to {
        return bits;
    }
    if !has_arithmetic && from.is_integer() && to.is_integer() {
        return saturate(integer_of(bits, from), to);
    }
    let value = value_of(bits, from);
    if from.bits() == 64 || to.bits() == 64 {
        let product = scale.map_or(value, |scale| value * scale);
        cast(shift.map_or(product, |shift| product + shift), to)
    } else {
        let product = scale.map_or(value as f32, |scale| value as f32 * scale as f32);
        let sum = shift.map_or(product, |shift| product + shift as f32);
        cast(sum.into(), to)
    }
}

fn is_signed(dtype: DType) -> bool {
    matches!(
        dtype,
        DType::S4 | DType::S8 | DType::S16 | DType::S32 | DType::S64
    )
}

fn integer_of(bits: u128, dtype: DType) -> i128 {
    let unused = if is_signed(dtype) {
        128 - dtype.bits()
    } else {
        0
    };
    (bits as i128) << unused >> unused
}

fn saturate(value: i128, dtype: DType) -> u128 {
    let count = 1 << dtype.bits();
    let least = if is_signed(dtype) { -count / 2 } else { 0 };
    value.clamp(least, least + count - 1) as u128
}

fn value_of(bits: u128, dtype: DType) -> f64 {
    match dtype {
        DType::F64 => f64::from_bits(bits as u64),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ if is_signed(dtype) => integer_of(bits, dtype) as i64 as f64,
        _ if dtype.is_integer() => bits as u64 as f64,
        _ => SmallFloat::of(dtype).value(bits as u64),
    }
}

fn cast(value: f64, dtype: DType) -> u128 {
    match dtype {
        DType::F64 => value.to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        // `as` saturates, and gives 0 for NaN.
        _ if dtype.is_integer() => saturate(value.round_ties_even() as i128, dtype),
        _ => SmallFloat::of(dtype).nearest(value).into(),
    }
}

const F64_FRACTION: u32 = f64::MANTISSA_DIGITS - 1;
const F64_BIAS: i32 = f64::MAX_EXP - 1;
const F64_QUIET_NAN: u64 = 0x7ff8 << 48;

/// A float of 16 bits or fewer.
struct SmallFloat {
    sign_bit: u64,
    fraction_bits: u32,
    /// The exponent of the smallest normal number.
    least_exponent: i32,
    /// The bits after those of the largest finite number: infinity, or else the only NaN, or else
    /// the sign's.
    overflow: u64,
}

impl SmallFloat {
    fn of(dtype: DType) -> Self {
        let (fraction_bits, least_exponent, overflow) = match dtype {
            DType::Bf16 => (7, -126, 0x7f80),
            DType::F16 => (10, -14, 0x7c00),
            DType::F8E5M2 => (2, -14, 0x7c),
            DType::F8E4M3 => (3, -6, 0x7f),
            DType::F4E2M1 => (1, 0, 0x8),
            _ => panic!("{dtype} cannot be converted"),
        };
        let sign_bit = 1 << (dtype.bits() - 1);
        Self {
            sign_bit,
            fraction_bits,
            least_exponent,
            overflow,
        }
    }

    fn value(&self, bits: u64) -> f64 {
        let one = 1 << self.fraction_bits;
        let magnitude = bits & !self.sign_bit;
        let (field, fraction) = (magnitude / one, magnitude % one);
        let value = if magnitude < self.overflow {
            let significand = if field == 0 { fraction } else { one + fraction };
            let exponent = self.least_exponent + field.max(1) as i32 - 1;
            significand as f64 * power_of_two(exponent - self.fraction_bits as i32)
        } else if fraction == 0 {
            f64::INFINITY
        } else {
            f64::from_bits(F64_QUIET_NAN | fraction << (F64_FRACTION - self.fraction_bits))
        };
        if bits == magnitude { value } else { -value }
    }

    fn nearest(&self, value: f64) -> u64 {
        let sign = if value.is_sign_negative() {
            self.sign_bit
        } else {
            0
        };
        let bits = value.abs().to_bits();
        let has_nan = self.overflow < self.sign_bit;
        if value.is_nan() && !has_nan {
            return self.overflow - 1;
        }
        if value.is_nan() {
            let fraction = (bits | F64_QUIET_NAN) % (1 << F64_FRACTION);
            return sign | self.overflow | fraction >> (F64_FRACTION - self.fraction_bits);
        }
        // A type without an infinity saturates.
        let has_infinity = has_nan && self.overflow.is_multiple_of(1 << self.fraction_bits);
        let largest = self.overflow - u64::from(!has_infinity);
        if value.is_infinite() {
            return sign | largest;
        }
        let exponent = ((bits >> F64_FRACTION) as i32 - F64_BIAS).max(self.least_exponent);
        let steps = value.abs() * power_of_two(self.fraction_bits as i32 - exponent);
        // The significand's leading one, and any carry out of it, add to the exponent's field.
        let field = ((exponent - self.least_exponent) as u64) << self.fraction_bits;
        sign | (field + steps.round_ties_even() as u64).min(largest)
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + F64_BIAS) as u64) << F64_FRACTION)
}
