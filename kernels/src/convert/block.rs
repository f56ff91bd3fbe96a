//! The part of a region that passes through the stages at a time.

use layoutbench_layouts::DType;

use super::region::{DST, Loop, Offsets, Region, SRC, stepped};
use crate::machine::LINE;
use crate::planner::{Blocking, Order};

/// A number for each shape of block. At most two loops are cut, and the last block along each may
/// differ from the others: bit 0 of the index says so for one, and bit 1 for the other.
pub type PerShape<T> = [T; 4];

/// A loop of the region, as far as it lies within a block.
#[derive(Clone, Copy, Debug)]
pub struct Inner {
    /// Which of the region's it is.
    pub index: usize,
    /// With the padding, and without.
    pub counts: PerShape<usize>,
    pub valid: PerShape<usize>,
    pub by: Offsets,
    /// The region has more of it, so nothing continues it in memory.
    pub is_cut: bool,
}

impl Inner {
    pub fn counts(&self, with_padding: bool) -> PerShape<usize> {
        if with_padding {
            self.counts
        } else {
            self.valid
        }
    }

    pub fn most(&self, with_padding: bool) -> usize {
        self.counts(with_padding).into_iter().fold(1, usize::max)
    }
}

/// A loop from block to block.
#[derive(Clone, Copy, Debug)]
pub struct Outer {
    /// Which of the region's it is, and the steps of that in a block.
    pub index: usize,
    pub steps: usize,
    pub count: usize,
    /// What its last block adds to the shape's index.
    pub last_shape: usize,
}

#[derive(Clone, Debug)]
pub struct Block {
    /// In the destination's order.
    pub inner: Vec<Inner>,
    /// The fastest first.
    pub outer: Vec<Outer>,
}

impl Block {
    /// Doubles the rows of whichever side is further from the length that `blocking` asks for, until
    /// it is full of elements of `size` bytes.
    pub fn new(region: &Region, blocking: Blocking, size: usize) -> Self {
        let loops = &region.loops;
        let orders = [SRC, DST].map(|side| in_order(loops.iter().map(|each| each.by[side])));
        let is_whole = |index: usize| loops[index].is_padded() || region.squares == Some(index);
        let mut steps =
            Vec::from_iter((0..loops.len()).map(|i| if is_whole(i) { loops[i].count } else { 1 }));
        if let Some(first) = steps.first_mut().filter(|_| region.job.to.bits() == 4) {
            // Blocks may go to different threads, so none may end within a byte.
            *first = 2.max(*first);
        }
        let bytes = |elements: usize| elements * size;
        loop {
            let elements: usize = steps.iter().product();
            let growth = |side: usize| {
                let at = orders[side]
                    .iter()
                    .position(|&i| steps[i] < loops[i].count)?;
                let row: usize = orders[side][..=at].iter().map(|&i| steps[i]).product();
                let index = orders[side][at];
                let (now, all) = (steps[index], loops[index].count);
                let fits =
                    |next: &usize| bytes(elements / now * next) <= blocking.bytes[2].max(LINE);
                let mut next = [all, 2 * now]
                    .into_iter()
                    .filter(|&next| next <= all.min(3 * now));
                let share =
                    (row * region.job.dtype(side).bits() / 8) as f32 / blocking.bytes[side] as f32;
                // A tile of a transpose takes a line each way.
                Some(((bytes(row) >= LINE, share), index, next.find(fits)?))
            };
            let shorter = [DST, SRC]
                .into_iter()
                .filter_map(growth)
                .reduce(|a, b| if b.0 < a.0 { b } else { a });
            let Some((_, index, next)) = shorter else {
                return Self::of_steps(loops, &steps, blocking.order);
            };
            steps[index] = next;
        }
    }

    fn of_steps(loops: &[Loop], steps: &[usize], order: Order) -> Self {
        let (mut inner, mut outer) = (Vec::with_capacity(loops.len()), Vec::new());
        let mut next_shape = 1;
        for (index, (each, &steps)) in loops.iter().zip(steps).enumerate() {
            // A short remainder joins the block before it.
            let count = (each.count - steps / 4).div_ceil(steps);
            let last = each.count - (count - 1) * steps;
            let steps = if count == 1 { last } else { steps };
            let last_shape = if last == steps { 0 } else { next_shape };
            next_shape += last_shape;
            if steps > 1 {
                let counts =
                    [0, 1, 2, 3].map(|shape| if shape & last_shape == 0 { steps } else { last });
                let valid = counts.map(|count| count.min(each.valid));
                inner.push(Inner {
                    index,
                    counts,
                    valid,
                    by: each.by,
                    is_cut: count > 1,
                });
            }
            if count > 1 {
                outer.push(Outer {
                    index,
                    steps,
                    count,
                    last_shape,
                });
            }
        }
        assert!(next_shape <= 4, "each side cuts one loop at most");
        let side = if order == Order::Source { SRC } else { DST };
        outer.sort_by_key(|each| loops[each.index].by[side].unsigned_abs() * each.steps);
        Self { inner, outer }
    }

    /// The number of blocks in the region.
    pub fn count(&self) -> usize {
        self.outer.iter().map(|each| each.count).product()
    }

    /// The number of shapes that they have.
    pub fn shapes(&self) -> usize {
        1 + self.outer.iter().map(|each| each.last_shape).sum::<usize>()
    }

    /// The inner loops as one side's buffer has them, innermost first.
    pub fn order(&self, side: usize) -> Vec<usize> {
        in_order(self.inner.iter().map(|each| each.by[side]))
    }

    /// The bytes that follow each other in one side's buffer.
    pub fn row_bytes(&self, side: usize, dtype: DType) -> usize {
        let mut len = 1;
        for each in self.order(side).into_iter().map(|i| &self.inner[i]) {
            if each.by[side].unsigned_abs() == len {
                len *= each.counts(side == DST)[0];
            }
        }
        dtype.bytes_for(len)
    }

    /// Where the `nth` block starts, and its shape.
    #[inline]
    pub fn locate(&self, region: &Region, mut nth: usize) -> (Offsets, usize) {
        let (mut at, mut shape) = (region.start, 0);
        for each in &self.outer {
            let turn = nth % each.count;
            nth /= each.count;
            at = stepped(at, region.loops[each.index].by, turn * each.steps);
            shape += if turn + 1 == each.count {
                each.last_shape
            } else {
                0
            };
        }
        (at, shape)
    }
}

/// Indices by rising distance. Loops that stay in place come last.
fn in_order(strides: impl Iterator<Item = isize>) -> Vec<usize> {
    let mut order = Vec::from_iter(
        strides
            .map(|stride| stride.unsigned_abs().wrapping_sub(1))
            .zip(0..),
    );
    order.sort_unstable();
    order.into_iter().map(|(_, index)| index).collect()
}
