//! Cuts a pair of layouts into rectangular pieces, so that tails never slow the bulk.
//!
//! Each dim is cut on its own into spans. From `abcd` to `aBcd16b`, 40 channels are
//!
//! ```text
//! 0..32    2 blocks x 16 channels
//! 32..48   1 block  x 16 channels, of which 8 have a source
//! ```
//!
//! and a piece is one span of every dim.

use std::array;
use std::ops::Range;
use std::sync::Arc;

use layoutbench_layouts::{Conversion, Descriptor};

use super::{Cast, DST, Loop, Offsets, Paged, Piece, SRC, border, gcd, stepped};

/// Past this, a plan would be slow to make and no faster than moving element by element.
const MAX_PIECES: usize = 4096;

/// Pieces that cover every element and all padding of `dst` once; `None` if there are too many.
/// Without a source, the elements are in place. Without a cast, both layouts have one type.
pub fn cut(
    src: Option<&Descriptor>,
    dst: &Descriptor,
    conversion: &Conversion,
    cast: Option<Arc<Cast>>,
    paged: &[Option<Paged>; 2],
) -> Option<Vec<Piece>> {
    if dst.is_empty() {
        return Some(Vec::new());
    }
    let size = if cast.is_some() {
        1
    } else {
        dst.dtype().size()
    };
    let strides =
        (paged.each_ref()).map(|paged| paged.as_ref().map_or(0, |it| it.stride * size as isize));
    let whole = Piece {
        start: [strides[SRC], strides[DST], 0, 0],
        width: size,
        src_bytes: src.map_or(0, Descriptor::byte_size),
        cast,
        paged_from: strides.map(|stride| stride as usize / 2),
        has_odd_entries: strides.map(|stride| stride % 2 != 0),
        ..Piece::default()
    };
    let dims = conversion.dims(src.unwrap_or(dst));
    let terms = [conversion.scale(), conversion.shift()];
    let terms =
        terms.map(|shape| shape.map(|shape| (shape, conversion.block_extents(shape, &dims))));
    let mut pieces = vec![whole.clone()];
    for (dim, &extent) in dims.iter().enumerate() {
        let is_paged = |side: usize| paged[side].as_ref().is_some_and(|paged| paged.dim == dim);
        let of_buffer = |side: usize, layout| match is_paged(side) {
            true => Digits::one(1, strides[side] as usize),
            false => Digits::of(layout, dim, size),
        };
        let of_values = |term: &Option<(&[usize], Vec<usize>)>| match term {
            Some((shape, blocks)) if shape.get(dim) > Some(&1) => {
                Digits::one(blocks[dim], shape[dim + 1..].iter().product())
            }
            _ => Digits::default(),
        };
        let cutter = Dim {
            arrays: [
                of_buffer(SRC, src.unwrap_or(dst)),
                of_buffer(DST, dst),
                of_values(&terms[0]),
                of_values(&terms[1]),
            ],
            extent,
            before: conversion.border(dim)[0],
            padded: [dst.padded_dims()[dim], extent][usize::from(is_paged(DST))],
            is_flipped: conversion.flips().contains(dim) && extent > 1,
        };
        // A border takes later dims whole, and not corner by corner.
        let is_border = |piece: &mut Piece| piece.is_zeros && conversion.pad().is_some();
        let borders = Vec::from_iter(pieces.extract_if(.., is_border));
        pieces = product(pieces, &cutter.spans()?)?;
        if !borders.is_empty() {
            pieces.extend(product(borders, &cutter.zero_spans(0..cutter.padded))?);
        }
    }
    let is_whole = paged[DST].is_none() && !dst.has_gaps();
    if dst.dtype().bits() == 4 && is_whole && dst.padded_dims().iter().all(|extent| extent % 2 == 1)
    {
        let spare_half_byte = dst.padded_dims().iter().product::<usize>() as isize;
        pieces.push(Piece {
            start: [0, spare_half_byte, 0, 0],
            is_zeros: true,
            ..whole
        });
    }
    let pieces = Vec::from_iter(pieces.into_iter().map(Piece::simplified));
    let joined =
        (is_whole && conversion.pad().is_some()).then(|| border::joined(&pieces, dst.byte_size()));
    Some(joined.flatten().unwrap_or(pieces))
}

