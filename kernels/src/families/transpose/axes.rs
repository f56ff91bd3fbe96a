//! Shares a piece's loops out between the two axes of a transpose.
//!
//! `x` is the axis that is contiguous in the source, and `y` the one that is contiguous in the
//! destination. So a source row runs along x, and there is one for each index of y.

use crate::machine::LINE;
use crate::pieces::{DST, Loop, Offsets, Piece, SRC, fuse, length, stepped};
use crate::planner::Converts;

/// Longer elements are copied as runs; up to here a transpose's blocking pays, as on
/// `reorder f16 32x1024x16x128 abcd acbd`.
const LONGEST_ELEMENT: usize = 8 * LINE;

/// Whose rows get a loop that would lengthen those of either side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lead {
    Destination,
    /// For `reorder s8 16x256x3x3 oihw hwio`, whose source rows would have 9 bytes.
    Source,
}

/// A piece as a transpose. A conversion's strides are those that both buffers would have in the
/// type that is moved.
#[derive(Clone)]
pub struct Axes {
    pub start: Offsets,
    /// The bytes that move as one.
    pub width: usize,
    /// Innermost first. Only y has padding, and x may be empty. It runs forwards in the source.
    pub x: Vec<Loop>,
    pub y: Vec<Loop>,
    pub outer: Vec<Loop>,
    /// The padding of y stands for gaps in the destination, which must not be written.
    pub has_gaps: bool,
    pub lead: Lead,
    pub converts: Option<Converts>,
    /// Its 4-bit elements first get a byte each.
    pub unpacks: bool,
    /// The bytes of a conversion's element as it is moved; else 1.
    pub size: usize,
    /// The loops of a conversion that lie within `width`.
    pub run: Vec<Loop>,
}

impl Axes {
    /// The ways to see the piece as a transpose.
    pub fn all(piece: &Piece, lead: Lead) -> impl Iterator<Item = Self> {
        let ways = match (&piece.cast, lead) {
            (Some(cast), _) => [Converts::First, Converts::Last].map(|converts| {
                let size = match converts {
                    Converts::First => cast.to.size(),
                    Converts::Last => cast.from.size(),
                };
                Self::new(piece, lead, Some(converts), size).split()
            }),
            (None, Lead::Destination) => {
                let axes = Self::new(piece, lead, None, 1);
                [axes.clone().split(), axes.across_gaps()]
            }
            (None, Lead::Source) => [Self::new(piece, lead, None, 1).split(), None],
        };
        ways.into_iter().flatten().filter(|_| piece.moves())
    }

    /// With all loops outside of both axes.
    fn new(piece: &Piece, lead: Lead, converts: Option<Converts>, size: usize) -> Self {
        let in_bytes = |each: &Loop| Loop {
            src: each.src.wrapping_mul(size as isize),
            dst: each.dst * size as isize,
            ..*each
        };
        let (mut outer, mut run) = (Vec::from_iter(piece.loops.iter().map(in_bytes)), Vec::new());
        let mut width = piece.width * size;
        while let Some(&first) = outer.first()
            && [first.src, first.dst] == [width as isize; 2]
            && !first.is_padded()
        {
            width *= first.count;
            run.push(outer.remove(0));
        }
        let [src, dst, scale, shift] = piece.start;
        Self {
            start: [src * size as isize, dst * size as isize, scale, shift],
            width,
            x: Vec::new(),
            y: Vec::new(),
            outer,
            has_gaps: false,
            lead,
            converts,
            unpacks: converts == Some(Converts::Last)
                && (piece.cast.as_ref()).is_some_and(|cast| cast.from.bits() == 4),
            size,
            run,
        }
    }

    /// Whether both sides' rows are short, and one loop continues either.
    fn has_shared_loop(&self) -> bool {
        let (&[row, next, ref others @ ..], width) = (&self.outer[..], self.width as isize) else {
            return false;
        };
        let continues = |each: &Loop| each.src == width && each.is_continued_by(&next, SRC);
        let is_shared = row.count as isize * width == next.dst && others.iter().any(continues);
        is_shared && next.dst.max(next.src) < LINE as isize
    }

