//! Splits a log into set-up and passes through the model.
//!
//! A log marks neither, so the passes are taken to be the longest run of repeats that it ends
//! with. Set-up is the primitives outside that run, and what the first pass took beyond a steady one.

use crate::input::tally::{Samples, Stalls};
use crate::record::{Cost, Passes, median_estimate};

/// The calls, from the log's start, in which passes are looked for and timed. Later ones are counted.
const MAX_CALLS: usize = 1 << 18;
/// No model runs this many distinct primitives in a pass.
const MAX_PRIMITIVES: usize = 50_000;

/// The order in which distinct primitives ran.
#[derive(Default)]
pub(super) struct Sequence {
    calls: Vec<(usize, f64)>,
    primitives: Vec<Primitive>,
    /// The log holds more than can be followed.
    has_overflowed: bool,
}

#[derive(Default)]
struct Primitive {
    is_layer: bool,
    /// In the whole log.
    total: Cost,
    /// Its positions in `calls`.
    first: usize,
    last: usize,
    kept_calls: usize,
}

/// What a primitive does in a steady pass.
#[derive(Clone, Copy)]
pub(super) struct Steady {
    /// Its calls, and their number times their median.
    pub(super) cost: Cost,
    pub(super) stalls: Stalls,
}

/// The repeats that the log ends with.
struct Repeats {
    /// The calls of each primitive in one of them.
    calls: Vec<usize>,
    /// The number of calls that they span, a last incomplete repeat included.
    length: usize,
    /// Whether these primitives never run outside the repeats.
    is_regular: bool,
    /// The position after the last call of the repeat before the last.
    last_start: usize,
}

impl Sequence {
    /// The number of a new primitive, while there is room for one.
    pub(super) fn add_primitive(&mut self, is_layer: bool) -> Option<usize> {
        let is_full = self.primitives.len() == MAX_PRIMITIVES;
        self.has_overflowed |= is_full || (is_layer && self.calls.len() == MAX_CALLS);
        (!is_full).then(|| {
            let first = self.calls.len();
            self.primitives.push(Primitive {
                is_layer,
                first,
                ..Primitive::default()
            });
            self.primitives.len() - 1
        })
    }

    pub(super) fn add_call(&mut self, id: usize, ms: f64) {
        let primitive = &mut self.primitives[id];
        primitive.total += Cost { calls: 1, ms };
        if self.calls.len() < MAX_CALLS {
            primitive.last = self.calls.len();
            primitive.kept_calls += 1;
            self.calls.push((id, ms));
        }
    }

    /// The passes, and each primitive's part in a steady one. `None` if the log does not repeat.
    pub(super) fn split(&self) -> Option<(Passes, Vec<Steady>)> {
        let repeats = self.longest_repeats().filter(|_| !self.has_overflowed)?;
        let repeating =
            || (self.primitives.iter().zip(&repeats.calls)).filter(|(_, calls)| **calls > 0);
        // Calls left over are an unfinished pass if all is regular, and else set-up.
        let whole_passes = |calls: fn(&Primitive) -> usize| {
            let mut counts: Vec<_> = repeating().map(|(p, each)| calls(p) / each).collect();
            counts.sort_unstable();
            (
                counts[0],
                counts[if repeats.is_regular {
                    0
                } else {
                    (counts.len() - 1) / 2
                }],
            )
        };
        let (timed, kept) = whole_passes(|primitive| primitive.kept_calls);

        let mut seen = vec![0_usize; self.primitives.len()];
        let mut passes: Vec<Vec<usize>> = vec![Vec::new(); timed];
        let once = self
            .primitives
            .iter()
            .zip(&repeats.calls)
            .filter(|(_, calls)| **calls == 0);
        let mut setup_ms = once.fold(0.0, |ms, (primitive, _)| ms + primitive.total.ms);
        for (position, &(id, ms)) in self.calls.iter().enumerate() {
            let each @ 1.. = repeats.calls[id] else {
                continue;
            };
            let surplus = self.primitives[id].kept_calls.saturating_sub(kept * each);
            let before = if repeats.is_regular { 0 } else { surplus };
            match seen[id].checked_sub(before) {
                Some(call) if call / each < timed => passes[call / each].push(position),
                Some(_) => {}
                None => setup_ms += ms,
            }
            seen[id] += 1;
        }
        if !self.is_whole_model(&repeats, &passes) {
            return None;
        }

        let time = |pass: &Vec<usize>| pass.iter().fold(0.0, |ms, &at| ms + self.calls[at].1);
        let spread = median_estimate(&Vec::from_iter(passes[1..].iter().map(time)))?;
        let steady = self.steady(&repeats, &passes);
        let pass_ms = steady.iter().fold(0.0, |ms, part| ms + part.cost.ms);
        // The two sums are taken in different orders, and so differ in their last bits.
        let excess_ms = ((time(&passes[0]) - pass_ms).max(0.0) * 1e9).round() / 1e9;
        let passes = Passes {
            count: whole_passes(|primitive| primitive.total.calls as usize).1 as u64,
            setup_ms: setup_ms + excess_ms,
            pass_ms,
            timed: timed as u64 - 1,
            low_ms: spread.low.min(pass_ms),
            high_ms: spread.high.max(pass_ms),
        };
        Some((passes, steady))
    }

