//! Faults that `gate` and `compare` must not pass, and harmless oddities that they must not fail.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::gate::{COMMIT, verdicts};
use crate::libraries::cc;
use crate::support::{Finished, Sandbox};

/// The fixture tells these cases apart by `p->rows`.
const GATE: &str = "gate --case 'copy u8 {2,3,4}x8 ab' --threshold 50 --out run";

/// A shell command that builds `fixtures/gated.c` into `library`.
pub fn cc_gated(library: &str, flags: &str) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/gated.c");
    cc(&source, library, flags)
}

fn gate(base: &str, head: &str, flags: &str) -> (Sandbox, Finished) {
    let sandbox = Sandbox::new();
    sandbox.shell(&[cc_gated("a.so", base), cc_gated("b.so", head)].join(";"));
    let finished = sandbox.run(&format!("{GATE} --base a.so --head b.so {flags}"));
    (sandbox, finished)
}

/// Checks that the summary, the page and JUnit agree on whether the run in `run` passed.
#[track_caller]
fn assert_reported(sandbox: &Sandbox, has_passed: bool, [failures, errors]: [usize; 2]) {
    for file in ["run/summary.md", "run/report.html"] {
        assert_eq!(sandbox.read(file).contains("Passed"), has_passed, "{file}");
    }
    let junit = sandbox.read("run/junit.xml");
    let counts = ["<failure", "<error"].map(|tag| junit.matches(tag).count());
    assert_eq!(counts, [failures, errors], "{junit}");
    assert!(junit.contains(&format!("failures=\"{failures}\" errors=\"{errors}\"")));
}

/// A repository in which make builds `libmine.so` from `mine.c`, by way of `mine.o`.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let link = cc_gated(
        "libmine.so",
        "mine.o '-DON_RUN=void spoil(void *); spoil(dst)'",
    );
    let rules = format!("libmine.so: mine.o\n\t{link}\nmine.o: mine.c\n\tcc -fPIC -c mine.c\n");
    sandbox.write("project/Makefile", rules);
    sandbox.write(
        "project/mine.c",
        "#include \"mine.h\"\nvoid spoil(char *dst) { *dst ^= BITS; }",
    );
    sandbox.write("project/mine.h", "#define BITS 0");
    sandbox.shell(&format!("cd project; git init -q; git add .; {COMMIT}"));
    sandbox
}

fn gate_project(sandbox: &Sandbox, build: &str, flags: &str) -> std::process::Command {
    sandbox.shell("rm -rf run");
    let gate = GATE.replace("--out run", "--out ../run --build-dir ../cache --base HEAD");
    let mut command = sandbox.command(&format!(
        "{gate} --build '{build}' --lib libmine.so {flags}"
    ));
    command.current_dir(sandbox.path("project"));
    command
}

#[test]
fn a_stale_object_does_not_stand_in_for_an_edited_source() {
    // The Makefile does not know of the header.
    for edit in [
        "sed -i.bak s/BITS/1/ mine.c",
        "echo '#define BITS 1' >mine.h",
    ] {
        let sandbox = project();
        sandbox.shell(&format!(
            "cd project; touch -t 202001010000 mine.c; make mine.o; {edit}"
        ));
        Finished::of(&mut gate_project(&sandbox, "make", "")).exits(1);
        assert_eq!(verdicts(&sandbox), ["wrong"; 3]);
    }
}

#[test]
fn a_stale_generated_source_is_made_again() {
    let sandbox = project();
    sandbox.shell(&format!(
        "cd project; git mv mine.h bits.txt; printf 'mine.o: mine.h\\nmine.h: bits.txt\\n\\tcp $< $@\\n' >>Makefile
         {COMMIT} -a; make mine.h; touch -t 202001010000 mine.h; echo '#define BITS 1' >bits.txt"
    ));
    Finished::of(&mut gate_project(&sandbox, "make", "")).exits(1);
    assert_eq!(verdicts(&sandbox), ["wrong"; 3]);
}

#[test]
fn nested_repositories_without_a_commit_are_built_as_they_are() {
    let sandbox = project();
    sandbox
        .shell("cd project; git init -q empty; git init -q new; git mv mine.h new.h; mv new.h new");
    sandbox.write("project/mine.h", "#include \"new/new.h\"");
    Finished::of(&mut gate_project(&sandbox, "make", "")).exits(0);
    let commit = sandbox.shell("git -C project rev-parse --short=10 HEAD");
    assert_eq!(
        sandbox.rows("run")[0]["user_commit"],
        format!("{}-dirty", commit.trim())
    );
}

