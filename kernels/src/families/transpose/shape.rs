//! Shares a piece's loops out between the two axes of a transpose, and lists the tiles that fit.
//!
//! `x` is the axis that is contiguous in the source, and `y` the one that is contiguous in the
//! destination. So a source row runs along x, and there is one for each index of y.

use super::pixels::Pixels;
use crate::Isa;
use crate::machine::{LANE, LINE, Machine};
use crate::pieces::{Loop, Piece, length, offsets};

/// Longer elements are copied as runs; up to here a transpose's blocking pays, as on
/// `reorder f16 32x1024x16x128 abcd acbd`.
const LONGEST_ELEMENT: usize = 8 * LINE;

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
    /// This many elements along y, of any width, one at a time.
    Scalar(usize),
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
            Self::Scalar(rows) => (1, rows),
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
            Self::Scalar(rows) => ("scalar", rows),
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
    /// Less than a line, so that a pick of the line's last byte gives zero.
    pub row_bytes: usize,
    /// See [`Pixels::excess`].
    pub excess: usize,
    /// From two rows, half a line of words from each; then the words after those.
    pub picks: [[u8; LINE]; 2],
}

/// Whose rows get a loop that would lengthen those of either side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lead {
    Destination,
    /// For `reorder s8 16x256x3x3 oihw hwio`, whose source rows would have 9 bytes.
    Source,
}

/// A piece as a transpose.
#[derive(Clone)]
pub struct Tiling {
    /// The bytes of an element.
    pub width: usize,
    pub packing: Packing,
    /// Innermost first. Only y has padding, and x may be empty.
    pub x: Vec<Loop>,
    pub y: Vec<Loop>,
    pub outer: Vec<Loop>,
    pub shape: Shape,
    /// The padding of y stands for gaps in the destination, which must not be written.
    pub has_gaps: bool,
    pub lead: Lead,
}

impl Tiling {
    /// The ways to see the piece as a transpose.
    pub fn all(piece: &Piece, lead: Lead) -> impl Iterator<Item = Self> {
        let ways = match lead {
            Lead::Destination => [
                Self::new(piece, &piece.loops, lead),
                Self::across_gaps(piece),
            ],
            Lead::Source => [Self::wide(piece), None],
        };
        ways.into_iter().flatten()
    }

    /// `None` unless both sides' rows are short, and one loop continues either.
    fn wide(piece: &Piece) -> Option<Self> {
        let (&[row, next, ..], width) = (&piece.loops[..], piece.width) else {
            return None;
        };
        let is_shared = row.count * width == next.dst
            && (piece.loops[2..].iter())
                .any(|each| each.src == width && each.count * width == next.src);
        let is_short = next.dst < LINE && next.src < LINE;
        (is_shared && is_short).then(|| Self::new(piece, &piece.loops, Lead::Source))?
    }

    /// With destination rows shorter than half a line lengthened to their pitch, so that y joins them.
    fn across_gaps(piece: &Piece) -> Option<Self> {
        let (&[row, next, ..], width) = (&piece.loops[..], piece.width) else {
            return None;
        };
        let bytes = row.count * width;
        let is_short =
            row.dst == width && bytes < LINE / 2 && (bytes + 1..bytes + LINE).contains(&next.dst);
        if !is_short || !next.dst.is_multiple_of(width) || piece.is_padded() {
            return None;
        }
        let mut loops = piece.loops.clone();
        loops[0].count = next.dst / width;
        Some(Self {
            has_gaps: true,
            ..Self::new(piece, &loops, Lead::Destination)?
        })
    }

    /// `None` if the piece is no transpose, or has padding that no tile can write.
    fn new(piece: &Piece, loops: &[Loop], lead: Lead) -> Option<Self> {
        if !piece.moves() || piece.width > LONGEST_ELEMENT {
            return None;
        }
        let (&first, outer) = loops.split_first()?;
        let (mut y, mut outer) = (vec![first], outer.to_vec());
        let nearer = (0..outer.len()).filter(|&i| outer[i].src < y[0].src);
        let nearest = nearer.min_by_key(|&i| (outer[i].src == 0, outer[i].src));
        let mut x = Vec::from_iter(nearest.map(|i| outer.remove(i)));
        // Both axes reach a line before either takes more.
        for bytes in [LINE, 8 * LINE] {
            let fills_lines = |axis: &[Loop]| (length(axis) * piece.width).is_multiple_of(LINE);
            // Then no tile is left part empty: `reorder f32 256x80x5x5 abcd Acdb16a`.
            let x_gains_more = bytes > LINE && fills_lines(&y) && !fills_lines(&x);
            let is_dense = |each: &Loop| !each.is_padded();
            if lead == Lead::Source || x_gains_more {
                grow(&mut x, &mut outer, bytes, |each| each.src, is_dense);
            }
            grow(&mut y, &mut outer, bytes, |each| each.dst, |_| true);
            grow(&mut x, &mut outer, bytes, |each| each.src, is_dense);
        }
        (!x.iter().chain(&outer).any(Loop::is_padded)).then_some(Self {
            width: piece.width,
            packing: Packing {
                row_bytes: 0,
                excess: 0,
                picks: [[LINE as u8 - 1; LINE]; 2],
            },
            x,
            y,
            outer,
            shape: Shape::Scalar(1),
            has_gaps: false,
            lead,
        })
    }

