//! Copies and fills contiguous runs.

use std::hint::black_box;
use std::ops::Range;

use super::{Buffers, ZEROS, put};
use crate::planner::{Block, Runs, Walk};
use crate::simd::{Vector, copy_short, inlined, kernel, unrolled};
use crate::tuning::{LINE, suits_libc};

pub unsafe fn copy_or_fill<V: Vector>(
    plan: &Runs,
    walk: &Walk,
    buffers: Buffers,
    blocks: Range<usize>,
) {
    // SAFETY: the contract; a fill reads no source.
    unsafe {
        let run_block = inlined!(move |block: Block, _| {
            let (start, len) = (block.y.start, block.y.len());
            let by_libc = !plan.stream && suits_libc(len);
            for run in block.x {
                let from = buffers
                    .src
                    .wrapping_add(block.src + run * plan.each.src + start);
                let to = buffers.dst.add(block.dst + run * plan.each.dst + start);
                match (plan.is_zeros, by_libc) {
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

/// One run, by ordinary stores.
#[inline(always)]
pub unsafe fn copy_cached<V: Vector>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the contract.
    unsafe {
        if suits_libc(len) {
            return to.copy_from_nonoverlapping(from, len);
        }
        kernel!(V, copy::<V>(from, to, len, false));
    }
}

/// Copies `len` bytes between valid ranges that lie apart.
#[inline(always)]
pub unsafe fn copy<V: Vector>(from: *const u8, to: *mut u8, len: usize, stream: bool) {
    // SAFETY: `write` asks only for offsets within `len`.
    unsafe { write::<V>(inlined!(|offset| from.add(offset)), to, len, stream) }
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
            unrolled!(V::PER_LINE, |part| {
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
