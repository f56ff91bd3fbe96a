//! Conversions in two passes over a small block, for what suits no converting tile: rare types,
//! short rows on both sides, and flips within pixels.
//!
//! A block is a few of the piece's loops. A [`RowKernel`] converts it between one buffer and a scratch
//! block, where it lies in that buffer's order. Any plain move takes it between there and the other.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::kernel::{Buffers, Kernel, Scratch};
use crate::machine::LINE;
use crate::pieces::{
    Block, Cast, DST, Extent, Loop, Offsets, Piece, SRC, Walk, byte_offset, length, offsets,
    source_extremes, stepped,
};
use crate::planner::{Built, Candidate, Family, Recipe, Step, Stores, Target};
use crate::rows::{self, MOST_WORDS, RowKernel, RowLoops, Rows};
use crate::simd::prefetch_near;

pub static FAMILY: Family = Family {
    name: "staged-convert",
    candidates,
    build,
};

/// The conversion comes first and reads the source, or last and writes the destination.
const TILES: [&str; 2] = ["first", "last"];

/// What a block takes in scratch: little, so that reads and writes of memory overlap; or, if its
/// rows need that, more.
const BLOCK_BYTES: [usize; 2] = [8 << 10, 32 << 10];

/// The elements in a row that is worth its start: in the source, and in the destination, where
/// its ends cannot be streamed.
const ROW: [usize; 2] = [128, 512];

/// What a line costs on its way into the scratch block or out of it, as neither overlaps other work.
const SCRATCH: f32 = 2.0;

/// Where estimates are close, a tile that takes one pass is the faster.
const TWO_PASSES: [f32; 2] = [1.2, 1.25];

/// What setting up a block costs.
const BLOCK: f32 = 120.0;

/// A piece as blocks. The conversion touches the buffer on one `side`.
struct Blocks<'a> {
    cast: &'a Cast,
    side: usize,
    /// The bytes of an element in scratch.
    size: usize,
    start: Offsets,
    /// In that side's order, each with its steps in a block. The first `in_row` make a row.
    inner: Vec<(Loop, Extent)>,
    in_row: usize,
    /// The inner loops of which a block has only some steps: one for each side at most.
    cuts: Vec<usize>,
    outer: Vec<Loop>,
}

/// The steps that a block has of the loops that are cut.
type Steps = [usize; 2];

