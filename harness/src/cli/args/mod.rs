//! The flags that several commands share.

mod build;
mod cases;
mod measure;
mod planning;

pub(crate) use build::BuildArgs;
pub(crate) use cases::{CaseArgs, Selection};
pub(crate) use measure::{MeasureArgs, isa, offset, seconds, threads};
pub(crate) use planning::PlanningArgs;
