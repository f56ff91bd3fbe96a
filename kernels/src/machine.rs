//! What the planner knows of a computer.

use std::fs;
use std::sync::LazyLock;

use crate::{Isa, simd};

/// A cache line, and the edge of a tile.
pub const LINE: usize = 64;

/// The part of a vector that shuffles cheaply on every instruction set.
pub const LANE: usize = 16;

/// Addresses this far apart fall into the same set of a first-level cache.
pub const WAY_BYTES: usize = 4096;

/// The fewest ways that a first-level cache of a supported x86 CPU has.
pub const WAYS: usize = 8;

/// All that choices depend on, besides the job. It is detected once; tests make their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The instruction set to use.
    pub isa: Isa,
    /// AVX-512 can permute bytes across a whole vector.
    pub has_vbmi: bool,
    /// `rep movsb` starts fast, and the hardware's prefetcher needs help.
    pub is_intel: bool,
    /// The size of the last-level cache.
    pub cache_bytes: usize,
    /// On a Xeon whose last level is spread over a mesh, the size of a core's own second level.
    /// Such a core stores to the last level more slowly than it streams to memory.
    pub before_mesh_bytes: Option<usize>,
}

/// Whose caches and memory a job meets. Holding a CPU to AVX2 does not change them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    /// AMD's before AVX-512.
    Zen3,
    /// AMD's from then on.
    Zen4,
    /// Intel's, and all that nothing was measured on.
    Other,
}

impl Machine {
    /// This computer.
    pub fn detect() -> Self {
        static DETECTED: LazyLock<Machine> = LazyLock::new(|| {
            let (isa, is_intel) = (Isa::best(), simd::is_intel());
            let (second, third) = (cache_bytes(2), cache_bytes(3));
            // No ring joins a larger cache.
            let has_mesh = is_intel && isa == Isa::Avx512 && third > Some(24 << 20);
            Machine {
                isa,
                has_vbmi: simd::has_vbmi(),
                is_intel,
                cache_bytes: third.or(second).unwrap_or(16 << 20),
                before_mesh_bytes: second.filter(|_| has_mesh),
            }
        });
        *DETECTED
    }

    pub(crate) fn core(&self) -> Core {
        match self.isa {
            _ if self.is_intel => Core::Other,
            Isa::Avx2 if !self.has_vbmi => Core::Zen3,
            Isa::Avx2 | Isa::Avx512 => Core::Zen4,
            _ => Core::Other,
        }
    }

    /// The instruction set that permutes bytes: before VBMI, AVX-512 cannot.
    pub(crate) fn permute_isa(&self) -> Isa {
        match self.isa {
            Isa::Avx512 if !self.has_vbmi => Isa::Avx2,
            isa => isa,
        }
    }
}

/// What wisdom knows this CPU by. A virtual CPU may have a vague brand, so its caches count too.
pub fn cpu_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let arm_id =
            || fs::read_to_string("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
        let brand = simd::brand().or_else(|| arm_id().ok()).unwrap_or_default();
        let [second, third] = [2, 3].map(|index| cache_bytes(index).unwrap_or(0) >> 10);
        let name = format!(
            "{} {brand} L2={second}K L3={third}K",
            std::env::consts::ARCH
        );
        Vec::from_iter(name.split_whitespace()).join(" ")
    });
    &NAME
}

fn cache_bytes(index: usize) -> Option<usize> {
    let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
    let text = fs::read_to_string(path).ok()?;
    let kib: usize = text.trim().strip_suffix('K')?.parse().ok()?;
    Some(kib << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_is_known_whatever_it_is_held_to() {
        for (isa, has_vbmi, is_intel, core) in [
            (Isa::Avx2, false, false, Core::Zen3),
            (Isa::Avx2, true, false, Core::Zen4),
            (Isa::Avx512, true, false, Core::Zen4),
            (Isa::Avx2, false, true, Core::Other),
            (Isa::Neon, false, false, Core::Other),
        ] {
            let machine = Machine {
                isa,
                has_vbmi,
                is_intel,
                ..Machine::detect()
            };
            assert_eq!(machine.core(), core, "{machine:?}");
        }
    }
}
