//! `layoutbench gate`

use anyhow::ensure;

use super::Outcome;
use super::compare::Rules;
use crate::cases::{Case, Suite};
use crate::cli::args::{CaseArgs, MeasureArgs};
use crate::cli::output;
use crate::cli::session;
use crate::engines::{self, BUILT_IN, Engine};
use crate::gate::{self, BuildArgs, Gate, SIDES, Side, Slowdown};
use crate::measure::Session;
use crate::record::Verdicts;

const AFTER_HELP: &str = "\
With no cases it takes the suite `ci`.

Examples:
  layoutbench gate --base main
  layoutbench gate --base old/libmine.so --head new/libmine.so --threshold 3 --strict
  layoutbench gate --base main --build 'make libmine.so' --lib libmine.so
  layoutbench gate --calibrate";

const TIME_HELP: &str = "Seconds per case on average: clear cases stop early, and doubtful ones get \
                         the rest [default: 0.9, and at least 5 in all]";

/// Fail if one build of an engine is slower than another, or wrong
#[derive(clap::Args)]
#[command(
    after_help = AFTER_HELP,
    mut_arg("engines", |arg| arg.hide(true)),
    mut_arg("threads", |arg| arg.help("Thread counts; `all` is every usable CPU [default: 1]")),
    mut_arg("time", |arg| arg.help(TIME_HELP)),
)]
pub(crate) struct Args {
    /// What to compare with: a git revision to build, or a library that exports engine.h
    #[arg(long, value_name = "REV|LIB", required_unless_present_any = ["calibrate", "list"])]
    base: Option<String>,
    /// What to judge [default: the working tree, built like the base]
    #[arg(long, value_name = "REV|LIB", conflicts_with = "calibrate")]
    head: Option<String>,
    #[command(flatten)]
    rules: Rules,
    /// Find this machine's false-alarm rate and the smallest slowdown it catches, on two copies of
    /// --base or on the built-in engine
    #[arg(long)]
    calibrate: bool,
    /// How often --calibrate compares identical builds
    #[arg(long, value_name = "N", default_value = "20", requires = "calibrate")]
    runs: std::num::NonZeroUsize,
    #[command(flatten)]
    cases: CaseArgs,
    #[command(flatten)]
    measure: MeasureArgs,
    #[command(flatten)]
    build: BuildArgs,
}

pub(crate) fn run(mut args: Args) -> anyhow::Result<Outcome> {
    ensure!(
        args.measure.engines.is_empty(),
        "the gate takes its engines from --base and --head, and not from --engine"
    );
    let Some(cases) = args.cases.cases(|| Suite::Ci.cases())? else {
        return Ok(Outcome::Success);
    };
    if args.measure.threads.is_empty() {
        args.measure.threads = vec![1];
    }
    if args.calibrate {
        calibrate(&args, &cases)
    } else {
        compare(&args, &cases)
    }
}

fn compare(args: &Args, cases: &[Case]) -> anyhow::Result<Outcome> {
    let base = args.build.side(args.base.as_deref())?;
    let head = args.build.side(args.head.as_deref())?;
    let mut session = args.start(|| Ok(load(&base, &head)?.into()))?;
    let is_allowed = |case: &Case| args.rules.allows(&case.to_string());
    let gate = Gate::new(&mut session, cases, args.rules.threshold, args.measure.time);
    gate.run(
        &mut session,
        args.rules.verdicts(&base.title, &head.title),
        is_allowed,
    )?;
    session::finish(session)
}

fn calibrate(args: &Args, cases: &[Case]) -> anyhow::Result<Outcome> {
    let has_library = args.base.is_some() || args.build.is_custom();
    let side = has_library
        .then(|| args.build.side(args.base.as_deref()))
        .transpose()?;
    let slowdown = Slowdown::default();
    let mut session = args.start(|| {
        let built_in = || Ok::<_, anyhow::Error>(engines::load_all(&[BUILT_IN.into()])?.remove(0));
        let [base, head] = match &side {
            Some(side) => load(side, side)?,
            None => [built_in()?, built_in()?],
        };
        // Both are wrapped, so that they stay identical.
        Ok(vec![
            Slowdown::default().plant_in(SIDES[0], base),
            slowdown.plant_in(SIDES[1], head),
        ])
    })?;
    let title = side
        .as_ref()
        .map_or("the built-in engine", |side| &side.title);
    let gate = Gate::new(&mut session, cases, args.rules.threshold, args.measure.time);
    // One run is stored, and shows whether there is anything sound to calibrate on.
    let rules = Verdicts {
        report_only: true,
        ..args.rules.verdicts(title, title)
    };
    gate.run(&mut session, rules, |_| false)?;
    if session.run().verdicts.as_ref().map(Outcome::from) != Some(Outcome::Success) {
        return session::finish(session);
    }
    let findings = gate::calibrate(&gate, &mut session, &slowdown, args.runs.get())?;
    session
        .run_mut()
        .notes
        .extend(findings.lines().map(|line| line.trim().to_owned()));
    let outcome = session::finish(session)?;
    output::print(format_args!("\n{findings}"))?;
    Ok(outcome)
}

impl Args {
    fn start(
        &self,
        engines: impl FnOnce() -> anyhow::Result<Vec<Box<dyn Engine>>>,
    ) -> anyhow::Result<Session> {
        let mut session = session::start_with("gate", &self.measure, engines)?;
        session.run_mut().settings.shard =
            self.cases.selection.shard.map(|shard| shard.to_string());
        Ok(session)
    }
}

fn load(base: &Side, head: &Side) -> anyhow::Result<[Box<dyn Engine>; 2]> {
    engines::load_pair([(SIDES[0], &base.library), (SIDES[1], &head.library)])
}
