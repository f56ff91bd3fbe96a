//! Engines written in Python: NumPy, PyTorch, JAX, OpenCV and users' functions.
//!
//! The harness links no interpreter. The Python package implements the traits here, and this
//! module gives them the treatment that other peers get.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, anyhow};
use layoutbench_layouts::{Conversion, Descriptor, Tables};

use super::idle::{self, Watch};
use super::library::{Library, Namespace};
use super::openmp::OpenMp;
use super::{Declined, Engine, Planned, RunFailed, Setup, Terms};
use crate::cases::{Case, Op};

pub(super) const NAMES: [&str; 6] = [
    "numpy",
    "torch",
    "torch-compile",
    "jax",
    "opencv",
    "lb.copy",
];

/// Imports the engine of one of [`NAMES`], or says why it cannot.
pub type Loader = fn(&str) -> Result<PythonEngine, String>;

/// Set by the Python package's command.
pub(crate) static LOADER: OnceLock<Loader> = OnceLock::new();

/// An engine as the Python package hands it over.
pub struct PythonEngine {
    /// Its name in the results.
    pub name: String,
    /// Which version stands behind the name.
    pub description: Option<String>,
    /// A library that links the OpenMP runtime which the engine's workers come from.
    pub openmp_library: Option<PathBuf>,
    /// The calling thread waits while others work, one of them on its CPU.
    pub delegates: bool,
    /// Its methods.
    pub methods: Box<dyn Methods>,
}

/// Each is called on the timing thread. An error says why the case is skipped.
pub trait Methods: Send + Sync {
    /// Starts the workers; `cpus` has one for each, the caller's first.
    fn prepare(&self, threads: usize, cpus: Option<&[usize]>) -> Result<(), String>;
    /// Compiles whatever has to be.
    fn plan(&self, task: &Task) -> Result<Box<dyn Call>, String>;
    /// A call like the planned ones with next to nothing to do. It needs no buffers.
    fn empty_call(&self) -> Result<Box<dyn Call>, String>;
}

/// A conversion between layouts without blocks.
#[allow(missing_docs)]
pub struct Task<'a> {
    pub dst: &'a Descriptor,
    pub src: &'a Descriptor,
    pub conversion: &'a Conversion,
    pub scale: &'a [f32],
    pub shift: &'a [f32],
}

/// A planned task.
pub trait Call: Send {
    /// Points later calls at the buffers with these addresses, which stay mapped until the next.
    fn bind(&mut self, dst: usize, src: usize) -> Result<(), String>;
    /// Fills the arrays of indices that each later call passes on.
    fn set_tables(&mut self, tables: Tables) -> Result<(), String>;
    /// What is timed.
    fn run(&mut self) -> Result<(), String>;
    /// Whether `run` writes elsewhere than to the bound destination.
    fn has_own_destination(&self) -> bool;
    /// Then this copies the result there.
    fn fetch(&mut self) -> Result<(), String>;
    /// What the row should say of how the work was done.
    fn note(&self) -> Option<String>;
}

pub(super) fn load(name: &str) -> anyhow::Result<Box<dyn Engine>> {
    let loader = LOADER.get().with_context(|| {
        format!(
            "the engine `{name}` needs Python, and this layoutbench was built by cargo alone: in a \
             clone, run `pip install .` and use the `layoutbench` command that it installs"
        )
    })?;
    loader(name).map_err(|cause| anyhow!(cause))?.into_engine()
}

impl PythonEngine {
    pub(crate) fn into_engine(self) -> anyhow::Result<Box<dyn Engine>> {
        let library = self.openmp_library.as_deref();
        let library = library.map(|path| Library::open(path, Namespace::Shared));
        // A build for another thread pool has no OpenMP; the evidence shows where its workers ran.
        let openmp = library
            .transpose()?
            .and_then(|library| Some((OpenMp::find(&library).ok()?, library)));
        Ok(Box::new(Hosted {
            watch: Watch::new(self.delegates),
            openmp,
            engine: self,
        }))
    }
}