/// Starts a child that outlives the build's shell, and holds the gate's stderr open while it lives.
const ENDLESS_BUILD: &str = "sleep 40 & echo started; wait";

#[test]
fn a_build_ends_with_its_time_limit() {
    let (sandbox, start) = (project(), Instant::now());
    let finished = Finished::of(&mut gate_project(
        &sandbox,
        ENDLESS_BUILD,
        "--build-timeout 0.2",
    ));
    finished.exits(2).complains("stopped after 0.2 s");
    assert!(start.elapsed() < Duration::from_secs(35));
}

#[test]
fn a_build_ends_with_the_gate() {
    use std::io::{BufRead, BufReader};
    let sandbox = project();
    let mut command = gate_project(&sandbox, ENDLESS_BUILD, "");
    let mut gate = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(gate.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "started"));
    let start = Instant::now();
    sandbox.shell(&format!("kill -TERM {}", gate.id()));
    assert!(!gate.wait().unwrap().success());
    lines.for_each(drop);
    assert!(start.elapsed() < Duration::from_secs(35));
}

#[test]
fn an_interrupted_gate_does_not_pass() {
    let interrupt = "'-DON_RUN=if (p->rows == 3) { kill(getppid(), SIGINT); pause(); }'";
    let (sandbox, finished) = gate("", interrupt, "--report-only");
    finished.exits(130).prints("Not passed");
    assert_eq!(verdicts(&sandbox)[1..], ["not-reached"; 2]);
    assert_reported(&sandbox, false, [0, 2]);
}

#[test]
fn a_gate_that_lacks_a_shard_does_not_pass() {
    let (sandbox, finished) = gate("", "", "--shard 1/3");
    finished.exits(0);
    sandbox.shell("mv run first");
    sandbox
        .run(&format!("{GATE} --base a.so --head b.so --shard 2/3"))
        .exits(0);
    sandbox.shell("mv run second");
    sandbox.run("report first second --out run").exits(0);
    assert_reported(&sandbox, false, [0, 1]);
}

#[test]
fn a_call_that_hangs_is_a_crash_and_the_gate_goes_on() {
    // Long after the first calls, which verify it.
    let hang = "'-DON_RUN=if (p->rows == 3 && p->calls == 30) sleep(40)'";
    let (sandbox, finished) = gate("", hang, "--timeout 1");
    finished.exits(1).prints("timed out");
    assert_eq!(verdicts(&sandbox), ["unchanged", "crashed", "unchanged"]);
    assert_reported(&sandbox, false, [1, 0]);
}

#[test]
fn a_stall_in_every_fortieth_call_is_a_slowdown() {
    let stall = "'-DMICROSECONDS=p->rows == 3 && p->calls % 40 == 0 ? 121 * 400 : 400'";
    let (sandbox, finished) = gate("-DMICROSECONDS=400", stall, "");
    finished.exits(1).prints("in total time");
    assert_eq!(verdicts(&sandbox)[1], "slower");
    for case in sandbox.run_json("run")["verdicts"]["cases"]
        .as_array()
        .unwrap()
    {
        let [base, head, ratio] = [&case["base_ns"], &case["head_ns"], &case["ratio"]["value"]]
            .map(|number| number.as_f64().unwrap());
        assert!((head / base / ratio - 1.0).abs() < 1e-9, "{case}");
    }
}

/// Gates one case at the default threshold.
fn gate_one(head: &str) -> Finished {
    let sandbox = Sandbox::new();
    sandbox.shell(&[cc_gated("a.so", ""), cc_gated("b.so", head)].join(";"));
    sandbox.run("gate --case 'copy u8 4x8 ab' --base a.so --head b.so")
}

#[test]
fn a_slowdown_in_some_plans_or_at_some_times_counts_by_its_size() {
    for when in ["p->serial % 10 < 3", "spell() % 10 % 3 == 1"] {
        gate_one(&format!("'-DMICROSECONDS={when} ? 250 : 50'"))
            .exits(1)
            .prints("1 slower");
    }
}

