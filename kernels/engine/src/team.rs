//! Pinned workers that spin for a moment after each job, and then sleep.
//!
//! The caller posts part `i` in worker `i`'s slot, a cache line that only those two touch, and does
//! part 0 itself. It then takes back any part that has not been started, so a call never waits for
//! a worker to wake up. Sleeping workers are woken in groups, by one system call for each group.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, fence};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use layoutbench_kernels::Workers;

/// Several times what a wake-up costs, so that back-to-back calls find their workers awake.
const SPIN: Duration = Duration::from_micros(300);

/// Spins between two reads of the clock.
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

/// Where a group of workers sleeps.
#[derive(Default)]
struct Group {
    has_sleepers: AtomicBool,
    lock: Mutex<()>,
    woken: Condvar,
}

struct Worker {
    slot: Arc<Slot>,
    cpu: Option<u32>,
}

/// The threads beside the caller's.
pub(crate) struct Team {
    workers: Vec<Worker>,
    /// Worker 1, workers 2 and 3, workers 4 to 7, and so on: a small job leaves most of them asleep.
    groups: Vec<Arc<Group>>,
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
        let team = Arc::new(Self::start(wanted())?);
        teams.push(Arc::clone(&team));
        Some(team)
    }

    fn start(cpus: impl Iterator<Item = Option<u32>>) -> Option<Self> {
        let mut team = Self {
            workers: Vec::new(),
            groups: Vec::new(),
            held: AtomicBool::new(false),
        };
        for (cpu, part) in cpus.zip(1_usize..) {
            if part.is_power_of_two() {
                team.groups.push(Arc::default());
            }
            let group = Arc::clone(team.groups.last()?);
            team.workers.push(Worker::start(part, cpu, group)?);
        }
        Some(team)
    }

    /// Wakes those of the first `workers` that sleep, after their slots have changed.
    fn wake(&self, workers: usize) {
        // Either we see that a worker sleeps, or it sees its slot's new state and stays awake.
        fence(SeqCst);
        let groups = workers.checked_ilog2().map_or(0, |last| last as usize + 1);
        for group in &self.groups[..groups] {
            if group.has_sleepers.load(Relaxed) && group.has_sleepers.swap(false, SeqCst) {
                // A worker that is falling asleep holds the lock until it can be woken.
                drop(group.lock.lock());
                group.woken.notify_all();
            }
        }
    }

    pub(crate) fn park_all() {
        for worker in teams().iter().flat_map(|team| &team.workers) {
            worker.slot.change(IDLE, SLEEPING);
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        for worker in &self.workers {
            worker.slot.state.store(STOPPED, Release);
        }
        self.wake(self.workers.len());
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
        self.wake(helpers.len());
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
    fn start(part: usize, cpu: Option<u32>, group: Arc<Group>) -> Option<Self> {
        let slot = Arc::new(Slot {
            state: AtomicU8::new(IDLE),
            job: UnsafeCell::new(None),
        });
        let (report, pinned) = mpsc::channel();
        let own_slot = Arc::clone(&slot);
        let serve = move || {
            let is_placed = cpu.is_none_or(pin);
            let _ = report.send(is_placed);
            if is_placed {
                own_slot.serve(part, &group);
            }
        };
        let builder = thread::Builder::new().name("layoutbench".into());
        builder.spawn(serve).ok()?;
        pinned.recv().ok()?.then_some(Self { slot, cpu })
    }

    /// # Safety
    /// The slot must not be in use, and `job` must live until it is taken back or waited for.
    unsafe fn post(&self, job: Job) {
        // SAFETY: this function's own condition.
        unsafe { *self.slot.job.get() = Some(std::mem::transmute::<Job, Job<'static>>(job)) };
        self.slot.state.store(POSTED, Release);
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
        let has_finished = || self.state.load(Acquire) != RUNNING;
        // Yielding any sooner would hand a whole time slice to another process on this CPU.
        if !spin_until(has_finished) {
            while !has_finished() {
                // An unpinned worker may be waiting for this very CPU.
                thread::yield_now();
            }
        }
        !self.change(PANICKED, IDLE)
    }

    /// A worker's main loop.
    fn serve(&self, part: usize, group: &Group) {
        loop {
            let state = || self.state.load(Relaxed);
            if !spin_until(|| matches!(state(), POSTED | SLEEPING | STOPPED)) {
                self.change(IDLE, SLEEPING);
            }
            match state() {
                POSTED if self.change(POSTED, RUNNING) => {
                    // SAFETY: while the state is RUNNING the job is alive and nobody writes it.
                    let job = unsafe { *self.job.get() };
                    let finished = job.is_some_and(|job| completes(job, part));
                    self.state
                        .store(if finished { IDLE } else { PANICKED }, Release);
                }
                SLEEPING => self.sleep(group),
                STOPPED => return,
                _ => {}
            }
        }
    }

    fn sleep(&self, group: &Group) {
        let lock = group.lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(group.woken.wait_while(lock, |()| {
            group.has_sleepers.store(true, SeqCst);
            self.state.load(SeqCst) == SLEEPING
        }));
    }
}

/// False if the condition has not come true within [`SPIN`].
fn spin_until(condition: impl Fn() -> bool) -> bool {
    let mut first_check = None;
    loop {
        for _ in 0..SPINS_PER_CHECK {
            if condition() {
                return true;
            }
            std::hint::spin_loop();
        }
        if first_check.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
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
        Team::start((1..threads).map(|_| None)).unwrap()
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
        let team = own_team(9);
        for parts in [2, 3, 9, 4, 5, 8] {
            thread::sleep(SPIN * 20);
            let all_running = Barrier::new(parts);
            let threads = Mutex::new(std::collections::HashSet::new());
            team.run(parts, &|_| {
                all_running.wait();
                threads.lock().unwrap().insert(thread::current().id());
            });
            assert_eq!(threads.into_inner().unwrap().len(), parts);
        }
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
