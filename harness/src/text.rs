//! Fitting other people's text into a page, a plot or a sentence.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_width::UnicodeWidthChar;

/// One line, without the characters that XML forbids or that reverse the text around them.
pub fn plain(text: &str) -> String {
    let replace = |c: char| match c {
        '\n' | '\r' | '\t' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if c.is_control() => '\u{fffd}',
        _ => c,
    };
    text.chars().map(replace).collect()
}

/// Escapes whatever a CI service would take for a command in its log, as JSON would.
pub fn without_ci_commands(text: &str) -> String {
    // GitHub reads `::name::` at the start of a line and `##[name]` anywhere, Azure `##vso[`, and
    // TeamCity `##teamcity[`.
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?mR)^(\s*:):|##(\w*\[)").expect("the pattern is valid"));
    let escaped = |found: &Captures| match found.get(1) {
        Some(start) => format!("{}\\u003a", start.as_str()),
        None => format!("#\\u0023{}", &found[2]),
    };
    match text.contains("::") || text.contains("##") {
        true => COMMAND.replace_all(text, escaped).into_owned(),
        false => text.to_owned(),
    }
}

/// An upper bound on the columns that `text` takes in a fixed-width font.
pub fn columns(text: &str) -> usize {
    text.chars().map(char_columns).sum()
}

fn char_columns(c: char) -> usize {
    match c {
        '\0'..='\u{52f}' | '…' | '→' => 1,
        // A glyph that the font lacks comes from another, which may be of any width.
        _ => c.width().unwrap_or(1) + 1,
    }
}

/// At most `most` columns. The middle goes, because names tend to differ at their ends.
pub fn shortened(text: &str, most: usize) -> String {
    if columns(text) <= most {
        return text.to_owned();
    }
    let within = |mut room: usize| {
        move |c: &char| {
            room.checked_sub(char_columns(*c))
                .map(|left| room = left)
                .is_some()
        }
    };
    let start: String = text.chars().take_while(within(most / 2)).collect();
    let end: Vec<char> = text
        .chars()
        .rev()
        .take_while(within(most.saturating_sub(1) / 2))
        .collect();
    format!("{start}…{}", end.iter().rev().collect::<String>())
}

/// Breaks `text` into lines of at most `most` columns: between words, unless one is too long.
pub fn wrapped(text: &str, most: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        if let Some(line) = lines
            .last_mut()
            .filter(|l| columns(l) + columns(word) < most)
        {
            *line += &format!(" {word}");
            continue;
        }
        for (index, c) in word.chars().enumerate() {
            match lines.last_mut() {
                Some(line) if index > 0 && columns(line) + char_columns(c) <= most => line.push(c),
                _ => lines.push(c.into()),
            }
        }
    }
    lines
}

/// `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items = Vec::from_iter(items);
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// All of a few cases, or how many there are and the first two. Only for cases that a table names.
pub fn some_cases(cases: impl IntoIterator<Item = String>) -> String {
    match &Vec::from_iter(cases)[..] {
        all @ [first, second, _, _, ..] => {
            format!("{} cases, such as {first} and {second}", all.len())
        }
        few => listed(few.to_vec()),
    }
}

/// The parts that are not empty, with `separator` between them.
pub fn joined<S: AsRef<str>>(parts: impl IntoIterator<Item = S>, separator: &str) -> String {
    let parts: Vec<S> = parts.into_iter().collect();
    let parts = parts.iter().map(S::as_ref).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(separator)
}

/// `text` if `condition` holds, and else nothing.
pub fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// ` (aside)`, or nothing if it is empty.
pub fn aside(aside: &str) -> String {
    if aside.is_empty() {
        String::new()
    } else {
        format!(" ({aside})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_fitted() {
        assert_eq!(plain("a\n\u{1b}\u{202e}b"), "a \u{fffd}\u{fffd}b");
        assert_eq!(shortened("abcdefghij", 10), "abcdefghij");
        assert_eq!(shortened("abcdefghij", 6), "abc…ij");
        assert_eq!(shortened("試験試験試験", 8), "試…験");
        assert_eq!(wrapped("aa bb cc dddddd", 5), ["aa bb", "cc", "ddddd", "d"]);
    }

    #[test]
    fn lists_read_as_prose() {
        let list = |count: usize| listed((1..=count).map(|n| n.to_string()));
        assert_eq!(
            [0, 1, 3, 5].map(list),
            ["", "1", "1, 2 and 3", "1, 2, 3, 4 and 5"]
        );
    }
}
