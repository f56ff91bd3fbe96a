//! Choosing cases, `inspect` and `replay`.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox};

const LOG: &str = "\
onednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:1
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0,,,8x8,9
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0,,,256x256,0.1
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0,,,256x256,0.2
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f4_e3m0::blocked:ba::f0,,,8x8,3.1
onednn_verbose,v1,primitive,exec,cpu,softmax,jit:uni,forward_inference,src:f32::blocked:ba::f0,,,8x8,0
";

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn files_flags_and_suites_mix_into_one_list_of_distinct_cases() {
    let sandbox = Sandbox::new();
    sandbox.write("mine", "copy F32 1x16x16x16 NCHW\nreorder f32 8x8 nc cn\n");
    let log = File::open(sandbox.write("log", LOG)).unwrap();
    let line = "run mine - --case 'copy u8 {1,2} a' --suite reference --list";
    let listed = Finished::of(sandbox.command(line).stdin(log)).exits(0);
    let cases: Vec<_> = listed.stdout.lines().collect();
    assert_eq!(cases.len(), 2 + 1 + 2 + 50);
    assert_eq!(
        cases[1..4],
        [
            "reorder f32 8x8 ab ba",
            "reorder f32 256x256 ab ba",
            "copy u8 1 a"
        ]
    );
    listed
        .complains("25% of the logged time")
        .complains("line 5: the type `f4_e3m0`");
    assert!(!sandbox.path("results").exists());
}

#[test]
fn shards_divide_what_the_filter_keeps() {
    let sandbox = Sandbox::new();
    let list =
        |flags: &str| sandbox.run(&format!("run --case 'copy u8 {{8..14}} a' --list {flags}"));
    assert_eq!(
        list("--filter ' 1. ' --shard 2/2").exits(0).stdout,
        "copy u8 11 a\ncopy u8 13 a\n"
    );
    assert_eq!(list("--shard 8/8").exits(0).stdout, "");
    list("--shard 0/2").exits(2).complains("from 1 to N");
    list("--filter nchw")
        .exits(2)
        .complains("such as `copy u8 8 a`");
}

#[test]
fn bad_input_exits_2_with_its_place_cause_and_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("typo", "# fine\ncopy f32 1x3x8x8 nhwx\n");
    sandbox.write("empty", "");
    for command in ["run", "inspect", "replay"] {
        let run = |file| sandbox.run(&format!("{command} {file}")).exits(2);
        run("typo").complains("typo:2: bad layout `nhwx`: no such layout; did you mean `nhwc`?");
        run("empty").complains("empty is empty");
        run("missing").complains("cannot open missing");
    }
    sandbox
        .run("run quick")
        .exits(2)
        .complains("`--suite quick`");
    sandbox
        .run("run copy f32 4 a")
        .exits(2)
        .complains("`--case 'LINE'`");
    let slip = sandbox.run("run --list --case 'copy u8 1x224x224x3 nhwc'");
    slip.exits(0)
        .complains("did you mean `copy u8 1x3x224x224 acdb`?");
}

#[test]
fn inspect_explains_a_case() {
    let sandbox = Sandbox::new();
    let shown = sandbox
        .run("inspect reorder f32 1x3x5x5 nchw nChw8c --isa portable")
        .exits(0);
    shown
        .prints("reorder f32 1x3x5x5 abcd aBcd8b\n")
        .prints("200x200x40x8")
        .prints("500 bytes, 62% of the size")
        .prints("0 1 2 . . . . . 0 1 2 . . . . .")
        .prints("portable");
    let shown = sandbox
        .run("inspect 'zero-pad f32 1x3x5x5 nChw8c' --json")
        .exits(0);
    assert_eq!(
        parsed(&shown.stdout)["cases"][0]["dst"]["padded_dims"],
        json!([1, 8, 5, 5])
    );
    sandbox
        .run("inspect 'copy f32 0x3 ab'")
        .exits(0)
        .prints("the tensor is empty");
}

#[test]
fn inspect_lists_a_file_with_null_where_it_does_not_say() {
    let sandbox = Sandbox::new();
    let inspect = |text: &str| {
        sandbox.write("my file", text);
        parsed(&sandbox.run("inspect 'my file' --json").exits(0).stdout)
    };
    let counts = |case: &Value| json!([case["case"], case["calls"], case["logged_ms"]]);

    let log = inspect(LOG);
    assert_eq!(
        counts(&log["cases"][1]),
        json!(["reorder f32 256x256 ab ba", 2, 0.3])
    );
    assert_eq!(
        log["skipped"],
        json!([{"line": 5, "reason": "the type `f4_e3m0` is not supported"}])
    );
    for key in ["peak_live_bytes", "passes", "setup_ms", "pass_ms"] {
        assert_eq!(log.get(key), Some(&Value::Null));
    }
    let repeated = inspect(&(LOG.replace(",9\n", ",19\n") + LOG + LOG));
    assert_eq!(
        json!([
            repeated["passes"],
            repeated["setup_ms"],
            repeated["pass_ms"]
        ]),
        json!([3, 10.0, 12.4])
    );
    assert_eq!(
        counts(&inspect("--dtag=ba 2x3")["cases"][0]),
        json!(["reorder f32 2x3 ab ba", null, null])
    );

    let module =
        inspect("ENTRY e {\na = f32[3,5] parameter(0)\nb = f32[3,5]{1,0:T(2,2)} copy(a)\n}");
    assert_eq!(module["peak_live_bytes"], 60 + 96);
    let shown = sandbox.run("inspect 'my file'").exits(0);
    shown
        .prints("156 bytes at step 1 (b)")
        .prints("1-2")
        .prints("lost to padding: 36 bytes");
}

