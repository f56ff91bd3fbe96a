//! The small text files of `/proc` and `/sys`. Whatever is absent or unreadable is `None`.

use std::path::Path;
use std::str::FromStr;

pub(crate) fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned())
}

pub(crate) fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

/// A file such as `0-3,8`.
pub(crate) fn list(path: impl AsRef<Path>) -> Option<Vec<usize>> {
    parse_list(&text(path)?)
}

/// The number that follows the word `name`, as in `MemFree: 12 kB` or `migrations : 3`.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    let words = text.split_whitespace().filter(|word| *word != ":");
    words.skip_while(|word| *word != name).nth(1)?.parse().ok()
}

pub(crate) fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut members = Vec::new();
    for range in text.split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        members.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(members)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_have_ranges_and_may_be_empty() {
        assert_eq!(parse_list("0-2,8,10-11"), Some(vec![0, 1, 2, 8, 10, 11]));
        assert_eq!(parse_list(""), Some(vec![]));
        assert_eq!(parse_list("0-x"), None);
    }

    #[test]
    fn fields_are_matched_as_whole_words() {
        let text = "Node 0 Inactive(file): 7 kB\nNode 0 Active(file): 5 kB\nmoves   :  3";
        assert_eq!(field(text, "Active(file):"), Some(5));
        assert_eq!(field(text, "moves"), Some(3));
        assert_eq!(field(text, "file"), None);
    }
}
