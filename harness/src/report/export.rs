//! Files for other services: github-action-benchmark and Bencher.

use serde_json::{Value, json};

use crate::analysis::{Data, Point};
use crate::record::Estimate;
use crate::text;
use crate::units::{self, seven_digits};

/// The contender that a gate's history is about.
const GATE_HEAD: &str = "head";

/// For the tool `customBiggerIsBetter`: throughput and, because it drifts less, share of the limit.
pub fn github_action_benchmark(data: &Data) -> String {
    let entries = tracked(data).flat_map(|(name, point)| {
        let extra = format!("{} a call on {}", units::time(point.ns.value), point.run.host.cpu);
        let share = point.row.of_limit().map(|share| (format!("{name} of limit"), "%", share.map(|share| 100.0 * share)));
        [(name, "GB/s", point.gbps())].into_iter().chain(share).map(move |(name, unit, estimate)| {
            let range = format!("± {}", units::number((estimate.high - estimate.low) / 2.0));
            json!({"name": name, "unit": unit, "value": seven_digits(estimate.value), "range": range, "extra": extra})
        })
    });
    format!("{:#}\n", entries.collect::<Value>())
}

/// Bencher Metric Format, versions 0 and 1: latency in nanoseconds. A Bencher project reads only
/// the version that it is set to.
pub fn bencher(data: &Data) -> [String; 2] {
    let versions: [fn(Estimate) -> Value; 2] = [
        |ns| json!({"latency": {"value": ns.value, "lower_value": ns.low, "upper_value": ns.high}}),
        |ns| json!([{"measures": {"latency": {"value": ns.value}}}]),
    ];
    versions.map(|metrics| {
        let entries =
            tracked(data).map(|(name, point)| (name, metrics(point.ns.map(seven_digits))));
        format!("{:#}\n", entries.collect::<Value>())
    })
}

/// The points of one run, under names that do not depend on what else was measured.
fn tracked<'a>(data: &'a Data) -> impl Iterator<Item = (String, &'a Point<'a>)> {
    let points = data.points.iter().filter(|point| {
        point.run.verdicts.is_none() || point.row.key.engine.starts_with(GATE_HEAD)
    });
    points.map(|point| {
        let contender = &data.contenders[point.contender];
        let parameters = text::joined(
            [contender.engine, contender.isa, &point.conditions.in_full()],
            ", ",
        );
        (format!("{} [{parameters}]", point.text()), point)
    })
}
