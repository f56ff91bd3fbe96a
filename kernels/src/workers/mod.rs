//! The threads that a plan runs on.

#![allow(unsafe_code)]

mod division;
mod float_mode;
mod pool;

use std::ops::Range;

pub(crate) use division::divide;
pub use pool::CurrentPool;

/// A team of threads, for callers who have their own and do not want rayon's. A
/// `rayon::ThreadPool` is one too.
///
/// Each part starts on the same bytes in every call, so give it to the same thread each time. A
/// part that ends early takes over work from the others. For the length of its part, a thread takes
/// on the floating-point mode of the plan's caller.
///
/// ```
/// use layoutbench_kernels::Workers;
///
/// struct Scoped;
///
/// // SAFETY: each part is spawned once, and the scope joins them all.
/// unsafe impl Workers for Scoped {
///     fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
///         std::thread::scope(|scope| {
///             for part in 0..parts {
///                 scope.spawn(move || job(part));
///             }
///         });
///     }
/// }
/// ```
///
/// # Safety
/// `run` must call `job` exactly once for each of `0..parts`, and return or unwind only after
/// all those calls have ended: each writes to the caller's buffer.
pub unsafe trait Workers {
    /// Calls `job(part)` for each of `0..parts`, at the same time if it can.
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync));
}

/// The `part`th of `parts` nearly equal ranges that make up `0..total`.
#[inline]
pub(crate) fn share(total: usize, part: usize, parts: usize) -> Range<usize> {
    if parts == 1 {
        return 0..total;
    }
    let edge = |part: usize| (total as u128 * part as u128 / parts as u128) as usize;
    edge(part)..edge(part + 1)
}
