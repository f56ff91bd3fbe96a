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
    /// Present while the helpers spin.
    mailbox: Option<Arc<Mailbox>>,
}

impl Team {
    /// Either the caller alone, or as many threads as the current pool has.
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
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
        assert_eq!(self.threads, rayon::current_num_threads());
        let leader = rayon::current_thread_index().expect("the limit is timed inside a pool");
        let mailbox = Arc::new(Mailbox {
            order: CachePadded::default(),
            done: (1..self.threads).map(|_| CachePadded::default()).collect(),
        });
        self.mailbox = Some(mailbox.clone());
        rayon::spawn_broadcast(move |worker| {
            match (worker.index() + worker.num_threads() - leader) % worker.num_threads() {
                0 => {}
                part => mailbox.serve(part),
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