    /// The shapes that can move these axes. Their tiles rely on each condition here.
    pub fn shapes(&self, machine: &Machine) -> impl Iterator<Item = Shape> + use<> {
        let (Self { x, y, .. }, width, isa) = (self, self.width, machine.isa);
        let (x_bytes, y_bytes) = (length(x) * width, length(y) * width);
        // Equal columns of up to 16 lines or elements, so that the last overlaps little.
        let most = (16 * LINE / width).clamp(1, 16);
        let column = length(y).div_ceil(length(y).div_ceil(most));
        let zips = isa != Isa::Portable
            && x.first().is_some_and(|first| first.src == width)
            && y[0].dst == width
            && width.is_power_of_two()
            && width <= LANE;
        let rows = length(y).min(LINE / width);
        let rows_fill_lines = zips
            && rows.is_power_of_two()
            && rows >= 4
            && x[0].dst == y_bytes
            && (x.len() == 1 || (x[0].count * y_bytes).is_multiple_of(LINE));
        let wide = zips && x_bytes >= LINE;
        let halves = zips && isa == Isa::Avx512 && width < LANE && x_bytes >= LINE / 2;
        let has_gaps = self.has_gaps;
        let packs = zips && machine.permute_isa() == Isa::Avx512 && y_bytes >= LINE;
        [
            (wide && (y_bytes >= LINE || rows_fill_lines)).then_some(Shape::Lines(rows)),
            (halves && (y_bytes >= LINE || y_bytes == LINE / 2 && rows_fill_lines))
                .then_some(Shape::Halves(rows)),
            (zips && isa != Isa::Neon && x_bytes >= LANE && y_bytes >= LINE / 2)
                .then_some(Shape::Vectors),
            zips.then_some(Shape::Gather),
            wide.then_some(Shape::Scatter),
            (self.destination_pixels().filter(|_| wide))
                .map(|pixels| Shape::Interleave(pixels.padded_channels())),
            (self.source_pixels().filter(|_| zips && y_bytes >= LINE))
                .map(|pixels| Shape::Deinterleave(pixels.padded_channels())),
            // Element by element, padding is better filled on its own.
            (!y.iter().any(Loop::is_padded)).then_some(Shape::Scalar(column)),
            (packs && self.splits_into_words()).then_some(Shape::Packed),
            halves.then_some(Shape::Masked),
        ]
        .into_iter()
        .flatten()
        .filter(move |&shape| (shape == Shape::Masked) == has_gaps)
    }

    /// If all of y makes a pixel that the next one follows, and no line is a whole number of them.
    fn destination_pixels(&self) -> Option<Pixels> {
        let (channels, width) = (length(&self.y), self.width);
        let pitch = channels * width;
        let follow = matches!(self.x[..], [only] if only.dst == pitch);
        (follow && pitch < LANE && !channels.is_power_of_two()).then_some(Pixels {
            channels,
            width,
            pitch,
        })
    }

    /// If all of x makes a pixel, and a lane holds two or more.
    fn source_pixels(&self) -> Option<Pixels> {
        let (channels, width, pitch) = (length(&self.x), self.width, self.y[0].src);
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
        across <= MOST_WORDS && (per_word == 1 || splits && first.src == across * self.width)
    }

    /// `shape` must be one of [`shapes`](Self::shapes).
    pub fn with_shape(mut self, shape: Shape) -> Self {
        self.shape = shape;
        match (shape, self.source_pixels(), self.destination_pixels()) {
            (Shape::Packed, ..) => self.pack(),
            (Shape::Deinterleave(_), Some(pixels), _) => {
                self.packing = Packing {
                    row_bytes: pixels.lane_step(),
                    excess: pixels.excess(),
                    picks: pixels.sorting_picks(),
                };
            }
            (Shape::Interleave(_), _, Some(pixels)) => {
                self.packing.row_bytes = pixels.lane_step();
                self.packing.picks[0] = pixels.compacting_picks();
            }
            _ => {}
        }
        self
    }

    /// Turns it into a transpose of words.
    fn pack(&mut self) {
        let (first, across, per_word) = (self.y[0], length(&self.x), WORD / self.width);
        let word = Loop {
            count: per_word,
            valid: first.valid.min(per_word),
            ..first
        };
        let sources = offsets(
            &[
                Loop::new(self.width, 1, 1),
                word,
                Loop::new(across, self.width, 0),
            ],
            |each| each.src,
        );
        for (picks, sources) in self.packing.picks.iter_mut().zip(sources.chunks(LINE / 2)) {
            for (i, &source) in sources.iter().enumerate() {
                picks[i] = source.min(LINE - 1) as u8;
                picks[LINE / 2 + i] = picks[i] + LINE as u8;
            }
        }
        self.packing.row_bytes = word.valid * across * self.width;
        self.y[0] = Loop {
            count: first.count / per_word,
            valid: first.valid.div_ceil(per_word),
            src: first.src * per_word,
            dst: WORD,
        };
        self.width = WORD;
    }
}

/// Adds loops that continue `axis` in the buffer that `stride` picks, until it spans `bytes`.
fn grow(
    axis: &mut Vec<Loop>,
    others: &mut Vec<Loop>,
    bytes: usize,
    stride: impl Fn(&Loop) -> usize,
    fits: impl Fn(&Loop) -> bool,
) {
    while let Some(span) = axis
        .last()
        .and_then(|last| last.count.checked_mul(stride(last)))
        && (1..bytes).contains(&span)
        && let Some(next) = others
            .iter()
            .position(|each| stride(each) == span && fits(each))
    {
        axis.push(others.remove(next));
    }
}
