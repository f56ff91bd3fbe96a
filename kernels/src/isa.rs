//! The instruction sets, and which of them this CPU has.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// An instruction set that the kernels are built for.
///
/// ```
/// use layoutbench_kernels::Isa;
///
/// assert_eq!("AVX-512".parse(), Ok(Isa::Avx512));
/// assert!(Isa::available().contains(&Isa::Portable));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, for any CPU.
    Portable,
    /// 256-bit vectors on x86-64, with F16C.
    Avx2,
    /// 512-bit vectors on x86-64: F, BW and VL, with VBMI's byte permutes where present.
    Avx512,
    /// 128-bit vectors on 64-bit Arm.
    Neon,
}

/// Of those that one CPU can have, the slowest first.
const ALL: [Isa; 4] = [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Neon];

/// The unit tests run no vector code, so they need not compile it twice over.
#[cfg(target_arch = "x86_64")]
pub(crate) const BUILDS_AVX512: bool = !cfg!(any(test, feature = "without-avx512"));

impl Isa {
    /// The fastest that this CPU has.
    pub fn best() -> Self {
        let best = ALL.into_iter().rfind(|isa| isa.is_available());
        best.unwrap_or(Self::Portable)
    }

    /// All that this CPU has, the slowest first.
    pub fn available() -> Vec<Self> {
        ALL.into_iter().filter(|isa| isa.is_available()).collect()
    }

    /// Whether this CPU has it.
    pub fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                BUILDS_AVX512
                    && Self::Avx2.is_available()
                    && is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512vl")
            }
            Self::Neon => cfg!(all(target_arch = "aarch64", target_feature = "neon")),
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx2 | Self::Avx512 => false,
        }
    }

    /// The 32-bit words in a vector.
    pub(crate) fn words(self) -> usize {
        match self {
            Self::Avx512 => 16,
            Self::Avx2 => 8,
            _ => 4,
        }
    }

    /// `portable`, `avx2`, `avx512` or `neon`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }
}

impl FromStr for Isa {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.replace(['-', '_'], "").to_ascii_lowercase();
        let found = ALL.into_iter().find(|isa| isa.name() == name);
        found.ok_or_else(|| Error::UnknownIsa(text.to_owned()))
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
