//! The harness's side of `cargo bench`.
//!
//! criterion decides how many calls to time, and when. The calls are made here, on the buffers and
//! pinned pools of any other run, after the same verification, and in turns with the limit.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::Result;

use crate::cases::{Case, Suite};
use crate::cli;
use crate::cli::Outcome;
use crate::cli::args::MeasureArgs;
use crate::cli::numa::main_memory_cases;
use crate::cli::output;
use crate::cli::session;
use crate::machine::{NodeChoice, Topology};
use crate::measure::{ALL_THREADS, Budget, Condition, Failure, Fixture, Order, Session};
use crate::record::{self, Node, Row};
use crate::units;

/// For criterion's `measurement_time`.
pub const MEASUREMENT_TIME: Duration = Duration::from_millis(1500);

/// One case in one place.
#[non_exhaustive]
pub struct Benchmark {
    /// The operation, or the pair of nodes.
    pub group: String,
    /// The rest of the case, and the threads.
    pub name: String,
    /// What one call moves.
    pub bytes: u64,
    case: Case,
    condition: Condition,
}

/// Gives `register` each benchmark, with a function that times a number of its calls. What is
/// timed becomes a run under `results`.
pub fn main(
    results: &Path,
    mut register: impl FnMut(&Benchmark, &mut dyn FnMut(u64) -> Duration),
) -> ExitCode {
    output::show_log();
    cli::exit_code(run(results, &mut register)).into()
}

type Register<'a> = dyn FnMut(&Benchmark, &mut dyn FnMut(u64) -> Duration) + 'a;

fn run(results: &Path, register: &mut Register) -> Result<Outcome> {
    let benchmarks = benchmarks()?;
    let out = record::new_folder(results, "bench")?;
    let args = MeasureArgs {
        out: Some(out.clone()),
        time: Some(MEASUREMENT_TIME.as_secs_f64()),
        ..MeasureArgs::default()
    };
    let conditions = benchmarks.iter().map(|benchmark| benchmark.condition);
    let mut session = session::start_on("bench", &args, conditions.collect())?;
    let words = Vec::from_iter(std::env::args().skip(1));
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let own_words = words.iter().filter(|word| *word != "--bench").cloned();
    let command = ["cargo", "bench", "--"].map(String::from).into_iter();
    session.run_mut().settings.command = command.chain(own_words).collect();

    for benchmark in &benchmarks {
        if let Some(row) = measure(&mut session, benchmark, register) {
            session.record(row)?;
        }
    }
    // Under `cargo test` or --test, criterion makes a single call of each.
    let rows = &session.run().rows;
    let is_measured = has("--bench") && !has("--test") && !rows.is_empty();
    if is_measured || rows.iter().any(|row| row.status.is_failure()) {
        return session::finish(session);
    }
    std::fs::remove_dir_all(out)?;
    Ok(Outcome::Success)
}

/// The suite `quick` on one thread and on all, then main memory for each pair of nodes.
fn benchmarks() -> Result<Vec<Benchmark>> {
    let benchmark = |group: String, name: &str, case: &Case, condition: Condition| Benchmark {
        group,
        name: format!("{name}/{}", units::count(condition.threads, "thread")),
        bytes: case.bytes(),
        case: case.clone(),
        condition,
    };
    let mut benchmarks = Vec::new();
    let unbound = MeasureArgs::default().own_conditions()?;
    for case in Suite::Quick.cases() {
        let line = case.to_string();
        let (op, rest) = line.split_once(' ').expect("a case has several words");
        benchmarks.extend(
            unbound
                .iter()
                .map(|&on| benchmark(op.into(), rest, &case, on)),
        );
    }

    let topology = Topology::get();
    let survey = NodeChoice::default().survey(false, topology);
    let placements = survey.map_or(Vec::new(), |(placements, _)| placements);
    let all_threads = MeasureArgs {
        threads: vec![ALL_THREADS],
        ..MeasureArgs::default()
    };
    for case in main_memory_cases(topology) {
        for on in all_threads.conditions(&placements, topology) {
            if let (Some(Node::Id(cpu)), Some(Node::Id(memory))) =
                (on.placement.cpu, on.placement.src)
                && on.placement.src == on.placement.dst
            {
                let group = format!("numa-cpu{cpu}-memory{memory}");
                benchmarks.push(benchmark(group, &case.to_string(), &case, on));
            }
        }
    }
    Ok(benchmarks)
}

/// Unwinds out of criterion, which has no other way to give a benchmark up.
struct Abandoned;

/// `None` if criterion's filter passes the benchmark over, in which case nothing was set up.
fn measure(session: &mut Session, benchmark: &Benchmark, register: &mut Register) -> Option<Row> {
    let Benchmark {
        case, condition, ..
    } = benchmark;
    let (ask, requests) = channel();
    let (answer, times) = channel();
    let server = move || {
        let first = requests.recv().ok()?;
        let row = session.with_fixture(case, condition, move |fixture| {
            serve(fixture, first, requests, answer)
        });
        Some(
            row.flatten()
                .unwrap_or_else(|failure| session.untimed(case, condition, 0, failure)),
        )
    };
    std::thread::scope(|scope| {
        let server = scope.spawn(server);
        let mut time = move |calls| {
            let time = ask.send(calls).ok().and_then(|()| times.recv().ok());
            time.unwrap_or_else(|| resume_unwind(Box::new(Abandoned)))
        };
        let registered = catch_unwind(AssertUnwindSafe(|| register(benchmark, &mut time)));
        drop(time);
        let row = server.join().unwrap_or_else(|panic| resume_unwind(panic));
        match (registered, &row) {
            (Err(panic), _) if !panic.is::<Abandoned>() => resume_unwind(panic),
            (Err(_), Some(row)) => {
                output::warn(format_args!("`{case}` is {}: {}", row.status, row.note))
            }
            _ => {}
        }
        row
    })
}

/// Answers each request for a number of calls with their time.
fn serve(
    fixture: &mut Fixture,
    first: u64,
    requests: Receiver<u64>,
    times: Sender<Duration>,
) -> Result<Row, Failure> {
    let mut plans = [fixture.plan(0)?];
    fixture.verify(&mut plans[0])?;
    let turn = Budget(MEASUREMENT_TIME).turn();
    fixture.pick_fastest_limit(turn);
    fixture.calibrate(&mut plans[0], turn);
    let mut random = fastrand::Rng::new();
    for calls in [first].into_iter().chain(requests) {
        // criterion's warm-up doubles the calls each time, and its real samples all have as many.
        if plans[0].pace.calls != calls {
            plans[0].pace.calls = calls;
            fixture.forget_samples(&mut plans[0]);
        }
        fixture.take_turns(&mut plans, Order::ONCE, &mut random);
        let [plan] = &plans;
        let Some(nanoseconds) = plan.samples.last().filter(|_| plan.failure.is_none()) else {
            break;
        };
        // If criterion has gone, so has the next request.
        let _ = times.send(Duration::from_secs_f64(nanoseconds * calls as f64 / 1e9));
    }
    Ok(fixture.verified_row(&mut plans[0]))
}
