//! The flags that say how `gate` and `history` build a library from a tree.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::gate::{BuildCommand, BuildOptions};

#[derive(Clone, clap::Args)]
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
    /// Seconds for one build, after which it is stopped and has failed
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = duration)]
    build_timeout: Duration,
    /// The folder to build in, if not the current one.
    #[arg(skip)]
    pub folder: Option<PathBuf>,
}

impl BuildArgs {
    pub fn options(&self) -> Result<BuildOptions> {
        let command = match (self.build.clone(), self.lib.clone()) {
            (Some(shell), Some(library)) => Some(BuildCommand { shell, library }),
            (None, None) => None,
            _ => bail!("--build and --lib go together: the command, and the library that it makes"),
        };
        Ok(BuildOptions {
            command,
            folder: self.folder.clone().unwrap_or(".".into()),
            cache: self.build_dir.clone(),
            timeout: self.build_timeout,
        })
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|&seconds| seconds > 0.0);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("write seconds above 0, such as 600")
}
