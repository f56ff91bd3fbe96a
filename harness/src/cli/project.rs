//! `layoutbench.toml`: a project's defaults for the commands that build and time its engine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::de::{DeTable, DeValue};

use super::args::{BuildArgs, CaseArgs};
use super::compare::percent;
use crate::gate::Glue;
use crate::input;

pub(super) const FILE: &str = "layoutbench.toml";

const KEYS: [&str; 6] = ["bench", "build", "lib", "glue", "cases", "threshold"];

/// The default of `glue`: all that `init` writes, or has ever written, for a build.
const GLUE: &str =
    "layoutbench-engine engine.c engine.cpp engine.rs engine.h layoutbench.h Makefile Cargo.toml";

const MOST_BYTES: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Project {
    /// Where the file is, relative to the current folder.
    folder: PathBuf,
    build: Option<String>,
    /// These three are relative to `folder`, as the build's copy of that folder holds them.
    lib: Option<PathBuf>,
    bench: Option<PathBuf>,
    glue: Vec<PathBuf>,
    cases: Vec<PathBuf>,
    threshold: Option<f64>,
}

impl Project {
    /// Reads the nearest file from the current folder up to the repository's root, if there is one.
    pub(super) fn find() -> Result<Self> {
        let here = std::env::current_dir()?;
        let below_root = here.strip_prefix(repository_root(&here).unwrap_or(&here))?;
        let mut folder = PathBuf::new();
        for _ in below_root.ancestors() {
            let path = folder.join(FILE);
            if path.exists() {
                log::info!("Using {}", path.display());
                let read = || Self::parse(&input::read_text(&path, MOST_BYTES)?, folder);
                return read().with_context(|| format!("cannot use {}", path.display()));
            }
            folder.push("..");
        }
        Ok(Self::default())
    }

    /// Gives the flags that were left out their values from the file.
    pub(super) fn fill(
        self,
        build: &mut BuildArgs,
        cases: &mut CaseArgs,
        threshold: &mut Option<f64>,
    ) -> Result<()> {
        *threshold = threshold.or(self.threshold);
        if cases.are_default() {
            cases.files = self.cases;
        }
        // The library's path starts from the folder that the command runs in.
        let lib = build.lib.take();
        if build.build.is_none() && (self.build.is_some() || self.bench.is_some()) {
            let folder = Path::new(".").join(self.folder);
            let (here, there) = (Path::new(".").canonicalize()?, folder.canonicalize()?);
            let way_down = here.strip_prefix(there)?;
            build.lib = lib.map(|lib| way_down.join(lib)).or(self.lib);
            (build.build, build.bench, build.folder) = (self.build, self.bench, Some(folder));
            let paths = match self.glue.is_empty() {
                true => GLUE.split(' ').map(PathBuf::from).collect(),
                false => self.glue,
            };
            let marker = FILE.into();
            build.glue = Glue { marker, paths };
        } else {
            build.lib = lib.or(self.lib.map(|lib| self.folder.join(lib)));
        }
        Ok(())
    }

    fn parse(text: &str, folder: PathBuf) -> Result<Self> {
        let mut project = Self {
            folder,
            ..Self::default()
        };
        let table =
            DeTable::parse(text).map_err(|error| anyhow!("{}", error.to_string().trim()))?;
        for (key, value) in table.get_ref() {
            let line = 1 + text[..key.span().start].matches('\n').count();
            let set = project.set(key.get_ref(), value.get_ref());
            set.with_context(|| format!("line {line}"))?;
        }
        ensure!(
            project.bench.is_none() || (project.build.is_none() && project.lib.is_none()),
            "`bench` is built by cargo, so it goes with neither `build` nor `lib`"
        );
        Ok(project)
    }

    fn set(&mut self, key: &str, value: &DeValue) -> Result<()> {
        let text = |value: &DeValue, example: &str| match value.as_str().map(str::trim) {
            None | Some("") => bail!("`{key}` takes text in quotes, as in `{key} = \"{example}\"`"),
            Some(text) => Ok(text.to_owned()),
        };
        match key {
            "build" => self.build = Some(text(value, "make libengine.so")?),
            "lib" => self.lib = Some(text(value, "libengine.so")?.into()),
            "bench" => self.bench = Some(text(value, "benches/layouts.rs")?.into()),
            "cases" | "glue" => {
                let files = match value {
                    DeValue::Array(files) => files.iter().map(|file| file.get_ref()).collect(),
                    file => vec![file],
                };
                ensure!(!files.is_empty(), "`{key}` names no file");
                for file in files {
                    match key {
                        "glue" => self.glue.push(text(file, "engine.c")?.into()),
                        _ => self.cases.push(self.folder.join(text(file, "cases.txt")?)),
                    }
                }
            }
            "threshold" => {
                let number = match value {
                    DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
                    DeValue::Float(number) => number.as_str(),
                    other => other.as_str().unwrap_or_default(),
                };
                let threshold = percent(number).map_err(|remedy| anyhow!("`threshold`: {remedy}"));
                self.threshold = Some(threshold?);
            }
            _ => {
                let typed: String = key.to_lowercase().chars().take(100).collect();
                let likeness = |valid: &&str| strsim::jaro_winkler(&typed, valid);
                let nearest = KEYS
                    .iter()
                    .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                bail!(
                    "there is no key `{key:.100}`; did you mean `{}`? The keys are {}, in no section",
                    nearest.expect("there are keys"),
                    KEYS.join(", ")
                );
            }
        }
        Ok(())
    }
}

pub(super) fn repository_root(folder: &Path) -> Option<&Path> {
    let mut folders = folder.ancestors();
    folders.find(|folder| folder.join(".git").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Project, String> {
        Project::parse(text, "..".into()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn every_spelling_of_a_value_is_read() {
        for (threshold, expected) in [("3", 3.0), ("2.5", 2.5), ("'2.5 %'", 2.5), ("1_0", 10.0)] {
            let project = parse(&format!("threshold = {threshold}")).unwrap();
            assert_eq!(project.threshold, Some(expected));
        }
        assert_eq!(parse("cases = 'a'").unwrap().cases, [Path::new("../a")]);
        let cases = parse("cases = ['a', 'b']").unwrap().cases;
        assert_eq!(cases, ["../a", "../b"].map(Path::new));
    }

    #[test]
    fn a_mistake_gets_its_line_and_a_remedy() {
        for (text, complaint) in [
            ("\ntreshold = 5", "line 2: there is no key `treshold`"),
            ("treshold = 5", "did you mean `threshold`"),
            ("library = 'a.so'", "did you mean `lib`"),
            ("build_command = 'make'", "did you mean `build`"),
            ("[gate]\nlib = 'a.so'", "in no section"),
            ("lib = 3", "`lib` takes text in quotes"),
            ("build = ''", "`build` takes text in quotes"),
            ("bench = 'a.rs'\nlib = 'a.so'", "neither `build` nor `lib`"),
            ("cases = []", "names no file"),
            ("threshold = -1", "0 or more"),
            ("threshold = nan", "0 or more"),
            ("lib = 'a'\nlib = 'b'", "line 2"),
            ("build = make all", "line 1"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
