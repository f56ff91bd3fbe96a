//! The scales and shifts of a tile. Its floats lie along one axis, and its rows along the other.

// These are vector operations on tables that the grid made long enough.
#![allow(unsafe_op_in_unsafe_fn)]

use super::blocks::Strip;
use super::grid::Grid;
use crate::rows::casts::{Casts, Type};
use crate::rows::terms::Term;
use crate::simd::{Words, unrolled};

/// When a tile's code loads them: never, as there are none.
pub const PLAIN: u8 = 0;
/// For each tile at most, since all its rows have the same.
pub const PER_TILE: u8 = 1;
/// For each row, which has one value of each.
pub const PER_ROW: u8 = 2;
/// As often as they change, whatever the vectors hold.
pub const EITHER: u8 = 3;

/// One term, as a strip sees it.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    term: &'a Term,
    /// The value of the strip's first element, and that element's place in its group.
    values: *const f32,
    within: usize,
    /// Each row's offset among the values.
    rows: *const isize,
}

impl<'a> Factor<'a> {
    /// The scale and the shift.
    #[inline(always)]
    pub fn both(grid: &'a Grid, strip: &Strip) -> [Self; 2] {
        let of = |which: usize| {
            let (term, rows) = (&grid.terms[which], strip.term_rows.cast::<isize>());
            let (values, within) = term.start(strip.first);
            let (values, rows) = (
                values.wrapping_offset(strip.terms[which]),
                rows.wrapping_add(which),
            );
            Self {
                term,
                values,
                within,
                rows,
            }
        };
        [of(0), of(1)]
    }

    /// With its first element that many further.
    #[inline(always)]
    pub fn moved(self, elements: usize) -> Self {
        let values = self
            .values
            .wrapping_add(self.term.passed(self.within + elements));
        Self { values, ..self }
    }

    /// A row's first value, repeated.
    #[inline(always)]
    pub unsafe fn first<V: Words>(&self, row: usize) -> V {
        V::splat((*self.values.offset(*self.rows.add(2 * row))).to_bits())
    }

    /// The values of `N` vectors, each of which starts in a row at an index.
    #[inline(always)]
    pub unsafe fn vectors<V: Words, const N: usize>(
        &self,
        place: impl Fn(usize) -> (usize, usize),
    ) -> [V; N] {
        let mut vectors = [V::splat(0); N];
        if self.term.is_uniform() {
            unrolled!(N <= 4, |i| vectors[i] = self.first(place(i).0));
            return vectors;
        }
        unrolled!(N <= 4, |i| {
            let (row, index) = place(i);
            let (passed, picks) = self.term.picks(self.within + index);
            let values = self.values.offset(*self.rows.add(2 * row)).add(passed);
            vectors[i] = V::load(values.cast()).permute_words(picks);
        });
        vectors
    }
}

/// Scales and shifts the floats, if the conversion does.
#[inline(always)]
pub unsafe fn apply<V: Words, const N: usize, const FROM: Type, const TO: Type>(
    casts: Casts<FROM, TO>,
    mut floats: [V; N],
    [scales, shifts]: [[V; N]; 2],
    has_arithmetic: bool,
) -> [V; N] {
    if !has_arithmetic {
        return casts.quiet(floats);
    }
    unrolled!(N <= 4, |i| floats[i] =
        floats[i].mul(scales[i]).add(shifts[i]));
    floats
}
