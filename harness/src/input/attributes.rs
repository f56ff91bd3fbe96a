//! oneDNN's attributes, as its logs and benchdnn spell them, and the conversion they stand for.
//!
//! ```text
//! attr-scales:src0:3:f16:32x1+dst:0:f32    --attr-scales=src:per_dim_1+dst:common:2
//! attr-oscale:2    oscale:0:0.5;zero_points:'src:0:1';post_ops:'sum;';
//! ```

use anyhow::{Context, Result, bail, ensure};
use layoutbench_layouts::{Conversion, DType, Descriptor, format_dims, parse_dims};

use super::tally::Move;
use crate::cases::Case;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Attributes {
    scales: Vec<Values>,
    zero_points: Vec<Values>,
    /// Work that no case expresses, and that only adds time.
    left_out: Option<&'static str>,
}

/// Which elements share a scale or a zero point.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Values {
    /// With bit `d` set, they vary along dim `d`.
    mask: u32,
    /// How many neighbours share one, along the last dims.
    groups: Vec<usize>,
}

/// Whether an attribute leaves the moved bits alone.
pub(super) fn is_harmless(name: &str) -> bool {
    let names = "scratchpad scratchpad_mode fpmath acc-mode deterministic runtime-dim-mask";
    (names.split(' ')).any(|known| known == name.trim_start_matches("attr-"))
}

pub(super) fn on_gpu(engine: &str) -> anyhow::Error {
    anyhow::anyhow!("it involves a GPU ({engine})")
}

/// A type by the name that a file gives it.
pub(super) fn dtype(name: &str) -> Result<DType> {
    let known = name.parse().ok();
    known.with_context(|| format!("the type `{name:.40}` is not supported"))
}

/// A layout by its tag, or by its strides unless they are empty.
pub(super) fn layout(dtype: DType, dims: &[usize], tag: &str, strides: &str) -> Result<Descriptor> {
    Ok(match (tag, strides) {
        ("any" | "undef", _) => bail!("a hidden layout: `{tag}` leaves it to the library"),
        (_, "") => Descriptor::new(dtype, dims, tag)?,
        _ => Descriptor::new(dtype, dims, &format!("strides:{strides}"))?,
    })
}

impl Attributes {
    /// Takes several, such as a log's field.
    pub(super) fn add_list(&mut self, list: &str) -> Result<()> {
        // Only values, which do not matter here, can have a decimal comma.
        let list = list.replace(',', ".").replace(['\'', '"'], "");
        let items = list.split([' ', ';']).map(|item| item.trim_matches('.'));
        items.filter(|item| !item.is_empty()).try_for_each(|item| {
            let (name, value) = item.split_once([':', '=']).unwrap_or((item, "?"));
            self.add(name, value)
        })
    }

    pub(super) fn add(&mut self, name: &str, value: &str) -> Result<()> {
        let per_argument = || {
            let parts = value
                .split('+')
                .map(|part| part.split_once(':').unwrap_or_default().1);
            parts
                .filter_map(|part| Values::parse(part).transpose())
                .collect::<Result<Vec<_>>>()
        };
        match name.trim_start_matches("attr-") {
            _ if is_harmless(name) || matches!(value, "" | "none") => {}
            "attr" => self.add_list(value)?,
            "oscale" => self.scales.extend(Values::parse(value)?),
            "scales" => self.scales.extend(per_argument()?),
            "zero-points" => self.zero_points.extend(per_argument()?),
            // The versions that spell it so have one zero point for a whole reorder.
            "zero_points" => self.zero_points.push(Values::default()),
            "oflag" => self.add_compensation(),
            "post-ops" | "post_ops" => {
                let mut kinds = value.split('+').filter_map(|op| op.split(':').next());
                if let Some(other) = kinds.find(|&kind| kind != "sum") {
                    bail!("a post-op that no case expresses: {other:.40}");
                }
                self.left_out = Some("a sum post-op");
            }
            "rounding-mode" if !value.contains("stochastic") => {}
            _ => bail!("an attribute that no case expresses: {name:.40}"),
        }
        Ok(())
    }

