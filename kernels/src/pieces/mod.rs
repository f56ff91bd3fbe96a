//! A problem as rectangular pieces of nested loops, and the ways to see and walk them.

mod axis;
mod border;
mod cast;
mod cut;
mod loops;
mod pages;
mod pattern;
mod walk;

pub use axis::Axis;
pub use cast::{Cast, Values};
pub use cut::cut;
pub use loops::*;
pub use pages::{Paged, Pages, Resolver};
pub use pattern::{Pattern, Repeat};
pub use walk::{Block, Extent, Walk};

use std::sync::Arc;

use crate::machine::LINE;

/// Nested loops around a run of `width` bytes that is contiguous in both buffers.
///
/// A piece with a [`Cast`] counts in elements, since those differ in size between its buffers and
/// may be half a byte. Its width is 1.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    /// Where its first element lies.
    pub start: Offsets,
    pub width: usize,
    /// Once simplified, by rising destination stride.
    pub loops: Vec<Loop>,
    /// All of it is padding; the source offsets mean nothing.
    pub is_zeros: bool,
    /// The size of the source buffer: 0 if the elements are in place, and only padding is written.
    pub src_bytes: usize,
    pub cast: Option<Arc<Cast>>,
    /// Unless it is 0, a stride that is this long in the source or the destination is a [`Paged`] one.
    pub paged_from: [usize; 2],
    /// Entries on this side may start at odd offsets, so an even offset need not be the start of a byte.
    pub has_odd_entries: [bool; 2],
    /// What lies between its runs in the destination is a border, which it must zero.
    pub clears_gaps: bool,
}

impl Piece {
    /// One run that is all of both buffers.
    pub fn whole(bytes: usize) -> Self {
        Self {
            width: bytes,
            src_bytes: bytes,
            ..Self::default()
        }
    }

    pub fn moves(&self) -> bool {
        !self.is_zeros && self.src_bytes > 0
    }

    pub fn is_padded(&self) -> bool {
        self.loops.iter().any(Loop::is_padded)
    }

    /// Whether a step of this stride leads to another entry of a table on this side.
    pub fn is_paged_by(&self, side: usize, stride: isize) -> bool {
        (1..=stride.unsigned_abs()).contains(&self.paged_from[side])
    }

    /// Whether a loop does so on either side.
    pub fn is_paged(&self, each: &Loop) -> bool {
        self.is_paged_by(SRC, each.src) || self.is_paged_by(DST, each.dst)
    }

    /// Whether any of these loops does so on this side.
    pub fn has_paged(&self, side: usize, loops: &[Loop]) -> bool {
        (loops.iter()).any(|each| self.is_paged_by(side, each.by()[side]))
    }

    /// Whether some of its padding shares no cache line with elements, or is too large for a table.
    /// Such padding is cheaper to fill on its own.
    pub fn has_padding_apart(&self) -> bool {
        self.loops.iter().any(|each| {
            let step = self.dst_bytes(each.dst as usize);
            each.is_padded() && (step >= LINE || each.count * step > 16 * LINE)
        })
    }

    /// Its bytes in the destination.
    pub fn bytes(&self) -> usize {
        self.dst_bytes(self.width * length(&self.loops))
    }

    fn dst_bytes(&self, units: usize) -> usize {
        (self.cast.as_ref()).map_or(units, |cast| cast.to.bytes_for(units))
    }

    /// About the bytes of the cache lines that it stores to.
    pub fn stored_bytes(&self) -> usize {
        let (bytes, outer) = match self.loops.iter().position(Loop::is_padded) {
            _ if self.cast.is_some() => return self.bytes(),
            Some(index) if !self.moves() => {
                let (Loop { count, valid, .. }, step) = (self.loops[index], self.loops[index].dst);
                let padding = ((count - valid) * step as usize).next_multiple_of(LINE);
                (padding.min(count * step as usize), index + 1)
            }
            _ => (self.width.max(usize::from(self.is_zeros) * LINE), 0),
        };
        bytes.saturating_mul(length(&self.loops[outer..]))
    }

