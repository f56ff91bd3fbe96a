//! Takes rows in steps of a few vectors, which may be streamed.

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
                let mut head = if aligns && !is_joined {
                    8 * to_line / bits[1]
                } else {
                    0
                };
                let Range { start, end: len } = rows.span(head);
                if bits[0] == 4 && (at[SRC] + head as isize) % 2 != 0 {
                    head = if self.starts_anywhere && bits[1] > 4 {
                        head + 1
                    } else {
                        len
                    };
                }
                let head = head.min(len);
                let end = len - (len - head) % unit;
                let (mut from, mut to) = rows.bytes_at(stepped(at, [stride, 1, 0, 0], head), bits);
                let (bytes, mut state) = ((end - head) * bits[1] / 8, begin(at, head));
                let last = to.wrapping_add(bytes);
                let mut steps = inlined!(|writer: Option<&mut RowWriter<V>>| {
                    let mut writer = writer;
                    while to < last {
                        let vectors = step(from, &mut state);
                        match &mut writer {
                            _ if bits[1] == 4 => {
                                to.copy_from_nonoverlapping(vectors.as_ptr().cast(), to_bytes)
                            }
                            Some(writer) => writer.put(vectors, to_bytes / V::BYTES, to),
                            None => put_all(vectors, to_bytes / V::BYTES, to, false),
                        }
                        if writer.is_some() {
                            prefetch::<V>(from, ahead, from_bytes * stride.unsigned_abs());
                        }
                        (from, to) = (
                            opaque(from.wrapping_offset(stride * from_bytes as isize)),
                            to.add(to_bytes),
                        );
                    }
                });
                if self.has_cached_loop && !stream && ahead == 0 {
                    steps(None);
                } else {
                    for line in (0..(len - end) * bits[1] / 8).step_by(LINE) {
                        prefetch_near(last.wrapping_add(line));
                    }
                    writer.start(last.wrapping_sub(bytes), bytes, stream);
                    steps(Some(&mut writer));
                }
                for ends in [start..head, end..len]
                    .into_iter()
                    .filter(|ends| !ends.is_empty())
                {
                    (self.ends)(kernel, &rows.part(at, ends));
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
