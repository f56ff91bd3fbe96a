//! A traced operator's tensors, and the cases that move one into another.

use anyhow::{Context, Result, ensure};
use layoutbench_layouts::{Conversion, DType, MAX_RANK};

use crate::cases::{Axis, Case, dense_strides, descriptors, merge_axes};
use crate::input::tally::Move;

pub(super) const MISMATCH: &str = "its shapes are missing from the trace, or do not agree";
pub(super) const INDICES: &str = "consecutive indices";
pub(super) const PADDING: &str = "filling the padding";

#[derive(Clone, PartialEq)]
pub(super) struct Tensor {
    pub(super) dtype: DType,
    pub(super) dims: Vec<usize>,
    pub(super) strides: Vec<usize>,
}

/// One loop of a move that splits dims: its extent, and on each side a dim and the step along it.
pub(super) type Factor = (usize, [(usize, usize); 2]);

impl Tensor {
    pub(super) fn row_major(dtype: DType, dims: Vec<usize>) -> Self {
        let strides = dense_strides(&dims, (0..dims.len()).rev());
        Self {
            dtype,
            dims,
            strides,
        }
    }

    pub(super) fn rank(&self) -> usize {
        self.dims.len()
    }

    pub(super) fn is_row_major(&self) -> bool {
        self.lies_as(&self.contiguous())
    }

    pub(super) fn is_channels_last(&self) -> bool {
        let &[_, channels, .., last] = &self.strides[..] else {
            return false;
        };
        matches!(self.rank(), 4 | 5) && channels < last && self.dims[1] > 1 && channels > 0
    }

    /// A new tensor of `dims`, channels last if this one is, as PyTorch makes its results.
    pub(super) fn like(&self, dims: Vec<usize>) -> Self {
        let mut result = Self::row_major(self.dtype, dims);
        if self.is_channels_last() && result.rank() == self.rank() {
            let order = [1].into_iter().chain((2..self.rank()).rev()).chain([0]);
            result.strides = dense_strides(&result.dims, order);
        }
        result
    }

    /// A new tensor of the same dims, which lie in this order.
    pub(super) fn in_order(&self, innermost_first: impl Iterator<Item = usize>) -> Self {
        let mut result = self.clone();
        result.strides = dense_strides(&self.dims, innermost_first);
        result
    }

    /// A new row-major tensor of the same dims.
    pub(super) fn contiguous(&self) -> Self {
        self.in_order((0..self.rank()).rev())
    }

    /// The part of it that has these dims.
    pub(super) fn part(&self, dims: &[usize]) -> Result<Self> {
        ensure!(dims.len() == self.rank(), MISMATCH);
        let dims = dims.to_vec();
        Ok(Self {
            dims,
            ..self.clone()
        })
    }

    pub(super) fn broadcast(&self, dims: &[usize]) -> Result<Self> {
        let mut own = self.dims.iter().zip(&self.strides).rev();
        let mut strides = Vec::new();
        for &extent in dims.iter().rev() {
            let (&own, &stride) = own.next().unwrap_or((&1, &0));
            ensure!(own == extent || own == 1, MISMATCH);
            strides.insert(0, if own == extent { stride } else { 0 });
        }
        let dims = dims.to_vec();
        Ok(Self {
            dims,
            strides,
            ..*self
        })
    }

    /// The stride of a dim of 1 means nothing.
    fn lies_as(&self, other: &Self) -> bool {
        (0..self.rank()).all(|dim| self.dims[dim] == 1 || self.strides[dim] == other.strides[dim])
    }
}

pub(super) fn copy(src: &Tensor, dst: &Tensor) -> Result<Move> {
    convert(src, dst, Conversion::default())
}

pub(super) fn convert(src: &Tensor, dst: &Tensor, conversion: Conversion) -> Result<Move> {
    ensure!(src.dims == dst.dims, MISMATCH);
    let src_strides = if src.lies_as(dst) {
        &dst.strides
    } else {
        &src.strides
    };
    let axes = src.dims.iter().zip(src_strides).zip(&dst.strides);
    let axes = axes.map(|((&extent, &src), &dst)| Axis { extent, src, dst });
    along(axes.collect(), [src.dtype, dst.dtype], conversion)
}

