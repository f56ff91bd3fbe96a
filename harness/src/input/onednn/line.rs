//! One line of a log, split into the fields that every generation has.
//!
//! ```text
//! 0.x   mkldnn_verbose,exec,KIND,IMPL,PROP,MEMORIES,AUX,PROBLEM,MS
//! 1.0   mkldnn_verbose,exec,ENGINE,KIND,IMPL,PROP,MEMORIES,AUX,PROBLEM,MS
//! 1.1   dnnl_verbose,[TIME,]exec,ENGINE,KIND,IMPL,PROP,MEMORIES,ATTRIBUTES,AUX,PROBLEM,MS
//! 3.6   onednn_verbose,v1,[TIME,]primitive,exec,ENGINE,KIND,...
//! ```

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::Regex;

/// Post-ops make lines of a few kilobytes.
const LONGEST: usize = 1 << 14;

pub(super) enum Message<'a> {
    Call(Call<'a>),
    Threads(usize),
    CutOff,
    /// Headers, creation, diagnostics, and graph partitions, whose primitives have their own lines.
    Other,
}

/// A primitive's execution.
pub(super) struct Call<'a> {
    /// Everything but the times.
    pub(super) identity: &'a str,
    pub(super) engine: &'a str,
    pub(super) primitive: &'a str,
    pub(super) propagation: &'a str,
    pub(super) memories: &'a str,
    pub(super) attributes: &'a str,
    pub(super) problem: &'a str,
    pub(super) ms: f64,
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

fn unmarked(bytes: &[u8]) -> Cow<'_, str> {
    // Colours, Markdown's emphasis and escapes, and HTML's tags.
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-9;]*[a-zA-Z]|[*`\\]|</?[a-z]+ ?/?>").expect("the pattern is valid")
    });
    let is_marked = memchr::memchr3(b'*', b'`', b'\\', bytes).is_some()
        || memchr::memchr2(0x1b, b'<', bytes).is_some();
    match std::str::from_utf8(bytes) {
        Ok(text) if !is_marked => Cow::Borrowed(text),
        _ => Cow::Owned(
            MARKS
                .replace_all(&String::from_utf8_lossy(bytes), "")
                .into_owned(),
        ),
    }
}

pub(super) fn parse(text: &str) -> Message<'_> {
    let mut fields = Fields(Some(text.trim_end()));
    let is_early = fields
        .next()
        .is_some_and(|prefix| prefix.starts_with("mkl"));
    // The version, and a timestamp that a decimal comma may have split.
    let is_preamble = |field: &&str| {
        let number = field.strip_prefix('v').unwrap_or(field);
        number.starts_with(|c: char| c.is_ascii_digit()) || *field == "primitive"
    };
    match fields.find(|field| !is_preamble(field)) {
        Some("exec") => call(fields, is_early).map_or(Message::CutOff, Message::Call),
        Some("info") => {
            let threads = fields.find_map(|field| field.strip_prefix("nthr:"));
            let digits = threads.and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next());
            let threads = digits.and_then(|digits| digits.parse().ok());
            threads
                .filter(|&n| n > 0)
                .map_or(Message::Other, Message::Threads)
        }
        Some(last) if fields.0.is_none() => {
            let is_start = ["exec", "primitive", "v"]
                .iter()
                .any(|word| word.starts_with(last));
            if is_start {
                Message::CutOff
            } else {
                Message::Other
            }
        }
        Some(_) => Message::Other,
        None => Message::CutOff,
    }
}

fn call(mut fields: Fields<'_>, is_early: bool) -> Option<Call<'_>> {
    let all = fields.0?;
    let first = fields.next()?;
    let (engine, primitive) = if first.starts_with("cpu") || first.starts_with("gpu") {
        (first, fields.next()?)
    } else {
        ("cpu", first)
    };
    let (propagation, memories) = (fields.nth(1)?, fields.next()?);
    let (mut attributes, mut problem) = (fields.next()?, fields.next()?);
    if attributes.starts_with("num:") || (is_early && !problem.is_empty()) {
        attributes = "";
    } else {
        problem = fields.next()?;
    }
    // Decimal commas in the attributes push the problem and the time further along.
    loop {
        let rest = fields.0?;
        if let Some(ms) = milliseconds(rest).filter(|_| !problem.is_empty() || !rest.contains('x'))
        {
            return Some(Call {
                identity: &all[..all.len() - rest.len()],
                engine,
                primitive,
                propagation,
                memories,
                attributes,
                problem,
                ms,
            });
        }
        problem = fields.next()?;
    }
}

/// The number that `text` starts with, unless that is the start of dims. Other output may follow.
fn milliseconds(text: &str) -> Option<f64> {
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
    (ms < 1e12).then_some(ms)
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
