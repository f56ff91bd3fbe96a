//! Verdicts as JUnit XML.

use anyhow::Result;
use minijinja::context;

use super::markup;
use crate::analysis::Conditions;
use crate::record::{Conclusion, Judged, Standing, Verdicts};
use crate::{text, units};

/// A test for each verdict. There is a failure or an error exactly when the exit status is not 0.
pub fn render(verdicts: &Verdicts) -> Result<String> {
    let test = |case: &Judged| {
        let outcome = match verdicts.standing(case) {
            Standing::Passed | Standing::Accepted => "passed",
            Standing::NotApplicable | Standing::Unproven => "skipped",
            Standing::Failed | Standing::Refused => "failure",
            Standing::Unfinished => "error",
        };
        let change = case.ratio.map_or(String::new(), |ratio| {
            let [value, low, high] = [ratio.value, ratio.low, ratio.high].map(units::change);
            format!("{value} in time ({low} to {high})")
        });
        let message = text::joined([&case.verdict.to_string(), &change, &case.note], ": ");
        let (key, conditions) = (&case.key, Conditions::of(&case.key).in_full());
        let name = format!("{} [{}, {conditions}]", key.case, key.engine);
        (name, outcome, message)
    };
    let mut tests = Vec::from_iter(verdicts.cases.iter().map(test));
    let of_the_whole = match verdicts.conclusion() {
        Conclusion::NothingCompared => Some((
            "something was compared",
            "failure",
            "no case could be compared",
        )),
        Conclusion::Unfinished if verdicts.count(Standing::Unfinished) == 0 => Some((
            "the run is whole",
            "error",
            "it ended early, or lacks shards",
        )),
        _ => None,
    };
    tests.extend(of_the_whole.map(|(name, outcome, why)| (name.into(), outcome, why.into())));
    let count = |outcome| tests.iter().filter(|test| test.1 == outcome).count();
    let [failures, errors, skipped] = ["failure", "error", "skipped"].map(count);
    let values = context! { verdicts, tests, failures, errors, skipped };
    markup::render(include_str!("templates/junit.xml"), values)
}
