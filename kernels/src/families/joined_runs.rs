//! Copies runs one destination line at a time, joining the end of each run to the start of the next.
//!
//! Every store is then a whole line wherever runs follow each other, as gathered pages do, and
//! where only a border of zeros lies between them:
//!
//! ```text
//! |a a a a|a a 0 0|b b b b|b b 0 0|c c c c|
//! ```

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Isa;
use crate::kernel::{Buffers, Kernel, put, put_part};
use crate::machine::LINE;
use crate::pieces::{Block, Extent, Loop, Piece, Walk, stepped};
use crate::planner::{Built, Candidate, Family, Recipe, Stores, Target};
use crate::simd::{Vector, inlined, kernel, opaque, prefetch_near, unrolled, with_vector};

pub static FAMILY: Family = Family {
    name: "joined-runs",
    candidates,
    build,
};

const BLOCK_BYTES: usize = 32 << 10;

/// Longer runs are not cut among threads, and their ends do not matter.
const LONGEST: usize = 128 << 10;

/// How far ahead the runs of a table are asked for.
const AHEAD_BYTES: usize = 2 << 10;

/// A line that is loaded from byte `LINE - n` on starts with `n` bytes of ones.
static MASKS: [[u8; LINE]; 2] = [[u8::MAX; LINE], [0; LINE]];

/// The walk's `x` counts runs.
#[derive(Debug)]
struct JoinedRuns {
    isa: Isa,
    width: usize,
    each: Loop,
    clears_gaps: bool,
    stream: bool,
    /// Each run prefetches the one that is this many further; 0 for none.
    ahead: usize,
}

fn applies(piece: &Piece) -> bool {
    piece.moves() && !piece.is_padded() && !piece.loops.is_empty() && piece.width <= LONGEST
}

fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    let candidate = || {
        let (width, each) = (piece.width, piece.loops[0]);
        let follows = piece.clears_gaps || each.dst == width as isize;
        let stream = if follows {
            target.in_memory
        } else {
            target.streams_runs_of(width)
        };
        let is_paged = piece.paged_from != [0; 2];
        let is_long = !stream && width >= target.machine.libc_from_bytes;
        let gains = width >= LINE && !is_long && (is_paged || stream && follows);
        let recipe = Recipe {
            prefetch: Some(is_paged || target.in_memory),
            ..Recipe::new(FAMILY.name, ("lines", 0), Stores::streamed_if(stream))
        };
        // A little better or worse than the same runs one by one.
        let factor = if gains { 0.95 } else { 1.2 };
        (recipe, factor * (1.0 + 8.0 * LINE as f32 / width as f32))
    };
    Vec::from_iter(applies(piece).then(candidate))
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let (&each, outer) = piece.loops.split_first().filter(|_| applies(piece))?;
    let kernel = JoinedRuns {
        isa: target.machine.isa,
        width: piece.width,
        each,
        clears_gaps: piece.clears_gaps,
        stream: recipe.stores == Stores::Streamed,
        ahead: usize::from(recipe.prefetch?) * AHEAD_BYTES.div_ceil(piece.width.max(LINE)),
    };
    let runs = Extent::new(each.count, BLOCK_BYTES / piece.width.max(LINE), 1);
    let walk = Walk::new(piece.start, outer, &[(runs, 1)]);
    (recipe.stores != Stores::Staged).then(|| (walk, Arc::new(kernel) as _))
}

impl Kernel for JoinedRuns {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        // SAFETY: the instruction set is the one built for.
        unsafe { with_vector!(self.isa, join(self, walk, buffers, blocks)) }
    }

    fn resolves_pages(&self) -> bool {
        true
    }
}

unsafe fn join<V: Vector>(plan: &JoinedRuns, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
    let JoinedRuns {
        width,
        each,
        ahead,
        clears_gaps,
        stream,
        ..
    } = *plan;
    let is_last = blocks.end == walk.blocks();
    // SAFETY: the walk's blocks name runs of the piece. If it clears gaps, they come in the
    // destination's order, and each owns the gap after it.
    unsafe {
        kernel!(V, {
            let (mut writer, mut following) = (Writer::<V>::new(stream), std::ptr::null_mut());
            let runs = inlined!(|block: Block, next: Block| {
                let place = inlined!(|block: &Block, run: usize| buffers.at(stepped(
                    block.at,
                    each.by(),
                    run
                )));
                for run in block.x.clone() {
                    let (from, to) = place(&block, run);
                    debug_assert!(buffers.src_holds(from, width) && buffers.dst_holds(to, width));
                    let coming = match (run + ahead).checked_sub(block.x.end) {
                        _ if ahead == 0 => (from, to),
                        None => place(&block, run + ahead),
                        Some(further) => place(&next, next.x.start + further),
                    };
                    if writer.end.is_null() || !clears_gaps && writer.end != to {
                        writer.restart(to);
                        // A line that is shared with other entries must be read first.
                        if ahead > 0 && !(coming.1.addr() | width).is_multiple_of(LINE) {
                            prefetch_near(coming.1);
                            prefetch_near(coming.1.wrapping_add(width));
                        }
                    }
                    writer.zero_up_to(to);
                    writer.copy(
                        buffers,
                        from,
                        width,
                        coming.0.addr().wrapping_sub(from.addr()),
                    );
                }
                following = place(&next, next.x.start).1;
            });
            walk.for_each(blocks, runs);
            if clears_gaps && !is_last {
                writer.zero_up_to(following);
            }
            writer.restart(std::ptr::null_mut());
        });
    }
}

