//! Building a Cargo bench target as a library for the gate, without the harness that it names.
//!
//! In the copy of the tree, the dev-dependency `layoutbench` becomes the crate `layoutbench-function`
//! and the bench an example of type `cdylib`. All else is the commit's own: its lock file, profiles,
//! patches and flags.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::process::run;

const EXAMPLE: &str = "layoutbench_functions";

/// Every commit gets this release's, so nothing is fetched and both sides have the same.
pub(super) const FUNCTION_CRATE: [(&str, &str); 3] = [
    (
        "Cargo.toml",
        "[package]\nname = 'layoutbench-function'\nedition = '2024'\n",
    ),
    ("src/lib.rs", include_str!("function/lib.rs.in")),
    ("src/ffi.rs", include_str!("function/ffi.rs.in")),
];

/// Starts functions on cache lines, so that a change to one shifts no other's loops. Cargo takes its
/// rustflags from only one of four places, so a wrapper is the one way to add to whichever is set.
const RUSTC_WRAPPER: &str = "#!/bin/sh\nexec ${USERS_WRAPPER:+\"$USERS_WRAPPER\"} \"$@\" -Cllvm-args=-align-all-functions=6\n";

/// Builds `bench`, a path within both `tree` and the `checkout` that the tree is a commit or a copy of.
/// Gives the library, which lies in `cache` until the next build.
pub(super) fn build_bench(
    bench: &Path,
    [tree, checkout]: [&Path; 2],
    cache: &Path,
    timeout: Duration,
) -> Result<PathBuf> {
    let source = fs::read_to_string(tree.join(bench))
        .with_context(|| format!("cannot read {}", bench.display()))?;
    let package = (bench.ancestors()).find(|folder| tree.join(folder).join("Cargo.toml").is_file());
    let package = package.with_context(|| format!("{} is in no package", bench.display()))?;
    let read = |root: &Path| -> Result<Table> {
        Ok(fs::read_to_string(root.join(package).join("Cargo.toml"))?.parse()?)
    };
    let mut manifest = read(tree).context("cannot read its Cargo.toml")?;
    let today = read(checkout).unwrap_or_default();

    let support = cache.join("layoutbench-function");
    fs::create_dir_all(support.join("src"))?;
    for (name, text) in FUNCTION_CRATE.into_iter().chain([("rustc", RUSTC_WRAPPER)]) {
        fs::write(support.join(name), text)?;
    }
    let path = bench.strip_prefix(package)?;
    let features = required_features(&today, path);
    adapt(&mut manifest, &today, (path, &source), &support)
        .context("its Cargo.toml is no package's")?;
    // The old file may be a link to one that is not ours to change.
    let file = tree.join(package).join("Cargo.toml");
    fs::remove_file(&file).and_then(|()| fs::write(&file, manifest.to_string()))?;

    // Shared, so that dependencies are built once. The tree's files have just been written.
    let target = support.join("target");
    let mut cargo = Command::new("sh");
    cargo.args([
        "-c",
        r#"chmod +x "$RUSTC_WRAPPER" && exec cargo "$@""#,
        "sh",
    ]);
    cargo.args([
        "build",
        "--profile=bench",
        "--example",
        EXAMPLE,
        "--features",
        &features,
    ]);
    cargo.arg("--target-dir").arg(&target);
    cargo.env(
        "USERS_WRAPPER",
        std::env::var_os("RUSTC_WRAPPER").unwrap_or_default(),
    );
    cargo.env("RUSTC_WRAPPER", support.join("rustc"));
    run(&mut cargo, &tree.join(package), timeout)?;
    Ok(target.join(format!(
        "release/examples/{DLL_PREFIX}{EXAMPLE}{DLL_SUFFIX}"
    )))
}

fn adapt(
    manifest: &mut Table,
    today: &Table,
    (path, source): (&Path, &str),
    support: &Path,
) -> Option<()> {
    let (path, support) = (path.to_str()?, support.to_str()?);
    manifest.remove("bench");
    let package = manifest.get_mut("package")?.as_table_mut()?;
    package.insert("autobenches".into(), false.into());
    let example = toml::toml! { name = EXAMPLE path = path crate-type = ["cdylib"] };
    manifest.insert("example".into(), vec![example].into());

    let dependencies = manifest
        .entry("dev-dependencies")
        .or_insert(Table::new().into());
    let dependencies = dependencies.as_table_mut()?;
    // A commit from before the bench may lack a crate that the bench names.
    let todays = today.get("dev-dependencies").and_then(Value::as_table);
    for (name, dependency) in todays.into_iter().flatten() {
        if source.contains(&format!("{}::", name.replace('-', "_"))) {
            dependencies.entry(name).or_insert(dependency.clone());
        }
    }
    let light = toml::toml! { package = "layoutbench-function" path = support };
    dependencies.insert("layoutbench".into(), light.into());
    Some(())
}

/// Those of the bench at `path`, between commas.
fn required_features(manifest: &Table, path: &Path) -> String {
    let name = path.file_stem().and_then(|name| name.to_str());
    let benches = manifest
        .get("bench")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let own = benches.filter(|bench| bench.get("name").and_then(Value::as_str) == name);
    let features = own.filter_map(|bench| bench.get("required-features")?.as_array());
    Vec::from_iter(features.flatten().filter_map(Value::as_str)).join(",")
}
