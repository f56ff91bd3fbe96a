//! The limit: the fastest plain loop that reads and writes as many lines as a case must.
//!
//! It shares no code with the kernels, so no change to them can move it.

mod clear;
mod job;
mod loops;
mod reader;
mod team;

use std::sync::Arc;

pub(crate) use job::{Job, LINE, Lines};
use loops::{Method, Stores};
pub(crate) use reader::Reader;
use team::Team;
pub(crate) use team::thread_counts;

use crate::machine::{Topology, system};
use crate::units;

/// Raise this with any change that can move the limit, so that `compare` warns.
pub(crate) const VERSION: u32 = 3;

/// One way to do a [`Job`].
pub(crate) struct PlainLoop {
    job: Arc<Job>,
    method: Method,
    pub team: Team,
}

impl PlainLoop {
    /// Every loop, on one thread, on the whole current pool, and on some counts in between: memory
    /// is often fastest before all threads compete for it.
    pub fn all_for(job: Job) -> Vec<Self> {
        let (job, most, cores) = (Arc::new(job), rayon::current_num_threads(), pool_cores());
        let counts = tried_counts(most, cores).into_iter();
        counts
            .flat_map(|threads| Self::all_on(&job, threads, cores))
            .collect()
    }

    /// Every loop on this many threads of the current pool; `cores` is as for [`Team::new`].
    pub fn all_on(job: &Arc<Job>, threads: usize, cores: usize) -> Vec<Self> {
        let with = |method| Self {
            job: job.clone(),
            method,
            team: Team::new(threads, cores),
        };
        Method::all_for(job).into_iter().map(with).collect()
    }

    /// The team must be awake.
    pub fn run(&mut self, calls: u64, src: &[u8], dst: &mut [u8]) {
        self.method
            .repeat(&self.job, &mut self.team, calls, src, dst);
    }

    /// The lines that it writes from the start of the destination, unless it works in place.
    pub fn moved_lines(&self) -> Option<usize> {
        match *self.job {
            Job::Move { writes, .. } => Some(writes),
            Job::Clear { .. } => None,
        }
    }

    pub fn name(&self) -> String {
        let name = match self.method.stores {
            _ if self.job.only_reads() => "vector loads",
            Stores::Libc => "libc",
            Stores::LibcInPieces => "libc in pieces",
            Stores::Vector => "vector stores",
            Stores::Rewriting => "lines loaded and stored back",
            Stores::RewritingStreamed => "lines loaded and streamed back",
            Stores::Word => "a word in each line",
            Stores::Streaming => "streaming stores",
        };
        format!("{name}, {}", units::count(self.team.threads(), "thread"))
    }
}

/// Every case pays for the trials, so the limit takes wider steps than a sweep of threads does.
fn tried_counts(most: usize, cores: usize) -> Vec<usize> {
    let mut counts = thread_counts(most, cores);
    counts.retain(|&count| count.is_power_of_two() || count == cores || count == most);
    counts
}

/// The physical cores that the current pool runs on.
fn pool_cores() -> usize {
    match rayon::current_num_threads() {
        // Every count is tried anyway, so the workers need not be woken to ask them.
        few @ ..=2 => few,
        _ => {
            let cpus = rayon::broadcast(|_| system::current_cpu()).into_iter();
            Topology::get().cores_among(&Vec::from_iter(cpus.flatten()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_between_one_thread_and_all_are_tried() {
        assert_eq!(tried_counts(1, 1), [1]);
        assert_eq!(tried_counts(3, 3), [1, 2, 3]);
        assert_eq!(tried_counts(56, 28), [1, 2, 4, 8, 16, 28, 32, 56]);
        assert_eq!(thread_counts(20, 10), [1, 2, 3, 4, 6, 8, 10, 12, 16, 20]);
    }
}
