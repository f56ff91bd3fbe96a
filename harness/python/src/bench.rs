//! The native half of `bench`: two arrays as a case, measured by the harness.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use layoutbench::embed;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::engines::{self, OnExit};
use crate::memory::Memory;
use crate::stack::on_large_stack;
use crate::terms::{self, values};
use crate::{copy, value_error};

/// A copy to be timed. The buffers that it is timed on live as long as it does.
#[pyclass(frozen, module = "layoutbench._native")]
pub(crate) struct Benchmark(Arc<embed::Benchmark>);

#[pymethods]
impl Benchmark {
    #[new]
    fn new(
        dst: &Bound<PyAny>,
        src: &Bound<PyAny>,
        terms: [Option<Bound<PyAny>>; 2],
        tolerance: [f64; 2],
        #[pyo3(from_py_with = copy::thread_count)] threads: usize,
        time: f64,
    ) -> PyResult<Self> {
        let (to, mut dst_memory) = Memory::of(dst, "dst")?;
        let (from, src_memory) = Memory::of(src, "src")?;
        let shape = (copy::DST_SHAPE, &to.dims[..]);
        from.check_broadcast("src", shape)?;
        let terms = terms::read(
            [to.dtype, from.dtype],
            shape,
            terms.each_ref().map(Option::as_ref),
        )?;
        dst_memory.destination()?;

        let dims = if to.dims.is_empty() {
            &[1]
        } else {
            &to.dims[..]
        };
        let (dst, dst_flips) = copy::descriptor(&to.broadcast(dims))?;
        let (src, src_flips) = copy::descriptor(&from.broadcast(dims))?;
        let conversion = terms::conversion(&terms, dims.len()).with_flips(dst_flips ^ src_flips);
        let values =
            terms.map(|term| term.map_or(Vec::new(), |term| values(term.view.dtype, &term.bytes)));
        let given = embed::Given::new(values, tolerance).map_err(value_error)?;
        let benchmark = on_large_stack(|| {
            embed::Benchmark::new(dst, src, conversion, given, threads, time).map_err(value_error)
        })?;
        // The harness starts its buffers on whole elements.
        let starts = [(src_memory, from), (dst_memory, to)]
            .map(|(memory, view)| memory.address() / view.dtype.size() * view.dtype.size());
        Ok(Self(Arc::new(benchmark.with_offsets(starts))))
    }

    /// Writes the run to `folder`, and returns the terminal's text.
    fn run(
        &self,
        py: Python,
        engines: Vec<(String, Bound<PyAny>)>,
        folder: PathBuf,
    ) -> PyResult<String> {
        let exit = Arc::new(Mutex::new(None));
        let (benchmark, raised) = (self.0.clone(), exit.clone());
        let on_exit: OnExit = Arc::new(move |error| {
            benchmark.stop();
            raised
                .lock()
                .expect("no holder panics")
                .get_or_insert(error);
        });
        let wrap = |(name, engine)| engines::wrap(name, &engine, on_exit.clone());
        let engines = engines.into_iter().map(wrap).collect::<PyResult<_>>()?;
        let failed = |error| PyOSError::new_err(format!("{error:#}"));
        let text = py.detach(|| on_large_stack(|| self.0.run(engines, &folder).map_err(failed)));
        match exit.lock().expect("no holder panics").take() {
            Some(error) => Err(error),
            None => text,
        }
    }

    /// Makes `run` return after the current turn.
    fn stop(&self) {
        self.0.stop();
    }
}
