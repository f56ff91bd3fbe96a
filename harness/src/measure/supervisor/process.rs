//! Forking, waiting, passing on a request to stop, and memory that it is a crash to read.
#![allow(unsafe_code)]

use std::io::{self, IsTerminal, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result};
use libc::c_int;
use rustix::fs::{OFlags, fcntl_setfl, fstat};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

use super::{Exit, Relay, SharedState, TICK};
use crate::machine::system;

const STOP_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

static SHARED_STATE: OnceLock<&'static SharedState> = OnceLock::new();
static CHILD: AtomicI32 = AtomicI32::new(0);
static STOPPED_BY: AtomicI32 = AtomicI32::new(0);

/// `None` until the first fork.
pub(super) fn shared_state() -> Option<&'static SharedState> {
    SHARED_STATE.get().copied()
}

/// Returns `None` at once in the child, and in the parent how the child ended. The parent
/// kills the child once `has_hung` says so.
///
/// A process that may have other threads cannot be forked soundly, and goes on as its own child.
pub(super) fn fork_and_wait(
    mut has_hung: impl FnMut(&SharedState) -> bool,
) -> Result<Option<Exit>> {
    if system::threads().is_none_or(|threads| threads.len() != 1) {
        return Ok(None);
    }
    let shared = shared_state().map_or_else(map_shared_state, Ok)?;
    SHARED_STATE.get_or_init(|| shared).engines.publish();
    // A write past a limit on file size then fails, and can be undone, instead of killing.
    handle(libc::SIGXFSZ, libc::SIG_IGN);
    // The child holds the writing end, so the parent wakes as soon as the child ends.
    let (hangup, held) = io::pipe()?;
    // Where the caller ignores this signal, children vanish without a status.
    handle(libc::SIGCHLD, libc::SIG_DFL);
    let mut outputs = Output::all()?;
    // SAFETY: there is no other thread, so the child inherits no held lock.
    let child = match unsafe { libc::fork() } {
        ..0 => {
            return Err(io::Error::last_os_error()).context("cannot start a process to measure in");
        }
        0 => {
            for (stream, writer) in outputs.iter().flat_map(Output::redirections) {
                // SAFETY: a standard stream stays open, and only leads elsewhere.
                unsafe { libc::dup2(writer.as_raw_fd(), stream) };
            }
            system::end_with_parent();
            std::mem::forget(held);
            return Ok(None);
        }
        child => child,
    };

    drop(held);
    CHILD.store(child, SeqCst);
    let handler = stop_child as extern "C" fn(c_int) as libc::sighandler_t;
    let before = STOP_SIGNALS.map(|signal| handle(signal, handler));
    // Under nohup, a closed terminal must not end the run.
    if before[2] == libc::SIG_IGN {
        handle(libc::SIGHUP, libc::SIG_IGN);
    }
    let exit = wait(child, &hangup, &mut outputs, || has_hung(shared));
    for (signal, handler) in STOP_SIGNALS.into_iter().zip(before) {
        handle(signal, handler);
    }
    exit.map(Some)
}

/// A pipe that stands in for one of the child's standard streams, or for both.
struct Output {
    streams: &'static [c_int],
    writer: PipeWriter,
    /// The relay's end of the pipe.
    reader: c_int,
    relay: Relay<PipeReader>,
}

impl Output {
    /// A terminal is left to the child, for its progress bars. Streams that go to one file share a
    /// pipe, which keeps their order.
    fn all() -> io::Result<Vec<Self>> {
        let files = [fstat(io::stdout())?, fstat(io::stderr())?];
        let is_shared = (files[0].st_dev, files[0].st_ino) == (files[1].st_dev, files[1].st_ino);
        let mut all = Vec::new();
        if !io::stdout().is_terminal() {
            all.push(Self::new(
                if is_shared { &[1, 2] } else { &[1] },
                io::stdout(),
            )?);
        }
        if !io::stderr().is_terminal() && !is_shared {
            all.push(Self::new(&[2], io::stderr())?);
        }
        Ok(all)
    }

