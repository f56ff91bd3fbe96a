//! Arguments that are integers: indices as `numpy.take` has them, and widths as `numpy.pad` has.

use std::collections::HashMap;
use std::ops::Range;

use layoutbench_layouts::DType;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::memory::{Destination, Memory, Source};
use crate::strided::{Operands, zeroed};
use crate::terms::{self, Term};
use crate::value_error;
use crate::view::View;

/// Our own row-major copy of an array of integers, which no other thread can change.
pub(crate) struct Integers {
    pub dims: Vec<usize>,
    is_signed: bool,
    bytes: Vec<u8>,
}

impl Integers {
    pub fn read(object: &Bound<PyAny>, name: &str) -> PyResult<Self> {
        let (from, memory) = Memory::of(&terms::as_array(object)?, name)?;
        // NumPy makes an array of floats from an empty list.
        if !(from.dtype.is_integer() || from.is_empty()) {
            let cause = format!("{name} is {}, and must hold integers", from.dtype);
            return Err(PyTypeError::new_err(cause));
        }
        let is_signed = from.dtype != DType::U64;
        let view = View::row_major(if is_signed { DType::S64 } else { DType::U64 }, &from.dims);
        let mut bytes = zeroed(view.span())?;
        Operands::plain(&view, &from, 1).run(Destination::new(&mut bytes), memory.source())?;
        Ok(Self {
            dims: from.dims,
            is_signed,
            bytes,
        })
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = i128> {
        let value = |&bytes| match self.is_signed {
            true => i64::from_ne_bytes(bytes).into(),
            false => u64::from_ne_bytes(bytes).into(),
        };
        self.bytes.as_chunks().0.iter().map(value)
    }
}

/// The entries of an array that indices of any shape pick along one axis.
pub(crate) struct Indices {
    given: Integers,
    pub dim: usize,
    /// Row-major, and counted from the start.
    pub table: Vec<usize>,
    /// The array's dims, with those of the indices in place of the axis.
    pub picked: Vec<usize>,
}

impl Indices {
    pub fn read(indices: &Bound<PyAny>, dims: &[usize], axis: isize) -> PyResult<Self> {
        let (dim, given) = (
            dim_of(axis, dims.len())?,
            Integers::read(indices, "indices")?,
        );
        let entries = dims[dim];
        let mut table = Vec::with_capacity(given.values().len());
        for index in given.values() {
            table.push(from_start(index, entries).ok_or_else(|| {
                PyIndexError::new_err(format!(
                    "index {index} is out of range for axis {axis}, which has {entries} entries"
                ))
            })?);
        }
        let picked = [&dims[..dim], &given.dims, &dims[dim + 1..]].concat();
        Ok(Self {
            given,
            dim,
            table,
            picked,
        })
    }

    /// The kernels check this too, and faster, but do not know how the caller wrote an index.
    pub fn check_distinct(&self) -> PyResult<()> {
        let mut seen = HashMap::new();
        for (entry, index) in self.table.iter().zip(self.given.values()) {
            if let Some(first) = seen.insert(entry, index) {
                let alias = (first != index).then(|| format!(" as {index}"));
                return Err(value_error(format!(
                    "index {first} is repeated{}; a scatter writes each entry only once",
                    alias.unwrap_or_default()
                )));
            }
        }
        Ok(())
    }

    /// A view that broadcasts to [`Self::picked`], with one axis for all those of the indices.
    /// `None` if no single stride runs through them.
    pub fn merged(&self, view: &View) -> Option<View> {
        let mut view = view.broadcast(&self.picked);
        let axes = self.axes().rev().filter(|&dim| view.dims[dim] > 1);
        let stride = axes.clone().next().map_or(0, |dim| view.strides[dim]);
        let mut expected = stride;
        for dim in axes {
            (view.strides[dim] == expected).then_some(())?;
            expected = expected.saturating_mul(view.dims[dim] as isize);
        }
        view.dims.splice(self.axes(), [self.table.len()]);
        view.strides.splice(self.axes(), [stride]);
        Some(view)
    }

    /// A copy of `view`, in the shape that [`Self::merged`] gives.
    pub fn merged_copy(&self, view: &View, memory: Source) -> PyResult<Term> {
        let mut from = view.broadcast(&self.picked).unbroadcast();
        from.dims[self.axes()].copy_from_slice(&self.given.dims);
        let to = View {
            order: view.order,
            ..View::row_major(view.dtype, &from.dims)
        };
        let mut bytes = zeroed(to.span())?;
        Operands::plain(&to, &from, 1).run(Destination::new(&mut bytes), memory)?;
        let view = self.merged(&to).expect("it is row-major");
        Ok(Term { view, bytes })
    }

    /// The scale and the shift of a move between these types, with their axes merged.
    pub fn terms(
        &self,
        types: [DType; 2],
        given: [Option<&Bound<PyAny>>; 2],
    ) -> PyResult<[Option<Term>; 2]> {
        let mut terms = terms::read(types, self.shape(), given)?;
        for term in terms.iter_mut().flatten() {
            match self.merged(&term.view) {
                Some(view) => term.view = view,
                None => *term = self.merged_copy(&term.view, Source::new(&term.bytes))?,
            }
        }
        Ok(terms)
    }

    /// [`Self::picked`], with its name for messages.
    pub fn shape(&self) -> (&str, &[usize]) {
        ("the shape that the indices pick", &self.picked)
    }

    fn axes(&self) -> Range<usize> {
        self.dim..self.dim + self.given.dims.len()
    }
}

/// The widths before and after each of `rank` dims.
pub(crate) fn read_widths(widths: &Bound<PyAny>, rank: usize) -> PyResult<Vec<[usize; 2]>> {
    if let Ok(by_axis) = widths.cast::<PyDict>() {
        let mut all = vec![[0; 2]; rank];
        for (axis, pair) in by_axis.copy()? {
            all[dim_of(axis.extract()?, rank)?] = read_widths(&pair, 1)?[0];
        }
        return Ok(all);
    }
    let given = Integers::read(widths, "widths")?;
    let view = View::row_major(DType::U8, &given.dims);
    view.check_broadcast("widths", ("a pair for each axis", &[rank, 2]))?;
    let width = |it| {
        usize::try_from(it).map_err(|_| value_error(format!("a width is {it}; give 0 or more")))
    };
    let values = given.values().map(width).collect::<PyResult<Vec<_>>>()?;
    let [row, column] = [0, 1].map(|dim| view.broadcast_stride(dim, 2) as usize);
    Ok(Vec::from_iter((0..rank).map(|dim| {
        [values[dim * row], values[dim * row + column]]
    })))
}

fn dim_of(axis: isize, rank: usize) -> PyResult<usize> {
    from_start(axis as i128, rank).ok_or_else(|| {
        value_error(format!(
            "axis {axis} is out of range for an array of {rank} axes"
        ))
    })
}

/// A negative index counts from the end.
fn from_start(index: i128, len: usize) -> Option<usize> {
    let index = if index < 0 {
        index + len as i128
    } else {
        index
    };
    usize::try_from(index).ok().filter(|&index| index < len)
}
