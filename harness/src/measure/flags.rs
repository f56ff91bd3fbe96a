//! Whether a timed row should be believed.

use super::Failure;
use super::timing::WIDEST_INTERVAL;
use crate::machine::{self, WorkerActivity};
use crate::record::{Cache, Flag, Row, median};

/// The share of the time that a worker may wait for its CPU. Other contenders' workers going to
/// sleep take a few percent.
const MOST_WAITING: f64 = 0.15;
/// A row is in doubt if its interval is over [`WIDEST_INTERVAL`] and also spans this much of the
/// limit. Between 4% and 6% of the limit, no conclusion changes.
const WIDEST_IN_POINTS: f64 = 0.2;
/// A disturbance that moves the median by less than this is not worth a warning.
const LEAST_EFFECT: f64 = 0.1;
/// Shorter samples mostly fit between two of the scheduler's decisions.
const TIME_SLICE_NS: f64 = 2e6;
/// What a page fault costs, roughly.
const FAULT_NS: f64 = 1000.0;
/// A first-level TLB covers this much of small pages.
const TLB_REACH: u64 = 256 << 10;
/// How far the mean may be above the median, beyond what the limit's own samples show.
const HIGHEST_MEAN: f64 = 1.5;
/// The share of a call's time that may be the cost of calling at all.
const MOST_OVERHEAD: f64 = 0.1;

/// Flags a row whose median does not tell what the engine's work costs.
pub(super) fn flag_engine(row: &mut Row, turns_ns: &[f64]) {
    let Some(timing) = &row.timing else { return };
    if let Some(share) = row.of_limit().filter(|_| !row.counts_in_means()) {
        row.flags.push(Flag::OverLimit { share: share.value });
    }
    let skew = mean_over_median(&timing.samples_ns).max(mean_over_median(turns_ns));
    let machine = row
        .limit
        .as_ref()
        .map(|limit| mean_over_median(&limit.timing.samples_ns));
    if skew > HIGHEST_MEAN * machine.unwrap_or(1.0).max(1.0) {
        row.flags.push(Flag::Stalls {
            mean_over_median: skew,
        });
    }
    let is_large = |ns: &f64| *ns > MOST_OVERHEAD * timing.ns.value;
    if let Some(ns) = row.empty_call_ns.filter(is_large) {
        let share = ns / timing.ns.value;
        row.flags.push(Flag::Overhead { ns, share });
    }
}

fn mean_over_median(times: &[f64]) -> f64 {
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    median(times).map_or(1.0, |median| mean / median)
}

