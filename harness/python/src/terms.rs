//! A scale or a shift: a number or an array, read into `f32` values before anything is written.

use layoutbench_layouts::DType;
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

impl Term {
    /// `dims` are the destination's.
    pub fn read(object: &Bound<PyAny>, name: &str, dims: &[usize]) -> PyResult<Self> {
        static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>() {
            let value = object.extract::<f64>().map_err(crate::value_error)? as f32;
            return Ok(Self {
                view: View::row_major(DType::F32, &[]),
                bytes: value.to_ne_bytes().into(),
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
        let view = from.compacted(DType::F32);
        let mut bytes = strided::zeroed(view.span())?;
        let dst = Destination::new(&mut bytes);
        Operands::plain(&view, &from.unbroadcast(), 1).run(dst, memory.source())?;
        Ok(Self { view, bytes })
    }

    pub fn values(&self) -> Vec<f64> {
        let values = self.bytes.as_chunks().0.iter();
        values
            .map(|&bytes| f32::from_ne_bytes(bytes).into())
            .collect()
    }
}
