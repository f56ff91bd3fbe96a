//! A part of one buffer as rows in a scratch block, which tiles read or write in its place.
//!
//! The rows run along the axis that is contiguous in that buffer. If a block takes all of that axis,
//! they run on through the loops of the other axis that continue it. From `abcd` to `ABcd4b16a4b`,
//! the source's rows then have the 144 elements of 16 filters, and not the 9 of one.

use std::ops::Range;

use super::axes::Axes;
use crate::machine::{LINE, Machine};
use crate::pieces::{Axis, Cast, Loop, Offsets, SRC, length, stepped};
use crate::rows::{self, RowKernel, RowLoops, Rows, Scratch, SourceEnd};

/// Which loops make the rows. The other axis is taken in steps of `period` indices.
pub struct RowShape {
    side: usize,
    /// The loops of the other axis that are part of the rows, innermost first.
    joined: Vec<usize>,
    pub period: usize,
}

impl RowShape {
    /// Only the rows of a block that `is_whole` along them can be joined.
    pub fn new(axes: &Axes, side: usize, is_whole: bool) -> Self {
        let (other, mut joined) = (axes.along(1 - side), Vec::new());
        let mut bytes = axes.row_bytes(side);
        while let Some(next) = (other.iter()).position(|each| {
            is_whole && each.by()[side] == bytes as isize && !each.is_padded() && each.count > 1
        }) {
            joined.push(next);
            bytes *= other[next].count;
            // A block may cut the last loop, so nothing continues it.
            if next + 1 == other.len() {
                break;
            }
        }
        let inner = other.split_last().filter(|_| !joined.is_empty());
        Self {
            side,
            joined,
            period: inner.map_or(1, |(_, inner)| length(inner)),
        }
    }

    /// Whether the rows grow with a block's range of the other axis.
    fn joins_last(&self, axes: &Axes) -> bool {
        self.joined.last().map(|last| last + 1) == Some(axes.along(1 - self.side).len())
    }

    /// The indices in a row, and the rows, of a block with so many indices `along` and of the `other` axis.
    pub fn size(&self, axes: &Axes, along: usize, other: usize) -> (usize, usize) {
        let loops = axes.along(1 - self.side);
        let steps = other.div_ceil(self.period);
        let count = |&index: &usize| match index + 1 == loops.len() {
            true => steps,
            false => loops[index].count,
        };
        let joined: usize = self.joined.iter().map(count).product();
        (along * joined, steps * self.period / joined)
    }

    /// The bytes from row to row in the scratch block.
    pub fn pitch(&self, axes: &Axes, along: usize, other: usize) -> usize {
        match self.size(axes, along, other).0 * axes.width {
            bytes if bytes > 2 * LINE => bytes.next_multiple_of(LINE),
            bytes => bytes,
        }
    }

    /// The bytes that a block takes in the scratch block.
    pub fn bytes(&self, axes: &Axes, along: usize, other: usize) -> usize {
        self.pitch(axes, along, other) * self.size(axes, along, other).1
    }
}

#[derive(Debug)]
pub struct Mirror {
    side: usize,
    period: usize,
    /// Whether a step of the other axis adds to the rows' length, or else to their number.
    steps_lengthen: bool,
    /// What it adds: elements, or rows.
    per_step: usize,
    /// The elements that an index along the rows stands for.
    per_index: usize,
    /// The bytes of an element in the scratch block, and the elements from row to row there.
    size: usize,
    pitch: usize,
    /// Where the rows lie, in elements.
    rows: Axis<4>,
    /// `None` if they are only copied.
    pub kernel: Option<RowKernel>,
    /// For [`Scratch::start`].
    pub cleared: usize,
}

