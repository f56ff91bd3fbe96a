//! Reading a stored run, and saying what is wrong with one that cannot be read.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;

use super::folder::{CLOSING, ROW_START};
use super::{FORMAT, RUN_FILE, Row, Run, Status};
use crate::record::Estimate;

/// Reads the run that `path` names: its folder, its `run.json`, or another of its files.
pub fn load(path: &Path) -> Result<Run> {
    let file = run_file(path)?;
    let mut text = String::new();
    File::open(&file)
        .and_then(|opened| DecodeReaderBytes::new(opened).read_to_string(&mut text))
        .with_context(|| format!("cannot read {}", file.display()))?;
    let parsed = parse(&text).or_else(|error| without_torn_row(&text).ok_or(error));
    parsed.with_context(|| file.display().to_string())
}

/// The runs in the folders directly inside `path`, by name, unless it is a run itself or holds
/// none: then `path` alone.
pub fn runs_in(path: &Path) -> Vec<PathBuf> {
    let is_run = |folder: &Path| folder.join(RUN_FILE).exists();
    let inside = path
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut runs: Vec<PathBuf> = inside.filter(|folder| is_run(folder)).collect();
    runs.sort();
    if runs.is_empty() || is_run(path) {
        vec![path.to_owned()]
    } else {
        runs
    }
}

fn run_file(path: &Path) -> Result<PathBuf> {
    let metadata = path.metadata();
    let metadata = metadata.with_context(|| format!("cannot open the run {}", path.display()))?;
    let beside_the_run = path
        .extension()
        .is_some_and(|extension| ["csv", "html", "md"].iter().any(|ours| extension == *ours));
    let file = match (metadata.is_dir(), beside_the_run) {
        (true, _) => path.join(RUN_FILE),
        (false, true) => path.with_file_name(RUN_FILE),
        (false, false) => return Ok(path.to_owned()),
    };
    ensure!(
        file.exists(),
        "{} is not a run: there is no {}; name a folder that `layoutbench run` wrote",
        path.display(),
        file.display()
    );
    Ok(file)
}

/// The rest of an unfinished run whose process was killed while it wrote a row.
fn without_torn_row(text: &str) -> Option<Run> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).err()?;
    let (before, _) = text.rsplit_once(&format!("{ROW_START}{{"))?;
    let mut run = parse(&[before.trim_end_matches(','), CLOSING].concat()).ok()?;
    run.notes
        .push("The last row was only partly written, and is left out.".into());
    (!run.complete).then_some(run)
}

fn parse(text: &str) -> Result<Run> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    const DAMAGED: &str = "the run is damaged; restore the file or measure again";

    let Versioned { format } = serde_json::from_str(text).context(DAMAGED)?;
    ensure!(
        format <= FORMAT.into(),
        "the run has format {format}, which is newer than this layoutbench reads \
         (up to {FORMAT}); update layoutbench"
    );
    ensure!(format > 0, "{DAMAGED}: there is no format 0");
    let mut run: Run = serde_json::from_str(text).context(DAMAGED)?;
    run.format = FORMAT;
    for (index, row) in run.rows.iter().enumerate() {
        let place = || format!("row {} ({})", index + 1, row.key.case);
        check(row).with_context(place).context(DAMAGED)?;
    }
    if let Some(verdicts) = &mut run.verdicts {
        verdicts.unfinished |= !run.complete;
    }
    let commits = Vec::from_iter(run.history.iter().flat_map(|history| &history.commits));
    let last = run.history.as_ref().map_or(0, |history| history.last);
    ensure!(
        commits.is_sorted_by(|a, b| a.position < b.position && b.position <= last),
        "{DAMAGED}: its commits are out of order"
    );
    let judged = run.verdicts.iter().flat_map(|verdicts| &verdicts.cases);
    let judged = judged.chain(commits.iter().flat_map(|commit| &commit.cases));
    let mut ratios = judged.filter_map(|case| case.ratio);
    ensure!(
        ratios.all(plausible),
        "{DAMAGED}: a verdict has an impossible ratio"
    );
    Ok(run)
}

fn check(row: &Row) -> Result<()> {
    ensure!(
        (row.status == Status::Ok) == row.timing.is_some(),
        "its status is {}, and exactly the rows that are ok have times",
        row.status
    );
    let mut times = row.ns().into_iter().chain(row.limit_ns());
    ensure!(
        times.all(plausible),
        "a time is not positive, or lies outside its own interval"
    );
    Ok(())
}

