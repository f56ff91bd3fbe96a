//! Passes on what engines and builds print, so that a CI service takes none of it for a command.

use std::io::{self, ErrorKind, Read, Write};

use crate::text;

pub(crate) struct Relay<R> {
    /// A file, or a pipe that does not block.
    source: R,
    target: Box<dyn Write>,
    /// The start of a line, which cannot be judged until the rest has come.
    pending: Vec<u8>,
}

impl<R: Read> Relay<R> {
    pub fn new(source: R, target: impl Write + 'static) -> Self {
        Self {
            source,
            target: Box::new(target),
            pending: Vec::new(),
        }
    }

    /// Passes on the whole lines that have come, and if this `is_last` the rest too. A closed pipe is
    /// no error, since the command still has files to write and a status to give.
    pub fn pass_on(&mut self, is_last: bool) -> io::Result<()> {
        let ignoring = |kind, result: io::Result<()>| match result {
            Err(error) if error.kind() == kind => Ok(()),
            result => result,
        };
        let read = self.source.read_to_end(&mut self.pending);
        ignoring(ErrorKind::WouldBlock, read.map(drop))?;
        let whole = memchr::memrchr2(b'\n', b'\r', &self.pending).map_or(0, |end| end + 1);
        let end = if is_last { self.pending.len() } else { whole };
        let lines = Vec::from_iter(self.pending.drain(..end));
        let lines = text::without_ci_commands(&String::from_utf8_lossy(&lines));
        let written = self.target.write_all(lines.as_bytes());
        ignoring(ErrorKind::BrokenPipe, written.and(self.target.flush()))
    }
}
