//! Other extents for a case, in steps that leave its other suspects as they are.

use super::{Case, Op, layouts, pitches, with_layouts};

/// A variant that grows by more than this may leave a cache that the case fits in.
const MOST_GROWTH: f64 = 1.5;

#[derive(Clone)]
pub(super) struct Extents<'a> {
    given: &'a Case,
    dims: Vec<usize>,
}

impl<'a> Extents<'a> {
    pub(super) fn of(given: &'a Case) -> Self {
        let dims = given.src.dims().to_vec();
        Self { given, dims }
    }

    pub(super) fn case(&self) -> Option<Case> {
        with_layouts(self.given, |layout| pitches::resized(layout, &self.dims))
    }

    /// Rounds up, or down where that would add over a third. It adds no conflict, and
    /// removes none from a dim that was whole.
    pub(super) fn whole_vectors(&self) -> Self {
        let rounded = self.map(|dim, extent| {
            let (step, up) = (self.step(dim), extent.next_multiple_of(self.step(dim)));
            match extent < step || 3 * up <= 4 * extent {
                true => up,
                false => up - step,
            }
        });
        let most = (self.given.working_set() as f64 * MOST_GROWTH) as u64;
        let rounded = rounded.halved_to(most, |dim| !self.is_vectorized(dim));
        rounded.with_conflicts_up_to(self.conflicts(), |dim| rounded.dims[dim] != self.dims[dim])
    }

    pub(super) fn without_conflicts(&self) -> Self {
        self.with_conflicts_up_to(0, |dim| self.dims[dim] > 1)
    }

    /// Outer dims go first, which leaves the rows as they are.
    pub(super) fn shrunk_to(&self, bytes: u64) -> Self {
        // Fewer channels would be another layer, with other weights.
        let may_shrink = |dim| dim != 1 || self.given.window.is_none();
        self.halved_to(bytes, |dim| may_shrink(dim) && !self.is_vectorized(dim))
            .halved_to(bytes, may_shrink)
    }

    /// A few elements along each vectorized dim, and one along the others.
    pub(super) fn fewest(&self) -> Self {
        self.map(|dim, extent| {
            let wanted = if self.is_vectorized(dim) { 3 } else { 1 };
            extent
                .min(self.least(dim).max(wanted))
                .next_multiple_of(self.group(dim))
        })
    }

    /// As [`Self::fewest`], for kernels that are slow on less than a vector or decline it.
    pub(super) fn one_vector(&self) -> Self {
        self.map(|dim, _| self.step(dim).max(self.least(dim)))
    }

    pub(super) fn batched(&self, factor: usize) -> Self {
        let first = (0..self.dims.len()).find(|&dim| !self.is_fixed(dim));
        self.map(|dim, extent| match Some(dim) == first {
            true => extent.saturating_mul(factor),
            false => extent,
        })
    }

    /// Adds one step at a time, wherever that removes the most conflicts for the least growth.
    fn with_conflicts_up_to(&self, allowed: u32, may_grow: impl Fn(usize) -> bool) -> Self {
        let most = (self.bytes() as f64 * MOST_GROWTH) as u64;
        let mut best = self.clone();
        while best.conflicts() > allowed {
            let grown = (0..self.dims.len()).filter(|&dim| may_grow(dim));
            let next = grown
                .map(|grown| best.map(|dim, n| n + if dim == grown { self.step(dim) } else { 0 }))
                .filter(|next| next.bytes() <= most)
                .min_by_key(|next| (next.conflicts(), next.bytes()));
            match next {
                Some(next) if next.conflicts() < best.conflicts() => best = next,
                _ => break,
            }
        }
        best
    }

    /// Halves the longest of the `chosen` dims, again and again.
    fn halved_to(&self, bytes: u64, chosen: impl Fn(usize) -> bool) -> Self {
        let mut smaller = self.clone();
        while smaller.bytes() > bytes {
            let half = |dim: usize| {
                let half = (smaller.dims[dim] / 2).max(self.least(dim));
                half.next_multiple_of(self.step(dim))
            };
            let shrinks = |&dim: &usize| !self.is_fixed(dim) && half(dim) < smaller.dims[dim];
            let dims = (0..self.dims.len())
                .filter(|&dim| chosen(dim))
                .filter(shrinks);
            let Some(longest) = dims.max_by_key(|&dim| smaller.dims[dim]) else {
                break;
            };
            smaller.dims[longest] = half(longest);
        }
        smaller
    }

    fn map(&self, extent: impl Fn(usize, usize) -> usize) -> Self {
        let new = |(dim, &old)| {
            if self.is_fixed(dim) {
                old
            } else {
                extent(dim, old)
            }
        };
        Self {
            given: self.given,
            dims: self.dims.iter().enumerate().map(new).collect(),
        }
    }

    fn bytes(&self) -> u64 {
        self.case().map_or(u64::MAX, |case| case.working_set())
    }

    fn conflicts(&self) -> u32 {
        self.case()
            .map_or(u32::MAX, |case| pitches::conflicts(&case))
    }

    /// The padding is all the work that a zero-pad has.
    fn is_fixed(&self, dim: usize) -> bool {
        let layout = &self.given.dst;
        self.given.op == Op::ZeroPad && layout.dims()[dim] != layout.padded_dims()[dim]
    }

    /// Whether some layout has consecutive elements along `dim`.
    fn is_vectorized(&self, dim: usize) -> bool {
        layouts(self.given).into_iter().any(|layout| {
            let innermost = layout.blocks().last().map(|block| block.dim);
            innermost.or_else(|| pitches::stepped_dims(layout).next()) == Some(dim)
        })
    }

    /// The extents without a tail are the multiples of this. A line is the widest vector there is.
    fn step(&self, dim: usize) -> usize {
        let of_layout = |layout: &layoutbench_layouts::Descriptor| match layout.blocks() {
            [] if pitches::stepped_dims(layout).next() == Some(dim) => pitches::per_line(layout),
            blocks => (blocks.iter().filter(|block| block.dim == dim))
                .map(|block| block.size)
                .product(),
        };
        let steps = layouts(self.given).into_iter().map(of_layout);
        steps.fold(self.group(dim), least_common_multiple)
    }

    /// How many consecutive indices share a conversion's scale and shift, unless all do.
    fn group(&self, dim: usize) -> usize {
        let (conversion, dims) = (&self.given.conversion, self.given.src.dims());
        let shapes = [
            conversion.scale_dims(dims.len()),
            conversion.shift_dims(dims.len()),
        ];
        let counts = shapes.into_iter().flatten().map(|shape| shape[dim]);
        let groups = counts
            .filter(|&count| count > 1)
            .map(|count| dims[dim] / count);
        groups.fold(1, least_common_multiple)
    }

    /// A window must fit.
    fn least(&self, dim: usize) -> usize {
        let window = self.given.window.filter(|_| dim >= 2);
        window.map_or(1, |window| window.kernel)
    }
}

fn least_common_multiple(a: usize, b: usize) -> usize {
    let (mut divisor, mut rest) = (a, b);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}
