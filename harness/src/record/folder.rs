//! The folder that a run is written to, row by row.
//!
//! `run.json` ends with its rows, one a line. A new row is written over the closing brackets and
//! brings its own, so the file is valid after every row and no row is ever written twice.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{RUN_FILE, Row, Run, columns, load, ownership, replace};

const RESULTS: &str = "results";
pub(super) const ROW_START: &str = "\n    ";
pub(super) const CLOSING: &str = "\n  ]\n}\n";

/// A run and the folder that holds it.
pub struct RunFolder {
    /// Where `path` starts if it is relative. An engine may change the working directory.
    base: PathBuf,
    path: PathBuf,
    run: Run,
}

impl RunFolder {
    /// Claims `out`, or a new folder under `results/`, and writes `run` there.
    pub fn create(out: Option<&Path>, run: Run) -> Result<Self> {
        Self::create_from(&std::env::current_dir().unwrap_or_default(), out, run)
    }

    /// As [`Self::create`], with relative paths starting at `base`.
    pub fn create_from(base: &Path, out: Option<&Path>, run: Run) -> Result<Self> {
        let absolute = match out {
            Some(out) => folder_without_a_run(Some(&base.join(out)), &run.settings.kind)?,
            None => new_folder(&base.join(RESULTS), &run.settings.kind)?,
        };
        let path = out.unwrap_or_else(|| absolute.strip_prefix(base).unwrap_or(&absolute));
        let mut folder = Self {
            base: base.to_owned(),
            path: path.to_owned(),
            run,
        };
        // Of two processes that both found the folder free, one gets the file.
        File::create_new(absolute.join(RUN_FILE)).with_context(|| cannot_write(path))?;
        folder
            .save()
            .inspect_err(|_| drop(fs::remove_file(absolute.join(RUN_FILE))))?;
        Ok(folder)
    }

    /// Goes on with a run whose process has ended.
    pub fn reopen(path: &Path) -> Result<Self> {
        let mut folder = Self {
            base: PathBuf::new(),
            path: path.to_owned(),
            run: load(path)?,
        };
        folder.save()?;
        Ok(folder)
    }

    /// As the user gave it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn absolute_path(&self) -> PathBuf {
        self.base.join(&self.path)
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Changes made here reach the disk with the next [`save`](Self::save).
    pub fn run_mut(&mut self) -> &mut Run {
        &mut self.run
    }

    /// Adds a row to the run and to its files.
    pub fn push(&mut self, row: Row) -> Result<()> {
        let json = json_line(&row, self.run.rows.is_empty())?;
        let csv = columns::line(&self.run, &row)?;
        self.run.rows.push(row);
        insert(&self.absolute_path().join(RUN_FILE), &json, CLOSING)
            .and_then(|()| insert(&self.absolute_path().join(columns::FILE), &csv, ""))
            .with_context(|| cannot_write(&self.path))
    }

    /// Writes `run.json` and `results.csv` anew. Both have been ours since the folder was claimed.
    pub fn save(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.run.rows);
        let without_rows = serde_json::to_string_pretty(&self.run);
        self.run.rows = rows;
        let without_rows = without_rows?;
        let opening = without_rows.strip_suffix("]\n}").expect("rows come last");
        replace(&self.absolute_path().join(RUN_FILE), |file| {
            file.write_all(opening.as_bytes())?;
            for (index, row) in self.run.rows.iter().enumerate() {
                file.write_all(&json_line(row, index == 0)?)?;
            }
            Ok(file.write_all(CLOSING.as_bytes())?)
        })?;
        let csv = columns::table([&self.run])?;
        replace(&self.absolute_path().join(columns::FILE), |file| {
            Ok(file.write_all(&csv)?)
        })
    }
}

/// Makes `out`, or else a new folder under `results/`. Refuses a folder that holds a run, or a file
/// of the user's that a report would replace.
pub fn folder_without_a_run(out: Option<&Path>, kind: &str) -> Result<PathBuf> {
    let Some(out) = out else {
        return new_folder(Path::new(RESULTS), kind);
    };
    ensure!(
        !out.join(RUN_FILE).exists(),
        "{} already holds a run, and no run is overwritten: \
         name another folder with --out, or omit --out for a new one",
        out.display()
    );
    ownership::check_folder(out, kind)?;
    fs::create_dir_all(out).with_context(|| cannot_write(out))?;
    Ok(out.to_owned())
}

/// Makes a folder under `parent` that did not exist, named so that folders sort by age.
pub fn new_folder(parent: &Path, kind: &str) -> Result<PathBuf> {
    fs::create_dir_all(parent).with_context(|| cannot_write(parent))?;
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let mut path = parent.join(format!("{time}-{kind}"));
    let mut attempt = 1;
    while let Err(error) = fs::create_dir(&path) {
        if error.kind() != ErrorKind::AlreadyExists {
            return Err(error).with_context(|| cannot_write(parent));
        }
        attempt += 1;
        path = parent.join(format!("{time}-{kind}-{attempt}"));
    }
    Ok(path)
}

/// Puts `text` before the `closing` that ends the file.
///
/// The room is taken first, with line ends, which readers of both formats pass over. So a disk
/// that fills, or a limit on file size, cannot stop the write halfway through `text`.
fn insert(path: &Path, text: &[u8], closing: &str) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    let len = file.seek(SeekFrom::End(0))?;
    file.write_all(&vec![b'\n'; text.len()])
        .inspect_err(|_| drop(file.set_len(len)))?;
    file.seek(SeekFrom::Start(len.saturating_sub(closing.len() as u64)))?;
    file.write_all(&[text, closing.as_bytes()].concat())
}

fn json_line(row: &Row, first: bool) -> Result<Vec<u8>> {
    let mut line = Vec::from([if first { "" } else { "," }, ROW_START].concat());
    serde_json::to_writer(&mut line, row)?;
    Ok(line)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::testing::{row, run};

    #[test]
    fn the_files_are_whole_after_every_row() {
        let scratch = tempfile::tempdir().unwrap();
        let mut folder = RunFolder::create(Some(scratch.path()), run([])).unwrap();
        for rows in 0..3 {
            assert_eq!(&load(scratch.path()).unwrap(), folder.run());
            let csv = csv::Reader::from_path(scratch.path().join("results.csv")).unwrap();
            assert_eq!(csv.into_records().map(Result::unwrap).count(), rows);
            let case = format!("copy u8 {} a", rows + 1);
            folder.push(row(&case, "layoutbench", 20.0, 10.0)).unwrap();
        }
        let files =
            || ["run.json", "results.csv"].map(|f| fs::read(scratch.path().join(f)).unwrap());
        let appended = files();
        RunFolder::reopen(scratch.path()).unwrap();
        assert_eq!(files(), appended);
    }

    #[test]
    fn no_run_overwrites_another() {
        let scratch = tempfile::tempdir().unwrap();
        let first = run([row("copy u8 1 a", "layoutbench", 20.0, 10.0)]);
        RunFolder::create(Some(scratch.path()), first.clone()).unwrap();
        let refusal = RunFolder::create(Some(scratch.path()), run([]))
            .err()
            .unwrap();
        assert!(refusal.to_string().contains("already holds a run"));
        assert_eq!(load(scratch.path()).unwrap(), first);

        let mut folders: Vec<_> = (0..3)
            .map(|_| new_folder(scratch.path(), "run").unwrap())
            .collect();
        folders.dedup();
        assert!(folders.len() == 3 && folders.is_sorted());
    }
}
