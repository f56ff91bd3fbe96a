//! The tile that zips words of the destination. It converts a vector from each of a few source rows,
//! and packs them so that each word has the elements of one index of x.

use std::mem::MaybeUninit;

use super::axes::Axes;
use super::blocks::Strip;
use super::factors::{EITHER, Factor, PER_ROW, PER_TILE, PLAIN, apply};
use super::grid::{Grid, Sweep};
use crate::kernel::{prepare_store, put, put_all, put_part};
use crate::machine::{LANE, LINE};
use crate::rows::casts::{ANY, BF16, Casts, F16, F32, S8, Type, U8};
use crate::rows::own_loops;
use crate::simd::{
    Words, copy_short, inlined, kernel, prefetch_near, unrolled, with_vector, zip_rows,
};

/// The words of a line.
const WORDS: usize = LINE / 4;

super::define_code!();

/// That of a usual pair of types.
pub fn own_code(axes: &Axes) -> Option<Sweep> {
    fn own<V: Words>(axes: &Axes) -> Option<Sweep> {
        let (cast, mode) = (axes.cast, axes.mode());
        if mode == PLAIN {
            own_loops!(cast, sweep[2, PLAIN]: F32 BF16, F32 F16);
            own_loops!(cast, sweep[1, PLAIN]: BF16 F32, F16 F32);
        }
        if mode <= PER_TILE {
            own_loops!(cast, sweep[4, PER_TILE]: F32 S8, F32 U8, BF16 S8, F16 S8);
        }
        if mode <= PER_ROW && axes.y.iter().all(|each| each.values[1] == 0) {
            own_loops!(cast, sweep[4, PER_ROW]: F32 S8, BF16 S8, F16 S8);
        }
        None
    }
    with_vector!(axes.isa, own(axes), portable: None)
}

/// For each four words along y, four vectors: lane `l` of vector `i` belongs to the row `4 * l + i`.
type Zipped<V> = [[V; 4]; 4];

/// A word has `N` elements.
unsafe fn sweep<V: Words, const FROM: Type, const TO: Type, const N: usize, const MODE: u8>(
    grid: &Grid,
    strip: &Strip,
) {
    // SAFETY: the grid chose this code for the CPU, and the strip's tables have all rows of its tiles.
    unsafe {
        kernel!(V, {
            let casts = Casts::<FROM, TO>::of(grid.types[0], grid.types[1]);
            let (mut zipped, mut aside) = ([[V::splat(0); 4]; 4], MaybeUninit::uninit());
            let (run, ahead, terms) = (grid.run, strip.to_next, Factor::both(grid, strip));
            let has_arithmetic = MODE != PLAIN && (MODE != EITHER || grid.mode != PLAIN);
            let per_row = MODE == EITHER && grid.mode > PER_TILE;
            let ([x_len, y_len], mut y) = (strip.lens, 0);
            while y < y_len {
                // A last tile that is less than half full has only its own words.
                let down = if y_len - y > WORDS * N / 2 {
                    WORDS * N
                } else {
                    (y_len - y).next_multiple_of(N)
                };
                y = y.min(y_len.saturating_sub(down));
                let (rows, row_bytes) = (strip.rows(grid, y, down), down.min(y_len) * 4 / N);
                let (dst, keep) = (
                    strip.dst.wrapping_add(y * 4 / N),
                    strip.keep.wrapping_add(y * 4 / N),
                );
                // A bit for each word that has an element.
                let (mut used, is_padded) = (
                    u32::MAX >> (32 - row_bytes.div_ceil(4)),
                    !grid.keep.is_empty(),
                );
                for word in (0..row_bytes.div_ceil(4)).filter(|_| is_padded) {
                    used &=
                        !(u32::from(keep.cast::<u32>().add(word).read_unaligned() == 0) << word);
                }
                let rows_follow = grid.rows_follow && down >= grid.lens[1];
                let stream = strip.stream && (row_bytes == LINE || rows_follow);
                let mut x = 0;
                while x < x_len {
                    let source = rows.source(grid, strip, x * run, casts.bits[0], &mut aside);
                    let load = inlined!(|first: usize| {
                        let place = inlined!(|i| (
                            first + i,
                            x * run + i * V::WORDS * usize::from(run > 1)
                        ));
                        [terms[0].vectors::<V, N>(place), terms[1].vectors(place)]
                    });
                    let moved = [terms[0].moved(x * run), terms[1].moved(x * run)];
                    let mut factors = [[V::splat(0); N]; 2];
                    if const { MODE == PER_ROW } {
                        factors[1] = [moved[1].first(y); N];
                    } else if has_arithmetic {
                        factors = load(y);
                    }
                    let word = inlined!(|nth: usize| {
                        let (mut from, mut factors, first) =
                            ([std::ptr::null(); N], factors, y + nth * N);
                        unrolled!(N <= 4, |i| from[i] = source.row(nth * N + i));
                        if const { MODE == PER_ROW } {
                            unrolled!(N <= 4, |i| factors[0][i] = moved[0].first(first + i));
                        } else if per_row {
                            factors = load(first);
                        }
                        casts.pack(
                            apply(casts, casts.load(from), factors, has_arithmetic),
                            run > 1,
                        )
                    });
                    // In a full tile, no word needs a branch of its own.
                    let mut groups = inlined!(|is_full: bool| {
                        for (group, zipped) in
                            zipped.iter_mut().enumerate().take(row_bytes.div_ceil(LANE))
                        {
                            let (mut words, used) = (
                                [V::splat(0); 4],
                                if is_full { 0xf } else { used >> (4 * group) },
                            );
                            if ahead != 0 && used & 8 != 0 {
                                unrolled!(4 * N, |i| V::prefetch(
                                    source.row(4 * N * group + i).wrapping_offset(ahead)
                                ));
                            }
                            if is_full {
                                unrolled!(4, |i| words[i] = word(4 * group + i));
                            }
                            for i in (0..4).filter(|i| !is_full && used >> i & 1 != 0) {
                                let keep = if is_padded {
                                    keep.cast::<u32>().add(4 * group + i).read_unaligned()
                                } else {
                                    u32::MAX
                                };
                                words[i] = word(4 * group + i).and(V::splat(keep));
                            }
                            *zipped = zip_rows::<V, 4, 4>(inlined!(|i| words[i]));
                        }
                    });
                    if const { FROM != ANY } && !is_padded && row_bytes.is_multiple_of(LANE) {
                        groups(true);
                    } else {
                        groups(false);
                    }
                    let rows =
                        std::slice::from_raw_parts(strip.dst_rows.add(x), V::WORDS.min(x_len - x));
                    match (rows.len() == V::WORDS, row_bytes) {
                        (true, LINE) if stream => store_lines(&zipped, dst, rows, LINE, true),
                        (true, LINE) => store_lines(&zipped, dst, rows, LINE, false),
                        (true, 16 | 32) if rows_follow => {
                            store_joined(&zipped, dst.wrapping_offset(rows[0]), row_bytes, stream)
                        }
                        _ => store_others(&zipped, dst, rows, row_bytes, (stream, rows_follow)),
                    }
                    x += V::WORDS;
                }
                y += down;
            }
        });
    }
}

