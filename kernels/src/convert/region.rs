//! A rectangular part of a conversion. Unlike a piece, it counts elements, may run backwards, and
//! steps through the scale and the shift too.

use std::array;
use std::sync::Arc;

use layoutbench_layouts::{Conversion, DType, Descriptor};

use super::rows::{Arithmetic, byte_offset};
use crate::machine::LINE;
use crate::pieces::{self, Digits, MAX_PIECES, Piece};

/// A place, or a step, in each of the four arrays.
pub type Offsets = [isize; 4];

pub const SRC: usize = 0;
pub const DST: usize = 1;
/// The shift's follows.
pub const SCALE: usize = 2;

#[inline(always)]
pub fn stepped(at: Offsets, by: Offsets, times: usize) -> Offsets {
    let along = |i: usize| at[i].wrapping_add(by[i].wrapping_mul(times as isize));
    [along(0), along(1), along(2), along(3)]
}

/// What all regions of a conversion share.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub from: DType,
    pub to: DType,
    pub has_arithmetic: bool,
    /// The scale and the shift. One that is absent has a value that changes nothing.
    pub terms: [Arc<[f32]>; 2],
}

impl Job {
    pub fn new(from: DType, to: DType, [scale, shift]: [&[f32]; 2]) -> Self {
        let or = |values: &[f32], neutral| match values {
            [] => Arc::from([neutral]),
            // Kernels count on a NaN among them having no payload.
            _ => Arc::from_iter(
                values
                    .iter()
                    .map(|&value| if value.is_nan() { f32::NAN } else { value }),
            ),
        };
        Self {
            from,
            to,
            has_arithmetic: !scale.is_empty() || !shift.is_empty(),
            // Adding 0.0 would change -0.0.
            terms: [or(scale, 1.0), or(shift, -0.0)],
        }
    }

    /// For rows along which the scale and the shift vary, or do not.
    pub fn arithmetic(&self, varies: [bool; 2]) -> Arithmetic {
        match self.has_arithmetic {
            true => Arithmetic::Varies(varies),
            false => Arithmetic::None,
        }
    }

    pub fn dtype(&self, side: usize) -> DType {
        [self.from, self.to][side]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub count: usize,
    /// Steps from here on lie in the destination's padding and have no source.
    pub valid: usize,
    pub by: Offsets,
}

impl Loop {
    pub fn is_padded(&self) -> bool {
        self.valid < self.count
    }

