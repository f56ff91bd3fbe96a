//! The command line: one module a command, each with its `Args` and its `run`.

pub(crate) mod args;
pub mod bench;
mod compare;
mod completions;
mod contenders;
pub mod embed;
mod first_run;
mod gate;
mod history;
mod init;
mod inspect;
mod invocation;
mod layouts;
mod numa;
pub(crate) mod output;
mod profile;
mod project;
mod replay;
mod report;
mod run;
mod session;
mod tune;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::measure::{self, Ended};
use crate::record::RunFolder;

const AFTER_HELP: &str = "\
Example:
  layoutbench run --case 'reorder f32 1x3x224x224 nchw nChw16c'

Exit status, the first that applies:
  1  a regression, a wrong output or a crashed engine
  2  bad input, a failed build, or nothing could be measured
  3  a comparison lacks evidence: a case looks slower or could not be set up, or with --strict is
     undecided or missing";

/// How a command ended, and its exit status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Success = 0,
    /// A regression, a wrong output or a crashed engine.
    Failed = 1,
    /// Bad input, a failed build, or nothing could be measured. Any `Err` counts as this.
    Unusable = 2,
    /// A comparison lacks evidence on a case that needs it.
    Undecided = 3,
}

/// Measures what tensor memory layouts cost to copy, convert and pad
#[derive(Parser)]
#[command(name = "layoutbench", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Inspect(inspect::Args),
    Layouts(layouts::Args),
    Numa(numa::Args),
    Replay(replay::Args),
    Why(why::Args),
    Profile(profile::Args),
    Tune(tune::Args),
    Init(init::Args),
    Gate(gate::Args),
    History(history::Args),
    Compare(compare::Args),
    Report(report::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Inspect(args) => inspect::run(args),
            Self::Layouts(args) => layouts::run(args),
            Self::Numa(args) => numa::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Why(args) => why::run(args),
            Self::Tune(args) => tune::run(args),
            Self::Profile(args) => profile::run(args),
            Self::Init(args) => init::run(args),
            Self::Gate(args) => gate::run(args),
            Self::History(args) => history::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Report(args) => report::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// Runs the command given by this process's arguments.
pub fn main() -> ExitCode {
    status().into()
}

fn status() -> u8 {
    output::show_log();
    let words = std::iter::once("layoutbench".into()).chain(invocation::arguments().to_vec());
    exit_code(Cli::try_parse_from(words).map_or_else(output::usage, |cli| cli.command.run()))
}

/// Prints the error, if there is one, and gives the status to exit with.
pub(crate) fn exit_code(result: anyhow::Result<Outcome>) -> u8 {
    let code = match result.map_err(anyhow::Error::downcast::<Ended>) {
        Ok(outcome) => Ok(outcome as u8),
        Err(Ok(Ended { status, stopped })) => {
            let published =
                stopped.map_or(Ok(()), |run| report::publish(&mut RunFolder::reopen(&run)?));
            published.map(|()| status.unwrap_or(Outcome::Failed as u8))
        }
        Err(Err(error)) => Err(error),
    };
    let code = code.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        Outcome::Unusable as u8
    });
    measure::announce_exit(code);
    code
}
