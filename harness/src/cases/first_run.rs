//! The cases of a first run: the suite `quick`, and what else it takes to describe the machine.

use super::{Case, Suite};

/// With those of `quick`, these are every way between three layouts, and three amounts of padding.
const LAYOUT_CASES: [&str; 9] = [
    "reorder f32 1x64x56x56 acdb aBcd16b",
    "reorder f32 1x64x56x56 aBcd16b acdb",
    "reorder f32 1x3x56x56 abcd aBcd16b",
    "reorder f32 1x17x56x56 abcd aBcd16b",
    "copy f32 1x3x56x56 abcd",
    "copy f32 1x3x56x56 aBcd16b",
    "copy f32 1x17x56x56 abcd",
    "copy f32 1x17x56x56 aBcd16b",
    "copy f32 1x64x56x56 aBcd16b",
];

/// `cached_bytes` is what all the caches hold together.
pub(crate) fn cases(cached_bytes: u64) -> Vec<Case> {
    [Suite::Quick.cases(), layouts(), copies(cached_bytes)].concat()
}

pub(crate) fn layouts() -> Vec<Case> {
    let case = |line: &str| Case::unspelled(line.parse().expect("the line is valid"));
    LAYOUT_CASES.map(case).into()
}

/// Copies whose working sets double from 16 KiB to 64 MiB, and one far beyond the caches.
pub(crate) fn copies(cached_bytes: u64) -> Vec<Case> {
    let in_memory = (4 * cached_bytes).clamp(256 << 20, 2 << 30);
    let working_sets = (14..=26)
        .map(|power| 1 << power)
        .chain([in_memory >> 20 << 20]);
    let copy = |bytes: u64| {
        format!("copy f32 {} a", bytes / 8)
            .parse()
            .map(Case::unspelled)
    };
    Result::from_iter(working_sets.map(copy)).expect("the lines are valid")
}
