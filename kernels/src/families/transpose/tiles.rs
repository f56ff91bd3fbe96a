//! Transposes one tile in registers.
//!
//! [`zip_rows`] transposes within each 16-byte lane. The shapes differ only in how lanes are brought
//! to that and taken from it.
//!
//! In the parameters, `E` is the bytes of an element, `N` the rows zipped together, and `ROWS` how
//! they lie: [`EVEN`], [`TABLED`] or [`RAGGED`].

use std::cell::Cell;
use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::Nest;
use crate::families::runs::copy_by_lanes;
use crate::kernel::{ZEROS, prepare_store, put};
use crate::machine::{LANE, LINE};
use crate::pieces::{PADDING, stepped};
use crate::simd::{Shuffle, Vector, copy_ends, inlined, kernel, opaque, unrolled, zip_rows};

/// On each side, rows lie one stride apart. That spares the lookups, a fifth of the time of
/// `reorder f32 1x64x112x112 abcd aBcd16b` with AVX2.
pub const EVEN: u8 = 0;
/// Rows lie anywhere.
pub const TABLED: u8 = 1;
/// Source rows may also be padding, and the tile may be cut short along y.
pub const RAGGED: u8 = 2;

/// Where one tile lies.
#[derive(Clone, Copy)]
pub struct Place {
    /// Source row `y` starts at `src + src_rows[y]`, and destination row `x` likewise.
    pub src: *const u8,
    pub src_rows: *const isize,
    pub dst: *mut u8,
    pub dst_rows: *const isize,
    /// In place of the tables, for [`EVEN`] rows.
    pub pitches: [isize; 2],
}

impl Place {
    /// `times` indices further along a [`Slide`](super::grid::Slide).
    #[inline(always)]
    pub fn moved(self, by: [isize; 4], times: usize) -> Self {
        let [src, dst, src_rows, dst_rows] = stepped([0; 4], by, times);
        Self {
            src: self.src.wrapping_offset(src),
            dst: self.dst.wrapping_offset(dst),
            src_rows: self.src_rows.wrapping_offset(src_rows),
            dst_rows: self.dst_rows.wrapping_offset(dst_rows),
            ..self
        }
    }

    #[inline(always)]
    pub unsafe fn source<const ROWS: u8>(&self, y: usize) -> *const u8 {
        if ROWS == EVEN {
            return nth_row(self.src, self.pitches[0], y);
        }
        // SAFETY: an axis gives offsets for a whole tile.
        let row = unsafe { self.src_rows.add(y).read() };
        let start = self.src.wrapping_offset(row);
        if ROWS == RAGGED {
            select_unpredictable(row == PADDING, ZEROS.as_ptr(), start)
        } else {
            start
        }
    }

    #[inline(always)]
    pub unsafe fn has_only_padding(&self, rows: Range<usize>) -> bool {
        // SAFETY: an axis gives offsets for a whole tile.
        let rows = unsafe { std::slice::from_raw_parts(self.src_rows.add(rows.start), rows.len()) };
        rows.iter().fold(0, |all, row| all | (row ^ PADDING)) == 0
    }

    #[inline(always)]
    pub unsafe fn destination(&self, x: usize) -> *mut u8 {
        // SAFETY: an axis gives offsets for the rows that a tile stores.
        (self.dst).wrapping_offset(unsafe { self.dst_rows.wrapping_add(x).read() })
    }

    /// The first `count` of the destination rows that `row` names.
    ///
    /// Tiles look rows up in batches, ahead of their stores: a store whose address has only just
    /// been loaded holds up the loads behind it.
    #[inline(always)]
    pub unsafe fn destinations<const ROWS: u8>(
        &self,
        count: usize,
        row: impl Fn(usize) -> usize,
    ) -> [*mut u8; BATCH] {
        let mut rows = [self.dst; BATCH];
        unrolled!(BATCH, |i| if i < count {
            rows[i] = match ROWS {
                EVEN => nth_row(self.dst, self.pitches[1], row(i)).cast_mut(),
                // SAFETY: the caller names rows that it stores.
                _ => unsafe { self.destination(row(i)) },
            };
        });
        rows
    }
}

/// Rows are reached from every fourth, by the CPU's addressing modes. Left to itself, the compiler
/// would keep each row's offset on the stack, which is a table again.
#[inline(always)]
fn nth_row(first: *const u8, pitch: isize, row: usize) -> *const u8 {
    let offset = |rows: usize| pitch.wrapping_mul(rows as isize);
    opaque(first.wrapping_offset(offset(row / 4 * 4))).wrapping_offset(offset(row % 4))
}

