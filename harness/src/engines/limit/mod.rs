//! The limit: the fastest plain loop that reads and writes as many lines as a case must.
//!
//! It shares no code with the kernels, so no change to them can move it.

mod job;
mod loops;
mod reader;
mod team;

use std::sync::Arc;

pub(crate) use job::{Job, LINE, Lines};
use loops::{Method, Stores};
pub(crate) use reader::Reader;
use team::Team;

use crate::units;

/// Raise this with any change that can move the limit, so that `compare` warns.
pub(crate) const VERSION: u32 = 2;

/// One way to do a [`Job`].
pub(crate) struct PlainLoop {
    job: Arc<Job>,
    method: Method,
    pub team: Team,
}

impl PlainLoop {
    /// Every loop, on one thread and on the whole current pool.
    pub fn all_for(job: Job) -> Vec<Self> {
        let job = Arc::new(job);
        let mut thread_counts = vec![1, rayon::current_num_threads()];
        thread_counts.dedup();
        let mut loops = Vec::new();
        for threads in thread_counts {
            loops.extend(Method::all_for(&job).into_iter().map(|method| Self {
                job: job.clone(),
                method,
                team: Team::new(threads),
            }));
        }
        loops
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
            Stores::Word => "a word in each line",
            Stores::Streaming => "streaming stores",
        };
        format!("{name}, {}", units::count(self.team.threads(), "thread"))
    }
}
