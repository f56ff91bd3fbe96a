//! Averages each channel.
//!
//! The rows are cut into bands that depend on the layout alone. Each band gives one sum for each
//! channel, and these are added in the order of the bands. So the result has the same bits whichever
//! threads do the work, and however many. Where bands are too few to go round, threads also divide
//! the channels of a band into columns, which changes no channel's order of additions.

#![allow(unsafe_code)]

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use layoutbench_layouts::Descriptor;

use super::{FLOAT, READ_AHEAD, Segments, all_but_first};
use crate::kernel::Buffers;
use crate::machine::LINE;
use crate::pieces::gcd;
use crate::planner::Target;
use crate::simd::{Vector, inlined, kernel, unrolled, with_vector};
use crate::workers::{divide, share};
use crate::{Error, Workers};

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

/// The most sums that all bands leave between them. They are kept on the caller's stack.
const BAND_SUMS: usize = 4096;

/// A band has at least this many floats in all, and of each channel, so that keeping its sums costs
/// little beside reading it.
const BAND_FLOATS: usize = 32 << 10;
const BAND_FLOATS_PER_CHANNEL: usize = 256;

#[derive(Clone, Debug)]
pub struct Mean {
    segments: Segments,
    bands: usize,
}

impl Mean {
    pub fn new(layout: &Descriptor) -> Result<Self, Error> {
        let segments = Segments::of(layout)?;
        let padded = segments.groups * segments.width;
        let fewest_floats = BAND_FLOATS.max(padded.saturating_mul(BAND_FLOATS_PER_CHANNEL));
        let most = (segments.floats / fewest_floats).min(BAND_SUMS / padded);
        // A power of two divides evenly among the usual counts of threads.
        let bands = 1 << most.max(1).ilog2();
        Ok(Self { segments, bands })
    }

    pub fn output_bytes(&self) -> usize {
        self.segments.channels * FLOAT
    }

    /// # Safety
    /// `target` must be the one planned for, the source must hold the layout, and the destination
    /// a float for each channel.
    #[inline(never)]
    pub unsafe fn run(&self, workers: &dyn Workers, buffers: Buffers, target: &Target) {
        let segments = &self.segments;
        let count = (segments.floats / (segments.groups * segments.width)) as f64;
        // SAFETY: the caller's promise; the layout has no gaps.
        let src = unsafe { slice::from_raw_parts(buffers.src, buffers.src_bytes) };
        let (src, buffers, per_element) = (src.as_chunks().0, &buffers, count.recip());
        let write_means = |first: usize, sums: &[f64]| {
            // SAFETY: these channels exist, and each is written once, by the thread with its sum.
            let means = unsafe {
                slice::from_raw_parts_mut(buffers.dst.cast::<Float>().add(first), sums.len())
            };
            for (mean, sum) in means.iter_mut().zip(sums) {
                *mean = ((sum * per_element) as f32).to_ne_bytes();
            }
        };
        if self.bands == 1 {
            return self.sum_bands(workers, src, target, |_, first, sums| {
                write_means(first, sums)
            });
        }
        let channels = segments.channels;
        let mut table = [const { MaybeUninit::uninit() }; BAND_SUMS];
        let table = &*filled(&mut table[..self.bands * channels], AtomicU64::default);
        self.sum_bands(workers, src, target, |band, first, sums| {
            for (slot, sum) in table[band * channels + first..].iter().zip(sums) {
                slot.store(sum.to_bits(), Relaxed);
            }
        });
        for first in (0..channels).step_by(LANES) {
            let totals = &mut [0.0; LANES][..LANES.min(channels - first)];
            for band in table.chunks(channels) {
                for (total, slot) in totals.iter_mut().zip(&band[first..]) {
                    *total += f64::from_bits(slot.load(Relaxed));
                }
            }
            write_means(first, totals);
        }
    }

