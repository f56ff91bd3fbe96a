//! Tiles that convert as they transpose, for the usual pairs of types.
//!
//! A conversion's axes are those of a move in the destination's type. Its tiles zip 32-bit words,
//! each of which holds a few elements of the narrower type, so they take as few shuffles as a move of
//! that type would. Unlike other tiles, they can store just some of their rows.

mod factors;
mod pack;
mod unpack;

use std::hint::select_unpredictable;
use std::ops::Range;

use layoutbench_layouts::DType;

pub use factors::Factors;

use super::axes::Axes;
use super::estimate::{CROWDED_ROWS, set_conflicts};
use super::grid::Nest;
use super::shape::{Shape, Tiling};
use super::sweep::{Start, Sweep};
use super::tiles::Place;
use crate::Isa;
use crate::kernel::ZEROS;
use crate::machine::{LANE, LINE, Machine};
use crate::pieces::{
    Cast, DST, Loop, PADDING, Piece, SRC, byte_offset, length, rows_in_one_set, step_by_lines,
};
use crate::planner::{Stores, Target};
use crate::simd::{Vector, opaque, rarely, with_vector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Narrows a few source rows into words, and zips those.
    Pack,
    /// Zips a lane of each source row, and widens the elements of the words.
    Unpack,
}

/// The piece as a move of the destination's type, and the loop that it takes into its width: a word
/// of the destination that is contiguous in the source too. `None` if no tile could convert it.
pub fn as_move(piece: &Piece, cast: &Cast) -> Option<(Piece, Loop)> {
    if cast.from.bits() == 4 && piece.has_odd_entries[SRC] {
        return None;
    }
    let (mut moved, size) = (piece.clone(), cast.to.size());
    let strides = (moved.loops.iter_mut()).flat_map(|each| [&mut each.src, &mut each.dst]);
    for offset in strides.chain(&mut moved.start[..2]) {
        *offset = offset.checked_mul(size as isize)?;
    }
    (moved.width, moved.paged_from) = (size, piece.paged_from.map(|from| from * size));
    let mut run = *piece.loops.first().filter(|_| cast.to.bits() > 4)?;
    if [run.count * size, run.valid * size] == [4; 2] && [run.src, run.dst] == [1; 2] {
        moved.loops.remove(0);
        moved.width = 4;
    } else {
        run = Loop::ONCE;
    }
    Some((moved, run))
}

impl Axes {
    /// The shapes that can convert these axes. Their tiles rely on each condition here.
    pub fn converting_shapes(&self, machine: &Machine) -> [Option<Shape>; 3] {
        let (Some(cast), true) = (&self.cast, self.is_dense(DST) && !self.has_gaps) else {
            return [None; 3];
        };
        let ([x_len, y_bytes], width) = ([length(&self.x), self.row_bytes(DST)], self.width);
        let (bits, down, is_dense) = (cast.from.bits(), LINE / width, self.is_dense(SRC));
        let shape = |kind, across: usize, down: usize, fits: bool| {
            let shape = Shape::Converting(kind, across, down);
            (fits && x_len >= across && self.code(shape, machine).is_some()).then_some(shape)
        };
        // Rows of a lane or two are stored as whole lines, if they make such.
        let is_short = matches!(y_bytes, 16 | 32) && self.rows_fill_lines();
        let pack = |isa: Isa| {
            let down = if is_short { y_bytes / width } else { down };
            shape(Kind::Pack, isa.words(), down, is_dense && y_bytes >= LANE)
        };
        let is_even = |offset: isize| offset % (2 * width as isize) == 0;
        let mut others = self.y.iter().chain(&self.outer);
        let keeps_bytes = bits > 4
            || is_even(self.start[SRC])
                && self.x.first().is_some_and(|first| first.count % 2 == 0)
                && others.all(|each| is_even(each.src));
        let widens = y_bytes >= LINE && self.run.count == 1;
        [
            pack(machine.isa),
            (machine.isa == Isa::Avx512)
                .then(|| pack(Isa::Avx2))
                .flatten(),
            shape(
                Kind::Unpack,
                8 * LANE / bits,
                down,
                widens && is_dense && keeps_bytes,
            ),
        ]
    }

    /// That of a converting shape, if its types and its scales have such.
    pub fn code(&self, shape: Shape, machine: &Machine) -> Option<Sweep> {
        let (Shape::Converting(kind, across, _), Some(cast)) = (shape, &self.cast) else {
            return None;
        };
        let (mode, has_runs) = (self.mode(across)?, self.run.count > 1);
        match kind {
            Kind::Pack => {
                use pack::code;
                let is_narrow = across < machine.isa.words();
                let isa = if is_narrow { Isa::Avx2 } else { machine.isa };
                with_vector!(isa, code(cast, mode, has_runs), portable: None)
            }
            Kind::Unpack => {
                use unpack::code;
                with_vector!(machine.isa, code(cast, mode), portable: None)
            }
        }
    }

