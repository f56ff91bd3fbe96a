//! Repeats a pattern of lines. Each line of the pattern is taken through a whole block before
//! the next, so that its tables stay in registers.

use std::ops::Range;

use super::{Permute, Term};
use crate::kernel::{Buffers, Kernel, prepare_ends, prepare_store, put};
use crate::machine::LINE;
use crate::pieces::Walk;
use crate::simd::{Shuffle, inlined, kernel, prefetch_near, unrolled};

/// The lines in a run, where planes are streamed in runs: `reorder f32 16x3x640x640 acdb abcd`.
const RUN_LINES: usize = 16;

/// The same where a block that was to be streamed cannot be, and must stay cached for each line's pass.
const CACHED_LINES: usize = 64;

/// This many patterns are worth two more at their ends, so that the others start on lines.
const ALIGNED_FROM: usize = 6;

/// Each lane of each line loads its own windows.
const OWN: u8 = 0;
/// All lines use the first one's loads.
const SHARED: u8 = 1;
/// All lanes of a vector use the first one's.
const BROADCAST: u8 = 2;

/// Writes the patterns of these steps from a source to a destination, streamed or not.
pub type Lines = unsafe fn(&Permute, *const u8, *mut u8, Range<usize>, bool);

/// The code for this many terms a line, that may write `at_once` lines together.
pub fn lines_for<V: Shuffle>(
    terms: usize,
    at_once: usize,
    shared: bool,
    broadcasts: bool,
) -> Lines {
    let broadcasts = V::LANES == 2 && broadcasts;
    match (terms, at_once, shared) {
        (1, ..) if broadcasts => permute_with::<V, 1, 1, BROADCAST>,
        (2, ..) if broadcasts => permute_with::<V, 2, 1, BROADCAST>,
        (3, ..) if broadcasts => permute_with::<V, 3, 1, BROADCAST>,
        (4, ..) if broadcasts => permute_with::<V, 4, 1, BROADCAST>,
        (5, ..) if broadcasts => permute_with::<V, 5, 1, BROADCAST>,
        (1, 2, true) => permute_with::<V, 1, 2, SHARED>,
        (2, 2, true) => permute_with::<V, 2, 2, SHARED>,
        (3, 3, true) => permute_with::<V, 3, 3, SHARED>,
        (4, 4, true) => permute_with::<V, 4, 4, SHARED>,
        (5, 5, true) => permute_with::<V, 5, 5, SHARED>,
        (1, 4 | 8 | 12 | 16, _) if V::PER_LINE == 1 => permute_with::<V, 1, 4, OWN>,
        (2, 4 | 8 | 12 | 16, _) if V::PER_LINE == 1 => permute_with::<V, 2, 4, OWN>,
        (2, 3, _) if V::PER_LINE == 1 => permute_with::<V, 2, 3, OWN>,
        (1, 2, _) => permute_with::<V, 1, 2, OWN>,
        (2, 2, _) => permute_with::<V, 2, 2, OWN>,
        (1, ..) => permute_with::<V, 1, 1, OWN>,
        (2, ..) => permute_with::<V, 2, 1, OWN>,
        (3, ..) => permute_with::<V, 3, 1, OWN>,
        (4, ..) => permute_with::<V, 4, 1, OWN>,
        (5, ..) => permute_with::<V, 5, 1, OWN>,
        (6, ..) => permute_with::<V, 6, 1, OWN>,
        (7, ..) => permute_with::<V, 7, 1, OWN>,
        _ => permute_with::<V, 8, 1, OWN>,
    }
}

impl Permute {
    /// The steps from `dst` to the first pattern that starts on a line; a great many if none does.
    #[inline(always)]
    fn steps_to_line(&self, dst: *mut u8) -> usize {
        let Some((power, inverse)) = self.to_line else {
            return usize::MAX / 2;
        };
        let head = dst.addr().wrapping_neg() % LINE;
        match head.trailing_zeros() < power {
            true => usize::MAX / 2,
            false => ((head >> power) * inverse) & ((LINE >> power) - 1),
        }
    }

    /// Asks for the lines at the ends of a block that do not start on a line. They take ordinary stores,
    /// which would hold up all streamed ones that follow.
    fn prepare_ends(&self, start: (*const u8, *mut u8), steps: &Range<usize>) {
        for step in [steps.start, steps.end - self.repeat.steps] {
            let dst = self.repeat.along.step(start, step).1;
            if self.steps_to_line(dst) > 0 {
                (self.lines.iter()).for_each(|&line| prepare_ends(dst.wrapping_offset(line), LINE));
            }
        }
    }

    /// Whether the buffers hold all loads and stores of the pattern at this step.
    fn fits(&self, buffers: Buffers, src: *const u8, dst: *mut u8, step: usize) -> bool {
        let (src, dst) = self.repeat.along.step((src, dst), step);
        let mut windows = self.terms.iter().flat_map(|term| term.windows);
        windows.all(|at| buffers.src_holds(src.wrapping_add(at), self.window_bytes))
            && (self.lines.iter()).all(|&at| buffers.dst_holds(dst.wrapping_offset(at), LINE))
    }
}

