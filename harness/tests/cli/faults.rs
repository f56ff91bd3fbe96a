//! Engines, settings and texts that could give a false pass or a false number.

use std::process::Command;

use crate::libraries::{CHOSEN, SOUND, cc, cc_flawed, fixture};
use crate::support::{CsvRow, Finished, Sandbox, number};

const QUICKLY: &str = "--threads 1 --time 0.002 --out run";

fn with_flaw(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&cc_flawed("libflawed.so", flags));
    sandbox.write("cases.txt", format!("{CHOSEN}\n{SOUND}"));
    sandbox
}

fn run_flawed(sandbox: &Sandbox, flags: &str) -> Finished {
    sandbox.run(&format!("run cases.txt --engine ./libflawed.so {flags}"))
}

fn statuses(rows: &[CsvRow]) -> Vec<&str> {
    rows.iter().map(|row| &*row["status"]).collect()
}

#[test]
fn a_hang_or_an_exit_costs_only_its_own_row() {
    for (flaw, reason) in [
        ("HANGS_RUNNING", "did not return within 1 s"),
        ("HANGS_PLANNING", "did not return within 1 s"),
        ("EXITS_RUNNING", "exited with status 0"),
    ] {
        let sandbox = with_flaw(&format!("-DFLAW={flaw}"));
        run_flawed(&sandbox, &format!("--timeout 1 {QUICKLY}"))
            .exits(1)
            .complains(reason);
        let rows = sandbox.rows("run");
        assert_eq!(statuses(&rows), ["crashed", "ok"], "{flaw}");
        assert!(rows[0]["note"].contains(reason));
    }
}

#[test]
fn the_time_limit_is_for_one_call_and_not_for_a_turn() {
    let sandbox = with_flaw("-DMICROSECONDS=20000");
    // A profile's turn has several calls, and the loop lasts longer than the limit.
    let flags = "--engine ./libflawed.so --no-perf --time 1.5 --timeout 1 --out run";
    sandbox
        .run(&format!("profile --case '{CHOSEN}' {flags}"))
        .exits(0);
}

#[test]
fn a_library_that_fails_while_loading_is_named() {
    for (flaw, cause) in [
        ("EXITS_LOADING", "exited with status 0"),
        ("CRASHES_LOADING", "SIGSEGV"),
        ("HANGS_LOADING", "did not return"),
    ] {
        let sandbox = with_flaw(&format!("-DFLAW={flaw}"));
        run_flawed(&sandbox, &format!("--timeout 1 {QUICKLY}"))
            .exits(1)
            .complains("./libflawed.so crashed while loading")
            .complains(cause);
    }
    let sandbox = with_flaw("-DFLAW=CRASHES_LOADING");
    sandbox.shell(&cc_flawed("libsound.so", ""));
    let gate = sandbox.run("gate cases.txt --base ./libflawed.so --head ./libsound.so");
    gate.exits(1)
        .complains("base (")
        .complains("libflawed.so) crashed while loading");
}

#[test]
fn an_engine_may_change_the_working_directory() {
    let sandbox = with_flaw("-DFLAW=CHANGES_DIRECTORY");
    sandbox.shell(&format!(
        "mkdir elsewhere; {}",
        cc_flawed("libsound.so", "")
    ));
    run_flawed(&sandbox, &format!("--engine libsound.so {QUICKLY}")).exits(0);
    assert_eq!(statuses(&sandbox.rows("run")), ["ok"; 4]);
    assert!(sandbox.path("run/report.html").exists());
    run_flawed(&sandbox, "--threads 1 --time 0.002").exits(0);
    assert_eq!(
        sandbox.shell("ls results/*/report.html elsewhere/ | grep -c html"),
        "1\n"
    );
}

#[test]
fn an_engine_that_remembers_its_last_call_is_wrong() {
    let sandbox = with_flaw("-DFLAW=REMEMBERS_ITS_OUTPUT");
    run_flawed(&sandbox, QUICKLY)
        .exits(1)
        .complains("when called again");
    assert_eq!(statuses(&sandbox.rows("run")), ["wrong", "ok"]);
}

#[test]
fn stalls_that_the_median_hides_are_flagged() {
    let sandbox = with_flaw("-DFLAW=STALLS -DMICROSECONDS=1000");
    let flags = "--engine ./libflawed.so --threads 1 --time 0.4 --out run";
    sandbox
        .run(&format!("run --case '{CHOSEN}' {flags}"))
        .exits(0);
    let flags = &sandbox.rows("run")[0]["flags"];
    // On a loaded machine the limit stalls too, and the row is flagged for that.
    assert!(
        flags.contains("stall") || flags.contains("waited"),
        "{flags}"
    );
}

