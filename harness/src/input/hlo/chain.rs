//! Folds a chain of instructions that only move data into one case, in the dims of its source.

use anyhow::{Result, ensure};
use layoutbench_layouts::logical::ArrayShape;
use layoutbench_layouts::{Block, Conversion, DType, Descriptor, Flips, MAX_RANK};

use super::indices::{Factor, Indices, MISMATCH};
use crate::cases::{Axis, Case, dense_strides, descriptors, merge_axes};
use crate::input::attributes;
use crate::input::tally::Move;

/// One instruction of a chain. Of the first, only the result counts.
pub(super) struct Step<'a> {
    pub(super) opcode: &'a str,
    pub(super) dimensions: &'a [usize],
    /// The `slice` or `padding` attribute.
    pub(super) bounds: &'a str,
    pub(super) result: &'a ArrayShape,
}

/// The chain without the steps at either end that leave every byte where it is.
pub(super) fn trimmed<'a>(mut chain: &'a [Step<'a>]) -> &'a [Step<'a>] {
    let is_row_major = |shape: &ArrayShape| {
        let order = shape.minor_to_major().iter().rev();
        order.filter(|&&dim| shape.dims()[dim] > 1).is_sorted() && !is_tiled(shape)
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

pub(super) fn fold(chain: &[Step]) -> Result<Move> {
    let (first, last) = (chain[0].result, chain[chain.len() - 1].result);
    let types = types(chain)?;
    let mut indices = Indices::of(first.dims());
    let mut is_regrouped = false;
    for (operand, step) in chain.iter().zip(&chain[1..]) {
        if matches!(step.opcode, "reshape" | "bitcast") {
            is_regrouped = true;
            // A reshape in the middle of a fusion is never stored, but a bitcast reads its layout.
            let is_stored = step.opcode == "bitcast";
            let is_tiled = is_tiled(first)
                || is_tiled(last)
                || (is_stored && (is_tiled(operand.result) || is_tiled(step.result)));
            ensure!(
                !is_tiled,
                "a tiled array is reshaped, which no single reorder does"
            );
        }
        indices.apply(operand.result, step)?;
    }
    let (src, dst, conversion) = match is_regrouped || first.dims().len() > MAX_RANK {
        true => in_factors(&indices, types, first, last)?,
        false => in_source_dims(&indices, first, last)?,
    };
    let is_padded = chain[1..].iter().any(|step| step.opcode == "pad") && indices.is_view;
    Ok(Move {
        left_out: is_padded.then_some("filling the padding"),
        ..Case::convert(src, dst, conversion)?.into()
    })
}

/// The types before and after the chain's one conversion. A bitcast changes no bits.
fn types(chain: &[Step]) -> Result<[DType; 2]> {
    let mut converted = None;
    let dtype = |step: &Step| {
        let by_name = |_| attributes::dtype(step.result.element_type());
        step.result.dtype().or_else(by_name)
    };
    for (operand, step) in chain.iter().zip(&chain[1..]) {
        let (from, to) = (dtype(operand)?, dtype(step)?);
        match step.opcode {
            _ if from == to => {}
            // On a TPU a copy may convert.
            "convert" | "copy" | "copy-start" => ensure!(
                converted.replace([from, to]).is_none(),
                "it converts more than once, and rounds each time"
            ),
            opcode => ensure!(opcode == "bitcast" && from.bits() == to.bits(), MISMATCH),
        }
    }
    Ok(converted.unwrap_or([dtype(&chain[0])?; 2]))
}

/// Dims have kept their identity, so tiles carry over.
fn in_source_dims(
    indices: &Indices,
    first: &ArrayShape,
    last: &ArrayShape,
) -> Result<(Descriptor, Descriptor, Conversion)> {
    let (mut src, result) = (first.descriptor()?, last.descriptor()?);
    let origin: Vec<_> = indices.dims.iter().map(|dim| dim.factors[0].dim).collect();
    let is_view = indices.is_view;
    let placed = indices.placed(&dense(last));
    let extents: Vec<_> = placed.iter().map(|(factor, _)| factor.extent).collect();
    ensure!(
        !((is_tiled(first) && extents != src.dims()) || (is_tiled(last) && is_view)),
        "a part of a tiled array, which no case expresses"
    );
    if extents != src.dims() {
        let stride =
            |(factor, _): &(Factor, _)| src.strides()[factor.dim].saturating_mul(factor.step);
        src = Descriptor::strided(
            src.dtype(),
            &extents,
            &Vec::from_iter(placed.iter().map(stride)),
        )?;
    }
    let dst = if is_view {
        let strides: Vec<_> = placed.iter().map(|&(_, stride)| stride).collect();
        Descriptor::strided(result.dtype(), &extents, &strides)?
    } else {
        let order: Vec<_> = result.order().iter().map(|&dim| origin[dim]).collect();
        let renamed = |&Block { dim, size }| Block {
            dim: origin[dim],
            size,
        };
        let blocks: Vec<_> = result.blocks().iter().map(renamed).collect();
        let padded = Vec::from_iter(placed.iter().map(|(factor, _)| factor.padded()));
        Descriptor::from_parts(result.dtype(), &padded, &order, &blocks)?
    };
    Ok((src, dst, conversion(indices, &placed)))
}

/// Dims were split and merged on the way, so the case is stated in the factors that stay whole.
fn in_factors(
    indices: &Indices,
    types: [DType; 2],
    first: &ArrayShape,
    last: &ArrayShape,
) -> Result<(Descriptor, Descriptor, Conversion)> {
    for shape in [first, last] {
        if shape.dims().len() <= MAX_RANK {
            shape.descriptor()?;
        } else {
            let is_plain =
                !shape.to_string().contains([':', '?', '<']) && types.iter().all(|t| t.bits() >= 8);
            ensure!(
                is_plain,
                "above rank {MAX_RANK}, only static arrays of whole bytes without tiles are read"
            );
        }
    }
    let mut placed = indices.placed(&dense(last));
    placed.retain(|(factor, _)| factor.padded() != 1);
    ensure!(!placed.is_empty(), "a single element, which has no layout");
    let src_strides = dense(first);
    let axis = |&(factor, dst): &(Factor, usize)| Axis {
        extent: factor.extent,
        src: src_strides[factor.dim].saturating_mul(factor.step),
        dst,
    };
    let mut axes: Vec<_> = placed.iter().map(axis).collect();
    if axes.len() > MAX_RANK || first.dims().len() > MAX_RANK {
        let is_flipped = placed.iter().any(|(factor, _)| factor.is_flipped);
        ensure!(
            !is_flipped,
            "it reverses an array of more than {MAX_RANK} dims"
        );
        ensure!(
            indices.is_view || placed.iter().all(|(it, _)| it.border == [0; 2]),
            "it pads an array of more than {MAX_RANK} dims"
        );
        axes = merge_axes(axes)?;
    }
    let [src, mut dst] = descriptors(types, &axes)?;
    let conversion = conversion(indices, &placed);
    if conversion.pad().is_some() {
        let strides = Vec::from_iter(axes.iter().map(|axis| axis.dst));
        dst = Descriptor::strided(types[1], &conversion.destination_dims(src.dims()), &strides)?;
    }
    Ok((src, dst, conversion))
}

/// The flips of the factors, and their borders unless the destination is a view.
fn conversion(indices: &Indices, placed: &[(Factor, usize)]) -> Conversion {
    let flipped = placed
        .iter()
        .enumerate()
        .filter(|(_, (factor, _))| factor.is_flipped && factor.extent > 1);
    let flips = Flips::from_bits(flipped.fold(0, |bits, (dim, _)| bits | 1 << dim));
    let bordered = placed.iter().filter(|_| !indices.is_view);
    let (before, after): (Vec<_>, Vec<_>) =
        bordered.map(|(it, _)| (it.border[0], it.border[1])).unzip();
    (Conversion::default().with_flips(flips)).with_pad(&before, &after)
}

/// The strides of an array, were it not tiled.
fn dense(shape: &ArrayShape) -> Vec<usize> {
    dense_strides(shape.dims(), shape.minor_to_major().iter().copied())
}

fn is_tiled(shape: &ArrayShape) -> bool {
    shape.to_string().contains("T(")
}
