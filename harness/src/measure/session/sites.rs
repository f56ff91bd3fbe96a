//! Turns a condition into pools and bound memory, and runs work there.

use std::sync::Arc;

use super::Condition;
use crate::cases::Case;
use crate::machine::placement::{Pool, Pools, Topology};
use crate::measure::stage::{Failure, Setting, Stage, Workspace};
use crate::measure::timing::{Lockstep, Monotonic};
use crate::record::{Node, Row, Timing};

/// The pools and the memory, both kept from one measurement to the next.
#[derive(Default)]
pub(super) struct Sites {
    pub pools: Pools,
    pub buffers_roam: bool,
    /// One of each for each part of the current placement.
    current: Vec<Arc<Pool>>,
    workspaces: Vec<Workspace>,
}

impl Sites {
    /// Finds a pool for each part of the placement and makes room for its buffers, or says why not.
    pub fn prepare(&mut self, case: &Case, condition: &Condition) -> Result<(), String> {
        if let Some(reason) = case.skip_reason() {
            return Err(reason.into());
        }
        let topology = Topology::get();
        let (mut pools, mut bindings) = (Vec::new(), Vec::new());
        for part in condition.placement.parts(topology) {
            let pool = self.pools.on(part.cpus(condition.threads, topology)?)?;
            if let Some(refusal) = pool.refusal.clone().filter(|_| part.cpu.is_some()) {
                return Err(refusal);
            }
            pools.push(pool);
            bindings.push(part.bindings(topology)?);
        }
        self.workspaces.resize_with(pools.len(), Workspace::default);
        self.current = pools;
        Workspace::provide(
            &mut self.workspaces,
            &bindings,
            case,
            condition.pages,
            self.buffers_roam,
        )
    }

    pub fn current(&self) -> &[Arc<Pool>] {
        &self.current
    }

    /// Runs `work` on a placement of one part.
    pub fn alone<T: Send>(
        &mut self,
        setting: Setting,
        work: impl FnOnce(&mut Stage) -> T + Send,
    ) -> Result<T, Failure> {
        let (pool, workspace) = (&self.current[0], &mut self.workspaces[0]);
        pool.lead(|| Ok(work(&mut Stage::new(setting, workspace, &Monotonic)?)))
    }

    /// Runs `work` on every part at once, turn for turn, and joins the parts' rows.
    pub fn together(
        &mut self,
        settings: Vec<Setting>,
        work: impl Fn(&mut Stage) -> Vec<Row> + Sync,
    ) -> Result<Vec<Row>, Failure> {
        let (clock, work) = (Lockstep::new(settings.len()), &work);
        let parts = self.current.iter().zip(settings).zip(&mut self.workspaces);
        let works = parts.map(|((pool, setting), workspace)| {
            let member = clock.member();
            let work = move || Ok(work(&mut Stage::new(setting, workspace, &member)?));
            (&**pool, work)
        });
        let parts: Result<Vec<_>, Failure> = Pool::lead_all(works.collect()).into_iter().collect();
        let parts = parts?;
        let joined = (0..parts[0].len()).map(|engine| {
            join(
                Vec::from_iter(parts.iter().map(|rows| &rows[engine])),
                clock.is_broken(),
            )
        });
        Ok(joined.collect())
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
        let Failure { status, note } = Failure::skipped("another engine failed on some nodes only");
        return Row::untimed(row.key, row.bytes, status, note);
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
