//! An engine's plan as a contender. Every call into an engine is made here, so that a crash can
//! be laid at its door.

use std::time::Instant;

use crate::cases::Case;
use crate::engines::{Engine, Planned, Setup};
use crate::machine::evidence::Workers;
use crate::measure::supervisor::Inside;
use crate::measure::timing::{Contender, Failure};
use crate::record::{Counters, median};

/// One planning mostly times cache misses on the planner's own code, so the median of several counts.
const PLANNINGS: usize = 5;

/// A planning that takes this long is not repeated.
const SLOW_PLANNING_NS: f64 = 1e7;

pub(crate) struct EnginePlan<'a> {
    pub(super) engine: &'a dyn Engine,
    /// The engine's place among the session's.
    pub(super) index: usize,
    pub(super) isa: String,
    pub(super) plan_ns: f64,
    pub(super) workers: Workers,
    pub(super) counters: Counters,
    /// Absent only while being dropped.
    planned: Option<Box<dyn Planned>>,
    src_len: usize,
    dst_len: usize,
    turn: Option<Inside>,
}

impl<'a> EnginePlan<'a> {
    pub(super) fn new(
        engine: &'a dyn Engine,
        index: usize,
        case: &Case,
        setup: &Setup,
    ) -> Result<Self, Failure> {
        let (mut planned, first_ns) = plan(engine, index, case, setup)?;
        let mut times = vec![first_ns];
        while times.len() < PLANNINGS && first_ns < SLOW_PLANNING_NS {
            let (again, ns) = plan(engine, index, case, setup)?;
            times.push(ns);
            let _inside = Inside::engine(index);
            planned = again;
        }
        let plan_ns = median(&times).unwrap_or(first_ns);
        let _inside = Inside::engine(index);
        Ok(Self {
            engine,
            index,
            isa: planned.isa(),
            plan_ns,
            workers: Workers::default(),
            counters: Counters::default(),
            planned: Some(planned),
            src_len: case.src_len(),
            dst_len: case.dst.byte_size(),
            turn: None,
        })
    }

    /// The new plan is made while the old one lives, so that it lands elsewhere in memory.
    pub(super) fn replan(&mut self, case: &Case, setup: &Setup) -> Result<(), Failure> {
        let (planned, _) = plan(self.engine, self.index, case, setup)?;
        let _inside = Inside::engine(self.index);
        self.planned = Some(planned);
        Ok(())
    }
}

fn plan(
    engine: &dyn Engine,
    index: usize,
    case: &Case,
    setup: &Setup,
) -> Result<(Box<dyn Planned>, f64), Failure> {
    let _inside = Inside::engine(index);
    let planned = engine.prepare(setup).and_then(|()| {
        let start = Instant::now();
        let planned = engine.plan(case, setup)?;
        Ok((planned, start.elapsed().as_nanos() as f64))
    });
    engine.park();
    planned.map_err(Failure::skipped)
}

impl Contender for EnginePlan<'_> {
    fn wake(&mut self) {
        self.turn = Some(Inside::engine(self.index));
        self.engine.wake();
    }

    fn repeat(&mut self, calls: u64, src: &[u8], dst: &mut [u8]) -> Result<(), Failure> {
        let (src, dst) = (&src[..self.src_len], &mut dst[..self.dst_len]);
        let planned = self.planned.as_mut().expect("not yet dropped");
        (0..calls)
            .try_for_each(|_| planned.run(src, dst))
            .map_err(Failure::wrong)
    }

    fn park(&mut self) {
        self.engine.park();
        self.turn = None;
    }
}

impl Drop for EnginePlan<'_> {
    fn drop(&mut self) {
        // While another engine's panic unwinds, the blame stays with that one.
        let _inside = (!std::thread::panicking()).then(|| Inside::engine(self.index));
        self.planned = None;
    }
}
