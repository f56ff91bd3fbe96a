//! `layoutbench gate`

use anyhow::{Result, ensure};

use super::Outcome;
use super::compare::Rules;
use super::project::Project;
use crate::cases::{Case, Suite};
use crate::cli::args::{BuildArgs, CaseArgs, MeasureArgs};
use crate::cli::output;
use crate::cli::session;
use crate::engines::{self, BUILT_IN, Engine};
use crate::gate::{self, Build, Gate, SIDES, Slowdown};

const AFTER_HELP: &str = "\
With no cases it takes the suite `ci`. A layoutbench.toml, as `init` writes it, gives defaults for
the cases, --build, --lib and --threshold.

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

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    ensure!(
        args.measure.engines.is_empty(),
        "the gate takes its engines from --base and --head, and not from --engine"
    );
    Project::find()?.fill(&mut args.build, &mut args.cases, &mut args.rules)?;
    let Some(cases) = args.cases.cases(|| Suite::Ci.cases())? else {
        return Ok(Outcome::Success);
    };
    if args.measure.threads.is_empty() {
        args.measure.threads = vec![1];
    }
    let options = args.build.options()?;
    let is_built_in = args.calibrate && args.base.is_none() && options.command.is_none();
    let base = (!is_built_in)
        .then(|| options.build(args.base.as_deref()))
        .transpose()?;
    let head = (!args.calibrate)
        .then(|| options.build(args.head.as_deref()))
        .transpose()?;
    let sides = base
        .as_ref()
        .map(|base| [base, head.as_ref().unwrap_or(base)]);
    let slowdown = args.calibrate.then(Slowdown::default);

    let mut session =
        session::start_with("gate", &args.measure, || load(sides, slowdown.as_ref()))?;
    session.run_mut().settings.shard = args.cases.selection.shard.map(|shard| shard.to_string());
    let bar = output::progress(cases.len() * session.conditions().len());
    let progress = |index: usize, case: &Case| {
        bar.set_position(bar.position().max(index as u64));
        bar.set_message(case.to_string());
    };
    let (threshold, time) = (args.rules.threshold(), args.measure.time);
    let gate = Gate::new(&mut session, &cases, threshold, time, &progress);
    let [base, head] = sides.map_or(["the built-in engine"; 2], |sides| {
        sides.map(|side| &*side.title)
    });
    let mut rules = args.rules.verdicts(base, head);
    // A calibration stores one run, which shows whether there is anything sound to calibrate on.
    rules.report_only |= args.calibrate;
    gate.run(&mut session, rules, |case| {
        args.rules.allows(&case.to_string())
    })?;

    let is_sound = session.run().verdicts.as_ref().map(Outcome::from) == Some(Outcome::Success);
    let calibrate = |slowdown| gate::calibrate(&gate, &mut session, &slowdown, args.runs.get());
    let findings = slowdown.filter(|_| is_sound).map(calibrate).transpose()?;
    bar.finish_and_clear();
    let lines = findings.iter().flat_map(|findings| findings.lines());
    (session.run_mut().notes).extend(lines.map(|line| line.trim().to_owned()));
    let outcome = session::finish(session)?;
    findings.map_or(Ok(()), |text| output::print(format_args!("\n{text}")))?;
    Ok(outcome)
}

/// The engines of base and head, or twice the built-in one.
fn load(sides: Option<[&Build; 2]>, slowdown: Option<&Slowdown>) -> Result<Vec<Box<dyn Engine>>> {
    let built_in = || engines::load_all(&[BUILT_IN.into()]).map(|mut all| all.remove(0));
    let pair = match sides {
        Some([base, head]) => {
            engines::load_pair([(SIDES[0], &base.library), (SIDES[1], &head.library)])?
        }
        None => [built_in()?, built_in()?],
    };
    Ok(match slowdown {
        Some(slowdown) => slowdown.plant_in_head(pair).into(),
        None => pair.into(),
    })
}
