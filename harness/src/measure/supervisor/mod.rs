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

use crate::record::{Key, Row, RunFolder, Status};
use crate::units;

/// Passed up by the parent once the work is over.
#[derive(Debug, thiserror::Error)]
#[error("the measuring process has ended")]
pub(crate) struct Ended {
    /// The status to exit with; `None` if the process crashed outside any engine.
    pub status: Option<u8>,
    /// The folder of a run that ended early, and has no report yet.
    pub stopped: Option<PathBuf>,
}

/// How the child ended.
enum Exit {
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
struct SharedState {
    /// How many threads are inside an engine, and the last engine entered.
    inside: AtomicUsize,
    engine: AtomicUsize,
    /// A [`Activity`] in JSON, ended by a zero.
    activity: [AtomicU8; 1 << 16],
}

#[derive(Serialize, Deserialize)]
struct Activity {
    folder: OsString,
    /// What is being measured, and its bytes.
    work: Option<(Key, u64)>,
}

/// Records a crash against the running engine, for as long as it lives.
pub(super) struct EngineCall(());

impl EngineCall {
    pub fn enter(index: usize) -> Self {
        if let Some(shared) = process::shared_state() {
            shared.engine.store(index, Relaxed);
            shared.inside.fetch_add(1, Relaxed);
        }
        Self(())
    }
}

impl Drop for EngineCall {
    fn drop(&mut self) {
        if let Some(shared) = process::shared_state().filter(|_| !std::thread::panicking()) {
            shared.inside.fetch_sub(1, Relaxed);
        }
    }
}

/// Tells the parent where the run is, and what is about to be measured.
pub(super) fn announce(folder: &Path, work: Option<(Key, u64)>) {
    let folder = folder.into();
    let json = serde_json::to_vec(&Activity { folder, work }).expect("an activity is plain data");
    if let Some(shared) = process::shared_state() {
        for (slot, byte) in shared.activity.iter().zip(json.into_iter().chain([0])) {
            slot.store(byte, Relaxed);
        }
    }
}

/// Returns `Ok` in each child, with the run to go on with if an earlier child crashed. Returns
/// [`Ended`] in the parent, at the very end.
pub(super) fn supervise() -> Result<Option<PathBuf>> {
    let mut unfinished = None;
    loop {
        let Some(exit) =
            process::fork_and_wait().context("cannot start a process to measure in")?
        else {
            return Ok(unfinished);
        };
        let shared = process::shared_state().expect("there was a fork");
        let bytes = shared.activity.iter().map(|slot| slot.load(Relaxed));
        let json = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
        shared.activity[0].store(0, Relaxed);
        let activity = serde_json::from_slice::<Activity>(&json).ok();
        let engine = (shared.inside.swap(0, Relaxed) > 0).then(|| shared.engine.load(Relaxed));
        let (folder, work) = match activity {
            Some(activity) => (Some(PathBuf::from(activity.folder)), activity.work),
            None => (unfinished, None),
        };
        let during = work
            .as_ref()
            .map_or(String::new(), |(key, _)| format!(" during `{}`", key.case));

        let cause = match exit {
            Exit::Exited(status) if engine.is_none() => {
                return Err(Ended {
                    status: Some(status),
                    stopped: None,
                }
                .into());
            }
            Exit::Exited(status) => format!("ended the process with status {status}"),
            Exit::Killed { signal } => format!("died of {signal}"),
            Exit::Interrupted { status } => {
                log::info!("\ninterrupted{during}");
                return stop(
                    folder,
                    Some(status),
                    format!("The run was interrupted{during}."),
                );
            }
        };
        let (Some(path), Some((mut key, bytes)), Some(engine)) = (&folder, work, engine) else {
            log::error!("the measuring process {cause}{during}");
            return stop(folder, None, format!("The process {cause}{during}."));
        };
        let mut run = RunFolder::reopen(path)?;
        key.engine.clone_from(&run.run().settings.engines[engine]);
        log::error!(
            "{} crashed on `{}` with {}: it {cause}",
            key.engine,
            key.case,
            units::count(key.threads, "thread")
        );
        let rows = &mut run.run_mut().rows;
        rows.retain(|row| row.key.without_isa() != key);
        rows.push(Row::untimed(key, bytes, Status::Crashed, cause));
        run.save()?;
        unfinished = folder;
    }
}

/// Notes in the run why it ended early, and ends the parent's work.
fn stop<T>(stopped: Option<PathBuf>, status: Option<u8>, note: String) -> Result<T> {
    if let Some(path) = &stopped {
        let mut folder = RunFolder::reopen(path)?;
        if !folder.run().complete {
            folder.run_mut().notes.push(note);
            folder.save()?;
        }
    }
    Err(Ended { status, stopped }.into())
}
