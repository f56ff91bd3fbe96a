//! Copies and fills stretches that are contiguous on both sides.

mod lines;

use std::fmt;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use crate::Isa;
use crate::kernel::{Buffers, Kernel, ZEROS, prepare_ends, put};
use crate::machine::{LANE, LINE, PAGE};
use crate::pieces::{Block, DST, Extent, Loop, Piece, SRC, Walk, stepped};
use crate::planner::{Built, Candidate, Family, Recipe, Stores, Target};
use crate::simd::{Vector, copy_lane, copy_short, inlined, kernel, opaque, unrolled, with_vector};
use lines::LineWriter;

pub static FAMILY: Family = Family {
    name: "runs",
    candidates,
    build,
};

/// Short runs are handed to threads in blocks of this size.
const BLOCK_BYTES: usize = 32 << 10;

/// Runs are cut to this length. libc drops `rep movsb` for longer ones on AMD CPUs, which costs
/// `copy f32 8x64x56x56 abcd` up to a fifth.
const LONGEST_RUN: usize = 256 << 10;

/// The most runs in a block.
const MOST_RUNS: usize = 128;

/// How far ahead runs that lie apart are asked for.
const AHEAD_BYTES: usize = 2 << 10;

/// The walk's `x` counts runs and its `y` bytes within one.
#[derive(Clone, Copy, Debug)]
struct Runs {
    isa: Isa,
    width: usize,
    /// From one run to the next.
    each: Loop,
    /// Each run prefetches the one that is this many further; 0 for none.
    ahead: usize,
    clears_gaps: bool,
    is_zeros: bool,
    by_libc: bool,
    stream: bool,
}

fn applies(piece: &Piece) -> bool {
    piece.is_zeros || piece.moves() && !piece.is_padded()
}

fn candidates(piece: &Piece, target: &Target, _: f32) -> Vec<Candidate> {
    let follow = |each: &Loop| piece.clears_gaps || each.dst == piece.width as isize;
    let are_joined =
        piece.moves() && piece.width >= LINE / 2 && piece.loops.first().is_some_and(follow);
    let stream = target.streams_runs_of(piece.width) || target.in_memory && are_joined;
    let by_libc = !stream
        && !piece.clears_gaps
        && cut_length(piece, target) >= PAGE
        && target.bytes / 2 >= target.machine.libc_from_bytes;
    let estimate = 1.0 + 8.0 * LINE as f32 / piece.width as f32;
    let candidate = |(tile, stores, suits)| {
        let penalty = if suits { 1.0 } else { 1.1 };
        (
            Recipe::new(FAMILY.name, (tile, 0), stores),
            estimate * penalty,
        )
    };
    let vectors = ("vectors", Stores::streamed_if(stream), !by_libc);
    let tiles = [vectors, ("libc", Stores::Cached, by_libc)].into_iter();
    tiles.filter(|_| applies(piece)).map(candidate).collect()
}

/// A lone run is cut evenly among the threads.
fn cut_length(piece: &Piece, target: &Target) -> usize {
    let sharers = [1, target.threads][usize::from(piece.loops.is_empty())];
    let cuts = piece.width.div_ceil(LONGEST_RUN).next_multiple_of(sharers);
    piece.width.div_ceil(cuts)
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let (by_libc, stream) = match (recipe.tile, recipe.stores) {
        _ if !applies(piece) => return None,
        (("libc", 0), Stores::Cached) if !piece.clears_gaps => (true, false),
        (("vectors", 0), Stores::Cached) => (false, false),
        (("vectors", 0), Stores::Streamed) => (false, true),
        _ => return None,
    };
    let mut loops = piece.loops.clone();
    let is_in_order = stream || piece.clears_gaps || piece.paged_from != [0; 2];
    // A block of two or three runs is mostly set-up: `reorder bf16 2x75x38x15 abcd bacd`.
    if matches!(loops[..], [first, next, ..] if first.count < 4 && next.count > 4) && !is_in_order {
        loops.swap(0, 1);
    }
    let (&each, outer) = loops.split_first().unwrap_or((&Loop::ONCE, &[]));
    let runs = Extent::new(each.count, (BLOCK_BYTES / piece.width).min(MOST_RUNS), 1);
    let length = cut_length(piece, target).next_multiple_of(LINE);
    let bytes = Extent::new(piece.width, length, LINE);
    let is_far = piece.paged_from != [0; 2] || stream && each.count > 1;
    let kernel = Arc::new(Runs {
        isa: target.machine.isa,
        width: piece.width,
        each,
        ahead: usize::from(is_far && !by_libc) * AHEAD_BYTES.div_ceil(length.max(LINE)),
        clears_gaps: piece.clears_gaps,
        is_zeros: piece.is_zeros,
        by_libc,
        stream,
    });
    Some((
        Walk::new(piece.start, outer, &[(runs, 1), (bytes, 0)]),
        kernel,
    ))
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_zeros { "fill" } else { "copy" };
        write!(f, "{verb} {} bytes", self.width)?;
        if self.each.count > 1 {
            write!(f, ", {} times", self.each.count)?;
        }
        if self.clears_gaps {
            write!(f, ", and zero what lies between")?;
        }
        Ok(())
    }
}

