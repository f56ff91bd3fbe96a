//! Which runs are pieces of one, and what to call those that stand side by side.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Conditions;
use super::stats::distinct;
use crate::record::{self, Run};
use crate::text;

/// A run under the name that a report gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub name: String,
    pub run: Run,
}

/// Loads the runs at or directly under `paths`, and joins them.
pub fn open(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let source = |path: PathBuf| {
        let folder = if path.is_dir() {
            Some(path.as_path())
        } else {
            path.parent()
        };
        let name = folder.and_then(Path::file_name).unwrap_or(path.as_os_str());
        Ok(Source {
            name: name.to_string_lossy().into_owned(),
            run: record::load(&path)?,
        })
    };
    let runs = paths
        .iter()
        .flat_map(|path| record::runs_in(path))
        .map(source);
    Ok(join(runs.collect::<Result<_>>()?))
}

/// Joins the runs that are pieces of one, and names each result by what sets it apart. The names
/// that the runs come with are the last resort.
pub fn join(runs: Vec<Source>) -> Vec<Source> {
    let mut groups: Vec<Vec<Source>> = Vec::new();
    for source in runs {
        if groups.iter().flatten().any(|known| known.run == source.run) {
            continue;
        }
        let mut homes = groups.iter_mut();
        match homes.find(|group| {
            group
                .iter()
                .all(|piece| belong_together(&piece.run, &source.run))
        }) {
            Some(group) => group.push(source),
            None => groups.push(vec![source]),
        }
    }
    let mut sources: Vec<Source> = groups.into_iter().map(merge).collect();
    rename(&mut sources);
    sources
}

/// Pieces measure different cases or settings with the same code on the same machine. Shards may
/// have run on several machines of one kind, as in a CI matrix.
fn belong_together(a: &Run, b: &Run) -> bool {
    let kind = |run: &Run| {
        let (host, settings) = (run.host.clone(), run.settings.clone());
        (
            host.cpu,
            host.commit,
            settings.kind,
            settings.label,
            settings.limit_version,
        )
    };
    let same_place = match (shard(a), shard(b)) {
        (Some((index_a, count_a)), Some((index_b, count_b))) => {
            count_a == count_b && index_a != index_b
        }
        _ => a.host.name == b.host.name,
    };
    let measured: HashSet<_> = a
        .rows
        .iter()
        .map(|row| (&row.key.case, Conditions::of(&row.key)))
        .collect();
    let rules = |run: &Run| {
        run.verdicts
            .as_ref()
            .map(|v| (v.threshold_percent, v.strict, v.report_only))
    };
    kind(a) == kind(b)
        && rules(a) == rules(b)
        && same_place
        // Remedies are worked out over a whole model.
        && a.replay.is_none()
        && b.rows
            .iter()
            .all(|row| !measured.contains(&(&row.key.case, Conditions::of(&row.key))))
}

fn shard(run: &Run) -> Option<(usize, usize)> {
    let (index, count) = run.settings.shard.as_ref()?.split_once('/')?;
    Some((index.parse().ok()?, count.parse().ok()?))
}

fn merge(mut pieces: Vec<Source>) -> Source {
    pieces.sort_by_key(|piece| shard(&piece.run));
    let shards: Vec<_> = pieces
        .iter()
        .filter_map(|piece| shard(&piece.run))
        .collect();
    let hosts = distinct(pieces.iter().map(|piece| piece.run.host.name.clone()));
    let count = pieces.len();
    let mut whole = pieces.remove(0);
    if count == 1 {
        return whole;
    }
    let run = &mut whole.run;
    run.settings.shard = None;
    run.settings.command = without_shard(&run.settings.command);
    for Source { run: piece, .. } in pieces {
        run.complete &= piece.complete;
        let command = without_shard(&piece.settings.command);
        if command != run.settings.command {
            run.notes.push(format!(
                "Some rows come from: {}",
                piece.settings.command_line()
            ));
        }
        run.notes.extend(piece.notes);
        run.warnings.extend(piece.warnings);
        run.rows.extend(piece.rows);
        run.layout_names.extend(piece.layout_names);
        if let (Some(all), Some(more)) = (&mut run.verdicts, piece.verdicts) {
            all.cases.extend(more.cases);
            all.warnings = distinct(all.warnings.drain(..).chain(more.warnings));
        }
    }
    run.notes = distinct(run.notes.drain(..));
    run.warnings = distinct(run.warnings.drain(..));
    run.notes.push(format!(
        "Joined from {count} runs on {}.",
        text::listed(hosts, 8)
    ));
    if let Some(&(_, expected)) = shards
        .first()
        .filter(|(_, expected)| shards.len() < *expected)
    {
        run.complete = false;
        let present = shards.iter().map(|(index, _)| index.to_string());
        run.notes.push(format!(
            "Of {expected} shards, only {} are here.",
            text::listed(present, 16)
        ));
    }
    whole
}

