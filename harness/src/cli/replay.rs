//! `layoutbench replay`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Outcome;
use crate::analysis::replay;
use crate::cli::args::{MeasureArgs, Selection};
use crate::cli::session;
use crate::engines::{self, Engine};
use crate::input;
use crate::machine;
use crate::record::{Cache, Host, Recorder, Row, Run, RunFolder, Status};

/// A trace holds hundreds of cases, and the costliest of them hold nearly all of its time.
const MOST_TRACED_CASES: usize = 96;

const AFTER_HELP: &str = "\
Unless flags say otherwise, each case is measured warm and fresh for 0.1 s, on the file's thread
count where this machine has it. Of a profiler's trace, the costliest 96 cases are measured warm
for 0.02 s; for PyTorch's, also with `torch` and `lb.copy` if the Python package runs the command.

Two logs or traces of one model are set side by side instead, and nothing is measured.

Examples:
  layoutbench replay trace.json
  ONEDNN_VERBOSE=1 python model.py > verbose.log
  layoutbench replay verbose.log --engine onednn --engine layoutbench
  layoutbench replay before.json after.json";

/// Measure a model's layout changes, rank them by what they cost it, and name the remedies
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// A PyTorch trace, ONNX Runtime profile, oneDNN verbose log, XLA HLO text, benchdnn batch
    /// file or case list; `-` reads a pipe
    file: PathBuf,
    /// A second log or trace of the same model, to compare with the first
    other_log: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    measure: MeasureArgs,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    if let Some(other) = &args.other_log {
        return compare_logs([&args.file, other], &args);
    }
    let workload = input::read(&args.file)?;
    workload.warn();
    let recorder = workload.recorder();
    let is_trace = recorder != Recorder::OneDnn;
    if is_trace && workload.entries.is_empty() && !args.selection.list {
        return publish_unmeasured(&args, |run| {
            run.replay = Some(replay::record(&workload, &[], &[], &run.host))
        });
    }
    let Some(cases) = args.selection.apply(replay::costliest_first(&workload))? else {
        return Ok(Outcome::Success);
    };
    // A model has dozens of cases, and their sum matters more than any one of them.
    args.measure
        .time
        .get_or_insert(if is_trace { 0.02 } else { 0.1 });
    if args.measure.cache.is_empty() && !is_trace {
        args.measure.cache = vec![Cache::Warm, Cache::Fresh];
    }
    if args.measure.threads.is_empty() {
        let usable = machine::usable_cpus();
        let logged = workload.log.as_ref().and_then(|log| log.threads);
        let threads = logged.map_or(usable, |logged| logged.min(usable));
        if let Some(logged) = logged.filter(|&logged| logged > threads) {
            log::warn!("the log ran on {logged} threads, but only {usable} can run here");
        }
        args.measure.threads = vec![threads];
    }

    let adds_python = recorder.is_pytorch() && args.measure.engines.is_empty();
    let mut session = session::start("replay", &args.measure, || match adds_python {
        true => python_engines_and_ours(),
        false => engines::load_all(&args.measure.engines_or_ours()),
    })?;
    session.run_mut().settings.shard = args.selection.shard.map(|shard| shard.to_string());
    if workload.skipped.count() > replay::MAX_SKIPPED as u64 {
        let (all, kept) = (workload.skipped.count(), replay::MAX_SKIPPED);
        session.warn(format_args!(
            "of {all} skipped lines, the report counts the first {kept}"
        ));
    }
    // Recorded first as well, so that an interrupted run keeps the log's side.
    let record =
        |run: &mut Run| run.replay = Some(replay::record(&workload, &cases, &run.rows, &run.host));
    record(session.run_mut());
    let measured = if is_trace {
        cases.len().min(MOST_TRACED_CASES)
    } else {
        cases.len()
    };
    session::measure_all(&mut session, &cases[..measured])?;
    if adds_python {
        // That engines which nobody named decline oneDNN's blocked layouts is no news.
        let is_news =
            |row: &Row| row.status != Status::Skipped || row.key.engine == engines::BUILT_IN;
        session.run_mut().rows.retain(is_news);
    }
    record(session.run_mut());
    session::finish(session)
}

/// PyTorch and `lb.copy` where they can be had, and our kernels.
fn python_engines_and_ours() -> Result<Vec<Box<dyn Engine>>> {
    let load = |name: &str| engines::load_all(&[name.into()]);
    let python = [replay::TORCH, replay::LB_COPY]
        .map(load)
        .into_iter()
        .flatten()
        .flatten();
    Ok(python.chain(load(engines::BUILT_IN)?).collect())
}

fn compare_logs([first, second]: [&PathBuf; 2], args: &Args) -> Result<Outcome> {
    let Selection {
        filter,
        shard,
        list,
    } = &args.selection;
    ensure!(
        args.measure.engines.is_empty() && filter.is_none() && shard.is_none() && !list,
        "two logs are compared whole, and nothing is measured; give one log with `--engine`, \
         `--filter`, `--shard` or `--list`"
    );
    let workloads = [input::read(first)?, input::read(second)?];
    let pair = replay::record_pair(workloads.each_ref())?;
    workloads.iter().for_each(input::Workload::warn);
    publish_unmeasured(args, |run| run.log_pair = Some(pair))
}

/// Stores and reports a run that holds only what `fill` takes from files.
fn publish_unmeasured(args: &Args, fill: impl FnOnce(&mut Run)) -> Result<Outcome> {
    let mut run = Run::new(Host::detect(), session::invocation("replay", &args.measure));
    fill(&mut run);
    run.complete = true;
    super::report::publish(&mut RunFolder::create(args.measure.out.as_deref(), run)?)?;
    Ok(Outcome::Success)
}
