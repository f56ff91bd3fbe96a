//! Cuts a conversion into blocks that fit in scratch, and have long rows on both sides.

use crate::families;
use crate::kernel::Scratch;
use crate::machine::LINE;
use crate::pieces::{
    Cast, DST, Extent, Loop, Offsets, Piece, SRC, length, source_extremes, stepped,
};
use crate::planner::{Step, Target};
use crate::rows::{self, MOST_WORDS};

/// What a block takes in scratch: little, so that reads and writes of memory overlap; or, if its
/// rows need that, more.
const BLOCK_BYTES: [usize; 2] = [8 << 10, 32 << 10];

/// The same in a near cache, where larger blocks only save setting them up.
const CACHED_BLOCK_BYTES: [usize; 2] = [24 << 10, 32 << 10];

/// The elements in a row that is worth its start: in the source, and in the destination, where
/// its ends cannot be streamed.
const ROW: [usize; 2] = [128, 512];

/// A piece as blocks. The conversion touches the buffer on one `side`.
pub struct Blocks<'a> {
    pub cast: &'a Cast,
    pub side: usize,
    /// The bytes of an element in scratch.
    pub size: usize,
    pub start: Offsets,
    /// In that side's order, each with its steps in a block. The first `in_row` make a row.
    pub inner: Vec<(Loop, Extent)>,
    pub in_row: usize,
    /// The inner loops of which a block has only some steps: one for each side at most.
    pub cuts: Vec<usize>,
    pub outer: Vec<Loop>,
}

/// The steps that a block has of the loops that are cut.
pub type Steps = [usize; 2];

impl<'a> Blocks<'a> {
    pub fn new(piece: &'a Piece, side: usize, target: &Target) -> Option<Self> {
        let cast = piece.cast.as_deref()?;
        let moved = [cast.to, cast.from][side];
        if !piece.moves() || piece.shares_bytes() || moved.bits() == 4 {
            return None;
        }
        let (mut start, size, mut loops) = (piece.start, moved.size(), piece.loops.clone());
        let mut outer =
            Vec::from_iter(loops.extract_if(.., |each| piece.is_paged(each) && !each.is_padded()));
        // The conversion reads forwards, and leaves flips to the move.
        for each in loops
            .iter_mut()
            .filter(|each| side == SRC && each.src < 0 && !each.is_padded())
        {
            (start, *each) = (stepped(start, each.by(), each.count - 1), each.reversed());
        }
        // A block has all of a padded loop.
        let least = |each: &Loop| if each.is_padded() { each.count } else { 1 };
        let mut inner = Vec::from_iter(
            loops
                .iter()
                .map(|each| (*each, Extent::new(each.count, least(each), 1))),
        );
        let is_cached = !target.in_memory && target.machine.has_near_cache;
        let block_bytes = if is_cached {
            CACHED_BLOCK_BYTES
        } else {
            BLOCK_BYTES
        };
        grow(&mut inner, 1 - side, side, size, block_bytes);
        grow(&mut inner, side, side, size, block_bytes);
        outer.extend(
            inner
                .extract_if(.., |(_, steps)| steps.longest() == 1)
                .map(|(each, _)| each),
        );
        let is_cut = |&index: &usize| inner[index].1.longest() < inner[index].0.count;
        let cuts = Vec::from_iter((0..inner.len()).filter(is_cut));
        let (mut in_row, mut row) = (0, 1);
        while let Some((each, _)) = inner.get(in_row)
            && each.by()[side] == row as isize
            && cuts.first().is_none_or(|&cut| in_row <= cut)
            && (!each.changes_values() || rows::suits_groups(row))
        {
            (in_row, row) = (in_row + 1, row * [each.valid, each.count][side]);
        }
        // Only along a row do the scale and the shift keep padding zero.
        let pads_rows = side == DST && inner[in_row..].iter().any(|(each, _)| each.is_padded());
        let is_paged = inner.iter().any(|(each, _)| piece.is_paged(each));
        let blocks = Self {
            cast,
            side,
            size,
            start,
            inner,
            in_row,
            cuts,
            outer,
        };
        let bytes = length(&blocks.converted(blocks.longest())) * size;
        (in_row > 0 && !pads_rows && !is_paged && bytes + 2 * LINE <= Scratch::BYTES)
            .then_some(blocks)
    }

