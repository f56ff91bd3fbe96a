//! A scale or a shift: a number or an array, read before anything is written.

use layoutbench_layouts::{Conversion, DType, reference};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt, PyList, PyRange, PyTuple};

use crate::memory::{Destination, Memory};
use crate::strided::{self, Operands};
use crate::view::View;

pub(crate) struct Term {
    /// Row-major over `bytes`, and broadcast along the rest.
    pub view: View,
    pub bytes: Vec<u8>,
}

/// The type that a copy between these two computes in.
pub(crate) fn arithmetic_type(to: DType, from: DType) -> DType {
    match to.size().max(from.size()) {
        8 => DType::F64,
        _ => DType::F32,
    }
}

/// The numbers that `bytes` hold as `dtype`.
pub(crate) fn values(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    let load = |index| reference::load(dtype, bytes, index);
    (0..bytes.len() / dtype.size()).map(load).collect()
}

/// Checks the types of a copy, and reads its scale and shift. They broadcast to `shape`.
pub(crate) fn read(
    [to, from]: [DType; 2],
    shape: (&str, &[usize]),
    [scale, shift]: [Option<&Bound<PyAny>>; 2],
) -> PyResult<[Option<Term>; 2]> {
    strided::check_types(from, to, scale.or(shift).is_some())?;
    let read = |term: Option<_>, name| {
        term.map(|term| Term::read(term, name, shape, arithmetic_type(to, from)))
            .transpose()
    };
    Ok([read(scale, "scale")?, read(shift, "shift")?])
}

/// A conversion with the shapes that these terms have at `rank`.
pub(crate) fn conversion(terms: &[Option<Term>; 2], rank: usize) -> Conversion {
    let mut conversion = Conversion::default();
    let options = [Conversion::with_scale, Conversion::with_shift];
    for (term, with_shape) in terms.iter().zip(options) {
        if let Some(term) = term {
            conversion = with_shape(conversion, &at_rank(&term.view.dims, rank));
        }
    }
    conversion
}

/// With as many ones in front as give it `rank` dims.
pub(crate) fn at_rank(dims: &[usize], rank: usize) -> Vec<usize> {
    let mut reversed = Vec::from_iter(dims.iter().rev().copied());
    reversed.resize(rank, 1);
    reversed.into_iter().rev().collect()
}

/// Python's own integers and sequences as NumPy's arrays, and anything else as it is.
pub(crate) fn as_array<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let is_built_in = object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyRange>()
        || object.is_instance_of::<PyInt>();
    match is_built_in {
        true => (AS_ARRAY.import(object.py(), "numpy", "asarray")?).call1((object,)),
        false => Ok(object.clone()),
    }
}

impl Term {
    /// Reads the values as `dtype`, which is `f32` or `f64`.
    fn read(
        object: &Bound<PyAny>,
        name: &str,
        shape: (&str, &[usize]),
        dtype: DType,
    ) -> PyResult<Self> {
        if object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>() {
            let value = object.extract::<f64>().map_err(crate::value_error)?;
            return Ok(Self {
                view: View::row_major(dtype, &[]),
                bytes: match dtype {
                    DType::F32 => (value as f32).to_ne_bytes().into(),
                    _ => value.to_ne_bytes().into(),
                },
            });
        }
        let (from, memory) = Memory::of(&as_array(object)?, name)?;
        from.check_broadcast(name, shape)?;
        if !from.dtype.is_convertible() {
            return Err(PyTypeError::new_err(format!(
                "{name} is {}, and must hold real numbers",
                from.dtype
            )));
        }
        let view = from.compacted(dtype);
        let mut bytes = strided::zeroed(view.span())?;
        let dst = Destination::new(&mut bytes);
        Operands::plain(&view, &from.unbroadcast(), 1).run(dst, memory.source())?;
        Ok(Self { view, bytes })
    }
}
