//! Moves one element at a time, asking the descriptors where it lies: the last resort, for layouts
//! that fall into thousands of pieces. It takes a whole job, so it is in no list of families.

use std::fmt;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use layoutbench_layouts::{Conversion, Descriptor, MAX_RANK, reference};

use crate::kernel::{Buffers, Kernel};
use crate::pieces::{Cast, DST, Extent, Pages, Piece, SRC, Walk, byte_offset};
use crate::planner::{Recipe, Schedule, Step, Stores, Target};
use crate::rows::set_nibble;

/// Without a source it is a zero-pad.
#[derive(Debug)]
pub struct Elements {
    src: Option<Descriptor>,
    dst: Descriptor,
    conversion: Conversion,
    cast: Option<Arc<Cast>>,
    /// The extents of the move, and of all that is written.
    dims: Vec<usize>,
    written: Vec<usize>,
    /// The shapes of the scale and the shift, and the extents of the blocks that share a value.
    terms: [Option<[Vec<usize>; 2]>; 2],
}

impl Elements {
    pub fn new(
        src: Option<&Descriptor>,
        dst: &Descriptor,
        conversion: &Conversion,
        cast: Option<Arc<Cast>>,
    ) -> Self {
        let (dims, mut written) = (
            conversion.dims(src.unwrap_or(dst)),
            dst.padded_dims().to_vec(),
        );
        if let Some(paging) = conversion.scatter() {
            written[paging.dim] = paging.count;
        }
        let term = |shape: &[usize]| [shape.to_vec(), conversion.block_extents(shape, &dims)];
        Self {
            terms: [conversion.scale(), conversion.shift()].map(|shape| shape.map(term)),
            src: src.cloned(),
            dst: dst.clone(),
            conversion: conversion.clone(),
            cast,
            dims,
            written,
        }
    }

    pub fn schedule(self, target: &Target) -> Schedule {
        let places = self.written.iter().product();
        let piece = Piece::whole(self.dst.dtype().bytes_for(places));
        // Neighbours that share bytes must not go to different threads.
        let block = if self.dst.dtype().bits() == 4 {
            places
        } else {
            4096
        };
        let places = Extent::new(places, block, 1);
        let walk = Walk::new(piece.start, &[], &[(places, 0)]);
        let recipe = Recipe::new("elements", ("scalar", 0), Stores::Cached);
        let step = Step::new(piece, (recipe, 1000.0), (walk, Arc::new(self)));
        Schedule::of_steps(vec![step], |_| &[], target)
    }

    /// The value of the scale (`which` is 0) or the shift that belongs to an element.
    fn term(&self, which: usize, index: &[usize]) -> Option<f64> {
        let [shape, blocks] = self.terms[which].as_ref()?;
        let dims = shape.iter().zip(blocks).zip(index);
        let offset = dims.fold(0, |outer, ((extent, block), i)| outer * extent + i / block);
        self.cast.as_ref()?.values[which].get(offset)
    }

    /// # Safety
    /// The buffers must hold the layouts, and nobody else may write the element's bytes.
    unsafe fn write(&self, buffers: Buffers, index: &mut [usize]) {
        let (to, dims) = (self.dst.dtype(), &self.dims);
        let written = offset(&self.dst, index, buffers, DST);
        for (dim, i) in index.iter_mut().enumerate() {
            *i = i.wrapping_sub(self.conversion.border(dim)[0]);
        }
        let dst = (buffers.dst).wrapping_offset(byte_offset(written as isize, to.bits()));
        debug_assert!(buffers.dst_holds(dst, to.size()));
        // SAFETY: the offsets are those of the descriptors.
        unsafe {
            if index.iter().zip(dims).any(|(i, extent)| i >= extent) {
                return match to.bits() {
                    4 => set_nibble(buffers.dst, written, 0),
                    _ => dst.write_bytes(0, to.size()),
                };
            }
            let Some(src) = &self.src else { return };
            let terms = [0, 1].map(|which| self.term(which, index));
            for (dim, i) in index.iter_mut().enumerate() {
                if self.conversion.flips().contains(dim) {
                    *i = dims[dim] - 1 - *i;
                }
            }
            let (from, read) = (src.dtype(), offset(src, index, buffers, SRC));
            let src = buffers.src.offset(byte_offset(read as isize, from.bits()));
            debug_assert!(buffers.src_holds(src, from.size()));
            let half = |offset: usize, bits| offset % 2 * usize::from(bits == 4);
            reference::convert_element(
                (
                    from,
                    slice::from_raw_parts(src, from.size()),
                    half(read, from.bits()),
                ),
                (
                    to,
                    slice::from_raw_parts_mut(dst, to.size()),
                    half(written, to.bits()),
                ),
                terms,
            );
        }
    }
}

/// Where an element lies on this side, in the entry that its table names.
fn offset(layout: &Descriptor, index: &[usize], buffers: Buffers, side: usize) -> usize {
    let along = |(dim, &i): (usize, &usize)| {
        let is_paged = |pages: &&Pages| pages.sides[side].as_ref().is_some_and(|it| it.dim == dim);
        let entry = (buffers.pages.filter(is_paged)).map_or(i, |pages| pages.tables[side][i]);
        layout.offset_along(dim, entry)
    };
    index.iter().enumerate().map(along).sum()
}

impl fmt::Display for Elements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("element by element")
    }
}

impl Kernel for Elements {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let (mut index, dims) = ([0; MAX_RANK], &self.written);
        let (index, places) = (&mut index[..dims.len()], dims.iter().product::<usize>());
        walk.for_each(blocks, |block, _| {
            for mut place in block.x.clone() {
                for (i, extent) in index.iter_mut().zip(dims).rev() {
                    (place, *i) = (place / extent, place % extent);
                }
                // SAFETY: each place is visited once.
                unsafe { self.write(buffers, index) };
            }
            let is_whole = self.conversion.scatter().is_none();
            if self.dst.dtype().bits() == 4 && is_whole && block.x.end == places && places % 2 == 1
            {
                // SAFETY: an odd number of 4-bit elements is followed by half a byte of padding.
                unsafe { set_nibble(buffers.dst, places, 0) };
            }
        });
    }
}
