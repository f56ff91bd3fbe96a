//! The one rule for files: only what we wrote is ever replaced.
//!
//! A run's folder is claimed before anything is measured. A report may be written to one folder
//! many times, so the folder keeps a list of its files' checksums: one that differs is the user's.
//! A file that looks like ours but is not listed may have been edited, so it is moved aside.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;

const LIST: &str = ".layoutbench-written";

/// Every name that a report may take.
static REPORT_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let plots = "history|layouts|limit|logs|machine|method|numa|replay|speedups|survey|sweeps|\
                 threads|verdicts|why";
    let others = r"results\.csv|report\.html|summary\.md|junit\.xml|bencher(-v1)?\.json|github-action-benchmark\.json";
    Regex::new(&format!(r"(?i)^(({plots})-\d+\.svg|{others})$")).expect("the pattern is valid")
});

/// A folder may have no list: early releases wrote none, and uploads drop hidden files. Each of our
/// files holds one of these, or is an export without entries.
static OUR_CONTENT: LazyLock<Regex> = LazyLock::new(|| {
    let marks = r##"^case,engine,isa,threads,|<title>layoutbench |^## layoutbench |<testsuites name="layoutbench"|fill="#1C2430" font-weight="bold"|"latency": \{|"unit": "GB/s"|^(\[\]|\{\})\n$"##;
    Regex::new(marks).expect("the pattern is valid")
});

type Checksums = BTreeMap<String, u32>;

/// Refuses a folder in which the user has a file under a name that the report of the command `kind`
/// may take.
pub(super) fn check_folder(folder: &Path, kind: &str) -> Result<()> {
    let may_judge = ["gate", "compare", "report"].contains(&kind);
    let may_take = |name: &String| REPORT_FILE.is_match(name) && (may_judge || name != "junit.xml");
    let names = folder.read_dir().into_iter().flatten().flatten();
    let names = names.filter_map(|entry| entry.file_name().into_string().ok());
    claim(folder, names.filter(may_take)).map(drop)
}

/// Writes all of a report's files, or none if one would replace a file of the user's.
pub fn write_files(folder: &Path, files: &[(String, String)]) -> Result<()> {
    let mut list = claim(folder, files.iter().map(|(name, _)| name.clone()))?;
    for (name, text) in files {
        debug_assert!(REPORT_FILE.is_match(name), "{name} must be claimed");
        list.insert(name.clone(), checksum(text));
        let path = folder.join(name);
        replace(&path, |file| Ok(file.write_all(text.as_bytes())?))?;
        replace(&folder.join(LIST), |file| {
            Ok(serde_json::to_writer(file, &list)?)
        })?;
    }
    Ok(())
}

/// Makes sure that nothing is lost if `names` are written, and gives the folder's list.
fn claim(folder: &Path, names: impl Iterator<Item = String>) -> Result<Checksums> {
    let list = fs::read(folder.join(LIST)).unwrap_or_default();
    let list: Checksums = serde_json::from_slice(&list).unwrap_or_default();
    let mut unlisted = Vec::new();
    for name in names {
        let path = folder.join(&name);
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        let text = found.is_file().then(|| fs::read_to_string(&path).ok());
        let text = text.flatten().filter(|text| match list.get(&name) {
            Some(&written) => written == checksum(text),
            None => OUR_CONTENT.is_match(text),
        });
        ensure!(
            text.is_some(),
            "{} is not as layoutbench wrote it, so it is not replaced: move it, or name another \
             folder with --out",
            path.display()
        );
        unlisted.extend((!list.contains_key(&name)).then_some(name));
    }
    if !unlisted.is_empty() {
        let kept = super::folder::new_folder(folder, "earlier-report")?;
        for name in unlisted {
            fs::rename(folder.join(&name), kept.join(&name))
                .with_context(|| format!("cannot move {name} to {}", kept.display()))?;
        }
        log::info!(
            "The earlier report may have been edited, so it is kept in {}",
            kept.display()
        );
    }
    Ok(list)
}

fn checksum(text: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    sum.update(text.as_bytes());
    sum.sum()
}

/// Gives a file that is known to be ours new content in one step, so that a failure leaves the old.
/// A symbolic link stays one, and the file keeps its permissions.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        if path.is_symlink() {
            File::options().create(true).append(true).open(path)?;
        }
        let target = path.canonicalize().unwrap_or(path.to_owned());
        let partial = tempfile::Builder::new()
            .prefix(".layoutbench-")
            .make_in(target.parent().unwrap_or(path), |new| File::create_new(new))?;
        if let Ok(old) = target.metadata() {
            partial.as_file().set_permissions(old.permissions())?;
        }
        let mut file = BufWriter::new(partial);
        write(&mut file)?;
        file.into_inner()?.persist(target)?;
        anyhow::Ok(())
    };
    attempt().with_context(|| format!("cannot write to {}", path.display()))
}
