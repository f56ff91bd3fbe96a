//! What a conversion does besides changing the type and the layout.

use std::fmt;

use crate::nearest::nearest;
use crate::{DType, Descriptor, Error, Flips, dims, format_dims};

/// The options of `dst = cast(src * scale + shift)`: the shapes of the scale and the shift, and
/// the dims to read backwards. The values are given with the buffers or the plan.
///
/// A shape is `[1]` for one value, or one extent per dim. Each extent divides its dim, and
/// consecutive indices of the destination share a value.
///
/// - Values pass through `f32`, or `f64` if either type has 64 bits: multiply, round, add, round.
/// - Casts round to nearest even and keep subnormals. Too large a value becomes infinite,
///   but `f8_e4m3` has no infinity and saturates. To an integer they saturate, and NaN gives 0.
/// - A NaN comes out quiet, with its sign and the leading bits of its payload.
/// - Without a scale or a shift, integer to integer is exact but for saturation, and a type to
///   itself moves bits.
///
/// ```
/// use layoutbench_layouts::Conversion;
///
/// let conversion = Conversion::parse(&["flip=db", "scale=channel"], &[8, 3, 224, 224])?;
/// assert_eq!(conversion.to_string(), "scale=1x3x1x1 flip=bd");
/// assert_eq!((conversion.scale_len(), conversion.shift_len()), (3, 0));
/// # Ok::<(), layoutbench_layouts::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Conversion {
    scale: Option<Vec<usize>>,
    shift: Option<Vec<usize>>,
    flips: Flips,
}

impl Conversion {
    /// Reads `scale=SHAPE`, `shift=SHAPE` and `flip=LETTERS`, in any order, for a tensor of
    /// `dims`. The shape `channel` is one value per index of the second dim.
    pub fn parse(words: &[impl AsRef<str>], dims: &[usize]) -> Result<Self, Error> {
        const FORMS: &str = "the options are `scale=SHAPE`, `shift=SHAPE` and `flip=LETTERS`";
        let mut conversion = Self::default();
        for word in words {
            let word = word.as_ref();
            let refuse = |cause: &str, nearest| Error::spelling("option", word, cause, nearest);
            let Some((name, value)) = word.split_once('=') else {
                return Err(refuse(FORMS, None));
            };
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
            let shape = || parse_shape(value, dims).map_err(|cause| refuse(&cause, None));
            conversion = match name.as_str() {
                "scale" if conversion.scale.is_none() => conversion.with_scale(&shape()?),
                "shift" if conversion.shift.is_none() => conversion.with_shift(&shape()?),
                "flip" if conversion.flips.is_empty() => {
                    conversion.with_flips(Flips::parse(value, dims.len())?)
                }
                "scale" | "shift" | "flip" => {
                    return Err(refuse(&format!("`{name}` is given twice; keep one"), None));
                }
                _ => {
                    let meant = nearest(&name, ["scale", "shift", "flip"]);
                    let meant = meant.filter(|meant| strsim::osa_distance(meant, &name) <= 2);
                    return Err(refuse(
                        FORMS,
                        meant.map(|name| format!("{name}={value:.80}")),
                    ));
                }
            };
        }
        Ok(conversion)
    }

    /// Multiplies by values of this shape.
    #[must_use]
    pub fn with_scale(mut self, shape: &[usize]) -> Self {
        self.scale = Some(canonical(shape));
        self
    }

    /// Adds values of this shape.
    #[must_use]
    pub fn with_shift(mut self, shape: &[usize]) -> Self {
        self.shift = Some(canonical(shape));
        self
    }

    /// Reads these dims of the source backwards.
    #[must_use]
    pub fn with_flips(mut self, flips: Flips) -> Self {
        self.flips = flips;
        self
    }

    /// The shape of the scale, which is `[1]` for one value.
    pub fn scale(&self) -> Option<&[usize]> {
        self.scale.as_deref()
    }

    /// The shape of the shift, which is `[1]` for one value.
    pub fn shift(&self) -> Option<&[usize]> {
        self.shift.as_deref()
    }

    /// The shape of the scale with one extent for each of `rank` dims.
    pub fn scale_dims(&self, rank: usize) -> Option<Vec<usize>> {
        self.scale().map(|shape| at_rank(shape, rank))
    }

    /// The shape of the shift with one extent for each of `rank` dims.
    pub fn shift_dims(&self, rank: usize) -> Option<Vec<usize>> {
        self.shift().map(|shape| at_rank(shape, rank))
    }

    /// The number of values in the scale; 0 without one.
    pub fn scale_len(&self) -> usize {
        self.scale().map_or(0, value_count)
    }

    /// The number of values in the shift; 0 without one.
    pub fn shift_len(&self) -> usize {
        self.shift().map_or(0, value_count)
    }

    /// The dims that are read backwards.
    pub fn flips(&self) -> Flips {
        self.flips
    }

