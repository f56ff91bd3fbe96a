//! Outlives the process that measures, so that a crash, a hang or an interruption loses nothing.
//!
//! The command forks. The child measures, and notes in shared memory what it is doing; the parent
//! looks at that a few times a second. If the child dies or hangs inside an engine, the parent adds
//! a `crashed` row and forks again, and the new child takes the run up where it stopped. A crash in a
//! probe adds no row: the new child is told that the probe failed.

#[cfg_attr(not(unix), path = "no_fork.rs")]
mod process;
mod relay;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub(super) use self::process::set_readable;
pub(crate) use self::relay::Relay;
use crate::engines::activity::{Activity, Running, SharedText};
use crate::record::{Key, Probe, Probes, Row, RunFolder, Status};
use crate::units;

/// How often the parent looks for a hang.
const TICK: Duration = Duration::from_millis(100);

/// Loading and unloading read and write files, so a limit meant for short calls would be too tight.
const LEAST_LOADING_TIME: Duration = Duration::from_secs(5);

/// Passed up by the parent once the work is over.
#[derive(Debug, thiserror::Error)]
#[error("the measuring process has ended")]
pub(crate) struct Ended {
    /// The status to exit with; `None` if the process crashed outside any measurement.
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
    TimedOut,
    /// The status is the shell's for the signal that asked for the end.
    Interrupted {
        status: u8,
    },
}

/// Shared between the two processes. All zeros is its empty state.
struct SharedState {
    engines: Activity,
    /// A [`Position`] in JSON.
    position: SharedText,
    /// The probe that is being tried and whose it is, in JSON.
    probe: SharedText,
    /// The command has ended, with `status`. Any other exit was a library's doing.
    is_exiting: AtomicBool,
    status: AtomicU8,
}

#[derive(Serialize, Deserialize)]
struct Position {
    folder: OsString,
    /// What is being measured, and its bytes.
    work: Option<(Key, u64)>,
}

/// Tells the parent where the run is, and what is about to be measured.
pub(super) fn announce(folder: &Path, work: Option<(Key, u64)>) {
    let folder = folder.into();
    let json = serde_json::to_string(&Position { folder, work }).expect("it is plain data");
    if let Some(shared) = process::shared_state() {
        shared.position.set(&json);
    }
}

/// Tells the parent which probe a crash would fail.
pub(super) fn announce_probe(probe: Option<(&Key, Probe)>) {
    if let Some(shared) = process::shared_state() {
        (shared.probe).set(&serde_json::to_string(&probe).expect("it is plain data"));
    }
}

/// Tells the parent, if there is one, that the command has ended with `status`.
pub(crate) fn announce_exit(status: u8) {
    if let Some(shared) = process::shared_state() {
        shared.status.store(status, Relaxed);
        shared.is_exiting.store(true, Relaxed);
    }
}

pub(super) fn is_supervised() -> bool {
    process::shared_state().is_some()
}

/// Returns `Ok` in each child, with the run to go on with if an earlier child crashed, and the
/// probes that did. Returns [`Ended`] in the parent, at the very end. `timeout` is the limit for one
/// call into an engine.
pub(crate) fn supervise(timeout: Duration) -> Result<(Option<PathBuf>, HashMap<Key, Probes>)> {
    let (mut unfinished, mut crashed_probes) = (None, HashMap::<Key, Probes>::new());
    loop {
        let mut watchdog = Watchdog::new(timeout);
        let forked = process::fork_and_wait(|shared| watchdog.has_expired(shared));
        let Some(exit) = forked? else {
            return Ok((unfinished, crashed_probes));
        };
        let shared = process::shared_state().expect("there was a fork");
        let running = shared.engines.running();
        let is_exiting = shared.is_exiting.swap(false, Relaxed);
        let (folder, work) = match serde_json::from_str::<Position>(&shared.position.get()) {
            Ok(position) => (Some(PathBuf::from(position.folder)), position.work),
            Err(_) => (unfinished, None),
        };
        let probe: Option<(Key, Probe)> = serde_json::from_str(&shared.probe.get()).ok();
        shared.position.set("");
        shared.probe.set("");
        shared.engines.clear();
        let during = work
            .as_ref()
            .map_or(String::new(), |(key, _)| format!(" during `{}`", key.case));

        let cause = match exit {
            Exit::Exited(_) if is_exiting => {
                return stop(None, Some(shared.status.load(Relaxed)), String::new());
            }
            Exit::Exited(status) => format!("exited with status {status}"),
            Exit::Killed { signal } => format!("died of {signal}"),
            Exit::TimedOut => format!(
                "timed out: it did not return within {} s (--timeout)",
                units::short_number(watchdog.limit.as_secs_f64())
            ),
            Exit::Interrupted { status } => {
                log::info!("\ninterrupted{during}");
                return stop(
                    folder,
                    Some(status),
                    format!("The run was interrupted{during}."),
                );
            }
        };
        if let Some((key, probe)) = probe {
            let Probes(tried) = crashed_probes.entry(key).or_default();
            tried.insert(probe, Some(format!("it {cause}")));
            unfinished = folder;
            continue;
        }
        let fault = match (running, &folder, work) {
            (Some(Running::Engine(engine)), Some(path), Some((key, bytes))) => {
                record_crash(
                    path,
                    engine,
                    Row::untimed(key, bytes, Status::Crashed, cause),
                )?;
                unfinished = folder;
                continue;
            }
            (Some(Running::Loading(library)), ..) => {
                format!("{library} crashed while loading: it {cause}")
            }
            _ => format!("the measuring process {cause}{during}"),
        };
        log::error!("{fault}");
        // A command that has ended has written its report.
        return stop(
            folder.filter(|_| !is_exiting),
            None,
            format!("The run ended early: {fault}."),
        );
    }
}

/// Notices a call into an engine that does not return.
struct Watchdog {
    timeout: Duration,
    /// What applies to the call at hand.
    limit: Duration,
    progress: u64,
    stalled: Duration,
    last_look: Instant,
}

impl Watchdog {
    fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            limit: timeout,
            progress: 0,
            stalled: Duration::ZERO,
            last_look: Instant::now(),
        }
    }

    fn has_expired(&mut self, shared: &SharedState) -> bool {
        // Time during which both processes were suspended, as by Ctrl-Z, is not the engine's.
        let passed = std::mem::replace(&mut self.last_look, Instant::now())
            .elapsed()
            .min(2 * TICK);
        let running = shared.engines.running();
        let is_watched = running.is_some() || shared.is_exiting.load(Relaxed);
        let before = std::mem::replace(&mut self.progress, shared.engines.progress());
        self.stalled = match is_watched && before == self.progress {
            true => self.stalled + passed,
            false => Duration::ZERO,
        };
        self.limit = match running {
            Some(Running::Engine(_)) => self.timeout,
            _ => self.timeout.max(LEAST_LOADING_TIME),
        };
        self.stalled > self.limit
    }
}

/// Stores `row` as that of engine number `engine`, in place of any earlier one.
fn record_crash(path: &Path, engine: usize, mut row: Row) -> Result<()> {
    let mut folder = RunFolder::reopen(path)?;
    let run = folder.run_mut();
    row.key.engine.clone_from(&run.settings.engines[engine]);
    let Key {
        engine,
        case,
        threads,
        ..
    } = &row.key;
    let threads = units::count(*threads, "thread");
    log::error!(
        "{engine} crashed on `{case}` with {threads}: it {}",
        row.note
    );
    run.rows
        .retain(|earlier| earlier.key.without_isa() != row.key);
    run.rows.push(row);
    folder.save()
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
