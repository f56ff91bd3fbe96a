//! Anyone's kernels, through engine.h.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use layoutbench_function::ffi::Definition;
use layoutbench_kernels::Effort;
use layoutbench_layouts::{DType, Descriptor, Tables, ffi};

use super::function::Function;
use super::idle::{self, Watch};
use super::library::{Library, Namespace};
use super::{Declined, Engine, Lengths, Planned, RunFailed, Setup, Terms, activity};
use crate::cases::{Case, Op};

pub(super) struct Foreign {
    pub name: String,
    path: PathBuf,
    /// `None` for functions that are linked into this program.
    library: Option<Arc<Library>>,
    offer: Offer,
    watch: Watch,
    knows_4_bit_types: OnceLock<bool>,
}

#[derive(Clone)]
enum Offer {
    /// It is asked about every case.
    Exports(Plan, Calls),
    Functions(Vec<Function>),
}

type Plan = unsafe extern "C" fn(*const ffi::Case) -> *mut c_void;
type TextOf = unsafe extern "C" fn(*mut c_void) -> *const c_char;
type RunPaged =
    unsafe extern "C" fn(*mut c_void, *const usize, *const usize, *const u8, *mut u8) -> c_int;

/// What can be done with a plan.
#[derive(Clone, Copy)]
struct Calls {
    run: unsafe extern "C" fn(*mut c_void, *const u8, *mut u8) -> c_int,
    run_paged: Option<RunPaged>,
    free: unsafe extern "C" fn(*mut c_void),
    isa: Option<TextOf>,
    implementation: Option<TextOf>,
    error: Option<TextOf>,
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
        type List = unsafe extern "C" fn() -> *const Definition;
        let load = || {
            // The loader would search the system's folders for a name without a slash.
            let path = std::path::absolute(folder.join(path))?;
            ensure!(path.metadata()?.is_file(), "it is not a file");
            let library = Library::open(&path, namespace)?;
            // SAFETY: these are the signatures in engine.h, and the library is never unloaded.
            let offer = unsafe {
                match library.function::<List>("layoutbench_functions") {
                    Ok(list) => Offer::Functions(Function::list(list())?),
                    Err(_) => Offer::Exports(
                        library.function("layoutbench_plan")?,
                        Calls {
                            run: library.function("layoutbench_run")?,
                            run_paged: library.function("layoutbench_run_paged").ok(),
                            free: library.function("layoutbench_free")?,
                            isa: library.function("layoutbench_isa").ok(),
                            implementation: library.function("layoutbench_implementation").ok(),
                            error: None,
                            park: library.function("layoutbench_park").ok(),
                        },
                    ),
                }
            };
            let is_empty = matches!(&offer, Offer::Functions(all) if all.is_empty());
            ensure!(!is_empty, "it defines no function");
            Ok(Self::new(name.into(), path, Some(Arc::new(library)), offer))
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

    pub(super) fn linked(functions: Vec<layoutbench_function::Function>) -> anyhow::Result<Self> {
        // SAFETY: `define` makes such a list, and never frees it.
        let functions = unsafe { Function::list(layoutbench_function::ffi::define(|| functions)) };
        let offer = Offer::Functions(functions?);
        Ok(Self::new(String::new(), PathBuf::new(), None, offer))
    }

    fn new(name: String, path: PathBuf, library: Option<Arc<Library>>, offer: Offer) -> Self {
        Self {
            name,
            path,
            library,
            offer,
            watch: Watch::default(),
            knows_4_bit_types: OnceLock::new(),
        }
    }

    /// The distinct names of its functions; none if it exports one engine for all cases.
    pub(super) fn function_names(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let names = self.functions().iter().map(|function| &*function.name);
        names.filter(|name| seen.insert(*name)).collect()
    }

    fn functions(&self) -> &[Function] {
        match &self.offer {
            Offer::Exports(..) => &[],
            Offer::Functions(all) => all,
        }
    }

    /// The engine `name`, with only the functions of the name `function`, if it has functions at all.
    pub(super) fn only(&self, function: &str, name: String) -> Self {
        let mut offer = self.offer.clone();
        if let Offer::Functions(all) = &mut offer {
            all.retain(|other| other.name == function);
        }
        Self::new(name, self.path.clone(), self.library.clone(), offer)
    }

    /// The same library as the users of its Rust API run it, if it offers that.
    pub(super) fn through_rayon(&self) -> Option<Self> {
        let (Offer::Exports(_, calls), Some(library)) = (&self.offer, &self.library) else {
            return None;
        };
        // SAFETY: engine.h gives it the signature of `layoutbench_plan`.
        let plan = unsafe { library.function("layoutbench_plan_rayon") }.ok()?;
        let (name, offer) = (format!("{}-rayon", self.name), Offer::Exports(plan, *calls));
        Some(Self::new(
            name,
            self.path.clone(),
            self.library.clone(),
            offer,
        ))
    }

    /// A file that both engines have loaded, although each has another build of it in its folder.
    pub(super) fn overridden_dependency<'a>(&'a self, other: &'a Self) -> Option<&'a PathBuf> {
        let [ours, theirs] = [self.library.as_ref()?, other.library.as_ref()?].map(|it| it.files());
        let mut shared = ours.iter().filter(|file| theirs.contains(file));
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

    fn cases(&self) -> Vec<Case> {
        let mut seen = HashSet::new();
        let all = self.functions().iter().flat_map(|function| &function.cases);
        all.filter(|case| seen.insert(*case)).cloned().collect()
    }

    fn takes(&self, case: &Case) -> bool {
        matches!(self.offer, Offer::Exports(..)) || self.functions().iter().any(|it| it.takes(case))
    }

    fn prepare(&self, setup: &Setup) -> Result<(), Declined> {
        self.library.iter().for_each(|it| it.adopt_thread());
        idle::expect(setup);
        Ok(())
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        // An engine from before 4-bit types would take their size of 0 bytes at its word. Their
        // copies come under a newer op, so whoever takes one knows them.
        if case.op == Op::ZeroPad && case.dst.dtype().bits() == 4 && self.functions().is_empty() {
            let copy = || {
                (case.dst.with_dtype(DType::U4))
                    .and_then(|layout| Case::on(Op::Copy, layout))
                    .is_ok_and(|copy| self.plan(&copy, setup).is_ok())
            };
            if !self.knows_4_bit_types.get_or_init(copy) {
                return Err(Declined("the engine declines 4-bit types".into()));
            }
        }
        let takes_tables =
            matches!(&self.offer, Offer::Exports(_, calls) if calls.run_paged.is_some());
        if case.is_paged() && !takes_tables {
            let note = "only an engine that exports `layoutbench_run_paged` can be given a table";
            return Err(Declined(note.into()));
        }
        let (plan, calls) = match &self.offer {
            Offer::Exports(plan, calls) => {
                // SAFETY: the description is complete and lives through the call, as engine.h promises.
                (describe(case, setup, |raw| unsafe { plan(raw) }), *calls)
            }
            Offer::Functions(all) => {
                let function = all.iter().find(|function| function.takes(case));
                let declined = || Declined("the function is not written for the case".into());
                let own = function.ok_or_else(declined)?.definition;
                // SAFETY: as above, and the function is given its own definition.
                let plan = |raw: &ffi::Case| unsafe { (own.plan)(own, ptr::from_ref(raw).cast()) };
                let calls = Calls {
                    run: own.run,
                    run_paged: None,
                    free: own.free,
                    isa: None,
                    implementation: None,
                    error: own.error,
                    park: None,
                };
                (describe(case, setup, plan), calls)
            }
        };
        Ok(Box::new(ForeignPlan {
            plan: NonNull::new(plan)
                .ok_or_else(|| Declined("the engine declines the case".into()))?,
            calls,
            run_paged: calls.run_paged.filter(|_| case.is_paged()),
            lengths: Lengths::of(case),
            table_lengths: (case.pagings()).map(|it| it.map_or(0, |paging| paging.count)),
        }))
    }

    fn relocate_code(&self) {
        self.library.iter().for_each(|it| it.relocate_code());
    }

    fn wake(&self) {
        idle::await_pool();
    }

    fn park(&self) {
        if let Offer::Exports(_, calls) = &self.offer
            && let Some(park) = calls.park
        {
            // SAFETY: engine.h allows the call between turns.
            unsafe { park() };
        }
        self.watch.wait(&self.name);
    }

    fn release_workers(&self) {
        self.library.iter().for_each(|it| it.end_openmp_team());
    }
}

struct ForeignPlan {
    plan: NonNull<c_void>,
    calls: Calls,
    /// If the case is paged.
    run_paged: Option<RunPaged>,
    lengths: Lengths,
    table_lengths: [usize; 2],
}

// SAFETY: engine.h ties a plan to no thread; it only forbids two runs of one plan at once.
unsafe impl Send for ForeignPlan {}

impl Planned for ForeignPlan {
    fn run(&mut self, tables: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        self.lengths.check(src, dst)?;
        let src = if self.lengths.src == 0 {
            ptr::null()
        } else {
            src.as_ptr()
        };
        let (plan, dst) = (self.plan.as_ptr(), dst.as_mut_ptr());
        // SAFETY: the plan is live and ours alone, and the buffers and tables are as long as planned.
        let status = unsafe {
            match (self.run_paged, tables) {
                (None, _) => (self.calls.run)(plan, src, dst),
                (Some(run), Tables { gather, scatter }) => {
                    assert_eq!([gather.len(), scatter.len()], self.table_lengths);
                    run(plan, or_null(gather), or_null(scatter), src, dst)
                }
            }
        };
        match status {
            0 => Ok(()),
            status => Err(RunFailed(match self.text(self.calls.error) {
                said if said.is_empty() => format!("layoutbench_run returned {status}"),
                said => said,
            })),
        }
    }

    fn isa(&self) -> String {
        self.text(self.calls.isa)
    }

    fn implementation(&self) -> String {
        self.text(self.calls.implementation)
    }
}

impl ForeignPlan {
    fn text(&self, export: Option<TextOf>) -> String {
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
        unsafe { (self.calls.free)(self.plan.as_ptr()) };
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
    let dims = widened(&case.dims());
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
    let group = widened(conversion.group().unwrap_or_default());
    let [pad_before, pad_after] = conversion.pad().unwrap_or_default().map(widened);
    let [gather, scatter] =
        (case.pagings()).map(|it| it.map_or((0, 0), |it| (it.entries as u64, it.dim as u32)));
    let op = match case.op {
        _ if case.is_paged() => ffi::PAGED,
        _ if conversion.pad().is_some() => ffi::PADDED,
        _ if conversion.group().is_some() => ffi::GROUPED,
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
        dst_dtype: if ffi::is_conversion(op) {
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
        group: or_null(&group),
        pad_before: or_null(&pad_before),
        pad_after: or_null(&pad_after),
        gather_entries: gather.0,
        scatter_entries: scatter.0,
        gather_dim: gather.1,
        scatter_dim: scatter.1,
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
