//! Takes a transpose through a scratch block, from where its rows are converted or streamed.
//!
//! Tiles write short pieces of many rows. Gathering a strip of them first lets each row be
//! streamed in whole lines, wherever it starts. Where a row is cut between two blocks, the cut
//! moves on to the next line, for a line that is written in part must be read from memory first.

use std::ops::Range;

use super::axes::Axes;
use super::blocks::{Fill, Plane, Source};
use super::grid::{Blocks, Grid, Tiles};
use super::mirror::{Mirror, RowShape};
use super::prefetch::Prefetcher;
use super::shape::Tiling;
use crate::families::runs;
use crate::kernel::prepare_ends;
use crate::machine::{LINE, Machine};
use crate::pieces::{Block, Cast, DST, Offsets, SRC, Walk, length};
use crate::rows::{MOST_WORDS, Rows, Scratch, SourceEnd};
use crate::simd::{Vector, inlined, kernel, with_vector};

/// What is staged between two flushes: with less, `reorder f32 16x19x21x45x47 abcde acdeb` slows.
const STRIP_BYTES: usize = 8 << 10;

/// What is streamed between two prefetches.
const PART_BYTES: usize = 32 * LINE;

#[derive(Debug)]
pub struct Staging {
    /// Those that write to the scratch block.
    tiles: Tiles,
    pub mirror: Mirror,
    /// The indices of x that are filled between two flushes. The fewest are `least`.
    strip: usize,
    least: usize,
    stream: bool,
    /// Indices past a block's end along y that are filled too: a line's worth, if cuts move.
    overlap: usize,
    /// The bytes of an element in the destination, and the elements in a whole row.
    size: usize,
    row_len: usize,
}

impl Tiling {
    /// In bytes, so that a strip stays in the first-level cache. The last tile may add a line to its
    /// rows, and the overlap another.
    pub fn longest_staged_row(&self) -> usize {
        (24 << 10) / self.tile().0 - 2 * LINE
    }

    /// Whether the destination has stretches long enough to stream.
    pub fn can_stage(&self) -> bool {
        let lens = [length(&self.y), length(&self.x)];
        let (len, _) = RowShape::new(self, DST, true).size(self, lens[0], lens[1]);
        self.is_dense(DST) && !self.has_gaps && len * self.width >= 4 * LINE
    }
}

impl Staging {
    /// `None` if no strip fits a scratch block. `tiles_for` makes the tiles for other strides. Each
    /// index of the tiling's y is `per_index` of the axes'.
    pub fn new(
        axes: &mut Axes,
        tiling: &Tiling,
        blocks: &Blocks,
        (cast, stream, per_index): (Option<&Cast>, bool, usize),
        machine: &Machine,
        tiles_for: impl Fn(&Axes) -> Option<Tiles>,
    ) -> Option<Self> {
        let ([x_block, y_block], y_len) = (blocks.longest(), length(&tiling.y));
        let [x, y, _] = blocks.extents;
        let (elements, size) = (
            tiling.width / axes.size,
            cast.map_or(axes.size, |cast| cast.to.size()),
        );
        // Two threads must not write halves of one byte.
        if cast.is_some_and(|cast| cast.to.bits() == 4) && !y.cuts_at_multiples_of(2) {
            return None;
        }
        let moves_cuts = stream && y_block < y_len;
        let overlap = usize::from(moves_cuts) * LINE.div_ceil(elements * size);
        let (along, across) = (y_len.min(y_block + overlap) * per_index, tiling.tile().0);
        let fit = |shape: RowShape| {
            let least = across.next_multiple_of(shape.period);
            let strip = (STRIP_BYTES / shape.bytes(axes, along, least)).max(1) * least;
            let most = x_block.min(strip);
            let fits = shape.bytes(axes, along, most) <= Scratch::BYTES;
            (fits && x.cuts_at_multiples_of(shape.period)).then_some((shape, strip, least, most))
        };
        let (shape, strip, least, most) = fit(RowShape::new(axes, DST, y_block == y_len))
            .or_else(|| fit(RowShape::new(axes, DST, false)))?;
        let shortest = match y_block < y_len {
            true if moves_cuts => 1,
            true => tiling.tile().1 * per_index,
            false => shape.size(axes, along, across.min(x_block)).0,
        };
        let overreads = cast.is_some() && shortest * axes.width / axes.size < MOST_WORDS;
        Some(Self {
            mirror: Mirror::new(axes, &shape, [along, most], (cast, overreads), machine)?,
            tiles: tiles_for(axes)?,
            strip,
            least: least.min(length(&tiling.x)),
            stream,
            overlap,
            size,
            row_len: y_len * elements,
        })
    }

