//! Two to four channels between planes and pixels, in one pass with AVX2.
//!
//! Two and four are zipped. Three shares no factor with the elements in a lane, so in three lanes
//! of pixels each position holds every channel once, and blends alone part or join them. Either
//! way a vector takes one byte shuffle at most, where windows take one for each channel.

use std::arch::x86_64::{_mm256_blendv_epi8, _mm256_permute2x128_si256};
use std::array;
use std::cmp::Ordering;
use std::ops::Range;

use super::lines::Lines;
use super::{FAMILY, Permute, Term, find_pattern, meets_one_channel, streams, to_line};
use crate::Isa;
use crate::kernel::put;
use crate::machine::{LANE, LINE};
use crate::pieces::{Loop, Pattern, Piece};
use crate::planner::{Candidate, Recipe, Stores, Target};
use crate::simd::avx2::Avx2;
use crate::simd::{Shuffle, Vector, inlined, kernel, unrolled, zip_rows};

pub const TILE: (&str, usize) = ("planes", 0);

const CHANNELS: Range<usize> = 2..5;

pub fn candidate(piece: &Piece, target: &Target) -> Option<Candidate> {
    let (pattern, _) = Planes::find(piece, target)?;
    let stream =
        target.in_memory && pattern.keeps_alignment() && !meets_one_channel(&pattern, target);
    // The last pattern is moved back, and each row has a start-up.
    let repeats = pattern.along().count as f32 / pattern.repeat().steps as f32;
    let estimate = (1.3 * repeats.ceil() + 6.0) / repeats;
    let recipe = Recipe::new(FAMILY.name, TILE, Stores::streamed_if(stream));
    Some((recipe, estimate))
}

pub fn kernel(
    piece: &Piece,
    recipe: &Recipe,
    target: &Target,
) -> Option<(Permute, Pattern, usize)> {
    let (pattern, planes) = Planes::find(piece, target)?;
    let stream = streams(recipe, &pattern)?;
    let kernel = Permute {
        repeat: pattern.repeat(),
        lines: Vec::from_iter(
            (0..planes.channels).map(|channel| planes.offsets(channel)[1] as isize),
        ),
        terms: Vec::from_iter((0..planes.channels).map(|channel| planes.term(channel))),
        ahead: 0,
        window_bytes: LANE,
        code: planes.code(),
        stream,
        in_runs: false,
        to_line: to_line(&pattern),
    };
    Some((kernel, pattern, 1))
}

/// A pattern of a line from each plane, and as many lines of pixels.
#[derive(Clone, Copy)]
struct Planes {
    channels: usize,
    /// The bytes of an element.
    width: usize,
    /// The bytes from one plane to the next.
    pitch: usize,
    /// The source has the channels in the opposite order.
    is_flipped: bool,
    makes_pixels: bool,
}

impl Planes {
    fn find(piece: &Piece, target: &Target) -> Option<(Pattern, Self)> {
        let has_few = (piece.loops.iter()).any(|each| CHANNELS.contains(&each.count));
        if target.machine.permute_isa() != Isa::Avx2 || !has_few {
            return None;
        }
        let (mut pattern, _) = find_pattern(piece, Isa::Avx2, 1)?;
        while pattern.repeat().steps * piece.width < LINE {
            pattern.double()?;
        }
        Self::of(&pattern).map(|planes| (pattern, planes))
    }

    fn of(pattern: &Pattern) -> Option<Self> {
        let &[Loop { count: width, .. }, inner, outer] = pattern.loops() else {
            return None;
        };
        let (steps, channels) = (LINE / width, pattern.line_count());
        let (element, pixel) = (width as isize, (channels * width) as isize);
        let makes_pixels = outer == Loop::new(steps, element, pixel)
            && inner == Loop::new(channels, inner.src, element);
        let makes_planes = inner == Loop::new(steps, pixel, element)
            && outer.src.abs() == element
            && outer == Loop::new(channels, outer.src, outer.dst);
        let fits = match channels {
            3 => width < LANE,
            _ => CHANNELS.contains(&channels) && channels * width <= LANE,
        };
        (fits && width.is_power_of_two() && (makes_pixels || makes_planes)).then_some(Self {
            channels,
            width,
            pitch: if makes_pixels { inner.src } else { outer.dst }.unsigned_abs(),
            is_flipped: if makes_pixels { inner.src } else { outer.src } < 0,
            makes_pixels,
        })
    }

