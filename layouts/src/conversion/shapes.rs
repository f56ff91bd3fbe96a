//! The shapes of scales and shifts. Each error is a cause, with a valid form.

use crate::{dims, format_dims};

pub fn canonical(shape: &[usize]) -> Vec<usize> {
    if shape.iter().all(|&extent| extent == 1) {
        vec![1]
    } else {
        shape.to_vec()
    }
}

pub fn at_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    match shape {
        [1] => vec![1; rank],
        _ => shape.to_vec(),
    }
}

pub fn value_count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

/// One value per index of the second dim, or of the only one.
fn per_channel(dims: &[usize]) -> Vec<usize> {
    let is_channel = |dim: usize| dim == 1 || dims.len() == 1;
    let extent = |(dim, &extent)| if is_channel(dim) { extent } else { 1 };
    dims.iter().enumerate().map(extent).collect()
}

/// One value for each block, the partial ones too.
pub fn of_blocks(group: &[usize], dims: &[usize]) -> Vec<usize> {
    let blocks = |(dim, &extent): (&usize, &usize)| dim.div_ceil(extent.max(1));
    dims.iter().zip(group).map(blocks).collect()
}

pub fn parse(text: &str, dims: &[usize]) -> Result<Vec<usize>, String> {
    if !text.eq_ignore_ascii_case("channel") {
        return dims::numbers(text).map_err(|_| error("it takes a shape, not values", dims));
    }
    match dims {
        [_, _, ..] => Ok(per_channel(dims)),
        _ => Err(error(
            "the channels are the second dim, and there is none",
            dims,
        )),
    }
}

pub fn check(shape: &[usize], group: Option<&[usize]>, dims: &[usize]) -> Result<(), String> {
    if shape == [1] {
        return Ok(());
    }
    if shape.len() != dims.len() {
        let (own, rank) = (shape.len(), dims.len());
        let cause = format!("it has rank {own}, but the dims have rank {rank}");
        return Err(error(&cause, dims));
    }
    if let Some(blocks) = group.map(|group| of_blocks(group, dims)) {
        let suits = (shape.iter().zip(&blocks)).all(|(&own, &all)| own == 1 || own == all);
        let blocks = format_dims(&blocks);
        return suits.then_some(()).ok_or_else(|| {
            format!("the group makes {blocks} blocks, so each extent must be as there, or 1")
        });
    }
    let uneven = (shape.iter().zip(dims)).find(|(extent, dim)| !dim.is_multiple_of(**extent));
    uneven.map_or(Ok(()), |(extent, dim)| {
        let error = error(&format!("{extent} does not divide {dim}"), dims);
        Err(error + "; if the last block is partial, give a block's extents with `group=`")
    })
}

fn error(cause: &str, dims: &[usize]) -> String {
    format!(
        "{cause}; a shape is `1` for one value, or one extent per dim of {} that divides it, such as `{}`",
        format_dims(dims),
        format_dims(&per_channel(dims)),
    )
}
