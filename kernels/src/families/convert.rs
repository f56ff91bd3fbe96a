//! Conversions in one pass, where a [`RowKernel`] can take the rows of both buffers as they lie.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Isa;
use crate::kernel::{Buffers, Kernel};
use crate::machine::{LINE, Machine};
use crate::pieces::{
    Block, DST, Extent, Loop, Offsets, Piece, SRC, Walk, byte_offset, length, offsets, stepped,
};
use crate::planner::{Blocking, Built, Candidate, Family, Order, Recipe, Stores, Target};
use crate::rows::{self, Access, MOST_WORDS, RowKernel, RowLoops, Rows, SourceEnd};

pub static FAMILY: Family = Family {
    name: "convert",
    candidates,
    build,
};

const TILES: [&str; 4] = ["vectors", "strided", "interleaved", "scalar"];

/// A row of this many elements takes in no further loop.
const LONG_ROW: usize = 4 << 10;

/// Up to this length, the lines that a row shares with others undo what streaming gains.
const SHORT_ROW_BYTES: usize = 1 << 10;

/// The most rows in a table.
const MOST_ROWS: usize = 32;

/// In elements: a part of a row that the next rows read again, any other part, and a block.
const BLOCK: [usize; 3] = [2 << 10, 4 << 10, 8 << 10];

/// The walk's `x` counts the elements of a row, and its `y` the steps of `repeat`.
#[derive(Debug)]
struct Convert {
    kernel: RowKernel,
    /// From one element of a row to the next.
    along: Offsets,
    table: Vec<Offsets>,
    repeat: Loop,
    len: usize,
    /// The bytes that each element of a row adds to the destination, if blocks are cut at lines.
    cut_step: Option<usize>,
    stream: bool,
    /// Whether its rows stream only if they start on a line.
    is_short: bool,
    prefetch: bool,
}

/// A piece as the rows of a tile.
struct View {
    access: Access,
    isa: Isa,
    /// The loops of a row.
    along: Vec<Loop>,
    others: Vec<Loop>,
}

impl View {
    fn new(piece: &Piece, tile: &str, machine: &Machine) -> Option<Self> {
        let (cast, mut others) = (piece.cast.as_ref()?, piece.loops.clone());
        others.resize(others.len().max(1), Loop::ONCE);
        let bundle = (tile == "interleaved").then(|| others.remove(0));
        // One at a time, the longest loop is best, unless that takes a line for each element.
        let worth = |&index: &usize| {
            let is_near = others[index].distance() < LINE / cast.to.size().max(cast.from.size());
            others[index].count.min(if is_near { 64 } else { 16 })
        };
        let first = match tile {
            "scalar" => (0..others.len()).rev().max_by_key(worth)?,
            _ => (!others.is_empty()).then_some(0)?,
        };
        let mut along = vec![others.remove(first)];
        while let (Some(last), Some(next)) = (along.last(), others.get(first))
            && [SRC, DST]
                .iter()
                .all(|&side| last.is_continued_by(next, side))
            && length(&along) < LONG_ROW
            && !next.is_padded()
        {
            along.push(others.remove(first));
        }
        let (Loop { src, dst, .. }, len) = (along[0], length(&along));
        let (access, isa) = match (tile, bundle) {
            ("scalar", _) => (Access::Scalar([src, dst]), machine.isa),
            (_, Some(bundle)) if [src, dst, bundle.dst] == [1, bundle.count as isize, 1] => (
                Access::Interleaved(bundle),
                rows::isa_for_rows_of(len, machine.isa),
            ),
            ("vectors", _) if [src, dst] == [1, 1] => {
                (Access::Contiguous, rows::isa_for_rows_of(len, machine.isa))
            }
            ("strided", _) if src != 1 && dst == 1 && len >= MOST_WORDS => {
                let fits = |&isa: &Isa| rows::has_vector_code(cast, Access::Strided(src), isa);
                let narrower = rows::isa_for_rows_of(0, machine.isa);
                (
                    Access::Strided(src),
                    [machine.permute_isa(), narrower].into_iter().find(fits)?,
                )
            }
            _ => return None,
        };
        let has_code = tile == "scalar"
            || rows::has_vector_code(cast, access, isa) && !piece.shares_bytes() && piece.moves();
        let is_padded = along.iter().chain(&others).any(Loop::is_padded);
        (has_code && !is_padded && (piece.moves() || piece.is_zeros)).then_some(Self {
            access,
            isa,
            along,
            others,
        })
    }

    /// The elements that are written for each of a row's.
    fn bundled(&self) -> usize {
        match self.access {
            Access::Interleaved(bundle) => bundle.count,
            _ => 1,
        }
    }
}

fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    let candidate = |tile: &'static str| {
        let (view, cast) = (
            View::new(piece, tile, &target.machine)?,
            piece.cast.as_ref()?,
        );
        let len = length(&view.along);
        let bytes = cast.to.bytes_for(len * view.bundled());
        let stream = target.in_memory
            && piece.can_stream()
            && (bytes > SHORT_ROW_BYTES || bytes.is_multiple_of(2 * LINE));
        let recipe = Recipe {
            block: Some(Blocking {
                bytes: BLOCK,
                order: Order::Destination,
            }),
            prefetch: Some(target.in_memory),
            ..Recipe::new(FAMILY.name, (tile, 0), Stores::streamed_if(stream))
        };
        // Short rows that are joined in scratch can be streamed.
        let penalty = if target.in_memory && !stream {
            2.0
        } else {
            1.0
        };
        Some((
            recipe,
            penalty * rows::estimate(cast, view.access, view.isa, len),
        ))
    };
    TILES.into_iter().filter_map(candidate).collect()
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let tile = TILES.into_iter().find(|&tile| recipe.tile == (tile, 0))?;
    let (view, blocking) = (View::new(piece, tile, &target.machine)?, recipe.block?);
    let (stream, bundled) = (recipe.stores == Stores::Streamed, view.bundled());
    if recipe.stores == Stores::Staged || stream && !piece.can_stream() {
        return None;
    }
    let View {
        along, mut others, ..
    } = view;
    let side = [SRC, DST][blocking.order as usize];
    others.sort_by_key(|each| (each.distance(), each.by()[side].unsigned_abs()));
    let is_short = |&loops: &usize| length(&others[..loops]) <= MOST_ROWS;
    let tabled = (0..=others.len()).rfind(is_short)?;
    others.resize(others.len().max(tabled + 1), Loop::ONCE);

    let [reread, part, all] = blocking
        .bytes
        .map(|elements| elements.min(64 << 10) / bundled);
    let rereads = others[0].src.abs() < along[0].src.abs() || others[0].dst < along[0].dst;
    let part = if rereads && others[0].count > 1 {
        reread
    } else {
        part
    };
    let elements = Extent::new(length(&along), part, LINE).with_last_of(2 * LINE);
    let per_step = length(&others[..tabled]) * elements.longest();
    let steps = Extent::new(others[tabled].count, all / per_step, 1);
    let ranked = [
        (elements, elements.longest() * along[0].distance()),
        (steps, steps.longest() * others[tabled].distance()),
    ];

    let (len, step) = (
        length(&along),
        along[0].dst as usize * piece.cast.as_ref()?.to.size(),
    );
    let (mut start, zeros) = (piece.start, piece.is_zeros);
    let loops = RowLoops {
        start: &mut start,
        along: &along,
        longest: elements.longest() + LINE,
        across: others.iter_mut().collect(),
    };
    let access = if zeros {
        Access::Zeros(along[0].dst)
    } else {
        view.access
    };
    let kernel = Convert {
        kernel: RowKernel::new(piece.cast.as_ref()?, access, view.isa, loops)?,
        along: [along[0].src, along[0].dst, 0, 0],
        table: offsets(&others[..tabled], Loop::by),
        repeat: others[tabled],
        len,
        cut_step: (stream && step.is_power_of_two()).then_some(step),
        stream,
        is_short: len * step <= SHORT_ROW_BYTES,
        prefetch: recipe.prefetch?,
    };
    Some((
        Walk::new(start, &others[tabled + 1..], &ranked),
        Arc::new(kernel),
    ))
}

impl Kernel for Convert {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        // SAFETY: the buffers hold the source.
        let source_end = &unsafe { SourceEnd::new(buffers.src, buffers.src_bytes) };
        let first_row = |block: &Block| stepped(block.at, self.repeat.by(), block.y.start);
        let source = |block: &Block| stepped(first_row(block), self.along, block.x.start)[SRC];
        walk.for_each(blocks, |block, next| {
            // The cuts between blocks move on to where the first row starts a line.
            let (row, to_bits) = (first_row(&block), self.kernel.to.bits());
            let dst = buffers.dst.wrapping_offset(byte_offset(row[DST], to_bits));
            let head = (self.cut_step).map_or(0, |step| dst.addr().wrapping_neg() % LINE / step);
            let cut = |index: usize| {
                if index == 0 {
                    0
                } else {
                    self.len.min(index + head)
                }
            };
            let (first, end) = (cut(block.x.start), cut(block.x.end));
            let to_next = byte_offset(source(&next) - source(&block), self.kernel.from.bits());
            let rows = Rows {
                src: buffers.src,
                dst: buffers.dst,
                source_end,
                start: stepped(row, self.along, first),
                table: &self.table,
                repeat: Loop::of(block.y.len(), self.repeat.by()),
                first,
                len: end - first,
                stream: self.stream && (head == 0 || !self.is_short),
                ahead: if self.prefetch { to_next } else { 0 },
            };
            // SAFETY: these are the block's own rows, which the kernel was made for.
            unsafe { self.kernel.run(&rows) }
        });
    }
}

impl fmt::Display for Convert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.table.len() * self.repeat.count;
        write!(f, "{}, {rows} rows at a time", self.kernel)
    }
}
