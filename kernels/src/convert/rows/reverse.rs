//! Rows that are flipped too finely to be read as runs: one byte shuffle per lane puts them right.

use super::{Access, Code, RowKernel, Rows};
use crate::Isa;
use crate::machine::LANE;
use crate::simd::{Shuffle, copy_short, inlined, kernel, with_lanes};

/// A row as units of up to a lane, such as pixels. The elements within a unit may lie in any order,
/// and the units may follow each other backwards.
#[derive(Clone, Copy, Debug)]
pub struct Reversal {
    unit_bytes: usize,
    backwards: bool,
    /// From a row's first element to the lane that holds its first units.
    window: isize,
    /// Where each byte of those units lies in that lane; the same for a second lane.
    picks: [[u8; LANE]; 2],
}

impl Reversal {
    /// `sources` has the offset of each byte of a unit from the first, and leaves no gap.
    pub fn new(sources: &[isize], backwards: bool) -> Self {
        let (unit, lowest) = (
            sources.len() as isize,
            sources.iter().copied().min().unwrap_or(0),
        );
        let (window, step) = match backwards {
            true => (lowest + unit - LANE as isize, -unit),
            false => (lowest, unit),
        };
        let mut picks = [0; LANE];
        for (index, picks) in picks.chunks_exact_mut(sources.len()).enumerate() {
            for (pick, source) in picks.iter_mut().zip(sources) {
                *pick = (index as isize * step + source - window) as u8;
            }
        }
        Self {
            unit_bytes: sources.len(),
            backwards,
            window,
            picks: [picks; 2],
        }
    }

    /// The lane for the units that start `done` bytes into the destination's row.
    #[inline(always)]
    fn window(&self, src: *const u8, done: usize) -> *const u8 {
        let done = if self.backwards {
            done.wrapping_neg()
        } else {
            done
        };
        src.wrapping_offset(self.window).wrapping_add(done)
    }

    /// Moves the units from `done` to `len` bytes, an element of `size` bytes at a time.
    #[inline(always)]
    unsafe fn move_each(
        &self,
        src: *const u8,
        dst: *mut u8,
        mut done: usize,
        len: usize,
        size: usize,
    ) {
        while done < len {
            let mut byte = 0;
            while byte < self.unit_bytes {
                let from = self
                    .window(src, done)
                    .wrapping_add(self.picks[0][byte].into());
                // SAFETY: the element belongs to the row on both sides.
                unsafe { copy_short(from, dst.add(done + byte), size) };
                byte += size;
            }
            done += self.unit_bytes;
        }
    }
}

pub fn code(isa: Isa) -> Code {
    fn by_lanes<V: Shuffle>() -> Code {
        reverse_lanes::<V>
    }
    with_lanes!(isa, by_lanes()).unwrap_or(reverse_elements)
}

unsafe fn reverse_elements(kernel: &RowKernel, rows: &Rows) {
    let (size, &Access::Reversed(reversal)) = (kernel.to.size(), &kernel.access) else {
        return;
    };
    rows.for_each(|at| {
        let (src, dst) = rows.bytes_at(at, 8 * size, 8 * size);
        // SAFETY: the module's conditions.
        unsafe { reversal.move_each(src, dst, 0, rows.len * size, size) }
    });
}

/// `V` has up to two lanes.
unsafe fn reverse_lanes<V: Shuffle>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions. A lane is moved only if a whole one is left of the row, which
    // then holds on both sides. Its bytes past the last whole unit are written again by the next.
    unsafe {
        kernel!(V, {
            let (size, &Access::Reversed(reversal)) = (kernel.to.size(), &kernel.access) else {
                return;
            };
            let (len, step) = (
                rows.len * size,
                LANE / reversal.unit_bytes * reversal.unit_bytes,
            );
            let picks = V::load(reversal.picks.as_ptr().cast());
            rows.for_each_address(
                8 * size,
                8 * size,
                inlined!(|src: *const u8, dst: *mut u8, _| {
                    let shuffled = inlined!(|done: usize, apart: usize| {
                        let window =
                            inlined!(|lane: usize| reversal.window(src, done + lane * apart));
                        V::splat(0).pick(window, picks)
                    });
                    let move_lanes = inlined!(|done: usize, apart: usize| {
                        let to = inlined!(|lane: usize| dst.add(done + lane * apart));
                        shuffled(done, apart).store_lanes(to, LANE);
                    });
                    let mut done = 0;
                    while step == LANE && done + V::BYTES <= len {
                        shuffled(done, LANE).store(dst.add(done));
                        done += V::BYTES;
                    }
                    while done + (V::LANES - 1) * step + LANE <= len {
                        move_lanes(done, step);
                        done += V::LANES * step;
                    }
                    if done + LANE <= len {
                        move_lanes(done, 0);
                        done += step;
                    }
                    if step == LANE && LANE < len && done < len {
                        move_lanes(len - LANE, 0);
                    } else {
                        reversal.move_each(src, dst, done, len, size);
                    }
                }),
            );
        });
    }
}
