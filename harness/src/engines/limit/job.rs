//! The memory traffic of a case, in whole cache lines and without any of its rearranging.

use std::ops::Range;

pub(crate) const LINE: usize = 64;

pub(crate) enum Job {
    /// Reads the first lines of the source and writes the first lines of the destination.
    Move { reads: usize, writes: usize },
    /// Stores to the lines of the destination that hold padding, and leaves its elements as they are.
    Clear(Padding),
}

/// The lines of a buffer that hold padding.
pub(crate) struct Padding {
    pub(super) all: Lines,
    /// Those with nothing else, which may be overwritten without being read.
    pub(super) whole: Lines,
    /// Those that also hold elements.
    pub(super) partial: Lines,
    /// Most of the lines need only a store or two.
    pub(super) is_sparse: bool,
}

/// Some of a buffer's lines.
pub(crate) struct Lines {
    pub(super) patterns: Vec<Pattern>,
    /// How many the patterns hold between them.
    pub count: usize,
}

/// `count` runs of `len` lines, `stride` apart. A list of all runs would be traffic of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pattern {
    pub first: usize,
    pub len: usize,
    pub stride: usize,
    pub count: usize,
    /// The lines in the patterns before this one.
    pub before: usize,
}

impl Job {
    /// Zeroes padding, which is wherever `image` has a byte that is not `unwritten`.
    pub fn clearing(image: &[u8], unwritten: u8) -> Self {
        let padding_in = |line: &[u8]| line.iter().filter(|&&byte| byte != unwritten).count() as u8;
        let padding = Vec::from_iter(image.chunks(LINE).map(padding_in));
        let lines_with = |bytes: Range<usize>| {
            Lines::of(padding.iter().map(|&count| bytes.contains(&count.into())))
        };
        let all = lines_with(1..LINE + 1);
        let bytes: usize = padding.iter().copied().map(usize::from).sum();
        Self::Clear(Padding {
            is_sparse: 2 * bytes <= all.count * LINE,
            all,
            whole: lines_with(LINE..LINE + 1),
            partial: lines_with(1..LINE),
        })
    }

    /// Whether the writes are so few that the way they are made cannot matter.
    pub(super) fn only_reads(&self) -> bool {
        matches!(*self, Self::Move { reads, writes } if writes * 256 < reads)
    }

    /// The lines that the source and the destination must have.
    pub(super) fn extents(&self) -> (usize, usize) {
        match self {
            Self::Move { reads, writes } => (*reads, *writes),
            Self::Clear(padding) => (0, padding.all.extent()),
        }
    }
}

impl Lines {
    /// The lines in which `image` has a byte that is not `blank`.
    pub fn marked(image: &[u8], blank: u8) -> Self {
        let is_marked = |line: &[u8]| line.iter().any(|&byte| byte != blank);
        Self::of(image.chunks(LINE).map(is_marked))
    }

    /// The lines for which `marks` is true.
    fn of(marks: impl Iterator<Item = bool>) -> Self {
        let mut patterns: Vec<Pattern> = Vec::new();
        let mut lines = 0;
        let mut marks = marks.enumerate();
        while let Some((first, _)) = marks.find(|&(_, marked)| marked) {
            let len = 1 + marks.by_ref().take_while(|&(_, marked)| marked).count();
            match patterns.last_mut() {
                Some(last) if last.len == len && last.count == 1 => {
                    (last.stride, last.count) = (first - last.first, 2);
                }
                Some(last) if last.len == len && last.first + last.count * last.stride == first => {
                    last.count += 1;
                }
                _ => patterns.push(Pattern {
                    first,
                    len,
                    stride: len,
                    count: 1,
                    before: lines,
                }),
            }
            lines += len;
        }
        Self {
            patterns,
            count: lines,
        }
    }

    /// The lines that a buffer must have to hold these.
    pub(super) fn extent(&self) -> usize {
        let end = |last: &Pattern| last.first + (last.count - 1) * last.stride + last.len;
        self.patterns.last().map_or(0, end)
    }
}

/// One of `parts` even, consecutive shares of `0..total`.
#[inline(always)]
pub(super) fn share(total: usize, part: usize, parts: usize) -> Range<usize> {
    if parts == 1 {
        return 0..total;
    }
    total * part / parts..total * (part + 1) / parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evenly_spaced_runs_fold_into_one_pattern() {
        let line = |mark: u8| [[1; LINE - 1].as_slice(), &[u8::from(mark == b'.')]].concat();
        let image = Vec::from_iter(b".xx.xx.xx..xx.x".iter().flat_map(|&mark| line(mark)));
        let Lines { patterns, count } = Lines::marked(&image, 1);
        let shapes = patterns
            .iter()
            .map(|p| (p.first, p.len, p.stride, p.count, p.before));
        assert_eq!(
            Vec::from_iter(shapes),
            [(1, 2, 3, 3, 0), (11, 2, 2, 1, 6), (14, 1, 1, 1, 8)]
        );
        assert_eq!(count, 9);
    }
}
