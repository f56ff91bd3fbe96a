//! Files for other services: JUnit, github-action-benchmark and Bencher.

use anyhow::Result;
use minijinja::context;
use serde_json::{Value, json};

use super::markup;
use crate::analysis::Conditions;
use crate::analysis::{Data, Point};
use crate::record::{Conclusion, Estimate, Judged, Verdict, Verdicts};
use crate::text;
use crate::units::{self, seven_digits};

/// The contender that a gate's history is about.
const GATE_HEAD: &str = "head";

/// A test for each verdict, failing exactly when the exit status is not 0.
pub fn junit(verdicts: &Verdicts) -> Result<String> {
    let outcome = |case: &Judged| match case.verdict {
        _ if verdicts.fails(case) || verdicts.fails_strictly(case) => "failure",
        Verdict::Unchanged | Verdict::Faster | Verdict::Slower => "passed",
        _ => "skipped",
    };
    let mut tests: Vec<(String, &str, String)> = verdicts
        .cases
        .iter()
        .map(|case| {
            let change = case.ratio.map(|ratio| {
                let [value, low, high] = [ratio.value, ratio.low, ratio.high].map(units::change);
                format!("{value} in time ({low} to {high})")
            });
            let message = text::joined(
                [
                    case.verdict.to_string(),
                    change.unwrap_or_default(),
                    case.note.clone(),
                ],
                ": ",
            );
            let name = format!(
                "{} [{}, {}]",
                case.key.case,
                case.key.engine,
                Conditions::of(&case.key).in_full()
            );
            (name, outcome(case), message)
        })
        .collect();
    if verdicts.conclusion() == Conclusion::NothingCompared {
        tests.push((
            "something was compared".into(),
            "failure",
            "no case was timed on both sides".into(),
        ));
    }
    let count = |outcome: &str| tests.iter().filter(|test| test.1 == outcome).count();
    let values =
        context! { verdicts, tests, failures => count("failure"), skipped => count("skipped") };
    markup::render(include_str!("templates/junit.xml"), values)
}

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
    let points = data
        .points
        .iter()
        .filter(|point| point.run.verdicts.is_none() || point.row.key.engine == GATE_HEAD);
    points.map(|point| {
        let contender = &data.contenders[point.contender];
        let parameters = text::joined(
            [contender.engine, contender.isa, &point.conditions.in_full()],
            ", ",
        );
        (format!("{} [{parameters}]", point.text()), point)
    })
}
