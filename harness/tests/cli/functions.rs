//! Users' own functions, in Rust, C and C++, under every command that builds them.

use crate::gate::{COMMIT, verdicts};
use crate::libraries::cc;
use crate::support::{Finished, Sandbox};

fn run(sandbox: &Sandbox, arguments: &str) -> Finished {
    sandbox.shell("rm -rf run");
    let mut command = sandbox.command(arguments);
    command.env("XDG_CACHE_HOME", sandbox.path(".git/cache"));
    Finished::of(&mut command)
}

fn column(sandbox: &Sandbox, name: &str) -> Vec<String> {
    Vec::from_iter(sandbox.rows("run").iter().map(|row| row[name].clone()))
}

/// Commits `kernel` with REPEATS as 1, as 8, and as 8 again, and gives the second commit's finding.
fn commit_a_slowdown(sandbox: &Sandbox, file: &str, kernel: &str) -> String {
    sandbox.write(".gitignore", "/run\n/target\n");
    sandbox.shell("git init -q");
    for repeats in ["1", "8", "8 "] {
        sandbox.write(file, kernel.replace("REPEATS", repeats));
        sandbox.shell(&format!("git add .; {COMMIT}"));
    }
    let hash = sandbox.shell("git rev-parse --short HEAD~");
    format!("Slower at {}", hash.trim())
}

const HISTORY: &str = "history HEAD~2.. --filter ' 256x' --threshold 150 --time 0.3 --out run";

#[test]
fn the_readmes_example_finds_a_slowdown_from_before_init_in_a_workspace() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['my_crate']\nresolver = '2'\n",
    );
    let manifest =
        "[package]\nname = 'my_crate'\nedition = '2021'\n[lints.rust]\nunsafe_code = 'forbid'\n";
    sandbox.write("my_crate/Cargo.toml", manifest);
    let kernel = "pub fn transpose(src: &[f32], dst: &mut [f32], rows: usize, columns: usize) {
        for _ in 0..REPEATS {
            for (at, value) in std::hint::black_box(src).iter().enumerate() {
                dst[at % columns * rows + at / columns] = *value;
            }
        }
    }";
    let finding = commit_a_slowdown(&sandbox, "my_crate/src/lib.rs", kernel);

    // Nothing is there, so the commands can have neither fetched nor built the harness.
    let init = run(&sandbox, "init --lang rust --from file:///nowhere").exits(0);
    let lines = init.stdout.split_once("my_crate/Cargo.toml:").unwrap().1;
    let lines = lines.split_once("Call your kernel").unwrap().0;
    sandbox.write("my_crate/Cargo.toml", format!("{manifest}{lines}"));
    let blocks = include_str!("../../../README.md").split("```");
    let mut examples = blocks.filter_map(|block| block.strip_prefix("rust"));
    let example = examples.find(|code| code.contains("layoutbench::main!"));
    sandbox.write("my_crate/benches/layouts.rs", example.unwrap());

    let history = run(&sandbox, HISTORY).exits(1).prints(&finding);
    assert!(!history.stderr.contains("-->"), "{}", history.stderr);
    run(
        &sandbox,
        "run --filter ' 256x' --threads 1 --time 0.01 --out run",
    )
    .exits(0);
    assert_eq!(column(&sandbox, "engine"), ["mine", "layoutbench"]);
    assert!(sandbox.read("my_crate/Cargo.toml").ends_with(lines));
}

#[test]
fn a_cpp_lambda_finds_a_slowdown_from_before_init() {
    let sandbox = Sandbox::new();
    let kernel = "inline void transpose(const float *src, volatile float *dst, int rows, int columns) {
        for (int again = 0; again < REPEATS; again++)
            for (int at = 0; at < rows * columns; at++) dst[at % columns * rows + at / columns] = src[at];
    }";
    let finding = commit_a_slowdown(&sandbox, "transpose.hpp", kernel);
    run(&sandbox, "init --lang cpp --from .").exits(0);
    let glue = r#"#include "layoutbench.h"
        #include "transpose.hpp"
        auto mine = layoutbench::function("mine", "reorder f32 {128,256}x64 ab ba",
            [](const layoutbench::Case &dims, const float *src, float *dst) { transpose(src, dst, dims[0], dims[1]); });"#;
    sandbox.write("engine.cpp", glue);
    run(&sandbox, HISTORY).exits(1).prints(&finding);
}

/// A repository whose `engine.c` has the functions in `source`.
fn c_project(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell("git init -q");
    run(&sandbox, "init --lang c --from .").exits(0);
    let includes = "#include <string.h>\n#include \"layoutbench.h\"\n";
    sandbox.write("engine.c", format!("{includes}{source}"));
    sandbox.shell(&format!("git add .; {COMMIT}"));
    sandbox
}

