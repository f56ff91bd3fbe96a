//! `layoutbench report`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Outcome, output};
use crate::analysis::{self, Source};
use crate::record::{self, RunFolder};
use crate::report;

const AFTER_HELP: &str = "\
Shards of one suite, or runs of different cases or settings on one machine, are joined into one run.
Others stand side by side, named by their labels or else by what differs between them.

Examples:
  layoutbench report results/laptop results/server --out both
  layoutbench report shard-1 shard-2 shard-3 --out nightly";

/// Write one report from stored runs
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// A run's folder, or a folder of runs; the first is the one that others are compared with
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Where to write the report [default: a new folder under ./results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let sources = analysis::open(&args.runs)?;
    let folder = folder_for(&sources, args.out.as_deref())?;
    show(report::write(&folder, &sources, None)?, &folder)?;
    Ok(Outcome::Success)
}

/// Ends a run: saves it, writes its report beside it and prints its results.
pub(crate) fn publish(folder: &mut RunFolder) -> Result<()> {
    let text = report::write_beside(folder)?;
    show(text, folder.path())
}

/// Prints a report's text, and where its page is.
pub(super) fn show(text: String, folder: &Path) -> Result<()> {
    output::print(text)?;
    log::info!("report: {}", folder.join("report.html").display());
    Ok(())
}

/// Makes the report's folder and puts the rows in it. A single run, joined or not, stays a run.
fn folder_for(sources: &[Source], out: Option<&Path>) -> Result<PathBuf> {
    if let ([only], Some(out)) = (sources, out)
        && record::load(out).is_ok_and(|stored| stored == only.run)
    {
        return Ok(out.to_owned());
    }
    let folder = record::folder_without_a_run(out, "report")?;
    match sources {
        [only] => drop(RunFolder::create(Some(&folder), only.run.clone())?),
        _ => record::write_results(&folder, sources.iter().map(|source| &source.run))?,
    }
    Ok(folder)
}
