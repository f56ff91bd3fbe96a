//! One side of a transpose: loops that are contiguous in one buffer, as offsets in the other.
//!
//! With a table of offsets, short loops join into an axis as long as a tile. From `abcd` to
//! `ABcd16b16a`, the 9 positions of a 3x3 filter and 16 input channels make an axis of 144.

use crate::pieces::{Loop, PADDING, length, offsets};

/// Index `i` lies at `i / period * stride + table[i % period]`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub len: usize,
    period: usize,
    stride: usize,
    /// Runs on past the period, so that a block finds all its offsets side by side.
    table: Vec<usize>,
}

impl Axis {
    /// `loops` come innermost first; all but the last must be short, and the last too if padded.
    /// The axis is read in blocks of up to `block` indices, by tiles of `tile`.
    pub fn new(loops: &[Loop], stride: impl Fn(&Loop) -> usize, block: usize, tile: usize) -> Self {
        let len = length(loops);
        let (last, inner) = match loops.split_last() {
            Some((last, inner)) if !last.is_padded() && (inner.is_empty() || len > block) => {
                (*last, inner)
            }
            _ => (Loop::ONCE, loops),
        };
        let mut table = offsets(inner, &stride);
        let (period, stride) = (table.len(), stride(&last));
        let entries = if period == 1 {
            tile
        } else {
            (period + block).min(len).max(tile)
        };
        table.resize(entries, PADDING);
        for i in period..entries.min(len) {
            table[i] = table[i - period].saturating_add(stride);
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
    pub fn at(&self, index: usize) -> (usize, &[usize]) {
        let (repeat, within) = match self.period {
            1 => (index, 0),
            period if index < period => (0, index),
            period => (index / period, index % period),
        };
        (repeat * self.stride, &self.table[within..])
    }

    /// The table for index 0, where the base is 0.
    #[inline(always)]
    pub fn table(&self) -> &[usize] {
        &self.table
    }

    /// Whether all neighbours lie one stride apart.
    pub fn is_even(&self) -> bool {
        self.period == 1
    }

    /// Whether all neighbours lie this many bytes apart.
    pub fn steps_by(&self, bytes: usize) -> bool {
        self.is_even() && self.stride == bytes
    }

    /// What each further index of a block adds to the base, and to the place in the table.
    pub fn slide(&self) -> (usize, usize) {
        if self.is_even() {
            (self.stride, 0)
        } else {
            (0, 1)
        }
    }

    /// The offset of one index, or [`PADDING`].
    #[inline(always)]
    pub fn offset(&self, index: usize) -> usize {
        let (base, table) = self.at(index);
        table[0].saturating_add(base)
    }
}
