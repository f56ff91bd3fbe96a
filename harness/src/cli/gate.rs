//! `layoutbench gate`

use std::path::Path;

use anyhow::{Result, ensure};

use super::args::{BuildArgs, CaseArgs, MeasureArgs};
use super::compare::Rules;
use super::project::Project;
use super::{Outcome, contenders, output, session};
use crate::cases::{Case, Suite};
use crate::engines::{self, BUILT_IN, Engine};
use crate::gate::{self, Build, BuildOptions, Gate, GateOptions, Goal, Recipe, Slowdown};
use crate::machine;
use crate::measure::Session;
use crate::record::Verdicts;

const AFTER_HELP: &str = "\
With no cases it takes those of head's functions, or else the suite `ci`. A layoutbench.toml, as `init`
writes it, gives defaults for the cases, the build and --threshold.

Examples:
  layoutbench gate --base main
  layoutbench gate --base old/libmine.so --head new/libmine.so --threshold 3 --strict
  layoutbench gate --base main --build 'make libmine.so' --lib libmine.so
  layoutbench gate --calibrate";

const TIME_HELP: &str = "Seconds per case on average: clear cases stop early, and doubtful ones get \
                         the rest. Cases that look slower may take four times that [default: 0.9, and at least \
                         5 in all]";

/// Fail if one build of an engine is slower than another, or wrong
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// What to compare with: a git revision to build, or a library that exports engine.h
    #[arg(long, value_name = "REV|LIB", required_unless_present_any = ["calibrate", "list"])]
    base: Option<String>,
    /// What to judge [default: the working tree, built like the base]
    #[arg(long, value_name = "REV|LIB", conflicts_with = "calibrate")]
    head: Option<String>,
    /// Find this machine's false-alarm rate and the smallest slowdown it catches, on two copies of
    /// --base or on the built-in engine
    #[arg(long)]
    calibrate: bool,
    /// How often --calibrate compares identical builds
    #[arg(long, value_name = "N", default_value = "20", requires = "calibrate")]
    runs: std::num::NonZeroUsize,
    #[command(flatten)]
    gate: GateArgs,
}

/// What `gate` and `history` share.
#[derive(clap::Args)]
#[command(
    mut_arg("engines", |arg| arg.hide(true)),
    mut_arg("threads", |arg| arg.help("Thread counts; `all` is every usable CPU [default: 1]")),
    mut_arg("time", |arg| arg.help(TIME_HELP)),
)]
pub(super) struct GateArgs {
    #[command(flatten)]
    pub rules: Rules,
    #[command(flatten)]
    cases: CaseArgs,
    #[command(flatten)]
    pub measure: MeasureArgs,
    #[command(flatten)]
    pub build: BuildArgs,
    #[arg(skip)]
    has_default_threads: bool,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    let options = args.gate.resolve()?;
    let judged = if args.calibrate {
        &args.base
    } else {
        &args.head
    };
    let Some((cases, head)) = args.gate.cases(&options, judged.as_deref())? else {
        return Ok(Outcome::Success);
    };
    let head = || head.map_or_else(|| options.build(judged.as_deref()), Ok);
    if args.calibrate {
        let has_library = args.base.is_some() || options.recipe != Recipe::Own;
        return calibrate(&args, &cases, has_library.then(head).transpose()?);
    }
    let base = options.build(args.base.as_deref())?;
    session::finish(args.gate.judge(&cases, [&base, &head()?], None)?)
}

