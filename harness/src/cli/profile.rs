//! `layoutbench profile`

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Outcome;
use super::contenders::Contenders;
use crate::cli::args::{CaseArgs, MeasureArgs};
use crate::cli::session;
use crate::measure::{Failure, Fixture, Limits, Monotonic, Need, Order};
use crate::record::Row;
use crate::units;

const EXAMPLES: &str = "\
Examples:
  layoutbench profile --case 'reorder f32 8x64x56x56 nchw nhwc'
  perf stat -d layoutbench profile --no-perf --time 10 --case 'copy u8 64x1048576 ab'

A release build has symbols. For source lines too, build with `cargo build --profile profiling`.";

const DEFAULT_SECONDS: f64 = 5.0;
/// Long, so that what happens between turns is lost in the profile.
const TURN: Duration = Duration::from_millis(100);

/// Loop one case under `perf record`
///
/// Only the loop is recorded: not the set-up, the reference or the limit. Here --threads defaults
/// to 1 and --time to 5.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Only loop, for a profiler that you start yourself
    #[arg(long)]
    no_perf: bool,
    /// One more argument for `perf record`, such as --perf-arg=-g (repeatable)
    #[arg(
        long,
        value_name = "ARG",
        allow_hyphen_values = true,
        conflicts_with = "no_perf"
    )]
    perf_arg: Vec<String>,
    #[command(flatten)]
    cases: CaseArgs,
    #[command(flatten)]
    measure: MeasureArgs,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    let contenders = Contenders::choose(&args.measure, &mut args.cases)?;
    ensure!(
        !args.cases.are_default() || contenders.has_users(),
        "name the case to loop, such as --case 'copy f32 8x64x56x56 nchw'"
    );
    let Some(cases) = contenders.cases(&args.cases, &args.measure, Vec::new)? else {
        return Ok(Outcome::Success);
    };
    let [case] = &cases[..] else {
        bail!(
            "a profile is of one case, and these are {}: add a --filter",
            cases.len()
        );
    };
    let seconds = *args.measure.time.get_or_insert(DEFAULT_SECONDS);
    let condition = &args.measure.only_condition("a profile")?;

    let load = || contenders.load_for(case);
    let mut session = session::open("profile", &args.measure, vec![*condition], load)?;
    let verified = session.with_fixture(case, condition, |fixture| {
        let mut plan = fixture.plan(0)?;
        fixture.verify(&mut plan)
    });
    let verified = verified.flatten();
    let data = session.path().join("perf.data");
    let perf = match verified.is_ok() && !args.no_perf {
        true => Perf::attach(&data, &args.perf_arg)?,
        false => None,
    };
    let is_recorded = perf.is_some();
    let looped = verified.and_then(|()| {
        log::info!("looping `{case}` for {} s", units::short_number(seconds));
        session.with_fixture(case, condition, |fixture| repeat(fixture, seconds, perf))?
    });
    let row = looped.unwrap_or_else(|failure| session.untimed(case, condition, 0, failure));
    session.record([row])?;
    let outcome = session::finish(session)?;
    if is_recorded {
        let data = data.to_string_lossy();
        log::info!(
            "see the profile with: perf report -i {}",
            shlex::try_quote(&data)?
        );
    }
    Ok(outcome)
}

fn repeat(fixture: &mut Fixture, seconds: f64, perf: Option<Perf>) -> Result<Row, Failure> {
    let mut plans = [fixture.plan(0)?];
    fixture.calibrate(
        &mut plans[0],
        TURN.min(Duration::from_secs_f64(seconds / 10.0)),
    );
    let mut random = fastrand::Rng::new();
    Limits::of(Duration::from_secs_f64(seconds)).run_rounds(&Monotonic, |_| {
        fixture.take_turns(&mut plans, Order::ONCE, &mut random);
        (plans[0].failure.as_ref()).map_or(Need::Time, |_| Need::Nothing)
    });
    drop(perf);
    Ok(fixture.verified_row(&mut plans[0]))
}

/// `perf record`, sampling this process until dropped.
struct Perf(Child);

impl Perf {
    /// `None`, with a warning, where perf is not installed.
    fn attach(data: &Path, arguments: &[String]) -> Result<Option<Self>> {
        let mut perf = Command::new("perf");
        perf.args(["record", "--pid", &std::process::id().to_string()]);
        // perf starts this command once it is sampling, and stops when the command ends.
        perf.arg("--output").arg(data).args(arguments).args([
            "--",
            "sh",
            "-c",
            "echo; read _; true",
        ]);
        let mut perf = match perf.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                log::warn!("perf is not installed (Debian's linux-perf), so nothing is recorded");
                return Ok(None);
            }
            started => Self(started.context("cannot start perf")?),
        };
        let ready = perf.0.stdout.as_mut().expect("it is piped");
        ready.read_exact(&mut [0]).ok().context(
            "perf could not record: see its message above, or use --no-perf with another profiler",
        )?;
        Ok(Some(perf))
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        // Waiting closes the command's input first. perf reports its own failures.
        let _ = self.0.wait();
    }
}
