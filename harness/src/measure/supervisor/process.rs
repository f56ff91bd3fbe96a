//! Forking, waiting, and passing on a request to stop.
#![allow(unsafe_code)]

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use libc::c_int;

use super::{Death, Noticeboard};
use crate::machine::system;

const STOP_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

static NOTICEBOARD: OnceLock<&'static Noticeboard> = OnceLock::new();
static CHILD: AtomicI32 = AtomicI32::new(0);
static STOPPED_BY: AtomicI32 = AtomicI32::new(0);

/// `None` until the first fork.
pub(super) fn noticeboard() -> Option<&'static Noticeboard> {
    NOTICEBOARD.get().copied()
}

/// Returns `None` at once in the child, and in the parent how the child ended.
///
/// A process with other threads cannot be forked soundly, and goes on as its own child.
pub(super) fn fork_and_wait() -> io::Result<Option<Death>> {
    if system::threads().len() > 1 {
        return Ok(None);
    }
    if noticeboard().is_none() {
        let board = map_noticeboard()?;
        NOTICEBOARD.get_or_init(|| board);
    }
    // Where the caller ignores this signal, children vanish without a status.
    handle(libc::SIGCHLD, libc::SIG_DFL);
    // SAFETY: there is no other thread, so the child inherits no held lock.
    let child = match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error()),
        0 => {
            system::end_with_parent();
            return Ok(None);
        }
        child => child,
    };

    CHILD.store(child, SeqCst);
    let handler = stop_child as extern "C" fn(c_int) as libc::sighandler_t;
    let before = STOP_SIGNALS.map(|signal| handle(signal, handler));
    // Under nohup, a closed terminal must not end the run.
    if before[2] == libc::SIG_IGN {
        handle(libc::SIGHUP, libc::SIG_IGN);
    }
    let status = wait(child);
    for (signal, handler) in STOP_SIGNALS.into_iter().zip(before) {
        handle(signal, handler);
    }
    Ok(Some(death(status?)))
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

fn wait(child: libc::pid_t) -> io::Result<c_int> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    while unsafe { libc::waitpid(child, &raw mut status, 0) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(status)
}

fn death(status: c_int) -> Death {
    if libc::WIFEXITED(status) {
        return Death::Exited(libc::WEXITSTATUS(status) as u8);
    }
    let signal = match STOPPED_BY.load(SeqCst) {
        0 => libc::WTERMSIG(status),
        signal => signal,
    };
    if STOP_SIGNALS.contains(&signal) {
        let status = 128 + signal as u8;
        return Death::Interrupted { status };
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
    Death::Killed { signal }
}

fn map_noticeboard() -> io::Result<&'static Noticeboard> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
    let address = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            size_of::<Noticeboard>(),
            access,
            kind,
            -1,
            0,
        )
    };
    if address == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping is aligned, never unmapped, and zeroed, which is valid for atomics.
    Ok(unsafe { &*address.cast() })
}
