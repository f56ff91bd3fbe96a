//! Zeroes padding within lines that also hold elements.
//!
//! Loading a line and storing it back beats a masked store, for the load starts the prefetchers.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Isa;
use crate::kernel::{Buffers, Kernel};
use crate::machine::LINE;
use crate::pieces::{Block, PADDING, Pattern, Piece, Repeat, Walk};
use crate::planner::{Built, Family, Recipe, Stores, Target};
use crate::simd::{Vector, inlined, kernel, unrolled, with_vector};

pub static FAMILY: Family = Family {
    name: RECIPE.family,
    candidates: |piece, _, _| Vec::from_iter(applies(piece).then_some((RECIPE, 1.0))),
    build,
};

const RECIPE: Recipe = Recipe::new("mask", ("lines", 0), Stores::Cached);

#[derive(Debug)]
struct Mask {
    isa: Isa,
    repeat: Repeat,
    /// For each line with padding: its offset, and all ones for each byte to keep.
    lines: Vec<(isize, [u8; LINE])>,
    /// Lines are visited in the order of memory, which the hardware prefetches best. Otherwise each
    /// line of the pattern has its own pass over a block, with its mask in registers.
    in_order: bool,
}

fn applies(piece: &Piece) -> bool {
    !piece.moves() && piece.is_padded()
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let pattern = Pattern::find(piece).filter(|_| applies(piece) && *recipe == RECIPE)?;
    let keep = |line: &[isize; LINE]| line.map(|source| if source == PADDING { 0 } else { 0xff });
    let sources = pattern.sources();
    let lines = (pattern.lines().into_iter()).zip(sources.as_chunks().0.iter().map(keep));
    let lines: Vec<_> = lines.filter(|(_, keep)| keep.contains(&0)).collect();
    let (isa, repeat) = (target.machine.isa, pattern.repeat());
    let walk = pattern.walk(piece, lines.len(), false);
    let mask = Mask {
        isa,
        repeat,
        in_order: target.in_memory && lines.len() > 1,
        lines,
    };
    Some((walk, Arc::new(mask)))
}

impl Kernel for Mask {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        // SAFETY: the instruction set is the one built for.
        unsafe { with_vector!(self.isa, mask(self, walk, buffers, blocks)) }
    }
}

unsafe fn mask<V: Vector>(plan: &Mask, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
    // SAFETY: a pattern's lines lie in the piece and belong to this block whole, so writing back
    // the bytes that are kept races with nobody.
    unsafe {
        let mask_line = inlined!(move |to: *mut u8, keep: &[u8; LINE]| {
            debug_assert!(buffers.dst_holds(to, LINE));
            unrolled!(V::PER_LINE <= 4, |part| {
                let keep = V::load(keep.as_ptr().add(part * V::BYTES));
                let to = to.add(part * V::BYTES);
                keep.select(V::load(to), V::splat(0)).store(to);
            });
        });
        let mask_block = inlined!(move |block: Block, _| {
            let dst = buffers.at(block.at).1;
            if plan.in_order {
                let mask_pattern = inlined!(|_, to: *mut u8| {
                    for (line, keep) in &plan.lines {
                        mask_line(to.offset(*line), keep);
                    }
                });
                return plan.repeat.for_each(dst, dst, block.x, mask_pattern);
            }
            for &(line, keep) in &plan.lines {
                let dst = dst.offset(line);
                let mask_one = inlined!(|_, to: *mut u8| mask_line(to, &keep));
                plan.repeat.for_each(dst, dst, block.x.clone(), mask_one);
            }
        });
        kernel!(V, walk.for_each(blocks, mask_block));
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mask padding: lines per pattern {}", self.lines.len())
    }
}
