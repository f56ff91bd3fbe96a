//! One run of a measuring command: from cases and flags to rows in a run folder.

mod args;
mod cast;
mod sites;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
pub(crate) use args::{Condition, MeasureArgs};

use self::cast::Cast;
use self::sites::Sites;
use crate::cases::Case;
use crate::cli::Outcome;
use crate::cli::output;
use crate::engines::limit;
use crate::engines::{self, Engine};
use crate::machine::evidence::{self, HardwareCounters};
use crate::machine::placement::{self, Placement};
use crate::measure::stage::{Failure, Stage};
use crate::measure::supervisor::{self, without_isa};
use crate::measure::timing::Budget;
use crate::record::{Key, Row, Run, RunFolder, Settings, Status};
use crate::report;
use crate::units;

pub(crate) struct Session {
    folder: RunFolder,
    /// Where in the run each measurement's row is.
    recorded: HashMap<Key, usize>,
    conditions: Vec<Condition>,
    budget: Budget,
    cast: Cast,
    sites: Sites,
}

impl Session {
    /// Starts a run of the subcommand `kind`, in a child process (see [`supervisor`]).
    ///
    /// Read all input first, start no thread before, and pass any error straight up. After an
    /// engine's crash this returns again, in a new process, with the rows so far.
    pub fn start(kind: &str, args: &MeasureArgs) -> Result<Self> {
        Self::start_with(kind, args, || named_engines(args))
    }

    /// As [`Self::start`], with other engines than those of `--engine`.
    pub fn start_with(
        kind: &str,
        args: &MeasureArgs,
        load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>,
    ) -> Result<Self> {
        Self::open(kind, args, args.own_conditions()?, load)
    }

    /// As [`Self::start`], with other conditions than the flags multiply out to.
    pub fn start_on(kind: &str, args: &MeasureArgs, conditions: Vec<Condition>) -> Result<Self> {
        Self::open(kind, args, conditions, || named_engines(args))
    }

    fn open(
        kind: &str,
        args: &MeasureArgs,
        conditions: Vec<Condition>,
        load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>,
    ) -> Result<Self> {
        let unfinished = supervisor::supervise()?;
        let counters = HardwareCounters::open();
        let engines = load()?;
        let threads = BTreeSet::from_iter(conditions.iter().map(Condition::all_threads));
        let folder = match unfinished {
            Some(path) => RunFolder::reopen(&path)?,
            None => {
                let settings = Settings {
                    kind: kind.into(),
                    command: command_line(),
                    label: args.label.clone(),
                    limit_version: limit::VERSION,
                    time_seconds: args.seconds(),
                    engines: engines.iter().map(|engine| engine.name().into()).collect(),
                    threads: threads.iter().copied().collect(),
                    ..Settings::default()
                };
                let mut run = Run::new(evidence::host(), settings);
                run.notes
                    .extend(engines.iter().filter_map(|engine| engine.describe()));
                RunFolder::create(args.out.as_deref(), run)?
            }
        };
        supervisor::announce(folder.path(), None);
        let rows = folder.run().rows.iter().enumerate();
        let mut session = Self {
            recorded: rows
                .map(|(index, row)| (without_isa(&row.key), index))
                .collect(),
            folder,
            conditions,
            budget: Budget(Duration::from_secs_f64(args.seconds())),
            cast: Cast {
                engines,
                isa: args.isa,
                counters: None,
            },
            sites: Sites::default(),
        };
        match counters {
            Ok(counters) => session.cast.counters = Some(counters),
            Err(absence) => session.note(absence),
        }
        session.warn_of_the_machine(threads.last().copied().unwrap_or(1));
        Ok(session)
    }

    fn warn_of_the_machine(&mut self, threads: usize) {
        if cfg!(debug_assertions) {
            self.warn("this is a debug build, and its times say little: build with --release");
        }
        if let Some(quota) = placement::cpu_quota().filter(|&quota| quota < threads as f64) {
            self.warn(format_args!(
                "the cgroup's CPU quota is {} CPUs, too little for {}: they will be throttled. \
                 Raise the quota or lower --threads",
                units::short_number(quota),
                units::count(threads, "thread")
            ));
        }
        let host = &self.run().host;
        if host.huge_pages.as_deref() == Some("never") {
            self.note("transparent huge pages are turned off, so all buffers are on small pages");
        }
    }

    /// Leaves room for [`Stage::move_buffers`] to take the buffers to other pages.
    pub fn let_buffers_roam(&mut self) {
        self.sites.buffers_roam = true;
    }

