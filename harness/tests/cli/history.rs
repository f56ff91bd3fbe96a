//! `layoutbench history`. Planted changes are large, so that no noise can hide or fake them.

use crate::false_greens::cc_gated;
use crate::gate::COMMIT;
use crate::support::{Finished, Sandbox};

/// A repository whose commit `change $i`, from 0 to `last`, has an engine built with `flags`, which
/// the shell expands. Each build adds a line to `builds`.
fn project(last: usize, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let build = cc_gated("libmine.so", "$(cat flags)");
    let log = sandbox.path("builds");
    sandbox.write(
        "project/build.sh",
        format!("echo >>'{}'; {build}", log.display()),
    );
    let commit = COMMIT.replace("change", "\"change $i\"");
    sandbox.shell(&format!(
        "cd project; git init -q
         for i in $(seq 0 {last}); do echo -DNUMBER=$i {flags} >flags; git add .; {commit}; done"
    ));
    sandbox
}

fn history(sandbox: &Sandbox, range: &str) -> Finished {
    sandbox.shell("rm -f run/*.*");
    let mut command = sandbox.command(&format!(
        "history {range} --case 'copy u8 4x8 ab' --threshold 50 --build 'sh build.sh' \
         --lib libmine.so --build-dir ../cache --out ../run"
    ));
    Finished::of(command.current_dir(sandbox.path("project")))
}

fn hash(sandbox: &Sandbox, revision: &str) -> String {
    let hash = sandbox.shell(&format!("git -C project rev-parse --short {revision}"));
    hash.trim().to_owned()
}

#[test]
fn a_step_is_traced_to_its_commit_past_one_that_does_not_build() {
    let flags = "-DMICROSECONDS=$((i < 41 ? 50 : 200)) $([ $i != 31 ] || echo --broken)";
    let sandbox = project(63, flags);
    let every_file = || sandbox.shell("find project -type f -exec cksum {} + | sort");
    let before = every_file();
    let finding = format!("Slower at {} \"change 41\"", hash(&sandbox, "HEAD~22"));
    history(&sandbox, "HEAD~63..HEAD")
        .exits(1)
        .prints(&finding)
        .prints(&format!("Passed over: {}", hash(&sandbox, "HEAD~32")));
    let builds = sandbox.read("builds").lines().count();
    assert!(builds < 16, "{builds}");
    assert_eq!(every_file(), before);
    assert!(
        sandbox
            .read("run/history-1.svg")
            .contains(&hash(&sandbox, "HEAD~22"))
    );
    sandbox
        .run("report run --out again")
        .exits(0)
        .prints(&finding);

    history(&sandbox, "HEAD~23..HEAD~22")
        .exits(1)
        .prints(&finding);
    assert_eq!(sandbox.read("builds").lines().count(), builds);
}

#[test]
fn small_changes_add_up_to_a_creep_and_a_flat_range_passes() {
    let sandbox = project(8, "-DMICROSECONDS=$((i < 6 ? 100 + 25 * i : 250))");
    let finished = history(&sandbox, "HEAD~8..HEAD~2")
        .exits(1)
        .prints("Slower by a creep");
    assert!(
        !finished.stdout.contains("Slower at"),
        "{}",
        finished.stdout
    );
    history(&sandbox, "HEAD~2..")
        .exits(0)
        .prints("No step and no creep");
    history(&sandbox, "HEAD~8.. --max-builds 1")
        .exits(1)
        .prints("ended early");
}

#[test]
fn a_case_is_judged_from_the_first_commit_that_runs_it() {
    for flaw in ["-DDECLINES=1", "-DON_RUN=((char*)dst)[0]^=1"] {
        let flags =
            format!("-DMICROSECONDS=$((i < 4 ? 50 : 200)) $([ $i -gt 1 ] || echo '{flaw}')");
        let sandbox = project(5, &flags);
        history(&sandbox, "HEAD~5..")
            .exits(1)
            .prints(&format!("Slower at {}", hash(&sandbox, "HEAD~1")));
    }
}

#[test]
fn a_lost_probe_fails_and_a_folder_named_comparison_is_left_alone() {
    let flaw = "-DON_RUN=((char*)dst)[0]^=(uintptr_t)dst%16>0";
    let sandbox = project(1, &format!("$([ $i = 0 ] || echo '{flaw}')"));
    sandbox.write("run/comparison/notes.txt", "mine");
    history(&sandbox, "HEAD~..").exits(1).prints("1 wrong");
    assert_eq!(sandbox.read("run/comparison/notes.txt"), "mine");
}

#[test]
fn a_commit_that_crashes_is_passed_over_and_a_bad_range_is_refused() {
    let flags =
        "$([ $i != 1 ] || echo '-DON_LOAD=abort()') $([ $i != 2 ] || echo '-DON_RUN=abort()')";
    let sandbox = project(3, flags);
    let finished = history(&sandbox, "HEAD~3..HEAD").exits(0);
    finished.prints("cannot be loaded").prints("crashed: copy");
    for (range, cause) in [
        ("HEAD", "two dots"),
        ("HEAD~1...HEAD", "two dots"),
        ("HEAD..HEAD", "the same commit"),
        ("HEAD..HEAD~1", "not an ancestor"),
        ("nonesuch..HEAD", "`nonesuch`"),
        ("HEAD~3..HEAD~2", "cannot compare the last commit"),
    ] {
        history(&sandbox, range).exits(2).complains(cause);
    }
}
