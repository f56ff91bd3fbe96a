//! `layoutbench history`

use std::num::NonZeroUsize;
use std::path::Path;
use std::{fs, process};

use anyhow::{Context, Result, anyhow};

use super::gate::GateArgs;
use super::{Outcome, output, report};
use crate::analysis::history::next_position;
use crate::cases::Case;
use crate::gate::{Build, BuildOptions, Repository};
use crate::measure::Ended;
use crate::record::{self, Commit, History, Run, RunFolder};

const AFTER_HELP: &str = "\
Commits are built as by `gate`, and timed in turns with A. A long range is sampled, and each step is
then bisected. The exit status is that of a gate of B against A.

Examples:
  layoutbench history v1.0..main
  layoutbench history HEAD~64..HEAD cases.txt --build 'make libmine.so' --lib libmine.so";

/// Each commit's time is known to this share of the threshold, so that their differences are too.
const PRECISION: f64 = 0.25;

/// Find the commits that made an engine slower or faster
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// A, and the first-parent commits after it up to B [default for B: HEAD]
    #[arg(value_name = "A..B", value_parser = range)]
    range: (String, String),
    /// Stop after trying this many commits besides A
    #[arg(long, value_name = "N", default_value = "40")]
    max_builds: NonZeroUsize,
    #[command(flatten)]
    gate: GateArgs,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    let Some(cases) = args.gate.resolve()? else {
        return Ok(Outcome::Success);
    };
    let options = args.gate.build.options()?;
    let (repository, _) =
        Repository::around(&options.folder).context("there is no repository here")?;
    let hashes = repository.first_parents(&args.range.0, &args.range.1)?;
    let untimed = |position: usize| -> Result<Commit> {
        let (hash, subject) = repository.summary(&hashes[position])?;
        Ok(Commit {
            position,
            hash,
            subject,
            ..Commit::default()
        })
    };
    let mut history = History {
        threshold_percent: args.gate.rules.threshold(),
        last: hashes.len() - 1,
        commits: vec![untimed(0)?],
    };
    let first = options.build(Some(&hashes[0]))?;
    let out = record::folder_without_a_run(args.gate.measure.out.as_deref(), "history")?;
    args.gate.measure.out = Some(out.join("comparison"));
    let timer = CommitTimer {
        args: &args.gate,
        options: &options,
        cases: &cases,
        first,
    };

    // The last commit's comparison is the run, to which the others are added.
    let mut run = timer
        .compare(&hashes[history.last])?
        .context("cannot compare the last commit with the first")?;
    let cases_of =
        |run: &Run| Vec::from_iter(run.verdicts.iter().flat_map(|all| all.cases.clone()));
    history.insert(Commit {
        cases: cases_of(&run),
        ..untimed(history.last)?
    });
    run.settings.kind = "history".into();
    let mut folder = RunFolder::create(Some(&out), run)?;
    loop {
        folder.run_mut().history = Some(history.clone());
        folder.save()?;
        let has_builds_left = history.commits.len() <= args.max_builds.get();
        let Some(position) = next_position(&history).filter(|_| has_builds_left) else {
            break;
        };
        let mut commit = untimed(position)?;
        match timer.compare(&hashes[position])? {
            Ok(run) => commit.cases = cases_of(&run),
            Err(error) => {
                output::warn(format_args!("passing over {}: {error:#}", commit.hash));
                commit.error = Some(error.root_cause().to_string());
            }
        }
        history.insert(commit);
    }
    report::publish(&mut folder)?;
    Ok(folder
        .run()
        .verdicts
        .as_ref()
        .map_or(Outcome::Unusable, Outcome::from))
}

/// Compares commits with the first, each in a process of its own: libraries are never unloaded, and
/// a process has room for only a few.
struct CommitTimer<'a> {
    args: &'a GateArgs,
    options: &'a BuildOptions,
    cases: &'a [Case],
    first: Build,
}

impl CommitTimer<'_> {
    /// The inner error says why the commit is passed over. The outer one ends this process, which
    /// is how the measuring one leaves too.
    fn compare(&self, commit: &str) -> Result<Result<Run>> {
        let build = match self.options.build(Some(commit)) {
            Ok(build) => build,
            Err(error) => return Ok(Err(error)),
        };
        let (parent, level) = (process::id(), log::max_level());
        // The same notes would come with every commit; the report has them once.
        log::set_max_level(log::LevelFilter::Error);
        let measured = self.measure(&build);
        let ended = |status| Ended {
            status,
            stopped: None,
        };
        if process::id() != parent {
            return measured.and(Err(ended(Some(0)).into()));
        }
        log::set_max_level(level);
        let status = match measured {
            Ok(()) => Some(0),
            Err(error) => error.downcast::<Ended>()?.status,
        };
        let scratch = self.args.measure.out.as_deref().unwrap_or(Path::new(""));
        let run = record::load(scratch);
        // It is not there if the library could not be loaded.
        let _ = fs::remove_dir_all(scratch);
        match status {
            Some(0) => run.map(Ok),
            Some(128..) => Err(ended(status).into()),
            _ => Ok(Err(anyhow!(
                "its library cannot be loaded, or crashes outside a call"
            ))),
        }
    }

    fn measure(&self, build: &Build) -> Result<()> {
        let precision = PRECISION * self.args.rules.threshold();
        let session = self
            .args
            .judge(self.cases, [&self.first, build], Some(precision))?;
        session.close().save()
    }
}

fn range(text: &str) -> Result<(String, String), &'static str> {
    match text.trim().split_once("..") {
        Some((first, last)) if !first.is_empty() && !last.starts_with('.') => Ok((
            first.into(),
            if last.is_empty() { "HEAD" } else { last }.into(),
        )),
        _ => Err("write two revisions with two dots between them, such as v1.0..main"),
    }
}
