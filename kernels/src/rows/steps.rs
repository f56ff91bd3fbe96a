//! Takes rows in steps of a few vectors, which may be streamed.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::{Code, RowKernel, Rows};
use crate::kernel::{prepare_ends, put_all};
use crate::machine::{LANE, LINE};
use crate::pieces::{Offsets, SRC, stepped};
use crate::simd::{Shuffle, Vector, Words, copy_lane, inlined, opaque, prefetch_near, unrolled};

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
                let head = if aligns && !is_joined { 8 * to_line / bits[1] } else { 0 };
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
                        for line in (0..ends[1].len() * bits[1] / 8).step_by(LINE) {
                            prefetch_near(last.wrapping_add(line));
                        }
                        writer.start(last.sub(bytes), bytes, stream);
                        each_step(Some(&mut writer));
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

/// Writes the vectors of a row in order. If it streams a row that starts within a vector, each store
/// joins the end of one vector to the start of the next: lanes that are streamed one by one take
/// twice as long.
struct RowWriter<V> {
    stream: bool,
    /// The bytes by which the row is past an aligned address, and the vector whose end is still to write.
    late: usize,
    last: Option<V>,
    /// Where the row ends.
    end: *mut u8,
}

impl<V: Shuffle> RowWriter<V> {
    #[inline(always)]
    fn new() -> Self {
        Self {
            stream: false,
            late: 0,
            last: None,
            end: std::ptr::null_mut(),
        }
    }

    /// Starts a row of whole vectors. One that follows the row before shares a vector with it.
    #[inline(always)]
    unsafe fn start(&mut self, row: *mut u8, len: usize, stream: bool) {
        if row != self.end {
            // SAFETY: the caller has written the row before.
            unsafe { self.finish() };
            (self.stream, self.late) = (
                stream && row.addr().is_multiple_of(LANE),
                row.addr() % V::BYTES,
            );
            if self.stream {
                prepare_ends(row, len);
            }
        }
        self.end = row.wrapping_add(len);
    }

    /// Writes the first `count` vectors, where the ones before them ended.
    #[inline(always)]
    unsafe fn put(&mut self, vectors: [V; 4], count: usize, to: *mut u8) {
        // SAFETY: the caller vouches for the row, and only aligned vectors of it are streamed.
        unsafe {
            if !self.stream || self.late == 0 {
                return put_all(vectors, count, to, self.stream);
            }
            match self.last {
                Some(last) => last.join(vectors[0], self.late).stream(to.sub(self.late)),
                None => put_lanes(vectors[0], to, 0..V::BYTES - self.late),
            }
            unrolled!(3, |i| if i + 1 < count {
                let joined = vectors[i].join(vectors[i + 1], self.late);
                joined.stream(to.add((i + 1) * V::BYTES - self.late));
            });
            unrolled!(4, |i| if i + 1 == count {
                self.last = Some(vectors[i]);
            });
        }
    }

    /// Writes what is left of the last row.
    #[inline(always)]
    unsafe fn finish(&mut self) {
        if let Some(last) = self.last.take() {
            // SAFETY: these are the row's last bytes.
            unsafe { put_lanes(last, self.end.sub(V::BYTES), V::BYTES - self.late..V::BYTES) }
        }
    }
}

/// Writes whole lanes of a vector that would be stored at `to`.
#[inline(always)]
unsafe fn put_lanes<V: Vector>(vector: V, to: *mut u8, bytes: Range<usize>) {
    let from = (&raw const vector).cast::<u8>();
    unrolled!(V::LANES <= 4, |lane| if bytes.contains(&(lane * LANE)) {
        // SAFETY: the caller vouches for the lane.
        unsafe { copy_lane::<V>(from.add(lane * LANE), to.add(lane * LANE), false) }
    });
}
