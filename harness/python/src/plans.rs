//! Plans, kept for the calls to come, and the threads that run them.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use layoutbench_kernels::{CurrentPool, Options, Plan};
use layoutbench_layouts::{Conversion, DType, Descriptor, MAX_RANK, Paging, Tables};
use pyo3::exceptions::PyOSError;
use pyo3::{PyErr, PyResult};
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustc_hash::FxHashMap;

use crate::memory::{Destination, Source};
use crate::stack::on_large_stack;
use crate::{terms, value_error};

/// The cache is emptied when it would pass either bound.
const MOST_PLANS: usize = 256;
const MOST_TERM_BYTES: usize = 16 << 20;

/// With the bytes that its source and its destination take.
pub(crate) struct SizedPlan {
    pub plan: Plan,
    pub src_len: usize,
    pub dst_len: usize,
}

/// All that a plan depends on.
#[derive(PartialEq, Eq)]
pub(crate) struct Job {
    pub shape: Shape,
    /// The scale and the shift in the type of the arithmetic; empty if there is none.
    pub terms: [Vec<u8>; 2],
    pub threads: usize,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    /// Cheaper to make than descriptors, which matters for tiny arrays.
    Strided {
        to: DType,
        from: DType,
        axes: Vec<Axis>,
    },
    Described(Box<(Descriptor, Descriptor, Conversion)>),
}

/// Strides are in elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub extent: usize,
    pub dst_stride: usize,
    pub src_stride: isize,
    pub terms_vary: [bool; 2],
    pub role: Role,
}

/// What is special about an axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Plain,
    /// The source has so many entries along it.
    Gather(usize),
    /// The destination has so many.
    Scatter(usize),
    /// The destination has so many zeros before the elements, and after them.
    Border([usize; 2]),
    /// So many consecutive indices share a scale and a shift.
    Group(usize),
}

impl Role {
    /// How many consecutive indices share a scale and a shift.
    pub fn group(self) -> usize {
        match self {
            Self::Group(extent) => extent,
            _ => 1,
        }
    }
}

impl Hash for Job {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.shape, self.threads).hash(state);
        // Comparing many values is far quicker than hashing them.
        for values in &self.terms {
            state.write(&values[..values.len().min(64)]);
        }
    }
}

impl Job {
    fn plan(&self) -> PyResult<SizedPlan> {
        let (dst, src, conversion) = match &self.shape {
            Shape::Described(parts) => (**parts).clone(),
            Shape::Strided { to, from, axes } => self.describe(*to, *from, axes)?,
        };
        if dst.has_overlap() {
            return Err(overlapping_destination());
        }
        let threads = match self.threads {
            1 => 1,
            many if is_in_pool() => many.min(rayon::current_num_threads()),
            many => many.min(std::thread::available_parallelism().map_or(1, usize::from)),
        };
        let options = Options::default()
            .with_threads(threads)
            .with_read_next(true);
        let dtype = terms::arithmetic_type(dst.dtype(), src.dtype());
        let [scale, shift] = (self.terms.each_ref()).map(|bytes| terms::values(dtype, bytes));
        let plan = Plan::convert_f64(&src, &dst, &conversion, &scale, &shift, &options);
        Ok(SizedPlan {
            plan: plan.map_err(value_error)?,
            src_len: src.byte_size(),
            dst_len: dst.byte_size(),
        })
    }

    fn describe(
        &self,
        to: DType,
        from: DType,
        axes: &[Axis],
    ) -> PyResult<(Descriptor, Descriptor, Conversion)> {
        const ONE_ELEMENT: Axis = Axis {
            extent: 1,
            dst_stride: 1,
            src_stride: 1,
            terms_vary: [false; 2],
            role: Role::Plain,
        };
        let axes = if axes.is_empty() {
            &[ONE_ELEMENT]
        } else {
            axes
        };
        let dims = Vec::from_iter(axes.iter().map(|axis| axis.extent));
        let dst_strides = Vec::from_iter(axes.iter().map(|axis| axis.dst_stride));
        let src_strides = Vec::from_iter(axes.iter().map(|axis| axis.src_stride));
        let mut conversion = conversion_of_roles(axes);
        let (src_dims, dst_dims) = (
            conversion.source_dims(&dims),
            conversion.destination_dims(&dims),
        );
        let dst = Descriptor::strided(to, &dst_dims, &dst_strides).map_err(value_error)?;
        let (src, flips) =
            Descriptor::signed_strides(from, &src_dims, &src_strides).map_err(value_error)?;
        conversion = conversion.with_flips(flips);
        for (term, with_shape) in [Conversion::with_scale, Conversion::with_shift]
            .iter()
            .enumerate()
        {
            let extent = |axis: &Axis| {
                if axis.terms_vary[term] {
                    axis.extent.div_ceil(axis.role.group())
                } else {
                    1
                }
            };
            if !self.terms[term].is_empty() {
                conversion = with_shape(conversion, &Vec::from_iter(axes.iter().map(extent)));
            }
        }
        Ok((dst, src, conversion))
    }
}

