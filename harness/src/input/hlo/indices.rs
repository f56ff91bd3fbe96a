//! Follows the indices of an array through transposes, reshapes, slices, reverses, pads and
//! concatenations.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};
use layoutbench_layouts::logical::ArrayShape;

use super::chain::Step;

pub(super) const MISMATCH: &str = "its shapes do not agree with each other";
const NO_SINGLE_MOVE: &str =
    "it cuts or reshapes what it has padded or joined, which no single reorder does";

/// A part of a source dim: `extent` of its indices, `step` apart.
#[derive(Clone, Copy)]
pub(super) struct Factor {
    pub(super) dim: usize,
    pub(super) extent: usize,
    pub(super) step: usize,
    pub(super) is_flipped: bool,
    /// The indices of padding before and after it.
    pub(super) border: [usize; 2],
}

/// A dim of the latest result.
#[derive(Clone)]
pub(super) struct Dim {
    /// Outermost first.
    pub(super) factors: Vec<Factor>,
    /// How far apart the source's elements lie along it; above 1 after interior padding.
    spacing: usize,
}

pub(super) struct Indices {
    pub(super) dims: Vec<Dim>,
    /// Whether the result holds other elements too, after a pad or a concatenation.
    is_part_of_result: bool,
    /// Whether they are more than the factors' borders. The source then fills a view of the result.
    pub(super) is_view: bool,
}

impl Indices {
    pub(super) fn of(extents: &[usize]) -> Self {
        let whole = |(dim, &extent)| Dim::new(vec![Factor::whole(dim, extent)]);
        Self {
            dims: extents.iter().enumerate().map(whole).collect(),
            is_part_of_result: false,
            is_view: false,
        }
    }

    pub(super) fn apply(&mut self, operand: &ArrayShape, step: &Step) -> Result<()> {
        let (rank, extents) = (self.dims.len(), step.result.dims());
        let major_first =
            |shape: &ArrayShape| Vec::from_iter(shape.minor_to_major().iter().rev().copied());
        let logical = |rank: usize| Vec::from_iter(0..rank);
        match step.opcode {
            "reshape" => self.regroup(&logical(rank), extents, &logical(extents.len()))?,
            "bitcast" => self.regroup(&major_first(operand), extents, &major_first(step.result))?,
            _ if extents.len() != rank => bail!(MISMATCH),
            "transpose" => {
                let order = step.dimensions;
                ensure!(
                    order.len() == rank && (0..rank).all(|dim| order.contains(&dim)),
                    "its `dimensions` are not a permutation of its operand's"
                );
                self.dims = order.iter().map(|&dim| self.dims[dim].clone()).collect();
            }
            "reverse" => {
                for &dim in step.dimensions {
                    let factors = &mut self.dims.get_mut(dim).context(MISMATCH)?.factors;
                    for factor in factors {
                        factor.is_flipped ^= true;
                        factor.border.reverse();
                    }
                }
            }
            "slice" => self.slice(operand.dims(), extents, step.bounds)?,
            "pad" => self.pad(step.bounds)?,
            "concatenate" if operand.dims() != extents => {
                (self.is_part_of_result, self.is_view) = (true, true)
            }
            _ => ensure!(operand.dims() == extents, MISMATCH),
        }
        let fits = |(dim, &extent): (&Dim, _)| match self.is_view {
            true => dim.extent().saturating_sub(1).saturating_mul(dim.spacing) < extent,
            false => {
                (dim.factors.iter().map(Factor::padded)).fold(1, usize::saturating_mul) == extent
            }
        };
        ensure!(self.dims.iter().zip(extents).all(fits), MISMATCH);
        Ok(())
    }

    /// The factors in the source's logical order, each with its stride in a result whose dims
    /// have `strides`.
    pub(super) fn placed(&self, strides: &[usize]) -> Vec<(Factor, usize)> {
        let mut placed = Vec::new();
        for (dim, stride) in self.dims.iter().zip(strides) {
            let mut stride = stride.saturating_mul(dim.spacing);
            for &factor in dim.factors.iter().rev() {
                placed.push((factor, stride));
                stride = stride.saturating_mul(factor.extent);
            }
        }
        placed.sort_by_key(|(factor, _)| (factor.dim, Reverse(factor.step)));
        placed
    }

    /// `bounds` is `{[START:LIMIT:STEP], ...}`, with steps only if one is not 1.
    fn slice(&mut self, before: &[usize], after: &[usize], bounds: &str) -> Result<()> {
        let ranges: Vec<_> = bounds.split(',').map(numbers).collect();
        ensure!(
            ranges.len() == self.dims.len(),
            "its `slice` does not bound every dim"
        );
        for (dim, range) in ranges
            .iter()
            .enumerate()
            .filter(|&(dim, _)| before[dim] != after[dim])
        {
            ensure!(!self.is_part_of_result, NO_SINGLE_MOVE);
            let step = usize::try_from(range.get(2).copied().unwrap_or(1))?;
            self.dims[dim].cut(after[dim], step)?;
        }
        Ok(())
    }

