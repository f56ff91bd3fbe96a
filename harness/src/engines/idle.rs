//! Waiting for idle workers to stop spinning, so that they do not slow the next turn.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Setup;
use crate::machine::system;

/// Longer than any OpenMP runtime spins by default: LLVM's and Intel's take 200 ms.
const SPIN_TIMEOUT: Duration = Duration::from_millis(300);

/// Many times what rayon's idle workers take to fall asleep.
const POOL_TIMEOUT: Duration = Duration::from_millis(2);

/// After this many turns in a row, a fault is the engine's own and not a chance event.
const PERSISTENT: u32 = 3;

thread_local! {
    /// What this timing thread's engines were last given. Each node's thread has its own.
    static GIVEN: RefCell<Option<Setup>> = const { RefCell::new(None) };
}

/// Notes what the calling thread's coming turns are given.
pub(super) fn expect(setup: &Setup) {
    GIVEN.set(Some(setup.clone()));
}

/// Lets the harness's pool fall asleep before a library's threads take its CPUs. A worker caught
/// awake would keep asking for its CPU all through that turn.
pub(super) fn await_pool() {
    GIVEN.with_borrow(|given| {
        if let Some(setup) = given.as_ref().filter(|setup| setup.threads > 1) {
            let start = Instant::now();
            while !busy_among(setup.cpus.as_deref()).is_empty() && start.elapsed() < POOL_TIMEOUT {
                std::thread::yield_now();
            }
        }
    });
}

/// Watches the given CPUs at the end of one engine's turns.
#[derive(Default)]
pub(super) struct Watch {
    /// The calling thread only waits for the workers, so one of them belongs on its CPU.
    caller_waits: bool,
    shared_cpu_turns: AtomicU32,
    spinning_turns: AtomicU32,
}

impl Watch {
    pub(super) fn new(caller_waits: bool) -> Self {
        Self {
            caller_waits,
            ..Self::default()
        }
    }

    /// Returns once no other thread runs on those CPUs, and warns once of workers that misbehave.
    pub(super) fn wait(&self, engine: &str) {
        GIVEN.with_borrow(|given| match given {
            Some(setup) if setup.threads > 1 && self.spinning_turns.load(Relaxed) < PERSISTENT => {
                self.wait_on(setup.cpus.as_deref(), engine);
            }
            _ => {}
        });
    }

    fn wait_on(&self, cpus: Option<&[usize]>, engine: &str) {
        let start = Instant::now();
        let mut busy = busy_among(cpus);
        let shares_cpu = !self.caller_waits && cpus.is_some_and(|cpus| busy.contains(&cpus[0]));
        while !busy.is_empty() && start.elapsed() < SPIN_TIMEOUT {
            std::thread::yield_now();
            busy = busy_among(cpus);
        }
        if is_persistent(&self.shared_cpu_turns, shares_cpu) {
            log::warn!(
                "a worker of {engine} runs on the calling thread's CPU, which slows it: new \
                 threads inherit that one CPU, so pin each to its entry in `cpus`"
            );
        }
        if is_persistent(&self.spinning_turns, !busy.is_empty()) {
            log::warn!(
                "workers keep spinning after the turns of {engine}, and slow the other \
                 contenders: export `layoutbench_park`, or unset OMP_WAIT_POLICY"
            );
        }
    }
}

/// Counts turns in a row with a fault; true once, when they reach [`PERSISTENT`].
fn is_persistent(turns: &AtomicU32, fault: bool) -> bool {
    let count = |so_far| (so_far < PERSISTENT).then_some(if fault { so_far + 1 } else { 0 });
    turns.fetch_update(Relaxed, Relaxed, count) == Ok(PERSISTENT - 1) && fault
}

/// Those of `cpus` that another thread of this process wants. Empty where the system does not tell.
fn busy_among(cpus: Option<&[usize]>) -> Vec<usize> {
    let own = system::thread_id();
    system::threads()
        .into_iter()
        .flatten()
        .filter(|&thread| thread != own)
        .filter_map(system::last_run)
        .filter(|run| run.is_runnable && cpus.is_none_or(|cpus| cpus.contains(&run.cpu)))
        .map(|run| run.cpu)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_faults_in_a_row_are_reported_and_only_once() {
        let turns = AtomicU32::new(0);
        let reported = b"xx.xxxx.xxx".map(|turn| is_persistent(&turns, turn == b'x'));
        assert_eq!(reported.iter().position(|&r| r), Some(5));
        assert_eq!(reported.iter().filter(|&&r| r).count(), 1);
    }
}
