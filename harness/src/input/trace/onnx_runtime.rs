//! ONNX Runtime's nodes that only move data, as cases.
//!
//! Its profile has the types and dims of a node's inputs and outputs, which are all row-major. It
//! has no attributes and no values, so a `perm`, an axis or a step is inferred from the dims.

use anyhow::{Context, Result, bail, ensure};
use layoutbench_layouts::{Block, Descriptor};
use serde::Deserialize;
use serde_json::Value;

use super::events::Args;
use super::tensor::{self, INDICES, MISMATCH, Tensor};
use crate::cases::Case;
use crate::input::attributes;
use crate::input::tally::Move;

pub(in crate::input) const HOW_TO_RECORD: &str = "  options = onnxruntime.SessionOptions()
  options.enable_profiling = True
  session = onnxruntime.InferenceSession(\"model.onnx\", options)
  for _ in range(10): session.run(None, inputs)
  print(session.end_profiling())";

/// Execution providers whose memory is not the CPU's.
const DEVICES: [&str; 8] = [
    "cuda", "tensorrt", "rocm", "migraphx", "dml", "webgpu", "js", "cann",
];

/// It is given the first input, the first output, and any second input.
type Reader = fn(&Tensor, &Tensor, Option<&Tensor>) -> Result<Move>;

/// Whether the node shares its input's memory where it can, and copies it otherwise.
pub(super) fn may_be_view(name: &str) -> bool {
    matches!(
        name,
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity"
    )
}

pub(super) fn moves_data(name: &str) -> bool {
    matches!(name, "Concat" | "Split") || reader(name).is_some()
}

/// `None` if the node does more than move data.
pub(super) fn read(args: &Args) -> Option<Result<Vec<Move>>> {
    let read = || {
        let provider = args.provider.to_lowercase();
        let is_on_device = DEVICES.iter().any(|device| provider.contains(device));
        ensure!(
            !is_on_device && !args.op_name.starts_with("Memcpy"),
            super::ON_GPU
        );
        let (inputs, outputs) = (
            tensors(&args.input_type_shape)?,
            tensors(&args.output_type_shape)?,
        );
        let (src, dst) = inputs.first().zip(outputs.first()).context(MISMATCH)?;
        match reader(&args.op_name) {
            Some(read) => Ok(vec![read(src, dst, inputs.get(1))?]),
            None if args.op_name == "Split" => parts(&outputs, |part| crop(src, part)),
            None => parts(&inputs, |part| tensor::copy(part, &dst.part(&part.dims)?)),
        }
    };
    moves_data(&args.op_name).then(read)
}

/// How to read a node that makes a single move.
fn reader(name: &str) -> Option<Reader> {
    Some(match name {
        "Transpose" => |src, dst, _| transpose(src, dst),
        "Cast" => |src, dst, _| tensor::copy(src, dst),
        "Slice" => |src, dst, _| Ok(crop(src, dst)?.assuming("steps of 1")),
        "Pad" => |src, dst, _| tensor::pad(src, dst),
        "Expand" => |src, dst, _| tensor::copy(&src.broadcast(&dst.dims)?, dst),
        "Tile" => |src, dst, _| tile(src, dst),
        "Gather" => |src, dst, indices| gather(src, indices.context(MISMATCH)?, dst),
        "GatherElements" => |src, dst, _| Ok(crop(src, dst)?.assuming(INDICES)),
        "GatherND" => |_, dst, _| Ok(tensor::copy(dst, dst)?.assuming(INDICES)),
        "ScatterND" | "ScatterElements" => |src, dst, _| {
            Ok(Move {
                left_out: Some("writing the updates"),
                ..tensor::copy(src, dst)?
            })
        },
        "DepthToSpace" | "SpaceToDepth" => |src, dst, _| {
            let (&from, &to) = src.dims.last().zip(dst.dims.last()).context(MISMATCH)?;
            let size = from.max(to).checked_div(from.min(to)).context(MISMATCH)?;
            let found = tensor::shuffle_pixels(src, size, to > from)?;
            Ok(found.assuming("PyTorch's order of channels"))
        },
        "QuantizeLinear" | "DequantizeLinear" => |src, dst, scales| {
            let scales = scales.and_then(|scales| scales.dims.first());
            let dim = src.dims.iter().position(|extent| Some(extent) == scales);
            Ok(tensor::quantize(src, dst.dtype, dim)?.assuming_if(scales.is_some(), "the axis"))
        },
        "ReorderInput" => |src, dst, _| reorder(src, dst, true),
        "ReorderOutput" => |src, dst, _| reorder(dst, src, false),
        "MemcpyFromHost" | "MemcpyToHost" | "Compress" | "ReverseSequence" | "TensorScatter"
        | "ConcatFromSequence" | "SplitToSequence" | "SequenceAt" | "SequenceInsert"
        | "SequenceConstruct" => |_, _, _| bail!("no case expresses it"),
        _ if may_be_view(name) => {
            |_, dst, _| Ok(tensor::copy(dst, dst)?.assuming("a copy, from its time"))
        }
        _ => return None,
    })
}

/// From `[{"float": [1, 3]}, ...]`.
fn tensors(list: &Value) -> Result<Vec<Tensor>> {
    let tensor = |item: &Value| {
        let (dtype, dims) = item
            .as_object()
            .and_then(|item| item.iter().next())
            .context(MISMATCH)?;
        let dtype = attributes::dtype(dtype.trim_start_matches("ML"))?;
        Ok(Tensor::row_major(
            dtype,
            Vec::deserialize(dims).context(MISMATCH)?,
        ))
    };
    list.as_array()
        .context(MISMATCH)?
        .iter()
        .map(tensor)
        .collect()
}

/// The start of `src` into all of `dst`.
fn crop(src: &Tensor, dst: &Tensor) -> Result<Move> {
    tensor::copy(&src.part(&dst.dims)?, dst)
}

fn parts(all: &[Tensor], each: impl Fn(&Tensor) -> Result<Move>) -> Result<Vec<Move>> {
    let parts = all.iter().filter(|part| !part.dims.contains(&0));
    let moves: Vec<_> = parts.map(each).collect::<Result<_>>()?;
    ensure!(!moves.is_empty(), "the tensor is empty");
    Ok(moves)
}

/// Dims of one extent are taken to keep their order, unless then nothing would move.
fn transpose(src: &Tensor, dst: &Tensor) -> Result<Move> {
    let mut unused = Vec::from_iter(0..src.rank());
    let mut take = |&extent: &usize| {
        let at = unused.iter().position(|&dim| src.dims[dim] == extent)?;
        Some(unused.remove(at))
    };
    let mut order: Vec<_> =
        (dst.dims.iter().map(&mut take).collect::<Option<_>>()).context(MISMATCH)?;
    ensure!(order.len() == src.rank(), MISMATCH);
    let twins = (0..dst.rank()).rev().find_map(|later| {
        let extent = Some(dst.dims[later]).filter(|&extent| extent > 1)?;
        Some((
            dst.dims[..later]
                .iter()
                .rposition(|&other| other == extent)?,
            later,
        ))
    });
    if let Some((earlier, later)) = twins.filter(|_| order.is_sorted()) {
        order.swap(earlier, later);
    }
    let found = tensor::copy(src, &src.in_order(order.into_iter().rev()))?;
    Ok(found.assuming_if(twins.is_some(), "the `perm`, as the shapes allow several"))
}

fn tile(src: &Tensor, dst: &Tensor) -> Result<Move> {
    let mut factors = Vec::new();
    for (dim, (&old, &new)) in src.dims.iter().zip(&dst.dims).enumerate() {
        if let Some(repeats @ 2..) = new.checked_div(old) {
            factors.extend([(repeats, [(dim, 0), (dim, old)]), (old, [(dim, 1); 2])]);
        }
    }
    tensor::regroup(src, dst, &factors)
}

fn gather(table: &Tensor, indices: &Tensor, dst: &Tensor) -> Result<Move> {
    let gives_dst = |&axis: &usize| {
        dst.dims
            == [
                &table.dims[..axis],
                &indices.dims[..],
                &table.dims[axis + 1..],
            ]
            .concat()
    };
    let axis = (0..table.rank()).find(gives_dst).context(MISMATCH)?;
    tensor::gather(table, axis..axis + 1, &indices.dims)
}

/// To or from blocks of channels. The blocked side's dims are N, C, H, W, with C padded; the
/// plain side may have its channels last.
fn reorder(plain: &Tensor, blocked: &Tensor, is_to_blocks: bool) -> Result<Move> {
    let rank = plain.rank();
    ensure!(rank >= 3 && rank == blocked.rank(), MISMATCH);
    let (mut dims, mut order) = (plain.dims.clone(), Vec::from_iter(0..rank));
    let row_major = order.clone();
    if dims[2..] != blocked.dims[2..] {
        dims[1..].rotate_right(1);
        order[1..].rotate_left(1);
    }
    // A block is one vector of the CPU that ran it.
    let fits = |&size: &usize| dims[1].checked_next_multiple_of(size) == Some(blocked.dims[1]);
    let sizes = Vec::from_iter([16, 8].into_iter().filter(fits));
    let size = *sizes.first().context(MISMATCH)?;
    let mut sides = [
        Descriptor::from_parts(plain.dtype, &dims, &order, &[])?,
        Descriptor::from_parts(plain.dtype, &dims, &row_major, &[Block { dim: 1, size }])?,
    ];
    if !is_to_blocks {
        sides.reverse();
    }
    let [src, dst] = sides;
    let found = Move::from(Case::reorder(src, dst)?);
    Ok(found.assuming_if(sizes.len() > 1, "blocks of 16, as with AVX-512"))
}
