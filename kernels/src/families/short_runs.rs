//! Copies or zeroes runs of up to a few lines by a fixed number of moves each, in two tight loops.
//!
//! A run of 40 bytes is a move of 32 and one of 8. Where the moves add up to more than the run,
//! the last overlaps the one before it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::kernel::{Buffers, Kernel, ZEROS, prepare_store};
use crate::machine::{LANE, LINE, WAY_BYTES, WAYS};
use crate::pieces::{Block, Extent, Loop, Piece, Walk, rows_in_one_set, step_by_lines};
use crate::planner::{Blocking, Built, Candidate, Family, Order, Recipe, Stores, Target};
use crate::simd::{Vector, kernel, opaque, unrolled, with_vector};

pub static FAMILY: Family = Family {
    name: "short-runs",
    candidates,
    build,
};

/// Longer runs gain by aligned stores, and are left to the other families.
const LONGEST: usize = 4 * LINE - 1;

/// The widest move. On AVX-512 too, since a wider one would nearly always span two lines.
const MOVE: usize = 32;

/// The runs of a block along the walk's `x` and `y`, from its first in the source and destination.
type Code = unsafe fn(&ShortRuns, *const u8, *mut u8, [usize; 2]);

#[derive(Debug)]
struct ShortRuns {
    width: usize,
    /// Along the walk's `x`, which is the inner loop, and its `y`.
    loops: [Loop; 2],
    is_zeros: bool,
    /// For a destination that starts on a multiple of [`MOVE`] bytes, and for one that starts half of that further.
    codes: [Code; 2],
}

fn applies(piece: &Piece) -> bool {
    (piece.is_zeros || piece.moves() && !piece.is_padded())
        && !piece.loops.is_empty()
        && piece.width <= LONGEST
}

/// The loop that is nearest in the destination, the nearest other, and the rest.
fn split(piece: &Piece) -> ([Loop; 2], Vec<Loop>) {
    let mut outer = piece.loops.clone();
    let first = outer.remove(0);
    let nearest = (0..outer.len()).min_by_key(|&index| outer[index].distance());
    (
        [
            first,
            nearest.map_or(Loop::ONCE, |index| outer.remove(index)),
        ],
        outer,
    )
}

fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    if !applies(piece) {
        return Vec::new();
    }
    let ([first, second], _) = split(piece);
    // The destination is written in order, unless that makes the inner loop too short to pay.
    let swaps = first.count < 4 && second.count > first.count;
    // Source rows must stay cached until the rest of their lines is read:
    // `reorder f32 1x256x56x56 aBcd8b acdb`.
    let rereads_lines = piece.moves() && !swaps && second.src.unsigned_abs() < LINE;
    let conflicts =
        first.src % (WAY_BYTES as isize / 2) == 0 && rows_in_one_set(first.count, first.src) > WAYS;
    let bytes = match rereads_lines && conflicts {
        true => [4096, WAYS * piece.width, 8 << 10],
        false => [1024, 1024, 16 << 10],
    };
    let recipe = Recipe {
        block: Some(Blocking {
            bytes,
            order: Order::Destination,
        }),
        order: Some([Order::Destination, Order::Source][usize::from(swaps)]),
        ..Recipe::new(FAMILY.name, ("moves", 0), Stores::Cached)
    };
    let inner = if swaps { second.count } else { first.count } as f32;
    let moves = match piece.width {
        width @ ..=MOVE if width.is_power_of_two() => 1.0,
        width if width.is_multiple_of(MOVE) && !target.in_memory => {
            1.0 + 0.05 * (width / MOVE) as f32
        }
        width => 1.45 + 0.05 * width.div_ceil(MOVE).saturating_sub(2) as f32,
    };
    // Each pass then writes only a part of every line: `reorder f32 1x64x32x32 aBcd8b aBcd16b`.
    let moves = if swaps && piece.width < LINE {
        1.25 * moves
    } else {
        moves
    };
    let per_run = moves + 1.5 / inner + 20.0 / (first.count * second.count) as f32;
    // It neither streams nor prefetches, but nothing streams runs that are shorter than a line
    // and lie apart.
    let could_stream = match target.is_mostly_cached() {
        true => piece.width.is_multiple_of(LINE) && step_by_lines(&piece.loops),
        false => piece.width >= LINE || first.dst == piece.width as isize,
    };
    let penalty = if target.in_memory && could_stream {
        3.0
    } else if target.machine.has_near_cache && !target.in_memory && piece.width < 2 * LINE {
        // Such a core takes more narrow moves at once: `reorder bf16 1x16x14x14 aBcd32b aBcd8b`.
        0.65
    } else {
        1.0
    };
    vec![(recipe, penalty * per_run * LINE as f32 / piece.width as f32)]
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let blocking = recipe
        .block
        .filter(|_| applies(piece) && recipe.stores == Stores::Cached)?;
    let ([first, second], outer) = split(piece);
    let [source_row, destination_row, all] = blocking.bytes.map(|bytes| bytes / piece.width);
    // Only where the second loop is the source's row must the first be cut short for its sake.
    let longest = if second.src.abs() < first.src.abs() {
        destination_row.max(all / second.count)
    } else {
        all
    };
    let along = Extent::new(first.count, longest, 1);
    let across = Extent::new(
        second.count,
        source_row.min(all).max(all / along.longest()),
        1,
    );
    let rank = |extent: Extent, each: Loop| extent.longest() * each.distance();
    let mut ranked = [(along, rank(along, first)), (across, rank(across, second))];
    if blocking.order == Order::Destination {
        ranked[1].1 = ranked[1].1.max(ranked[0].1 + 1);
    }
    let mut loops = [first, second];
    if recipe.order? == Order::Source {
        loops.reverse();
        ranked.reverse();
    }
    let kernel = Arc::new(ShortRuns {
        width: piece.width,
        loops: loops.map(|each| Loop {
            src: if piece.is_zeros { 0 } else { each.src },
            ..each
        }),
        is_zeros: piece.is_zeros,
        codes: with_vector!(target.machine.isa, codes_for(piece)),
    });
    Some((Walk::new(piece.start, &outer, &ranked), kernel))
}