fn calibrate(args: &Args, cases: &[Case], build: Option<Build>) -> Result<Outcome> {
    let slowdown = Slowdown::default();
    let built_in = || engines::load_all(&[BUILT_IN.into()]);
    let mut session = args.gate.start(|| {
        Ok(slowdown.plant_in_head(match &build {
            Some(build) => gate::load([build, build], args.gate.rules.threshold())?,
            None => built_in()?.into_iter().chain(built_in()?).collect(),
        }))
    })?;
    let gate = Gate::new(&mut session, cases, &args.gate.options(None), &|_, _, _| ());
    let title = build
        .as_ref()
        .map_or("the built-in engine", |build| &build.title);
    // One run is stored, and shows whether there is anything sound to calibrate on.
    let rules = Verdicts {
        report_only: true,
        ..args.gate.rules.verdicts(title, title)
    };
    gate.run(&mut session, rules, |_| false)?;
    if session.run().verdicts.as_ref().map(Outcome::from) != Some(Outcome::Success) {
        return session::finish(session);
    }
    let findings = gate::calibrate(&gate, &mut session, &slowdown, args.runs.get())?;
    let lines = findings.lines().map(|line| line.trim().to_owned());
    session.run_mut().notes.extend(lines);
    let outcome = session::finish(session)?;
    output::print(format_args!("\n{findings}"))?;
    Ok(outcome)
}

impl GateArgs {
    /// Fills in the defaults.
    pub fn resolve(&mut self) -> Result<BuildOptions> {
        ensure!(
            self.measure.engines.is_empty(),
            "the engines are the builds that are compared, so --engine does not apply"
        );
        Project::find()?.fill(&mut self.build, &mut self.cases, &mut self.rules.threshold)?;
        self.has_default_threads = self.measure.threads.is_empty();
        if self.has_default_threads {
            self.measure.threads = vec![1];
        }
        self.measure.also_misaligned = self.cases.also_misaligned(Suite::Ci);
        self.build.options()
    }

    /// The cases, and the build of `head` if it had to be asked for them. `None` if they were only
    /// to be listed.
    pub fn cases(
        &self,
        options: &BuildOptions,
        head: Option<&str>,
    ) -> Result<Option<(Vec<Case>, Option<Build>)>> {
        let default = || Suite::Ci.cases();
        let is_ours =
            options.recipe == Recipe::Own && !head.is_some_and(|head| Path::new(head).is_file());
        if is_ours || !self.cases.are_default() {
            return Ok(self.cases.cases(default)?.map(|cases| (cases, None)));
        }
        let build = options.build(head)?;
        let load = || engines::load_project("head", &build.library);
        let cases = contenders::cases_of(load, &self.cases, &self.measure, default)?;
        Ok(cases.map(|cases| (cases, Some(build))))
    }

    /// Runs the gate on base and head, in a child process (see [`Session::start`]).
    pub fn judge(
        &self,
        cases: &[Case],
        builds: [&Build; 2],
        precision: Option<f64>,
    ) -> Result<Session> {
        let [base, head] = builds;
        let mut session = self.start(|| gate::load(builds, self.rules.threshold()))?;
        if head.commit.is_some() {
            session
                .run_mut()
                .settings
                .user_commit
                .clone_from(&head.commit);
        }
        let mut options = self.options(precision);
        // The rayon path takes two threads to show, and a gate of a commit must not overlook it.
        if self.has_default_threads && head.commit.is_some() {
            options.rayon_threads = Some(machine::usable_cpus().min(2));
        }
        let bar = output::progress(0);
        let progress = |index: usize, count: usize, case: &Case| {
            bar.set_length(count as u64);
            bar.set_position(bar.position().max(index as u64));
            bar.set_message(case.name());
        };
        let gate = Gate::new(&mut session, cases, &options, &progress);
        let rules = self.rules.verdicts(&base.title, &head.title);
        gate.run(&mut session, rules, |case| {
            self.rules.allows(&case.to_string()) || self.rules.allows(&case.name())
        })?;
        Ok(session)
    }

    fn start(&self, load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>) -> Result<Session> {
        let mut session = session::start("gate", &self.measure, load)?;
        let shard = self.cases.selection.shard;
        session.run_mut().settings.shard = shard.map(|shard| shard.to_string());
        Ok(session)
    }

    fn options(&self, precision_percent: Option<f64>) -> GateOptions {
        GateOptions {
            goal: Goal {
                threshold_percent: self.rules.threshold(),
                precision_percent,
            },
            seconds_per_case: self.measure.time,
            rayon_threads: None,
        }
    }
}
