//! One pass over a block: a move by another family's plan, or a row kernel inside some loops.

use std::fmt;

use layoutbench_layouts::DType;

use super::block::PerShape;
use super::prefetch::Prefetcher;
use super::region::{DST, Offsets, SRC, stepped};
use super::rows::{Reversal, RowKernel, Rows, byte_offset};
use crate::Isa;
use crate::families::MOVES;
use crate::kernel::Buffers;
use crate::machine::{LANE, LINE};
use crate::pieces::{self, Piece};
use crate::planner::{Schedule, Target};

/// The elements between two prefetches, and from which a row's head is cut off to align it.
const CHUNK: usize = 1 << 10;

/// A loop of a block, with strides in the stage's own input and output.
#[derive(Clone, Copy, Debug)]
pub struct StageLoop {
    /// Which of the region's it is.
    pub index: usize,
    pub counts: PerShape<usize>,
    pub valid: PerShape<usize>,
    pub by: Offsets,
    pub is_cut: bool,
}

/// A stage's loops, innermost first. None runs backwards through its output.
#[derive(Clone, Debug)]
pub struct Nest {
    pub loops: Vec<StageLoop>,
    /// From a block's first index to the first that the loops visit.
    start: PerShape<Offsets>,
}

impl Nest {
    pub fn new(mut loops: Vec<StageLoop>) -> Self {
        let mut start = [[0; 4]; 4];
        loops.retain(|each| each.counts[0] > 1);
        for each in loops.iter_mut().filter(|each| each.by[DST] < 0) {
            for (start, count) in start.iter_mut().zip(each.counts) {
                *start = stepped(*start, each.by, count - 1);
            }
            each.by = each.by.map(|step| -step);
        }
        Self { loops, start }
    }

    /// How many of the first loops make a row without gaps on both sides; in any direction through
    /// the input, or only forwards.
    pub fn row_loops(&self, any_direction: bool) -> usize {
        let mut len = 1;
        for (taken, each) in self.loops.iter().enumerate() {
            let input = if any_direction {
                each.by[SRC].abs()
            } else {
                each.by[SRC]
            };
            if (input, each.by[DST]) != (len, len) {
                return taken;
            }
            if each.is_cut {
                return taken + 1;
            }
            len *= each.counts[0] as isize;
        }
        self.loops.len()
    }

    /// The elements in the first loops.
    pub fn len(&self, loops: usize, shape: usize) -> usize {
        self.loops[..loops]
            .iter()
            .map(|each| each.counts[shape])
            .product()
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "most stages are of the larger")]
pub enum Stage {
    Move(MoveStage),
    Rows(RowStage),
}

/// A plan for each shape of block.
#[derive(Debug)]
pub struct MoveStage {
    size: usize,
    target: Target,
    plans: Vec<MovePlan>,
}

#[derive(Debug)]
struct MovePlan {
    schedule: Schedule,
    start: Offsets,
    /// What it may read and write, from the start on.
    bytes: [usize; 2],
}

impl MoveStage {
    /// The input may be read up to `spare_bytes` past its last element.
    pub fn new(
        nest: &Nest,
        dtype: DType,
        shapes: usize,
        spare_bytes: usize,
        target: &Target,
    ) -> Self {
        let (size, target) = (dtype.size(), Target::new(target.machine, 0, true, || 1));
        let plan = |shape: usize| {
            let in_bytes = |each: &StageLoop| {
                let [src, dst] = [SRC, DST]
                    .map(|side| usize::try_from(each.by[side]).expect("moves do not flip") * size);
                pieces::Loop {
                    count: each.counts[shape],
                    valid: each.valid[shape],
                    src,
                    dst,
                }
            };
            let loops = Vec::from_iter(nest.loops.iter().map(in_bytes));
            let src_bytes = pieces::last_source(&loops) + size + spare_bytes;
            let last = loops
                .iter()
                .map(|each| (each.count - 1) * each.dst)
                .sum::<usize>();
            let piece = Piece {
                width: size,
                loops,
                src_bytes,
                ..Piece::default()
            };
            MovePlan {
                schedule: Schedule::new(vec![piece.simplified()], MOVES, &target),
                start: nest.start[shape],
                bytes: [src_bytes, last + size],
            }
        };
        Self {
            size,
            plans: (0..shapes).map(plan).collect(),
            target,
        }
    }

