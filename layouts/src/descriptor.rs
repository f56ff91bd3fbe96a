//! The one description of a tensor in memory that every layout is a case of.

use std::fmt;

use crate::spelling::{self, Spelled, Tag};
use crate::{DType, Error, Flips, format_dims, view};

/// The most dims a tensor may have.
pub const MAX_RANK: usize = 12;

/// The most inner blocks a layout may have.
pub const MAX_BLOCKS: usize = 12;

/// An inner block: `size` consecutive indices of `dim`, stored together. The `16b` of `aBcd16b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    /// The logical dim that is blocked.
    pub dim: usize,
    /// The indices in one block.
    pub size: usize,
}

/// A tensor's type, its logical dims and where each element lies.
///
/// Making one checks every size, so no offset inside it can overflow. Neither that nor any
/// query takes longer for a larger tensor.
///
/// ```
/// use layoutbench_layouts::{DType, Descriptor};
///
/// let image = Descriptor::new(DType::F32, &[1, 3, 4, 4], "nChw8c")?;
/// assert_eq!(image.tag(), "aBcd8b");
/// assert_eq!(image.padded_dims(), [1, 8, 4, 4]);
/// assert_eq!((image.byte_size(), image.padding_bytes()), (512, 320));
/// assert_eq!(image.offset(&[0, 2, 1, 3]), 58);
/// # Ok::<(), layoutbench_layouts::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Descriptor {
    dtype: DType,
    dims: Vec<usize>,
    padded_dims: Vec<usize>,
    strides: Vec<usize>,
    tag: Tag,
    byte_size: usize,
    coverage: Coverage,
}

/// How the elements and padding cover the bytes from first to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Coverage {
    Dense,
    Gaps,
    Overlap,
}

impl Descriptor {
    /// A tensor of `dims`, in logical order, under any spelling of a layout: a letter tag
    /// (`aBcd16b`), another library's name (`nChw16c`, `channels_last`, `{1,3,2,0}`) or a view
    /// (`strides:60x200x10x2`).
    pub fn new(dtype: DType, dims: &[usize], layout: &str) -> Result<Self, Error> {
        check_rank(dims)?;
        match spelling::parse(layout, dtype, dims)? {
            Spelled::Tag(tag) => Self::dense(dtype, dims, tag),
            Spelled::Strides(strides) => Self::strided(dtype, dims, &strides),
        }
    }

    /// Like [`new`](Self::new), and a view's strides may be negative: see
    /// [`signed_strides`](Self::signed_strides).
    pub fn with_flips(dtype: DType, dims: &[usize], layout: &str) -> Result<(Self, Flips), Error> {
        match spelling::signed_strides(layout) {
            Some(strides) if strides.len() == dims.len() => {
                Self::signed_strides(dtype, dims, &strides)
            }
            // The signs are not the fault, so the message is about the rank.
            Some(_) => Ok((
                Self::new(dtype, dims, &layout.replace('-', ""))?,
                Flips::NONE,
            )),
            None => Ok((Self::new(dtype, dims, layout)?, Flips::NONE)),
        }
    }

    /// The view with every stride made positive, which starts at the lowest address, and the
    /// dims that run backwards through it.
    pub fn signed_strides(
        dtype: DType,
        dims: &[usize],
        strides: &[isize],
    ) -> Result<(Self, Flips), Error> {
        let forwards: Vec<_> = strides.iter().map(|stride| stride.unsigned_abs()).collect();
        let view = Self::strided(dtype, dims, &forwards)?;
        let backwards = (0..dims.len()).filter(|&dim| strides[dim] < 0);
        Ok((view, Flips::from_bits(backwards.map(|dim| 1 << dim).sum())))
    }

    /// A tensor whose dims lie in `order`, followed by `blocks`; both outermost first.
    pub fn from_parts(
        dtype: DType,
        dims: &[usize],
        order: &[usize],
        blocks: &[Block],
    ) -> Result<Self, Error> {
        check_rank(dims)?;
        let tag = Tag::new(order.to_vec(), blocks.to_vec(), dims.len()).map_err(Error::Layout)?;
        Self::dense(dtype, dims, tag)
    }

