//! The contenders: whatever can plan a case and then run it on the harness's buffers.

pub(crate) mod activity;
mod built_in;
mod foreign;
mod function;
mod idle;
mod library;
pub(crate) mod limit;
mod naive;
mod ndarray;
mod onednn;
mod openmp;
pub(crate) mod python;
mod terms;

use std::path::Path;

use anyhow::{bail, ensure};
use layoutbench_kernels::{Effort, Isa, Wisdom};
use layoutbench_layouts::Tables;

pub(crate) use self::built_in::{kernel_plan, plan_to_show};
use self::foreign::Foreign;
use self::library::Namespace;
pub(crate) use self::terms::Terms;
use crate::cases::Case;

/// The name of the project's own kernels.
pub(crate) const BUILT_IN: &str = "layoutbench";

pub(crate) const ONEDNN: &str = onednn::NAME;

const NAMES: [&str; 4] = [BUILT_IN, onednn::NAME, ndarray::NAME, naive::NAME];

/// What every engine of a measurement is given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Setup {
    /// At most this many, the timing thread among them.
    pub threads: usize,
    /// One per thread, the timing thread's first; `None` for anywhere.
    pub cpus: Option<Vec<usize>>,
    /// The newest instruction set allowed; `None` for the best there is.
    pub isa: Option<Isa>,
    /// The destination is read right after each call.
    pub read_next: bool,
    pub planning: Planning,
}

/// How plans are chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Planning {
    pub effort: Effort,
    /// For the project's own kernels.
    pub wisdom: Option<Wisdom>,
}

/// Why an engine does not take a case.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Declined(pub String);

/// An engine's own report that a call did not do its work.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct RunFailed(pub String);

/// A set of kernels. All but `name` and `describe` is called on the timing thread, in its pool.
pub(crate) trait Engine: Send + Sync {
    fn name(&self) -> &str;

    /// Which version stands behind the name.
    fn describe(&self) -> Option<String> {
        None
    }

    /// Whether it may be asked to plan a conv, depthwise or pool.
    fn has_windows(&self) -> bool {
        false
    }

    /// Under a peer's own rules, numbers of this size and more are left to the probe of overflow.
    fn overflows_from(&self, _case: &Case) -> f64 {
        f64::INFINITY
    }

    /// The cases that a user's function is written for; none for other engines.
    fn cases(&self) -> Vec<Case> {
        Vec::new()
    }

    /// False if it is a function that is not written for the case. Planning may still decline it.
    fn takes(&self, _case: &Case) -> bool {
        true
    }

