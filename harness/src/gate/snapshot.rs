//! The files of a revision or of the working tree, to be copied out and built.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
#[cfg(unix)]
use std::os::unix::fs::symlink as link;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as link;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result};

use super::build::inside_tree;
use super::git::Repository;

/// The extensions of what compilers, archivers and linkers make.
const COMPILED: [&str; 8] = ["o", "obj", "lo", "a", "so", "dylib", "gch", "pch"];

/// After the epoch, which some tools take for a missing file.
const LONG_AGO: Duration = Duration::from_secs(20 * 365 * 24 * 60 * 60);

pub(super) struct Snapshot {
    /// For a revision: the tree of a repository and those of its submodules.
    trees: Vec<Tree>,
    checkout: PathBuf,
    /// Those that are taken from the checkout.
    files: BTreeSet<PathBuf>,
}

pub(super) struct Tree {
    repository: Repository,
    /// Where it lies in the snapshot.
    folder: PathBuf,
    id: String,
}

impl Snapshot {
    /// The commit's files, and `files` of the checkout.
    pub fn of_commit(
        repository: &Repository,
        commit: &str,
        files: BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let root = repository.root.clone();
        Ok(Self {
            checkout: root.clone(),
            trees: trees(Repository { root }, Path::new(""), commit)?,
            files,
        })
    }

    /// Every file that git does not ignore, but for untracked ones under the paths in `except`.
    pub fn of_working_tree(repository: &Repository, except: &[PathBuf]) -> Result<Self> {
        Ok(Self {
            trees: Vec::new(),
            checkout: repository.root.clone(),
            files: working_files(repository, except)?,
        })
    }

    /// Hashes the contents.
    pub fn hash(&self, hasher: &mut impl Hasher) {
        self.trees.iter().for_each(|tree| tree.id.hash(hasher));
        for file in &self.files {
            (file, file.read_link().ok(), fs::read(file).ok()).hash(hasher);
        }
        // Which links lead into the copy depends on where the checkout is.
        self.checkout.hash(hasher);
    }

    /// Writes the files with times that lead `make` and its like to build from these sources.
    pub fn write_to(&self, target: &Path) -> Result<()> {
        let mut copies: BTreeMap<SystemTime, Vec<PathBuf>> = BTreeMap::new();
        // These come first, so that no link of a revision can lead a copy out of the build.
        for file in &self.files {
            let to = target.join(file.strip_prefix(&self.checkout)?);
            copy(file, &to).with_context(|| format!("cannot copy {}", file.display()))?;
            let modified = file.symlink_metadata()?.modified()?;
            copies.entry(modified).or_default().push(to);
        }
        // The order of the times stays. The times themselves must be new, or a cache outside the
        // tree would take the other side's products for up to date.
        let mut time = SystemTime::now();
        for alike in copies.values() {
            time += Duration::from_micros(1);
            alike.iter().try_for_each(|file| set_modified(file, time))?;
        }
        for tree in &self.trees {
            let target = target.join(&tree.folder);
            fs::create_dir_all(&target)?;
            tree.repository.check_out(&tree.id, &target)?;
        }
        Ok(adapt(target, target, &self.checkout.canonicalize()?)?)
    }
}

/// Leaves nothing in `folder`, which lies in the copy `tree`, that could stand in for its sources.
fn adapt(folder: &Path, tree: &Path, checkout: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if let Ok(target) = path.read_link() {
            // An absolute link into the checkout would give every side the working tree's code.
            if let Some(inside) = within(checkout, &target).filter(|_| target.is_absolute()) {
                fs::remove_file(&path)?;
                link(tree.join(inside), &path)?;
            }
        } else if path.is_dir() {
            adapt(&path, tree, checkout)?;
        } else if (path.extension()).is_some_and(|end| COMPILED.iter().any(|known| end == *known)) {
            // Whatever has a rule is made again: its own time does not show a changed header or flag.
            set_modified(&path, SystemTime::UNIX_EPOCH + LONG_AGO)?;
        }
    }
    Ok(())
}

/// Where in `checkout` a path leads, perhaps by way of other links. Its end need not exist.
fn within(checkout: &Path, path: &Path) -> Option<PathBuf> {
    let inside = |start: &Path| {
        let (real, rest) = (start.canonicalize().ok()?, path.strip_prefix(start).ok()?);
        inside_tree(&real.strip_prefix(checkout).ok()?.join(rest))
    };
    path.ancestors().filter_map(inside).last()
}

/// A link is left alone, since its target may lie in the user's checkout.
fn set_modified(file: &Path, time: SystemTime) -> io::Result<()> {
    match file.is_symlink() {
        true => Ok(()),
        false => fs::File::open(file)?.set_modified(time),
    }
}

fn trees(repository: Repository, folder: &Path, commit: &str) -> Result<Vec<Tree>> {
    let id = repository.ask(&["rev-parse", &format!("{commit}^{{tree}}")])?;
    let entries = repository.ask(&["ls-tree", "-r", "-d", "-z", &id])?;
    let submodules = entries
        .split('\0')
        .filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
    let mut all = Vec::new();
    for (pinned, path) in submodules {
        // A submodule that is not checked out is missing from the user's own builds too.
        if let Some(submodule) = repository.nested(Path::new(path)) {
            let unreadable = || format!("cannot read the submodule {path} at {pinned}");
            all.extend(trees(submodule, &folder.join(path), pinned).with_context(unreadable)?);
        }
    }
    let tree = Tree {
        repository,
        folder: folder.to_owned(),
        id,
    };
    all.insert(0, tree);
    Ok(all)
}

pub(super) fn working_files(
    repository: &Repository,
    except: &[PathBuf],
) -> Result<BTreeSet<PathBuf>> {
    let mut listed = repository.files(&["--others", "--exclude-standard"])?;
    listed.retain(|path| !except.iter().any(|left_out| path.starts_with(left_out)));
    listed.extend(repository.files(&["--cached"])?);
    // Where a link has replaced a tracked folder, a copy through it would leave the build.
    listed.retain(|path| {
        (path.parent()).is_some_and(|at| at.canonicalize().is_ok_and(|to| to == at))
    });
    let mut files = BTreeSet::new();
    for path in listed {
        if let Some(nested) = repository.nested(&path) {
            files.extend(working_files(&nested, except)?);
        } else if path.is_symlink() || path.is_file() {
            files.insert(path);
        }
    }
    Ok(files)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    match from.read_link() {
        Ok(target) => link(&target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}
