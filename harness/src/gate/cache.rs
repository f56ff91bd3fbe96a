//! The folder in which builds are made and kept.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// A cached build that has not been used for this long is deleted.
const KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Lies in each finished build, and is as old as the build's last use.
const STAMP: &str = "last-used";

/// Starts the name of each folder that the cache may delete.
const ENTRY: &str = "layoutbench-";

pub(super) struct Cache {
    pub folder: PathBuf,
    /// Keeps other gates from building in the cache at the same time.
    _lock: fs::File,
}

impl Cache {
    pub fn lock(chosen: Option<&Path>) -> Result<Self> {
        let caches = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
        let caches = (caches.map(PathBuf::from)).or_else(|| Some(env::home_dir()?.join(".cache")));
        let usual = caches.map(|caches| caches.join("layoutbench"));
        let folder = chosen.or(usual.as_deref());
        let folder = folder.context("there is no home folder to build in: give --build-dir")?;
        let open = || -> io::Result<_> {
            fs::create_dir_all(folder)?;
            let _lock = fs::File::create(folder.join("layoutbench.lock"))?;
            if _lock.try_lock().is_err() {
                log::info!("Waiting for another gate's build");
                _lock.lock()?;
            }
            let folder = folder.canonicalize()?;
            Ok(Self { folder, _lock })
        };
        open().with_context(|| format!("cannot build in {}: give --build-dir", folder.display()))
    }

    pub fn entry(&self, key: u64) -> PathBuf {
        self.folder.join(format!("{ENTRY}{key:016x}"))
    }

    pub fn temporary_entry(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in(ENTRY, &self.folder)
    }

    /// The file `product` in the entry's tree, which `make` fills unless it has done so before.
    pub fn library(
        &self,
        entry: &Path,
        product: &Path,
        title: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        // A tree is never moved once built: its libraries may name each other by absolute paths.
        let tree = entry.join("tree");
        let library = tree.join(product);
        if entry.join(STAMP).exists() && library.is_file() {
            log::info!("Using the cached build of {title}");
        } else {
            log::info!("Building {title}");
            if tree.exists() {
                fs::remove_dir_all(entry)?;
            }
            make(&tree)?;
            let product = product.display();
            let made = library.canonicalize().ok().filter(|made| made.is_file());
            let made = made.with_context(|| format!("the build left no {product}"))?;
            ensure!(made.starts_with(&tree), "{product} leads out of the build");
        }
        fs::File::create(entry.join(STAMP))?.set_modified(SystemTime::now())?;
        self.delete_unused();
        Ok(library)
    }

    /// What cannot be deleted only costs space, so errors are passed over.
    fn delete_unused(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let used = path.join(STAMP).metadata().or_else(|_| entry.metadata());
            let age = (used.ok()).and_then(|used| used.modified().ok()?.elapsed().ok());
            let is_ours = entry.file_name().to_string_lossy().starts_with(ENTRY);
            if is_ours && path.join("tree").is_dir() && age > Some(KEPT) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}
