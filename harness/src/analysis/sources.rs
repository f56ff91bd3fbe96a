//! Which runs are pieces of one, and what to call those that stand side by side.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Conditions;
use super::stats::distinct;
use crate::record::{self, Run, Verdicts};
use crate::text;

/// A run under the name that a report gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub name: String,
    pub run: Run,
}

/// Loads the runs at or directly under `paths`, and joins them.
pub fn open(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut runs = Vec::new();
    for path in paths.iter().flat_map(|path| record::runs_in(path)) {
        let folder = path.ancestors().nth(usize::from(!path.is_dir()));
        let name = folder.and_then(Path::file_name).unwrap_or(path.as_os_str());
        let (name, run) = (name.to_string_lossy().into_owned(), record::load(&path)?);
        runs.push(Source { name, run });
    }
    Ok(join(runs))
}

/// Joins the runs that are pieces of one, and names each result by what sets it apart. The names
/// that the runs come with are the last resort.
pub fn join(runs: Vec<Source>) -> Vec<Source> {
    let mut groups: Vec<Vec<Source>> = Vec::new();
    for source in runs {
        if groups.iter().flatten().any(|known| known.run == source.run) {
            continue;
        }
        let fits = |piece: &Source| belong_together(&piece.run, &source.run);
        match groups.iter_mut().find(|group| group.iter().all(fits)) {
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
    let (here, there, asked, also_asked) = (&a.host, &b.host, &a.settings, &b.settings);
    let rules = |v: &Verdicts| (v.threshold_percent, v.strict, v.report_only);
    let same_place = match shard(a).zip(shard(b)) {
        Some(((index_a, count_a), (index_b, count_b))) => count_a == count_b && index_a != index_b,
        None => here.name == there.name,
    };
    (&here.cpu, &here.commit) == (&there.cpu, &there.commit)
        && asked.limit_version == also_asked.limit_version
        && (&asked.kind, &asked.label) == (&also_asked.kind, &also_asked.label)
        && asked.user_commit == also_asked.user_commit
        && a.verdicts.as_ref().map(rules) == b.verdicts.as_ref().map(rules)
        && same_place
        // Remedies are worked out over a whole model.
        && a.replay.is_none()
        && a.history.is_none()
        && [a, b].iter().all(|run| run.log_pair.is_none())
        // Each of these has an answer of its own.
        && !["why", "layouts"].contains(&&*a.settings.kind)
        && [a, b].iter().all(|run| !run.settings.describes_machine)
        && measured(a).is_disjoint(&measured(b))
}

fn measured(run: &Run) -> HashSet<(&str, Conditions)> {
    let keys = run.rows.iter().map(|row| &row.key);
    keys.map(|key| (&*key.case, Conditions::of(key))).collect()
}

fn shard(run: &Run) -> Option<(usize, usize)> {
    let (index, count) = run.settings.shard.as_ref()?.split_once('/')?;
    Some((index.parse().ok()?, count.parse().ok()?))
}

fn merge(mut pieces: Vec<Source>) -> Source {
    pieces.sort_by_key(|piece| shard(&piece.run));
    let (present, expected): (Vec<_>, Vec<_>) = pieces.iter().flat_map(|p| shard(&p.run)).unzip();
    let hosts = distinct(pieces.iter().map(|piece| piece.run.host.name.clone()));
    let count = pieces.len();
    let mut whole = pieces.remove(0);
    if count == 1 {
        return whole;
    }
    let run = &mut whole.run;
    run.settings.shard = None;
    run.settings = run.settings.clone().without_flag("--shard");
    for Source { run: piece, .. } in pieces {
        run.complete &= piece.complete;
        let command = piece.settings.command_line();
        if piece.settings.without_flag("--shard").command != run.settings.command {
            run.notes.push(format!("Some rows come from: {command}"));
        }
        run.notes.extend(piece.notes);
        run.warnings.extend(piece.warnings);
        run.rows.extend(piece.rows);
        run.case_names.extend(piece.case_names);
        run.layout_names.extend(piece.layout_names);
        if let (Some(all), Some(more)) = (&mut run.verdicts, piece.verdicts) {
            all.cases.extend(more.cases);
            all.warnings = distinct(all.warnings.drain(..).chain(more.warnings));
        }
    }
    run.notes = distinct(run.notes.drain(..));
    run.warnings = distinct(run.warnings.drain(..));
    let hosts = text::listed(hosts);
    run.notes
        .push(format!("Joined from {count} runs on {hosts}."));
    if let Some(expected) = expected.first().filter(|&&all| present.len() < all) {
        run.complete = false;
        let present = text::listed(present.iter().map(usize::to_string));
        run.notes
            .push(format!("Of {expected} shards, only {present} are here."));
    }
    if let Some(verdicts) = &mut run.verdicts {
        verdicts.unfinished |= !run.complete;
    }
    whole
}

/// Adds one trait after another to the names, each only if it tells more sources apart.
fn rename(sources: &mut [Source]) {
    let traits: [fn(&Source) -> String; 8] = [
        |source| source.run.settings.label.clone().unwrap_or_default(),
        |source| source.run.settings.user_commit.clone().unwrap_or_default(),
        |source| source.run.host.name.clone(),
        |source| source.run.host.cpu.clone(),
        |source| source.run.host.commit.clone().unwrap_or_default(),
        |source| {
            let mut isas = source.run.rows.iter().map(|row| row.key.isa.clone());
            isas.find(|isa| !isa.is_empty()).unwrap_or_default()
        },
        |source| source.name.clone(),
        |source| source.run.started.clone(),
    ];
    let mut names = vec![String::new(); sources.len()];
    for (index, of) in traits.into_iter().enumerate() {
        let longer = |(name, source)| text::joined([name, &text::shortened(&of(source), 40)], " ");
        let longer: Vec<String> = names.iter().zip(&*sources).map(longer).collect();
        let is_label = index == 0;
        if is_label || distinct(&longer).len() > distinct(&names).len() {
            names = longer;
        }
    }
    let ambiguous = distinct(&names).len() < names.len();
    for (index, (source, name)) in sources.iter_mut().zip(names).enumerate() {
        source.name = text::shortened(&source.name, 40);
        if !name.is_empty() {
            source.name = name;
        }
        source.name += text::when(ambiguous, &format!(" ({})", index + 1));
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
