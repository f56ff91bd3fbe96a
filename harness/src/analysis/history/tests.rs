use fastrand::Rng;

use super::*;
use crate::record::{Judged, Verdict};

/// A commit that was timed to within 1%, or that does not build.
fn commit(position: usize, time: Option<f64>) -> Commit {
    let case = time.map(|value| {
        let (low, high) = (value * 0.99, value * 1.01);
        Judged {
            ratio: Some(Estimate { value, low, high }),
            ..Judged::new(Key::default(), Verdict::Unchanged, "")
        }
    });
    Commit {
        position,
        cases: Vec::from_iter(case),
        ..Commit::default()
    }
}

/// Searches 64 commits whose true time is `time`, or which do not build, with 1% of noise.
fn search(seed: u64, time: impl Fn(usize) -> Option<f64>) -> History {
    let mut rng = Rng::with_seed(seed);
    let mut history = History {
        threshold_percent: 5.0,
        last: 63,
        commits: vec![Commit::default()],
    };
    while let Some(position) = next_position(&history) {
        let noisy = time(position).map(|time| time * (1.0 + 0.01 * (rng.f64() - rng.f64())));
        history.insert(commit(position, noisy));
    }
    history
}

fn steps(history: &History) -> Vec<(usize, usize)> {
    let steps = trends(history).remove(0).steps.into_iter();
    Vec::from_iter(steps.map(|step| (step.from.position, step.to.position)))
}

fn creep(history: &History) -> Option<(usize, usize, f64)> {
    let creep = trends(history).remove(0).creep?;
    Some((creep.from.position, creep.to.position, creep.ratio.value))
}

fn step(at: usize, ratio: f64, position: usize) -> f64 {
    if position >= at { ratio } else { 1.0 }
}

#[test]
fn a_step_anywhere_and_either_way_is_found_in_twelve_builds() {
    for at in 1..64 {
        for ratio in [1.1, 0.8] {
            let history = search(at as u64, |position| Some(step(at, ratio, position)));
            assert_eq!(
                (steps(&history), creep(&history)),
                (vec![(at - 1, at)], None)
            );
            assert!(history.commits.len() <= 12);
        }
    }
}

#[test]
fn the_first_commit_that_runs_a_case_is_found_by_bisection() {
    let mut history = search(0, |_| None);
    history.commits.truncate(1);
    while let Some(position) = next_position(&history) {
        let verdict = [Verdict::Skipped, Verdict::BaseFailed][usize::from(position >= 21)];
        history.insert(Commit {
            cases: vec![Judged::new(Key::default(), verdict, "")],
            ..commit(position, None)
        });
    }
    assert_eq!(late_starts(&history), [(20, 21, Key::default())]);
    assert!(history.commits.len() <= 12);
}

#[test]
fn a_flat_range_is_only_sampled() {
    for seed in 0..50 {
        let history = search(seed, |_| Some(1.0));
        assert_eq!((steps(&history), creep(&history)), (vec![], None));
        assert_eq!(history.commits.len(), STRETCHES + 1);
    }
}

#[test]
fn a_creep_is_no_step_and_is_not_followed_through_every_commit() {
    for seed in 0..50 {
        for rate in [1.003_f64, 1.01, 1.03] {
            let history = search(seed, |position| Some(rate.powi(position as i32)));
            let (from, to, ratio) = creep(&history).unwrap();
            assert_eq!(steps(&history), []);
            assert!(to - from > 45 && (ratio / rate.powi(63) - 1.0).abs() < 0.011);
            assert!(history.commits.len() <= 24, "{}", history.commits.len());
        }
    }
}

#[test]
fn a_step_within_a_creep_is_told_from_it() {
    let history = search(1, |at| Some(1.005_f64.powi(at as i32) * step(21, 1.2, at)));
    assert_eq!(steps(&history), [(20, 21)]);
    assert!((creep(&history).unwrap().2 - 1.36).abs() < 0.03);
}

#[test]
fn a_step_in_every_stretch_is_no_creep() {
    let history = search(1, |position| Some(1.1_f64.powi((position as i32 + 4) / 8)));
    assert_eq!((steps(&history).len(), creep(&history)), (8, None));
}

#[test]
fn one_commit_that_makes_most_of_a_small_change_is_named() {
    let history = search(2, |at| Some(step(10, 1.045, at) * step(50, 1.012, at)));
    assert_eq!((steps(&history), creep(&history)), (vec![(9, 10)], None));
}

#[test]
fn a_step_among_commits_that_do_not_build_is_narrowed_to_them() {
    let time = |position| (!(30..33).contains(&position)).then(|| step(31, 1.1, position));
    assert_eq!(steps(&search(1, time)), [(29, 33)]);
}

#[test]
fn a_commit_is_not_blamed_for_a_wobble_after_a_step() {
    let times = [1.0, 1.0, 1.506, 1.591, 1.535];
    let commits = (0..).zip(times).map(|(at, time)| commit(at, Some(time)));
    let history = History {
        threshold_percent: 5.0,
        last: 4,
        commits: Vec::from_iter(commits),
    };
    assert_eq!((steps(&history), creep(&history)), (vec![(1, 2)], None));
}

#[test]
fn a_lone_step_just_over_the_threshold_is_found() {
    for at in 1..64 {
        let history = search(at as u64, |position| Some(step(at, 1.065, position)));
        assert_eq!(steps(&history), [(at - 1, at)]);
    }
}
