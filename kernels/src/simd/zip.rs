//! Zipping vector `i` with vector `i + n/2`, log2(n) times over, transposes `n` rows within each lane.

use super::{Shuffle, inlined, unrolled};

/// `N` rows of `E`-byte elements from `load`, transposed within each lane.
#[inline(always)]
pub unsafe fn zip_rows<V: Shuffle, const E: usize, const N: usize>(
    load: impl Fn(usize) -> V,
) -> [V; N] {
    // SAFETY: the caller has the instruction set.
    unsafe {
        if N < 16 || V::PER_LINE == 1 {
            return zip_all::<V, E, N>(load);
        }
        // Eight rows at a time, for sixteen would fill the registers.
        let eight = inlined!(|first: usize| zip_all::<V, E, 8>(inlined!(|i| load(first + i))));
        let (upper, lower) = (eight(0), eight(8));
        let mut rows = [upper[0]; N];
        unrolled!(N / 2, |i| {
            [rows[2 * i], rows[2 * i + 1]] = upper[i].zip::<8>(lower[i]);
        });
        rows
    }
}

/// A lane from each of as many rows as a vector has words: vector `i` has word `i` of every row.
#[inline(always)]
pub unsafe fn zip_words<V: Shuffle>(row: impl Fn(usize) -> *const u8) -> [V; 4] {
    // SAFETY: the caller has the instruction set, and a lane at each row.
    unsafe {
        zip_rows::<V, 4, 4>(inlined!(|i| V::load_lanes(inlined!(|lane| row(
            4 * lane + i
        )))))
    }
}

#[inline(always)]
unsafe fn zip_all<V: Shuffle, const E: usize, const N: usize>(load: impl Fn(usize) -> V) -> [V; N] {
    let mut rows = [load(0); N];
    unrolled!(N, |i| if i > 0 {
        rows[i] = load(i)
    });
    unrolled!(N.ilog2() as usize, |_| {
        // SAFETY: the caller has the instruction set.
        rows = unsafe { zip_halves::<V, E, N>(rows) };
    });
    rows
}

#[inline(always)]
unsafe fn zip_halves<V: Shuffle, const E: usize, const N: usize>(rows: [V; N]) -> [V; N] {
    let mut zipped = rows;
    unrolled!(N / 2, |i| {
        // SAFETY: the caller has the instruction set.
        [zipped[2 * i], zipped[2 * i + 1]] = unsafe { rows[i].zip::<E>(rows[i + N / 2]) };
    });
    zipped
}
