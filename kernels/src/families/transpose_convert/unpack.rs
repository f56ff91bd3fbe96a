//! The tile that zips words of the source. A vector then has one word of each of its rows, and each
//! element in that word gives one vector of floats, which belong side by side in the destination.

use std::mem::MaybeUninit;

use super::axes::Axes;
use super::blocks::{Source, Strip};
use super::factors::{EITHER, Factor, PER_ROW, PER_TILE, PLAIN, apply};
use super::grid::{Grid, Sweep};
use crate::kernel::{prepare_store, put_all, put_part};
use crate::machine::{LANE, LINE};
use crate::rows::casts::{ANY, BF16, Casts, F16, F32, S4, S8, Type, U4, U8};
use crate::rows::own_loops;
use crate::simd::{Words, inlined, kernel, unrolled, with_vector, zip_words};

super::define_code!();

/// That of a usual pair of types, which takes every element of a word.
pub fn own_code(axes: &Axes) -> Option<Sweep> {
    fn own<V: Words>(axes: &Axes) -> Option<Sweep> {
        let (cast, mode) = (axes.cast, axes.mode());
        if mode == PLAIN {
            own_loops!(cast, sweep[1, PLAIN]: BF16 F32, F16 F32);
        }
        if mode <= PER_TILE {
            own_loops!(cast, sweep[1, PER_TILE]: U8 F32, S8 F32, U4 F32, S4 F32);
            own_loops!(cast, sweep[2, PER_TILE]: S8 F16, S8 BF16, U4 F16, U4 BF16, S4 F16, S4 BF16);
        }
        if mode <= PER_ROW && axes.has_one_value_per_row() {
            own_loops!(cast, sweep[1, PER_ROW]: U8 F32, S8 F32);
        }
        None
    }
    with_vector!(axes.isa, own(axes), portable: None)
        .filter(|_| axes.step() == 1 && axes.across > 1)
}

