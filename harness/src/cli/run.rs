//! `layoutbench run`

use super::Outcome;
use super::contenders::Contenders;
use crate::cases::Suite;
use crate::cli::args::{CaseArgs, MeasureArgs};
use crate::cli::{first_run, session};

const EXAMPLES: &str = "\
Examples:
  layoutbench run
  layoutbench run --case 'reorder f32 1x3x224x224 nchw nChw16c' --cache warm,cold
  layoutbench run --suite reference --engine layoutbench --engine onednn --threads 1,2";

/// Measure cases; without any, describe this machine and run the suite `quick`
///
/// In a project with a layoutbench.toml, the defaults are its cases, and its engine beside ours.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    cases: CaseArgs,
    #[command(flatten)]
    measure: MeasureArgs,
}

pub(crate) fn run(mut args: Args) -> anyhow::Result<Outcome> {
    let contenders = Contenders::choose(&args.measure, &mut args.cases)?;
    let selection = &args.cases.selection;
    let is_whole = selection.filter.is_none() && selection.shard.is_none();
    let is_first_run = args.cases.are_default()
        && is_whole
        && args.measure.engines.is_empty()
        && !contenders.has_users();
    let default = || match is_first_run {
        true => first_run::cases(),
        false => Suite::Quick.cases(),
    };
    let Some(cases) = contenders.cases(&args.cases, &args.measure, default)? else {
        return Ok(Outcome::Success);
    };
    args.measure.also_misaligned = args.cases.also_misaligned(Suite::Quick);
    args.measure.time = (args.measure.time).or(is_first_run.then_some(first_run::SECONDS));
    let mut session = session::start("run", &args.measure, || contenders.load())?;
    session.run_mut().settings.shard = selection.shard.map(|shard| shard.to_string());
    match is_first_run {
        true => first_run::measure(&mut session, &cases, &args.measure)?,
        false => session::measure_all(&mut session, &cases)?,
    }
    session::finish(session)
}
