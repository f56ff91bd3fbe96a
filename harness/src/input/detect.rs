//! Which kind of file this is, told from its content alone.

use anyhow::{Result, ensure};

use super::onednn;
use super::text::Lines;
use crate::units;

/// The largest case list or batch file.
pub(super) const MAX_LIST_BYTES: usize = 16 << 20;

/// The kinds of file that hold cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Cases,
    Log,
    Batch,
    Hlo,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cases => "case list",
            Self::Log => "oneDNN verbose log",
            Self::Batch => "benchdnn batch file",
            Self::Hlo => "XLA HLO module",
        }
    }
}

/// The lines that had to be read to tell the format.
pub(super) struct Head {
    pub(super) format: Format,
    pub(super) first_line: u64,
    pub(super) bytes: Vec<u8>,
}

pub(super) fn detect(lines: &mut Lines) -> Result<Head> {
    let mut head = Head {
        format: Format::Cases,
        first_line: 1,
        bytes: Vec::new(),
    };
    // `# onednn_verbose,...` is a comment in a list, but `#12 0.5 onednn_verbose,...` is a log.
    let mut log_in_comment = false;
    let mut dropped = false;
    while let Some(line) = lines.next()? {
        ensure!(
            dropped || !head.bytes.is_empty() || !line.bytes.contains(&0),
            "it holds NUL bytes: it is not text, or it is UTF-16 without a byte order mark; \
             save it as UTF-8"
        );
        // A log may follow any amount of other output.
        if head.bytes.len() > MAX_LIST_BYTES {
            ensure!(list_format(&head.bytes).is_none(), too_large());
            head.bytes.clear();
            head.first_line = line.number;
            dropped = true;
        }
        head.bytes.extend_from_slice(line.bytes);
        let marker = onednn::find_marker(line.bytes);
        let outside_comment = marker.is_some_and(|at| !line.bytes[..at].contains(&b'#'));
        log_in_comment |= marker.is_some();
        if outside_comment || (log_in_comment && head.bytes.len() > MAX_LIST_BYTES) {
            head.format = Format::Log;
            return Ok(head);
        }
        let start = line.bytes.trim_ascii_start();
        if start.starts_with(b"HloModule")
            || (start.starts_with(b"ENTRY ") && start.contains(&b'{'))
        {
            head.format = Format::Hlo;
            return Ok(head);
        }
    }
    head.format = match list_format(&head.bytes) {
        None if log_in_comment => Format::Log,
        format => {
            ensure!(!dropped && head.bytes.len() <= MAX_LIST_BYTES, too_large());
            format.unwrap_or(Format::Cases)
        }
    };
    Ok(head)
}

fn too_large() -> String {
    format!(
        "it is larger than {}, the limit for anything but a oneDNN log or an HLO module",
        units::bytes(MAX_LIST_BYTES as u64)
    )
}

/// Judges by the first line that is not a comment.
fn list_format(text: &[u8]) -> Option<Format> {
    let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let line = lines.find(|line| line.first().is_some_and(|&first| first != b'#'))?;
    let line = String::from_utf8_lossy(line);
    let word = line.split_whitespace().next()?;
    let digits_then_x = word
        .split(['_', 'n'])
        .next()
        .is_some_and(|dims| dims.split('x').all(|extent| extent.parse::<u128>().is_ok()));
    let starts_with_dims = digits_then_x && (word.contains('x') || word == line);
    let is_option = word
        .strip_prefix("--")
        .is_some_and(|name| name.starts_with(char::is_alphabetic));
    if is_option || starts_with_dims || word.ends_with("benchdnn") {
        Some(Format::Batch)
    } else {
        crate::cases::parse_line(&line).ok().map(|_| Format::Cases)
    }
}
