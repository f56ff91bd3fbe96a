//! Which threads work for an engine, where they ran, and how long they were kept waiting.

use std::collections::HashMap;
use std::time::Instant;

use super::system::{self, files};

/// The threads that ran during one of an engine's turns, as they were at its end.
#[derive(Default)]
pub(crate) struct Workers {
    threads: Vec<(u32, State)>,
    since: Option<Instant>,
}

/// What became of the workers since.
pub(crate) struct WorkerActivity {
    pub cpus: Vec<usize>,
    pub migrations: Option<u64>,
    /// The largest share of the time that any of them was ready to run and had no CPU.
    pub waiting: f64,
}

#[derive(Clone, Copy)]
struct State {
    cpu: Option<usize>,
    migrations: Option<u64>,
    waited_ns: u64,
}

impl Workers {
    /// Finds the threads that run during `work`, the caller always among them.
    pub fn during(unrelated: &[u32], work: impl FnOnce()) -> Self {
        let snapshot = || -> HashMap<u32, Option<String>> {
            let threads = system::threads()
                .into_iter()
                .flatten()
                .filter(|id| !unrelated.contains(id));
            threads.map(|id| (id, file(id, "schedstat"))).collect()
        };
        let before = snapshot();
        work();
        let mut after = snapshot();
        // The figures of a thread that has been running all along may not have been updated yet.
        let is_running = |id| system::last_run(id).is_some_and(|run| run.is_runnable);
        after.retain(|&id, now| before.get(&id) != Some(now) || is_running(id));
        Self {
            threads: after.into_keys().map(|id| (id, State::of(id))).collect(),
            since: Some(Instant::now()),
        }
    }

    pub fn activity(&self) -> WorkerActivity {
        let elapsed_ns = self.since.map_or(0, |since| since.elapsed().as_nanos());
        let mut seen = WorkerActivity {
            cpus: Vec::from_iter(system::current_cpu()),
            migrations: None,
            waiting: 0.0,
        };
        for &(id, then) in &self.threads {
            let now = State::of(id);
            seen.cpus.extend([then.cpu, now.cpu].into_iter().flatten());
            if let Some((then, now)) = then.migrations.zip(now.migrations) {
                *seen.migrations.get_or_insert(0) += now.saturating_sub(then);
            }
            let waited_ns = now.waited_ns.saturating_sub(then.waited_ns);
            seen.waiting = seen.waiting.max(waited_ns as f64 / elapsed_ns as f64);
        }
        seen.cpus.sort_unstable();
        seen.cpus.dedup();
        seen
    }
}

impl State {
    fn of(id: u32) -> Self {
        let text = |name| file(id, name).unwrap_or_default();
        let schedstat = text("schedstat");
        let waited = schedstat.split(' ').nth(1);
        Self {
            cpu: system::last_run(id).map(|run| run.cpu),
            migrations: files::field(&text("sched"), "se.nr_migrations"),
            waited_ns: waited.and_then(|text| text.parse().ok()).unwrap_or(0),
        }
    }
}

fn file(id: u32, name: &str) -> Option<String> {
    files::text(format!("/proc/self/task/{id}/{name}"))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::machine::{Pools, Topology};

    #[test]
    fn a_pools_workers_are_seen_on_their_cpus() {
        let cpus = Vec::from_iter(Topology::get().cpus.iter().copied().take(2));
        let pool = Pools::default().on(cpus.clone()).unwrap();
        let seen = pool.run(|| {
            let own = rayon::broadcast(|_| system::thread_id());
            let mut workers = Workers::during(&[], || {
                std::thread::sleep(std::time::Duration::from_millis(20));
                rayon::broadcast(|_| ());
            });
            // Other tests have threads in this process too.
            workers.threads.retain(|(id, _)| own.contains(id));
            workers.activity()
        });
        assert!(seen.cpus.len() == cpus.len() && cpus.iter().all(|cpu| seen.cpus.contains(cpu)));
        assert_eq!(seen.migrations.unwrap_or(0), 0);
    }
}
