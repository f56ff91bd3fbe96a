//! Finds a pattern of a few cache lines that a piece repeats, to be described by tables.
//!
//! Three interleaved byte channels repeat every 64 pixels, or 3 lines. Where a JIT would emit
//! code for those lines, the tables tell one fixed loop which bytes go where.

use std::ops::Range;

use super::{
    Extent, Loop, Offsets, Piece, Walk, gcd, is_whole_lines, length, offsets, source_extremes,
    sources, stepped,
};
use crate::machine::{LINE, PAGE};

const MAX_LINES: usize = 16;

/// The loop along which a pattern repeats. The walk's `x` counts its steps.
#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    /// The steps that one pattern covers.
    pub steps: usize,
    pub along: Loop,
}

impl Repeat {
    /// Visits where each pattern starts in both buffers. The last is moved back to end with
    /// `steps`, so it may write some bytes a second time.
    #[inline(always)]
    pub fn for_each(
        self,
        src: *const u8,
        dst: *mut u8,
        steps: Range<usize>,
        mut visit: impl FnMut(*const u8, *mut u8),
    ) {
        let mut at = self.along.step((src, dst), steps.start);
        let last = self.along.step((src, dst), steps.end - self.steps);
        loop {
            loop {
                visit(at.0, at.1);
                at = self.along.step(at, self.steps);
                if at.1 > last.1 {
                    break;
                }
            }
            if at.1 == self.along.step(last, self.steps).1 {
                break;
            }
            at = last;
        }
    }
}

/// A piece seen as a pattern of whole destination lines.
pub struct Pattern {
    /// From single bytes outwards. Those inside the one that steps `along` are contiguous in the
    /// destination; so is that one, unless they make whole lines.
    loops: Vec<Loop>,
    /// Which of `loops` that is.
    stepping: usize,
    along: Loop,
    outer: Vec<Loop>,
}

impl Pattern {
    /// The pattern that repeats most often, with all padding inside it.
    pub fn find(piece: &Piece) -> Option<Self> {
        let mut bytes = piece.width;
        let mut best: Option<(usize, usize)> = None;
        for (index, each) in piece.loops.iter().enumerate() {
            let steps = LINE / gcd(bytes, LINE);
            let contiguous = each.dst == bytes as isize;
            if (contiguous || steps == 1)
                && bytes * steps <= MAX_LINES * LINE
                && each.count >= steps
                && !piece.loops[index..].iter().any(Loop::is_padded)
                && best.is_none_or(|(other, theirs)| {
                    each.count / steps > piece.loops[other].count / theirs
                })
            {
                best = Some((index, steps));
            }
            if !contiguous || bytes * each.count > MAX_LINES * LINE {
                break;
            }
            bytes *= each.count;
        }
        let (index, steps) = best?;
        let along = piece.loops[index];
        let mut loops = vec![Loop::new(piece.width, 1, 1)];
        loops.extend(&piece.loops[..index]);
        loops.push(Loop::new(steps, along.src, along.dst));
        Some(Self {
            loops,
            stepping: index + 1,
            along,
            outer: piece.loops[index + 1..].to_vec(),
        })
    }

    /// Takes in outer loops that move less than `window` through the source, such as the planes of
    /// an image, so that their lines share loads.
    pub fn take_neighbours(&mut self, window: usize) {
        while let Some(next) = self.outer.iter().position(|each| {
            each.src.unsigned_abs() < window && self.line_count() * each.count <= MAX_LINES
        }) {
            self.loops.push(self.outer.remove(next));
        }
    }

    /// Lengthens the pattern until its source spans `bytes`; `None` if it cannot.
    pub fn span_source(&mut self, bytes: usize) -> Option<()> {
        while self.source_bytes() < bytes {
            self.double()?;
        }
        Some(())
    }

    /// Takes twice the steps; `None` if there are too few, or the lines become too many.
    pub fn double(&mut self) -> Option<()> {
        let steps = 2 * self.repeat().steps;
        self.loops[self.stepping] = Loop::new(steps, self.along.src, self.along.dst);
        (steps <= self.along.count && self.line_count() <= MAX_LINES).then_some(())
    }

    /// From the lowest source byte of one pattern to its highest.
    pub fn source_bytes(&self) -> usize {
        let [lowest, highest] = source_extremes(&self.loops);
        (highest - lowest) as usize + 1
    }

    /// A piece's start, moved to the first pattern's lowest source byte.
    pub fn start(&self, start: Offsets) -> Offsets {
        stepped(start, [source_extremes(&self.loops)[0], 0, 0, 0], 1)
    }

    /// The [`sources`] of the bytes of each line.
    pub fn sources(&self) -> Vec<isize> {
        sources(&self.loops)
    }

    /// The destination offset of each line.
    pub fn lines(&self) -> Vec<isize> {
        let contiguous = self.stepping + usize::from(self.steps_follow());
        let (contiguous, apart) = self.loops.split_at(contiguous);
        let mut loops = vec![Loop::new(length(contiguous) / LINE, 0, LINE as isize)];
        loops.extend(apart);
        offsets(&loops, |each| [each.dst]).into_flattened()
    }

    /// Whether each step starts in the destination where the one before it ends.
    pub fn steps_follow(&self) -> bool {
        self.along.dst == length(&self.loops[..self.stepping]) as isize
    }

    pub fn loops(&self) -> &[Loop] {
        &self.loops
    }

    /// The loop that the pattern repeats along.
    pub fn along(&self) -> Loop {
        self.along
    }

    /// Whether the source's lines are read again by later turns of an outer loop.
    pub fn rereads_source(&self) -> bool {
        self.outer
            .iter()
            .any(|each| (1..LINE).contains(&each.src.unsigned_abs()))
    }

    /// From a pattern's source to that of one that comes soon. A row that is read backwards ends far
    /// from where the next starts, so short ones look to the next row.
    pub fn source_ahead(&self) -> isize {
        match self.outer.first() {
            Some(next) if self.along.src < 0 && next.src.unsigned_abs() <= 4 * PAGE => next.src,
            _ => self
                .along
                .src
                .wrapping_mul(4 * self.repeat().steps as isize),
        }
    }

    pub fn line_count(&self) -> usize {
        length(&self.loops) / LINE
    }

    /// Whether all lines are the cache's, from the first pattern on that starts on one.
    pub fn keeps_alignment(&self) -> bool {
        is_whole_lines(self.repeat().steps as isize * self.along.dst)
            && self.lines().into_iter().all(is_whole_lines)
    }

    pub fn repeat(&self) -> Repeat {
        Repeat {
            steps: self.loops[self.stepping].count,
            along: self.along,
        }
    }

    /// Blocks stay in the first-level cache for the passes that are made over them; streamed ones
    /// have no passes, and are long since their ends are not streamed. If patterns lie far apart,
    /// a block has few, which keeps it on few pages; so it has if its source must stay cached.
    pub fn walk(&self, piece: &Piece, passes: usize, stream: bool) -> Walk {
        let repeat = self.repeat();
        let adjacent = repeat.steps * self.along.dst as usize <= MAX_LINES * LINE;
        let patterns = match (adjacent, stream) {
            _ if self.rereads_source() => (128 / repeat.steps).max(16),
            (true, true) => 512,
            (true, false) => (256 / passes / passes).max(16),
            (false, _) => 16,
        };
        let steps = Extent::new(self.along.count, patterns * repeat.steps, repeat.steps);
        Walk::new(
            self.start(piece.start),
            &self.outer,
            &[(steps, steps.longest() * self.along.distance())],
        )
    }
}
