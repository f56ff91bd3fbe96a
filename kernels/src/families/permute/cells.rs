//! Permutes small cells: a few inner loops that are contiguous in the destination, of any length.
//!
//! Swapping the last two dims of `f32 ...x6x3` makes cells of 72 bytes, which fill no tile and
//! repeat in no short pattern of lines. Three vectors cover one, the last moved back. Each is put
//! together as a permute's lines are, and taken through a whole block before the next.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::windows::{MAX_TERMS, Term, Windows};
use crate::Isa;
use crate::kernel::{Buffers, Kernel};
use crate::machine::{LANE, LINE};
use crate::pieces::{
    Block, Extent, Loop, PADDING, Piece, Walk, length, source_extremes, sources, stepped,
};
use crate::planner::{Built, Candidate, Family, Recipe, Stores, Target};
use crate::simd::{Shuffle, inlined, kernel, unrolled};

pub static FAMILY: Family = Family {
    name: "cells",
    candidates,
    build,
};

const LARGEST_CELL: usize = 8 * LINE;

/// What a block writes. It stays in the first-level cache with its source, for all the passes.
const BLOCK_BYTES: usize = 6 << 10;

/// The cells of a block along the walk's `x` and `y`, from its first in the source and destination.
type Code = unsafe fn(&Cells, *const u8, *mut u8, [usize; 2]);

#[derive(Debug)]
struct Cells {
    bytes: usize,
    source_bytes: usize,
    /// Along the walk's `x`, which is the inner loop, and its `y`.
    loops: [Loop; 2],
    /// As many for each line's worth of vectors.
    terms: Vec<Term>,
    code: Code,
}

/// A piece whose first loops make a cell.
struct Cell {
    /// From single bytes outwards.
    inner: Vec<Loop>,
    /// The offset of its lowest source byte, and the bytes from there to its highest.
    lowest: isize,
    source_bytes: usize,
    vector_bytes: usize,
}

impl Cell {
    /// The first that a few vectors cover well, else the largest. It holds all the padding.
    fn find(piece: &Piece, isa: Isa) -> Option<Self> {
        let vector_bytes = if isa == Isa::Neon { LANE } else { 2 * LANE };
        if isa == Isa::Portable || !piece.moves() || piece.width >= vector_bytes {
            return None;
        }
        let (mut bytes, mut found) = (piece.width, None);
        for (index, each) in piece.loops.iter().enumerate() {
            if each.dst != bytes as isize || bytes * each.count > LARGEST_CELL {
                break;
            }
            bytes *= each.count;
            if bytes >= vector_bytes && !piece.loops[index + 1..].iter().any(Loop::is_padded) {
                found = Some(index);
                if bytes.next_multiple_of(vector_bytes) * 3 <= bytes * 4 {
                    break;
                }
            }
        }
        let inner = [&[Loop::new(piece.width, 1, 1)], &piece.loops[..=found?]].concat();
        let [lowest, highest] = source_extremes(&inner);
        let source_bytes = (highest - lowest) as usize + 1;
        (source_bytes >= LANE).then_some(Self {
            inner,
            lowest,
            source_bytes,
            vector_bytes,
        })
    }

    /// Loads that stay inside the cell's source.
    fn windows(&self, most: usize) -> Windows {
        Windows {
            bytes: LANE,
            last: self.source_bytes - LANE,
            most: most.min(MAX_TERMS),
            serves: LANE,
        }
    }

    /// The source of each byte of each vector, filled up to whole lines.
    fn sources(&self) -> Vec<isize> {
        let mut all = sources(&self.inner);
        let (bytes, whole) = (all.len(), all.len() / self.vector_bytes * self.vector_bytes);
        if whole < bytes {
            all.extend_from_within(bytes - self.vector_bytes..);
            all.drain(whole..bytes);
        }
        all.resize(all.len().next_multiple_of(LINE), PADDING);
        all
    }

