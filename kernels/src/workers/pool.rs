//! Runs the parts of a job on rayon, each on the same thread from call to call.
//!
//! Rayon gives a task to whichever thread steals it. So a task is no particular part: the thread
//! that gets one takes the part with its own index in the pool, whose bytes are in its caches.

use std::hint::spin_loop;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Workers;

/// How long a finished thread waits for the others: longer than rayon takes to wake a thread.
const SPIN: Duration = Duration::from_micros(100);

/// Beyond this many parts, each goes to whichever thread steals its task.
const MOST_CHOSEN: usize = 1024;

/// The rayon pool that the caller is in, or else the global one.
pub struct CurrentPool;

// SAFETY: `halve` runs one task for each part and waits for them all, and no part is taken twice.
unsafe impl Workers for CurrentPool {
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        let call = Call::default();
        halve(0..parts, &|task| call.run_task(task, parts, job));
    }
}

// SAFETY: `install` returns when the call inside it does.
unsafe impl Workers for rayon::ThreadPool {
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        self.install(|| CurrentPool.run(parts, job));
    }
}

fn halve(tasks: Range<usize>, run: &(dyn Fn(usize) + Sync)) {
    if tasks.len() < 2 {
        return tasks.for_each(run);
    }
    let middle = tasks.start + tasks.len() / 2;
    rayon::join(
        || halve(tasks.start..middle, run),
        || halve(middle..tasks.end, run),
    );
}

/// What the threads of one call share. A small team's all lies in the first cache line.
#[derive(Default)]
#[repr(C, align(128))]
struct Call {
    /// The threads that are running a part.
    working: AtomicUsize,
    /// The threads beside the caller's that are in a task.
    helping: AtomicUsize,
    /// A bit for each part that a thread has taken.
    taken: [AtomicU32; MOST_CHOSEN / 32],
}

impl Call {
    fn run_task(&self, task: usize, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        let is_caller = task == 0;
        self.working.fetch_add(1, Relaxed);
        if !is_caller {
            self.helping.fetch_add(1, Relaxed);
        }
        job(self.take_part(task, parts));
        self.working.fetch_sub(1, Relaxed);
        // A thread that waits in rayon yields its CPU to any other process, and soon falls asleep.
        // Either costs more than a small tensor does, so the helpers stay until the work is done,
        // and the caller until they have left.
        if is_caller {
            spin_until_zero(&self.helping);
        } else {
            spin_until_zero(&self.working);
            self.helping.fetch_sub(1, Relaxed);
        }
    }

    /// The calling thread's own part, or else the next that is free.
    fn take_part(&self, task: usize, parts: usize) -> usize {
        if parts > MOST_CHOSEN {
            return task;
        }
        // Rayon wakes its first threads first, so those of a small job seldom want the same part.
        let own = rayon::current_thread_index().unwrap_or(0) % parts;
        let takes = |part: &usize| {
            let bit = 1 << (part % 32);
            self.taken[part / 32].fetch_or(bit, Relaxed) & bit == 0
        };
        let part = (own..parts).chain(0..own).find(takes);
        part.expect("there are as many parts as tasks")
    }
}

fn spin_until_zero(count: &AtomicUsize) {
    let mut start = None;
    while count.load(Relaxed) > 0 && start.get_or_insert_with(Instant::now).elapsed() < SPIN {
        spin_loop();
    }
}
