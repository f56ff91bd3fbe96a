//! Where this machine is unlike the one that wrote a log.

use super::times::Times;
use super::{Item, ONEDNN};
use crate::input::LogSummary;
use crate::record::Host;
use crate::{text, units};

/// The same kernels that differ by more than this between the machines show them to be unlike.
const UNLIKE_SPEED: f64 = 2.0;

/// A sentence for each difference.
pub(super) fn differences(
    log: &LogSummary,
    items: &[Item],
    times: &Times,
    host: &Host,
) -> Vec<String> {
    let threads = log
        .threads
        .filter(|&threads| threads != times.threads)
        .map(|threads| {
            format!(
                "it ran on {}, and this replay on {}",
                units::count(threads, "thread"),
                times.threads
            )
        });
    let isa = (log.isa.as_ref())
        .filter(|isa| !has_same_vectors(isa, host))
        .map(|isa| format!("its CPU had {isa}"));
    let unlike = text::joined(
        [threads, isa, speed(items, times)].into_iter().flatten(),
        "; ",
    );
    let unlike =
        (!unlike.is_empty()).then(|| format!("This machine is unlike the log's: {unlike}."));

    let untuned: Vec<_> = items
        .iter()
        .filter(|item| times.lacks_logged_kernel(item))
        .collect();
    let untuned = (!untuned.is_empty()).then(|| {
        format!(
            "oneDNN has no tuned path here for {}, though the log's machine had, so what another \
             kernel would save there is unknown.",
            text::listed(untuned.iter().map(|item| item.entry.case.name()))
        )
    });
    untuned.into_iter().chain(unlike).collect()
}

fn has_same_vectors(logged: &str, host: &Host) -> bool {
    let names = [
        ("avx512", &["AVX-512", "AVX10", "AVX 10"][..]),
        ("avx2", &["AVX2"]),
        ("neon", &["AArch64"]),
    ];
    let logged = names
        .iter()
        .position(|(_, words)| words.iter().any(|word| logged.contains(word)));
    logged
        == names
            .iter()
            .position(|(isa, _)| host.isas.iter().any(|own| own == isa))
}

fn speed(items: &[Item], times: &Times) -> Option<String> {
    let comparable = items
        .iter()
        .filter(|item| item.entry.left_out.is_none() && !times.lacks_logged_kernel(item));
    let pairs = comparable.filter_map(|item| {
        let here = times.ms(&item.case, ONEDNN, times.cache)?.value;
        Some([here, item.entry.logged?.min_ms].map(|ms| ms * item.calls as f64))
    });
    let [here, logged] = pairs.fold([0.0; 2], |[a, b], [c, d]| [a + c, b + d]);
    let ratio = here / logged;
    (ratio.is_normal() && ratio.max(ratio.recip()) > UNLIKE_SPEED).then(|| {
        format!(
            "oneDNN takes {} as long here, {}, as its fastest logged calls",
            units::factor(ratio),
            times.cache
        )
    })
}