impl<'a> Blocks<'a> {
    fn new(piece: &'a Piece, side: usize) -> Option<Self> {
        let cast = piece.cast.as_deref()?;
        let moved = [cast.to, cast.from][side];
        if !piece.moves() || piece.shares_bytes() || moved.bits() == 4 {
            return None;
        }
        let (mut start, size, mut loops) = (piece.start, moved.size(), piece.loops.clone());
        let mut outer =
            Vec::from_iter(loops.extract_if(.., |each| piece.is_paged(each) && !each.is_padded()));
        // The conversion reads forwards, and leaves flips to the move.
        for each in loops
            .iter_mut()
            .filter(|each| side == SRC && each.src < 0 && !each.is_padded())
        {
            (start, *each) = (stepped(start, each.by(), each.count - 1), each.reversed());
        }
        let whole = |each: Loop| Extent::new(each.count, each.count, 1);
        let first = |each: Loop| {
            (
                each,
                if each.is_padded() {
                    whole(each)
                } else {
                    Extent::new(each.count, 1, 1)
                },
            )
        };
        let mut inner = Vec::from_iter(loops.into_iter().map(first));
        // The move gets rows of a line or two, and the conversion all the rest.
        for grown in [1 - side, side] {
            // A source has no steps for padding.
            let taken = |(each, steps): &(Loop, Extent), side| {
                steps.longest().min([each.valid, each.count][side])
            };
            let distance = |each: &Loop| each.by()[grown].unsigned_abs().wrapping_sub(1);
            inner.sort_by_key(|(each, _)| ([each.valid, each.count][grown] == 1, distance(each)));
            let mut row = 1_usize;
            for index in 0..inner.len() {
                let (each, now) = (inner[index].0, inner[index].1.longest());
                let per_step = size
                    * inner
                        .iter()
                        .map(|each| taken(each, side))
                        .product::<usize>()
                    / now;
                let (line, [usual, most]) = (
                    LINE / size,
                    BLOCK_BYTES.map(|bytes| bytes / per_step.max(1)),
                );
                let wanted = match grown == side {
                    true if each.count <= most && row < ROW[side] => each.count,
                    true => usual.max(ROW[side].div_ceil(row).min(most)),
                    false if row >= line => break,
                    false if row.saturating_mul(each.count) <= 3 * line => each.count,
                    false => (2 * line).div_ceil(row),
                };
                if now < each.count {
                    let unit = (if grown == side { 2 * MOST_WORDS } else { line }).div_ceil(row);
                    inner[index].1 =
                        Extent::new(each.count, wanted.max(now), unit.next_power_of_two());
                }
                if inner[index].1.longest() < each.count {
                    break;
                }
                row *= taken(&inner[index], grown);
            }
        }
        outer.extend(
            inner
                .extract_if(.., |(_, steps)| steps.longest() == 1)
                .map(|(each, _)| each),
        );
        let is_cut = |&index: &usize| inner[index].1.longest() < inner[index].0.count;
        let cuts = Vec::from_iter((0..inner.len()).filter(is_cut));
        let (mut in_row, mut row) = (0, 1);
        while let Some((each, _)) = inner.get(in_row)
            && each.by()[side] == row as isize
            && cuts.first().is_none_or(|&cut| in_row <= cut)
            && (each.values == [0; 2] || rows::suits_groups(row))
        {
            (in_row, row) = (in_row + 1, row * [each.valid, each.count][side]);
        }
        // Only along a row do the scale and the shift keep padding zero.
        let pads_rows = side == DST && inner[in_row..].iter().any(|(each, _)| each.is_padded());
        let is_paged = inner.iter().any(|(each, _)| piece.is_paged(each));
        let blocks = Self {
            cast,
            side,
            size,
            start,
            inner,
            in_row,
            cuts,
            outer,
        };
        let bytes = length(&blocks.converted(blocks.longest())) * size;
        (in_row > 0 && !pads_rows && !is_paged && bytes + 2 * LINE <= Scratch::BYTES)
            .then_some(blocks)
    }

    fn extents(&self) -> [Extent; 2] {
        let extent = |nth: usize| self.cuts.get(nth).map(|&cut| self.inner[cut].1);
        [0, 1].map(|nth| extent(nth).unwrap_or(Extent::new(1, 1, 1)))
    }

    fn longest(&self) -> Steps {
        self.extents().map(|extent| extent.longest())
    }

    /// The loops of a block with these steps, each with its stride in scratch.
    fn block(&self, steps: Steps) -> impl Iterator<Item = (Loop, isize)> {
        let mut scratch = 1;
        (self.inner.iter().enumerate()).map(move |(index, &(mut each, _))| {
            if let Some(nth) = self.cuts.iter().position(|&cut| cut == index) {
                (each.count, each.valid) = (steps[nth], steps[nth]);
            }
            let next = scratch * [each.valid, each.count][self.side] as isize;
            (each, std::mem::replace(&mut scratch, next))
        })
    }

    /// Those of its conversion, between a buffer and scratch.
    fn converted(&self, steps: Steps) -> Vec<Loop> {
        let converted = |(each, scratch): (Loop, isize)| match self.side {
            SRC => Loop {
                count: each.valid,
                dst: scratch,
                ..each
            },
            _ => Loop {
                src: scratch,
                ..each
            },
        };
        self.block(steps).map(converted).collect()
    }

