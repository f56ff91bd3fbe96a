//! Fills runs of the destination with one element each: a source whose stride is 0 along them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Isa;
use crate::kernel::{Buffers, Kernel, put};
use crate::machine::{LANE, LINE};
use crate::pieces::{Block, Extent, Loop, Piece, Walk};
use crate::planner::{Built, Candidate, Family, Recipe, Stores, Target};
use crate::simd::{Vector, inlined, kernel, unrolled, with_vector};

pub static FAMILY: Family = Family {
    name: "broadcast",
    candidates,
    build,
};

/// What a thread is handed at a time.
const BLOCK_BYTES: usize = 32 << 10;

/// The walk's `x` counts runs and its `y` elements within one.
#[derive(Debug)]
struct Broadcast {
    isa: Isa,
    width: usize,
    /// From one run to the next.
    each: Loop,
    stream: bool,
}

/// The bytes of a run.
fn run_bytes(piece: &Piece) -> Option<usize> {
    let along = piece.loops.first()?;
    let repeats =
        along.src == 0 && along.dst == piece.width as isize && LANE.is_multiple_of(piece.width);
    (repeats && piece.moves() && !piece.is_padded()).then_some(along.count * piece.width)
}

fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    let candidate = |bytes: usize| {
        let stores = Stores::streamed_if(target.streams_runs_of(bytes));
        let estimate = 0.8 + 4.0 * LINE as f32 / bytes as f32;
        (Recipe::new(FAMILY.name, ("vectors", 0), stores), estimate)
    };
    Vec::from_iter(run_bytes(piece).map(candidate))
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let bytes = run_bytes(piece).filter(|_| recipe.stores != Stores::Staged)?;
    let (&each, outer) = piece.loops[1..].split_first().unwrap_or((&Loop::ONCE, &[]));
    let runs = Extent::new(each.count, BLOCK_BYTES / bytes, 1);
    let elements = Extent::new(bytes / piece.width, BLOCK_BYTES / piece.width, 1);
    let walk = Walk::new(piece.start, outer, &[(runs, 0), (elements, 0)]);
    let kernel = Arc::new(Broadcast {
        isa: target.machine.isa,
        width: piece.width,
        each,
        stream: recipe.stores == Stores::Streamed,
    });
    Some((walk, kernel))
}

impl Kernel for Broadcast {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        // SAFETY: the instruction set is the one built for.
        unsafe { with_vector!(self.isa, broadcast(self, walk, buffers, blocks)) }
    }
}

unsafe fn broadcast<V: Vector>(
    plan: &Broadcast,
    walk: &Walk,
    buffers: Buffers,
    blocks: Range<usize>,
) {
    let Broadcast {
        width,
        each,
        stream,
        ..
    } = *plan;
    // SAFETY: the walk's blocks name runs of the piece, and elements within one.
    unsafe {
        let fill_block = inlined!(move |block: Block, _| {
            let (start, len) = (block.y.start * width, block.y.len() * width);
            for run in block.x {
                let (from, to) = each.step(buffers.at(block.at), run);
                let to = to.add(start);
                debug_assert!(buffers.src_holds(from, width) && buffers.dst_holds(to, len));
                let vector = match width {
                    1 => V::splat(u32::from(from.read()) * 0x0101_0101),
                    2 => V::splat(u32::from(from.cast::<u16>().read_unaligned()) * 0x0001_0001),
                    4 => V::splat(from.cast::<u32>().read_unaligned()),
                    8 => V::load([from.cast::<[u8; 8]>().read(); LINE / 8].as_ptr().cast()),
                    _ => V::load(
                        [from.cast::<[u8; LANE]>().read(); LINE / LANE]
                            .as_ptr()
                            .cast(),
                    ),
                };
                fill(vector, width, to, len, stream);
            }
        });
        kernel!(V, walk.for_each(blocks, fill_block));
    }
}

/// Writes `len` bytes from a vector that repeats every `width`, which divides `len`.
#[inline(always)]
unsafe fn fill<V: Vector>(vector: V, width: usize, to: *mut u8, len: usize, stream: bool) {
    // SAFETY: every store lies within `len` bytes, and only whole aligned lines are streamed.
    unsafe {
        let line = inlined!(|at: usize, stream: bool| {
            unrolled!(V::PER_LINE <= 4, |part| put(
                vector,
                to.add(at + part * V::BYTES),
                stream
            ));
        });
        if len < LINE {
            for at in (0..len).step_by(V::BYTES) {
                match len.checked_sub(V::BYTES) {
                    Some(last) => vector.store(to.add(at.min(last))),
                    None => vector.store_first(to, len),
                }
            }
            return;
        }
        // The lines between the ends are the cache's own, if those start with an element.
        let head = to.addr().wrapping_neg() % LINE;
        let is_aligned = head & (width - 1) == 0;
        let mut at = if is_aligned { head } else { 0 };
        // Both ends overlap streamed bytes, which nothing may touch before the fence.
        if at > 0 {
            line(0, false);
        }
        if !(len - at).is_multiple_of(LINE) {
            line(len - LINE, false);
        }
        while at + LINE <= len {
            line(at, stream && is_aligned);
            at += LINE;
        }
    }
}

impl fmt::Display for Broadcast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fill runs with one element of {} bytes each", self.width)
    }
}