fn conversion_of_roles(axes: &[Axis]) -> Conversion {
    let mut conversion = Conversion::default();
    let [mut before, mut after] = [[0; MAX_RANK]; 2];
    for (dim, axis) in axes.iter().enumerate() {
        let count = axis.extent;
        let paging = |entries| Paging {
            dim,
            entries,
            count,
        };
        match axis.role {
            Role::Plain => {}
            Role::Gather(entries) => conversion = conversion.with_gather(paging(entries)),
            Role::Scatter(entries) => conversion = conversion.with_scatter(paging(entries)),
            Role::Border(widths) => [before[dim], after[dim]] = widths,
            Role::Group(_) => {
                let group = Vec::from_iter(axes.iter().map(|axis| axis.role.group()));
                conversion = conversion.with_group(&group);
            }
        }
    }
    conversion.with_pad(&before[..axes.len()], &after[..axes.len()])
}

pub(crate) fn overlapping_destination() -> PyErr {
    value_error("some of dst's elements share memory, as in a broadcast, so no result is defined")
}

#[derive(Default)]
struct Cache {
    plans: FxHashMap<Job, Rc<SizedPlan>>,
    /// Of the scales and shifts in `plans`.
    term_bytes: usize,
    /// With the process that started it.
    pool: Option<(u32, ThreadPool)>,
}

thread_local! {
    /// One for each thread, so that there is no lock to wait for, or for a fork to leave locked.
    static CACHE: RefCell<Cache> = RefCell::default();
}

pub(crate) fn run(job: Job, tables: Tables, dst: Destination, src: Source) -> PyResult<()> {
    let work = |cache: &mut Cache| {
        let sized = &*cache.plan(job)?;
        match sized.plan.threads() {
            threads @ 2.. if !is_in_pool() => dst.fill(src, sized, tables, cache.pool(threads)?),
            _ => dst.fill(src, sized, tables, &CurrentPool),
        }
    };
    on_large_stack(|| CACHE.with_borrow_mut(work))
}

/// So it is when the harness times `copy`, which then gets the pinned threads like any engine.
fn is_in_pool() -> bool {
    rayon::current_thread_index().is_some()
}

impl Cache {
    fn plan(&mut self, job: Job) -> PyResult<Rc<SizedPlan>> {
        if let Some(plan) = self.plans.get(&job) {
            return Ok(plan.clone());
        }
        let plan = Rc::new(job.plan()?);
        let bytes: usize = job.terms.iter().map(Vec::len).sum();
        if bytes <= MOST_TERM_BYTES {
            if self.plans.len() == MOST_PLANS || self.term_bytes + bytes > MOST_TERM_BYTES {
                self.plans.clear();
                self.term_bytes = 0;
            }
            self.term_bytes += bytes;
            self.plans.insert(job, plan.clone());
        }
        Ok(plan)
    }

    fn pool(&mut self, threads: usize) -> PyResult<&ThreadPool> {
        let process = std::process::id();
        // A forked child has none of the pool's threads, and must not try to stop them.
        std::mem::forget(self.pool.take_if(|(owner, _)| *owner != process));
        let kept = self.pool.take().map(|(_, pool)| pool);
        let pool = match kept.filter(|pool| pool.current_num_threads() >= threads) {
            Some(pool) => pool,
            None => (ThreadPoolBuilder::new().num_threads(threads).build())
                .map_err(|error| PyOSError::new_err(error.to_string()))?,
        };
        Ok(&self.pool.insert((process, pool)).1)
    }
}