    /// Gives `take` a band, a channel, and that band's sums from that channel on, until it has had
    /// each channel of each band once.
    fn sum_bands(
        &self,
        workers: &dyn Workers,
        src: &[Float],
        target: &Target,
        take: impl Fn(usize, usize, &[f64]) + Sync,
    ) {
        let Segments { groups, width, .. } = self.segments;
        // Columns are made of whole groups or, where there is only one, of a few lines of each row.
        let narrowest = if groups > 1 { width } else { LANES };
        let strips = (groups * width).div_ceil(narrowest);
        let columns = match target.threads {
            threads if self.bands >= 8 * threads => 1,
            threads => strips.min(threads / gcd(threads, self.bands)),
        };
        divide(workers, target.threads, self.bands * columns, |tasks| {
            for band in tasks.start / columns..tasks.end.div_ceil(columns) {
                let channel_at = |task: usize| {
                    let column = task.saturating_sub(band * columns).min(columns);
                    (column * strips / columns * narrowest).min(groups * width)
                };
                let channels = channel_at(tasks.start)..channel_at(tasks.end);
                self.sum_band(src, target, band, channels, &take);
            }
        });
    }

    fn sum_band(
        &self,
        src: &[Float],
        target: &Target,
        band: usize,
        channels: Range<usize>,
        take: &dyn Fn(usize, usize, &[f64]),
    ) {
        let (segments, width) = (self.segments, self.segments.width);
        let rows = share(segments.floats / width, band, self.bands);
        let mut first = channels.start;
        while first < channels.end.min(segments.channels) {
            // A window is whole groups, or a part of one.
            let len = if width > WINDOW {
                WINDOW.min(width - first % width)
            } else {
                WINDOW / width * width
            };
            let window = first..(first + len).min(channels.end);
            let mut sums = [MaybeUninit::uninit(); WINDOW];
            let sums = filled(&mut sums[..window.len()], || 0.0);
            // SAFETY: a target's instruction set is available.
            unsafe {
                with_vector!(
                    target.machine.isa,
                    sum_window(segments, src, &rows, &window, sums)
                )
            };
            let sums = &mut sums[..window.len().min(segments.channels - first)];
            // Large values can overflow a sum in `f32` although their mean does not.
            if !sums.iter().fold(true, |all, sum| all & sum.is_finite()) {
                for (sum, channel) in sums.iter_mut().zip(first..) {
                    if !sum.is_finite() {
                        *sum = sum_in_f64(segments, src, &rows, channel);
                    }
                }
            }
            take(band, first, sums);
            first = window.end;
        }
    }
}

/// Initializes the part of a large array that is needed, which for a small tensor saves much.
#[inline(always)]
fn filled<T>(slots: &mut [MaybeUninit<T>], value: impl Fn() -> T) -> &mut [T] {
    for slot in &mut *slots {
        slot.write(value());
    }
    // SAFETY: every slot has just been written.
    unsafe { slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) }
}

/// What `rows` of the tensor hold of one channel, a value at a time.
#[cold]
fn sum_in_f64(segments: Segments, src: &[Float], rows: &Range<usize>, channel: usize) -> f64 {
    let (width, cycle) = (segments.width, segments.rows * segments.groups);
    (rows.start / cycle..rows.end.div_ceil(cycle))
        .map(|index| index * cycle + channel / width * segments.rows)
        .flat_map(|start| start.max(rows.start)..(start + segments.rows).min(rows.end))
        .map(|row| f64::from(f32::from_ne_bytes(src[row * width + channel % width])))
        .sum()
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
                let mut partial = [MaybeUninit::uninit(); WINDOW];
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
        unrolled!(V::PER_LINE <= 4, |part| {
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
/// are taken several at a time, to make whole lines. `partial` is scratch.
#[inline(always)]
unsafe fn sum_wide<V: Vector>(
    data: &[Float],
    width: usize,
    skipped: usize,
    partial: &mut [MaybeUninit<Float>; WINDOW],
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
    let partial = filled(&mut partial[..together * sums.len()], || [0; FLOAT]);
    let pitch = together * width;
    // Whole rows follow one another in memory, and are added as one run.
    let run = if sums.len() == width {
        pitch
    } else {
        sums.len()
    };
    for stretch in data.chunks(pitch * STRETCH) {
        // Several at once, so that the sums are loaded and stored less often.
        let mut fours = stretch.chunks_exact(4 * pitch);
        // SAFETY: the caller's promise.
        unsafe {
            for rows in &mut fours {
                for (row, partial) in partial.chunks_mut(run).enumerate() {
                    add::<V, 4>(partial, &rows[row * width + skipped..], pitch);
                }
            }
            for rows in fours.remainder().chunks(pitch) {
                for (partial, row) in partial.chunks_mut(run).zip(rows.chunks(run.max(width))) {
                    add::<V, 1>(partial, &row[skipped..], pitch);
                }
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
