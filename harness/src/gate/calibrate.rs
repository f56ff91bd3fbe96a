//! What the gate can tell on this machine: its false alarms, and the smallest slowdown it catches.

use statrs::distribution::{Beta, ContinuousCDF};

use super::{Gate, Slowdown};
use crate::measure::Session;
use crate::record::{Judged, Verdict};
use crate::units;

/// The slowdowns planted, in percentage points above the threshold.
const MARGINS: [f64; 8] = [1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0];

/// A slowdown counts as caught if this share of its comparisons says so.
const POWER: f64 = 0.95;

/// Each slowdown is planted in at least this many comparisons, so that one miss is allowed.
const COMPARISONS: usize = 20;

/// Runs `gate`, whose sides are one build, `runs` times, and then with `slowdown` rising. Gives the
/// findings as text.
pub(crate) fn calibrate(
    gate: &Gate,
    session: &mut Session,
    slowdown: &Slowdown,
    runs: usize,
) -> anyhow::Result<String> {
    log::info!("Comparing identical builds, {}", units::count(runs, "time"));
    let identical = repeat(gate, session, runs)?;
    let runs_with = |kind| identical.iter().filter(|run| run.contains(&kind)).count();
    let alarms = runs_with(Verdict::Slower);
    let mut text = format!(
        "At a threshold of {}%, on identical builds:\n  \
         False alarms: {alarms} of {}, so a rate below {} with 95% confidence\n  \
         Runs with an undecided case: {}\n\
         With a slowdown planted in every case:\n",
        gate.goal.threshold_percent,
        units::count(runs, "run"),
        units::percent(highest_rate(alarms, runs)),
        runs_with(Verdict::Undecided),
    );
    let runs = COMPARISONS.div_ceil(identical[0].len().max(1));
    for percent in MARGINS.map(|margin| gate.goal.threshold_percent + margin) {
        let shown = units::short_number(percent);
        log::info!("Planting a slowdown of {shown}%");
        slowdown.set(percent / 100.0);
        let mut verdicts = repeat(gate, session, runs)?.concat();
        let all = verdicts.len();
        verdicts.retain(|&verdict| verdict == Verdict::Slower);
        let caught = verdicts.len();
        text += &format!("  {shown}% slower: caught in {caught} of {all} comparisons\n");
        if caught > 0 && caught as f64 >= POWER * all as f64 {
            return Ok(format!("{text}Smallest slowdown caught: {shown}%"));
        }
    }
    Ok(format!(
        "{text}Smallest slowdown caught: none; allow more --time, or use a quieter machine"
    ))
}

/// The verdicts of each run on the cases that could be compared.
fn repeat(gate: &Gate, session: &mut Session, runs: usize) -> anyhow::Result<Vec<Vec<Verdict>>> {
    let run = |_| {
        let mut verdicts = vec![None; gate.comparisons.len()];
        let found = |_: &mut Session, index: usize, judged: Judged, _| {
            verdicts[index] = judged.ratio.and(Some(judged.verdict));
            Ok(())
        };
        gate.judge(session, |_| false, found)?;
        Ok(verdicts.into_iter().flatten().collect())
    };
    (0..runs).map(run).collect()
}

/// The one-sided Clopper-Pearson bound at 95%.
fn highest_rate(events: usize, trials: usize) -> f64 {
    Beta::new(events as f64 + 1.0, (trials - events) as f64)
        .map_or(1.0, |beta| beta.inverse_cdf(0.95))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_event_in_a_hundred_trials_bounds_the_rate_near_three_percent() {
        assert!((super::highest_rate(0, 100) - 0.0295).abs() < 0.0002);
        assert_eq!(super::highest_rate(5, 5), 1.0);
    }
}
