//! Sorts any number of records in little memory, through a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// The records that are sorted in memory, and then written out as one run.
const RUN: usize = if cfg!(test) { 50 } else { 1 << 16 };
/// The records of a run that are read back at a time.
const BATCH: usize = if cfg!(test) { 7 } else { 256 };

#[derive(Default)]
pub(super) struct Sorter<const N: usize> {
    records: Vec<[i64; N]>,
    file: Option<File>,
    runs: Vec<Run<N>>,
}

/// Sorted records that have not been given out yet.
struct Run<const N: usize> {
    /// The next ones, in reverse.
    ahead: Vec<[i64; N]>,
    /// The positions of the rest in the file, counted in records.
    stored: Range<usize>,
}

impl<const N: usize> Sorter<N> {
    pub(super) fn push(&mut self, record: [i64; N]) -> io::Result<()> {
        self.records.push(record);
        if self.records.len() < RUN {
            return Ok(());
        }
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut writer = BufWriter::new(self.file.insert(file));
        self.records.sort_unstable();
        for number in self.records.drain(..).flatten() {
            writer.write_all(&number.to_ne_bytes())?;
        }
        let start = self.runs.len() * RUN;
        self.runs.push(Run {
            ahead: Vec::new(),
            stored: start..start + RUN,
        });
        writer.flush()
    }

    /// Passes `each` every record, the least first.
    pub(super) fn drain(
        mut self,
        mut each: impl FnMut([i64; N]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.records.sort_unstable_by(|a, b| b.cmp(a));
        self.runs.push(Run {
            ahead: self.records,
            stored: 0..0,
        });
        let mut heads = BinaryHeap::new();
        for (id, run) in self.runs.iter_mut().enumerate() {
            heads.extend(
                run.next(self.file.as_ref())?
                    .map(|head| Reverse((head, id))),
            );
        }
        while let Some(Reverse((record, id))) = heads.pop() {
            each(record)?;
            let head = self.runs[id].next(self.file.as_ref())?;
            heads.extend(head.map(|head| Reverse((head, id))));
        }
        Ok(())
    }
}

impl<const N: usize> Run<N> {
    fn next(&mut self, file: Option<&File>) -> io::Result<Option<[i64; N]>> {
        if let Some(mut file) = file.filter(|_| self.ahead.is_empty() && !self.stored.is_empty()) {
            let count = self.stored.len().min(BATCH);
            let mut numbers = vec![[0; 8]; count * N];
            file.seek(SeekFrom::Start((self.stored.start * N * 8) as u64))?;
            file.read_exact(numbers.as_flattened_mut())?;
            self.stored.start += count;
            let record =
                |numbers: &[[u8; 8]]| std::array::from_fn(|i| i64::from_ne_bytes(numbers[i]));
            self.ahead.extend(numbers.chunks(N).rev().map(record));
        }
        Ok(self.ahead.pop())
    }
}
