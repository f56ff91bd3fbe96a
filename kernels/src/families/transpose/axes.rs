//! Shares a piece's loops out between the two axes of a transpose.
//!
//! `x` is the axis that is contiguous in the source, and `y` the one that is contiguous in the
//! destination. So a source row runs along x, and there is one for each index of y.

use std::sync::Arc;

use super::converting::as_move;
use crate::machine::LINE;
use crate::pieces::{Cast, DST, Loop, Offsets, Piece, SRC, is_whole_lines, length, stepped};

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

/// A piece as a transpose.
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
    /// The rows of the source, or of the destination, are entries of a table.
    pub is_paged: [bool; 2],
    /// Which of the outer loops a block may take in.
    pub nearest: Option<usize>,
    pub cast: Option<Arc<Cast>>,
    /// See [`as_move`].
    pub run: Loop,
}

impl Axes {
    /// The ways to see the piece as a transpose.
    pub fn all(piece: &Piece, lead: Lead) -> impl Iterator<Item = Self> {
        let ways = match &piece.cast {
            _ if !piece.moves() => None,
            Some(cast) => as_move(piece, cast).map(|(moved, run)| Self::of_move(&moved, run, lead)),
            None => Some(Self::of_move(piece, Loop::ONCE, lead)),
        };
        ways.into_iter().flatten().flatten()
    }

    fn of_move(piece: &Piece, run: Loop, lead: Lead) -> [Option<Self>; 2] {
        let axes = Self {
            start: piece.start,
            width: piece.width,
            x: Vec::new(),
            y: Vec::new(),
            outer: piece.loops.clone(),
            has_gaps: false,
            lead,
            is_paged: [false; 2],
            nearest: None,
            cast: piece.cast.clone(),
            run,
        };
        let across_gaps = (lead == Lead::Destination).then(|| axes.across_gaps());
        [axes.split(), across_gaps.flatten()].map(|axes| axes?.with_pages(piece))
    }

    /// `None` if the entries of a table would lie along a row.
    fn with_pages(mut self, piece: &Piece) -> Option<Self> {
        self.is_paged = [piece.has_paged(SRC, &self.y), piece.has_paged(DST, &self.x)];
        let even = (0..self.outer.len()).filter(|&index| !piece.is_paged(&self.outer[index]));
        self.nearest = even.min_by_key(|&index| self.outer[index].distance());
        let is_only_runs = self.is_paged[SRC] && self.x.is_empty();
        (!is_only_runs && !piece.has_paged(SRC, &self.x) && !piece.has_paged(DST, &self.y))
            .then_some(self)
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
    fn across_gaps(&self) -> Option<Self> {
        let (&[row, next, ..], width) = (&self.outer[..], self.width) else {
            return None;
        };
        let (bytes, pitch) = (row.count * width, next.dst as usize);
        let is_short = bytes < LINE / 2 && (bytes + 1..bytes + LINE).contains(&pitch);
        let is_dense = row.dst == width as isize && !self.outer.iter().any(Loop::is_padded);
        if !is_short || !is_dense || !pitch.is_multiple_of(width) {
            return None;
        }
        let mut axes = self.clone();
        (axes.outer[0].count, axes.has_gaps) = (pitch / width, true);
        axes.split()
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
        let is_near = |i: &usize| distance(i) < self.y[0].src.unsigned_abs();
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
            && !(side == SRC && self.has_long_seam())
            && let Some(next) = self.outer.iter().position(|each| {
                each.by()[side].unsigned_abs() == span && (side == DST || !each.is_padded())
            })
        {
            self.take(next, side);
        }
    }

    /// Whether short destination rows follow each other for several tiles. A further loop of x would
    /// put gaps between them, and so leave no seam for a buffer that starts within a line.
    fn has_long_seam(&self) -> bool {
        let bytes = self.row_bytes(DST);
        self.rows_follow()
            && bytes.is_multiple_of(LINE)
            && bytes <= 4 * LINE
            && self.row_bytes(SRC) >= 3 * LINE
    }

    /// Moves an outer loop to a side's axis, turned so that it runs forwards there.
    fn take(&mut self, index: usize, side: usize) {
        let mut each = self.outer.remove(index);
        if each.by()[side] < 0 {
            self.start = stepped(self.start, each.by(), each.count - 1);
            each = each.reversed();
        }
        [&mut self.x, &mut self.y][side].push(each);
    }

    /// The bytes of the rows that are contiguous on this side.
    pub fn row_bytes(&self, side: usize) -> usize {
        length(self.along(side)) * self.width
    }

    /// Whether the elements of a side's rows lie side by side.
    pub fn is_dense(&self, side: usize) -> bool {
        (self.along(side).first()).is_some_and(|first| first.by()[side] == self.width as isize)
    }

    /// Whether destination rows that are shorter than a line follow each other, for whole lines.
    pub fn rows_fill_lines(&self) -> bool {
        let follow = |first: &Loop| {
            first.dst == self.row_bytes(DST) as isize
                && (self.x.len() == 1 || is_whole_lines(first.count as isize * first.dst))
        };
        self.x.first().is_some_and(follow)
    }

    /// Whether each destination row starts where the one before it ends.
    pub fn rows_follow(&self) -> bool {
        matches!(self.x[..], [only] if only.dst == self.row_bytes(DST) as isize)
    }
}
