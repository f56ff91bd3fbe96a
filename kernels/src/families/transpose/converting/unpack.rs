//! The tile that zips words of the source. A vector then has one word of each of its rows, and each
//! element in that word gives one vector of floats, which belong side by side in the destination.

use std::ops::Range;

use super::factors::{ALONG_X, ALONG_Y, PLAIN, Values, for_each_plane};
use super::{for_each_column, list_rows};
use crate::families::transpose::grid::Nest;
use crate::families::transpose::sweep::{Start, Sweep};
use crate::families::transpose::tiles::{Place, TABLED};
use crate::kernel::{prepare_store, put_all};
use crate::machine::LINE;
use crate::pieces::{Cast, byte_offset};
use crate::rows::casts::{BF16, Casts, F16, F32, S4, S8, Type, U4, U8};
use crate::rows::own_loops;
use crate::simd::{Words, inlined, kernel, opaque, unrolled, zip_words};

pub fn code<V: Words>(cast: &Cast, mode: u8) -> Option<Sweep> {
    match mode {
        PLAIN => own_loops!(cast, sweep[PLAIN]: BF16 F32, F16 F32),
        ALONG_X => own_loops!(cast, sweep[ALONG_X]: U8 F32, S8 F32, S8 F16, S8 BF16),
        _ => own_loops!(cast, sweep[ALONG_Y]:
            U8 F32, S8 F32, U4 F32, S4 F32, S8 F16, S8 BF16, U4 F16, U4 BF16, S4 F16, S4 BF16
        ),
    }
    None
}

unsafe fn sweep<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    nest: &Nest,
    start: &Start,
) {
    // SAFETY: this shape is planned only where x spans a lane and y a line, and no tile ends past
    // the plane.
    unsafe {
        kernel!(V, {
            let casts = Casts::<FROM, TO>::FIXED;
            let ([from_bits, to_bits], per_vector) = (casts.bits, 32 / casts.bits[1]);
            let (per_word, down) = (32 / from_bits, 8 * LINE / to_bits);
            let (y_len, stream, mut sources) =
                (start.lens[1], start.stream, [std::ptr::null(); 32]);
            for_each_plane(
                nest,
                start,
                inlined!(|plane: Place, values: Values<MODE>| {
                    for y in (0..y_len).step_by(down) {
                        let y = y.min(y_len - down);
                        let tiles = plane.moved(nest.slides[1].by, y);
                        list_rows(&tiles, 0, &mut sources[..down]);
                        let tile = inlined!(|x: usize, place: Place, rows: Range<usize>| {
                            // Opaque, or the compiler would copy the table to another part of the stack.
                            let sources =
                                &*opaque(sources.as_ptr().cast()).cast::<[*const u8; 32]>();
                            let (values, mut words) =
                                (values.at(start, [x, y]), [[V::splat(0); 8]; 4]);
                            unrolled!(8, |vector| if vector < down / V::WORDS {
                                [
                                    words[0][vector],
                                    words[1][vector],
                                    words[2][vector],
                                    words[3][vector],
                                ] = zip_words(inlined!(|y: usize| {
                                    sources[vector * V::WORDS + y]
                                        .wrapping_offset(byte_offset(x as isize, from_bits))
                                }));
                            });
                            let mut factors = [[V::splat(0); 8]; 2];
                            unrolled!(8, |vector| if MODE == ALONG_Y && vector < down / V::WORDS {
                                factors[0][vector] = values.load(0, vector * V::WORDS);
                                factors[1][vector] = values.load(1, vector * V::WORDS);
                            });
                            let write =
                                inlined!(|words: [V; 8],
                                          [row, nth]: [usize; 2],
                                          to: *mut u8,
                                          stream: bool| {
                                    let mut line = [V::splat(0); 4];
                                    unrolled!(V::PER_LINE <= 4, |part| {
                                        let vector =
                                            inlined!(|i: usize| part * per_vector + i % per_vector);
                                        let zipped = [words[vector(0)], words[vector(1)]];
                                        let floats =
                                            casts.extract(zipped, (nth * from_bits) as u32);
                                        let factor = inlined!(|which: usize, i| match MODE {
                                            ALONG_X => values.repeat(which, row),
                                            _ => factors[which][vector(i)],
                                        });
                                        let [a, b] = values.apply(casts, floats, factor);
                                        line[part] = casts.pack([a, b, a, b], true)[0];
                                    });
                                    if !stream {
                                        prepare_store(to, LINE);
                                    }
                                    put_all(line, V::PER_LINE, to, stream);
                                });
                            let all = inlined!(|stream: bool| unrolled!(4, |word| {
                                let to = place.destinations::<TABLED>(
                                    per_word,
                                    inlined!(|nth| word * per_word + nth),
                                );
                                unrolled!(8, |nth| if nth < per_word {
                                    write(
                                        words[word],
                                        [word * per_word + nth, nth],
                                        to[nth],
                                        stream,
                                    );
                                });
                            }));
                            match (rows.len() == 4 * per_word, stream) {
                                (true, true) => all(true),
                                (true, false) => all(false),
                                _ => {
                                    unrolled!(4, |word| for row in rows.start.max(word * per_word)
                                        ..rows.end.min((word + 1) * per_word)
                                    {
                                        write(
                                            words[word],
                                            [row, row % per_word],
                                            place.destination(row),
                                            stream,
                                        );
                                    })
                                }
                            }
                        });
                        for_each_column::<V>((nest, start), tiles, 4 * per_word, tile);
                    }
                }),
            );
        });
    }
}
