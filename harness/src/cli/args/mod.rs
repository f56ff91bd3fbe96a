//! The flags that several commands share.

mod cases;
mod measure;

pub(crate) use cases::{CaseArgs, Selection};
pub(crate) use measure::MeasureArgs;
