//! The scales and shifts of converting tiles. They are laid out with a value for each index of one
//! axis, and stay the same along the other for a tile at least.

// These are loads from tables that were made long enough, and vector operations.
#![allow(unsafe_op_in_unsafe_fn)]

use crate::families::transpose::axes::Axes;
use crate::families::transpose::grid::{Blocks, Nest};
use crate::families::transpose::shape::{Shape, Tiling};
use crate::families::transpose::sweep::Start;
use crate::families::transpose::tiles::Place;
use crate::machine::LINE;
use crate::pieces::{Loop, SCALE, length};
use crate::rows::casts::{Casts, Type};
use crate::rows::terms::{Term, apply};
use crate::simd::Words;

/// There are none.
pub const PLAIN: u8 = 0;
/// They change along y, and along x only between tiles. For padding they are 0, so that zeros stay.
pub const ALONG_Y: u8 = 1;
/// They change along x alone.
pub const ALONG_X: u8 = 2;

impl Axes {
    /// `None` if they change along both axes within a tile.
    pub fn mode(&self, across: usize) -> Option<u8> {
        let cast = self.cast.as_ref()?;
        let (last, inner) = self.x.split_last().unwrap_or((&Loop::ONCE, &[]));
        let is_along_y = !inner.iter().chain([&self.run]).any(Loop::changes_values)
            && (!last.changes_values() || length(inner).is_multiple_of(across));
        let is_along_x = !(self.y.iter()).any(|each| each.changes_values() || each.is_padded());
        if !cast.has_arithmetic && cast.from.is_float() && cast.to.is_float() {
            return Some(PLAIN);
        }
        is_along_y
            .then_some(ALONG_Y)
            .or(is_along_x.then_some(ALONG_X))
    }

    /// Whether a tile may run on into the next index of x.
    pub fn converts_seams(&self) -> bool {
        let has_bytes = self.cast.as_ref().is_some_and(|cast| cast.from.bits() > 4);
        has_bytes && !self.x.iter().chain([&self.run]).any(Loop::changes_values)
    }
}

#[derive(Debug)]
pub struct Factors {
    terms: [Term; 2],
    has_shift: bool,
    /// The elements of an index of x.
    run: usize,
    /// The indices of x that share their values, or 0 for all; and the steps to those of the next
    /// group, and of the next plane.
    group: usize,
    by_group: [isize; 2],
    by_plane: [isize; 2],
}

impl Factors {
    /// The tiling's offsets and strides among the values then point into the new tables.
    pub fn new(tiling: &mut Tiling, blocks: &Blocks) -> Option<Self> {
        let (Shape::Converting(_, across, _), cast) = (tiling.shape, tiling.cast.clone()?) else {
            return None;
        };
        let (mode, [x_block, y_block]) = (tiling.mode(across)?, blocks.longest());
        let seam = LINE.div_ceil(length(&tiling.y)) * usize::from(tiling.converts_seams());
        let axes = &mut tiling.axes;
        let (along, longest, others) = match mode {
            ALONG_X => (
                [&[axes.run], &axes.x[..]].concat(),
                x_block * axes.run.count,
                &mut [][..],
            ),
            _ => (
                [&axes.y[..], &[Loop::new(1 + seam, 0, 0)]].concat(),
                y_block,
                &mut axes.x[..],
            ),
        };
        let mut others = Vec::from_iter(others.iter_mut().chain(&mut axes.outer));
        let terms = [0, 1].map(|which| {
            let along = (&along[..], longest + LINE, mode != PLAIN);
            Term::new(
                &cast.values[which],
                which,
                &mut axes.start,
                along,
                &mut others,
            )
        });
        let groups = axes
            .x
            .split_last()
            .filter(|(last, _)| mode == ALONG_Y && last.changes_values());
        Some(Self {
            terms,
            has_shift: cast.has_shift(),
            run: axes.run.count,
            group: groups.map_or(0, |(_, inner)| length(inner)),
            by_group: groups.map_or([0; 2], |(last, _)| last.values),
            by_plane: blocks.z(axes).values,
        })
    }
}

/// The scale and the shift from some element on.
#[derive(Clone, Copy)]
pub struct Values<'a, const MODE: u8> {
    factors: &'a Factors,
    first: [*const f32; 2],
    has_shift: bool,
}

/// Visits each plane of a sweep, with the first index of y of each of its rows of tiles.
#[inline(always)]
pub fn for_each_row_of_tiles<'a, const MODE: u8>(
    nest: &'a Nest,
    start: &Start,
    down: usize,
    mut visit: impl FnMut(Place, Values<'a, MODE>, usize),
) {
    let (Some(factors), [x, y, z]) = (nest.factors.as_deref(), start.first) else {
        return;
    };
    let index = [0, y, x * factors.run][usize::from(MODE)];
    let first = |which: usize| {
        (factors.terms[which].start(index).0).wrapping_offset(start.origin.0[SCALE + which])
    };
    let values = Values {
        factors,
        first: [first(0), first(1)],
        has_shift: factors.has_shift,
    };
    for plane in 0..start.lens[2] {
        let place = start.place.moved(nest.slides[2].by, plane);
        for y in (0..start.lens[1]).step_by(down) {
            visit(place, values.moved(factors.by_plane, z + plane), y);
        }
    }
}

impl<const MODE: u8> Values<'_, MODE> {
    #[inline(always)]
    fn moved(mut self, by: [isize; 2], times: usize) -> Self {
        for (first, by) in self.first.iter_mut().zip(by) {
            *first = first.wrapping_offset(by * times as isize);
        }
        self
    }

    /// From a plane's first element to the one at these indices of its sweep.
    #[inline(always)]
    pub fn at(self, start: &Start, [x, y]: [usize; 2]) -> Self {
        let Factors {
            run,
            group,
            by_group,
            ..
        } = *self.factors;
        match MODE {
            ALONG_X => self.moved([1; 2], x * run),
            ALONG_Y if group > 0 => self
                .moved(by_group, (start.first[0] + x) / group)
                .moved([1; 2], y),
            _ => self.moved([1; 2], y),
        }
    }

    /// The values of the scale (`which` is 0) or the shift for a vector, so many elements further.
    #[inline(always)]
    pub unsafe fn load<V: Words>(&self, which: usize, element: usize) -> V {
        V::load(self.first[which].add(element).cast())
    }

    /// The value for one element, repeated.
    #[inline(always)]
    pub unsafe fn repeat<V: Words>(&self, which: usize, element: usize) -> V {
        V::splat((*self.first[which].add(element)).to_bits())
    }

    #[inline(always)]
    pub unsafe fn apply<V: Words, const N: usize, const FROM: Type, const TO: Type>(
        &self,
        casts: Casts<FROM, TO>,
        floats: [V; N],
        term: impl Fn(usize, usize) -> V,
    ) -> [V; N] {
        match MODE {
            PLAIN => casts.quiet(floats),
            _ => apply(casts, floats, self.has_shift, term),
        }
    }
}
