//! `cargo bench`, for a user's functions or for the project's own kernels.
//!
//! criterion decides how many calls to time, and when. The calls are made here, on the buffers and
//! pinned pools of any other run, after the same verification, and in turns with our kernels and
//! the limit.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::Result;
use criterion::{Criterion, SamplingMode, Throughput};
use layoutbench_function::{Function, ffi};

use super::args::MeasureArgs;
use super::numa::main_memory_cases;
use super::{Outcome, exit_code, output, session};
use crate::analysis::stats::grouped;
use crate::cases::{Case, Suite};
use crate::engines::{self, BUILT_IN, Engine};
use crate::machine::{NodeChoice, Topology};
use crate::measure::{ALL_THREADS, Budget, Condition, Fixture, Order, Session, TimedPlan};
use crate::record::{self, Node, Row};
use crate::units;

const MEASUREMENT_TIME: Duration = Duration::from_millis(1500);

/// One engine on one case in one place.
struct Benchmark {
    group: String,
    name: String,
    /// Its place among the session's.
    engine: usize,
    case: Case,
    condition: Condition,
}

/// Times the functions, or without any the project's own kernels. What is timed becomes a run under
/// `results`, beside the lock file of the package in the folder `package`.
pub fn main(package: &str, functions: Vec<Function>) -> ExitCode {
    output::show_log();
    exit_code(run(Path::new(package), functions)).into()
}