    /// With destination rows shorter than half a line lengthened to their pitch, so that y joins them.
    fn across_gaps(mut self) -> Option<Self> {
        let (&[row, next, ..], width) = (&self.outer[..], self.width) else {
            return None;
        };
        let (bytes, pitch) = (row.count * width, next.dst as usize);
        let is_short = bytes < LINE / 2 && (bytes + 1..bytes + LINE).contains(&pitch);
        let is_dense = row.dst == width as isize && !self.outer.iter().any(Loop::is_padded);
        if !is_short || !is_dense || !pitch.is_multiple_of(width) {
            return None;
        }
        (self.outer[0].count, self.has_gaps) = (pitch / width, true);
        self.split()
    }

    /// Takes the axes from the outer loops. `None` if the piece is no transpose, or has padding that
    /// no tile can write.
    fn split(mut self) -> Option<Self> {
        let suits_lead = self.lead == Lead::Destination || self.has_shared_loop();
        if self.width > LONGEST_ELEMENT || self.outer.is_empty() || !suits_lead {
            return None;
        }
        self.y.push(self.outer.remove(0));
        let distance = |i: &usize| self.outer[*i].src.unsigned_abs();
        // A conversion's block has no third loop, so it takes any for its second.
        let is_near =
            |i: &usize| distance(i) < self.y[0].src.unsigned_abs() || self.converts.is_some();
        let nearer = (0..self.outer.len()).filter(is_near);
        if let Some(nearest) = nearer.min_by_key(|i| (distance(i) == 0, distance(i))) {
            self.take(nearest, SRC);
        }
        // Both axes reach a line before either takes more.
        for bytes in [LINE, 8 * LINE] {
            let fills_lines = |axis: &[Loop]| (length(axis) * self.width).is_multiple_of(LINE);
            // Then no tile is left part empty: `reorder f32 256x80x5x5 abcd Acdb16a`.
            let x_gains_more = bytes > LINE && fills_lines(&self.y) && !fills_lines(&self.x);
            if self.lead == Lead::Source || x_gains_more {
                self.grow(SRC, bytes);
            }
            self.grow(DST, bytes);
            self.grow(SRC, bytes);
        }
        (!self.x.iter().chain(&self.outer).any(Loop::is_padded)).then_some(self)
    }

    /// The axis that is contiguous on this side.
    pub fn along(&self, side: usize) -> &[Loop] {
        [&self.x, &self.y][side]
    }

    /// Adds loops that continue a side's axis, until it spans `bytes`.
    fn grow(&mut self, side: usize, bytes: usize) {
        while let Some(last) = self.along(side).last()
            && let Some(span) = last.count.checked_mul(last.by()[side].unsigned_abs())
            && (1..bytes).contains(&span)
            && let Some(next) = self.outer.iter().position(|each| {
                each.by()[side].unsigned_abs() == span && (side == DST || !each.is_padded())
            })
        {
            self.take(next, side);
        }
    }

    /// Moves an outer loop to a side's axis, turned so that it runs forwards there.
    fn take(&mut self, index: usize, side: usize) {
        let mut each = self.outer.remove(index);
        if each.by()[side] < 0 {
            self.start = stepped(self.start, each.by(), each.count - 1);
            (each.src, each.dst, each.values) = (-each.src, -each.dst, each.values.map(|by| -by));
        }
        [&mut self.x, &mut self.y][side].push(each);
    }

    /// With the loops joined that only a scale or a shift kept apart, which tiles do not read.
    pub fn for_tiles(&self) -> Self {
        let mut joined = self.clone();
        for axis in [&mut joined.x, &mut joined.y] {
            axis.iter_mut().for_each(|each| each.values = [0; 2]);
            fuse(axis);
        }
        joined
    }

    /// The bytes of the rows that are contiguous on this side.
    pub fn row_bytes(&self, side: usize) -> usize {
        length(self.along(side)) * self.width
    }

    /// Whether the elements of a side's rows lie side by side.
    pub fn is_dense(&self, side: usize) -> bool {
        (self.along(side).first()).is_some_and(|first| first.by()[side] == self.width as isize)
    }

    /// Whether each destination row starts where the one before it ends.
    pub fn rows_follow(&self) -> bool {
        matches!(self.x[..], [only] if only.dst == self.row_bytes(DST) as isize)
    }
}
