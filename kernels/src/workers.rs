//! The threads that a plan runs on.

#![allow(unsafe_code)]

use std::hint::spin_loop;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long a finished thread waits for the others: longer than rayon takes to wake a thread.
const SPIN: Duration = Duration::from_micros(100);

/// A team of threads, for callers who have their own and do not want rayon's.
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
/// all those calls have ended: each writes its share of the caller's buffer.
pub unsafe trait Workers {
    /// Calls `job(part)` for each of `0..parts`, at the same time if it can.
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync));
}

/// The rayon pool that the caller is in, or else the global one.
pub struct CurrentPool;

// SAFETY: `halve` reaches each part once, and `join` waits for both halves.
unsafe impl Workers for CurrentPool {
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        let busy = AtomicUsize::new(0);
        halve(0..parts, &|part| {
            busy.fetch_add(1, Relaxed);
            job(part);
            busy.fetch_sub(1, Relaxed);
            spin_while_busy(&busy);
        });
    }
}

/// Waits a little for the parts still running. A thread that goes back to rayon early falls
/// asleep, and waking it for the next run takes longer than a small tensor does.
fn spin_while_busy(busy: &AtomicUsize) {
    let start = Instant::now();
    while busy.load(Relaxed) > 0 && start.elapsed() < SPIN {
        spin_loop();
    }
}

fn halve(parts: Range<usize>, job: &(dyn Fn(usize) + Sync)) {
    if parts.len() < 2 {
        return parts.for_each(job);
    }
    let middle = parts.start + parts.len() / 2;
    rayon::join(
        || halve(parts.start..middle, job),
        || halve(middle..parts.end, job),
    );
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
