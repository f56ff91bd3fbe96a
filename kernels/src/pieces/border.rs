//! Lets a plain copy of rows write the border between them, so that each line is visited once.

use std::ops::Range;

use super::{DST, Loop, Piece};

/// Shorter rows cost less in passes of their own, and longer ones gain nothing.
const ROW_BYTES: Range<usize> = 24..16 << 10;

/// Other pieces for a job whose destination of `bytes` is all elements and zeros, if there are better.
pub fn joined(pieces: &[Piece], bytes: usize) -> Option<Vec<Piece>> {
    let mut moves = pieces.iter().filter(|piece| !piece.is_zeros);
    let mut rows = moves.next().filter(|_| moves.next().is_none())?.clone();
    (rows.loops.iter_mut()).for_each(|each| each.count = each.valid);
    let rows = rows.simplified();
    // The walk must then take the rows in the destination's order.
    let is_in_order =
        rows.loops.first()?.distance() > 1 && rows.loops.is_sorted_by_key(Loop::distance);
    if rows.cast.is_some() || !ROW_BYTES.contains(&rows.width) || !is_in_order {
        return None;
    }
    let reach = |each: &Loop| (each.count - 1) * each.dst as usize;
    let first = rows.start[DST] as usize;
    let end = first + rows.loops.iter().map(reach).sum::<usize>() + rows.width;
    let zeros = |bytes: Range<usize>| Piece {
        start: [0, bytes.start as isize, 0, 0],
        is_zeros: true,
        ..Piece::whole(bytes.len())
    };
    let rows = Piece {
        clears_gaps: true,
        ..rows
    };
    let all = [zeros(0..first), rows, zeros(end..bytes)].into_iter();
    Some(all.filter(|piece| piece.width > 0).collect())
}