    pub(super) fn add_compensation(&mut self) {
        self.left_out = Some("compensation sums");
    }

    pub(super) fn apply(&self, src: Descriptor, dst: Descriptor) -> Result<Move> {
        let dims = src.dims();
        let terms = [
            ("scale", blocks(&self.scales, dims)?),
            ("shift", blocks(&self.zero_points, dims)?),
        ];
        let all = || terms.iter().filter_map(|(_, blocks)| blocks.as_ref());
        let divides = |blocks: &Vec<usize>| dims.iter().zip(blocks).all(|(n, b)| n % b == 0);
        // A case has one group for both its scale and its shift.
        let along = |dim: usize| {
            all().fold(dims[dim].max(1), |so_far, it| {
                finer(so_far, it[dim], dims[dim])
            })
        };
        let group = (!all().all(divides)).then(|| Vec::from_iter((0..dims.len()).map(along)));
        let option = |(name, own): &(&str, Option<Vec<usize>>)| {
            let own = own.as_ref()?;
            let count = |dim: usize| match own[dim] < dims[dim] {
                true => dims[dim].div_ceil(group.as_ref().unwrap_or(own)[dim]),
                false => 1,
            };
            let shape = Vec::from_iter((0..dims.len()).map(count));
            Some(format!("{name}={}", format_dims(&shape)))
        };
        let mut options = Vec::from_iter(terms.iter().filter_map(option));
        options.extend(group.iter().map(|it| format!("group={}", format_dims(it))));
        let conversion = Conversion::parse(&options, dims)?;
        Ok(Move {
            left_out: self.left_out,
            ..Case::convert(src, dst, conversion)?.into()
        })
    }
}

impl Values {
    /// `MASK_OR_POLICY[:VALUE][:TYPE[:GROUPS]]`; `None` for the policy `none`.
    fn parse(text: &str) -> Result<Option<Self>> {
        let fields: Vec<_> = text.split(':').collect();
        ensure!(
            !fields
                .iter()
                .any(|&field| field == "mx" || field.starts_with("dynamic")),
            "its scales are computed from the data"
        );
        let bit = |digit: char| Some(1 << digit.to_digit(10)?);
        let mask = match fields[0] {
            "none" => return Ok(None),
            "common" | "host_scalar" => Some(0),
            "per_oc" => Some(2),
            "per_ocic" => Some(3),
            "per_tensor" => Some(u32::MAX),
            policy => match policy.strip_prefix("per_dim_") {
                Some(dims) => dims.chars().try_fold(0, |mask, dim| Some(mask | bit(dim)?)),
                None => policy.parse().ok(),
            },
        };
        let after_type = fields
            .windows(2)
            .skip(1)
            .find(|pair| pair[0].parse::<DType>().is_ok());
        let groups = after_type.and_then(|pair| parse_dims(pair[1]).ok());
        Ok(Some(Self {
            mask: mask.with_context(|| format!("`{text:.40}` is not a mask or a policy"))?,
            groups: groups.unwrap_or_default(),
        }))
    }
}

/// The extents of the blocks within which none of `values` changes: the source's and the
/// destination's fold into one.
fn blocks(values: &[Values], dims: &[usize]) -> Result<Option<Vec<usize>>> {
    let mut blocks = Vec::from_iter(dims.iter().map(|&extent| extent.max(1)));
    for Values { mask, groups } in values {
        let mut groups = groups.iter().rev();
        for (dim, &extent) in dims.iter().enumerate().rev() {
            let group = groups.next().copied().unwrap_or(1);
            if mask >> dim & 1 == 1 {
                ensure!(group > 0, "it has groups of 0");
                blocks[dim] = finer(blocks[dim], group, extent);
            }
        }
    }
    Ok((!values.is_empty()).then_some(blocks))
}

/// The shorter of two blocks along a dim of `extent`, or single elements if they do not nest.
fn finer(a: usize, b: usize, extent: usize) -> usize {
    let (shorter, longer) = (a.min(b), a.max(b));
    match longer >= extent || longer.is_multiple_of(shorter) {
        true => shorter,
        false => 1,
    }
}
