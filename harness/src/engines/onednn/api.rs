//! The part of oneDNN 3's C API that the engine uses, and ownership of its objects.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use anyhow::ensure;

use crate::engines::Declined;
use crate::engines::library::Library;

pub(super) type Handle = *mut c_void;
pub(super) type Status = c_int;
/// `dnnl_dims_t`.
pub(super) type Dims = [i64; 12];
type Destroy = unsafe extern "C" fn(Handle) -> Status;

pub(super) const ENGINE_CPU: c_int = 1;
pub(super) const STREAM_IN_ORDER: c_uint = 1;
pub(super) const RUNTIME_SEQUENTIAL: c_uint = 1;
pub(super) const RUNTIME_OPENMP: c_uint = 2;
pub(super) const FORWARD_INFERENCE: c_int = 96;
pub(super) const GLOBAL_STATS_SCALE_AND_SHIFT: c_uint = 0x7;
pub(super) const REDUCTION_MEAN: c_int = 0x2fff6;
pub(super) const QUERY_IMPLEMENTATION: c_int = 8;
pub(super) const CONVOLUTION_DIRECT: c_int = 0x1;
pub(super) const POOLING_MAX: c_int = 0x1ff;
pub(super) const FORMAT_TAG_ANY: c_int = 1;
pub(super) const SCRATCHPAD_USER: c_int = 1;
pub(super) const QUERY_WEIGHTS: c_int = 131;
pub(super) const QUERY_SCRATCHPAD: c_int = 136;
pub(super) const MEMORY_ALLOCATE: *mut c_void = ptr::without_provenance_mut(usize::MAX);
pub(super) const ARG_WEIGHTS: c_int = 33;
pub(super) const ARG_SCRATCHPAD: c_int = 80;
pub(super) const ARG_SRC: c_int = 1;
pub(super) const ARG_DST: c_int = 17;
pub(super) const ARG_MEAN: c_int = 49;
pub(super) const ARG_VARIANCE: c_int = 50;
pub(super) const ARG_SCALE: c_int = 51;
pub(super) const ARG_SHIFT: c_int = 52;
/// These two are joined with the argument that they apply to.
pub(super) const ARG_SCALES: c_int = 4096;
pub(super) const ARG_ZERO_POINTS: c_int = 8192;

/// The value of `dnnl_data_type_t` for one of our type names.
pub(super) fn data_type(name: &str) -> Option<c_int> {
    Some(match name {
        "f16" => 1,
        "bf16" => 2,
        "f32" => 3,
        "s32" => 4,
        "s8" => 5,
        "u8" => 6,
        "f64" => 7,
        "f8_e5m2" => 9,
        "f8_e4m3" => 10,
        "s4" => 11,
        "u4" => 12,
        "e8m0" => 13,
        "f4_e2m1" => 14,
        "s64" => 16,
        _ => return None,
    })
}

/// `dnnl_version_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Version {
    pub numbers: [c_int; 3],
    hash: usize,
    pub cpu_runtime: c_uint,
}

/// `dnnl_exec_arg_t`.
#[repr(C)]
pub(super) struct Argument {
    pub role: c_int,
    pub memory: Handle,
}

impl Argument {
    pub(super) fn of((role, memory): (c_int, &Object)) -> Self {
        let memory = memory.handle();
        Self { role, memory }
    }
}

/// Declares [`Api`] with a field for each function `dnnl_<field>`.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)* @optional $($extra:ident($($input:ty),*);)*) => {
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
            $(pub $extra: Option<unsafe extern "C" fn($($input),*) -> Status>,)*
        }

        impl Api {
            /// Only for a library whose [`version`] was accepted.
            pub(super) fn find(library: &Library) -> anyhow::Result<Self> {
                // SAFETY: these are the signatures in dnnl.h, which hold throughout version 3.
                unsafe {
                    Ok(Self {
                        $($name: library.function(concat!("dnnl_", stringify!($name)))?,)*
                        $($extra: library.function(concat!("dnnl_", stringify!($extra))).ok(),)*
                    })
                }
            }
        }
    };
}

