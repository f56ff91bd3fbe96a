//! Outlives the process that measures, so that a crash or an interruption loses nothing.
//!
//! The command forks. The child measures, and notes in shared memory what it is doing; the parent
//! sleeps. If the child dies inside an engine, the parent adds a `crashed` row and forks again, and
//! the new child takes the run up where it stopped.

#[cfg_attr(not(unix), path = "no_fork.rs")]
mod process;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::cli::Outcome;
use crate::record::{Key, Row, RunFolder, Status};
use crate::report;
use crate::units;

/// Passed up by the parent once the work is over: all has been said, and only the status is left.
#[derive(Debug, thiserror::Error)]
#[error("the measuring process ended with status {0}")]
pub(crate) struct Ended(pub u8);

/// How the child ended.
enum Death {
    Exited(u8),
    Killed {
        signal: String,
    },
    /// The status is the shell's for the signal that asked for the end.
    Interrupted {
        status: u8,
    },
}

/// Shared between the two processes. All zeros is its empty state.
struct Noticeboard {
    /// How many threads are inside an engine, and the last engine entered.
    inside: AtomicUsize,
    engine: AtomicUsize,
    /// A [`Scene`] in JSON, ended by a zero.
    scene: [AtomicU8; 1 << 16],
}

#[derive(Serialize, Deserialize)]
struct Scene {
    folder: OsString,
    /// What is being measured, and its bytes.
    work: Option<(Key, u64)>,
}

/// Lays a death of the process at an engine's door for as long as it lives.
pub(crate) struct Inside(());

impl Inside {
    pub fn engine(index: usize) -> Self {
        if let Some(board) = process::noticeboard() {
            board.engine.store(index, Relaxed);
            board.inside.fetch_add(1, Relaxed);
        }
        Self(())
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        if let Some(board) = process::noticeboard().filter(|_| !std::thread::panicking()) {
            board.inside.fetch_sub(1, Relaxed);
        }
    }
}

/// Tells the parent where the run is, and what is about to be measured.
pub(crate) fn announce(folder: &Path, work: Option<(Key, u64)>) {
    let folder = folder.into();
    let json = serde_json::to_vec(&Scene { folder, work }).expect("a scene is plain data");
    if let Some(board) = process::noticeboard() {
        for (slot, byte) in board.scene.iter().zip(json.into_iter().chain([0])) {
            slot.store(byte, Relaxed);
        }
    }
}

/// Returns `Ok` in each child, with the run to go on with if an earlier child crashed. Returns
/// [`Ended`] in the parent, at the very end.
pub(crate) fn supervise() -> Result<Option<PathBuf>> {
    let mut unfinished = None;
    loop {
        let Some(death) =
            process::fork_and_wait().context("cannot start a process to measure in")?
        else {
            return Ok(unfinished);
        };
        let board = process::noticeboard().expect("there was a fork");
        let bytes = board.scene.iter().map(|slot| slot.load(Relaxed));
        let json = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
        board.scene[0].store(0, Relaxed);
        let scene = serde_json::from_slice::<Scene>(&json).ok();
        let engine = (board.inside.swap(0, Relaxed) > 0).then(|| board.engine.load(Relaxed));
        let (folder, work) = match scene {
            Some(scene) => (Some(PathBuf::from(scene.folder)), scene.work),
            None => (unfinished, None),
        };
        let during = work
            .as_ref()
            .map_or(String::new(), |(key, _)| format!(" during `{}`", key.case));

        let cause = match death {
            Death::Exited(status) if engine.is_none() => return Err(Ended(status).into()),
            Death::Exited(status) => format!("ended the process with status {status}"),
            Death::Killed { signal } => format!("died of {signal}"),
            Death::Interrupted { status } => {
                log::info!("\ninterrupted{during}");
                publish(folder, format!("The run was interrupted{during}."))?;
                return Err(Ended(status).into());
            }
        };
        let (Some(path), Some((mut key, bytes)), Some(engine)) = (&folder, work, engine) else {
            log::error!("the measuring process {cause}{during}");
            publish(folder, format!("The process {cause}{during}."))?;
            return Err(Ended(Outcome::Failed.code()).into());
        };
        let mut run = RunFolder::reopen(path)?;
        key.engine.clone_from(&run.run().settings.engines[engine]);
        log::error!(
            "{} crashed on `{}` with {}: it {cause}",
            key.engine,
            key.case,
            units::count(key.threads, "thread")
        );
        run.run_mut()
            .rows
            .retain(|row| without_isa(&row.key) != key);
        run.run_mut()
            .rows
            .push(Row::untimed(key, bytes, Status::Crashed, cause));
        run.save()?;
        unfinished = folder;
    }
}

/// What identifies a measurement before an engine has said which instruction set it uses.
pub(crate) fn without_isa(key: &Key) -> Key {
    Key {
        isa: String::new(),
        ..key.clone()
    }
}

fn publish(folder: Option<PathBuf>, note: String) -> Result<()> {
    let Some(path) = folder else { return Ok(()) };
    let mut folder = RunFolder::reopen(&path)?;
    if !folder.run().complete {
        folder.run_mut().notes.push(note);
    }
    report::publish(&mut folder)
}
