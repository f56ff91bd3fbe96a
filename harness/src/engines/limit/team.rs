//! The current pool's workers, spinning for work during the limit's turn.
//!
//! Waking a rayon worker takes longer than copying a megabyte. A limit that paid for that on every
//! call would be too low, and flatter every engine.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::machine::system::spin_until;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// Keeps what one thread writes out of the cache lines, and line pairs, of the others.
#[derive(Default)]
#[repr(align(128))]
struct CachePadded<T>(T);

struct Mailbox {
    /// How many orders have been given, and the last one: a job, or null to go back to the pool.
    order: CachePadded<(AtomicUsize, AtomicPtr<Job<'static>>)>,
    /// How many orders each helper has carried out.
    done: Vec<CachePadded<AtomicUsize>>,
}

pub(crate) struct Team {
    threads: usize,
    /// How many of the pool's workers the members are chosen from.
    spread_over: usize,
    /// Present while the helpers spin.
    mailbox: Option<Arc<Mailbox>>,
}

impl Team {
    /// The caller, and `threads - 1` others of the current pool. The pool's first `cores` workers
    /// must be those with a physical core to themselves.
    ///
    /// A team that needs only some of those is spread evenly over them, and so over all their
    /// caches and nodes.
    pub fn new(threads: usize, cores: usize) -> Self {
        Self {
            threads,
            spread_over: threads.max(cores),
            mailbox: None,
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn wake(&mut self) {
        if self.threads == 1 || self.mailbox.is_some() {
            return;
        }
        let (threads, spread_over) = (self.threads, self.spread_over);
        assert!(spread_over <= rayon::current_num_threads());
        let leader = rayon::current_thread_index().expect("the limit is timed inside a pool");
        let mailbox = Arc::new(Mailbox {
            order: CachePadded::default(),
            done: (1..self.threads).map(|_| CachePadded::default()).collect(),
        });
        self.mailbox = Some(mailbox.clone());
        rayon::spawn_broadcast(move |worker| {
            let place = (worker.index() + worker.num_threads() - leader) % worker.num_threads();
            if let Some(part) = (1..threads).find(|part| part * spread_over / threads == place) {
                mailbox.serve(part);
            }
        });
        // Takes the leader's own, empty share of the broadcast off its queue.
        rayon::yield_local();
        self.run(&|_| ());
    }

    /// Calls `job` with each part's number, on a thread each. The team must be awake.
    #[inline(always)]
    pub fn run(&mut self, job: &(impl Fn(usize) + Sync)) {
        if self.threads == 1 {
            return job(0);
        }
        let mailbox = self.mailbox.as_ref().expect("the team is awake");
        let shared: Job = job;
        let _finished = mailbox.give(std::ptr::from_ref(&shared).cast_mut().cast());
        job(0);
    }

    pub fn park(&mut self) {
        if let Some(mailbox) = self.mailbox.take() {
            mailbox.give(std::ptr::null_mut());
        }
    }
}

/// The sizes of team that are worth trying on `most` threads with `cores` physical cores between
/// them: 1, 2, 3, 4, 6, 8, 12 and so on, all cores, and all threads.
pub(crate) fn thread_counts(most: usize, cores: usize) -> Vec<usize> {
    let powers = (0..=most.ilog2()).map(|exponent| 1 << exponent);
    let steps = powers.flat_map(|power| [power, power + power / 2]);
    let mut counts = Vec::from_iter(steps.chain([cores, most]));
    counts.retain(|count| (1..=most).contains(count));
    counts.sort_unstable();
    counts.dedup();
    counts
}

impl Drop for Team {
    fn drop(&mut self) {
        self.park();
    }
}

/// Waits, when dropped, until every helper has carried out an order.
struct Finished<'a>(&'a Mailbox, usize);

impl Drop for Finished<'_> {
    fn drop(&mut self) {
        for done in &self.0.done {
            spin_until(|| done.0.load(Acquire) == self.1);
        }
    }
}

impl Mailbox {
    fn give(&self, job: *mut Job<'static>) -> Finished<'_> {
        let (given, last) = &self.order.0;
        let number = given.load(Relaxed) + 1;
        last.store(job, Relaxed);
        given.store(number, Release);
        Finished(self, number)
    }

    fn serve(&self, part: usize) {
        let (given, last) = &self.order.0;
        for number in 1.. {
            spin_until(|| given.load(Acquire) == number);
            // SAFETY: `Team::run` keeps the job alive until this helper reports the order done.
            let job = unsafe { last.load(Relaxed).as_ref() };
            let goes_on = job.map(|job| job(part)).is_some();
            self.done[part - 1].0.store(number, Release);
            if !goes_on {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_small_team_is_spread_over_the_cores_and_leaves_their_siblings_out() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build();
        pool.unwrap().install(|| {
            let leader = rayon::current_thread_index().unwrap();
            for expected in [&[0, 2][..], &[0, 1, 2, 3], &[0, 1, 2, 3, 4, 5]] {
                let places = Mutex::new(vec![usize::MAX; expected.len()]);
                let mut team = Team::new(expected.len(), 4);
                team.wake();
                team.run(&|part| {
                    let index = rayon::current_thread_index().unwrap();
                    places.lock().unwrap()[part] = (index + 8 - leader) % 8;
                });
                assert_eq!(places.into_inner().unwrap(), expected);
            }
        });
    }
}
