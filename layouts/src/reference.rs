//! Every operation, one element at a time: slow, obvious, and the oracle for anything faster.
//!
//! Slices may be longer than their descriptors need and may have any alignment. Nothing is
//! written to gaps or past [`Descriptor::byte_size`], and a source's padding is never read.
//! The half byte that follows an odd number of 4-bit elements counts as padding.
//!
//! ```
//! use layoutbench_layouts::{DType, Descriptor, reference};
//!
//! let rows = Descriptor::new(DType::U8, &[2, 3], "ab")?;
//! let blocks = rows.with_layout("Ba2b")?;
//! let mut out = [9; 8];
//! reference::reorder(&rows, &[1, 2, 3, 4, 5, 6], &blocks, &mut out)?;
//! assert_eq!(out, [1, 2, 4, 5, 3, 0, 6, 0]);
//! # Ok::<(), layoutbench_layouts::Error>(())
//! ```

use crate::number::{self, bits_at, set_bits};
pub use crate::number::{load, store};
use crate::{Conversion, DType, Descriptor, Error, Paging, Tables, walk};

/// Moves every element from `src` to its place in `dst`, and zeroes the padding of `dst`.
pub fn reorder(
    from: &Descriptor,
    src: &[u8],
    to: &Descriptor,
    dst: &mut [u8],
) -> Result<(), Error> {
    if from.dtype() != to.dtype() || from.dims() != to.dims() {
        return Err(Error::Mismatch);
    }
    Error::unless_holds(src, from.byte_size())?;
    prepare_destination(to, dst)?;
    match from.dtype().bits() {
        8 => move_elements::<1>(from, src, to, dst),
        16 => move_elements::<2>(from, src, to, dst),
        32 => move_elements::<4>(from, src, to, dst),
        64 => move_elements::<8>(from, src, to, dst),
        _ => return convert(from, src, to, dst, &Conversion::default(), &[], &[]),
    }
    Ok(())
}

/// Writes `cast(src * scale + shift)` for every element, by the rules of [`Conversion`], and
/// zeroes the padding of `dst`. `scale` and `shift` hold their shapes' values in row-major
/// order, and are empty where the conversion has none.
///
/// ```
/// use layoutbench_layouts::{Conversion, DType, Descriptor, reference};
///
/// let bytes = Descriptor::new(DType::U8, &[4], "a")?;
/// let signed = bytes.with_dtype(DType::S8)?;
/// let conversion = Conversion::parse(&["scale=2", "flip=a"], &[4])?;
/// let mut out = [0; 4];
/// reference::convert(&bytes, &[200, 7, 5, 3], &signed, &mut out, &conversion, &[0.5, 2.0], &[])?;
/// assert_eq!(out, [2, 2, 14, 127]);
/// # Ok::<(), layoutbench_layouts::Error>(())
/// ```
pub fn convert(
    from: &Descriptor,
    src: &[u8],
    to: &Descriptor,
    dst: &mut [u8],
    conversion: &Conversion,
    scale: &[f32],
    shift: &[f32],
) -> Result<(), Error> {
    let tables = Tables::default();
    convert_paged(from, src, to, dst, conversion, [scale, shift], tables)
}

/// [`convert`] with a scale and a shift in `f64`. They keep that precision if either type has 64
/// bits, and are rounded to `f32` otherwise.
pub fn convert_f64(
    from: &Descriptor,
    src: &[u8],
    to: &Descriptor,
    dst: &mut [u8],
    conversion: &Conversion,
    scale: &[f64],
    shift: &[f64],
) -> Result<(), Error> {
    let tables = Tables::default();
    convert_paged(from, src, to, dst, conversion, [scale, shift], tables)
}

/// [`convert`] for a conversion that gathers or scatters by these `tables`.
pub fn convert_paged<T: Copy + Into<f64>>(
    from: &Descriptor,
    src: &[u8],
    to: &Descriptor,
    dst: &mut [u8],
    conversion: &Conversion,
    [scale, shift]: [&[T]; 2],
    tables: Tables,
) -> Result<(), Error> {
    conversion.check(from, to)?;
    conversion.check_tables(tables)?;
    Error::unless_length(scale.len(), conversion.scale_len())?;
    Error::unless_length(shift.len(), conversion.shift_len())?;
    Error::unless_holds(src, from.byte_size())?;
    Error::unless_holds(dst, to.byte_size())?;
    let entry = |paging: Option<Paging>, table: &[usize], dim: usize, i: usize| match paging {
        Some(paging) if paging.dim == dim => table[i],
        _ => i,
    };
    let written =
        |dim, i| to.offset_along(dim, entry(conversion.scatter(), tables.scatter, dim, i));
    if conversion.scatter().is_none() && conversion.pad().is_none() {
        prepare_destination(to, dst)?;
    } else if conversion.scatter().is_none() && !to.has_gaps() {
        dst[..to.byte_size()].fill(0);
    } else if conversion.pad().is_some() || to.has_padding() {
        let mut ranges = Vec::from_iter(to.padded_dims().iter().map(|&extent| 0..extent));
        if let Some(Paging { dim, count, .. }) = conversion.scatter() {
            ranges[dim] = 0..count;
        }
        let mut clear = |_: &[usize], [at]: [usize; 1]| set_bits(to.dtype(), dst, at, 0);
        walk::indices(&ranges, &|dim, i| [written(dim, i)], &mut clear);
    }
    let (dims, flips) = (&conversion.dims(from), conversion.flips());
    let scale_at = term_offsets(conversion, conversion.scale(), dims);
    let shift_at = term_offsets(conversion, conversion.shift(), dims);
    let along = |dim: usize, i: usize| {
        let read = if flips.contains(dim) {
            dims[dim] - 1 - i
        } else {
            i
        };
        let read = from.offset_along(dim, entry(conversion.gather(), tables.gather, dim, read));
        let write = written(dim, conversion.border(dim)[0] + i);
        [read, write, scale_at(dim, i), shift_at(dim, i)]
    };
    let ranges: Vec<_> = dims.iter().map(|&extent| 0..extent).collect();
    let (from, to) = (from.dtype(), to.dtype());
    walk::indices(&ranges, &along, &mut |_, [read, write, i, j]| {
        let [scale, shift] = [scale.get(i), shift.get(j)].map(|value| value.map(|&v| v.into()));
        convert_element((from, src, read), (to, dst, write), [scale, shift]);
    });
    Ok(())
}

