//! `layoutbench tune`

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use layoutbench_kernels::{Isa, Wisdom};

use super::args::{CaseArgs, MeasureArgs, isa, seconds, threads};
use super::{Outcome, output};
use crate::analysis::stats::geometric_mean;
use crate::cases::{Case, Suite};
use crate::measure::{Budget, Condition, Tuned, Tuner};
use crate::record::{self, Cache};
use crate::report::{Table, terminal_table};
use crate::units;

/// An interrupted command loses the choices of about this long.
const SAVE_EVERY: Duration = Duration::from_secs(1);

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
        ..MeasureArgs::default()
    };
    let conditions = conditions.own_conditions()?;
    let mut wisdom = existing(&out)?;
    // Before the work, in case it cannot be written.
    save(&wisdom, &out)?;
    if cfg!(debug_assertions) {
        output::warn("this is a debug build, and its choices say little: build with --release");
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
                Ok(tuned) => {
                    wisdom.insert(&tuned.plan);
                    choices.push((case, condition, tuned));
                }
                Err(row) => {
                    failed |= row.status.is_failure();
                    output::warn(format_args!(
                        "no choice for `{}`: {}",
                        case.name(),
                        row.note
                    ));
                }
            }
            if saved.elapsed() > SAVE_EVERY {
                save(&wisdom, &out)?;
                saved = Instant::now();
            }
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    save(&wisdom, &out)?;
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

fn save(wisdom: &Wisdom, path: &Path) -> Result<()> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
    }
    record::replace(path, |file| Ok(write!(file, "{wisdom}")?))
}

fn summary(choices: &[(&Case, &Condition, Tuned)], out: &Path) -> String {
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
