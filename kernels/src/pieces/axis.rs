//! Several loops as one range of indices, with a table of their offsets.
//!
//! So short loops join into an axis as long as a tile. From `abcd` to `ABcd16b16a`, the 9 positions
//! of a 3x3 filter and 16 input channels make an axis of 144.

use std::ops::Range;

use super::{Loop, PADDING, length, offsets, stepped, stepped_unless_padding};

/// In each of `N` arrays, index `i` lies at `i / period * stride + table[i % period]`.
#[derive(Clone, Debug)]
pub struct Axis<const N: usize = 1> {
    pub len: usize,
    period: usize,
    stride: [isize; N],
    /// Runs on past the period, so that a block finds all its offsets side by side.
    table: Vec<[isize; N]>,
}

impl<const N: usize> Axis<N> {
    /// `loops` come innermost first; all but the last must be short, and the last too if padded.
    /// The axis is read in blocks of up to `block` indices, by tiles of `tile`.
    pub fn new(
        loops: &[Loop],
        strides: impl Fn(&Loop) -> [isize; N],
        block: usize,
        tile: usize,
    ) -> Self {
        let len = length(loops);
        let (last, inner) = match loops.split_last() {
            Some((last, inner)) if !last.is_padded() && (inner.is_empty() || len > block) => {
                (*last, inner)
            }
            _ => (Loop::ONCE, loops),
        };
        let mut table = offsets(inner, &strides);
        let (period, stride) = (table.len(), strides(&last));
        let entries = if period == 1 {
            tile
        } else {
            (period + block).min(len).max(tile)
        };
        table.resize(entries, [PADDING; N]);
        for i in period..entries.min(len) {
            table[i] = stepped_unless_padding(table[i - period], stride, 1);
        }
        Self {
            len,
            period,
            stride,
            table,
        }
    }

    /// A base and a table, whose sums are the offsets from `index` on. Entries may be [`PADDING`],
    /// as are those past the end of an axis shorter than a tile.
    #[inline(always)]
    pub fn at(&self, index: usize) -> ([isize; N], &[[isize; N]]) {
        let (repeat, within) = match self.period {
            1 => (index, 0),
            period if index < period => (0, index),
            period => (index / period, index % period),
        };
        (stepped([0; N], self.stride, repeat), &self.table[within..])
    }

    /// The offsets of one index, or [`PADDING`].
    #[inline(always)]
    pub fn offsets(&self, index: usize) -> [isize; N] {
        let (base, table) = self.at(index);
        stepped_unless_padding(table[0], base, 1)
    }

    /// The stride, if all neighbours lie one stride apart.
    #[inline(always)]
    pub fn even_stride(&self) -> Option<[isize; N]> {
        (self.period == 1).then_some(self.stride)
    }
}

impl Axis {
    #[inline(always)]
    pub fn offset(&self, index: usize) -> isize {
        self.offsets(index)[0]
    }

    /// [`at`](Self::at), for the one array.
    #[inline(always)]
    pub fn rows(&self, index: usize) -> (isize, &[isize]) {
        let ([base], table) = self.at(index);
        (base, table.as_flattened())
    }

    /// The offsets of a block's indices, or [`PADDING`].
    #[inline(always)]
    pub fn range(&self, indices: Range<usize>) -> impl Iterator<Item = isize> {
        let ((base, table), (stride, entries)) = (self.rows(indices.start), self.slide());
        (0..indices.len()).map(move |nth| {
            let entry = [table[nth * entries as usize]];
            stepped_unless_padding(entry, [base + nth as isize * stride], 1)[0]
        })
    }

    /// Whether all neighbours lie this many bytes apart.
    pub fn steps_by(&self, bytes: usize) -> bool {
        self.even_stride() == Some([bytes as isize])
    }

    /// What each further index of a block adds to the base, and to the place in the table.
    pub fn slide(&self) -> (isize, isize) {
        self.even_stride().map_or((0, 1), |[stride]| (stride, 0))
    }
}
