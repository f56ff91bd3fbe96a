//! A problem as rectangular pieces of nested loops, and the ways to see and walk them.

mod cut;
mod pattern;
mod walk;

pub use cut::{Digits, MAX_PIECES, cut, spans};
pub use pattern::{Pattern, Repeat};
pub use walk::{Block, Extent, Walk};

use std::sync::Arc;

use crate::convert::Region;
use crate::machine::{LINE, WAY_BYTES};

/// In a table of source offsets: there is no source, write zeros.
pub const PADDING: usize = usize::MAX;

/// `count` steps through both buffers, with strides in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub count: usize,
    /// Steps from here on lie in the destination's padding and have no source.
    pub valid: usize,
    pub src: usize,
    pub dst: usize,
}

impl Loop {
    pub const ONCE: Self = Self::new(1, 0, 0);

    pub const fn new(count: usize, src: usize, dst: usize) -> Self {
        Self {
            count,
            valid: count,
            src,
            dst,
        }
    }

    pub fn is_padded(&self) -> bool {
        self.valid < self.count
    }

    /// How far a step moves in the buffer where it moves less. Near loops belong inside far ones.
    pub fn distance(&self) -> usize {
        self.src.min(self.dst)
    }

    /// Whether its padding shares cache lines with elements, and is small enough for a table.
    /// Other padding is cheaper to fill on its own.
    pub fn pads_within_lines(&self) -> bool {
        self.dst < LINE && self.count * self.dst <= 16 * LINE
    }

    /// One loop that does the work of this one inside `outer`, if there is one.
    pub fn fused(self, outer: Self) -> Option<Self> {
        let valid = if self.count.checked_mul(self.dst) != Some(outer.dst) {
            return None;
        } else if outer.valid == 1 {
            self.valid
        } else if !self.is_padded() && self.count.checked_mul(self.src) == Some(outer.src) {
            self.count * outer.valid
        } else {
            return None;
        };
        Some(Self {
            count: self.count * outer.count,
            valid,
            ..self
        })
    }
}

/// Nested loops around a run of `width` bytes that is contiguous in both buffers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Piece {
    /// Where it starts in each buffer, in bytes.
    pub src: usize,
    pub dst: usize,
    pub width: usize,
    /// Once simplified, by rising destination stride.
    pub loops: Vec<Loop>,
    /// All of it is padding; the source offsets mean nothing.
    pub is_zeros: bool,
    /// The size of the source buffer: 0 if the elements are in place, and only padding is written.
    pub src_bytes: usize,
    /// For a conversion, its loops. The piece then has only their size, as its width.
    pub region: Option<Arc<Region>>,
}

impl Piece {
    /// One run that is all of both buffers.
    pub fn whole(bytes: usize) -> Self {
        Self {
            width: bytes,
            src_bytes: bytes,
            ..Self::default()
        }
    }

    pub fn moves(&self) -> bool {
        !self.is_zeros && self.src_bytes > 0
    }

    pub fn is_padded(&self) -> bool {
        self.loops.iter().any(Loop::is_padded)
    }

    /// Its bytes in the destination.
    pub fn bytes(&self) -> usize {
        self.width * length(&self.loops)
    }

    /// About the bytes of the cache lines that it stores to.
    pub fn stored_bytes(&self) -> usize {
        let (bytes, outer) = match self.loops.iter().position(Loop::is_padded) {
            Some(index) if !self.moves() => {
                let padded = self.loops[index];
                let padding = ((padded.count - padded.valid) * padded.dst).next_multiple_of(LINE);
                (padding.min(padded.count * padded.dst), index + 1)
            }
            _ => (self.width.max(usize::from(self.is_zeros) * LINE), 0),
        };
        bytes.saturating_mul(length(&self.loops[outer..]))
    }

    /// The same moves in the fewest loops around the widest run.
    pub fn simplified(mut self) -> Self {
        self.loops.retain(|each| each.count > 1);
        if self.is_zeros {
            self.src = 0;
            for each in &mut self.loops {
                *each = Loop::new(each.count, each.dst, each.dst);
            }
        }
        self.loops.sort_unstable_by_key(|each| each.dst);
        self.loops
            .dedup_by(|outer, inner| inner.fused(*outer).map(|both| *inner = both).is_some());
        if let Some(&inner) = self.loops.first()
            && inner == Loop::new(inner.count, self.width, self.width)
        {
            self.width *= inner.count;
            self.loops.remove(0);
        }
        self
    }

    /// The part of the outermost padded loop that has a source, and the part that is padding.
    pub fn split_padding(mut self) -> [Self; 2] {
        let index = self.loops.iter().rposition(Loop::is_padded);
        let index = index.expect("only padded pieces are split");
        let padded = self.loops[index];
        let mut zeros = self.clone();
        zeros.is_zeros = true;
        zeros.dst += padded.valid * padded.dst;
        zeros.loops[index].count -= padded.valid;
        self.loops[index].count = padded.valid;
        [self.simplified(), zeros.simplified()]
    }
}

/// The steps of `loops` in all.
pub fn length(loops: &[Loop]) -> usize {
    loops.iter().map(|each| each.count).product()
}

/// The source offset of the last step of `loops` that has one.
pub fn last_source(loops: &[Loop]) -> usize {
    loops.iter().map(|each| (each.valid - 1) * each.src).sum()
}

/// Whether every step of `loops` moves by whole lines of the destination.
pub fn step_by_lines(loops: &[Loop]) -> bool {
    loops.iter().all(|each| each.dst.is_multiple_of(LINE))
}

/// The offset of every step of `loops`, innermost first, by the stride that `stride` picks.
pub fn offsets(loops: &[Loop], stride: impl Fn(&Loop) -> usize) -> Vec<usize> {
    let mut table = Vec::with_capacity(length(loops));
    table.push(0);
    for each in loops {
        let inner = table.len();
        table.resize(inner * each.count, PADDING);
        let (first, rest) = table.split_at_mut(inner);
        for (step, repeat) in (1..each.valid).zip(rest.chunks_exact_mut(inner)) {
            let shift = step * stride(each);
            for (offset, start) in repeat.iter_mut().zip(&*first) {
                *offset = start.saturating_add(shift);
            }
        }
    }
    table
}

/// How many of `rows` that lie `stride` bytes apart fall into one set of the first-level cache.
pub fn rows_in_one_set(rows: usize, stride: usize) -> usize {
    rows.div_ceil(WAY_BYTES / gcd(stride, WAY_BYTES))
}

pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
