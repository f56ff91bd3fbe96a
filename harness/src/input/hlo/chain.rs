//! Folds copies, transposes, bitcasts and reshapes into one reorder, in the dims of their source.

use anyhow::{Context, Result, ensure};
use layoutbench_layouts::logical::ArrayShape;
use layoutbench_layouts::{Block, Descriptor};

use crate::cases::Case;

/// One instruction of a chain. Of the first, only the result counts.
pub(super) struct Step<'a> {
    pub(super) opcode: &'a str,
    pub(super) permutation: &'a [usize],
    pub(super) result: &'a ArrayShape,
}

const MISMATCH: &str = "its shapes do not agree with each other";

/// The chain without the steps at either end that leave every byte where it is.
pub(super) fn trimmed<'a>(mut chain: &'a [Step<'a>]) -> &'a [Step<'a>] {
    let is_row_major = |shape: &ArrayShape| {
        let order = shape.minor_to_major().iter().rev();
        order.filter(|&&dim| shape.dims()[dim] > 1).is_sorted() && !shape.to_string().contains("T(")
    };
    let is_free = |operand: &Step, step: &Step| match step.opcode {
        "reshape" => is_row_major(operand.result) && is_row_major(step.result),
        opcode => opcode == "bitcast",
    };
    while let [operand, step, ..] = chain
        && is_free(operand, step)
    {
        chain = &chain[1..];
    }
    while let [.., operand, step] = chain
        && is_free(operand, step)
    {
        chain = &chain[..chain.len() - 1];
    }
    chain
}

pub(super) fn case(chain: &[Step]) -> Result<Case> {
    let regroups = |step: &Step| matches!(step.opcode, "bitcast" | "reshape");
    if chain[1..].iter().any(regroups) {
        regrouped(chain)
    } else {
        permuted(chain)
    }
}

/// Dims keep their identity, so tiles carry over.
fn permuted(chain: &[Step]) -> Result<Case> {
    let src = chain[0].result.descriptor()?;
    let result = chain[chain.len() - 1].result.descriptor()?;
    // For each dim of the result, the dim of the source that it is.
    let mut origin: Vec<usize> = (0..src.rank()).collect();
    for step in &chain[1..] {
        origin = transposed(origin, step)?;
    }
    let extents = origin.iter().map(|&dim| &src.dims()[dim]);
    ensure!(extents.eq(result.dims()), MISMATCH);
    let order: Vec<_> = result.order().iter().map(|&dim| origin[dim]).collect();
    let renamed = |&Block { dim, size }| Block {
        dim: origin[dim],
        size,
    };
    let blocks: Vec<_> = result.blocks().iter().map(renamed).collect();
    let dst = Descriptor::from_parts(src.dtype(), src.dims(), &order, &blocks)?;
    Ok(Case::reorder(src, dst)?)
}

fn transposed<T: Clone>(dims: Vec<T>, step: &Step) -> Result<Vec<T>> {
    if step.opcode != "transpose" {
        return Ok(dims);
    }
    let order = step.permutation;
    let is_permutation = order.len() == dims.len() && (0..dims.len()).all(|d| order.contains(&d));
    ensure!(
        is_permutation,
        "its `dimensions` are not a permutation of its operand's"
    );
    Ok(order.iter().map(|&dim| dims[dim].clone()).collect())
}

/// A part of a source dim: `extent` indices that lie `stride` apart in the source's logical order.
#[derive(Clone, Copy, PartialEq)]
struct Factor {
    stride: usize,
    extent: usize,
}

/// Dims are split and merged on the way, so the case is stated in the factors that stay whole.
fn regrouped(chain: &[Step]) -> Result<Case> {
    let src = chain[0].result.descriptor()?;
    ensure!(!src.is_empty(), "an empty array");
    for step in chain {
        let layout = step.result.descriptor()?;
        ensure!(
            layout.blocks().is_empty(),
            "a tiled array is reshaped on the way"
        );
        let size = |d: &Descriptor| (d.element_count(), d.dtype().size());
        ensure!(size(&layout) == size(&src), MISMATCH);
    }
    let logical = src.row_major();
    let whole = |(&stride, &extent)| vec![Factor { stride, extent }];
    let mut dims: Vec<_> = logical
        .strides()
        .iter()
        .zip(src.dims())
        .map(whole)
        .collect();
    for (operand, step) in chain.iter().zip(&chain[1..]) {
        dims = match step.opcode {
            "reshape" => regroup(dims.concat(), step.result, 0..step.result.dims().len())?,
            "bitcast" => regroup(
                in_memory(&dims, operand.result),
                step.result,
                major_first(step.result),
            )?,
            _ => transposed(dims, step)?,
        };
        let extents = dims
            .iter()
            .map(|dim| dim.iter().map(|f| f.extent).product::<usize>());
        ensure!(extents.eq(step.result.dims().iter().copied()), MISMATCH);
    }

    let in_result = in_memory(&dims, chain[chain.len() - 1].result);
    ensure!(
        !in_result.is_empty(),
        "a single element, which has no layout"
    );
    let mut factors = in_result.clone();
    factors.sort_by_key(|factor| std::cmp::Reverse(factor.stride));
    let extents: Vec<_> = factors.iter().map(|factor| factor.extent).collect();
    let src_stride = |factor: &Factor| {
        logical
            .index_at(factor.stride)
            .map(|index| src.offset(&index))
    };
    let src_strides: Option<Vec<_>> = factors.iter().map(src_stride).collect();
    let position = |factor| factors.iter().position(|other| other == factor);
    let order: Vec<_> = in_result.iter().filter_map(position).collect();
    Ok(Case::reorder(
        Descriptor::strided(src.dtype(), &extents, &src_strides.context(MISMATCH)?)?,
        Descriptor::from_parts(src.dtype(), &extents, &order, &[])?,
    )?)
}

fn major_first(shape: &ArrayShape) -> impl Iterator<Item = usize> + '_ {
    shape.minor_to_major().iter().rev().copied()
}

fn in_memory(dims: &[Vec<Factor>], shape: &ArrayShape) -> Vec<Factor> {
    let factors = major_first(shape).flat_map(|dim| dims[dim].iter().copied());
    factors.filter(|factor| factor.extent > 1).collect()
}

/// Deals `factors`, outermost first, to the dims of `shape` taken in `order`.
fn regroup(
    mut factors: Vec<Factor>,
    shape: &ArrayShape,
    order: impl Iterator<Item = usize>,
) -> Result<Vec<Vec<Factor>>> {
    factors.retain(|factor| factor.extent > 1);
    factors.reverse();
    let mut dims = vec![Vec::new(); shape.dims().len()];
    for dim in order {
        let mut wanted = shape.dims()[dim];
        while wanted > 1 {
            let mut factor = factors.pop().context(MISMATCH)?;
            if !wanted.is_multiple_of(factor.extent) {
                ensure!(
                    factor.extent.is_multiple_of(wanted),
                    "it reshapes across its transposed dims, which no single reorder does"
                );
                let extent = factor.extent / wanted;
                factors.push(Factor { extent, ..factor });
                factor = Factor {
                    stride: factor.stride * extent,
                    extent: wanted,
                };
            }
            wanted /= factor.extent;
            dims[dim].push(factor);
        }
    }
    Ok(dims)
}
