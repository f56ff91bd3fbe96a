//! Made-up rows and runs for tests.

use super::{Host, Invocation, Key, Limit, Row, Run, Timing};
use crate::machine::CacheLevel;

/// An `ok` row on one thread whose samples lie within 1% of the given times.
pub fn row(case: &str, engine: &str, ns: f64, limit_ns: f64) -> Row {
    let timing = |ns: f64| Timing::new(vec![ns * 0.99, ns, ns * 1.01], 1).unwrap();
    let key = Key {
        case: case.into(),
        engine: engine.into(),
        threads: 1,
        ..Key::default()
    };
    let limit = Limit {
        method: "libc".into(),
        timing: timing(limit_ns),
    };
    Row::measured(key, 2000, timing(ns), Some(limit))
}

/// A complete run on a host with three levels of cache.
pub fn run(rows: impl IntoIterator<Item = Row>) -> Run {
    let cache = |level, bytes| CacheLevel {
        level,
        bytes,
        instances: 1,
    };
    let host = Host {
        name: "test-host".into(),
        cpu: "Test CPU".into(),
        cores: 2,
        cpus: 2,
        caches: vec![cache(1, 48 << 10), cache(2, 1 << 20), cache(3, 32 << 20)],
        ..Host::default()
    };
    let settings = Invocation {
        kind: "run".into(),
        command: vec!["layoutbench".into(), "run".into()],
        ..Invocation::default()
    };
    Run {
        complete: true,
        rows: rows.into_iter().collect(),
        ..Run::new(host, settings)
    }
}
