//! benchdnn batch files for its reorder and zeropad drivers.

mod command;
mod options;
mod tokens;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use layoutbench_layouts::parse_dims;

use self::options::Options;
use self::tokens::{Token, tokens};
use super::Workload;
use super::format::{Confidence, Format, MAX_LIST_BYTES, Source};
use super::skipped::Skipped;
use super::tally::Tally;
use super::text::Lines;
use crate::units;

const MAX_DEPTH: usize = 32;
const MAX_INCLUDES: usize = 10_000;
/// Repeats add no distinct case, but still take time.
const MAX_MOVES: usize = 300_000;

pub(super) static FORMAT: Format = Format {
    name: "benchdnn batch file",
    recognize: |line, is_first| {
        let line = String::from_utf8_lossy(line);
        match command::arguments(&line).is_some() {
            is_command if is_first && (is_command || starts_batch(line.trim())) => {
                Some(Confidence::Likely)
            }
            is_command => is_command.then_some(Confidence::Possible),
        }
    },
    read,
};

fn starts_batch(line: &str) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    let dims = word.split(['_', 'n']).next().unwrap_or_default();
    let is_dims = dims.split('x').all(|extent| extent.parse::<u128>().is_ok());
    let is_option =
        (word.strip_prefix("--")).is_some_and(|name| name.starts_with(char::is_alphabetic));
    is_option || (is_dims && (word.contains('x') || word == line))
}

fn read(mut source: Source) -> Result<Workload> {
    let (text, path, name) = (source.text(MAX_LIST_BYTES)?, source.path, source.name);
    let mut batch = Batch {
        open: vec![path.canonicalize().unwrap_or_else(|_| path.to_owned())],
        ..Batch::default()
    };
    batch.read(path, &command::as_batch(text))?;
    ensure!(
        batch.moves > 0,
        "{name} has options but no dims to apply them to, such as `2x16x3x4`"
    );
    let mut workload = Workload::new(&name, &FORMAT, batch.tally);
    workload.skipped = batch.skipped;
    if !batch.has_counts {
        workload
            .entries
            .iter_mut()
            .for_each(|entry| entry.calls = None);
    }
    Ok(workload)
}

#[derive(Default)]
struct Batch {
    options: Options,
    tally: Tally,
    skipped: Skipped,
    /// The file being read, after those that include it.
    open: Vec<PathBuf>,
    includes: usize,
    bytes: usize,
    moves: usize,
    /// Whether any name says how often its problem runs. One that does not then runs once.
    has_counts: bool,
}

impl Batch {
    fn read(&mut self, path: &Path, text: &str) -> Result<()> {
        for token in tokens(text) {
            let place = || format!("{}:{}", path.display(), token.line);
            if let Some(file) = token.text.strip_prefix("--batch=") {
                let included = path.with_file_name("").join(file);
                let text = self.enter(&included).with_context(place)?;
                self.read(&included, &text)?;
                self.open.pop();
            } else if let Some(option) = token.text.strip_prefix("--") {
                let (name, value) = option.split_once('=').unwrap_or((option, ""));
                self.options
                    .set(name, value.trim_matches(['"', '\'']))
                    .with_context(place)?;
            } else if !token.text.starts_with("-v") {
                self.problems(path, &token).with_context(place)?;
            }
        }
        Ok(())
    }

    /// The text of an included file.
    fn enter(&mut self, path: &Path) -> Result<String> {
        let cannot = || format!("cannot include {}", path.display());
        let identity = path.canonicalize().with_context(cannot)?;
        if let Some(start) = self.open.iter().position(|open| *open == identity) {
            let names: Vec<_> = self.open[start..]
                .iter()
                .chain([&identity])
                .map(|p| file_name(p))
                .collect();
            bail!("the includes form a cycle: {}", names.join(" -> "));
        }
        ensure!(
            self.open.len() <= MAX_DEPTH,
            "includes nest deeper than the limit of {MAX_DEPTH}"
        );
        self.includes += 1;
        ensure!(
            self.includes <= MAX_INCLUDES,
            "there are more than {MAX_INCLUDES} includes in all, the limit"
        );
        ensure!(identity.is_file(), "{}: it is not a file", cannot());
        let text = Lines::open(path)?.read_to_end(Vec::new(), MAX_LIST_BYTES);
        let text = text.with_context(cannot)?;
        self.bytes += text.len();
        ensure!(
            self.bytes <= MAX_LIST_BYTES,
            "the included files come to more than {}, the limit",
            units::bytes(MAX_LIST_BYTES as u64)
        );
        self.open.push(identity);
        Ok(text)
    }

    fn problems(&mut self, path: &Path, token: &Token) -> Result<()> {
        // A name may follow the dims, and end with a count of calls: `2x16x3_n"name*12"`.
        let named = token
            .text
            .split_once('n')
            .filter(|(dims, _)| dims.starts_with(char::is_numeric));
        let dims = named.map_or(&*token.text, |(dims, _)| dims.trim_end_matches('_'));
        let dims = parse_dims(dims)?;
        let count =
            named.and_then(|(_, name)| name.trim_end_matches(['"', '\'', '\\']).rsplit_once('*'));
        let calls = count.and_then(|(_, count)| count.parse().ok());
        self.has_counts |= calls.is_some();
        self.options.check_product()?;
        let origin = match self.open.len() {
            1 => String::new(),
            _ => format!(" (in {})", file_name(path)),
        };
        let mut reasons = HashSet::new();
        self.options.expand(&dims, |found| {
            self.moves += 1;
            ensure!(
                self.moves <= MAX_MOVES,
                "the types, layouts and attributes multiply to more than {MAX_MOVES} problems in all, the limit"
            );
            match found {
                Ok(found) => self.tally.add(found, token.line, calls.or(Some(1)))?,
                Err(reason) => {
                    let reason = format!("{reason}{origin}");
                    if reasons.insert(reason.clone()) {
                        self.skipped.add(token.line, &reason);
                    }
                }
            }
            Ok(())
        })
    }
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
