//! The clocks that the timing loop reads.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

pub(crate) trait Clock {
    /// The time since some fixed moment.
    fn now(&self) -> Duration;
}

#[derive(Default)]
pub(crate) struct Monotonic;

impl Clock for Monotonic {
    fn now(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }
}

/// A clock for several threads, whose every reading waits for them all and gives them one time.
///
/// Timing loops that share it take the same decisions and so the same turns, each batch starting
/// together and ending with the slowest.
pub(crate) struct Lockstep {
    threads: usize,
    arrived: AtomicUsize,
    readings: AtomicUsize,
    nanoseconds: AtomicU64,
    has_left: AtomicBool,
    is_broken: AtomicBool,
}

/// One thread's use of a [`Lockstep`]. Once it is dropped, the others no longer wait.
pub(crate) struct Member<'a>(&'a Lockstep);

impl Lockstep {
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
            arrived: 0.into(),
            readings: 0.into(),
            nanoseconds: 0.into(),
            has_left: false.into(),
            is_broken: false.into(),
        }
    }

    pub fn member(&self) -> Member<'_> {
        Member(self)
    }

    /// Whether some thread went on reading after another had left.
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(SeqCst)
    }
}

impl Clock for Member<'_> {
    fn now(&self) -> Duration {
        let clock = self.0;
        let reading = clock.readings.load(SeqCst);
        if !clock.has_left.load(SeqCst) && clock.arrived.fetch_add(1, SeqCst) + 1 == clock.threads {
            clock.arrived.store(0, SeqCst);
            let now = Monotonic.now().as_nanos() as u64;
            clock.nanoseconds.store(now, SeqCst);
            clock.readings.fetch_add(1, SeqCst);
        }
        let is_taken = || clock.readings.load(SeqCst) != reading;
        crate::machine::system::spin_until(|| is_taken() || clock.has_left.load(SeqCst));
        if is_taken() {
            return Duration::from_nanos(clock.nanoseconds.load(SeqCst));
        }
        clock.is_broken.store(true, SeqCst);
        Monotonic.now()
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.0.has_left.store(true, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(counts: [usize; 3]) -> ([Vec<Duration>; 3], bool) {
        let clock = &Lockstep::new(counts.len());
        let readings = std::thread::scope(|scope| {
            let reader = |count| {
                let member = clock.member();
                scope.spawn(move || (0..count).map(|_| member.now()).collect())
            };
            counts.map(reader).map(|thread| thread.join().unwrap())
        });
        (readings, clock.is_broken())
    }

    #[test]
    fn threads_in_lockstep_read_the_same_times() {
        let ([a, b, c], is_broken) = read([20; 3]);
        assert!(a == b && b == c && a.is_sorted() && !is_broken);
    }

    #[test]
    fn a_thread_that_leaves_early_does_not_hang_the_others() {
        let ([a, b, _], is_broken) = read([2, 5, 5]);
        assert!(a == b[..2] && b.is_sorted() && is_broken);
    }
}
