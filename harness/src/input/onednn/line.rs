//! One line of a log, split into the fields that every generation has.
//!
//! ```text
//! 0.x   mkldnn_verbose,exec,KIND,IMPL,PROP,MEMORIES,AUX,PROBLEM,MS
//! 1.0   mkldnn_verbose,exec,ENGINE,KIND,IMPL,PROP,MEMORIES,AUX,PROBLEM,MS
//! 1.1   dnnl_verbose,[TIME,]exec,ENGINE,KIND,IMPL,PROP,MEMORIES,ATTRIBUTES,AUX,PROBLEM,MS
//! 3.6   onednn_verbose,v1,[TIME,]primitive|ukernel,exec,ENGINE,KIND,...
//! ```

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::Regex;

/// Post-ops make lines of a few kilobytes.
pub(super) const LONGEST: usize = 1 << 14;

/// GitHub and chat programs turn these parts of a memory descriptor into emoji.
const EMOJI: [(&str, &str); 7] = [
    ("🅰", ":a:"),
    ("🅱", ":b:"),
    ("⭕", ":o:"),
    ("🆎", ":ab:"),
    ("🔤", ":abc:"),
    ("🔡", ":abcd:"),
    ("💯", ":100:"),
];

pub(super) enum Message<'a> {
    Call(Call<'a>),
    Threads(usize),
    Isa(&'a str),
    /// It ends before its time.
    CutOff {
        may_be_move: bool,
    },
    /// Other output ran into its time.
    Damaged {
        may_be_move: bool,
    },
    /// Headers, creation, diagnostics, and graph partitions, whose primitives have their own lines.
    Other,
}

/// A primitive's execution.
pub(super) struct Call<'a> {
    /// Everything but the times.
    pub(super) identity: &'a str,
    pub(super) engine: &'a str,
    pub(super) primitive: &'a str,
    pub(super) implementation: &'a str,
    pub(super) propagation: &'a str,
    pub(super) memories: &'a str,
    pub(super) attributes: &'a str,
    pub(super) problem: &'a str,
    pub(super) ms: f64,
}

pub(super) fn is_move(primitive: &str) -> bool {
    matches!(primitive, "reorder" | "zero_pad" | "transform")
}

/// Where the first message in a line starts.
pub(super) fn find_marker(line: &[u8]) -> Option<usize> {
    static VERBOSE: LazyLock<Finder> = LazyLock::new(|| Finder::new("_verbose"));
    VERBOSE.find_iter(line).find_map(|at| {
        let before = line[..at].strip_suffix(b"\\").unwrap_or(&line[..at]);
        let mut libraries = ["onednn", "dnnl", "mkldnn"].into_iter();
        let library = libraries.find(|name| before.ends_with(name.as_bytes()))?;
        let mut after = line[at + "_verbose".len()..].iter();
        let next = after.find(|&&byte| !matches!(byte, b'*' | b'`'));
        (next == Some(&b',')).then(|| before.len() - library.len())
    })
}

/// The messages in a line, without the marks that pasting adds. Processes that share a terminal
/// can put several on one line.
pub(super) fn messages(line: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    let mut rest = find_marker(line).map(|start| &line[start..]);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = find_marker(&text[1..]).map(|end| end + 1);
        rest = end.map(|end| &text[end..]);
        Some(unmarked(&text[..end.unwrap_or(text.len()).min(LONGEST)]))
    })
}

pub(super) fn unmarked(bytes: &[u8]) -> Cow<'_, str> {
    // Markdown's emphasis and escapes, HTML's tags, and what selects an emoji's style.
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\[nr]\b|[*`\\\x{fe0f}]|</?[a-z]+ ?/?>").expect("the pattern is valid")
    });
    let is_marked = memchr::memchr3(b'*', b'`', b'\\', bytes).is_some()
        || memchr::memchr(b'<', bytes).is_some();
    let text = match std::str::from_utf8(bytes) {
        Ok(text) if !is_marked && text.is_ascii() => return Cow::Borrowed(text),
        _ => MARKS
            .replace_all(&String::from_utf8_lossy(bytes), "")
            .into_owned(),
    };
    let restore = |text: String, (emoji, name): (&str, &str)| text.replace(emoji, name);
    let emoji = if text.is_ascii() { &[][..] } else { &EMOJI };
    Cow::Owned(emoji.iter().copied().fold(text, restore))
}

