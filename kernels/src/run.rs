//! Carries out one thread's share of a schedule. It makes no decision.

#![allow(unsafe_code)]

use crate::kernel::Buffers;
use crate::planner::{Schedule, Step, Target};
use crate::simd::{Vector, with_vector};
use crate::workers::share;

impl Schedule {
    /// # Safety
    /// `target` must be the one planned for, the buffers must hold the layouts that were, and no
    /// other thread may run the same part.
    #[inline(always)]
    pub unsafe fn run(&self, buffers: Buffers, target: &Target, part: usize) {
        // SAFETY: each kernel gets its own walk, and the caller's buffers.
        unsafe {
            if !self.is_tiny {
                return self.run_slices(buffers, target, part);
            }
            for Step { kernel, walk, .. } in &self.steps {
                kernel.run_whole(walk, buffers);
            }
        }
    }

    #[inline(never)]
    unsafe fn run_slices(&self, buffers: Buffers, target: &Target, part: usize) {
        for slice in part * self.slices..(part + 1) * self.slices {
            for Step { kernel, walk, .. } in &self.steps {
                let blocks = share(walk.blocks(), slice, target.threads * self.slices);
                // SAFETY: the kernel gets its own walk, and shares of its blocks do not overlap.
                unsafe { kernel.run(walk, buffers, blocks) }
            }
        }
        if self.streams {
            // SAFETY: a target's instruction set is available.
            unsafe { with_vector!(target.machine.isa, fence()) }
        }
    }
}

/// Orders this thread's streamed stores before whatever tells others that it is done.
unsafe fn fence<V: Vector>() {
    // SAFETY: the caller has the instruction set.
    unsafe { V::fence() }
}