impl Kernel for Permute {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        let steps = self.repeat.steps;
        walk.for_each(blocks, |block, next| {
            if self.stream {
                self.prepare_ends(buffers.at(next.at), &next.x);
            }
            let Range { start, end } = block.x;
            // SAFETY: a block has a pattern's steps at least, so every range lies within it. Only
            // patterns that start on a line are streamed.
            unsafe {
                let (src, dst) = buffers.at(block.at);
                debug_assert!(end - start >= steps && self.fits(buffers, src, dst, end - steps));
                let write = |steps, stream| (self.code)(self, src, dst, steps, stream);
                let in_runs = |Range { mut start, end }, lines: usize, stream| {
                    while start < end {
                        let next = start + lines * steps;
                        let next = if next + steps > end { end } else { next };
                        write(start..next, stream);
                        start = next;
                    }
                };
                let first = start + self.steps_to_line(self.repeat.along.step((src, dst), start).1);
                let is_worth_ends =
                    self.stream || first > start && end - start >= ALIGNED_FROM * steps;
                if !is_worth_ends || first + steps > end {
                    return in_runs(
                        start..end,
                        if self.stream { CACHED_LINES } else { end },
                        false,
                    );
                }
                let last = end - (end - first) % steps;
                // Both ends overlap streamed bytes, which nothing may touch before the fence.
                if first > start {
                    write(start..start + steps, false);
                }
                if last < end {
                    write(end - steps..end, false);
                }
                in_runs(
                    first..last,
                    if self.in_runs { RUN_LINES } else { end },
                    self.stream,
                );
            }
        });
    }
}

/// Takes `LINES` lines of the pattern at a time through the steps.
unsafe fn permute_with<V: Shuffle, const TERMS: usize, const LINES: usize, const LOADS: u8>(
    plan: &Permute,
    src: *const u8,
    dst: *mut u8,
    Range { start, end }: Range<usize>,
    stream: bool,
) {
    let terms: &[[[Term; TERMS]; LINES]] = plan.terms.as_chunks().0.as_chunks().0;
    let lines: &[[isize; LINES]] = plan.lines.as_chunks().0;
    // SAFETY: the code was chosen for an instruction set that picks, and patterns stay within the steps.
    unsafe {
        kernel!(V, picks, {
            if lines.len() > 1 && stream && !plan.in_runs {
                // Memory is best written in order.
                return plan.repeat.for_each(
                    src,
                    dst,
                    start..end,
                    inlined!(|src, dst| {
                        for (lines, terms) in lines.iter().zip(terms) {
                            build_lines::<V, TERMS, LINES, LOADS>(
                                terms,
                                *lines,
                                (src, dst),
                                plan.ahead,
                                stream,
                            );
                        }
                    }),
                );
            }
            let each_line = inlined!(
                |ahead: isize| for (&lines, &terms) in lines.iter().zip(terms) {
                    plan.repeat.for_each(
                        src,
                        dst,
                        start..end,
                        inlined!(|src, dst| {
                            build_lines::<V, TERMS, LINES, LOADS>(
                                &terms,
                                lines,
                                (src, dst),
                                ahead,
                                stream,
                            );
                        }),
                    );
                }
            );
            if plan.ahead == 0 {
                each_line(0)
            } else {
                each_line(plan.ahead)
            }
        });
    }
}

#[inline(always)]
unsafe fn build_lines<V: Shuffle, const TERMS: usize, const LINES: usize, const LOADS: u8>(
    terms: &[[Term; TERMS]; LINES],
    lines: [isize; LINES],
    (src, dst): (*const u8, *mut u8),
    ahead: isize,
    stream: bool,
) {
    // SAFETY: windows lie within their pattern's source, and lines within its destination.
    unsafe {
        let mut built = [[V::splat(0); 4]; LINES];
        unrolled!(LINES, |line| {
            let loaded = &terms[if LOADS == SHARED { 0 } else { line }];
            // Three lines of pixels each have a part of the source to themselves.
            let asks = line == 0 || LINES == 3 && LOADS == OWN;
            for term in loaded.iter().filter(|_| TERMS > 1 && asks && ahead != 0) {
                prefetch_near(src.wrapping_add(term.windows[0]).wrapping_offset(ahead));
            }
            unrolled!(V::PER_LINE <= 4, |part| {
                let picks = inlined!(|term: usize| V::load(
                    terms[line][term].picks.as_ptr().add(part * V::BYTES)
                ));
                let window = inlined!(|term: usize, lane: usize| src.add(
                    loaded[term].windows
                        [part * V::LANES + if LOADS == BROADCAST { 0 } else { lane }]
                ));
                let built = &mut built[line][part];
                for first in (0..TERMS - 1).step_by(2) {
                    let windows = inlined!(|nth, lane| window(first + nth, lane));
                    *built = built.pick_two(windows, [picks(first), picks(first + 1)]);
                }
                if TERMS % 2 == 1 {
                    *built = built.pick(inlined!(|lane| window(TERMS - 1, lane)), picks(TERMS - 1));
                }
            });
        });
        let to = lines.map(|line| dst.offset(line));
        let write = inlined!(|stream: bool| {
            unrolled!(LINES, |line| {
                if !stream && ahead != 0 {
                    prepare_store(to[line], LINE);
                }
                unrolled!(V::PER_LINE <= 4, |part| {
                    put(built[line][part], to[line].add(part * V::BYTES), stream);
                });
            });
        });
        // One branch for all the stores.
        if stream { write(true) } else { write(false) }
    }
}
