//! One case, set up in one place: its buffers filled, on the first worker of a pinned pool.
//!
//! Here engines are planned, verified and timed, and their rows are made.

mod contents;
mod entrant;
mod evict;
mod workspace;

use std::time::Duration;

pub(crate) use workspace::Workspace;

use self::entrant::EnginePlan;
use self::workspace::Tensors;
use crate::cases::Case;
use crate::engines::limit::{self, PlainLoop};
use crate::engines::{Engine, Setup};
use crate::machine::evidence::{self, HardwareCounters, Workers};
use crate::machine::placement::Topology;
pub(crate) use crate::measure::timing::Failure;
use crate::measure::timing::{AnyLane, Budget, Clock, Contender, Lane, Timer};
use crate::record::{Cache, Evidence, Key, Pages, Row};
use crate::units;

/// Below this share of pages in place, a number would carry the wrong label.
const LEAST_PLACED: f64 = 0.99;

/// A planned engine with its samples.
pub(crate) type Entrant<'a> = Lane<EnginePlan<'a>>;

/// What a stage is told by its session.
pub(crate) struct Setting<'a> {
    pub case: &'a Case,
    /// The key of every row, but for the engine and its instruction set.
    pub key: Key,
    pub setup: Setup,
    pub engines: &'a [Box<dyn Engine>],
    /// For each engine, its crash here in an earlier process.
    pub crashes: &'a [Option<Failure>],
    pub counters: Option<&'a HardwareCounters>,
    /// This is stage number `part` of as many as run at once.
    pub part: usize,
    pub parts: usize,
    /// Threads that do not work for any engine here.
    pub bystanders: Vec<u32>,
    /// The CPUs of all parts; empty if pinning was refused.
    pub cpus: Vec<usize>,
}

pub(crate) struct Stage<'a> {
    setting: Setting<'a>,
    timer: Timer<'a, Tensors<'a>>,
    /// Engines have run since the source was last found intact.
    source_is_suspect: bool,
    limit: Vec<Lane<PlainLoop>>,
    /// What the kernel says of the pages, asked once for all rows.
    pages: Option<Result<Evidence, Failure>>,
}

impl<'a> Stage<'a> {
    pub fn new(
        setting: Setting<'a>,
        workspace: &'a mut Workspace,
        clock: &'a dyn Clock,
    ) -> Result<Self, Failure> {
        let (case, cache) = (setting.case, setting.key.cache);
        if cache == Cache::Cold && !evict::IS_POSSIBLE {
            return Err(Failure::skipped("this CPU has no way to flush its caches"));
        }
        let (mut tensors, is_reused) = workspace.open(case);
        if cache == Cache::Fresh {
            let refused = |error| Failure::skipped(format!("cannot unmap pages here: {error}"));
            tensors.discard_destination().map_err(refused)?;
        }
        check_pages(&mut tensors)?;
        let topology = Topology::get();
        let cached = topology.cache_bytes(setting.setup.cpus.as_ref().unwrap_or(&topology.cpus));
        Ok(Self {
            timer: Timer::new(tensors, clock, cache, case.bytes() > 2 * cached),
            setting,
            source_is_suspect: is_reused,
            limit: Vec::new(),
            pages: None,
        })
    }

