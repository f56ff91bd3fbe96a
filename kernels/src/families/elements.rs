//! Moves one element at a time, asking the descriptors where it lies: the last resort, for layouts
//! that fall into thousands of pieces. It takes a whole job, so it is in no list of families.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use layoutbench_layouts::{Descriptor, MAX_RANK};

use crate::kernel::{Buffers, Kernel};
use crate::pieces::{Extent, Piece, Walk};
use crate::planner::{Recipe, Schedule, Step, Stores, Target};

/// Without a source it is a zero-pad.
#[derive(Debug)]
struct Elements {
    src: Option<Descriptor>,
    dst: Descriptor,
}

pub fn schedule(src: Option<&Descriptor>, dst: &Descriptor, target: &Target) -> Schedule {
    let piece = Piece::whole(dst.padded_bytes());
    let places = Extent::new(dst.padded_dims().iter().product(), 4096, 1);
    let walk = Walk::new(&piece, &[], &[(places, 0)]);
    let recipe = Recipe::new("elements", ("scalar", 0), Stores::Cached);
    let (src, dst) = (src.cloned(), dst.clone());
    let step = Step::new(
        piece,
        (recipe, 1000.0),
        (walk, Arc::new(Elements { src, dst })),
    );
    Schedule::of_steps(vec![step], &[], target)
}

impl fmt::Display for Elements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("element by element")
    }
}

impl Kernel for Elements {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let size = self.dst.dtype().size();
        let mut index = [0; MAX_RANK];
        let index = &mut index[..self.dst.rank()];
        walk.for_each(blocks, |block, _| {
            for mut place in block.x {
                for (i, extent) in index.iter_mut().zip(self.dst.padded_dims()).rev() {
                    (place, *i) = (place / extent, place % extent);
                }
                let is_padding = index
                    .iter()
                    .zip(self.dst.dims())
                    .any(|(i, extent)| i >= extent);
                // SAFETY: the offsets are those of the descriptors, which the buffers hold.
                unsafe {
                    let to = buffers.dst.add(self.dst.offset(index) * size);
                    debug_assert!(buffers.dst_holds(to, size));
                    if is_padding {
                        to.write_bytes(0, size);
                    } else if let Some(src) = &self.src {
                        let from = buffers.src.add(src.offset(index) * size);
                        debug_assert!(buffers.src_holds(from, size));
                        to.copy_from_nonoverlapping(from, size);
                    }
                }
            }
        });
    }
}
