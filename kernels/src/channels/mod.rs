//! Kernels that compute per channel, taking a tensor in the order in which it lies.
//!
//! Every layout they support is a sequence of segments. A segment is rows of the same `width`
//! channels, and the segments cycle through the groups of channels:
//!
//! | Layout | Groups | Width | Rows in a segment |
//! |---|---|---|---|
//! | NCHW | C | 1 | H x W |
//! | NHWC | 1 | C | N x H x W |
//! | nChw16c | C / 16, rounded up | 16 | H x W |

mod mean;

use std::fmt;

use layoutbench_layouts::{Block, DType, Descriptor};
pub use mean::Mean;

use crate::Error;
use crate::machine::LINE;
use crate::simd::Vector;

const FLOAT: usize = size_of::<f32>();

/// How far ahead to prefetch: a page, as the hardware stops at the end of each.
const READ_AHEAD: usize = 4 << 10;

#[derive(Clone, Copy, Debug)]
struct Segments {
    /// Without padding.
    channels: usize,
    groups: usize,
    width: usize,
    /// In one segment.
    rows: usize,
    /// In the whole tensor, padding included.
    floats: usize,
}

/// The channels of a layout that `bias` and `mean` take.
pub fn count(layout: &Descriptor) -> Result<usize, Error> {
    Ok(Segments::of(layout)?.channels)
}

impl Segments {
    fn of(layout: &Descriptor) -> Result<Self, Error> {
        let (channels, width) = match (layout.dtype(), layout.dims(), layout.blocks()) {
            _ if layout.has_gaps() => return Err(Error::UnsupportedChannels),
            (DType::F32, &[_, channels, ..], []) => (channels, 1),
            (DType::F32, &[_, channels, ..], &[Block { dim: 1, size }]) => (channels, size),
            _ => return Err(Error::UnsupportedChannels),
        };
        let floats = layout.byte_size() / FLOAT;
        let (groups, width) = match layout.strides()[1] / width {
            1 => (1, layout.padded_dims()[1].max(1)),
            _ => (channels.div_ceil(width).max(1), width),
        };
        let segment = if groups == 1 {
            floats
        } else {
            layout.strides()[1]
        };
        Ok(Self {
            channels,
            groups,
            width,
            rows: (segment / width).max(1),
            floats,
        })
    }
}

impl fmt::Display for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            groups,
            width,
            rows,
            ..
        } = self;
        write!(
            f,
            "channels in {groups} groups of {width}, {rows} rows at a time"
        )
    }
}

/// A mask of a vector's floats after the first `count`.
///
/// # Safety
/// The CPU must have the instruction set of `V`.
#[inline(always)]
#[allow(unsafe_code)]
unsafe fn all_but_first<V: Vector>(count: usize) -> V {
    static MASKS: [[u8; LINE]; 2] = [[0; LINE], [u8::MAX; LINE]];
    let mask = &MASKS.as_flattened()[LINE - count * FLOAT..][..V::BYTES];
    // SAFETY: the slice is a vector long.
    unsafe { V::load(mask.as_ptr()) }
}
