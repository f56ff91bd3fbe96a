//! What a conversion does besides changing the type and the layout.

mod options;
mod paging;
mod shapes;

pub use paging::{Paging, Tables};

use crate::{DType, Descriptor, Error, Flips, format_dims};
use shapes::{at_rank, canonical, value_count};

/// The options of `dst = cast(src * scale + shift)`: the shapes of the scale and the shift, the
/// dims to read backwards, the sides that a table indexes, and a border of zeros. The values are
/// given with the buffers or the plan, and the [`Tables`] with each call.
///
/// The move has dims of its own, which are the source's unless it gathers. Elements are picked
/// from the source, flipped, scaled and shifted, and then placed inside the border or scattered.
///
/// A shape is `[1]` for one value, or one extent per dim of the move. Each extent divides its dim,
/// and consecutive indices share a value. With a [group](Self::with_group) it need not divide.
///
/// - Values pass through `f32`, or `f64` if either type has 64 bits: multiply, round, add, round.
/// - Casts round to nearest even and keep subnormals. Too large a value becomes infinite,
///   but `f8_e4m3` and `f4_e2m1` have no infinity and saturate. To an integer they saturate, and
///   NaN gives 0.
/// - A NaN comes out quiet, with its sign and the leading bits of its payload. `f4_e2m1` has no
///   NaN, and takes 6.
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
    group: Option<Vec<usize>>,
    flips: Flips,
    gather: Option<Paging>,
    scatter: Option<Paging>,
    pad: Option<[Vec<usize>; 2]>,
}

impl Conversion {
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

    /// Gives the scale and the shift one value for each block of these extents. The last block
    /// along a dim may be partial. Each extent of a shape then counts the blocks, or is 1.
    #[must_use]
    pub fn with_group(mut self, extents: &[usize]) -> Self {
        self.group = Some(extents.to_vec());
        self
    }

    /// Reads the entries of the source that a table names.
    #[must_use]
    pub fn with_gather(mut self, paging: Paging) -> Self {
        self.gather = Some(paging);
        self
    }

    /// Writes the entries of the destination that a table names, and leaves the others as they are.
    #[must_use]
    pub fn with_scatter(mut self, paging: Paging) -> Self {
        self.scatter = Some(paging);
        self
    }

    /// Surrounds the elements with zeros: so many before and after them along each dim.
    #[must_use]
    pub fn with_pad(mut self, before: &[usize], after: &[usize]) -> Self {
        let has_border = before.iter().chain(after).any(|&width| width > 0);
        self.pad = has_border.then(|| [before.to_vec(), after.to_vec()]);
        self
    }

    /// The extents that [`with_group`](Self::with_group) was given.
    pub fn group(&self) -> Option<&[usize]> {
        self.group.as_deref()
    }

    /// The extents of the blocks that share a value of the scale or the shift of this `shape`, in a
    /// move of `dims`. An index divided by them is its value's index.
    pub fn block_extents(&self, shape: &[usize], dims: &[usize]) -> Vec<usize> {
        let extent = |dim: usize| match (shape.get(dim).copied(), self.group()) {
            (None | Some(0 | 1), _) => dims[dim].max(1),
            (_, Some(group)) => group[dim],
            (Some(values), None) => (dims[dim] / values).max(1),
        };
        (0..dims.len()).map(extent).collect()
    }

    /// How the source is paged.
    pub fn gather(&self) -> Option<Paging> {
        self.gather
    }

    /// How the destination is paged.
    pub fn scatter(&self) -> Option<Paging> {
        self.scatter
    }

    /// The widths of the border before the elements and after them, if there is one.
    pub fn pad(&self) -> Option<[&[usize]; 2]> {
        (self.pad.as_ref()).map(|[before, after]| [&before[..], after])
    }

    /// Those along one dim.
    pub fn border(&self, dim: usize) -> [usize; 2] {
        let along = |widths: &[usize]| widths.get(dim).copied().unwrap_or(0);
        self.pad().map_or([0; 2], |pad| pad.map(along))
    }

    /// Whether it gathers, scatters or pads, so that the two sides may differ in their dims.
    pub fn changes_extents(&self) -> bool {
        self.gather.is_some() || self.scatter.is_some() || self.pad.is_some()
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
        *self == Self::default()
    }

