//! Takes a transpose through a scratch block, from where its rows are streamed.
//!
//! Tiles write short pieces of many rows. Gathering a strip of them first lets each row be
//! streamed in whole lines, wherever it starts. Where a row is cut between two blocks, the cut
//! moves on to the next line, for a line that is written in part must be read from memory first.

use std::ops::Range;

use super::axes::Axes;
use super::blocks::{Fill, Plane};
use super::grid::{Blocks, Grid, Tiles};
use super::shape::Tiling;
use crate::families::prefetch::Prefetcher;
use crate::families::runs;
use crate::kernel::{Buffers, Scratch, prepare_ends};
use crate::machine::LINE;
use crate::pieces::{Axis, DST, Loop, Walk, length};
use crate::simd::{Vector, kernel, with_vector};

/// What is staged between two flushes: with less, `reorder f32 16x19x21x45x47 abcde acdeb` slows.
const STRIP_BYTES: usize = 8 << 10;

/// What is streamed between two prefetches.
const PART_BYTES: usize = 32 * LINE;

/// Which loops make the rows that are streamed. They run along y, and if a block takes all of y,
/// on through the loops of x that continue it. Then x is taken in steps of `period` indices.
pub struct RowShape {
    /// Those loops of x, innermost first.
    joined: Vec<usize>,
    pub period: usize,
}

impl RowShape {
    pub fn new(axes: &Axes, is_whole: bool) -> Self {
        let (mut bytes, mut joined) = (axes.row_bytes(DST), Vec::new());
        while let Some(next) = (axes.x.iter())
            .position(|each| is_whole && each.dst == bytes as isize && each.count > 1)
        {
            joined.push(next);
            bytes *= axes.x[next].count;
            // A block may cut the last loop, so nothing continues it.
            if next + 1 == axes.x.len() {
                break;
            }
        }
        let inner = axes.x.split_last().filter(|_| !joined.is_empty());
        Self {
            joined,
            period: inner.map_or(1, |(_, inner)| length(inner)),
        }
    }

    /// The bytes in a row, and the rows, of a block with so many indices of x and y.
    fn size(&self, axes: &Axes, [x, y]: [usize; 2]) -> (usize, usize) {
        let steps = x.div_ceil(self.period);
        let count = |&index: &usize| match index + 1 == axes.x.len() {
            true => steps,
            false => axes.x[index].count,
        };
        let joined: usize = self.joined.iter().map(count).product();
        (y * joined * axes.width, steps * self.period / joined)
    }

    /// The bytes from row to row in the scratch block.
    fn pitch(&self, axes: &Axes, lens: [usize; 2]) -> usize {
        match self.size(axes, lens).0 {
            bytes if bytes > 2 * LINE => bytes.next_multiple_of(LINE),
            bytes => bytes,
        }
    }

    /// The bytes that a block takes in the scratch block.
    fn bytes(&self, axes: &Axes, lens: [usize; 2]) -> usize {
        self.pitch(axes, lens) * self.size(axes, lens).1
    }
}

#[derive(Debug)]
pub struct Staging {
    /// Those that write to the scratch block.
    tiles: Tiles,
    /// Where the rows lie in the destination, and how far apart in the scratch block.
    rows: Axis,
    pitch: usize,
    /// See [`RowShape::period`].
    period: usize,
    /// Whether a step of x adds to the rows' length, or else to their number.
    steps_lengthen: bool,
    /// What it adds: bytes, or rows.
    per_step: usize,
    /// The bytes of a row that an index of y stands for.
    per_index: usize,
    /// The indices of x that are filled between two flushes. The fewest are `least`.
    strip: usize,
    least: usize,
    /// Indices past a block's end along y that are filled too: a line's worth, if cuts move.
    overlap: usize,
}

/// The same bytes of some rows, in the destination and in the scratch block.
struct Strip {
    /// Where row 0 starts in each.
    dst: *mut u8,
    scratch: *const u8,
    rows: Range<usize>,
    bytes: Range<usize>,
}

