//! Anyone's kernels, through engine.h.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use layoutbench_kernels::Effort;
use layoutbench_layouts::{Descriptor, ffi};

use super::idle::{self, Watch};
use super::library::{Library, Namespace};
use super::{Declined, Engine, Lengths, Planned, RunFailed, Setup, Terms, activity};
use crate::cases::{Case, Op};

pub(super) struct Foreign {
    name: String,
    path: PathBuf,
    library: Arc<Library>,
    exports: Exports,
    watch: Watch,
    knows_4_bit_types: OnceLock<bool>,
}

type NameOf = unsafe extern "C" fn(*mut c_void) -> *const c_char;

#[derive(Clone, Copy)]
struct Exports {
    plan: unsafe extern "C" fn(*const ffi::Case) -> *mut c_void,
    run: unsafe extern "C" fn(*mut c_void, *const u8, *mut u8) -> c_int,
    free: unsafe extern "C" fn(*mut c_void),
    isa: Option<NameOf>,
    implementation: Option<NameOf>,
    park: Option<unsafe extern "C" fn()>,
}

impl Foreign {
    /// A relative `path` starts at `folder`.
    pub(super) fn load(
        name: &str,
        folder: &Path,
        path: &Path,
        namespace: Namespace,
    ) -> anyhow::Result<Self> {
        let load = || {
            // The loader would search the system's folders for a name without a slash.
            let path = std::path::absolute(folder.join(path))?;
            ensure!(path.metadata()?.is_file(), "it is not a file");
            let library = Library::open(&path, namespace)?;
            // SAFETY: these are the signatures in engine.h.
            let exports = unsafe {
                Exports {
                    plan: library.function("layoutbench_plan")?,
                    run: library.function("layoutbench_run")?,
                    free: library.function("layoutbench_free")?,
                    isa: library.function("layoutbench_isa").ok(),
                    implementation: library.function("layoutbench_implementation").ok(),
                    park: library.function("layoutbench_park").ok(),
                }
            };
            Ok(Self {
                name: name.to_owned(),
                path,
                library: Arc::new(library),
                exports,
                watch: Watch::default(),
                knows_4_bit_types: OnceLock::new(),
            })
        };
        let library = match Path::new(name) == path {
            true => name.to_owned(),
            false => format!("{name} ({})", path.display()),
        };
        activity::while_loading(&library, load).with_context(|| {
            let path = path.display();
            format!("cannot load {path} as a shared library that exports engine.h")
        })
    }

    /// The same library as the users of its Rust API run it, if it offers that.
    pub(super) fn through_rayon(&self) -> Option<Self> {
        // SAFETY: engine.h gives it the signature of `layoutbench_plan`.
        let plan = unsafe { self.library.function("layoutbench_plan_rayon") }.ok()?;
        Some(Self {
            name: format!("{}-rayon", self.name),
            path: self.path.clone(),
            library: self.library.clone(),
            exports: Exports {
                plan,
                ..self.exports
            },
            watch: Watch::default(),
            knows_4_bit_types: OnceLock::new(),
        })
    }

    /// A file that both engines have loaded, although each has another build of it in its folder.
    pub(super) fn overridden_dependency(&self, other: &Self) -> Option<&PathBuf> {
        let theirs = other.library.files();
        let mut shared = self
            .library
            .files()
            .iter()
            .filter(|file| theirs.contains(file));
        shared.find(|file| {
            let beside =
                |engine: &Self| fs::read(engine.path.with_file_name(file.file_name()?)).ok();
            beside(self)
                .zip(beside(other))
                .is_some_and(|(ours, theirs)| ours != theirs)
        })
    }
}

impl Engine for Foreign {
    fn name(&self) -> &str {
        &self.name
    }

    fn prepare(&self, setup: &Setup) -> Result<(), Declined> {
        self.library.adopt_thread();
        idle::expect(setup);
        Ok(())
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        // An engine from before 4-bit types would take their size of 0 bytes at its word. Their
        // copies come under a newer op, so whoever takes one knows them.
        if case.op == Op::ZeroPad && case.dst.dtype().bits() == 4 {
            let copy = || {
                Case::on(Op::Copy, case.dst.clone())
                    .is_ok_and(|copy| self.plan(&copy, setup).is_ok())
            };
            if !self.knows_4_bit_types.get_or_init(copy) {
                return Err(Declined("the engine declines 4-bit types".into()));
            }
        }
        // SAFETY: the description is complete and lives through the call, as engine.h promises.
        let plan = describe(case, setup, |raw| unsafe { (self.exports.plan)(raw) });
        Ok(Box::new(ForeignPlan {
            plan: NonNull::new(plan)
                .ok_or_else(|| Declined("the engine declines the case".into()))?,
            exports: self.exports,
            lengths: Lengths::of(case),
        }))
    }

    fn relocate_code(&self) {
        self.library.relocate_code();
    }

    fn wake(&self) {
        idle::await_pool();
    }

    fn park(&self) {
        if let Some(park) = self.exports.park {
            // SAFETY: engine.h allows the call between turns.
            unsafe { park() };
        }
        self.watch.wait(&self.name);
    }

    fn release_workers(&self) {
        self.library.end_openmp_team();
    }
}

struct ForeignPlan {
    plan: NonNull<c_void>,
    exports: Exports,
    lengths: Lengths,
}

// SAFETY: engine.h ties a plan to no thread; it only forbids two runs of one plan at once.
unsafe impl Send for ForeignPlan {}

impl Planned for ForeignPlan {
    fn run(&mut self, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        self.lengths.check(src, dst)?;
        let src = if self.lengths.src == 0 {
            ptr::null()
        } else {
            src.as_ptr()
        };
        // SAFETY: the plan is live and ours alone, and the buffers hold the planned tensors.
        match unsafe { (self.exports.run)(self.plan.as_ptr(), src, dst.as_mut_ptr()) } {
            0 => Ok(()),
            status => Err(RunFailed(format!("layoutbench_run returned {status}"))),
        }
    }

