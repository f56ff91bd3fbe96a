//! The tile that zips words of the source. A vector then has one word of each of its rows, and each
//! element in that word gives one vector of floats, which belong side by side in the destination.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::factors::{ALONG_X, ALONG_Y, PLAIN, Values, for_each_row_of_tiles};
use super::{for_each_column, in_place, list_rows};
use crate::families::transpose::grid::Nest;
use crate::families::transpose::sweep::{Start, Sweep};
use crate::families::transpose::tiles::{Place, TABLED};
use crate::kernel::{prepare_store, put_all};
use crate::machine::LINE;
use crate::pieces::{Cast, byte_offset};
use crate::rows::casts::{BF16, Casts, F16, F32, S4, S8, Type, U4, U8};
use crate::rows::own_loops;
use crate::simd::{Words, inlined, kernel, unrolled, zip_words};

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
    let down = 8 * LINE / Casts::<FROM, TO>::FIXED.bits[1];
    let tiles = inlined!(|plane, values, y: usize| {
        // SAFETY: this shape is planned only where x spans a lane and y a line.
        unsafe {
            row_of_tiles::<V, FROM, TO, MODE>(
                (nest, start),
                plane,
                values,
                y.min(start.lens[1] - down),
            )
        }
    });
    // SAFETY: the grid chose this code for the CPU.
    unsafe { kernel!(V, for_each_row_of_tiles(nest, start, down, tiles)) }
}

/// The words or the values of one destination row, in as many vectors as they take.
type Row<V> = [V; 8];

#[inline(always)]
unsafe fn row_of_tiles<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    (nest, start): (&Nest, &Start),
    plane: Place,
    values: Values<MODE>,
    y: usize,
) {
    let ([from_bits, to_bits], stream) = (Casts::<FROM, TO>::FIXED.bits, start.stream);
    let (per_word, down) = (32 / from_bits, 8 * LINE / to_bits);
    let (tiles, mut sources) = (
        plane.moved(nest.slides[1].by, y),
        [std::ptr::null(); LINE / 2],
    );
    // SAFETY: the caller's promise, and no tile ends past the plane.
    unsafe {
        list_rows(&tiles, 0, &mut sources[..down]);
        let tile = inlined!(|x: usize, place: Place, rows: Range<usize>| {
            let (sources, values) = (in_place(&sources), values.at(start, [x, y]));
            let source =
                inlined!(|y: usize| sources[y].wrapping_offset(byte_offset(x as isize, from_bits)));
            let (mut words, mut along_y) = ([[MaybeUninit::uninit(); 8]; 4], [[V::splat(0); 8]; 2]);
            unrolled!(
                8 * LINE / Casts::<FROM, TO>::FIXED.bits[1] / V::WORDS,
                |vector| {
                    let zipped = zip_words(inlined!(|y| source(vector * V::WORDS + y)));
                    unrolled!(4, |word| words[word][vector].write(zipped[word]));
                    unrolled!(2, |which| if MODE == ALONG_Y {
                        along_y[which][vector] = values.load(which, vector * V::WORDS);
                    });
                }
            );
            let write = inlined!(|word: usize, nth: usize, to: *mut u8, stream: bool| {
                let line = line::<V, FROM, TO, MODE>(
                    &words[word % 4],
                    [word * per_word + nth, nth],
                    values,
                    &along_y,
                );
                if !stream {
                    prepare_store(to, LINE);
                }
                put_all(line, V::PER_LINE, to, stream);
            });
            let all = inlined!(|stream: bool| for word in 0..4 {
                let to =
                    place.destinations::<TABLED>(per_word, inlined!(|nth| word * per_word + nth));
                unrolled!(32 / Casts::<FROM, TO>::FIXED.bits[0], |nth| write(
                    word, nth, to[nth], stream
                ));
            });
            match (rows.len() == 4 * per_word, stream) {
                (true, true) => all(true),
                (true, false) => all(false),
                _ => {
                    for row in rows {
                        write(
                            row / per_word,
                            row % per_word,
                            place.destination(row),
                            stream,
                        );
                    }
                }
            }
        });
        for_each_column::<V>((nest, start), tiles, 4 * per_word, tile);
    }
}

/// The line of a tile's row, from the words whose `nth` elements it has.
#[inline(always)]
unsafe fn line<V: Words, const FROM: Type, const TO: Type, const MODE: u8>(
    words: &Row<MaybeUninit<V>>,
    [row, nth]: [usize; 2],
    values: Values<MODE>,
    along_y: &[Row<V>; 2],
) -> [V; 4] {
    let casts = Casts::<FROM, TO>::FIXED;
    let (bit, per_vector) = ((nth * casts.bits[0]) as u32, 32 / casts.bits[1]);
    // SAFETY: the caller has the instruction set, and the words and values of this row.
    unsafe {
        let mut line = [V::splat(0); 4];
        unrolled!(V::PER_LINE <= 4, |part| {
            let vector = |i: usize| part * per_vector + i % per_vector;
            let floats = casts.extract(
                [
                    words[vector(0)].assume_init(),
                    words[vector(1)].assume_init(),
                ],
                bit,
            );
            let factor = inlined!(|which: usize, i| match MODE {
                ALONG_X => values.repeat(which, row),
                _ => along_y[which][vector(i)],
            });
            let [a, b] = values.apply(casts, floats, factor);
            line[part] = casts.pack([a, b, a, b], true)[0];
        });
        line
    }
}