#[test]
fn slow_planning_and_a_slow_first_call_are_slowdowns() {
    for (head, cause) in [
        ("'-DON_PLAN=usleep(20000)'", "for planning"),
        (
            "'-DON_RUN=if (p->calls == 1) usleep(5000)'",
            "for the first call",
        ),
    ] {
        let (_, finished) = gate("", head, "--filter 3x8");
        finished.exits(1).prints(cause);
    }
    // Many times as long, but by less than a millisecond.
    let brief = "'-DON_PLAN=for (double end = microseconds() + 100; microseconds() < end;) {}'";
    gate("", brief, "--filter 3x8").1.exits(0);
}

#[test]
fn an_output_that_is_wrong_in_one_call_of_twenty_is_wrong() {
    // The byte is left as it was, so a right output of the call before would hide it.
    let race = "'-DON_RUN=if (p->calls % 20 == 13) *(char *)dst = before'";
    let (sandbox, finished) = gate("", race, "");
    finished.exits(1);
    assert_eq!(verdicts(&sandbox), ["wrong"; 3]);
}

#[test]
fn the_checked_turn_of_a_long_call_hides_neither_a_race_nor_a_stall() {
    let long = "-DMICROSECONDS=3000";
    for (head, verdict) in [
        (
            "-DMICROSECONDS=3000 '-DON_RUN=if (p->calls == 60) *(char *)dst = before'",
            "wrong",
        ),
        ("'-DMICROSECONDS=p->calls % 40 ? 2500 : 300000'", "slower"),
    ] {
        let (sandbox, finished) = gate(long, head, "--filter 3x8");
        assert_eq!(verdicts(&sandbox), [verdict], "{finished:?}");
    }
}

#[test]
fn what_engines_and_builds_print_is_no_command_to_a_ci_service() {
    let prints =
        r#"'-DON_LOAD=puts("::error::a"), fflush(stdout), fputs("b\r::group::##[c]", stderr)'"#;
    let (sandbox, finished) = gate("", prints, "--filter 3x8");
    let finished = finished.exits(0).prints(":\\u003aerror::a\n");
    finished.complains("b\r:\\u003agroup::#\\u0023[c]");

    sandbox.shell(&format!("git init -q; git add a.so; {COMMIT}"));
    let build = r#"--build "printf :; sleep 0.1; echo :error::a; printf '##[b]' >&2; false""#;
    let finished = sandbox.run(&format!(
        "gate --base HEAD --build-dir cache --lib x.so {build} --suite ci"
    ));
    finished.exits(2).complains(":\\u003aerror::a\n#\\u0023[b]");
}

#[test]
fn a_probe_fails_a_head_whose_base_passed_it() {
    let sandbox = Sandbox::new();
    let aligned_only = "'-DON_RUN=if ((uintptr_t)dst % 16) *(char *)dst ^= 1'";
    sandbox.shell(&[cc_gated("a.so", ""), cc_gated("b.so", aligned_only)].join(";"));
    let case = "--case 'copy f32 4x8 ab' --threads 1";
    for (base, head, exit) in [("a", "b", 1), ("b", "b", 0), ("b", "a", 0)] {
        let sides = format!("--base {base}.so --head {head}.so");
        sandbox
            .run(&format!("gate {case} {sides} --threshold 50"))
            .exits(exit);
    }
    for side in ["a", "b"] {
        sandbox.shell(&format!("cp {side}.so mine.so"));
        let run = format!("run {case} --engine ./mine.so --time 0.01 --out {side}");
        sandbox.run(&run).exits(0);
    }
    let compare = |sides| sandbox.run(&format!("compare {sides} --noise 10000"));
    compare("a b").exits(1).prints("1 wrong");
    compare("b a").exits(0);
}

#[test]
fn an_absolute_link_into_the_checkout_leads_to_each_sides_own_file() {
    let sandbox = project();
    sandbox.shell(&format!(
        "cd project; git mv mine.h real.h; echo '#define BITS 1' >real.h
         ln -s \"$PWD/real.h\" mine.h; git add .; {COMMIT}; echo '#define BITS 0' >real.h"
    ));
    Finished::of(&mut gate_project(&sandbox, "make", "")).exits(2);
    assert_eq!(verdicts(&sandbox), ["base-failed"; 3]);
}

