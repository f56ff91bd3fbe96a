//! Cuts each block into strips of tiles that start on the destination's lines.
//!
//! As in [a plain transpose](crate::families::transpose), a row that starts within a line has a
//! tile at either end that overlaps its neighbour. If rows follow each other, the last tile of each
//! is a seam instead: it runs on into the next row.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::axes::Tile;
use super::grid::{Grid, MOST_ROWS};
use crate::families::prefetch::{Lines, Prefetcher};
use crate::kernel::{Buffers, Kernel, prepare_ends};
use crate::machine::{LANE, LINE};
use crate::pieces::{Block, DST, Offsets, SCALE, SRC, Walk, byte_offset, stepped};

/// A row of this many tiles is worth one more at its ends, with ordinary and with streamed stores.
const TILES_WORTH_ENDS: [usize; 2] = [4, 6];

/// In source rows this long, loads prefetch their own row and not the next block's.
const LONG_ROW_BYTES: usize = 2 << 10;

/// The tiles of one sweep. Indices and tables start with its first row and column.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    pub buffers: Buffers<'a>,
    /// A source row starts at this offset plus its entry, in the units of [`Grid::offset_bits`].
    pub src: isize,
    pub src_rows: *const isize,
    /// See [`Grid::highest`] and [`Grid::keep`].
    pub highest: *const isize,
    pub keep: *const u8,
    pub dst: *mut u8,
    pub dst_rows: *const isize,
    /// The same for the scale and the shift, and the index in their rows.
    pub terms: [isize; 2],
    pub term_rows: *const [isize; 2],
    pub first: usize,
    /// The indices along x and y.
    pub lens: [usize; 2],
    /// Stores are aligned, and bypass the caches.
    pub stream: bool,
    pub ahead: Option<&'a Prefetcher<'a>>,
    /// Without that, loads prefetch what lies this many bytes further, unless that is 0.
    pub to_next: isize,
}

/// Room for a copy of a tile's source rows.
#[repr(align(64))]
pub struct Aside {
    bytes: [u8; LINE * LINE],
    rows: [isize; LINE],
}

/// The source rows of the tiles that start at one index of y.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    offsets: &'a [isize],
    /// The loads of a tile that starts further than this into the rows could leave the source.
    furthest: isize,
}

/// Where a tile loads its rows, each of which lies in the source or in a copy.
#[derive(Clone, Copy)]
pub struct Source {
    address: usize,
    offsets: *const isize,
}

impl Source {
    #[inline(always)]
    pub fn moved(self, bytes: usize) -> Self {
        Self {
            address: self.address.wrapping_add(bytes),
            ..self
        }
    }

    #[inline(always)]
    pub unsafe fn row(&self, y: usize) -> *const u8 {
        // SAFETY: the caller names a row of the tile.
        std::ptr::with_exposed_provenance(
            self.address
                .wrapping_add_signed(unsafe { *self.offsets.add(y) }),
        )
    }
}

impl Strip<'_> {
    /// Visits the first index of y of each row of tiles. The last is moved back to end with the strip.
    #[inline(always)]
    pub fn for_each_y(&self, down: usize, mut visit: impl FnMut(usize)) {
        let (mut y, last) = (0, self.lens[1].saturating_sub(down));
        loop {
            visit(y);
            if y == last {
                return;
            }
            y = last.min(y + down);
        }
    }

    /// # Safety
    /// A row of tiles must start there.
    #[inline(always)]
    pub unsafe fn rows(&self, grid: &Grid, y: usize, down: usize) -> Rows<'_> {
        // SAFETY: the tables have a whole tile's rows.
        unsafe {
            let reach = self.src + *self.highest.add(y + down - 1) + grid.reach as isize;
            let splits_bytes = grid.splits_bytes;
            Rows {
                offsets: std::slice::from_raw_parts(self.src_rows.add(y), down),
                furthest: if splits_bytes {
                    -1
                } else {
                    self.buffers.src_bytes as isize - reach
                },
            }
        }
    }
}

impl Rows<'_> {
    /// Whether the tile that starts so many elements of these `bits` into the rows needs no copy.
    #[inline(always)]
    pub fn holds(&self, elements: usize, bits: usize) -> bool {
        byte_offset(elements as isize, bits) <= self.furthest
    }

    /// For such a tile. Rows are copied aside
    /// if their loads could leave the source, or if they split bytes.
    #[inline(always)]
    pub unsafe fn source(
        &self,
        grid: &Grid,
        strip: &Strip,
        elements: usize,
        bits: usize,
        aside: &mut MaybeUninit<Aside>,
    ) -> Source {
        let bytes = byte_offset(elements as isize, bits);
        if !self.holds(elements, bits) {
            // SAFETY: the caller names a tile of the strip.
            return unsafe { copy_aside(grid, strip, self.offsets, elements, aside.as_mut_ptr()) };
        }
        Source {
            address: strip
                .buffers
                .src
                .expose_provenance()
                .wrapping_add_signed(strip.src + bytes),
            offsets: self.offsets.as_ptr(),
        }
    }
}

