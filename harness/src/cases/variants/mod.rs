//! Cases that differ from a given one in one suspect of its slowness, for `why`.

mod extents;
mod pitches;
#[cfg(test)]
mod tests;

use layoutbench_layouts::{Conversion, Descriptor};
use serde::{Deserialize, Serialize};

use self::extents::Extents;
use super::{Case, Op};

const LINE: usize = 64;
/// Source and destination together, for each thread: at most half of any L2 cache.
const IN_CACHE: u64 = 128 << 10;
/// No fixed cost shows in a call that moves more than this.
const LARGEST_TO_BATCH: u64 = 16 << 20;

/// How a variant differs from the given case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Change {
    Given,
    /// Slightly larger extents, so that no stride is a multiple of a large power of two.
    OddExtents,
    /// The same for the same extents, with a gap after each row.
    OddPitches,
    WholeVectors,
    /// The same extents, with gaps that start each row on a cache line.
    AlignedRows,
    /// Whole vectors and odd extents at once.
    Regular,
    /// The regular shape, small enough to stay in cache.
    InCache,
    /// Next to nothing to move, which leaves the fixed cost of a call.
    Tiny,
    /// Several calls' worth in one.
    Batched,
    OtherPages,
    /// Buffers that start on a cache line, or as from `malloc` if the case's own do.
    OtherOffset,
    OneThread,
}

/// The variants that have another shape, of those that `case` gives any room for. If time runs
/// out, the first matter most.
pub(crate) fn shape_variants(case: &Case, threads: usize) -> Vec<(Change, Case)> {
    let given = Extents::of(case);
    let regular = given.whole_vectors().without_conflicts();
    let in_cache = IN_CACHE * threads as u64;
    let is_large = case.working_set() > 2 * in_cache;
    let smaller = is_large.then(|| regular.shrunk_to(in_cache).without_conflicts());
    let batch = match case.working_set() {
        ..=IN_CACHE => 15,
        bytes if bytes <= LARGEST_TO_BATCH => 5,
        _ => 1,
    };
    let variants = [
        (Change::Tiny, given.fewest().case()),
        (Change::Tiny, given.one_vector().case()),
        (Change::InCache, smaller.and_then(|smaller| smaller.case())),
        (Change::OddExtents, given.without_conflicts().case()),
        (Change::WholeVectors, given.whole_vectors().case()),
        (Change::Regular, regular.case()),
        (Change::AlignedRows, pitches::aligned(case)),
        (Change::OddPitches, pitches::without_conflicts(case)),
        (Change::Batched, given.batched(batch).case()),
    ];
    let differs = |(change, variant): (Change, Option<Case>)| {
        let variant = variant?;
        (change == Change::Tiny || variant != *case).then_some((change, variant))
    };
    variants.into_iter().filter_map(differs).collect()
}

/// The layouts that the case's line names.
fn layouts(case: &Case) -> Vec<&Descriptor> {
    match case.op.has_two_layouts() {
        true => vec![&case.src, &case.dst],
        false => vec![&case.src],
    }
}

/// The same operation with each of its [`layouts`] changed, if that is a valid case.
fn with_layouts(case: &Case, change: impl Fn(&Descriptor) -> Option<Descriptor>) -> Option<Case> {
    let src = change(&case.src)?;
    match (case.op, case.window) {
        (op, Some(window)) => Case::windowed(op, src, window).ok(),
        (op, _) if op.has_two_layouts() => {
            let conversion = resized(&case.conversion, case.src.dims(), src.dims());
            let variant = Case::convert(src, change(&case.dst)?, conversion).ok()?;
            (variant.op == op).then_some(variant)
        }
        (op, _) => Case::on(op, src).ok(),
    }
}

/// As many consecutive elements share a scale or a shift as before.
fn resized(conversion: &Conversion, old: &[usize], new: &[usize]) -> Conversion {
    let shape = |values: Vec<usize>| {
        let along = |dim: usize| match values[dim] {
            1 => 1,
            count => new[dim] / (old[dim] / count),
        };
        Vec::from_iter((0..old.len()).map(along))
    };
    let mut resized = Conversion::default().with_flips(conversion.flips());
    if let Some(scales) = conversion.scale_dims(old.len()) {
        resized = resized.with_scale(&shape(scales));
    }
    if let Some(shifts) = conversion.shift_dims(old.len()) {
        resized = resized.with_shift(&shape(shifts));
    }
    resized
}