    fn code(self) -> Lines {
        match (self.makes_pixels, self.channels, self.width) {
            (true, 2, 1) => join::<2, 1>,
            (true, 2, 2) => join::<2, 2>,
            (true, 2, 4) => join::<2, 4>,
            (true, 2, _) => join::<2, 8>,
            (true, 3, _) => join::<3, 0>,
            (true, _, 1) => join::<4, 1>,
            (true, _, 2) => join::<4, 2>,
            (true, ..) => join::<4, 4>,
            (false, 2, _) => part::<2, 8>,
            (false, 3, _) => part::<3, 0>,
            (false, ..) => part::<4, 4>,
        }
    }

    /// Three channels are numbered as the three lanes of pixels start with them. Then lane `k` holds
    /// channel `c` where the first lane holds channel `c - k`, whatever the width.
    fn plane_of(self, channel: usize) -> usize {
        match self.channels {
            3 => channel * (LANE / self.width) % 3,
            _ => channel,
        }
    }

    /// The offsets of a channel's line in the source and in the destination.
    fn offsets(self, channel: usize) -> [usize; 2] {
        let mut offsets = [channel * LINE; 2];
        let plane = match self.is_flipped {
            true => self.channels - 1 - self.plane_of(channel),
            false => self.plane_of(channel),
        };
        offsets[usize::from(!self.makes_pixels)] = plane * self.pitch;
        offsets
    }

    /// A vector of picks, and then the mask of the channel's bytes in the first lane of pixels. The
    /// windows cover a line of the source.
    fn term(self, channel: usize) -> Term {
        let (
            Self {
                channels, width, ..
            },
            mut picks,
        ) = (self, [0; LINE]);
        let in_pixels =
            |plane: usize, at: usize| (at / width * channels + plane) * width + at % width;
        for byte in 0..LANE {
            let own = in_pixels(self.plane_of(channel), byte);
            let (to, from) = match channels {
                3 if self.makes_pixels => (own % LANE, byte),
                3 => (byte, own % LANE),
                // Sorts a lane's pixels by channel.
                _ => (
                    byte,
                    in_pixels(byte * channels / LANE, byte % (LANE / channels)),
                ),
            };
            for lane in [0, LANE] {
                picks[lane + to] = from as u8;
                if own < LANE {
                    picks[Avx2::BYTES + lane + own] = u8::MAX;
                }
            }
        }
        let windows = array::from_fn(|lane| self.offsets(channel)[0] + lane * LANE);
        Term { picks, windows }
    }
}

/// The picks and the masks of the channels.
#[inline(always)]
unsafe fn tables<const C: usize>(plan: &Permute) -> [[Avx2; C]; 2] {
    // SAFETY: the caller has AVX2, and a term holds two vectors.
    unsafe {
        let mut tables = [[Avx2::splat(0); C]; 2];
        unrolled!(2, |half| unrolled!(C, |channel| {
            let table = &plan.terms[channel].picks[half * Avx2::BYTES..];
            tables[half][channel] = Avx2::load(table.as_ptr());
        }));
        tables
    }
}

/// Of three vectors, takes vector `i` where the mask `which(i)` is set.
#[inline(always)]
unsafe fn blend(from: &[Avx2], masks: &[Avx2], which: impl Fn(usize) -> usize) -> Avx2 {
    // SAFETY: the caller has AVX2.
    unsafe {
        let two = _mm256_blendv_epi8(from[0].0, from[1].0, masks[which(1) % 3].0);
        Avx2(_mm256_blendv_epi8(two, from[2].0, masks[which(2) % 3].0))
    }
}

