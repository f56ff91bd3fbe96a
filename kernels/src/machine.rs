//! What the planner knows of a computer.

use std::fs;
use std::sync::LazyLock;

use crate::{Caches, Isa, simd};

/// A cache line, and the edge of a tile.
pub const LINE: usize = 64;

/// The part of a vector that shuffles cheaply on every instruction set.
pub const LANE: usize = 16;

/// Addresses this far apart fall into the same set of a first-level cache.
pub const WAY_BYTES: usize = 4096;

/// Hardware prefetchers follow no row past the end of one.
pub const PAGE: usize = 4096;

/// Every CPU's prefetcher follows this many rows, and help only slows it:
/// `reorder f32 32x256x56x56 abcd aBcd16b`.
pub const FOLLOWED_ROWS: usize = 16;

/// The fewest ways that a first-level cache of a supported x86 CPU has.
pub const WAYS: usize = 8;

/// All that choices depend on, besides the job. It is detected once; tests make their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The instruction set to use.
    pub isa: Isa,
    /// AVX-512 can permute bytes across a whole vector.
    pub has_vbmi: bool,
    /// In a job that writes this many bytes, libc's `rep movsb` copies a page faster than a loop.
    pub libc_from_bytes: usize,
    /// The last-level caches of the CPUs that a job may run on.
    pub caches: Caches,
    /// A thread that reads and writes more than this is faster if it streams.
    pub streams_from_bytes: usize,
    /// The last-level cache answers soon, so that stores which span two lines cost little and
    /// prefetching within it does not pay. Otherwise a core streams to memory faster than it stores there.
    pub has_near_cache: bool,
    /// The rows that its prefetcher follows, if each has a page of its own.
    pub followed_pages: usize,
    /// Single lines that are streamed a multiple of this apart all go to one memory channel.
    pub channel_stride: Option<usize>,
}

impl Machine {
    /// This computer. Only here does it matter who made the CPU.
    pub fn detect() -> Self {
        static DETECTED: LazyLock<Machine> = LazyLock::new(|| {
            let (isa, is_intel, has_vbmi) = (Isa::best(), simd::is_intel(), simd::has_vbmi());
            let is_amd = cfg!(target_arch = "x86_64") && !is_intel;
            let cache = cache_bytes(3).or(cache_bytes(2)).unwrap_or(16 << 20);
            // Intel's desktop CPUs with AVX-512 have less, so this is a server's, spread over a mesh.
            let is_mesh = is_intel && isa == Isa::Avx512 && cache > 24 << 20;
            Machine {
                isa,
                has_vbmi,
                libc_from_bytes: if is_intel { 4 << 10 } else { 24 << 10 },
                caches: Caches::of_process().unwrap_or(Caches::shared(cache)),
                streams_from_bytes: match cache_bytes(2) {
                    Some(l2_bytes) if is_mesh => l2_bytes / 2 * 3,
                    // From Zen 4 on, one core streams as fast as several.
                    _ if is_amd && has_vbmi => cache / 5 * 2,
                    _ => usize::MAX,
                },
                has_near_cache: !is_mesh,
                followed_pages: if is_mesh { 64 } else { FOLLOWED_ROWS },
                // On Zen 3, such lines take three times as long as runs of eight.
                channel_stride: (is_amd && !has_vbmi).then_some(1 << 10),
            }
        });
        *DETECTED
    }

    /// Whether lines that are streamed this far apart queue at one memory channel.
    pub(crate) fn is_one_channel(&self, stride: isize) -> bool {
        (self.channel_stride).is_some_and(|bytes| stride.unsigned_abs().is_multiple_of(bytes))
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
