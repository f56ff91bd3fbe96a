//! A report is meant to be sent on, so it is made from copies that name no host and no folder.

use std::path::{Path, is_separator};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::analysis::Source;
use crate::analysis::stats::distinct;
use crate::record::Verdicts;
use crate::text;

/// A path starts at a root or ends in a file's extension, unlike `GB/s` and `origin/main`.
/// The groups are what stands before it, and its last part.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let rooted = r"(?:~|\.\.|[A-Z]:)?[/\\](?:PART+[/\\])*(PART+)";
    let with_extension = r"(?:PART+[/\\])+(PART*\.[A-Za-z]PART*)";
    let pattern = format!(r#"(^|[\s"'`(=,:]|-[IL])(?:{rooted}|{with_extension})"#);
    Regex::new(&pattern.replace("PART", r#"[^\s"'`()=,/\\]"#)).expect("the pattern is valid")
});

/// Hosts become `host 1` and so on, and every path becomes its last part.
pub fn shareable(
    sources: &[Source],
    comparison: Option<&Verdicts>,
) -> Result<(Vec<Source>, Option<Verdicts>)> {
    let runs = || sources.iter().map(|source| &source.run);
    let rows = runs().flat_map(|run| &run.rows).map(|row| &row.key.engine);
    let engines = runs().flat_map(|run| &run.settings.engines).chain(rows);
    let words = runs().flat_map(|run| &run.settings.command);
    let names = Names {
        hosts: distinct(runs().map(|run| &run.host.name)),
        engines: distinct(engines),
        spaced_folders: words.filter_map(|word| spaced_folder(word)).collect(),
    };
    let source = |Source { name, run }: &Source| {
        let (name, mut run) = (names.without_hosts(name), names.copy_of(run)?);
        run.host.name = names.without_hosts(&run.host.name);
        Ok(Source { name, run })
    };
    let sources = sources.iter().map(source).collect::<Result<_>>()?;
    Ok((sources, comparison.map(|it| names.copy_of(it)).transpose()?))
}

/// The folder of a command's argument, if it has a space, at which [`PATH`] would stop.
fn spaced_folder(word: &str) -> Option<&str> {
    let path = word.split_once('=').map_or(word, |(_, value)| value);
    let folder = &path[..=path.rfind(is_separator)?];
    let is_path = Path::new(path).has_root() || Path::new(path).extension().is_some();
    (is_path && folder.contains(' ') && !folder.contains(" -")).then_some(folder)
}

struct Names<'a> {
    hosts: Vec<&'a String>,
    engines: Vec<&'a String>,
    spaced_folders: Vec<&'a str>,
}

impl Names<'_> {
    /// Going through JSON reaches every text, in fields that are added later too.
    fn copy_of<T: Serialize + DeserializeOwned>(&self, stored: &T) -> Result<T> {
        let mut value = serde_json::to_value(stored)?;
        self.edit("", &mut value);
        Ok(serde_json::from_value(value)?)
    }

    fn edit(&self, field: &str, value: &mut Value) {
        match value {
            Value::Object(all) => all.iter_mut().for_each(|(field, it)| self.edit(field, it)),
            Value::Array(all) => all.iter_mut().for_each(|it| self.edit(field, it)),
            Value::String(text) => match field {
                "engine" | "engines" => *text = self.engine(text),
                // The note goes on to list the hosts.
                "notes" if text.starts_with("Joined from") => {
                    *text = text.split(" on ").take(1).collect();
                }
                "warnings" if self.hosts.len() > 1 => {
                    *text = self.without_folders(&self.without_hosts(text));
                }
                _ => *text = self.without_folders(text),
            },
            _ => {}
        }
    }

    /// The library's file, numbered if another has the same name.
    fn engine(&self, path: &str) -> String {
        let file = |path: &str| path.rsplit(is_separator).take(1).collect::<String>();
        let alike = Vec::from_iter(self.engines.iter().filter(|it| file(it) == file(path)));
        match alike.iter().position(|it| **it == path) {
            Some(index) if alike.len() > 1 => format!("{} ({})", file(path), index + 1),
            _ => file(path),
        }
    }

    fn without_folders(&self, text: &str) -> String {
        let folders = self.spaced_folders.iter();
        let text = folders.fold(text.to_owned(), |text, folder| text.replace(folder, ""));
        PATH.replace_all(&text, "$1$2$3").into_owned()
    }

    fn without_hosts(&self, text: &str) -> String {
        let words = text.split(' ').map(|word| {
            let bare = word.trim_end_matches(['.', ',', ';']);
            let is_it = |host: &&String| *host == bare || text::shortened(host, 40) == bare;
            match self.hosts.iter().position(is_it) {
                Some(index) if !bare.is_empty() => {
                    word.replace(bare, &format!("host {}", index + 1))
                }
                _ => word.to_owned(),
            }
        });
        Vec::from_iter(words).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::testing::{row, run};

    #[test]
    fn paths_lose_their_folders_and_other_text_stays() {
        for (text, expected) in [
            (
                "oneDNN 3.1 from /home/me/lib/libdnnl.so.3.",
                "oneDNN 3.1 from libdnnl.so.3.",
            ),
            (
                "--wisdom=../acme/saved ~/a/b (/x/y)",
                "--wisdom=saved b (y)",
            ),
            ("clients/acme/model.log: line 3", "model.log: line 3"),
            (r"C:\Users\me\k.dll", "k.dll"),
            ("cc -I/home/me/include k.c", "cc -Iinclude k.c"),
            ("/home/a b/c d/k.so", "k.so"),
            ("3 GB/s. origin/main, release/1.2, 1/4, a / b", ""),
        ] {
            let mut run = run([]);
            run.notes.push(text.into());
            run.settings.command.push("/home/a b/c d/k.so".into());
            let name = String::new();
            let (shared, _) = shareable(&[Source { name, run }], None).unwrap();
            let expected = if expected.is_empty() { text } else { expected };
            assert_eq!(shared[0].run.notes, [expected]);
        }
    }

    #[test]
    fn engines_and_hosts_stay_apart() {
        let sources = ["alpha", "alpha-2"].map(|host| {
            let engines = ["old/k.so", "new/k.so", "/opt/j.so"];
            let mut run = run(engines.map(|engine| row("copy u8 1 a", engine, 2.0, 1.0)));
            run.host.name = host.into();
            let name = format!("nightly {host}");
            Source { name, run }
        });
        let (shared, _) = shareable(&sources, None).unwrap();
        assert_eq!(shared[1].name, "nightly host 2");
        let engines = Vec::from_iter(shared[1].run.rows.iter().map(|row| &row.key.engine));
        assert_eq!(engines, ["k.so (1)", "k.so (2)", "j.so"]);
    }
}
