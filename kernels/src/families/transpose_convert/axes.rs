//! Shares a conversion's loops out between the two axes of its tiles. All counts are in elements.

use super::factors::{EITHER, PER_ROW, PER_TILE, PLAIN};
use super::{pack, pixels, unpack};
use crate::Isa;
use crate::machine::{LANE, LINE, Machine};
use crate::pieces::{Cast, Loop, Offsets, Piece, SRC, fuse, length, stepped};
use crate::rows::{self, Access};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tile {
    /// Zips a lane of each source row, and takes the elements out of the words.
    Unpack,
    /// The same where source rows lie at most a word apart, so that one shuffle zips them.
    Pixels,
    /// Puts the elements of a few source rows into words, and zips those.
    Pack,
}

impl Tile {
    pub const ALL: [Self; 3] = [Self::Unpack, Self::Pixels, Self::Pack];

    pub fn name(self) -> &'static str {
        ["unpack", "pixels", "pack"][self as usize]
    }
}

/// The longest run of pixels that takes in a further loop.
const LONG_ROW: usize = 4 << 10;

pub struct Axes<'a> {
    pub cast: &'a Cast,
    pub tile: Tile,
    pub isa: Isa,
    pub start: Offsets,
    /// Innermost first. Only y has padding, and x runs forwards in the source.
    pub x: Vec<Loop>,
    pub y: Vec<Loop>,
    pub outer: Vec<Loop>,
    /// The indices of x in a tile.
    pub across: usize,
    /// A word of the destination is contiguous in the source too, and y's first loop.
    pub has_runs: bool,
    /// Source rows may start in the middle of a byte.
    pub splits_bytes: bool,
    x_comes_first: bool,
}

impl<'a> Axes<'a> {
    /// Unless x comes first, it gets only what y leaves, and tiles have one index of it.
    pub fn new(
        piece: &'a Piece,
        (tile, x_comes_first): (Tile, bool),
        machine: &Machine,
    ) -> Option<Self> {
        let (cast, (&first, outer)) = (piece.cast.as_deref()?, piece.loops.split_first()?);
        let ([from, to], is_padded) = ([cast.from.bits(), cast.to.bits()], piece.is_padded());
        let suits_types = match tile {
            Tile::Unpack => from <= 32,
            Tile::Pixels => {
                (8..=32).contains(&from)
                    && to > 4
                    && first.src != 1
                    && first.src.unsigned_abs() <= 32 / from
                    && !is_padded
            }
            Tile::Pack => from > 4 && to > 4,
        };
        let has_code = suits_types && rows::has_vector_code(cast, Access::Contiguous, machine.isa);
        if !has_code
            || is_padded && !x_comes_first
            || first.dst != 1
            || !piece.moves()
            || piece.shares_bytes()
            || to == 4 && is_padded
        {
            return None;
        }
        let mut axes = Self {
            cast,
            tile,
            isa: if tile == Tile::Pixels {
                machine.permute_isa()
            } else {
                machine.isa
            },
            start: piece.start,
            x: Vec::new(),
            y: vec![first],
            outer: outer.to_vec(),
            across: 1,
            has_runs: tile == Tile::Pack
                && to < 32
                && first
                    == Loop {
                        values: first.values,
                        ..Loop::new(32 / to, 1, 1)
                    },
            splits_bytes: false,
            x_comes_first,
        };
        if x_comes_first {
            axes.take_x(piece)?;
        } else {
            axes.grow_y(8);
            // A second loop still saves setting up a block for each row.
            axes.take_x(piece)
                .unwrap_or_else(|| axes.x.push(Loop::ONCE));
        }
        // Both axes fill a tile before either takes more.
        for tiles in [1, 8] {
            axes.grow_y(tiles);
            axes.grow_x(tiles);
        }
        let is_odd = |each: &Loop| each.src % 2 != 0;
        let mut others = axes.y.iter().chain(&axes.outer);
        axes.splits_bytes = from == 4
            && (axes.start[SRC] % 2 != 0
                || axes.step() != 1
                || axes.across == 1
                || others.any(is_odd));
        if tile == Tile::Pack {
            axes.isa = rows::isa_for_rows_of(length(&axes.x), axes.isa);
            axes.across = words(axes.isa);
        }
        let is_whole =
            tile != Tile::Pixels || length(&axes.y) >= axes.down() && axes.has_one_value_per_row();
        (is_whole && !axes.outer.iter().any(Loop::is_padded)).then_some(axes)
    }

