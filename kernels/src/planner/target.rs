//! The choices that hold for a whole job: its threads, and whether it runs out of main memory.

use crate::machine::{Core, LINE, Machine};

/// Bytes read and written that are worth a thread: with less, handing them over takes as long
/// as `copy f32 1x16x32x32 abcd` does.
const BYTES_PER_THREAD: usize = 128 << 10;

/// A machine as one job uses it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// Its instructions are known to be available.
    pub machine: Machine,
    /// What the job reads and writes in all.
    pub bytes: usize,
    pub threads: usize,
    /// The job runs out of main memory: sources are prefetched and stores bypass the caches.
    pub in_memory: bool,
    pub read_next: bool,
}

impl Target {
    /// For a job that reads and writes `bytes` in all. `limit` is asked for the most threads only
    /// when the answer matters.
    pub fn new(machine: Machine, bytes: usize, read_next: bool, limit: impl Fn() -> usize) -> Self {
        let threads = match bytes / BYTES_PER_THREAD {
            0 | 1 => 1,
            useful => limit().clamp(1, useful),
        };
        // In a sweep of copies, streaming overtakes ordinary stores at about four fifths of the
        // last-level cache. On Zen 4, the survey's reorders put that at two fifths for one thread,
        // which alone can stream as fast as several; on a mesh, the suite `reference` at about one
        // and a half times each thread's second level. But a reader of the output then loses more
        // than the move gains.
        let streams_early = machine.core() == Core::Zen4 && threads == 1 && !read_next;
        let cached = machine.cache_bytes / 5 * if streams_early { 2 } else { 4 };
        let exceeds_own = |own: usize| !read_next && bytes / threads > own / 2 * 3;
        Self {
            machine,
            bytes,
            threads,
            in_memory: bytes > cached || machine.before_mesh_bytes.is_some_and(exceeds_own),
            read_next,
        }
    }

    /// Whether to stream runs of this length. Shorter ones are mostly partial lines.
    pub fn streams_runs_of(&self, bytes: usize) -> bool {
        self.in_memory && bytes >= 4 * LINE
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isa;

    #[test]
    fn zen4_streams_early_on_one_thread_unless_the_output_is_read_next() {
        let machine = Machine {
            isa: Isa::Avx2,
            has_vbmi: true,
            is_intel: false,
            cache_bytes: 32 << 20,
            before_mesh_bytes: None,
        };
        let streams =
            |mib: usize, read_next| Target::new(machine, mib << 20, read_next, || 1).in_memory;
        assert!(!streams(12, false) && streams(13, false) && !streams(13, true));
        let on_two = |mib: usize| Target::new(machine, mib << 20, false, || 2).in_memory;
        assert!(!on_two(25) && on_two(26));
        let zen3 = Machine {
            has_vbmi: false,
            ..machine
        };
        assert!(!Target::new(zen3, 25 << 20, false, || 1).in_memory);
    }

    #[test]
    fn a_mesh_streams_what_exceeds_the_cores_own_caches_unless_it_is_read_next() {
        for (own, mib, threads, read_next, streams) in [
            (None, 30, 1, false, false),
            (None, 33, 1, false, true),
            (Some(2 << 20), 3, 1, false, false),
            (Some(2 << 20), 4, 1, false, true),
            (Some(2 << 20), 4, 1, true, false),
            (Some(2 << 20), 4, 2, false, false),
            (Some(2 << 20), 33, 64, false, true),
            (Some(2 << 20), 99, 1, true, true),
        ] {
            let machine = Machine {
                cache_bytes: 40 << 20,
                before_mesh_bytes: own,
                is_intel: true,
                ..Machine::detect()
            };
            let target = Target::new(machine, mib << 20, read_next, || threads);
            assert_eq!(target.in_memory, streams, "{target:?} at {mib} MiB");
        }
    }
}
