//! What makes a move plain, in the words that every reader uses for one that is not.

use anyhow::{Result, ensure};
use layoutbench_layouts::DType;

/// The type of a move that converts nothing.
pub(super) fn same_type(from: &str, to: &str) -> Result<DType> {
    let dtype = from.parse::<DType>();
    ensure!(
        from == to || (dtype.is_ok() && dtype == to.parse()),
        "a type conversion, {from} to {to}"
    );
    Ok(dtype?)
}

/// Whether a oneDNN attribute leaves the moved bits alone.
pub(super) fn is_harmless(attribute: &str) -> bool {
    matches!(
        attribute.trim_start_matches("attr-"),
        "scratchpad" | "scratchpad_mode" | "fpmath" | "acc-mode" | "deterministic"
    )
}

pub(super) fn arithmetic(cause: &str) -> String {
    format!("arithmetic, not a plain move: {cause}")
}

pub(super) fn on_gpu(engine: &str) -> String {
    format!("it involves a GPU ({engine})")
}