fn without_shard(command: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut words = command.iter();
    while let Some(word) = words.next() {
        if word == "--shard" {
            words.next();
        } else if !word.starts_with("--shard=") {
            kept.push(word.clone());
        }
    }
    kept
}

/// Adds one trait after another to the names, each only if it tells more sources apart.
fn rename(sources: &mut [Source]) {
    let traits: [fn(&Source) -> String; 7] = [
        |source| source.run.settings.label.clone().unwrap_or_default(),
        |source| source.run.host.name.clone(),
        |source| source.run.host.cpu.clone(),
        |source| source.run.host.commit.clone().unwrap_or_default(),
        |source| {
            distinct(source.run.rows.iter().map(|row| row.key.isa.as_str()))
                .into_iter()
                .find(|isa| !isa.is_empty())
                .unwrap_or_default()
                .to_owned()
        },
        |source| source.name.clone(),
        |source| source.run.started.clone(),
    ];
    let mut names = vec![String::new(); sources.len()];
    for (index, of) in traits.into_iter().enumerate() {
        let longer = names
            .iter()
            .zip(&*sources)
            .map(|(name, source)| text::joined([name, &text::shortened(&of(source), 40)], " "));
        let longer: Vec<String> = longer.collect();
        let is_label = index == 0;
        if is_label || distinct(&longer).len() > distinct(&names).len() {
            names = longer;
        }
    }
    let ambiguous = distinct(&names).len() < names.len();
    for (index, (source, name)) in sources.iter_mut().zip(names).enumerate() {
        let name = if name.is_empty() {
            text::shortened(&source.name, 40)
        } else {
            name
        };
        source.name = if ambiguous {
            format!("{name} ({})", index + 1)
        } else {
            name
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::testing::{row, run};

    fn source(folder: &str, case: &str, edit: impl FnOnce(&mut Run)) -> Source {
        let mut run = run([row(case, "layoutbench", 2.0, 1.0)]);
        run.notes.push(folder.into());
        edit(&mut run);
        Source {
            name: folder.into(),
            run,
        }
    }

    fn piece(index: usize) -> Source {
        source("out", &format!("copy u8 {index} a"), |run| {
            run.host.name = format!("runner-{index}");
            run.settings.shard = Some(format!("{index}/3"));
            run.settings
                .command
                .extend(["--shard".into(), format!("{index}/3")]);
        })
    }

    #[test]
    fn shards_join_in_order_and_a_missing_one_is_noticed() {
        let [whole] = &join([3, 1, 2].map(piece).into())[..] else {
            panic!()
        };
        let cases: Vec<_> = whole.run.rows.iter().map(|row| &row.key.case).collect();
        assert_eq!(cases, ["copy u8 1 a", "copy u8 2 a", "copy u8 3 a"]);
        assert_eq!(whole.run.settings.command, ["layoutbench", "run"]);
        assert!(whole.run.complete);

        let [partial] = &join([3, 1].map(piece).into())[..] else {
            panic!()
        };
        assert!(!partial.run.complete);
        assert_eq!(
            partial.run.notes.last().unwrap(),
            "Of 3 shards, only 1 and 3 are here."
        );
    }

    #[test]
    fn runs_of_the_same_cases_are_named_by_what_differs() {
        let names = |edit: fn(&mut Run)| {
            let sources = join(vec![
                source("a", "copy u8 1 a", |_| ()),
                source("b", "copy u8 1 a", edit),
            ]);
            sources
                .into_iter()
                .map(|source| source.name)
                .collect::<Vec<_>>()
        };
        assert_eq!(names(|_| ()), ["a", "b"]);
        assert_eq!(
            names(|run| run.settings.label = Some("new".into())),
            ["a", "new"]
        );
        assert_eq!(
            names(|run| run.host.name = "other".into()),
            ["test-host", "other"]
        );
        assert_eq!(join(vec![piece(1); 2]).len(), 1);
    }
}
