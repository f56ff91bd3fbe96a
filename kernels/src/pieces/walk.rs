//! The order in which a step's blocks are visited, and how threads enter it in the middle.

use std::fmt;
use std::ops::Range;

use super::{Loop, Offsets, stepped};

/// An index range that a kernel covers itself, cut into blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    len: usize,
    block: usize,
    /// Where the last block starts. It takes in a remainder shorter than a tile.
    last: usize,
}

impl Extent {
    const ONE: Self = Self {
        len: 1,
        block: 1,
        last: 0,
    };

    /// Blocks of about `block` indices: whole tiles, and never less than one unless `len` is.
    pub fn new(len: usize, block: usize, tile: usize) -> Self {
        let block = (block / tile).max(1) * tile;
        let last = len.saturating_sub(tile) / block * block;
        Self { len, block, last }
    }

    /// The same blocks, but that the last has `least` indices unless it is the only one.
    pub fn with_last_of(self, least: usize) -> Self {
        let last = self.len.saturating_sub(least) / self.block * self.block;
        Self {
            last: last.min(self.last),
            ..self
        }
    }

    pub fn cuts_at_multiples_of(&self, indices: usize) -> bool {
        self.last == 0 || self.block.is_multiple_of(indices)
    }

    fn blocks(&self) -> usize {
        self.last / self.block + 1
    }

    /// The one or two lengths that its blocks have.
    pub fn lengths(&self) -> impl Iterator<Item = usize> + use<> {
        let last = self.len - self.last;
        (self.last > 0 && self.block != last)
            .then_some(self.block)
            .into_iter()
            .chain([last])
    }

    /// The most indices in one block.
    pub fn longest(&self) -> usize {
        self.block.min(self.len).max(self.len - self.last)
    }

    #[inline(always)]
    fn from(&self, start: usize) -> Range<usize> {
        start..if start == self.last {
            self.len
        } else {
            start + self.block
        }
    }
}

/// What a kernel works on in one go.
#[derive(Clone, Debug)]
pub struct Block {
    /// Where index 0 of every extent lies.
    pub at: Offsets,
    pub x: Range<usize>,
    pub y: Range<usize>,
    pub z: Range<usize>,
}

/// [`Offsets`], and an index along each extent.
type Position = [isize; 7];

#[derive(Clone, Copy, Debug, PartialEq)]
struct Level {
    count: usize,
    step: Position,
    /// A step of this level, less the full rounds of all faster ones. It may wrap.
    carry: Position,
    /// Levels that move less through memory advance first.
    distance: usize,
}

/// A loop nest over a piece's outer loops and the blocks of up to three extents.
#[derive(Clone, Debug, PartialEq)]
pub struct Walk {
    start: Position,
    /// The fastest first.
    levels: Vec<Level>,
    extents: [Extent; 3],
    blocks: usize,
}

impl Walk {
    /// With each extent comes the distance, in bytes, by which its blocks rank among the loops.
    pub fn new(start: Offsets, outer: &[Loop], ranked: &[(Extent, usize)]) -> Self {
        let mut extents = [Extent::ONE; 3];
        let mut levels = Vec::with_capacity(outer.len() + ranked.len());
        let mut add = |count: usize, step: Position, distance: usize| {
            levels.push(Level {
                count,
                step,
                carry: step,
                distance,
            });
        };
        for (index, &(extent, distance)) in ranked.iter().enumerate().rev() {
            extents[index] = extent;
            let mut step = [0; 7];
            step[4 + index] = extent.block as isize;
            add(extent.blocks(), step, distance);
        }
        for each in outer {
            add(each.count, position(each.by()), each.distance());
        }
        levels.retain(|level| level.count > 1);
        levels.sort_by_key(|level| level.distance);
        let mut back = [0; 7];
        for level in &mut levels {
            level.carry = stepped(back, level.step, 1);
            back = stepped(back, level.step, (level.count - 1).wrapping_neg());
        }
        Self {
            start: position(start),
            blocks: levels.iter().map(|level| level.count).product(),
            levels,
            extents,
        }
    }

    pub fn blocks(&self) -> usize {
        self.blocks
    }

    /// The steps in all of those of its outer loops that `picks` names.
    pub fn steps_of(&self, picks: impl Fn(&Loop) -> bool) -> usize {
        let as_loop = |level: &Level| Loop::new(level.count, level.step[0], level.step[1]);
        let picked = self.levels.iter().map(as_loop).filter(picks);
        picked.map(|each| each.count).product()
    }

    /// Visits these blocks in turn, each with the one that follows it in the whole walk.
    #[inline(always)]
    pub fn for_each(&self, blocks: Range<usize>, mut visit: impl FnMut(Block, Block)) {
        let (mut at, mut rest) = (self.start, blocks.start);
        for level in &self.levels {
            if rest == 0 {
                break;
            }
            (at, rest) = (
                stepped(at, level.step, rest % level.count),
                rest / level.count,
            );
        }
        // The fastest level is counted, and the others are found from its rounds.
        let fastest = self.levels.first().map_or(1, |level| level.count);
        let (mut rounds, mut index) = match blocks.start {
            0 => (0, 0),
            first => (first / fastest, first % fastest),
        };
        for _ in blocks {
            let block = self.block(at);
            index += 1;
            if index < fastest {
                at = stepped(at, self.levels[0].carry, 1);
            } else {
                (rounds, index) = (rounds + 1, 0);
                let mut rest = rounds;
                for level in self.levels.iter().skip(1) {
                    if rest % level.count != 0 {
                        at = stepped(at, level.carry, 1);
                        break;
                    }
                    rest /= level.count;
                }
            }
            visit(block, self.block(at));
        }
    }

    #[inline(always)]
    pub fn start(&self) -> Offsets {
        self.block(self.start).at
    }

    #[inline(always)]
    fn block(&self, [src, dst, scale, shift, x, y, z]: Position) -> Block {
        let [xs, ys, zs] = &self.extents;
        Block {
            at: [src, dst, scale, shift],
            x: xs.from(x as usize),
            y: ys.from(y as usize),
            z: zs.from(z as usize),
        }
    }
}

fn position([src, dst, scale, shift]: Offsets) -> Position {
    [src, dst, scale, shift, 0, 0, 0]
}

impl fmt::Display for Walk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "\n    from offset {} to {}",
            self.start[0], self.start[1]
        )?;
        for Level { count, step, .. } in self.levels.iter().rev() {
            match *step {
                [src, dst, .., 0, 0, 0] => write!(f, "\n    {count} times, by {src} and {dst}")?,
                [.., x, 0, 0] => write!(f, "\n    {count} blocks of {x} across")?,
                [.., y, 0] => write!(f, "\n    {count} blocks of {y} down")?,
                [.., z] => write!(f, "\n    {count} blocks of {z} times")?,
            }
        }
        Ok(())
    }
}
