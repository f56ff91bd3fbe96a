//! `layoutbench inspect`

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use layoutbench_kernels::{Isa, Wisdom};

use super::Outcome;
use crate::cli::args::PlanningArgs;
use crate::cli::output;
use crate::engines::Setup;
use crate::input;
use crate::report::inspect;

const AFTER_HELP: &str = "\
Examples:
  layoutbench inspect 'reorder f32 1x3x224x224 nchw nChw16c'
  layoutbench inspect verbose.log --json";

/// Explain a case, or list what a file holds, without measuring
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// A case; or a case list, PyTorch trace, ONNX Runtime profile, oneDNN verbose log, benchdnn
    /// batch file or XLA HLO text; `-` reads a pipe
    #[arg(value_name = "CASE|FILE", required = true)]
    words: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The threads to plan a case for
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
    /// The instruction set to plan a case for [default: the best here]
    #[arg(long)]
    isa: Option<Isa>,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let subject = args.words.join(" ");
    let path = Path::new(&subject);
    let is_file = path.exists() || !subject.contains(char::is_whitespace) || has_folder(&subject);
    let workload = if is_file {
        input::read(path)?
    } else {
        input::from_line(&subject)?
    };
    workload.warnings.iter().for_each(|it| log::warn!("{it}"));
    let setup = Setup {
        threads: args.threads.get(),
        cpus: None,
        isa: args.isa,
        planning: args.planning.planning(),
        read_next: false,
    };
    let wisdom = setup.planning.wisdom.iter();
    wisdom.filter_map(Wisdom::note).for_each(output::note);
    let plan_for = (!is_file).then_some(&setup);
    if args.json {
        output::print(inspect::json(&workload, plan_for)?)?;
    } else if let (Some(setup), [entry]) = (plan_for, &workload.entries[..]) {
        output::print(inspect::case(&entry.case, setup))?;
    } else {
        output::print(inspect::file(&workload))?;
    }
    Ok(Outcome::Success)
}

fn has_folder(subject: &str) -> bool {
    let first_word = subject.split_whitespace().next();
    first_word.is_some_and(|word| word.contains(std::path::is_separator))
}
