//! A job worked out once, to be run many times.

#![allow(unsafe_code)]

use std::{fmt, slice};

use layoutbench_layouts::Descriptor;

use crate::channels::{Bias, Mean};
use crate::families::{MOVES, elements};
use crate::kernel::Buffers;
use crate::pieces::{Piece, cut};
use crate::planner::{Schedule, Step, Target};
use crate::simd::inlined;
use crate::workers::CurrentPool;
use crate::{Error, Isa, Options, Workers};

/// One operation on tensors of given layouts, ready to run on any buffers that hold them.
///
/// The size of a plan and the time to make it do not grow with the tensor. `Display` shows
/// its kernels and loops, for people: the wording may change.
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
}

#[derive(Clone, Debug)]
enum Work {
    Moves(Schedule),
    Bias(Bias),
    Mean(Mean),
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
        let read = src.padded_bytes().min(src.byte_size());
        Self::moves(Some(src), dst, read + dst.padded_bytes(), options)
    }

    /// A job that reads and writes `bytes` in all.
    fn moves(
        src: Option<&Descriptor>,
        dst: &Descriptor,
        bytes: usize,
        options: &Options,
    ) -> Result<Self, Error> {
        let target = options.target(bytes)?;
        Ok(Self {
            target,
            src_bytes: src.map_or(0, Descriptor::byte_size),
            dst_bytes: dst.byte_size(),
            work: Work::Moves(match cut(src, dst) {
                Some(pieces) => Schedule::new(pieces, MOVES, &target),
                None => elements::schedule(src, dst, &target),
            }),
        })
    }

    /// Copies a tensor to a buffer of the same layout, padding included. If the source's
    /// padding may be dirty, [`reorder`](Self::reorder) the layout to itself instead.
    pub fn copy(layout: &Descriptor, options: &Options) -> Result<Self, Error> {
        if layout.has_gaps() {
            return Self::reorder(layout, layout, options);
        }
        let bytes = layout.byte_size();
        let target = options.target(2 * bytes)?;
        Ok(Self {
            target,
            src_bytes: bytes,
            dst_bytes: bytes,
            work: Work::Moves(Schedule::new(vec![Piece::whole(bytes)], MOVES, &target)),
        })
    }

    /// Zeroes the padding of the destination in place. The source is ignored: pass `&[]`.
    pub fn zero_pad(layout: &Descriptor, options: &Options) -> Result<Self, Error> {
        // The size of the job shows only once it is planned.
        let small = Self::moves(None, layout, 0, options)?;
        let stored = small.steps().iter().map(|step| step.piece.stored_bytes());
        let bytes = stored.fold(0, usize::saturating_add);
        if options.target(bytes)? == small.target {
            return Ok(small);
        }
        Self::moves(None, layout, bytes, options)
    }

    /// Writes `src * scale[c] + shift[c]` for each `f32`, where `c` is its index along dim 1,
    /// and zeroes the destination's padding. The product is rounded before the sum.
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
        let bytes = layout.byte_size();
        let target = options.target(2 * bytes)?;
        Ok(Self {
            target,
            src_bytes: bytes,
            dst_bytes: bytes,
            work: Work::Bias(Bias::new(layout, scale, shift, &target.machine)?),
        })
    }

    /// Writes one `f32` per index of dim 1: the mean over all other dims, NaN if there is
    /// nothing there. Takes the layouts that [`bias`](Self::bias) does.
    ///
    /// Short stretches are summed in `f32` and those sums in `f64`. On more than two threads
    /// the last bit may differ from run to run.
    pub fn mean(layout: &Descriptor, options: &Options) -> Result<Self, Error> {
        let mean = Mean::new(layout)?;
        Ok(Self {
            target: options.target(layout.byte_size())?,
            src_bytes: layout.byte_size(),
            dst_bytes: mean.output_bytes(),
            work: Work::Mean(mean),
        })
    }

    /// The instruction set that the plan uses.
    pub fn isa(&self) -> Isa {
        self.target.machine.isa
    }

    /// The threads that the plan keeps busy.
    pub fn threads(&self) -> usize {
        self.target.threads
    }

    /// A short name of the kernel that does most of the work, such as
    /// `avx2:transpose:lines:streamed`. The wording may change.
    pub fn implementation(&self) -> String {
        let largest = (self.steps().iter()).max_by_key(|step| step.piece.stored_bytes());
        let parts: &[&str] = match (&self.work, largest.map(|step| step.recipe)) {
            (_, Some(recipe)) => &[recipe.family, recipe.tile.0, recipe.stores.name()],
            (Work::Moves(_), _) => &["nothing"],
            (Work::Bias(_), _) => &["bias"],
            (Work::Mean(_), _) => &["mean"],
        };
        format!("{}:{}", self.isa(), parts.join(":"))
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
        check_length("source", self.src_bytes, src.len())?;
        check_length("destination", self.dst_bytes, dst.len())?;
        // SAFETY: the slices are long enough, lie apart, and are borrowed for the call.
        unsafe { self.run_raw(workers, src.as_ptr(), dst.as_mut_ptr()) };
        Ok(())
    }

    /// Like [`run_on`](Self::run_on), for a destination view whose gaps are in use meanwhile, as
    /// when two threads fill the halves of a concatenation. A `&mut [u8]` would claim the gaps too.
    ///
    /// # Safety
    /// Each pointer must be non-null and lead to its layout's `byte_size`. During the call nobody
    /// may write the source, gaps included, or touch the destination's elements and padding.
    #[inline(always)]
    pub unsafe fn run_raw(&self, workers: &dyn Workers, src: *const u8, dst: *mut u8) {
        let target = &self.target;
        let buffers = Buffers {
            src,
            dst,
            src_bytes: self.src_bytes,
            dst_bytes: self.dst_bytes,
        };
        // SAFETY: the buffers hold the layouts that were planned for, and `Workers` promises one
        // call per part, all ended before this one is. The buffers of a mean have no gaps.
        unsafe {
            match &self.work {
                Work::Moves(schedule) => self.for_each_part(
                    workers,
                    inlined!(move |part| schedule.run(buffers, target, part)),
                ),
                Work::Bias(bias) => self.for_each_part(
                    workers,
                    inlined!(move |part| bias.run(buffers, target, part)),
                ),
                Work::Mean(mean) => {
                    let src = slice::from_raw_parts(src, self.src_bytes);
                    let totals = mean.start(slice::from_raw_parts_mut(dst, self.dst_bytes));
                    self.for_each_part(workers, |part| mean.add_part(src, &totals, target, part));
                }
            }
        }
    }

    #[inline(always)]
    fn for_each_part(&self, workers: &dyn Workers, job: impl Fn(usize) + Sync) {
        match self.target.threads {
            1 => job(0),
            parts => workers.run(parts, &job),
        }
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

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (isa, threads) = (self.isa(), self.threads());
        let plural = if threads == 1 { "" } else { "s" };
        let place = if self.target.in_memory {
            "main memory"
        } else {
            "cache"
        };
        write!(f, "{isa} on {threads} thread{plural}, tuned for {place}")?;
        match &self.work {
            Work::Moves(_) if self.steps().is_empty() => write!(f, "\n  nothing to do"),
            Work::Moves(_) => self.steps().iter().try_for_each(|step| step.fmt(f)),
            Work::Bias(bias) => write!(f, "\n  {bias}"),
            Work::Mean(mean) => write!(f, "\n  {mean}"),
        }
    }
}
