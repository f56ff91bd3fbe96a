//! What a family builds and a thread runs.
//!
//! # Safety
//! A kernel's `unsafe fn`s all rely on what [`Kernel::run`] asks of its caller, and on what their
//! family's `build` checked of the piece.

#![allow(unsafe_code)]

use std::fmt::{Debug, Display};
use std::ops::Range;
use std::panic::RefUnwindSafe;

use crate::machine::{LANE, LINE};
use crate::pieces::{Offsets, Walk};
use crate::simd::{Vector, copy_lane, prefetch_near, unrolled};

/// What padding is loaded from.
pub static ZEROS: [u8; LINE] = [0; LINE];

/// The loops that write one piece. Its blocks write disjoint bytes, so threads need no locks.
pub trait Kernel: Debug + Display + Send + Sync + RefUnwindSafe {
    /// Writes these blocks. The caller fences if the recipe streams.
    ///
    /// # Safety
    /// `walk` must be the one built with the kernel, for an instruction set that the CPU has. The
    /// buffers must hold the layouts that the piece was cut from, and no other thread may run the
    /// same blocks.
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>);

    /// Writes a walk's only block by ordinary stores, where setting up the walk would cost as much
    /// as the work. Safety is as for [`run`](Self::run).
    unsafe fn run_whole(&self, walk: &Walk, buffers: Buffers) {
        // SAFETY: the conditions are the same, and the walk has a block 0.
        unsafe { self.run(walk, buffers, 0..1) }
    }
}

/// The two buffers of one run, as all its threads see them.
#[derive(Clone, Copy)]
pub struct Buffers {
    pub src: *const u8,
    pub dst: *mut u8,
    pub src_bytes: usize,
    pub dst_bytes: usize,
}

// SAFETY: these are only addresses; following them takes an `unsafe` of its own.
unsafe impl Sync for Buffers {}

impl Buffers {
    /// The addresses at these offsets, which count bytes.
    #[inline(always)]
    pub fn at(&self, [src, dst, ..]: Offsets) -> (*const u8, *mut u8) {
        (self.src.wrapping_offset(src), self.dst.wrapping_offset(dst))
    }

    /// Whether the source holds `len` bytes at this address; for `debug_assert!`.
    pub fn src_holds(&self, at: *const u8, len: usize) -> bool {
        at >= self.src && at.addr() - self.src.addr() + len <= self.src_bytes
    }

    pub fn dst_holds(&self, at: *mut u8, len: usize) -> bool {
        at >= self.dst && at.addr() - self.dst.addr() + len <= self.dst_bytes
    }
}

/// Stores, or streams to an aligned address.
#[inline(always)]
pub unsafe fn put<V: Vector>(vector: V, to: *mut u8, stream: bool) {
    debug_assert!(!stream || to.addr().is_multiple_of(V::BYTES));
    // SAFETY: the caller vouches for the address, and for its alignment when streaming.
    unsafe {
        if stream {
            vector.stream(to)
        } else {
            vector.store(to)
        }
    }
}

/// Asks for the last line that a store of `len` bytes is about to write; the store before it has
/// brought the first. Stores wait for their lines one by one, but this starts at once, which saves
/// a tenth of the time of `reorder f32 8x13x14x14 aBcd16b abcd`.
#[inline(always)]
pub fn prepare_store(to: *mut u8, len: usize) {
    prefetch_near(to.wrapping_add(len - 1));
}

/// Asks for the lines that a streamed row shares with its neighbours. They take ordinary stores,
/// which would hold up all that follow while they wait for memory.
#[inline(always)]
pub fn prepare_ends(row: *mut u8, len: usize) {
    for end in [row, row.wrapping_add(len)] {
        if !end.addr().is_multiple_of(LINE) {
            prefetch_near(end);
        }
    }
}

/// Writes whole lanes of a vector that would be stored at `to`. To `stream`, that must align them.
#[inline(always)]
pub unsafe fn put_lanes<V: Vector>(vector: V, to: *mut u8, bytes: Range<usize>, stream: bool) {
    let from = (&raw const vector).cast::<u8>();
    unrolled!(V::LANES <= 4, |lane| if bytes.contains(&(lane * LANE)) {
        // SAFETY: the caller vouches for the lane.
        unsafe { copy_lane::<V>(from.add(lane * LANE), to.add(lane * LANE), stream) }
    });
}
