//! What the Python package needs of the harness: the command, and one measurement in-process.

use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use layoutbench_layouts::{Conversion, Descriptor};

use super::args::MeasureArgs;
use super::invocation;
use crate::cases::Case;
pub use crate::cases::Given;
pub use crate::engines::python::{Call, Loader, Methods, PythonEngine, Task};
use crate::engines::{self, python};
use crate::measure::{Condition, Session};
use crate::record::{Invocation, Offsets};
use crate::report;

/// Runs the command, and returns its exit status.
pub fn main(arguments: Vec<OsString>, loader: Loader) -> u8 {
    python::LOADER.get_or_init(|| loader);
    invocation::set(arguments);
    super::status()
}

/// One case, to be measured in this process.
pub struct Benchmark {
    case: Case,
    conditions: Vec<Condition>,
    seconds: f64,
    stop: Arc<AtomicBool>,
    /// Python may keep arrays over the buffers, so they stay mapped for as long as this lives.
    buffers: Mutex<Vec<Box<dyn Send>>>,
}

impl Benchmark {
    /// An error says what is wrong with the arguments.
    pub fn new(
        dst: Descriptor,
        src: Descriptor,
        conversion: Conversion,
        given: Given,
        threads: usize,
        seconds: f64,
    ) -> Result<Self> {
        let seconds = super::args::seconds(&seconds.to_string())
            .map_err(|remedy| anyhow!("time: {remedy}"))?;
        let args = MeasureArgs {
            threads: vec![threads],
            ..MeasureArgs::default()
        };
        let mut case = Case::convert(src, dst, conversion)?;
        case.given = Some(Arc::new(given));
        Ok(Self {
            case,
            conditions: args.own_conditions()?,
            seconds,
            stop: Arc::default(),
            buffers: Mutex::default(),
        })
    }

    /// Starts the source and the destination as far past a cache line as these addresses are.
    pub fn with_offsets(mut self, addresses: [usize; 2]) -> Self {
        let [src, dst] = addresses.map(|address| address % engines::limit::LINE);
        self.conditions[0].offsets = Offsets { src, dst };
        self
    }

    /// Times our kernels and `others`, writes the run to `folder`, and returns the terminal's text.
    pub fn run(&self, others: Vec<PythonEngine>, folder: &Path) -> Result<String> {
        let invocation = Invocation {
            kind: "run".into(),
            time_seconds: self.seconds,
            ..Invocation::default()
        };
        let load = || {
            let ours = engines::load_all(&[engines::BUILT_IN.into()])?
                .into_iter()
                .map(Ok);
            ours.chain(others.into_iter().map(PythonEngine::into_engine))
                .collect()
        };
        let mut session = Session::start_in_process(
            invocation,
            folder,
            self.conditions.clone(),
            self.stop.clone(),
            load,
        )?;
        let measured = session.measure(&self.case, &self.conditions[0]);
        let (mut folder, buffers) = session.close_keeping_buffers();
        self.buffers
            .lock()
            .expect("a push does not panic")
            .push(Box::new(buffers));
        measured?;
        report::write_beside(&mut folder)
    }

    /// Makes [`Self::run`] return after the current turn.
    pub fn stop(&self) {
        self.stop.store(true, Relaxed);
    }
}