#[test]
fn replay_measures_warm_and_fresh_and_ranks_by_what_it_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("log", LOG);
    let shown = sandbox.run("replay log --time 0.01 --out out").exits(0);
    let shown = shown
        .prints("that its logged primitives take")
        .prints("median");
    let mut table = shown
        .stdout
        .lines()
        .skip_while(|line| !line.starts_with("Layout changes;"))
        .take_while(|line| !line.is_empty());
    assert!(table.clone().count() > 3 && table.all(|line| line.len() <= 100));
    let rows = sandbox.rows("out");
    assert!(
        rows.iter()
            .all(|row| row["status"] == "ok" && row["threads"] == "1")
    );
    let caches: Vec<_> = rows.iter().map(|row| &row["cache"]).collect();
    assert_eq!(caches, ["warm", "fresh", "warm", "fresh"]);
    let replay = &parsed(&sandbox.read("out/run.json"))["replay"];
    assert_eq!(replay["cases"][0]["case"], "reorder f32 256x256 ab ba");
    assert_eq!(replay["skipped"][0]["line"], 5);
}

#[test]
fn two_logs_are_set_side_by_side_with_their_winner() {
    let sandbox = Sandbox::new();
    sandbox.write("a.log", LOG.repeat(3));
    sandbox.write("b.log", LOG.replace(",9\n", ",2.8\n").repeat(3));
    let shown = sandbox.run("replay a.log b.log --out out").exits(0);
    let answer = "A steady pass takes 12.4 ms in a.log and 6.20 ms in b.log: b.log wins";
    shown
        .prints(answer)
        .prints("Set-up takes")
        .prints("-6.20 ms");
    sandbox
        .run("report out --out again")
        .exits(0)
        .prints(answer);
    sandbox
        .run("replay a.log b.log --list")
        .exits(2)
        .complains("give one log");
}

/// Five steps of `step_us`, each with a transpose that takes `copy_us` if that is not 0.
fn trace(step_us: u64, copy_us: u64) -> String {
    let event = |cat, name, start: u64, us, args| json!({"ph": "X", "cat": cat, "name": name, "ts": start * 100_000, "dur": us, "args": args});
    let shapes = json!({"Input type": ["float", "float"], "Input Dims": [[64, 32], [64, 32]], "Input Strides": [[32, 1], [1, 64]]});
    let operator = if copy_us > 0 {
        "aten::copy_"
    } else {
        "aten::add"
    };
    let events = (0..5).flat_map(|step| {
        [
            event(
                "user_annotation",
                "ProfilerStep#1",
                step,
                step_us,
                json!({}),
            ),
            event(
                "python_function",
                "<built-in method copy_>",
                step,
                step_us,
                json!({"CallFrom": "/home/me/net.py:12"}),
            ),
            event("cpu_op", operator, step, copy_us, shapes.clone()),
        ]
    });
    json!({"traceEvents": Vec::from_iter(events)}).to_string()
}

#[test]
fn a_trace_is_headlined_by_the_share_of_the_whole_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.json", trace(8000, 2000));
    let shown = sandbox
        .run("replay trace.json --time 0.01 --out out")
        .exits(0);
    shown
        .prints("Moving data takes 25% of a pass of 8.00 ms: 2.00 ms in 1 move.")
        .prints("The costliest is net.py:12 (copy_): 2.00 ms. By themselves")
        .prints("at the limit");
    assert!(
        sandbox
            .read("out/replay-1.svg")
            .contains("Moves take 25% of a pass of 8.00 ms")
    );
    assert!(!sandbox.read("out/report.html").contains("/home/me"));
    sandbox
        .run("inspect trace.json")
        .exits(0)
        .prints("net.py:12");

    sandbox.write("still.json", trace(8000, 0));
    let shown = sandbox.run("replay still.json --out still").exits(0);
    shown.prints("Moving data takes 0% of a pass of 8.00 ms");
}

#[test]
fn two_traces_show_what_became_of_the_frameworks_own_copies() {
    let sandbox = Sandbox::new();
    sandbox.write("a.json", trace(8000, 1000));
    sandbox.write("b.json", trace(8000, 3000));
    sandbox
        .run("replay a.json b.json --out out")
        .exits(0)
        .prints("neither wins, as that is within their noise; about 8 passes of each")
        .prints("Its own copies go from 1.00 ms to 3.00 ms: 3.00x slower.");
}

#[test]
fn a_log_alone_gives_no_all_clear() {
    let sandbox = Sandbox::new();
    sandbox.write("log", LOG.replace("8x8,0\n", "8x8,9000\n").repeat(3));
    let shown = sandbox.run("replay log --time 0.01 --out out").exits(0);
    assert!(!shown.stdout.contains("No remedy"), "{}", shown.stdout);
    let summary = sandbox.read("out/summary.md");
    let at = |words| summary.find(words).unwrap();
    assert!(at("the whole pass and the framework") < at("Layout changes cost"));
}
