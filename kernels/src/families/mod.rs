//! The kinds of kernel. Each has its candidates, its estimate, its `build` and its loops.
//!
//! Estimates look at strides, widths and cache sets, and never at a particular shape. A weight or
//! threshold stands beside the estimate that uses it, with the case that set it.

#![allow(unsafe_code)]

mod broadcast;
mod convert;
pub mod elements;
mod mask;
mod permute;
mod prefetch;
pub mod runs;
mod short_runs;
mod staged_convert;
mod transpose;

use crate::pieces::Piece;
use crate::planner::Family;

/// The families that may write a piece. Of equal estimates the earlier wins, and those that are
/// slow to estimate come late.
pub fn of(piece: &Piece) -> &'static [&'static Family] {
    match piece.cast {
        None if piece.clears_gaps => BORDERED,
        None => MOVES,
        Some(_) => CONVERSIONS,
    }
}

static MOVES: &[&Family] = &[
    &transpose::FAMILY,
    &transpose::WIDE_FAMILY,
    &runs::FAMILY,
    &short_runs::FAMILY,
    &broadcast::FAMILY,
    &permute::FAMILY,
    &permute::cells::FAMILY,
    &mask::FAMILY,
];

static BORDERED: &[&Family] = &[&runs::FAMILY];

static CONVERSIONS: &[&Family] = &[
    &convert::FAMILY,
    &transpose::FAMILY,
    &transpose::WIDE_FAMILY,
    &staged_convert::FAMILY,
];
