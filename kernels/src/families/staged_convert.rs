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
    Block, Cast, DST, Extent, Loop, Offsets, Piece, SRC, Walk, byte_offset, offsets,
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

/// What a line costs on its way into the scratch block or out of it, as neither overlaps other work.
const SCRATCH: f32 = 2.0;

/// Where estimates are close, a tile that takes one pass is the faster.
const TWO_PASSES: [f32; 2] = [1.08, 1.25];

/// What setting up a block costs.
const BLOCK: f32 = 120.0;

/// A piece as blocks. The conversion touches the buffer on one `side`.
struct Blocks<'a> {
    cast: &'a Cast,
    side: usize,
    /// The bytes of an element in scratch.
    size: usize,
    /// Each with its stride in scratch. The first `in_row` make a row.
    inner: Vec<(Loop, isize)>,
    in_row: usize,
    /// The inner loop of which a block has only some steps, and those.
    cut: usize,
    steps: Extent,
    outer: Vec<Loop>,
    /// The most in a row, and in scratch.
    row_len: usize,
    elements: usize,
}

impl<'a> Blocks<'a> {
    fn new(piece: &'a Piece, side: usize) -> Option<Self> {
        let cast = piece
            .cast
            .as_deref()
            .filter(|_| piece.moves() && !piece.shares_bytes())?;
        let (moved, mut outer) = ([cast.to, cast.from][side], piece.loops.clone());
        // A source has no steps for padding.
        let count = |each: &Loop, side: usize| [each.valid, each.count][side];
        let stride = |each: &Loop, side: usize| each.by()[side].unsigned_abs();
        let mut inner = Vec::from_iter(outer.extract_if(.., |each| each.is_padded()));
        // Takes the loop that goes on where those of the block end on a side, if they span less than this.
        let mut take = |inner: &mut Vec<Loop>, side: usize, wanted: usize| {
            let mut span = 1;
            while let Some(each) = inner
                .iter()
                .find(|each| stride(each, side) == span && count(each, side) > 1)
            {
                span *= count(each, side);
            }
            let next = outer
                .iter()
                .position(|each| stride(each, side) == span && !piece.is_paged(each));
            inner.push(outer.remove(next.filter(|_| span < wanted)?));
            Some(())
        };
        let bytes = |inner: &[Loop]| {
            inner
                .iter()
                .map(|each| count(each, side))
                .product::<usize>()
                * moved.size()
        };
        while take(&mut inner, 1 - side, LINE / moved.size()).is_some() {}
        while take(&mut inner, side, 2 * LINE).is_some() {}
        let needed = inner.len();
        while bytes(&inner) < BLOCK_BYTES[0] && take(&mut inner, side, usize::MAX).is_some() {}

        // A loop that only fills the block is the one to cut, or else the longest.
        let cuttable = inner[if inner.len() > needed {
            inner.len() - 1
        } else {
            0
        }..]
            .iter();
        let cut = *cuttable
            .filter(|each| !each.is_padded())
            .max_by_key(|each| each.count)?;
        let unit = (LINE / cut.distance().clamp(1, LINE))
            .next_power_of_two()
            .min(cut.count);
        let steps = Extent::new(
            cut.count,
            BLOCK_BYTES[0] / (bytes(&inner) / cut.count),
            unit,
        );
        inner.sort_by_key(|each| (count(each, side) == 1, stride(each, side)));
        let cut = inner.iter().position(|&each| each == cut)?;
        let (mut in_row, mut row_len, mut elements, mut strided) = (0, 1, 1, Vec::new());
        for (index, &each) in inner.iter().enumerate() {
            let follows_cut = index > cut && steps.longest() < inner[cut].count;
            let is_in_row = in_row == index
                && !follows_cut
                && each.by()[side] == elements as isize
                && (each.values == [0; 2] || rows::suits_groups(elements));
            strided.push((each, elements as isize));
            elements *= if index == cut {
                steps.longest()
            } else {
                count(&each, side)
            };
            if is_in_row {
                (in_row, row_len) = (index + 1, elements);
            }
        }
        let shortest = if cut < in_row {
            row_len / steps.longest() * steps.lengths().min()?
        } else {
            row_len
        };
        let pads_rows = side == DST && inner[in_row..].iter().any(Loop::is_padded);
        let suits = moved.bits() > 4
            && shortest >= MOST_WORDS / 2
            && !pads_rows
            && !inner.iter().any(|each| piece.is_paged(each));
        (suits && elements * moved.size() <= BLOCK_BYTES[1]).then_some(Self {
            cast,
            side,
            size: moved.size(),
            inner: strided,
            in_row,
            cut,
            steps,
            outer,
            row_len,
            elements,
        })
    }