impl Mirror {
    /// For blocks of up to `along` and `other` indices; `None` if those do not fit. Points that
    /// side's strides in `axes` at the scratch block, and the strides of the scale and the shift at
    /// the kernel's tables. It `overreads` if loads from the scratch block may pass a row's end.
    pub fn new(
        axes: &mut Axes,
        shape: &RowShape,
        [along, other]: [usize; 2],
        (cast, overreads): (Option<&Cast>, bool),
        machine: &Machine,
    ) -> Option<Self> {
        let (side, size, per_index) = (shape.side, axes.size, axes.width / axes.size);
        let ((len, count), bytes) = (
            shape.size(axes, along, other),
            shape.bytes(axes, along, other),
        );
        if bytes > Scratch::BYTES || !axes.is_dense(side) {
            return None;
        }
        let (pitch, steps_lengthen) = (shape.pitch(axes, along, other), shape.joins_last(axes));
        let one_step = shape.size(axes, along, shape.period);
        let mut in_row = [&axes.run, axes.along(side)].concat();
        let others = [&mut axes.y, &mut axes.x].into_iter().nth(side)?;
        in_row.extend(shape.joined.iter().map(|&index| others[index]));

        let (mut rows, mut stride) = (Vec::new(), pitch as isize);
        for (index, each) in others.iter_mut().enumerate() {
            if !shape.joined.contains(&index) {
                let (own, mut row) = (each.by()[side], *each);
                [row.src, row.dst] = in_order(side, own, stride).map(|by| by / size as isize);
                *[&mut each.src, &mut each.dst][side] = stride;
                rows.push(row);
                stride *= row.count as isize;
            }
        }
        let kernel = cast.map(|cast| {
            // The cast that only unpacks nibbles must leave the scale and the shift to the next.
            let (mut unused, reads_terms) = ([0; 4], cast.has_arithmetic);
            let outer = axes.outer.iter_mut().filter(|_| reads_terms);
            let loops = RowLoops {
                start: if reads_terms {
                    &mut axes.start
                } else {
                    &mut unused
                },
                along: &in_row,
                longest: len * per_index,
                across: rows.iter_mut().chain(outer).collect(),
            };
            RowKernel::contiguous(cast, machine, loops)
        });
        Some(Self {
            side,
            period: shape.period,
            steps_lengthen,
            per_step: match steps_lengthen {
                true => one_step.0 * per_index,
                false => one_step.1,
            },
            per_index: one_step.0 / along * per_index,
            size,
            pitch: pitch / size,
            rows: Axis::new(&rows, Loop::by, count, 1),
            cleared: if overreads { bytes } else { 0 },
            kernel: kernel.map_or(Some(None), |kernel| kernel.map(Some))?,
        })
    }

    /// The rows of a block in the plane at `at`, with the other axis's range widened to whole steps.
    /// With them comes the address at which tiles find that plane's first element, in `scratch`.
    #[inline(always)]
    pub fn rows<'a>(
        &'a self,
        (buffer, source_end): (*mut u8, &'a SourceEnd),
        scratch: *mut u8,
        at: Offsets,
        [along, other]: [&Range<usize>; 2],
    ) -> (Rows<'a>, *mut u8) {
        let steps = match self.period {
            1 => other.clone(),
            period => other.start / period..other.end.div_ceil(period),
        };
        let times = |range: &Range<usize>, factor| range.start * factor..range.end * factor;
        let (elements, rows) = match self.steps_lengthen {
            true => (times(&steps, self.per_step), 0..self.rows.len),
            false => (times(along, self.per_index), times(&steps, self.per_step)),
        };
        let (base, table) = self.rows.at(rows.start);
        let (table, repeat) = match self.rows.even_stride() {
            Some(by) => (Rows::ONE, Loop::of(rows.len(), by)),
            None => (&table[..rows.len()], Loop::ONCE),
        };
        let skipped = rows.start * self.pitch;
        let own = (at[self.side] >> self.size.ilog2()) + elements.start as isize;
        let [src, dst] = in_order(self.side, own, -(skipped as isize));
        let [from, to] = in_order(self.side, buffer, scratch);
        let rows = Rows {
            src: from,
            dst: to,
            source_end,
            start: stepped([src, dst, at[2], at[3]], base, 1),
            table,
            repeat,
            first: elements.start,
            len: elements.len(),
            stream: false,
            ahead: 0,
        };
        (
            rows,
            scratch.wrapping_sub((skipped + elements.start) * self.size),
        )
    }

    /// The bytes of an element in the scratch block.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Rough cycles for each line of the destination that the conversion of such rows takes.
    pub fn estimate(axes: &Axes, side: usize, cast: &Cast, machine: &Machine) -> f32 {
        let along = length(axes.along(side));
        let (len, _) =
            RowShape::new(axes, side, true).size(axes, along, length(axes.along(1 - side)));
        rows::estimate_contiguous(cast, machine, (len * axes.width / axes.size).min(4 * LINE))
    }
}

/// What belongs to the buffer on this side and to the scratch block, as a source and a destination.
#[inline(always)]
fn in_order<T>(side: usize, buffer: T, scratch: T) -> [T; 2] {
    if side == SRC {
        [buffer, scratch]
    } else {
        [scratch, buffer]
    }
}
