//! Joins a route's stages by two scratch blocks, and runs blocks through them.

use std::fmt;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ops::Range;

use layoutbench_layouts::DType;

use super::block::Block;
use super::prefetch::SourceLines;
use super::region::{DST, Region, SRC};
use super::route::{Action, Route, fused};
use super::rows::{Arithmetic, RowKernel, Rows, byte_offset};
use super::stage::{MoveStage, Nest, RowStage, Stage, StageLoop};
use super::terms;
use crate::kernel::{Buffers, Kernel};
use crate::machine::LINE;
use crate::pieces::Walk;
use crate::planner::Target;

/// The most that a scratch block holds. Both are on the stack.
const SCRATCH_BYTES: usize = 36 << 10;

/// A line past each lets a move load whole vectors from its last row.
#[repr(align(64))]
struct Scratch(#[expect(dead_code)] [[MaybeUninit<u8>; SCRATCH_BYTES + LINE]; 2]);

/// How a block lies in a stage's input or output.
struct Layout {
    dtype: DType,
    /// For each of the block's inner loops.
    strides: Vec<isize>,
    /// In a scratch block, where the block's first index lies.
    origin: isize,
}

impl Layout {
    fn of_buffer(block: &Block, side: usize, dtype: DType) -> Self {
        let strides = block.inner.iter().map(|each| each.by[side]).collect();
        Self {
            dtype,
            strides,
            origin: 0,
        }
    }

    /// Without gaps in `order`, but that long rows which are cut start on lines. With `mirrored`, it
    /// runs backwards where the source does. `None` if it does not fit.
    fn of_scratch(
        block: &Block,
        order: &[usize],
        dtype: DType,
        with_padding: bool,
        mirrored: bool,
    ) -> Option<Self> {
        let (mut strides, mut origin, mut len) = (vec![0; order.len()], 0, 1);
        for &index in order {
            let each = &block.inner[index];
            let count = each.most(with_padding);
            strides[index] = len as isize;
            if mirrored && each.by[SRC] < 0 {
                origin += (count as isize - 1) * strides[index];
                strides[index] *= -1;
            }
            len *= count;
            if each.is_cut && len * dtype.size() > 2 * LINE {
                len = len.next_multiple_of(LINE / dtype.size());
            }
        }
        (len * dtype.size() <= SCRATCH_BYTES).then_some(Self {
            dtype,
            strides,
            origin,
        })
    }
}

#[derive(Debug)]
pub struct Pipeline {
    /// With its terms as the stages read them.
    region: Region,
    block: Block,
    /// Each with the origin of its output.
    stages: Vec<(Action, Stage, isize)>,
    lines: SourceLines,
}

impl Pipeline {
    /// `None` if a block does not fit a scratch block.
    pub fn new(
        region: &Region,
        route: Route,
        stream: bool,
        prefetch: bool,
        target: &Target,
    ) -> Option<Self> {
        let Route {
            block,
            side,
            stages: actions,
        } = route;
        let (mut region, isa) = (region.clone(), target.machine.isa);
        let orders = [block.order(SRC), block.order(DST)];
        let mut input = Layout::of_buffer(&block, SRC, region.job.from);
        let mut stages = Vec::with_capacity(actions.len());
        let mut with_padding = false;
        for (nth, &(action, dtype)) in actions.iter().enumerate() {
            let order = match action {
                Action::Unpack | Action::Swap => SRC,
                Action::Gather
                | Action::Reverse
                | Action::Convert
                | Action::Split
                | Action::Interleave => side,
                _ => DST,
            };
            let (next, mirrored) = (
                actions.get(nth + 1),
                matches!(action, Action::Unpack | Action::Gather),
            );
            let writes_padding = with_padding || action == Action::Scatter;
            let output = match next {
                None => Layout::of_buffer(&block, DST, dtype),
                Some((Action::Pack | Action::Stream, _)) => {
                    Layout::of_scratch(&block, &orders[DST], dtype, writes_padding, false)?
                }
                Some(_) => {
                    Layout::of_scratch(&block, &orders[order], dtype, writes_padding, mirrored)?
                }
            };
            let stage_loop = |&i: &usize| {
                let (each, [_, _, scale, shift]) = (&block.inner[i], block.inner[i].by);
                StageLoop {
                    index: each.index,
                    counts: each.counts(writes_padding),
                    valid: each.counts(with_padding),
                    by: [input.strides[i], output.strides[i], scale, shift],
                    is_cut: each.is_cut,
                }
            };
            let mut nest = Nest::new(orders[order].iter().map(stage_loop).collect());
            let stream = stream && next.is_none();
            let plain = |nest: Nest| {
                let kernel = RowKernel::convert(input.dtype, dtype, Arithmetic::None, isa);
                let row_loops = nest.row_loops(false);
                RowStage::new(kernel, nest, row_loops, None, stream)
            };
            let stage = match action {
                Action::Gather | Action::Scatter => {
                    let spare_bytes = if nth == 0 { 0 } else { LINE };
                    Stage::Move(MoveStage::new(
                        &nest,
                        dtype,
                        block.shapes(),
                        spare_bytes,
                        target,
                    ))
                }
                Action::Convert => {
                    let fit = terms::fit(&mut region, &mut nest);
                    let kernel = RowKernel::convert(input.dtype, dtype, fit.arithmetic, isa);
                    Stage::Rows(RowStage::new(
                        kernel,
                        nest,
                        fit.row_loops,
                        fit.period,
                        stream,
                    ))
                }
                Action::Split | Action::Interleave => {
                    let (_, kernel, row, bundle) =
                        fused(&region, &block, target.machine.permute_isa())?;
                    nest.loops.retain(|each| Some(each.index) != bundle);
                    nest.loops.sort_by_key(|each| each.index != row);
                    Stage::Rows(RowStage::new(kernel, nest, 1, None, stream))
                }
                Action::Swap => {
                    let pair = nest
                        .loops
                        .iter()
                        .position(|each| Some(each.index) == region.squares);
                    let kernel = RowKernel::swap_nibbles(nest.loops.remove(pair?).by, isa);
                    let row_loops = nest.row_loops(false);
                    Stage::Rows(RowStage::new(kernel, nest, row_loops, None, false))
                }
                Action::Clear => {
                    nest.loops
                        .iter_mut()
                        .for_each(|each| each.by[SRC] = each.by[DST]);
                    let row_loops = nest.row_loops(false);
                    Stage::Rows(RowStage::new(
                        RowKernel::clear(dtype),
                        nest,
                        row_loops,
                        None,
                        false,
                    ))
                }
                Action::Reverse => Stage::Rows(
                    RowStage::reversing(&nest, dtype, isa).unwrap_or_else(|| plain(nest)),
                ),
                Action::Unpack | Action::Pack | Action::Stream => Stage::Rows(plain(nest)),
            };
            stages.push((action, stage, output.origin));
            (input, with_padding) = (output, writes_padding);
        }
        let row_stages = stages
            .iter()
            .filter(|(_, stage, _)| matches!(stage, Stage::Rows(_)));
        let lines = match prefetch && !region.is_zeros && block.count() > 1 {
            true => SourceLines::new(&block, region.job.from.bits(), row_stages.count()),
            false => SourceLines::default(),
        };
        Some(Self {
            region,
            block,
            stages,
            lines,
        })
    }

    pub fn streams_whole_lines(&self) -> bool {
        matches!(self.stages.last(), Some((_, Stage::Rows(stage), _)) if stage.streams_whole_lines())
    }

    /// The parts that threads may take. Of steps that have only one, the same thread takes it.
    pub fn shares(&self) -> usize {
        if self.region.shares_bytes {
            1
        } else {
            self.block.count()
        }
    }

    #[inline(never)]
    unsafe fn run_with_scratch(&self, buffers: Buffers, blocks: Range<usize>) {
        let mut scratch = MaybeUninit::<Scratch>::uninit();
        // Moves load bytes that they then drop, and which no stage may have written. Once the
        // address has escaped, the compiler must take those to hold something.
        let first = black_box(scratch.as_mut_ptr()).cast::<u8>();
        let halves = [first, first.wrapping_add(size_of::<Scratch>() / 2)];
        // SAFETY: the caller's conditions, and each half has room for a block.
        unsafe { self.run_blocks(buffers, blocks, halves) }
    }

    unsafe fn run_blocks(&self, buffers: Buffers, blocks: Range<usize>, scratch: [*mut u8; 2]) {
        let terms = self
            .region
            .job
            .terms
            .each_ref()
            .map(|values| values.as_ptr());
        let mut next = self.block.locate(&self.region, blocks.start);
        for nth in blocks {
            let (at, shape) = next;
            next = self.block.locate(&self.region, nth + 1);
            let next_source = byte_offset(next.0[SRC], self.region.job.from.bits());
            let mut prefetcher = self
                .lines
                .starting_at(buffers.src.wrapping_offset(next_source));
            let mut block = Rows {
                src: buffers.src,
                dst: buffers.dst,
                terms,
                start: at,
                pitch: [0; 4],
                count: 1,
                len: 1,
                stream: false,
            };
            for (index, (_, stage, origin)) in self.stages.iter().enumerate() {
                (block.dst, block.start[DST]) = match index + 1 == self.stages.len() {
                    true => (buffers.dst, at[DST]),
                    false => (scratch[index % 2], *origin),
                };
                // SAFETY: each stage reads the block where the one before wrote it. The first reads
                // the source, and the last writes this block's own part of the destination.
                unsafe {
                    match stage {
                        Stage::Move(stage) => stage.run(&block, shape),
                        Stage::Rows(stage) => stage.run(&block, shape, &mut prefetcher),
                    }
                }
                (block.src, block.start[SRC]) = (block.dst, block.start[DST]);
            }
        }
    }
}

impl Kernel for Pipeline {
    unsafe fn run(&self, _: &Walk, buffers: Buffers, mut blocks: Range<usize>) {
        if self.region.shares_bytes && !blocks.is_empty() {
            blocks = 0..self.block.count();
        }
        // SAFETY: the conditions are the same. A lone stage uses no scratch block.
        unsafe {
            match self.stages.len() {
                1 => self.run_blocks(buffers, blocks, [std::ptr::null_mut(); 2]),
                _ => self.run_with_scratch(buffers, blocks),
            }
        }
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.block.inner.iter().rev().map(|each| each.counts[0]);
        let counts = layoutbench_layouts::format_dims(&Vec::from_iter(
            counts.chain(self.block.inner.is_empty().then_some(1)),
        ));
        write!(f, "convert in blocks of {counts}")?;
        for (action, stage, _) in &self.stages {
            let action = format!("{action:?}").to_lowercase();
            write!(f, "\n    {action:<10} {stage}")?;
        }
        Ok(())
    }
}
