//! Carries out a schedule on its threads. It makes no decision.
//!
//! A job is cut into equal units, each of which stands for the same fraction of every step's blocks.

#![allow(unsafe_code)]

use std::ops::Range;

use crate::Workers;
use crate::kernel::Buffers;
use crate::planner::{Schedule, Step, Stores, Target};
use crate::simd::{Vector, with_vector};
use crate::workers::{divide, share};

/// What a unit reads and writes: a few microseconds of work.
const UNIT_BYTES: usize = 128 << 10;

impl Schedule {
    /// # Safety
    /// `target` must be the one planned for, and the buffers must hold the layouts that were.
    #[inline(always)]
    pub unsafe fn run(&self, workers: &dyn Workers, buffers: Buffers, target: &Target) {
        // SAFETY: each kernel gets its own walk, and the caller's buffers.
        unsafe {
            if self.slices > 1 || self.streams || target.threads > 1 {
                return self.run_divided(workers, buffers, target);
            }
            for step in &self.steps {
                step.run(buffers);
            }
        }
    }

    #[inline(never)]
    unsafe fn run_divided(&self, workers: &dyn Workers, buffers: Buffers, target: &Target) {
        let grid = Units::of(target);
        divide(workers, grid.threads, grid.total(), move |units| {
            let slices = match self.slices {
                1 => 1,
                slices => (slices * units.len() / grid.per_thread).max(1),
            };
            for slice in 0..slices {
                for (index, Step { kernel, walk, .. }) in self.steps.iter().enumerate() {
                    let blocks = grid.blocks(&units, index, walk.blocks());
                    let Range { start, end } = share(blocks.len(), slice, slices);
                    if start < end {
                        // SAFETY: the kernel gets its own walk. No unit is given out twice, and
                        // the blocks of different units and slices do not overlap.
                        unsafe {
                            kernel.run(walk, buffers, blocks.start + start..blocks.start + end)
                        }
                    }
                }
            }
            if self.streams {
                // SAFETY: a target's instruction set is available.
                unsafe { with_vector!(target.machine.isa, fence()) }
            }
        });
    }
}

impl Step {
    /// Runs all of it on this thread. Safety is as for [`Kernel::run`](crate::kernel::Kernel::run).
    #[inline(always)]
    pub unsafe fn run(&self, buffers: Buffers) {
        // SAFETY: the kernel gets its own walk.
        unsafe {
            match (self.walk.blocks(), self.recipe.stores) {
                (1, Stores::Cached) => self.kernel.run_whole(&self.walk, buffers),
                (blocks, _) => self.kernel.run(&self.walk, buffers, 0..blocks),
            }
        }
    }
}

/// How a job is cut into units.
#[derive(Clone, Copy)]
pub(crate) struct Units {
    threads: usize,
    pub per_thread: usize,
}

impl Units {
    #[inline(always)]
    pub fn of(target: &Target) -> Self {
        let per_thread = match target.threads {
            1 => 1,
            threads => (target.bytes / UNIT_BYTES / threads).max(1),
        };
        Self {
            threads: target.threads,
            per_thread,
        }
    }

    fn total(self) -> usize {
        self.threads * self.per_thread
    }

    /// Which of a step's `count` blocks belong to these units. Each step rounds differently, so the
    /// blocks that do not divide evenly, such as a step's only one, go to the threads in turn.
    #[inline(always)]
    pub fn blocks(self, units: &Range<usize>, step: usize, count: usize) -> Range<usize> {
        if self.threads == 1 {
            return 0..count;
        }
        let rounding = (step % self.threads * self.per_thread) as u128;
        let edge =
            |unit| ((count as u128 * unit as u128 + rounding) / self.total() as u128) as usize;
        edge(units.start)..edge(units.end)
    }
}

/// Orders this thread's streamed stores before whatever tells others that it is done.
unsafe fn fence<V: Vector>() {
    // SAFETY: the caller has the instruction set.
    unsafe { V::fence() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_of_one_block_go_to_the_threads_in_turn() {
        for (threads, per_thread) in [(2, 1), (3, 7), (16, 40)] {
            let grid = Units {
                threads,
                per_thread,
            };
            for thread in 0..threads {
                let own = thread * per_thread..(thread + 1) * per_thread;
                let blocks = (0..2 * threads).map(|step| grid.blocks(&own, step, 1).len());
                assert_eq!(blocks.sum::<usize>(), 2, "thread {thread} of {threads}");
            }
        }
    }
}