impl Tiling {
    /// In bytes, so that a strip stays in the first-level cache. The last tile may add a line to its
    /// rows, and the overlap another.
    pub fn longest_staged_row(&self) -> usize {
        (24 << 10) / self.tile().0 - 2 * LINE
    }

    /// Of a destination row and those that follow it without a gap.
    pub fn joined_row_bytes(&self) -> usize {
        let lens = [length(&self.x), length(&self.y)];
        RowShape::new(self, true).size(self, lens).0
    }

    /// Whether the destination has stretches long enough to stream.
    pub fn can_stage(&self) -> bool {
        let is_plain = self.is_dense(DST) && !self.has_gaps && !self.is_paged[DST];
        is_plain && self.joined_row_bytes() >= 4 * LINE
    }
}

impl Staging {
    /// `None` if no strip fits a scratch block. `tiles_for` makes the tiles for other strides.
    pub fn new(
        mut axes: Axes,
        tiling: &Tiling,
        blocks: &Blocks,
        tiles_for: impl Fn(&Axes) -> Option<Tiles>,
    ) -> Option<Self> {
        let ([x_block, y_block], y_len) = (blocks.longest(), length(&tiling.y));
        let overlap = usize::from(y_block < y_len) * LINE.div_ceil(tiling.width);
        // Tiles of words count several elements as one index.
        let indices = y_len.min(y_block + overlap);
        let along = indices * tiling.width / axes.width;
        let fit = |shape: RowShape| {
            let least = tiling.tile().0.next_multiple_of(shape.period);
            let strip = (STRIP_BYTES / shape.bytes(&axes, [least, along])).max(1) * least;
            let lens = [x_block.min(strip), along];
            let fits = shape.bytes(&axes, lens) <= Scratch::BYTES;
            (fits && blocks.extents[0].cuts_at_multiples_of(shape.period))
                .then_some((shape, strip, least, lens))
        };
        let (shape, strip, least, lens) = fit(RowShape::new(&axes, y_block == y_len))
            .or_else(|| fit(RowShape::new(&axes, false)))?;
        let (pitch, most_rows) = (shape.pitch(&axes, lens), shape.size(&axes, lens).1);
        let (step_bytes, step_rows) = shape.size(&axes, [shape.period, along]);
        let steps_lengthen = shape.joined.last().map(|last| last + 1) == Some(axes.x.len());

        let (mut rows, mut stride) = (Vec::<Loop>::new(), pitch as isize);
        for (index, each) in axes.x.iter_mut().enumerate() {
            if !shape.joined.contains(&index) {
                rows.push(*each);
                (each.dst, stride) = (stride, stride * each.count as isize);
            }
        }
        Some(Self {
            tiles: tiles_for(&axes)?,
            rows: Axis::new(&rows, DST, most_rows, 1),
            pitch,
            period: shape.period,
            steps_lengthen,
            per_step: if steps_lengthen {
                step_bytes
            } else {
                step_rows
            },
            per_index: step_bytes / indices,
            strip,
            least: least.min(length(&tiling.x)),
            overlap,
        })
    }

    /// The rows of these indices of x and y, and their bytes, with x widened to whole steps.
    #[inline(always)]
    fn span(&self, x: &Range<usize>, y: &Range<usize>) -> [Range<usize>; 2] {
        let steps = match self.period {
            1 => x.clone(),
            period => x.start / period..x.end.div_ceil(period),
        };
        let times = |range: &Range<usize>, factor| range.start * factor..range.end * factor;
        match self.steps_lengthen {
            true => [0..self.rows.len, times(&steps, self.per_step)],
            false => [times(&steps, self.per_step), times(y, self.per_index)],
        }
    }

    /// The bytes of a whole row, if cuts move.
    fn row_bytes(&self) -> usize {
        self.tiles.y.len * self.per_index
    }