/// Each of the pieces with each span of one more dim.
fn product(mut pieces: Vec<Piece>, spans: &[Piece]) -> Option<Vec<Piece>> {
    let others = pieces.len();
    if others * spans.len() > MAX_PIECES {
        return None;
    }
    pieces.truncate(others * spans.len());
    for _ in 1..spans.len() {
        pieces.extend_from_within(..others);
    }
    for (span, pieces) in spans.iter().zip(pieces.chunks_mut(others.max(1))) {
        for piece in pieces {
            piece.start = stepped(piece.start, span.start, 1);
            piece.loops.extend(&span.loops);
            piece.is_zeros |= span.is_zeros;
        }
    }
    Some(pieces)
}

/// How one array spells an index of one dim, as a number of mixed radix.
#[derive(Debug, Default)]
struct Digits {
    /// Each digit's place value and its stride, the lowest first. The last is unbounded.
    places: Vec<(usize, usize)>,
}

impl Digits {
    /// With an element taken to be `size` long.
    fn of(layout: &Descriptor, dim: usize, size: usize) -> Self {
        let mut digits = Self::default();
        let (mut place, mut stride) = (1, size);
        for block in layout.blocks().iter().rev() {
            if block.dim == dim && block.size > 1 {
                digits.push(place, stride);
                place *= block.size;
            }
            stride *= block.size;
        }
        digits.push(place, layout.strides()[dim] * size);
        digits
    }

    /// For a table, or for a scale or a shift, whose place value is the group that shares a value.
    fn one(place: usize, stride: usize) -> Self {
        Self {
            places: vec![(place, stride)],
        }
    }

    /// A digit that only continues the one below it, as in `acdB8b`, is no digit.
    fn push(&mut self, place: usize, stride: usize) {
        let continues = |&(below, step): &(usize, usize)| place / below * step == stride;
        if !self.places.last().is_some_and(continues) {
            self.places.push((place, stride));
        }
    }

    fn offset(&self, mut index: usize) -> isize {
        let mut offset = 0_usize;
        for &(place, stride) in self.places.iter().rev() {
            // Only a stride that is never taken can be too large.
            offset = offset.wrapping_add((index / place).wrapping_mul(stride));
            index %= place;
        }
        offset as isize
    }

    fn places(&self) -> impl Iterator<Item = usize> {
        self.places.iter().map(|&(place, _)| place)
    }
}

/// One dim of the source, the destination, the scale and the shift.
struct Dim {
    arrays: [Digits; 4],
    extent: usize,
    /// The destination's indices before the first element, and all of them.
    before: usize,
    padded: usize,
    /// The source is read backwards.
    is_flipped: bool,
}

impl Dim {
    fn spans(&self) -> Option<Vec<Piece>> {
        let mut places = Vec::from_iter(self.arrays.iter().flat_map(Digits::places));
        places.retain(|&place| place == 1 || place < self.padded);
        places.sort_unstable();
        places.dedup();
        // Read backwards, a source that ends within a block starts within one. A border does the
        // same to the destination.
        let flipped =
            (self.arrays[SRC].places()).filter(|&place| self.is_flipped && place < self.extent);
        let flipped =
            flipped.map(|place| (place, self.extent.next_multiple_of(place) - self.extent));
        let bordered = (self.arrays[DST].places()).map(|place| (place, self.before % place));
        let bordered = bordered.filter(|&(place, _)| place < self.padded);
        let shifted = Vec::from_iter(flipped.chain(bordered).filter(|&(_, phase)| phase > 0));
        let mut spans = self.zero_spans(0..self.before);
        let nests = shifted.is_empty() && places.windows(2).all(|pair| pair[1] % pair[0] == 0);
        let covered = if nests {
            self.nested_spans(&places, &mut spans)
        } else {
            self.staggered_spans(&places, &shifted, &mut spans)?;
            self.extent
        };
        spans.extend(self.zero_spans(self.before + covered..self.padded));
        Some(spans)
    }

