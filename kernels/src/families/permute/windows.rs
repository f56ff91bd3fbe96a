//! Finds the few loads that hold all bytes of a line, and the shuffles that pick them.

use crate::machine::{LANE, LINE};
use crate::pieces::PADDING;

/// The most terms whose tables stay in registers.
pub const MAX_TERMS: usize = 8;

/// One load and one byte shuffle, giving some bytes of a line.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct Term {
    /// For each byte of the line, in the encoding of [`pick`](crate::simd::Shuffle::pick).
    pub picks: [u8; LINE],
    /// The source offset of a window for each lane of the line. Only the first is used if the
    /// instruction set shuffles across a whole line.
    pub windows: [usize; LINE / LANE],
}

/// What the loads of a pattern may be.
pub struct Windows {
    pub bytes: usize,
    /// None starts later.
    pub last: usize,
    /// For one line or lane.
    pub most: usize,
    /// The bytes of a line that pick from the same windows.
    pub serves: usize,
}

/// The starts of some windows in rising order, and their number.
type Cover = ([usize; MAX_TERMS], usize);

impl Windows {
    /// The most terms that any line takes.
    pub fn needed(&self, sources: &[isize]) -> Option<usize> {
        let most = |all: usize, wanted| Some(all.max(self.cover(wanted, self.most, 1)?.1));
        sources.chunks(self.serves).try_fold(1, most)
    }

    /// The terms for lines whose bytes come from `sources`.
    pub fn terms(&self, sources: &[isize]) -> Option<Vec<Term>> {
        let unused = Term {
            picks: [0x80; LINE],
            windows: [0; LINE / LANE],
        };
        let mut terms = vec![unused; sources.len() / LINE * self.most];
        let needed_anyway = self.best_cover(&sources[..self.serves])?.1;
        let shared = (self.bytes == LINE)
            .then(|| self.best_cover(sources))
            .flatten();
        let shared = shared.filter(|&(_, count)| count == needed_anyway);
        let mut per_line = 1;
        for (line, terms) in sources.chunks(LINE).zip(terms.chunks_mut(self.most)) {
            for (part, wanted) in line.chunks(self.serves).enumerate() {
                let (starts, count) = shared.or_else(|| self.best_cover(wanted))?;
                per_line = per_line.max(count);
                let mut taken = 0;
                for (term, &start) in terms.iter_mut().zip(&starts[..count]) {
                    term.windows[part * self.serves / LANE..].fill(start);
                    let mine = start.max(taken)..start + self.bytes;
                    for (pick, source) in term.picks[part * self.serves..].iter_mut().zip(wanted) {
                        if mine.contains(&(*source as usize)) {
                            *pick = (*source as usize - start) as u8;
                        }
                    }
                    taken = mine.end;
                }
            }
        }
        let used = terms.chunks(self.most).flat_map(|line| &line[..per_line]);
        Some(used.copied().collect())
    }

    /// Aligned windows load faster, so they win unless it takes more of them.
    fn best_cover(&self, wanted: &[isize]) -> Option<Cover> {
        let tight = self.cover(wanted, self.most, 1)?;
        self.cover(wanted, tight.1, self.bytes).or(Some(tight))
    }

    /// At most `most` windows that hold all `wanted` bytes.
    fn cover(&self, wanted: &[isize], most: usize, alignment: usize) -> Option<Cover> {
        let (mut starts, mut count, mut covered) = ([0; MAX_TERMS], 0, 0);
        loop {
            let open = wanted.iter().map(|&source| {
                if source < covered as isize {
                    PADDING
                } else {
                    source
                }
            });
            match open.fold(PADDING, isize::min) {
                PADDING => return Some((starts, count)),
                _ if count == most => return None,
                first => starts[count] = self.last.min(first as usize / alignment * alignment),
            }
            covered = starts[count] + self.bytes;
            count += 1;
        }
    }
}
