//! Turning revisions and the working tree into libraries, in a cache and never in the checkout.

use std::collections::BTreeSet;
use std::env::{self, consts::DLL_PREFIX, consts::DLL_SUFFIX};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::cache::Cache;
use super::cargo;
use super::git::Repository;
use super::process::run;
use super::snapshot::{Snapshot, working_files};
use crate::text;

/// The variables that start like this change what a compiler makes, and so are part of the key.
const BUILD_VARIABLES: &str = "CARGO_BUILD_RUST CARGO_ENCODED_ CARGO_PROFILE_ CARGO_TARGET_ CC \
                               CFLAGS CMAKE_ CPPFLAGS CXX LDFLAGS RUSTC RUSTFLAGS RUSTUP_TOOLCHAIN";

pub(crate) struct BuildOptions {
    pub recipe: Recipe,
    pub glue: Glue,
    /// The folder of the checkout, in whose copy the build runs. Other paths start there.
    pub folder: PathBuf,
    pub cache: Option<PathBuf>,
    pub timeout: Duration,
}

/// How a tree becomes a library.
#[derive(Hash, PartialEq)]
pub(crate) enum Recipe {
    /// layoutbench's own engine.
    Own,
    Command {
        shell: String,
        library: PathBuf,
    },
    /// The source of a Cargo bench target that defines functions.
    Bench(PathBuf),
}

/// The files that tie a project's kernels to layoutbench.
#[derive(Clone, Default)]
pub(crate) struct Glue {
    /// A commit that lacks this file is from before the glue, and gets the working tree's.
    pub marker: PathBuf,
    /// Files and folders.
    pub paths: Vec<PathBuf>,
}

/// A library to time.
pub(crate) struct Build {
    /// What the user would call it.
    pub title: String,
    pub library: PathBuf,
    /// The abbreviated commit that it was built from, with `-dirty` for uncommitted changes.
    pub commit: Option<String>,
    /// Holds a build that is not kept.
    folder: Option<TempDir>,
}

impl Build {
    /// The library, which now stays in the cache like a revision's.
    pub fn keep(self) -> PathBuf {
        self.folder.map(TempDir::keep);
        self.library
    }
}

impl BuildOptions {
    /// The library that `spec` names, or that of the revision it names, or of the working tree.
    pub fn build(&self, spec: Option<&str>) -> Result<Build> {
        if let Some(file) = spec.filter(|spec| Path::new(spec).is_file()) {
            return Ok(Build {
                title: file.into(),
                library: file.into(),
                commit: None,
                folder: None,
            });
        }
        let around = Repository::around(&self.folder).with_context(|| match spec {
            Some(spec) => format!("`{spec}` is not a file, and there is no repository here"),
            None => "there is no git repository here, whose files would be built: run `git init`, or name a library".into(),
        })?;
        let builder = Builder::new(self, around)?;
        spec.map_or_else(|| builder.working_tree(), |spec| builder.revision(spec))
    }
}

struct Builder<'a> {
    options: &'a BuildOptions,
    repository: Repository,
    /// Where the command runs, and the library that it makes, within a tree.
    folder: PathBuf,
    product: PathBuf,
}

impl<'a> Builder<'a> {
    fn new(options: &'a BuildOptions, (repository, folder): (Repository, PathBuf)) -> Result<Self> {
        let product = match &options.recipe {
            Recipe::Own | Recipe::Bench(_) => {
                format!("{DLL_PREFIX}layoutbench_engine{DLL_SUFFIX}").into()
            }
            Recipe::Command { library, .. } => inside_tree(&folder.join(library)).context(
                "--lib must be a relative path that stays inside the repository, so that each \
                 side has its own",
            )?,
        };
        Ok(Self {
            options,
            repository,
            folder,
            product,
        })
    }

    fn revision(&self, revision: &str) -> Result<Build> {
        let commit = self.repository.commit(revision)?;
        let title = match commit.starts_with(revision) {
            true => commit[..10].to_owned(),
            false => format!("{revision} ({})", &commit[..10]),
        };
        let snapshot = Snapshot::of_commit(&self.repository, &commit, self.glue_for(&commit)?)?;
        let cache = Cache::lock(self.options.cache.as_deref())?;
        self.build(&cache, &snapshot, (title, Some(commit[..10].into())), None)
    }