    pub fn extents(&self) -> [Extent; 2] {
        let extent = |nth: usize| self.cuts.get(nth).map(|&cut| self.inner[cut].1);
        [0, 1].map(|nth| extent(nth).unwrap_or(Extent::new(1, 1, 1)))
    }

    pub fn longest(&self) -> Steps {
        self.extents().map(|extent| extent.longest())
    }

    /// The loops of a block with these steps, each with its stride in scratch.
    pub fn block(&self, steps: Steps) -> impl Iterator<Item = (Loop, isize)> {
        let mut scratch = 1;
        (self.inner.iter().enumerate()).map(move |(index, &(mut each, _))| {
            if let Some(nth) = self.cuts.iter().position(|&cut| cut == index) {
                (each.count, each.valid) = (steps[nth], steps[nth]);
            }
            let next = scratch * [each.valid, each.count][self.side] as isize;
            (each, std::mem::replace(&mut scratch, next))
        })
    }

    /// Those of its conversion, between a buffer and scratch.
    pub fn converted(&self, steps: Steps) -> Vec<Loop> {
        let converted = |(each, scratch): (Loop, isize)| match self.side {
            SRC => Loop {
                count: each.valid,
                dst: scratch,
                ..each
            },
            _ => Loop {
                src: scratch,
                ..each
            },
        };
        self.block(steps).map(converted).collect()
    }

    /// Its plain move. In its buffer that starts at the lowest byte, which lies this many bytes from the
    /// block's first element.
    pub fn mover(&self, steps: Steps, target: &Target) -> Option<(Step, isize)> {
        let (size, mut lowest_written) = (self.size as isize, 0);
        let in_bytes = |(each, scratch): (Loop, isize)| {
            let [src, dst] = [[scratch, each.dst], [each.src, scratch]][self.side];
            let moved = Loop {
                valid: each.valid,
                ..Loop::new(each.count, src.wrapping_mul(size), dst * size)
            };
            lowest_written += moved.dst.min(0) * (each.count - 1) as isize;
            if dst < 0 { moved.reversed() } else { moved }
        };
        let loops = Vec::from_iter(self.block(steps).map(in_bytes));
        let [lowest, highest] = source_extremes(&loops);
        let piece = Piece {
            start: [-lowest, 0, 0, 0],
            width: self.size,
            loops,
            src_bytes: (highest - lowest + size) as usize + [LINE, 0][self.side],
            ..Piece::default()
        };
        let target = Target {
            threads: 1,
            in_memory: target.in_memory && self.side == SRC,
            ..*target
        };
        let mover = Step::best(&piece.simplified(), families::of, &target)?;
        Some((mover, [lowest_written, lowest][self.side]))
    }
}

/// The steps of a loop that a block has on a side. A source has none for padding.
fn taken((each, steps): &(Loop, Extent), side: usize) -> usize {
    steps.longest().min([each.valid, each.count][side])
}

/// Lengthens a block's rows on the side that is `grown`, and sorts its loops as that side has them. The
/// move gets rows of a line or two. The conversion, which touches `side`, gets all the rest.
fn grow(
    loops: &mut [(Loop, Extent)],
    grown: usize,
    side: usize,
    size: usize,
    block_bytes: [usize; 2],
) {
    loops.sort_by_key(|(each, _)| {
        let stays = [each.valid, each.count][grown] == 1;
        (stays, each.by()[grown].unsigned_abs().wrapping_sub(1))
    });
    let (line, mut row) = (LINE / size, 1_usize);
    for index in 0..loops.len() {
        let (count, now) = (loops[index].0.count, loops[index].1.longest());
        let elements: usize = loops.iter().map(|each| taken(each, side)).product();
        let [usual, most] = block_bytes.map(|bytes| bytes / (size * elements / now).max(1));
        let (wanted, unit) = match grown == side {
            true if count <= most && row < ROW[side] => (count, 4 * MOST_WORDS),
            true => (usual.max(ROW[side].div_ceil(row).min(most)), 4 * MOST_WORDS),
            false if row >= line => return,
            false if row.saturating_mul(count) <= 3 * line => (count, line),
            false => ((2 * line).div_ceil(row), line),
        };
        if now < count {
            let unit = unit.div_ceil(row).next_power_of_two();
            loops[index].1 = Extent::new(count, wanted.max(now), unit);
        }
        if loops[index].1.longest() < count {
            return;
        }
        row *= taken(&loops[index], grown);
    }
}