/// Writes each line from its two vectors, with one branch for all the stores.
#[inline(always)]
unsafe fn write<const C: usize>(vectors: [[Avx2; 2]; C], lines: [*mut u8; C], stream: bool) {
    let all = inlined!(|stream: bool| unrolled!(C, |line| unrolled!(2, |half| {
        // SAFETY: the caller vouches for the lines, and for their alignment if they are streamed.
        unsafe {
            put(
                vectors[line][half],
                lines[line].add(half * Avx2::BYTES),
                stream,
            )
        }
    })));
    if stream { all(true) } else { all(false) }
}

/// `C` planes become pixels. Unless they are three, an element has `E` bytes.
unsafe fn join<const C: usize, const E: usize>(
    plan: &Permute,
    src: *const u8,
    dst: *mut u8,
    steps: Range<usize>,
    stream: bool,
) {
    let planes: [usize; C] = array::from_fn(|channel| plan.terms[channel].windows[0]);
    // SAFETY: this code is built only for AVX2, and touches no more than its pattern's elements.
    unsafe {
        kernel!(Avx2, {
            let [picks, masks] = tables::<C>(plan);
            let pattern = inlined!(|src: *const u8, dst: *mut u8| {
                let mut vectors = [[picks[0]; 2]; C];
                unrolled!(2, |half| {
                    let load =
                        inlined!(|c: usize| Avx2::load(src.add(planes[c] + half * Avx2::BYTES)));
                    let mut lanes = picks;
                    if C == 3 {
                        let mut placed = picks;
                        unrolled!(C, |c| placed[c] = load(c).shuffle_lanes(picks[c]));
                        unrolled!(C, |k| lanes[k] = blend(&placed, &masks, |c| 3 + c - k));
                    } else {
                        lanes = zip_rows::<Avx2, E, C>(load);
                    }
                    // All lower lanes come first, then all upper ones.
                    unrolled!(C, |i| {
                        let (a, b) = (lanes[2 * i % C].0, lanes[(2 * i + 1) % C].0);
                        vectors.as_flattened_mut()[half * C + i] =
                            Avx2(match C.cmp(&(2 * i + 1)) {
                                Ordering::Greater => _mm256_permute2x128_si256::<0x20>(a, b),
                                Ordering::Equal => _mm256_permute2x128_si256::<0x30>(a, b),
                                Ordering::Less => _mm256_permute2x128_si256::<0x31>(a, b),
                            });
                    });
                });
                write(vectors, array::from_fn(|line| dst.add(line * LINE)), stream);
            });
            plan.repeat.for_each(src, dst, steps, pattern);
        });
    }
}

/// Pixels become `C` planes. Unless they are three, a lane of pixels has `W` bytes of each.
unsafe fn part<const C: usize, const W: usize>(
    plan: &Permute,
    src: *const u8,
    dst: *mut u8,
    steps: Range<usize>,
    stream: bool,
) {
    let planes: [isize; C] = array::from_fn(|channel| plan.lines[channel]);
    // SAFETY: this code is built only for AVX2, and touches no more than its pattern's elements.
    unsafe {
        kernel!(Avx2, {
            let [picks, masks] = tables::<C>(plan);
            let pattern = inlined!(|src: *const u8, dst: *mut u8| {
                let mut vectors = [[picks[0]; 2]; C];
                unrolled!(2, |half| {
                    let mut pixels = picks;
                    unrolled!(C, |k| {
                        let at =
                            inlined!(|lane: usize| src.add(((2 * half + lane) * C + k) * LANE));
                        pixels[k] = Avx2::load_lanes(at);
                    });
                    if C == 3 {
                        unrolled!(C, |c| {
                            let own = blend(&pixels, &masks, |k| 3 + c - k);
                            vectors[c][half] = own.shuffle_lanes(picks[c]);
                        });
                    } else {
                        let sorted = inlined!(|k: usize| pixels[k].shuffle_lanes(picks[0]));
                        let zipped = zip_rows::<Avx2, W, C>(sorted);
                        unrolled!(C, |c| vectors[c][half] = zipped[c]);
                    }
                });
                write(vectors, planes.map(|plane| dst.offset(plane)), stream);
            });
            plan.repeat.for_each(src, dst, steps, pattern);
        });
    }
}
