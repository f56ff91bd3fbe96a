//! Our own format: one case a line.

use anyhow::{Context, Result, bail, ensure};

use super::Workload;
use super::format::{Confidence, Format, MAX_LIST_BYTES};
use super::tally::Tally;
use crate::cases::{MAX_CASES, dim_order_warning, parse_line};

pub(super) static FORMAT: Format = Format {
    name: "case list",
    recognize: |line, is_first| {
        (is_first && parse_line(&String::from_utf8_lossy(line)).is_ok())
            .then_some(Confidence::Likely)
    },
    read: |mut source| {
        let (text, name) = (source.text(MAX_LIST_BYTES)?, &source.name);
        read(name, &text, |line| format!("{name}:{line}"))
    },
};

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
            let warning = cases.iter().find_map(dim_order_warning);
            warnings.extend(warning.map(|warning| format!("{}: {warning}", place(number))));
            expanded += cases.len();
            ensure!(
                expanded <= MAX_EXPANDED,
                "the lines stand for more than {MAX_EXPANDED} cases with repeats, the limit"
            );
            cases
                .into_iter()
                .try_for_each(|c| tally.add(c, number, Some(1)))
        };
        read_line().with_context(|| place(number))?;
    }
    ensure!(
        expanded > 0,
        "{name} is empty: it holds no case; write one a line, such as \
         `reorder f32 1x3x224x224 nchw nhwc`"
    );
    let mut workload = Workload::new(name, &FORMAT, tally);
    // Without a repeat, a list says nothing of how often its cases run.
    if workload.entries.len() == expanded {
        (workload.entries.iter_mut()).for_each(|entry| entry.calls = None);
    }
    Ok(Workload {
        warnings,
        ..workload
    })
}
