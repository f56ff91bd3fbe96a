//! Puts each line of a repeating pattern together from a few shuffled loads.
//!
//! A tile's size is the loads that a line needs. With the tile `broadcast` both lanes of a vector
//! share them, and may take a third more.

mod lines;

use std::sync::Arc;
use std::{array, fmt};

use crate::Isa;
use crate::machine::{LANE, LINE, WAY_BYTES};
use crate::pieces::{PADDING, Pattern, Piece, Repeat};
use crate::planner::{Built, Candidate, Family, Order, Recipe, Stores, Target};
use crate::simd::with_vector;
use lines::{Lines, lines_for};

pub static FAMILY: Family = Family {
    name: "permute",
    candidates,
    build,
};

/// The most terms whose tables stay in registers.
const MAX_TERMS: usize = 8;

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

#[derive(Debug)]
pub struct Permute {
    repeat: Repeat,
    /// The destination offset of each line.
    lines: Vec<usize>,
    /// The same number for each line.
    terms: Vec<Term>,
    window_bytes: usize,
    code: Lines,
    /// Patterns that start on a line are streamed.
    stream: bool,
    /// Each line of the pattern is streamed in runs, and not each pattern whole.
    in_runs: bool,
}

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    let isa = target.machine.permute_isa();
    let per_term = match isa {
        Isa::Avx512 => 0.6,
        // Tiles of narrow elements take more zips than their estimate allows for.
        _ if piece.width < 4 => 1.0,
        _ => 1.25,
    };
    let most = ((to_beat - 1.0) / per_term) as usize;
    let Some((pattern, windows)) = find_pattern(piece, isa, most.min(MAX_TERMS)) else {
        return Vec::new();
    };
    let Some(terms) = windows.needed(&pattern.sources()) else {
        return Vec::new();
    };
    let stream = target.in_memory && pattern.keeps_alignment();
    // Single lines that are streamed whole pages apart all go to one memory channel.
    let one_channel = |line: &usize| isa == Isa::Avx2 && line.is_multiple_of(WAY_BYTES);
    let in_runs = stream && pattern.lines()[1..].iter().any(one_channel);
    let candidate = |&(tile, base): &(&'static str, f32)| {
        let mut recipe = Recipe::new(FAMILY.name, (tile, terms), Stores::streamed_if(stream));
        recipe.order = stream.then_some([Order::Source, Order::Destination][usize::from(in_runs)]);
        (recipe, base + terms as f32 * per_term)
    };
    // A broadcast takes half the loads, which pays for its further shuffles.
    let tiles = [("loads", 0.99), ("broadcast", 0.98)];
    let tiles = &tiles[..1 + usize::from(isa == Isa::Avx2)];
    tiles.iter().map(candidate).collect()
}

/// The piece's pattern, and loads of up to `most` windows a line that stay inside its source.
fn find_pattern(piece: &Piece, isa: Isa, most: usize) -> Option<(Pattern, Windows)> {
    if isa == Isa::Portable || !piece.moves() || piece.width >= LINE || most == 0 {
        return None;
    }
    let bytes = if isa == Isa::Avx512 { LINE } else { LANE };
    let mut pattern = Pattern::find(piece)?;
    pattern.take_neighbours(bytes);
    pattern.span_source(bytes)?;
    let windows = Windows {
        bytes,
        last: pattern.source_bytes() - bytes,
        most,
        serves: bytes,
    };
    Some((pattern, windows))
}

fn build(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<Built> {
    let isa = target.machine.permute_isa();
    let (most, broadcasts) = match recipe.tile {
        ("loads", terms @ ..=MAX_TERMS) => (terms, false),
        ("broadcast", terms @ ..=MAX_TERMS) if isa == Isa::Avx2 => (terms * 4 / 3, true),
        _ => return None,
    };
    let (pattern, mut windows) = find_pattern(piece, isa, most.min(MAX_TERMS))?;
    let stream = match recipe.stores {
        Stores::Cached => false,
        Stores::Streamed if pattern.keeps_alignment() => true,
        _ => return None,
    };
    windows.serves *= 1 + usize::from(broadcasts);
    let (terms, lines) = (windows.terms(&pattern.sources())?, pattern.lines());
    let per_line = terms.len() / lines.len();
    let mut with_first = terms.iter().zip(terms[..per_line].iter().cycle());
    let shares_windows = with_first.all(|(term, first)| term.windows == first.windows);
    let passes = if shares_windows { 2 } else { lines.len() };
    let walk = pattern.walk(piece, passes.min(lines.len()), stream);
    let in_runs = stream && recipe.order == Some(Order::Destination);
    let at_once = if in_runs { 1 } else { lines.len() };
    let kernel = Arc::new(Permute {
        code: with_vector!(isa, lines_for(per_line, at_once, shares_windows, broadcasts), portable: return None),
        repeat: pattern.repeat(),
        window_bytes: windows.bytes,
        lines,
        terms,
        stream,
        in_runs,
    });
    Some((walk, kernel))
}

/// What the loads of a pattern may be.
struct Windows {
    bytes: usize,
    /// None starts later.
    last: usize,
    /// For one line or lane.
    most: usize,
    /// The bytes of a line that pick from the same windows.
    serves: usize,
}

/// The starts of some windows in rising order, and their number.
type Cover = ([usize; MAX_TERMS], usize);

impl Windows {
    /// The most terms that any line takes.
    fn needed(&self, sources: &[usize]) -> Option<usize> {
        let most = |all: usize, wanted| Some(all.max(self.cover(wanted, self.most, 1)?.1));
        sources.chunks(self.serves).try_fold(1, most)
    }

    /// The terms for lines whose bytes come from `sources`.
    fn terms(&self, sources: &[usize]) -> Option<Vec<Term>> {
        let (keep, first_pick) = match self.bytes {
            LINE => (array::from_fn(|i| i as u8), LINE),
            _ => ([0x80; LINE], 0),
        };
        let unused = Term {
            picks: keep,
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
                        if mine.contains(source) {
                            *pick = (first_pick + source - start) as u8;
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
    fn best_cover(&self, wanted: &[usize]) -> Option<Cover> {
        let tight = self.cover(wanted, self.most, 1)?;
        self.cover(wanted, tight.1, self.bytes).or(Some(tight))
    }

    /// At most `most` windows that hold all `wanted` bytes.
    fn cover(&self, wanted: &[usize], most: usize, alignment: usize) -> Option<Cover> {
        let (mut starts, mut count, mut covered) = ([0; MAX_TERMS], 0, 0);
        loop {
            let open = wanted
                .iter()
                .map(|&source| if source < covered { PADDING } else { source });
            match open.fold(PADDING, usize::min) {
                PADDING => return Some((starts, count)),
                _ if count == most => return None,
                first => starts[count] = self.last.min(first / alignment * alignment),
            }
            covered = starts[count] + self.bytes;
            count += 1;
        }
    }
}

impl fmt::Display for Permute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lines, terms) = (self.lines.len(), self.terms.len() / self.lines.len());
        write!(
            f,
            "permute: lines per pattern {lines}, loads per line {terms}"
        )
    }
}