    /// Set-up may be mixed into the first pass, and hides the repeats unless it is left out. It
    /// is not known where that pass ends, so ever later positions are tried.
    fn longest_repeats(&self) -> Option<Repeats> {
        let all = self.calls.len();
        let found = (1..=8).filter_map(|halvings| {
            let rough = self.repeats_among_running(all - all.div_ceil(1 << halvings))?;
            self.repeats_among_running(rough.last_start)
        });
        found.rev().max_by_key(|repeats| repeats.length)
    }

    /// The repeats among the primitives that ran more than once, and still run from `position` on.
    fn repeats_among_running(&self, position: usize) -> Option<Repeats> {
        let is_running =
            |id: usize| self.primitives[id].kept_calls > 1 && self.primitives[id].last >= position;
        let backwards = self.calls.iter().map(|&(id, _)| id).enumerate().rev();
        let (positions, ids): (Vec<_>, Vec<_>) =
            backwards.filter(|&(_, id)| is_running(id)).unzip();
        let (period, length) = longest_periodic_prefix(&ids)?;
        let mut calls = vec![0; self.primitives.len()];
        ids[..period].iter().for_each(|&id| calls[id] += 1);
        Some(Repeats {
            is_regular: ids[length..].iter().all(|&id| calls[id] == 0),
            last_start: positions[period] + 1,
            calls,
            length,
        })
    }

    /// A single pass also repeats, in its blocks of like layers. But then other layers follow
    /// them, or they are the lesser part of the log.
    fn is_whole_model(&self, repeats: &Repeats, passes: &[Vec<usize>]) -> bool {
        let has_layers = self.primitives.iter().any(|primitive| primitive.is_layer);
        let judged = self.primitives.iter().zip(&repeats.calls);
        let (inside, outside): (Vec<_>, Vec<_>) = judged
            .filter(|(p, _)| p.is_layer || !has_layers)
            .partition(|(_, calls)| **calls > 0);
        let calls = |side: &[(&Primitive, _)]| side.iter().map(|(p, _)| p.total.calls).sum::<u64>();
        // With layers between them, two repeats may as well be the start of a pass and of the next.
        let set_up_by = match passes {
            [_, second, _, ..] => second[0],
            _ => inside.iter().map(|(p, _)| p.first).min().unwrap_or(0),
        };
        passes.len() > 1
            && calls(&inside) > calls(&outside)
            && outside
                .iter()
                .all(|(p, _)| !p.is_layer || p.last < set_up_by)
    }

    fn steady(&self, repeats: &Repeats, passes: &[Vec<usize>]) -> Vec<Steady> {
        let samples = |passes: &[Vec<usize>]| {
            let mut samples = vec![Samples::default(); self.primitives.len()];
            let calls = passes.iter().flatten().map(|&at| self.calls[at]);
            calls.for_each(|(id, ms)| samples[id].add(ms, 0));
            samples
        };
        let part = |((later, all), &calls): ((Samples, Samples), &usize)| {
            // The first pass is slower as a rule, but shows a stall in the only other one.
            let each = match passes.len() {
                2 if later.stalls(all.typical()).if_notable().is_some() => all.typical(),
                _ => later.typical(),
            };
            Steady {
                cost: Cost::of(calls as u64, each),
                stalls: later.stalls(each),
            }
        };
        let both = samples(&passes[1..]).into_iter().zip(samples(passes));
        both.zip(&repeats.calls).map(part).collect()
    }
}