/// The bounds keep every quotient of two such values finite and above zero.
fn plausible(estimate: Estimate) -> bool {
    [1e-9, estimate.low, estimate.value, estimate.high, 1e18].is_sorted()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Cache, Flag, Node, Offsets, Probe, RunFolder, Verdict};

    /// Never edit these files: they stand for the runs that users have stored.
    const FORMAT_1: &str = include_str!("../../tests/fixtures/format-1/run.json");
    const FORMAT_2: &str = include_str!("../../tests/fixtures/format-2/run.json");
    const FORMAT_3: &str = include_str!("../../tests/fixtures/format-3/run.json");

    #[test]
    fn format_1_still_opens() {
        let run = parse(FORMAT_1).unwrap();
        assert_eq!(run.host.caches[1].bytes, 32 << 20);
        assert_eq!(run.settings.label.as_deref(), Some("fixture"));
        let [timed, skipped] = &run.rows[..] else {
            panic!("{:?}", run.rows)
        };
        assert_eq!(timed.key.cache, Cache::Cold);
        assert_eq!(timed.key.src_node, Some(Node::Interleaved));
        assert_eq!(timed.gbps().unwrap().value, 4.0);
        assert_eq!(timed.of_limit().unwrap().value, 0.5);
        assert_eq!(timed.evidence.per_byte.cycles, Some(0.75));
        assert_eq!(skipped.status, Status::Skipped);
        assert_eq!(run.verdicts.unwrap().cases[0].verdict, Verdict::BaseFailed);
        assert_eq!(run.replay.unwrap().cases[0].calls, 3);
    }

    #[test]
    fn format_2_still_opens() {
        let run = parse(FORMAT_2).unwrap();
        let [timed, skipped] = &run.rows[..] else {
            panic!("{:?}", run.rows)
        };
        assert_eq!(timed.key.case, "convert f32 u8 16x16 ab ba scale=1");
        assert_eq!(
            (timed.key.cache, &*timed.implementation),
            (Cache::Consumed, "jit:uni")
        );
        assert_eq!(skipped.key.case, "reorder u4 4x4 ab ba");
    }

    #[test]
    fn format_3_still_opens() {
        let row = &parse(FORMAT_3).unwrap().rows[0];
        assert_eq!(row.key.offsets, Offsets::MALLOC);
        assert_eq!(row.flags, [Flag::Waited { share: 0.4 }]);
        let failed = Vec::from_iter(row.probes.failed().map(|(probe, _)| probe));
        assert_eq!((failed, row.probes.0.len()), (vec![Probe::Nan], 6));
    }

    #[test]
    fn a_flag_that_was_stored_as_a_sentence_stays_one() {
        let old = FORMAT_2.replacen(r#""flags":[]"#, r#""flags":["The mean is 2x."]"#, 1);
        assert_eq!(
            parse(&old).unwrap().rows[0].flag_sentences(),
            "The mean is 2x."
        );
    }

    #[test]
    fn a_run_of_any_format_is_written_again_without_loss() {
        for text in [FORMAT_1, FORMAT_2, FORMAT_3] {
            let (scratch, run) = (tempfile::tempdir().unwrap(), parse(text).unwrap());
            RunFolder::create(Some(scratch.path()), run.clone()).unwrap();
            assert_eq!(load(scratch.path()).unwrap(), run);
        }
    }

    #[test]
    fn only_an_unfinished_run_may_lose_a_torn_last_row() {
        let torn = &FORMAT_1[..FORMAT_1.rfind("\"status\"").unwrap()];
        assert_eq!(without_torn_row(torn), None);
        let unfinished = torn.replace("\"complete\": true", "\"complete\": false");
        assert_eq!(without_torn_row(&unfinished).unwrap().rows.len(), 1);
    }

    #[test]
    fn faults_are_named() {
        let edited = |from, to| FORMAT_1.replacen(from, to, 1);
        for (text, expected) in [
            (
                r#"{"format": 4, "runs": []}"#.to_owned(),
                "update layoutbench",
            ),
            (String::new(), "damaged"),
            (FORMAT_1[..500].to_owned(), "EOF while parsing"),
            ("{}".to_owned(), "missing field `format`"),
            (edited("\"cold\"", "\"tepid\""), "unknown variant `tepid`"),
            (
                edited("\"value\":512.0", "\"value\":0"),
                "row 1 (reorder f32 16x16 ab ba)",
            ),
            (
                edited("\"status\":\"skipped\"", "\"status\":\"ok\""),
                "row 2",
            ),
        ] {
            let message = format!("{:#}", parse(&text).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_run_is_found_by_any_of_its_names_and_in_any_encoding() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("first");
        std::fs::create_dir(&folder).unwrap();
        let utf16 = format!("\u{feff}{FORMAT_1}").replace('\n', "\r\n");
        let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(folder.join("run.json"), utf16).unwrap();
        std::fs::write(folder.join("results.csv"), "").unwrap();
        for name in ["", "run.json", "results.csv"] {
            assert_eq!(load(&folder.join(name)).unwrap(), parse(FORMAT_1).unwrap());
        }
        let message = load(scratch.path()).unwrap_err().to_string();
        assert!(message.contains("is not a run"), "{message}");
        assert_eq!(runs_in(scratch.path()), [folder]);
    }
}