/// Stores a line, or its first bytes, in each of these rows. Only whole lines are streamed, and
/// those must be aligned.
#[inline(always)]
unsafe fn store_lines<V: Words>(
    zipped: &Zipped<V>,
    dst: *mut u8,
    rows: &[isize],
    bytes: usize,
    stream: bool,
) {
    // SAFETY: the caller has the instruction set, and these bytes in each row.
    unrolled!(4, |i| unsafe {
        let lines = V::group_lanes([zipped[0][i], zipped[1][i], zipped[2][i], zipped[3][i]]);
        unrolled!(
            V::LANES <= 4,
            |lane| if let Some(&row) = rows.get(4 * lane + i) {
                let part = inlined!(|part: usize| lines[(lane * V::PER_LINE + part) % 4]);
                let (line, to) = (
                    [part(0), part(1), part(2), part(3)],
                    dst.wrapping_offset(row),
                );
                if !stream {
                    prepare_store(to, bytes);
                }
                match bytes {
                    LINE => put_all(line, V::PER_LINE, to, stream),
                    _ => put_part(line, V::BYTES, to, 0..bytes),
                }
            }
        );
    });
}

/// Stores a whole tile of rows that are one lane or two, and follow each other.
#[inline(always)]
unsafe fn store_joined<V: Words>(zipped: &Zipped<V>, dst: *mut u8, row_bytes: usize, stream: bool) {
    let ([[a, b, c, d], [e, f, g, h], ..], stream) =
        (*zipped, stream && dst.addr().is_multiple_of(LINE));
    // SAFETY: the caller has the instruction set, and each of the lines is four or two of its rows.
    let lines = inlined!(|vectors: [V; 4], first: usize, pitch: usize| unsafe {
        let vectors = V::group_lanes(vectors);
        let all = inlined!(|stream: bool| unrolled!(4, |i| {
            let to = dst.add(first + i / V::PER_LINE * pitch + i % V::PER_LINE * V::BYTES);
            // Asking for a later tile's line spares its store most of the wait.
            if !stream && i.is_multiple_of(V::PER_LINE) {
                prefetch_near(to.wrapping_add(16 * LINE));
            }
            put(vectors[i], to, stream);
        }));
        if stream { all(true) } else { all(false) }
    });
    if row_bytes == LANE {
        return lines([a, b, c, d], 0, LINE);
    }
    lines([a, e, b, f], 0, 2 * LINE);
    lines([c, g, d, h], LINE, 2 * LINE);
}

/// Stores any other tile, in a function of its own.
#[inline(always)]
unsafe fn store_others<V: Words>(
    zipped: &Zipped<V>,
    dst: *mut u8,
    rows: &[isize],
    row_bytes: usize,
    (stream, rows_follow): (bool, bool),
) {
    // SAFETY: the caller has the instruction set. A lane reaches past its row only into later ones
    // of the tile.
    unsafe {
        kernel!(
            V,
            match row_bytes {
                LINE => store_lines(zipped, dst, rows, LINE, stream),
                33.. => store_lines(zipped, dst, rows, row_bytes, false),
                _ => {
                    let whole = row_bytes.next_multiple_of(LANE);
                    let may_spill = match rows_follow {
                        _ if whole == row_bytes => rows.len(),
                        true => (rows.len() + 1).saturating_sub(whole.div_ceil(row_bytes)),
                        false => 0,
                    };
                    for (x, &row) in rows.iter().enumerate() {
                        let mut from = zipped
                            .as_ptr()
                            .cast::<u8>()
                            .add(x % 4 * V::BYTES + x / 4 * LANE);
                        let mut to = dst.wrapping_offset(row);
                        if row_bytes > LANE {
                            to.copy_from_nonoverlapping(from, LANE);
                            (from, to) = (from.add(4 * V::BYTES), to.add(LANE));
                        }
                        match x < may_spill {
                            true => to.copy_from_nonoverlapping(from, LANE),
                            false => copy_short(from, to, row_bytes % LANE),
                        }
                    }
                }
            }
        );
    }
}
