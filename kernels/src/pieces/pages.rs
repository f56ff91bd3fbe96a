//! Gathers and scatters as ordinary loops.
//!
//! A plan does not know where the entries of a paged buffer lie. It pretends that the one at place
//! `n` of the table lies `n + 1` strides in, by a stride far longer than the buffer. Any offset then
//! tells its place in the table, and each call turns it into a real one.

use layoutbench_layouts::{Descriptor, Paging};

use super::byte_offset;
use crate::machine::WAY_BYTES;

/// One paged side of a job.
#[derive(Clone, Debug)]
pub struct Paged {
    layout: Descriptor,
    pub dim: usize,
    /// The stride is about two to this power.
    power: u32,
    /// In elements. It is only as aligned as every entry is, since kernels rely on that.
    pub stride: isize,
    /// The real stride, unless the dim is blocked.
    real_stride: Option<usize>,
}

impl Paged {
    /// `None` if the offsets would overflow.
    pub fn new(layout: &Descriptor, Paging { dim, count, .. }: Paging) -> Option<Self> {
        let is_blocked = layout.blocks().iter().any(|block| block.dim == dim);
        let real_stride = (!is_blocked).then_some(layout.strides()[dim]);
        let inner = (layout.blocks().iter().rev()).take_while(|block| block.dim != dim);
        let least = real_stride.unwrap_or_else(|| inner.map(|block| block.size).product());
        let alignment = 1_usize << (least | (2 * WAY_BYTES)).trailing_zeros();
        let elements = layout.byte_size().checked_mul(8)? / layout.dtype().bits();
        let reach = alignment
            .checked_mul(count.checked_add(2)?)?
            .checked_add(elements)?;
        let power = reach.checked_mul(8)?.checked_next_power_of_two()?;
        // Room for the widest element, and for the planner's sums.
        isize::try_from(power.checked_mul(count + 2)?.checked_mul(64)?).ok()?;
        Some(Self {
            layout: layout.clone(),
            dim,
            power: power.ilog2(),
            stride: (power + alignment) as isize,
            real_stride,
        })
    }
}

/// The paged sides of one call, the source's first, and their tables. Those have been checked.
pub struct Pages<'a> {
    pub sides: &'a [Option<Paged>; 2],
    pub tables: [&'a [usize]; 2],
}

impl Pages<'_> {
    /// The real offset. Both count bytes of elements that have these `bits`, so 8 counts elements.
    #[inline(always)]
    pub fn resolve(&self, side: usize, offset: isize, bits: usize) -> isize {
        let Some(paged) = &self.sides[side] else {
            return offset;
        };
        let strides = ((offset >> (paged.power + bits.trailing_zeros() - 4)) + 1) >> 1;
        // Only prefetches, and the sources of zeros, look past the table.
        let entry = self.tables[side].get((strides - 1) as usize);
        let real = match (entry.copied().unwrap_or(0), paged.real_stride) {
            (entry, Some(stride)) => entry * stride,
            (entry, None) => paged.layout.offset_along(paged.dim, entry),
        };
        let pretended = strides.wrapping_mul(paged.stride);
        offset.wrapping_add(byte_offset((real as isize).wrapping_sub(pretended), bits))
    }

    /// The same for an offset in bytes.
    #[inline(always)]
    pub fn in_bytes(&self, side: usize, offset: isize) -> isize {
        let bits = |paged: &Paged| paged.layout.dtype().bits();
        self.resolve(side, offset, self.sides[side].as_ref().map_or(8, bits))
    }
}
