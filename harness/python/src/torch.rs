//! What PyTorch's tensors need besides DLPack. Nothing here imports PyTorch.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// Raises a tensor's version as `copy_` does, so that `backward` knows that it has changed.
pub(crate) fn mark_written(array: &Bound<PyAny>) -> PyResult<()> {
    static IS_TENSOR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static INCREMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = array.py();
    let is_tensor = IS_TENSOR.import(py, "layoutbench._arrays", "is_tensor")?;
    if is_tensor.call1((array,))?.is_truthy()? {
        (INCREMENT.import(py, "torch.autograd.graph", "increment_version")?).call1((array,))?;
    }
    Ok(())
}
