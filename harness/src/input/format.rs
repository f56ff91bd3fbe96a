//! The kinds of file that hold cases, and how one is told from its content alone.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::text::Lines;
use super::{Workload, allocations, benchdnn, hlo, list, onednn, refusals, trace};
use crate::units;

/// Every format. One that no line speaks for is read as the last, which names the mistake.
static FORMATS: [&Format; 8] = [
    &trace::FORMAT,
    &onednn::FORMAT,
    &hlo::FORMAT,
    &allocations::FORMAT,
    &refusals::TORCH_TABLE,
    &refusals::ONEDNN_SUMMARY,
    &benchdnn::FORMAT,
    &list::FORMAT,
];

/// The largest case list or batch file, and the most text that is held to tell a format.
pub(super) const MAX_LIST_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct Format {
    pub(super) name: &'static str,
    /// What a line says for this format. `is_first` holds for the first that is not a comment.
    pub(super) recognize: fn(line: &[u8], is_first: bool) -> Option<Confidence>,
    pub(super) read: fn(Source) -> Result<Workload>,
}

/// The file has the format of its earliest line with the highest confidence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Confidence {
    Possible,
    Likely,
    /// Ends the search, so that the rest can be read as a stream.
    Certain,
}

/// A file whose start has been read to tell its format.
pub(super) struct Source<'a> {
    pub(super) path: &'a Path,
    pub(super) name: String,
    /// Past 1 only if more than [`MAX_LIST_BYTES`] of other output came first.
    pub(super) first_line: u64,
    start: Vec<u8>,
    rest: Lines<'a>,
}

pub(super) fn read<'a>(path: &'a Path, lines: Lines<'a>) -> Result<Workload> {
    let mut source = Source {
        path,
        name: path.display().to_string(),
        first_line: 1,
        start: Vec::new(),
        rest: lines,
    };
    let format = (source.detect()).with_context(|| format!("cannot read {}", source.name))?;
    (format.read)(source)
}

impl Source<'_> {
    fn detect(&mut self) -> Result<&'static Format> {
        let mut best = (None, FORMATS[FORMATS.len() - 1]);
        let mut seen_content = false;
        let is_named_onnx = self.path.extension().is_some_and(|ending| ending == "onnx");
        while let Some(line) = self.rest.next()? {
            if line.number == 1 && (is_named_onnx || refusals::is_onnx_model(line.bytes)) {
                return Err(refusals::onnx_model());
            }
            ensure!(
                line.number > 1 || !line.bytes.contains(&0),
                "it holds NUL bytes: it is not text, or it is UTF-16 without a byte order mark; \
                 save it as UTF-8"
            );
            // A log may follow any amount of other output.
            if self.start.len() > MAX_LIST_BYTES {
                self.start.clear();
                self.first_line = line.number;
            }
            self.start.extend_from_slice(line.bytes);
            let is_content = (line.bytes.trim_ascii().first()).is_some_and(|&first| first != b'#');
            let is_first = is_content && !std::mem::replace(&mut seen_content, true);
            for format in FORMATS {
                let confidence = (format.recognize)(line.bytes, is_first);
                if confidence > best.0 {
                    best = (confidence, format);
                }
            }
            let is_full = self.start.len() > MAX_LIST_BYTES;
            if best.0 == Some(Confidence::Certain) || (is_full && best.0.is_some()) {
                break;
            }
        }
        ensure!(
            best.0.is_some() || self.first_line == 1,
            "it is larger than {}, the limit for anything but a log, a trace or an HLO module",
            units::bytes(MAX_LIST_BYTES as u64)
        );
        Ok(best.1)
    }

    /// The whole text, which may have `limit` bytes.
    pub(super) fn text(&mut self, limit: usize) -> Result<String> {
        let text = self
            .rest
            .read_to_end(std::mem::take(&mut self.start), limit);
        text.with_context(|| format!("cannot read {}", self.name))
    }

    /// Passes `read` each line and its number, holding only one at a time.
    pub(super) fn stream(&mut self, mut read: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let name = &self.name;
        let mut read =
            |number, line: &[u8]| read(number, line).with_context(|| format!("{name}:{number}"));
        let start = self.start.split_inclusive(|&byte| byte == b'\n');
        for (number, line) in (self.first_line..).zip(start) {
            read(number, line)?;
        }
        while let Some(line) = (self.rest.next()).with_context(|| format!("cannot read {name}"))? {
            read(line.number, line.bytes)?;
        }
        Ok(())
    }
}