    /// A view with one stride per dim, in elements. Strides that leave no gaps give the same
    /// descriptor as their letter tag; a 4-bit type takes no others.
    pub fn strided(dtype: DType, dims: &[usize], strides: &[usize]) -> Result<Self, Error> {
        check_rank(dims)?;
        Error::unless_length(strides.len(), dims.len())?;
        let dense = Self::from_parts(dtype, dims, &view::order(dims, strides), &[])?;
        let as_dense = |dim: usize| dims[dim] == 1 || strides[dim] == dense.strides[dim];
        if dense.is_empty() || (0..dims.len()).all(as_dense) {
            return Ok(dense);
        }
        if dtype.bits() < 8 {
            return Err(Error::Layout(format!(
                "a view of {dtype} is not supported, as its gaps could share bytes with its \
                 elements; use a layout without gaps, such as `{}`",
                dense.tag()
            )));
        }
        // Even the stride of a dim of 1 must be usable as a distance in bytes.
        for &stride in strides {
            bytes_of(stride, dtype)?;
        }
        let byte_size = bytes_of(view::span(dims, strides).ok_or(Error::Overflow)?, dtype)?;
        let coverage = if view::overlaps(dims, strides) {
            Coverage::Overlap
        } else {
            Coverage::Gaps
        };
        Ok(Self {
            strides: strides.to_vec(),
            byte_size,
            coverage,
            ..dense
        })
    }

    fn dense(dtype: DType, dims: &[usize], tag: Tag) -> Result<Self, Error> {
        let times = |a: usize, b: usize| a.checked_mul(b).ok_or(Error::Overflow);
        let mut stride = tag.blocks.iter().map(|b| b.size).try_fold(1, times)?;
        let mut padded_dims = vec![0; dims.len()];
        let mut strides = vec![0; dims.len()];
        for &dim in tag.order.iter().rev() {
            let block = tag.block_size(dim);
            let outer = dims[dim].div_ceil(block);
            padded_dims[dim] = times(outer, block)?;
            strides[dim] = stride;
            stride = times(stride, outer.max(1))?;
        }
        let byte_size = bytes_of(stride, dtype)?;
        Ok(Self {
            dtype,
            dims: dims.to_vec(),
            padded_dims,
            strides,
            tag,
            byte_size: if dims.contains(&0) { 0 } else { byte_size },
            coverage: Coverage::Dense,
        })
    }

    /// The same tensor under another layout.
    pub fn with_layout(&self, layout: &str) -> Result<Self, Error> {
        Self::new(self.dtype, &self.dims, layout)
    }

    /// The same dims and layout with elements of another type.
    pub fn with_dtype(&self, dtype: DType) -> Result<Self, Error> {
        if self.has_gaps() {
            Self::strided(dtype, &self.dims, &self.strides)
        } else {
            Self::dense(dtype, &self.dims, self.tag.clone())
        }
    }

