//! Finds libhwloc, and notes the compiler and the commit for the record of a run, and the source
//! for `init`.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    find_hwloc();
    let rustc = env::var("RUSTC").unwrap_or_else(|_| "rustc".into());
    let compiler = output(&rustc, &["--version"]).unwrap_or_default();
    println!("cargo::rustc-env=LAYOUTBENCH_COMPILER={compiler}");
    let commit = checkout_commit().or_else(packaged_commit);
    println!(
        "cargo::rustc-env=LAYOUTBENCH_COMMIT={}",
        commit.unwrap_or_default()
    );
    let source = source().unwrap_or_default();
    println!("cargo::rustc-env=LAYOUTBENCH_SOURCE={source}");
}

/// Without `cfg(hwloc)` nothing refers to the hwloc2 crate, so the library is not linked, and the
/// topology is read from `/sys`.
fn find_hwloc() {
    println!("cargo::rustc-check-cfg=cfg(hwloc)");
    if env::var_os("CARGO_CFG_UNIX").is_none() {
        return;
    }
    if pkg_config::Config::new()
        .atleast_version("2.0")
        .probe("hwloc")
        .is_ok()
    {
        println!("cargo::rustc-cfg=hwloc");
        return;
    }
    // Installing the library adds a file to one of these folders.
    let folders = pkg_config::get_variable("pkg-config", "pc_path").unwrap_or_default();
    env::split_paths(&folders).for_each(watch);
}

fn checkout_commit() -> Option<String> {
    // A package unpacked inside somebody else's repository is not part of it.
    output("git", &["ls-files", "--error-unmatch", "build.rs"])?;
    watch(output("git", &["rev-parse", "--git-path", "logs/HEAD"])?);
    let sources = ["src", "../kernels/src", "../layouts/src"];
    sources.into_iter().for_each(watch);
    let commit = output("git", &["rev-parse", "--short=12", "HEAD"])?;
    let status = ["--no-optional-locks", "status", "--porcelain", "--"];
    let changes = output("git", &[&status[..], &sources].concat())?;
    Some(commit + if changes.is_empty() { "" } else { "-dirty" })
}

/// The git URL that this checkout was cloned from, or else its own.
fn source() -> Option<String> {
    output("git", &["ls-files", "--error-unmatch", "build.rs"])?;
    let origin = output("git", &["config", "remote.origin.url"]);
    let origin = origin.or_else(|| output("git", &["rev-parse", "--show-toplevel"]))?;
    // Cargo clones from a bare copy of its own, which ends its record of a fetch with the real URL.
    let fetched = Path::new(origin.trim_start_matches("file://")).join("FETCH_HEAD");
    let fetched = std::fs::read_to_string(fetched).unwrap_or_default();
    let url = fetched.split_whitespace().last().unwrap_or(&origin);
    // A web address may hold a password, which must not reach a binary or a user's files.
    Some(match url.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => {
            format!("{scheme}://{}", rest.rsplit('@').next()?)
        }
        _ => url.to_owned(),
    })
}

/// `cargo package` leaves the commit beside the manifest.
fn packaged_commit() -> Option<String> {
    let info = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    let commit = info.split('"').skip_while(|word| *word != "sha1").nth(2)?;
    Some(commit.get(..12)?.to_owned())
}

/// Cargo would take a missing path as always changed.
fn watch(path: impl AsRef<Path>) {
    if path.as_ref().exists() {
        println!("cargo::rerun-if-changed={}", path.as_ref().display());
    }
}

fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}
