//! What a family builds and a thread runs.
//!
//! # Safety
//! A kernel's `unsafe fn`s all rely on what [`Kernel::run`] asks of its caller, and on what their
//! family's `build` checked of the piece.

#![allow(unsafe_code)]

use std::fmt::{Debug, Display};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::panic::RefUnwindSafe;

use crate::machine::LINE;
use crate::pieces::{DST, Offsets, Pages, Resolver, SRC, Walk};
use crate::simd::{Vector, copy_short, inlined, prefetch_near, unrolled};

/// What padding is loaded from.
pub static ZEROS: [u8; 4 << 10] = [0; _];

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

    /// Whether it looks entries up along its own loops. Others leave paged loops to the walk.
    fn resolves_pages(&self) -> bool {
        false
    }
}

/// The two buffers of one run, as all its threads see them.
#[derive(Clone, Copy)]
pub struct Buffers<'a> {
    pub src: *const u8,
    pub dst: *mut u8,
    pub src_bytes: usize,
    pub dst_bytes: usize,
    pub pages: Option<&'a Pages<'a>>,
}

// SAFETY: these are only addresses; following them takes an `unsafe` of its own.
unsafe impl Sync for Buffers<'_> {}

impl<'a> Buffers<'a> {
    /// The addresses at these offsets, which count bytes.
    #[inline(always)]
    pub fn at(&self, [src, dst, ..]: Offsets) -> (*const u8, *mut u8) {
        (self.address(SRC, src), self.address(DST, dst).cast_mut())
    }

    #[inline(always)]
    pub fn address(&self, side: usize, offset: isize) -> *const u8 {
        let buffer = if side == SRC { self.src } else { self.dst };
        buffer.wrapping_offset(self.resolver(side, false).resolve(offset))
    }

    /// Offsets that count elements, with their entries looked up.
    #[inline(always)]
    pub fn resolved(&self, [src, dst, scale, shift]: Offsets) -> Offsets {
        let real = |side, offset| self.resolver(side, true).resolve(offset);
        [real(SRC, src), real(DST, dst), scale, shift]
    }

    /// See [`Pages::resolver`].
    #[inline(always)]
    pub fn resolver(&self, side: usize, counts_elements: bool) -> Resolver<'a> {
        self.pages.map_or(Resolver::NONE, |pages| {
            pages.resolver(side, counts_elements)
        })
    }

    /// Fills `to` from this address on, and with zeros where that lies outside the source.
    ///
    /// # Safety
    /// Nobody may be writing the source.
    #[cold]
    pub unsafe fn read_inside(&self, from: *const u8, to: &mut [u8]) {
        let offset = from.addr().wrapping_sub(self.src.addr()) as isize;
        let inside = |offset: isize| offset.clamp(0, self.src_bytes as isize) as usize;
        let bytes = inside(offset)..inside(offset + to.len() as isize);
        to.fill(0);
        if !bytes.is_empty() {
            // SAFETY: these bytes lie in the source.
            let source =
                unsafe { std::slice::from_raw_parts(self.src.add(bytes.start), bytes.len()) };
            to[(bytes.start as isize - offset) as usize..][..bytes.len()].copy_from_slice(source);
        }
    }

    /// Whether the source holds `len` bytes at this address.
    pub fn src_holds(&self, at: *const u8, len: usize) -> bool {
        at >= self.src && at.addr() - self.src.addr() + len <= self.src_bytes
    }

    pub fn dst_holds(&self, at: *mut u8, len: usize) -> bool {
        at >= self.dst && at.addr() - self.dst.addr() + len <= self.dst_bytes
    }
}

/// A block on the stack, through which rows pass between two loops.
#[repr(align(64))]
pub struct Scratch([MaybeUninit<u8>; Self::BYTES]);

impl Scratch {
    pub const BYTES: usize = 48 << 10;

    #[inline(always)]
    pub fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; _])
    }

    /// Its first byte. Those that could be loaded before they are written must be `cleared`.
    #[inline(always)]
    pub fn start(&mut self, cleared: Range<usize>) -> *mut u8 {
        self.0[cleared].fill(MaybeUninit::new(0));
        self.0.as_mut_ptr().cast()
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

/// [`put`] for the first `count` vectors, side by side, with one branch for all of them.
#[inline(always)]
pub unsafe fn put_all<V: Vector>(vectors: [V; 4], count: usize, to: *mut u8, stream: bool) {
    let each = inlined!(|stream: bool| unrolled!(4, |i| if i < count {
        // SAFETY: the caller vouches for the addresses, and for their alignment when streaming.
        unsafe { put(vectors[i], to.add(i * V::BYTES), stream) }
    }));
    if stream { each(true) } else { each(false) }
}

/// Stores only these bytes, one at least, of a line that would be stored at `to`. Each of its
/// vectors gives `filled` bytes.
#[inline(always)]
pub unsafe fn put_part<V: Vector>(line: [V; 4], filled: usize, to: *mut u8, bytes: Range<usize>) {
    // SAFETY: the caller vouches for the bytes, which the vectors hold.
    unsafe {
        if V::PER_LINE == 1 {
            return line[0].store_part(to, bytes);
        }
        let mut joined = [V::splat(0); 4];
        let joined = joined.as_mut_ptr().cast::<u8>();
        unrolled!(V::PER_LINE <= 4, |part| line[part]
            .store(joined.add(part * filled)));
        copy_short(
            joined.add(bytes.start),
            to.wrapping_add(bytes.start),
            bytes.len(),
        );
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
