//! Writes the vectors of a row in order. If it streams a row that starts within a vector, each store
//! joins the end of one vector to the start of the next: lanes that are streamed one by one take
//! twice as long.

use std::ops::Range;

use crate::kernel::{prepare_ends, put_all};
use crate::machine::LANE;
use crate::simd::{Shuffle, Vector, copy_lane, unrolled};

pub struct RowWriter<V> {
    stream: bool,
    /// The bytes by which the row is past an aligned address, and the vector whose end is still to write.
    late: usize,
    last: Option<V>,
    /// Where the row ends.
    end: *mut u8,
}

impl<V: Shuffle> RowWriter<V> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            stream: false,
            late: 0,
            last: None,
            end: std::ptr::null_mut(),
        }
    }

    /// Starts a row of whole vectors. One that follows the row before shares a vector with it.
    #[inline(always)]
    pub unsafe fn start(&mut self, row: *mut u8, len: usize, stream: bool) {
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
    pub unsafe fn put(&mut self, vectors: [V; 4], count: usize, to: *mut u8) {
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
    pub unsafe fn finish(&mut self) {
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
