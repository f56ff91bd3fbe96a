//! Pinned workers that spin for a moment after each job, and then sleep.
//!
//! The caller posts part `i` in worker `i`'s slot, a cache line that only those two touch, and does
//! part 0 itself. It then takes back any part that has not been started, so a call never waits for
//! a worker to wake up.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use layoutbench_kernels::Workers;

/// Several times what a wake-up costs, so that back-to-back calls find their workers awake.
const SPIN: Duration = Duration::from_micros(300);

/// Spins between two reads of the clock, or two yields.
const SPINS_PER_CHECK: u32 = 256;

static TEAMS: Mutex<Vec<Arc<Team>>> = Mutex::new(Vec::new());

type Job<'a> = &'a (dyn Fn(usize) + Sync + 'a);

// The states of a slot. Only the worker leaves RUNNING; only the team's holder enters POSTED.
const IDLE: u8 = 0;
const POSTED: u8 = 1;
const RUNNING: u8 = 2;
const PANICKED: u8 = 3;
const SLEEPING: u8 = 4;
const STOPPED: u8 = 5;

/// Two lines long, because neighbouring lines are prefetched in pairs.
#[repr(align(128))]
struct Slot {
    state: AtomicU8,
    job: UnsafeCell<Option<Job<'static>>>,
}

// SAFETY: `job` is written before the state becomes POSTED and read only while it is RUNNING.
unsafe impl Sync for Slot {}

struct Worker {
    slot: Arc<Slot>,
    thread: Thread,
    cpu: Option<u32>,
}

/// The threads beside the caller's.
pub(crate) struct Team {
    workers: Vec<Worker>,
    /// A plan is running on the workers.
    held: AtomicBool,
}

impl Team {
    /// A team for `threads` threads in all; `None` if a worker cannot be started on its CPU.
    pub(crate) fn shared(threads: usize, cpus: Option<&[u32]>) -> Option<Arc<Self>> {
        let wanted = || (1..threads).map(|index| cpus.map(|cpus| cpus[index]));
        let mut teams = teams();
        let serves = |team: &&Arc<Self>| {
            let cpus = team.workers.iter().map(|worker| worker.cpu);
            cpus.take(threads - 1).eq(wanted())
        };
        if let Some(team) = teams.iter().find(serves) {
            return Some(Arc::clone(team));
        }
        // Teams wait for further plans until another is needed, and so never pile up.
        teams.retain(|team| Arc::strong_count(team) > 1);
        let workers = wanted()
            .zip(1..)
            .map(|(cpu, part)| Worker::start(part, cpu));
        let team = Arc::new(Self {
            workers: workers.collect::<Option<_>>()?,
            held: AtomicBool::new(false),
        });
        teams.push(Arc::clone(&team));
        Some(team)
    }

    pub(crate) fn park_all() {
        for worker in teams().iter().flat_map(|team| &team.workers) {
            worker.slot.change(IDLE, SLEEPING);
        }
    }
}

fn teams() -> MutexGuard<'static, Vec<Arc<Team>>> {
    TEAMS.lock().unwrap_or_else(PoisonError::into_inner)
}

// SAFETY: each part is run once, by the worker that claims it or else by the caller, and `run`
// neither returns nor unwinds before every worker has finished.
unsafe impl Workers for Team {
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        // If another plan holds the workers their CPUs are taken, and waiting would gain nothing.
        if parts <= 1 || parts - 1 > self.workers.len() || self.held.swap(true, Acquire) {
            return (0..parts).for_each(job);
        }
        let helpers = &self.workers[..parts - 1];
        for worker in helpers {
            // SAFETY: we hold the team, so no slot is in use, and we wait for each one below.
            unsafe { worker.post(job) };
        }
        let mut finished = completes(job, 0);
        for (worker, part) in helpers.iter().zip(1..) {
            if worker.slot.change(POSTED, IDLE) {
                finished &= completes(job, part);
            }
        }
        for worker in helpers {
            finished &= worker.slot.wait();
        }
        self.held.store(false, Release);
        if !finished {
            resume_unwind(Box::new("a part of the job panicked"));
        }
    }
}

fn completes(job: Job, part: usize) -> bool {
    catch_unwind(AssertUnwindSafe(|| job(part))).is_ok()
}

impl Worker {
    fn start(part: usize, cpu: Option<u32>) -> Option<Self> {
        let slot = Arc::new(Slot {
            state: AtomicU8::new(IDLE),
            job: UnsafeCell::new(None),
        });
        let (report, pinned) = mpsc::channel();
        let own_slot = Arc::clone(&slot);
        let serve = move || {
            let _ = report.send(cpu.is_none_or(pin));
            own_slot.serve(part);
        };
        let handle = thread::Builder::new()
            .name("layoutbench".into())
            .spawn(serve)
            .ok()?;
        let worker = Self {
            slot,
            thread: handle.thread().clone(),
            cpu,
        };
        pinned.recv().ok()?.then_some(worker)
    }

