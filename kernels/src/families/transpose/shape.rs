//! The tiles of a transpose, and which of them fit a pair of axes.

use std::ops::Deref;

use super::axes::Axes;
use super::converting::Kind;
use super::pixels::Pixels;
use crate::Isa;
use crate::machine::{LANE, LINE, Machine};
use crate::pieces::{DST, Loop, SRC, length, sources, step_by_lines};

/// How a tile is loaded and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A line from each of this many source rows becomes as many lines of the destination. If
    /// they make less than a line along y, destination rows follow each other without a gap.
    Lines(usize),
    /// Up to [`MOST_WORDS`] along x, a line along y, in elements of 4 bytes: see [`Packing`].
    Packed,
    /// A lane along x, a line along y.
    Gather,
    /// The same from half a line of each source row, and half a line or more along y.
    Halves(usize),
    /// The same for a line along y that runs on across the gaps between short destination rows,
    /// which its stores mask out.
    Masked,
    /// Up to a line along x, lane by lane, and half a line along y: a vector of AVX2.
    Vectors,
    /// A line along x, a lane along y.
    Scatter,
    /// A line along x, and all of y: pixels shorter than a lane, zipped as this many channels.
    Interleave(usize),
    /// The reverse, for pixels of up to half a lane.
    Deinterleave(usize),
    /// Three lanes each way, of elements such as pixels whose width is three times a power of two.
    Triples,
    /// This many elements along y, of any width, one at a time.
    Scalar(usize),
    /// So many elements along x and y, which it converts.
    Converting(Kind, usize, usize),
}

impl Shape {
    /// Elements along x and y.
    pub fn tile(self, width: usize) -> (usize, usize) {
        match self {
            Self::Lines(rows) | Self::Interleave(rows) => (LINE / width, rows),
            Self::Deinterleave(channels) => (channels, LINE / width),
            Self::Packed => (MOST_WORDS, LINE / WORD),
            Self::Gather => (LANE / width, LINE / width),
            Self::Halves(rows) => (LINE / 2 / width, rows),
            Self::Masked => (LINE / 2 / width, LINE / width),
            Self::Vectors => (LINE / width, LINE / 2 / width),
            Self::Scatter => (LINE / width, LANE / width),
            Self::Triples => (3 * LANE / width, 3 * LANE / width),
            Self::Scalar(rows) => (1, rows),
            Self::Converting(_, across, down) => (across, down),
        }
    }

    /// As a recipe names it.
    pub fn name(self) -> (&'static str, usize) {
        match self {
            Self::Lines(rows) => ("lines", rows),
            Self::Packed => ("packed", 0),
            Self::Gather => ("gather", 0),
            Self::Halves(rows) => ("halves", rows),
            Self::Masked => ("masked", 0),
            Self::Vectors => ("vectors", 0),
            Self::Scatter => ("scatter", 0),
            Self::Interleave(channels) => ("interleave", channels),
            Self::Deinterleave(channels) => ("deinterleave", channels),
            Self::Triples => ("triples", 0),
            Self::Scalar(rows) => ("scalar", rows),
            Self::Converting(kind, across, _) => (["pack", "unpack"][kind as usize], across),
        }
    }
}

/// The bytes of a packed element.
const WORD: usize = 4;

/// Half a line of them, and one more for the sake of 3x3 filters.
pub const MOST_WORDS: usize = 9;

/// How to pick the bytes of a short source row into words, so that a transpose of words does the
/// rest. From `abcd` to `ABcd4b16a4b`, four 3x3 filters of bytes become 9 words of 4 channels.
///
/// The tiles of [`Pixels`] keep their own picks here, and take a lane for a row.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    /// Less than a line, so that a pick of the line's last byte gives zero. Converting tiles pick
    /// nothing, and keep the bytes of a destination row of the tile here.
    pub row_bytes: usize,
    /// See [`Pixels::excess`].
    pub excess: usize,
    /// From two rows, half a line of words from each; then the words after those.
    pub picks: [[u8; LINE]; 2],
}

/// Axes, and the tile that moves them.
#[derive(Clone)]
pub struct Tiling {
    pub axes: Axes,
    pub shape: Shape,
    pub packing: Packing,
    /// The bits from one index of x to the next in the source, and those that an index has there.
    pub source_bits: [usize; 2],
}

