//! Turning `--base` and `--head` into libraries. Builds happen in a cache, never in the checkout.

use std::env::{self, consts::DLL_PREFIX, consts::DLL_SUFFIX};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use super::git::{HOOK_VARIABLES, Repository, Snapshot};

/// A cached build that has not been used for this long is deleted.
const KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Lies in each finished build, and is as old as the build's last use.
const STAMP: &str = "last-used";

/// Starts the name of each folder that the cache may delete.
const ENTRY: &str = "layoutbench-";

/// The variables that start like this change what a compiler makes, and so are part of the key.
const BUILD_VARIABLES: [&str; 13] = [
    "CARGO_BUILD_RUST",
    "CARGO_ENCODED_",
    "CARGO_PROFILE_",
    "CARGO_TARGET_",
    "CC",
    "CFLAGS",
    "CMAKE_",
    "CPPFLAGS",
    "CXX",
    "LDFLAGS",
    "RUSTC",
    "RUSTFLAGS",
    "RUSTUP_TOOLCHAIN",
];

/// How to build a library from a tree.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Building")]
pub(crate) struct BuildArgs {
    /// The shell command that builds another project's engine; it runs in a copy of this folder
    #[arg(long, value_name = "CMD", requires = "lib")]
    build: Option<String>,
    /// The library that --build makes, relative to this folder
    #[arg(long, value_name = "PATH", requires = "build")]
    lib: Option<PathBuf>,
    /// Where builds are made and kept [default: ~/.cache/layoutbench]
    #[arg(long, value_name = "DIR")]
    build_dir: Option<PathBuf>,
}

/// One of the two things compared.
pub(crate) struct Side {
    /// What the user would call it.
    pub title: String,
    pub library: PathBuf,
    /// A build that is not kept.
    _folder: Option<TempDir>,
}

impl BuildArgs {
    pub(crate) fn is_custom(&self) -> bool {
        self.build.is_some()
    }

    /// The library that `spec` names, or that of the revision it names, or of the working tree.
    pub(crate) fn side(&self, spec: Option<&str>) -> anyhow::Result<Side> {
        if let Some(file) = spec.filter(|spec| Path::new(spec).is_file()) {
            return Ok(Side {
                title: file.into(),
                library: file.into(),
                _folder: None,
            });
        }
        let (repository, folder) = Repository::here().with_context(|| match spec {
            Some(spec) => format!("`{spec}` is not a file, and there is no repository here"),
            None => "there is no working tree here to build: name a library with --head".into(),
        })?;
        let commit = spec.map(|spec| repository.commit(spec)).transpose()?;
        let builder = Builder::new(self, folder)?;
        let (title, snapshot) = match spec.zip(commit) {
            Some((spec, commit)) if commit.starts_with(spec) => {
                (commit[..10].to_owned(), repository.at(&commit)?)
            }
            Some((spec, commit)) => (
                format!("{spec} ({})", &commit[..10]),
                repository.at(&commit)?,
            ),
            None => {
                // A library left from an earlier build could pass for up to date.
                let except = [
                    builder.cache.clone(),
                    repository.root.join(builder.product()),
                ];
                (
                    "the working tree".to_owned(),
                    repository.working_tree(&except)?,
                )
            }
        };
        // We cannot know all that a custom command reads, so work in progress is built each time.
        let keep = spec.is_some() || !self.is_custom();
        let (library, _folder) = (builder.library(&snapshot, &title, keep))
            .with_context(|| format!("cannot build {title}"))?;
        Ok(Side {
            title,
            library,
            _folder,
        })
    }
}

#[derive(Hash)]
enum Recipe {
    /// layoutbench's own engine.
    Cargo,
    /// `folder` is where the user stands, and `library` too is relative to the repository's root.
    Shell {
        command: String,
        folder: PathBuf,
        library: PathBuf,
    },
}

struct Builder {
    recipe: Recipe,
    cache: PathBuf,
    /// Keeps other gates from building in the cache at the same time.
    _lock: File,
}

