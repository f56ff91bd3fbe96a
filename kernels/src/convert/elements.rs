//! Converts one element at a time: the last resort, for layouts that fall into thousands of regions,
//! and for a flip of a dim that both layouts pad.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use layoutbench_layouts::{Conversion, Descriptor, Flips};

use super::region::{DST, Job, SRC, digits};
use super::rows::{RowKernel, Rows};
use crate::Isa;
use crate::kernel::{Buffers, Kernel};
use crate::pieces::{Digits, Extent, Piece, Walk};
use crate::planner::{Recipe, Schedule, Step, Stores, Target};

#[derive(Debug)]
struct Elements {
    job: Job,
    dst: Descriptor,
    digits: Vec<[Digits; 4]>,
    flips: Flips,
    /// `None` for a zero-pad.
    convert: Option<RowKernel>,
    clear: RowKernel,
}

pub fn schedule(
    job: Job,
    src: Option<&Descriptor>,
    dst: &Descriptor,
    conversion: &Conversion,
    target: &Target,
) -> Schedule {
    let piece = Piece::whole(dst.padded_bytes());
    let places: usize = dst.padded_dims().iter().product();
    let places = match job.to.bits() {
        // One block, for neighbours share bytes; and the half byte that may follow the last.
        4 => Extent::new(places.next_multiple_of(2), places + 1, 1),
        _ => Extent::new(places, 4096, 1),
    };
    let arithmetic = job.arithmetic([false; 2]);
    let kernel = Elements {
        digits: Vec::from_iter(
            (0..dst.rank()).map(|dim| digits(src.unwrap_or(dst), dst, conversion, dim)),
        ),
        flips: conversion.flips(),
        convert: src.map(|_| RowKernel::convert(job.from, job.to, arithmetic, Isa::Portable)),
        clear: RowKernel::clear(job.to),
        dst: dst.clone(),
        job,
    };
    let walk = Walk::new(&piece, &[], &[(places, 0)]);
    let recipe = Recipe::new("elements", ("scalar", 0), Stores::Cached);
    let step = Step::new(piece, (recipe, 1000.0), (walk, Arc::new(kernel)));
    Schedule::of_steps(vec![step], &[], target)
}

impl Elements {
    /// Where the `nth` place in logical order lies, and whether it is padding.
    fn locate(&self, nth: usize) -> ([usize; 4], bool) {
        let (mut at, mut is_padding, mut rest) = ([0_usize; 4], false, nth);
        for (dim, digits) in self.digits.iter().enumerate().rev() {
            let (extent, padded) = (self.dst.dims()[dim], self.dst.padded_dims()[dim]);
            let mut indices = [rest % padded; 4];
            rest /= padded;
            is_padding |= indices[DST] >= extent;
            if self.flips.contains(dim) {
                indices[SRC] = (extent - 1).saturating_sub(indices[SRC]);
            }
            for ((at, digits), index) in at.iter_mut().zip(digits).zip(indices) {
                *at = at.wrapping_add(digits.offset(index));
            }
        }
        if rest > 0 {
            ([nth; 4], true)
        } else {
            (at, is_padding)
        }
    }
}

impl Kernel for Elements {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        walk.for_each(blocks, |block, _| {
            for (at, is_padding) in block.x.map(|nth| self.locate(nth)) {
                let element = Rows {
                    src: buffers.src,
                    dst: buffers.dst,
                    terms: self.job.terms.each_ref().map(|values| values.as_ptr()),
                    start: at.map(|offset| offset as isize),
                    pitch: [0; 4],
                    count: 1,
                    len: 1,
                    stream: false,
                };
                let kernel = if is_padding {
                    Some(&self.clear)
                } else {
                    self.convert.as_ref()
                };
                if let Some(kernel) = kernel {
                    // SAFETY: the offsets are those of the descriptors, which the buffers hold.
                    unsafe { kernel.run(&element) }
                }
            }
        });
    }
}

impl fmt::Display for Elements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("convert element by element")
    }
}
