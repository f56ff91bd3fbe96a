//! Copies and fills stretches that are contiguous on both sides.

use std::fmt;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use crate::Isa;
use crate::kernel::{Buffers, Kernel, ZEROS, put};
use crate::machine::{LANE, LINE};
use crate::pieces::{Block, Extent, Loop, Piece, Walk, stepped};
use crate::planner::{Built, Candidate, Family, Recipe, Stores, Target};
use crate::simd::{Vector, copy_lane, copy_short, inlined, kernel, opaque, unrolled, with_vector};

pub static FAMILY: Family = Family {
    name: "runs",
    candidates,
    build,
};

/// Short runs are handed to threads in blocks of this size.
const BLOCK_BYTES: usize = 32 << 10;

/// Runs are cut to this length. libc drops `rep movsb` for longer ones on AMD CPUs, which costs
/// `copy f32 8x64x56x56 abcd` up to a fifth.
const LONGEST_RUN: usize = 256 << 10;

/// The walk's `x` counts runs and its `y` bytes within one.
#[derive(Debug)]
struct Runs {
    isa: Isa,
    width: usize,
    /// From one run to the next.
    each: Loop,
    is_zeros: bool,
    by_libc: bool,
    stream: bool,
}

fn applies(piece: &Piece) -> bool {
    piece.is_zeros || piece.moves() && !piece.is_padded()
}

fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    let stream = target.streams_runs_of(piece.width);
    let by_libc = !stream && cut_length(piece, target) >= target.machine.libc_from_bytes;
    let estimate = 1.0 + 8.0 * LINE as f32 / piece.width as f32;
    let candidate = |(tile, stores, suits)| {
        let penalty = if suits { 1.0 } else { 1.1 };
        (
            Recipe::new(FAMILY.name, (tile, 0), stores),
            estimate * penalty,
        )
    };
    let vectors = ("vectors", Stores::streamed_if(stream), !by_libc);
    let tiles = [vectors, ("libc", Stores::Cached, by_libc)].into_iter();
    tiles.filter(|_| applies(piece)).map(candidate).collect()
}

/// A lone run is cut evenly among the threads.
fn cut_length(piece: &Piece, target: &Target) -> usize {
    let sharers = [1, target.threads][usize::from(piece.loops.is_empty())];
    let cuts = piece.width.div_ceil(LONGEST_RUN).next_multiple_of(sharers);
    piece.width.div_ceil(cuts)
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let (by_libc, stream) = match (recipe.tile, recipe.stores) {
        _ if !applies(piece) => return None,
        (("libc", 0), Stores::Cached) => (true, false),
        (("vectors", 0), Stores::Cached) => (false, false),
        (("vectors", 0), Stores::Streamed) => (false, true),
        _ => return None,
    };
    let (&each, outer) = piece.loops.split_first().unwrap_or((&Loop::ONCE, &[]));
    let runs = Extent::new(each.count, BLOCK_BYTES / piece.width.max(LINE), 1);
    let length = cut_length(piece, target).next_multiple_of(LINE);
    let bytes = Extent::new(piece.width, length, LINE);
    let kernel = Arc::new(Runs {
        isa: target.machine.isa,
        width: piece.width,
        each,
        is_zeros: piece.is_zeros,
        by_libc,
        stream,
    });
    Some((
        Walk::new(piece.start, outer, &[(runs, 1), (bytes, 0)]),
        kernel,
    ))
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_zeros { "fill" } else { "copy" };
        write!(f, "{verb} {} bytes", self.width)?;
        if self.each.count > 1 {
            write!(f, ", {} times", self.each.count)?;
        }
        Ok(())
    }
}

impl Kernel for Runs {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        // SAFETY: the instruction set is the one built for.
        unsafe { with_vector!(self.isa, copy_or_fill(self, walk, buffers, blocks)) }
    }

    unsafe fn run_whole(&self, walk: &Walk, buffers: Buffers) {
        let ((from, to), len) = (buffers.at(walk.start()), self.width);
        // SAFETY: a lone run is `width` bytes from the walk's start, in both buffers.
        unsafe {
            if self.each.count > 1 || self.is_zeros {
                return self.run(walk, buffers, 0..1);
            }
            debug_assert!(buffers.src_holds(from, len) && buffers.dst_holds(to, len));
            if self.by_libc {
                return to.copy_from_nonoverlapping(from, len);
            }
            with_vector!(self.isa, copy_cached(from, to, len))
        }
    }

    fn resolves_pages(&self) -> bool {
        true
    }
}