    /// Where each block holds a whole number of the next smaller: a span for each digit of the
    /// extent. The last takes in the padding next to it. Gives the first index not covered.
    fn nested_spans(&self, places: &[usize], spans: &mut Vec<Piece>) -> usize {
        let (mut start, mut level) = (0, places.len());
        while start < self.extent {
            level -= 1;
            let count = (self.extent - start) / places[level];
            if count > 0 {
                spans.push(self.span(start, &places[..=level], count));
                start += count * places[level];
            }
        }
        let Some(last) = spans.last_mut().filter(|_| self.before == 0) else {
            return start;
        };
        let first = start - last.loops[level].count * places[level];
        let mut end = start;
        for (level, &place) in places.iter().enumerate().skip(level) {
            let whole = places.get(level + 1).copied().unwrap_or(self.padded);
            let count = whole.min(self.padded - first) / place;
            if !first.is_multiple_of(whole) || end == self.padded || count * place < end - first {
                break;
            }
            if level == last.loops.len() {
                last.loops.push(self.step(1, place));
            }
            last.loops[level].count = count;
            end = first + count * place;
        }
        end
    }

    /// Where blocks do not nest, such as 24 and 16: a span for each stretch between two block
    /// edges, repeated with the period after which the edges meet again. With each place that is
    /// `shifted` comes how far into its block the first element lies.
    fn staggered_spans(
        &self,
        places: &[usize],
        shifted: &[(usize, usize)],
        spans: &mut Vec<Piece>,
    ) -> Option<()> {
        let lcm = |all: usize, &place: &usize| (all / gcd(all, place)).checked_mul(place);
        let period = places.iter().try_fold(1, lcm)?;
        // Blocks within the largest that divides all others still nest.
        let common = |&place: &usize| {
            let nests = |&other: &usize| gcd(place, other) == place.min(other);
            places.iter().all(nests) && shifted.iter().all(|(_, phase)| phase % place == 0)
        };
        let nested = places.iter().take_while(|place| common(place)).count();
        let (inner, edges) = places.split_at(nested);
        let unit = inner[nested - 1];
        let whole = self.extent / period * period;
        for (mut start, end, repeats) in [
            (0, period.min(whole), whole / period),
            (whole, self.extent, 1),
        ] {
            while start < end {
                let from_start = edges.iter().map(|edge| edge - start % edge);
                let shifted = (shifted.iter()).map(|(edge, phase)| edge - (start + phase) % edge);
                let length = from_start.chain(shifted).fold(end - start, usize::min);
                // Only the very end can be shorter than a unit.
                let level = if length < unit {
                    inner.iter().rposition(|&place| place <= length)?
                } else {
                    nested - 1
                };
                let count = length / inner[level];
                let mut span = self.span(start, &inner[..=level], count);
                span.loops.push(self.step(repeats, period));
                spans.push(span);
                start += count * inner[level];
                if spans.len() > MAX_PIECES {
                    return None;
                }
            }
        }
        Some(())
    }

    /// Spans for these indices of the destination, which only its own digits shape.
    fn zero_spans(&self, Range { mut start, end }: Range<usize>) -> Vec<Piece> {
        let mut spans = Vec::new();
        while start < end {
            let places = Vec::from_iter(self.arrays[DST].places());
            let fits = |&place: &usize| start.is_multiple_of(place) && place <= end - start;
            let level = places.iter().rposition(fits).unwrap_or(0);
            let edge =
                (places.get(level + 1)).map_or(end, |&next| (start + 1).next_multiple_of(next));
            let count = (edge.min(end) - start) / places[level];
            spans.push(Piece {
                start: [0, self.arrays[DST].offset(start), 0, 0],
                is_zeros: true,
                ..self.span(0, &places[..=level], count)
            });
            start += count * places[level];
        }
        spans
    }

    /// `count` steps of the last of `places` from `start`, each with all lower digits.
    fn span(&self, start: usize, places: &[usize], count: usize) -> Piece {
        let counts = places.windows(2).map(|pair| pair[1] / pair[0]);
        let mut offsets = self.offsets(start);
        offsets[DST] = self.arrays[DST].offset(self.before + start);
        if self.is_flipped {
            offsets[SRC] = self.arrays[SRC].offset((self.extent - 1).saturating_sub(start));
        }
        Piece {
            start: offsets,
            loops: (counts.chain([count]).zip(places))
                .map(|(count, &place)| self.step(count, place))
                .collect(),
            ..Piece::default()
        }
    }

    fn step(&self, count: usize, place: usize) -> Loop {
        let [src, dst, scale, shift] = self.offsets(place);
        let direction = if self.is_flipped { -1 } else { 1 };
        Loop::of(count, [src.wrapping_mul(direction), dst, scale, shift])
    }

    fn offsets(&self, index: usize) -> Offsets {
        array::from_fn(|array| self.arrays[array].offset(index))
    }
}
