//! Finds HLO in text as it is pasted: among prose, behind a log's prefixes, or as loose instructions.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use regex::bytes;

use crate::input::format::Confidence;

const HEADER: &str = r"^[ \t]*HloModule|\bHloModule [\w.-]+(, ?\w+=|\s*$)";
const ENTRY: &str = r"^[ \t]*ENTRY .*\{|\bENTRY %?[\w.-]+ (\(.*\) -> .*)?\{";
const COMPUTATION: &str = r"^[ \t]*(ENTRY .*\{|%?[\w.-]+ ?(\(.*\) ?->.*)?\{\s*$)";
const INSTRUCTION: &str = r"%?[\w.-]+ = (\(.*\)|[a-z][a-z0-9]*\[[0-9,?<= ]*\]\S*) [a-z-]+\(";

/// No logger writes more before a line.
const LONGEST_PREFIX: usize = 200;

fn compiled(pattern: &str) -> bytes::Regex {
    bytes::Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
}

static HEADERS: LazyLock<bytes::Regex> = LazyLock::new(|| compiled(HEADER));
static ENTRIES: LazyLock<bytes::Regex> = LazyLock::new(|| compiled(ENTRY));
static COMPUTATIONS: LazyLock<bytes::Regex> = LazyLock::new(|| compiled(COMPUTATION));
static INSTRUCTIONS: LazyLock<bytes::Regex> = LazyLock::new(|| compiled(INSTRUCTION));

pub(super) fn recognize(line: &[u8]) -> Option<Confidence> {
    // Compiling the patterns takes longer than reading a case list.
    let has = |word: &str| memchr::memmem::find(line, word.as_bytes()).is_some();
    if (has("HloModule") && HEADERS.is_match(line)) || (has("ENTRY ") && ENTRIES.is_match(line)) {
        let is_comment = line.trim_ascii_start().starts_with(b"#");
        return Some(if is_comment {
            Confidence::Possible
        } else {
            Confidence::Certain
        });
    }
    (has(" = ") && INSTRUCTIONS.is_match(line)).then_some(Confidence::Possible)
}

/// `text` without what a logger or a quotation put before its lines, as it did before the header.
pub(super) fn without_prefixes(text: &str) -> Cow<'_, str> {
    let before = |pattern: &bytes::Regex| {
        (text.lines()).find_map(|line| line.get(..pattern.find(line.as_bytes())?.start()))
    };
    let prefix = before(&HEADERS)
        .or_else(|| before(&ENTRIES))
        .unwrap_or_default()
        .trim();
    if prefix.is_empty() || prefix.len() > LONGEST_PREFIX {
        return Cow::Borrowed(text);
    }
    // Times and counters differ from line to line, and so does the padding before them.
    let is_varying = |c: char| c.is_ascii_digit() || c.is_whitespace();
    let fixed: Vec<_> = prefix
        .split(is_varying)
        .filter(|part| !part.is_empty())
        .map(regex::escape)
        .collect();
    let end = if prefix.ends_with(is_varying) {
        r"[ \t]*[0-9]+"
    } else {
        ""
    };
    let start = if fixed.is_empty() { "" } else { r"[0-9 \t]*" };
    let pattern = format!("(?m)^{start}{}{end}", fixed.join(r"[0-9 \t]*"));
    Regex::new(&pattern).map_or(Cow::Borrowed(text), |prefix| prefix.replace_all(text, ""))
}

/// The text from the module's header on, or else from its first computation, with the number of
/// lines before it.
pub(super) fn module(text: &str) -> Option<(u64, &str)> {
    [&HEADERS, &COMPUTATIONS].into_iter().find_map(|pattern| {
        let mut start = 0;
        (0..)
            .zip(text.split_inclusive('\n'))
            .find_map(|(before, line)| {
                start += line.len();
                let at = pattern.find(line.as_bytes())?.start();
                Some((before, text.get(start - line.len() + at..)?))
            })
    })
}

pub(super) fn starts_with_computation(text: &str) -> bool {
    (text.lines().next()).is_some_and(|line| COMPUTATIONS.is_match(line.as_bytes()))
}

/// Whether the computation that `text` starts with has lost its end.
pub(super) fn is_unclosed(text: &str) -> bool {
    let closes = |line: &str| line.trim_start().starts_with('}');
    let is_one_line = text.lines().next().is_some_and(|line| line.ends_with(" }"));
    !is_one_line && !text.lines().any(closes)
}

pub(super) fn has_header(text: &str) -> bool {
    text.lines().any(|line| HEADERS.is_match(line.as_bytes()))
}

/// The line from its instruction on, if it has one.
pub(super) fn instruction(line: &str) -> Option<&str> {
    line.get(INSTRUCTIONS.find(line.as_bytes())?.start()..)
}