fn along(mut axes: Vec<Axis>, mut types: [DType; 2], conversion: Conversion) -> Result<Move> {
    ensure!(
        axes.iter().all(|axis| axis.extent > 0),
        "the tensor is empty"
    );
    if axes.is_empty() || (axes.len() > MAX_RANK && conversion.is_plain()) {
        axes = merge_axes(axes)?;
    }
    let casts_bool = types[0] != types[1] && types.contains(&DType::Bool);
    for dtype in types
        .iter_mut()
        .filter(|it| casts_bool && **it == DType::Bool)
    {
        *dtype = DType::U8;
    }
    let [src, dst] = descriptors(types, &axes)?;
    let found = Move::from(Case::convert(src, dst, conversion)?);
    Ok(found.assuming_if(casts_bool, "`u8` for `bool`"))
}

/// `src` into the middle of `padded`.
pub(super) fn pad(src: &Tensor, padded: &Tensor) -> Result<Move> {
    // Padding may be negative, and then crops.
    let both = src.dims.iter().zip(&padded.dims);
    let dims = Vec::from_iter(both.map(|(&own, &padded)| own.min(padded)));
    Ok(Move {
        left_out: (dims != padded.dims).then_some(PADDING),
        ..copy(&src.part(&dims)?, &padded.part(&dims)?)?
    })
}

/// What `indices` pick from the dims `picked` of `table`, as if they were consecutive.
pub(super) fn gather(
    table: &Tensor,
    picked: std::ops::Range<usize>,
    indices: &[usize],
) -> Result<Move> {
    ensure!(!picked.is_empty() && picked.end <= table.rank(), MISMATCH);
    let mut src = table.clone();
    let count = indices.iter().copied().fold(1, usize::saturating_mul);
    src.dims.splice(picked.clone(), [count]);
    src.strides.drain(picked.start..picked.end - 1);
    Ok(copy(&src, &src.contiguous())?.assuming(INDICES))
}

/// Integers from floats or the reverse, by one scale and zero point, or by one for each index of `dim`.
pub(super) fn quantize(src: &Tensor, dtype: DType, dim: Option<usize>) -> Result<Move> {
    let extent = |at| if Some(at) == dim { src.dims[at] } else { 1 };
    let shape = Vec::from_iter((0..src.rank().max(1)).map(extent));
    let dst = Tensor {
        dtype,
        ..src.like(src.dims.clone())
    };
    convert(
        src,
        &dst,
        Conversion::default().with_scale(&shape).with_shift(&shape),
    )
}

/// A move that splits some dims into `factors`, and leaves the others whole.
pub(super) fn regroup(src: &Tensor, dst: &Tensor, factors: &[Factor]) -> Result<Move> {
    ensure!(src.rank() == dst.rank(), MISMATCH);
    let is_whole = |&dim: &usize| factors.iter().all(|(_, [from, _])| from.0 != dim);
    let whole = (0..src.rank())
        .filter(is_whole)
        .map(|dim| (src.dims[dim], [(dim, 1); 2]));
    let mut factors = Vec::from_iter(whole.chain(factors.iter().copied()));
    factors.sort_by_key(|&(_, [(dim, step), _])| (dim, std::cmp::Reverse(step)));
    let stride =
        |tensor: &Tensor, (dim, step): (usize, usize)| tensor.strides[dim].saturating_mul(step);
    let axis = |(extent, [from, to]): Factor| Axis {
        extent,
        src: stride(src, from),
        dst: stride(dst, to),
    };
    along(
        factors.into_iter().map(axis).collect(),
        [src.dtype; 2],
        Conversion::default(),
    )
}

/// Channels into blocks of `size` x `size` pixels or, unless `is_to_space`, the reverse.
pub(super) fn shuffle_pixels(src: &Tensor, size: usize, is_to_space: bool) -> Result<Move> {
    let c = src.rank().checked_sub(3).context(MISMATCH)?;
    let area = size
        .checked_mul(size)
        .filter(|&area| area > 0)
        .context(MISMATCH)?;
    let (h, w, mut dims) = (c + 1, c + 2, src.dims.clone());
    for (dim, factor) in [(c, area), (h, size), (w, size)] {
        dims[dim] = match is_to_space == (dim == c) {
            true => dims[dim] / factor,
            false => dims[dim].saturating_mul(factor),
        };
    }
    let least = |dim: usize| dims[dim].min(src.dims[dim]);
    let mut factors = [
        (least(c), [(c, area), (c, 1)]),
        (size, [(c, size), (h, 1)]),
        (size, [(c, 1), (w, 1)]),
        (least(h), [(h, 1), (h, size)]),
        (least(w), [(w, 1), (w, size)]),
    ];
    if !is_to_space {
        factors.iter_mut().for_each(|(_, sides)| sides.reverse());
    }
    regroup(src, &src.like(dims), &factors)
}
