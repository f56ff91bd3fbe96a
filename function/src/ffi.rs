//! The functions behind `engine.h`, which documents each struct and export. No panic leaves here.

#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

use std::any::Any;
use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::{ptr, slice};

use crate::{Case, Element, Function, Run};

/// `layoutbench_function`.
#[repr(C)]
pub struct Definition {
    pub name: *const c_char,
    pub cases: *const c_char,
    pub src_type: *const c_char,
    pub dst_type: *const c_char,
    pub plan: unsafe extern "C" fn(*const Definition, *const c_void) -> *mut c_void,
    pub run: unsafe extern "C" fn(*mut c_void, *const u8, *mut u8) -> c_int,
    pub free: unsafe extern "C" fn(*mut c_void),
    pub error: Option<unsafe extern "C" fn(*mut c_void) -> *const c_char>,
    pub data: *const c_void,
    pub next: *const Definition,
}

// SAFETY: a definition and all that it points to are never changed or freed.
unsafe impl Sync for Definition {}

/// `layoutbench_layout`, as far as it is used.
#[repr(C)]
struct RawLayout {
    _tag: *const c_char,
    bytes: u64,
    _padded_dims: *const u64,
    strides: *const u64,
}

/// `layoutbench_case`, as far as it is used.
#[repr(C)]
struct RawCase {
    _struct_bytes: u32,
    _op: u32,
    _element_bytes: u32,
    rank: u32,
    dims: *const u64,
    _dtype: *const c_char,
    src: *const RawLayout,
    dst: *const RawLayout,
    threads: u32,
    cpus: *const u32,
    _max_isa: *const c_char,
    scale: *const f32,
    shift: *const f32,
    _dst_dtype: *const c_char,
    scale_dims: *const u64,
    shift_dims: *const u64,
}

struct Plan {
    /// An error is the message of the panic that ended planning or a call.
    run: Result<Run, CString>,
    src_bytes: usize,
    dst_bytes: usize,
}

/// The buffers of one call.
pub(crate) struct Buffers<'a>(&'a [u8], &'a mut [u8]);

impl<'a> Buffers<'a> {
    pub(crate) fn typed<S: Element, D: Element>(self) -> (&'a [S], &'a mut [D]) {
        // SAFETY: any bits are a value of an `Element`, and it has no padding.
        let (src, dst) = unsafe { (self.0.align_to(), self.1.align_to_mut()) };
        let is_aligned = src.0.is_empty() && dst.0.is_empty();
        assert!(is_aligned, "a buffer is not aligned to its elements");
        (src.1, dst.1)
    }
}

/// The list of what `functions` gives at the first call. Null if that is nothing.
pub fn define(functions: impl FnOnce() -> Vec<Function>) -> *const Definition {
    static FIRST: OnceLock<Option<&Definition>> = OnceLock::new();
    let prepend = |next: Option<&'static Definition>, function: Function| {
        let text = |text: &str| c_string(text).into_raw().cast_const();
        Some(&*Box::leak(Box::new(Definition {
            name: text(&function.name),
            cases: text(&function.cases),
            src_type: text(function.types[0]),
            dst_type: text(function.types[1]),
            plan,
            run,
            free,
            error: Some(error),
            data: Box::into_raw(Box::new(function)).cast(),
            next: next.map_or(ptr::null(), ptr::from_ref),
        })))
    };
    let first = FIRST.get_or_init(|| functions().into_iter().rev().fold(None, prepend));
    first.map_or(ptr::null(), ptr::from_ref)
}

/// The function's name, if `cargo bench` is to time it on all CPUs too.
pub fn name_if_threaded(function: &Function) -> Option<String> {
    function.is_threaded.then(|| function.name.clone())
}