#[test]
fn a_write_that_fails_leaves_the_rows_before_it() {
    let sandbox = Sandbox::new();
    let arguments = format!("run --case 'copy u8 {{1..99}} a' {QUICKLY}");
    let script = format!("ulimit -f 24; exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &script, env!("CARGO_BIN_EXE_layoutbench")])
        .current_dir(sandbox.path(""));
    Finished::of(&mut shell).exits(2).complains("cannot write");
    let stored = sandbox.run_json("run");
    assert_eq!(stored["complete"], false);
    assert_eq!(
        stored["rows"].as_array().unwrap().len(),
        sandbox.rows("run").len()
    );
    assert!(!sandbox.rows("run").is_empty());
}

#[test]
fn no_text_of_the_users_reaches_a_ci_log_as_a_command() {
    let sandbox = Sandbox::new();
    let text = "x\n::error::a ##[error]b";
    for arguments in [
        format!("run --case '{SOUND}' --threads 1 --time 0.002 --label '{text}' --out '{text}'"),
        format!("report '{text}' --out other"),
        format!("run 'absent{text}'"),
        format!("run --threads '{text}'"),
        format!("run --engine './{text}.so'"),
    ] {
        let Finished { stdout, stderr, .. } = sandbox.run(&arguments);
        let output = stdout + &stderr;
        assert!(output.contains("error"), "{output}");
        let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
        assert!(!output.lines().any(is_command), "{output}");
    }
}

#[test]
fn threads_are_pinned_whatever_machine_hwloc_is_told_of() {
    let sandbox = Sandbox::new();
    let check = "#define _GNU_SOURCE\n#include <sched.h>\n#define layoutbench_plan simple_plan\n\
        #include \"simple.c\"\n#undef layoutbench_plan\n\
        void *layoutbench_plan(const layoutbench_case *c) {\n\
            cpu_set_t set;\n\
            sched_getaffinity(0, sizeof set, &set);\n\
            return c->cpus && CPU_COUNT(&set) == 1 ? simple_plan(c) : NULL;\n\
        }\n";
    sandbox.shell(&cc(&sandbox.write("pinned.c", check), "libpinned.so", ""));
    let mut command = sandbox.command(&format!(
        "run --case '{SOUND}' --engine ./libpinned.so {QUICKLY}"
    ));
    let finished = Finished::of(command.env("HWLOC_SYNTHETIC", "pack:2 core:4 pu:2")).exits(0);
    assert_eq!(
        finished.stderr.contains("HWLOC_SYNTHETIC is ignored"),
        cfg!(hwloc)
    );
    assert!(!finished.stderr.contains("counters"), "{}", finished.stderr);
}

#[test]
fn no_openmp_team_outlives_its_thread_count() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(&cc(&fixture("openmp.c"), "libopenmp.so", "-fopenmp"));
    let flags = "--engine ./libopenmp.so --threads 2,1 --time 0.002 --out run";
    sandbox
        .run(&format!("run --case '{SOUND}' {flags}"))
        .exits(0);
    let rows = sandbox.rows("run");
    assert_eq!(statuses(&rows), ["ok", "ok"]);
    assert_eq!(
        [&rows[0]["implementation"], &rows[0]["fallback"]],
        ["loops:openmp", ""]
    );
}

#[test]
fn an_engine_is_told_that_its_output_is_read_next() {
    let sandbox = Sandbox::new();
    let source = "#include \"simple.c\"\n#undef layoutbench_plan\n\
        void *layoutbench_plan(const layoutbench_case *c) { return c->read_next ? simple_plan(c) : NULL; }\n";
    let source = sandbox.write(
        "next.c",
        format!("#define layoutbench_plan simple_plan\n{source}"),
    );
    sandbox.shell(&cc(&source, "libnext.so", ""));
    sandbox.write(
        "cases.txt",
        "reorder f32 30x5 ab strides:64x2\ncopy u8 100 a",
    );
    let flags = format!("--engine ./libnext.so --cache warm,consumed {QUICKLY}");
    sandbox.run(&format!("run cases.txt {flags}")).exits(0);
    let rows = sandbox.rows("run");
    assert_eq!(statuses(&rows), ["skipped", "ok", "skipped", "ok"]);
    assert!(rows[1]["cache"] == "consumed" && number(&rows[1], "limit_gbps") > 0.0);
    assert_eq!(sandbox.run_json("run")["format"], 3);
}
