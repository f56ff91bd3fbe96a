//! Two to four rows whose elements alternate in the destination: planes into pixels, and weights
//! whose neighbours share a word. Narrowing packs several vectors into one anyway, so this costs no
//! more than a plain row.

use super::casts::{ANY, BF16, Casts, F32, S8, Type, U8};
use super::terms::{Cursor, EITHER, PLAIN, UNIFORM, VARYING};
use super::{Access, Code, RowKernel, Rows};
use crate::kernel::put;
use crate::machine::{LANE, LINE};
use crate::pieces::{Cast, Offsets, stepped};
use crate::simd::{Words, inlined, kernel, opaque, unrolled};

pub fn code<V: Words>(cast: &Cast, count: usize, mode: u8) -> Code {
    match (cast.from as Type, cast.to as Type, count, mode) {
        (F32, BF16, 2, PLAIN) => interleave::<V, F32, BF16, 2, PLAIN>,
        (F32, U8, 3, PLAIN | UNIFORM) => interleave::<V, F32, U8, 3, UNIFORM>,
        (F32, S8, 4, PLAIN | UNIFORM) => interleave::<V, F32, S8, 4, UNIFORM>,
        (F32, S8, 4, _) => interleave::<V, F32, S8, 4, VARYING>,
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
            rows.for_each(inlined!(|at: Offsets| {
                let (src, dst) = rows.bytes_at(at, casts.bits);
                let (mut sources, mut terms) = ([src; ROWS], [cursor.row::<V>(at); ROWS]);
                unrolled!(ROWS <= 4, |row| if row > 0 && row < bundle.valid {
                    let at = stepped(at, bundle.by(), row);
                    (sources[row], terms[row]) = (rows.bytes_at(at, casts.bits).0, cursor.row(at));
                });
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
                    let mut from = sources;
                    unrolled!(ROWS <= 4, |row| from[row] =
                        opaque(from[row].add(index * size)));
                    from
                });
                let stream = ROWS != 3 && rows.stream && dst.addr().is_multiple_of(4);
                let head = usize::from(stream) * (dst.addr().wrapping_neg() % LINE / 4);
                let mut index = 0;
                loop {
                    while index >= head && index * pixel + LINE <= len * pixel {
                        if ahead != 0 {
                            unrolled!(ROWS <= 4, |row| V::prefetch(
                                from(index)[row].wrapping_offset(ahead)
                            ));
                        }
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
                    unrolled!(ROWS <= 4, |row| from[row] =
                        rows.source_end.inside(from[row]));
                    pixels(from, index).store_first(dst.add(index * pixel), count * pixel);
                    index += count;
                }
            }));
        });
    }
}
