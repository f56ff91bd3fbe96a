//! The tile that zips words of the destination. It converts a vector from each of a few source rows,
//! and packs them so that each word has the elements of one index of x.

use std::ops::Range;

use super::factors::{ALONG_X, ALONG_Y, PLAIN, Values, for_each_row_of_tiles};
use super::{for_each_column, in_place, list_rows};
use crate::families::transpose::grid::Nest;
use crate::families::transpose::sweep::{Start, Sweep};
use crate::families::transpose::tiles::{Place, TABLED};
use crate::kernel::{prepare_store, put};
use crate::machine::{LANE, LINE};
use crate::pieces::Cast;
use crate::rows::casts::{BF16, Casts, F16, F32, S8, Type, U8};
use crate::rows::own_loops;
use crate::simd::{Words, copy_lane, inlined, kernel, unrolled, zip_rows};

pub fn code<V: Words>(cast: &Cast, mode: u8, has_runs: bool) -> Option<Sweep> {
    match (mode, has_runs) {
        (PLAIN, false) => own_loops!(cast, sweep[PLAIN, false]: F32 BF16, F32 F16),
        (PLAIN, true) => own_loops!(cast, sweep[PLAIN, true]: F32 BF16),
        (ALONG_Y, false) => {
            own_loops!(cast, sweep[ALONG_Y, false]: F32 S8, F32 U8, BF16 S8, F16 S8)
        }
        (ALONG_Y, true) => own_loops!(cast, sweep[ALONG_Y, true]: F32 S8, BF16 S8),
        (_, false) => own_loops!(cast, sweep[ALONG_X, false]: F32 S8, F32 U8, BF16 S8, F16 S8),
        (_, true) => own_loops!(cast, sweep[ALONG_X, true]: F32 S8, BF16 S8),
    }
    None
}

/// For each lane along y, four vectors: lane `l` of vector `i` belongs to the row `4 * l + i`.
type Zipped<V> = [[V; 4]; 4];

/// With `RUNS`, the elements of a word come from one source row.
unsafe fn sweep<V: Words, const FROM: Type, const TO: Type, const MODE: u8, const RUNS: bool>(
    nest: &Nest,
    start: &Start,
) {
    let tiles = inlined!(|plane, values, y| {
        // SAFETY: this shape is planned only where x spans a vector and y a lane.
        unsafe { row_of_tiles::<V, FROM, TO, MODE, RUNS>((nest, start), plane, values, y) }
    });
    // SAFETY: the grid chose this code for the CPU.
    unsafe {
        kernel!(
            V,
            for_each_row_of_tiles(nest, start, 4 * per_lane::<FROM, TO, RUNS>(), tiles)
        )
    }
}

/// The indices of y.
const fn per_lane<const FROM: Type, const TO: Type, const RUNS: bool>() -> usize {
    if RUNS {
        4
    } else {
        8 * LANE / Casts::<FROM, TO>::FIXED.bits[1]
    }
}

#[inline(always)]
unsafe fn row_of_tiles<
    V: Words,
    const FROM: Type,
    const TO: Type,
    const MODE: u8,
    const RUNS: bool,
>(
    (nest, start): (&Nest, &Start),
    plane: Place,
    values: Values<MODE>,
    y: usize,
) {
    let (per_lane, y_len, stream) = (
        const { per_lane::<FROM, TO, RUNS>() },
        start.lens[1],
        start.stream,
    );
    let (lanes, row_bytes) = (
        (y_len - y).div_ceil(per_lane).min(4),
        nest.packing.row_bytes,
    );
    let is_whole = (y_len - y) * nest.width >= row_bytes;
    // The last lane is moved back to end with the rows.
    let y = y.min(y_len - per_lane);
    let firsts = [0, 1, 2, 3].map(|lane| (lane * per_lane).min(y_len - per_lane - y));
    let (tiles, mut sources) = (
        plane.moved(nest.slides[1].by, y),
        [[std::ptr::null(); LANE]; 4],
    );
    // SAFETY: the caller's promise, and neither a tile nor a lane ends past the plane.
    unsafe {
        // A bit for each lane that has an element.
        let mut real = 0_u32;
        unrolled!(4, |lane| if lane < lanes {
            let rows = firsts[lane]..firsts[lane] + per_lane;
            list_rows(&tiles, rows.start, &mut sources[lane][..per_lane]);
            real |= u32::from(!nest.is_padded || !tiles.has_only_padding(rows)) << lane;
        });
        let tile = inlined!(|x: usize, place: Place, rows: Range<usize>| {
            let (sources, values) = (in_place(&sources), values.at(start, [x, y]));
            let mut zipped = [[V::splat(0); 4]; 4];
            unrolled!(4, |lane| if real >> lane & 1 != 0 {
                zipped[lane] =
                    zip_lane::<V, FROM, TO, MODE, RUNS>(&sources[lane], x, values, firsts[lane]);
            });
            match (is_whole && rows.len() == V::WORDS, stream) {
                (true, true) => store_lines(zipped, place, row_bytes, true),
                (true, false) => store_lines(zipped, place, row_bytes, false),
                _ => {
                    // Only this copy has an address, so the other branches keep their registers.
                    let (copy, last) = (zipped, firsts[lanes - 1] * nest.width);
                    store_lanes(&copy[..lanes], place, rows, last, stream);
                }
            }
        });
        for_each_column::<V>((nest, start), tiles, V::WORDS, tile);
    }
}