    /// The plain move of a block with so many steps. Its source starts at its lowest byte, which
    /// lies this many bytes from its first element.
    fn mover(&self, steps: usize, target: &Target) -> Option<(Step, isize)> {
        let size = self.size as isize;
        let in_bytes = |(index, &(each, scratch)): (usize, &(Loop, isize))| {
            let [src, dst] = [[scratch, each.dst], [each.src, scratch]][self.side];
            let (count, valid) = if index == self.cut {
                (steps, steps)
            } else {
                (each.count, each.valid)
            };
            Loop {
                valid,
                ..Loop::new(count, src.wrapping_mul(size), dst * size)
            }
        };
        let loops = Vec::from_iter(self.inner.iter().enumerate().map(in_bytes));
        let [lowest, highest] = source_extremes(&loops);
        let piece = Piece {
            start: [-lowest, 0, 0, 0],
            width: self.size,
            loops,
            src_bytes: (highest - lowest + size) as usize,
            ..Piece::default()
        };
        let target = Target {
            threads: 1,
            in_memory: target.in_memory && self.side == SRC,
            ..*target
        };
        Some((Step::best(&piece.simplified(), super::of, &target)?, lowest))
    }

    /// The loops of the conversion, with their strides in its buffer and in scratch.
    fn converted(&self) -> Vec<Loop> {
        let converted = |&(each, scratch): &(Loop, isize)| match self.side {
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
        self.inner.iter().map(converted).collect()
    }
}

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    let candidate = |side: usize| {
        let blocks = Blocks::new(piece, side)?;
        let (cast, steps) = (blocks.cast, blocks.steps.longest());
        let all: usize = blocks.inner.iter().map(|(each, _)| each.count).product();
        let places = all / blocks.inner[blocks.cut].0.count * steps;
        let lines = cast.to.bytes_for(places) as f32 / LINE as f32;
        let moved_share = (8 * blocks.size) as f32 / cast.to.bits() as f32;
        let converting = rows::estimate_contiguous(cast, &target.machine, blocks.row_len);
        let others = converting * blocks.elements as f32 / places as f32
            + SCRATCH * (1.0 + moved_share)
            + BLOCK / lines;
        let (mover, _) =
            (others + moved_share < to_beat).then(|| blocks.mover(steps, target))??;
        let stream = match side {
            SRC => mover.recipe.stores != Stores::Cached,
            _ => {
                piece.can_stream() && target.streams_runs_of(cast.to.bytes_for(blocks.row_len) / 4)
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

/// The walk's `x` counts the steps of the loop that is cut.
#[derive(Debug)]
struct Staged {
    side: usize,
    size: usize,
    scratch_bytes: usize,
    /// Those of its bytes that some block leaves unwritten.
    unwritten: usize,
    convert: RowKernel,
    /// Each of the rows has `per_step` elements for each step; if that is 0, it has `len`, and each
    /// step is a `repeat` of them.
    table: Vec<Offsets>,
    per_step: usize,
    len: usize,
    repeat: Loop,
    /// A step in both buffers.
    along: Loop,
    /// For blocks of so many steps: see [`Blocks::mover`].
    movers: Vec<(usize, Step, isize)>,
    stream: bool,
    prefetch: bool,
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let side = TILES.iter().position(|&tile| recipe.tile == (tile, 0))?;
    let (mut blocks, stream) = (Blocks::new(piece, side)?, recipe.stores == Stores::Streamed);
    if recipe.stores == Stores::Staged || stream && !piece.can_stream() {
        return None;
    }
    let for_movers = Target {
        in_memory: stream,
        ..*target
    };
    let mover = |steps| {
        blocks
            .mover(steps, &for_movers)
            .map(|(mover, lowest)| (steps, mover, lowest))
    };
    let movers: Vec<_> = blocks.steps.lengths().map(mover).collect::<Option<_>>()?;
    if !stream
        && movers
            .iter()
            .any(|mover| mover.1.recipe.stores != Stores::Cached)
    {
        return None;
    }
    let (mut start, mut converted, len) = (piece.start, blocks.converted(), blocks.row_len);
    let mut others = converted.split_off(blocks.in_row);
    let loops = RowLoops {
        start: &mut start,
        along: &converted,
        longest: len,
        across: others.iter_mut().chain(&mut blocks.outer).collect(),
    };
    let convert = RowKernel::contiguous(blocks.cast, &target.machine, loops)?;
    let repeat = blocks
        .cut
        .checked_sub(blocks.in_row)
        .map(|index| others.remove(index));
    let along = Loop {
        values: repeat.map_or([0; 2], |each| each.values),
        ..blocks.inner[blocks.cut].0
    };
    let is_dense = blocks.cut + 1 == blocks.inner.len() || blocks.steps.lengths().count() == 1;
    let least = blocks.elements / blocks.steps.longest() * blocks.steps.lengths().min()?;
    let unwritten = (blocks.elements - if is_dense { least } else { 0 }) * blocks.size;
    let kernel = Staged {
        side,
        size: blocks.size,
        scratch_bytes: blocks.elements * blocks.size,
        unwritten,
        convert,
        table: offsets(&others, Loop::by),
        per_step: if repeat.is_some() {
            0
        } else {
            len / blocks.steps.longest()
        },
        len,
        repeat: repeat.unwrap_or(Loop::ONCE),
        along,
        movers,
        stream,
        prefetch: target.in_memory,
    };
    let rank = blocks.steps.longest() * along.distance();
    Some((
        Walk::new(start, &blocks.outer, &[(blocks.steps, rank)]),
        Arc::new(kernel),
    ))
}

impl Kernel for Staged {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let mut scratch = Scratch::new();
        // Loads may reach between rows, and a line past the last.
        let (bytes, side) = (self.scratch_bytes, self.side);
        let scratch = scratch.start(bytes - self.unwritten..bytes + 2 * LINE);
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
        let start =
            |block: &Block| buffers.resolved(stepped(block.at, self.along.by(), block.x.start));
        walk.for_each(blocks, |block, next| {
            let (at, steps) = (start(&block), block.x.len());
            let (_, mover, lowest) = &self.movers[usize::from(self.movers[0].0 != steps)];
            let to_next = start(&next)[SRC].wrapping_sub(at[SRC]);
            let ahead = byte_offset(to_next, self.convert.from.bits()) * isize::from(self.prefetch);
            let (repeats, len) = match self.per_step {
                0 => (steps, self.len),
                per_step => (1, steps * per_step),
            };
            let mut rows = Rows {
                buffers: [into, from][side],
                start: at,
                table: &self.table,
                repeat: Loop::of(repeats, self.repeat.by()),
                first: block.x.start * self.per_step,
                len,
                zeros: 0,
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
        let (convert, mover) = (&self.convert, &self.movers[0].1.kernel);
        match self.side {
            SRC => write!(f, "{convert}, then {mover}"),
            _ => write!(f, "{mover}, then {convert}"),
        }
    }
}