    /// The extents of the source of a move of `dims`.
    pub fn source_dims(&self, dims: &[usize]) -> Vec<usize> {
        let extent = |(dim, &extent)| match self.gather {
            Some(paging) if paging.dim == dim => paging.entries,
            _ => extent,
        };
        dims.iter().enumerate().map(extent).collect()
    }

    /// The extents of the destination of a move of `dims`.
    pub fn destination_dims(&self, dims: &[usize]) -> Vec<usize> {
        let extent = |(dim, &extent): (usize, &usize)| match self.scatter {
            Some(paging) if paging.dim == dim => paging.entries,
            _ => (self.border(dim).into_iter()).fold(extent, usize::saturating_add),
        };
        dims.iter().enumerate().map(extent).collect()
    }

    /// The extents of the move itself, given its source.
    pub fn dims(&self, src: &Descriptor) -> Vec<usize> {
        let extent = |(dim, &extent)| match self.gather {
            Some(paging) if paging.dim == dim => paging.count,
            _ => extent,
        };
        src.dims().iter().enumerate().map(extent).collect()
    }

    /// Whether it can take `src` to `dst`, and if not, why.
    pub fn check(&self, src: &Descriptor, dst: &Descriptor) -> Result<(), Error> {
        let dims = &self.dims(src);
        self.check_options(dims)?;
        if src.dims() != self.source_dims(dims) || dst.dims() != self.destination_dims(dims) {
            let (from, to) = (format_dims(src.dims()), format_dims(dst.dims()));
            let cause = format!("the source is {from} and the destination {to}; dims must agree");
            return Err(Error::Conversion(match self.changes_extents() {
                true => format!("{cause} with `{self}`"),
                false => cause,
            }));
        }
        self.check_types(src.dtype(), dst.dtype())?;
        if dst.has_overlap() {
            return Err(Error::Overlap);
        }
        Ok(())
    }

    /// Whether these are tables for one call, and if not, which index is at fault. It allocates only
    /// for a scatter among more than 65,536 entries.
    pub fn check_tables(&self, tables: Tables) -> Result<(), Error> {
        Paging::check(self.gather, "gather", tables.gather)?;
        Paging::check(self.scatter, "scatter", tables.scatter)?;
        (self.scatter).map_or(Ok(()), |paging| paging.check_distinct(tables.scatter))
    }

    fn check_options(&self, dims: &[usize]) -> Result<(), Error> {
        let refuse = |cause: String| Err(Error::Conversion(cause));
        let rank = dims.len();
        if let Some(group) = self.group() {
            let blocks = shapes::of_blocks(group, dims);
            let (group_text, blocks_text) = (format_dims(group), format_dims(&blocks));
            if group.len() != rank || group.contains(&0) {
                return refuse(format!(
                    "`group={group_text}` needs an extent of 1 or more for each of {rank} dims"
                ));
            }
            if shapes::value_count(&blocks) > 1 && self.shapes().all(|(_, shape)| shape == [1]) {
                return refuse(format!(
                    "`group={group_text}` makes {blocks_text} blocks, but no scale or shift has a \
                     value for each; write `scale={blocks_text}`, or leave the group out"
                ));
            }
        }
        for (name, shape) in self.shapes() {
            shapes::check(shape, self.group(), dims).map_err(|cause| {
                let text = format!("{name}={}", format_dims(shape));
                Error::spelling("option", &text, cause, None)
            })?;
        }
        if self.flips.bits() >> rank != 0 {
            let (dim, last) = (self.flips.bits().ilog2(), rank - 1);
            return refuse(format!(
                "dim {dim} cannot be flipped: the dims are 0 to {last}"
            ));
        }
        if self.pad.iter().flatten().any(|widths| widths.len() != rank) {
            return refuse(format!("a pad needs widths for each of {rank} dims"));
        }
        for Paging { dim, count, .. } in [self.gather, self.scatter].into_iter().flatten() {
            if dims.get(dim) != Some(&count) {
                let dims = format_dims(dims);
                return refuse(format!(
                    "a table of {count} indices along dim {dim} does not suit a move of {dims}"
                ));
            }
        }
        match self.scatter {
            Some(paging @ Paging { entries, count, .. }) if count > entries => refuse(format!(
                "`scatter={paging}` cannot take {count} indices, as no entry is written twice"
            )),
            Some(paging) if self.border(paging.dim) != [0; 2] => refuse(format!(
                "`scatter={paging}` leaves no place for a border along its dim; pad the others only"
            )),
            _ => Ok(()),
        }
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
