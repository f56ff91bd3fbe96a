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

    #[cold]
    fn offset_of(&self, entry: usize, bits: usize) -> isize {
        byte_offset(self.layout.offset_along(self.dim, entry) as isize, bits)
    }
}

/// The paged sides of one call, the source's first, and their tables. Those have been checked.
pub struct Pages<'a> {
    pub sides: &'a [Option<Paged>; 2],
    pub tables: [&'a [usize]; 2],
}

impl Pages<'_> {
    /// For offsets that count elements, or else bytes.
    #[inline(always)]
    pub fn resolver(&self, side: usize, counts_elements: bool) -> Resolver<'_> {
        let Some(paged) = &self.sides[side] else {
            return Resolver::NONE;
        };
        let bits = if counts_elements {
            8
        } else {
            paged.layout.dtype().bits()
        };
        Resolver {
            table: self.tables[side],
            half_power: paged.power + bits.trailing_zeros() - 4,
            stride: byte_offset(paged.stride, bits),
            real_stride: byte_offset(paged.real_stride.unwrap_or(0) as isize, bits),
            blocked: paged.real_stride.is_none().then_some((paged, bits)),
        }
    }
}

/// Turns the offsets of one side into real ones.
#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    table: &'a [usize],
    /// Half the stride is about two to this power.
    half_power: u32,
    stride: isize,
    real_stride: isize,
    /// In place of the real stride: the side, and the bits of what is counted.
    blocked: Option<(&'a Paged, usize)>,
}

impl Resolver<'_> {
    /// For a side that is not paged.
    pub const NONE: Self = Self {
        table: &[],
        half_power: 0,
        stride: 0,
        real_stride: 0,
        blocked: None,
    };

    #[inline(always)]
    pub fn resolve(&self, offset: isize) -> isize {
        if self.stride == 0 {
            return offset;
        }
        let strides = ((offset >> self.half_power) + 1) >> 1;
        // Only prefetches, and the sources of zeros, look past the table.
        let entry = self
            .table
            .get((strides - 1) as usize)
            .map_or(0, |&entry| entry);
        let real = match self.blocked {
            None => entry as isize * self.real_stride,
            Some((paged, bits)) => paged.offset_of(entry, bits),
        };
        offset
            .wrapping_sub(strides.wrapping_mul(self.stride))
            .wrapping_add(real)
    }
}
