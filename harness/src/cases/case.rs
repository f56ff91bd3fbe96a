//! One thing to measure.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use layoutbench_layouts::{Conversion, DType, Descriptor, Error, Paging, format_dims};

use super::{Given, Window};

/// What is done to the tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Op {
    Copy,
    Reorder,
    ZeroPad,
    /// Per-channel scale and add, out of place.
    Bias,
    /// The mean of each channel.
    Mean,
    /// A reorder that may also change the type, scale, shift and flip.
    Convert,
    Conv,
    /// A convolution of each channel by itself.
    Depthwise,
    /// Max pooling.
    Pool,
}

impl Op {
    pub(crate) const ALL: [Self; 9] = [
        Self::Copy,
        Self::Reorder,
        Self::ZeroPad,
        Self::Bias,
        Self::Mean,
        Self::Convert,
        Self::Conv,
        Self::Depthwise,
        Self::Pool,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Reorder => "reorder",
            Self::ZeroPad => "zero-pad",
            Self::Bias => "bias",
            Self::Mean => "mean",
            Self::Convert => "convert",
            Self::Conv => "conv",
            Self::Depthwise => "depthwise",
            Self::Pool => "pool",
        }
    }

    /// Whether it slides a [`Window`]. Such work is arithmetic, so the limit says nothing of it.
    pub(crate) fn has_window(self) -> bool {
        matches!(self, Self::Conv | Self::Depthwise | Self::Pool)
    }

    /// Whether a [`Conversion`] describes it.
    pub(crate) fn is_move(self) -> bool {
        matches!(self, Self::Copy | Self::Reorder | Self::Convert)
    }

    /// Whether each element of its output comes from one element of the source.
    pub(crate) fn maps_elements(self) -> bool {
        self.is_move() || self == Self::Bias
    }

    /// Whether its line names a source layout and a destination layout.
    pub(crate) fn has_two_layouts(self) -> bool {
        matches!(self, Self::Reorder | Self::Convert)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An operation on a tensor. It displays in canonical form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Case {
    pub(crate) op: Op,
    /// Zero-pad reads no source; this is then the same as `dst`.
    pub(crate) src: Descriptor,
    /// The layout of `src` for copy, zero-pad and bias; one `f32` a channel for mean.
    pub(crate) dst: Descriptor,
    /// A copy or a reorder may have tables and a border. Only a convert has the other options.
    pub(crate) conversion: Conversion,
    pub(crate) window: Option<Window>,
    pub(crate) given: Option<Arc<Given>>,
    spelling: Spelling,
}

/// The source's and the destination's layout as the user wrote them. Cases that differ only in
/// this are the same case.
#[derive(Clone, Debug, Default, Eq)]
struct Spelling(Option<Box<[String; 2]>>);

impl PartialEq for Spelling {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Spelling {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Case {
    /// A reorder, or a copy if the layouts are the same.
    pub(crate) fn reorder(src: Descriptor, dst: Descriptor) -> Result<Self, Error> {
        if src.dtype() != dst.dtype() || src.dims() != dst.dims() {
            return Err(Error::Mismatch);
        }
        Self::convert(src, dst, Conversion::default())
    }

    /// A conversion; with one type and no scale, shift or flip, a reorder or a copy.
    pub(crate) fn convert(
        src: Descriptor,
        dst: Descriptor,
        conversion: Conversion,
    ) -> Result<Self, Error> {
        conversion.check(&src, &dst)?;
        let only_moves = !conversion.has_arithmetic() && conversion.flips().is_empty();
        let op = match src.dtype() == dst.dtype() && only_moves {
            true if src == dst => Op::Copy,
            true if conversion.changes_extents() && src.spelling() == dst.spelling() => Op::Copy,
            true => Op::Reorder,
            false => Op::Convert,
        };
        Ok(Self {
            op,
            src,
            dst,
            conversion,
            window: None,
            given: None,
            spelling: Spelling::default(),
        })
    }

    /// An operation that takes one layout.
    pub(crate) fn on(op: Op, layout: Descriptor) -> Result<Self, Error> {
        let has_channels = layout.dtype() == DType::F32 && layout.rank() >= 2;
        let dst = match op {
            Op::Bias | Op::Mean if !has_channels => return Err(Error::Channels),
            Op::Mean => Descriptor::new(DType::F32, &layout.dims()[1..2], "a")?,
            _ if layout.has_overlap() => return Err(Error::Overlap),
            _ => layout.clone(),
        };
        Ok(Self {
            op: if op.has_two_layouts() { Op::Copy } else { op },
            src: layout,
            dst,
            conversion: Conversion::default(),
            window: None,
            given: None,
            spelling: Spelling::default(),
        })
    }

    /// A conv, depthwise or pool, whose output has the layout of `src`.
    pub(crate) fn windowed(op: Op, src: Descriptor, window: Window) -> anyhow::Result<Self> {
        Ok(Self {
            op,
            dst: window.output(op, &src)?,
            src,
            conversion: Conversion::default(),
            window: Some(window),
            given: None,
            spelling: Spelling::default(),
        })
    }

    /// Remembers how the user wrote the source's and the destination's layout.
    pub(crate) fn spelled(self, layouts: [&str; 2]) -> Self {
        let spelling = Spelling(Some(Box::new(layouts.map(str::to_owned))));
        Self { spelling, ..self }
    }

    /// The same case as nobody's own words, for lines that the project wrote.
    pub(crate) fn unspelled(self) -> Self {
        let spelling = Spelling::default();
        Self { spelling, ..self }
    }

    /// The line as its reader knows it: layouts in the user's own words, or else by their usual
    /// names, or else canonical.
    pub(crate) fn name(&self) -> String {
        let sides = [
            &self.src,
            if self.op.has_two_layouts() {
                &self.dst
            } else {
                &self.src
            },
        ];
        let usual = sides.map(Descriptor::usual_name);
        // Beside a tag such as `acbd`, a name would say what the dims are without knowing.
        let all_named = (0..2).all(|side| usual[side].is_some() || sides[side].has_gaps());
        let are_weights = usual.iter().flatten().any(|name| name.contains('O'));
        // Without blocks, only a small window tells weights from any other reversal of dims.
        let is_plain = sides.iter().all(|side| side.blocks().is_empty());
        let has_window = self.src.dims().iter().skip(2).all(|&extent| extent <= 11);
        let is_reversal = are_weights && is_plain && !has_window;
        // Pages of tokens are no batch of images.
        let has_pages = self.is_paged() && self.src.rank() > 2;
        let usual = usual.map(|name| name.filter(|_| !is_reversal && !has_pages));
        self.line_with(|side, layout| {
            let typed = self.spelling.0.as_ref().map(|layouts| &layouts[side]);
            // The canonical line has a flip for a negative stride.
            let is_flipped = |typed: &str| typed.contains('-') && typed.contains(char::is_numeric);
            match (
                typed.filter(|typed| !layout.has_gaps() && !is_flipped(typed)),
                &usual[side],
            ) {
                (Some(typed), _) => typed.clone(),
                (_, Some(name)) if are_weights => name
                    .replace('N', "O")
                    .replace('C', "I")
                    .replace('n', "o")
                    .replace('c', "i"),
                (_, Some(name)) if all_named => name.clone(),
                _ => layout.spelling(),
            }
        })
    }

    /// `spell` is given side 0 with the source, and side 1 with the destination.
    fn line_with(&self, spell: impl Fn(usize, &Descriptor) -> String) -> String {
        let Self { op, src, dst, .. } = self;
        let mut fields = vec![op.to_string(), src.dtype().to_string()];
        fields.extend((*op == Op::Convert).then(|| dst.dtype().to_string()));
        fields.extend([format_dims(&self.dims()), spell(0, src)]);
        fields.extend(op.has_two_layouts().then(|| spell(1, dst)));
        fields.extend((!self.conversion.is_plain()).then(|| self.conversion.to_string()));
        fields.extend(self.window.map(|window| window.to_string()));
        fields.join(" ")
    }

    /// The extents that its line names. A gather's source has others, and so has the destination
    /// of a scatter or a pad.
    pub(crate) fn dims(&self) -> Vec<usize> {
        self.conversion.dims(&self.src)
    }

    /// The index of the move on the other side of its flips.
    pub(crate) fn flipped(&self, index: &[usize]) -> Vec<usize> {
        let dims = self.dims();
        let along = |dim: usize| match self.conversion.flips().contains(dim) {
            true => dims[dim] - 1 - index[dim],
            false => index[dim],
        };
        (0..index.len()).map(along).collect()
    }

    /// How the source and the destination are paged.
    pub(crate) fn pagings(&self) -> [Option<Paging>; 2] {
        [self.conversion.gather(), self.conversion.scatter()]
    }

    /// Whether it gathers or scatters.
    pub(crate) fn is_paged(&self) -> bool {
        self.pagings() != [None; 2]
    }

    /// The bytes in a row that one index of a table stands for; the fewer if it has two tables.
    pub(crate) fn block_bytes(&self) -> Option<usize> {
        let of_side = |(layout, paging): (&Descriptor, Option<Paging>)| {
            let dim = paging?.dim;
            let stride = layout.offset_along(dim, 1);
            let entry = layout.padded_bytes() / layout.padded_dims()[dim].max(1);
            Some(layout.dtype().bytes_for(stride).min(entry).max(1))
        };
        let sides = [&self.src, &self.dst].into_iter().zip(self.pagings());
        sides.filter_map(of_side).min()
    }

    /// The bytes that are read and those that are written, with padding and a border. Gaps do not
    /// count, nor entries that no table names.
    pub(crate) fn moved_bytes(&self) -> [usize; 2] {
        let of_side = |layout: &Descriptor, paging: Option<Paging>| {
            let extent = |(dim, &extent)| match paging {
                Some(paging) if paging.dim == dim => paging.count,
                _ => extent,
            };
            let extents = layout.padded_dims().iter().enumerate().map(extent);
            (layout.dtype()).bytes_for(extents.fold(1, usize::saturating_mul))
        };
        let [gather, scatter] = self.pagings();
        [of_side(&self.src, gather), of_side(&self.dst, scatter)]
    }

    /// The bytes that throughput counts: all that are moved; for zero-pad, the padding alone.
    pub(crate) fn bytes(&self) -> u64 {
        let [read, written] = self.moved_bytes();
        match self.op {
            Op::ZeroPad => self.dst.padding_bytes() as u64,
            _ => (read as u64).saturating_add(written as u64),
        }
    }

    /// The bytes that the case ranges over; for zero-pad that is more than it writes.
    pub(crate) fn working_set(&self) -> u64 {
        match self.op {
            Op::ZeroPad => self.dst.padded_bytes() as u64,
            _ => self.bytes(),
        }
    }

    /// What the time should grow with: the bytes, or all the inputs of all of a window's outputs.
    pub(crate) fn work(&self) -> f64 {
        self.window.map_or(self.bytes() as f64, |window| {
            self.dst.element_count() as f64 * window.inputs_per_output(&self.src) as f64
        })
    }

    /// The length of the source buffer, gaps included: 0 for zero-pad, which has none.
    pub(crate) fn src_len(&self) -> usize {
        match self.op {
            Op::ZeroPad => 0,
            _ => self.src.byte_size(),
        }
    }

    /// Why there is nothing to time, if so.
    pub(crate) fn skip_reason(&self) -> Option<&'static str> {
        if self.dims().contains(&0) {
            Some("the tensor is empty")
        } else if self.op == Op::ZeroPad && !self.dst.has_padding() {
            Some("the layout has no padding")
        } else {
            None
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.line_with(|_, layout| layout.spelling()))
    }
}
