//! Files as lines of text, whatever their compression, encoding and line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use regex::bytes::Regex;

use crate::units;

/// A longer line comes in several pieces, so that no file needs more memory than this.
const PIECE: usize = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// So many characters in a row show an encoding, and are no accident.
const TELLING_RUN: usize = 12;

static COLOURS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[a-zA-Z]").expect("the pattern is valid"));

pub(super) struct Lines<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    piece: Vec<u8>,
    ended: u64,
    after_return: bool,
}

/// A line in UTF-8, or a piece of a very long one. Any line end reads as `\n`, and a terminal's
/// colour codes are left out.
pub(super) struct Line<'a> {
    pub(super) number: u64,
    pub(super) bytes: &'a [u8],
}

/// A whole file, which may have `limit` bytes.
pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String> {
    Lines::open(path)?.read_to_end(Vec::new(), limit)
}

impl<'a> Lines<'a> {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Self::new(file).with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn new(mut source: impl Read + 'a) -> io::Result<Self> {
        let mut start = Vec::new();
        source.by_ref().take(2).read_to_end(&mut start)?;
        let is_gzipped = start == GZIP_MAGIC;
        let source = io::Cursor::new(start).chain(source);
        let source: Box<dyn Read> = match is_gzipped {
            true => Box::new(MultiGzDecoder::new(source)),
            false => Box::new(source),
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoded = decoder.utf8_passthru(true).strip_bom(true).build(source);
        Ok(Self {
            reader: BufReader::with_capacity(1 << 16, Box::new(decoded)),
            piece: Vec::new(),
            ended: 0,
            after_return: false,
        })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        self.piece.clear();
        let number = self.ended + 1;
        while self.piece.len() < PIECE {
            let buffered = self.reader.fill_buf()?;
            let Some(&first) = buffered.first() else {
                break;
            };
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffered);
            let taken = end.unwrap_or(buffered.len());
            self.piece.extend_from_slice(&buffered[..taken]);
            self.after_return = buffered.get(taken) == Some(&b'\r');
            self.reader.consume(taken + usize::from(end.is_some()));
            if end.is_some() {
                self.piece.push(b'\n');
                self.ended += 1;
                break;
            }
        }
        if memchr::memchr(0x1b, &self.piece).is_some() {
            self.piece = COLOURS.replace_all(&self.piece, &b""[..]).into_owned();
        }
        let bytes = &self.piece[..];
        if let Some(change) = changed_encoding(bytes).filter(|_| number > 1) {
            return Err(io::Error::other(format!(
                "the encoding changes from {change} at line {number}, as when PowerShell and \
                 another shell append to one file; save each part as UTF-8"
            )));
        }
        Ok((!bytes.is_empty()).then_some(Line { number, bytes }))
    }

    /// `start` and the rest of the file, which together may have `limit` bytes.
    pub(super) fn read_to_end(&mut self, mut start: Vec<u8>, limit: usize) -> Result<String> {
        while start.len() <= limit
            && let Some(line) = self.next()?
        {
            start.extend_from_slice(line.bytes);
        }
        let most = units::bytes(limit as u64);
        ensure!(
            start.len() <= limit,
            "it is larger than {most}, the limit for its kind"
        );
        Ok(String::from_utf8(start)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}

/// How a decoded line shows that it was written in another encoding than the file's start.
fn changed_encoding(line: &[u8]) -> Option<&'static str> {
    let is_text = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    if memchr::memchr(0, line).is_some() {
        let is_wide = |run: &[u8]| run.chunks(2).all(|unit| is_text(unit[0]) && unit[1] == 0);
        return line
            .windows(2 * TELLING_RUN)
            .any(is_wide)
            .then_some("UTF-8 to UTF-16");
    }
    if line.is_ascii() {
        return None;
    }
    // Two ASCII bytes read as one UTF-16 unit. Some Chinese looks so, but never many in a row.
    let is_pair = |unit: &u16| unit.to_le_bytes().into_iter().all(is_text);
    let units: Vec<u16> = String::from_utf8_lossy(line).encode_utf16().collect();
    let is_varied = |run: &[u16]| run.chunk_by(|a, b| a >> 8 == b >> 8).count() > TELLING_RUN / 2;
    let mut runs = units.split(|unit| !is_pair(unit));
    runs.any(|run| run.len() >= 2 * TELLING_RUN && is_varied(run))
        .then_some("UTF-16 to UTF-8")
}