impl Kernel for Runs {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        // SAFETY: the instruction set is the one built for.
        unsafe { with_vector!(self.isa, copy_or_fill(self, walk, buffers, blocks)) }
    }

    unsafe fn run_whole(&self, walk: &Walk, buffers: Buffers) {
        let ((from, to), len) = (buffers.at(walk.start()), self.width);
        // SAFETY: a lone run is `width` bytes from the walk's start, in both buffers.
        unsafe {
            if self.each.count > 1 || self.is_zeros {
                return self.run(walk, buffers, 0..1);
            }
            debug_assert!(buffers.src_holds(from, len) && buffers.dst_holds(to, len));
            if self.by_libc {
                return to.copy_from_nonoverlapping(from, len);
            }
            with_vector!(self.isa, copy_cached(from, to, len))
        }
    }

    fn resolves_pages(&self) -> bool {
        true
    }
}

/// Where a run starts in the source and in the destination.
type Run = (*const u8, *mut u8);

impl Runs {
    /// Lists the first runs of a block. That keeps tables out of the loops that copy.
    #[inline(never)]
    fn list(&self, buffers: &Buffers, block: &Block, runs: &mut [MaybeUninit<Run>]) {
        let (src, dst) = (buffers.resolver(SRC, false), buffers.resolver(DST, false));
        let by = [self.each.src, self.each.dst];
        let start = stepped([block.at[SRC], block.at[DST]], [1; 2], block.y.start);
        let mut at = stepped(start, by, block.x.start);
        for run in runs {
            run.write((
                buffers.src.wrapping_offset(src.resolve(at[SRC])),
                buffers.dst.wrapping_offset(dst.resolve(at[DST])),
            ));
            at = stepped(at, by, 1);
        }
    }
}

/// Visits each run of these blocks, with its length and the one that is `ahead` runs further. Gives
/// where the run after the last starts in the destination, if it clears gaps.
#[inline(always)]
fn for_each_run(
    plan: &Runs,
    (walk, buffers, blocks): (&Walk, Buffers, Range<usize>),
    mut visit: impl FnMut(Run, usize, Run),
) -> *mut u8 {
    let mut listed = [MaybeUninit::<Run>::uninit(); MOST_RUNS + AHEAD_BYTES / LINE];
    let (ahead, mut following) = (plan.ahead, std::ptr::null_mut());
    walk.for_each(
        blocks,
        inlined!(|block: Block, next: Block| {
            let (len, count) = (block.y.len(), block.x.len());
            let runs = &mut listed[..count + ahead.max(usize::from(plan.clears_gaps))];
            plan.list(&buffers, &block, &mut runs[..count]);
            if runs.len() > count {
                plan.list(&buffers, &next, &mut runs[count..]);
            }
            // SAFETY: all of them have just been written.
            let runs = unsafe { &*(std::ptr::from_ref(runs) as *const [Run]) };
            for (&run, &coming) in runs[..count].iter().zip(&runs[ahead..]) {
                debug_assert!(
                    buffers.dst_holds(run.1, len)
                        && (plan.is_zeros || buffers.src_holds(run.0, len))
                );
                visit(run, len, coming);
            }
            following = runs.get(count).map_or(following, |run| run.1);
        }),
    );
    following
}