    /// The same tensor in logical order, with no blocks or gaps.
    pub fn row_major(&self) -> Self {
        Self::dense(self.dtype, &self.dims, Tag::row_major(self.rank()))
            .expect("no layout of these dims is smaller, and this one was checked")
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of dims.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The extents in logical order (N, C, H, W), whatever the layout.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// Each extent rounded up to the product of its blocks.
    pub fn padded_dims(&self) -> &[usize] {
        &self.padded_dims
    }

    /// One stride per logical dim, in elements; for a blocked dim, from block to block.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The logical dims as they lie in memory, outermost first.
    pub fn order(&self) -> &[usize] {
        &self.tag.order
    }

    /// The inner blocks, outermost first.
    pub fn blocks(&self) -> &[Block] {
        &self.tag.blocks
    }

    /// The bytes from first to last, padding and gaps included.
    pub fn byte_size(&self) -> usize {
        self.byte_size
    }

    /// The number of logical elements.
    pub fn element_count(&self) -> usize {
        self.dims.iter().product()
    }

    /// The bytes of elements and padding, without gaps.
    pub fn padded_bytes(&self) -> usize {
        self.dtype.bytes_for(self.padded_dims.iter().product())
    }

    /// The bytes of elements alone.
    pub fn element_bytes(&self) -> usize {
        self.dtype.bytes_for(self.element_count())
    }

    /// The bytes of padding alone. Gaps are not padding.
    pub fn padding_bytes(&self) -> usize {
        self.padded_bytes() - self.element_bytes()
    }

    /// Whether some block is not full.
    pub fn has_padding(&self) -> bool {
        self.padded_dims != self.dims && !self.is_empty()
    }

    /// Whether this is a view, which only its [`strides`](Self::strides) describe: nothing may
    /// write between its elements. A view has no blocks. One that overlaps counts too.
    pub fn has_gaps(&self) -> bool {
        self.coverage != Coverage::Dense
    }

    /// Whether two indices share an address, as in a broadcast. Such a view can only be read.
    ///
    /// Strides so entangled that a search of 100,000 steps cannot clear them count as overlapping.
    pub fn has_overlap(&self) -> bool {
        self.coverage == Coverage::Overlap
    }

    /// Whether some extent is zero.
    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// Where the element at `index` lies, in elements. An index may reach into the padding.
    ///
    /// # Panics
    /// If the index has another rank or lies outside the padded dims.
    pub fn offset(&self, index: &[usize]) -> usize {
        let inside = index.iter().zip(&self.padded_dims).all(|(i, n)| i < n);
        assert!(
            inside && index.len() == self.rank(),
            "index {index:?} is outside {self}"
        );
        let along = |(dim, &i)| self.offset_along(dim, i);
        index.iter().enumerate().map(along).sum()
    }

    /// What index `i` of `dim` adds to an offset.
    #[doc(hidden)]
    #[inline]
    pub fn offset_along(&self, dim: usize, mut i: usize) -> usize {
        let (mut offset, mut stride) = (0, 1);
        for block in self.tag.blocks.iter().rev() {
            if block.dim == dim {
                offset += i % block.size * stride;
                i /= block.size;
            }
            stride *= block.size;
        }
        offset + i * self.strides[dim]
    }

    /// The inverse of [`offset`](Self::offset): `None` in a gap or past the end. In padding, the
    /// index lies outside [`dims`](Self::dims).
    pub fn index_at(&self, offset: usize) -> Option<Vec<usize>> {
        if self.has_gaps() {
            return view::index_at(&self.dims, &self.strides, offset);
        }
        if offset >= self.padded_dims.iter().product() {
            return None;
        }
        let mut index = vec![0; self.rank()];
        let mut rest = offset;
        for &dim in self.order() {
            index[dim] = rest / self.strides[dim];
            rest %= self.strides[dim];
        }
        let mut stride: usize = self.blocks().iter().map(|block| block.size).product();
        for block in self.blocks() {
            stride /= block.size;
            index[block.dim] = index[block.dim] * block.size + rest / stride;
            rest %= stride;
        }
        Some(index)
    }

    /// The letter tag, such as `aBcd16b`. For a view it gives only the order of the dims.
    pub fn tag(&self) -> String {
        self.tag.to_string()
    }

    /// What people call the layout, such as `NCHW`, `nChw16c` or `OIhw16i16o`, if it is one of
    /// the common ones. [`new`](Self::new) reads it back.
    pub fn usual_name(&self) -> Option<String> {
        spelling::usual_name(&self.tag).filter(|_| !self.has_gaps())
    }

    /// The canonical spelling, which [`new`](Self::new) reads back: the letter tag, or
    /// `strides:…` for a view.
    pub fn spelling(&self) -> String {
        if self.has_gaps() {
            format!("strides:{}", format_dims(&self.strides))
        } else {
            self.tag()
        }
    }
}

/// `f32 1x3x224x224 aBcd16b`.
impl fmt::Display for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims = format_dims(&self.dims);
        write!(f, "{} {dims} {}", self.dtype, self.spelling())
    }
}

fn check_rank(dims: &[usize]) -> Result<(), Error> {
    match dims.len() {
        1..=MAX_RANK => Ok(()),
        rank => Err(Error::Rank(rank)),
    }
}

fn bytes_of(elements: usize, dtype: DType) -> Result<usize, Error> {
    // The count is bounded too, so that an offset in half bytes is a valid distance.
    let bytes = dtype.bytes_for(elements);
    isize::try_from(bytes.max(elements)).map_err(|_| Error::Overflow)?;
    Ok(bytes)
}
