//! The classes of `layoutbench._engines`, as engines of the harness.

use std::sync::Arc;

use layoutbench::embed::{Call, Methods, PythonEngine, Task};
use layoutbench_layouts::{Descriptor, Tables};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// Is given what is raised to end the program, such as `KeyboardInterrupt`.
pub(crate) type OnExit = Arc<dyn Fn(PyErr) + Send + Sync>;

/// Imports the engine of a framework.
pub(crate) fn load(name: &str) -> Result<PythonEngine, String> {
    let on_exit: OnExit = Arc::new(drop);
    attached(&on_exit, |py| {
        let engine = py
            .import("layoutbench._engines")?
            .call_method1("load", (name,))?;
        wrap(name.into(), &engine, on_exit.clone())
    })
}

pub(crate) fn wrap(name: String, engine: &Bound<PyAny>, on_exit: OnExit) -> PyResult<PythonEngine> {
    Ok(PythonEngine {
        name,
        description: engine.getattr("description")?.extract()?,
        openmp_library: engine.getattr("openmp_library")?.extract()?,
        delegates: engine.getattr("delegates")?.extract()?,
        methods: Box::new(Engine {
            object: engine.clone().unbind(),
            on_exit,
        }),
    })
}

struct Engine {
    object: Py<PyAny>,
    on_exit: OnExit,
}

impl Methods for Engine {
    fn prepare(&self, threads: usize, cpus: Option<&[usize]>) -> Result<(), String> {
        attached(&self.on_exit, |py| {
            self.object
                .call_method1(py, "prepare", (threads, cpus))
                .map(drop)
        })
    }

    fn plan(&self, task: &Task) -> Result<Box<dyn Call>, String> {
        attached(&self.on_exit, |py| {
            let task = python_task(py, task)?.unbind();
            let plan = self.object.call_method1(py, "plan", (&task,))?;
            let has_own_destination = plan.getattr(py, "has_own_destination")?.extract(py)?;
            Ok(self.planned([task, plan, py.None()], has_own_destination))
        })
    }

    fn empty_call(&self) -> Result<Box<dyn Call>, String> {
        attached(&self.on_exit, |py| {
            let call = self.object.call_method0(py, "empty_call")?;
            Ok(self.planned([py.None(), py.None(), call], false))
        })
    }
}

impl Engine {
    fn planned(
        &self,
        [task, plan, call]: [Py<PyAny>; 3],
        has_own_destination: bool,
    ) -> Box<dyn Call> {
        let on_exit = self.on_exit.clone();
        Box::new(Planned {
            task,
            plan,
            call,
            has_own_destination,
            on_exit,
        })
    }
}

struct Planned {
    task: Py<PyAny>,
    plan: Py<PyAny>,
    call: Py<PyAny>,
    has_own_destination: bool,
    on_exit: OnExit,
}

impl Call for Planned {
    fn bind(&mut self, dst: usize, src: usize) -> Result<(), String> {
        self.call = attached(&self.on_exit, |py| {
            self.plan.call_method1(py, "bind", (dst, src))
        })?;
        Ok(())
    }

    fn set_tables(&mut self, Tables { gather, scatter }: Tables) -> Result<(), String> {
        let bytes = |table: &[usize]| Vec::from_iter(table.iter().flat_map(|it| it.to_ne_bytes()));
        attached(&self.on_exit, |py| {
            let tables = (bytes(gather), bytes(scatter));
            self.task.call_method1(py, "set_tables", tables).map(drop)
        })
    }

    fn run(&mut self) -> Result<(), String> {
        attached(&self.on_exit, |py| self.call.bind(py).call0().map(drop))
    }

    fn has_own_destination(&self) -> bool {
        self.has_own_destination
    }

    fn fetch(&mut self) -> Result<(), String> {
        attached(&self.on_exit, |py| {
            self.plan.call_method0(py, "fetch").map(drop)
        })
    }

    fn note(&self) -> Option<String> {
        let note = |py: Python| self.plan.getattr(py, "note")?.extract(py);
        attached(&self.on_exit, note).ok()?
    }
}

fn python_task<'py>(py: Python<'py>, task: &Task) -> PyResult<Bound<'py, PyAny>> {
    let Task {
        dst,
        src,
        conversion,
        scale,
        shift,
    } = *task;
    let view = |side: &Descriptor| {
        let size = side.dtype().size();
        let strides = Vec::from_iter(side.strides().iter().map(|stride| stride * size));
        (side.dtype().name(), size, side.dims().to_vec(), strides)
    };
    let term = |dims: Option<Vec<usize>>, values: &[f32]| {
        let bytes = Vec::from_iter(values.iter().flat_map(|value| value.to_ne_bytes()));
        dims.map(|dims| (dims, PyBytes::new(py, &bytes)))
    };
    let rank = dst.rank();
    let flips = Vec::from_iter((0..rank).filter(|&dim| conversion.flips().contains(dim)));
    let scale = term(conversion.scale_dims(rank), scale);
    let shift = term(conversion.shift_dims(rank), shift);
    let class = py.import("layoutbench._engines.task")?.getattr("Task")?;
    let tables =
        [conversion.gather(), conversion.scatter()].map(|it| it.map(|it| (it.dim, it.count)));
    let options = (tables, conversion.pad(), conversion.group());
    class.call_method1(
        "from_native",
        (view(dst), view(src), flips, scale, shift, options),
    )
}

/// Runs `work` with the GIL, and turns an exception into a row's note.
fn attached<T>(on_exit: &OnExit, work: impl FnOnce(Python) -> PyResult<T>) -> Result<T, String> {
    let attempt = Python::try_attach(|py| {
        work(py).map_err(|error| {
            let note = error.to_string();
            if !error.is_instance_of::<PyException>(py) {
                on_exit(error);
            }
            let ours = ["Declined: ", "Wrong: "].iter();
            let reason = ours.filter_map(|class| note.strip_prefix(class)).next();
            reason.unwrap_or(&note).to_owned()
        })
    });
    attempt.unwrap_or_else(|| Err("Python is shutting down".into()))
}
