//! The flags that several commands share.

mod cases;

pub(crate) use cases::{CaseArgs, Selection};
