//! Two to four rows whose elements alternate in the destination: planes into pixels, and weights
//! whose neighbours share a word. Narrowing packs several vectors into one anyway, so this costs no
//! more than a plain row.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::casts::{ANY, BF16, Casts, F32, S8, Type, U8};
use super::terms::{Cursor, EITHER, PLAIN, SPREAD, UNIFORM};
use super::writer::RowWriter;
use super::{Access, Code, RowKernel, Rows};
use crate::kernel::put;
use crate::machine::{LANE, LINE};
use crate::pieces::{Cast, Offsets, SRC, stepped};
use crate::simd::{Words, inlined, kernel, opaque, unrolled};

pub fn code<V: Words>(cast: &Cast, count: usize, mode: u8) -> Code {
    match (cast.from as Type, cast.to as Type, count, mode) {
        (F32, BF16, 2, PLAIN) => interleave::<V, F32, BF16, 2, PLAIN>,
        (F32, U8, 3, PLAIN | UNIFORM) => interleave::<V, F32, U8, 3, UNIFORM>,
        (F32, S8, 4, PLAIN | UNIFORM) => interleave::<V, F32, S8, 4, UNIFORM>,
        (F32, S8, 4, SPREAD) => interleave::<V, F32, S8, 4, SPREAD>,
        (_, _, 2, _) => interleave::<V, ANY, ANY, 2, EITHER>,
        (_, _, 3, _) => interleave::<V, ANY, ANY, 3, EITHER>,
        _ => interleave::<V, ANY, ANY, 4, EITHER>,
    }
}

/// The first three bytes of each word of a lane.
static TRIPLES: [[u8; LANE]; 4] = [[0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0]; 4];

unsafe fn interleave<
    V: Words,
    const FROM: Type,
    const TO: Type,
    const ROWS: usize,
    const MODE: u8,
>(
    kernel: &RowKernel,
    rows: &Rows,
) {
    let Access::Interleaved(bundle) = kernel.access else {
        return;
    };
    // SAFETY: the module's conditions. A vector that is not full is stored whole only where later
    // pixels of the row then overwrite its spare bytes.
    unsafe {
        kernel!(V, {
            let (&Rows { len, ahead, .. }, casts) =
                (rows, Casts::<FROM, TO>::of(kernel.from, kernel.to));
            let cursor = Cursor::<MODE>::new(kernel, rows.first);
            let (size, pixel) = (casts.bits[0] / 8, 4 / ROWS * ROWS);
            // Rows of padding load the first row, and these bits drop it.
            let real = V::splat(u32::MAX >> (32 - bundle.valid * casts.bits[1]));
            let mut by_row = [[0; 4]; ROWS];
            unrolled!(ROWS <= 4, |row| if row > 0 && row < bundle.valid {
                by_row[row] = stepped([0; 4], bundle.by(), row);
            });
            // Rows of whole vectors share lines with those beside them, and so are joined.
            let is_whole = ROWS != 3
                && rows.stream
                && len.is_multiple_of(V::WORDS)
                && rows.is_cut == [false; 2];
            let mut writer = RowWriter::new();
            let mut each_row =
                inlined!(|is_simple: bool| rows.for_each(inlined!(|at: Offsets| {
                    let ((src, dst), mut terms) =
                        (rows.bytes_at(at, casts.bits), [cursor.row::<V>(at); ROWS]);
                    unrolled!(ROWS <= 4, |row| terms[row] =
                        cursor.row(stepped(at, by_row[row], 1)));
                    let pixels = inlined!(|from: [*const u8; ROWS], index: usize| {
                        let (loaded, mut floats) = (casts.load::<V, ROWS>(from), [V::splat(0); 4]);
                        unrolled!(ROWS <= 4, |row| [floats[row]] =
                            terms[row].apply(casts, [loaded[row]], index));
                        if ROWS == 2 {
                            [floats[2], floats[3]] = [floats[0], floats[1]];
                        }
                        let words = casts.pack(floats, false)[0].and(real);
                        match ROWS {
                            3 => (words.shuffle_lanes(V::load(TRIPLES.as_ptr().cast())))
                                .without_fourth_words(),
                            _ => words,
                        }
                    });
                    let from = inlined!(|index: usize| {
                        let mut from = [opaque(src.add(index * size)); ROWS];
                        unrolled!(ROWS <= 4, |row| from[row] =
                            from[row].offset(by_row[row][SRC] * size as isize));
                        from
                    });
                    if is_simple {
                        for index in (0..len).step_by(V::WORDS) {
                            let index = index.min(len - V::WORDS);
                            pixels(from(index), index).store(dst.add(index * pixel));
                        }
                        return;
                    }
                    let prefetch = inlined!(|index: usize| if ahead != 0 {
                        unrolled!(ROWS <= 4, |row| V::prefetch(
                            from(index)[row].wrapping_offset(ahead)
                        ));
                    });
                    if is_whole
                        && dst.addr().is_multiple_of(LANE)
                        && !dst.addr().is_multiple_of(LINE)
                    {
                        writer.start(dst, len * pixel, true);
                        for index in (0..len).step_by(V::WORDS) {
                            prefetch(index);
                            writer.put([pixels(from(index), index); 4], 1, dst.add(index * pixel));
                        }
                        return;
                    }
                    let stream = ROWS != 3 && rows.stream && dst.addr().is_multiple_of(4);
                    let head = usize::from(stream) * (dst.addr().wrapping_neg() % LINE / 4);
                    let Range {
                        start: mut index,
                        end: len,
                    } = rows.span(head);
                    loop {
                        while index >= head && index * pixel + LINE <= len * pixel {
                            prefetch(index);
                            unrolled!(V::PER_LINE <= 4, |_part| {
                                put(pixels(from(index), index), dst.add(index * pixel), stream);
                                index += V::WORDS;
                            });
                        }
                        if index == len {
                            break;
                        }
                        let end = if index < head { head.min(len) } else { len };
                        let (mut from, count) = (from(index), V::WORDS.min(end - index));
                        let mut aside = [MaybeUninit::<[u8; LINE]>::uninit(); ROWS];
                        unrolled!(ROWS <= 4, |row| from[row] =
                            rows.inside(from[row], &mut aside[row]));
                        pixels(from, index).store_first(dst.add(index * pixel), count * pixel);
                        index += count;
                    }
                })));
            if const { FROM != ANY && ROWS != 3 } && !rows.stream && ahead == 0 && len >= V::WORDS {
                kernel!(V, each_row(true));
            } else {
                each_row(false);
                writer.finish();
            }
        });
    }
}
