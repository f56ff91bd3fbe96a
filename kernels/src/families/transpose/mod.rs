//! Transposes, in tiles of cache lines or element by element.
//!
//! | Planning | | Running | |
//! |---|---|---|---|
//! | `axes`, `shape` | the two axes, and the tiles that fit them | `blocks`, `shift` | a block, fitted to the buffers' lines |
//! | `estimate`, `traversal` | which tile, and in what order | `staged` | a block by way of scratch, from where it is streamed |
//! | `grid` | a recipe to tables and blocks | `sweep` | the loops over its tiles |
//! | | | `tiles`, `halves`, `pixels`, `converting` | one tile |

mod axes;
mod blocks;
mod converting;
mod estimate;
mod grid;
#[cfg(target_arch = "x86_64")]
mod halves;
mod pixels;
mod shape;
mod shift;
mod staged;
mod sweep;
mod tiles;
mod traversal;

use crate::planner::Family;
use axes::Lead;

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