/// Writes bytes that follow each other, and holds those of the last line back until it is full.
struct Writer<V> {
    /// The next byte to write.
    end: *mut u8,
    /// The line so far, and then zeros.
    line: [V; 4],
    /// The bytes at its start that belong to somebody else.
    foreign: usize,
    stream: bool,
}

#[allow(
    unsafe_op_in_unsafe_fn,
    reason = "all rely on the caller's bytes and instruction set"
)]
impl<V: Vector> Writer<V> {
    #[inline(always)]
    unsafe fn new(stream: bool) -> Self {
        Self {
            end: std::ptr::null_mut(),
            line: [V::splat(0); 4],
            foreign: 0,
            stream,
        }
    }

    #[inline(always)]
    fn filled(&self) -> usize {
        self.end.addr() % LINE
    }

    /// Writes what it holds, and goes on at another address.
    #[inline(always)]
    unsafe fn restart(&mut self, to: *mut u8) {
        let filled = self.filled();
        if filled > self.foreign {
            put_part(
                self.line,
                V::BYTES,
                self.end.wrapping_sub(filled),
                self.foreign..filled,
            );
        }
        (self.end, self.line, self.foreign) = (to, [V::splat(0); 4], to.addr() % LINE);
    }

    /// Writes the line that it holds as a full one.
    #[inline(always)]
    unsafe fn finish_line(&mut self) {
        let start = self.end.wrapping_sub(self.filled());
        if self.foreign > 0 {
            put_part(self.line, V::BYTES, start, self.foreign..LINE);
        } else {
            unrolled!(V::PER_LINE <= 4, |part| put(
                self.line[part],
                start.add(part * V::BYTES),
                self.stream
            ));
        }
        (self.end, self.line, self.foreign) = (start.wrapping_add(LINE), [V::splat(0); 4], 0);
    }

    #[inline(always)]
    unsafe fn zero_up_to(&mut self, to: *mut u8) {
        while to.addr() / LINE > self.end.addr() / LINE {
            self.finish_line();
        }
        self.end = to;
    }

    /// Adds as many of `len` bytes as the line has room for, and gives their number.
    #[inline(always)]
    unsafe fn add_to_line(&mut self, buffers: Buffers, from: *const u8, len: usize) -> usize {
        let (first, mut aside) = (self.filled(), std::mem::MaybeUninit::<[u8; LINE]>::uninit());
        let (end, mut from) = (LINE.min(first + len), from.wrapping_sub(first));
        if !buffers.src_holds(from, LINE) {
            buffers.read_inside(from, aside.write([0; LINE]));
            from = aside.as_ptr().cast();
        }
        unrolled!(V::PER_LINE <= 4, |part| {
            let at = part * V::BYTES;
            let mask = inlined!(|bytes: usize| V::load(
                MASKS.as_ptr().cast::<u8>().add(LINE - bytes + at)
            ));
            let loaded = mask(end).select(V::load(from.add(at)), V::splat(0));
            self.line[part] = mask(first).select(self.line[part], loaded);
        });
        match end {
            LINE => self.finish_line(),
            _ => self.end = self.end.add(len),
        }
        end - first
    }

    /// Unless `ahead` is 0, each load prefetches what lies that many bytes further.
    #[inline(always)]
    unsafe fn copy(&mut self, buffers: Buffers, mut from: *const u8, len: usize, ahead: usize) {
        let source_end = from.add(len);
        let left = inlined!(|from: *const u8| source_end.addr() - from.addr());
        if self.filled() > 0 {
            V::prefetch(from.wrapping_add(ahead));
            from = from.add(self.add_to_line(buffers, from, len));
        }
        let is_streamed = self.stream;
        let mut lines = inlined!(|stream: bool| while left(from) >= LINE {
            if ahead != 0 {
                V::prefetch(from.wrapping_add(ahead));
            }
            unrolled!(V::PER_LINE <= 4, |part| {
                let at = part * V::BYTES;
                put(V::load(from.add(at)), self.end.add(at), stream);
            });
            // Opaque, or the compiler would call libc.
            (from, self.end) = (opaque(from.add(LINE)), self.end.add(LINE));
        });
        if is_streamed {
            lines(true)
        } else {
            lines(false)
        }
        if left(from) > 0 {
            V::prefetch(source_end.wrapping_add(ahead).wrapping_sub(1));
            self.add_to_line(buffers, from, left(from));
        }
    }
}

impl fmt::Display for JoinedRuns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let border = if self.clears_gaps {
            ", and zero what lies between"
        } else {
            ""
        };
        write!(
            f,
            "copy {} bytes, {} times{border}",
            self.width, self.each.count
        )
    }
}
