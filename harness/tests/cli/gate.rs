//! `layoutbench gate`. Planted slowdowns are tenfold, so that no noise can hide or fake them.

use crate::libraries::{CHOSEN, SOUND, cc_flawed};
use crate::support::{Finished, Sandbox};

const QUICK: &str = "-DMICROSECONDS=50";
const SLOW: &str = "-DMICROSECONDS=500";

fn arguments(rest: &str) -> String {
    format!("gate --case '{CHOSEN}' --case '{SOUND}' --threshold 50 {rest}")
}

/// Runs the gate, checks its exit status, and gives the verdicts on [`CHOSEN`] and [`SOUND`].
#[track_caller]
fn gate(sandbox: &Sandbox, rest: &str, exit: i32) -> Vec<String> {
    sandbox.shell("rm -rf run");
    sandbox
        .run(&arguments(&format!("{rest} --out run")))
        .exits(exit);
    verdicts(sandbox)
}

pub fn verdicts(sandbox: &Sandbox) -> Vec<String> {
    let run: serde_json::Value = serde_json::from_str(&sandbox.read("run/run.json")).unwrap();
    let cases = run["verdicts"]["cases"].as_array().unwrap().iter();
    cases
        .map(|case| case["verdict"].as_str().unwrap().to_owned())
        .collect()
}

fn with_libraries(base: &str, head: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "{}; {}",
        cc_flawed("base.so", base),
        cc_flawed("head.so", head)
    ));
    sandbox
}

const PAIR: &str = "--base base.so --head head.so";

#[test]
fn a_slowdown_fails_and_is_named_unless_it_is_accepted() {
    let sandbox = with_libraries(QUICK, SLOW);
    assert_eq!(gate(&sandbox, PAIR, 1), ["slower", "unchanged"]);
    assert!(sandbox.read("run/junit.xml").contains("<failure"));
    let engines = Vec::from_iter(sandbox.rows("run").iter().map(|row| row["engine"].clone()));
    assert_eq!(engines, ["base", "head", "base", "head"]);
    for (flags, exit) in [
        ("--allow aBcd8b", 0),
        ("--allow ^copy", 1),
        ("--report-only", 0),
    ] {
        assert_eq!(
            gate(&sandbox, &format!("{PAIR} {flags}"), exit)[0],
            "slower"
        );
    }
    assert_eq!(
        gate(&sandbox, "--base head.so --head base.so --strict", 0),
        ["faster", "unchanged"]
    );
    assert_eq!(
        gate(&sandbox, "--base head.so --head head.so --strict", 0),
        ["unchanged"; 2]
    );
}

#[test]
fn a_head_that_loses_a_third_of_its_plans_by_far_does_not_pass_however_short_the_time() {
    let sandbox = with_libraries(QUICK, "'-DMICROSECONDS=p->serial % 3 == 1 ? 1000 : 5'");
    let finished = sandbox.run(&arguments(&format!("{PAIR} --time 0.01")));
    assert!(matches!(finished.code, Some(1 | 3)), "{finished:?}");
}

#[test]
fn a_case_that_cannot_be_set_up_is_no_pass_but_an_empty_one_is() {
    let sandbox = with_libraries(QUICK, QUICK);
    let with = |case| sandbox.run(&arguments(&format!("{PAIR} --case '{case}'")));
    with("copy u8 1024x1099511627776 ab")
        .exits(3)
        .prints("Not measured: copy");
    with("copy f32 0x3 ab").exits(0);
}

#[test]
fn a_flaw_fails_in_head_and_is_listed_in_base() {
    for (flaw, verdict, exit_if_reporting) in [
        ("DECLINES", "declined", 0),
        ("WRONG_ELEMENT", "wrong", 1),
        ("CRASHES_RUNNING", "crashed", 1),
    ] {
        let sandbox = with_libraries(QUICK, &format!("{QUICK} -DFLAW={flaw}"));
        assert_eq!(
            gate(&sandbox, &format!("{PAIR} --allow ."), 1),
            [verdict, "unchanged"]
        );
        gate(
            &sandbox,
            &format!("{PAIR} --report-only"),
            exit_if_reporting,
        );
        let swapped = gate(&sandbox, "--base head.so --head base.so --strict", 0);
        assert_eq!(swapped, ["base-failed", "unchanged"]);
    }
}

#[test]
fn comparing_nothing_is_not_a_pass() {
    let sandbox = with_libraries("-DFLAW=DECLINES", "");
    for case in [CHOSEN, "copy f32 0x3 ab"] {
        sandbox
            .run(&format!("gate --case '{case}' {PAIR}"))
            .exits(2);
    }
}

