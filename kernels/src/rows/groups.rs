//! Rows whose scale and shift change only between steps of 32 elements, as in quantized weights.
//!
//! Steps are taken from a row's start, wherever its lines lie, so that none spans two groups.

use layoutbench_layouts::DType;

use super::casts::{ANY, BF16, Casts, E4M3, F16, F32, S4, S8, Type, U4};
use super::steps::Steps;
use super::terms::{POINT, apply};
use super::vectors::short_rows;
use super::{Code, RowKernel, Rows, own_loops};
use crate::pieces::{Cast, Offsets, SCALE};
use crate::simd::{Words, inlined, kernel};

const STEP: usize = 32;

/// For a scale that changes only at multiples of `span` elements, or never if that is 0; and a shift
/// that changes with it, or never.
pub fn code<V: Words>(cast: &Cast, span: usize) -> Option<Code> {
    match (cast.from, cast.to) {
        _ if !span.is_multiple_of(STEP) => return None,
        (from, DType::Bf16) if from.bits() == 4 => return Some(look_up::<V, BF16>),
        (from, DType::F16) if from.bits() == 4 => return Some(look_up::<V, F16>),
        (DType::S4, DType::S8) | (DType::U4, DType::U8) if !cast.has_arithmetic => {
            return Some(unpack::<V>);
        }
        (from, _) if span == 0 && from.bits() > 4 => return None,
        _ => {}
    }
    own_loops!(cast, convert[]:
        S4 F32, U4 F32, S8 F32, S8 F16, S8 BF16, E4M3 BF16, F32 S8, F16 S8, BF16 S8, BF16 E4M3
    );
    Some(convert::<V, ANY, ANY>)
}

/// Whether whole steps leave much of a row of this length to the code for any types.
pub fn leaves_much_of(cast: &Cast, len: usize) -> bool {
    let looks_up = [cast.from.bits(), cast.to.bits()] == [4, 16];
    len < 4 * STEP && !len.is_multiple_of(if looks_up { STEP } else { 2 * STEP })
}

/// The scale and the shift at some place in a row.
#[derive(Clone, Copy)]
struct Groups {
    values: [*const f32; 2],
    /// All ones if the shift changes too.
    shift_mask: usize,
    /// The groups that have been passed, and those in an element: see [`Term::rate`](super::terms::Term::rate).
    passed: u64,
    rate: u64,
}

impl Groups {
    #[inline(always)]
    fn after(self, elements: usize) -> Self {
        Self {
            passed: self.passed + elements as u64 * self.rate,
            ..self
        }
    }

    #[inline(always)]
    fn index(&self) -> usize {
        (self.passed >> POINT) as usize
    }

    #[inline(always)]
    unsafe fn term<V: Words>(&self, which: usize) -> V {
        let index = self.index() & [usize::MAX, self.shift_mask][which];
        // SAFETY: the module's conditions.
        unsafe { V::splat((*self.values[which].add(index)).to_bits()) }
    }
}

/// Takes rows in steps of `unit` elements. `step` makes the vectors of one from its source, and may keep
/// a state, which starts anew with each row.
#[inline(always)]
unsafe fn each_row<V: Words, State: Copy>(
    (kernel, rows): (&RowKernel, &Rows),
    (bits, unit): ([usize; 2], usize),
    state: State,
    step: impl Fn(*const u8, Groups, &mut State) -> [V; 4],
) {
    let [scale, shift] = &kernel.terms;
    if !rows.first.is_multiple_of(STEP) && !scale.is_uniform() {
        // SAFETY: the module's conditions.
        return unsafe { short_rows::<V>(kernel, rows) };
    }
    let ((scales, within), (shifts, _)) = (scale.start(rows.first), shift.start(rows.first));
    let begin = inlined!(|at: Offsets, _| {
        let groups = Groups {
            values: [
                scales.wrapping_offset(at[SCALE]),
                shifts.wrapping_offset(at[SCALE + 1]),
            ],
            shift_mask: shift.group.min(1).wrapping_neg(),
            passed: within as u64 * scale.rate,
            rate: scale.rate,
        };
        (groups, state)
    });
    let step = inlined!(|from, (groups, state): &mut (Groups, State)| {
        step(from, std::mem::replace(groups, groups.after(unit)), state)
    });
    let steps = Steps {
        bits,
        stride: 1,
        unit,
        starts_anywhere: scale.is_uniform(),
        has_cached_loop: true,
        ends: short_rows::<V>,
    };
    // SAFETY: the module's conditions.
    unsafe { steps.run(kernel, rows, begin, step) }
}

