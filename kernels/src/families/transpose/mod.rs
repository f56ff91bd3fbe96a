//! Transposes, in tiles of cache lines or element by element.
//!
//! | Planning | | Running | |
//! |---|---|---|---|
//! | `shape` | the two axes, and the tiles that fit them | `blocks`, `staged`, `banded` | a block, directly or through scratch |
//! | `estimate`, `traversal` | which tile, and in what order | `sweep`, `prefetch` | the loops over its tiles |
//! | `grid`, `axis` | a recipe to tables and blocks | `tiles`, `halves`, `pixels` | one tile |

mod axis;
mod banded;
mod blocks;
mod estimate;
mod grid;
#[cfg(target_arch = "x86_64")]
mod halves;
mod pixels;
mod prefetch;
mod shape;
mod staged;
mod sweep;
mod tiles;
mod traversal;

use crate::planner::Family;
use shape::Lead;

pub static FAMILY: Family = Family {
    name: "transpose",
    candidates: |piece, target, _| estimate::candidates(piece, target, Lead::Destination),
    build: |piece, recipe, target| grid::build(piece, recipe, target, Lead::Destination),
};

/// The same kernels, where short source rows can be joined at the cost of the destination's.
pub static WIDE_FAMILY: Family = Family {
    name: "wide-transpose",
    candidates: |piece, target, _| estimate::candidates(piece, target, Lead::Source),
    build: |piece, recipe, target| grid::build(piece, recipe, target, Lead::Source),
};

impl Lead {
    fn family(self) -> &'static Family {
        match self {
            Self::Destination => &FAMILY,
            Self::Source => &WIDE_FAMILY,
        }
    }
}
