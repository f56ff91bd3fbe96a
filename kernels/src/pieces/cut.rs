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

use layoutbench_layouts::Descriptor;

use super::{Loop, Piece, gcd};

/// Past this, a plan would be slow to make and no faster than moving element by element.
pub const MAX_PIECES: usize = 4096;

/// Pieces that cover every element and all padding of `dst` once; `None` if there are too many.
/// Without a source, the elements are in place.
pub fn cut(src: Option<&Descriptor>, dst: &Descriptor) -> Option<Vec<Piece>> {
    if dst.is_empty() || src.is_none() && !dst.has_padding() {
        return Some(Vec::new());
    }
    let mut pieces = vec![Piece {
        width: dst.dtype().size(),
        src_bytes: src.map_or(0, Descriptor::byte_size),
        ..Piece::default()
    }];
    for dim in 0..dst.rank() {
        let cutter = Dim {
            src: Digits::of(src.unwrap_or(dst), dim, dst.dtype().size()),
            dst: Digits::of(dst, dim, dst.dtype().size()),
            extent: dst.dims()[dim],
            padded: dst.padded_dims()[dim],
        };
        let spans = cutter.spans()?;
        if pieces.len() * spans.len() > MAX_PIECES {
            return None;
        }
        let others = pieces.len();
        for span in &spans[1..] {
            for index in 0..others {
                let mut piece = pieces[index].clone();
                extend(&mut piece, span);
                pieces.push(piece);
            }
        }
        for piece in &mut pieces[..others] {
            extend(piece, &spans[0]);
        }
    }
    Some(pieces.into_iter().map(Piece::simplified).collect())
}

/// The spans of one dim of `dst` within which all of `arrays` keep their strides. In place of
/// source offsets they have indices of the dim, and they count the destination in elements.
pub fn spans(arrays: &[Digits], dst: &Descriptor, dim: usize) -> Option<Vec<Piece>> {
    let all = arrays.iter().flat_map(Digits::places);
    let mut places = Vec::from_iter(all.map(|place| (place, place)));
    places.sort_unstable();
    places.dedup();
    let cutter = Dim {
        src: Digits { places },
        dst: Digits::of(dst, dim, 1),
        extent: dst.dims()[dim],
        padded: dst.padded_dims()[dim],
    };
    cutter.spans()
}

fn extend(piece: &mut Piece, span: &Piece) {
    piece.src += span.src;
    piece.dst += span.dst;
    piece.loops.extend(&span.loops);
    piece.is_zeros |= span.is_zeros;
}

/// How one layout spells an index of one dim, as a number of mixed radix.
#[derive(Debug)]
pub struct Digits {
    /// Each digit's place value and its stride, the lowest first. The last is unbounded.
    places: Vec<(usize, usize)>,
}

impl Digits {
    /// `group` consecutive indices share a place, and the next group's is `stride` further.
    pub fn grouped(group: usize, stride: usize) -> Self {
        let within = (group > 1).then_some((1, 0));
        let places = within.into_iter().chain([(group, stride)]).collect();
        Self { places }
    }

    /// With an element taken to be `size` long.
    pub fn of(layout: &Descriptor, dim: usize, size: usize) -> Self {
        let mut digits = Self { places: Vec::new() };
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

    /// A digit that only continues the one below it, as in `acdB8b`, is no digit.
    fn push(&mut self, place: usize, stride: usize) {
        let continues = |&(below, step): &(usize, usize)| place / below * step == stride;
        if !self.places.last().is_some_and(continues) {
            self.places.push((place, stride));
        }
    }

    pub fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0_usize;
        for &(place, stride) in self.places.iter().rev() {
            // Only a stride that is never taken can be too large.
            offset = offset.wrapping_add((index / place).wrapping_mul(stride));
            index %= place;
        }
        offset
    }

    pub fn places(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.places.iter().map(|&(place, _)| place)
    }
}

/// One dim of both layouts.
struct Dim {
    src: Digits,
    dst: Digits,
    extent: usize,
    padded: usize,
}

impl Dim {
    fn spans(&self) -> Option<Vec<Piece>> {
        let mut places: Vec<usize> = self.src.places().chain(self.dst.places()).collect();
        places.retain(|&place| place == 1 || place < self.padded);
        places.sort_unstable();
        places.dedup();
        let mut spans = Vec::new();
        let covered = if places.windows(2).all(|pair| pair[1] % pair[0] == 0) {
            self.nested_spans(&places, &mut spans)
        } else {
            self.staggered_spans(&places, &mut spans)?;
            self.extent
        };
        self.zero_spans(covered, &mut spans);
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
        let Some(last) = spans.last_mut() else {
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
    /// edges, repeated with the period after which the edges meet again.
    fn staggered_spans(&self, places: &[usize], spans: &mut Vec<Piece>) -> Option<()> {
        let lcm = |all: usize, &place: &usize| (all / gcd(all, place)).checked_mul(place);
        let period = places.iter().try_fold(1, lcm)?;
        // Blocks within the largest that divides all others still nest.
        let common = |&place: &usize| {
            places
                .iter()
                .all(|&other| gcd(place, other) == place.min(other))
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
                let to_edge = edges.iter().map(|edge| edge - start % edge).min()?;
                let length = to_edge.min(end - start);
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

    /// Spans for the padding from `start` on, which only the destination's digits shape.
    fn zero_spans(&self, mut start: usize, spans: &mut Vec<Piece>) {
        let places: Vec<usize> = if start < self.padded {
            self.dst.places().collect()
        } else {
            return;
        };
        for (level, &place) in places.iter().enumerate() {
            let edge = places
                .get(level + 1)
                .map_or(self.padded, |&next| start.next_multiple_of(next));
            let count = (edge.min(self.padded) - start) / place;
            if count > 0 {
                spans.push(Piece {
                    src: 0,
                    is_zeros: true,
                    ..self.span(start, &places[..=level], count)
                });
                start += count * place;
            }
        }
    }

    /// `count` steps of the last of `places` from `start`, each with all lower digits.
    fn span(&self, start: usize, places: &[usize], count: usize) -> Piece {
        let counts = places
            .windows(2)
            .map(|pair| pair[1] / pair[0])
            .chain([count]);
        Piece {
            src: self.src.offset(start),
            dst: self.dst.offset(start),
            loops: counts
                .zip(places)
                .map(|(count, &place)| self.step(count, place))
                .collect(),
            ..Piece::default()
        }
    }

    fn step(&self, count: usize, place: usize) -> Loop {
        Loop::new(count, self.src.offset(place), self.dst.offset(place))
    }
}
