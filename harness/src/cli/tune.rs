//! `layoutbench tune`

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use layoutbench_kernels::{Isa, Wisdom};

use super::args::{CaseArgs, MeasureArgs, isa, offset, seconds, threads};
use super::{Outcome, output};
use crate::analysis::stats::geometric_mean;
use crate::cases::{Case, Suite};
use crate::measure::{Budget, Condition, Tuned, Tuner};
use crate::record::{self, Cache};
use crate::report::{Table, terminal_table};
use crate::units;

/// An interrupted command loses the choices of about this long.
const SAVE_EVERY: Duration = Duration::from_secs(1);

type Choice<'a> = (&'a Case, &'a Condition, Tuned);

const EXAMPLES: &str = "\
Examples:
  layoutbench tune verbose.log --threads 4 --out model.wisdom
  layoutbench run verbose.log --threads 4 --wisdom model.wisdom";

/// Choose each case's plan by timing, and save the choices; without cases, the suite `quick`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The file for the choices; those that it has for other cases or CPUs stay
    #[arg(long, value_name = "FILE", required_unless_present = "list")]
    out: Option<PathBuf>,
    /// Thread counts, each with choices of its own; `all` is every usable CPU [default: 1,all]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = threads)]
    threads: Vec<usize>,
    /// The instruction set: portable, avx2, avx512 or neon [default: the best]
    #[arg(long, value_parser = isa)]
    isa: Option<Isa>,
    /// `warm`, or `consumed` for plans whose output is read next [default: warm]
    #[arg(
        long,
        value_name = "STATE,...",
        value_delimiter = ',',
        ignore_case = true,
        hide_possible_values = true
    )]
    cache: Vec<Cache>,
    /// Time each choice against the estimate's on buffers that start so far past a cache line
    #[arg(long, value_name = "BYTES", value_parser = offset, default_value = "0")]
    offset: usize,
    /// Seconds to time each choice against the estimate's
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "0.05")]
    time: f64,
    #[command(flatten)]
    cases: CaseArgs,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let (Some(cases), Some(out)) = (args.cases.cases(|| Suite::Quick.cases())?, args.out) else {
        return Ok(Outcome::Success);
    };
    let is_warm = |cache: &Cache| matches!(cache, Cache::Warm | Cache::Consumed);
    ensure!(
        args.cache.iter().all(is_warm),
        "plans are chosen on warm buffers: write `--cache warm`, `--cache consumed` or both"
    );
    let conditions = MeasureArgs {
        threads: args.threads,
        cache: args.cache,
        offset: vec![args.offset],
        ..MeasureArgs::default()
    };
    let conditions = conditions.own_conditions()?;
    // Before the work, in case it cannot be written.
    save(&[], &out)?;
    if cfg!(debug_assertions) {
        log::warn!("this is a debug build, and its choices say little: build with --release");
    }

    let (mut tuner, budget) = (
        Tuner::new(args.isa),
        Budget(Duration::from_secs_f64(args.time)),
    );
    let progress = output::progress(cases.len() * conditions.len());
    let (mut choices, mut failed, mut saved) = (Vec::new(), false, Instant::now());
    for case in &cases {
        progress.set_message(case.name());
        for condition in &conditions {
            match tuner.tune(case, condition, budget) {
                Ok(tuned) => choices.push((case, condition, tuned)),
                Err(row) => {
                    failed |= row.status.is_failure();
                    log::warn!("no choice for `{}`: {}", case.name(), row.note);
                }
            }
            if saved.elapsed() > SAVE_EVERY {
                save(&choices, &out)?;
                saved = Instant::now();
            }
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    save(&choices, &out)?;
    ensure!(failed || !choices.is_empty(), "nothing could be tuned");
    output::print(summary(&choices, &out))?;
    Ok(if failed {
        Outcome::Failed
    } else {
        Outcome::Success
    })
}

/// What the file holds already. Anything but wisdom is never overwritten.
fn existing(path: &Path) -> Result<Wisdom> {
    let refusal = || {
        format!(
            "--out {} is left as it is; name another file",
            path.display()
        )
    };
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Wisdom::default()),
        Ok(found) if !found.is_file() => {
            Err(anyhow::anyhow!("it is not a file")).with_context(refusal)
        }
        Ok(found) if found.len() == 0 => Ok(Wisdom::default()),
        _ => Wisdom::read(path).with_context(refusal),
    }
}

/// Adds the choices to what the file holds by now, since another command may be saving to it too.
/// The user's comments stay.
fn save(choices: &[Choice], path: &Path) -> Result<()> {
    let path = (path.canonicalize()).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    // The file is replaced, so it cannot hold the lock. Some file systems have no locks.
    let _lock = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
    let (mut wisdom, mut old) = (existing(&path)?, Vec::new());
    choices
        .iter()
        .for_each(|(.., tuned)| wisdom.insert(&tuned.plan));
    if let Ok(file) = File::open(&path) {
        DecodeReaderBytes::new(file).read_to_end(&mut old)?;
    }
    let (old, new) = (String::from_utf8_lossy(&old), wisdom.to_string());
    let comments = (old.split(['\n', '\r'])).filter(|line| line.trim_start().starts_with('#'));
    let mut lines = comments.chain(new.lines());
    record::replace(&path, |file| {
        Ok(lines.try_for_each(|line| writeln!(file, "{line}"))?)
    })
}

fn summary(choices: &[Choice], out: &Path) -> String {
    let gain = |(.., tuned): &(_, _, Tuned)| tuned.estimated_ns / tuned.ns;
    let table = Table::of("Plans by estimate and as tuned", choices)
        .column("case", |(case, ..)| case.name())
        .if_varied("threads", |(_, condition, _)| condition.threads)
        .if_varied("cache", |(_, condition, _)| condition.cache.to_string())
        .time("estimate", |(.., tuned)| tuned.estimated_ns)
        .time("tuned", |(.., tuned)| tuned.ns)
        .factor("gain", gain);
    let gains = || choices.iter().map(gain);
    format!(
        "{}\n\nSaved {} to {}. Faster than the estimate's: {}. Gain over all: {} (geometric mean).",
        terminal_table(&table.done()).trim_end(),
        units::count(choices.len(), "choice"),
        out.display(),
        gains().filter(|&gain| gain > 1.0).count(),
        units::factor(geometric_mean(gains()).unwrap_or(1.0)),
    )
}