    fn new(streams: &'static [c_int], target: impl io::Write + 'static) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        Ok(Self {
            streams,
            writer,
            reader: reader.as_raw_fd(),
            relay: Relay::new(reader, target),
        })
    }

    fn redirections(&self) -> impl Iterator<Item = (c_int, &PipeWriter)> {
        self.streams.iter().map(|&stream| (stream, &self.writer))
    }

    /// If stderr is gone, there is nowhere left to say so.
    fn pass_on(&mut self, is_last: bool) -> Result<()> {
        let passed = self.relay.pass_on(is_last);
        let passed = if self.streams == [2] { Ok(()) } else { passed };
        passed.context("cannot write to standard output")
    }
}

/// Kills rather than asks, since the child may be stuck in an engine. Its rows are on disk.
extern "C" fn stop_child(signal: c_int) {
    STOPPED_BY.store(signal, SeqCst);
    // SAFETY: `kill` may be called in a signal handler, and the id is our own child's.
    unsafe { libc::kill(CHILD.load(SeqCst), libc::SIGKILL) };
}

/// Returns the handler that the signal had.
fn handle(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the handler is a default, `stop_child`, or the one that was there before.
    unsafe { libc::signal(signal, handler) }
}

fn wait(
    child: libc::pid_t,
    hangup: &PipeReader,
    outputs: &mut [Output],
    mut has_hung: impl FnMut() -> bool,
) -> Result<Exit> {
    let (mut status, mut is_killed, mut passed) = (0, false, Ok(()));
    loop {
        // SAFETY: the pointer is to a live integer.
        let ended = unsafe { libc::waitpid(child, &raw mut status, libc::WNOHANG) };
        if ended < 0 {
            return Err(io::Error::last_os_error().into());
        }
        for output in &mut *outputs {
            passed = passed.and(output.pass_on(ended > 0));
        }
        if ended > 0 {
            break;
        }
        if !is_killed && has_hung() {
            // SAFETY: the id is that of our own child, which has not been waited for.
            unsafe { libc::kill(child, libc::SIGKILL) };
            is_killed = true;
        }
        let readers = outputs.iter().map(|output| output.reader);
        let mut pipes = Vec::from_iter([hangup.as_raw_fd()].into_iter().chain(readers).map(|fd| {
            libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            }
        }));
        // SAFETY: the pointer is to that many live `pollfd`s.
        unsafe {
            libc::poll(
                pipes.as_mut_ptr(),
                pipes.len() as _,
                TICK.as_millis() as c_int,
            )
        };
        if pipes[0].revents != 0 {
            // The pipe closes a moment before the status is ready.
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    passed?;
    Ok(match exit(status) {
        Exit::Killed { .. } if is_killed => Exit::TimedOut,
        exit => exit,
    })
}

fn exit(status: c_int) -> Exit {
    if libc::WIFEXITED(status) {
        return Exit::Exited(libc::WEXITSTATUS(status) as u8);
    }
    let signal = match STOPPED_BY.load(SeqCst) {
        0 => libc::WTERMSIG(status),
        signal => signal,
    };
    if STOP_SIGNALS.contains(&signal) {
        let status = 128 + signal as u8;
        return Exit::Interrupted { status };
    }
    let signal = match signal {
        libc::SIGSEGV => "SIGSEGV, a bad memory access".into(),
        libc::SIGBUS => "SIGBUS, a bad memory access".into(),
        libc::SIGILL => "SIGILL, an illegal instruction".into(),
        libc::SIGFPE => "SIGFPE, an arithmetic fault".into(),
        libc::SIGABRT => "SIGABRT, an abort".into(),
        libc::SIGKILL => "SIGKILL, perhaps for lack of memory".into(),
        other => format!("signal {other}"),
    };
    Exit::Killed { signal }
}

/// While whole `pages` are not readable, any access to them ends the process.
pub(in crate::measure) fn set_readable(pages: &mut [u8], is_readable: bool) {
    let mut access = MprotectFlags::empty();
    access.set(MprotectFlags::READ | MprotectFlags::WRITE, is_readable);
    assert!(pages.len().is_multiple_of(system::page_size()));
    // SAFETY: only the borrowed pages change, and they keep their contents.
    unsafe { mprotect(pages.as_mut_ptr().cast(), pages.len(), access) }
        .expect("they are whole pages of our own");
}

fn map_shared_state() -> io::Result<&'static SharedState> {
    let (len, access) = (size_of::<SharedState>(), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
    let address = unsafe { mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::SHARED) }?;
    // SAFETY: the mapping is aligned, never unmapped, and zeroed, which is valid for atomics.
    Ok(unsafe { &*address.cast() })
}
