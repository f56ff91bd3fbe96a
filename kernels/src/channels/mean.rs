//! Averages each channel.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use layoutbench_layouts::Descriptor;

use super::{FLOAT, READ_AHEAD, Segments, all_but_first};
use crate::Error;
use crate::machine::LINE;
use crate::pieces::gcd;
use crate::planner::Target;
use crate::simd::{Vector, inlined, kernel, unrolled, with_vector};
use crate::workers::share;

/// A float of any alignment.
type Float = [u8; FLOAT];

/// The floats in a line.
const PER_LINE: usize = LINE / FLOAT;

/// Channels summed in one pass, so that their sums stay in the first-level cache.
const WINDOW: usize = 2048;

/// Floats summed side by side, enough to hide the latency of an addition.
const LANES: usize = 4 * PER_LINE;

/// Additions in `f32` before a sum moves to `f64`; it bounds the rounding error.
const STRETCH: usize = 128;

#[derive(Clone, Debug)]
pub struct Mean {
    segments: Segments,
}

/// The output, to which each thread adds its part of the means.
pub type Totals<'a> = Mutex<&'a mut [Float]>;

impl Mean {
    pub fn new(layout: &Descriptor) -> Result<Self, Error> {
        Segments::of(layout).map(|segments| Self { segments })
    }

    pub fn output_bytes(&self) -> usize {
        self.segments.channels * FLOAT
    }

    pub fn start<'a>(&self, dst: &'a mut [u8]) -> Totals<'a> {
        let totals = dst.as_chunks_mut().0;
        let start: f32 = if self.segments.floats == 0 {
            f32::NAN
        } else {
            0.0
        };
        totals.fill(start.to_ne_bytes());
        Mutex::new(totals)
    }

    pub fn add_part(&self, src: &[u8], totals: &Totals, target: &Target, part: usize) {
        let Segments {
            channels,
            groups,
            width,
            floats,
            ..
        } = self.segments;
        let rows = share(floats / width, part, target.threads);
        let per_element = 1.0 / (floats / (groups * width)) as f64;
        let mut first = 0;
        while first < channels && !rows.is_empty() {
            // A window is whole groups, or a part of one.
            let len = if width > WINDOW {
                WINDOW.min(width - first % width)
            } else {
                WINDOW / width * width
            };
            let window = first..(first + len).min(groups * width);
            let mut sums = [0.0; WINDOW];
            let sums = &mut sums[..window.len()];
            // SAFETY: a target's instruction set is available.
            unsafe {
                with_vector!(
                    target.machine.isa,
                    sum_window(self.segments, src.as_chunks().0, &rows, &window, sums)
                )
            };
            let mut totals = totals.lock().unwrap_or_else(PoisonError::into_inner);
            for (total, sum) in totals[first..].iter_mut().zip(sums) {
                *total = (f32::from_ne_bytes(*total) + (*sum * per_element) as f32).to_ne_bytes();
            }
            first = window.end;
        }
    }
}