    /// Whether there is a scale or a shift.
    pub fn has_arithmetic(&self) -> bool {
        self.scale.is_some() || self.shift.is_some()
    }

    /// Whether there is no option at all.
    pub fn is_plain(&self) -> bool {
        !self.has_arithmetic() && self.flips.is_empty()
    }

    /// Whether it can take `src` to `dst`, and if not, why.
    pub fn check(&self, src: &Descriptor, dst: &Descriptor) -> Result<(), Error> {
        let dims = dst.dims();
        if src.dims() != dims {
            let (from, to) = (format_dims(src.dims()), format_dims(dims));
            let cause = format!("the source is {from} and the destination {to}; dims must agree");
            return Err(Error::Conversion(cause));
        }
        self.check_types(src.dtype(), dst.dtype())?;
        for (name, shape) in self.shapes() {
            check_shape(shape, dims).map_err(|cause| {
                let text = format!("{name}={}", format_dims(shape));
                Error::spelling("option", &text, cause, None)
            })?;
        }
        if self.flips.bits() >> dims.len() != 0 {
            let (dim, rank) = (self.flips.bits().ilog2(), dims.len());
            let cause = format!(
                "dim {dim} cannot be flipped: the dims are 0 to {}",
                rank - 1
            );
            return Err(Error::Conversion(cause));
        }
        if dst.has_overlap() {
            return Err(Error::Overlap);
        }
        Ok(())
    }

    fn check_types(&self, from: DType, to: DType) -> Result<(), Error> {
        let moves_bits = from == to && !self.has_arithmetic();
        match [from, to].into_iter().find(|dtype| !dtype.is_convertible()) {
            Some(dtype) if !moves_bits => {
                let all = DType::ALL.iter().filter(|dtype| dtype.is_convertible());
                let names: Vec<_> = all.map(|dtype| dtype.name()).collect();
                Err(Error::Conversion(format!(
                    "{dtype} cannot be converted, scaled or shifted, only moved and flipped as \
                     `{dtype} {dtype}`; the types that convert are {}",
                    names.join(", ")
                )))
            }
            _ => Ok(()),
        }
    }

    fn shapes(&self) -> impl Iterator<Item = (&'static str, &[usize])> {
        let shapes = [("scale", self.scale()), ("shift", self.shift())].into_iter();
        shapes.filter_map(|(name, shape)| Some((name, shape?)))
    }
}

/// The canonical options, such as `scale=1 flip=b`; nothing for a plain conversion.
impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes = self.shapes();
        let shapes = shapes.map(|(name, shape)| format!("{name}={}", format_dims(shape)));
        let flips = (!self.flips.is_empty()).then(|| format!("flip={}", self.flips));
        f.write_str(&Vec::from_iter(shapes.chain(flips)).join(" "))
    }
}

fn canonical(shape: &[usize]) -> Vec<usize> {
    if shape.iter().all(|&extent| extent == 1) {
        vec![1]
    } else {
        shape.to_vec()
    }
}

fn at_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    match shape {
        [1] => vec![1; rank],
        _ => shape.to_vec(),
    }
}

fn value_count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

/// One value per index of the second dim, or of the only one.
fn per_channel(dims: &[usize]) -> Vec<usize> {
    let is_channel = |dim: usize| dim == 1 || dims.len() == 1;
    let extent = |(dim, &extent)| if is_channel(dim) { extent } else { 1 };
    dims.iter().enumerate().map(extent).collect()
}

fn parse_shape(text: &str, dims: &[usize]) -> Result<Vec<usize>, String> {
    if text.eq_ignore_ascii_case("channel") {
        return match dims {
            [_, _, ..] => Ok(per_channel(dims)),
            _ => Err(shape_error(
                "the channels are the second dim, and there is none",
                dims,
            )),
        };
    }
    let shape =
        dims::numbers(text).map_err(|_| shape_error("it takes a shape, not values", dims))?;
    check_shape(&shape, dims)?;
    Ok(shape)
}

fn check_shape(shape: &[usize], dims: &[usize]) -> Result<(), String> {
    if shape == [1] {
        return Ok(());
    }
    let cause = if shape.len() != dims.len() {
        format!(
            "it has rank {}, but the dims have rank {}",
            shape.len(),
            dims.len()
        )
    } else if let Some((extent, dim)) = shape
        .iter()
        .zip(dims)
        .find(|(n, dim)| !dim.is_multiple_of(**n))
    {
        format!("{extent} does not divide {dim}")
    } else {
        return Ok(());
    };
    Err(shape_error(&cause, dims))
}

fn shape_error(cause: &str, dims: &[usize]) -> String {
    format!(
        "{cause}; a shape is `1` for one value, or one extent per dim of {} that divides it, such as `{}`",
        format_dims(dims),
        format_dims(&per_channel(dims)),
    )
}
