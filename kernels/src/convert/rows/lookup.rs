//! Rows of 4-bit weights to 16-bit floats. A row with one scale and one shift has only 16 results,
//! so those are worked out once and then looked up.

use layoutbench_layouts::DType;

use super::{Code, RowKernel, Rows, splat, vectors};
use crate::convert::region::SRC;
use crate::simd::avx2::Avx2;
use crate::simd::cast::{BF16, F16, NibbleTable, S4, Type, U4};
use crate::simd::{Vector, inlined, kernel};

pub fn lookup_code(from: DType, to: DType) -> Option<Code> {
    Some(match (from as Type, to as Type) {
        (S4, BF16) => look_up::<S4, BF16>,
        (U4, BF16) => look_up::<U4, BF16>,
        (S4, F16) => look_up::<S4, F16>,
        (U4, F16) => look_up::<U4, F16>,
        _ => return None,
    })
}

unsafe fn look_up<const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    const GROUP: usize = NibbleTable::GROUP;
    // SAFETY: the module's conditions. Each group lies within its row and starts on a byte.
    unsafe {
        if rows.len < GROUP || (rows.start[SRC] | rows.pitch[SRC] | rows.len as isize) & 1 == 1 {
            return vectors::convert_rows::<Avx2, FROM, TO, { vectors::UNIFORM }>(kernel, rows);
        }
        kernel!(Avx2, {
            let (len, may_stream) = (rows.len, rows.stream);
            rows.for_each_address(
                4,
                16,
                inlined!(|src: *const u8, dst: *mut u8, terms: [*const f32; 2]| {
                    let (scale, shift) = (splat::<Avx2>(terms[0]), splat::<Avx2>(terms[1]));
                    let table = NibbleTable::new::<FROM, TO>(inlined!(|value: Avx2| value
                        .mul(scale)
                        .add(shift)));
                    let stream = may_stream && dst.addr().is_multiple_of(Avx2::BYTES);
                    let mut done = 0;
                    while done + GROUP <= len {
                        table.look_up(src.add(done / 2), dst.add(2 * done), stream);
                        done += GROUP;
                    }
                    if done < len {
                        table.look_up(
                            src.add((len - GROUP) / 2),
                            dst.add(2 * (len - GROUP)),
                            false,
                        );
                    }
                }),
            );
        });
    }
}
