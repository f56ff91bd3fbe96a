//! One run of a measuring command: what a [`Runner`] measures, kept in a run folder.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Result;
use layoutbench_kernels::{Effort, Isa};

use super::{Budget, Condition, Failure, Fixture, Runner, supervisor};
use crate::cases::Case;
use crate::engines::{BUILT_IN, Engine, Planning, limit};
use crate::machine::{self, HardwareCounters, Host};
use crate::record::{Flag, Invocation, Key, Offsets, Row, Run, RunFolder, Status};
use crate::units;

pub(crate) struct Session {
    folder: RunFolder,
    /// Where in the run each measurement's row is.
    recorded: HashMap<Key, usize>,
    conditions: Vec<Condition>,
    also_misaligned: Vec<Case>,
    runner: Runner,
    working_dir: PathBuf,
}

impl Session {
    /// Starts a run in `out`, in a child process (see [`supervisor`]).
    ///
    /// Read all input first, start no thread before, and pass any error straight up. After an
    /// engine's crash this returns again, in a new process, with the rows so far.
    pub fn start(
        invocation: Invocation,
        out: Option<&Path>,
        conditions: Vec<Condition>,
        isa: Option<Isa>,
        timeout: Duration,
        load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>,
    ) -> Result<Self> {
        let (unfinished, crashed_probes) = supervisor::supervise(timeout)?;
        let mut session = Self::open(unfinished, invocation, out, conditions, isa, load)?;
        session.runner.probes = crashed_probes.into();
        Ok(session)
    }

    /// Starts a run in a process that is not ours to fork. Setting `stop` cuts measurements short.
    pub fn start_in_process(
        invocation: Invocation,
        out: &Path,
        conditions: Vec<Condition>,
        stop: Arc<AtomicBool>,
        load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>,
    ) -> Result<Self> {
        let mut session = Self::open(None, invocation, Some(out), conditions, None, load)?;
        session.runner.stop = stop;
        Ok(session)
    }

    fn open(
        unfinished: Option<PathBuf>,
        mut invocation: Invocation,
        out: Option<&Path>,
        conditions: Vec<Condition>,
        isa: Option<Isa>,
        load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>,
    ) -> Result<Self> {
        // Before any engine starts a thread, which would not be counted.
        let counters = HardwareCounters::open();
        // An engine may change it, even as it loads.
        let working_dir = std::env::current_dir().unwrap_or_default();
        let mut runner = Runner::new(load()?, isa);
        let threads = BTreeSet::from_iter(conditions.iter().map(Condition::all_threads));
        let folder = match unfinished {
            Some(path) => {
                let mut folder = RunFolder::reopen(&path)?;
                // Rounds that a crash cut short are measured again.
                let is_unfinished = |flag: &Flag| matches!(flag, Flag::Unfinished { .. });
                (folder.run_mut().rows).retain(|row| !row.flags.iter().any(is_unfinished));
                folder.save()?;
                folder
            }
            None => {
                let engines = || runner.engines.iter();
                invocation.limit_version = limit::VERSION;
                invocation.engines = engines().map(|engine| engine.name().into()).collect();
                invocation.threads = threads.iter().copied().collect();
                let mut run = Run::new(Host::detect(), invocation);
                run.notes
                    .extend(engines().filter_map(|engine| engine.describe()));
                RunFolder::create_from(&working_dir, out, run)?
            }
        };
        supervisor::announce(&folder.absolute_path(), None);
        let mut recorded = HashMap::new();
        for (index, row) in folder.run().rows.iter().enumerate() {
            recorded.insert(row.key.without_isa(), index);
            if row.status == Status::Crashed {
                runner
                    .crashes
                    .insert(row.key.without_isa(), Failure::new(row.status, &row.note));
            }
        }
        let mut session = Self {
            folder,
            recorded,
            conditions,
            also_misaligned: Vec::new(),
            runner,
            working_dir,
        };
        match counters {
            Ok(counters) => session.runner.counters = Some(counters),
            // Most virtual machines have none, and no result depends on them, so it is not printed.
            Err(absence) if !session.run().notes.contains(&absence) => {
                session.run_mut().notes.push(absence)
            }
            Err(_) => {}
        }
        session.warn_of_the_machine(threads.last().copied().unwrap_or(1));
        Ok(session)
    }

