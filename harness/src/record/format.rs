//! The versions of `run.json`.
//!
//! A new field needs no new format, since readers pass over it. A new value does: an older release
//! would call the run damaged, or leave its rows out. A run is written in the oldest format that
//! has all its values, so that older releases open whatever they can understand.
//!
//! | Format | Adds |
//! |---|---|
//! | 2 | The cache state `consumed`; operations, types and verdicts beyond the lists below |

use super::{Cache, Key, Run};

/// The newest format, which this release reads along with all before it.
pub const NEWEST: u32 = 2;

const FIRST_OPS: [&str; 5] = ["copy", "reorder", "zero-pad", "bias", "mean"];
const LATER_TYPES: [&str; 3] = ["s4", "u4", "c128"];
const FIRST_VERDICTS: [&str; 11] = [
    "crashed",
    "wrong",
    "declined",
    "slower",
    "undecided",
    "faster",
    "base-failed",
    "missing",
    "added",
    "skipped",
    "unchanged",
];

pub(super) fn oldest_for(run: &Run) -> u32 {
    let verdicts = run
        .verdicts
        .iter()
        .flat_map(|verdicts| &verdicts.cases)
        .map(
            |case| match FIRST_VERDICTS.contains(&&*case.verdict.to_string()) {
                true => needed_by(&case.key),
                false => 2,
            },
        );
    let replayed = run.replay.iter().flat_map(|replay| &replay.cases);
    let rows = run.rows.iter().map(|row| needed_by(&row.key));
    rows.chain(verdicts)
        .chain(replayed.map(|replayed| needed_by_case(&replayed.case)))
        .fold(1, u32::max)
}

pub(super) fn needed_by(key: &Key) -> u32 {
    match key.cache {
        Cache::Warm | Cache::Cold | Cache::Fresh => needed_by_case(&key.case),
        Cache::Consumed => 2,
    }
}

fn needed_by_case(case: &str) -> u32 {
    let mut words = case.split(' ');
    let (op, dtype) = (
        words.next().unwrap_or_default(),
        words.next().unwrap_or_default(),
    );
    if FIRST_OPS.contains(&op) && !LATER_TYPES.contains(&dtype) {
        1
    } else {
        2
    }
}

#[cfg(test)]
mod tests {
    use crate::record::testing::{row, run};
    use crate::record::{Cache, RunFolder, load};

    #[test]
    fn a_run_moves_to_format_2_with_its_first_new_value() {
        for (case, cache, format) in [
            ("reorder f32 4x4 ab ba", Cache::Cold, 1),
            ("reorder f32 4x4 ab ba", Cache::Consumed, 2),
            ("reorder u4 4x4 ab ba", Cache::Warm, 2),
            ("convert f32 u8 4x4 ab ba", Cache::Warm, 2),
        ] {
            let scratch = tempfile::tempdir().unwrap();
            let first = run([row("copy u8 1 a", "layoutbench", 20.0, 10.0)]);
            let mut folder = RunFolder::create(Some(scratch.path()), first).unwrap();
            assert_eq!(load(scratch.path()).unwrap().format, 1);
            let mut second = row(case, "layoutbench", 20.0, 10.0);
            second.key.cache = cache;
            folder.push(second).unwrap();
            let stored = load(scratch.path()).unwrap();
            assert_eq!((stored.format, stored.rows.len()), (format, 2), "{case}");
        }
    }
}
