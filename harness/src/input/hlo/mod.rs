//! XLA HLO text: its layout changes as cases, and the lives of its buffers.

mod chain;
mod cursor;
mod liveness;
mod moves;
mod parse;

pub(crate) use liveness::{Life, Memory};

use anyhow::{Result, anyhow};

use super::{Format, Workload};

/// A module is held whole, constants included.
pub(super) const MAX_BYTES: usize = 512 << 20;

/// What is wrong with a module, and on which line.
struct Fault {
    line: u64,
    cause: String,
}

pub(super) fn read(name: &str, text: &str, first_line: u64) -> Result<Workload> {
    let read = || {
        let module = parse::module(text, first_line)?;
        let found = moves::find(&module)?;
        Ok(Workload {
            skipped: found.skipped,
            warnings: found
                .warnings
                .iter()
                .map(|w| format!("{name}: {w}"))
                .collect(),
            memory: Some(liveness::analyse(&module)?),
            ..Workload::new(name, Format::Hlo, found.tally)
        })
    };
    read().map_err(|Fault { line, cause }| anyhow!("{name}:{line}: {cause}"))
}
