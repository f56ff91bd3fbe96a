//! Repeats a pattern of lines. Each line of the pattern is taken through a whole block before
//! the next, so that its tables stay in registers.

use std::ops::Range;

use super::{Buffers, put};
use crate::planner::{Block, Mask, Permute, Term, Walk};
use crate::simd::{Shuffle, Vector, inlined, kernel, unrolled};
use crate::tuning::{CAMPING_RUN, LINE};

/// Each lane of each line loads its own windows.
const OWN: u8 = 0;
/// All lines use the first one's loads.
const SHARED: u8 = 1;
/// All lanes of a vector use the first one's.
const BROADCAST: u8 = 2;

pub unsafe fn permute<V: Shuffle>(
    plan: &Permute,
    walk: &Walk,
    buffers: Buffers,
    blocks: Range<usize>,
) {
    let at_once = if plan.camps { 1 } else { plan.lines.len() };
    let broadcasts = V::LANES == 2 && plan.broadcasts;
    let kernel = match (plan.terms_per_line(), at_once, plan.shares_windows) {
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
    };
    let steps = plan.repeat.steps;
    walk.for_each(blocks, |block, _| {
        let Range { start, end } = block.x;
        // SAFETY: the contract. Only patterns that start on a line are streamed, and those that
        // cover the rest lie within the block.
        unsafe {
            let (src, dst) = (buffers.src.add(block.src), buffers.dst.add(block.dst));
            let on_line =
                |step: &usize| dst.add(step * plan.repeat.dst).addr().is_multiple_of(LINE);
            let mut candidates = (start..=end - steps).take(if plan.stream { steps } else { 0 });
            let Some(first) = candidates.find(on_line) else {
                return kernel(plan, src, dst, start, end, false);
            };
            let last = end - (end - first) % steps;
            if first > start {
                kernel(plan, src, dst, start, start + steps, false);
            }
            let run = if plan.camps {
                CAMPING_RUN * steps
            } else {
                last - first
            };
            for at in (first..last).step_by(run) {
                kernel(plan, src, dst, at, last.min(at + run), true);
            }
            if last < end {
                kernel(plan, src, dst, end - steps, end, false);
            }
        }
    });
}

/// Takes `LINES` lines of the pattern at a time through the steps from `first` to `end`.
unsafe fn permute_with<V: Shuffle, const TERMS: usize, const LINES: usize, const LOADS: u8>(
    plan: &Permute,
    src: *const u8,
    dst: *mut u8,
    first: usize,
    end: usize,
    stream: bool,
) {
    let terms: &[[[Term; TERMS]; LINES]] = plan.terms.as_chunks().0.as_chunks().0;
    let lines: &[[usize; LINES]] = plan.lines.as_chunks().0;
    // SAFETY: the contract; windows lie within their pattern's source.
    unsafe {
        kernel!(V, picks, {
            if lines.len() > 1 && stream && !plan.camps {
                // Memory is best written in order.
                return plan.repeat.for_each(
                    src,
                    dst,
                    first..end,
                    inlined!(|src, dst| {
                        for (lines, terms) in lines.iter().zip(terms) {
                            build_lines::<V, TERMS, LINES, LOADS>(terms, *lines, src, dst, stream);
                        }
                    }),
                );
            }
            for (&lines, &terms) in lines.iter().zip(terms) {
                plan.repeat.for_each(
                    src,
                    dst,
                    first..end,
                    inlined!(|src, dst| {
                        build_lines::<V, TERMS, LINES, LOADS>(&terms, lines, src, dst, stream);
                    }),
                );
            }
        });
    }
}

#[inline(always)]
unsafe fn build_lines<V: Shuffle, const TERMS: usize, const LINES: usize, const LOADS: u8>(
    terms: &[[Term; TERMS]; LINES],
    lines: [usize; LINES],
    src: *const u8,
    dst: *mut u8,
    stream: bool,
) {
    // SAFETY: the contract.
    unsafe {
        let mut built = [[V::splat(0); 4]; LINES];
        unrolled!(LINES, |line| {
            let loaded = &terms[if LOADS == SHARED { 0 } else { line }];
            unrolled!(V::PER_LINE, |part| {
                for (term, loaded) in terms[line].iter().zip(loaded) {
                    let picks = V::load(term.picks.as_ptr().add(part * V::BYTES));
                    let window = inlined!(|lane: usize| src.add(
                        loaded.windows[part * V::LANES + if LOADS == BROADCAST { 0 } else { lane }]
                    ));
                    built[line][part] = built[line][part].pick(window, picks);
                }
            });
        });
        let to = lines.map(|line| dst.add(line));
        let write = inlined!(|stream: bool| {
            unrolled!(LINES, |line| {
                unrolled!(V::PER_LINE, |part| {
                    put(built[line][part], to[line].add(part * V::BYTES), stream);
                });
            });
        });
        // One branch for all the stores.
        if stream { write(true) } else { write(false) }
    }
}

/// Loading a line and storing it back beats a masked store, for the load starts the prefetchers.
pub unsafe fn mask<V: Vector>(plan: &Mask, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
    // SAFETY: the contract. The lines belong to this block whole, so writing back the bytes
    // that are kept races with nobody.
    unsafe {
        let mask_block = inlined!(move |block: Block, _| {
            for &(line, keep) in &plan.lines {
                let mask_line = inlined!(|_, to: *mut u8| {
                    unrolled!(V::PER_LINE, |part| {
                        let keep = V::load(keep.as_ptr().add(part * V::BYTES));
                        let to = to.add(part * V::BYTES);
                        keep.select(V::load(to), V::splat(0)).store(to);
                    });
                });
                let dst = buffers.dst.add(block.dst + line);
                plan.repeat.for_each(dst, dst, block.x.clone(), mask_line);
            }
        });
        kernel!(V, walk.for_each(blocks, mask_block));
    }
}
