//! Our own format: one case a line.

use anyhow::{Context, Result, bail, ensure};

use super::tally::Tally;
use super::{Format, Workload};
use crate::cases::{MAX_CASES, parse_line, slip_warning};

/// Sweeps that repeat each other add no distinct case, but still take time.
const MAX_EXPANDED: usize = 3 * MAX_CASES;

/// `place` names a line in messages.
pub(super) fn read(name: &str, text: &str, place: impl Fn(u64) -> String) -> Result<Workload> {
    if text.trim_start().starts_with("module ") {
        bail!("{name} is StableHLO; give HLO text, as from JAX's `lowered.compile().as_text()`");
    }
    let mut tally = Tally::default();
    let mut warnings = Vec::new();
    let mut expanded = 0;
    for (number, line) in (1..).zip(text.lines()) {
        let mut read_line = || {
            let cases = parse_line(line)?;
            let slip = cases.iter().find_map(slip_warning);
            warnings.extend(slip.map(|warning| format!("{}: {warning}", place(number))));
            expanded += cases.len();
            ensure!(
                expanded <= MAX_EXPANDED,
                "the lines stand for more than {MAX_EXPANDED} cases with repeats, the limit"
            );
            cases
                .into_iter()
                .try_for_each(|c| tally.add(c, number, None))
        };
        read_line().with_context(|| place(number))?;
    }
    ensure!(
        expanded > 0,
        "{name} is empty: it holds no case; write one a line, such as \
         `reorder f32 1x3x224x224 nchw nhwc`"
    );
    Ok(Workload {
        warnings,
        ..Workload::new(name, Format::Cases, tally)
    })
}