    /// Plans, verifies and times every engine, in turns with the limit, and verifies them again.
    pub fn contest(&mut self, budget: Budget) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut entrants = Vec::new();
        for index in 0..self.setting.engines.len() {
            match self.enter(index) {
                Ok(mut entrant) => {
                    entrant.failure = self.verify(&mut entrant).err();
                    entrants.push(entrant);
                }
                Err(failure) => rows.push((index, self.untimed(index, failure))),
            }
        }
        let mut fit = Vec::from_iter(
            entrants
                .iter_mut()
                .filter(|entrant| entrant.failure.is_none()),
        );
        if !fit.is_empty() {
            self.audition_limit(budget.turn());
            for entrant in &mut fit {
                self.calibrate(entrant, budget.turn());
            }
            let mut lanes = Vec::from_iter(fit.iter_mut().map(|lane| &mut **lane as &mut AnyLane));
            lanes.extend(self.limit.iter_mut().map(|lane| lane as &mut AnyLane));
            self.timer.race(&mut lanes, budget);
        }
        for entrant in &mut entrants {
            rows.push((entrant.contender.index, self.verified_row(entrant)));
        }
        rows.sort_by_key(|&(index, _)| index);
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// Has the session's engine number `index` plan the case.
    pub fn enter(&mut self, index: usize) -> Result<Entrant<'a>, Failure> {
        let Setting { case, setup, .. } = &self.setting;
        match &self.setting.crashes[index] {
            Some(crash) => Err(crash.clone()),
            None => {
                EnginePlan::new(&*self.setting.engines[index], index, case, setup).map(Lane::new)
            }
        }
    }

    /// Gives the entrant a new plan. Its pace and samples stay.
    pub fn replan(&mut self, entrant: &mut Entrant) -> Result<(), Failure> {
        entrant
            .contender
            .replan(self.setting.case, &self.setting.setup)
    }

    /// Checks one call, on a dirtied destination, against the reference.
    pub fn verify(&mut self, entrant: &mut Entrant) -> Result<(), Failure> {
        if std::mem::take(&mut self.source_is_suspect) {
            self.timer.buffers.repair_source();
        }
        let plan = &mut entrant.contender;
        self.timer.buffers.verify(|src, dst| {
            plan.wake();
            let called = plan.repeat(1, src, dst);
            plan.park();
            called
        })
    }

    /// Moves the buffers to new offsets, so that no lucky placement decides.
    pub fn move_buffers(&mut self, random: &mut fastrand::Rng) {
        self.timer.buffers.shift(random);
    }

    /// Sets the entrant's pace, finds out which threads work for it, and reads the hardware
    /// counters over a turn of their own, where they cannot slow a sample.
    pub fn calibrate(&mut self, entrant: &mut Entrant, turn: Duration) {
        self.source_is_suspect = true;
        entrant.contender.workers = Workers::during(&self.setting.bystanders, || {
            self.timer.calibrate(entrant, turn);
        });
        if let Some(counters) = self.setting.counters {
            let bytes = self.setting.case.bytes() as f64 * entrant.pace.calls as f64;
            // The counters are the whole process's, so one stage switches them for all.
            let leads = self.setting.part == 0;
            let before = counters.read();
            self.timer.observe(entrant, &mut |on| {
                if leads {
                    counters.switch(on);
                }
            });
            entrant.contender.counters = counters.since(before, bytes * self.setting.parts as f64);
        }
    }

    /// Finds the fastest plain loops, which from then on take turns with the entrants.
    pub fn audition_limit(&mut self, turn: Duration) {
        let job = self.timer.buffers.job();
        self.limit = limit::audition(job, &mut self.timer, turn);
    }

    /// Adds `cycles` samples to each entrant that has not failed, in random order within a cycle.
    pub fn take_turns(
        &mut self,
        entrants: &mut [Entrant],
        cycles: usize,
        random: &mut fastrand::Rng,
    ) {
        self.source_is_suspect = true;
        let mut lanes = Vec::from_iter(entrants.iter_mut().map(|lane| lane as &mut AnyLane));
        lanes.extend(self.limit.iter_mut().map(|lane| lane as &mut AnyLane));
        for _ in 0..cycles {
            self.timer.cycle(&mut lanes, random);
        }
    }

    /// Drops the entrant's samples so far, and the limit's with them.
    pub fn forget_samples(&mut self, entrant: &mut Entrant) {
        entrant.usage = None;
        entrant.samples.clear();
        self.limit.iter_mut().for_each(|lane| lane.samples.clear());
    }

    /// The entrant's row after one more check, which catches a plan that works only once.
    pub fn verified_row(&mut self, entrant: &mut Entrant) -> Row {
        let row = self.row(entrant);
        if entrant.failure.is_none() {
            entrant.failure = self.verify(entrant).err();
        }
        if entrant.failure.is_some() {
            self.row(entrant)
        } else {
            row
        }
    }

    /// The entrant's samples with their evidence, or why it has none.
    pub fn row(&mut self, entrant: &Entrant) -> Row {
        let plan = &entrant.contender;
        let mut row = self
            .timed_row(entrant)
            .unwrap_or_else(|failure| self.untimed(plan.index, failure));
        row.key.isa.clone_from(&plan.isa);
        row.plan_ns = row.timing.is_some().then_some(plan.plan_ns);
        row
    }

    fn timed_row(&mut self, entrant: &Entrant) -> Result<Row, Failure> {
        if let Some(failure) = &entrant.failure {
            return Err(failure.clone());
        }
        let timing = entrant
            .timing()
            .ok_or_else(|| Failure::skipped("it was not timed"))?;
        let plan = &entrant.contender;
        let seen = plan.workers.seen();
        let tensors = &mut self.timer.buffers;
        let pages = self.pages.get_or_insert_with(|| {
            Ok(Evidence {
                pages_placed: check_pages(tensors)?,
                huge_share: evidence::huge_share(tensors.allocation().0),
                ..Evidence::default()
            })
        });
        let mut row = Row {
            evidence: Evidence {
                cpus: seen.cpus.clone(),
                page_faults: entrant.usage.map(|usage| usage.page_faults),
                context_switches: entrant.usage.map(|usage| usage.context_switches),
                migrations: seen.migrations,
                per_byte: plan.counters.clone(),
                ..pages.clone()?
            },
            ..Row::measured(
                self.key(plan.index),
                self.setting.case.bytes(),
                timing,
                limit::fastest(&self.limit),
            )
        };
        let got_huge_advice = self.timer.buffers.allocation().1;
        if row.key.pages == Pages::Huge && !got_huge_advice {
            row.note = "on small pages: it has too few huge ones to spread over the nodes".into();
        }
        evidence::judge(&mut row, &seen, &self.setting.cpus, got_huge_advice)?;
        Ok(row)
    }

    fn untimed(&self, index: usize, failure: Failure) -> Row {
        let bytes = self.setting.case.bytes();
        Row::untimed(self.key(index), bytes, failure.status, failure.note)
    }

    fn key(&self, index: usize) -> Key {
        Key {
            engine: self.setting.engines[index].name().into(),
            ..self.setting.key.clone()
        }
    }
}

/// The share of pages that are where they were asked for, if that is nearly all.
fn check_pages(tensors: &mut Tensors) -> Result<Option<f64>, Failure> {
    tensors.touch_destination();
    match tensors.placed().map_err(Failure::skipped)? {
        Some(placed) if placed < LEAST_PLACED => Err(Failure::skipped(format!(
            "only {} of the pages are on the nodes asked for: a node is full, or the system \
             ignores the binding",
            units::percent(placed)
        ))),
        placed => Ok(placed),
    }
}
