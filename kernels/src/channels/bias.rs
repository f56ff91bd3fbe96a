//! Scales and shifts each channel.
//!
//! The buffer is walked in aligned vectors, so that they can be streamed however short the
//! segments are. A vector that spans segments is put together from each one's result.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::Range;

use layoutbench_layouts::Descriptor;

use super::{FLOAT, READ_AHEAD, Segments, all_but_first};
use crate::Error;
use crate::kernel::{Buffers, put};
use crate::machine::{LINE, Machine};
use crate::planner::Target;
use crate::simd::{Vector, kernel, with_vector};
use crate::workers::share;

/// Floats in the widest vector.
const SLACK: usize = LINE / FLOAT;

/// From this width on, the tables of terms distract the hardware's prefetcher from the source.
/// Intel's needs help at any width: `bias f32 64x256x56x56 acdb`.
const PREFETCH_FROM: usize = 512;

#[derive(Clone, Debug)]
pub struct Bias {
    segments: Segments,
    /// The bits of each scale, each shift, and a mask that clears padding. Unless the width is 1,
    /// a group's terms are repeated past its width, so that a vector can start at any of them.
    terms: [Vec<u32>; 3],
    /// From one group's terms to the next.
    pitch: usize,
    prefetches: bool,
}

impl Bias {
    pub fn new(
        layout: &Descriptor,
        scale: &[f32],
        shift: &[f32],
        machine: &Machine,
    ) -> Result<Self, Error> {
        let segments = Segments::of(layout)?;
        let Segments {
            channels,
            groups,
            width,
            ..
        } = segments;
        if scale.len() != channels || shift.len() != channels {
            return Err(Error::TermCount(channels));
        }
        let pitch = if width == 1 { 1 } else { width + 2 * SLACK };
        let table = |term: &dyn Fn(usize) -> u32| {
            let mut table = Vec::with_capacity(SLACK + groups * pitch);
            table.resize(SLACK, 0);
            for group in 0..groups {
                let repeated = (group * width..(group + 1) * width).cycle().take(pitch);
                table.extend(repeated.map(|c| if c < channels { term(c) } else { 0 }));
            }
            table
        };
        let terms = [
            table(&|c| scale[c].to_bits()),
            table(&|c| shift[c].to_bits()),
            table(&|_| u32::MAX),
        ];
        Ok(Self {
            segments,
            terms,
            pitch,
            prefetches: width >= PREFETCH_FROM || machine.is_intel,
        })
    }

    /// Runs one thread's share.
    ///
    /// # Safety
    /// The buffers must hold the layout, and no other thread may run the same part.
    pub unsafe fn run(&self, buffers: Buffers, target: &Target, part: usize) {
        let floats = self.segments.floats;
        let head = (buffers.dst.addr().wrapping_neg() % LINE / FLOAT).min(floats);
        let lines = share((floats - head) / SLACK, part, target.threads);
        let body = head + lines.start * SLACK..head + lines.end * SLACK;
        let stream = target.in_memory && buffers.dst.addr().is_multiple_of(FLOAT);
        // SAFETY: the three ranges lie in the buffers and are this part's alone. The body starts
        // on a line if the floats are aligned.
        unsafe {
            if part == 0 {
                self.run_floats(buffers, 0..head);
            }
            if part + 1 == target.threads {
                self.run_floats(buffers, body.end..floats);
            }
            with_vector!(target.machine.isa, run_vectors(self, buffers, body, stream));
        }
    }

    unsafe fn run_floats(&self, buffers: Buffers, floats: Range<usize>) {
        let Segments {
            groups,
            width,
            rows,
            ..
        } = self.segments;
        for at in floats {
            let term = SLACK + at / (rows * width) % groups * self.pitch + at % width;
            let [scale, shift, keep] = self.terms.each_ref().map(|table| table[term]);
            // SAFETY: the caller gives floats of the tensor.
            unsafe {
                let value = buffers.src.cast::<f32>().add(at).read_unaligned();
                let value = value * f32::from_bits(scale) + f32::from_bits(shift);
                buffers
                    .dst
                    .cast::<u32>()
                    .add(at)
                    .write_unaligned(value.to_bits() & keep);
            }
        }
    }
}

unsafe fn run_vectors<V: Vector>(
    bias: &Bias,
    buffers: Buffers,
    floats: Range<usize>,
    stream: bool,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match bias.segments.width {
            1 => kernel!(V, sweep::<V, true>(bias, buffers, floats, stream)),
            _ => kernel!(V, sweep::<V, false>(bias, buffers, floats, stream)),
        }
    }
}

/// `floats` must be whole vectors of the tensor, aligned if they are to be streamed.
#[inline(always)]
unsafe fn sweep<V: Vector, const ONE_CHANNEL: bool>(
    bias: &Bias,
    buffers: Buffers,
    floats: Range<usize>,
    stream: bool,
) {
    let Segments {
        groups,
        width,
        rows,
        ..
    } = bias.segments;
    let (lanes, segment) = (V::BYTES / FLOAT, rows * width);
    let [scale, shift, keep] = bias.terms.each_ref().map(|table| table.as_ptr());
    let prefetches = stream && bias.prefetches;
    let mut at = floats.start;
    let mut segment_end = (at / segment + 1) * segment;
    let mut group = at / segment % groups;
    // Which of the group's terms the float at `at` takes; below `width + lanes`.
    let mut phase = at % width;
    let steps = [(V::PER_LINE, SLACK % width), (1, lanes % width)];
    // SAFETY: vectors lie within `floats`. The tables have `SLACK` before the first group, and
    // twice that after each group's width.
    unsafe {
        macro_rules! apply {
            ($value:expr, $term:expr) => {
                if ONE_CHANNEL {
                    let term = SLACK + group;
                    $value
                        .mul(V::splat(*scale.add(term)))
                        .add(V::splat(*shift.add(term)))
                } else {
                    let term = $term;
                    let value = $value
                        .mul(V::load(scale.add(term).cast()))
                        .add(V::load(shift.add(term).cast()));
                    V::load(keep.add(term).cast()).select(value, V::splat(0))
                }
            };
        }
        while at < floats.end {
            let terms = SLACK + group * bias.pitch;
            // A line at a time while one fits, for each step of the phase waits for the last.
            for (vectors, step) in steps {
                while at + vectors * lanes <= segment_end.min(floats.end) {
                    if prefetches {
                        V::prefetch(buffers.src.wrapping_add(at * FLOAT + READ_AHEAD));
                    }
                    for i in 0..vectors {
                        let value = V::load(buffers.src.add(at * FLOAT));
                        let result = apply!(value, terms + phase + i * lanes);
                        put(result, buffers.dst.add(at * FLOAT), stream);
                        at += lanes;
                    }
                    phase += step;
                    phase -= if phase >= width { width } else { 0 };
                }
            }
            if at == floats.end {
                break;
            }
            let value = V::load(buffers.src.add(at * FLOAT));
            let mut result = apply!(value, terms + phase);
            while segment_end < at + lanes {
                let before = segment_end - at;
                group = if group + 1 == groups { 0 } else { group + 1 };
                let theirs = all_but_first::<V>(before);
                result = theirs.select(apply!(value, SLACK + group * bias.pitch - before), result);
                segment_end += segment;
                phase = lanes - before;
            }
            put(result, buffers.dst.add(at * FLOAT), stream);
            at += lanes;
        }
        if stream {
            V::fence();
        }
    }
}

impl fmt::Display for Bias {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scale and shift {}", self.segments)
    }
}
