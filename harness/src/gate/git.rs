//! Questions to git. Nothing here writes to a repository.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// Git sets these for hooks; they would point every command at the user's repository.
pub(super) const HOOK_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];

pub(crate) struct Repository {
    pub root: PathBuf,
}

impl Repository {
    /// The repository that `folder` is in, and that folder's path within it.
    pub fn around(folder: &Path) -> Result<(Self, PathBuf)> {
        let ask = |what| text(git(folder).args(["rev-parse", what])).map(PathBuf::from);
        let root = ask("--show-toplevel")?;
        Ok((Self { root }, ask("--show-prefix")?))
    }

    /// The full hash of `revision`.
    pub fn commit(&self, revision: &str) -> Result<String> {
        let verify = |name: &str| self.ask(&["rev-parse", "--verify", "--end-of-options", name]);
        if let Ok(commit) = verify(revision).and_then(|id| verify(&format!("{id}^{{commit}}"))) {
            return Ok(commit);
        }
        let remedy = match &*self.ask(&["rev-parse", "--is-shallow-repository"])? {
            "true" => {
                "; the clone is shallow, so fetch it first: `git fetch --deepen=1` for a parent, \
                 `git fetch --depth=1 origin COMMIT` for any other"
            }
            _ => "",
        };
        bail!("`{revision}` is neither a file nor a commit of this repository{remedy}")
    }

    /// The abbreviated commit of the checkout, with `-dirty` if tracked files differ from it.
    pub(super) fn describe(&self) -> Option<String> {
        let commit = self.ask(&["rev-parse", "--short=10", "HEAD"]).ok()?;
        let changes = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "--untracked-files=no",
        ];
        let is_clean = self.ask(&changes).ok()?.is_empty();
        Some(if is_clean { commit } else { commit + "-dirty" })
    }

    /// The hashes of `first`, and of the first-parent commits after it up to `last`.
    pub fn first_parents(&self, first: &str, last: &str) -> Result<Vec<String>> {
        let [from, to] = [self.commit(first)?, self.commit(last)?];
        ensure!(from != to, "`{first}` and `{last}` are the same commit");
        let is_ancestor = self
            .ask(&["merge-base", "--is-ancestor", &from, &to])
            .is_ok();
        ensure!(
            is_ancestor,
            "`{first}` is not an ancestor of `{last}`: write OLDER..NEWER"
        );
        let range = format!("{from}..{to}");
        let later = self.ask(&["rev-list", "--first-parent", "--reverse", &range, "--"])?;
        Ok([from]
            .into_iter()
            .chain(later.lines().map(String::from))
            .collect())
    }

    /// The commit's abbreviated hash, and its subject.
    pub fn summary(&self, commit: &str) -> Result<(String, String)> {
        let line = self.ask(&[
            "log",
            "-1",
            "--no-show-signature",
            "--format=%h %s",
            commit,
            "--",
        ])?;
        let (hash, subject) = line.split_once(' ').unwrap_or((&line, ""));
        Ok((hash.into(), subject.into()))
    }

    /// `path` starts at the root. An empty one is the root, which every commit has.
    pub(super) fn has_file(&self, commit: &str, path: &Path) -> bool {
        let object = format!("{commit}:{}", path.display());
        self.ask(&["cat-file", "-e", &object]).is_ok()
    }

    pub(super) fn ask(&self, arguments: &[&str]) -> Result<String> {
        text(git(&self.root).args(arguments))
    }

    /// The files that `git ls-files` lists with these flags, by their absolute paths.
    pub(super) fn files(&self, flags: &[&str]) -> Result<Vec<PathBuf>> {
        let listed = output(git(&self.root).args(["ls-files", "-z"]).args(flags))?;
        let names = listed.split(|&byte| byte == 0);
        let names = names.filter(|name| !name.is_empty());
        Ok(names.map(|name| self.root.join(path_of(name))).collect())
    }

    /// The repository checked out at `path`, if there is one.
    pub(super) fn nested(&self, path: &Path) -> Option<Self> {
        let root = self.root.join(path);
        (!root.is_symlink() && root.join(".git").exists()).then_some(Self { root })
    }

    /// Writes the files of `commit`, but for its submodules, through an index of our own.
    pub(super) fn check_out(&self, commit: &str, target: &Path) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        for arguments in [["read-tree", commit], ["checkout-index", "--all"]] {
            let mut command = git(&self.root);
            command.env("GIT_INDEX_FILE", scratch.path().join("index"));
            for setting in ["splitIndex", "sparseCheckout", "fsmonitor"] {
                command.args(["-c", &format!("core.{setting}=false")]);
            }
            output(command.arg("--work-tree").arg(target).args(arguments))?;
        }
        Ok(())
    }
}

#[cfg(unix)]
fn path_of(name: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into()
}

#[cfg(not(unix))]
fn path_of(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).into_owned().into()
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(folder).stdin(Stdio::null());
    for variable in HOOK_VARIABLES {
        command.env_remove(variable);
    }
    command
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "git: {}", complaint.trim());
    Ok(output.stdout)
}

fn text(command: &mut Command) -> Result<String> {
    let output = output(command)?;
    let text = String::from_utf8_lossy(&output);
    Ok(text.trim_end_matches('\n').to_owned())
}
