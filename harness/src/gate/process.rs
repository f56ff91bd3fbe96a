//! Running a build so that it ends with its time limit, and with the gate.

use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::git::HOOK_VARIABLES;
use crate::measure::Relay;

/// Leads the build's process group, and ends it once its input closes. That happens however the gate
/// ends, even by SIGKILL, which no signal handler would see. SIGTERM comes first, since tools such
/// as ninja must pass it on to groups of their own.
const GUARD: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";

const POLL: Duration = Duration::from_millis(5);

/// The build's output goes to stderr, as stdout is for the verdicts.
pub(super) fn run(command: &mut Command, folder: &Path, limit: Duration) -> Result<()> {
    ensure!(folder.is_dir(), "it does not have the current folder");
    command.current_dir(folder).env("PWD", folder);
    command.stdin(Stdio::null()).stdout(stderr());
    // A file and not a pipe, so that what the build leaves running can go on writing.
    let log = tempfile::Builder::new().append(true).tempfile()?;
    let mut relay = Relay::new(log.reopen()?, stderr());
    let log = log.into_file();
    if !stderr().is_terminal() {
        command.stdout(log.try_clone()?).stderr(log);
    }
    for variable in HOOK_VARIABLES {
        command.env_remove(variable);
    }
    let mut guard = Command::new("sh");
    guard.args(["-c", GUARD]).stdin(Stdio::piped());
    guard.stdout(Stdio::null()).stderr(Stdio::null());
    let mut guard = in_group(&mut guard, 0).spawn().context("cannot run sh")?;

    let program = command.get_program().display().to_string();
    let build = in_group(command, guard.id()).spawn();
    let mut build = build.with_context(|| format!("cannot run {program}"))?;
    let start = Instant::now();
    while start.elapsed() < limit {
        let status = build.try_wait()?;
        // If stderr is gone there is nowhere left to say so.
        let _ = relay.pass_on(status.is_some());
        if let Some(status) = status {
            // What the build leaves running, such as a compiler cache's server, is meant to stay.
            guard.kill()?;
            guard.wait()?;
            ensure!(status.success(), "the build failed ({status})");
            return Ok(());
        }
        std::thread::sleep(POLL);
    }
    // Waiting closes its input.
    guard.wait()?;
    build.kill()?;
    build.wait()?;
    let _ = relay.pass_on(true);
    bail!(
        "the build was stopped after {} s: raise --build-timeout if it needs longer",
        limit.as_secs_f64()
    )
}

/// Group 0 is a new one.
fn in_group(command: &mut Command, _group: u32) -> &mut Command {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, _group as i32);
    command
}