impl Deref for Tiling {
    type Target = Axes;

    fn deref(&self) -> &Axes {
        &self.axes
    }
}

impl Axes {
    /// The shapes that can move these axes. Their tiles rely on each condition here.
    pub fn shapes(&self, machine: &Machine) -> impl Iterator<Item = Shape> + use<> {
        let (y, width, isa) = (&self.y, self.width, machine.isa);
        let (x_bytes, y_bytes) = (self.row_bytes(SRC), self.row_bytes(DST));
        // Equal columns of up to 16 lines or elements, so that the last overlaps little.
        let most = (16 * LINE / width).clamp(1, 16);
        let column = length(y).div_ceil(length(y).div_ceil(most));
        let shuffles = isa != Isa::Portable && self.is_dense(SRC) && self.is_dense(DST);
        let zips = shuffles && width.is_power_of_two() && width <= LANE;
        let rows = length(y).min(LINE / width);
        let rows_fill_lines = rows.is_power_of_two() && rows >= 4 && self.rows_fill_lines();
        let wide = zips && x_bytes >= LINE;
        let halves = zips && isa == Isa::Avx512 && width < LANE && x_bytes >= LINE / 2;
        let (has_gaps, converts) = (self.has_gaps, self.cast.is_some());
        let packs = zips && machine.permute_isa() == Isa::Avx512 && y_bytes >= LINE;
        [
            (wide && (y_bytes >= LINE || rows_fill_lines)).then_some(Shape::Lines(rows)),
            (halves && (y_bytes >= LINE || y_bytes == LINE / 2 && rows_fill_lines))
                .then_some(Shape::Halves(rows)),
            (zips && isa != Isa::Neon && x_bytes >= LANE && y_bytes >= LINE / 2)
                .then_some(Shape::Vectors),
            // A lane could reach past a short row, and of entries nothing says which is the last.
            (zips && (x_bytes >= LANE || !self.is_paged[SRC])).then_some(Shape::Gather),
            wide.then_some(Shape::Scatter),
            (self.destination_pixels().filter(|_| wide))
                .map(|pixels| Shape::Interleave(pixels.padded_channels())),
            (self.source_pixels().filter(|_| zips && y_bytes >= LINE))
                .map(|pixels| Shape::Deinterleave(pixels.padded_channels())),
            // Element by element, padding is better filled on its own.
            (!y.iter().any(Loop::is_padded)).then_some(Shape::Scalar(column)),
            (packs && self.splits_into_words()).then_some(Shape::Packed),
            halves.then_some(Shape::Masked),
            (shuffles && matches!(width, 3 | 6 | 12) && x_bytes.min(y_bytes) >= 3 * LANE)
                .then_some(Shape::Triples),
        ]
        .into_iter()
        .flatten()
        .filter(move |&shape| (shape == Shape::Masked) == has_gaps && !converts)
        .chain(self.converting_shapes(machine).into_iter().flatten())
    }

    /// If all of y makes a pixel that the next one follows, and no line is a whole number of them.
    fn destination_pixels(&self) -> Option<Pixels> {
        let (channels, width) = (length(&self.y), self.width);
        let pitch = channels * width;
        let follow = matches!(self.x[..], [only] if only.dst == pitch as isize);
        (follow && pitch < LANE && !channels.is_power_of_two()).then_some(Pixels {
            channels,
            width,
            pitch,
        })
    }

    /// If all of x makes a pixel, and a lane holds two or more.
    fn source_pixels(&self) -> Option<Pixels> {
        let (channels, width, pitch) = (length(&self.x), self.width, self.y[0].src.max(0) as usize);
        let pixels = Pixels {
            channels,
            width,
            pitch,
        };
        let is_even =
            matches!(self.y[..], [only] if !only.is_padded()) && pitch.is_multiple_of(width);
        let fits = is_even && channels > 1 && (channels * width..=LANE / 2).contains(&pitch);
        (fits && width.is_power_of_two() && pixels.excess() <= pixels.lane_step()).then_some(pixels)
    }

    fn splits_into_words(&self) -> bool {
        let (first, across, per_word) = (self.y[0], length(&self.x), WORD / self.width);
        let splits =
            first.count == per_word || !first.is_padded() && first.count.is_multiple_of(per_word);
        across <= MOST_WORDS
            && (per_word == 1 || splits && first.src == (across * self.width) as isize)
    }