    /// # Safety
    /// `block` must start a block of this shape, in buffers that nobody else writes there.
    #[inline]
    pub unsafe fn run(&self, block: &Rows, shape: usize) {
        let plan = &self.plans[shape];
        let at = stepped(block.start, plan.start, 1);
        let buffers = Buffers {
            src: block.src.wrapping_offset(at[SRC] * self.size as isize),
            dst: block.dst.wrapping_offset(at[DST] * self.size as isize),
            src_bytes: plan.bytes[SRC],
            dst_bytes: plan.bytes[DST],
        };
        // SAFETY: the schedule was planned for the block's loops from these addresses.
        unsafe {
            plan.schedule
                .run(&crate::CurrentPool, buffers, &self.target)
        }
    }
}

#[derive(Debug)]
pub struct RowStage {
    kernel: RowKernel,
    start: PerShape<Offsets>,
    len: PerShape<usize>,
    /// Around a row, innermost first.
    loops: Vec<StageLoop>,
    /// The terms repeat along a row with this period, so it is taken as rows of that length.
    period: Option<usize>,
    stream: bool,
}

impl RowStage {
    /// The first `row_loops` make a row.
    pub fn new(
        kernel: RowKernel,
        mut nest: Nest,
        row_loops: usize,
        period: Option<usize>,
        stream: bool,
    ) -> Self {
        let len = [0, 1, 2, 3].map(|shape| nest.len(row_loops, shape));
        nest.loops.drain(..row_loops);
        // A kernel takes only the innermost loop, and a call for a few short rows would cost more
        // than they do: `convert f32 u8 8x64x56x56 aBcd16b acdb`.
        if let [inner, next, ..] = &mut nest.loops[..]
            && !stream
            && len[0] * inner.counts[0] < CHUNK / 4
            && next.counts[0] > inner.counts[0]
        {
            std::mem::swap(inner, next);
        }
        Self {
            stream: stream && kernel.can_stream,
            kernel,
            start: nest.start,
            len,
            loops: nest.loops,
            period,
        }
    }

    /// Copies a block whose input runs backwards in places; `None` if rows are better copied whole.
    pub fn reversing(nest: &Nest, dtype: DType, isa: Isa) -> Option<Self> {
        let (size, dense) = (dtype.size(), &nest.loops[..nest.row_loops(true)]);
        let fits = |&taken: &usize| !dense[taken].is_cut && nest.len(taken + 1, 0) * size <= LANE;
        let in_unit = (0..dense.len()).take_while(fits).count();
        let row = &dense[..dense.len().min(in_unit + 1)];
        row.iter().find(|each| each.by[SRC] < 0)?;
        let mut sources = Vec::from_iter(0..size as isize);
        for each in &row[..in_unit] {
            sources = repeated(&sources, each.counts[0], each.by[SRC] * size as isize);
        }
        let backwards = row.get(in_unit).is_some_and(|each| each.by[SRC] < 0);
        let kernel = RowKernel::reverse(dtype, Reversal::new(&sources, backwards), isa);
        Some(Self::new(kernel, nest.clone(), row.len(), None, false))
    }

    /// Whether nearly all that it writes can bypass the caches.
    pub fn streams_whole_lines(&self) -> bool {
        let size = self.kernel.to.size();
        let on_lines = |elements: usize| (elements * size).is_multiple_of(LINE);
        let steps_by_lines = self
            .loops
            .iter()
            .all(|each| on_lines(each.by[DST] as usize));
        let is_aligned =
            on_lines(self.period.unwrap_or(self.len[0]) * self.kernel.bundle()) && steps_by_lines;
        self.stream && (is_aligned || self.period.is_none() && self.len[0] >= CHUNK)
    }

    /// # Safety
    /// As for [`MoveStage::run`].
    #[inline]
    pub unsafe fn run(&self, block: &Rows, shape: usize, prefetcher: &mut Prefetcher) {
        let mut rows = Rows {
            len: self.len[shape],
            stream: self.stream,
            ..*block
        };
        let start = stepped(block.start, self.start[shape], 1);
        // SAFETY: the loops visit the rows of the block.
        unsafe { self.run_loops(&self.loops, &mut rows, start, shape, prefetcher) }
    }

