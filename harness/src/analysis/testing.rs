//! Made-up runs as the sources of an analysis.

use super::Source;
use crate::record::Run;

/// The runs, joined and named as `layoutbench report` would.
pub fn sources(runs: impl IntoIterator<Item = Run>) -> Vec<Source> {
    let name = String::from("folder");
    let sources = runs.into_iter().map(|run| Source {
        name: name.clone(),
        run,
    });
    super::sources::join(sources.collect())
}
