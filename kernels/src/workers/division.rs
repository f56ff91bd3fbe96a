//! Divides a job among threads that may not all run at one pace.
//!
//! Each thread starts on its own share, the same in every call, and claims it a piece at a time
//! from the front. One that has finished claims from the back of the others' shares. At one pace
//! nothing is left by then, so all bytes stay with the core and the memory node that had them.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::float_mode::FloatMode;
use super::{Workers, share};

/// A share of fewer units is done in one piece. It fits a core's own cache, from which another core
/// takes longer to fetch it than the owner takes to finish. The workers still give such a share to
/// another thread if its own is late.
const FEWEST_TO_CLAIM: usize = 16;

/// The most units in one claim, and so the most that others must leave to a slow thread.
const LARGEST_CLAIM: u32 = 8;

/// Calls `job` with ranges that cover `0..units` once, on up to `threads` threads, all in the
/// caller's floating-point mode. A unit should take a few microseconds or more.
#[inline(always)]
pub fn divide(
    workers: &dyn Workers,
    threads: usize,
    units: usize,
    job: impl Fn(Range<usize>) + Sync,
) {
    let threads = threads.min(units);
    if threads <= 1 {
        return job(0..units);
    }
    if units / threads < FEWEST_TO_CLAIM || u32::try_from(units).is_err() {
        let run_share = move |part| job(share(units, part, threads));
        return in_callers_mode(workers, threads, run_share);
    }
    // The shares lie on the stack, and a small team should not pay for setting up a large one's.
    match threads {
        ..=8 => claim_in_pieces::<8>(workers, threads, units, job),
        _ => claim_in_pieces::<256>(workers, threads, units, job),
    }
}

#[inline(always)]
fn in_callers_mode(workers: &dyn Workers, parts: usize, job: impl Fn(usize) + Sync) {
    let mode = FloatMode::current();
    workers.run(parts, &move |part| mode.apply_to(|| job(part)));
}

/// If there are more than `SHARES` threads, neighbours have a share in common.
#[inline(never)]
fn claim_in_pieces<const SHARES: usize>(
    workers: &dyn Workers,
    threads: usize,
    units: usize,
    job: impl Fn(Range<usize>) + Sync,
) {
    let mut shares = [const { Unclaimed(AtomicU64::new(0)) }; SHARES];
    let count = threads.min(SHARES);
    for (index, each) in shares[..count].iter_mut().enumerate() {
        *each = Unclaimed::new(share(units, index, count));
    }
    let shares = &shares[..count];
    // A look at another's share is a cache miss, so a short job looks only at a few.
    let looks = (2 * units / threads).min(count - 1);
    in_callers_mode(workers, threads, move |part| {
        let own = part * count / threads;
        // A thread that comes after others have done its share has nothing to add.
        let Some(first) = shares[own].claim(End::Front) else {
            return;
        };
        job(first);
        while let Some(units) = shares[own].claim(End::Front) {
            job(units);
        }
        for other in (own + 1..count).chain(0..own).take(looks) {
            while let Some(units) = shares[other].claim(End::Back) {
                job(units);
            }
        }
    });
}

#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

/// What is left of a share: its start in the low half, and its end in the high half.
#[repr(align(64))]
struct Unclaimed(AtomicU64);

impl Unclaimed {
    fn new(units: Range<usize>) -> Self {
        Self(AtomicU64::new(pack(units.start as u32..units.end as u32)))
    }

    /// Takes half of what is left, so claims are few, and the last ones are short.
    fn claim(&self, from: End) -> Option<Range<usize>> {
        let mut claimed = 0..0;
        let take = |left: u64| {
            let (start, end) = (left as u32, (left >> 32) as u32);
            let len = (end - start).div_ceil(2).min(LARGEST_CLAIM);
            let rest;
            (claimed, rest) = match from {
                End::Front => (start..start + len, start + len..end),
                End::Back => (end - len..end, start..end - len),
            };
            (len > 0).then(|| pack(rest))
        };
        self.0.fetch_update(Relaxed, Relaxed, take).ok()?;
        Some(claimed.start as usize..claimed.end as usize)
    }
}

fn pack(units: Range<u32>) -> u64 {
    u64::from(units.start) | u64::from(units.end) << 32
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::{Barrier, Mutex};
    use std::thread;

    use super::*;
    use crate::CurrentPool;

    fn pool(threads: usize) -> rayon::ThreadPool {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
        builder.build().unwrap()
    }

    fn thread_index() -> usize {
        rayon::current_thread_index().unwrap()
    }

    #[test]
    fn every_unit_is_done_once() {
        for threads in [1, 2, 3, 8, 9, 192, 300, 1100] {
            for units in [
                0,
                1,
                threads,
                3 * threads + 1,
                16 * threads,
                37 * threads + 5,
            ] {
                let done = Vec::from_iter((0..units).map(|_| AtomicUsize::new(0)));
                divide(&CurrentPool, threads, units, |range| {
                    for count in &done[range] {
                        count.fetch_add(1, Relaxed);
                    }
                });
                let is_once = done.into_iter().all(|count| count.into_inner() == 1);
                assert!(is_once, "{units} units on {threads} threads");
            }
        }
    }

    #[test]
    fn at_one_pace_each_thread_of_a_pool_does_its_own_share_in_every_call() {
        let (pool, in_step) = (pool(5), Barrier::new(5));
        for each in [1, 20].repeat(10) {
            let strays = Mutex::new(Vec::new());
            divide(&pool, 5, 5 * each, |units| {
                in_step.wait();
                let foreign = units.filter(|unit| unit / each != thread_index());
                strays.lock().unwrap().extend(foreign);
            });
            assert_eq!(strays.into_inner().unwrap(), [], "of {each} each");
        }
    }

    #[test]
    fn others_take_all_but_one_claim_from_a_thread_that_stalls() {
        const UNITS: usize = 400;
        let (by_others, by_stalled) = (AtomicUsize::new(0), AtomicUsize::new(0));
        divide(&pool(4), 4, UNITS, |units| {
            if thread_index() != 2 {
                by_others.fetch_add(units.len(), Relaxed);
                return;
            }
            let held = by_stalled.fetch_add(units.len(), Relaxed) + units.len();
            let start = std::time::Instant::now();
            while by_others.load(Relaxed) + held < UNITS {
                assert!(start.elapsed().as_secs() < 60, "nobody took over");
                thread::yield_now();
            }
        });
        assert!(by_stalled.into_inner() <= LARGEST_CLAIM as usize);
    }
}
