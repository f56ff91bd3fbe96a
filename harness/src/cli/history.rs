//! `layoutbench history`

use std::collections::HashSet;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, anyhow};

use super::gate::GateArgs;
use super::{Outcome, contenders, report};
use crate::analysis::history::{late_starts, next_position};
use crate::cases::Case;
use crate::gate::{Build, Repository};
use crate::measure::Ended;
use crate::record::{self, Commit, History, Judged, Key, Run, RunFolder};

const AFTER_HELP: &str = "\
Commits are built as by `gate`, and timed in turns with A, or with the first that runs the case. A long
range is sampled, and each step is then bisected. The exit status is that of a gate of B against A.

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
    let options = args.gate.resolve()?;
    let Some((cases, _)) = args.gate.cases(&options, Some(&args.range.1))? else {
        return Ok(Outcome::Success);
    };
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
    let out = record::folder_without_a_run(args.gate.measure.out.as_deref(), "history")?;
    let first = options.build(Some(&hashes[0]))?;
    let mut compare =
        |base: &Build, head: usize, cases: &[Case]| match options.build(Some(&hashes[head])) {
            Ok(head) => compare(&mut args.gate, [base, &head], cases),
            Err(error) => Ok(Err(error)),
        };

    // The last commit's comparison is the run, to which the others are added.
    let mut run = compare(&first, history.last, &cases)?
        .context("cannot compare the last commit with the first")?;
    let cases_of = |run: &Run| run.verdicts.clone().unwrap_or_default().cases;
    history.insert(Commit {
        cases: cases_of(&run),
        ..untimed(history.last)?
    });
    run.settings.kind = "history".into();
    // Until the end, what is stored is an unfinished run.
    run.complete = false;
    let mut folder = RunFolder::create(Some(&out), run)?;
    let mut rejudged = HashSet::new();
    loop {
        let run = folder.run_mut();
        run.verdicts.get_or_insert_default().cases =
            history.commits[history.commits.len() - 1].cases.clone();
        run.history = Some(history.clone());
        folder.save()?;
        let has_builds_left = history.commits.len() <= args.max_builds.get();
        if let Some(position) = next_position(&history).filter(|_| has_builds_left) {
            let mut commit = untimed(position)?;
            match compare(&first, position, &cases)? {
                Ok(run) => commit.cases = cases_of(&run),
                Err(error) => {
                    log::warn!("passing over {}: {error:#}", commit.hash);
                    commit.error = Some(error.root_cause().to_string());
                }
            }
            history.insert(commit);
        } else if let Some((base, place, keys)) = next_rejudged(&history, &mut rejudged) {
            let is_late = |case: &&Case| keys.iter().any(|key| key.case == case.to_string());
            let late = Vec::from_iter(cases.iter().filter(is_late).cloned());
            let (base, commit) = (
                options.build(Some(&hashes[base]))?,
                &mut history.commits[place],
            );
            let anew = cases_of(&compare(&base, commit.position, &late)??);
            for case in (commit.cases.iter_mut()).filter(|it| keys.contains(&it.key.without_isa()))
            {
                let is_same = |new: &&Judged| new.key.without_isa() == case.key.without_isa();
                *case = anew.iter().find(is_same).unwrap_or(case).clone();
                case.note += &format!("; against {}, the first to run it", base.title);
            }
        } else {
            break;
        }
    }
    folder.run_mut().complete = true;
    report::publish(&mut folder)?;
    let verdicts = folder.run().verdicts.as_ref();
    Ok(verdicts.map_or(Outcome::Unusable, Outcome::from))
}

/// The next cases to judge against the first commit that runs them, and not the range's first: that
/// commit's position, and the place among the tried commits of one after it. `done` remembers them.
fn next_rejudged(
    history: &History,
    done: &mut HashSet<(usize, usize, Key)>,
) -> Option<(usize, usize, Vec<Key>)> {
    let starts = late_starts(history);
    for (place, commit) in history.commits.iter().enumerate().rev() {
        let earlier = starts.iter().map(|start| start.1);
        for base in earlier.filter(|&base| base < commit.position && commit.error.is_none()) {
            let keys = starts
                .iter()
                .filter(|it| it.1 == base)
                .map(|it| it.2.clone());
            let keys = Vec::from_iter(
                keys.filter(|key| done.insert((base, commit.position, key.clone()))),
            );
            if !keys.is_empty() {
                return Some((base, place, keys));
            }
        }
    }
    None
}

/// Compares two builds in a process of its own: libraries are never unloaded, and a process has room
/// for only a few. The inner error says why the commit is passed over.
fn compare(args: &mut GateArgs, builds: [&Build; 2], cases: &[Case]) -> Result<Result<Run>> {
    let (scratch, level) = (tempfile::tempdir()?, log::max_level());
    args.measure.out = Some(scratch.path().into());
    // The same notes would come with every commit; the report has them once.
    log::set_max_level(log::LevelFilter::Error);
    let precision = Some(PRECISION * args.rules.threshold());
    let status = contenders::apart(|| args.judge(cases, builds, precision)?.close().save());
    log::set_max_level(level);
    match status? {
        Some(0) => record::load(scratch.path()).map(Ok),
        status @ Some(128..) => Err(Ended {
            status,
            stopped: None,
        }
        .into()),
        _ => Ok(Err(anyhow!(
            "its library cannot be loaded, or crashes outside a call"
        ))),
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
