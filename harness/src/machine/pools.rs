//! One rayon pool for each set of CPUs, a worker pinned to each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{hwloc, system};

pub(crate) struct Pool {
    threads: rayon::ThreadPool,
    /// One for each worker, in their order.
    pub cpus: Vec<usize>,
    /// Why the workers are not pinned.
    pub refusal: Option<String>,
    /// What the kernel calls the workers.
    thread_ids: Vec<u32>,
}

impl Pool {
    fn new(cpus: &[usize]) -> Result<Self, String> {
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(cpus.len())
            .thread_name(|index| format!("worker-{index}"))
            // Engines run on these threads, and may count on the stack of a main thread.
            .stack_size(8 << 20)
            .build()
            .map_err(|error| format!("cannot start {} threads: {error}", cpus.len()))?;
        let pinned = threads.broadcast(|worker| pin(cpus[worker.index()]));
        Ok(Self {
            cpus: cpus.to_vec(),
            refusal: pinned.into_iter().find_map(Result::err),
            thread_ids: threads.broadcast(|_| system::thread_id()),
            threads,
        })
    }

    /// Runs `work` on the first worker. Entering a pool takes tens of microseconds, so all timing
    /// is done from inside.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        Self::run_on_all(vec![(self, work)]).remove(0)
    }

    /// As [`Self::run`] for several pools at once. The results are in their order.
    pub fn run_on_all<T: Send>(mut works: Vec<(&Self, impl FnOnce() -> T + Send)>) -> Vec<T> {
        let Some((pool, work)) = works.pop() else {
            return Vec::new();
        };
        let (work, result) = (Mutex::new(Some(work)), Mutex::new(None));
        let mut results = pool.threads.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, worker| {
                if worker.index() == 0 {
                    let work = work.lock().expect("no holder panics").take();
                    let done = work.map(|work| work());
                    *result.lock().expect("no holder panics") = done;
                }
            });
            Self::run_on_all(works)
        });
        results.extend(result.into_inner().expect("no holder panics"));
        results
    }
}

/// Some sandboxes accept the request and ignore it.
fn pin(cpu: usize) -> Result<(), String> {
    hwloc::pin(cpu).map_err(|error| format!("cannot pin a thread to CPU {cpu}: {error}"))?;
    if system::affinity().is_some_and(|allowed| allowed != [cpu]) {
        return Err(format!(
            "a thread pinned to CPU {cpu} may still run on others"
        ));
    }
    match system::current_cpu() {
        Some(found) if found != cpu => Err(format!("a thread pinned to CPU {cpu} ran on {found}")),
        _ => Ok(()),
    }
}

/// The pools started so far. Those not in use sleep.
#[derive(Default)]
pub(crate) struct Pools(HashMap<Vec<usize>, Arc<Pool>>);

impl Pools {
    pub fn on(&mut self, cpus: Vec<usize>) -> Result<Arc<Pool>, String> {
        if let Some(pool) = self.0.get(&cpus) {
            return Ok(pool.clone());
        }
        let pool = Arc::new(Pool::new(&cpus)?);
        self.0.insert(cpus, pool.clone());
        Ok(pool)
    }

    /// The harness's threads that take no part in work on `pool`, the main and the calling one too.
    pub fn unrelated_threads(&self, pool: &Pool) -> Vec<u32> {
        let others = self.0.values().filter(|other| other.cpus != pool.cpus);
        let workers = others.flat_map(|other| other.thread_ids.iter().copied());
        workers
            .chain([std::process::id(), system::thread_id()])
            .collect()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::machine::Topology;

    #[test]
    fn work_starts_on_the_first_cpu_and_each_worker_keeps_to_its_own() {
        let cpus = Vec::from_iter(Topology::get().cpus.iter().copied().take(4).rev());
        let pool = Pools::default().on(cpus.clone()).unwrap();
        assert_eq!(pool.refusal, None);
        let (first, masks) = pool.run(|| {
            (
                system::current_cpu(),
                rayon::broadcast(|_| system::affinity()),
            )
        });
        assert_eq!(first, Some(cpus[0]));
        assert_eq!(
            masks,
            Vec::from_iter(cpus.iter().map(|&cpu| Some(vec![cpu])))
        );
    }
}