    fn warn_of_the_machine(&mut self, threads: usize) {
        if cfg!(debug_assertions) {
            self.warn("this is a debug build, and its times say little: build with --release");
        }
        if let Some(quota) = machine::cpu_quota().filter(|&quota| quota < threads as f64) {
            self.warn(format_args!(
                "the cgroup's CPU quota is {} CPUs, too little for {}: they will be throttled. \
                 Raise the quota or lower --threads",
                units::short_number(quota),
                units::count(threads, "thread")
            ));
        }
        if !supervisor::is_supervised() {
            self.note(
                "this process cannot fork safely, so --timeout has no effect, a crash ends the run, \
                 and addresses are not probed",
            );
        }
        if let Some(variable) = machine::foreign_topology_variable() {
            self.note(format_args!(
                "{variable} is ignored, since hwloc pins no thread on a described machine: unset \
                 it, or set HWLOC_THISSYSTEM=1 if it describes this one"
            ));
        }
        let host = &self.run().host;
        if host.huge_pages.as_deref() == Some("never") {
            self.note("transparent huge pages are turned off, so all buffers are on small pages");
        }
    }

    /// Has the engines plan this way, and records what a reader must know of it.
    pub fn plan_by(&mut self, planning: Planning) {
        if planning.effort == Effort::Measure {
            self.note("engines that can are asked to choose their plans by timing them");
        }
        if let Some(wisdom) = &planning.wisdom {
            let choices = units::count(wisdom.usable(), "saved choice");
            self.note(format_args!(
                "the engine {BUILT_IN} has {choices} for this CPU; a library takes its own from \
                 LAYOUTBENCH_WISDOM"
            ));
            wisdom.note().into_iter().for_each(|note| self.note(note));
        }
        self.runner.planning = planning;
    }

    /// Leaves room for [`Fixture::move_buffers`] to take the buffers to other pages.
    pub fn randomize_offsets(&mut self) {
        self.runner.has_random_offsets = true;
    }

    /// For a user who named no offset: `cases` are also measured as from `malloc`, and an engine that
    /// needs aligned buffers is given no others.
    pub fn choose_offsets(&mut self, cases: Vec<Case>) {
        (self.also_misaligned, self.runner.spares_aligned_engines) = (cases, true);
    }

    pub fn conditions_of(&self, case: &Case) -> Vec<Condition> {
        let offsets = Offsets::MALLOC;
        let misaligned = self
            .conditions
            .iter()
            .map(|&on| Condition { offsets, ..on });
        let misaligned = misaligned.filter(|_| self.also_misaligned.contains(case));
        self.conditions.iter().copied().chain(misaligned).collect()
    }

    pub fn engine(&self, index: usize) -> &dyn Engine {
        &*self.runner.engines[index]
    }

    pub fn conditions(&self) -> Vec<Condition> {
        self.conditions.clone()
    }

    /// The run's folder, whatever the working directory is by now.
    pub fn path(&self) -> PathBuf {
        self.folder.absolute_path()
    }

    pub fn run(&self) -> &Run {
        self.folder.run()
    }

    pub fn run_mut(&mut self) -> &mut Run {
        self.folder.run_mut()
    }

    /// Writes changes made through [`Self::run_mut`] to disk, where they survive a crash.
    pub fn save(&mut self) -> Result<()> {
        self.folder.save()
    }

    /// Says something on stderr and in the record, once.
    pub fn note(&mut self, text: impl Display) {
        self.remark("note", text.to_string(), |run| &mut run.notes);
    }