    /// Starts x with the loop that is nearest in the source; `None` if that does not suit the tile.
    fn take_x(&mut self, piece: &Piece) -> Option<()> {
        let suits = |&index: &usize| {
            !self.outer[index].is_padded() && !piece.is_paged_by(SRC, self.outer[index].src)
        };
        let distance = |&index: &usize| self.outer[index].src.unsigned_abs().wrapping_sub(1);
        let nearest = (0..self.outer.len()).filter(suits).min_by_key(distance)?;
        let step = self.outer[nearest].src.unsigned_abs();
        let in_window = |bytes: usize| {
            (8 * bytes / self.cast.from.bits() - 1)
                .checked_div(step)
                .unwrap_or(0)
                + 1
        };
        self.across = match self.tile {
            _ if !self.x_comes_first => 1,
            Tile::Unpack => in_window(LANE),
            Tile::Pixels => in_window(4),
            Tile::Pack if step == self.run() => words(self.isa),
            Tile::Pack => 1,
        };
        (self.across > 1 || !self.x_comes_first).then(|| self.push_x(nearest))
    }

    fn push_x(&mut self, index: usize) {
        let mut each = self.outer.remove(index);
        if each.src < 0 {
            (self.start, each) = (
                stepped(self.start, each.by(), each.count - 1),
                each.reversed(),
            );
        }
        self.x.push(each);
    }

    /// Adds loops that continue it in the source, until it has so many tiles.
    fn grow_x(&mut self, tiles: usize) {
        while let span = length(&self.x).saturating_mul(self.step())
            && self.across > 1
            && length(&self.x) < tiles * self.across
            && let Some(next) = (self.outer.iter())
                .position(|each| each.src.unsigned_abs() == span && !each.is_padded())
        {
            self.push_x(next);
        }
    }

    /// The same in the destination. Pixels must follow each other in the source too.
    fn grow_y(&mut self, tiles: usize) {
        let (is_pixels, stride) = (self.tile == Tile::Pixels, self.y[0].src);
        while let len = length(&self.y) as isize
            && (len as usize)
                < if is_pixels {
                    LONG_ROW
                } else {
                    tiles * self.down()
                }
            && let Some(next) = (self.outer.iter()).position(|each| {
                each.dst == len && (!is_pixels || each.src == len * stride && each.values == [0; 2])
            })
        {
            self.y.push(self.outer.remove(next));
        }
    }

    /// As a recipe names it.
    pub fn name(&self) -> (&'static str, usize) {
        (self.tile.name(), usize::from(!self.x_comes_first))
    }

    /// The indices of y in a tile: a line's worth, or half of that in a 4-bit type.
    pub fn down(&self) -> usize {
        LINE / self.cast.to.size()
    }

    /// The source's elements from one index of x to the next.
    pub fn step(&self) -> usize {
        self.x[0].src as usize
    }

    /// The elements in a run.
    pub fn run(&self) -> usize {
        if self.has_runs { self.y[0].count } else { 1 }
    }

    /// How often a tile must load its scales and shifts.
    pub fn mode(&self) -> u8 {
        let rows_agree = match self.tile {
            Tile::Pack => is_constant(&self.y[usize::from(self.has_runs)..], 0),
            _ => is_constant(&self.x, self.across),
        };
        match self.cast.has_arithmetic {
            false => PLAIN,
            true if rows_agree => PER_TILE,
            true if self.has_one_value_per_row() => PER_ROW,
            true => EITHER,
        }
    }

    /// Whether the floats of a tile's row share their scale and shift. Tiles move along y.
    pub fn has_one_value_per_row(&self) -> bool {
        match self.tile {
            Tile::Pack => {
                is_constant(&self.y[..usize::from(self.has_runs)], 0)
                    && is_constant(&self.x, self.across)
            }
            _ => is_constant(&self.y, 0) && !self.y.iter().any(Loop::is_padded),
        }
    }

    pub fn row_bytes(&self) -> usize {
        self.cast.to.bytes_for(length(&self.y))
    }

    /// Whether each destination row starts where the one before it ends.
    pub fn rows_follow(&self) -> bool {
        matches!(unscaled(&self.x)[..], [only] if only.dst == length(&self.y) as isize)
    }

