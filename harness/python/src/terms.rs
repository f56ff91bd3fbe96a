//! A scale or a shift: a number or an array, read before anything is written.

use layoutbench_layouts::{DType, reference};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};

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

impl Term {
    /// Reads the values as `dtype`, which is `f32` or `f64`. `dims` are the destination's.
    pub fn read(object: &Bound<PyAny>, name: &str, dims: &[usize], dtype: DType) -> PyResult<Self> {
        static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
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
        let array = match object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            true => AS_ARRAY
                .import(object.py(), "numpy", "asarray")?
                .call1((object,))?,
            false => object.clone(),
        };
        let (from, memory) = Memory::of(&array, name)?;
        from.check_broadcast(name, dims)?;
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
