//! An array's shape with its layout: `bf16[8,3,224,224]{1,3,2,0:T(8,128)(2,1)S(1)}`.

use std::fmt;

use crate::dims::number;
use crate::spelling::xla::XlaLayout;
use crate::{DType, Descriptor, Error};

/// Far more than XLA's own tools handle; it keeps the work per shape bounded.
const MAX_DIMS: usize = 256;

/// An array as XLA describes it. That is wider than a [`Descriptor`]: it may be a scalar, have
/// unpacked 4-bit elements or dynamic extents, or be tiled in ways that no letter tag expresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayShape {
    text: Box<str>,
    dims: Vec<usize>,
    layout: XlaLayout,
    /// With padding, and without; `None` if an extent has no bound.
    bytes: Option<(usize, usize)>,
}

impl ArrayShape {
    pub(super) fn parse_prefix(text: &str) -> Result<(Self, &str), String> {
        let name_end = text.find(|c: char| !c.is_ascii_alphanumeric());
        let (element_type, rest) = text.split_at(name_end.unwrap_or(text.len()));
        let rest = rest.strip_prefix('[').ok_or("expected `TYPE[DIMS]`")?;
        let bits = element_bits(element_type)
            .ok_or_else(|| format!("`{element_type:.40}` is not an element type"))?;
        let (extents, mut rest) = rest.split_once(']').ok_or("its `[` is not closed")?;
        let extent = |text: &str| match text.trim() {
            "?" => Ok(0),
            bound => number(bound.trim_start_matches("<="))
                .map_err(|_| "an extent is not a whole number that fits the address space"),
        };
        let listed = extents.split(',').filter(|_| !extents.trim().is_empty());
        let dims: Vec<_> = listed.map(extent).collect::<Result<_, _>>()?;
        if dims.len() > MAX_DIMS {
            return Err(format!("it has more than {MAX_DIMS} dims"));
        }

        let mut layout = XlaLayout::row_major(dims.len());
        if rest.starts_with('{') {
            let (spelled, after) = XlaLayout::split_prefix(rest)?;
            layout = XlaLayout::parse(spelled)?;
            layout.order(dims.len())?;
            rest = after;
        }
        let bytes = sizes(&dims, &layout, bits).ok_or("its size overflows")?;
        let shape = Self {
            text: text[..text.len() - rest.len()].into(),
            dims,
            layout,
            bytes: (!extents.contains('?')).then_some(bytes),
        };
        Ok((shape, rest))
    }

    /// XLA's name for the element type, such as `f32` or `pred`.
    pub fn element_type(&self) -> &str {
        self.text.split('[').next().unwrap_or_default()
    }

    /// The element type, if it is one that a [`Descriptor`] can have.
    pub fn dtype(&self) -> Result<DType, Error> {
        match self.element_type() {
            // Our `f8_e4m3` has oneDNN's name, and is XLA's `f8e4m3fn`.
            "f8e4m3" => Ok(DType::F8E4M3Ieee),
            name => name.parse(),
        }
    }

    /// The extents in logical order. A dynamic extent counts as its bound, or 0 if it has none.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The logical dims as they lie in memory, innermost first.
    pub fn minor_to_major(&self) -> &[usize] {
        &self.layout.minor_to_major
    }

    /// The memory that holds the array; 0 is the device's main memory.
    pub fn memory_space(&self) -> usize {
        self.layout.memory_space
    }

    /// The bytes it takes, padding included. `None` if an extent has no bound.
    pub fn byte_size(&self) -> Option<usize> {
        self.bytes.map(|(padded, _)| padded)
    }

    /// The bytes that tiles add to the elements.
    pub fn padding_bytes(&self) -> Option<usize> {
        self.bytes.map(|(padded, plain)| padded - plain)
    }

    /// The same array as a descriptor, or why there is none.
    pub fn descriptor(&self) -> Result<Descriptor, Error> {
        let dtype = self.dtype()?;
        let refused = |cause: &str| Error::Layout(format!("{self}: {cause}"));
        if self.text.contains(['?', '<']) {
            return Err(refused("its extents are known only at run time"));
        }
        if self.dims.is_empty() {
            return Err(Error::Rank(0));
        }
        let mut layout = self.layout.clone();
        if layout.element_bits.take().unwrap_or(dtype.size() * 8) != dtype.bits() {
            return Err(refused("its elements are not stored at their own size"));
        }
        let tag = layout.tag(self.dims.len());
        let tag = tag.map_err(|cause| refused(&cause))?;
        Descriptor::from_parts(dtype, &self.dims, &tag.order, &tag.blocks)
    }
}

impl fmt::Display for ArrayShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// Every type but `pred` has its width in its name.
fn element_bits(element_type: &str) -> Option<usize> {
    if element_type == "pred" {
        return Some(8);
    }
    let mut kinds = ["s", "u", "f", "bf", "c"].into_iter();
    let width = kinds.find_map(|kind| element_type.strip_prefix(kind))?;
    let bits = width.split('e').next()?.parse().ok()?;
    matches!(bits, 1 | 2 | 4 | 6 | 8 | 16 | 32 | 64 | 128).then_some(bits)
}

/// The bytes with padding and without; `None` on overflow.
fn sizes(dims: &[usize], layout: &XlaLayout, type_bits: usize) -> Option<(usize, usize)> {
    // Sub-byte elements take a byte each unless the layout packs them.
    let bits = layout.element_bits.unwrap_or(type_bits.max(8));
    let bytes = |elements: usize| {
        let bytes = (elements as u128 * bits as u128).div_ceil(8);
        isize::try_from(bytes).ok().map(isize::unsigned_abs)
    };
    let plain = dims.iter().copied().try_fold(1, usize::checked_mul)?;
    Some((bytes(layout.padded_elements(dims)?)?, bytes(plain)?))
}
