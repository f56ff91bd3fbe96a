//! What a plan may use.

use crate::machine::Machine;
use crate::planner::Target;
use crate::{Caches, Error, Isa, Wisdom};

/// What a plan may use. By default: the best instruction set, the threads of the current rayon
/// pool, and this machine's caches.
///
/// ```
/// use layoutbench_kernels::{Isa, Options};
///
/// let modest = Options::default().with_isa(Isa::Portable).with_threads(1);
/// assert_ne!(modest, Options::default());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    isa: Option<Isa>,
    threads: Option<usize>,
    cache_bytes: Option<usize>,
    /// Those of the CPUs that the caller has named.
    caches: Option<Caches>,
    read_next: bool,
    pub(crate) effort: Effort,
    pub(crate) wisdom: Option<Wisdom>,
    machine: Option<Machine>,
}

/// How hard to plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effort {
    /// Choose by a model of the machine, in microseconds.
    #[default]
    Estimate,
    /// Time the best candidates on buffers of the planner's own, and keep the estimate's choice
    /// unless another is clearly faster. It takes up to 50 ms or the time of 60 calls, whichever
    /// is longer, and the memory of one source and one destination.
    Measure,
}

impl Options {
    /// Uses this instruction set. Planning fails if the CPU lacks it.
    #[must_use]
    pub fn with_isa(mut self, isa: Isa) -> Self {
        self.isa = Some(isa);
        self
    }

    /// Uses at most this many threads, the caller's among them. Small tensors use fewer.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Says which CPUs the threads are pinned to, so that the plan counts on their caches. Otherwise
    /// threads are taken to fill the cores of one last-level cache before those of the next.
    #[must_use]
    pub fn with_cpus(mut self, cpus: &[usize]) -> Self {
        self.caches = Caches::of_cpus(cpus);
        self
    }

    /// Takes the last-level cache to be this large. A tensor that does not fit is written
    /// past the caches, so 0 suits an output that nobody reads soon.
    #[must_use]
    pub fn with_cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = Some(bytes);
        self
    }

    /// Says that the output is read right after each run, so that the plan is made for both
    /// together: it keeps the output in the caches wherever it fits.
    #[must_use]
    pub fn with_read_next(mut self, read_next: bool) -> Self {
        self.read_next = read_next;
        self
    }

    /// Plans with this effort.
    #[must_use]
    pub fn with_effort(mut self, effort: Effort) -> Self {
        self.effort = effort;
        self
    }

    /// Takes the saved choice for a case that has one, whatever the effort. A choice holds for the
    /// CPU, instruction set, threads and `read_next` that it was measured with.
    #[must_use]
    pub fn with_wisdom(mut self, wisdom: &Wisdom) -> Self {
        self.wisdom = Some(wisdom.clone());
        self
    }

    /// Plans as if for another machine, for tests. Instructions that this CPU lacks stay unused.
    #[doc(hidden)]
    #[must_use]
    pub fn with_machine(mut self, machine: Machine) -> Self {
        self.machine = Some(machine);
        self
    }

    /// Asking rayon starts its global pool.
    pub(crate) fn most_threads(&self) -> usize {
        (self.threads.unwrap_or_else(rayon::current_num_threads)).max(1)
    }

    /// What wisdom knows a job by, when planned with these options.
    pub(crate) fn wisdom_key(&self, job: &str, isa: Isa) -> String {
        let reader = if self.read_next { " read_next" } else { "" };
        let cache = self.cache_bytes.map(|bytes| format!(" cache={bytes}"));
        let (threads, cache) = (self.most_threads(), cache.unwrap_or_default());
        format!("{job} | {isa} threads={threads}{reader}{cache}")
    }

    /// Settles the options for a job that reads and writes `bytes` in all.
    pub(crate) fn target(&self, bytes: usize) -> Result<Target, Error> {
        let mut machine = self.machine.unwrap_or_else(Machine::detect);
        machine.has_vbmi &= Machine::detect().has_vbmi;
        machine.isa = self.isa.unwrap_or(machine.isa);
        if !machine.isa.is_available() {
            return Err(Error::UnavailableIsa(machine.isa));
        }
        machine.caches = self.caches.unwrap_or(machine.caches);
        if let Some(bytes) = self.cache_bytes {
            (machine.caches, machine.streams_from_bytes) = (Caches::shared(bytes), usize::MAX);
        }
        Ok(Target::new(machine, bytes, self.read_next, || {
            self.most_threads()
        }))
    }
}