    unsafe fn run_loops(
        &self,
        loops: &[StageLoop],
        rows: &mut Rows,
        at: Offsets,
        shape: usize,
        prefetcher: &mut Prefetcher,
    ) {
        let len = self.len[shape];
        let is_chunked =
            len >= CHUNK && (self.stream || prefetcher.is_active()) && self.kernel.step().is_some();
        // SAFETY: each arm covers the rows that `loops` lead to from `at`.
        unsafe {
            match (loops, self.period) {
                ([], Some(period)) => {
                    let pitch = [period as isize, period as isize, 0, 0];
                    self.run_rows(rows, at, period, (len / period, pitch), prefetcher);
                    let rest = stepped(at, pitch, len / period);
                    self.run_rows(
                        rows,
                        rest,
                        len % period,
                        (usize::from(!len.is_multiple_of(period)), pitch),
                        prefetcher,
                    );
                }
                ([], None) if is_chunked => self.run_chunks(rows, at, len, prefetcher),
                ([], None) => self.run_rows(rows, at, len, (1, [0; 4]), prefetcher),
                ([only], None) if !is_chunked => {
                    self.run_rows(rows, at, len, (only.counts[shape], only.by), prefetcher)
                }
                ([inner @ .., outer], _) => {
                    for turn in 0..outer.counts[shape] {
                        self.run_loops(inner, rows, stepped(at, outer.by, turn), shape, prefetcher);
                    }
                }
            }
        }
    }

    /// Runs one long row in parts, of which all but the first start on a line.
    unsafe fn run_chunks(
        &self,
        rows: &mut Rows,
        at: Offsets,
        len: usize,
        prefetcher: &mut Prefetcher,
    ) {
        let (to, step) = (self.kernel.to, self.kernel.step().unwrap_or_default());
        let address = rows
            .dst
            .wrapping_offset(byte_offset(at[DST], to.bits()))
            .addr();
        let head = if self.stream {
            address.wrapping_neg() % LINE / (to.size() * self.kernel.bundle())
        } else {
            0
        };
        let chunk = if prefetcher.is_active() { CHUNK } else { len };
        // Very short rows are slow, so the head takes some lines more, and the last part the remainder.
        let (mut done, mut end) = (0, if head > 0 { head + LINE } else { chunk });
        while done < len {
            if end + LINE > len {
                end = len;
            }
            // SAFETY: the part lies within the row.
            unsafe {
                self.run_rows(
                    rows,
                    stepped(at, step, done),
                    end - done,
                    (1, step),
                    prefetcher,
                )
            };
            (done, end) = (end, end + chunk);
        }
    }

    #[inline(always)]
    unsafe fn run_rows(
        &self,
        rows: &mut Rows,
        at: Offsets,
        len: usize,
        (count, pitch): (usize, Offsets),
        prefetcher: &mut Prefetcher,
    ) {
        let at_once = if prefetcher.is_active() && count > 1 {
            CHUNK.div_ceil(len)
        } else {
            count
        };
        (rows.len, rows.pitch) = (len, pitch);
        let mut done = 0;
        while done < count {
            (rows.start, rows.count) = (stepped(at, pitch, done), at_once.min(count - done));
            prefetcher.advance(rows.count * len * self.kernel.bundle());
            // SAFETY: these are some of the caller's rows.
            unsafe { self.kernel.run(rows) };
            done += at_once;
        }
    }
}

/// `offsets`, and the same again for each further step.
pub fn repeated(offsets: &[isize], count: usize, stride: isize) -> Vec<isize> {
    let mut all = Vec::with_capacity(offsets.len() * count);
    for step in 0..count as isize {
        all.extend(offsets.iter().map(|offset| offset + step * stride));
    }
    all
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Move(stage) => {
                let steps = stage.plans[0].schedule.steps.iter();
                f.write_str(&Vec::from_iter(steps.map(|step| step.kernel.to_string())).join("; "))
            }
            Self::Rows(stage) => {
                let RowKernel { from, to, .. } = stage.kernel;
                write!(f, "{from} to {to} in rows of {}", stage.len[0])?;
                f.write_str(if stage.stream { ", streamed" } else { "" })
            }
        }
    }
}