fn run(package: &Path, functions: Vec<Function>) -> Result<Outcome> {
    // Set here and not on the groups, so that criterion's own flags can override them.
    let mut criterion = Criterion::default()
        .sample_size(30)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(MEASUREMENT_TIME)
        .nresamples(20_000)
        .configure_from_args();
    let threaded = Vec::from_iter(functions.iter().filter_map(ffi::name_if_threaded));
    let mut engines = engines::of_functions(functions)?;
    let benchmarks = match engines.is_empty() {
        true => own_benchmarks()?,
        false => benchmarks_of(&engines, &threaded)?,
    };
    let ours = engines.len();
    engines.extend(engines::load_all(&[BUILT_IN.into()])?);

    let workspace = (package.ancestors()).find(|folder| folder.join("Cargo.lock").exists());
    let out = record::new_folder(&workspace.unwrap_or(package).join("results"), "bench")?;
    let args = MeasureArgs {
        out: Some(out.clone()),
        time: Some(MEASUREMENT_TIME.as_secs_f64()),
        ..MeasureArgs::default()
    };
    let conditions = benchmarks.iter().map(|benchmark| benchmark.condition);
    let mut session = session::open("bench", &args, conditions.collect(), || Ok(engines))?;
    let words = Vec::from_iter(std::env::args().skip(1));
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let own_words = words.iter().filter(|word| *word != "--bench").cloned();
    let command = ["cargo", "bench", "--"].map(String::from).into_iter();
    session.run_mut().settings.command = command.chain(own_words).collect();

    for (_, alike) in grouped(&benchmarks, |it| it.condition.key(&it.case)) {
        // After a crash the run goes on in a new process. Our row comes with those of the others.
        if !session.is_recorded(&alike[0].case, &alike[0].condition, ours) {
            let rows = measure(&mut session, &mut criterion, &alike, ours);
            session.record(rows)?;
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

impl Benchmark {
    fn new(group: &str, name: &str, engine: usize, case: &Case, condition: Condition) -> Self {
        Self {
            group: group.to_owned(),
            name: format!("{name}/{}", units::count(condition.threads, "thread")),
            engine,
            case: case.clone(),
            condition,
        }
    }
}

/// Each function's cases on one thread, and on all for the engines named in `threaded`.
fn benchmarks_of(engines: &[Box<dyn Engine>], threaded: &[String]) -> Result<Vec<Benchmark>> {
    let (conditions, mut benchmarks) = (MeasureArgs::default().own_conditions()?, Vec::new());
    for (index, engine) in engines.iter().enumerate() {
        let is_threaded = threaded.iter().any(|name| name == engine.name());
        for case in engine.cases() {
            let conditions = conditions
                .iter()
                .filter(|on| is_threaded || on.threads == 1);
            let on = |&on| Benchmark::new(engine.name(), &case.name(), index, &case, on);
            benchmarks.extend(conditions.map(on));
        }
    }
    Ok(benchmarks)
}

/// The suite `quick` on one thread and on all, then main memory for each pair of nodes.
fn own_benchmarks() -> Result<Vec<Benchmark>> {
    let (unbound, mut benchmarks) = (MeasureArgs::default().own_conditions()?, Vec::new());
    for case in Suite::Quick.cases() {
        let line = case.to_string();
        let (op, rest) = line.split_once(' ').expect("a case has several words");
        benchmarks.extend((unbound.iter()).map(|&on| Benchmark::new(op, rest, 0, &case, on)));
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
                benchmarks.push(Benchmark::new(&group, &case.to_string(), 0, &case, on));
            }
        }
    }
    Ok(benchmarks)
}

/// Unwinds out of criterion, which has no other way to give a benchmark up.
struct Abandoned;

/// An engine's place, and the calls that criterion wants timed.
type Request = (usize, u64);

/// The rows of benchmarks that share their case and place, and that of engine `ours`. Nothing is
/// set up if criterion's filter passes them all over.
fn measure(
    session: &mut Session,
    criterion: &mut Criterion,
    alike: &[&Benchmark],
    ours: usize,
) -> Vec<Row> {
    let Benchmark {
        case, condition, ..
    } = alike[0];
    let ((ask, requests), (answer, times)) = (channel::<Request>(), channel());
    let server = move || {
        let Ok(first) = requests.recv() else {
            return Vec::new();
        };
        let serve = |fixture: &mut Fixture| serve(fixture, ours, first, requests, answer);
        let rows = session.with_fixture(case, condition, serve);
        rows.unwrap_or_else(|failure| vec![session.untimed(case, condition, first.0, failure)])
    };
    std::thread::scope(move |scope| {
        let server = scope.spawn(server);
        for benchmark in alike {
            let time = |calls| {
                let time = ask
                    .send((benchmark.engine, calls))
                    .ok()
                    .and_then(|()| times.recv().ok()?);
                time.unwrap_or_else(|| resume_unwind(Box::new(Abandoned)))
            };
            let mut group = criterion.benchmark_group(&benchmark.group);
            group.sampling_mode(SamplingMode::Flat);
            group.throughput(Throughput::BytesDecimal(case.bytes()));
            let register = || _ = group.bench_function(&benchmark.name, |it| it.iter_custom(time));
            match catch_unwind(AssertUnwindSafe(register)) {
                Err(panic) if !panic.is::<Abandoned>() => resume_unwind(panic),
                _ => {}
            }
        }
        drop(ask);
        server.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Answers each request with the time of its calls, or with `None` if the engine has failed.
fn serve(
    fixture: &mut Fixture,
    ours: usize,
    first: Request,
    requests: Receiver<Request>,
    times: Sender<Option<Duration>>,
) -> Vec<Row> {
    let (turn, mut random) = (Budget(MEASUREMENT_TIME).turn(), fastrand::Rng::new());
    let (mut joined, mut plans, mut rows) = (Vec::new(), Vec::<TimedPlan>::new(), Vec::new());
    fixture.pick_fastest_limit(turn);
    for (engine, calls) in [first].into_iter().chain(requests) {
        for engine in [ours, engine] {
            if joined.contains(&engine) {
                continue;
            }
            match fixture.plan(engine) {
                Ok(mut plan) => {
                    plan.failure = fixture.verify(&mut plan).err();
                    if plan.failure.is_none() {
                        fixture.probe(&mut plan);
                        fixture.calibrate(&mut plan, turn);
                        // The rows are of the rounds that all took part in.
                        plans
                            .iter_mut()
                            .for_each(|plan| fixture.forget_samples(plan));
                    }
                    plans.push(plan);
                }
                Err(failure) => rows.push(fixture.untimed(engine, failure)),
            }
            joined.push(engine);
        }
        let own = plans.iter().position(|plan| plan.contender.index == engine);
        let time = own
            .filter(|&own| plans[own].failure.is_none())
            .and_then(|own| {
                let turns = calls.div_ceil(plans[own].pace.calls) as usize;
                let earlier = plans[own].samples.len();
                fixture.take_turns(&mut plans, Order::of(turns, 1), &mut random);
                let mean_ns = plans[own].samples[earlier..].iter().sum::<f64>() / turns as f64;
                (plans[own].failure.is_none())
                    .then(|| Duration::from_secs_f64(mean_ns * calls as f64 / 1e9))
            });
        // If criterion has gone, so has the next request.
        let _ = times.send(time);
    }
    rows.extend(plans.iter_mut().map(|plan| fixture.verified_row(plan)));
    rows
}