    fn isa(&self) -> String {
        self.name(self.exports.isa)
    }

    fn implementation(&self) -> String {
        self.name(self.exports.implementation)
    }
}

impl ForeignPlan {
    fn name(&self, export: Option<NameOf>) -> String {
        // SAFETY: the plan is live, and the function gives a C string or null.
        let name = unsafe {
            let name = export.map(|name_of| name_of(self.plan.as_ptr()));
            name.filter(|name| !name.is_null())
                .map(|name| CStr::from_ptr(name))
        };
        name.unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Drop for ForeignPlan {
    fn drop(&mut self) {
        // SAFETY: the plan is live, and is not used again.
        unsafe { (self.exports.free)(self.plan.as_ptr()) };
    }
}

/// Lends `use_it` the case as engine.h describes it.
fn describe<T>(case: &Case, setup: &Setup, use_it: impl FnOnce(&ffi::Case) -> T) -> T {
    let tensor = &case.src;
    let src = LayoutArrays::of(tensor);
    let dst = match case.op {
        Op::Mean => LayoutArrays::of(&ffi::means_of(tensor).expect("a mean case has channels")),
        _ => LayoutArrays::of(&case.dst),
    };
    let (src_layout, dst_layout) = (src.layout(), dst.layout());
    let is_4_bit = tensor.dtype().bits() == 4;
    let dims = widened(tensor.dims());
    let dtype = c_string(tensor.dtype().name());
    let isa = setup.isa.map(|isa| c_string(isa.name()));
    let cpus: Option<Vec<u32>> =
        (setup.cpus.as_ref()).map(|cpus| cpus.iter().map(|&cpu| cpu as u32).collect());
    let (terms, conversion) = (Terms::of(case), &case.conversion);
    let shapes = [
        conversion.scale_dims(dims.len()),
        conversion.shift_dims(dims.len()),
    ];
    let [scale_dims, shift_dims] = shapes.map(|shape| widened(&shape.unwrap_or_default()));
    let dst_dtype = c_string(case.dst.dtype().name());
    let op = match case.op {
        // An op that engines from before these types decline.
        Op::Copy | Op::Reorder if is_4_bit => ffi::CONVERT,
        Op::Copy => ffi::COPY,
        Op::Reorder => ffi::REORDER,
        Op::ZeroPad => ffi::ZERO_PAD,
        Op::Bias => ffi::BIAS,
        Op::Mean => ffi::MEAN,
        Op::Convert => ffi::CONVERT,
        Op::Conv | Op::Depthwise | Op::Pool => unreachable!("it has no windows"),
    };
    use_it(&ffi::Case {
        struct_bytes: size_of::<ffi::Case>() as u32,
        op,
        element_bytes: (tensor.dtype().bits() / 8) as u32,
        rank: dims.len() as u32,
        dims: dims.as_ptr(),
        dtype: dtype.as_ptr(),
        src: if case.src == case.dst && op != ffi::MEAN {
            &dst_layout
        } else {
            &src_layout
        },
        dst: &dst_layout,
        threads: setup.threads as u32,
        cpus: cpus.as_ref().map_or(ptr::null(), |cpus| cpus.as_ptr()),
        max_isa: isa.as_ref().map_or(ptr::null(), |isa| isa.as_ptr()),
        scale: or_null(&terms.scale),
        shift: or_null(&terms.shift),
        dst_dtype: if op == ffi::CONVERT {
            dst_dtype.as_ptr()
        } else {
            ptr::null()
        },
        scale_dims: or_null(&scale_dims),
        shift_dims: or_null(&shift_dims),
        flipped_dims: conversion.flips().bits(),
        effort: match setup.planning.effort {
            Effort::Measure => ffi::MEASURE,
            _ => ffi::ESTIMATE,
        },
        read_next: setup.read_next.into(),
    })
}

/// What a `layoutbench_layout` points to.
struct LayoutArrays {
    tag: CString,
    bytes: u64,
    padded_dims: Vec<u64>,
    strides: Vec<u64>,
    is_view: bool,
    block_dims: Vec<u32>,
    block_sizes: Vec<u64>,
}

impl LayoutArrays {
    fn of(descriptor: &Descriptor) -> Self {
        let blocks = descriptor.blocks().iter();
        Self {
            tag: c_string(&descriptor.tag()),
            bytes: descriptor.byte_size() as u64,
            padded_dims: widened(descriptor.padded_dims()),
            strides: widened(descriptor.strides()),
            is_view: descriptor.has_gaps(),
            block_dims: blocks.clone().map(|block| block.dim as u32).collect(),
            block_sizes: blocks.map(|block| block.size as u64).collect(),
        }
    }

    fn layout(&self) -> ffi::Layout {
        ffi::Layout {
            tag: self.tag.as_ptr(),
            bytes: self.bytes,
            padded_dims: self.padded_dims.as_ptr(),
            strides: self.strides.as_ptr(),
            has_gaps: self.is_view.into(),
            block_count: self.block_dims.len() as u32,
            block_dims: self.block_dims.as_ptr(),
            block_sizes: self.block_sizes.as_ptr(),
        }
    }
}

fn or_null<T>(values: &[T]) -> *const T {
    if values.is_empty() {
        ptr::null()
    } else {
        values.as_ptr()
    }
}

fn widened(values: &[usize]) -> Vec<u64> {
    values.iter().map(|&value| value as u64).collect()
}

pub(super) fn c_string(name: &str) -> CString {
    CString::new(name).expect("tags and names hold no NUL")
}