#[inline(never)]
#[cold]
unsafe fn copy_aside(
    grid: &Grid,
    strip: &Strip,
    offsets: &[isize],
    elements: usize,
    aside: *mut Aside,
) -> Source {
    let (buffers, reach) = (strip.buffers, grid.reach);
    let first = strip.src + byte_offset(elements as isize, grid.offset_bits);
    let splits_bytes = grid.splits_bytes;
    // SAFETY: a tile's rows fit, and only what lies inside the source is read.
    unsafe {
        let (copies, table) = (
            (&raw mut (*aside).bytes).cast::<u8>(),
            (&raw mut (*aside).rows).cast::<isize>(),
        );
        for (index, offset) in offsets.iter().map(|offset| first + offset).enumerate() {
            let mut row = buffers
                .src
                .wrapping_offset(offset >> u32::from(splits_bytes));
            let copy = copies.add(index * reach);
            if splits_bytes && offset % 2 != 0 {
                let mut bytes = [0; LANE + 1];
                match buffers.src_holds(row, LANE + 1) {
                    true => bytes = row.cast::<[u8; LANE + 1]>().read(),
                    false => buffers.read_inside(row, &mut bytes),
                }
                let [lane @ .., last] = bytes;
                let nibbles = u128::from_le_bytes(lane) >> 4 | u128::from(last) << 124;
                copy.cast::<[u8; LANE]>().write(nibbles.to_le_bytes());
                row = copy;
            } else if !buffers.src_holds(row, reach) {
                copy.write_bytes(0, reach);
                buffers.read_inside(row, std::slice::from_raw_parts_mut(copy, reach));
                row = copy;
            }
            table.add(index).write(row.expose_provenance() as isize);
        }
        Source {
            address: 0,
            offsets: table,
        }
    }
}

/// What the strips of one block share.
struct Plane<'a> {
    buffers: Buffers<'a>,
    at: Offsets,
    ahead: Option<&'a Prefetcher<'a>>,
    to_next: isize,
}

impl Kernel for Grid {
    unsafe fn run(&self, walk: &Walk, buffers: Buffers, blocks: Range<usize>) {
        walk.for_each(blocks, |block, next| {
            let ahead = (self.prefetch && self.tile == Tile::Unpack)
                .then(|| self.prefetcher(buffers, &next));
            let source = |block: &Block| {
                let first = byte_offset(
                    block.at[SRC] + (block.x.start * self.step) as isize,
                    self.offset_bits,
                );
                buffers
                    .address(SRC, first + self.y.offset(block.y.start))
                    .addr() as isize
            };
            let to_next = match self.tile {
                _ if !self.prefetch => 0,
                Tile::Pack
                    if self.types[SRC].bytes_for(self.lens[0] * self.step) >= LONG_ROW_BYTES =>
                {
                    2 * LINE as isize
                }
                _ => source(&next).wrapping_sub(source(&block)),
            };
            let plane = Plane {
                buffers,
                at: block.at,
                ahead: ahead.as_ref(),
                to_next,
            };
            if self.stream && self.tile == Tile::Pixels && block.y.len() == self.lens[1] {
                let first = byte_offset(next.at[DST], self.types[DST].bits());
                for row in self.x.range(next.x.clone()) {
                    prepare_ends(
                        buffers.address(DST, first + row).cast_mut(),
                        self.types[DST].bytes_for(self.lens[1]),
                    );
                }
            }
            // SAFETY: these are the block's own rows.
            unsafe {
                match self.is_by_rows {
                    true => block
                        .x
                        .for_each(|x| self.fit_to_lines(&plane, x..x + 1, block.y.clone())),
                    false => self.fit_to_lines(&plane, block.x, block.y),
                }
            }
        });
    }

    fn resolves_pages(&self) -> bool {
        true
    }
}

