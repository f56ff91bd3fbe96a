//! The flags that several commands share.

mod build;
mod cases;
mod measure;

pub(crate) use build::BuildArgs;
pub(crate) use cases::{CaseArgs, Selection};
pub(crate) use measure::{MeasureArgs, seconds};
