//! The engines of `run`, `why` and `profile`, and the cases that a user's functions bring along.

use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process;

use anyhow::Result;

use super::args::{BuildArgs, CaseArgs, MeasureArgs};
use super::project::Project;
use super::{Outcome, exit_code};
use crate::cases::Case;
use crate::engines::{self, BUILT_IN, Engine};
use crate::measure::{self, Ended};

type Engines = Vec<Box<dyn Engine>>;

/// Those of `--engine`; or else the project's own, if there is a project, and ours.
pub(super) struct Contenders {
    named: Vec<String>,
    /// What to call the project's library, and where it is.
    project: Option<(String, PathBuf)>,
}

impl Contenders {
    /// Builds the project's engine, and fills `cases` in from the project's file.
    pub fn choose(args: &MeasureArgs, cases: &mut CaseArgs) -> Result<Self> {
        let mut build = BuildArgs::default();
        Project::find()?.fill(&mut build, cases, &mut None)?;
        let (named, mut project) = (args.engines_or_ours(), None);
        if args.engines.is_empty() {
            let is_needed = !cases.selection.list || cases.are_default();
            if is_needed && (build.build.is_some() || build.bench.is_some()) {
                let name = build.lib.clone().unwrap_or_default().display().to_string();
                // A profile is read after this command has ended.
                project = Some((name, build.options()?.build(None)?.keep()));
            }
        }
        Ok(Self { named, project })
    }

    pub fn has_users(&self) -> bool {
        self.project.is_some() || self.named.iter().any(|name| engines::is_users(name))
    }

    pub fn load(&self) -> Result<Engines> {
        let own = self
            .project
            .iter()
            .map(|(name, path)| engines::load_project(name, path));
        let all = own.chain([engines::load_all(&self.named)]);
        Ok(Result::<Vec<_>>::from_iter(all)?
            .into_iter()
            .flatten()
            .collect())
    }

    /// The first that is written for the case.
    pub fn load_for(&self, case: &Case) -> Result<Engines> {
        let mut all = self.load()?;
        let engine = all.swap_remove(all.iter().position(|it| it.takes(case)).unwrap_or(0));
        if self.project.is_some() && engine.name() == BUILT_IN {
            log::info!(
                "no function of this project is written for `{case}`, so this is about {BUILT_IN}'s kernels"
            );
        }
        Ok(vec![engine])
    }

    /// As [`CaseArgs::cases`], with those of any functions before `default`.
    pub fn cases(
        &self,
        cases: &CaseArgs,
        args: &MeasureArgs,
        default: impl FnOnce() -> Vec<Case>,
    ) -> Result<Option<Vec<Case>>> {
        match self.has_users() {
            true => cases_of(|| self.load(), cases, args, default),
            false => cases.cases(default),
        }
    }
}

/// As [`CaseArgs::cases`], with those of the functions that `load` gives before `default`. They are
/// loaded in another process, since this one must stay fit to fork.
pub(super) fn cases_of(
    load: impl FnOnce() -> Result<Engines>,
    cases: &CaseArgs,
    args: &MeasureArgs,
    default: impl FnOnce() -> Vec<Case>,
) -> Result<Option<Vec<Case>>> {
    if !cases.are_default() {
        return cases.cases(default);
    }
    let (mut file, mut lines) = (tempfile::tempfile()?, String::new());
    let status = apart(|| {
        measure::supervise(args.timeout())?;
        let mut defined = load()?.into_iter().flat_map(|engine| engine.cases());
        Ok(defined.try_for_each(|case| writeln!(file, "{}", case.name()))?)
    })?;
    if status != Some(0) {
        let stopped = None;
        return Err(Ended { status, stopped }.into());
    }
    file.rewind()
        .and_then(|()| file.read_to_string(&mut lines))?;
    let defined = Result::<Vec<Case>>::from_iter(lines.lines().map(str::parse))?;
    cases.cases(|| {
        if defined.is_empty() {
            default()
        } else {
            defined
        }
    })
}

/// Runs `work`, which forks as a [`measure::Session`] does, and ends the child with it. Gives the
/// child's exit status, or `None` if it crashed.
pub(super) fn apart(work: impl FnOnce() -> Result<()>) -> Result<Option<u8>> {
    let (parent, result) = (process::id(), work());
    if process::id() != parent {
        // Unwinding further would delete the parent's temporary files.
        process::exit(exit_code(result.map(|()| Outcome::Success)).into());
    }
    result.map_or_else(
        |error| Ok(error.downcast::<Ended>()?.status),
        |()| Ok(Some(0)),
    )
}
