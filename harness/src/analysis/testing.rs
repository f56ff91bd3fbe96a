//! Made-up runs as the sources of an analysis.

use super::Source;
use crate::cases::parse_line;
use crate::record::Run;
use crate::record::testing::{row, run};

/// The runs, joined and named as `layoutbench report` would.
pub fn sources(runs: impl IntoIterator<Item = Run>) -> Vec<Source> {
    let name = String::from("folder");
    let sources = runs.into_iter().map(|run| Source {
        name: name.clone(),
        run,
    });
    super::sources::join(sources.collect())
}

/// Six reorders of each kind at 0.8 of the limit, but for the images, which have 0.1 to 0.6. The
/// peer has 0.32 throughout, and falls back on the first.
pub fn survey() -> Run {
    let kinds = [
        "u8 1x3x9x{8..13} nhwc nchw",
        "f32 2x19x9x{8..13} nchw nhwc",
        "f32 2x19x9x{8..13} nchw nChw8c",
        "f32 {8..13}x8x3x3 oihw hwio",
        "s8 9x{8..13} ab ba",
        "f32 2x7x9x{8..13} abcd acbd",
        "f32 9x{8..13} strides:32x1 ab",
    ];
    let cases = kinds
        .iter()
        .flat_map(|kind| parse_line(&format!("reorder {kind}")).unwrap());
    run(cases.zip(1..).flat_map(|(case, number)| {
        let share = if number <= 6 {
            f64::from(number) / 10.0
        } else {
            0.8
        };
        let at = |engine, share: f64| row(&case.to_string(), engine, 1000.0 / share, 1000.0);
        let mut peer = at("onednn", 0.32);
        peer.is_fallback = number == 1;
        [at("layoutbench", share), peer]
    }))
}