#[test]
fn a_library_that_ends_the_process_while_loading_fails_and_is_named() {
    let (_, finished) = gate("", "'-DON_LOAD=exit(0)'", "");
    assert_ne!(finished.complains("head (b.so)").code, Some(0));
    let (_, finished) = gate("'-DON_LOAD=raise(SIGSEGV)'", "", "");
    assert_ne!(finished.complains("base (a.so)").code, Some(0));
}

#[test]
fn an_allowance_that_is_blank_is_refused() {
    // What an unset shell variable leaves, alone or in a list.
    for pattern in ["''", "' '", "'zero-pad|'"] {
        let (_, finished) = gate("", "-DMICROSECONDS=500", &format!("--allow {pattern}"));
        finished.exits(2).complains("every case");
    }
}

#[test]
fn a_case_that_both_sides_decline_is_skipped() {
    let one_kernel = "'-DDECLINES=c->dims[0] != 3'";
    let (sandbox, finished) = gate(one_kernel, one_kernel, "--strict");
    finished.exits(0);
    assert_eq!(verdicts(&sandbox), ["skipped", "unchanged", "skipped"]);
    assert_reported(&sandbox, true, [0, 0]);
}

#[test]
fn an_engine_may_change_the_working_directory() {
    let leave =
        "'-DON_LOAD=if (mkdir(\"away\", 0700), chdir(\"away\")) abort()' -include sys/stat.h";
    let (sandbox, finished) = gate(&format!("{leave} -Wno-error -w"), "", "");
    finished.exits(0);
    assert_reported(&sandbox, true, [0, 0]);
}

#[test]
fn names_do_not_become_commands_in_a_ci_log() {
    let (sandbox, name) = (Sandbox::new(), "'b\n::error::x.so'");
    sandbox.shell(&format!("{}; cp a.so {name}", cc_gated("a.so", "")));
    let flags = format!("--base a.so --head {name} --label '##[error]x' --out 'r\n::error::y'");
    let gate = GATE.replace("--out run", &flags);
    for finished in [sandbox.run(&gate).exits(0), sandbox.run(&gate).exits(2)] {
        for line in finished.stdout.lines().chain(finished.stderr.lines()) {
            assert!(
                !line.trim_start().starts_with("::") && !line.contains("##["),
                "{line}"
            );
        }
    }
}

#[test]
fn a_slowdown_on_the_rayon_path_alone_is_caught() {
    let slow = "-DRAYON '-DMICROSECONDS=p->is_rayon ? 500 : 50'";
    let (sandbox, finished) = gate("-DRAYON", slow, "--threads 2 --filter 3x8");
    finished.exits(1).prints("head-rayon");
    assert_eq!(verdicts(&sandbox)[1], "slower");
}

#[test]
fn a_fine_threshold_does_not_rest_on_one_copy_of_a_library() {
    // Only the copy that is loaded first is slower than base's 50 µs. The four together must take
    // less, or total time would rightly find head slower.
    let first = "'-DON_LOAD=is_first = !system(\"mkdir loaded 2>/dev/null\")'";
    let sandbox = Sandbox::new();
    sandbox.write("first.h", "static int is_first;");
    let head = format!("-include first.h {first} '-DMICROSECONDS=is_first ? 100 : 10'");
    sandbox.shell(&[cc_gated("a.so", ""), cc_gated("b.so", &head)].join(";"));
    let gate = "gate --case 'copy u8 4x8 ab' --base a.so --head b.so --time 0.2 --report-only";
    for (threshold, is_slower) in [(50, true), (2, false)] {
        sandbox.shell("rm -rf loaded run");
        sandbox
            .run(&format!("{gate} --threshold {threshold} --out run"))
            .exits(0);
        assert_eq!(verdicts(&sandbox) == ["slower"], is_slower);
    }
}

/// Stores a run of six rows, each of `ns` against a limit of `limit_ns`.
fn store(sandbox: &Sandbox, name: &str, [ns, limit_ns]: [f64; 2], edit: impl FnOnce(&mut Value)) {
    if !sandbox.path("real").exists() {
        let run = "run --case 'copy u8 {1..6}x8 ab' --threads 1 --time 0.002 --out real";
        sandbox.run(run).exits(0);
    }
    let mut run = sandbox.run_json("real");
    let exactly = |ns| json!({"value": ns, "low": ns, "high": ns});
    for row in run["rows"].as_array_mut().unwrap() {
        row["timing"]["ns"] = exactly(ns);
        row["limit"]["timing"]["ns"] = exactly(limit_ns);
    }
    edit(&mut run);
    sandbox.write(&format!("{name}/run.json"), run.to_string());
}