functions! {
    get_effective_cpu_isa();
    set_primitive_cache_capacity(c_int);
    engine_create(*mut Handle, c_int, usize);
    engine_destroy(Handle);
    stream_create(*mut Handle, Handle, c_uint);
    stream_destroy(Handle);
    memory_desc_create_with_strides(*mut Handle, c_int, &Dims, c_int, &Dims);
    memory_desc_destroy(Handle);
    memory_create(*mut Handle, Handle, Handle, *mut c_void);
    memory_set_data_handle(Handle, *mut c_void);
    memory_destroy(Handle);
    reorder_primitive_desc_create(*mut Handle, Handle, Handle, Handle, Handle, Handle);
    primitive_attr_create(*mut Handle);
    primitive_attr_set_scales_mask(Handle, c_int, c_int);
    primitive_attr_set_zero_points_mask(Handle, c_int, c_int);
    primitive_attr_destroy(Handle);
    primitive_desc_query(Handle, c_int, c_int, *mut c_void);
    primitive_desc_destroy(Handle);
    primitive_create(*mut Handle, Handle);
    primitive_execute(Handle, Handle, c_int, *const Argument);
    primitive_destroy(Handle);
    batch_normalization_forward_primitive_desc_create(
        *mut Handle, Handle, c_int, Handle, Handle, f32, c_uint, Handle);
    reduction_primitive_desc_create(*mut Handle, Handle, c_int, Handle, Handle, f32, f32, Handle);
    convolution_forward_primitive_desc_create(
        *mut Handle, Handle, c_int, c_int, Handle, Handle, Handle, Handle,
        &Dims, &Dims, &Dims, &Dims, Handle);
    pooling_forward_primitive_desc_create(
        *mut Handle, Handle, c_int, c_int, Handle, Handle,
        &Dims, &Dims, &Dims, &Dims, &Dims, Handle);
    memory_desc_create_with_tag(*mut Handle, c_int, &Dims, c_int, c_int);
    primitive_attr_set_scratchpad_mode(Handle, c_int);
    @optional
    // Early releases of version 3 have no groups.
    primitive_attr_set_scales(Handle, c_int, c_int, c_int, &Dims, c_int);
    primitive_attr_set_zero_points(Handle, c_int, c_int, c_int, &Dims, c_int);
    // These two are exported, but are not in the public header.
    memory_desc_create_with_string_tag(*mut Handle, c_int, &Dims, c_int, *const c_char);
    impl_zero_pad(Handle, Handle);
}

/// The library's version, if it is one whose API this module knows.
pub(super) fn version(library: &Library) -> anyhow::Result<Version> {
    // SAFETY: in every release `dnnl_version` points to a static that starts with these fields.
    let version =
        unsafe { *library.function::<unsafe extern "C" fn() -> *const Version>("dnnl_version")?() };
    let [major, minor, _] = version.numbers;
    ensure!(
        major == 3,
        "it is version {major}.{minor}, and version 3 is needed"
    );
    Ok(version)
}

/// A oneDNN object, destroyed when dropped.
pub(super) struct Object {
    handle: Handle,
    destroy: Destroy,
}

// SAFETY: oneDNN ties no object to a thread, and `Object` only hands out the address.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

impl Object {
    /// # Safety
    /// On success `create` must have stored an object that `destroy` is the destructor of.
    pub(super) unsafe fn new(
        what: &str,
        destroy: Destroy,
        create: impl FnOnce(*mut Handle) -> Status,
    ) -> Result<Self, Declined> {
        const UNIMPLEMENTED: Status = 3;
        let mut handle = ptr::null_mut();
        match create(&mut handle) {
            0 => Ok(Self { handle, destroy }),
            UNIMPLEMENTED => Err(Declined(format!("oneDNN does not implement this {what}"))),
            status => Err(Declined(format!(
                "oneDNN refuses this {what} with status {status}"
            ))),
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.handle
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `new` was promised that this is the object's destructor.
        unsafe { (self.destroy)(self.handle) };
    }
}
