//! Where an array's elements lie, apart from the memory that holds them.

use std::ops::Range;

use layoutbench_layouts::DType;
use pyo3::PyResult;
use pyo3::exceptions::PyValueError;

use crate::dtypes::ByteOrder;

/// As NumPy has it: any rank, and strides in bytes, of either sign. Offsets count from the
/// lowest address that the view reaches.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct View {
    pub dtype: DType,
    pub order: ByteOrder,
    pub dims: Vec<usize>,
    pub strides: Vec<isize>,
}

impl View {
    /// Saturates where no memory could hold the array.
    pub fn row_major(dtype: DType, dims: &[usize]) -> Self {
        let mut strides = vec![0; dims.len()];
        let mut stride = dtype.size() as isize;
        for (slot, &extent) in strides.iter_mut().zip(dims).rev() {
            *slot = stride;
            stride = stride.saturating_mul(extent.max(1).try_into().unwrap_or(isize::MAX));
        }
        Self {
            dtype,
            order: ByteOrder::Native,
            dims: dims.to_vec(),
            strides,
        }
    }

    /// The same elements without gaps, as `dtype`. What is broadcast stays so.
    pub fn compacted(&self, dtype: DType) -> Self {
        let stored =
            |(extent, stride): (usize, isize)| if stride == 0 { extent.min(1) } else { extent };
        Self::row_major(dtype, &Vec::from_iter(self.axes().map(stored)))
    }

    /// The same elements, each once.
    pub fn unbroadcast(&self) -> Self {
        Self {
            dims: self.compacted(self.dtype).dims,
            ..self.clone()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// Not so for a field of packed records.
    pub fn steps_by_whole_elements(&self) -> bool {
        let size = self.dtype.size() as isize;
        self.axes()
            .all(|(extent, stride)| extent == 1 || stride % size == 0)
    }

    /// Whether the kernels can compute with its elements where they lie.
    pub fn is_native(&self) -> bool {
        self.order == ByteOrder::Native && self.steps_by_whole_elements()
    }

    /// The offset of the element whose indices are all 0.
    pub fn first_offset(&self) -> usize {
        let backwards = self.axes().filter(|&(_, stride)| stride < 0);
        backwards.map(reach).fold(0, usize::saturating_add)
    }

    /// The bytes from the lowest address to the end of the highest element.
    pub fn span(&self) -> usize {
        match self.is_empty() {
            true => 0,
            false => (self.axes().map(reach)).fold(self.dtype.size(), usize::saturating_add),
        }
    }

    /// Checks that NumPy's rules stretch this view, called `name`, to `dims`, which are `whose`.
    pub fn check_broadcast(&self, name: &str, (whose, dims): (&str, &[usize])) -> PyResult<()> {
        let wanted = dims.iter().rev().chain(std::iter::repeat(&1));
        let mut pairs = self.dims.iter().rev().zip(wanted);
        if pairs.all(|(&extent, &wanted)| extent == wanted || extent == 1) {
            return Ok(());
        }
        Err(PyValueError::new_err(format!(
            "{name} has shape {}, which does not broadcast to {whose} {}",
            shape(&self.dims),
            shape(dims)
        )))
    }

    /// The stride along `dim` once the view is broadcast to `rank` dims.
    pub fn broadcast_stride(&self, dim: usize, rank: usize) -> isize {
        match (dim + self.dims.len()).checked_sub(rank) {
            Some(own) if self.dims[own] > 1 => self.strides[own],
            _ => 0,
        }
    }

    /// For a view that passes [`Self::check_broadcast`]. Dims of 1 keep their strides, which say
    /// where the user's layout has them.
    pub fn broadcast(&self, dims: &[usize]) -> Self {
        let stride = |(dim, &extent): (usize, &usize)| match (dim + self.dims.len())
            .checked_sub(dims.len())
        {
            Some(own) if extent == 1 => self.strides[own].max(0),
            _ => self.broadcast_stride(dim, dims.len()),
        };
        Self {
            dtype: self.dtype,
            order: self.order,
            dims: dims.to_vec(),
            strides: dims.iter().enumerate().map(stride).collect(),
        }
    }

    /// These indices of `dim` alone, and how far that view's lowest address is from this one's.
    pub fn part(&self, dim: usize, indices: Range<usize>) -> (Self, usize) {
        let (mut part, stride) = (self.clone(), self.strides[dim]);
        part.dims[dim] = indices.len();
        let skipped = match stride < 0 {
            true => self.dims[dim] - indices.end,
            false => indices.start,
        };
        (part, skipped * stride.unsigned_abs())
    }

    fn axes(&self) -> impl Iterator<Item = (usize, isize)> {
        self.dims.iter().copied().zip(self.strides.iter().copied())
    }
}

/// The bytes between the first and the last index of an axis.
fn reach((extent, stride): (usize, isize)) -> usize {
    let steps = extent.saturating_sub(1);
    steps.saturating_mul(stride.unsigned_abs())
}

/// As Python prints a tuple.
pub(crate) fn shape(dims: &[usize]) -> String {
    match dims {
        [only] => format!("({only},)"),
        _ => format!("{dims:?}").replace('[', "(").replace(']', ")"),
    }
}