    fn in_bytes(&self, size: usize) -> pieces::Loop {
        let [src, dst] = [SRC, DST].map(|side| self.by[side].unsigned_abs() * size);
        let (count, valid) = (self.count, self.valid);
        pieces::Loop {
            count,
            valid,
            src,
            dst,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub job: Job,
    pub start: Offsets,
    /// By rising stride in the destination, through which they all run forwards.
    pub loops: Vec<Loop>,
    /// All of it is padding.
    pub is_zeros: bool,
    /// See [`Regions::share_bytes`](super::Regions::share_bytes).
    pub shares_bytes: bool,
    /// The loop of two steps across which nibbles are swapped: see [`in_squares`](Self::in_squares).
    pub squares: Option<usize>,
}

impl Region {
    /// Its elements and padding.
    pub fn places(&self) -> usize {
        self.loops.iter().map(|each| each.count).product()
    }

    pub fn byte_offset(&self, side: usize) -> usize {
        byte_offset(self.start[side], self.job.dtype(side).bits()) as usize
    }

    /// Whether 4-bit elements on this side come in pairs that fill bytes.
    pub fn has_whole_bytes(&self, side: usize) -> bool {
        let mut odd = self.loops.iter().filter(|each| each.by[side] % 2 != 0);
        let pairs =
            |each: &Loop| each.by[side] == 1 && [each.valid, each.count][side].is_multiple_of(2);
        self.start[side] % 2 == 0 && odd.next().is_some_and(pairs) && odd.next().is_none()
    }

    /// The same as a plain move or fill of bytes, if it is one.
    pub fn as_move(&self, src_bytes: usize) -> Option<Piece> {
        let Job {
            from,
            to,
            has_arithmetic,
            ..
        } = self.job;
        let is_flipped = self.loops.iter().any(|each| each.by[SRC] < 0);
        if !self.is_zeros && (from != to || has_arithmetic || is_flipped) {
            return None;
        }
        let mut loops = Vec::from_iter(self.loops.iter().map(|each| each.in_bytes(to.size())));
        if to.bits() == 4 {
            let has_pairs = self.has_whole_bytes(SRC) && self.loops[0].by[SRC] == 1;
            if !self.has_whole_bytes(DST) || !self.is_zeros && !has_pairs {
                return None;
            }
            (loops[0].count, loops[0].valid) = (loops[0].count / 2, loops[0].valid / 2);
            for each in &mut loops[1..] {
                (each.src, each.dst) = (each.src / 2, each.dst / 2);
            }
        }
        let piece = Piece {
            src: self.byte_offset(SRC),
            dst: self.byte_offset(DST),
            width: to.size(),
            loops,
            is_zeros: self.is_zeros,
            src_bytes,
            ..Piece::default()
        };
        Some(piece.simplified())
    }

    /// A transpose of 4-bit elements as one of bytes, if it can be. Two source bytes hold a square of
    /// four elements; once two of those have changed places, they are two bytes of the destination.
    pub fn in_squares(&self) -> Option<Self> {
        let Job {
            from,
            to,
            has_arithmetic,
            ..
        } = self.job;
        let is_plain = |each: &Loop| each.by[SRC] > 0 && !each.is_padded();
        let is_move =
            from == to && to.bits() == 4 && !has_arithmetic && self.loops.iter().all(is_plain);
        if !is_move || !self.has_whole_bytes(SRC) || !self.has_whole_bytes(DST) {
            return None;
        }
        let is_row = |each: &Loop| each.by[SRC] == 1 && each.count >= LINE;
        let across = self
            .loops
            .iter()
            .position(is_row)
            .filter(|&index| index > 0)?;
        let halved = |by: Offsets| by.map(|step| step / 2);
        let in_bytes = |(index, each): (usize, &Loop)| match index == 0 || index == across {
            true => Loop {
                count: each.count / 2,
                valid: each.count / 2,
                by: each.by,
            },
            false => Loop {
                by: halved(each.by),
                ..*each
            },
        };
        let pair = Loop {
            count: 2,
            valid: 2,
            by: halved([self.loops[0].by[SRC], self.loops[across].by[DST], 0, 0]),
        };
        let mut loops = Vec::from_iter(self.loops.iter().enumerate().map(in_bytes).chain([pair]));
        loops.retain(|each| each.count > 1);
        loops.sort_unstable_by_key(|each| each.by[DST]);
        Some(Self {
            job: Job {
                from: DType::U8,
                to: DType::U8,
                ..self.job.clone()
            },
            start: halved(self.start),
            squares: loops.iter().position(|each| *each == pair),
            loops,
            ..*self
        })
    }

    /// The regions of its padding alone.
    pub fn padding(self) -> Vec<Self> {
        let mut all = Vec::new();
        self.split(&|_| true, &mut all);
        all.retain(|region| region.is_zeros);
        all
    }

    /// Adds it to `regions`, with the padding of the loops that `apart` picks in regions of its own.
    fn split(mut self, apart: &impl Fn(&Loop) -> bool, regions: &mut Vec<Self>) {
        self.simplify();
        let is_apart = |each: &Loop| each.is_padded() && apart(each);
        let Some(index) = self.loops.iter().rposition(is_apart) else {
            return regions.push(self);
        };
        let Loop { valid, by, .. } = self.loops[index];
        let mut zeros = self.clone();
        zeros.is_zeros = true;
        zeros.start[DST] += valid as isize * by[DST];
        zeros.loops[index].count -= valid;
        self.loops[index].count = valid;
        self.split(apart, regions);
        zeros.split(apart, regions);
    }

    /// The same work in the fewest loops.
    fn simplify(&mut self) {
        self.loops.retain(|each| each.count > 1);
        if self.is_zeros {
            self.start = [0, self.start[DST], 0, 0];
        }
        for each in &mut self.loops {
            if self.is_zeros {
                each.valid = each.count;
            }
            if self.is_zeros || each.valid == 1 {
                each.by = [0, each.by[DST], 0, 0];
            }
            if each.by[DST] < 0 {
                self.start = stepped(self.start, each.by, each.count - 1);
                each.by = each.by.map(|step| -step);
            }
        }
        self.loops.sort_unstable_by_key(|each| each.by[DST]);
        self.loops.dedup_by(|outer, inner| {
            let next = stepped([0; 4], inner.by, inner.count);
            let continues = !inner.is_padded() && !outer.is_padded() && next == outer.by;
            if continues {
                inner.count *= outer.count;
                inner.valid = inner.count;
            }
            continues
        });
    }
}

/// How each array spells an index of each dim. A scale's digit has its group as its place value.
pub fn digits(
    src: &Descriptor,
    dst: &Descriptor,
    conversion: &Conversion,
    dim: usize,
) -> [Digits; 4] {
    let term = |shape: Option<&[usize]>| match shape {
        Some(shape) if shape.get(dim).is_some_and(|&extent| extent > 1) => Digits::grouped(
            dst.dims()[dim] / shape[dim],
            shape[dim + 1..].iter().product(),
        ),
        _ => Digits::grouped(1, 0),
    };
    [
        Digits::of(src, dim, 1),
        Digits::of(dst, dim, 1),
        term(conversion.scale()),
        term(conversion.shift()),
    ]
}

/// Regions that cover every element and all padding of `dst` once; `None` if there are too many.
pub fn cut(
    job: &Job,
    src: &Descriptor,
    dst: &Descriptor,
    conversion: &Conversion,
) -> Option<Vec<Region>> {
    if dst.is_empty() {
        return Some(Vec::new());
    }
    let whole = Region {
        job: job.clone(),
        start: [0; 4],
        loops: Vec::with_capacity(2 * dst.rank()),
        is_zeros: false,
        shares_bytes: false,
        squares: None,
    };
    let mut regions = vec![whole.clone()];
    for dim in 0..dst.rank() {
        let digits = digits(src, dst, conversion, dim);
        let (extent, padded) = (dst.dims()[dim], dst.padded_dims()[dim]);
        let backwards = backwards(
            &digits[SRC],
            extent,
            padded,
            conversion.flips().contains(dim),
        )?;
        let spans = pieces::spans(&digits, dst, dim)?;
        let others = regions.len();
        if others * spans.len() > MAX_PIECES {
            return None;
        }
        for _ in 1..spans.len() {
            regions.extend_from_within(..others);
        }
        for (span, regions) in spans.iter().zip(regions.chunks_mut(others)) {
            let start: Offsets = array::from_fn(|i| {
                let index = if backwards[i] {
                    extent - 1 - span.src
                } else {
                    span.src
                };
                (if i == DST && span.is_zeros {
                    span.dst
                } else {
                    digits[i].offset(index)
                }) as isize
            });
            let step = |each: &pieces::Loop| Loop {
                count: each.count,
                valid: each.valid,
                by: array::from_fn(|i| {
                    let by = digits[i].offset(each.src) as isize;
                    if backwards[i] { by.wrapping_neg() } else { by }
                }),
            };
            for region in regions {
                region.start = stepped(region.start, start, 1);
                region.loops.extend(span.loops.iter().map(step));
                region.is_zeros |= span.is_zeros;
            }
        }
    }
    if job.to.bits() == 4 && dst.padded_dims().iter().all(|extent| extent % 2 == 1) {
        let spare_half_byte = dst.padded_dims().iter().product::<usize>() as isize;
        regions.push(Region {
            start: [0, spare_half_byte, 0, 0],
            is_zeros: true,
            ..whole
        });
    }
    let mut split = Vec::with_capacity(regions.len());
    for region in regions {
        region.split(
            &|each| !each.in_bytes(job.to.size()).pads_within_lines(),
            &mut split,
        );
    }
    Some(split)
}

/// The arrays that a dim runs backwards through. A flip can be taken on either side, provided that
/// the blocks there end where the dim does; `None` if neither side's do.
fn backwards(src: &Digits, extent: usize, padded: usize, is_flipped: bool) -> Option<[bool; 4]> {
    if !is_flipped {
        Some([false; 4])
    } else if src
        .places()
        .all(|place| place >= extent || extent.is_multiple_of(place))
    {
        Some([true, false, false, false])
    } else {
        (padded == extent).then_some([false, true, true, true])
    }
}
