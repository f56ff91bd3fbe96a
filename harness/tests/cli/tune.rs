//! `tune`, `--wisdom`, `--effort` and `LAYOUTBENCH_WISDOM`.

use crate::libraries::own_library;
use crate::support::{Finished, Sandbox, number};

const CASE: &str = "--case 'reorder f32 2x19x20x26 nchw nhwc' --threads 1 --time 0.002";

/// Tunes the case, and then edits its choice to one that no planner makes.
fn with_odd_choice() -> Sandbox {
    let sandbox = Sandbox::new();
    let tuned = sandbox
        .run(&format!("tune {CASE} --out new/saved"))
        .exits(0);
    tuned.prints("gain").prints("Saved 1 choice to new/saved");
    let saved = sandbox.read("new/saved");
    let (start, _) = saved.split_once("; ").unwrap();
    sandbox.write("odd", format!("{start}; runs libc cached\n"));
    sandbox
}

fn runs_the_odd_choice(sandbox: &Sandbox, run: &str) -> bool {
    let row = &sandbox.rows(run)[0];
    assert_eq!(row["status"], "ok");
    row["implementation"].ends_with("runs:libc:cached")
}

#[test]
fn a_saved_choice_is_used_by_the_command_and_by_the_library() {
    let sandbox = with_odd_choice();
    sandbox
        .run(&format!("run {CASE} --wisdom odd --out a"))
        .exits(0);
    assert!(runs_the_odd_choice(&sandbox, "a"));
    let inspect = "inspect 'reorder f32 2x19x20x26 abcd acdb'";
    sandbox.run(inspect).prints("recipe").prints("runner-up");
    sandbox
        .run(&format!("{inspect} --wisdom odd"))
        .prints("as saved");

    sandbox.write(
        "foreign",
        sandbox.read("odd").replace("cpu ", "cpu another "),
    );
    let foreign = sandbox.run(&format!("run {CASE} --wisdom foreign --out b"));
    foreign.exits(0).complains("another CPU");
    assert!(!runs_the_odd_choice(&sandbox, "b"));

    sandbox.write("junk", "junk");
    for (file, remark) in [("odd", ""), ("foreign", "another CPU"), ("junk", "line 1")] {
        let library = own_library();
        let mut command = sandbox.command(&format!(
            "run {CASE} --engine {} --out {file}.run",
            library.display()
        ));
        Finished::of(command.env("LAYOUTBENCH_WISDOM", file))
            .exits(0)
            .complains(remark);
        assert_eq!(
            runs_the_odd_choice(&sandbox, &format!("{file}.run")),
            file == "odd"
        );
    }
}

#[test]
fn tuning_adds_to_wisdom_and_overwrites_nothing_else() {
    let sandbox = with_odd_choice();
    sandbox.write(
        "cases",
        "convert f32 bf16 16x64 ab ba\nzero-pad f32 1x3x9x9 aBcd8b\n",
    );
    let more = "tune cases --threads 1 --time 0.002 --cache warm,consumed --out";
    sandbox
        .run(&format!("{more} odd"))
        .exits(0)
        .prints("Saved 4 choices");
    assert_eq!(sandbox.read("odd").matches(" => ").count(), 5);

    let before = sandbox.read("cases");
    sandbox
        .run(&format!("{more} cases"))
        .exits(2)
        .complains("left as it is");
    assert_eq!(sandbox.read("cases"), before);
    sandbox
        .run("run --wisdom cases")
        .exits(2)
        .complains("line 1");
    sandbox
        .run("run --wisdom missing")
        .exits(2)
        .complains("missing");
}

#[test]
fn effort_reaches_the_built_in_engine_and_libraries() {
    let sandbox = Sandbox::new();
    let engines = format!("--engine layoutbench --engine {}", own_library().display());
    sandbox
        .run(&format!("run {CASE} {engines} --effort measure --out a"))
        .exits(0);
    for row in sandbox.rows("a") {
        // Measuring makes dozens of calls, however fast the machine is.
        assert!(number(&row, "plan_ns") > 500_000.0, "{row:?}");
    }
}