    /// The two nearest other loops, the longer first unless the other fills a block; and the rest.
    fn outer_loops(&self, piece: &Piece) -> ([Loop; 2], Vec<Loop>) {
        let mut outer = piece.loops[self.inner.len() - 1..].to_vec();
        outer.sort_by_key(Loop::distance);
        outer.resize(outer.len().max(2), Loop::ONCE);
        let mut nearest = [outer[0], outer[1]];
        if outer[0].count < outer[1].count.min(8) {
            nearest.reverse();
        }
        (nearest, outer.split_off(2))
    }
}

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    let candidate = || {
        let cell = Cell::find(piece, target.machine.isa)?;
        let (bytes, ([x, y], _)) = (length(&cell.inner), cell.outer_loops(piece));
        let passes = 1.0 + 2.0 / x.count as f32 + 8.0 / (x.count * y.count) as f32;
        let waste = bytes.next_multiple_of(cell.vector_bytes) as f32 / bytes as f32;
        // It neither streams nor prefetches.
        let factor = passes * waste * if target.in_memory { 1.5 } else { 1.0 };
        let factor = factor * super::conflict_penalty(&cell.inner);
        let most = (to_beat / factor - 1.35) as usize;
        let terms = (most > 0).then(|| cell.windows(most).needed(&cell.sources()))??;
        let recipe = Recipe::new(FAMILY.name, ("loads", terms), Stores::Cached);
        Some((recipe, (1.35 + terms as f32) * factor))
    };
    Vec::from_iter(candidate())
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let (isa, most) = (target.machine.isa, recipe.tile.1);
    let cell = Cell::find(piece, isa).filter(|_| recipe.stores == Stores::Cached && most > 0)?;
    let (sources, bytes) = (cell.sources(), length(&cell.inner));
    let terms = cell.windows(most).terms(&sources)?;
    let per_vector = terms.len() / (sources.len() / LINE);
    let ([x, y], outer) = cell.outer_loops(piece);
    let cells = BLOCK_BYTES / bytes;
    // The nearer loop is taken whole if it can be, whichever is the inner.
    let nearer = if y.distance() < x.distance() {
        y.count
    } else {
        1
    };
    let along = Extent::new(x.count, (cells / nearer).max(8), 1);
    let across = Extent::new(y.count, cells / along.longest(), 1);
    let ranked = [(along, x), (across, y)]
        .map(|(extent, each)| (extent, extent.longest() * each.distance()));
    let kernel = Arc::new(Cells {
        bytes,
        source_bytes: cell.source_bytes,
        loops: [x, y],
        terms,
        code: match isa {
            // A line-wide vector would seldom fit a cell.
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::Avx512 => code_for::<crate::simd::avx2::Avx2>(per_vector),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => code_for::<crate::simd::neon::Neon>(per_vector),
            _ => return None,
        },
    });
    let start = stepped(piece.start, [cell.lowest, 0, 0, 0], 1);
    Some((Walk::new(start, &outer, &ranked), kernel))
}

fn code_for<V: Shuffle>(terms: usize) -> Code {
    match terms {
        1 => permute_cells::<V, 1>,
        2 => permute_cells::<V, 2>,
        3 => permute_cells::<V, 3>,
        4 => permute_cells::<V, 4>,
        5 => permute_cells::<V, 5>,
        6 => permute_cells::<V, 6>,
        7 => permute_cells::<V, 7>,
        _ => permute_cells::<V, MAX_TERMS>,
    }
}

unsafe fn permute_cells<V: Shuffle, const TERMS: usize>(
    plan: &Cells,
    src: *const u8,
    dst: *mut u8,
    [inner, outer]: [usize; 2],
) {
    let (terms, [x, y]): (&[[Term; TERMS]], _) = (plan.terms.as_chunks().0, plan.loops);
    // SAFETY: the caller gives cells of the piece. Windows lie within a cell's source, and a cell
    // is a vector long at least.
    unsafe {
        kernel!(V, picks, {
            for vector in 0..plan.bytes.div_ceil(V::BYTES) {
                let (terms, part) = (&terms[vector / V::PER_LINE], vector % V::PER_LINE);
                let (mut picks, mut windows) = ([V::splat(0); TERMS], [[0; 2]; TERMS]);
                unrolled!(TERMS, |i| {
                    picks[i] = V::load(terms[i].picks.as_ptr().add(part * V::BYTES));
                    unrolled!(V::LANES <= 4, |lane| windows[i][lane] =
                        terms[i].windows[part * V::LANES + lane]);
                });
                let dst = dst.add((vector * V::BYTES).min(plan.bytes - V::BYTES));
                for row in 0..outer {
                    let (mut from, mut to) = y.step((src, dst), row);
                    for _ in 0..inner {
                        let mut built = V::splat(0);
                        unrolled!(TERMS, |i| {
                            built = built
                                .pick(inlined!(|lane: usize| from.add(windows[i][lane])), picks[i]);
                        });
                        built.store(to);
                        (from, to) = x.step((from, to), 1);
                    }
                }
            }
        });
    }
}

impl Kernel for Cells {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let [along_x, along_y] = self.loops;
        walk.for_each(blocks, |Block { at, x, y, .. }, _| {
            let at = |x: usize, y: usize| along_y.step(along_x.step(buffers.at(at), x), y);
            let ((from, to), last) = (at(x.start, y.start), at(x.end - 1, y.end - 1));
            debug_assert!(
                buffers.src_holds(last.0, self.source_bytes)
                    && buffers.dst_holds(last.1, self.bytes)
            );
            // SAFETY: the code was chosen for these terms and this CPU, and the cells are the block's.
            unsafe { (self.code)(self, from, to, [x.len(), y.len()]) }
        });
    }
}

impl fmt::Display for Cells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bytes, [x, y]) = (self.bytes, self.loops.map(|each| each.count));
        write!(f, "permute cells of {bytes} bytes, {x} by {y} times")
    }
}
