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
    sandbox
        .run(&format!("init --lang {language} --from ."))
        .exits(0);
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
fn functions_start_on_cache_lines_and_the_users_own_flags_still_apply() {
    let (c_check, rust_check) = (
        "#ifndef MINE\n#error\n#endif",
        "#[cfg(not(mine))] compile_error!(\"\");",
    );
    let config = "[target.'cfg(all())']\nrustflags = ['--cfg=mine']";
    for (language, file, check, variable) in [
        ("c", "engine.c", c_check, ("CFLAGS", "-O1 -DMINE")),
        ("cpp", "engine.cpp", c_check, ("CXXFLAGS", "-O1 -DMINE")),
        (
            "rust",
            "benches/layouts.rs",
            rust_check,
            ("RUSTFLAGS", "--cfg=mine"),
        ),
        ("rust", "benches/layouts.rs", rust_check, ("UNUSED", "")),
    ] {
        let sandbox = Sandbox::new();
        committed_start(&sandbox, language);
        sandbox.write(file, sandbox.read(file) + check);
        if variable.0 == "UNUSED" {
            sandbox.write(".cargo/config.toml", config);
        }
        let mut list = sandbox.command("run --list");
        list.env_remove("RUSTFLAGS")
            .env(variable.0, variable.1)
            .env("XDG_CACHE_HOME", sandbox.path(".git"));
        Finished::of(&mut list).exits(0);
        let symbols = sandbox.shell("nm $(find .git/layoutbench -path '*/tree/*' -name '*.so')");
        let code = symbols
            .lines()
            .filter(|line| line.contains("layoutbench_") && !line.contains(".cold"));
        let offsets = Vec::from_iter(code.filter_map(|line| {
            let (address, rest) = line.split_once(' ')?;
            let address = u64::from_str_radix(address, 16).ok()?;
            rest.starts_with(['t', 'T', 'W']).then_some(address % 64)
        }));
        assert!(
            offsets.len() >= 3 && offsets.iter().all(|&offset| offset == 0),
            "{symbols}"
        );
    }
}

#[test]
fn a_project_from_the_first_release_still_runs_even_on_commits_from_before_it() {
    let sandbox = Sandbox::new();
    git(&sandbox, "init --quiet");
    git(&sandbox, "commit --quiet --allow-empty --message start");
    let released = crate::libraries::fixture("first-release");
    sandbox.shell(&format!("cp '{}'/* .", released.display()));
    run_in(&sandbox, "", GATE).exits(0);
    run_in(&sandbox, "", "run --threads 1 --time 0.01 --out beside").exits(0);
    let rows = sandbox.rows("beside");
    assert_eq!((rows.len(), &*rows[0]["engine"]), (6, "libengine.so"));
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
    let broken = sandbox.read(engine).replace("row = 0", "row = 1");
    sandbox.write(engine, broken);
    run_in(&sandbox, "src", GATE).exits(1).prints("wrong");
}

#[test]
fn nothing_is_written_if_a_file_is_in_the_way() {
    let sandbox = Sandbox::new();
    sandbox.write(".github/workflows/layoutbench.yml", "mine");
    let init = sandbox.run("init --lang rust --from .").exits(2);
    init.complains("layoutbench.yml exists");
    assert_eq!(sandbox.read(".github/workflows/layoutbench.yml"), "mine");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}

#[test]
fn the_workflow_goes_to_the_root_of_the_repository() {
    let sandbox = Sandbox::new();
    sandbox.write("cpu: kernels/README", "");
    git(&sandbox, "init --quiet");
    run_in(
        &sandbox,
        "cpu: kernels",
        "init --lang c --from git@example.com:a/b",
    )
    .exits(0);
    let workflow = sandbox.read(".github/workflows/layoutbench.yml");
    assert!(workflow.contains(r#"working-directory: "./cpu: kernels""#));
    assert!(workflow.contains(r#"PACKAGE: "git+ssh://git@example.com/a/b""#));
    assert!(!workflow.contains("vars."));
}

#[test]
fn flags_override_the_file() {
    let sandbox = Sandbox::new();
    committed_start(&sandbox, "c");
    sandbox.write("one.txt", "reorder f32 64x256 ab ba");
    let settings = "\u{feff}build = 'false'\r\nlib = 'libengine.so'\r\n\
                    cases = ['one.txt']\r\nthreshold = 777\r\n";
    sandbox.write("layoutbench.toml", settings);
    let list = |flags: &str| sandbox.run(&format!("gate --list {flags}")).exits(0).stdout;
    assert_eq!(list(""), "reorder f32 64x256 ab ba\n");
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
