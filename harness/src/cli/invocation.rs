//! How the command was started. Under Python, the process's own arguments are the interpreter's.

use std::ffi::OsString;
use std::sync::OnceLock;

static ARGUMENTS: OnceLock<Vec<OsString>> = OnceLock::new();

pub(super) fn set(arguments: Vec<OsString>) {
    ARGUMENTS.get_or_init(|| arguments);
}

/// The words after the command's name.
pub(super) fn arguments() -> &'static [OsString] {
    ARGUMENTS.get_or_init(|| std::env::args_os().skip(1).collect())
}