    /// `bounds` is `LOW_HIGH_INTERIORx...`, with interiors only if one is not 0. Negative edges crop.
    fn pad(&mut self, bounds: &str) -> Result<()> {
        let paddings: Vec<_> = bounds.split('x').map(numbers).collect();
        ensure!(
            paddings.len() == self.dims.len(),
            "its `padding` does not name every dim"
        );
        let was_part = self.is_part_of_result;
        for (dim, padding) in self.dims.iter_mut().zip(paddings) {
            let spacing = usize::try_from(padding.get(2).copied().unwrap_or(0))? + 1;
            let edges = padding.iter().take(2).filter(|&&edge| edge < 0);
            let cropped = edges
                .map(|edge| edge.unsigned_abs().div_ceil(spacing))
                .fold(0, usize::saturating_add);
            if cropped > 0 {
                ensure!(!was_part, NO_SINGLE_MOVE);
                dim.cut(dim.extent().saturating_sub(cropped), 1)?;
            }
            dim.spacing = dim.spacing.saturating_mul(spacing);
            self.is_part_of_result |= padding.iter().any(|&amount| amount > 0);
            let border =
                [0, 1].map(|side| padding.get(side).map_or(0, |&edge| edge.max(0) as usize));
            self.is_view |= spacing > 1 || !dim.add_border(border);
        }
        Ok(())
    }

    /// Takes the factors of the dims in the order `from`, and deals them to dims of `extents` in
    /// the order `to`.
    fn regroup(&mut self, from: &[usize], extents: &[usize], to: &[usize]) -> Result<()> {
        ensure!(!self.is_part_of_result, NO_SINGLE_MOVE);
        let factors = from
            .iter()
            .flat_map(|&dim| self.dims[dim].factors.iter().copied());
        let mut factors: Vec<_> = factors.filter(|factor| factor.extent != 1).rev().collect();
        ensure!(
            factors.iter().all(|factor| factor.extent > 0),
            "an empty array"
        );
        self.dims = vec![Dim::new(Vec::new()); extents.len()];
        for &dim in to {
            let mut wanted = extents[dim];
            while wanted > 1 {
                let mut factor = factors.pop().context(MISMATCH)?;
                if !wanted.is_multiple_of(factor.extent) {
                    ensure!(
                        factor.extent.is_multiple_of(wanted),
                        "it reshapes across its transposed dims, which no single reorder does"
                    );
                    let extent = factor.extent / wanted;
                    factors.push(Factor { extent, ..factor });
                    factor = Factor {
                        step: factor.step.saturating_mul(extent),
                        extent: wanted,
                        ..factor
                    };
                }
                wanted /= factor.extent;
                self.dims[dim].factors.push(factor);
            }
        }
        ensure!(factors.is_empty(), MISMATCH);
        Ok(())
    }
}

impl Factor {
    fn whole(dim: usize, extent: usize) -> Self {
        Self {
            dim,
            extent,
            step: 1,
            is_flipped: false,
            border: [0; 2],
        }
    }

    /// Its extent with its border.
    pub(super) fn padded(&self) -> usize {
        (self.border.into_iter()).fold(self.extent, usize::saturating_add)
    }
}

impl Dim {
    fn new(factors: Vec<Factor>) -> Self {
        Self {
            factors,
            spacing: 1,
        }
    }

    fn extent(&self) -> usize {
        self.factors.iter().map(|factor| factor.extent).product()
    }

    /// Gives the border to the outermost factor. False if it is no whole number of that one's indices.
    fn add_border(&mut self, border: [usize; 2]) -> bool {
        if self.factors.is_empty() && border != [0; 2] {
            self.factors.push(Factor::whole(0, 1));
        }
        let Some((outer, inner)) = self.factors.split_first_mut() else {
            return true;
        };
        let unit = inner.iter().map(|it| it.extent).product::<usize>().max(1);
        outer.border = [0, 1].map(|side| outer.border[side].saturating_add(border[side] / unit));
        border.iter().all(|width| width % unit == 0)
    }

    /// Keeps `extent` of its indices, `step` apart.
    fn cut(&mut self, extent: usize, step: usize) -> Result<()> {
        ensure!(extent > 0, "an empty array");
        ensure!(
            step > 0 && (extent - 1).saturating_mul(step) < self.extent(),
            MISMATCH
        );
        let [factor] = &mut self.factors[..] else {
            bail!("it slices a dim that it has merged from several, which no single reorder does");
        };
        factor.extent = extent;
        factor.step = factor.step.saturating_mul(step);
        Ok(())
    }
}

fn numbers(text: &str) -> Vec<isize> {
    let parts = text.split(|c: char| !c.is_ascii_digit() && c != '-');
    parts.filter_map(|part| part.parse().ok()).collect()
}
