//! A job worked out once, to be run many times.

#![allow(unsafe_code)]

mod choices;
mod convert;
#[cfg(test)]
mod many_cores;
mod measure;
mod paging;

use std::sync::Arc;

use layoutbench_layouts::{Conversion, Descriptor, Tables};

pub(crate) use choices::parse_target;

use crate::channels::{self, Mean};
use crate::families::{self, elements::Elements};
use crate::kernel::Buffers;
use crate::pieces::{Cast, Piece, cut};
use crate::planner::{Schedule, Step, Target};
use crate::workers::CurrentPool;
use crate::{Effort, Error, Isa, Options, Workers};
use paging::{Paging, picked};

/// One operation on tensors of given layouts, ready to run on any buffers that hold them.
///
/// The size of a plan and the time to make it do not grow with the tensor. `Display` shows
/// its kernels, loops and recipes, and with `{:#}` the runners-up. That is for people:
/// the wording may change.
///
/// ```
/// use layoutbench_kernels::{Options, Plan};
/// use layoutbench_layouts::{DType, Descriptor};
///
/// let blocked = Descriptor::new(DType::U8, &[1, 3, 1, 2], "nChw4c")?;
/// let plan = Plan::zero_pad(&blocked, &Options::default())?;
/// println!("{plan}");
///
/// let mut pixels = [7; 8];
/// plan.run(&[], &mut pixels)?;
/// assert_eq!(pixels, [7, 7, 7, 0, 7, 7, 7, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    target: Target,
    src_bytes: usize,
    dst_bytes: usize,
    work: Work,
    origin: Origin,
    paging: Option<Arc<Paging>>,
}

#[derive(Clone, Debug, Default)]
struct Origin {
    /// What wisdom knows the job by. It is made only if the options have wisdom or measure.
    key: Option<String>,
    is_saved: bool,
}

#[derive(Clone, Debug)]
enum Work {
    Moves(Schedule),
    Mean(Mean),
}

impl Work {
    /// Where two blocks may write halves of one byte, one thread must write them all.
    fn limited(&self, target: Target) -> Target {
        let Self::Moves(Schedule { steps, .. }) = self else {
            return target;
        };
        let shares_bytes = steps.iter().any(|step| step.piece.shares_bytes());
        Target {
            threads: if shares_bytes { 1 } else { target.threads },
            ..target
        }
    }
}

impl Plan {
    /// Moves every element from one layout to another and zeroes the destination's padding,
    /// whatever the source's holds. Gaps in the destination are left alone.
    pub fn reorder(src: &Descriptor, dst: &Descriptor, options: &Options) -> Result<Self, Error> {
        if src.dtype() != dst.dtype() || src.dims() != dst.dims() {
            return Err(Error::DifferentTensors);
        }
        if dst.has_overlap() {
            return Err(Error::OverlappingDestination);
        }
        if dst.dtype().bits() == 4 {
            return Self::convert(src, dst, &Conversion::default(), &[], &[], options);
        }
        let job = || format!("reorder {src} {}", dst.spelling());
        Self::of_moves(Some(src), dst, &Conversion::default(), None, options, job)
    }

    /// Without a source, a zero-pad. `job` is as for [`tuned`](Self::tuned).
    fn of_moves(
        src: Option<&Descriptor>,
        dst: &Descriptor,
        conversion: &Conversion,
        cast: Option<Cast>,
        options: &Options,
        job: impl FnOnce() -> String,
    ) -> Result<Self, Error> {
        let cast = cast.map(Arc::new);
        let paging = src.map_or(Ok(None), |src| Paging::new(src, dst, conversion))?;
        let sides = paging
            .as_ref()
            .map_or(&[None, None], |paging| &paging.sides);
        let pieces = cut(src, dst, conversion, cast.clone(), sides);
        let schedule = |target: &Target| match pieces {
            Some(pieces) => Schedule::new(pieces, families::of, target),
            None => Elements::new(src, dst, conversion, cast).schedule(target),
        };
        let (target, schedule) = match src {
            Some(src) => {
                let read = picked(src.padded_bytes().min(src.byte_size()), conversion.gather());
                let written = picked(dst.padded_bytes(), conversion.scatter());
                let target = options.target(read.saturating_add(written))?;
                (target, schedule(&target))
            }
            // The size of the job shows only once it is planned.
            None => {
                let small = schedule(&options.target(0)?);
                let stored = small.steps.iter().map(|step| step.piece.stored_bytes());
                let target = options.target(stored.fold(0, usize::saturating_add))?;
                let is_large = target.threads > 1 || target.in_memory;
                (
                    target,
                    if is_large {
                        small.with_target(&target)
                    } else {
                        small
                    },
                )
            }
        };
        let lengths = [src.map_or(0, Descriptor::byte_size), dst.byte_size()];
        let plan = Self::new(target, lengths, Work::Moves(schedule));
        Ok(Self { paging, ..plan }.tuned(options, job))
    }

