//! `layoutbench compare`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use regex::Regex;

use super::Outcome;
use super::report;
use crate::analysis::{self, Source, compare, drift};
use crate::record::{self, Conclusion, Judged, Verdicts};

const AFTER_HELP: &str = "\
Rows are judged by their share of the limit, so that a machine's drift cancels. Separate runs still
differ far more than builds that take turns: for small changes, use `layoutbench gate`.

Examples:
  layoutbench compare results/before results/after
  layoutbench compare baseline results/today --noise 10 --allow zero-pad --out comparison";

/// Fail if a stored run is slower than another, or wrong
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The run to compare with: its folder, or a folder of its shards
    base: PathBuf,
    /// The run to judge
    head: PathBuf,
    #[command(flatten)]
    rules: Rules,
    /// How far runs of the same code differ on this machine; no smaller change counts
    #[arg(long, value_name = "PERCENT", default_value_t = drift::NOISE_PERCENT, value_parser = percent)]
    noise: f64,
    /// Judge times from different CPUs too, although a change may then be the CPU's
    #[arg(long)]
    across_cpus: bool,
    /// Where to write the report [default: a new folder under ./results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// What counts as a regression, for `compare` and `gate`.
#[derive(clap::Args)]
pub(crate) struct Rules {
    /// The slowdown that is tolerated [default: 5]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub(super) threshold: Option<f64>,
    /// Accept a slowdown in the cases that match; may be repeated
    #[arg(long, value_name = "REGEX", value_parser = allowance)]
    allow: Vec<Regex>,
    /// Exit 3 for any case that is undecided or missing, and not only for one that looks slower
    #[arg(long)]
    strict: bool,
    /// Fail on wrong outputs and crashes alone
    #[arg(long)]
    report_only: bool,
}

impl Rules {
    pub(crate) fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(5.0)
    }

    /// The rules, with no case judged yet.
    pub(crate) fn verdicts(&self, base: &str, head: &str) -> Verdicts {
        Verdicts {
            base: base.to_owned(),
            head: head.to_owned(),
            threshold_percent: self.threshold(),
            strict: self.strict,
            report_only: self.report_only,
            ..Verdicts::default()
        }
    }

    pub(crate) fn allows(&self, case: &str) -> bool {
        self.allow.iter().any(|allow| allow.is_match(case))
    }
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let sides = [side("base", &args.base)?, side("head", &args.head)?];
    let [base, head] = [&args.base, &args.head].map(|path| path.display().to_string());
    let rules = args.rules.verdicts(&base, &head);
    let mut verdicts = compare::judge(
        &sides[0].run,
        &sides[1].run,
        rules,
        args.noise,
        args.across_cpus,
    );
    for Judged { key, allowed, .. } in &mut verdicts.cases {
        *allowed =
            args.rules.allows(&key.case) || args.rules.allows(&sides[1].run.case_name(&key.case));
    }
    verdicts.warnings.iter().for_each(|it| log::warn!("{it}"));
    let folder = record::folder_without_a_run(args.out.as_deref(), "compare")?;
    record::write_results(&folder, sides.iter().map(|side| &side.run))?;
    let text = crate::report::write(&folder, &sides, Some(&verdicts))?;
    report::show(text, &folder)?;
    Ok(Outcome::from(&verdicts))
}

fn side(name: &str, path: &Path) -> Result<Source> {
    match <[Source; 1]>::try_from(analysis::open(&[path.to_owned()])?) {
        Ok([source]) => Ok(Source {
            name: name.to_owned(),
            ..source
        }),
        Err(runs) => bail!(
            "{} holds {} separate runs: name one of them as the {name}",
            path.display(),
            runs.len()
        ),
    }
}

pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|number| (0.0..=1e6).contains(number))
        .ok_or("write a percentage of 0 or more, such as 5 or 2.5")
}

/// Refuses what an unset shell variable leaves of a pattern, such as `` or `copy|`. `.*` is meant.
fn allowance(text: &str) -> Result<Regex> {
    let pattern = Regex::new(text)?;
    let has_empty_part = pattern.is_match("") && pattern.is_match("\0") && !text.contains(".*");
    if text.trim().is_empty() || has_empty_part {
        bail!("a blank pattern or alternative matches every case; if that is meant, write `.`");
    }
    Ok(pattern)
}

impl From<&Verdicts> for Outcome {
    fn from(verdicts: &Verdicts) -> Self {
        match verdicts.conclusion() {
            Conclusion::Passed | Conclusion::PassedInPart => Self::Success,
            Conclusion::Undecided => Self::Undecided,
            Conclusion::NothingCompared | Conclusion::Unfinished => Self::Unusable,
            Conclusion::Failed => Self::Failed,
        }
    }
}
