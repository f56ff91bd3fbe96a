//! Moves one element at a time, asking the descriptors where it lies: the last resort, for layouts
//! that fall into thousands of pieces. It takes a whole job, so it is in no list of families.

use std::fmt;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use layoutbench_layouts::{Conversion, Descriptor, MAX_RANK, reference};

use crate::kernel::{Buffers, Kernel};
use crate::pieces::{Cast, Extent, Piece, Walk, byte_offset};
use crate::planner::{Recipe, Schedule, Step, Stores, Target};
use crate::rows::set_nibble;

/// Without a source it is a zero-pad.
#[derive(Debug)]
pub struct Elements {
    pub src: Option<Descriptor>,
    pub dst: Descriptor,
    pub conversion: Conversion,
    pub cast: Option<Arc<Cast>>,
}

impl Elements {
    pub fn schedule(self, target: &Target) -> Schedule {
        let piece = Piece::whole(self.dst.padded_bytes());
        let places = self.dst.padded_dims().iter().product();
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
        let shape = [self.conversion.scale(), self.conversion.shift()][which]?;
        let dims = shape.iter().zip(self.dst.dims()).zip(index);
        let offset = dims.fold(0, |outer, ((extent, dim), i)| {
            outer * extent + i / (dim / extent)
        });
        self.cast.as_ref()?.values[which].get(offset)
    }

    /// # Safety
    /// The buffers must hold the layouts, and nobody else may write the element's bytes.
    unsafe fn write(&self, buffers: Buffers, index: &mut [usize]) {
        let (to, dims) = (self.dst.dtype(), self.dst.dims());
        let written = self.dst.offset(index);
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
            let (from, read) = (src.dtype(), src.offset(index));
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

impl fmt::Display for Elements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("element by element")
    }
}

impl Kernel for Elements {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let (mut index, dims) = ([0; MAX_RANK], self.dst.padded_dims());
        let (index, places) = (&mut index[..dims.len()], dims.iter().product::<usize>());
        walk.for_each(blocks, |block, _| {
            for mut place in block.x.clone() {
                for (i, extent) in index.iter_mut().zip(dims).rev() {
                    (place, *i) = (place / extent, place % extent);
                }
                // SAFETY: each place is visited once.
                unsafe { self.write(buffers, index) };
            }
            if self.dst.dtype().bits() == 4 && block.x.end == places && places % 2 == 1 {
                // SAFETY: an odd number of 4-bit elements is followed by half a byte of padding.
                unsafe { set_nibble(buffers.dst, places, 0) };
            }
        });
    }
}