/// Converts one element, given its type, its buffer and its offset on each side.
#[doc(hidden)]
#[inline]
pub fn convert_element(
    (from, src, read): (DType, &[u8], usize),
    (to, dst, write): (DType, &mut [u8], usize),
    [scale, shift]: [Option<f64>; 2],
) {
    let bits = number::convert(bits_at(from, src, read), from, to, scale, shift);
    set_bits(to, dst, write, bits);
}

/// What an index of a dim adds to the offset among the values of a scale or shift of `shape`.
fn term_offsets(
    conversion: &Conversion,
    shape: Option<&[usize]>,
    dims: &[usize],
) -> impl Fn(usize, usize) -> usize + use<> {
    let shape = shape.unwrap_or(&[1]);
    let blocks = conversion.block_extents(shape, dims);
    let stride = |dim: usize| shape.iter().skip(dim + 1).product();
    let strides: Vec<usize> = (0..dims.len()).map(stride).collect();
    move |dim, i| i / blocks[dim] * strides[dim]
}

/// A [`reorder`] from a layout to itself.
pub fn copy(layout: &Descriptor, src: &[u8], dst: &mut [u8]) -> Result<(), Error> {
    reorder(layout, src, layout, dst)
}

/// Zeroes the padding in place and leaves the elements alone.
pub fn zero_pad(layout: &Descriptor, data: &mut [u8]) -> Result<(), Error> {
    Error::unless_holds(data, layout.byte_size())?;
    walk::padding(layout, |at| set_bits(layout.dtype(), data, at, 0));
    Ok(())
}

/// Whether every bit of padding is zero.
pub fn padding_is_zero(layout: &Descriptor, data: &[u8]) -> Result<bool, Error> {
    Error::unless_holds(data, layout.byte_size())?;
    let mut zero = true;
    walk::padding(layout, |at| zero &= bits_at(layout.dtype(), data, at) == 0);
    Ok(zero)
}

/// Writes `src * scale[c] + shift[c]` for each `f32`, where `c` is its index along dim 1, and
/// zeroes the padding of `dst`. The product is rounded before the sum.
pub fn bias(
    layout: &Descriptor,
    src: &[u8],
    dst: &mut [u8],
    scale: &[f32],
    shift: &[f32],
) -> Result<(), Error> {
    let channels = channels(layout)?;
    Error::unless_length(scale.len(), channels)?;
    Error::unless_length(shift.len(), channels)?;
    Error::unless_holds(src, layout.byte_size())?;
    prepare_destination(layout, dst)?;
    let (src, dst) = (src.as_chunks().0, dst.as_chunks_mut().0);
    walk::elements([layout], |index, [at]| {
        let c = index[1];
        dst[at] = (f32::from_ne_bytes(src[at]) * scale[c] + shift[c]).to_ne_bytes();
    });
    Ok(())
}

/// Writes one `f32` per index of dim 1: the mean over all other dims, summed in `f64`.
/// The mean of no elements is NaN.
pub fn mean(layout: &Descriptor, src: &[u8], dst: &mut [u8]) -> Result<(), Error> {
    let channels = channels(layout)?;
    Error::unless_holds(src, layout.byte_size())?;
    Error::unless_holds(dst, channels * size_of::<f32>())?;
    let src = src.as_chunks().0;
    let mut sums = vec![0.0; channels];
    walk::elements([layout], |index, [at]| {
        sums[index[1]] += f64::from(f32::from_ne_bytes(src[at]));
    });
    for (mean, sum) in dst.as_chunks_mut().0.iter_mut().zip(sums) {
        let count = layout.element_count() / channels;
        *mean = ((sum / count as f64) as f32).to_ne_bytes();
    }
    Ok(())
}

fn channels(layout: &Descriptor) -> Result<usize, Error> {
    match (layout.dtype(), layout.dims()) {
        (DType::F32, &[_, channels, ..]) => Ok(channels),
        _ => Err(Error::Channels),
    }
}

fn prepare_destination(layout: &Descriptor, dst: &mut [u8]) -> Result<(), Error> {
    Error::unless_holds(dst, layout.byte_size())?;
    if layout.has_overlap() {
        return Err(Error::Overlap);
    }
    // A padded layout has no gaps, so whatever the elements do not overwrite is padding.
    if layout.has_padding() || layout.dtype().bits() == 4 {
        dst[..layout.byte_size()].fill(0);
    }
    Ok(())
}

fn move_elements<const SIZE: usize>(
    from: &Descriptor,
    src: &[u8],
    to: &Descriptor,
    dst: &mut [u8],
) {
    let (src, dst) = (src.as_chunks::<SIZE>().0, dst.as_chunks_mut().0);
    walk::elements([from, to], |_, [read, write]| dst[write] = src[read]);
}