    /// Starts and pins the engine's workers, so that planning is not charged with that.
    fn prepare(&self, _setup: &Setup) -> Result<(), Declined> {
        Ok(())
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined>;

    /// Moves the engine's code to other physical pages, if it is a library in a namespace of its own.
    fn relocate_code(&self) {}

    /// Begins a turn.
    fn wake(&self) {}

    /// Ends a turn: returns once the engine's workers have stopped spinning.
    fn park(&self) {}

    /// A call with nothing to do and no use for its buffers, where that takes time, as from Python.
    fn empty_call(&self) -> Option<Box<dyn Planned>> {
        None
    }

    /// Ends the workers that belong to this timing thread, before another thread takes over.
    fn release_workers(&self) {}
}

/// One case, ready to run any number of times.
pub(crate) trait Planned: Send {
    /// Zero-pad works on `dst` alone and ignores `src`. The tables are empty unless the case is paged.
    fn run(&mut self, tables: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed>;

    /// The instruction set in use; empty if the engine does not say.
    fn isa(&self) -> String {
        String::new()
    }

    /// The engine's name for the code that it runs; empty if it does not say.
    fn implementation(&self) -> String {
        String::new()
    }

    /// Whether that is a peer's general loop, for cases that its tuned paths do not take.
    fn is_fallback(&self) -> bool {
        false
    }

    /// What the row should say of how the work was done. It is asked after verification.
    fn note(&self) -> Option<String> {
        None
    }

    /// Says, outside the timing, which tables and buffers the coming calls get.
    fn bind(&mut self, _tables: Tables, _src: &[u8], _dst: &mut [u8]) {}

    /// Whether `run` writes to a buffer of the engine's own, and leaves `dst` to [`Self::fetch`].
    fn has_own_destination(&self) -> bool {
        false
    }

    /// Brings the last call's result to the destination, for verification.
    fn fetch(&mut self) -> Result<(), RunFailed> {
        Ok(())
    }
}

/// Whether the engine of this name is a user's own, and none of those that are built in.
pub(crate) fn is_users(name: &str) -> bool {
    !NAMES.contains(&name) && !python::NAMES.contains(&name)
}

/// Loads the engines of one run, each given by its name or by the path of a library.
///
/// Call it before any thread is pinned: OpenMP runtimes count their CPUs when they are loaded.
pub(crate) fn load_all(specs: &[String]) -> anyhow::Result<Vec<Box<dyn Engine>>> {
    let names = [&NAMES[..], &python::NAMES].concat();
    let mut distinct: Vec<&str> = Vec::new();
    for spec in specs {
        let named = names.iter().find(|name| name.eq_ignore_ascii_case(spec));
        let spec = named.copied().unwrap_or(spec);
        if !distinct.contains(&spec) {
            distinct.push(spec);
        }
    }
    let is_loaded = |spec: &&&str| {
        [onednn::NAME, "torch", "torch-compile"].contains(spec) || !names.contains(spec)
    };
    let namespace = match distinct.iter().filter(is_loaded).count() {
        1 => Namespace::Shared,
        _ => Namespace::Own,
    };
    // A library may change the working directory as it loads.
    let here = std::env::current_dir().unwrap_or_default();
    let load = |spec: &str| -> anyhow::Result<Vec<Box<dyn Engine>>> {
        Ok(vec![match spec {
            BUILT_IN => Box::new(built_in::BuiltIn),
            naive::NAME => Box::new(naive::Naive),
            ndarray::NAME => Box::new(ndarray::Ndarray),
            onednn::NAME => Box::new(activity::while_loading("oneDNN", onednn::OneDnn::load)?),
            name if python::NAMES.contains(&name) => {
                activity::while_loading(name, || python::load(name))?
            }
            path if here.join(path).exists() || path.contains(['/', '.']) => {
                let library = Foreign::load(path, &here, Path::new(path), namespace)?;
                return Ok(by_function(library, &format!("{path}:")));
            }
            _ => bail!(
                "there is no engine `{spec}`: write one of {}, or the path of a library that \
                 exports engine.h",
                names.join(", ")
            ),
        }])
    };
    let loaded = anyhow::Result::<Vec<_>>::from_iter(distinct.into_iter().map(load))?;
    Ok(loaded.into_iter().flatten().collect())
}

/// Loads the library of the user's project. It is called `name`, unless it has named functions.
pub(crate) fn load_project(name: &str, path: &Path) -> anyhow::Result<Vec<Box<dyn Engine>>> {
    let library = Foreign::load(name, Path::new(""), path, Namespace::Shared)?;
    Ok(by_function(library, ""))
}

/// The engines of functions that are linked into this program.
pub(crate) fn of_functions(
    functions: Vec<layoutbench_function::Function>,
) -> anyhow::Result<Vec<Box<dyn Engine>>> {
    match functions.is_empty() {
        true => Ok(Vec::new()),
        false => Ok(by_function(Foreign::linked(functions)?, "")),
    }
}

/// An engine for each name among the library's functions, or else the library as one.
fn by_function(library: Foreign, prefix: &str) -> Vec<Box<dyn Engine>> {
    let engine = |name| Box::new(library.only(name, format!("{prefix}{name}"))) as _;
    match Vec::from_iter(library.function_names().into_iter().map(engine)) {
        engines if engines.is_empty() => vec![Box::new(library)],
        engines => engines,
    }
}

/// Loads two builds of one engine under the given names. They share nothing, even if they are one
/// file. If both offer a rayon path, those follow as two more engines. If either has functions,
/// there is a pair of engines for each of their names.
pub(crate) fn load_pair(builds: [(&str, &Path); 2]) -> anyhow::Result<Vec<Box<dyn Engine>>> {
    ensure!(
        library::CAN_ISOLATE,
        "only glibc can keep two builds of a library apart in one process, and this system has \
         another loader: store two runs and use `layoutbench compare`"
    );
    let here = std::env::current_dir().unwrap_or_default();
    let [first, second] =
        builds.map(|(name, path)| Foreign::load(name, &here, path, Namespace::Own));
    let (first, second) = (first?, second?);
    if let Some(shared) = first.overridden_dependency(&second) {
        bail!(
            "each side has its own {}, but the loader gives both {}: unset LD_LIBRARY_PATH, and \
             link with -Wl,-rpath,'$ORIGIN'",
            shared.file_name().unwrap_or_default().display(),
            shared.display()
        );
    }
    let mut functions = [second.function_names(), first.function_names()].concat();
    let mut seen = std::collections::HashSet::new();
    functions.retain(|name| seen.insert(*name));
    if !functions.is_empty() {
        let pair =
            |name| [&first, &second].map(|side| side.only(name, format!("{}-{name}", side.name)));
        let all = functions.into_iter().flat_map(pair);
        return Ok(all.map(|engine| Box::new(engine) as _).collect());
    }
    let rayon = match [&first, &second].map(Foreign::through_rayon) {
        [Some(first), Some(second)] => vec![first, second],
        [None, None] => Vec::new(),
        _ => {
            log::warn!(
                "only one side exports `layoutbench_plan_rayon`, so that path is not compared"
            );
            Vec::new()
        }
    };
    let all = [first, second].into_iter().chain(rayon);
    Ok(all.map(|engine| Box::new(engine) as _).collect())
}

/// Weight number `index` of every conv and depthwise, in row-major order: an eighth to 1, of either
/// sign, and exact in `bf16`.
pub(crate) fn window_weight(index: usize) -> f32 {
    let bits = (index as u32).wrapping_add(1).wrapping_mul(0x9e37_79b9) >> 26;
    (bits / 2 % 29 + 4) as f32 / if bits.is_multiple_of(2) { 32.0 } else { -32.0 }
}

/// The lengths that a plan needs, checked before raw pointers leave for foreign code.
#[derive(Clone, Copy)]
struct Lengths {
    src: usize,
    dst: usize,
}

impl Lengths {
    fn of(case: &Case) -> Self {
        Self {
            src: case.src_len(),
            dst: case.dst.byte_size(),
        }
    }

    #[inline]
    fn check(self, src: &[u8], dst: &[u8]) -> Result<(), RunFailed> {
        if src.len() < self.src || dst.len() < self.dst {
            return Err(RunFailed("a buffer is shorter than its tensor".into()));
        }
        Ok(())
    }
}