#[test]
fn a_slowdown_in_a_dependency_of_the_same_soname_is_caught() {
    let sandbox = Sandbox::new();
    sandbox.engine_with_core("base", 50);
    sandbox.engine_with_core("head", 500);
    let pair = "--base base/libengine.so --head head/libengine.so";
    assert_eq!(gate(&sandbox, pair, 1), ["slower", "unchanged"]);

    let mut overridden = sandbox.command(&arguments(pair));
    let finished = Finished::of(overridden.env("LD_LIBRARY_PATH", sandbox.path("base")));
    finished.exits(2).complains("libcore.so");
}

pub const COMMIT: &str = "git -c user.name=test -c user.email=test@example.invalid \
                      -c commit.gpgsign=false commit -qm change";

/// A repository `project` whose build, in `project/src`, takes its flags from a submodule's file
/// and an untracked one. Each build adds a line to `builds`.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let build = cc_flawed("libmine.so", "$(cat ../settings/flags *.flags)");
    let log = sandbox.path("builds");
    sandbox.write(
        "project/src/build.sh",
        format!("echo >>'{}'; {build}", log.display()),
    );
    sandbox.write("project/src/no.flags", "");
    sandbox.write("project/settings/flags", QUICK);
    sandbox.shell(&format!(
        "cd project/settings; git init -q; git add .; {COMMIT}; cd ..; git init -q; git add .; {COMMIT}"
    ));
    sandbox
}

fn gate_in(sandbox: &Sandbox, folder: &str, rest: &str) -> Finished {
    sandbox.shell("rm -rf run");
    let mut command = sandbox.command(&arguments(rest));
    command
        .arg("--out")
        .arg(sandbox.path("run"))
        .current_dir(sandbox.path(folder));
    Finished::of(command.env("XDG_CACHE_HOME", sandbox.path("cache")))
}

const BUILD: &str = "--build 'sh build.sh' --lib libmine.so";

#[test]
fn a_revision_is_built_once_and_the_checkout_is_left_alone() {
    let sandbox = project();
    let against_head = format!("--base HEAD {BUILD}");
    let every_file = || sandbox.shell("find project -type f -exec cksum {} + | sort");
    gate_in(&sandbox, "project/src", &against_head).exits(0);

    sandbox.write("project/settings/flags", format!("{SLOW}\n"));
    let before = every_file();
    gate_in(&sandbox, "project/src", &against_head)
        .exits(1)
        .complains("cached build of HEAD");
    assert_eq!(verdicts(&sandbox), ["slower", "unchanged"]);
    assert_eq!(every_file(), before);
    assert_eq!(sandbox.read("builds").lines().count(), 3);

    sandbox.shell(&format!(
        "cd project/settings; {COMMIT} -a; cd ..; {COMMIT} -a"
    ));
    gate_in(
        &sandbox,
        "project/src",
        &format!("--base HEAD~ --head HEAD {BUILD}"),
    )
    .exits(1);
    assert_eq!(verdicts(&sandbox), ["slower", "unchanged"]);

    sandbox.shell("cd project/src; rm no.flags; echo -DFLAW=DECLINES >'new file.flags'");
    gate_in(&sandbox, "project/src", &against_head).exits(1);
    assert_eq!(verdicts(&sandbox), ["declined", "unchanged"]);
}

#[test]
fn what_cannot_be_built_is_refused_with_the_cause() {
    let sandbox = project();
    sandbox.shell(&format!(
        "cd project; {COMMIT} --allow-empty; git clone -q --depth 1 \"file://$PWD\" ../shallow"
    ));
    for (folder, rest, cause) in [
        ("project", "--base nonesuch", "neither a file nor a commit"),
        ("project", "--base HEAD", "--build and --lib"),
        (
            "project",
            "--base HEAD --build 'echo broken; false' --lib x.so",
            "broken",
        ),
        (
            "project",
            "--base HEAD --build true --lib x.so",
            "left no x.so",
        ),
        (
            "project",
            "--base HEAD --build true --lib ../x.so",
            "stays inside",
        ),
        ("project", "--base HEAD --build true", "--lib"),
        ("project", "--base HEAD --threshold=-1", "--threshold"),
        ("project", "--base HEAD --engine naive", "--engine"),
        ("shallow", "--base HEAD~", "git fetch --deepen=1"),
    ] {
        assert_eq!(
            gate_in(&sandbox, folder, rest)
                .exits(2)
                .complains(cause)
                .stdout,
            ""
        );
    }
}

#[test]
fn calibration_finds_a_slowdown_that_it_catches() {
    let sandbox = with_libraries(QUICK, QUICK);
    let finished = sandbox.run(&arguments("--calibrate --runs 3 --base base.so --time 0.2"));
    finished
        .exits(0)
        .prints("False alarms: 0 of 3 runs")
        .prints("Smallest slowdown caught");
}
