//! Tiles for AVX-512 whose vectors hold half a line from each of two source rows.
//!
//! That saves a round of shuffles and half the registers. The parameters are those of
//! [`tiles`](super::tiles).

use super::grid::Nest;
use super::tiles::{BATCH, Place, RAGGED, Rows, TABLED, Tile, Writer};
use crate::kernel::prepare_store;
use crate::machine::LINE;
use crate::pieces::PADDING;
use crate::simd::avx512::Avx512;
use crate::simd::{Vector, inlined, kernel, unrolled, zip_rows};

/// The tile has `GROUPS` times `2 * N` source rows.
pub struct Halves<const E: usize, const N: usize, const GROUPS: usize, const ROWS: u8>;

impl<const E: usize, const N: usize, const GROUPS: usize, const ROWS: u8> Tile<Avx512>
    for Halves<E, N, GROUPS, ROWS>
{
    #[inline(always)]
    unsafe fn run(place: Place, _: &Nest, writer: Writer) {
        // SAFETY: this shape is planned only where x spans half a line, and y the tile's rows.
        unsafe {
            let zipped = load_and_zip::<E, N, GROUPS, ROWS>(place);
            store_rows(&zipped, place, 2 * N, writer);
        }
    }
}

/// [`Halves`] of a whole line, which leave the destination alone where a source row is padding.
pub struct Masked<const E: usize, const N: usize>;

impl<const E: usize, const N: usize> Tile<Avx512> for Masked<E, N> {
    #[inline(always)]
    unsafe fn run(place: Place, _: &Nest, _: Writer) {
        // SAFETY: this shape is planned only where x spans half a line. The table has a whole
        // tile's rows, and only those with a source are stored.
        unsafe {
            let mut mask = 0;
            unrolled!(N / 2, |i| {
                let rows = Avx512::load(place.src_rows.add(8 * i).cast());
                mask |= u64::from(rows.differ_from(PADDING)) << (8 * i);
            });
            let zipped = load_and_zip::<E, N, 2, RAGGED>(place);
            let store = inlined!(|line: Avx512, to, _| {
                prepare_store(to, LINE);
                line.store_masked::<E>(to, mask);
            });
            for_each_line(&zipped, place, store);
        }
    }
}

/// [`Halves`] of 4-byte words, which are first picked from the bytes of short source rows.
pub struct Packed<const ROWS: u8>;

impl<const ROWS: u8> Tile<Avx512> for Packed<ROWS> {
    #[inline(always)]
    unsafe fn transpose(work: impl FnOnce()) {
        // SAFETY: this shape is planned only with VBMI.
        unsafe { kernel!(Avx512, picks, work()) }
    }

    #[inline(always)]
    unsafe fn run(place: Place, nest: &Nest, writer: Writer) {
        let (packing, across) = (&nest.packing, nest.slides[0].tile);
        // SAFETY: each destination row takes a line, and only a source row's own bytes are loaded.
        unsafe {
            let mut rows = [Avx512::splat(0); 16];
            unrolled!(16, |y| {
                rows[y] = Avx512::load_first(place.source::<ROWS>(y), packing.row_bytes);
            });
            let words = inlined!(|picks: *const u8| {
                let pick = inlined!(|low: usize, high: usize| {
                    rows[low].pick_from_both(rows[high], Avx512::load(picks))
                });
                zip_groups::<4, 4, 2>(pick)
            });
            store_rows(&words(packing.picks[0].as_ptr()), place, across, writer);
            if across > 8 {
                // Of a second pass, the compiler keeps only the few shuffles that lead here.
                let [upper, lower] = words(packing.picks[1].as_ptr());
                let [to, ..] = place.destinations::<TABLED>(1, |_| 8);
                let line = upper[0].unzip_lanes(lower[0])[0];
                writer.write(inlined!(|how: Rows| how.put(|_| line, to, 8)));
            }
        }
    }
}

#[inline(always)]
unsafe fn load_and_zip<const E: usize, const N: usize, const GROUPS: usize, const ROWS: u8>(
    place: Place,
) -> [[Avx512; N]; GROUPS] {
    // SAFETY: the caller has AVX-512, and half a line in each of the tile's source rows.
    unsafe {
        zip_groups::<E, N, GROUPS>(inlined!(|low: usize, high: usize| {
            Avx512::load_halves(place.source::<ROWS>(low), place.source::<ROWS>(high))
        }))
    }
}

/// `load` gives the halves of two source rows.
#[inline(always)]
unsafe fn zip_groups<const E: usize, const N: usize, const GROUPS: usize>(
    load: impl Fn(usize, usize) -> Avx512,
) -> [[Avx512; N]; GROUPS] {
    // SAFETY: the caller has AVX-512.
    unsafe {
        let mut zipped = [[Avx512::splat(0); N]; GROUPS];
        unrolled!(GROUPS, |group| {
            let first = 2 * N * group;
            zipped[group] = zip_rows::<_, E, N>(inlined!(|i| load(first + i, first + N + i)));
        });
        zipped
    }
}

/// Stores the first `across` destination rows.
#[inline(always)]
unsafe fn store_rows<const N: usize, const GROUPS: usize>(
    zipped: &[[Avx512; N]; GROUPS],
    place: Place,
    across: usize,
    writer: Writer,
) {
    // SAFETY: only the tile's `across` rows are stored to, each of which takes the line.
    unsafe {
        writer.write(inlined!(|how: Rows| {
            let store = inlined!(|line: Avx512, to, x: usize| if x < across {
                how.put(|_| line, to, x);
            });
            for_each_line(zipped, place, store);
        }));
    }
}

/// Hands `store` each line, with its address and the index of its row. Each pair of vectors holds a
/// line that starts among the first `N` rows, and one that starts `N` rows further.
#[inline(always)]
unsafe fn for_each_line<const N: usize, const GROUPS: usize>(
    zipped: &[[Avx512; N]; GROUPS],
    place: Place,
    store: impl Fn(Avx512, *mut u8, usize),
) {
    let nth = |i: usize| zipped[i % GROUPS][i / GROUPS];
    let x = |line: usize| line / 2 * (2 / GROUPS) + line % 2 * N;
    let mut rows = [place.dst; BATCH];
    // SAFETY: the caller has AVX-512, and a table with the tile's rows.
    unsafe {
        unrolled!(N * GROUPS / 2, |pair| {
            let first = 2 * pair;
            if first.is_multiple_of(BATCH) {
                rows = place.destinations::<TABLED>(BATCH.min(N * GROUPS), |i| x(first + i));
            }
            let lines = nth(first).unzip_lanes(nth(first + 1));
            unrolled!(2, |i| store(
                lines[i],
                rows[(first + i) % BATCH],
                x(first + i)
            ));
        });
    }
}
