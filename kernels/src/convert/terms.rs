//! Lays the scale and the shift out for the rows that are converted.
//!
//! Along a row, each must have one value, or one per element in order. Where that would leave rows
//! short, as with the three channels of a pixel, the values are spread into a longer table.

use std::sync::Arc;

use super::region::{Region, SCALE};
use super::rows::Arithmetic;
use super::stage::{Nest, StageLoop, repeated};
use crate::pieces::gcd;

/// Rows from this length on are nearly as fast as any.
const LONG_ROW: usize = 128;

/// The most elements that a row kernel takes at a time.
const GROUP: usize = 32;

/// The most values in a table, if rows would otherwise be shorter than a group, and if not.
const MOST_VALUES: [usize; 2] = [16 << 10, 512];

/// How the rows of a stage that converts are cut.
pub struct Fit {
    pub row_loops: usize,
    pub period: Option<usize>,
    pub arithmetic: Arithmetic,
}

/// Finds the longest rows that `nest` allows, and changes the terms of both arguments to suit them.
pub fn fit(region: &mut Region, nest: &mut Nest) -> Fit {
    let most = nest.row_loops(false);
    let suit = |&loops: &usize| (0..2).all(|term| suits(&nest.loops[..loops], term));
    let plain = (0..=most).rfind(suit).unwrap_or(0);
    let spread =
        (plain < most && nest.len(plain, 0) < LONG_ROW).then(|| spread(region, nest, plain, most));
    let (row_loops, period) = spread.flatten().unwrap_or((plain, None));
    let varies = [0, 1].map(|term| {
        nest.loops[..row_loops]
            .iter()
            .any(|each| each.by[SCALE + term] != 0)
    });
    Fit {
        row_loops,
        period,
        arithmetic: region.job.arithmetic(varies),
    }
}

/// Whether a term has one value along the row, or one per element in order.
fn suits(row: &[StageLoop], term: usize) -> bool {
    let follows = |factor: isize| {
        row.iter()
            .all(|each| each.by[SCALE + term] == factor * each.by[0])
    };
    follows(0) || follows(1)
}

/// Gives the loops in a row and its period; `None`, and no change, if a table would be too large.
fn spread(
    region: &mut Region,
    nest: &mut Nest,
    plain: usize,
    most: usize,
) -> Option<(usize, Option<usize>)> {
    let row_loops = (plain + 1..most)
        .find(|&loops| nest.len(loops, 0) >= LONG_ROW)
        .unwrap_or(most);
    let (top, unit) = (nest.loops[row_loops - 1], nest.len(row_loops - 1, 0));
    let repeats = (top.by[SCALE..] == [0, 0]).then(|| {
        let repeats = LONG_ROW
            .div_ceil(unit)
            .next_multiple_of(GROUP / gcd(unit, GROUP));
        repeats.min(top.counts.into_iter().fold(1, usize::max))
    });
    let row = Vec::from_iter(nest.loops[..row_loops].iter().map(|each| each.index));
    // The region's loops that a term's table has, and its count for each.
    let table_loops = |term: usize| {
        let moves =
            |index: &usize| !row.contains(index) && region.loops[*index].by[SCALE + term] != 0;
        let indices = row
            .iter()
            .copied()
            .chain((0..region.loops.len()).filter(moves));
        let count = |index: usize| {
            repeats
                .filter(|_| index == top.index)
                .unwrap_or(region.loops[index].valid)
        };
        Vec::from_iter(indices.map(|index| (index, count(index))))
    };
    let tables =
        [0, 1].map(|term| (!suits(&nest.loops[..row_loops], term)).then(|| table_loops(term)));
    let most_values = MOST_VALUES[usize::from(nest.len(plain, 0) >= GROUP)];
    for (loops, values) in tables.iter().zip(&region.job.terms) {
        let len: usize = loops.iter().flatten().map(|&(_, count)| count).product();
        if len > most_values.max(values.len()) {
            return None;
        }
    }
    for (term, loops) in tables.iter().enumerate() {
        let Some(loops) = loops else { continue };
        let mut offsets = vec![std::mem::take(&mut region.start[SCALE + term])];
        for &(index, count) in loops {
            let by = &mut region.loops[index].by[SCALE + term];
            let stride = if repeats.is_some() && index == top.index {
                0
            } else {
                offsets.len() as isize
            };
            offsets = repeated(&offsets, count, std::mem::replace(by, stride));
        }
        let values = &region.job.terms[term];
        region.job.terms[term] =
            Arc::from_iter(offsets.iter().map(|&offset| values[offset as usize]));
        for each in &mut nest.loops {
            each.by[SCALE + term] = region.loops[each.index].by[SCALE + term];
        }
    }
    Some((row_loops, repeats.map(|repeats| repeats * unit)))
}