/// As many addresses as stay in registers.
pub const BATCH: usize = 8;

/// How a tile writes whole lines.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    /// They are aligned, and bypass the caches.
    pub stream: bool,
    /// Along x, y and z, the tile's first indices that the one before it has written. Streamed
    /// bytes must not be touched again before the fence, so a streaming tile skips them.
    pub repeated: &'a [Cell<usize>; 3],
}

impl Writer<'_> {
    /// Runs a tile's stores with one branch for all of them, which saves a sixth of the time of
    /// `reorder f32 64x64 ab ba`.
    #[inline(always)]
    pub fn write(self, stores: impl Fn(Rows)) {
        match self.stream {
            false => stores(Rows::Cached),
            true => stores(Rows::StreamedFrom(self.repeated[0].get())),
        }
    }
}

/// How the destination rows of one tile are written.
#[derive(Clone, Copy)]
pub enum Rows {
    Cached,
    StreamedFrom(usize),
}

impl Rows {
    /// Writes the vectors of a line to row `x`.
    #[inline(always)]
    pub unsafe fn put<V: Vector>(self, line: impl Fn(usize) -> V, to: *mut u8, x: usize) {
        let stream = match self {
            Self::Cached => {
                prepare_store(to, LINE);
                false
            }
            Self::StreamedFrom(first) if x < first => return,
            Self::StreamedFrom(_) => true,
        };
        // SAFETY: the caller vouches for the line, and a streaming writer for its alignment.
        unrolled!(V::PER_LINE <= 4, |part| unsafe {
            put(line(part), to.add(part * V::BYTES), stream)
        });
    }
}

/// A way to move a tile.
pub trait Tile<V: Vector> {
    /// Runs `work` compiled for what the tile needs, which the CPU must have.
    #[inline(always)]
    unsafe fn transpose(work: impl FnOnce()) {
        // SAFETY: the caller has the instruction set.
        unsafe { kernel!(V, work()) }
    }

    /// # Safety
    /// `place` must lie inside a grid that was built for this shape, and whole lines must be
    /// aligned if they are streamed.
    unsafe fn run(place: Place, nest: &Nest, writer: Writer);
}

/// Whole lines on both sides, each touched once, so that strides which collide in the cache do
/// little harm. The tile has `GROUPS` times `N` source rows.
pub struct Lines<const E: usize, const N: usize, const GROUPS: usize, const ROWS: u8>;

impl<V: Shuffle, const E: usize, const N: usize, const GROUPS: usize, const ROWS: u8> Tile<V>
    for Lines<E, N, GROUPS, ROWS>
{
    #[inline(always)]
    unsafe fn run(place: Place, _: &Nest, writer: Writer) {
        let mut zipped = [[MaybeUninit::<[V; N]>::uninit(); GROUPS]; 4];
        let (lines_per_lane, rows_per_line) = (N * GROUPS / 4, LINE / (E * N * GROUPS));
        // SAFETY: this shape is planned only where x spans a line, and y the tile's rows. The first
        // loop fills all that the second reads.
        unsafe {
            for group in 0..GROUPS {
                let is_padding = ROWS == RAGGED
                    && group > 0
                    && place.has_only_padding(group * N..(group + 1) * N);
                for (part, zipped) in zipped.iter_mut().enumerate().take(V::PER_LINE) {
                    zipped[group].write(if is_padding {
                        [V::splat(0); N]
                    } else {
                        zip_rows::<V, E, N>(inlined!(|i| V::load(
                            place.source::<ROWS>(group * N + i).add(part * V::BYTES)
                        )))
                    });
                }
            }
            // Lane by lane, the zipped vectors now hold the destination in its order.
            writer.write(inlined!(|how: Rows| {
                for (part, zipped) in zipped.iter().enumerate().take(V::PER_LINE) {
                    for first in (0..lines_per_lane).step_by(BATCH / V::LANES) {
                        let lines = (BATCH / V::LANES).min(lines_per_lane);
                        let x = |i: usize| {
                            ((part * V::LANES + i % V::LANES) * lines_per_lane
                                + first
                                + i / V::LANES)
                                * rows_per_line
                        };
                        let rows = place.destinations::<ROWS>(lines * V::LANES, x);
                        unrolled!(BATCH / V::LANES, |line| if line < lines {
                            let nth = |i: usize| {
                                let vector = zipped[i % GROUPS].assume_init_ref()
                                    [(first + line) * (4 / GROUPS) + i / GROUPS];
                                // Or the compiler would redo a small tile's zips lane by lane:
                                // `reorder f32 1x4x230x28 abcd acdb` with AVX2.
                                if N * GROUPS <= 8 {
                                    vector.opaque()
                                } else {
                                    vector
                                }
                            };
                            let vectors = V::group_lanes([nth(0), nth(1), nth(2), nth(3)]);
                            unrolled!(V::LANES <= 4, |lane| {
                                let row = line * V::LANES + lane;
                                let vector = inlined!(|i: usize| vectors[lane * V::PER_LINE + i]);
                                how.put(vector, rows[row], x(row));
                            });
                        });
                    }
                }
            }));
        }
    }
}