/// Flags what disturbed a timed row enough to change its reading, after [`flag_engine`]. Workers
/// off their node void it.
///
/// `cpus` are those that the workers were given, if any.
pub(super) fn flag_machine(
    row: &mut Row,
    seen: &WorkerActivity,
    cpus: &[usize],
    wants_huge_pages: bool,
) -> Result<(), Failure> {
    let Some(timing) = &row.timing else {
        return Ok(());
    };
    let share = row.of_limit().map_or(1.0, |share| share.value.min(1.0));
    let median = timing.ns.value;
    let sample_ns = median * timing.calls_per_sample as f64;
    // The median passes over interruptions, unless they hit most samples. Long samples may all be hit.
    let fastest = timing.samples_ns.iter().copied().fold(median, f64::min);
    let may_be_slowed = sample_ns > TIME_SLICE_NS || median > fastest * (1.0 + 2.0 * LEAST_EFFECT);
    let flags = &mut row.flags;
    let is_stray = |cpu: &&usize| !cpus.is_empty() && !cpus.contains(cpu);
    if let Some(&cpu) = seen.cpus.iter().find(is_stray) {
        if row.key.cpu_node.is_some() {
            return Err(Failure::skipped(Flag::StrayWorker { cpu }));
        }
        flags.push(Flag::StrayWorker { cpu });
    } else if let Some(count @ 2..) = seen.migrations.filter(|_| may_be_slowed) {
        flags.push(Flag::Migrations { count });
    }
    let is_stall = |flag: &Flag| matches!(flag, Flag::Stalls { .. });
    if seen.waiting > MOST_WAITING && (may_be_slowed || flags.iter().any(is_stall)) {
        // The wait explains the stalls, which are then not the engine's.
        flags.retain(|flag| !is_stall(flag));
        flags.push(Flag::Waited {
            share: seen.waiting,
        });
    }
    let faults = row.evidence.page_faults.unwrap_or(0);
    let faults_per_sample = faults as f64 / timing.samples_ns.len() as f64;
    if row.key.cache != Cache::Fresh
        && faults_per_sample > (LEAST_EFFECT * sample_ns / FAULT_NS).max(8.0)
    {
        flags.push(Flag::PageFaults { count: faults });
    }
    if let Some(share @ ..0.5) = row
        .evidence
        .huge_share
        .filter(|_| wants_huge_pages && row.bytes > TLB_REACH)
        && machine::huge_page_mode().is_some_and(|mode| mode != "never")
    {
        flags.push(Flag::FewHugePages { share });
    }
    let width = (timing.ns.high - timing.ns.low) / timing.ns.value;
    if width > WIDEST_INTERVAL && (width * share > WIDEST_IN_POINTS || width > 1.0) {
        flags.push(Flag::WideInterval { share: width });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Key, Node, Timing, testing};

    fn flags(change: impl FnOnce(&mut Row, &mut WorkerActivity)) -> Result<String, Failure> {
        let timing = Timing::new([&[70.0][..], &[100.0; 9]].concat(), 1).unwrap();
        let mut row = Row::measured(Key::default(), 1, timing, None);
        let mut seen = WorkerActivity {
            cpus: vec![2, 3],
            migrations: Some(0),
            waiting: 0.01,
        };
        change(&mut row, &mut seen);
        flag_machine(&mut row, &seen, &[2, 3], false).map(|()| row.flag_sentences())
    }

    #[test]
    fn each_disturbance_is_flagged_with_its_remedy() {
        assert_eq!(flags(|_, _| ()), Ok(String::new()));
        let noisy = Timing::new(vec![80.0, 100.0, 150.0], 1);
        for (flags, remedy) in [
            (flags(|_, seen| seen.waiting = 0.5), "taskset"),
            (flags(|_, seen| seen.migrations = Some(9)), "pin each"),
            (flags(|_, seen| seen.cpus.push(7)), "CPU 7"),
            (
                flags(|row, _| row.evidence.page_faults = Some(500)),
                "allocates",
            ),
            (flags(|row, _| row.timing = noisy), "--time"),
        ] {
            assert!(flags.unwrap().contains(remedy), "{remedy}");
        }
    }

    #[test]
    fn a_disturbance_that_changes_no_reading_is_not_flagged() {
        let steady = flags(|row, seen| {
            row.timing = Timing::new([&[100.0; 9][..], &[900.0]].concat(), 1);
            (seen.waiting, seen.migrations) = (0.5, Some(9));
        });
        assert_eq!(steady, Ok(String::new()));
        let far_below_the_limit = flags(|row, _| {
            *row = testing::row("copy u8 1 a", "naive", 100.0, 5.0);
            row.timing = Timing::new(vec![80.0, 100.0, 120.0], 1);
        });
        assert_eq!(far_below_the_limit, Ok(String::new()));
    }

    #[test]
    fn stalls_are_flagged_unless_the_limit_has_them_too() {
        let stalling = [&[100.0; 39][..], &[12_000.0]].concat();
        let flags = |samples: &[f64], turns: &[f64], limit: &[f64]| {
            let mut row = testing::row("copy u8 1 a", "mine", 100.0, 100.0);
            row.timing = Timing::new(samples.to_vec(), 1);
            row.limit.as_mut().unwrap().timing = Timing::new(limit.to_vec(), 1).unwrap();
            flag_engine(&mut row, turns);
            row.flag_sentences()
        };
        let even = [100.0; 40];
        assert!(flags(&stalling, &even, &even).contains("mean is 3.98x the median"));
        assert!(flags(&even, &stalling, &even).contains("stall"));
        assert_eq!(flags(&stalling, &stalling, &stalling), "");
        assert!(flags(&even, &even, &[160.0; 40]).contains("160% of the limit"));
    }

    #[test]
    fn stalls_on_a_busy_cpu_are_not_blamed_on_the_engine() {
        let busy = flags(|row, seen| {
            row.timing = Timing::new([&[100.0; 9][..], &[900.0]].concat(), 1);
            flag_engine(row, &[]);
            seen.waiting = 0.5;
        });
        assert!(busy.unwrap().starts_with("A worker waited"));
    }

    #[test]
    fn fresh_destinations_are_meant_to_fault() {
        let fresh = flags(|row, _| {
            (row.key.cache, row.evidence.page_faults) = (Cache::Fresh, Some(500));
        });
        assert_eq!(fresh, Ok(String::new()));
    }

    #[test]
    fn a_bound_row_is_void_if_a_worker_strayed() {
        let stray = flags(|row, seen| {
            row.key.cpu_node = Some(Node::Id(1));
            seen.cpus.push(0);
        });
        assert!(stray.unwrap_err().note.contains("CPU 0"));
    }
}
