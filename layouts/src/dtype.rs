//! Element types and their spellings.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::nearest::nearest;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $bits:literal $name:literal [$($alias:literal)*])*) => {
        /// The type of a tensor's elements. Only its size affects a move; a
        /// [`Conversion`](crate::Conversion) reads its values.
        ///
        /// ```
        /// use layoutbench_layouts::DType;
        ///
        /// let dtype: DType = "BFloat16".parse()?;
        /// assert_eq!((dtype, dtype.name(), dtype.size()), (DType::Bf16, "bf16", 2));
        /// # Ok::<(), layoutbench_layouts::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Bits per element: 4, 8, 16, 32, 64 or 128.
            #[inline]
            pub const fn bits(self) -> usize {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }

            /// The canonical spelling, which is oneDNN's where it has the type.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            fn spellings(self) -> &'static [&'static str] {
                match self {
                    $(Self::$variant => &[$name, $($alias),*],)*
                }
            }
        }
    };
}

dtypes! {
    /// IEEE single precision.
    F32 32 "f32" ["float32" "fp32" "float" "single"]
    /// IEEE half precision.
    F16 16 "f16" ["float16" "fp16" "half"]
    /// The upper half of an `f32`.
    Bf16 16 "bf16" ["bfloat16"]
    /// IEEE double precision.
    F64 64 "f64" ["float64" "fp64" "double"]
    /// Signed 8-bit integer.
    S8 8 "s8" ["int8" "i8" "qint8"]
    /// Unsigned 8-bit integer.
    U8 8 "u8" ["uint8" "ui8" "byte" "quint8"]
    /// Signed 16-bit integer.
    S16 16 "s16" ["int16" "i16" "short"]
    /// Unsigned 16-bit integer.
    U16 16 "u16" ["uint16" "ui16"]
    /// Signed 32-bit integer.
    S32 32 "s32" ["int32" "i32" "int" "qint32"]
    /// Unsigned 32-bit integer.
    U32 32 "u32" ["uint32" "ui32"]
    /// Signed 64-bit integer.
    S64 64 "s64" ["int64" "i64" "long"]
    /// Unsigned 64-bit integer.
    U64 64 "u64" ["uint64" "ui64"]
    /// 8-bit float with 5 exponent bits.
    F8E5M2 8 "f8_e5m2" ["float8_e5m2" "fp8_e5m2" "e5m2" "bf8"]
    /// 8-bit float with 4 exponent bits and no infinities. XLA and PyTorch end its name in `fn`.
    F8E4M3 8 "f8_e4m3" ["f8_e4m3fn" "float8_e4m3fn" "fp8_e4m3" "fp8_e4m3fn" "e4m3" "hf8"]
    /// 8-bit float with 3 exponent bits.
    F8E3M4 8 "f8_e3m4" ["float8_e3m4"]
    /// [`F8E5M2`](Self::F8E5M2) without infinities or a negative zero.
    F8E5M2Fnuz 8 "f8_e5m2fnuz" ["float8_e5m2fnuz"]
    /// [`F8E4M3`](Self::F8E4M3) without a negative zero.
    F8E4M3Fnuz 8 "f8_e4m3fnuz" ["float8_e4m3fnuz"]
    /// [`F8E4M3Fnuz`](Self::F8E4M3Fnuz) with an exponent bias of 11.
    F8E4M3B11Fnuz 8 "f8_e4m3b11fnuz" ["float8_e4m3b11fnuz"]
    /// A power of two in 8 bits, as used for scales.
    E8M0 8 "e8m0" ["f8_e8m0" "f8_e8m0fnu" "float8_e8m0fnu"]
    /// A truth value in a byte.
    Bool 8 "bool" ["boolean" "pred"]
    /// A complex number of two `f32`.
    C64 64 "c64" ["complex64" "cfloat"]
    /// A complex number of two `f64`.
    C128 128 "c128" ["complex128" "cdouble"]
    /// Signed 4-bit integer. The element at an even offset is the low half of its byte.
    S4 4 "s4" ["int4" "i4"]
    /// Unsigned 4-bit integer, packed as [`S4`](Self::S4) is.
    U4 4 "u4" ["uint4" "ui4"]
    /// [`F8E4M3`](Self::F8E4M3) with infinities: ml_dtypes' `float8_e4m3`, and XLA's `f8e4m3`.
    F8E4M3Ieee 8 "f8_e4m3ieee" ["float8_e4m3"]
    /// 4-bit float from -6 to 6, without infinities or NaN, packed as [`S4`](Self::S4) is.
    F4E2M1 4 "f4_e2m1" ["f4_e2m1fn" "float4_e2m1fn" "fp4_e2m1" "e2m1" "fp4"]
}

