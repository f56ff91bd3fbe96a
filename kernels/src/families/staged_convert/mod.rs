//! Conversions in two passes over a small block, for what suits no converting tile: rare types,
//! short rows on both sides, and flips within pixels.
//!
//! A block is a few of the piece's loops. A [`RowKernel`] converts it between one buffer and a scratch
//! block, where it lies in that buffer's order. Any plain move takes it between there and the other.

mod blocks;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::kernel::{Buffers, Kernel, Scratch};
use crate::machine::LINE;
use crate::pieces::{
    Block, DST, Loop, Offsets, Piece, SRC, Walk, byte_offset, length, offsets, stepped,
};
use crate::planner::{Built, Candidate, Family, Recipe, Step, Stores, Target};
use crate::rows::{self, RowKernel, RowLoops, Rows};
use crate::simd::prefetch_near;
use blocks::{Blocks, Steps};

pub static FAMILY: Family = Family {
    name: "staged-convert",
    candidates,
    build,
};

/// The conversion comes first and reads the source, or last and writes the destination.
const TILES: [&str; 2] = ["first", "last"];

/// What a line costs on its way into the scratch block or out of it, as neither overlaps other work.
const SCRATCH: f32 = 2.0;

/// Where estimates are close, a tile that takes one pass is the faster.
const TWO_PASSES: [f32; 2] = [1.2, 1.25];

/// What setting up a block costs.
const BLOCK: f32 = 120.0;

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    let candidate = |side: usize| {
        let blocks = Blocks::new(piece, side, target)?;
        let (cast, steps) = (blocks.cast, blocks.longest());
        let places: usize = blocks.block(steps).map(|(each, _)| each.count).product();
        let converted = blocks.converted(steps);
        let (row, lines) = (
            length(&converted[..blocks.in_row]),
            cast.to.bytes_for(places) as f32 / LINE as f32,
        );
        let moved_share = (8 * blocks.size) as f32 / cast.to.bits() as f32;
        // Long rows gain more over tiles where caches are near: `convert s8 f32 2x17x28x28 acdb abcd`.
        let converting = rows::estimate_contiguous(cast, &target.machine, row)
            * if target.machine.has_near_cache && !target.in_memory {
                0.55
            } else {
                1.0
            };
        let others = converting * length(&converted) as f32 / places as f32
            + SCRATCH * (1.0 + moved_share)
            + BLOCK / lines;
        let (mover, _) =
            (others + moved_share < to_beat).then(|| blocks.mover(steps, target))??;
        // Rows may start anywhere, so their ends weigh more than those of runs.
        let weight = if target.is_mostly_cached() { 16 } else { 4 };
        let stream = match side {
            SRC => mover.recipe.stores != Stores::Cached,
            _ => piece.can_stream() && target.streams_runs_of(cast.to.bytes_for(row) / weight),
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
    let (mut blocks, stream) = (
        Blocks::new(piece, side, target)?,
        recipe.stores == Stores::Streamed,
    );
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
