//! The tile for pixels that lie at most a word apart. One shuffle gives each its own word, and each
//! channel in those words gives one vector of floats.

use std::mem::MaybeUninit;

use super::factors::{ALONG_X, Values, for_each_plane};
use crate::Isa;
use crate::families::transpose::grid::Nest;
use crate::families::transpose::sweep::{Start, Sweep};
use crate::families::transpose::tiles::{Place, TABLED};
use crate::kernel::put_all;
use crate::machine::LINE;
use crate::pieces::Cast;
use crate::rows::casts::{BF16, Casts, F16, F32, S16, Type, U8};
use crate::rows::own_loops;
use crate::simd::{Words, inlined, kernel, opaque, unrolled};

/// The most bytes that a tile loads, from its lowest on.
const REACH: usize = 3 * LINE;

/// How far ahead the source is asked for. Rows that are flipped follow each other all the same.
const AHEAD_BYTES: usize = 4 << 10;

pub fn code<V: Words>(cast: &Cast) -> Option<Sweep> {
    own_loops!(cast, sweep[]: U8 F32, U8 F16, U8 BF16, S16 F32);
    None
}

/// Takes the four bytes from each pixel's start to a word, from a window that starts with the lowest.
pub fn picks(pitch: isize, isa: Isa) -> [u8; LINE] {
    let pixels = if isa == Isa::Avx512 { 16 } else { 4 };
    std::array::from_fn(|byte| {
        let nth = byte / 4 % pixels;
        (if pitch < 0 { pixels - 1 - nth } else { nth } * pitch.unsigned_abs() + byte % 4) as u8
    })
}

unsafe fn sweep<V: Words, const FROM: Type, const TO: Type>(nest: &Nest, start: &Start) {
    // SAFETY: this shape is planned only for a CPU that picks bytes, and where y spans a line. Loads
    // that could leave the source go by way of a copy.
    unsafe {
        kernel!(V, picks, {
            let (casts, buffers) = (Casts::<FROM, TO>::FIXED, &start.origin.1);
            let ([from_bits, to_bits], per_vector) = (casts.bits, 32 / casts.bits[1]);
            let (&Start { stream, lens: [channels, y_len, _], .. }, down) = (start, 8 * LINE / to_bits);
            let (picks, pitch) = (V::load(nest.packing.picks[0].as_ptr()), nest.slides[1].by[0]);
            // From a tile's first pixel to its lowest, and from there to that of its first window.
            let lowest = pitch.min(0) * (down as isize - 1);
            let first_window = pitch.min(0) * if V::LANES == 4 { 15 } else { 3 } - lowest;
            let furthest = (buffers.src.addr() + buffers.src_bytes).saturating_sub(REACH);
            let (mut aside, ahead) = (MaybeUninit::<[u8; REACH]>::uninit(), start.ahead.map_or(0, |_| AHEAD_BYTES));
            for_each_plane(nest, start, inlined!(|plane: Place, values: Values<ALONG_X>| {
                let rows = plane.destinations::<TABLED>(4, inlined!(|x: usize| x.min(channels - 1)));
                let mut factors = [[picks; 2]; 4];
                unrolled!(4, |x| factors[x] = [values.repeat(0, x), values.repeat(1, x)]);
                let mut tile = inlined!(|y: usize, stream: bool| {
                    let mut from = opaque(plane.src.wrapping_offset(lowest + y as isize * pitch));
                    unrolled!(2, |line| if line < per_vector {
                        V::prefetch(from.wrapping_add(ahead + line * LINE));
                    });
                    if from.addr() > furthest {
                        buffers.read_inside(from, aside.write([0; REACH]));
                        from = aside.as_ptr().cast();
                    }
                    let mut words = [[V::splat(0); 2]; 4];
                    unrolled!(V::PER_LINE <= 4, |part| unrolled!(2, |i| {
                        let first = (part * per_vector + i % per_vector) * V::WORDS;
                        let window = inlined!(|lane: usize| {
                            from.wrapping_offset(first_window + (first + 4 * lane) as isize * pitch)
                        });
                        words[part][i] = V::splat(0).pick(window, picks);
                    }));
                    unrolled!(4, |x| if x == 0 || x * from_bits < 32 && x < channels {
                        let mut line = [V::splat(0); 4];
                        unrolled!(V::PER_LINE <= 4, |part| {
                            let floats = casts.extract(words[part], (x * from_bits) as u32);
                            let [a, b] = values.apply(casts, floats, inlined!(|which: usize, _| factors[x][which]));
                            line[part] = casts.pack([a, b, a, b], true)[0];
                        });
                        put_all(line, V::PER_LINE, rows[x].add(y * (to_bits / 8)), stream);
                    });
                });
                let mut all = inlined!(|stream: bool| {
                    let (mut y, last) = (0, y_len - down);
                    loop {
                        tile(y, stream);
                        if y == last {
                            break;
                        }
                        y = last.min(y + down);
                    }
                });
                if stream { all(true) } else { all(false) }
            }));
        });
    }
}
