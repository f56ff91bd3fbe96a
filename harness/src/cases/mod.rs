//! What to measure: a case, its line, sweeps and suites.

mod case;
mod dim_order;
pub(crate) mod first_run;
mod given;
mod high_rank;
mod kind;
mod line;
mod suite;
pub(crate) mod survey;
mod sweep;
mod tables;
#[cfg(test)]
mod tests;
mod uses;
mod variants;
mod window;

pub(crate) use case::{Case, Op};
pub(crate) use dim_order::dim_order_warning;
pub use given::Given;
pub(crate) use high_rank::{Axis, dense_strides, descriptors, merge_axes, numbers};
pub(crate) use kind::Kind;
pub(crate) use line::parse_line;
pub(crate) use suite::Suite;
pub(crate) use tables::DrawnTables;
pub(crate) use uses::Use;
pub(crate) use variants::{Change, shape_variants};
pub(crate) use window::Window;

/// The most distinct cases that one file, or one command, may hold.
pub(crate) const MAX_CASES: usize = 100_000;
