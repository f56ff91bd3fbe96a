//! Several loops as one range of indices, with a table of their offsets.
//!
//! So short loops join into an axis as long as a tile. From `abcd` to `ABcd16b16a`, the 9 positions
//! of a 3x3 filter and 16 input channels make an axis of 144.

use std::ops::Range;

use super::{Loop, PADDING, length, moved_unless_padding, offsets};

/// Index `i` lies at `i / period * stride + table[i % period]`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub len: usize,
    period: usize,
    stride: isize,
    /// Runs on past the period, so that a block finds all its offsets side by side.
    table: Vec<isize>,
}

impl Axis {
    /// The offsets on one side. `loops` come innermost first; all but the last must be short, and the
    /// last too if padded. The axis is read in blocks of up to `block` indices, by tiles of `tile`.
    pub fn new(loops: &[Loop], side: usize, block: usize, tile: usize) -> Self {
        let len = length(loops);
        let (last, inner) = match loops.split_last() {
            Some((last, inner)) if !last.is_padded() && (inner.is_empty() || len > block) => {
                (*last, inner)
            }
            _ => (Loop::ONCE, loops),
        };
        let mut table = offsets(inner, |each| [each.by()[side]]).into_flattened();
        let (period, stride) = (table.len(), last.by()[side]);
        let entries = if period == 1 {
            tile
        } else {
            (period + block).min(len).max(tile)
        };
        table.resize(entries, PADDING);
        for i in period..entries.min(len) {
            table[i] = moved_unless_padding(table[i - period], stride);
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
    pub fn rows(&self, index: usize) -> (isize, &[isize]) {
        let (repeat, within) = match self.period {
            1 => (index, 0),
            period if index < period => (0, index),
            period => (index / period, index % period),
        };
        (
            self.stride.wrapping_mul(repeat as isize),
            &self.table[within..],
        )
    }

    /// The offset of one index, or [`PADDING`].
    #[inline(always)]
    pub fn offset(&self, index: usize) -> isize {
        let (base, table) = self.rows(index);
        moved_unless_padding(table[0], base)
    }

    /// The same for a block's indices.
    #[inline(always)]
    pub fn range(&self, indices: Range<usize>) -> impl Iterator<Item = isize> {
        let ((base, table), (stride, entries)) = (self.rows(indices.start), self.slide());
        (0..indices.len()).map(move |nth| {
            moved_unless_padding(table[nth * entries as usize], base + nth as isize * stride)
        })
    }

    /// The stride, if all neighbours lie one stride apart.
    #[inline(always)]
    pub fn even_stride(&self) -> Option<isize> {
        (self.period == 1).then_some(self.stride)
    }

    /// Whether all neighbours lie this many bytes apart.
    pub fn steps_by(&self, bytes: usize) -> bool {
        self.even_stride() == Some(bytes as isize)
    }

    /// What each further index of a block adds to the base, and to the place in the table.
    pub fn slide(&self) -> (isize, isize) {
        self.even_stride().map_or((0, 1), |stride| (stride, 0))
    }
}