unsafe fn copy_or_fill<V: Vector>(
    plan: &Runs,
    walk: &Walk,
    buffers: Buffers,
    blocks: Range<usize>,
) {
    let Runs {
        clears_gaps,
        is_zeros,
        by_libc,
        stream,
        ..
    } = *plan;
    let (is_last, work) = (blocks.end == walk.blocks(), (walk, buffers, blocks));
    // SAFETY: the walk's blocks name runs of the piece, and bytes within one. A fill reads no source.
    // If it clears gaps, runs come in the destination's order, and each owns the gap after it.
    unsafe {
        if by_libc {
            for_each_run(plan, work, |(from, to), len, _| match is_zeros {
                true => to.write_bytes(0, len),
                false => to.copy_from_nonoverlapping(from, len),
            });
        } else if is_zeros {
            kernel!(V, {
                let fill = inlined!(|(_, to): Run, len, _| write::<V>(
                    |_| ZEROS.as_ptr(),
                    to,
                    len,
                    stream
                ));
                for_each_run(plan, work, fill);
            });
        } else if stream {
            kernel!(V, {
                let mut writer = LineWriter::<V>::new(std::ptr::null_mut());
                let copy = inlined!(|(from, to): Run, len: usize, coming: Run| {
                    if to != writer.end && (!clears_gaps || writer.end.is_null()) {
                        writer.finish();
                        writer = LineWriter::new(to);
                        prepare_ends(coming.1, len);
                    }
                    writer.zero_up_to(to);
                    writer.copy(
                        buffers,
                        from,
                        len,
                        coming.0.addr().wrapping_sub(from.addr()) as isize,
                    );
                });
                let following = for_each_run(plan, work, copy);
                if clears_gaps && !is_last {
                    writer.zero_up_to(following);
                }
                writer.finish();
            });
        } else if clears_gaps {
            kernel!(V, {
                let mut end = std::ptr::null_mut::<u8>();
                let clear = inlined!(|end: *mut u8, to: *mut u8| write::<V>(
                    |_| ZEROS.as_ptr(),
                    end,
                    to.addr() - end.addr(),
                    false
                ));
                let copy = inlined!(|(from, to): Run, len: usize, _| {
                    if to.addr() - end.addr() <= LANE {
                        // The run is longer than that, and overwrites what is too much.
                        end.write_bytes(0, LANE);
                    } else if !end.is_null() {
                        clear(end, to);
                    }
                    copy::<V>(from, to, len, false);
                    end = to.add(len);
                });
                let following = for_each_run(plan, work, copy);
                if !is_last {
                    clear(end, following);
                }
            });
        } else {
            kernel!(V, {
                let is_far = plan.ahead > 0;
                let copy = inlined!(|(from, to): Run, len: usize, coming: Run| {
                    // The hardware's prefetcher takes over once an entry is entered.
                    if is_far {
                        V::prefetch(coming.0);
                        V::prefetch(coming.1);
                    }
                    copy::<V>(from, to, len, false);
                });
                for_each_run(plan, work, copy);
            });
        }
    }
}

#[inline(always)]
unsafe fn copy_cached<V: Vector>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller has the instruction set, and `len` bytes at each address.
    unsafe { kernel!(V, copy::<V>(from, to, len, false)) }
}

/// Copies `len` bytes between valid ranges that lie apart.
#[inline(always)]
pub unsafe fn copy<V: Vector>(from: *const u8, to: *mut u8, len: usize, stream: bool) {
    // SAFETY: `write` asks only for offsets within `len`.
    unsafe { write::<V>(inlined!(|offset| from.add(offset)), to, len, stream) }
}

/// The same where `to` and `len` are multiples of a lane, so that no store need span two lines. To
/// `stream`, the bytes that share its first and last line should be streamed just before and after.
#[inline(always)]
pub unsafe fn copy_by_lanes<V: Vector>(from: *const u8, to: *mut u8, len: usize, stream: bool) {
    let mut at = len.min(to.addr().wrapping_neg() % LINE);
    // SAFETY: every access lies within `len` bytes, and is aligned in the destination.
    unsafe {
        let lanes = inlined!(|first: usize, end: usize| {
            unrolled!(3, |lane| if first + lane * LANE < end {
                let at = first + lane * LANE;
                copy_lane::<V>(from.add(at), to.add(at), stream);
            });
        });
        lanes(0, at);
        while at + LINE <= len {
            unrolled!(V::PER_LINE <= 4, |part| {
                let at = at + part * V::BYTES;
                put(V::load(opaque(from.add(at))), to.add(at), stream);
            });
            at += LINE;
        }
        lanes(at, len);
    }
}

/// Writes `len` bytes: whole destination lines by vector, the ends by ordinary stores.
/// `source` says where up to a line of bytes from an offset comes from.
#[inline(always)]
unsafe fn write<V: Vector>(
    source: impl Fn(usize) -> *const u8,
    to: *mut u8,
    len: usize,
    stream: bool,
) {
    // SAFETY: every access lies within `len` bytes, and lines are streamed only after the head
    // has brought `to` to the start of one.
    unsafe {
        if len <= LINE {
            return copy_short(source(0), to, len);
        }
        let line = inlined!(|at: usize| {
            unrolled!(V::PER_LINE <= 4, |part| {
                let vector = V::load(source(at).add(part * V::BYTES));
                put(vector, to.add(at + part * V::BYTES), stream);
            });
            // Keeps the compiler from turning the loops into calls of libc.
            black_box(());
        });
        // Without streaming, an end is a whole line that overlaps its neighbour, and needs no branch.
        let mut at = to.addr().wrapping_neg() % LINE;
        if at > 0 {
            if stream {
                copy_short(source(0), to, at)
            } else {
                line(0)
            }
        }
        while at + 4 * LINE <= len {
            unrolled!(4, |i| line(at + i * LINE));
            at += 4 * LINE;
        }
        while at + LINE <= len {
            line(at);
            at += LINE;
        }
        if at < len {
            if stream {
                copy_short(source(at), to.add(at), len - at)
            } else {
                line(len - LINE)
            }
        }
    }
}
