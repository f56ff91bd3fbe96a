//! Rows to findings, as plain values.

pub(crate) mod compare;
pub(crate) mod replay;
pub(crate) mod stats;
