//! PyTorch's operators that only move data, as cases.
//!
//! Most of them, such as `contiguous`, `to`, `reshape`, `pad`, `roll` and `stack`, call `copy_` or
//! `cat`, which the trace shows within them. The ones here have a loop of their own.

use anyhow::{Context, Result, anyhow, bail, ensure};
use layoutbench_layouts::{Conversion, DType, Flips, MAX_RANK};
use serde::Deserialize;
use serde_json::Value;

use super::events::Args;
use super::tensor::{self, INDICES, MISMATCH, Tensor};
use crate::input::attributes;
use crate::input::tally::Move;

pub(in crate::input) const HOW_TO_RECORD: &str =
    "  with torch.profiler.profile(record_shapes=True, with_stack=True) as prof: model(x)
  prof.export_chrome_trace(\"trace.json\")";

type Reader = fn(Inputs) -> Result<Move>;

pub(super) fn moves_data(name: &str) -> bool {
    joins(name) || reader(name).is_some()
}

/// `None` if the operator `name` does more than move data.
pub(super) fn read(name: &str, inputs: Inputs) -> Option<Result<Vec<Move>>> {
    match joins(name) {
        true => Some(join(inputs, name == "_stack")),
        false => Some(reader(name)?(inputs).map(|found| vec![found])),
    }
}

/// Whether the operator moves each of a list of tensors, whose type the trace leaves out.
pub(super) fn joins(name: &str) -> bool {
    matches!(name, "cat" | "_cat" | "_stack")
}

/// How to read an operator that makes a single move.
fn reader(name: &str) -> Option<Reader> {
    Some(match name {
        "copy_" => |inputs| {
            let dst = inputs.tensor(0)?;
            tensor::copy(&inputs.tensor(1)?.broadcast(&dst.dims)?, &dst)
        },
        "flip" => flip,
        "narrow_copy" => |inputs| {
            let mut src = inputs.tensor(0)?;
            let dim = inputs.dim(1, src.rank())?;
            src.dims[dim] = inputs.size(3)?;
            tensor::copy(&src, &src.contiguous())
        },
        "reflection_pad1d" | "reflection_pad2d" | "reflection_pad3d" | "replication_pad1d"
        | "replication_pad2d" | "replication_pad3d" => pad,
        "index_select" => |inputs| {
            let table = inputs.tensor(0)?;
            let dim = inputs.dim(1, table.rank())?;
            tensor::gather(&table, dim..dim + 1, &inputs.tensor(2)?.dims)
        },
        "take" => |inputs| {
            let table = inputs.tensor(0)?;
            tensor::gather(&table, 0..table.rank(), &inputs.tensor(1)?.dims)
        },
        "gather" => |inputs| {
            let src = inputs.tensor(0)?.part(&inputs.tensor(2)?.dims)?;
            by_index(&src, &src.contiguous())
        },
        "scatter_" => |inputs| {
            let dims = inputs.tensor(2)?.dims;
            by_index(
                &inputs.tensor(3)?.part(&dims)?,
                &inputs.tensor(0)?.part(&dims)?,
            )
        },
        "index_copy_" => |inputs| put(inputs, 3),
        "_index_put_impl_" => |inputs| put(inputs, 2),
        "pixel_shuffle" => |it| tensor::shuffle_pixels(&it.tensor(0)?, it.size(1)?, true),
        "pixel_unshuffle" => |it| tensor::shuffle_pixels(&it.tensor(0)?, it.size(1)?, false),
        "channel_shuffle" | "native_channel_shuffle" => shuffle_channels,
        "upsample_nearest1d" | "upsample_nearest2d" | "upsample_nearest3d" => upsample,
        "quantize_per_tensor" => |inputs| {
            let dtype = match inputs.size(3)? {
                12 => DType::S8,
                13 => DType::U8,
                14 => DType::S32,
                _ => bail!("its type is not supported"),
            };
            tensor::quantize(&inputs.tensor(0)?, dtype, None)
        },
        "dequantize" => |inputs| {
            let found = tensor::quantize(&inputs.tensor(0)?, DType::F32, None)?;
            Ok(found.assuming("one scale for the tensor"))
        },
        // The operators within `index` may show what it does not: see `index`.
        "index" | "_unsafe_index" | "masked_select" | "masked_scatter_" | "put_" | "scatter"
        | "index_copy" => |_| bail!("the trace does not say which elements it moves"),
        "im2col" | "quantize_per_channel" | "_chunk_cat" | "quantized::cat" => {
            |_| bail!("no case expresses it")
        }
        _ if is_onednn_reorder(name) => |_| bail!("the trace hides oneDNN's layout"),
        _ => return None,
    })
}

/// Whether oneDNN does the operator's work, and so logs it.
pub(super) fn is_onednn_reorder(name: &str) -> bool {
    matches!(name, "to_mkldnn" | "_to_dense") || name.starts_with("mkldnn_reorder_")
}

fn by_index(src: &Tensor, dst: &Tensor) -> Result<Move> {
    Ok(tensor::copy(src, dst)?.assuming(INDICES))
}

/// A move for each input. The trace gives no type for a list of tensors, so they are bytes here.
fn join(inputs: Inputs, adds_dim: bool) -> Result<Vec<Move>> {
    let mut parts = inputs.list(0)?;
    ensure!(
        !parts.is_empty(),
        "the trace leaves out the shapes of so many inputs"
    );
    parts.retain(|part| !part.dims.contains(&0));
    let rank = parts.first().context("the tensor is empty")?.rank();
    ensure!(parts.iter().all(|part| part.rank() == rank), MISMATCH);
    // Before PyTorch 2.1 a trace has no numbers, but the inputs differ only along the dim.
    let differs = |&dim: &usize| {
        parts
            .iter()
            .any(|part| part.dims[dim] != parts[0].dims[dim])
    };
    let known =
        (inputs.dim(1, rank + usize::from(adds_dim)).ok()).or_else(|| (0..rank).find(differs));
    let dim = known.unwrap_or(0);
    for part in parts.iter_mut().filter(|_| adds_dim) {
        part.dims.insert(dim, 1);
        part.strides.insert(dim, 1);
    }
    let mut dims = parts[0].dims.clone();
    *dims.get_mut(dim).context(MISMATCH)? =
        (parts.iter()).fold(0, |sum, part| part.dims[dim].saturating_add(sum));
    let whole = match parts.iter().all(Tensor::is_channels_last) {
        true => parts[0].like(dims),
        false => Tensor::row_major(DType::U8, dims),
    };
    let place = |part: &Tensor| {
        let found = tensor::copy(part, &whole.part(&part.dims)?)?;
        Ok(found.assuming_if(known.is_none(), "the dim"))
    };
    parts.iter().map(place).collect()
}

/// Whether a `cat` adds a little to the end of a large tensor, as each step does to a cache.
pub(super) fn is_append(inputs: Inputs) -> bool {
    let count = |tensor: &Tensor| tensor.dims.iter().copied().fold(1, usize::saturating_mul);
    matches!(inputs.list(0).as_deref(), Ok([old, new]) if old.is_row_major() && count(old) / 8 >= count(new))
}

fn flip(inputs: Inputs) -> Result<Move> {
    let src = inputs.tensor(0)?;
    ensure!((1..=MAX_RANK).contains(&src.rank()), MISMATCH);
    let listed = inputs.integers(1);
    let dims = listed.clone().unwrap_or_else(|| vec![-1]).into_iter();
    let bits = dims.fold(0, |bits, dim| bits | 1 << dim.rem_euclid(src.rank() as i64));
    // The result keeps the order of its source's strides.
    let mut innermost_first = Vec::from_iter((0..src.rank()).rev());
    innermost_first.sort_by_key(|&dim| src.strides[dim]);
    let dst = src.in_order(innermost_first.into_iter());
    let flips = Conversion::default().with_flips(Flips::from_bits(bits));
    Ok(tensor::convert(&src, &dst, flips)?.assuming_if(listed.is_none(), "the dim"))
}

fn pad(inputs: Inputs) -> Result<Move> {
    let src = inputs.tensor(0)?;
    let (mut dims, widths) = (src.dims.clone(), inputs.integers(1).context(MISMATCH)?);
    for (extent, sides) in dims.iter_mut().rev().zip(widths.chunks(2)) {
        *extent = (sides.iter()).fold(*extent, |extent, &side| {
            extent.saturating_add_signed(side as isize)
        });
    }
    tensor::pad(&src, &src.like(dims))
}

/// The tensor at `position` goes to some places of the first.
fn put(inputs: Inputs, position: usize) -> Result<Move> {
    let (dst, src) = (inputs.tensor(0)?, inputs.tensor(position)?);
    let fits = src.rank() == dst.rank() && src.dims.iter().zip(&dst.dims).all(|(a, b)| a <= b);
    ensure!(fits, "the trace does not say which elements it moves");
    by_index(&src, &dst.part(&src.dims)?)
}

fn shuffle_channels(inputs: Inputs) -> Result<Move> {
    let (src, groups) = (inputs.tensor(0)?, inputs.size(1)?);
    let each = src
        .dims
        .get(1)
        .and_then(|channels| channels.checked_div(groups));
    let each = each.context(MISMATCH)?;
    let factors = [(groups, [(1, each), (1, 1)]), (each, [(1, 1), (1, groups)])];
    tensor::regroup(&src, &src.like(src.dims.clone()), &factors)
}

fn upsample(inputs: Inputs) -> Result<Move> {
    let (src, sizes) = (inputs.tensor(0)?, inputs.integers(1).context(MISMATCH)?);
    ensure!(sizes.len() + 2 == src.rank(), MISMATCH);
    let (mut dims, mut factors) = (src.dims.clone(), Vec::new());
    for (dim, size) in (2..).zip(sizes) {
        let (old, new) = (src.dims[dim], usize::try_from(size)?);
        ensure!(
            old > 0 && new.is_multiple_of(old),
            "it repeats some elements more often than others"
        );
        factors.extend([
            (old, [(dim, 1), (dim, new / old)]),
            (new / old, [(dim, 0), (dim, 1)]),
        ]);
        dims[dim] = new;
    }
    tensor::regroup(&src, &src.like(dims), &factors)
}

/// `index` does not record its indices, but reshapes each to the rank of its result. These are
/// the dims of one before and after that.
pub(super) type IndexShape = [Vec<usize>; 2];

pub(super) fn index_shape(inputs: Inputs) -> Option<IndexShape> {
    let after = inputs.integers(1)?.into_iter().map(|n| n.try_into().ok());
    Some([inputs.tensor(0).ok()?.dims, after.collect::<Option<_>>()?])
}

/// What `index` moves, given the shape of its `count` indices.
pub(super) fn index(table: &Tensor, [own, placed]: &IndexShape, count: usize) -> Result<Move> {
    let first = (0..placed.len()).find(|&dim| placed[dim..].starts_with(own));
    let first = first.context(MISMATCH)?;
    tensor::gather(table, first..first + count, own)
}

/// An operator's arguments, by position.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a>(pub(super) &'a Args);

impl Inputs<'_> {
    /// Whether the operator does what its name says, and does it itself. Some also add, fill with
    /// one number, or only pass their work on.
    pub(super) fn is_plain(self, name: &str) -> bool {
        match name {
            "scatter" | "scatter_" => self.0.types.len() == 4 && self.0.types[3] != "Scalar",
            "_index_put_impl_" => self.0.values.get(3).is_none_or(|adds| adds != "True"),
            _ => !name.starts_with("upsample") || self.integers(1).is_some(),
        }
    }

    pub(super) fn dtype(self, position: usize) -> Result<DType> {
        let name = self.0.types.get(position).context(MISMATCH)?;
        // These are a C++ compiler's names.
        let has = |word| name.split(' ').any(|own| own == word);
        let sign = if has("unsigned") { 'u' } else { 's' };
        let widths = [
            ("char", 8),
            ("short", 16),
            ("long", 64),
            ("__int64", 64),
            ("int", 32),
        ];
        match (
            name.trim_start_matches("struct ")
                .trim_start_matches("c10::"),
            widths.iter().find(|(word, _)| has(word)),
        ) {
            (_, Some((_, bits))) => attributes::dtype(&format!("{sign}{bits}")),
            ("complex<float>", _) => Ok(DType::C64),
            ("complex<double>", _) => Ok(DType::C128),
            // Failing to read a type is slow, as it looks for the nearest name.
            ("" | "Scalar" | "ScalarList" | "TensorList" | "GenericList", _) => {
                Err(anyhow!(MISMATCH))
            }
            (name, _) => attributes::dtype(name),
        }
    }

    pub(super) fn tensor(self, position: usize) -> Result<Tensor> {
        tensor(
            self.dtype(position)?,
            &self.0.dims[position],
            &self.0.strides[position],
        )
    }

    fn list(self, position: usize) -> Result<Vec<Tensor>> {
        let all = self.0.dims[position]
            .as_array()
            .context(MISMATCH)?
            .iter()
            .enumerate();
        all.map(|(at, dims)| tensor(DType::U8, dims, &self.0.strides[position][at]))
            .collect()
    }

    /// A number, or a list of them.
    fn integers(self, position: usize) -> Option<Vec<i64>> {
        let items = self
            .0
            .values
            .get(position)?
            .trim_matches(['[', ']'])
            .split(',');
        items.map(|item| item.trim().parse().ok()).collect()
    }

    fn size(self, position: usize) -> Result<usize> {
        let value = self
            .0
            .values
            .get(position)
            .and_then(|value| value.parse().ok());
        value.context(MISMATCH)
    }

    fn dim(self, position: usize, rank: usize) -> Result<usize> {
        let dim =
            (self.integers(position)).and_then(|dims| dims[0].checked_rem_euclid(rank as i64));
        Ok(dim.context(MISMATCH)? as usize)
    }
}

/// Row-major if the trace has no strides, as before PyTorch 2.4.
fn tensor(dtype: DType, dims: &Value, strides: &Value) -> Result<Tensor> {
    let mut tensor = Tensor::row_major(dtype, Vec::deserialize(dims).context(MISMATCH)?);
    if !strides.is_null() {
        tensor.strides = Vec::deserialize(strides).context(MISMATCH)?;
    }
    ensure!(tensor.strides.len() == tensor.rank(), MISMATCH);
    Ok(tensor)
}
