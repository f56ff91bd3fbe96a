//! The few vector operations that the kernels are written in, once for each instruction set.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
mod entry;
#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod portable;
mod words;
mod zip;

use std::ops::Range;

pub use entry::align_stack;
pub(crate) use entry::kernel;
pub use words::Words;
pub use zip::{zip_rows, zip_words};

/// One register of 16-byte lanes.
///
/// # Safety
/// Every method needs a CPU with the instruction set, and is fast only when inlined into
/// a [`kernel`]. Pointers must be valid for the bytes named, and may have any
/// alignment unless stated.
pub trait Vector: Copy {
    const BYTES: usize;
    const LANES: usize = Self::BYTES / 16;
    const PER_LINE: usize = crate::machine::LINE / Self::BYTES;

    /// These 32 bits, repeated.
    unsafe fn splat(bits: u32) -> Self;
    unsafe fn load(from: *const u8) -> Self;
    unsafe fn store(self, to: *mut u8);

    /// Stores past the caches. `to` must be aligned to the vector, and the thread must
    /// [`fence`](Self::fence) before it hands the memory on.
    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        // SAFETY: the caller's promise covers an ordinary store.
        unsafe { self.store(to) }
    }

    #[inline(always)]
    unsafe fn fence() {}

    /// Asks for a line in the second-level cache. Any address will do.
    #[inline(always)]
    unsafe fn prefetch(_line: *const u8) {}

    /// Stores only these of its bytes, which are one at least.
    #[inline(always)]
    unsafe fn store_part(self, to: *mut u8, bytes: Range<usize>) {
        let from = (&raw const self).cast::<u8>();
        // SAFETY: a vector is `BYTES` plain bytes.
        unsafe {
            copy_short(
                from.add(bytes.start),
                to.add(bytes.start),
                bytes.end - bytes.start,
            )
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.store_part(to, 0..len) }
    }

    /// The bits of `set` where `self` has ones, else those of `clear`.
    unsafe fn select(self, set: Self, clear: Self) -> Self;

    /// In `f32`.
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn total(self) -> f32;
}

/// A vector that can rearrange its bytes. See [`Vector`] for safety.
pub trait Shuffle: Vector {
    /// Loads each lane from its own address.
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self;

    /// Stores the first `len` bytes of each lane, from 1 to 16, to its own address.
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8, len: usize);

    /// Within each lane, alternates elements of `E` bytes (1 to 8) from both vectors: first
    /// those of the lower halves, then those of the upper.
    unsafe fn zip<const E: usize>(self, other: Self) -> [Self; 2];

    /// Within each lane, the bytes that `picks` name: `i` takes byte `i`, and `0x80` gives zero.
    unsafe fn shuffle_lanes(self, picks: Self) -> Self;

    /// Stores one lane.
    unsafe fn store_lane(self, lane: usize, to: *mut u8);

    /// Lays out lane 0 of all four vectors, then lane 1 of all four, and so on.
    unsafe fn group_lanes(vectors: [Self; 4]) -> [Self; 4];

    /// The last `bytes` of `self`, which are some of its lanes, and then the start of `next`.
    unsafe fn join(self, next: Self, bytes: usize) -> Self;

    /// The same vector. With AVX2, the compiler then knows nothing of it.
    #[inline(always)]
    unsafe fn opaque(self) -> Self {
        self
    }

    /// Replaces the bytes of `self` that `picks` name, which must still be zero, with bytes from a
    /// window of the source.
    ///
    /// Pick `i` takes a window's byte `i`, and `0x80` none. Each lane has its own window of 16 bytes,
    /// but with AVX-512 all share the first, of 64 bytes.
    unsafe fn pick(self, window: impl Fn(usize) -> *const u8, picks: Self) -> Self;

    /// Two [`pick`](Self::pick)s, which name different bytes. `window` is told for which it is asked.
    #[inline(always)]
    unsafe fn pick_two(self, window: impl Fn(usize, usize) -> *const u8, picks: [Self; 2]) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            self.pick(inlined!(|lane| window(0, lane)), picks[0])
                .pick(inlined!(|lane| window(1, lane)), picks[1])
        }
    }
}

/// Asks for a line in the first-level cache. Any address will do.
#[inline(always)]
pub fn prefetch_near(_line: *const u8) {
    // SAFETY: every x86-64 CPU has this instruction, and it cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
    }
}

/// Copies a lane. It can `stream` if `to` is aligned to one, which pays if the rest of the line
/// follows at once.
///
/// # Safety
/// Both pointers must be valid for a lane, and the thread must fence if it streams.
#[inline(always)]
pub unsafe fn copy_lane<V: Vector>(from: *const u8, to: *mut u8, _stream: bool) {
    // SAFETY: the caller's promise; every x86-64 CPU has these instructions.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if _stream && V::LANES > 1 {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
            return _mm_stream_si128(to.cast(), _mm_loadu_si128(from.cast()));
        }
        to.copy_from_nonoverlapping(opaque(from), 16);
    }
}

