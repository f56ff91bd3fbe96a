//! Conversions that transpose, in one pass: each tile loads, zips, scales and stores in registers.
//!
//! A tile zips 32-bit words, each of which holds a few elements of the narrower type. So it takes
//! as few shuffles as a reorder of that type would. As in a plain transpose, `x` is the axis that
//! runs along the source's rows, and `y` the one that runs along the destination's.
//!
//! | File | Job |
//! |---|---|
//! | `axes` | The two axes, and what a tile costs on them |
//! | `grid` | A recipe to tables and blocks |
//! | `blocks` | A block to strips of tiles that are fitted to the destination's lines |
//! | `unpack`, `pack` | The tiles that zip the source's words, and the destination's |
//! | `pixels` | The tile for pixels of up to four bytes |
//! | `factors` | The scales and shifts of a tile |

mod axes;
mod blocks;
mod factors;
mod grid;
mod pack;
mod pixels;
mod unpack;

use crate::machine::LINE;
use crate::pieces::{Piece, SRC};
use crate::planner::{Blocking, Candidate, Family, Order, Recipe, Stores, Target};
use axes::{Axes, Tile};

pub static FAMILY: Family = Family {
    name: "transpose-convert",
    candidates,
    build: grid::build,
};

/// Gives a tile's module its `code`: what its `own_code` has for a usual pair of types, or else the
/// `sweep` that takes any pair. A macro, since a generic function cannot be an argument.
macro_rules! define_code {
    () => {
        pub fn code(axes: &Axes) -> Option<Sweep> {
            fn any<V: Words>(axes: &Axes) -> Option<Sweep> {
                Some(match axes.cast.to.size() {
                    4 => sweep::<V, ANY, ANY, 1, EITHER>,
                    2 => sweep::<V, ANY, ANY, 2, EITHER>,
                    _ => sweep::<V, ANY, ANY, 4, EITHER>,
                })
            }
            own_code(axes).or_else(|| with_vector!(axes.isa, any(axes), portable: None))
        }
    };
}
use define_code;

/// No tile takes fewer cycles for a line, so rows that do need no rival.
const LEAST_ESTIMATE: f32 = 3.0;

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    let mut all = Vec::new();
    for tile in Tile::ALL.into_iter().filter(|_| to_beat > LEAST_ESTIMATE) {
        let with_x = Axes::new(piece, (tile, true), &target.machine);
        let suffices = |axes: &Axes| {
            axes.row_bytes() >= LINE && (axes.rows_are_aligned() || tile != Tile::Pixels)
        };
        let is_worth_trying = tile != Tile::Pack && !with_x.as_ref().is_some_and(suffices);
        let without = is_worth_trying.then(|| Axes::new(piece, (tile, false), &target.machine));
        for axes in [with_x, without.flatten()].into_iter().flatten() {
            let stream = target.in_memory && axes.can_stream();
            // Row by row, the source is read again for each, which only whole lines make up for.
            let rereads = if axes.is_by_rows() && !stream {
                1.3
            } else {
                1.0
            };
            let estimate = axes.estimate() * target.store_penalty(stream).max(rereads);
            all.push((axes.recipe(piece, target, stream), estimate));
        }
    }
    all
}

impl Axes<'_> {
    fn recipe(&self, piece: &Piece, target: &Target, stream: bool) -> Recipe {
        use Order::{Destination, Source};
        // The bytes of a block's rows and of all of it, and the order of the blocks.
        let (bytes, order) = match self.tile {
            Tile::Pixels => ([64, 8192, 8192], Source),
            // A few source rows, for long enough that the hardware follows them.
            Tile::Unpack if stream => ([512, 256, 16 << 10], Source),
            Tile::Pack if stream => ([2048, 64, 16 << 10], Source),
            _ if target.in_memory => ([1024, 256, 16 << 10], Destination),
            Tile::Unpack => ([256, 512, 32 << 10], Source),
            Tile::Pack => ([2048, 512, 32 << 10], Source),
        };
        // A source that stays in the last-level cache comes soon enough by itself.
        let [from, to] = [self.cast.from.bits(), self.cast.to.bits()];
        let is_far = match self.tile {
            Tile::Pixels => target.in_memory,
            _ => {
                !target.is_mostly_cached()
                    && target.bytes / (from + to) * from > target.cache_bytes() / 6
            }
        };
        Recipe {
            block: Some(Blocking { bytes, order }),
            prefetch: Some(is_far || piece.paged_from[SRC] > 0),
            ..Recipe::new(FAMILY.name, self.name(), Stores::streamed_if(stream))
        }
    }
}
