//! A conversion as the options of a case's line.

use std::fmt;

use super::{Conversion, Paging, shapes};
use crate::nearest::nearest;
use crate::{Error, Flips, dims, format_dims};

const NAMES: [&str; 7] = [
    "scale", "shift", "group", "flip", "gather", "scatter", "pad",
];

const FORMS: &str = "the options are `scale=SHAPE`, `shift=SHAPE`, `group=EXTENTS`, \
    `flip=LETTERS`, `gather=LETTER:ENTRIES`, `scatter=LETTER:ENTRIES` and `pad=WIDTHS`";

impl Conversion {
    /// Reads options, in any order, for a move of `dims`.
    ///
    /// | Option | Value |
    /// |---|---|
    /// | `scale`, `shift` | A shape. `channel` is one value per index of the second dim |
    /// | `group` | The extents of a block. Without a scale or a shift, it adds a scale |
    /// | `flip` | The letters of dims, such as `bd` |
    /// | `gather`, `scatter` | A dim's letter and its entries, such as `a:4096` |
    /// | `pad` | A width for each dim, such as `0x0x1x1`; or `BEFORE:AFTER` |
    pub fn parse(words: &[impl AsRef<str>], dims: &[usize]) -> Result<Self, Error> {
        let (mut conversion, mut seen) = (Self::default(), Vec::new());
        for word in words {
            let word = word.as_ref();
            let refuse = |cause: String| Error::spelling("option", word, cause, None);
            let (name, value) = word.split_once('=').ok_or_else(|| refuse(FORMS.into()))?;
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
            if seen.contains(&name) {
                return Err(refuse(format!("`{name}` is given twice; keep one")));
            }
            let shape = || shapes::parse(value, dims).map_err(refuse);
            let paging = || Paging::parse(value, dims).map_err(refuse);
            let per_dim = |text| one_per_dim(text, dims).map_err(refuse);
            conversion = match name.as_str() {
                "scale" => conversion.with_scale(&shape()?),
                "shift" => conversion.with_shift(&shape()?),
                "group" => conversion.with_group(&per_dim(value)?),
                "flip" => conversion.with_flips(Flips::parse(value, dims.len())?),
                "gather" => conversion.with_gather(paging()?),
                "scatter" => conversion.with_scatter(paging()?),
                "pad" => {
                    let (before, after) = value.split_once(':').unwrap_or((value, value));
                    conversion.with_pad(&per_dim(before)?, &per_dim(after)?)
                }
                _ => {
                    let meant = nearest(&name, NAMES);
                    let meant = meant.filter(|meant| strsim::osa_distance(meant, &name) <= 2);
                    let meant = meant.map(|name| format!("{name}={value:.80}"));
                    return Err(Error::spelling("option", word, FORMS, meant));
                }
            };
            seen.push(name);
        }
        if let Some(group) = conversion.group().filter(|_| !conversion.has_arithmetic()) {
            let shape = shapes::of_blocks(group, dims);
            conversion = conversion.with_scale(&shape);
        }
        conversion.check_options(dims)?;
        Ok(conversion.without_idle_group(dims))
    }

    /// Blocks that are all whole follow from the shapes, and equal moves should have equal names.
    fn without_idle_group(self, dims: &[usize]) -> Self {
        let without = Self {
            group: None,
            ..self.clone()
        };
        let is_same = |(_, shape)| {
            shapes::check(shape, None, dims).is_ok()
                && without.block_extents(shape, dims) == self.block_extents(shape, dims)
        };
        if self.shapes().all(is_same) {
            without
        } else {
            self
        }
    }
}

fn one_per_dim(text: &str, dims: &[usize]) -> Result<Vec<usize>, String> {
    let numbers = dims::numbers(text)?;
    (numbers.len() == dims.len())
        .then_some(numbers)
        .ok_or_else(|| {
            let (rank, dims) = (dims.len(), format_dims(dims));
            format!("it takes {rank} numbers, one for each dim of {dims}")
        })
}

/// The canonical options, such as `scale=1 flip=b`; nothing for a plain conversion.
impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pad = self.pad().map(|[before, after]| match before == after {
            true => format_dims(before),
            false => format!("{}:{}", format_dims(before), format_dims(after)),
        });
        let values = [
            self.scale().map(format_dims),
            self.shift().map(format_dims),
            self.group().map(format_dims),
            (!self.flips.is_empty()).then(|| self.flips.to_string()),
            self.gather.map(|paging| paging.to_string()),
            self.scatter.map(|paging| paging.to_string()),
            pad,
        ];
        let options = NAMES.iter().zip(values);
        let options = options.filter_map(|(name, value)| Some(format!("{name}={}", value?)));
        f.write_str(&Vec::from_iter(options).join(" "))
    }
}