    /// Copies a tensor to a buffer of the same layout, padding included. If the source's
    /// padding may be dirty, [`reorder`](Self::reorder) the layout to itself instead.
    pub fn copy(layout: &Descriptor, options: &Options) -> Result<Self, Error> {
        if layout.has_gaps() {
            return Self::reorder(layout, layout, options);
        }
        let bytes = layout.byte_size();
        let target = options.target(2 * bytes)?;
        let work = Work::Moves(Schedule::new(
            vec![Piece::whole(bytes)],
            families::of,
            &target,
        ));
        Ok(Self::new(target, [bytes; 2], work).tuned(options, || format!("copy {layout}")))
    }

    /// Zeroes the padding of the destination in place. The source is ignored: pass `&[]`.
    pub fn zero_pad(layout: &Descriptor, options: &Options) -> Result<Self, Error> {
        let dtype = layout.dtype();
        let cast = (dtype.bits() == 4).then(|| Cast::new::<f32>([dtype; 2], false, [&[], &[]]));
        let job = || format!("zero-pad {layout}");
        Self::of_moves(None, layout, &Conversion::default(), cast, options, job)
    }

    /// Writes `src * scale[c] + shift[c]` for each `f32`, where `c` is its index along dim 1,
    /// and zeroes the destination's padding. The product is rounded before the sum. It is
    /// short for a [`convert`](Self::convert).
    ///
    /// The layout may order its dims in any way and block its channels once. The plan keeps
    /// the terms, so it grows with the number of channels.
    ///
    /// ```
    /// use layoutbench_kernels::{Options, Plan};
    /// use layoutbench_layouts::{DType, Descriptor};
    ///
    /// let pixel = Descriptor::new(DType::F32, &[1, 2, 1, 1], "nhwc")?;
    /// let plan = Plan::bias(&pixel, &[2.0, 3.0], &[0.5, 0.0], &Options::default())?;
    /// let mut out = [[0; 4]; 2];
    /// plan.run([1f32, 2.0].map(f32::to_ne_bytes).as_flattened(), out.as_flattened_mut())?;
    /// assert_eq!(out.map(f32::from_ne_bytes), [2.5, 6.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn bias(
        layout: &Descriptor,
        scale: &[f32],
        shift: &[f32],
        options: &Options,
    ) -> Result<Self, Error> {
        let count = channels::count(layout)?;
        if scale.len() != count || shift.len() != count {
            return Err(Error::TermCount(count));
        }
        let mut shape = vec![1; layout.rank()];
        shape[1] = count;
        let conversion = Conversion::default().with_scale(&shape).with_shift(&shape);
        Self::convert(layout, layout, &conversion, scale, shift, options)
    }

    /// Writes one `f32` per index of dim 1: the mean over all other dims, NaN if there is
    /// nothing there. Takes the layouts that [`bias`](Self::bias) does.
    ///
    /// Short stretches are summed in `f32` and those sums in `f64`. The bits of the result are the
    /// same in every run, and on any number of threads.
    pub fn mean(layout: &Descriptor, options: &Options) -> Result<Self, Error> {
        let mean = Mean::new(layout)?;
        let bytes = [layout.byte_size(), mean.output_bytes()];
        let (target, job) = (options.target(bytes[0])?, || format!("mean {layout}"));
        Ok(Self::new(target, bytes, Work::Mean(mean)).tuned(options, job))
    }

    /// The instruction set that the plan uses.
    pub fn isa(&self) -> Isa {
        self.target.machine.isa
    }

    /// The threads that the plan keeps busy.
    pub fn threads(&self) -> usize {
        self.target.threads
    }

    /// Whether its choices were found in the options' wisdom.
    pub fn is_from_wisdom(&self) -> bool {
        self.origin.is_saved
    }

    pub(crate) fn wisdom_key(&self) -> Option<&str> {
        self.origin.key.as_deref()
    }

    /// This plan, or one that is clearly faster on up to `most_threads` of the caller's own
    /// threads. It is what [`Effort::Measure`] does on rayon's.
    #[must_use]
    pub fn measured_on(self, workers: &dyn Workers, most_threads: usize) -> Self {
        measure::faster(&self, workers, most_threads.max(1)).unwrap_or(self)
    }

    /// The estimate's plan.
    fn new(target: Target, [src_bytes, dst_bytes]: [usize; 2], work: Work) -> Self {
        Self {
            target: work.limited(target),
            src_bytes,
            dst_bytes,
            work,
            origin: Origin::default(),
            paging: None,
        }
    }

    /// Applies the options' wisdom and effort. `job` names it as a case's line does.
    fn tuned(self, options: &Options, job: impl FnOnce() -> String) -> Self {
        let mut plan = self;
        if options.effort == Effort::Estimate && options.wisdom.is_none() {
            return plan;
        }
        let key = options.wisdom_key(&job(), plan.isa());
        let recipe = options
            .wisdom
            .as_ref()
            .and_then(|wisdom| wisdom.recipe(&key));
        plan.origin.key = Some(key);
        match recipe.and_then(|recipe| plan.with_saved(recipe)) {
            Some(mut saved) if saved.threads() <= options.most_threads() => {
                saved.origin.is_saved = true;
                saved
            }
            _ if options.effort == Effort::Estimate => plan,
            _ => plan.measured_on(&CurrentPool, options.most_threads()),
        }
    }

    fn streams(&self) -> bool {
        match &self.work {
            Work::Moves(schedule) => schedule.streams,
            _ => self.target.in_memory,
        }
    }

    fn steps(&self) -> &[Step] {
        match &self.work {
            Work::Moves(schedule) => &schedule.steps,
            _ => &[],
        }
    }

    /// Runs on the rayon pool that the caller is in, or else on the global one. Entering a pool
    /// costs tens of microseconds, so call this from inside `ThreadPool::install`.
    ///
    /// Fails only if a buffer is shorter than its layout; bytes past the layout are left alone.
    #[inline]
    pub fn run(&self, src: &[u8], dst: &mut [u8]) -> Result<(), Error> {
        self.run_on(&CurrentPool, src, dst)
    }

    /// Like [`run`](Self::run), on the caller's own threads.
    pub fn run_on(&self, workers: &dyn Workers, src: &[u8], dst: &mut [u8]) -> Result<(), Error> {
        self.run_paged_on(workers, Tables::default(), src, dst)
    }

    /// Like [`run_on`](Self::run_on), for a destination view whose gaps are in use meanwhile, as
    /// when two threads fill the halves of a concatenation. A `&mut [u8]` would claim the gaps too.
    ///
    /// # Safety
    /// Each pointer must be non-null and lead to its layout's `byte_size`. During the call nobody
    /// may write the source, gaps included, or touch the elements and padding that are written.
    ///
    /// # Panics
    /// If the plan needs a table.
    #[inline(always)]
    pub unsafe fn run_raw(&self, workers: &dyn Workers, src: *const u8, dst: *mut u8) {
        // SAFETY: the conditions are the same.
        let outcome = unsafe { self.run_raw_paged(workers, Tables::default(), src, dst) };
        outcome.expect("a plan that gathers or scatters is run with its tables");
    }

    /// [`run_raw`](Self::run_raw) with the tables of [`run_paged`](Self::run_paged).
    ///
    /// # Safety
    /// As for [`run_raw`](Self::run_raw).
    #[inline(always)]
    pub unsafe fn run_raw_paged(
        &self,
        workers: &dyn Workers,
        tables: Tables,
        src: *const u8,
        dst: *mut u8,
    ) -> Result<(), Error> {
        let (target, pages) = (&self.target, self.pages(tables)?);
        let buffers = Buffers {
            src,
            dst,
            src_bytes: self.src_bytes,
            dst_bytes: self.dst_bytes,
            pages: pages.as_ref(),
        };
        // SAFETY: the target and the layouts of the buffers are those that were planned for, and
        // the tables stay within them.
        unsafe {
            match &self.work {
                Work::Moves(schedule) => schedule.run(workers, buffers, target),
                Work::Mean(mean) => mean.run(workers, buffers, target),
            }
        }
        Ok(())
    }

    /// Like [`run_paged`](Self::run_paged), on the caller's own threads.
    #[inline(always)]
    pub fn run_paged_on(
        &self,
        workers: &dyn Workers,
        tables: Tables,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<(), Error> {
        check_length("source", self.src_bytes, src.len())?;
        check_length("destination", self.dst_bytes, dst.len())?;
        // SAFETY: the slices are long enough, lie apart, and are borrowed for the call.
        unsafe { self.run_raw_paged(workers, tables, src.as_ptr(), dst.as_mut_ptr()) }
    }
}

#[inline]
fn check_length(side: &'static str, needed: usize, actual: usize) -> Result<(), Error> {
    if actual < needed {
        return Err(Error::ShortBuffer {
            side,
            needed,
            actual,
        });
    }
    Ok(())
}
