//! The choices that hold for a whole job: its threads, and whether it runs out of main memory.

use crate::machine::{LINE, Machine};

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
        // last-level cache. It may do so earlier, but a reader of the output then loses more than
        // the move gains.
        let streams_early = !read_next && bytes / threads > machine.streams_from_bytes;
        Self {
            machine,
            bytes,
            threads,
            in_memory: bytes > machine.caches.bytes_for(threads) / 5 * 4 || streams_early,
            read_next,
        }
    }

    /// What the last-level caches of the job's threads hold between them.
    pub fn cache_bytes(&self) -> usize {
        self.machine.caches.bytes_for(self.threads)
    }

    /// Whether the job stays in the last-level cache if it does not stream. Ordinary stores then
    /// beat any detour that streaming would take, and need no help from prefetching.
    pub fn is_mostly_cached(&self) -> bool {
        let sixteenths = if self.machine.has_near_cache { 9 } else { 4 };
        !self.in_memory || self.bytes <= self.cache_bytes() / 16 * sixteenths
    }

    /// Whether to stream runs of this length. Shorter ones are mostly partial lines.
    pub fn streams_runs_of(&self, bytes: usize) -> bool {
        self.in_memory && bytes >= 4 * LINE
    }

    /// What a cost is multiplied by, since out of cache an ordinary store first reads its line.
    pub fn store_penalty(&self, stream: bool) -> f32 {
        if self.in_memory && !stream { 1.3 } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_streams_past_the_last_cache_or_earlier_unless_it_is_read_next() {
        for (from_mib, mib, threads, read_next, streams) in [
            (99, 30, 1, false, false),
            (99, 33, 1, false, true),
            (3, 3, 1, false, false),
            (3, 4, 1, false, true),
            (3, 4, 1, true, false),
            (3, 4, 2, false, false),
            (3, 33, 64, false, true),
            (3, 99, 1, true, true),
        ] {
            let machine = Machine {
                caches: crate::Caches::shared(40 << 20),
                streams_from_bytes: from_mib << 20,
                ..Machine::detect()
            };
            let target = Target::new(machine, mib << 20, read_next, || threads);
            assert_eq!(target.in_memory, streams, "{target:?} at {mib} MiB");
        }
    }
}
