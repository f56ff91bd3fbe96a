//! What tensor memory means: types, layouts, descriptors and buffers.
//!
//! A [`Descriptor`] says where each element of a tensor lies, for plain, blocked and strided
//! layouts alike; [`nchw`], [`nhwc`] and [`blocked`] name the common ones. A [`HostBuffer`] adds
//! the memory, and [`reference`](mod@reference) moves it, or applies a [`Conversion`], in the
//! most obvious way.
//!
//! ```
//! use layoutbench_layouts::{DType, Descriptor, HostBuffer, reference};
//!
//! // Dims are always in logical order: N, C, H, W.
//! let planes = Descriptor::new(DType::U8, &[1, 3, 1, 2], "nchw")?;
//! let pixels = planes.with_layout("channels_last")?;
//!
//! let mut src = HostBuffer::new(planes.clone())?;
//! src.copy_from_slice(b"rrggbb")?;
//! let mut dst = HostBuffer::new(pixels.clone())?;
//! reference::reorder(&planes, src.data(), &pixels, dst.data_mut())?;
//! assert_eq!(dst.data(), b"rgbrgb");
//! # Ok::<(), layoutbench_layouts::Error>(())
//! ```

mod allocation;
pub mod blocked;
mod conversion;
mod descriptor;
mod dims;
mod dtype;
mod error;
#[doc(hidden)]
pub mod ffi;
mod flips;
mod host_buffer;
pub mod logical;
pub mod nchw;
mod nearest;
pub mod nhwc;
mod number;
pub mod reference;
mod spelling;
mod storage;
mod view;
mod walk;

pub use allocation::{Allocation, PageSize};
pub use conversion::{Conversion, Paging, Tables};
pub use descriptor::{Block, Descriptor, MAX_BLOCKS, MAX_RANK};
pub use dims::{format_dims, parse_dims};
pub use dtype::DType;
pub use error::Error;
pub use flips::Flips;
pub use host_buffer::HostBuffer;
pub use spelling::layout_pair;
pub use storage::{Placement, Storage};
