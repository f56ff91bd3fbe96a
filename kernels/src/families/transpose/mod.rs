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

pub static FAMILY: Family = Family {
    name: "transpose",
    candidates: estimate::candidates,
    build: grid::build,
};
