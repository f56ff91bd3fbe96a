//! The one kind of loop that every job is made of, and what follows from a nest of them.

use crate::machine::{LINE, WAY_BYTES};

/// A place, or a step, in the source, the destination, the scale and the shift.
pub type Offsets = [isize; 4];

pub const SRC: usize = 0;
pub const DST: usize = 1;
/// The shift's follows.
pub const SCALE: usize = 2;

/// In a table of source offsets: there is no source, write zeros.
pub const PADDING: isize = isize::MAX;

/// `count` steps through all the arrays. A flip is a negative stride in the source, and a group
/// that shares a scale is a loop whose stride there is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub count: usize,
    /// Steps from here on lie in the destination's padding and have no source.
    pub valid: usize,
    pub src: isize,
    pub dst: isize,
    /// The strides among the values of the scale and of the shift.
    pub values: [isize; 2],
}

impl Loop {
    pub const ONCE: Self = Self::new(1, 0, 0);

    pub const fn new(count: usize, src: isize, dst: isize) -> Self {
        Self {
            count,
            valid: count,
            src,
            dst,
            values: [0; 2],
        }
    }

    #[inline(always)]
    pub fn of(count: usize, [src, dst, scale, shift]: Offsets) -> Self {
        Self {
            values: [scale, shift],
            ..Self::new(count, src, dst)
        }
    }

    #[inline(always)]
    pub fn by(&self) -> Offsets {
        [self.src, self.dst, self.values[0], self.values[1]]
    }

    /// Both addresses, this many steps further.
    #[inline(always)]
    pub fn step(&self, (src, dst): (*const u8, *mut u8), times: usize) -> (*const u8, *mut u8) {
        (
            src.wrapping_offset(self.src * times as isize),
            dst.wrapping_offset(self.dst * times as isize),
        )
    }

    /// The same steps from the last to the first.
    pub fn reversed(&self) -> Self {
        let reversed = Self::of(self.count, self.by().map(|stride| -stride));
        Self {
            valid: self.valid,
            ..reversed
        }
    }

    /// Whether a step leads to another scale or shift.
    pub fn changes_values(&self) -> bool {
        self.values != [0; 2]
    }

    pub fn is_padded(&self) -> bool {
        self.valid < self.count
    }

    /// How far a step moves in the buffer where it moves less. Near loops belong inside far ones.
    pub fn distance(&self) -> usize {
        self.src.unsigned_abs().min(self.dst.unsigned_abs())
    }

    /// Whether `outer` goes on, in one of the arrays, where this loop ends.
    pub fn is_continued_by(&self, outer: &Self, array: usize) -> bool {
        self.by()[array].checked_mul(self.count as isize) == Some(outer.by()[array])
    }

    /// One loop that does the work of this one inside `outer`, if there is one.
    fn fused(self, outer: Self) -> Option<Self> {
        let valid = if !self.is_continued_by(&outer, DST) {
            return None;
        } else if outer.valid == 1 {
            self.valid
        } else if !self.is_padded() && (0..4).all(|array| self.is_continued_by(&outer, array)) {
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

/// Joins each loop with the next wherever one can do the work of both.
pub fn fuse(loops: &mut Vec<Loop>) {
    loops.dedup_by(|outer, inner| inner.fused(*outer).map(|both| *inner = both).is_some());
}

/// `times` may be a wrapped negative number.
#[inline(always)]
pub fn stepped<const N: usize>(mut at: [isize; N], by: [isize; N], times: usize) -> [isize; N] {
    for i in 0..N {
        at[i] = at[i].wrapping_add(by[i].wrapping_mul(times as isize));
    }
    at
}

/// The steps of `loops` in all.
pub fn length(loops: &[Loop]) -> usize {
    loops.iter().map(|each| each.count).product()
}

/// The lowest and the highest source offset of the steps of `loops`.
pub fn source_extremes(loops: &[Loop]) -> [isize; 2] {
    let reaches = || (loops.iter()).map(|each| (each.valid - 1) as isize * each.src);
    [
        reaches().map(|reach| reach.min(0)).sum(),
        reaches().map(|reach| reach.max(0)).sum(),
    ]
}

pub fn is_whole_lines(bytes: isize) -> bool {
    bytes % LINE as isize == 0
}

/// Whether every step of `loops` moves by whole lines of the destination.
pub fn step_by_lines(loops: &[Loop]) -> bool {
    loops.iter().all(|each| is_whole_lines(each.dst))
}

/// The offsets of every step of `loops`, innermost first, by the strides that `strides` picks.
/// They are all [`PADDING`] for a step without a source.
pub fn offsets<const N: usize>(
    loops: &[Loop],
    strides: impl Fn(&Loop) -> [isize; N],
) -> Vec<[isize; N]> {
    let mut table = Vec::with_capacity(length(loops));
    table.push([0; N]);
    for each in loops {
        let (inner, by) = (table.len(), strides(each));
        table.resize(inner * each.count, [PADDING; N]);
        let (first, rest) = table.split_at_mut(inner);
        for (step, repeat) in (1..each.valid).zip(rest.chunks_exact_mut(inner)) {
            for (offset, &start) in repeat.iter_mut().zip(&*first) {
                *offset = if start[0] == PADDING {
                    start
                } else {
                    stepped(start, by, step)
                };
            }
        }
    }
    table
}

#[inline(always)]
pub fn moved_unless_padding(offset: isize, by: isize) -> isize {
    if offset == PADDING {
        offset
    } else {
        offset.wrapping_add(by)
    }
}

/// The source offset of every step of `loops`, counted from the lowest, or else [`PADDING`].
pub fn sources(loops: &[Loop]) -> Vec<isize> {
    let [lowest, _] = source_extremes(loops);
    let from_lowest = |[offset]: [isize; 1]| moved_unless_padding(offset, -lowest);
    let all = offsets(loops, |each| [each.src]).into_iter();
    all.map(from_lowest).collect()
}

/// How many of `rows` that lie `stride` bytes apart fall into one set of the first-level cache.
pub fn rows_in_one_set(rows: usize, stride: isize) -> usize {
    rows.div_ceil(WAY_BYTES / gcd(stride.unsigned_abs(), WAY_BYTES))
}

pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