    /// Rough cycles for each line of the destination.
    pub fn converting_estimate(&self, kind: Kind, [across, down]: [usize; 2], isa: Isa) -> f32 {
        let (x_len, y_len, row_bytes) = (length(&self.x), length(&self.y), self.row_bytes(DST));
        let size = self.cast.as_ref().map_or(4, |cast| cast.to.size());
        let waste = |len: usize, tile: usize| len.next_multiple_of(tile) as f32 / len as f32;
        let words = if kind == Kind::Pack {
            across
        } else {
            isa.words()
        };
        // Narrower vectors have more ports.
        let vectors = if words < isa.words() {
            1.6
        } else {
            (LINE / 4 / words + 1) as f32 / 2.0
        };
        let per_line = match kind {
            Kind::Pack => {
                let valid = self.y.iter().map(|each| each.valid).product::<usize>();
                let lanes = valid.next_multiple_of(LANE / self.width) as f32 / y_len as f32;
                let by_lanes = (y_len % down) as f32 / y_len as f32;
                let zips = (1.0 + 6.0 / size as f32) * lanes.min(1.5) + 2.5;
                // In short source rows that lie anywhere, most lines are loaded twice or more.
                let rereads = x_len < 4 * across && !x_len.is_multiple_of(LINE / 4);
                zips * waste(x_len, across) * vectors * if rereads { 1.2 } else { 1.0 }
                    + 2.0 * by_lanes
            }
            Kind::Unpack => {
                (2.0 * waste(x_len, across) + 6.0 / size as f32) * waste(y_len, down) * vectors
            }
        };
        // Each row of tiles lists its source rows.
        let per_line = per_line + (8 + down / 2) as f32 / x_len as f32;
        // Stores that span two lines wait for both.
        let spans_lines = down * self.width == LINE && !step_by_lines(&self.x);
        let planes = self
            .nearest
            .map_or(1, |index| self.outer[index].count.min(4));
        let set_up = 20.0 + 100.0 / planes as f32;
        per_line
            + (1.0 + 2.0 / size as f32) * f32::from(spans_lines)
            + set_up * LINE as f32 / (x_len * row_bytes) as f32
    }

    /// What that estimate is multiplied by where rows evict each other, which two passes avoid.
    pub fn converting_penalty(
        &self,
        kind: Kind,
        down: usize,
        stores: Stores,
        target: &Target,
    ) -> f32 {
        let [from, to] =
            (self.cast.as_ref()).map_or([1; 2], |cast| [cast.from, cast.to].map(DType::bits));
        let pitch = (self.y[0].src / (to / 8).max(1) as isize).wrapping_mul(from as isize) / 8;
        match (kind, stores) {
            _ if !target.machine.has_near_cache => 1.0,
            // These tiles always follow the source: `convert bf16 f32 57x2048 ba ab`.
            (Kind::Unpack, Stores::Cached) if set_conflicts(&self.x, LINE, DST) > CROWDED_ROWS => {
                3.0
            }
            (Kind::Unpack, Stores::Staged) => 1.4,
            // `convert f32 u8 1x67x32x32 abcd acdb`
            (Kind::Pack, _) if rows_in_one_set(self.y[0].valid.min(down), pitch) > CROWDED_ROWS => {
                1.3
            }
            _ => 1.0,
        }
    }
}

impl Tiling {
    /// Gives the source its real strides.
    pub fn convert(&mut self) {
        let Some(cast) = self.cast.clone() else {
            return;
        };
        let (axes, size) = (&mut self.axes, cast.to.size() as isize);
        let strides = (axes.y.iter_mut().chain(&mut axes.outer)).map(|each| &mut each.src);
        for offset in strides.chain([&mut axes.start[SRC]]) {
            *offset = byte_offset(*offset / size, cast.from.bits());
        }
        self.source_bits = [cast.from.bits() * self.run.count; 2];
        self.packing.row_bytes = self.tile().1 * self.width;
    }
}

/// The most bytes of a source row in a block, if padding is to be read from [`ZEROS`] beside it.
/// A tile may start up to a vector of runs before its block.
pub const LONGEST_PADDED_ROW: usize = ZEROS.len() - 4 * LINE;

/// Where each of a tile's source rows starts, which spares its loads the questions of padding.
#[inline(always)]
unsafe fn list_rows(place: &Place, first: usize, rows: &mut [*const u8]) {
    let zeros = ZEROS
        .as_ptr()
        .wrapping_add(ZEROS.len() - LONGEST_PADDED_ROW);
    for (y, row) in rows.iter_mut().enumerate() {
        // SAFETY: the caller names rows of the tile.
        let offset = unsafe { place.src_rows.add(first + y).read() };
        *row = select_unpredictable(offset == PADDING, zeros, place.src.wrapping_offset(offset));
    }
}

/// The same table, which the compiler would otherwise copy to another part of the stack.
#[inline(always)]
fn in_place<T>(table: &T) -> &T {
    // SAFETY: the address is the reference's own.
    unsafe { &*opaque(std::ptr::from_ref(table).cast()).cast() }
}

/// Visits each tile along x: its first index, its place, and those of its rows that it stores. One
/// that is not full is moved back, as far as the plane allows.
#[inline(always)]
unsafe fn for_each_column<V: Vector>(
    (nest, start): (&Nest, &Start),
    mut place: Place,
    across: usize,
    mut visit: impl FnMut(usize, Place, Range<usize>),
) {
    let (along, ahead, len) = (nest.slides[0], start.ahead, start.lens[0]);
    let (mut x, mut rows) = (0, 0..across);
    loop {
        if let Some(ahead) = ahead {
            // SAFETY: the caller has the instruction set.
            unsafe { ahead.fetch::<V>(ahead.per_tile) };
        }
        if x + across > len {
            rarely();
            let back = (x + across - len).min(start.first[0] + x);
            // With many rows of its own, it is faster if it stores the others again.
            if start.stream || len < across || 4 * (len - x) <= across {
                rows = back..back + len - x;
            }
            (x, place) = (
                x.wrapping_sub(back),
                place.moved(along.by, back.wrapping_neg()),
            );
        }
        visit(x, place, rows.clone());
        (x, place) = (x.wrapping_add(across), place.moved(along.by_tile, 1));
        if x >= len {
            return;
        }
    }
}
