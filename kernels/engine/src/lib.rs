//! The layoutbench kernels as a shared library that exports `include/engine.h`.
//!
//! No panic leaves a function: a plan that cannot be made is null, and a failed run is non-zero.

#![allow(unsafe_code)]

mod pool;
mod request;
mod team;
#[cfg(test)]
mod tests;

use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;

use layoutbench_kernels::{Plan, Workers};
use layoutbench_layouts::{Tables, ffi};

use crate::pool::Pool;
use crate::request::{Request, array};
use crate::team::Team;

/// An argument of `layoutbench_run` is null, or the buffers overlap.
const BAD_ARGUMENT: c_int = 1;
/// The kernels failed.
const FAILED: c_int = 2;
/// A table is missing, or an index is out of range or repeated in a scatter. Nothing was written.
const BAD_TABLE: c_int = 3;

type SharedWorkers = Arc<dyn Workers + Send + Sync>;

/// Gives workers for a plan of this many threads.
type StartWorkers = fn(&Request, usize) -> Option<SharedWorkers>;

/// What `layoutbench_plan` hands out.
struct Planned {
    plan: Plan,
    workers: SharedWorkers,
    src_bytes: usize,
    dst_bytes: usize,
    table_lengths: [usize; 2],
    isa: CString,
    implementation: CString,
}

impl Planned {
    fn new(request: &Request, start: StartWorkers) -> Option<Self> {
        let mut plan = request.plan()?;
        if request.measures && !plan.is_from_wisdom() {
            // On the workers that will run it, of which measuring may find more to be worth it.
            let most = request.threads.min(2 * plan.threads());
            plan = plan.measured_on(&*start(request, most)?, most);
        }
        Some(Self {
            workers: start(request, plan.threads())?,
            src_bytes: request.src_bytes(),
            dst_bytes: request.dst.byte_size(),
            table_lengths: request.table_lengths(),
            isa: CString::new(plan.isa().name()).ok()?,
            implementation: CString::new(plan.implementation()).ok()?,
            plan,
        })
    }

    /// # Safety
    /// Each pointer must be null or point to its tensor's bytes.
    #[inline(always)]
    unsafe fn run(&self, tables: Tables, src: *const u8, dst: *mut u8) -> c_int {
        let (reads, writes) = (self.src_bytes > 0, self.dst_bytes > 0);
        let meets_dst = |start: usize, bytes: usize| {
            bytes > 0
                && start < dst.addr().saturating_add(self.dst_bytes)
                && dst.addr() < start.saturating_add(bytes)
        };
        let is_written = |table: &[usize]| meets_dst(table.as_ptr().addr(), size_of_val(table));
        let overlap = meets_dst(src.addr(), self.src_bytes)
            || is_written(tables.gather)
            || is_written(tables.scatter);
        if (reads && src.is_null()) || (writes && dst.is_null()) || overlap {
            return BAD_ARGUMENT;
        }
        if !writes {
            return 0;
        }
        let src = if reads { src } else { ptr::dangling() };
        // SAFETY: the caller vouches for the lengths, and the buffers are neither null nor shared.
        unsafe { self.plan.run_raw_paged(&*self.workers, tables, src, dst) }
            .map_or(BAD_TABLE, |()| 0)
    }
}

fn or_on_panic<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback)
}

/// Plans a case; null if it is not supported or contradicts itself.
///
/// # Safety
/// `case` must be null or as engine.h describes it; any pointer in it may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layoutbench_plan(case: *const ffi::Case) -> *mut c_void {
    let team: StartWorkers =
        |request, threads| Some(Team::shared(threads, request.cpus.as_deref())?);
    // SAFETY: this function's own condition.
    unsafe { plan_on(case, team) }
}

/// Like `layoutbench_plan`, but each run enters a rayon pool as a caller of the Rust library does.
/// The gate times it, so that both ways to run are covered.
///
/// # Safety
/// As for `layoutbench_plan`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layoutbench_plan_rayon(case: *const ffi::Case) -> *mut c_void {
    let pool: StartWorkers =
        |request, _| Some(Pool::shared(request.threads, request.cpus.as_deref())?);
    // SAFETY: this function's own condition.
    unsafe { plan_on(case, pool) }
}

unsafe fn plan_on(case: *const ffi::Case, start: StartWorkers) -> *mut c_void {
    let planned = or_on_panic(None, || {
        // SAFETY: the caller gives null, or a case as engine.h describes it.
        Planned::new(&unsafe { Request::read(case) }?, start)
    });
    planned.map_or(ptr::null_mut(), |planned| {
        Box::into_raw(Box::new(planned)).cast()
    })
}

/// Runs a plan; 0 on success.
///
/// # Safety
/// `plan` must be null or live, and each buffer null or as long as its layout's `bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layoutbench_run(
    plan: *mut c_void,
    src: *const c_void,
    dst: *mut c_void,
) -> c_int {
    // SAFETY: this function's own condition.
    or_on_panic(FAILED, || unsafe {
        let planned = plan.cast::<Planned>().as_ref();
        planned.map_or(BAD_ARGUMENT, |planned| {
            planned.run(Tables::default(), src.cast(), dst.cast())
        })
    })
}

/// Runs a plan that gathers or scatters; 0 on success.
///
/// # Safety
/// As for `layoutbench_run`. Each table must be null or as long as the move is along its dim, and
/// nobody may change it during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layoutbench_run_paged(
    plan: *mut c_void,
    gather: *const usize,
    scatter: *const usize,
    src: *const c_void,
    dst: *mut c_void,
) -> c_int {
    // SAFETY: this function's own condition.
    or_on_panic(FAILED, || unsafe {
        let Some(planned) = plan.cast::<Planned>().as_ref() else {
            return BAD_ARGUMENT;
        };
        let tables = Tables {
            gather: array(gather, planned.table_lengths[0]).unwrap_or_default(),
            scatter: array(scatter, planned.table_lengths[1]).unwrap_or_default(),
        };
        planned.run(tables, src.cast(), dst.cast())
    })
}

/// Frees a plan.
///
/// # Safety
/// `plan` must be null or live, and is not live afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layoutbench_free(plan: *mut c_void) {
    if !plan.is_null() {
        // SAFETY: a live plan came from `Box::into_raw`.
        let planned = unsafe { Box::from_raw(plan.cast::<Planned>()) };
        or_on_panic((), || drop(planned));
    }
}

/// The instruction set that a plan uses, valid as long as the plan.
///
/// # Safety
/// `plan` must be null or live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layoutbench_isa(plan: *mut c_void) -> *const c_char {
    // SAFETY: this function's own condition.
    unsafe { plan.cast::<Planned>().as_ref() }.map_or(ptr::null(), |planned| planned.isa.as_ptr())
}

/// A short name of the kernel that does most of a plan's work, valid as long as the plan.
///
/// # Safety
/// `plan` must be null or live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layoutbench_implementation(plan: *mut c_void) -> *const c_char {
    // SAFETY: this function's own condition.
    let planned = unsafe { plan.cast::<Planned>().as_ref() };
    planned.map_or(ptr::null(), |planned| planned.implementation.as_ptr())
}

/// Sends idle workers to sleep now, and not when they have spun long enough.
#[unsafe(no_mangle)]
pub extern "C" fn layoutbench_park() {
    or_on_panic((), Team::park_all);
}
