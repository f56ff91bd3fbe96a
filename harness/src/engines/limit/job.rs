//! The memory traffic of a case, in whole cache lines and without any of its rearranging.

use std::ops::Range;

pub(crate) const LINE: usize = 64;

pub(crate) enum Job {
    /// Reads the first lines of the source and writes the first lines of the destination.
    Move { reads: usize, writes: usize },
    /// Stores to some lines of the destination.
    Clear {
        lines: Lines,
        /// Most of those lines need only a store or two.
        is_sparse: bool,
    },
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
    /// Stores to the lines in which `image` has a byte that is not `unwritten`.
    pub fn clearing(image: &[u8], unwritten: u8) -> Self {
        let lines = Lines::marked(image, unwritten);
        let bytes = image.iter().filter(|&&byte| byte != unwritten).count();
        Self::Clear {
            is_sparse: 2 * bytes <= lines.count * LINE,
            lines,
        }
    }

    /// Whether the writes are so few that the way they are made cannot matter.
    pub(super) fn only_reads(&self) -> bool {
        matches!(*self, Self::Move { reads, writes } if writes * 256 < reads)
    }

    /// The lines that the source and the destination must have.
    pub(super) fn extents(&self) -> (usize, usize) {
        match self {
            Self::Move { reads, writes } => (*reads, *writes),
            Self::Clear { lines, .. } => (0, lines.extent()),
        }
    }
}

impl Lines {
    /// The lines in which `image` has a byte that is not `blank`.
    pub fn marked(image: &[u8], blank: u8) -> Self {
        let mut patterns: Vec<Pattern> = Vec::new();
        let mut lines = 0;
        let mut marks = image
            .chunks(LINE)
            .map(|line| line.iter().any(|&byte| byte != blank))
            .enumerate();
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