#[test]
fn rows_that_one_run_lacks_are_no_evidence() {
    let sandbox = Sandbox::new();
    store(&sandbox, "all", [100.0, 50.0], |_| ());
    store(&sandbox, "one", [100.0, 50.0], |run| {
        run["rows"].as_array_mut().unwrap().truncate(1)
    });
    sandbox.run("compare all one --strict --out run").exits(3);
    assert_reported(&sandbox, false, [5, 0]);
    sandbox.run("compare one all --strict").exits(3);
    sandbox
        .run("compare all one")
        .exits(0)
        .prints("only 1 of 6 cases");
}

#[test]
fn a_stored_head_that_declines_is_unfinished_or_looks_slower_does_not_pass() {
    type Edit = fn(&mut Value);
    fn skip(run: &mut Value) {
        (run["rows"][0]["status"], run["rows"][0]["timing"]) = ("skipped".into(), Value::Null);
    }
    fn blur(run: &mut Value, ns: f64) {
        run["rows"][0]["timing"]["ns"] = json!({"value": ns, "low": 90.0, "high": 200.0});
    }
    let edits: [(Edit, [i32; 2], &str); 5] = [
        (skip, [1, 1], "1 declined"),
        (
            |run| {
                skip(run);
                run["rows"][0]["is_not_set_up"] = true.into();
            },
            [3, 3],
            "1 skipped",
        ),
        (|run| run["complete"] = false.into(), [2, 2], "unfinished"),
        (|run| blur(run, 150.0), [3, 3], "1 undecided"),
        (|run| blur(run, 110.0), [0, 3], "1 undecided"),
    ];
    let sandbox = Sandbox::new();
    store(&sandbox, "base", [100.0, 50.0], |_| ());
    for (edit, exits, said) in edits {
        store(&sandbox, "head", [100.0, 50.0], edit);
        for (flag, exit) in ["", "--strict"].into_iter().zip(exits) {
            let finished = sandbox.run(&format!("compare base head {flag}"));
            finished.exits(exit).prints(said);
        }
    }
}

#[test]
fn another_cpu_gets_a_verdict_only_on_request_and_its_numbers_agree() {
    let sandbox = Sandbox::new();
    store(&sandbox, "here", [200.0, 100.0], |_| ());
    store(&sandbox, "there", [150.0, 50.0], |run| {
        run["host"]["cpu"] = "another".into()
    });
    let refused = sandbox
        .run("compare here there")
        .exits(2)
        .complains("--across-cpus");
    assert!(!refused.stdout.to_lowercase().contains("slower"));
    let stdout = sandbox
        .run("compare here there --across-cpus")
        .exits(1)
        .stdout;
    let line = stdout
        .lines()
        .find(|line| line.trim_start().starts_with("slower"))
        .unwrap();
    assert!(
        ["200 ns", "300 ns", "+50.0%"]
            .iter()
            .all(|part| line.contains(part)),
        "{line}"
    );
}

#[test]
fn a_fine_threshold_does_not_rest_on_the_pages_that_a_file_is_cached_in() {
    let sandbox = Sandbox::new();
    // Only code that runs from its file's pages has a slash in its line of the map.
    sandbox.write(
        "from_file.c",
        r#"#include <stdio.h>
        #include <string.h>
        int runs_from_file(void) {
            char line[4096];
            unsigned long start, end, here = (unsigned long)runs_from_file;
            FILE *maps = fopen("/proc/self/maps", "r");
            while (fgets(line, sizeof line, maps) && sscanf(line, "%lx-%lx", &start, &end) && end <= here) {}
            fclose(maps);
            return strchr(line, '/') != NULL;
        }"#,
    );
    let flags = "from_file.c '-DON_RUN=int runs_from_file(void); \
                 if (p->calls == 1 && runs_from_file()) abort()'";
    sandbox.shell(&[cc_gated("a.so", ""), cc_gated("b.so", flags)].join(";"));
    let gate = "gate --case 'copy u8 2x8 ab' --base a.so --head b.so --report-only --time 0.1";
    let run = |flags| sandbox.run(&format!("{gate} {flags}"));
    run("--threshold 1 --out fine").exits(0);
    run("--threshold 5 --out coarse").exits(1).prints("crashed");
}
