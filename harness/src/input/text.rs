//! Files as lines of text, whatever their encoding and line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::units;

/// A longer line comes in several pieces, so that no file needs more memory than this.
const PIECE: usize = 1 << 20;

pub(super) struct Lines<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    piece: Vec<u8>,
    ended: u64,
    after_return: bool,
}

/// A line in UTF-8, or a piece of a very long one. Any line end reads as `\n`.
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
        let file = File::open(path);
        Ok(Self::new(file.with_context(|| {
            format!("cannot open {}", path.display())
        })?))
    }

    pub(super) fn new(source: impl Read + 'a) -> Self {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoded = decoder.utf8_passthru(true).strip_bom(true).build(source);
        Self {
            reader: BufReader::with_capacity(1 << 16, Box::new(decoded)),
            piece: Vec::new(),
            ended: 0,
            after_return: false,
        }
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
        let bytes = &self.piece[..];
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
