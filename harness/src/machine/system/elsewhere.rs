//! The same functions as on Linux, for systems that lack the calls behind them.

use std::fs::File;
use std::io::{self, ErrorKind::Unsupported};

use super::{LastRun, Usage};

pub(crate) fn page_size() -> usize {
    4096
}

pub(crate) fn thread_id() -> u32 {
    0
}

pub(crate) fn threads() -> Option<Vec<u32>> {
    None
}

pub(crate) fn last_run(_thread: u32) -> Option<LastRun> {
    None
}

pub(crate) fn huge_share(_memory: &[u8]) -> Option<f64> {
    None
}

pub(crate) fn current_cpu() -> Option<usize> {
    None
}

pub(crate) fn affinity() -> Option<Vec<usize>> {
    None
}

pub(crate) fn pin(_cpu: usize) -> io::Result<()> {
    Err(Unsupported.into())
}

#[cfg(hwloc)]
pub(crate) fn set_default_env(_name: &str, _value: &str) {}

pub(crate) fn bind(_memory: &mut [u8], _nodes: &[u32]) -> io::Result<()> {
    Err(Unsupported.into())
}

pub(crate) fn page_nodes(_memory: &[u8], _most: usize) -> io::Result<Vec<Option<u32>>> {
    Err(Unsupported.into())
}

pub(crate) fn discard(_memory: &mut [u8]) -> io::Result<()> {
    Err(Unsupported.into())
}

pub(crate) fn usage() -> Option<Usage> {
    None
}

pub(crate) fn open_counter(_kind: u32, _event: u64) -> io::Result<File> {
    Err(Unsupported.into())
}

pub(crate) fn switch_counter(_counter: &File, _on: bool) {}

#[cfg(unix)]
pub(crate) fn end_with_parent() {}