    /// Its plain move. In its buffer that starts at the lowest byte, which lies this many bytes from the
    /// block's first element.
    fn mover(&self, steps: Steps, target: &Target) -> Option<(Step, isize)> {
        let (size, mut lowest_written) = (self.size as isize, 0);
        let in_bytes = |(each, scratch): (Loop, isize)| {
            let [src, dst] = [[scratch, each.dst], [each.src, scratch]][self.side];
            let moved = Loop {
                valid: each.valid,
                ..Loop::new(each.count, src.wrapping_mul(size), dst * size)
            };
            lowest_written += moved.dst.min(0) * (each.count - 1) as isize;
            if dst < 0 { moved.reversed() } else { moved }
        };
        let loops = Vec::from_iter(self.block(steps).map(in_bytes));
        let [lowest, highest] = source_extremes(&loops);
        let piece = Piece {
            start: [-lowest, 0, 0, 0],
            width: self.size,
            loops,
            src_bytes: (highest - lowest + size) as usize + [LINE, 0][self.side],
            ..Piece::default()
        };
        let target = Target {
            threads: 1,
            in_memory: target.in_memory && self.side == SRC,
            ..*target
        };
        let mover = Step::best(&piece.simplified(), super::of, &target)?;
        Some((mover, [lowest_written, lowest][self.side]))
    }
}

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    let candidate = |side: usize| {
        let blocks = Blocks::new(piece, side)?;
        let (cast, steps) = (blocks.cast, blocks.longest());
        let places: usize = blocks.block(steps).map(|(each, _)| each.count).product();
        let converted = blocks.converted(steps);
        let (row, lines) = (
            length(&converted[..blocks.in_row]),
            cast.to.bytes_for(places) as f32 / LINE as f32,
        );
        let moved_share = (8 * blocks.size) as f32 / cast.to.bits() as f32;
        let converting = rows::estimate_contiguous(cast, &target.machine, row);
        let others = converting * length(&converted) as f32 / places as f32
            + SCRATCH * (1.0 + moved_share)
            + BLOCK / lines;
        let (mover, _) =
            (others + moved_share < to_beat).then(|| blocks.mover(steps, target))??;
        let stream = match side {
            SRC => mover.recipe.stores != Stores::Cached,
            // Rows may start anywhere, so their ends weigh more than those of runs.
            _ => {
                piece.can_stream()
                    && target.streams_runs_of(
                        cast.to.bytes_for(row) / if target.is_mostly_cached() { 16 } else { 4 },
                    )
            }
        };
        let penalty = TWO_PASSES[side] * target.store_penalty(stream);
        let recipe = Recipe::new(FAMILY.name, (TILES[side], 0), Stores::streamed_if(stream));
        Some((recipe, (others + mover.estimate * moved_share) * penalty))
    };
    [SRC, DST]
        .into_iter()
        .filter(|_| to_beat > 2.0 * SCRATCH)
        .filter_map(candidate)
        .collect()
}

/// The walk's `x` and `y` count the steps of the loops that are cut.
#[derive(Debug)]
struct Staged {
    side: usize,
    size: usize,
    convert: RowKernel,
    /// A step of each of those loops, and what one of the first adds to the index in a row.
    cuts: [Offsets; 2],
    per_step: usize,
    shapes: Vec<Shape>,
    /// What the smallest and the largest of them take in scratch.
    bytes: Range<usize>,
    stream: bool,
    prefetch: bool,
}

/// The blocks that have the same steps.
#[derive(Debug)]
struct Shape {
    steps: Steps,
    /// See [`Rows`].
    len: usize,
    table: Vec<Offsets>,
    repeat: Loop,
    /// See [`Blocks::mover`].
    mover: (Step, isize),
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let side = TILES.iter().position(|&tile| recipe.tile == (tile, 0))?;
    let (mut blocks, stream) = (Blocks::new(piece, side)?, recipe.stores == Stores::Streamed);
    if recipe.stores == Stores::Staged || stream && !piece.can_stream() {
        return None;
    }
    let [x, y] = blocks.extents();
    let all = |cut: Option<&usize>| cut.map_or(1, |&cut| blocks.inner[cut].0.count);
    let whole = blocks.converted([all(blocks.cuts.first()), all(blocks.cuts.get(1))]);
    let longest = length(&blocks.converted([x.longest(), y.longest()])[..blocks.in_row]);
    let (in_row, others) = blocks.inner.split_at_mut(blocks.in_row);
    let loops = RowLoops {
        start: &mut blocks.start,
        along: &whole[..in_row.len()],
        longest,
        across: others
            .iter_mut()
            .map(|(each, _)| each)
            .chain(&mut blocks.outer)
            .collect(),
    };
    let convert = RowKernel::contiguous(blocks.cast, &target.machine, loops)?;
    in_row.iter_mut().for_each(|(each, _)| each.values = [0; 2]);