/// Loads lanes and stores lines: for short source rows.
pub struct Gather<const E: usize, const N: usize, const ROWS: u8>;

impl<V: Shuffle, const E: usize, const N: usize, const ROWS: u8> Tile<V> for Gather<E, N, ROWS> {
    #[inline(always)]
    unsafe fn run(place: Place, nest: &Nest, writer: Writer) {
        let mut zipped = [MaybeUninit::<[V; N]>::uninit(); 4];
        let row_bytes = if ROWS == RAGGED {
            nest.slides[1].tile * E
        } else {
            LINE
        };
        // SAFETY: a row shorter than a lane is loaded whole only where the driver has seen that
        // the source goes on. Stores stop with the tile's rows and their length.
        unsafe {
            for (part, zipped) in zipped.iter_mut().enumerate().take(V::PER_LINE) {
                if part > 0 && part * V::BYTES >= row_bytes {
                    break;
                }
                let zip = inlined!(|step: usize| zip_rows::<V, E, N>(inlined!(|i| {
                    V::load_lanes(inlined!(
                        |lane| place.source::<ROWS>((part * V::LANES + lane) * step + i)
                    ))
                })));
                // If only the first lane is stored, the others need no rows of their own.
                zipped.write(if row_bytes <= LANE { zip(0) } else { zip(N) });
            }
            let across = nest.slides[0].tile;
            let store = inlined!(|how: Option<Rows>| {
                let mut rows = [place.dst; BATCH];
                unrolled!(N, |x| if x < across {
                    if x.is_multiple_of(BATCH) {
                        rows = place.destinations::<ROWS>(N.min(BATCH), inlined!(|i| x + i));
                    }
                    let vector = inlined!(|part: usize| zipped[part].assume_init_ref()[x]);
                    match how {
                        Some(how) => how.put(vector, rows[x % BATCH], x),
                        None => {
                            prepare_store(rows[x % BATCH], row_bytes);
                            for part in 0..V::PER_LINE {
                                let at = part * V::BYTES;
                                if at < row_bytes {
                                    let len = V::BYTES.min(row_bytes - at);
                                    vector(part).store_first(rows[x % BATCH].add(at), len);
                                }
                            }
                        }
                    }
                });
            });
            match row_bytes {
                LINE => writer.write(inlined!(|how| store(Some(how)))),
                _ => store(None),
            }
        }
    }
}

/// Gathers lane after lane along a line, and stores one vector in each destination row. It spills
/// no register, and needs no partial store for rows shorter than a line.
pub struct Vectors<const E: usize, const N: usize, const ROWS: u8>;

impl<V: Shuffle, const E: usize, const N: usize, const ROWS: u8> Tile<V> for Vectors<E, N, ROWS> {
    #[inline(always)]
    unsafe fn run(place: Place, nest: &Nest, writer: Writer) {
        let (x, done) = (&nest.slides[0], writer.repeated[0].get());
        // SAFETY: this shape is planned only where x spans a lane, and y a vector. No column ends
        // past the tile.
        unsafe {
            let zip = inlined!(|place: Place, column: usize| {
                let row = inlined!(|y: usize| place.source::<ROWS>(y).add(column * LANE));
                zip_rows::<V, E, N>(inlined!(|i| V::load_lanes(inlined!(|lane| row(
                    lane * N + i
                )))))
            });
            let write = inlined!(|place: Place, column: usize| {
                let (zipped, mut rows) = (zip(place, column), [place.dst; BATCH]);
                unrolled!(N, |x| {
                    if x.is_multiple_of(BATCH) {
                        let first = column * N + x;
                        rows = place.destinations::<ROWS>(N.min(BATCH), inlined!(|i| first + i));
                    }
                    zipped[x].store(rows[x % BATCH]);
                });
            });
            if N <= 4 && x.tile == LINE / E && done < N {
                return unrolled!(LINE / LANE, |column| write(place, column));
            }
            // Only the columns that the tile before has not written.
            let mut first = done;
            while first + 1 < x.tile {
                write(
                    place.moved([E as isize, x.by[1], 0, x.by[3]], first.min(x.tile - N)),
                    0,
                );
                first += N;
            }
            // Odd squares, such as 3x3 and 7x7, leave one row, which takes a few of the zips.
            if first < x.tile {
                let place = place.moved(x.by, x.tile - N);
                zip(place, 0)[N - 1].store(place.destinations::<ROWS>(1, |_| N - 1)[0]);
            }
        }
    }
}