/// Calls a function that is generic over the vector type of an [`Isa`](crate::Isa), which must
/// be available. `portable:` names another function for the type that cannot shuffle.
macro_rules! with_vector {
    ($isa:expr, $function:ident $arguments:tt) => {
        $crate::simd::with_vector!(
            $isa,
            $function $arguments,
            portable: $function::<$crate::simd::portable::Portable> $arguments
        )
    };
    ($isa:expr, $function:ident $arguments:tt, portable: $portable:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512 if const { $crate::isa::BUILDS_AVX512 } => {
                $function::<$crate::simd::avx512::Avx512> $arguments
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2 => $function::<$crate::simd::avx2::Avx2> $arguments,
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon => $function::<$crate::simd::neon::Neon> $arguments,
            _ => $portable,
        }
    };
}
pub(crate) use with_vector;

/// Copies `len` bytes, from `N` to twice that, as two moves that may overlap.
///
/// # Safety
/// Both pointers must be valid for `len` bytes, and the ranges apart.
#[inline(always)]
pub unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both moves lie within `len` bytes.
    unsafe {
        to.copy_from_nonoverlapping(from, N);
        to.add(len - N)
            .copy_from_nonoverlapping(from.add(len - N), N);
    }
}

/// Copies up to 64 bytes without a call.
///
/// # Safety
/// As for [`copy_ends`].
#[inline(always)]
pub unsafe fn copy_short(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm's length is from `N` to twice that.
    unsafe {
        match len {
            32.. => copy_ends::<32>(from, to, len),
            16.. => copy_ends::<16>(from, to, len),
            8.. => copy_ends::<8>(from, to, len),
            4.. => copy_ends::<4>(from, to, len),
            2.. => copy_ends::<2>(from, to, len),
            1 => to.write(from.read()),
            0 => {}
        }
    }
}

/// A `for` loop over `0..count`, a constant up to 16, written out in full. Arrays of vectors stay
/// in registers only if every index is constant, and the compiler's own unrolling stops short.
///
/// The body is type-checked for all 16 steps, which multiplies in nested loops. So where the count
/// is not a literal and at most 4, write `count <= 4`.
macro_rules! unrolled {
    (2, |$index:pat_param| $body:expr) => {
        $crate::simd::unrolled!(2, |$index| $body; 0 1)
    };
    (4, |$index:pat_param| $body:expr) => {
        $crate::simd::unrolled!(4, |$index| $body; 0 1 2 3)
    };
    (8, |$index:pat_param| $body:expr) => {
        $crate::simd::unrolled!(8, |$index| $body; 0 1 2 3 4 5 6 7)
    };
    ($($count:tt)::+ <= 4, |$index:pat_param| $body:expr) => {{
        const { assert!($($count)::+ <= 4) };
        $crate::simd::unrolled!($($count)::+, |$index| $body; 0 1 2 3)
    }};
    ($count:expr, |$index:pat_param| $body:expr) => {
        $crate::simd::unrolled!($count, |$index| $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($count:expr, |$index:pat_param| $body:expr; $($value:literal)*) => {{
        $(if const { $value < $count } {
            let $index: usize = std::convert::identity($value);
            $body;
        })*
    }};
}
pub(crate) use unrolled;

/// A closure that is always inlined, so that it is compiled for its caller's instruction set.
macro_rules! inlined {
    (move || $body:expr) => {
        $crate::simd::once(
            #[inline(always)]
            move || $body,
        )
    };
    ($closure:expr) => {
        std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}
pub(crate) use inlined;

/// Makes a closure `FnOnce` alone. Any other is called once through a shim, which may not inline.
#[inline(always)]
pub fn once<F: FnOnce()>(work: F) -> F {
    work
}

/// Keeps the branch that calls it out of the way of the others.
#[cold]
#[inline(always)]
pub fn rarely() {}

/// The same address, of which the compiler knows nothing. Unlike `black_box`, it stays in a register.
#[inline(always)]
pub fn opaque(mut address: *const u8) -> *const u8 {
    // SAFETY: there are no instructions.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[expect(clippy::pointers_in_nomem_asm_block, reason = "it is not followed")]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags));
    }
    address
}

/// Whether Intel made this CPU.
pub fn is_intel() -> bool {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
    // SAFETY: every x86-64 CPU has this leaf.
    return unsafe { std::arch::x86_64::__cpuid(0) }.ebx.to_le_bytes() == *b"Genu";
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether this CPU has the byte permutes of AVX-512.
pub fn has_vbmi() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512vbmi");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The name that an x86 CPU gives itself, and the number of its model.
pub fn brand() -> Option<String> {
    #[cfg(target_arch = "x86_64")]
    {
        #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
        // SAFETY: every x86-64 CPU has these leaves.
        let leaf = |number: u32| unsafe { std::arch::x86_64::__cpuid(number) };
        let words = (0x8000_0002..=0x8000_0004).map(leaf);
        let words = words.flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
        let text = words
            .flat_map(u32::to_le_bytes)
            .filter(|&byte| byte >= b' ');
        // Without the stepping.
        let model = leaf(1).eax >> 4;
        Some(format!(
            "{} model={model:x}",
            String::from_iter(text.map(char::from))
        ))
    }
    #[cfg(not(target_arch = "x86_64"))]
    None
}
