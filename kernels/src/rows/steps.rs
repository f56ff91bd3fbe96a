//! Takes rows in steps of a few vectors, which may be streamed.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::writer::RowWriter;
use super::{Code, RowKernel, Rows};
use crate::kernel::put_all;
use crate::machine::{LANE, LINE};
use crate::pieces::{Offsets, SRC, stepped};
use crate::simd::{Words, inlined, opaque, prefetch_near, unrolled};

/// Up to this length, the lines that a row shares with others undo what streaming gains, unless rows
/// follow each other and are joined.
pub const SHORT_ROW_BYTES: usize = 1 << 10;

#[derive(Clone, Copy)]
pub struct Steps {
    /// Of an element in both buffers.
    pub bits: [usize; 2],
    /// See [`Rows::stride`].
    pub stride: isize,
    /// The elements in a step.
    pub unit: usize,
    /// Otherwise the first starts with its row.
    pub starts_anywhere: bool,
    /// Rows that are neither streamed nor prefetched have a loop of their own.
    pub has_cached_loop: bool,
    /// Takes what is left at the ends of rows.
    pub ends: Code,
}

impl Steps {
    /// `begin` gives a state for the row at some offsets, and the index of its first step. From that
    /// and a step's source, `step` makes its vectors.
    #[inline(always)]
    pub unsafe fn run<V: Words, State>(
        self,
        kernel: &RowKernel,
        rows: &Rows,
        begin: impl Fn(Offsets, usize) -> State,
        step: impl Fn(*const u8, &mut State) -> [V; 4],
    ) {
        let (
            Self {
                bits, stride, unit, ..
            },
            &Rows {
                len, stream, ahead, ..
            },
        ) = (self, rows);
        let ([from_bytes, to_bytes], mut writer) =
            (bits.map(|bits| unit * bits / 8), RowWriter::new());
        let aligns = self.starts_anywhere && stream;
        let is_whole = stream && len.is_multiple_of(unit) && rows.is_cut == [false; 2];
        // SAFETY: the module's conditions, and steps lie within their row.
        unsafe {
            if len < unit {
                return (self.ends)(kernel, rows);
            }
            rows.for_each(inlined!(|at: Offsets| {
                let to_line = rows.bytes_at(at, bits).1.addr().wrapping_neg() % LINE;
                let is_joined = is_whole && to_line.is_multiple_of(LANE);
                let head = if aligns && !is_joined {
                    8 * to_line / bits[1]
                } else {
                    0
                };
                let Range { start, end: len } = rows.span(head);
                let mut steps = head.min(len)..len - len.saturating_sub(head) % unit;
                let ends = [start..steps.start, steps.end..len];
                loop {
                    let first = stepped(at, [stride, 1, 0, 0], steps.start);
                    let (mut from, mut to) = rows.bytes_at(first, bits);
                    let (bytes, mut state) = (steps.len() * bits[1] / 8, begin(at, steps.start));
                    let (last, is_odd) = (to.add(bytes), bits[0] == 4 && first[SRC] % 2 != 0);
                    let mut each_step = inlined!(|mut writer: Option<&mut RowWriter<V>>| {
                        while to < last {
                            let mut shifted = MaybeUninit::<V>::uninit();
                            let mut source = from;
                            if is_odd && writer.is_some() {
                                source = rows.after_first_nibble(from, &mut shifted);
                            }
                            let (vectors, count) = (step(source, &mut state), to_bytes / V::BYTES);
                            match &mut writer {
                                _ if count == 0 => vectors[0].store_first(to, V::BYTES / 2),
                                Some(writer) => writer.put(vectors, count, to),
                                None => put_all(vectors, count, to, false),
                            }
                            if writer.is_some() {
                                prefetch::<V>(from, ahead, from_bytes * stride.unsigned_abs());
                            }
                            from = opaque(from.wrapping_offset(stride * from_bytes as isize));
                            to = to.add(to_bytes);
                        }
                    });
                    if self.has_cached_loop && !stream && ahead == 0 && !is_odd {
                        each_step(None);
                    } else {
                        // What is left takes ordinary stores, which would hold up the streamed ones.
                        if stream && !ends[1].is_empty() {
                            unrolled!(4, |line| prefetch_near(
                                last.wrapping_add((line * LINE).min(ends[1].len() * bits[1] / 8))
                            ));
                        }
                        writer.start(last.sub(bytes), bytes, stream);
                        each_step(Some(&mut writer));
                        // A row that starts within a line has one more.
                        prefetch::<V>(from.wrapping_sub(1), ahead, 1);
                    }
                    if steps.end == len || stream || !self.starts_anywhere {
                        break;
                    }
                    // One more step ends with the row.
                    steps = len - unit..len;
                }
                for ends in [ends[0].clone(), steps.end..len] {
                    if !ends.is_empty() {
                        (self.ends)(kernel, &rows.part(at, ends));
                    }
                }
            }));
            writer.finish();
        }
    }
}

/// Unless `ahead` is 0, asks for so many bytes that far from this address.
#[inline(always)]
pub unsafe fn prefetch<V: Words>(from: *const u8, ahead: isize, bytes: usize) {
    if ahead != 0 {
        unrolled!(8, |line| if line * LINE < bytes {
            // SAFETY: the module's conditions.
            unsafe { V::prefetch(from.wrapping_offset(ahead).wrapping_add(line * LINE)) };
        });
    }
}