fn codes_for<V: Vector>(piece: &Piece) -> [Code; 2] {
    let code = code_for::<V>(piece.width);
    let keeps_alignment = piece.loops.iter().all(|each| each.dst % MOVE as isize == 0);
    // A move of a lane comes first, so that none spans two lines.
    let by_lanes = match piece.width {
        _ if !keeps_alignment => code,
        32 => copy_runs::<V, 16, 1, 16, 0>,
        64 => copy_runs::<V, MOVE, 1, LANE, LANE>,
        96 => copy_runs::<V, MOVE, 2, LANE, LANE>,
        128 => copy_runs::<V, MOVE, 3, LANE, LANE>,
        160 => copy_runs::<V, MOVE, 4, LANE, LANE>,
        192 => copy_runs::<V, MOVE, 5, LANE, LANE>,
        _ => code,
    };
    [code, by_lanes]
}

fn code_for<V: Vector>(width: usize) -> Code {
    match width {
        1 => copy_runs::<V, 1, 0, 1, 0>,
        2 => copy_runs::<V, 2, 0, 2, 0>,
        3 => copy_runs::<V, 2, 1, 2, 0>,
        4 => copy_runs::<V, 4, 0, 4, 0>,
        5..8 => copy_runs::<V, 4, 1, 4, 0>,
        8 => copy_runs::<V, 8, 0, 8, 0>,
        9..=12 => copy_runs::<V, 8, 1, 4, 0>,
        13..16 => copy_runs::<V, 8, 1, 8, 0>,
        16 => copy_runs::<V, 16, 0, 16, 0>,
        17..=24 => copy_runs::<V, 16, 1, 8, 0>,
        25..32 => copy_runs::<V, 16, 1, 16, 0>,
        32 => copy_runs::<V, MOVE, 0, MOVE, 0>,
        33..=40 => copy_runs::<V, MOVE, 1, 8, 0>,
        41..=48 => copy_runs::<V, MOVE, 1, 16, 0>,
        49..=64 => copy_runs::<V, MOVE, 1, MOVE, 0>,
        65..=80 => copy_runs::<V, MOVE, 2, 16, 0>,
        81..=96 => copy_runs::<V, MOVE, 2, MOVE, 0>,
        97..=128 => copy_runs::<V, MOVE, 3, MOVE, 0>,
        129..=160 => copy_runs::<V, MOVE, 4, MOVE, 0>,
        161..=192 => copy_runs::<V, MOVE, 5, MOVE, 0>,
        193..=224 => copy_runs::<V, MOVE, 6, MOVE, 0>,
        _ => copy_runs::<V, MOVE, 7, MOVE, 0>,
    }
}

/// Each run is a move of `FIRST` bytes, `COUNT` moves of `SIZE` bytes, and one of `LAST` that ends with it.
unsafe fn copy_runs<
    V: Vector,
    const SIZE: usize,
    const COUNT: usize,
    const LAST: usize,
    const FIRST: usize,
>(
    plan: &ShortRuns,
    src: *const u8,
    dst: *mut u8,
    [inner, outer]: [usize; 2],
) {
    let (last, [x, y]) = (plan.width - LAST, plan.loops);
    let is_aligned = dst.addr().is_multiple_of(MOVE);
    debug_assert!((last..=plan.width).contains(&(FIRST + COUNT * SIZE)));
    // SAFETY: the caller gives runs of the piece, and the moves stay within `width`.
    unsafe {
        kernel!(V, {
            for row in 0..outer {
                let (mut from, mut to) = y.step((src, dst), row);
                for _ in 0..inner {
                    if FIRST > 0 || matches!(LAST + COUNT * SIZE, MOVE | LINE) && is_aligned {
                        prepare_store(to, last + LAST);
                    }
                    to.copy_from_nonoverlapping(from, FIRST);
                    // One at a time, or the compiler joins them into moves of its own choice.
                    unrolled!(COUNT, |i| {
                        let at = FIRST + i * SIZE;
                        to.add(at)
                            .copy_from_nonoverlapping(opaque(from).add(at), SIZE);
                    });
                    to.add(last).copy_from_nonoverlapping(from.add(last), LAST);
                    (from, to) = x.step((from, to), 1);
                }
            }
        });
    }
}

impl Kernel for ShortRuns {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let [along_x, along_y] = self.loops;
        walk.for_each(blocks, |Block { at, x, y, .. }, _| {
            let at = |x: usize, y: usize| along_y.step(along_x.step(buffers.at(at), x), y);
            let ((from, to), last) = (at(x.start, y.start), at(x.end - 1, y.end - 1));
            debug_assert!(self.is_zeros || buffers.src_holds(last.0, self.width));
            debug_assert!(buffers.dst_holds(last.1, self.width));
            let from = if self.is_zeros { ZEROS.as_ptr() } else { from };
            // SAFETY: the code was chosen for this width and CPU, and the runs are the block's.
            unsafe { (self.codes[to.addr() / LANE % 2])(self, from, to, [x.len(), y.len()]) }
        });
    }
}

impl fmt::Display for ShortRuns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (width, [x, y]) = (self.width, self.loops.map(|each| each.count));
        let verb = if self.is_zeros { "fill" } else { "copy" };
        write!(f, "{verb} {width} bytes, {x} by {y} times")
    }
}
