//! `layoutbench init`

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Outcome, output, project};

const AFTER_HELP: &str = "\
It overwrites nothing. If this folder has a build file of its own, the engine goes into
layoutbench-engine/.

Example:
  layoutbench init --lang c
  git add . && git commit -m 'Gate the kernels'
  layoutbench gate --base HEAD";

/// Where the engine goes if one of its files' names is taken in the current folder.
const ENGINE_FOLDER: &str = "layoutbench-engine/";
const WORKFLOW: &str = ".github/workflows/layoutbench.yml";

/// Start gating your own kernels: write an engine to fill in, its build, cases and a workflow
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The language of the engine
    #[arg(long, ignore_case = true)]
    lang: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    C,
    #[value(alias = "c++")]
    Cpp,
    Rust,
}

/// A file's name and its text.
type Template = (&'static str, &'static str);

impl Language {
    /// The source comes first.
    fn engine_files(self) -> [Template; 4] {
        let [source, build_file] = match self {
            Self::C => [
                ("engine.c", include_str!("templates/engine.c")),
                ("Makefile", include_str!("templates/c.mk")),
            ],
            Self::Cpp => [
                ("engine.cpp", include_str!("templates/engine.cpp")),
                ("Makefile", include_str!("templates/cpp.mk")),
            ],
            Self::Rust => [
                ("engine.rs", include_str!("templates/engine.rs.in")),
                ("Cargo.toml", include_str!("templates/Cargo.toml.in")),
            ],
        };
        let header = ("engine.h", include_str!("templates/engine.h"));
        let cases = ("cases.txt", include_str!("templates/cases.txt"));
        [source, header, build_file, cases]
    }

    /// The build command, the library that it makes, and all that it leaves behind.
    fn build(self) -> [&'static str; 3] {
        match self {
            Self::C | Self::Cpp => ["make libengine.so", "libengine.so", "libengine.so"],
            Self::Rust => [
                // As in the Makefiles, a change to one function then shifts no other's loops.
                "CARGO_BUILD_RUSTFLAGS=-Cllvm-args=-align-all-functions=6 \
                 cargo build --release --target-dir target",
                "target/release/libengine.so",
                "target/",
            ],
        }
    }
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let engine = args.lang.engine_files();
    let is_crowded = engine.iter().any(|(name, _)| exists(name));
    let folder = if is_crowded { ENGINE_FOLDER } else { "" };
    let mut files: Vec<(PathBuf, String)> = engine
        .iter()
        .map(|(name, text)| (format!("{folder}{name}").into(), (*text).to_owned()))
        .collect();
    files.push((project::FILE.into(), settings(args.lang, folder)));
    files.push(workflow()?);
    if let Some((taken, _)) = files.iter().find(|(path, _)| exists(path)) {
        bail!(
            "{} exists, and init overwrites nothing, so no file was written: move it away first",
            taken.display()
        );
    }
    let [.., products] = args.lang.build();
    let ignored = format!("/results/\n/{folder}{products}\n");
    if exists(".gitignore") {
        log::info!("note: .gitignore is left alone; it should have these lines:\n{ignored}");
    } else {
        files.push((".gitignore".into(), ignored));
    }

    for (path, text) in &files {
        create(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        output::print(format_args!("wrote {}", path.display()))?;
    }
    output::print(format_args!(
        "\nNext:\n  \
         1. Commit these files. `layoutbench gate --base HEAD` then compares your edits with them.\n  \
         2. Call your kernels in {folder}{}, and list your shapes in {folder}cases.txt.\n  \
         3. On GitHub, set the repository variable LAYOUTBENCH_PACKAGE to what pip installs\n     \
         layoutbench from: the address of a wheel, or git+URL.",
        engine[0].0
    ))?;
    Ok(Outcome::Success)
}

fn settings(language: Language, folder: &str) -> String {
    let [command, library, _] = language.build();
    let command = match folder {
        "" => command.to_owned(),
        folder => format!("cd {folder} && {command}"),
    };
    include_str!("templates/layoutbench.toml.in")
        .replace("@build@", &command)
        .replace("@lib@", &format!("{folder}{library}"))
        .replace("@cases@", &format!("{folder}cases.txt"))
}

/// GitHub reads workflows only at the root of the repository.
fn workflow() -> Result<(PathBuf, String)> {
    let here = std::env::current_dir()?;
    let below_root = here.strip_prefix(project::repository_root(&here).unwrap_or(&here))?;
    let root = PathBuf::from_iter(below_root.iter().map(|_| ".."));
    // A string in JSON is one in YAML.
    let folder = serde_json::to_string(&Path::new(".").join(below_root))?;
    let text = include_str!("templates/workflow.yml.in").replace("@folder@", &folder);
    Ok((root.join(WORKFLOW), text))
}

/// True for a broken symbolic link too.
fn exists(path: impl AsRef<Path>) -> bool {
    fs::symlink_metadata(path).is_ok()
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}
