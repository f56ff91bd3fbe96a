//! Permutations of more dims than a descriptor holds, as tensor networks have, in fewer dims.

use anyhow::{Context, Result, ensure};
use layoutbench_layouts::{DType, Descriptor, MAX_RANK};

use super::Case;

/// One dim of a move: its extent, and its stride on each side.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub(crate) extent: usize,
    pub(crate) src: usize,
    pub(crate) dst: usize,
}

/// Drops dims of extent 1, and merges those that are neighbours in both layouts.
pub(crate) fn merge_axes(mut axes: Vec<Axis>) -> Result<Vec<Axis>> {
    let rank = axes.len();
    let mut extents = axes.iter().map(|axis| axis.extent);
    extents
        .try_fold(1, usize::checked_mul)
        .context("the size overflows")?;
    axes.retain(|axis| axis.extent != 1);
    let encloses = |outer: Axis, inner: Axis| {
        inner.src.checked_mul(inner.extent) == Some(outer.src)
            && inner.dst.checked_mul(inner.extent) == Some(outer.dst)
    };
    for inner in (0..axes.len()).rev() {
        let is_outer = |&outer: &usize| outer != inner && encloses(axes[outer], axes[inner]);
        if let Some(outer) = (0..axes.len()).find(is_outer) {
            let extent = axes[outer].extent.saturating_mul(axes[inner].extent);
            axes[outer] = Axis {
                extent,
                ..axes[inner]
            };
            axes.remove(inner);
        }
    }
    ensure!(
        axes.len() <= MAX_RANK,
        "of {rank} dims, {} are left after merging neighbours, and a tensor has 1 to {MAX_RANK} dims",
        axes.len()
    );
    if axes.is_empty() {
        axes.push(Axis {
            extent: 1,
            src: 1,
            dst: 1,
        });
    }
    Ok(axes)
}

/// The source and the destination that `axes` describe.
pub(crate) fn descriptors(types: [DType; 2], axes: &[Axis]) -> Result<[Descriptor; 2]> {
    let each = |value: fn(&Axis) -> usize| Vec::from_iter(axes.iter().map(value));
    let dims = each(|axis| axis.extent);
    Ok([
        Descriptor::strided(types[0], &dims, &each(|axis| axis.src))?,
        Descriptor::strided(types[1], &dims, &each(|axis| axis.dst))?,
    ])
}

/// The case of a line whose dims, which are well formed, number more than [`MAX_RANK`].
pub(super) fn case(types: [DType; 2], dims: &str, layouts: [&str; 2]) -> Result<Case> {
    let dims = numbers(dims);
    let [src, dst] = layouts.map(|layout| {
        strides(layout, &dims).with_context(|| {
            format!(
                "bad layout `{layout:.80}`: a tensor has 1 to {MAX_RANK} dims; with {} it must be a \
                 permutation of them all, in letters, as `[0,2,1,...]` or in XLA's braces, or \
                 `C`, `F` or `strides:...`",
                dims.len()
            )
        })
    });
    let axes = dims.iter().zip(src?).zip(dst?);
    let axes = axes.map(|((&extent, src), dst)| Axis { extent, src, dst });
    let [src, dst] = descriptors(types, &merge_axes(axes.collect())?)?;
    Ok(Case::convert(src, dst, Default::default())?)
}

fn strides(layout: &str, dims: &[usize]) -> Option<Vec<usize>> {
    let rank = dims.len();
    let is_list = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_digit() || "x,[](){} ".contains(c))
    };
    if let Some(strides) = layout.strip_prefix("strides:") {
        return Some(numbers(strides)).filter(|found| is_list(strides) && found.len() == rank);
    }
    let outermost_first: Vec<usize> = match layout {
        "C" => (0..rank).collect(),
        "F" => (0..rank).rev().collect(),
        _ if layout.bytes().all(|c| c.is_ascii_lowercase()) => {
            layout.bytes().map(|c| usize::from(c - b'a')).collect()
        }
        _ if !is_list(layout) => return None,
        _ if layout.starts_with('{') => numbers(layout).into_iter().rev().collect(),
        _ => numbers(layout),
    };
    let is_permutation =
        outermost_first.len() == rank && (0..rank).all(|dim| outermost_first.contains(&dim));
    let is_strides = layout.starts_with(['(', '[']) && outermost_first.iter().any(|&n| n > rank);
    match is_permutation {
        true => Some(dense_strides(dims, outermost_first.into_iter().rev())),
        false => (is_strides && outermost_first.len() == rank).then_some(outermost_first),
    }
}

/// The strides of a layout without gaps.
pub(crate) fn dense_strides(
    dims: &[usize],
    innermost_first: impl Iterator<Item = usize>,
) -> Vec<usize> {
    let mut strides = vec![0; dims.len()];
    let mut stride = 1_usize;
    for dim in innermost_first {
        strides[dim] = stride;
        stride = stride.saturating_mul(dims[dim]);
    }
    strides
}

/// Every run of digits in `text`.
pub(crate) fn numbers(text: &str) -> Vec<usize> {
    let digits = text.split(|c: char| !c.is_ascii_digit());
    digits.filter_map(|digits| digits.parse().ok()).collect()
}
