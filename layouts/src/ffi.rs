//! The structs of engine.h, for the two sides of it: the harness and the engine library.
//!
//! The header documents each field, and is the interface that is kept; this module is not.

#![allow(missing_docs)]

use std::ffi::c_char;

use crate::Descriptor;

pub const COPY: u32 = 0;
pub const REORDER: u32 = 1;
pub const ZERO_PAD: u32 = 2;
pub const BIAS: u32 = 3;
pub const MEAN: u32 = 4;
pub const CONVERT: u32 = 5;
pub const GROUPED: u32 = 6;
pub const PADDED: u32 = 7;
pub const PAGED: u32 = 8;

/// Whether the op has a `dst_dtype` and the other fields of a conversion.
pub fn is_conversion(op: u32) -> bool {
    (CONVERT..=PAGED).contains(&op)
}

pub const ESTIMATE: u32 = 0;
pub const MEASURE: u32 = 1;

/// `layoutbench_layout`.
#[repr(C)]
pub struct Layout {
    pub tag: *const c_char,
    pub bytes: u64,
    pub padded_dims: *const u64,
    pub strides: *const u64,
    pub has_gaps: u32,
    pub block_count: u32,
    pub block_dims: *const u32,
    pub block_sizes: *const u64,
}

/// `layoutbench_case`.
#[repr(C)]
pub struct Case {
    pub struct_bytes: u32,
    pub op: u32,
    pub element_bytes: u32,
    pub rank: u32,
    pub dims: *const u64,
    pub dtype: *const c_char,
    pub src: *const Layout,
    pub dst: *const Layout,
    pub threads: u32,
    pub cpus: *const u32,
    pub max_isa: *const c_char,
    pub scale: *const f32,
    pub shift: *const f32,
    pub dst_dtype: *const c_char,
    pub scale_dims: *const u64,
    pub shift_dims: *const u64,
    pub flipped_dims: u32,
    pub effort: u32,
    pub read_next: u32,
    pub group: *const u64,
    pub pad_before: *const u64,
    pub pad_after: *const u64,
    pub gather_entries: u64,
    pub scatter_entries: u64,
    pub gather_dim: u32,
    pub scatter_dim: u32,
}

/// The destination of a mean at the rank of its source: every dim but the channels has extent 1.
pub fn means_of(src: &Descriptor) -> Option<Descriptor> {
    let mut dims = vec![1; src.rank()];
    *dims.get_mut(1)? = src.dims()[1];
    let tag: String = ('a'..).take(dims.len()).collect();
    Descriptor::new(src.dtype(), &dims, &tag).ok()
}