    /// Whether all rows of a plane start at the same place in a line, and are one at least.
    pub fn rows_are_aligned(&self) -> bool {
        let is_aligned = |each: &Loop| each.dst % self.down() as isize == 0;
        self.cast.to.bits() > 4 && self.row_bytes() >= LINE && self.x.iter().all(is_aligned)
    }

    /// Whether rows are a lane or two, which are copied as such.
    pub fn has_lane_rows(&self) -> bool {
        self.tile == Tile::Pack && self.row_bytes() <= 2 * LANE
    }

    pub fn can_stream(&self) -> bool {
        match self.has_lane_rows() {
            true => self.rows_follow() && self.row_bytes().is_multiple_of(LANE),
            false => {
                (self.rows_are_aligned() || self.is_by_rows())
                    && (self.tile == Tile::Pack || !self.y.iter().any(Loop::is_padded))
            }
        }
    }

    /// Whether each row is fitted to its own lines, since a tile writes only one and it is long.
    pub fn is_by_rows(&self) -> bool {
        self.across == 1 && self.tile == Tile::Pixels && self.row_bytes() >= 32 * LINE
    }

    /// Rough cycles for each line of the destination.
    pub fn estimate(&self) -> f32 {
        let (x_len, y_len, lanes) = (length(&self.x), length(&self.y), words(self.isa) as f32);
        let (columns, lines) = (
            x_len.div_ceil(self.across) as f32,
            y_len.next_multiple_of(
                self.down()
                    / if self.tile == Tile::Pack && y_len > self.down() {
                        2
                    } else {
                        1
                    },
            ) as f32
                / self.down() as f32,
        );
        let vectors = self.down() as f32 / lanes;
        let has_own_code = match self.tile {
            Tile::Pack => pack::own_code(self).is_some(),
            Tile::Unpack => unpack::own_code(self).is_some(),
            Tile::Pixels => pixels::own_code(self).is_some(),
        };
        // Other pairs of types branch on them for each vector.
        let per_vector = if has_own_code { 1.0 } else { 2.0 };
        let per_row = per_vector * (0.7 + vectors);
        let (per_tile, per_row) = match self.tile {
            Tile::Unpack if self.splits_bytes => (8.0 + 6.0 * self.down() as f32, per_row),
            Tile::Unpack => (8.0 + 0.7 * self.down() as f32, per_row),
            Tile::Pixels => (2.0 + vectors, per_row - 0.2),
            Tile::Pack => {
                let per_word = 4 / self.cast.to.size();
                let words = y_len.div_ceil(per_word).min(LINE / 4) as f32;
                let per_row = match (self.has_lane_rows(), self.can_stream()) {
                    (true, true) => 0.15 * words,
                    (true, false) => 1.5 + 0.15 * words,
                    (false, _) => 0.5 + 32.0 / lanes,
                };
                (16.0 + words * (0.5 + per_word as f32 * per_vector), per_row)
            }
        };
        // Accesses that span two lines wait for both.
        let is_joined = self.rows_follow() && self.has_lane_rows();
        let spans_lines = !(self.rows_are_aligned() || self.is_by_rows() || is_joined);
        let per_row = per_row + if spans_lines { 3.0 } else { 0.0 };
        let splits_loads = self.tile == Tile::Pack && x_len < self.across;
        let per_tile = per_tile * if splits_loads { 1.6 } else { 1.0 };
        let plane = 120.0 + lines * (columns * per_tile + x_len as f32 * per_row);
        plane * LINE as f32 / (x_len as f32 * self.row_bytes() as f32)
    }
}

/// Whether the scale and the shift change only at multiples of `tile` indices; for 0, never.
fn is_constant(axis: &[Loop], tile: usize) -> bool {
    let varying = axis.iter().position(|each| each.values != [0; 2]);
    varying.is_none_or(|first| length(&axis[..first]).is_multiple_of(tile))
}

/// The words in a vector.
pub fn words(isa: Isa) -> usize {
    match isa {
        Isa::Avx512 => LINE / 4,
        Isa::Avx2 => LINE / 8,
        _ => LANE / 4,
    }
}

/// With the loops joined that only a scale or a shift kept apart.
pub fn unscaled(loops: &[Loop]) -> Vec<Loop> {
    let mut loops = Vec::from_iter(loops.iter().map(|each| Loop {
        values: [0; 2],
        ..*each
    }));
    fuse(&mut loops);
    loops
}