    /// The working tree's glue files that the commit lacks. A file that it has is never replaced,
    /// since glue may hold kernels too.
    fn glue_for(&self, commit: &str) -> Result<BTreeSet<PathBuf>> {
        let BuildOptions { glue, recipe, .. } = self.options;
        let in_tree = |path: &PathBuf| inside_tree(&self.folder.join(path));
        let lacks = |path: &Path| !self.repository.has_file(commit, path);
        let mut paths = Vec::new();
        if in_tree(&glue.marker).is_some_and(|marker| lacks(&marker)) {
            paths.extend(glue.paths.iter().filter_map(in_tree));
        }
        if let Recipe::Bench(bench) = recipe {
            paths.extend(in_tree(bench));
        }
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let root = &self.repository.root;
        let mut files = working_files(&self.repository, &[root.join(&self.product)])?;
        files.retain(|file| {
            let file = file.strip_prefix(root).unwrap_or(file);
            paths.iter().any(|path| file.starts_with(path)) && lacks(file)
        });
        if !files.is_empty() {
            let names = files
                .iter()
                .filter_map(|file| Some(file.file_name()?.display().to_string()));
            log::info!("{commit:.10} gets today's {}", text::listed(names));
        }
        Ok(files)
    }

    fn working_tree(&self) -> Result<Build> {
        let cache = Cache::lock(self.options.cache.as_deref())?;
        // A library left from an earlier build could pass for up to date.
        let except = [
            cache.folder.clone(),
            self.repository.root.join(&self.product),
        ];
        let snapshot = Snapshot::of_working_tree(&self.repository, &except)?;
        // We cannot know all that a custom command reads, so work in progress is built each time.
        let temporary = (self.options.recipe != Recipe::Own).then(|| cache.temporary_entry());
        self.build(
            &cache,
            &snapshot,
            ("the working tree".into(), self.repository.describe()),
            temporary.transpose()?,
        )
    }

    fn build(
        &self,
        cache: &Cache,
        snapshot: &Snapshot,
        (title, commit): (String, Option<String>),
        temporary: Option<TempDir>,
    ) -> Result<Build> {
        let entry = match &temporary {
            Some(folder) => folder.path().to_owned(),
            None => cache.entry(self.key(snapshot)),
        };
        let make = |tree: &Path| {
            snapshot.write_to(tree)?;
            self.make(tree, cache)
        };
        let library = (cache.library(&entry, &self.product, &title, make))
            .with_context(|| format!("cannot build {title}"))?;
        Ok(Build {
            title,
            library,
            commit,
            folder: temporary,
        })
    }

    fn make(&self, tree: &Path, cache: &Cache) -> Result<()> {
        let timeout = self.options.timeout;
        let made = match &self.options.recipe {
            Recipe::Command { shell: line, .. } => {
                let mut shell = Command::new("sh");
                // Both sides would build into that one folder.
                shell.env_remove("CARGO_TARGET_DIR");
                return run(shell.args(["-c", line]), &tree.join(&self.folder), timeout);
            }
            Recipe::Bench(bench) => {
                let bench = inside_tree(&self.folder.join(bench));
                let bench =
                    bench.context("`bench` must be a relative path inside the repository")?;
                cargo::build_bench(
                    &bench,
                    [tree, &self.repository.root],
                    &cache.folder,
                    timeout,
                )?
            }
            Recipe::Own => {
                ensure!(
                    tree.join("kernels/engine/Cargo.toml").exists(),
                    "it has no layoutbench-engine package; for another project, run `layoutbench \
                     init`, or give --build and --lib"
                );
                // Shared, so that dependencies are built once. Our own crates are always rebuilt, as
                // their files have just been written.
                let target = cache.folder.join("cargo");
                let mut cargo = Command::new("cargo");
                cargo.args(["build", "--release", "--package", "layoutbench-engine"]);
                run(cargo.arg("--target-dir").arg(&target), tree, timeout)?;
                target.join("release").join(&self.product)
            }
        };
        fs::copy(&made, tree.join(&self.product))
            .with_context(|| format!("the build left no {}", made.display()))?;
        Ok(())
    }

    /// Changes with the files, the command, the compilers and their settings.
    fn key(&self, snapshot: &Snapshot) -> u64 {
        let version = |compiler| Command::new(compiler).arg("--version").output().ok();
        let versions = ["rustc", "cc", "c++"].map(|name| version(name).map(|said| said.stdout));
        let matters = |name: &str| {
            BUILD_VARIABLES
                .split(' ')
                .any(|start| name.starts_with(start))
        };
        let mut settings: Vec<_> = env::vars_os().collect();
        settings.retain(|(name, _)| name.to_str().is_some_and(matters));
        settings.sort();
        let recipe = &self.options.recipe;
        let folder = (*recipe != Recipe::Own).then_some(&self.folder);
        let command = (recipe, folder, cargo::FUNCTION_CRATE);
        let mut hasher = DefaultHasher::new();
        snapshot.hash(&mut hasher);
        (command, versions, settings).hash(&mut hasher);
        hasher.finish()
    }
}

/// `path` without its dots; `None` if it is absolute or climbs out.
pub(super) fn inside_tree(path: &Path) -> Option<PathBuf> {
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
