//! oneDNN 3, found and loaded at run time.

#![allow(unsafe_code)]

mod api;
mod exactness;
mod plan;
mod quantization;
mod window;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use anyhow::{Context, anyhow, bail};
use layoutbench_kernels::Isa;

use self::api::{Api, Object};
use super::idle::{self, Watch};
use super::library::{Library, Namespace};
use super::openmp::OpenMp;
use super::{Declined, Engine, Planned, Setup};
use crate::cases::{Case, Op};

pub(super) const NAME: &str = "onednn";

/// Names the library, or the prefix it is installed under.
const VARIABLE: &str = "LAYOUTBENCH_ONEDNN";

const FILE: &str = if cfg!(target_os = "macos") {
    "libdnnl.3.dylib"
} else {
    "libdnnl.so.3"
};

const HOW_TO_GET_IT: &str = "\
Install oneDNN 3 with scripts/install-onednn, or with
  micromamba create -p ~/.local/share/layoutbench/onednn -c conda-forge 'onednn=3.*=omp*'
or set LAYOUTBENCH_ONEDNN to the library or the prefix of another copy.";

pub(super) struct OneDnn {
    runtime: Arc<Runtime>,
    library: Library,
    description: String,
    /// `None` in a sequential build.
    openmp: Option<OpenMp>,
    watch: Watch,
    isa_warning: Once,
}

/// What all plans share.
struct Runtime {
    api: Api,
    engine: Object,
    isa: &'static str,
}

impl OneDnn {
    pub(super) fn load() -> anyhow::Result<Self> {
        let path = locate();
        Self::open(&path).map_err(|error| {
            let path = path.display();
            anyhow!("cannot load oneDNN from {path}: {error:#}\n{HOW_TO_GET_IT}")
        })
    }

    fn open(path: &Path) -> anyhow::Result<Self> {
        let library = Library::open(path, Namespace::Shared)?;
        let version = api::version(&library)?;
        let api = Api::find(&library)?;
        let (openmp, threading) = match version.cpu_runtime {
            api::RUNTIME_OPENMP => (Some(OpenMp::find(&library)?), "OpenMP"),
            api::RUNTIME_SEQUENTIAL => (None, "sequential"),
            _ => bail!("it is not an OpenMP build, so its threads cannot be set and pinned"),
        };
        // SAFETY: the calls take plain values, and `engine_destroy` destroys an engine.
        let (engine, isa) = unsafe {
            // A hit in the cache would pass for the time that planning takes.
            (api.set_primitive_cache_capacity)(0);
            let create = |engine| (api.engine_create)(engine, api::ENGINE_CPU, 0);
            let engine = Object::new("CPU", api.engine_destroy, create);
            (
                engine.context("it does not start")?,
                (api.get_effective_cpu_isa)(),
            )
        };
        let [major, minor, patch] = version.numbers;
        Ok(Self {
            runtime: Arc::new(Runtime {
                api,
                engine,
                isa: isa_name(isa),
            }),
            library,
            description: format!("oneDNN {major}.{minor}.{patch}, {threading}"),
            openmp,
            watch: Watch::default(),
            isa_warning: Once::new(),
        })
    }

    /// oneDNN fixes its instruction set once per process, so `--isa` cannot move it.
    fn warn_if_above(&self, limit: Isa) {
        let (used, remedy) = (
            self.runtime.isa,
            if limit == Isa::Avx2 { "AVX2" } else { "SSE41" },
        );
        if matches!(
            (limit, used),
            (Isa::Avx2, "avx512") | (Isa::Portable, "avx512" | "avx2")
        ) {
            self.isa_warning.call_once(|| {
                log::warn!(
                    "oneDNN uses {used} in spite of `--isa {limit}`: set \
                     ONEDNN_MAX_CPU_ISA={remedy} to hold it back too"
                );
            });
        }
    }
}

impl Engine for OneDnn {
    fn name(&self) -> &str {
        NAME
    }

    fn describe(&self) -> Option<String> {
        Some(self.description.clone())
    }

    /// Some of its kernels pass through `s32` on the way to a byte, and saturate only then.
    fn overflows_from(&self, case: &Case) -> f64 {
        match case.op == Op::Convert && case.dst.dtype().bits() == 8 {
            true => 31_f64.exp2(),
            false => f64::INFINITY,
        }
    }

    fn has_windows(&self) -> bool {
        true
    }

    fn prepare(&self, setup: &Setup) -> Result<(), Declined> {
        self.library.adopt_thread();
        idle::expect(setup);
        if let Some(limit) = setup.isa {
            self.warn_if_above(limit);
        }
        match &self.openmp {
            Some(openmp) => openmp.start_team(setup),
            None if setup.threads == 1 => Ok(()),
            None => Err(Declined("this build of oneDNN has no threads".into())),
        }
    }

    fn plan(&self, case: &Case, _setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        Ok(Box::new(plan::Call::new(&self.runtime, case)?))
    }

    fn wake(&self) {
        idle::await_pool();
    }

    /// Passive waiting would end the spinning sooner, but would slow oneDNN's own calls.
    fn park(&self) {
        self.watch.wait(NAME);
    }

    fn release_workers(&self) {
        self.library.end_openmp_team();
    }
}

/// The user's choice, or else the first copy found, or else a name for the loader to search for.
fn locate() -> PathBuf {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let inside = |prefix: &Path| {
        let files = ["lib", "lib64", ""].map(|folder| prefix.join(folder).join(FILE));
        files.into_iter().find(|file| file.is_file())
    };
    if let Some(chosen) = variable(VARIABLE) {
        let file = inside(&chosen).unwrap_or(chosen);
        return std::path::absolute(&file).unwrap_or(file);
    }
    let data = variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
    let prefixes = [
        data.map(|data| data.join("layoutbench/onednn")),
        variable("CONDA_PREFIX"),
    ];
    let found = prefixes.iter().flatten().find_map(|prefix| inside(prefix));
    found.unwrap_or_else(|| FILE.into())
}

/// Each `dnnl_cpu_isa_t` holds the bits of those before it. They mean nothing off x86.
fn isa_name(isa: i32) -> &'static str {
    let names = [
        (0x27, "avx512"),
        (0x7, "avx2"),
        (0x3, "avx"),
        (0x1, "sse41"),
    ];
    let found = names.into_iter().find(|&(bits, _)| isa & bits == bits);
    found
        .filter(|_| cfg!(target_arch = "x86_64"))
        .map_or("", |(_, name)| name)
}
