//! Removes a buffer from every cache of every core.
#![allow(unsafe_code)]

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use crate::engines::limit::LINE;

/// Whether this CPU has an instruction for it. Sweeping another buffer through the caches is no
/// substitute: adaptive replacement keeps much of what it should push out.
pub(super) const IS_POSSIBLE: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// `memory` starts on a line.
#[cfg(target_arch = "x86_64")]
pub(super) fn evict(memory: &[u8]) {
    use std::arch::x86_64::{__cpuid, __cpuid_count, _mm_clflush, _mm_mfence};
    // Where both exist, the older instruction is many times slower.
    #[allow(unused_unsafe, reason = "only newer compilers take `cpuid` as safe")]
    static HAS_CLFLUSHOPT: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        // SAFETY: every x86-64 CPU has `cpuid`.
        unsafe { __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ebx >> 23 & 1 == 1 }
    });
    let has_clflushopt = *HAS_CLFLUSHOPT;
    // SAFETY: every address is in `memory`, whose contents these instructions leave as they are.
    unsafe {
        _mm_mfence();
        for line in memory.chunks(LINE).map(<[u8]>::as_ptr) {
            match has_clflushopt {
                true => asm!("clflushopt [{}]", in(reg) line, options(nostack, preserves_flags)),
                false => _mm_clflush(line),
            }
        }
        _mm_mfence();
    }
}

#[cfg(target_arch = "aarch64")]
pub(super) fn evict(memory: &[u8]) {
    // SAFETY: every address is in `memory`, whose contents these instructions leave as they are.
    unsafe {
        for line in memory.chunks(LINE).map(<[u8]>::as_ptr) {
            asm!("dc civac, {}", in(reg) line, options(nostack, preserves_flags));
        }
        asm!("dsb sy", "isb", options(nostack, preserves_flags));
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn evict(_memory: &[u8]) {}