/// The shortest period of the longest prefix that holds a period twice, and that prefix's length.
fn longest_periodic_prefix(ids: &[usize]) -> Option<(usize, usize)> {
    // Knuth, Morris and Pratt's table: the longest border of each prefix.
    let mut borders = vec![0; ids.len()];
    let mut found = None;
    for end in 1..ids.len() {
        let mut border = borders[end - 1];
        while border > 0 && ids[end] != ids[border] {
            border = borders[border - 1];
        }
        borders[end] = border + usize::from(ids[end] == ids[border]);
        let length = end + 1;
        if 2 * borders[end] >= length {
            found = Some((length - borders[end], length));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Letters are primitives, and capitals layers. Each takes 1 ms, or the digit after it.
    fn split(log: &str) -> Option<(u64, f64, f64)> {
        let mut sequence = Sequence::default();
        let mut ids = std::collections::HashMap::new();
        let mut letters = log.chars().filter(|&c| c != ' ').peekable();
        while let Some(letter) = letters.next() {
            let ms = letters
                .next_if(char::is_ascii_digit)
                .and_then(|ms| ms.to_digit(10));
            let id = ids
                .entry(letter)
                .or_insert_with(|| sequence.add_primitive(letter.is_uppercase()));
            sequence.add_call(id.unwrap(), ms.unwrap_or(1).into());
        }
        let (passes, steady) = sequence.split()?;
        assert_eq!(
            steady.iter().map(|part| part.cost.ms).sum::<f64>(),
            passes.pass_ms
        );
        Some((passes.count, passes.setup_ms, passes.pass_ms))
    }

    #[test]
    fn passes_are_told_from_set_up() {
        for (what, log, expected) in [
            ("plain", "aAbB aAbB aAbB", (3, 0.0, 4.0)),
            (
                "set-up and a slow first pass",
                "w5x aA7bB aAbB aAbB",
                (3, 12.0, 4.0),
            ),
            ("like layers in a pass", "aAAbBBB aAAbBBB", (2, 0.0, 7.0)),
            ("one layer twice", "aAbAc aAbAc aAbAc", (3, 0.0, 5.0)),
            (
                "packing in the first pass",
                "SwAwAwAvBvBvB SAAABBB",
                (2, 6.0, 7.0),
            ),
            ("calibration", "xCxD ww aAB aAB aAB", (3, 6.0, 3.0)),
            (
                "a stall in one of two steady passes",
                "aA a9A aA",
                (3, 0.0, 2.0),
            ),
            ("a stall in the only steady pass", "aA a9A", (2, 0.0, 2.0)),
            ("an outlier", "aA aA aA9 aA", (4, 0.0, 2.0)),
            ("an unfinished pass", "aAbB aAbB aAbB aAb", (3, 0.0, 4.0)),
            ("a lost line", "aAbB aAB aAbB aAbB aAbB", (5, 0.0, 4.0)),
            (
                "set-up that the passes also do",
                "b4 aAbBc aAbBc",
                (2, 4.0, 5.0),
            ),
            ("a result fetched at the end", "aA aA aA z", (3, 1.0, 2.0)),
            ("no layers", "w abc abc", (2, 1.0, 3.0)),
        ] {
            assert_eq!(split(log), Some(expected), "{what}");
        }
    }

    #[test]
    fn the_blocks_of_one_pass_are_no_passes() {
        for log in [
            "",
            "a",
            "S aAB aAB aAB aAB H",
            "S AB AB CD CD EF EF",
            "ABCD AB",
            "abcdeff",
        ] {
            assert_eq!(split(log), None, "{log}");
        }
    }

    #[test]
    fn passes_beyond_those_kept_are_counted() {
        let log = format!("w{}", "aAbBc".repeat(60_000));
        assert_eq!(split(&log), Some((60_000, 1.0, 5.0)));
    }
}
