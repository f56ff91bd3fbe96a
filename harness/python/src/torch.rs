//! What PyTorch's tensors need besides DLPack. PyTorch is imported only once a tensor has been seen.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

/// Raises a tensor's version as `copy_` does, so that `backward` knows that it has changed.
pub(crate) fn mark_written(array: &Bound<PyAny>) -> PyResult<()> {
    static INCREMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if Torch::of(array)?.is_some() {
        let increment =
            INCREMENT.import(array.py(), "torch.autograd.graph", "increment_version")?;
        increment.call1((array,))?;
    }
    Ok(())
}

/// The table of C functions that exports a plain tensor several times faster than `__dlpack__`.
///
/// They skip that method's checks and a subclass's overrides, so other tensors get `None`.
pub(crate) fn exchange_table<'py>(
    array: &Bound<'py, PyAny>,
) -> PyResult<Option<&'py Bound<'py, PyCapsule>>> {
    let py = array.py();
    let Some(Torch { tensor, exchange }) = Torch::of(array)? else {
        return Ok(None);
    };
    let is_plain = array.get_type().is(tensor)
        && !array.getattr(intern!(py, "requires_grad"))?.is_truthy()?
        && !array.call_method0(intern!(py, "is_neg"))?.is_truthy()?;
    let table = exchange.as_ref().filter(|_| is_plain);
    Ok(table.map(|table| table.bind(py)))
}

struct Torch {
    /// `torch.Tensor`
    tensor: Py<PyAny>,
    /// Older releases have none.
    exchange: Option<Py<PyCapsule>>,
}

impl Torch {
    /// `None` unless `array` is a tensor.
    fn of(array: &Bound<PyAny>) -> PyResult<Option<&'static Self>> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        static IS_TENSOR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = array.py();
        if let Some(torch) = TORCH.get(py) {
            return Ok(array.is_instance(torch.tensor.bind(py))?.then_some(torch));
        }
        let is_tensor = IS_TENSOR.import(py, "layoutbench._arrays", "is_tensor")?;
        if !is_tensor.call1((array,))?.is_truthy()? {
            return Ok(None);
        }
        let find = || {
            let tensor = py.import("torch")?.getattr("Tensor")?;
            let table = tensor.getattr_opt("__dlpack_c_exchange_api__")?;
            Ok(Self {
                tensor: tensor.unbind(),
                exchange: table.and_then(|table| Some(table.cast_into().ok()?.unbind())),
            })
        };
        TORCH.get_or_try_init(py, find).map(Some)
    }
}
