//! Measures cases on pinned pools and bound memory. It neither forks nor writes a file.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use layoutbench_kernels::Isa;

use super::fixture::{Fixture, FixtureConfig, Workspace};
use super::timing::{Clock, Lockstep, Monotonic};
use super::{Budget, Condition, Failure};
use crate::cases::Case;
use crate::engines::activity::EngineCall;
use crate::engines::{Engine, Planning, Setup};
use crate::machine::{HardwareCounters, Placement, Pool, Pools, Topology};
use crate::record::{Cache, Key, Node, Probes, Row, Timing};

/// The engines, and the pools and memory that are kept from one measurement to the next.
#[derive(Default)]
pub(crate) struct Runner {
    /// Setting it cuts the timing short, as for Ctrl-C in a program that embeds the harness.
    pub stop: Arc<AtomicBool>,
    pub(super) engines: Vec<Arc<dyn Engine>>,
    pub(super) counters: Option<HardwareCounters>,
    /// What crashed in an earlier process, and is not tried again.
    pub(super) crashes: HashMap<Key, Failure>,
    /// By [`Key::as_probed`]. Those that crashed an earlier process are among them.
    pub(super) probes: Mutex<HashMap<Key, Probes>>,
    /// Leaves room for [`Fixture::move_buffers`] to take the buffers to other pages.
    pub(super) has_random_offsets: bool,
    /// An engine that fails the probe of alignment declines misaligned buffers.
    pub(super) spares_aligned_engines: bool,
    /// The system has refused to pin a thread.
    pub(super) is_unpinned: bool,
    pub(super) planning: Planning,
    isa: Option<Isa>,
    pools: Pools,
    /// Those of the last measurement.
    current_pools: Vec<Arc<Pool>>,
    workspaces: Vec<Workspace>,
}

/// One part of a placement, ready to be set up on its pool.
struct Part<'a> {
    config: FixtureConfig<'a>,
    workspace: &'a mut Workspace,
}

impl Part<'_> {
    fn run<T>(self, clock: &dyn Clock, work: impl FnOnce(&mut Fixture) -> T) -> Result<T, Failure> {
        Ok(work(&mut Fixture::new(self.config, self.workspace, clock)?))
    }
}

impl Runner {
    pub fn new(engines: Vec<Box<dyn Engine>>, isa: Option<Isa>) -> Self {
        Self {
            engines: engines.into_iter().map(Arc::from).collect(),
            isa,
            ..Self::default()
        }
    }

    /// A row for each engine, in their order.
    pub fn measure(&mut self, case: &Case, condition: &Condition, budget: Budget) -> Vec<Row> {
        let measure = |fixture: &mut Fixture| fixture.measure_engines(budget);
        let rows = match condition.placement {
            Placement::ALL => self.on_all_nodes(case, condition, measure),
            _ => self.with_fixture(case, condition, measure),
        };
        rows.unwrap_or_else(|failure| {
            let keys = (0..self.engines.len()).map(|engine| self.key(case, condition, engine));
            keys.map(|key| failure.row(key, case.bytes())).collect()
        })
    }

    /// Runs `work` with the case set up under `condition`. An error says why it cannot be.
    pub fn with_fixture<T: Send>(
        &mut self,
        case: &Case,
        condition: &Condition,
        work: impl FnOnce(&mut Fixture) -> T + Send,
    ) -> Result<T, Failure> {
        if condition.placement == Placement::ALL {
            return Err(Failure::skipped(
                "this command cannot run on all nodes at once",
            ));
        }
        let (pool, part) = self.parts(case, condition)?.remove(0);
        pool.run(|| part.run(&Monotonic, work))
    }

