//! The flags that say how `gate` and `history` build a library from a tree.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::gate::{BuildOptions, Glue, Recipe};

const DEFAULT_TIMEOUT: f64 = 1800.0;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Building")]
pub(crate) struct BuildArgs {
    /// The shell command that builds another project's engine; it runs in a copy of this folder
    #[arg(long, value_name = "CMD")]
    pub build: Option<String>,
    /// The library that --build makes, relative to this folder
    #[arg(long, value_name = "PATH")]
    pub lib: Option<PathBuf>,
    /// Where builds are made and kept [default: ~/.cache/layoutbench]
    #[arg(long, value_name = "DIR")]
    build_dir: Option<PathBuf>,
    /// Seconds for one build, after which it is stopped and has failed [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = super::measure::timeout)]
    build_timeout: Option<f64>,
    /// The folder to build in, if not the current one.
    #[arg(skip)]
    pub folder: Option<PathBuf>,
    /// These two come from the project's file alone.
    #[arg(skip)]
    pub bench: Option<PathBuf>,
    #[arg(skip)]
    pub glue: Glue,
}

impl BuildArgs {
    pub fn options(&self) -> Result<BuildOptions> {
        let recipe = match (self.build.clone(), self.lib.clone()) {
            (Some(shell), Some(library)) => Recipe::Command { shell, library },
            (None, None) => self.bench.clone().map_or(Recipe::Own, Recipe::Bench),
            _ => bail!("--build and --lib go together: the command, and the library that it makes"),
        };
        Ok(BuildOptions {
            recipe,
            glue: self.glue.clone(),
            folder: self.folder.clone().unwrap_or(".".into()),
            cache: self.build_dir.clone(),
            timeout: Duration::from_secs_f64(self.build_timeout.unwrap_or(DEFAULT_TIMEOUT)),
        })
    }
}
