//! The plain loops for zero-pad. Like a kernel, each must leave the elements as they are.
//!
//! Only a line that is all padding may be overwritten. One that also holds elements is loaded and
//! stored back, which is the traffic of a kernel that clears some of its bytes on the way.
#![allow(unsafe_code)]

use super::job::{Job, Lines, Padding, Pattern, share};
use super::loops::{Line, Loop, Moves, Pointers, Vector, Vectors};

/// What is done to a run of lines.
trait Store {
    /// `dst` must have `lines` aligned lines, and the CPU the features of the vectors used.
    unsafe fn store(dst: *mut Line, lines: usize);
}

/// Zeroes the whole lines of padding by the moves of `M`, and then rewrites the others.
pub(super) struct Zeroing<M, V>(M, V);

/// Rewrites all lines in one pass, by the moves of `M`.
pub(super) struct Rewriting<M>(M);

/// Rewrites one word of each line.
pub(super) struct Words;

impl<M: Moves, V: Vector> Loop for Zeroing<M, V> {
    #[inline(always)]
    unsafe fn run(job: &Job, part: usize, parts: usize, buffers: Pointers) {
        let Padding { whole, partial, .. } = padding(job);
        // SAFETY: both kinds of line lie within the job's extent, and no line is of both.
        unsafe {
            clear::<Self>(buffers.dst, whole, part, parts);
            clear::<Rewriting<Vectors<V, false>>>(buffers.dst, partial, part, parts);
        }
        M::fence();
    }
}

impl<M: Moves, V> Store for Zeroing<M, V> {
    #[inline(always)]
    unsafe fn store(dst: *mut Line, lines: usize) {
        // SAFETY: the same conditions as this function's.
        unsafe { M::zero(dst, lines) }
    }
}

impl<V: Vector, const STREAM: bool> Loop for Rewriting<Vectors<V, STREAM>> {
    #[inline(always)]
    unsafe fn run(job: &Job, part: usize, parts: usize, buffers: Pointers) {
        // SAFETY: the lines lie within the job's extent.
        unsafe { clear::<Self>(buffers.dst, &padding(job).all, part, parts) };
        Vectors::<V, STREAM>::fence();
    }
}

impl<V: Vector, const STREAM: bool> Store for Rewriting<Vectors<V, STREAM>> {
    #[inline(always)]
    unsafe fn store(dst: *mut Line, lines: usize) {
        // SAFETY: the same conditions as this function's. Vectors may be copied onto themselves.
        unsafe { Vectors::<V, STREAM>::copy(dst, dst, lines) }
    }
}

impl Loop for Words {
    #[inline(always)]
    unsafe fn run(job: &Job, part: usize, parts: usize, buffers: Pointers) {
        // SAFETY: the lines lie within the job's extent.
        unsafe { clear::<Self>(buffers.dst, &padding(job).all, part, parts) }
    }
}

impl Store for Words {
    #[inline(always)]
    unsafe fn store(dst: *mut Line, lines: usize) {
        for line in 0..lines {
            // SAFETY: the word starts one of the `lines` aligned lines at `dst`.
            unsafe {
                let word = dst.add(line).cast::<u64>();
                word.write_volatile(word.read_volatile());
            }
        }
    }
}

#[inline(always)]
fn padding(job: &Job) -> &Padding {
    match job {
        Job::Clear(padding) => padding,
        Job::Move { .. } => unreachable!("the method was chosen for the job"),
    }
}

/// Stores to share `part` of `parts` of the lines, all of which `dst` must have.
#[inline(always)]
unsafe fn clear<S: Store>(dst: *mut Line, lines: &Lines, part: usize, parts: usize) {
    let (patterns, wanted) = (&lines.patterns, share(lines.count, part, parts));
    let first = match wanted.start {
        0 => 0,
        start => patterns.partition_point(|pattern| pattern.before <= start) - 1,
    };
    for pattern in patterns[first..]
        .iter()
        .take_while(|pattern| pattern.before < wanted.end)
    {
        let Pattern {
            len,
            stride,
            count,
            before,
            ..
        } = *pattern;
        let (start, end) = (wanted.start.saturating_sub(before), wanted.end - before);
        // SAFETY: every call covers the pattern's own runs, or a part of one.
        unsafe {
            let dst = dst.add(pattern.first);
            if start == 0 && end >= count * len {
                clear_runs::<S>(dst, len, stride, count);
                continue;
            }
            let (mut line, end) = (start, end.min(count * len));
            while line < end {
                let (run, skipped) = (line / len, line % len);
                let (lines, runs) = match (end - line) / len {
                    whole @ 1.. if skipped == 0 => (len, whole),
                    _ => ((len - skipped).min(end - line), 1),
                };
                clear_runs::<S>(dst.add(run * stride + skipped), lines, stride, runs);
                line += lines * runs;
            }
        }
    }
}

/// Stores to `count` runs of `len` lines, `stride` apart, all of which `dst` must have.
#[inline(always)]
unsafe fn clear_runs<S: Store>(dst: *mut Line, len: usize, stride: usize, count: usize) {
    macro_rules! runs_of {
        ($len:expr) => {
            for run in 0..count {
                // SAFETY: these are the lines of one run.
                unsafe { S::store(dst.add(run * stride), $len) }
            }
        };
    }
    // Around a short run, a loop of unknown length would cost more than the stores.
    match len {
        1 => runs_of!(1),
        2 => runs_of!(2),
        3 => runs_of!(3),
        4 => runs_of!(4),
        _ => runs_of!(len),
    }
}