    /// As [`Self::note`], for what the report must show on its first screen.
    pub fn warn(&mut self, text: impl Display) {
        self.remark("warning", text.to_string(), |run| &mut run.warnings);
    }

    fn remark(&mut self, level: &str, text: String, list: fn(&mut Run) -> &mut Vec<String>) {
        let said = list(self.run_mut());
        if !said.contains(&text) {
            log::info!("{level}: {text}");
            said.push(text);
            // A failure to write shows with the next row.
            let _ = self.folder.save();
        }
    }

    /// Measures every engine on the case and records the rows, unless an earlier process has.
    pub fn measure(&mut self, case: &Case, condition: &Condition) -> Result<()> {
        if (0..self.runner.engines.len()).all(|engine| self.is_recorded(case, condition, engine)) {
            return Ok(());
        }
        let budget = self.budget();
        let rows = self.supervised(case, condition, |runner| {
            runner.measure(case, condition, budget)
        });
        self.record(rows)
    }

    pub fn is_recorded(&self, case: &Case, condition: &Condition, engine: usize) -> bool {
        let key = self.runner.key(case, condition, engine);
        self.recorded.contains_key(&key)
    }

    pub fn budget(&self) -> Budget {
        Budget(Duration::from_secs_f64(self.run().settings.time_seconds))
    }

    /// Runs `work` with the case set up under `condition`. An error says why it cannot be.
    pub fn with_fixture<T: Send>(
        &mut self,
        case: &Case,
        condition: &Condition,
        work: impl FnOnce(&mut Fixture) -> T + Send,
    ) -> Result<T, Failure> {
        self.supervised(case, condition, |runner| {
            runner.with_fixture(case, condition, work)
        })
    }

    /// Has a crash during `work` recorded against this measurement.
    fn supervised<T>(
        &mut self,
        case: &Case,
        condition: &Condition,
        work: impl FnOnce(&mut Runner) -> T,
    ) -> T {
        supervisor::announce(&self.path(), Some((condition.key(case), case.bytes())));
        let result = work(&mut self.runner);
        if self.runner.is_unpinned {
            self.warn("this system refuses to pin threads, so they run wherever it puts them");
        }
        self.run_mut().remember_name(case);
        result
    }

    pub fn untimed(
        &self,
        case: &Case,
        condition: &Condition,
        engine: usize,
        failure: Failure,
    ) -> Row {
        failure.row(self.runner.key(case, condition, engine), case.bytes())
    }

    /// Writes the rows to disk, each in place of any earlier one for the same measurement.
    pub fn record(&mut self, rows: impl IntoIterator<Item = Row>) -> Result<()> {
        let mut is_changed = false;
        for row in rows {
            if row.status == Status::Wrong {
                let Key { engine, case, .. } = &row.key;
                log::error!("{engine} is wrong on `{case}`: {}", row.note);
            }
            let next = self.run().rows.len();
            let index = *self.recorded.entry(row.key.without_isa()).or_insert(next);
            match self.run_mut().rows.get_mut(index) {
                None => self.folder.push(row)?,
                Some(earlier) => is_changed |= std::mem::replace(earlier, row) != *earlier,
            }
        }
        if is_changed { self.save() } else { Ok(()) }
    }

    /// Marks the run as complete, and frees its memory and threads.
    pub fn close(mut self) -> RunFolder {
        supervisor::announce(&self.path(), None);
        self.run_mut().complete = true;
        // If that directory has gone, so have the relative paths that need it.
        let _ = std::env::set_current_dir(&self.working_dir);
        self.folder
    }

    /// Marks the run as complete. Its buffers stay mapped until the second value is dropped.
    pub fn close_keeping_buffers(mut self) -> (RunFolder, impl Send + 'static) {
        self.run_mut().complete = true;
        (self.folder, self.runner.into_buffers())
    }
}