    /// `shape` must be one of [`shapes`](Self::shapes).
    pub fn with_shape(self, shape: Shape) -> Tiling {
        let x_step = self.x.first().map_or(self.width, |each| each.src as usize);
        let mut tiling = Tiling {
            source_bits: [x_step.saturating_mul(8), 8 * self.width],
            axes: self,
            shape,
            packing: Packing {
                row_bytes: 0,
                excess: 0,
                picks: [[LINE as u8 - 1; LINE]; 2],
            },
        };
        match (shape, tiling.source_pixels(), tiling.destination_pixels()) {
            (Shape::Packed, ..) => tiling.pack(),
            (Shape::Converting(..), ..) => tiling.convert(),
            (Shape::Deinterleave(_), Some(pixels), _) => {
                tiling.packing = Packing {
                    row_bytes: pixels.lane_step(),
                    excess: pixels.excess(),
                    picks: pixels.sorting_picks(),
                };
            }
            (Shape::Interleave(_), _, Some(pixels)) => {
                tiling.packing.row_bytes = pixels.lane_step();
                tiling.packing.picks[0] = pixels.compacting_picks();
            }
            _ => {}
        }
        tiling
    }
}

impl Tiling {
    /// Its elements along x and y.
    pub fn tile(&self) -> (usize, usize) {
        self.shape.tile(self.width)
    }

    /// Turns it into a transpose of words.
    fn pack(&mut self) {
        let (first, across, width) = (self.y[0], length(&self.x), self.width);
        let per_word = WORD / width;
        let word = Loop {
            count: per_word,
            valid: first.valid.min(per_word),
            ..first
        };
        let row = [
            Loop::new(width, 1, 1),
            word,
            Loop::new(across, width as isize, 0),
        ];
        for (picks, sources) in (self.packing.picks.iter_mut()).zip(sources(&row).chunks(LINE / 2))
        {
            for (i, &source) in sources.iter().enumerate() {
                picks[i] = source.min(LINE as isize - 1) as u8;
                picks[LINE / 2 + i] = picks[i] + LINE as u8;
            }
        }
        self.packing.row_bytes = word.valid * across * width;
        self.axes.y[0] = Loop {
            valid: first.valid.div_ceil(per_word),
            ..Loop::new(
                first.count / per_word,
                first.src * per_word as isize,
                WORD as isize,
            )
        };
        (self.axes.width, self.source_bits[1]) = (WORD, 8 * WORD);
    }

    /// The bytes that each store of a tile has, if it is a multiple of that from the piece's start.
    pub fn store_bytes(&self) -> Option<usize> {
        let row_bytes = self.row_bytes(DST);
        let (bytes, row_bytes, rows) = match self.shape {
            // The rows of the first loop make one.
            Shape::Lines(rows) | Shape::Halves(rows) | Shape::Converting(.., rows)
                if rows * self.width < LINE =>
            {
                (LINE, self.x[0].count * row_bytes, &self.x[1..])
            }
            Shape::Lines(_)
            | Shape::Packed
            | Shape::Halves(_)
            | Shape::Gather
            | Shape::Converting(..)
            | Shape::Deinterleave(_) => (LINE, row_bytes, &self.x[..]),
            Shape::Vectors => (LINE / 2, row_bytes, &self.x[..]),
            // Its lanes make whole lines only in a long row.
            Shape::Scalar(_)
                if self.is_dense(DST) && self.width >= LINE && row_bytes >= 8 * LINE =>
            {
                (LANE, self.width, &self.x[..])
            }
            Shape::Scalar(_) if step_by_lines(&self.y) => (LINE, self.width, &self.x[..]),
            _ => return None,
        };
        let keeps = |each: &Loop| each.dst % bytes as isize == 0;
        let are_kept = rows.iter().chain(&self.outer).all(keeps);
        (row_bytes.is_multiple_of(bytes) && are_kept).then_some(bytes)
    }

    /// Whether its stores can bypass the caches as they are.
    pub fn can_stream(&self) -> bool {
        matches!(self.store_bytes(), Some(LINE | LANE))
    }
}