pub(super) fn parse(text: &str) -> Message<'_> {
    const STARTS: [&str; 4] = ["exec", "primitive", "ukernel", "v"];
    let mut fields = Fields(Some(text.trim_end()));
    let is_early = fields
        .next()
        .is_some_and(|prefix| prefix.starts_with("mkl"));
    // The version, and a timestamp that a decimal comma may have split.
    let is_preamble = |field: &&str| {
        let number = field.strip_prefix('v').unwrap_or(field);
        number.starts_with(|c: char| c.is_ascii_digit())
            || matches!(*field, "primitive" | "ukernel")
    };
    match fields.find(|field| !is_preamble(field)) {
        Some("exec") => call(fields, is_early),
        Some("info") => {
            if let Some(isa) = fields.0.and_then(|rest| rest.strip_prefix("cpu,isa:")) {
                return Message::Isa(isa);
            }
            let threads = fields.find_map(|field| field.strip_prefix("nthr:"));
            let digits = threads.and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next());
            let threads = digits.and_then(|digits| digits.parse().ok());
            threads
                .filter(|&n| n > 0)
                .map_or(Message::Other, Message::Threads)
        }
        Some(last) if fields.0.is_none() && STARTS.iter().any(|word| word.starts_with(last)) => {
            Message::CutOff { may_be_move: true }
        }
        Some(_) => Message::Other,
        None => Message::CutOff { may_be_move: true },
    }
}

fn call(mut fields: Fields<'_>, is_early: bool) -> Message<'_> {
    let all = fields.0.unwrap_or_default();
    let first = fields.next().unwrap_or_default();
    let (engine, primitive) = if first.starts_with("cpu") || first.starts_with("gpu") {
        (first, fields.next().unwrap_or_default())
    } else {
        ("cpu", first)
    };
    let may_be_move = is_move(primitive) || fields.0.is_none();
    let mut rest = || {
        let (implementation, propagation, memories) =
            (fields.next()?, fields.next()?, fields.next()?);
        let after_memories = fields.0?;
        let (first, mut problem) = (fields.next()?, fields.next()?);
        let has_attributes = !(first.starts_with("num:") || (is_early && !problem.is_empty()));
        let mut attributes = "";
        // Decimal commas in the attributes push the problem and the time further along.
        let mut is_at_problem = !has_attributes;
        loop {
            let rest = fields.0?;
            let time = milliseconds(rest)
                .filter(|_| is_at_problem && (!problem.is_empty() || !rest.contains('x')));
            if let Some((ms, length)) = time {
                let (time, after) = rest.trim_start().split_at(length);
                return Some(match has_run_together(time, after) {
                    true => Message::Damaged { may_be_move },
                    false => Message::Call(Call {
                        identity: &all[..all.len() - rest.len()],
                        engine,
                        primitive,
                        implementation,
                        propagation,
                        memories,
                        attributes,
                        problem,
                        ms,
                    }),
                });
            }
            if has_attributes {
                attributes = &after_memories[..after_memories.len() - rest.len()];
            }
            problem = fields.next()?;
            is_at_problem = true;
        }
    };
    rest().unwrap_or(Message::CutOff { may_be_move })
}

/// Whether some digits of `time` may belong to the output that follows it: a date, a clock, a
/// counter or a percentage.
fn has_run_together(time: &str, after: &str) -> bool {
    // oneDNN prints six significant digits at most.
    let digits = time
        .split(['e', 'E'])
        .next()
        .unwrap_or_default()
        .bytes()
        .filter(u8::is_ascii_digit);
    let is_long = digits.skip_while(|&digit| digit == b'0').count() > 6;
    let has_words = after.trim_start_matches(['"', '\'']).len() == after.len()
        && after.contains(char::is_alphanumeric);
    match after.as_bytes() {
        [b'%', ..] | [b'-' | b':' | b'/' | b'.', b'0'..=b'9', ..] => true,
        _ => has_words && (is_long || !time.contains(['.', ',', 'e', 'E'])),
    }
}

/// The number that `text` starts with and its length, unless that is the start of dims.
fn milliseconds(text: &str) -> Option<(f64, usize)> {
    let text = text.trim_start();
    let bytes = text.as_bytes();
    let digits_from = |start: usize| {
        let digits = bytes.iter().skip(start).take_while(|b| b.is_ascii_digit());
        Some(start + digits.count()).filter(|&end| end > start)
    };
    let point = digits_from(0)?;
    let mut end = match bytes.get(point) {
        Some(b'x') => return None,
        Some(b'.' | b',') => digits_from(point + 1).unwrap_or(point),
        _ => point,
    };
    match bytes.get(end..) {
        Some([b'e' | b'E', b'-' | b'+', ..]) => end = digits_from(end + 2)?,
        Some([b'e']) => return None,
        _ => {}
    }
    let ms: f64 = match text[..end].parse() {
        Ok(ms) => ms,
        Err(_) => text[..end].replace(',', ".").parse().ok()?,
    };
    // Beyond 30 years it is no time, and sums of it could overflow.
    (ms < 1e12).then_some((ms, end))
}

/// Comma-separated fields, and the text of those not yet taken.
struct Fields<'a>(Option<&'a str>);

impl<'a> Iterator for Fields<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0?;
        let comma = memchr::memchr(b',', text.as_bytes());
        self.0 = comma.map(|at| &text[at + 1..]);
        Some(text[..comma.unwrap_or(text.len())].trim_ascii())
    }
}
