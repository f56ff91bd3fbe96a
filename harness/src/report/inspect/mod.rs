//! Explanations of a case or a file, for people and as JSON. Nothing here measures.

mod case;
mod file;
mod json;
mod picture;

pub(crate) use case::case;
pub(crate) use file::file;
pub(crate) use json::json;

use crate::cases::Case;
use crate::engines::{self, Setup};
use crate::units;

/// How the built-in kernels would do the case, or why they would not.
fn plan(case: &Case, setup: &Setup) -> String {
    if case.op.has_window() {
        return format!("none: only oneDNN runs a {}", case.op);
    }
    match engines::plan_to_show(case, setup) {
        Ok(plan) => format!("{plan:#}"),
        Err(error) => format!("none: {error}"),
    }
}

/// The case's distinct layouts, each with its role.
fn layouts(case: &Case) -> Vec<(&'static str, &layoutbench_layouts::Descriptor)> {
    if case.op.has_two_layouts() || case.op.has_window() || case.conversion.changes_extents() {
        vec![("source", &case.src), ("destination", &case.dst)]
    } else {
        vec![("layout", &case.src)]
    }
}

/// `3211264 bytes (3.06 MiB)`.
fn exact_bytes(bytes: u64) -> String {
    match bytes {
        ..1024 => units::count(bytes as usize, "byte"),
        _ => format!("{bytes} bytes ({})", units::bytes(bytes)),
    }
}

/// The letter that names a dim in tags.
fn letter(dim: usize) -> char {
    char::from(b'a' + dim as u8)
}
