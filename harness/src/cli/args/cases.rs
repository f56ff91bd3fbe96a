//! The flags that choose cases, shared by every command that takes `CASES`.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use regex::Regex;

use crate::cases::{Case, MAX_CASES, Op, Suite, survey};
use crate::cli::output;
use crate::input::{self, Workload};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cases")]
pub(crate) struct CaseArgs {
    /// Case lists, oneDNN verbose logs, benchdnn batch files or XLA HLO text; `-` reads a pipe
    #[arg(value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
    /// A case, such as 'reorder f32 1x{1..65}x56x56 nchw nChw16c' (repeatable)
    #[arg(long = "case", value_name = "LINE")]
    pub(crate) lines: Vec<String>,
    /// A built-in suite (repeatable)
    #[arg(
        long = "suite",
        value_name = "NAME",
        value_delimiter = ',',
        ignore_case = true
    )]
    pub(crate) suites: Vec<Suite>,
    /// What `--suite survey` draws its cases from [default: 0]
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

/// Which of a command's cases to keep, and whether only to list them.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cases")]
pub(crate) struct Selection {
    /// Keep the cases whose canonical form or name matches
    #[arg(long, value_name = "REGEX")]
    pub(crate) filter: Option<Regex>,
    /// Keep every Nth case, starting with the Ith; I counts from 1
    #[arg(long, value_name = "I/N")]
    pub(crate) shard: Option<Shard>,
    /// Print each distinct canonical case and measure nothing
    #[arg(long)]
    pub(crate) list: bool,
}

impl CaseArgs {
    pub(crate) fn are_default(&self) -> bool {
        self.files.is_empty() && self.lines.is_empty() && self.suites.is_empty()
    }

    /// The cases that the suites named, or else `default`, also want on misaligned buffers.
    pub(crate) fn also_misaligned(&self, default: Suite) -> Vec<Case> {
        let suites = self
            .suites
            .iter()
            .copied()
            .chain(self.are_default().then_some(default));
        suites.flat_map(Suite::also_misaligned).collect()
    }

    /// The cases to measure, `default` standing in if none are named. `None` under `--list`,
    /// which has then been printed.
    pub(crate) fn cases(&self, default: impl FnOnce() -> Vec<Case>) -> Result<Option<Vec<Case>>> {
        ensure!(
            self.seed.is_none() || self.suites.contains(&Suite::Survey),
            "--seed is for the survey alone; add `--suite survey`"
        );
        if self.are_default() {
            return self.selection.apply(default());
        }
        let files = self.files.iter().map(|path| read(path));
        let lines = self.lines.iter().map(|line| input::from_line(line));
        let mut cases = Vec::new();
        for workload in files.chain(lines) {
            let workload = workload?;
            workload.warn();
            cases.extend(workload.cases().cloned());
            if cases.len() > MAX_CASES {
                cases = distinct(cases)?;
            }
        }
        let seed = self.seed.unwrap_or(survey::DEFAULT_SEED);
        cases.extend(self.suites.iter().flat_map(|suite| suite.cases_from(seed)));
        self.selection.apply(cases)
    }
}

impl Selection {
    /// The distinct cases that pass the filter and fall in the shard, in their order. `None`
    /// under `--list`, which has then been printed.
    pub(crate) fn apply(&self, cases: Vec<Case>) -> Result<Option<Vec<Case>>> {
        let mut cases = distinct(cases)?;
        let Some(first) = cases.first().cloned() else {
            ensure!(self.list, "there is nothing that can be measured");
            return Ok(None);
        };
        if let Some(filter) = &self.filter {
            cases
                .retain(|case| filter.is_match(&case.to_string()) || filter.is_match(&case.name()));
            ensure!(
                !cases.is_empty(),
                "no case matches --filter `{filter}`; it is tried on each case's canonical form, \
                 such as `{first}`, and on its name, such as `{}`",
                first.name()
            );
        }
        if let Some(shard) = self.shard {
            let all = cases.len();
            let own = cases.into_iter().skip(shard.index - 1).step_by(shard.count);
            cases = own.collect();
            ensure!(
                self.list || !cases.is_empty(),
                "shard {shard} is empty; use no more shards than there are cases ({all})"
            );
        }
        if !self.list {
            return Ok(Some(cases));
        }
        cases.iter().try_for_each(output::print)?;
        Ok(None)
    }
}

fn read(path: &Path) -> Result<Workload> {
    if let Some(text) = path.to_str().filter(|_| !path.exists()) {
        if Suite::from_str(text, true).is_ok() {
            bail!("there is no file `{text}`; for the suite, write `--suite {text}`");
        }
        let first_word = text.split_whitespace().next();
        if first_word.is_some_and(|word| word.parse::<Op>().is_ok()) {
            bail!("there is no file `{text}`; a case is given in quotes, as `--case 'LINE'`");
        }
    }
    input::read(path)
}

fn distinct(mut cases: Vec<Case>) -> Result<Vec<Case>> {
    let mut seen = HashSet::new();
    cases.retain(|case| seen.insert(case.clone()));
    ensure!(
        cases.len() <= MAX_CASES,
        "there are more than {MAX_CASES} distinct cases, the limit for one command"
    );
    Ok(cases)
}

/// One of `count` parts of a list of cases, dealt out in turn so that sweeps are shared evenly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/');
        match numbers.map(|(index, count)| (index.trim().parse(), count.trim().parse())) {
            Some((Ok(index), Ok(count))) if (1..=count).contains(&index) => {
                Ok(Self { index, count })
            }
            _ => Err("write I/N with I from 1 to N, such as 2/4"),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
