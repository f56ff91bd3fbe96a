//! XLA HLO text: its layout changes as cases, and the lives of its buffers.

mod chain;
mod cursor;
mod indices;
mod liveness;
mod moves;
mod parse;
mod paste;
mod uncompiled;

pub(crate) use liveness::{LiveRange, Memory};

use anyhow::{Result, anyhow};

use super::Workload;
use super::format::{Format, Source};

/// A module is held whole, constants included.
const MAX_BYTES: usize = 512 << 20;

/// What is wrong with a module, and on which line.
struct ParseError {
    line: u64,
    cause: String,
}

pub(super) static FORMAT: Format = Format {
    name: "XLA HLO module",
    recognize: |line, _| paste::recognize(line),
    read,
};

fn read(mut source: Source) -> Result<Workload> {
    let (text, name) = (source.text(MAX_BYTES)?, &source.name);
    let read = || {
        let text = paste::without_prefixes(&text);
        let whole = paste::module(&text);
        let mut module = match whole {
            Some((before, text)) => parse::module(text, source.first_line + before)?,
            None => parse::loose_instructions(&text, source.first_line)?,
        };
        let is_uncompiled = uncompiled::is_uncompiled(&module);
        if is_uncompiled {
            uncompiled::reset_layouts(&mut module);
        }
        let found = moves::find(&module, is_uncompiled)?;
        let is_whole = whole.is_some() && !module.is_partial();
        let warnings = found.warnings.iter().map(|w| format!("{name}: {w}"));
        Ok(Workload {
            skipped: found.skipped,
            warnings: warnings.collect(),
            memory: is_whole.then(|| liveness::analyse(&module)).transpose()?,
            ..Workload::new(name, &FORMAT, found.tally)
        })
    };
    read().map_err(|ParseError { line, cause }| anyhow!("{name}:{line}: {cause}"))
}
