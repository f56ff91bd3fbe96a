//! XLA HLO text: its layout changes as cases, and the lives of its buffers.

mod chain;
mod cursor;
mod liveness;
mod moves;
mod parse;

pub(crate) use liveness::{LiveRange, Memory};

use anyhow::{Result, anyhow};

use super::Workload;
use super::format::{Confidence, Format, Source};

/// A module is held whole, constants included.
const MAX_BYTES: usize = 512 << 20;

/// What is wrong with a module, and on which line.
struct ParseError {
    line: u64,
    cause: String,
}

pub(super) static FORMAT: Format = Format {
    name: "XLA HLO module",
    recognize: |line, _| {
        let line = line.trim_ascii_start();
        let is_entry = line.starts_with(b"ENTRY ") && line.contains(&b'{');
        (is_entry || line.starts_with(b"HloModule")).then_some(Confidence::Certain)
    },
    read,
};

fn read(mut source: Source) -> Result<Workload> {
    let (text, name) = (source.text(MAX_BYTES)?, &source.name);
    let read = || {
        let module = parse::module(&text, source.first_line)?;
        let found = moves::find(&module)?;
        Ok(Workload {
            skipped: found.skipped,
            warnings: found
                .warnings
                .iter()
                .map(|w| format!("{name}: {w}"))
                .collect(),
            memory: Some(liveness::analyse(&module)?),
            ..Workload::new(name, &FORMAT, found.tally)
        })
    };
    read().map_err(|ParseError { line, cause }| anyhow!("{name}:{line}: {cause}"))
}