    pub fn conditions(&self) -> Vec<Condition> {
        self.conditions.clone()
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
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

    /// Measures every case under every condition.
    pub fn measure_all(&mut self, cases: &[Case]) -> Result<()> {
        self.save()?;
        let conditions = self.conditions();
        let progress = output::progress(cases.len() * conditions.len());
        for case in cases {
            progress.set_message(case.to_string());
            for condition in &conditions {
                self.measure(case, condition)?;
                progress.inc(1);
            }
        }
        Ok(())
    }

    fn measure(&mut self, case: &Case, condition: &Condition) -> Result<()> {
        let engines = 0..self.cast.engines.len();
        let key = condition.key(case);
        if engines
            .clone()
            .all(|index| self.earlier_row(&key, index).is_some())
        {
            return Ok(());
        }
        let budget = self.budget;
        let contest = |stage: &mut Stage| stage.contest(budget);
        let rows = match condition.placement {
            Placement::ALL => self.on_all_nodes(case, condition, contest),
            _ => self.on_stage(case, condition, contest),
        };
        let rows = rows.unwrap_or_else(|failure| {
            let untimed = |index| self.untimed(case, condition, index, failure.clone());
            engines.map(untimed).collect()
        });
        rows.into_iter().try_for_each(|row| self.record(row))
    }

    /// Runs `work` with the case set up under `condition`. An error says why it cannot be.
    pub fn on_stage<T: Send>(
        &mut self,
        case: &Case,
        condition: &Condition,
        work: impl FnOnce(&mut Stage) -> T + Send,
    ) -> Result<T, Failure> {
        if condition.placement == Placement::ALL {
            return Err(Failure::skipped(
                "this command cannot run on all nodes at once",
            ));
        }
        self.prepare(case, condition)?;
        let crashes = self.crashes(case, condition);
        let mut settings = self.cast.settings(case, condition, &self.sites, &crashes);
        self.sites.alone(settings.remove(0), work)
    }

    fn on_all_nodes(
        &mut self,
        case: &Case,
        condition: &Condition,
        work: impl Fn(&mut Stage) -> Vec<Row> + Sync,
    ) -> Result<Vec<Row>, Failure> {
        self.prepare(case, condition)?;
        let crashes = self.crashes(case, condition);
        let settings = self.cast.settings(case, condition, &self.sites, &crashes);
        self.sites.together(settings, work)
    }

    fn prepare(&mut self, case: &Case, condition: &Condition) -> Result<(), Failure> {
        supervisor::announce(self.path(), Some((condition.key(case), case.bytes())));
        self.sites
            .prepare(case, condition)
            .map_err(Failure::skipped)?;
        if self.sites.current()[0].refusal.is_some() {
            self.warn("this system refuses to pin threads, so they run wherever it puts them");
        }
        Ok(())
    }

    /// For each engine, its crash on this measurement in an earlier process.
    fn crashes(&self, case: &Case, condition: &Condition) -> Vec<Option<Failure>> {
        let key = condition.key(case);
        let crash = |engine| {
            let row = self.earlier_row(&key, engine)?;
            (row.status == Status::Crashed).then(|| Failure {
                status: row.status,
                note: row.note.clone(),
            })
        };
        (0..self.cast.engines.len()).map(crash).collect()
    }

    fn earlier_row(&self, key: &Key, engine: usize) -> Option<&Row> {
        let index = self.recorded.get(&self.cast.key(key.clone(), engine))?;
        self.run().rows.get(*index)
    }

    pub fn untimed(
        &self,
        case: &Case,
        condition: &Condition,
        engine: usize,
        failure: Failure,
    ) -> Row {
        let key = self.cast.key(condition.key(case), engine);
        Row::untimed(key, case.bytes(), failure.status, failure.note)
    }

    /// Writes the row to disk, in place of any earlier one for the same measurement.
    pub fn record(&mut self, row: Row) -> Result<()> {
        if row.status == Status::Wrong {
            let Key { engine, case, .. } = &row.key;
            log::error!("{engine} is wrong on `{case}`: {}", row.note);
        }
        let next = self.run().rows.len();
        let index = *self.recorded.entry(without_isa(&row.key)).or_insert(next);
        match self.run_mut().rows.get_mut(index) {
            None => self.folder.push(row),
            Some(earlier) if *earlier == row => Ok(()),
            Some(earlier) => {
                *earlier = row;
                self.folder.save()
            }
        }
    }

    /// Writes the report, prints the results, and says how the run went.
    pub fn finish(mut self) -> Result<Outcome> {
        supervisor::announce(self.path(), None);
        drop(self.sites);
        self.folder.run_mut().complete = true;
        report::publish(&mut self.folder)?;
        let Run { rows, verdicts, .. } = self.folder.run();
        Ok(if let Some(verdicts) = verdicts {
            Outcome::from(verdicts)
        } else if rows.iter().any(|row| row.status.is_failure()) {
            Outcome::Failed
        } else if rows.iter().any(|row| row.status == Status::Ok) {
            Outcome::Success
        } else {
            let reason = rows.first().map(|row| format!(": {}", row.note));
            log::error!("nothing could be measured{}", reason.unwrap_or_default());
            Outcome::Unusable
        })
    }
}

fn named_engines(args: &MeasureArgs) -> Result<Vec<Box<dyn Engine>>> {
    match args.engines.as_slice() {
        [] => engines::load_all(&[engines::BUILT_IN.into()]),
        named => engines::load_all(named),
    }
}

/// This process's command, but for `--out`, with which it could not be repeated.
fn command_line() -> Vec<String> {
    let mut command = vec!["layoutbench".to_owned()];
    let mut words = std::env::args_os().skip(1);
    while let Some(word) = words.next() {
        match &*word.to_string_lossy() {
            "--out" => drop(words.next()),
            word if word.starts_with("--out=") => {}
            word => command.push(word.into()),
        }
    }
    command
}
