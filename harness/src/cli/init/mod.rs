//! `layoutbench init`

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::{Outcome, output, project};

const AFTER_HELP: &str = "\
It overwrites nothing. For Rust it writes benches/layouts.rs, and prints the lines to add to Cargo.toml.
For C and C++, if this folder has a Makefile of its own, the engine goes into layoutbench-engine/.

Example:
  layoutbench init --lang rust
  layoutbench run
  layoutbench gate --base HEAD";

/// Where the engine goes if one of its files' names is taken in the current folder.
const ENGINE_FOLDER: &str = "layoutbench-engine/";
const WORKFLOW: &str = ".github/workflows/layoutbench.yml";

/// Start gating your own kernels: write a function to fill in, its build and a workflow
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The language of the engine
    #[arg(long, ignore_case = true)]
    lang: Language,
    /// The git URL that Cargo.toml and the workflow get layoutbench from [default: this program's own]
    #[arg(long, value_name = "URL", default_value = env!("LAYOUTBENCH_SOURCE"), hide_default_value = true)]
    from: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    C,
    #[value(alias = "c++")]
    Cpp,
    Rust,
}

/// What one language needs.
struct Start {
    /// Paths and texts. The first holds the functions.
    files: Vec<(String, String)>,
    /// The lines of the project's file that say how to build.
    build: String,
    /// The line of .gitignore for what a build leaves behind.
    ignored: String,
    /// What is left for the user to do about the build, if anything.
    advice: Option<String>,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let source = git_url(&args.from)?;
    let Start {
        mut files,
        build,
        ignored,
        advice,
    } = match args.lang {
        Language::C => make(
            "engine.c",
            include_str!("templates/engine.c"),
            include_str!("templates/c.mk"),
        ),
        Language::Cpp => make(
            "engine.cpp",
            include_str!("templates/engine.cpp"),
            include_str!("templates/cpp.mk"),
        ),
        Language::Rust => cargo(&source)?,
    };
    let settings = include_str!("templates/layoutbench.toml.in").replace("@build@", &build);
    files.extend([(project::FILE.into(), settings), workflow(&source)?]);
    if let Some((taken, _)) = files.iter().find(|(path, _)| exists(path)) {
        bail!(
            "{taken} exists, and init overwrites nothing, so no file was written: move it away first"
        );
    }
    let ignored = format!("/results/\n{ignored}\n");
    if exists(".gitignore") {
        log::info!("note: .gitignore is left alone; it should have these lines:\n{ignored}");
    } else {
        files.push((".gitignore".into(), ignored));
    }

    for (path, text) in &files {
        create(Path::new(path), text).with_context(|| format!("cannot write {path}"))?;
        output::print(format_args!("wrote {path}"))?;
    }
    advice.map_or(Ok(()), output::print)?;
    output::print(format_args!(
        "\nCall your kernel in {}, and name its cases there. Then:\n  \
         layoutbench run               builds it, and sets it beside our kernels and the limit\n  \
         layoutbench gate --base HEAD  fails if your edits made it slower or wrong\n  \
         layoutbench history v1.0..    finds the commit that did, even one from before today",
        files[0].0
    ))?;
    if source.starts_with("file:") {
        log::warn!(
            "layoutbench is taken from {source}, which only this machine has: before you push, put \
             a URL in its place that others can reach"
        );
    }
    Ok(Outcome::Success)
}

fn make(name: &str, source: &str, makefile: &str) -> Start {
    let files = [
        (name, source),
        ("layoutbench.h", include_str!("templates/layoutbench.h")),
        ("engine.h", include_str!("templates/engine.h")),
        ("Makefile", makefile),
    ];
    let is_crowded = files.iter().any(|(name, _)| exists(name));
    let folder = if is_crowded { ENGINE_FOLDER } else { "" };
    let there = if is_crowded {
        format!("-C {folder} ")
    } else {
        String::new()
    };
    Start {
        files: (files.map(|(name, text)| (format!("{folder}{name}"), text.into()))).into(),
        build: format!("build = \"make {there}libengine.so\"\nlib = \"{folder}libengine.so\""),
        ignored: format!("/{folder}libengine.so"),
        advice: None,
    }
}

fn cargo(source: &str) -> Result<Start> {
    let lines = include_str!("templates/Cargo.toml.in").replace("@source@", &quoted(source));
    let package = exists("Cargo.toml").then(package_folder).transpose()?;
    let bench = format!(
        "{}benches/layouts.rs",
        package.as_deref().unwrap_or_default()
    );
    let mut files = vec![(
        bench.clone(),
        include_str!("templates/layouts.rs.in").into(),
    )];
    if package.is_none() {
        let package = "[package]\nname = \"engine\"\nedition = \"2021\"\n\n[workspace]\n\n";
        files.push(("Cargo.toml".into(), format!("{package}{lines}")));
    }
    Ok(Start {
        files,
        build: format!("bench = {}", quoted(&bench)),
        ignored: "/target/".into(),
        advice: package.map(|folder| {
            format!(
                "\nFor `cargo bench`, add to {folder}Cargo.toml:\n\n{}",
                lines.trim_end()
            )
        }),
    })
}

/// The way to the package here, or else to the workspace's first library. It is empty or ends in `/`.
fn package_folder() -> Result<String> {
    let arguments = ["metadata", "--no-deps", "--format-version=1"];
    let said = Command::new("cargo")
        .args(arguments)
        .output()
        .context("cannot run cargo")?;
    ensure!(
        said.status.success(),
        "{}",
        String::from_utf8_lossy(&said.stderr).trim()
    );
    let (metadata, here): (serde_json::Value, _) = (
        serde_json::from_slice(&said.stdout)?,
        std::env::current_dir()?,
    );
    let packages = metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|package| {
            let folder = Path::new(package["manifest_path"].as_str()?)
                .parent()?
                .strip_prefix(&here)
                .ok()?;
            let is_library = package["targets"]
                .as_array()?
                .iter()
                .any(|target| target["kind"][0] == "lib");
            Some((folder.join("").to_str()?.to_owned(), is_library))
        });
    let best = packages.min_by_key(|(folder, is_library)| (!folder.is_empty(), !is_library));
    Ok(best
        .context("this workspace has no package: run init in the folder of one")?
        .0)
}

/// Cargo and pip take neither a bare path nor `user@host:path`.
fn git_url(source: &str) -> Result<String> {
    let source = source.trim().trim_start_matches("git+");
    Ok(match source.split_once(':') {
        _ if source.is_empty() => {
            bail!("this build does not know where it came from: give --from URL")
        }
        Some((_, rest)) if rest.starts_with("//") => source.to_owned(),
        Some((host, path)) if host.contains('@') => format!("ssh://{host}/{path}"),
        _ => format!("file://{}", std::path::absolute(source)?.display()),
    })
}

/// A string in JSON is one in TOML and in YAML too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// GitHub reads workflows only at the root of the repository.
fn workflow(source: &str) -> Result<(String, String)> {
    let here = std::env::current_dir()?;
    let below_root = here.strip_prefix(project::repository_root(&here).unwrap_or(&here))?;
    let text = include_str!("templates/workflow.yml.in")
        .replace("@package@", &quoted(&format!("git+{source}")))
        .replace(
            "@folder@",
            &quoted(&Path::new(".").join(below_root).to_string_lossy()),
        );
    Ok(("../".repeat(below_root.iter().count()) + WORKFLOW, text))
}

/// True for a broken symbolic link too.
fn exists(path: impl AsRef<Path>) -> bool {
    fs::symlink_metadata(path).is_ok()
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}
