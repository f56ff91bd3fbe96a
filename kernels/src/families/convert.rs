//! Conversions in one pass, where a [`RowKernel`] can take the rows of both buffers as they lie.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Isa;
use crate::kernel::{Buffers, Kernel, ZEROS};
use crate::machine::LINE;
use crate::pieces::{
    Block, DST, Extent, Loop, Offsets, Piece, SRC, Walk, byte_offset, length, offsets, stepped,
};
use crate::planner::{Blocking, Built, Candidate, Family, Order, Recipe, Stores, Target};
use crate::rows::{self, Access, RowKernel, RowLoops, Rows, SHORT_ROW_BYTES};
use crate::simd::{copy_short, prefetch_near};

pub static FAMILY: Family = Family {
    name: "convert",
    candidates,
    build,
};

const TILES: [&str; 4] = ["vectors", "interleaved", "pixels", "scalar"];

/// A row of this many elements takes in no further loop.
const LONG_ROW: usize = 4 << 10;

/// The most rows in a table.
const MOST_ROWS: usize = 32;

/// An entry of this many elements is a block of its own, and prefetches the next.
const LONG_ENTRY: usize = 1 << 10;

/// In elements: a part of a row that the next rows read again, any other part, and a block.
const BLOCK: [usize; 3] = [4 << 10, 8 << 10, 16 << 10];

/// Where nothing is prefetched or shared out, larger blocks only save setting them up.
const CACHED_BLOCK: [usize; 3] = [8 << 10, 64 << 10, 64 << 10];

/// The walk's `x` counts the elements of a row, and its `y` the steps of `repeat`.
#[derive(Debug)]
struct Convert {
    kernel: RowKernel,
    /// From one element of a row to the next.
    along: Offsets,
    table: Vec<Offsets>,
    repeat: Loop,
    /// Each step of `repeat` is an entry of a table.
    is_paged: bool,
    len: usize,
    zeros: usize,
    stream: bool,
    prefetch: bool,
}

/// A piece as the rows of a tile.
struct View {
    access: Access,
    isa: Isa,
    /// The loops of a row.
    along: Vec<Loop>,
    others: Vec<Loop>,
    /// The bytes of padding that follow each row.
    zeros: usize,
}

