//! The tile for pixels that lie at most a word apart. One shuffle gives each its own word, and each
//! channel in those words gives one vector of floats.

use std::mem::MaybeUninit;

use super::axes::Axes;
use super::blocks::Strip;
use super::factors::{EITHER, Factor, PER_ROW, PLAIN, apply};
use super::grid::{Grid, Sweep};
use crate::Isa;
use crate::kernel::put_all;
use crate::machine::LINE;
use crate::rows::casts::{ANY, BF16, Casts, F16, F32, Type, U8};
use crate::rows::own_loops;
use crate::simd::{Words, inlined, kernel, opaque, unrolled, with_vector};

/// The most bytes that a tile loads, from its lowest on.
pub const REACH: usize = 5 * LINE;

super::define_code!();

/// That of a usual pair of types.
pub fn own_code(axes: &Axes) -> Option<Sweep> {
    fn own<V: Words>(&Axes { cast, .. }: &Axes) -> Option<Sweep> {
        own_loops!(cast, sweep[1, PER_ROW]: U8 F32);
        own_loops!(cast, sweep[2, PER_ROW]: U8 F16, U8 BF16);
        None
    }
    with_vector!(axes.isa, own(axes), portable: None)
        .filter(|_| axes.step() == 1 || axes.across == 1)
}

/// Takes the four bytes from each pixel's start to a word, from a window that starts with the lowest.
pub fn picks(axes: &Axes) -> [u8; LINE] {
    let (stride, pixels) = (axes.y[0].src, if axes.isa == Isa::Avx512 { 16 } else { 4 });
    let pitch = stride.unsigned_abs().min(4) * axes.cast.from.size();
    std::array::from_fn(|byte| {
        let nth = byte / 4 % pixels;
        (if stride < 0 { pixels - 1 - nth } else { nth } * pitch + byte % 4) as u8
    })
}

/// `N` vectors of floats fill one of the destination.
unsafe fn sweep<V: Words, const FROM: Type, const TO: Type, const N: usize, const MODE: u8>(
    grid: &Grid,
    strip: &Strip,
) {
    // SAFETY: the grid chose this code for a CPU that picks bytes. A strip is a tile long at least,
    // and loads that could leave the source go by way of a copy.
    unsafe {
        kernel!(V, picks, {
            let casts = Casts::<FROM, TO>::of(grid.types[0], grid.types[1]);
            let (
                &Strip {
                    buffers,
                    stream,
                    to_next,
                    ..
                },
                down,
            ) = (strip, N * LINE / 4);
            let (terms, has_arithmetic) = (
                Factor::both(grid, strip),
                MODE == PER_ROW || grid.mode != PLAIN,
            );
            let (picks, [pitch]) = (
                V::load(grid.picks.as_ptr()),
                grid.y.even_stride().unwrap_or([0]),
            );
            let step_bits = if FROM == ANY {
                grid.step.wrapping_mul(casts.bits[0])
            } else {
                casts.bits[0]
            };
            // From the lowest pixel of a tile to that of its first window.
            let (lowest, in_window) = (
                pitch.min(0) * (down as isize - 1),
                if V::LANES == 4 { 16 } else { 4 },
            );
            let first_window = pitch.min(0) * (in_window - 1) - lowest;
            let furthest = (buffers.src.addr() + buffers.src_bytes).saturating_sub(REACH);
            let mut aside = MaybeUninit::uninit();
            for x in (0..strip.lens[0]).step_by(grid.tile_lens[0]) {
                let count = grid.tile_lens[0].min(strip.lens[0] - x);
                let (mut rows, mut factors) = ([strip.dst; 4], [[[V::splat(0); N]; 2]; 4]);
                unrolled!(4, |i| if i < count {
                    rows[i] = strip.dst.wrapping_offset(*strip.dst_rows.add(x + i));
                    if has_arithmetic {
                        factors[i] = [[terms[0].first(x + i); N], [terms[1].first(x + i); N]];
                    }
                });
                let pixels = (buffers.src)
                    .wrapping_offset(strip.src + lowest)
                    .wrapping_add(x * grid.step * casts.bits[0] / 8);
                strip.for_each_y(
                    down,
                    inlined!(|y: usize| {
                        let mut from = opaque(pixels.wrapping_offset(y as isize * pitch));
                        unrolled!(N <= 4, |line| V::prefetch(
                            from.wrapping_offset(to_next + (line * LINE) as isize)
                        ));
                        if from.addr() > furthest {
                            buffers.read_inside(from, aside.write([0; REACH]));
                            from = aside.as_ptr().cast();
                        }
                        let mut words = [[V::splat(0); N]; 4];
                        unrolled!(V::PER_LINE <= 4, |part| unrolled!(N <= 4, |i| {
                            let pixel = inlined!(|lane: usize| ((part * N + i) * V::WORDS
                                + 4 * lane)
                                as isize);
                            let window = inlined!(
                                |lane| from.wrapping_offset(first_window + pixel(lane) * pitch)
                            );
                            words[part][i] = V::splat(0).pick(window, picks);
                        }));
                        let row = inlined!(|i: usize| {
                            let mut line = [V::splat(0); 4];
                            unrolled!(V::PER_LINE <= 4, |part| {
                                let floats = casts.extract(words[part], (i * step_bits) as u32);
                                line[part] = casts.pack(
                                    apply(casts, floats, factors[i % 4], has_arithmetic),
                                    true,
                                );
                            });
                            put_all(line, V::PER_LINE, rows[i % 4].add(y * 4 / N), stream);
                        });
                        if const { FROM == ANY } {
                            for i in 0..count {
                                row(i);
                            }
                        } else {
                            unrolled!(4, |i| if i == 0 || i < count {
                                row(i);
                            });
                        }
                    }),
                );
            }
        });
    }
}
