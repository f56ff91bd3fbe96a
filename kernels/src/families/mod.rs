//! The kinds of kernel. Each has its candidates, its estimate, its `build` and its loops.
//!
//! Estimates look at strides, widths and cache sets, and never at a particular shape. A weight or
//! threshold stands beside the estimate that uses it, with the case that set it.

#![allow(unsafe_code)]

mod broadcast;
pub mod elements;
mod mask;
mod permute;
pub mod runs;
mod short_runs;
mod transpose;

use crate::planner::Families;

/// The families that copy, reorder and zero-pad. Of equal estimates the earlier wins, and those
/// that are slow to estimate come late.
pub static MOVES: Families = &[
    &transpose::FAMILY,
    &transpose::WIDE_FAMILY,
    &runs::FAMILY,
    &short_runs::FAMILY,
    &broadcast::FAMILY,
    &permute::FAMILY,
    &permute::cells::FAMILY,
    &mask::FAMILY,
];
