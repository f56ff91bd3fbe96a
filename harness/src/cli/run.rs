//! `layoutbench run`

use super::Outcome;
use crate::cases::Suite;
use crate::cli::args::{CaseArgs, MeasureArgs};
use crate::cli::session;

const EXAMPLES: &str = "\
Examples:
  layoutbench run
  layoutbench run --case 'reorder f32 1x3x224x224 nchw nChw16c' --cache warm,cold
  layoutbench run --suite reference --engine layoutbench --engine onednn --threads 1,2";

/// Measure cases; without any, the suite `quick`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    cases: CaseArgs,
    #[command(flatten)]
    measure: MeasureArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Outcome> {
    let Some(cases) = args.cases.cases(|| Suite::Quick.cases())? else {
        return Ok(Outcome::Success);
    };
    let mut session = session::start("run", &args.measure)?;
    session.run_mut().settings.shard = args.cases.selection.shard.map(|shard| shard.to_string());
    session::measure_all(&mut session, &cases)?;
    session::finish(session)
}