unsafe extern "C" fn plan(definition: *const Definition, case: *const c_void) -> *mut c_void {
    // SAFETY: the definition is one of `define`, and engine.h promises a complete case.
    let (function, case, src_bytes, dst_bytes) = unsafe {
        let (function, raw) = (
            (*definition).data.cast::<Function>(),
            &*case.cast::<RawCase>(),
        );
        let (src, dst, rank) = (&*raw.src, &*raw.dst, raw.rank as usize);
        let sizes = |values| Vec::from_iter(array::<u64>(values, rank).iter().map(|&n| n as usize));
        let dims = sizes(raw.dims);
        // A bias has no shape for its values, which are one for each channel.
        let values = |values: *const f32, shape: *const u64| match shape.is_null() {
            true => array(values, dims.get(1).copied().unwrap_or(0)).to_vec(),
            false => array(values, sizes(shape).iter().product()).to_vec(),
        };
        let cpus = array(raw.cpus, raw.threads as usize);
        let case = Case {
            src_strides: sizes(src.strides),
            dst_strides: sizes(dst.strides),
            threads: raw.threads as usize,
            scale: values(raw.scale, raw.scale_dims),
            shift: values(raw.shift, raw.shift_dims),
            cpus: cpus.iter().map(|&cpu| cpu as usize).collect(),
            dims,
        };
        (&*function, case, src.bytes as usize, dst.bytes as usize)
    };
    // A null plan would count as declining the case, so a panic is kept for the first call to tell.
    let run = catch_unwind(AssertUnwindSafe(|| (function.plan)(case)));
    let plan = Plan {
        run: run.map_err(|panic| message("planning", &*panic)),
        src_bytes,
        dst_bytes,
    };
    Box::into_raw(Box::new(plan)).cast()
}

unsafe extern "C" fn run(plan: *mut c_void, src: *const u8, dst: *mut u8) -> c_int {
    // SAFETY: the plan is live and runs once at a time. The buffers hold its tensors and do not
    // overlap, and the harness has no other use for a view's gaps.
    let (plan, buffers) = unsafe {
        let plan = &mut *plan.cast::<Plan>();
        let dst = slice::from_raw_parts_mut(dst, plan.dst_bytes);
        let buffers = Buffers(array(src, plan.src_bytes), dst);
        (plan, buffers)
    };
    if let Ok(run) = &mut plan.run
        && let Err(panic) = catch_unwind(AssertUnwindSafe(|| run(buffers)))
    {
        plan.run = Err(message("it", &*panic));
    }
    plan.run.is_err().into()
}

unsafe extern "C" fn free(plan: *mut c_void) {
    // SAFETY: it came from `plan`, and is not used again.
    drop(unsafe { Box::from_raw(plan.cast::<Plan>()) });
}

unsafe extern "C" fn error(plan: *mut c_void) -> *const c_char {
    // SAFETY: the plan is live.
    let error = unsafe { &*plan.cast::<Plan>() }.run.as_ref().err();
    error.map_or(ptr::null(), |message| message.as_ptr())
}

/// Empty if `start` is null. Otherwise it must lead to `len` values that outlive the slice.
unsafe fn array<'a, T>(start: *const T, len: usize) -> &'a [T] {
    match start.is_null() {
        true => &[],
        // SAFETY: the caller's promise.
        false => unsafe { slice::from_raw_parts(start, len) },
    }
}

fn message(subject: &str, panic: &(dyn Any + Send)) -> CString {
    let text =
        (panic.downcast_ref::<String>().map(String::as_str)).or(panic.downcast_ref().copied());
    c_string(&format!(
        "{subject} panicked: {}",
        text.unwrap_or("no message")
    ))
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("it has no NUL")
}

/// A refusal is left for the harness to notice: it warns of workers that share the caller's CPU.
pub(crate) fn pin(_cpu: usize) {
    #[cfg(target_os = "linux")]
    {
        use std::ffi::c_ulong;
        unsafe extern "C" {
            fn sched_setaffinity(thread: c_int, bytes: usize, mask: *const c_ulong) -> c_int;
        }
        let bits = c_ulong::BITS as usize;
        let mut mask: Vec<c_ulong> = vec![0; _cpu / bits + 1];
        mask[_cpu / bits] = 1 << (_cpu % bits);
        // SAFETY: the mask is as long as it is said to be, and thread 0 is the calling one.
        unsafe { sched_setaffinity(0, size_of_val(&*mask), mask.as_ptr()) };
    }
}