impl DType {
    /// Bytes per element, rounded up: 1 for a 4-bit type, whose tensors
    /// [`bytes_for`](Self::bytes_for) measures.
    #[inline]
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The bytes that `count` consecutive elements take; `usize::MAX` on overflow.
    #[inline]
    pub const fn bytes_for(self, count: usize) -> usize {
        match self.bits() {
            4 => count.div_ceil(2),
            _ => count.saturating_mul(self.size()),
        }
    }

    /// Whether it is a signed or unsigned integer. `bool` is not.
    pub const fn is_integer(self) -> bool {
        use DType::*;
        matches!(self, S4 | U4 | S8 | U8 | S16 | U16 | S32 | U32 | S64 | U64)
    }

    /// Whether it is a real floating-point type.
    pub const fn is_float(self) -> bool {
        !self.is_integer() && !matches!(self, Self::Bool | Self::C64 | Self::C128)
    }

    /// Whether a conversion can cast, scale and shift it. Other types can only be moved.
    pub const fn is_convertible(self) -> bool {
        use DType::*;
        self.is_integer() || matches!(self, F64 | F32 | Bf16 | F16 | F8E5M2 | F8E4M3 | F4E2M1)
    }
}

const SUB_BYTE: &[&str] = &["s2", "u2", "int2", "uint2", "s1", "u1", "nf4", "f4e3m0"];

impl FromStr for DType {
    type Err = Error;

    /// Reads any usual spelling, in any letter case, with or without underscores and a
    /// framework's prefix (`torch.float32`), and NumPy's type strings (`<f4`).
    fn from_str(text: &str) -> Result<Self, Error> {
        if let Some(dtype) = text.strip_prefix(['<', '>', '|']).and_then(numpy_type) {
            if text.starts_with('>') && dtype.size() > 1 {
                let cause = format!(
                    "it is big-endian, and a type cannot say its byte order; `{dtype}` has the \
                     same size, but moving it swaps no bytes"
                );
                return Err(Error::spelling("type", text, cause, None));
            }
            return Ok(dtype);
        }
        let name = text.rsplit('.').next().unwrap_or(text);
        let name = name.strip_suffix("_t").unwrap_or(name);
        let spells = |spelling: &&str| significant(name).eq(significant(spelling));
        let mut all = Self::ALL.iter();
        if let Some(&dtype) = all.find(|dtype| dtype.spellings().iter().any(spells)) {
            return Ok(dtype);
        }
        if SUB_BYTE.iter().any(spells) {
            let cause = "the only sub-byte types supported are `s4`, `u4` and `f4_e2m1`";
            return Err(Error::spelling("type", text, cause, None));
        }
        let spellings = Self::ALL.iter().flat_map(|dtype| dtype.spellings());
        let nearest = (numpy_type(name).map(Self::name))
            .or_else(|| nearest(name, spellings).copied())
            .map(str::to_owned);
        Err(Error::spelling("type", text, "no such type", nearest))
    }
}

/// NumPy's kind and size, such as `f4`. It counts bytes, where other names count bits.
fn numpy_type(code: &str) -> Option<DType> {
    let (kind, bytes) = code.split_at_checked(1)?;
    let bits = usize::from(bytes.parse::<u8>().ok()?) * 8;
    let name = match kind {
        "b" if bits == 8 => "bool".to_owned(),
        "i" => format!("s{bits}"),
        "u" | "f" | "c" => format!("{kind}{bits}"),
        _ => return None,
    };
    DType::ALL
        .iter()
        .copied()
        .find(|dtype| dtype.name() == name)
}

fn significant(spelling: &str) -> impl Iterator<Item = u8> {
    let kept = spelling.bytes().filter(|&byte| byte != b'_');
    kept.map(|byte| byte.to_ascii_lowercase())
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
