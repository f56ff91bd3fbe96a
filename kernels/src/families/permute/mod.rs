//! Puts each line of a repeating pattern together from a few shuffled loads.
//!
//! A tile's size is the loads that a line needs. With the tile `broadcast` both lanes of a vector
//! share them, and may take a third more. The tile `planes` is for pixels of a few channels.

pub mod cells;
mod lines;
#[cfg(target_arch = "x86_64")]
mod planes;
mod windows;

use std::fmt;
use std::sync::Arc;

use crate::Isa;
use crate::machine::{LANE, LINE, PAGE, WAYS};
use crate::pieces::{Loop, Pattern, Piece, Repeat, rows_in_one_set};
use crate::planner::{Built, Candidate, Family, Order, Recipe, Stores, Target};
use crate::simd::with_vector;
use lines::{Lines, lines_for};
use windows::{MAX_TERMS, Term, Windows};

pub static FAMILY: Family = Family {
    name: "permute",
    candidates,
    build,
};

#[derive(Debug)]
pub struct Permute {
    repeat: Repeat,
    /// The destination offset of each line.
    lines: Vec<isize>,
    /// The same number for each line.
    terms: Vec<Term>,
    window_bytes: usize,
    code: Lines,
    /// How far ahead the source is asked for. A load that spans two lines is slow to fetch them itself.
    /// With 0, nothing is prefetched.
    ahead: isize,
    /// See [`to_line`].
    to_line: Option<(u32, usize)>,
    /// Patterns that start on a line are streamed.
    stream: bool,
    /// Each line of the pattern is streamed in runs, and not each pattern whole.
    in_runs: bool,
}

fn candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
    #[cfg(target_arch = "x86_64")]
    if let Some(planes) = planes::candidate(piece, target) {
        let others = window_candidates(piece, target, to_beat.min(planes.1));
        return Vec::from_iter(others.into_iter().chain([planes]));
    }
    window_candidates(piece, target, to_beat)
}

fn window_candidates(piece: &Piece, target: &Target, to_beat: f32) -> Vec<Candidate> {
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
    // Short stretches are mostly ends, which are not streamed: `reorder f32 27x36x3x21x13 abcde badec`.
    let is_long = pattern.along().count >= 16 * pattern.repeat().steps;
    let stream =
        target.in_memory && pattern.keeps_alignment() && (is_long || !target.is_mostly_cached());
    // In runs, a line's tables stay in registers: `reorder bf16 8192x1088 ab BA16a64b2a`.
    let has_many_tables =
        target.machine.channel_stride.is_some() && terms > 1 && pattern.line_count() > 2;
    let in_runs = stream && (has_many_tables || meets_one_channel(&pattern, target));
    // Each line's pass over a block has a start-up of its own, and the last pattern is moved back.
    let (steps, lines) = (pattern.repeat().steps as f32, pattern.line_count() as f32);
    let repeats = pattern.along().count as f32 / steps;
    let start_up = (8.0 + 24.0 / lines) / repeats;
    let reread = match (pattern.rereads_source(), isa) {
        (false, _) => 1.0,
        (true, Isa::Avx512) => 1.25,
        // Each term reads lines of its own: `reorder bf16 96x118x16x5 abcd cbad`.
        (true, _) => 1.0 + 0.25 * terms as f32,
    };
    let reads_lines = pattern.repeat().steps * pattern.along().src.unsigned_abs() >= LINE
        && !pattern.rereads_source();
    let conflicts = if reads_lines {
        1.0
    } else {
        conflict_penalty(pattern.loops())
    };
    // Whole lines are loaded for a few bytes each, and twice as many if they start within one.
    let is_sparse = isa == Isa::Avx512
        && pattern.repeat().steps * pattern.along().src.unsigned_abs()
            >= 2 * pattern.line_count() * LINE
        && piece.width >= LANE;
    let factor = repeats.ceil() / repeats * reread * conflicts * if is_sparse { 1.3 } else { 1.0 };
    // Such a core has more ports for shuffles: `reorder f32 1x4x481x28 acdb abcd`.
    let is_cheap = isa == Isa::Avx512 && terms <= 4 && target.machine.has_near_cache;
    let factor = if is_cheap { 0.65 * factor } else { factor };
    let candidate = |&(tile, base): &(&'static str, f32)| {
        let mut recipe = Recipe::new(FAMILY.name, (tile, terms), Stores::streamed_if(stream));
        recipe.order = stream.then_some([Order::Source, Order::Destination][usize::from(in_runs)]);
        (recipe, (base + terms as f32 * per_term) * factor + start_up)
    };
    // A broadcast takes half the loads, which pays for its further shuffles.
    let tiles = [("loads", 0.99), ("broadcast", 0.98)];
    let tiles = &tiles[..1 + usize::from(isa == Isa::Avx2)];
    tiles.iter().map(candidate).collect()
}

