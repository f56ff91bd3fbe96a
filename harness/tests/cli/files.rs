//! No command loses a file of the user's, and no report names their host or folders.

use crate::libraries::{cc, example};
use crate::support::Sandbox;

const RUN: &str = "run --case 'copy u8 64 a' --threads 1 --time 0.001";

#[test]
fn a_file_of_the_users_is_refused_before_anything_is_measured() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{RUN} --out a")).exits(0);
    sandbox.run(&format!("{RUN} --out b")).exits(0);
    for name in [
        "results.csv",
        "report.html",
        "summary.md",
        "limit-1.svg",
        "bencher.json",
    ] {
        let file = format!("{name}.d/{name}");
        sandbox.write(&file, "mine");
        for command in [RUN, "report a", "report a b", "compare a b"] {
            let refused = sandbox.run(&format!("{command} --out {name}.d"));
            refused.exits(2).complains(&file);
            assert_eq!(sandbox.shell(&format!("ls -A {name}.d")).trim(), name);
            assert_eq!(sandbox.read(&file), "mine");
        }
    }
}

#[test]
fn files_of_other_names_stay() {
    let sandbox = Sandbox::new();
    let files = [
        "run.partial",
        "results.partial",
        "report.partial",
        "figure-1.svg",
        "w.partial",
        "junit.xml",
    ];
    for name in files {
        sandbox.write(&format!("a/{name}"), "mine");
    }
    sandbox.run(&format!("{RUN} --out a")).exits(0);
    sandbox
        .run(&(RUN.replace("run", "tune") + " --out a/w"))
        .exits(0);
    assert_eq!(
        files.map(|name| sandbox.read(&format!("a/{name}"))),
        ["mine"; 6]
    );
}

#[test]
fn a_report_replaces_its_own_files_until_the_user_edits_one() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{RUN} --out a")).exits(0);
    sandbox.run(&format!("{RUN} --out b")).exits(0);
    for (command, out) in [("report a", "a"), ("report a b", "both")] {
        let again = || sandbox.run(&format!("{command} --out {out}"));
        again().exits(0);
        again().exits(0);
        // As an earlier release left it.
        for edit in ["First edit", "Second edit"] {
            sandbox.shell(&format!(
                "cd {out}; rm .layoutbench-written; echo '{edit}' | tee -a summary.md >>report.html"
            ));
            again().exits(0).complains("-earlier-report");
        }
        again().exits(0);
        let kept = sandbox.shell(&format!(
            "cat {out}/*-earlier-report*/* | grep ' edit$' | sort"
        ));
        assert_eq!(kept, "First edit\nFirst edit\nSecond edit\nSecond edit\n");
        sandbox.shell(&format!("echo 'My conclusion' >> {out}/summary.md"));
        again().exits(2).complains("summary.md");
        assert!(
            sandbox
                .read(&format!("{out}/summary.md"))
                .ends_with("My conclusion\n")
        );
    }
}

#[test]
#[cfg(unix)]
fn tune_keeps_a_link_its_comments_and_the_choices_of_another_tune() {
    let sandbox = Sandbox::new();
    sandbox.write("store/real", "# for model A\nlayoutbench wisdom 1\n");
    sandbox.shell("ln -s store/real link");
    let tunes = [("u8", "link"), ("f32", "store/real")].map(|(dtype, out)| {
        let arguments =
            format!("tune --case 'reorder {dtype} 8x{{8..11}} ab ba' --threads 1 --time 0.01");
        let mut tune = sandbox.command(&format!("{arguments} --out {out}"));
        tune.stdout(std::process::Stdio::null()).spawn().unwrap()
    });
    assert!(tunes.map(|mut tune| tune.wait().unwrap().success()) == [true; 2]);
    assert!(sandbox.path("link").is_symlink());
    let saved = sandbox.read("store/real");
    assert!(saved.starts_with("# for model A\n"));
    assert_eq!(saved.matches(" => ").count(), 8, "{saved}");
}

#[test]
fn a_report_names_no_host_and_no_folder() {
    let sandbox = Sandbox::new();
    let cases = sandbox.write("secret client/cases.txt", "copy u8 64 a");
    sandbox.shell(&format!(
        "mkdir secret; {}",
        cc(&example(), "secret/libmine.so", "")
    ));
    let engine = sandbox.path("secret/libmine.so");
    for out in ["a", "b"] {
        let (cases, engine) = (cases.display(), engine.display());
        let flags = format!("--engine {engine} --threads 1 --time 0.001 --out {out}");
        sandbox.run(&format!("run '{cases}' {flags}")).exits(0);
        let mut run = sandbox.run_json(out);
        run["host"]["name"] = format!("secret-{out}").into();
        sandbox.write(&format!("{out}/run.json"), run.to_string());
    }
    assert!(sandbox.rows("a")[0]["engine"].contains("secret"));
    for (command, out) in [
        ("report a", "a"),
        ("report a b", "both"),
        ("compare a b", "c"),
    ] {
        sandbox.run(&format!("{command} --out {out}"));
        for file in ["report.html", "summary.md"] {
            let text = sandbox.read(&format!("{out}/{file}"));
            assert!(text.contains("libmine.so"), "{command}: {file}");
            let leak = text
                .lines()
                .find(|line| line.contains("secret") || line.contains(".tmp"));
            assert_eq!(leak, None, "{command}: {file}");
        }
    }
}