/// Loads lines and stores lanes: for short destination rows.
pub struct Scatter<const E: usize, const N: usize, const ROWS: u8>;

impl<V: Shuffle, const E: usize, const N: usize, const ROWS: u8> Tile<V> for Scatter<E, N, ROWS> {
    #[inline(always)]
    unsafe fn run(place: Place, nest: &Nest, writer: Writer) {
        let row_bytes = if ROWS == RAGGED {
            nest.slides[1].tile * E
        } else {
            16
        };
        // SAFETY: this shape is planned only where x spans a line; stores stop with the row.
        unsafe {
            for part in writer.repeated[0].get() * E / V::BYTES..V::PER_LINE {
                let place = place.moved(nest.slides[0].by, part * V::BYTES / E);
                let zipped = zip_rows::<V, E, N>(inlined!(|y| V::load(place.source::<ROWS>(y))));
                let (per_batch, mut rows) = (N.min(BATCH / V::LANES), [place.dst; BATCH]);
                unrolled!(N, |x| {
                    if x.is_multiple_of(per_batch) {
                        rows = place.destinations::<ROWS>(
                            per_batch * V::LANES,
                            inlined!(|i| i % V::LANES * N + x + i / V::LANES),
                        );
                    }
                    zipped[x].store_lanes(
                        inlined!(|lane| rows[x % per_batch * V::LANES + lane]),
                        row_bytes,
                    );
                });
            }
        }
    }
}

/// Moves a column of elements one at a time. Each is `SIZE` bytes if `EXACT`; else up to twice
/// that or, if `SIZE` is a line, any more.
pub struct Scalar<const SIZE: usize, const EXACT: bool>;

impl<V: Vector, const SIZE: usize, const EXACT: bool> Tile<V> for Scalar<SIZE, EXACT> {
    #[inline(always)]
    unsafe fn run(place: Place, nest: &Nest, writer: Writer) {
        let (width, y_step) = (if EXACT { SIZE } else { nest.width }, nest.y_step);
        // SAFETY: this shape is planned only without padding. Each move stays within `width`
        // bytes, which are whole and aligned lanes if they are streamed.
        unsafe {
            let [row, ..] = place.destinations::<TABLED>(1, |_| 0);
            let stream = SIZE == LINE && writer.stream;
            let first = if stream { writer.repeated[1].get() } else { 0 };
            let alignment = row.addr() | width | y_step;
            let is_off_lines = alignment.is_multiple_of(LANE) && !alignment.is_multiple_of(LINE);
            if SIZE == LINE && is_off_lines && (stream || nest.avoids_split_stores) {
                for y in first..nest.slides[1].tile {
                    copy_by_lanes::<V>(
                        place.source::<TABLED>(y),
                        row.add(y * y_step),
                        width,
                        stream,
                    );
                }
                return;
            }
            for y in first..nest.slides[1].tile {
                let (from, to) = (place.source::<TABLED>(y), row.add(y * y_step));
                if SIZE < LINE && EXACT {
                    to.copy_from_nonoverlapping(from, SIZE);
                } else if SIZE < LINE {
                    copy_ends::<SIZE>(from, to, width);
                } else {
                    let mut at = 0;
                    loop {
                        unrolled!(V::PER_LINE <= 4, |part| {
                            let at = at + part * V::BYTES;
                            put(V::load(from.add(at)), to.add(at), stream);
                        });
                        if at == width - LINE {
                            break;
                        }
                        at = (at + LINE).min(width - LINE);
                    }
                }
            }
        }
    }
}