    let shape = |steps: Steps| {
        let mover = blocks.mover(
            steps,
            &Target {
                in_memory: stream,
                ..*target
            },
        )?;
        let mut row = blocks.converted(steps);
        let mut others = row.split_off(blocks.in_row);
        let longest = (0..others.len()).max_by_key(|&index| others[index].count);
        let repeat = longest.map_or(Loop::ONCE, |index| others.remove(index));
        let (len, table) = (length(&row), offsets(&others, Loop::by));
        let suits = stream || mover.0.recipe.stores == Stores::Cached;
        suits.then_some(Shape {
            steps,
            len,
            table,
            repeat,
            mover,
        })
    };
    let steps = x.lengths().flat_map(|x| y.lengths().map(move |y| [x, y]));
    let shapes: Vec<Shape> = steps.map(shape).collect::<Option<_>>()?;
    let bytes = (shapes.iter())
        .map(|shape| shape.len * shape.table.len() * shape.repeat.count * blocks.size);
    let cuts = [0, 1].map(|nth| {
        blocks
            .cuts
            .get(nth)
            .map_or(Loop::ONCE, |&cut| blocks.inner[cut].0)
    });
    let cuts_rows = blocks.cuts.first().is_some_and(|&cut| cut < blocks.in_row);
    let kernel = Staged {
        side,
        size: blocks.size,
        convert,
        cuts: cuts.map(|each| each.by()),
        per_step: usize::from(cuts_rows) * longest / x.longest(),
        bytes: bytes.clone().min()?..bytes.max()?,
        shapes,
        stream,
        prefetch: target.in_memory,
    };
    let ranked = [(x, cuts[0]), (y, cuts[1])]
        .map(|(steps, each)| (steps, steps.longest() * each.distance()));
    Some((
        Walk::new(blocks.start, &blocks.outer, &ranked),
        Arc::new(kernel),
    ))
}

impl Kernel for Staged {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let mut scratch = Scratch::new();
        // Loads may reach past the last row.
        let (bytes, side) = (self.bytes.end, self.side);
        let scratch = scratch.start(self.bytes.start..bytes + 2 * LINE);
        let plain = Buffers {
            pages: None,
            ..buffers
        };
        let (into, from) = (
            Buffers {
                dst: scratch,
                dst_bytes: bytes,
                ..plain
            },
            Buffers {
                src: scratch,
                src_bytes: bytes + 2 * LINE,
                ..plain
            },
        );
        let start = |Block { at, x, y, .. }: &Block| {
            buffers.resolved(stepped(
                stepped(*at, self.cuts[0], x.start),
                self.cuts[1],
                y.start,
            ))
        };
        walk.for_each(blocks, |block, next| {
            let (at, steps) = (start(&block), [block.x.len(), block.y.len()]);
            let shape = self.shapes.iter().find(|shape| shape.steps == steps);
            let shape = shape.expect("there is a shape for each length of the walk's extents");
            let (mover, lowest) = &shape.mover;
            let to_next = start(&next)[SRC].wrapping_sub(at[SRC]);
            let ahead = byte_offset(to_next, self.convert.from.bits()) * isize::from(self.prefetch);
            let mut rows = Rows {
                buffers: [into, from][side],
                start: at,
                table: &shape.table,
                repeat: shape.repeat,
                first: block.x.start * self.per_step,
                len: shape.len,

                stride: 1,
                is_cut: [false; 2],
                stream: self.stream && side == DST,
                ahead: if side == SRC { ahead } else { 0 },
            };
            rows.start[1 - side] = 0;
            let offset = (at[1 - side] * self.size as isize + lowest) as usize;
            // SAFETY: a block fits the scratch block, and each pass has its part of one buffer.
            unsafe {
                if side == SRC {
                    self.convert.run(&rows);
                    let (dst, dst_bytes) = (buffers.dst.add(offset), buffers.dst_bytes - offset);
                    return mover.run(Buffers {
                        dst,
                        dst_bytes,
                        ..from
                    });
                }
                let (src, src_bytes) = (buffers.src.add(offset), buffers.src_bytes - offset);
                if self.prefetch && mover.piece.src_bytes <= 2 * bytes {
                    for line in (0..mover.piece.src_bytes).step_by(LINE) {
                        prefetch_near(src.wrapping_offset(ahead).wrapping_add(line));
                    }
                }
                mover.run(Buffers {
                    src,
                    src_bytes,
                    ..into
                });
                self.convert.run(&rows);
            }
        });
    }
}

impl fmt::Display for Staged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (convert, mover) = (&self.convert, &self.shapes[0].mover.0.kernel);
        match self.side {
            SRC => write!(f, "{convert}, then {mover}"),
            _ => write!(f, "{mover}, then {convert}"),
        }
    }
}