impl View {
    fn new(piece: &Piece, tile: &str, target: &Target) -> Option<Self> {
        let machine = &target.machine;
        let (cast, mut others) = (piece.cast.as_ref()?, piece.loops.clone());
        if others.iter().all(|each| piece.is_paged(each)) {
            others.insert(0, Loop::ONCE);
        }
        let bundle = (tile == "interleaved").then(|| others.remove(0));
        // One at a time, the longest loop is best, unless that takes a line for each element.
        let worth = |&index: &usize| {
            let is_near = others[index].distance() < LINE / cast.to.size().max(cast.from.size());
            others[index].count.min(if is_near { 64 } else { 16 })
        };
        let first = match tile {
            "scalar" => ((0..others.len())
                .rev()
                .filter(|&index| !piece.is_paged(&others[index])))
            .max_by_key(worth)?,
            _ => (!others.is_empty()).then_some(0)?,
        };
        let mut along = vec![others.remove(first)];
        let Loop {
            count, valid, dst, ..
        } = along[0];
        let is_dense = tile != "scalar" && cast.to.bits() > 4;
        let zeros = usize::from(is_dense) * (count - valid) * dst as usize * cast.to.size();
        if zeros > 0 {
            along[0].count = valid;
        }
        while let (Some(last), Some(next)) = (along.last(), others.get(first))
            && [SRC, DST]
                .iter()
                .all(|&side| last.is_continued_by(next, side))
            && length(&along) < LONG_ROW
            && !next.is_padded()
            && (!next.changes_values()
                || tile != "pixels"
                    && (target.in_memory
                        || rows::suits_groups(length(&along))
                        || length(&along).is_multiple_of(32)))
        {
            along.push(others.remove(first));
        }
        let (Loop { src, dst, .. }, len) = (along[0], length(&along));
        let (access, isa) = match (tile, bundle) {
            ("scalar", _) => (Access::Scalar([src, dst]), machine.isa),
            (_, Some(bundle)) if piece.is_paged(&bundle) => return None,
            (_, Some(bundle)) if [src, dst, bundle.dst] == [1, bundle.count as isize, 1] => (
                Access::Interleaved(bundle),
                rows::isa_for_rows_of(len, machine.isa),
            ),
            ("vectors", _) if [src, dst] == [1, 1] => {
                (Access::Contiguous, rows::isa_for_rows_of(len, machine.isa))
            }
            ("pixels", _) if src != 1 && dst == 1 && !along[0].changes_values() => {
                let is_channel = |each: &Loop| {
                    let is_within = each.src.abs() == 1 && each.count <= src.unsigned_abs();
                    is_within && !each.is_padded() && !piece.is_paged(each)
                };
                let channels = others.iter().position(is_channel).filter(|_| zeros == 0);
                let channels = channels.map_or(Loop::ONCE, |index| others.remove(index));
                let isa = rows::isa_for_rows_of(len / 2, machine.permute_isa());
                (Access::Pixels(src, channels), isa)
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
            zeros,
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
        let (view, cast) = (View::new(piece, tile, target)?, piece.cast.as_ref()?);
        let len = length(&view.along);
        let bytes = cast.to.bytes_for(len * view.bundled());
        let is_joined = view
            .others
            .first()
            .is_some_and(|next| next.dst as usize == len * view.bundled());
        let stream = target.in_memory
            && piece.can_stream()
            && view.zeros == 0
            && (bytes > SHORT_ROW_BYTES
                || len.is_multiple_of(LINE) && (is_joined || !target.is_mostly_cached()));
        let recipe = Recipe {
            block: Some(Blocking {
                bytes: if !target.is_mostly_cached() || target.threads > 1 {
                    BLOCK
                } else {
                    CACHED_BLOCK
                },
                order: Order::Destination,
            }),
            prefetch: Some(!target.is_mostly_cached() || piece.paged_from[SRC] > 0),
            ..Recipe::new(FAMILY.name, (tile, 0), Stores::streamed_if(stream))
        };
        let penalty = target.store_penalty(stream);
        let converting = rows::estimate(cast, view.access, view.isa, len) * bytes as f32;
        let clearing = if view.zeros > 0 {
            4 * LINE + view.zeros
        } else {
            0
        };
        Some((
            recipe,
            penalty * (converting + clearing as f32) / (bytes + view.zeros) as f32,
        ))
    };
    TILES.into_iter().filter_map(candidate).collect()
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let tile = TILES.into_iter().find(|&tile| recipe.tile == (tile, 0))?;
    let (view, blocking) = (View::new(piece, tile, target)?, recipe.block?);
    let stream = recipe.stores == Stores::Streamed;
    let (bundled, channels) = match view.access {
        Access::Pixels(_, channels) => (1, channels.count),
        _ => (view.bundled(), 1),
    };
    if recipe.stores == Stores::Staged || stream && (!piece.can_stream() || view.zeros > 0) {
        return None;
    }
    let View {
        along, mut others, ..
    } = view;
    let side = [SRC, DST][blocking.order as usize];
    others.sort_by_key(|each| (each.distance(), each.by()[side].unsigned_abs()));
    let is_short = |&loops: &usize| {
        length(&others[..loops]) <= MOST_ROWS
            && !others[..loops].iter().any(|each| piece.is_paged(each))
    };
    let tabled = (0..=others.len()).rfind(is_short)?;
    others.resize(others.len().max(tabled + 1), Loop::ONCE);

    let [reread, part, all] = blocking
        .bytes
        .map(|elements| elements.min(64 << 10) / bundled);
    let rereads = others[0].src.abs() < along[0].src.abs() || others[0].dst < along[0].dst;
    let part = if rereads && others[0].count > 1 || channels > 1 {
        reread
    } else {
        part
    };
    // Every part holds a step of any row kernel, so that all of them move their cuts alike.
    let elements = Extent::new(length(&along), part, 2 * LINE);
    let per_step = length(&others[..tabled]) * elements.longest();
    let is_paged = piece.is_paged(&others[tabled]);
    let steps = match is_paged {
        true if per_step >= LONG_ENTRY => 1,
        true => MOST_ROWS / length(&others[..tabled]),
        false => all / per_step / channels,
    };
    let steps = Extent::new(others[tabled].count, steps, 1);
    let ranked = [
        (elements, elements.longest() * along[0].distance()),
        (steps, steps.longest() * others[tabled].distance()),
    ];

    let mut start = piece.start;
    let loops = RowLoops {
        start: &mut start,
        along: &along,
        longest: elements.longest() + LINE,
        across: others.iter_mut().collect(),
    };
    let access = if piece.is_zeros {
        Access::Zeros(along[0].dst)
    } else {
        view.access
    };
    let kernel = RowKernel::new(piece.cast.as_ref()?, access, view.isa, loops)?;
    let kernel = Convert {
        kernel,
        is_paged,
        along: [along[0].src, along[0].dst, 0, 0],
        table: offsets(&others[..tabled], Loop::by),
        repeat: others[tabled],
        len: length(&along),
        zeros: view.zeros,
        stream,
        prefetch: recipe.prefetch?,
    };
    Some((
        Walk::new(start, &others[tabled + 1..], &ranked),
        Arc::new(kernel),
    ))
}

impl Kernel for Convert {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let row = |block: &Block, step| buffers.resolved(stepped(block.at, self.repeat.by(), step));
        walk.for_each(blocks, |block, next| {
            let start = row(&block, block.y.start);
            let (first, end) = (block.x.start, block.x.end);
            let source = |row: Offsets, block: &Block| stepped(row, self.along, block.x.start)[SRC];
            let to_next =
                source(row(&next, next.y.start), &next).wrapping_sub(source(start, &block));
            let rows = Rows {
                buffers,
                start: stepped(start, self.along, first),
                table: &self.table,
                repeat: Loop::of(block.y.len(), self.repeat.by()),
                first,
                len: end - first,

                stream: self.stream,
                stride: self.along[SRC],
                is_cut: [first > 0, end < self.len].map(|is_cut| is_cut && self.stream),
                ahead: byte_offset(to_next, self.kernel.from.bits()) * isize::from(self.prefetch),
            };
            // SAFETY: these are the block's own rows, which the kernel was made for.
            unsafe {
                if self.is_paged && block.y.len() > 1 {
                    let [src, dst] = [SRC, DST].map(|side| buffers.resolver(side, true));
                    let entries = block.y.clone().map(|step| {
                        let [from, to, scale, shift] = stepped(block.at, self.repeat.by(), step);
                        [src.resolve(from), dst.resolve(to), scale, shift]
                    });
                    return self.run_entries(rows, entries);
                }
                self.run_rows(&rows);
            }
        });
    }

    fn resolves_pages(&self) -> bool {
        true
    }
}

impl Convert {
    #[inline(always)]
    unsafe fn run_rows(&self, rows: &Rows) {
        // SAFETY: the caller's promise, and the padding after a row is its last block's.
        unsafe {
            self.kernel.run(rows);
            if self.zeros == 0 || rows.first + rows.len < self.len {
                return;
            }
            let size = self.kernel.to.size() as isize;
            rows.for_each(|at| {
                let to = rows
                    .buffers
                    .dst
                    .offset(stepped(at, self.along, rows.len)[DST] * size);
                match self.zeros {
                    ..=LINE => copy_short(ZEROS.as_ptr(), to, self.zeros),
                    _ => to.write_bytes(0, self.zeros),
                }
            });
        }
    }

    /// Runs the rows of several short entries from one table, after asking for all of them.
    #[inline(never)]
    unsafe fn run_entries(&self, rows: Rows, entries: impl Iterator<Item = Offsets>) {
        let (mut table, mut len) = ([[0; 4]; MOST_ROWS], 0);
        let from = self.kernel.from;
        let last = from.bytes_for(rows.len).min(4 * LINE) - 1;
        for entry in entries {
            for &row in &self.table {
                table[len] = stepped(entry, row, 1);
                let source = rows
                    .buffers
                    .src
                    .wrapping_offset(byte_offset(table[len][SRC], from.bits()));
                for line in (0..last).step_by(LINE).chain([last]) {
                    prefetch_near(source.wrapping_add(line));
                }
                len += 1;
            }
        }
        let rows = Rows {
            start: stepped([0; 4], self.along, rows.first),
            table: &table[..len],
            repeat: Loop::ONCE,
            ahead: 0,
            ..rows
        };
        // SAFETY: the caller's promise.
        unsafe { self.run_rows(&rows) }
    }
}

impl fmt::Display for Convert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.table.len() * self.repeat.count;
        write!(f, "{}, {rows} rows at a time", self.kernel)
    }
}
