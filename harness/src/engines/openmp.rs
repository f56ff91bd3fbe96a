//! Giving a peer's OpenMP team the same threads and CPUs as every other engine.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::engines::library::Library;
use crate::engines::{Declined, Setup};
use crate::machine::system;

type Body = unsafe extern "C" fn(*mut c_void);

/// The runtime that a library is linked to. LLVM's and Intel's export GCC's entry point too.
pub(super) struct OpenMp {
    set_num_threads: unsafe extern "C" fn(c_int),
    set_dynamic: unsafe extern "C" fn(c_int),
    get_thread_num: unsafe extern "C" fn() -> c_int,
    parallel: unsafe extern "C" fn(Body, *mut c_void, c_uint, c_uint),
}

/// What the members of a team share while they pin themselves.
struct Pinning<'a> {
    openmp: &'a OpenMp,
    cpus: Option<&'a [usize]>,
    in_place: AtomicUsize,
}

impl OpenMp {
    pub(super) fn find(library: &Library) -> anyhow::Result<Self> {
        // SAFETY: these are the signatures in omp.h and in libgomp's ABI.
        unsafe {
            Ok(Self {
                set_num_threads: library.function("omp_set_num_threads")?,
                set_dynamic: library.function("omp_set_dynamic")?,
                get_thread_num: library.function("omp_get_thread_num")?,
                parallel: library.function("GOMP_parallel")?,
            })
        }
    }

    /// Sizes the calling thread's team, pins its members, and checks where they run.
    ///
    /// Left alone they would inherit the one CPU of their pinned caller.
    pub(super) fn start_team(&self, setup: &Setup) -> Result<(), Declined> {
        let mut pinning = Pinning {
            openmp: self,
            cpus: setup.cpus.as_deref(),
            in_place: AtomicUsize::new(0),
        };
        // SAFETY: `pin_member` is given a `Pinning`, which outlives the parallel region.
        unsafe {
            (self.set_dynamic)(0);
            (self.set_num_threads)(setup.threads as c_int);
            (self.parallel)(pin_member, (&raw mut pinning).cast(), 0, 0);
        }
        match pinning.in_place.into_inner() {
            count if count == setup.threads => Ok(()),
            count => Err(Declined(format!(
                "only {count} of its {} OpenMP threads run where they should: unset \
                 OMP_THREAD_LIMIT and OMP_PROC_BIND",
                setup.threads
            ))),
        }
    }
}

unsafe extern "C" fn pin_member(pinning: *mut c_void) {
    // SAFETY: `start_team` passes its `Pinning`, and the members only share it.
    let pinning = unsafe { &*pinning.cast::<Pinning>() };
    // SAFETY: the function may be called on any thread.
    let member = unsafe { (pinning.openmp.get_thread_num)() } as usize;
    let is_in_place = pinning.cpus.is_none_or(|cpus| {
        cpus.get(member)
            .is_some_and(|&cpu| system::pin(cpu).is_ok() && system::current_cpu() == Some(cpu))
    });
    pinning
        .in_place
        .fetch_add(is_in_place.into(), Ordering::Relaxed);
}
