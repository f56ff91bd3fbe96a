//! The start and the end of every measuring command.

use std::time::Duration;

use anyhow::Result;

use super::args::MeasureArgs;
use super::{Outcome, output};
use crate::cases::Case;
use crate::engines::Engine;
use crate::measure::{Condition, Session, Trial};
use crate::record::{Invocation, Run, Status};
use crate::{report, units};

/// Starts a run of the subcommand `kind`, on the engines that `load` gives. See [`Session::start`] for
/// what must come before.
pub(super) fn start(
    kind: &str,
    args: &MeasureArgs,
    load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>,
) -> Result<Session> {
    open(kind, args, args.own_conditions()?, load)
}

/// As [`start`], with other conditions than the flags multiply out to.
pub(super) fn open(
    kind: &str,
    args: &MeasureArgs,
    conditions: Vec<Condition>,
    load: impl FnOnce() -> Result<Vec<Box<dyn Engine>>>,
) -> Result<Session> {
    let invocation = Invocation {
        time_seconds: args.seconds(),
        ..invocation(kind, args)
    };
    let mut session = Session::start(
        invocation,
        args.out.as_deref(),
        conditions,
        args.isa,
        args.timeout(),
        load,
    )?;
    session.plan_by(args.planning.planning());
    if args.offset.is_empty() {
        session.choose_offsets(args.also_misaligned.clone());
    }
    Ok(session)
}

/// Measures every case under every condition.
pub(super) fn measure_all(session: &mut Session, cases: &[Case]) -> Result<()> {
    let work = work(session, cases);
    measure_each(session, &work)
}

/// Each case with each of its conditions.
pub(super) fn work<'a>(session: &Session, cases: &'a [Case]) -> Vec<(&'a Case, Condition)> {
    let each = |case| {
        session
            .conditions_of(case)
            .into_iter()
            .map(move |on| (case, on))
    };
    cases.iter().flat_map(each).collect()
}

pub(super) fn measure_each(session: &mut Session, work: &[(&Case, Condition)]) -> Result<()> {
    // Saved now, the names outlast a crash.
    (work.iter()).for_each(|(case, _)| session.run_mut().remember_name(case));
    session.save()?;
    let progress = output::progress(work.len());
    for (case, condition) in work {
        progress.set_message(case.name());
        session.measure(case, condition)?;
        progress.inc(1);
    }
    Ok(())
}

/// Measures the trials in turns with each other.
pub(super) fn measure_in_rounds(
    session: &mut Session,
    trials: &[Trial],
    deadline: Option<Duration>,
) -> Result<()> {
    let progress = output::progress(100);
    progress.set_message(format!("{} in turns", units::count(trials.len(), "case")));
    session.measure_in_rounds(trials, deadline, |done| {
        progress.set_position((100.0 * done) as u64)
    })
}

/// Writes the report, prints the results, and says how the run went.
pub(super) fn finish(session: Session) -> Result<Outcome> {
    let mut folder = session.close();
    super::report::publish(&mut folder)?;
    Ok(outcome(folder.run()))
}

/// As [`finish`], but it prints what `json` makes of the run.
pub(super) fn finish_as_json(
    session: Session,
    json: fn(&Run) -> serde_json::Value,
) -> Result<Outcome> {
    let mut folder = session.close();
    report::write_beside(&mut folder)?;
    output::print(format_args!("{:#}", json(folder.run())))?;
    Ok(outcome(folder.run()))
}

fn outcome(Run { rows, verdicts, .. }: &Run) -> Outcome {
    if let Some(verdicts) = verdicts {
        Outcome::from(verdicts)
    } else if rows.iter().any(|row| row.status.is_failure()) {
        Outcome::Failed
    } else if rows.iter().any(|row| row.status == Status::Ok) {
        Outcome::Success
    } else {
        let reason = rows.first().map(|row| format!(": {}", row.note));
        log::error!("nothing could be measured{}", reason.unwrap_or_default());
        Outcome::Unusable
    }
}

/// It has this process's command, but for `--out`, with which that could not be repeated.
pub(super) fn invocation(kind: &str, args: &MeasureArgs) -> Invocation {
    let words = super::invocation::arguments().iter();
    let words = words.map(|word| word.to_string_lossy().into_owned());
    let whole = Invocation {
        kind: kind.into(),
        command: ["layoutbench".into()].into_iter().chain(words).collect(),
        label: args.label.clone(),
        ..Invocation::default()
    };
    whole.without_flag("--out")
}