/// `N` vectors of floats fill one of the destination.
unsafe fn sweep<V: Words, const FROM: Type, const TO: Type, const N: usize, const MODE: u8>(
    grid: &Grid,
    strip: &Strip,
) {
    // SAFETY: the grid chose this code for the CPU. The strip's tables have all rows of its tiles,
    // and each of those rows takes `row_bytes`.
    unsafe {
        kernel!(V, {
            let casts = Casts::<FROM, TO>::of(grid.types[0], grid.types[1]);
            let ([from_bits, to_bits], down, mut aside) =
                (casts.bits, N * LINE / 4, MaybeUninit::uninit());
            let (step, across) = if FROM == ANY {
                (grid.step, grid.tile_lens[0])
            } else {
                (1, 128 / from_bits)
            };
            let &Strip {
                keep,
                stream,
                dst_rows,
                lens: [x_len, _],
                ..
            } = strip;
            let (row_bytes, is_padded) = (grid.row_bytes, !grid.keep.is_empty());
            let is_whole = row_bytes == LINE && !is_padded;
            let has_arithmetic = MODE != PLAIN && (MODE != EITHER || grid.mode != PLAIN);
            let (terms, per_row) = (
                Factor::both(grid, strip),
                MODE == EITHER && grid.mode > PER_TILE,
            );
            let load = inlined!(|x: usize, y: usize| {
                let mut factors = [[[V::splat(0); N]; 2]; 4];
                unrolled!(V::PER_LINE <= 4, |part| unrolled!(2, |which| {
                    factors[part][which] =
                        terms[which].vectors(inlined!(|i| (x, y + (part * N + i) * V::WORDS)));
                }));
                factors
            });
            // The line of the row `x`, whose elements start at this bit of a word.
            let line = inlined!(|words: *const [V; 4],
                                 mut factors: [[[V; N]; 2]; 4],
                                 [x, word, bit]: [usize; 3]| {
                let mut line = [V::splat(0); 4];
                if const { MODE == PER_ROW } {
                    factors = [[[terms[0].first(x); N], [terms[1].first(x); N]]; 4];
                }
                unrolled!(V::PER_LINE <= 4, |part| {
                    let mut zipped = [V::splat(0); N];
                    unrolled!(N <= 4, |i| zipped[i] = (*words.add(part * N + i))[word % 4]);
                    let floats = casts.extract(zipped, bit as u32);
                    line[part] =
                        casts.pack(apply(casts, floats, factors[part], has_arithmetic), true);
                });
                line
            });
            let zip = inlined!(
                |source: Source, words: *mut [V; 4]| for vector in 0..N * V::PER_LINE {
                    words.add(vector).write(zip_words(inlined!(
                        |row| source.row(vector * V::WORDS + row)
                    )));
                }
            );
            let (mut factors, per_word) = ([[[V::splat(0); N]; 2]; 4], Casts::<FROM, TO>::PER_WORD);
            // The indices of x that are taken between two looks at the scales or at the prefetcher.
            let stretch = match strip.ahead {
                _ if grid.changes_along[0] && MODE != PER_ROW => across,
                Some(_) => 4 * across,
                None => x_len,
            };
            strip.for_each_y(down, inlined!(|y: usize| {
                let (rows, dst) = (strip.rows(grid, y, down), strip.dst.wrapping_add(y * to_bits / 8));
                let mut x = 0;
                while x < x_len {
                    if let Some(ahead) = strip.ahead && (x * from_bits).is_multiple_of(8 * LINE) {
                        ahead.fetch::<V>(ahead.per_tile);
                    }
                    let is_due = grid.changes_along[0] || x == 0 && (y == 0 || grid.changes_along[1]);
                    if MODE != PER_ROW && has_arithmetic && is_due {
                        factors = load(x, y);
                    }
                    let (mut source, first) = (rows.source(grid, strip, x * step, from_bits, &mut aside), x);
                    let is_inside = const { Casts::<FROM, TO>::PER_WORD > 1 } && rows.holds((x_len.min(x + stretch) - 1) / across * across, from_bits);
                    let end = x_len.min(x + if is_inside { stretch } else { across });
                    // Whole words into whole lines need few branches, and the places of their elements are known.
                    let mut whole_words = inlined!(|stream: bool| {
                        while end - x >= across || x < end && (end - x).is_multiple_of(per_word) {
                        let (mut words, left) = (MaybeUninit::<[[V; 4]; 16]>::uninit(), end - x);
                        zip(source, words.as_mut_ptr().cast());
                        unrolled!(4, |word| if word == 0 || word * per_word < left {
                            let (mut to, x) = ([dst; 4], x + word * per_word);
                            unrolled!(Casts::<FROM, TO>::PER_WORD, |i| to[i] = dst.wrapping_offset(*dst_rows.add(x + i)); 0 1 2 3);
                            unrolled!(Casts::<FROM, TO>::PER_WORD, |i| {
                                if !stream {
                                    prepare_store(to[i], LINE);
                                }
                                let line = line(words.as_ptr().cast(), factors, [x + i, word, i * from_bits]);
                                put_all(line, V::PER_LINE, to[i], stream);
                            }; 0 1 2 3);
                        }; 0 1 2 3);
                        (x, source) = (x + left.min(across), source.moved(LANE));
                    }});
                    if const { Casts::<FROM, TO>::PER_WORD > 1 } && is_whole {
                        if stream { whole_words(true) } else { whole_words(false) }
                    }
                    if x > first {
                        continue;
                    }
                    let (mut words, mut bit) = (MaybeUninit::<[[V; 4]; 16]>::uninit(), 0_usize);
                    zip(source, words.as_mut_ptr().cast());
                    while x < x_len.min(first + across) {
                        let factors = if per_row { load(x, y) } else { factors };
                        let mut line = line(words.as_ptr().cast(), factors, [x, bit / 32, bit % 32]);
                        let to = dst.wrapping_offset(*dst_rows.add(x));
                        (x, bit) = (x + 1, bit.wrapping_add(step.wrapping_mul(from_bits)));
                        if !stream {
                            prepare_store(to, row_bytes);
                        }
                        if is_whole {
                            put_all(line, V::PER_LINE, to, stream);
                            continue;
                        }
                        unrolled!(V::PER_LINE <= 4, |part| if is_padded {
                            line[part] = line[part].and(V::load(keep.add(y * to_bits / 8 + part * V::BYTES)));
                        });
                        put_part(line, if to_bits == 4 { V::BYTES / 2 } else { V::BYTES }, to, 0..row_bytes);
                    }
                }
            }));
        });
    }
}