    /// Of rows whose cuts move, only the real ends share lines.
    fn prepare_ends(
        &self,
        Strip {
            dst, rows, bytes, ..
        }: &Strip,
    ) {
        let (first, len) = match self.overlap {
            0 => (bytes.start, bytes.len()),
            _ if bytes.start == 0 => (0, 0),
            _ => (self.row_bytes(), 0),
        };
        for row in self.rows.range(rows.clone()) {
            prepare_ends(dst.wrapping_offset(row).wrapping_add(first), len);
        }
    }

    /// # Safety
    /// As for [`Kernel::run`](crate::kernel::Kernel::run), with the grid that it was built for.
    #[inline(never)]
    pub unsafe fn run(&self, grid: &Grid, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let mut scratch = Scratch::new();
        let scratch = scratch.start(0..0);
        let filled = |y: &Range<usize>| y.start..self.tiles.y.len.min(y.end + self.overlap);
        walk.for_each(blocks, |block, mut next| {
            next.y = filled(&next.y);
            let ahead = grid.prefetcher(buffers, &next, [grid.staged_prefetch, 0]);
            let (y, origin) = (filled(&block.y), (block.at, buffers));
            let plane = Plane::of(&origin);
            for z in block.z.clone() {
                let to_plane = z as isize * self.tiles.z.dst;
                for first in block.x.clone().step_by(self.strip) {
                    // A last strip that is shorter than a tile is filled from further back.
                    let flushed = first..block.x.end.min(first + self.strip);
                    let x = first.min(flushed.end - self.least)..flushed.end;
                    let [rows, bytes] = self.span(&x, &block.y);
                    let scratch = scratch.wrapping_sub(rows.start * self.pitch + bytes.start);
                    let [rows, bytes] = self.span(&flushed, &block.y);
                    let dst = plane.dst.wrapping_offset(to_plane);
                    let strip = Strip {
                        dst,
                        scratch,
                        rows,
                        bytes,
                    };
                    if self.overlap == 0 || y.start == 0 || y.end == self.tiles.y.len {
                        self.prepare_ends(&strip);
                    }
                    let fill = Fill {
                        x,
                        y: y.clone(),
                        z: z..z + 1,
                        stream: false,
                        ahead: ahead.as_ref(),
                    };
                    let dst = scratch.wrapping_offset(-to_plane);
                    // SAFETY: a strip fits the scratch block, and the tiles write all that is flushed.
                    unsafe {
                        self.tiles.fill(Plane { dst, ..plane }, &fill);
                        with_vector!(grid.isa, flush(self, &strip, ahead.as_ref()));
                    }
                }
            }
        });
    }
}

unsafe fn flush<V: Vector>(staging: &Staging, strip: &Strip, ahead: Option<&Prefetcher>) {
    // SAFETY: the caller has the instruction set, and has filled these rows and their overlap.
    unsafe {
        kernel!(V, {
            let mut from = strip.scratch.wrapping_add(strip.rows.start * staging.pitch);
            for row in staging.rows.range(strip.rows.clone()) {
                let to = strip.dst.wrapping_offset(row);
                let next_line = |byte: usize| byte + (to.addr() + byte).wrapping_neg() % LINE;
                // The blocks on both sides of a cut move it alike, and never past the row's end.
                let cut = |byte: usize| match byte == 0 || staging.overlap == 0 {
                    true => byte,
                    false => next_line(byte).min(staging.row_bytes()),
                };
                let (mut done, end) = (cut(strip.bytes.start), cut(strip.bytes.end));
                while done < end {
                    let is_last = end - done < 2 * PART_BYTES;
                    let next = if is_last {
                        end
                    } else {
                        next_line(done + PART_BYTES)
                    };
                    if let Some(ahead) = ahead {
                        ahead.fetch::<V>((next - done).div_ceil(2 * LINE));
                    }
                    runs::copy::<V>(from.wrapping_add(done), to.add(done), next - done, true);
                    done = next;
                }
                from = from.wrapping_add(staging.pitch);
            }
        });
    }
}
