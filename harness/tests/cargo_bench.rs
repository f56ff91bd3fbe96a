//! Users' functions under criterion. With `AS_BENCH` set, this program is a user's bench target.
//! Without, it runs itself that way and checks what comes of it.

use std::path::Path;
use std::process::{Command, ExitCode};

use layoutbench::{function, planned};

const AS_BENCH: &str = "AS_BENCH";

fn main() -> ExitCode {
    if let Ok(package) = std::env::var(AS_BENCH) {
        return layoutbench::bench::main(&package, functions());
    }
    // libtest's filters and flags are for the other tests.
    if std::env::args().len() == 1 {
        right_functions_are_timed_beside_our_kernels_and_have_baselines();
        a_function_that_fails_fails_the_run_and_costs_no_other_row();
    }
    ExitCode::SUCCESS
}

fn functions() -> Vec<layoutbench::Function> {
    let copy = "copy u8 4096 a";
    vec![
        function(
            "right",
            "copy u8 {4096,64} a",
            |_, src: &[u8], dst: &mut [u8]| dst.copy_from_slice(src),
        ),
        planned(
            "right-planned",
            "convert u8 f32 8x4 ab ab scale=1x4",
            |case| {
                assert_eq!((&case[..], case.threads), (&[8, 4][..], 1));
                case.pin(0);
                move |src: &[u8], dst: &mut [f32]| {
                    for (at, value) in dst.iter_mut().enumerate() {
                        *value = f32::from(src[at]) * case.scale[at % 4];
                    }
                }
            },
        ),
        function("bad-output", copy, |_, _: &[u8], dst: &mut [u8]| {
            dst.fill(0)
        }),
        function("bad-panic", copy, |dims, _: &[u8], _: &mut [u8]| {
            panic!("{} is too long", dims[0])
        }),
        function("bad-abort", copy, |_, _: &[u8], _: &mut [u8]| {
            std::process::abort()
        }),
    ]
}

/// Gives the exit status, and the engine, status and note of each row.
fn bench(folder: &Path, arguments: &str) -> (Option<i32>, Vec<[String; 3]>) {
    let results = folder.join("results");
    let _ = std::fs::remove_dir_all(&results);
    let quick =
        "--bench --warm-up-time 0.01 --measurement-time 0.02 --sample-size 10 --nresamples 1001";
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(quick.split(' ').chain(arguments.split(' ')));
    command
        .env(AS_BENCH, folder)
        .env("CRITERION_HOME", folder.join("criterion"));
    let output = command.output().unwrap();
    let run = results.read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(run.join("report.html").exists(), "{output:?}");
    let mut csv = csv::Reader::from_path(run.join("results.csv")).unwrap();
    let rows = csv.deserialize().map(|row| {
        let row: std::collections::HashMap<String, String> = row.unwrap();
        assert_eq!(row["status"] == "ok", !row["of_limit"].is_empty());
        ["engine", "status", "note"].map(|column| row[column].clone())
    });
    (output.status.code(), rows.collect())
}

fn right_functions_are_timed_beside_our_kernels_and_have_baselines() {
    let folder = tempfile::tempdir().unwrap();
    let (status, rows) = bench(
        folder.path(),
        "^right.*(4096|convert) --save-baseline before",
    );
    let engines = Vec::from_iter(rows.iter().map(|row| &row[0]));
    assert_eq!(
        engines,
        ["layoutbench", "right", "layoutbench", "right-planned"]
    );
    assert_eq!(status, Some(0), "{rows:?}");
    assert_eq!(
        bench(folder.path(), "^right/.*4096 --baseline before").0,
        Some(0)
    );
    let saved = folder
        .path()
        .join("criterion/right/copy u8 4096 a_1 thread");
    assert!(saved.join("before").exists() && saved.join("change").exists());
}

fn a_function_that_fails_fails_the_run_and_costs_no_other_row() {
    let folder = tempfile::tempdir().unwrap();
    let (status, mut rows) = bench(folder.path(), "4096");
    rows.sort();
    let statuses = Vec::from_iter(rows.iter().map(|row| &row[1]));
    assert_eq!(
        statuses,
        ["crashed", "wrong", "wrong", "ok", "ok"],
        "{rows:?}"
    );
    assert_eq!(rows[2][2], "it panicked: 4096 is too long");
    assert_eq!(status, Some(1));
}