const COPIES: &str = r#"
    LAYOUTBENCH_FUNCTION("bytes", "copy u8 {64,128} a", uint8_t, uint8_t) { memcpy(dst, src, dims[0]); }
    LAYOUTBENCH_FUNCTION("halves", "copy bf16 64 a\ncopy bf16 * a", uint16_t, void) { memcpy(dst, src, 2 * dims[0]); }
"#;

#[test]
fn run_why_and_profile_take_the_projects_functions_unless_an_engine_is_named() {
    let sandbox = c_project(COPIES);
    let engines = |command: &str| {
        run(
            &sandbox,
            &format!("{command} --threads 1 --time 0.01 --out run"),
        )
        .exits(0);
        let rows = sandbox.rows("run").into_iter();
        let mut engines = Vec::from_iter(
            rows.filter(|row| row["status"] == "ok")
                .map(|row| row["engine"].clone()),
        );
        engines.dedup();
        engines.join(" ")
    };
    assert_eq!(
        engines("run"),
        "bytes layoutbench bytes layoutbench halves layoutbench"
    );
    assert_eq!(engines("run --case 'copy u8 65 a'"), "layoutbench");
    assert_eq!(engines("run --case 'copy u8 64 a' --engine naive"), "naive");
    assert_eq!(engines("why 'copy bf16 1000 a'"), "halves");
    assert_eq!(engines("profile --no-perf --filter 128"), "bytes");
    sandbox.shell("make -s");
    assert_eq!(
        engines("run --engine libengine.so --filter bf16"),
        "libengine.so:halves"
    );
}

#[test]
fn a_gate_judges_each_function_on_its_own_cases() {
    let sandbox = c_project(COPIES);
    let gate = "gate --base HEAD --threshold 1000 --out run";
    sandbox.shell("sed -i.bak 's/2 \\* dims/dims/' engine.c");
    run(&sandbox, gate).exits(1).prints("head-halves");
    assert_eq!(verdicts(&sandbox), ["unchanged", "unchanged", "wrong"]);

    sandbox.shell("sed -i.bak s/halves/other/ engine.c");
    run(&sandbox, &format!("{gate} --filter bf16")).exits(1);
    assert_eq!(verdicts(&sandbox), ["wrong", "declined"]);
}

#[test]
fn a_definition_that_cannot_work_is_refused_with_the_cause() {
    for (definition, cause) in [
        (
            r#""mine", "copy f32 8 a", float, int32_t"#,
            "destination is of s32, but that of `copy f32 8 a` is of f32",
        ),
        (
            r#""mine", "copy bf16 * ab", float, void"#,
            "is of bf16, whose bits come as u16",
        ),
        (
            r#""mine", "copy f32 8", float, float"#,
            "function `mine`: in `copy f32 8`: expected",
        ),
        (r#""mine", "", float, float"#, "it has no case"),
        (
            r#""naive", "copy f32 8 a", float, float"#,
            "a name of its own",
        ),
    ] {
        let sandbox = Sandbox::new();
        let source = format!(
            "#include \"layoutbench.h\"\nLAYOUTBENCH_FUNCTION({definition}) {{ (void)dst; }}"
        );
        sandbox.shell(&cc(&sandbox.write("mine.c", source), "mine.so", ""));
        sandbox
            .run("run --engine mine.so")
            .exits(2)
            .complains(cause);
    }
}

#[test]
fn a_cpp_plan_gets_the_scale_and_an_exception_is_the_rows_note() {
    let sandbox = Sandbox::new();
    sandbox.shell("git init -q");
    run(&sandbox, "init --lang cpp --from .").exits(0);
    let glue = r#"#include <stdexcept>
        #include "layoutbench.h"
        auto mine = layoutbench::planned("mine", "convert u8 f32 {8,16}x4 ab ab scale=1x4", [](const layoutbench::Case &c) {
            if (c[0] == 16) throw std::runtime_error("too long");
            return [c](const uint8_t *src, float *dst) {
                for (size_t at = 0; at < c[0] * c[1]; at++) dst[at] = src[at] * c.scale[at % 4];
            };
        });"#;
    sandbox.write("engine.cpp", glue);
    run(&sandbox, "run --threads 1 --time 0.01 --out run").exits(1);
    assert_eq!(column(&sandbox, "status"), ["ok", "ok", "wrong", "ok"]);
    assert_eq!(column(&sandbox, "note")[2], "it threw: too long");
}
