//! `layoutbench completions`

use clap::CommandFactory;

use super::Outcome;
use crate::cli::Cli;
use crate::cli::output;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(layoutbench completions bash)")]
pub(crate) struct Args {
    /// The shell to write it for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Outcome> {
    // The generator panics on a failed write, so it gets a buffer and not the pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "layoutbench", &mut script);
    output::print(String::from_utf8(script)?.trim_end())?;
    Ok(Outcome::Success)
}
