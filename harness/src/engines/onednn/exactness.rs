//! What oneDNN accepts but does not do bit for bit, and which of its paths are reference loops.

use layoutbench_layouts::DType;

use crate::cases::{Case, Op};
use crate::input::is_onednn_fallback;

/// Why its result would differ from the reference's, whichever implementation it picks.
pub(super) fn obstacle(case: &Case) -> Option<&'static str> {
    let (from, to, conversion) = (case.src.dtype(), case.dst.dtype(), &case.conversion);
    let last = case.dst.rank() - 1;
    // It packs each element with the next in logical order, if that one is beside it in memory.
    let splits_a_byte = !case.dst.element_count().is_multiple_of(2)
        || (case.dst.strides()[last] == 1 && !case.dst.dims()[last].is_multiple_of(2));
    let is_exact_in_f16 = !conversion.has_arithmetic()
        && (from.bits() == 8 || matches!(from, DType::F16 | DType::Bf16));
    Some(match case.op {
        // It accepts a higher rank, and then leaves elements unwritten.
        Op::Bias if case.src.rank() > 5 => "oneDNN's batch normalization ends at rank 5",
        Op::ZeroPad if to == DType::S64 || to.bits() == 4 => "oneDNN does not zero-pad this type",
        _ if !conversion.flips().is_empty() => "oneDNN has no flips",
        _ if conversion.changes_extents() => "oneDNN's reorder has no tables or borders",
        _ if conversion.group().is_some() => "oneDNN's groups must divide their dims",
        _ if to.bits() == 4 && conversion.has_arithmetic() => {
            "oneDNN ignores a scale on the way to 4 bits"
        }
        _ if to.bits() == 4 && splits_a_byte => "oneDNN packs 4-bit elements in whole pairs only",
        _ if from.bits().max(to.bits()) == 64 && case.op == Op::Convert => {
            "oneDNN converts through f32, and not f64"
        }
        _ if (from, to) == (DType::S32, DType::S32)
            && conversion.shift().is_some()
            && conversion.scale().is_none() =>
        {
            "oneDNN adds a zero point to s32 without passing through f32"
        }
        _ if matches!(to, DType::F8E4M3 | DType::F8E5M2) && !is_exact_in_f16 => {
            "oneDNN rounds twice on the way to an 8-bit float"
        }
        _ => return None,
    })
}

/// The same for the `implementation` that it has picked.
pub(super) fn obstacle_in(case: &Case, implementation: &str) -> Option<&'static str> {
    let dtype = case.src.dtype();
    let moves_bits = dtype == case.dst.dtype() && !case.conversion.has_arithmetic();
    let is_wider_than_f32 = dtype == DType::S32 || dtype.bits() == 64;
    if is_onednn_fallback(case, implementation) {
        return (moves_bits && is_wider_than_f32).then_some(
            "oneDNN's reference loop moves these elements through f32, which rounds them",
        );
    }
    let scale = case
        .conversion
        .scale_dims(case.dst.rank())
        .unwrap_or_default();
    let is_padded = |dim: usize| {
        [&case.src, &case.dst]
            .iter()
            .any(|side| side.padded_dims()[dim] != side.dims()[dim])
    };
    let scaled = Vec::from_iter((0..scale.len()).filter(|&dim| scale[dim] > 1));
    if case.conversion.shift_len() > 1 {
        Some("oneDNN's JIT applies the first zero point to every element")
    } else if scaled.iter().skip(1).any(|&dim| is_padded(dim)) {
        Some("oneDNN's JIT steps through scales as if they were padded too")
    } else if scaled.windows(2).skip(1).any(|pair| pair[1] > pair[0] + 1) {
        Some("oneDNN's JIT misplaces scales whose mask has a gap after two dims")
    } else {
        None
    }
}
