//! What one writes first: nested loops in logical order, an element at a time, on one thread.

use std::sync::Arc;

use layoutbench_layouts::{Descriptor, Tables, reference};

use super::{Declined, Engine, Lengths, Planned, RunFailed, Setup, Terms};
use crate::cases::{Case, Op};

pub(super) const NAME: &str = "naive";

pub(super) struct Naive;

impl Engine for Naive {
    fn name(&self) -> &str {
        NAME
    }

    fn plan(&self, case: &Case, _setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        let terms = Terms::of(case);
        if case.op == Op::Convert || !case.conversion.is_plain() || case.src.dtype().bits() < 8 {
            return Ok(Box::new(Reference(case.clone(), terms)));
        }
        let target = if case.op == Op::Mean {
            &case.src
        } else {
            &case.dst
        };
        Ok(Box::new(Loops {
            src: Axis::all_of(&case.src),
            dst: Axis::all_of(target),
            lengths: Lengths::of(case),
            case: case.clone(),
            terms,
        }))
    }
}

/// For conversions, tables, borders and half bytes, the reference is that loop already.
struct Reference(Case, Arc<Terms>);

impl Planned for Reference {
    fn run(&mut self, tables: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        let Self(case, terms) = self;
        let done = match case.op {
            Op::ZeroPad => reference::zero_pad(&case.dst, dst),
            _ => reference::convert_paged(
                &case.src,
                src,
                &case.dst,
                dst,
                &case.conversion,
                [&terms.scale, &terms.shift],
                tables,
            ),
        };
        done.map_err(|error| RunFailed(error.to_string()))
    }
}

/// How the index along one dim adds to an element's offset.
struct Axis {
    stride: usize,
    /// The size and stride of each block of this dim, innermost first.
    blocks: Vec<(usize, usize)>,
}

impl Axis {
    fn all_of(descriptor: &Descriptor) -> Vec<Self> {
        let axis = |&stride| Self {
            stride,
            blocks: Vec::new(),
        };
        let mut axes: Vec<Self> = descriptor.strides().iter().map(axis).collect();
        let mut stride = 1;
        for block in descriptor.blocks().iter().rev() {
            axes[block.dim].blocks.push((block.size, stride));
            stride *= block.size;
        }
        axes
    }

    fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for &(size, stride) in &self.blocks {
            offset += index % size * stride;
            index /= size;
        }
        offset + index * self.stride
    }
}

/// Where the loops stand.
#[derive(Clone, Copy, Default)]
struct Position {
    src: usize,
    dst: usize,
    channel: usize,
    is_padding: bool,
}

struct Loops {
    case: Case,
    lengths: Lengths,
    src: Vec<Axis>,
    dst: Vec<Axis>,
    terms: Arc<Terms>,
}

impl Loops {
    /// Visits every index below `extents`, which may reach into the padding.
    fn each(&self, extents: &[usize], dim: usize, at: Position, visit: &mut impl FnMut(Position)) {
        let elements = self.case.src.dims()[dim];
        let (src, dst) = (&self.src[dim], &self.dst[dim]);
        // As people write it, the innermost loop over plain layouts only adds two strides.
        if dim + 1 == extents.len() && src.blocks.is_empty() && dst.blocks.is_empty() {
            let (src, dst) = (src.stride, dst.stride);
            return (0..extents[dim]).for_each(|index| {
                visit(Position {
                    src: at.src + index * src,
                    dst: at.dst + index * dst,
                    channel: if dim == 1 { index } else { at.channel },
                    is_padding: at.is_padding,
                });
            });
        }
        for index in 0..extents[dim] {
            let next = Position {
                src: at.src + src.offset(index),
                dst: at.dst + dst.offset(index),
                channel: if dim == 1 { index } else { at.channel },
                is_padding: at.is_padding || index >= elements,
            };
            if dim + 1 == extents.len() {
                visit(next);
            } else {
                self.each(extents, dim + 1, next, visit);
            }
        }
    }

    /// Zeroes the padding, and sets each element to `value` if that gives one.
    fn write<const N: usize>(&self, dst: &mut [u8], value: impl Fn(Position) -> Option<[u8; N]>) {
        let (dst, _) = dst.as_chunks_mut::<N>();
        self.each(
            self.case.dst.padded_dims(),
            0,
            Position::default(),
            &mut |at| {
                if let Some(value) = if at.is_padding {
                    Some([0; N])
                } else {
                    value(at)
                } {
                    dst[at.dst] = value;
                }
            },
        );
    }

    fn run_on<const N: usize>(&self, src: &[u8], dst: &mut [u8]) {
        let (elements, _) = src.as_chunks::<N>();
        let float = |at: Position| f32::from_ne_bytes(src.as_chunks().0[at.src]);
        match self.case.op {
            Op::Copy | Op::Reorder | Op::Convert => self.write(dst, |at| Some(elements[at.src])),
            Op::Conv | Op::Depthwise | Op::Pool => unreachable!("it has no windows"),
            Op::ZeroPad => self.write::<N>(dst, |_| None),
            Op::Bias => self.write(dst, |at| {
                Some(
                    (float(at) * self.terms.scale[at.channel] + self.terms.shift[at.channel])
                        .to_ne_bytes(),
                )
            }),
            Op::Mean => {
                let dims = self.case.src.dims();
                let mut sums = vec![0.0; dims[1]];
                self.each(dims, 0, Position::default(), &mut |at| {
                    sums[at.channel] += f64::from(float(at));
                });
                let count = (self.case.src.element_count() / dims[1]) as f64;
                for (mean, sum) in dst.as_chunks_mut().0.iter_mut().zip(sums) {
                    *mean = ((sum / count) as f32).to_ne_bytes();
                }
            }
        }
    }
}

impl Planned for Loops {
    fn run(&mut self, _: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        self.lengths.check(src, dst)?;
        match self.case.src.dtype().size() {
            1 => self.run_on::<1>(src, dst),
            2 => self.run_on::<2>(src, dst),
            4 => self.run_on::<4>(src, dst),
            8 => self.run_on::<8>(src, dst),
            _ => self.run_on::<16>(src, dst),
        }
        Ok(())
    }
}