fn meets_one_channel(pattern: &Pattern, target: &Target) -> bool {
    (pattern.lines()[1..].iter()).any(|&line| target.machine.is_one_channel(line))
}

/// If some patterns can start on lines: the power of two in a step's bytes, and the number of steps
/// that move as much as that, less whole lines.
fn to_line(pattern: &Pattern) -> Option<(u32, usize)> {
    let bytes = pattern.along().dst as usize;
    let power = bytes.trailing_zeros().min(LINE.ilog2());
    let steps = (0..LINE).find(|steps| steps * bytes % LINE == (1 << power) % LINE)?;
    pattern.keeps_alignment().then_some((power, steps))
}

/// Rows that are read a window at a time must stay in the first-level cache until the next is.
fn conflict_penalty(loops: &[Loop]) -> f32 {
    let in_one_set = |each: &Loop| match each.src.unsigned_abs() {
        ..LINE => 1,
        _ => rows_in_one_set(each.valid, each.src),
    };
    if loops.iter().map(in_one_set).product::<usize>() > WAYS {
        3.0
    } else {
        1.0
    }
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
    let (kernel, pattern, passes) = kernel(piece, recipe, target)?;
    Some((pattern.walk(piece, passes, kernel.stream), Arc::new(kernel)))
}

/// With it come its pattern, and the passes that it makes over a block.
fn kernel(piece: &Piece, recipe: &Recipe, target: &Target) -> Option<(Permute, Pattern, usize)> {
    let isa = target.machine.permute_isa();
    let (most, broadcasts) = match recipe.tile {
        ("loads", terms @ ..=MAX_TERMS) => (terms, false),
        ("broadcast", terms @ ..=MAX_TERMS) if isa == Isa::Avx2 => (terms * 4 / 3, true),
        #[cfg(target_arch = "x86_64")]
        planes::TILE => return planes::kernel(piece, recipe, target),
        _ => return None,
    };
    let (pattern, mut windows) = find_pattern(piece, isa, most.min(MAX_TERMS))?;
    let stream = streams(recipe, &pattern)?;
    windows.serves *= 1 + usize::from(broadcasts);
    let (terms, lines) = (windows.terms(&pattern.sources())?, pattern.lines());
    let per_line = terms.len() / lines.len();
    let mut with_first = terms.iter().zip(terms[..per_line].iter().cycle());
    let shares_windows = with_first.all(|(term, first)| term.windows == first.windows);
    let passes = lines.len().min(if shares_windows { 2 } else { usize::MAX });
    let in_runs = stream && recipe.order == Some(Order::Destination);
    let at_once = if in_runs { 1 } else { lines.len() };
    // In a near cache, the hardware follows all but rows that run backwards and patterns that lie
    // far apart: `convert u8 u8 2160x3840x3 abc abc flip=b`, `reorder bf16 1408x5760 ab BA16a64b2a`.
    let step = pattern
        .along()
        .src
        .saturating_mul(pattern.repeat().steps as isize);
    let prefetches =
        !target.machine.has_near_cache || step < 0 || target.in_memory && step >= PAGE as isize / 4;
    let kernel = Permute {
        code: with_vector!(isa, lines_for(per_line, at_once, shares_windows, broadcasts), portable: return None),
        repeat: pattern.repeat(),
        ahead: pattern.source_ahead() * isize::from(prefetches),
        window_bytes: windows.bytes,
        lines,
        terms,
        stream,
        in_runs,
        to_line: to_line(&pattern).filter(|_| stream || !target.machine.has_near_cache),
    };
    Some((kernel, pattern, passes))
}

/// `None` if the pattern cannot be stored as the recipe says.
fn streams(recipe: &Recipe, pattern: &Pattern) -> Option<bool> {
    match recipe.stores {
        Stores::Cached => Some(false),
        Stores::Streamed if pattern.keeps_alignment() => Some(true),
        _ => None,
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