    /// # Safety
    /// The slot must not be in use, and `job` must live until it is taken back or waited for.
    unsafe fn post(&self, job: Job) {
        // SAFETY: this function's own condition.
        unsafe { *self.slot.job.get() = Some(std::mem::transmute::<Job, Job<'static>>(job)) };
        self.slot.state.store(POSTED, Release);
        self.thread.unpark();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.slot.state.store(STOPPED, Release);
        self.thread.unpark();
    }
}

impl Slot {
    /// Looks first, so that a change that cannot succeed does not take the line from the other side.
    fn change(&self, from: u8, to: u8) -> bool {
        self.state.load(Relaxed) == from
            && self
                .state
                .compare_exchange(from, to, Acquire, Relaxed)
                .is_ok()
    }

    /// Waits for the worker to finish; false if its part panicked.
    fn wait(&self) -> bool {
        loop {
            for _ in 0..SPINS_PER_CHECK {
                match self.state.load(Acquire) {
                    RUNNING => std::hint::spin_loop(),
                    state => return state != PANICKED,
                }
            }
            // An unpinned worker may be waiting for this very CPU.
            thread::yield_now();
        }
    }

    /// A worker's main loop.
    fn serve(&self, part: usize) {
        loop {
            match self.poll() {
                STOPPED => return,
                RUNNING => {
                    // SAFETY: while the state is RUNNING the job is alive and nobody writes it.
                    let job = unsafe { *self.job.get() };
                    let finished = job.is_some_and(|job| completes(job, part));
                    self.state
                        .store(if finished { IDLE } else { PANICKED }, Release);
                }
                _ => thread::park(),
            }
        }
    }

    /// Spins until a part is claimed, the worker is stopped, or it is time to sleep.
    fn poll(&self) -> u8 {
        let mut first_check = None;
        loop {
            for _ in 0..SPINS_PER_CHECK {
                match self.state.load(Relaxed) {
                    POSTED if self.change(POSTED, RUNNING) => return RUNNING,
                    state @ (SLEEPING | STOPPED) => return state,
                    _ => std::hint::spin_loop(),
                }
            }
            if first_check.get_or_insert_with(Instant::now).elapsed() > SPIN {
                return SLEEPING;
            }
        }
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn pin(cpu: u32) -> bool {
    /// Beyond the largest machine that Linux can be configured for.
    const MAX_CPUS: u32 = 1 << 16;
    if cpu >= MAX_CPUS {
        return false;
    }
    let mut mask = vec![0_usize; (cpu / usize::BITS + 1) as usize];
    mask[(cpu / usize::BITS) as usize] = 1 << (cpu % usize::BITS);
    // SAFETY: the mask is as long as we say.
    unsafe { libc::sched_setaffinity(0, size_of_val(&*mask), mask.as_ptr().cast()) == 0 }
}

/// Other systems lose the placement, not the threads.
#[cfg(not(target_os = "linux"))]
pub(crate) fn pin(_cpu: u32) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    fn own_team(threads: usize) -> Team {
        Team {
            workers: (1..threads)
                .map(|part| Worker::start(part, None).unwrap())
                .collect(),
            held: AtomicBool::new(false),
        }
    }

    #[test]
    fn every_part_runs_once_whoever_else_uses_the_team() {
        let team = Team::shared(4, None).unwrap();
        let caller = || {
            for call in 0..2000 {
                let parts = call % 6;
                let counts: [AtomicUsize; 5] = Default::default();
                team.run(parts, &|part| _ = counts[part].fetch_add(1, Relaxed));
                let expected: [usize; 5] = std::array::from_fn(|part| (part < parts).into());
                assert_eq!(counts.map(AtomicUsize::into_inner), expected);
                if call % 7 == 0 {
                    Team::park_all();
                }
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(caller)));
    }

    #[test]
    fn sleeping_workers_wake_and_work_at_the_same_time() {
        let team = own_team(3);
        thread::sleep(SPIN * 20);
        let all_running = Barrier::new(3);
        let threads = Mutex::new(std::collections::HashSet::new());
        team.run(3, &|_| {
            all_running.wait();
            threads.lock().unwrap().insert(thread::current().id());
        });
        assert_eq!(threads.into_inner().unwrap().len(), 3);
    }

    #[test]
    fn a_panic_on_either_side_reaches_the_caller_and_spares_the_team() {
        let team = own_team(2);
        let both_running = Barrier::new(2);
        for failing in [0, 1, 2] {
            let job = |part| {
                both_running.wait();
                assert_ne!(part, failing);
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| team.run(2, &job)));
            assert_eq!(outcome.is_ok(), failing == 2);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn workers_are_pinned_or_there_is_no_team() {
        // SAFETY: the call has no conditions.
        let cpu = unsafe { libc::sched_getcpu() } as u32;
        let team = Team::shared(2, Some(&[0, cpu])).unwrap();
        let both_running = Barrier::new(2);
        team.run(2, &|part| {
            both_running.wait();
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            assert!(part == 0 || status.contains(&format!("Cpus_allowed_list:\t{cpu}\n")));
        });
        assert!(Team::shared(2, Some(&[0, 60_000])).is_none());
        assert!(Team::shared(2, Some(&[0, u32::MAX])).is_none());
    }
}