    /// Whether it writes half of some byte, whose other half another block may write.
    pub fn shares_bytes(&self) -> bool {
        (self.cast.as_ref()).is_some_and(|cast| cast.to.bits() == 4) && !self.fills_bytes(DST)
    }

    /// Whether its elements are whole bytes in the destination, as streaming needs.
    pub fn can_stream(&self) -> bool {
        (self.cast.as_ref()).is_none_or(|cast| cast.to.bits() > 4)
    }

    /// Whether 4-bit elements on this side come in pairs that fill bytes.
    pub fn fills_bytes(&self, side: usize) -> bool {
        let mut odd = self.loops.iter().filter(|each| each.by()[side] % 2 != 0);
        let pairs =
            |each: &Loop| each.by()[side] == 1 && [each.valid, each.count][side].is_multiple_of(2);
        let starts_a_byte = self.start[side] % 2 == 0 && !self.has_odd_entries[side];
        starts_a_byte && odd.next().is_some_and(pairs) && odd.next().is_none()
    }

    /// The same work in the fewest loops: around the widest run, if it only moves or clears bytes.
    pub fn simplified(mut self) -> Self {
        self.loops.retain(|each| each.count > 1);
        if self.is_zeros {
            (self.start, self.paged_from[SRC]) = ([0, self.start[DST], 0, 0], 0);
            for each in &mut self.loops {
                *each = Loop::new(each.count, each.dst, each.dst);
            }
        }
        self.loops.sort_unstable_by_key(|each| each.dst);
        fuse(&mut self.loops);
        self.drop_idle_cast();
        let width = self.width as isize;
        if let Some(&inner) = self.loops.first()
            && inner == Loop::new(inner.count, width, width)
            && self.cast.is_none()
        {
            self.width *= inner.count;
            self.loops.remove(0);
        }
        self
    }

    /// Zeros need no cast, nor do 4-bit elements that stay in their pairs.
    fn drop_idle_cast(&mut self) {
        let Some(cast) = &self.cast else { return };
        let bits = cast.to.bits();
        let pairs_stay = cast.moves_bits() && self.fills_bytes(SRC) && self.loops[0].src == 1;
        if !(self.is_zeros || pairs_stay) || self.shares_bytes() {
            return;
        }
        if bits == 4 {
            let Loop { count, valid, .. } = self.loops[0];
            self.loops[0] = Loop {
                valid: valid / 2,
                ..Loop::new(count / 2, 2, 2)
            };
        }
        let in_bytes = |offset| byte_offset(offset, bits);
        for each in &mut self.loops {
            (each.src, each.dst) = (in_bytes(each.src), in_bytes(each.dst));
        }
        self.loops.retain(|each| each.count > 1);
        self.paged_from = self.paged_from.map(|from| in_bytes(from as isize) as usize);
        (self.start, self.width, self.cast) = (self.start.map(in_bytes), bits.div_ceil(8), None);
    }

    /// The part of the outermost padded loop that has a source, and the part that is padding.
    pub fn split_padding(mut self) -> [Self; 2] {
        let index = self.loops.iter().rposition(Loop::is_padded);
        let index = index.expect("only padded pieces are split");
        let padded = self.loops[index];
        let mut zeros = self.clone();
        zeros.is_zeros = true;
        zeros.start[DST] += padded.valid as isize * padded.dst;
        zeros.loops[index].count -= padded.valid;
        self.loops[index].count = padded.valid;
        [self.simplified(), zeros.simplified()]
    }
}

/// The byte that holds the element at `offset`.
#[inline(always)]
pub fn byte_offset(offset: isize, bits: usize) -> isize {
    match bits {
        4 => offset >> 1,
        _ => offset.wrapping_mul((bits / 8) as isize),
    }
}
