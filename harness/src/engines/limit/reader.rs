//! The read of the output that `--cache consumed` adds to every call.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, __m256i, __m512i};

use super::job::{LINE, Lines, Pattern};
#[cfg(not(target_arch = "x86_64"))]
use super::loops::Widest;
use super::loops::{Line, Moves, Vector, Vectors};

/// Reads lines as the next layer of a model would, with the widest loads there are.
#[derive(Clone, Copy)]
pub(crate) struct Reader(unsafe fn(*const Line, &[Pattern]));

impl Reader {
    pub fn new() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx512f")]
            unsafe fn avx512(memory: *const Line, patterns: &[Pattern]) {
                // SAFETY: the same conditions as this function's.
                unsafe { read::<__m512i>(memory, patterns) }
            }
            #[target_feature(enable = "avx")]
            unsafe fn avx(memory: *const Line, patterns: &[Pattern]) {
                // SAFETY: the same conditions as this function's.
                unsafe { read::<__m256i>(memory, patterns) }
            }
            if is_x86_feature_detected!("avx512f") {
                Self(avx512)
            } else if is_x86_feature_detected!("avx") {
                Self(avx)
            } else {
                Self(read::<__m128i>)
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        Self(read::<Widest>)
    }

    /// Reads every whole line of `memory`, which starts on one.
    pub fn all(self, memory: &[u8]) {
        let len = memory.len() / LINE;
        self.read(
            memory,
            &[Pattern {
                first: 0,
                len,
                stride: len,
                count: 1,
                before: 0,
            }],
            len,
        );
    }

    pub fn some(self, memory: &[u8], lines: &Lines) {
        self.read(memory, &lines.patterns, lines.extent());
    }

    fn read(self, memory: &[u8], patterns: &[Pattern], extent: usize) {
        assert!(memory.len() >= extent * LINE && memory.as_ptr().addr().is_multiple_of(LINE));
        // SAFETY: the patterns end within `extent` aligned lines, and `new` checked the CPU.
        unsafe { self.0(memory.as_ptr().cast(), patterns) }
    }
}

/// `memory` must have the patterns' lines, aligned, and the CPU the features of `V`.
#[inline(always)]
unsafe fn read<V: Vector>(memory: *const Line, patterns: &[Pattern]) {
    for pattern in patterns {
        for run in 0..pattern.count {
            // SAFETY: these are the lines of one run of the pattern.
            unsafe {
                Vectors::<V, false>::read(
                    memory.add(pattern.first + run * pattern.stride),
                    pattern.len,
                )
            }
        }
    }
}