    pub(super) fn into_buffers(self) -> impl Send + 'static {
        self.workspaces
    }

    pub(super) fn key(&self, case: &Case, condition: &Condition, engine: usize) -> Key {
        Key {
            engine: self.engines[engine].name().into(),
            ..condition.key(case)
        }
    }

    /// Runs `work` on every part at once, turn for turn, and joins the parts' rows.
    fn on_all_nodes(
        &mut self,
        case: &Case,
        condition: &Condition,
        work: impl Fn(&mut Fixture) -> Vec<Row> + Sync,
    ) -> Result<Vec<Row>, Failure> {
        let parts = self.parts(case, condition)?;
        let (pools, parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let (clock, work) = (Lockstep::new(parts.len()), &work);
        let works = pools.iter().zip(parts).map(|(pool, part)| {
            let member = clock.member();
            (&**pool, move || part.run(&member, work))
        });
        let parts = Result::<Vec<_>, _>::from_iter(Pool::run_on_all(works.collect()))?;
        let rows_of = |engine: usize| parts.iter().map(|rows| &rows[engine]).collect();
        let joined = (0..parts[0].len()).map(|engine| join(rows_of(engine), clock.is_broken()));
        Ok(joined.collect())
    }

    /// Idle workers left behind on other pools would make a time depend on what else is in the run.
    fn change_pools(&mut self, pools: &[Arc<Pool>]) {
        let engines = &self.engines;
        for old in std::mem::replace(&mut self.current_pools, pools.to_vec()) {
            if old.cpus.len() > 1 && !pools.iter().any(|pool| Arc::ptr_eq(pool, &old)) {
                old.run(|| {
                    for (index, engine) in engines.iter().enumerate() {
                        let _call = EngineCall::enter(index);
                        engine.release_workers();
                    }
                });
            }
        }
    }

    /// Finds a pool for each part of the placement and makes room for its buffers, or says why not.
    fn parts<'a>(
        &'a mut self,
        case: &'a Case,
        condition: &Condition,
    ) -> Result<Vec<(Arc<Pool>, Part<'a>)>, Failure> {
        if let Some(reason) = case.skip_reason() {
            return Err(Failure::declined(reason));
        }
        let topology = Topology::get();
        let (mut pools, mut bindings) = (Vec::new(), Vec::new());
        for part in condition.placement.parts(topology) {
            let pool = part
                .cpus(condition.threads, topology)
                .and_then(|cpus| self.pools.on(cpus));
            let pool = pool.map_err(Failure::skipped)?;
            if let Some(refusal) = pool.refusal.clone().filter(|_| part.cpu.is_some()) {
                return Err(Failure::skipped(refusal));
            }
            self.is_unpinned |= pool.refusal.is_some();
            pools.push(pool);
            bindings.push(part.bindings(topology).map_err(Failure::skipped)?);
        }
        self.change_pools(&pools);
        let (workspaces, pages) = (&mut self.workspaces, condition.pages);
        workspaces.resize_with(pools.len(), Workspace::default);
        Workspace::provide(workspaces, &bindings, case, pages, self.has_random_offsets)
            .map_err(Failure::skipped)?;

        let pinned = |pool: &Arc<Pool>| pool.refusal.is_none().then(|| pool.cpus.clone());
        let mut parts = Vec::new();
        for (part, (pool, workspace)) in pools.iter().zip(workspaces).enumerate() {
            let config = FixtureConfig {
                case,
                key: condition.key(case),
                setup: Setup {
                    threads: condition.threads,
                    cpus: pinned(pool),
                    isa: self.isa,
                    read_next: condition.cache == Cache::Consumed,
                    planning: self.planning.clone(),
                },
                engines: &self.engines,
                crashes: &self.crashes,
                probes: &self.probes,
                spares_aligned_engines: self.spares_aligned_engines,
                stop: &self.stop,
                counters: self.counters.as_ref(),
                part,
                parts: pools.len(),
                unrelated_threads: self.pools.unrelated_threads(pool),
                cpus: pools.iter().filter_map(pinned).flatten().collect(),
            };
            parts.push((pool.clone(), Part { config, workspace }));
        }
        Ok(parts)
    }
}

/// All parts read the same times, in each of which every part made a call. So a call costs that
/// time over the number of parts, and the throughput is the whole machine's.
fn join(parts: Vec<&Row>, fell_out_of_step: bool) -> Row {
    let untimed = parts.iter().filter(|row| row.timing.is_none());
    if let Some(&row) = untimed.max_by_key(|row| row.status.is_failure()) {
        return row.clone();
    }
    let mut row = parts[0].clone();
    if fell_out_of_step {
        return Failure::skipped("another engine failed on some nodes only")
            .row(row.key, row.bytes);
    }
    debug_assert_eq!(row.key.cpu_node, Some(Node::All));
    let count = parts.len();
    let limit = row.limit.as_mut().map(|limit| &mut limit.timing);
    for timing in row.timing.iter_mut().chain(limit) {
        let samples = timing
            .samples_ns
            .iter()
            .map(|ns| ns / count as f64)
            .collect();
        *timing =
            Timing::new(samples, timing.calls_per_sample * count as u64).expect("it had samples");
    }
    let mean = |share: fn(&Row) -> Option<f64>| {
        let sum: Option<f64> = parts.iter().map(|row| share(row)).sum();
        Some(sum? / count as f64)
    };
    row.evidence.pages_placed = mean(|row| row.evidence.pages_placed);
    // Each part's pages are on a node of its own.
    let page_nodes = parts.iter().flat_map(|row| &row.evidence.page_nodes);
    row.evidence.page_nodes = page_nodes
        .map(|&(node, share)| (node, share / count as f64))
        .collect();
    row.evidence.huge_share = mean(|row| row.evidence.huge_share);
    row.evidence.cpus = parts
        .iter()
        .flat_map(|row| row.evidence.cpus.clone())
        .collect();
    row.evidence.cpus.sort_unstable();
    row.evidence.cpus.dedup();
    row.flags = parts
        .iter()
        .map(|row| row.flags.clone())
        .max_by_key(Vec::len)
        .unwrap_or_default();
    row
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Status;

    fn part(cpu: usize, placed: f64) -> Row {
        let mut row = crate::record::testing::row("copy u8 100 a", "layoutbench", 20.0, 10.0);
        row.key.cpu_node = Some(Node::All);
        (row.evidence.cpus, row.evidence.pages_placed) = (vec![cpu], Some(placed));
        row
    }

    #[test]
    fn the_throughput_of_all_nodes_adds_up() {
        let (a, b) = (part(4, 1.0), part(0, 0.5));
        let joined = join(vec![&a, &b], false);
        assert_eq!(joined.gbps().unwrap().value, 2.0 * a.gbps().unwrap().value);
        assert_eq!(
            joined.of_limit().unwrap().value,
            a.of_limit().unwrap().value
        );
        assert_eq!(joined.evidence.cpus, [0, 4]);
        assert_eq!(joined.evidence.pages_placed, Some(0.75));
    }

    #[test]
    fn a_failure_on_one_node_voids_all() {
        let good = part(0, 1.0);
        let wrong = Row::untimed(good.key.clone(), 1, Status::Wrong, "");
        assert_eq!(join(vec![&good, &wrong], true).status, Status::Wrong);
        assert_eq!(join(vec![&good, &good], true).status, Status::Skipped);
    }
}
