//! Converts patterns that follow each other, such as pixels whose channels or order are flipped. A
//! permute puts a block in the destination's order in scratch, where it is one long row.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Permute, kernel};
use crate::kernel::{Buffers, Kernel};
use crate::machine::LINE;
use crate::pieces::{Cast, DST, Extent, Loop, Piece, SRC, Walk, length};
use crate::planner::{Built, Candidate, Family, Recipe, Stores, Target};
use crate::rows::{self, RowKernel, RowLoops, Rows, Scratch, SourceEnd};
use crate::simd::prefetch_near;

pub static FAMILY: Family = Family {
    name: "permute-convert",
    candidates,
    build,
};

/// The elements that are permuted and then converted at a time: few, so that reads and writes of
/// memory overlap.
const BLOCK_ELEMENTS: usize = 2 << 10;

/// What a line costs on its way into the scratch block or out of it, as neither overlaps other work.
const SCRATCH: f32 = 2.0;

#[derive(Debug)]
struct Converting {
    permute: Permute,
    convert: RowKernel,
    /// The elements in a step of the pattern.
    unit: usize,
    stream: bool,
}

/// The dense loops that make a row: those up to the first that is long.
fn row_loops(piece: &Piece) -> &[Loop] {
    let (mut len, mut taken) = (1, 0);
    while let Some(each) = piece.loops.get(taken)
        && each.dst == len as isize
        && len <= LINE
    {
        (len, taken) = (len * each.count, taken + 1);
    }
    &piece.loops[..taken]
}

/// One row as a move of the source's type.
fn row_as_move(piece: &Piece, cast: &Cast) -> Option<Piece> {
    let size = cast.from.size() as isize;
    let in_bytes = |each: &Loop| Loop {
        valid: each.valid,
        ..Loop::new(each.count, each.src.wrapping_mul(size), each.dst * size)
    };
    let (row, others) = piece.loops.split_at(row_loops(piece).len());
    let suits = cast.from.bits() > 4 && piece.can_stream() && !others.iter().any(Loop::is_padded);
    let moved = Piece {
        width: size as usize,
        loops: row.iter().map(in_bytes).collect(),
        src_bytes: piece.src_bytes,
        ..Piece::default()
    };
    (suits && piece.moves()).then(|| moved.simplified())
}

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    let of_cast = |cast: &Arc<Cast>| {
        let (row, len) = (row_as_move(piece, cast)?, length(row_loops(piece)));
        let converting = rows::estimate_contiguous(cast, &target.machine, len.min(BLOCK_ELEMENTS));
        let moved_share = cast.from.size() as f32 / cast.to.size() as f32;
        let stores = Stores::streamed_if(target.streams_runs_of(cast.to.bytes_for(len)));
        let permutes = super::candidates(&row, target, (to_beat - converting) / moved_share);
        let converted = |(recipe, moving): Candidate| {
            let recipe = Recipe::new(FAMILY.name, recipe.tile, stores);
            (
                recipe,
                (moving + SCRATCH) * moved_share + converting + SCRATCH,
            )
        };
        Some(permutes.into_iter().map(converted).collect())
    };
    piece.cast.as_ref().and_then(of_cast).unwrap_or_default()
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let cast = piece
        .cast
        .as_ref()
        .filter(|_| recipe.stores != Stores::Staged)?;
    let cached = Recipe::new(super::FAMILY.name, recipe.tile, Stores::Cached);
    let (permute, pattern, _) = kernel(&row_as_move(piece, cast)?, &cached, target)?;
    let (along, steps, size) = (pattern.along(), pattern.repeat().steps, cast.from.size());
    let (unit, row) = (along.dst as usize / size, row_loops(piece));
    let blocks = Extent::new(along.count, BLOCK_ELEMENTS / unit, steps);
    let is_one_row = pattern.steps_follow() && along.count * unit == length(row);
    if !is_one_row || blocks.longest() * unit * size > Scratch::BYTES {
        return None;
    }
    let (mut start, mut outer) = (piece.start, piece.loops[row.len()..].to_vec());
    let loops = RowLoops {
        start: &mut start,
        along: row,
        longest: blocks.longest() * unit,
        across: outer.iter_mut().collect(),
    };
    let kernel = Converting {
        convert: RowKernel::contiguous(cast, &target.machine, loops)?,
        permute,
        unit,
        stream: recipe.stores == Stores::Streamed,
    };
    start[SRC] += pattern.start([0; 4])[SRC] / size as isize;
    Some((Walk::new(start, &outer, &[(blocks, 0)]), Arc::new(kernel)))
}

impl Kernel for Converting {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let (mut scratch, along) = (Scratch::new(), self.permute.repeat.along);
        let size = self.convert.from.size() as isize;
        let shortest = self.permute.repeat.steps * self.unit;
        let scratch = scratch.start(if shortest < rows::MOST_WORDS {
            Scratch::BYTES
        } else {
            0
        });
        walk.for_each(blocks, |mut block, mut next| {
            (block.at, next.at) = (buffers.resolved(block.at), buffers.resolved(next.at));
            let source = |at: isize, step| {
                along
                    .step((buffers.src.wrapping_offset(at * size), scratch), step)
                    .0
            };
            for step in next
                .x
                .clone()
                .step_by(LINE.div_ceil(along.src.unsigned_abs().max(1)))
            {
                if self.stream {
                    prefetch_near(source(next.at[SRC], step));
                }
            }
            let first = block.x.start * self.unit;
            let rows = Rows {
                src: scratch,
                dst: buffers.dst,
                source_end: &SourceEnd::FAR,
                start: [0, block.at[DST] + first as isize, block.at[2], block.at[3]],
                table: Rows::ONE,
                repeat: Loop::ONCE,
                first,
                len: block.x.len() * self.unit,
                stream: self.stream,
                ahead: 0,
            };
            let src = source(block.at[SRC], block.x.start);
            // SAFETY: a block has a pattern's steps at least, and fits the scratch block.
            unsafe {
                (self.permute.code)(&self.permute, src, scratch, 0..block.x.len(), false);
                self.convert.run(&rows);
            }
        });
    }
}

impl fmt::Display for Converting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, then {}", self.permute, self.convert)
    }
}
