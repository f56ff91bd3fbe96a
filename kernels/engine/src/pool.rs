//! Pinned rayon pools, to run a plan the way that the Rust library's users do.

use std::sync::{Arc, Mutex, PoisonError};

use layoutbench_kernels::Workers;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::team::pin;

pub(crate) struct Pool {
    rayon: ThreadPool,
    cpus: Option<Vec<u32>>,
}

impl Pool {
    /// `None` if a thread cannot be started on its CPU. The last pool is kept for further plans.
    pub(crate) fn shared(threads: usize, cpus: Option<&[u32]>) -> Option<Arc<Self>> {
        static LAST: Mutex<Option<Arc<Pool>>> = Mutex::new(None);
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        let serves = |pool: &Arc<Self>| {
            pool.rayon.current_num_threads() == threads && pool.cpus.as_deref() == cpus
        };
        if !last.as_ref().is_some_and(serves) {
            let rayon = ThreadPoolBuilder::new().num_threads(threads).build().ok()?;
            let pinned =
                rayon.broadcast(|thread| cpus.is_none_or(|cpus| pin(cpus[thread.index()])));
            let cpus = cpus.map(Vec::from);
            *last = (!pinned.contains(&false)).then(|| Arc::new(Self { rayon, cpus }));
        }
        last.clone()
    }
}

// SAFETY: a rayon pool keeps the promise itself.
unsafe impl Workers for Pool {
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        self.rayon.run(parts, job);
    }
}