/// Adds what `rows` of the tensor hold of the channels in `window` to `sums`.
///
/// # Safety
/// Here and below, the CPU must have the instruction set of `V`.
unsafe fn sum_window<V: Vector>(
    segments: Segments,
    src: &[Float],
    rows: &Range<usize>,
    window: &Range<usize>,
    sums: &mut [f64],
) {
    let Segments {
        groups,
        width,
        rows: segment,
        ..
    } = segments;
    macro_rules! for_each_segment {
        (|$data:ident, $sums:ident| $body:expr) => {
            kernel!(V, {
                for cycle in rows.start / (segment * groups)..rows.end.div_ceil(segment * groups) {
                    let mut start = (cycle * groups + window.start / width) * segment;
                    for $sums in sums.chunks_mut(width) {
                        let (first, end) = (start.max(rows.start), (start + segment).min(rows.end));
                        if first < end {
                            let $data = &src[first * width..end * width];
                            $body;
                        }
                        start += segment;
                    }
                }
            })
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match width {
            1 => for_each_segment!(|data, sums| sums[0] += sum_plane::<V>(data)),
            4 => for_each_segment!(|data, sums| sum_narrow::<V, 4>(data, sums)),
            8 => for_each_segment!(|data, sums| sum_narrow::<V, 8>(data, sums)),
            16 => for_each_segment!(|data, sums| sum_narrow::<V, 16>(data, sums)),
            32 => for_each_segment!(|data, sums| sum_narrow::<V, 32>(data, sums)),
            64 => for_each_segment!(|data, sums| sum_narrow::<V, 64>(data, sums)),
            _ => {
                let mut partial = [[0; FLOAT]; WINDOW];
                for_each_segment!(|data, sums| sum_wide::<V>(
                    data,
                    width,
                    window.start % width,
                    &mut partial,
                    sums
                ));
            }
        }
    }
}

/// Adds a line of `values` to `sums`, and asks for the line that lies a page on from `lead`.
#[inline(always)]
unsafe fn add_line<V: Vector>(
    sums: &mut [Float; PER_LINE],
    values: &[Float; PER_LINE],
    lead: *const Float,
) {
    let (sums, values) = (sums.as_mut_ptr().cast::<u8>(), values.as_ptr().cast::<u8>());
    // SAFETY: both are a line long.
    unsafe {
        V::prefetch(lead.cast::<u8>().wrapping_add(READ_AHEAD));
        unrolled!(V::PER_LINE, |part| {
            let (sum, value) = (sums.add(part * V::BYTES), values.add(part * V::BYTES));
            V::load(sum).add(V::load(value)).store(sum);
        });
    }
}

/// Adds `ROWS` rows, `pitch` floats apart, to `sums`. A single row may be shorter than they are.
#[inline(always)]
unsafe fn add<V: Vector, const ROWS: usize>(sums: &mut [Float], values: &[Float], pitch: usize) {
    let len = sums.len().min(values.len());
    let (lines, tail) = sums[..len].as_chunks_mut::<PER_LINE>();
    let values = &values[..(ROWS - 1) * pitch + len];
    // Memory is best read in order, so whole rows are prefetched one after the other.
    let (by_row, by_line) = if len == pitch {
        (PER_LINE, ROWS * PER_LINE)
    } else {
        (pitch, PER_LINE)
    };
    let (mut from, mut lead) = (values.as_ptr(), values.as_ptr().wrapping_add(ROWS * pitch));
    for line in lines {
        let mut sum = *line;
        // SAFETY: the caller's promise; `values` reaches to the end of the last row.
        unrolled!(ROWS, |row| unsafe {
            add_line::<V>(
                &mut sum,
                &*from.add(row * pitch).cast(),
                lead.wrapping_add(row * by_row),
            );
        });
        *line = sum;
        (from, lead) = (from.wrapping_add(PER_LINE), lead.wrapping_add(by_line));
    }
    for row in 0..ROWS {
        for (sum, value) in tail
            .iter_mut()
            .zip(&values[row * pitch + len - len % PER_LINE..])
        {
            *sum = (f32::from_ne_bytes(*sum) + f32::from_ne_bytes(*value)).to_ne_bytes();
        }
    }
}

/// The floats of one channel. There may be as few as 7x7, so each step after the loop counts.
#[inline(always)]
unsafe fn sum_plane<V: Vector>(mut data: &[Float]) -> f64 {
    let (lanes, mut total) = (V::BYTES / FLOAT, 0.0);
    if data.len() < lanes {
        return data
            .iter()
            .map(|&value| f64::from(f32::from_ne_bytes(value)))
            .sum();
    }
    // SAFETY: the caller's promise. Vectors are loaded only where `data` has that many floats left,
    // and the last one ends with it.
    unsafe {
        let load = inlined!(|from: &[Float], vector: usize| {
            let from = from.as_ptr().add(vector * lanes).cast::<u8>();
            if vector.is_multiple_of(V::PER_LINE) {
                V::prefetch(from.wrapping_add(READ_AHEAD));
            }
            V::load(from)
        });
        let last = load(&data[data.len() - lanes..], 0);
        let mut sum = all_but_first::<V>(lanes - data.len() % lanes).select(last, V::splat(0));
        while data.len() >= 4 * lanes {
            let (mut sums, rounds) = ([V::splat(0); 4], (data.len() / (4 * lanes)).min(STRETCH));
            for _ in 0..rounds {
                unrolled!(4, |i| sums[i] = sums[i].add(load(data, i)));
                data = &data[4 * lanes..];
            }
            let stretch = sums[0].add(sums[1]).add(sums[2].add(sums[3]));
            if rounds == STRETCH {
                total += f64::from(stretch.total());
            } else {
                sum = sum.add(stretch);
            }
        }
        unrolled!(3, |i| if (i + 1) * lanes <= data.len() {
            sum = sum.add(load(data, i));
        });
        total + f64::from(sum.total())
    }
}

/// Rows whose width divides the lanes: the sums stay in registers.
#[inline(always)]
unsafe fn sum_narrow<V: Vector, const WIDTH: usize>(data: &[Float], sums: &mut [f64]) {
    for stretch in data.chunks(LANES * STRETCH) {
        let mut lanes = [[[0; FLOAT]; PER_LINE]; 4];
        let (lines, tail) = stretch.as_chunks::<PER_LINE>();
        let (quads, lines) = lines.as_chunks::<4>();
        // SAFETY: the caller's promise.
        unsafe {
            for quad in quads {
                unrolled!(4, |i| add_line::<V>(
                    &mut lanes[i],
                    &quad[i],
                    quad[i].as_ptr()
                ));
            }
            unrolled!(3, |i| if let Some(line) = lines.get(i) {
                add_line::<V>(&mut lanes[i], line, line.as_ptr())
            });
        }
        let mut floats = [0.0; LANES];
        for (float, lane) in floats.iter_mut().zip(lanes.as_flattened()) {
            *float = f32::from_ne_bytes(*lane);
        }
        unrolled!((LANES / WIDTH).ilog2() as usize, |level| {
            let half = LANES >> (level + 1);
            for i in 0..half {
                floats[i] += floats[half + i];
            }
        });
        for row in tail.as_chunks::<WIDTH>().0 {
            for (float, value) in floats.iter_mut().zip(row) {
                *float += f32::from_ne_bytes(*value);
            }
        }
        for (sum, float) in sums[..WIDTH].iter_mut().zip(floats) {
            *sum += f64::from(float);
        }
    }
}

/// Rows of any width, of which `sums` takes those after the first `skipped` floats. Short rows
/// are taken several at a time, to make whole lines. `partial` is zeros, before and after.
#[inline(always)]
unsafe fn sum_wide<V: Vector>(
    data: &[Float],
    width: usize,
    skipped: usize,
    partial: &mut [Float; WINDOW],
    sums: &mut [f64],
) {
    let whole_lines = LANES / gcd(width, LANES);
    let together = if width * whole_lines <= WINDOW {
        // Out of cache, four rows are read fastest if they lie on different pages.
        let most = WINDOW.min(data.len() / (4 * STRETCH));
        whole_lines * (most / (width * whole_lines)).max(1)
    } else {
        (WINDOW / width).max(1)
    };
    let partial = &mut partial[..together * sums.len()];
    let pitch = together * width;
    for stretch in data.chunks(pitch * STRETCH) {
        // Several at once, so that the sums are loaded and stored less often.
        let mut fours = stretch.chunks_exact(4 * pitch);
        // SAFETY: the caller's promise.
        unsafe {
            for rows in &mut fours {
                add::<V, 4>(partial, &rows[skipped..], pitch);
            }
            for rows in fours.remainder().chunks(pitch) {
                add::<V, 1>(partial, &rows[skipped..], pitch);
            }
        }
        for row in partial.chunks_mut(sums.len()) {
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum += f64::from(f32::from_ne_bytes(std::mem::take(value)));
            }
        }
    }
}

impl fmt::Display for Mean {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "average {}", self.segments)
    }
}