    /// Of rows whose cuts move, only the real ends share lines.
    fn prepare_ends(&self, rows: &Rows) {
        let (first, len) = match self.overlap {
            0 => (0, rows.len),
            _ if rows.first == 0 => (0, 0),
            _ => (self.row_len - rows.first, 0),
        };
        rows.for_each(|at| {
            let row = rows
                .dst
                .wrapping_add((at[DST] as usize + first) * self.size);
            prepare_ends(row, len * self.size);
        });
    }

    /// # Safety
    /// As for [`Kernel::run`](crate::kernel::Kernel::run), with the grid that it was built for.
    #[inline(never)]
    pub unsafe fn run(&self, grid: &Grid, source: &Source, walk: &Walk, blocks: Range<usize>) {
        let mut scratch = Scratch::new();
        let scratch = scratch.start(self.mirror.cleared);
        let filled = |y: &Range<usize>| y.start..self.tiles.y.len.min(y.end + self.overlap);
        walk.for_each(blocks, |block, next| {
            let coming = Block {
                y: filled(&next.y),
                ..next.clone()
            };
            // Half the lines are asked for while flushing, so that reads never pause.
            let ahead =
                source.prefetcher(coming, grid.prefetch.div_ceil(1 + usize::from(self.stream)));
            let y = filled(&block.y);
            // SAFETY: the ranges are the block's own and its overlap.
            let plane = unsafe { source.plane([&block, &next], &[block.x.clone(), y.clone()]) };
            let own = block.y.start * grid.per_index..block.y.end * grid.per_index;
            for z in block.z.clone() {
                let mut at = block.at;
                at[DST] += z as isize * self.tiles.z.dst;
                for first in block.x.clone().step_by(self.strip) {
                    // A last strip that is shorter than a tile is filled from further back.
                    let flushed = first..block.x.end.min(first + self.strip);
                    let x = first.min(flushed.end - self.least)..flushed.end;
                    let destination = (source.buffers.dst, &SourceEnd::FAR);
                    let (mut rows, dst) = self.mirror.rows(destination, scratch, at, [&own, &x]);
                    if x != flushed {
                        let (part, origin) =
                            self.mirror.rows(destination, scratch, at, [&own, &flushed]);
                        let src = scratch.wrapping_add(dst.addr().wrapping_sub(origin.addr()));
                        rows = Rows { src, ..part };
                    }
                    if self.stream
                        && (self.overlap == 0 || y.start == 0 || y.end == self.tiles.y.len)
                    {
                        self.prepare_ends(&rows);
                    }
                    let dst = dst.wrapping_offset(-(z as isize) * self.tiles.z.dst);
                    let fill = Fill {
                        x: x.clone(),
                        y: y.clone(),
                        z: z..z + 1,
                        stream: false,
                        ahead: ahead.as_ref(),
                    };
                    // SAFETY: a strip fits the scratch block, and the tiles write all that is flushed.
                    unsafe {
                        self.tiles.fill(Plane { dst, ..plane }, &fill);
                        match &self.mirror.kernel {
                            Some(kernel) if !self.stream => kernel.run(&rows),
                            _ => with_vector!(grid.isa, stream_rows(self, &rows, ahead.as_ref())),
                        }
                    }
                }
            }
        });
    }
}

unsafe fn stream_rows<V: Vector>(staging: &Staging, rows: &Rows, ahead: Option<&Prefetcher>) {
    let (size, part) = (staging.size, PART_BYTES / staging.size);
    let read_per_line = staging.mirror.size() * LINE / size;
    let stream_row = inlined!(|at: Offsets| {
        let to = rows.dst.wrapping_offset(at[DST] * size as isize);
        let next_line = |index: usize| {
            index + (((to.addr() + index * size).wrapping_neg() % LINE) >> size.trailing_zeros())
        };
        // The blocks on both sides of a cut move it alike, and never past the row's end.
        let cut = |index: usize| match rows.first + index {
            along if along == 0 || staging.overlap == 0 => index,
            _ => next_line(index).min(staging.row_len - rows.first),
        };
        let (mut done, end) = (cut(0), cut(rows.len));
        while done < end {
            let next = if end - done < 2 * part {
                end
            } else {
                next_line(done + part)
            };
            // SAFETY: the caller's conditions, for a part of one of the rows.
            unsafe {
                if let Some(ahead) = ahead {
                    ahead.fetch::<V>(
                        ((next - done) * size * read_per_line).div_ceil(2 * LINE * LINE),
                    );
                }
                match &staging.mirror.kernel {
                    Some(kernel) => kernel.run(&Rows {
                        stream: true,
                        ..rows.part(at, done..next)
                    }),
                    None => {
                        let from = rows.src.add((at[SRC] as usize + done) * size);
                        runs::copy::<V>(from, to.add(done * size), (next - done) * size, true);
                    }
                }
            }
            done = next;
        }
    });
    // SAFETY: the caller has the instruction set.
    unsafe { kernel!(V, rows.for_each(stream_row)) }
}