impl Grid {
    fn prefetcher<'a>(
        &'a self,
        buffers: Buffers<'a>,
        Block { at, x, y, .. }: &Block,
    ) -> Prefetcher<'a> {
        let from = self.types[SRC];
        let bytes = from.bytes_for(x.start)..from.bytes_for(x.end);
        let bytes_per_row = bytes.len();
        let origin = (buffers, SRC, byte_offset(at[SRC], self.offset_bits));
        Prefetcher {
            source: Lines::new(origin, bytes, (&self.y, y), (0, &(0..1))),
            // It is asked once for each line of a tile's rows.
            per_tile: self.tile_lens[1] * (bytes_per_row + LINE / 4).min(LINE + LINE / 4) / LINE,
            destination: None,
        }
    }

    /// Each block's rows start and end as many elements further as the plane's first line does.
    #[inline(always)]
    unsafe fn fit_to_lines(&self, plane: &Plane, x: Range<usize>, y: Range<usize>) {
        let ([x_len, y_len], down, size) = (self.lens, self.tile_lens[1], self.types[DST].size());
        let first_row = if self.is_by_rows {
            self.x.offset(x.start)
        } else {
            0
        };
        let dst = plane.buffers.address(
            DST,
            byte_offset(plane.at[DST], self.types[DST].bits()) + first_row,
        );
        let bytes = dst.addr().wrapping_neg() % LINE;
        let head = bytes >> size.trailing_zeros();
        let is_worth = head == 0 && self.stream
            || head > 0
                && (self.has_seam || y_len >= TILES_WORTH_ENDS[usize::from(self.stream)] * down);
        // SAFETY: the caller's promise. A last block has two tiles along y, and two indices along x,
        // so whatever overlaps is its own. That comes first, as nothing may touch streamed bytes.
        unsafe {
            if !(self.is_aligned || self.is_by_rows)
                || bytes & (size * self.run - 1) != 0
                || !is_worth
            {
                // Rows of lanes see to their own alignment.
                return self.fill(plane, x, y, self.stream && self.row_bytes < LINE);
            }
            let (start, end) = (y.start + head, y_len.min(y.end + head));
            if self.has_seam && head > 0 {
                if x.start == 0 && y.start == 0 {
                    self.fill(plane, 0..1, 0..down, false);
                }
                if x.end == x_len {
                    self.fill(plane, x_len - 1..x_len, start.min(y_len - down)..end, false);
                }
                return self.fill(
                    plane,
                    x.start..x.end.min(x_len - 1),
                    start..y.end + head,
                    self.stream,
                );
            }
            let whole = end - (end - start) % down;
            if y.start == 0 && head > 0 {
                self.fill(
                    plane,
                    x.clone(),
                    0..head.next_multiple_of(self.least),
                    false,
                );
            }
            if whole < end {
                let tail = (y_len - whole).next_multiple_of(self.least);
                self.fill(plane, x.clone(), y_len - tail..y_len, false);
            }
            self.fill(plane, x, start..whole, self.stream);
        }
    }

    /// # Safety
    /// The ranges must be no longer than a block's, and y have `least` indices unless it is the whole axis.
    unsafe fn fill(&self, plane: &Plane, x: Range<usize>, y: Range<usize>, stream: bool) {
        let Plane {
            buffers,
            at,
            ahead,
            to_next,
        } = *plane;
        let ((src, src_rows), (dst, dst_rows)) = (self.y.rows(y.start), self.x.rows(x.start));
        let src = src + byte_offset(at[SRC] + (x.start * self.step) as isize, self.offset_bits);
        let dst = dst + byte_offset(at[DST] + y.start as isize, self.types[DST].bits());
        let (first, row) = match self.tile {
            Tile::Pack => (x.start * self.run, y.start),
            _ => (y.start, x.start),
        };
        let (terms, term_rows) = self.term_rows.at(row);
        let within = self.highest.len() - src_rows.len();
        let strip = Strip {
            buffers,
            src: buffers.resolver(SRC, self.splits_bytes).resolve(src),
            src_rows: src_rows.as_ptr(),
            highest: self.highest.as_ptr().wrapping_add(within),
            keep: self
                .keep
                .as_ptr()
                .wrapping_add(within * self.types[DST].size()),
            dst: buffers.address(DST, dst).cast_mut(),
            dst_rows: dst_rows.as_ptr(),
            terms: stepped(terms, [at[SCALE], at[SCALE + 1]], 1),
            term_rows: term_rows.as_ptr(),
            first,
            lens: [x.len(), y.len()],
            stream,
            ahead,
            to_next,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_paged {
                [false, false] => (self.sweep)(self, &strip),
                _ => self.sweep_entries(strip, [(src, src_rows), (dst, dst_rows)]),
            }
        }
    }

    /// Looks up the rows that are entries of a table first.
    #[inline(never)]
    unsafe fn sweep_entries(&self, mut strip: Strip, rows: [(isize, &[isize]); 2]) {
        let resolvers = [
            strip.buffers.resolver(SRC, self.splits_bytes),
            strip.buffers.resolver(DST, false),
        ];
        let [mut src_rows, mut highest, mut dst_rows] = [[MaybeUninit::uninit(); MOST_ROWS]; 3];
        if let (true, (first, rows)) = (self.is_paged[SRC], rows[SRC]) {
            let mut most = isize::MIN;
            for (index, row) in rows
                .iter()
                .take(strip.lens[1].max(self.tile_lens[1]))
                .enumerate()
            {
                most = most.max(*src_rows[index].write(resolvers[SRC].resolve(first + row)));
                highest[index].write(most);
            }
            (strip.src, strip.src_rows, strip.highest) =
                (0, src_rows.as_ptr().cast(), highest.as_ptr().cast());
        }
        if let (true, (first, rows)) = (self.is_paged[DST], rows[DST]) {
            for (index, row) in rows[..strip.lens[0]].iter().enumerate() {
                dst_rows[index].write(resolvers[DST].resolve(first + row));
            }
            (strip.dst, strip.dst_rows) = (strip.buffers.dst, dst_rows.as_ptr().cast());
        }
        // SAFETY: the caller's promise, and the tables have all rows of the strip.
        unsafe { (self.sweep)(self, &strip) }
    }
}