impl Builder {
    fn new(args: &BuildArgs, folder: PathBuf) -> anyhow::Result<Self> {
        let recipe = match args.build.clone().zip(args.lib.as_ref()) {
            None => Recipe::Cargo,
            Some((command, lib)) => {
                let library = inside_tree(&folder.join(lib)).context(
                    "--lib must be a relative path that stays inside the repository, so that each \
                     side has its own",
                )?;
                Recipe::Shell {
                    command,
                    folder,
                    library,
                }
            }
        };
        let default = || {
            let chosen = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
            let caches = chosen
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".cache")));
            Some(caches?.join("layoutbench"))
        };
        let cache = args.build_dir.clone().or_else(default);
        let cache = cache.context("there is no home folder to build in: give --build-dir")?;
        let open = || -> std::io::Result<_> {
            fs::create_dir_all(&cache)?;
            let lock = File::create(cache.join("layoutbench.lock"))?;
            if lock.try_lock().is_err() {
                log::info!("Waiting for another gate's build");
                lock.lock()?;
            }
            Ok((cache.canonicalize()?, lock))
        };
        let (cache, _lock) = open()
            .with_context(|| format!("cannot build in {}: give --build-dir", cache.display()))?;
        Ok(Self {
            recipe,
            cache,
            _lock,
        })
    }

    /// The library's path within a built tree.
    fn product(&self) -> PathBuf {
        match &self.recipe {
            Recipe::Cargo => format!("{DLL_PREFIX}layoutbench_engine{DLL_SUFFIX}").into(),
            Recipe::Shell { library, .. } => library.clone(),
        }
    }

    fn library(
        &self,
        snapshot: &Snapshot,
        title: &str,
        keep: bool,
    ) -> anyhow::Result<(PathBuf, Option<TempDir>)> {
        let passing = (!keep)
            .then(|| TempDir::with_prefix_in(ENTRY, &self.cache))
            .transpose()?;
        let entry = match &passing {
            Some(folder) => folder.path().to_owned(),
            None => self
                .cache
                .join(format!("{ENTRY}{:016x}", self.key(snapshot))),
        };
        // A tree is never moved once built: its libraries may name each other by absolute paths.
        let tree = entry.join("tree");
        let library = tree.join(self.product());
        if entry.join(STAMP).exists() && library.is_file() {
            log::info!("Using the cached build of {title}");
        } else {
            log::info!("Building {title}");
            if tree.exists() {
                fs::remove_dir_all(&entry)?;
            }
            snapshot.write_to(&tree)?;
            self.make(&tree)?;
            let product = self.product();
            let made = library.canonicalize().ok().filter(|made| made.is_file());
            let made = made.with_context(|| format!("the build left no {}", product.display()))?;
            ensure!(
                made.starts_with(&tree),
                "{} leads out of the build",
                product.display()
            );
        }
        File::create(entry.join(STAMP))?.set_modified(SystemTime::now())?;
        self.delete_unused();
        Ok((library, passing))
    }

    fn make(&self, tree: &Path) -> anyhow::Result<()> {
        match &self.recipe {
            Recipe::Shell {
                command, folder, ..
            } => {
                let mut shell = Command::new("sh");
                // Both sides would build into that one folder.
                shell.args(["-c", command]).env_remove("CARGO_TARGET_DIR");
                run(shell, &tree.join(folder))
            }
            Recipe::Cargo => {
                ensure!(
                    tree.join("kernels/engine/Cargo.toml").exists(),
                    "it has no layoutbench-engine package; for another project, give --build \
                     and --lib"
                );
                // Shared, so that dependencies are built once. Our own crates are always rebuilt,
                // as their files have just been written.
                let target = self.cache.join("cargo");
                let mut cargo = Command::new("cargo");
                cargo.args(["build", "--release", "--package", "layoutbench-engine"]);
                cargo.arg("--target-dir").arg(&target);
                run(cargo, tree)?;
                let made = target.join("release").join(self.product());
                fs::copy(&made, tree.join(self.product()))
                    .with_context(|| format!("the build left no {}", made.display()))?;
                Ok(())
            }
        }
    }

    /// Changes with the files, the recipe, the compilers and their settings.
    fn key(&self, snapshot: &Snapshot) -> u64 {
        let version = |compiler| Command::new(compiler).arg("--version").output().ok();
        let versions = ["rustc", "cc", "c++"].map(|name| version(name).map(|said| said.stdout));
        let matters = |name: &str| BUILD_VARIABLES.iter().any(|start| name.starts_with(start));
        let mut settings: Vec<_> = env::vars_os().collect();
        settings.retain(|(name, _)| name.to_str().is_some_and(matters));
        settings.sort();
        let mut hasher = DefaultHasher::new();
        (snapshot.identity(), &self.recipe, versions, settings).hash(&mut hasher);
        hasher.finish()
    }

    /// What cannot be deleted only costs space, so errors are passed over.
    fn delete_unused(&self) {
        for entry in fs::read_dir(&self.cache).into_iter().flatten().flatten() {
            let path = entry.path();
            let used = path.join(STAMP).metadata().or_else(|_| entry.metadata());
            let age = used
                .ok()
                .and_then(|used| used.modified().ok()?.elapsed().ok());
            let is_ours = entry.file_name().to_string_lossy().starts_with(ENTRY);
            if is_ours && path.join("tree").is_dir() && age > Some(KEPT) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}

/// `path` without its dots; `None` if it is absolute or climbs out.
fn inside_tree(path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    Some(plain)
}

/// The build's output goes to stderr, as stdout is for the verdicts.
fn run(mut command: Command, folder: &Path) -> anyhow::Result<()> {
    ensure!(folder.is_dir(), "it does not have the current folder");
    command.current_dir(folder).env("PWD", folder);
    command.stdin(Stdio::null()).stdout(std::io::stderr());
    for variable in HOOK_VARIABLES {
        command.env_remove(variable);
    }
    let program = command.get_program().display().to_string();
    let status = command
        .status()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "the build failed ({status})");
    Ok(())
}
