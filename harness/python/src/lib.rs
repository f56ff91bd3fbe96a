//! `layoutbench._native`: the kernels and the harness, for the Python package beside this crate.
#![cfg(all(feature = "extension", not(test)))]

mod bench;
mod copy;
mod dtypes;
mod engines;
mod indices;
mod memory;
mod placing;
mod plans;
mod stack;
mod strided;
mod terms;
mod torch;
mod view;

use std::ffi::OsString;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::bench::Benchmark;
    #[pymodule_export]
    use super::copy::{copy, pack, packed_shape, unpack};
    #[pymodule_export]
    use super::placing::{pad, scatter, take};
    #[pymodule_export]
    use super::{command, describe};

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

/// Runs the `layoutbench` command, and returns its exit status.
#[pyfunction(name = "main")]
fn command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| layoutbench::embed::main(arguments, engines::load))
}

/// The fields of `_arrays.View`.
type Description = (&'static str, usize, Vec<usize>, Vec<isize>, bool, usize);

#[pyfunction]
fn describe(array: &Bound<PyAny>, name: &str) -> PyResult<Description> {
    let (view, memory) = memory::Memory::of(array, name)?;
    let (dtype, is_native) = (view.dtype, view.is_native());
    Ok((
        dtype.name(),
        dtype.size(),
        view.dims,
        view.strides,
        is_native,
        memory.address(),
    ))
}

fn value_error(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}
