//! `layoutbench init`, and the `layoutbench.toml` that it writes.

use std::process::Command;

use crate::support::{Finished, Sandbox};

/// Noise cannot reach this threshold, so only a wrong engine or a failed build fails the gate.
const GATE: &str = "gate --base HEAD --time 0.02 --threshold 1000 --out run";

fn git(sandbox: &Sandbox, arguments: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    git.args(arguments.split(' ')).current_dir(sandbox.path(""));
    Finished::of(&mut git).exits(0);
}

fn committed_start(sandbox: &Sandbox, language: &str) {
    git(sandbox, "init --quiet");
    sandbox.run(&format!("init --lang {language}")).exits(0);
    git(sandbox, "add .");
    git(sandbox, "commit --quiet --message start");
}

fn run_in(sandbox: &Sandbox, folder: &str, arguments: &str) -> Finished {
    let mut command = sandbox.command(arguments);
    command.env("XDG_CACHE_HOME", sandbox.path(".git/cache"));
    Finished::of(command.current_dir(sandbox.path(folder)))
}

#[test]
fn every_language_starts_with_an_engine_that_passes_the_gate() {
    for language in ["c", "cpp", "rust"] {
        let sandbox = Sandbox::new();
        committed_start(&sandbox, language);
        assert!(sandbox.read("engine.h").contains("layoutbench_plan"));
        let gate = run_in(&sandbox, "", GATE).exits(0);
        for compiler_warning in ["[-W", "-->"] {
            assert!(!gate.stderr.contains(compiler_warning), "{}", gate.stderr);
        }
        let rows = sandbox.rows("run");
        assert_eq!(rows.len(), 6, "three cases, on two sides");
        assert!(rows.iter().all(|row| row["status"] == "ok"));
    }
}

#[test]
fn every_language_starts_its_functions_on_cache_lines() {
    for language in ["c", "cpp", "rust"] {
        let sandbox = Sandbox::new();
        committed_start(&sandbox, language);
        let settings = sandbox.read("layoutbench.toml");
        let setting = |key: &str| {
            let line = settings.lines().find(|line| line.starts_with(key));
            line.unwrap().split('"').nth(1).unwrap()
        };
        let mut build = Command::new("sh");
        let script = format!("{} >&2 && nm -D {}", setting("build"), setting("lib"));
        build.args(["-c", &script]).current_dir(sandbox.path(""));
        for flags in ["CFLAGS", "CXXFLAGS", "RUSTFLAGS"] {
            build.env_remove(flags);
        }
        let symbols = Finished::of(&mut build).exits(0).stdout;
        let exports = symbols
            .lines()
            .filter_map(|line| line.split_once(" T layoutbench_"));
        let offsets = Vec::from_iter(
            exports.map(|(address, _)| u64::from_str_radix(address, 16).unwrap() % 64),
        );
        assert!(
            offsets.len() >= 3 && offsets.iter().all(|&offset| offset == 0),
            "{symbols}"
        );
    }
}

#[test]
fn a_project_with_its_own_build_is_gated_from_any_of_its_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("Makefile", "mine");
    sandbox.write(".gitignore", "mine");
    sandbox.write("src/kernel.c", "");
    committed_start(&sandbox, "c");
    assert_eq!(
        sandbox.read("Makefile") + &sandbox.read(".gitignore"),
        "minemine"
    );

    let engine = "layoutbench-engine/engine.c";
    let broken = sandbox.read(engine).replace("move(p, 0, src, dst);", "");
    sandbox.write(engine, broken);
    run_in(&sandbox, "src", GATE).exits(1).prints("wrong");
}

#[test]
fn nothing_is_written_if_a_file_is_in_the_way() {
    let sandbox = Sandbox::new();
    sandbox.write(".github/workflows/layoutbench.yml", "mine");
    let init = sandbox.run("init --lang rust").exits(2);
    init.complains("layoutbench.yml exists");
    assert_eq!(sandbox.read(".github/workflows/layoutbench.yml"), "mine");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}

#[test]
fn the_workflow_goes_to_the_root_of_the_repository() {
    let sandbox = Sandbox::new();
    sandbox.write("cpu: kernels/README", "");
    git(&sandbox, "init --quiet");
    run_in(&sandbox, "cpu: kernels", "init --lang c").exits(0);
    let workflow = sandbox.read(".github/workflows/layoutbench.yml");
    assert!(workflow.contains(r#"working-directory: "./cpu: kernels""#));
}

#[test]
fn flags_override_the_file() {
    let sandbox = Sandbox::new();
    committed_start(&sandbox, "c");
    sandbox.write("one.txt", "copy u8 4096 a");
    let settings = "\u{feff}build = 'false'\r\nlib = 'libengine.so'\r\n\
                    cases = ['one.txt']\r\nthreshold = 777\r\n";
    sandbox.write("layoutbench.toml", settings);
    let list = |flags: &str| sandbox.run(&format!("gate --list {flags}")).exits(0).stdout;
    assert_eq!(list(""), "copy u8 4096 a\n");
    assert_eq!(list("--case 'copy u8 64 a'"), "copy u8 64 a\n");

    run_in(&sandbox, "", GATE)
        .exits(2)
        .complains("cannot build");
    for (out, flags, threshold) in [("file", "", 777), ("flag", "--threshold 888", 888)] {
        let gate = format!("gate --base HEAD --time 0.02 --build make --out {out} {flags}");
        run_in(&sandbox, "", &gate).exits(0);
        let used = &sandbox.run_json(out)["verdicts"]["threshold_percent"];
        assert_eq!(used.as_f64(), Some(threshold.into()));
    }

    sandbox.write("layoutbench.toml", "# ours\nthreshhold = 3");
    let gate = sandbox.run("gate --base HEAD").exits(2);
    gate.complains(
        "layoutbench.toml: line 2: there is no key `threshhold`; did you mean `threshold`",
    );
}