/// The lane that starts at a tile's row `first`, from index `x` of its source rows on.
#[inline(always)]
unsafe fn zip_lane<V: Words, const FROM: Type, const TO: Type, const MODE: u8, const RUNS: bool>(
    sources: &[*const u8; LANE],
    x: usize,
    values: Values<MODE>,
    first: usize,
) -> [V; 4] {
    let casts = Casts::<FROM, TO>::FIXED;
    let (size, per_word) = (casts.bits[0] / 8, 32 / casts.bits[1]);
    let run = if RUNS { per_word } else { 1 };
    // SAFETY: the caller has the instruction set, and a tile's worth in each row.
    unsafe {
        let mut words = [V::splat(0); 4];
        unrolled!(32 / Casts::<FROM, TO>::FIXED.bits[1], |four| {
            let (row, element) = (
                |i: usize| (4 * four + i) / run,
                |i: usize| i % run * V::WORDS,
            );
            let from = inlined!(|i| sources[row(i)]
                .wrapping_add(x.wrapping_mul(run * size))
                .add(element(i) * size));
            let factor = inlined!(|which, i| match MODE {
                ALONG_X => values.load(which, element(i)),
                _ => values.repeat(which, first + row(i)),
            });
            let floats = casts.load([from(0), from(1), from(2), from(3)]);
            let packed = casts.pack(values.apply(casts, floats, factor), RUNS);
            unrolled!(2, |i| if i < 4 / per_word {
                words[four * 4 / per_word + i] = packed[i];
            });
        });
        zip_rows::<V, 4, 4>(inlined!(|i| words[i]))
    }
}

/// Stores a full tile. Its rows are a line each, or else a lane or two that follow each other.
#[inline(always)]
unsafe fn store_lines<V: Words>(zipped: Zipped<V>, place: Place, row_bytes: usize, stream: bool) {
    // SAFETY: the caller has the instruction set, and these rows.
    unsafe {
        let nth = inlined!(|lane: usize, row: usize| zipped[lane][row]);
        let lines = inlined!(|vectors: [V; 4], row: usize| {
            let rows = place.destinations::<TABLED>(V::LANES, inlined!(|lane| 4 * lane + row));
            let vectors = V::group_lanes(vectors);
            unrolled!(4, |i| {
                let to = rows[i / V::PER_LINE].add(i % V::PER_LINE * V::BYTES);
                if !stream && i.is_multiple_of(V::PER_LINE) {
                    prepare_store(to, LINE);
                }
                put(vectors[i], to, stream);
            });
        });
        match row_bytes {
            LINE => unrolled!(4, |i| lines(
                [nth(0, i), nth(1, i), nth(2, i), nth(3, i)],
                i
            )),
            LANE => lines([nth(0, 0), nth(0, 1), nth(0, 2), nth(0, 3)], 0),
            _ => unrolled!(2, |half| {
                let i = 2 * half;
                lines([nth(0, i), nth(1, i), nth(0, i + 1), nth(1, i + 1)], i);
            }),
        }
    }
}

/// Stores these rows of any tile. The `last` lane starts so many bytes into its row.
#[inline(always)]
unsafe fn store_lanes<V: Words>(
    zipped: &[[V; 4]],
    place: Place,
    rows: Range<usize>,
    last: usize,
    stream: bool,
) {
    // SAFETY: the same. Rows that are streamed make whole lines.
    unsafe {
        kernel!(V, {
            let each = inlined!(|lanes: usize, stream: bool| for row in rows.clone() {
                let from = (zipped.as_ptr().cast::<u8>()).add(row % 4 * V::BYTES + row / 4 * LANE);
                let to = place.destination(row);
                if !stream {
                    prepare_store(to.wrapping_add(last), LANE);
                }
                unrolled!(4, |lane| if lane < lanes {
                    let at = if lane + 1 == lanes { last } else { lane * LANE };
                    copy_lane::<V>(from.add(4 * lane * V::BYTES), to.wrapping_add(at), stream);
                });
            });
            match zipped.len() {
                lanes if stream => each(lanes, true),
                1 => each(1, false),
                2 => each(2, false),
                3 => each(3, false),
                _ => each(4, false),
            }
        });
    }
}