unsafe fn copy_or_fill<V: Vector>(
    plan: &Runs,
    walk: &Walk,
    buffers: Buffers,
    blocks: Range<usize>,
) {
    // SAFETY: the walk's blocks name runs of the piece, and bytes within one. A fill reads no source.
    unsafe {
        let run_block = inlined!(move |block: Block, _| {
            let (start, len) = (block.y.start, block.y.len());
            for run in block.x {
                let (from, to) = buffers.at(stepped(block.at, plan.each.by(), run));
                let (from, to) = (from.wrapping_add(start), to.add(start));
                debug_assert!(buffers.dst_holds(to, len));
                debug_assert!(plan.is_zeros || buffers.src_holds(from, len));
                match (plan.is_zeros, plan.by_libc) {
                    (true, true) => to.write_bytes(0, len),
                    (true, false) => write::<V>(|_| ZEROS.as_ptr(), to, len, plan.stream),
                    (false, true) => to.copy_from_nonoverlapping(from, len),
                    (false, false) => copy::<V>(from, to, len, plan.stream),
                }
            }
        });
        kernel!(V, walk.for_each(blocks, run_block));
    }
}

#[inline(always)]
unsafe fn copy_cached<V: Vector>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller has the instruction set, and `len` bytes at each address.
    unsafe { kernel!(V, copy::<V>(from, to, len, false)) }
}

/// Copies `len` bytes between valid ranges that lie apart.
#[inline(always)]
pub unsafe fn copy<V: Vector>(from: *const u8, to: *mut u8, len: usize, stream: bool) {
    // SAFETY: `write` asks only for offsets within `len`.
    unsafe { write::<V>(inlined!(|offset| from.add(offset)), to, len, stream) }
}

/// The same where `to` and `len` are multiples of a lane, so that no store need span two lines. To
/// `stream`, the bytes that share its first and last line should be streamed just before and after.
#[inline(always)]
pub unsafe fn copy_by_lanes<V: Vector>(from: *const u8, to: *mut u8, len: usize, stream: bool) {
    let mut at = len.min(to.addr().wrapping_neg() % LINE);
    // SAFETY: every access lies within `len` bytes, and is aligned in the destination.
    unsafe {
        let lanes = inlined!(|first: usize, end: usize| {
            unrolled!(3, |lane| if first + lane * LANE < end {
                let at = first + lane * LANE;
                copy_lane::<V>(from.add(at), to.add(at), stream);
            });
        });
        lanes(0, at);
        while at + LINE <= len {
            unrolled!(V::PER_LINE <= 4, |part| {
                let at = at + part * V::BYTES;
                put(V::load(opaque(from.add(at))), to.add(at), stream);
            });
            at += LINE;
        }
        lanes(at, len);
    }
}

/// Writes `len` bytes: whole destination lines by vector, the ends by ordinary stores.
/// `source` says where up to a line of bytes from an offset comes from.
#[inline(always)]
unsafe fn write<V: Vector>(
    source: impl Fn(usize) -> *const u8,
    to: *mut u8,
    len: usize,
    stream: bool,
) {
    // SAFETY: every access lies within `len` bytes, and lines are streamed only after the head
    // has brought `to` to the start of one.
    unsafe {
        if len <= LINE {
            return copy_short(source(0), to, len);
        }
        let line = inlined!(|at: usize| {
            unrolled!(V::PER_LINE <= 4, |part| {
                let vector = V::load(source(at).add(part * V::BYTES));
                put(vector, to.add(at + part * V::BYTES), stream);
            });
            // Keeps the compiler from turning the loops into calls of libc.
            black_box(());
        });
        let mut at = to.addr().wrapping_neg() % LINE;
        if at > 0 {
            copy_short(source(0), to, at);
        }
        while at + 4 * LINE <= len {
            unrolled!(4, |i| line(at + i * LINE));
            at += 4 * LINE;
        }
        while at + LINE <= len {
            line(at);
            at += LINE;
        }
        if at < len {
            copy_short(source(at), to.add(at), len - at);
        }
    }
}