struct Hosted {
    engine: PythonEngine,
    openmp: Option<(OpenMp, Library)>,
    watch: Watch,
}

impl Engine for Hosted {
    fn name(&self) -> &str {
        &self.engine.name
    }

    fn describe(&self) -> Option<String> {
        self.engine.description.clone()
    }

    fn prepare(&self, setup: &Setup) -> Result<(), Declined> {
        idle::expect(setup);
        let prepared = (self.engine.methods).prepare(setup.threads, setup.cpus.as_deref());
        prepared.map_err(Declined)?;
        let openmp = self.openmp.as_ref();
        openmp.map_or(Ok(()), |(openmp, _)| openmp.start_team(setup))
    }

    fn plan(&self, case: &Case, _: &Setup) -> Result<Box<dyn Planned>, Declined> {
        let decline = |reason: &str| Err(Declined(format!("{} {reason}", self.name())));
        let conversion = match case.op {
            Op::Copy | Op::Reorder | Op::Convert => case.conversion.clone(),
            Op::Bias => Terms::bias_conversion(case),
            _ => return decline("takes part in copies, reorders and conversions only"),
        };
        for side in [&case.src, &case.dst] {
            if !side.blocks().is_empty() {
                return decline("has no blocked layouts");
            } else if side.dtype().bits() < 8 {
                return decline("has no packed 4-bit types");
            }
        }
        let terms = Terms::of(case);
        let task = Task {
            dst: &case.dst,
            src: &case.src,
            conversion: &conversion,
            scale: &terms.scale,
            shift: &terms.shift,
        };
        let call = self.engine.methods.plan(&task).map_err(Declined)?;
        Ok(Box::new(Bound {
            call,
            addresses: None,
            bound: Ok(()),
        }))
    }

    fn empty_call(&self) -> Option<Box<dyn Planned>> {
        let call = self.engine.methods.empty_call().ok()?;
        Some(Box::new(Empty(call)))
    }

    fn wake(&self) {
        idle::await_pool();
    }

    fn park(&self) {
        self.watch.wait(self.name());
    }

    fn release_workers(&self) {
        if let Some((_, library)) = &self.openmp {
            library.end_openmp_team();
        }
    }
}

/// Making arrays takes Python longer than many calls do, so they last until the buffers move.
struct Bound {
    call: Box<dyn Call>,
    addresses: Option<[usize; 2]>,
    bound: Result<(), String>,
}

impl Bound {
    fn bind_buffers(&mut self, src: &[u8], dst: &mut [u8]) {
        let [dst, src] = [
            dst.as_mut_ptr().expose_provenance(),
            src.as_ptr().expose_provenance(),
        ];
        if self.addresses != Some([dst, src]) {
            self.bound = self.call.bind(dst, src);
            self.addresses = Some([dst, src]);
        }
    }
}

impl Planned for Bound {
    fn bind(&mut self, tables: Tables, src: &[u8], dst: &mut [u8]) {
        self.bind_buffers(src, dst);
        if self.bound.is_ok() && tables.gather.len() + tables.scatter.len() > 0 {
            self.bound = self.call.set_tables(tables);
        }
    }

    fn run(&mut self, _: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        self.bind_buffers(src, dst);
        self.bound
            .clone()
            .and_then(|()| self.call.run())
            .map_err(RunFailed)
    }

    fn has_own_destination(&self) -> bool {
        self.call.has_own_destination()
    }

    fn fetch(&mut self) -> Result<(), RunFailed> {
        self.call.fetch().map_err(RunFailed)
    }

    fn note(&self) -> Option<String> {
        self.call.note()
    }
}

struct Empty(Box<dyn Call>);

impl Planned for Empty {
    fn run(&mut self, _: Tables, _: &[u8], _: &mut [u8]) -> Result<(), RunFailed> {
        self.0.run().map_err(RunFailed)
    }
}