unsafe fn convert<V: Words, const FROM: Type, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions, and the vectors lie within a row.
    unsafe {
        kernel!(V, {
            let (casts, has_shift) = (
                Casts::<FROM, TO>::of(kernel.from, kernel.to),
                kernel.has_shift,
            );
            let step = inlined!(|from: *const u8, groups: Groups, _: &mut ()| {
                let nth = inlined!(|i: usize| from.add(i * V::WORDS * casts.bits[0] / 8));
                let term = inlined!(|which, i: usize| groups
                    .after(i * V::WORDS / STEP * STEP)
                    .term(which));
                let floats = casts.load::<V, 4>([nth(0), nth(1), nth(2), nth(3)]);
                casts.pack(apply(casts, floats, has_shift, term), true)
            });
            each_row((kernel, rows), (casts.bits, 4 * V::WORDS), (), step);
        });
    }
}

/// From a 4-bit type to a 16-bit one: the 16 results of each group make a table.
unsafe fn look_up<V: Words, const TO: Type>(kernel: &RowKernel, rows: &Rows) {
    static NIBBLES: [u8; 8] = [0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe];
    // SAFETY: the module's conditions, and the steps lie within a row.
    unsafe {
        kernel!(V, {
            let nth = inlined!(|i: usize| NIBBLES.as_ptr().add(i * V::WORDS / 2 % 8));
            let all = Casts::<ANY, TO>::of(kernel.from, kernel.to);
            let values = all.load::<V, 4>([nth(0), nth(1), nth(2), nth(3)]);
            // No 4-bit type has a NaN.
            let casts = Casts::<U4, TO>::FIXED;
            let step = inlined!(
                |from, groups: Groups, (index, table): &mut (usize, [V; 2])| {
                    if *index != groups.index() {
                        let results =
                            apply(casts, values, true, inlined!(|which, _| groups.term(which)));
                        let nth = inlined!(|i: usize| results[i % (16 / V::WORDS)]);
                        let [low, high, ..] = casts.pack([nth(0), nth(1), nth(2), nth(3)], true);
                        (*index, *table) = (groups.index(), V::nibble_table([low, high]));
                    }
                    V::look_up(*table, from)
                }
            );
            each_row(
                (kernel, rows),
                ([4, 16], STEP),
                (usize::MAX, [values[0]; 2]),
                step,
            );
        });
    }
}

/// Gives each 4-bit integer a byte.
unsafe fn unpack<V: Words>(kernel: &RowKernel, rows: &Rows) {
    /// What each nibble becomes, unsigned and signed, for every lane.
    static BYTES: [[[i8; 16]; 4]; 2] = [
        [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]; 4],
        [[0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1]; 4],
    ];
    // SAFETY: the module's conditions, and the vectors lie within a row.
    unsafe {
        kernel!(V, {
            let bytes = V::load(BYTES[usize::from(kernel.from == DType::S4)].as_ptr().cast());
            let byte =
                inlined!(|nibbles: V| bytes.shuffle_lanes(nibbles.and(V::splat(0x0f0f_0f0f))));
            let step = inlined!(|from, _, _: &mut ()| {
                // Zipping works within lanes, so each lane first gets a part of both halves.
                let pairs = V::load(from).sort_packed::<2, true>();
                let [first, second] = byte(pairs).zip::<1>(byte(pairs.shift_right(4)));
                [first, second, first, second]
            });
            each_row((kernel, rows), ([4, 8], 2 * V::BYTES), (), step);
        });
    }
}
