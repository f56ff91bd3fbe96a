//! SIMD and rayon kernels that copy, reorder, convert and zero-pad tensors between memory layouts.
//!
//! Make a [`Plan`] once and run it as often as you like; running allocates nothing.
//!
//! ```
//! use layoutbench_kernels::{Options, Plan};
//! use layoutbench_layouts::{DType, Descriptor};
//!
//! let planes = Descriptor::new(DType::U8, &[1, 3, 1, 2], "nchw")?;
//! let blocked = planes.with_layout("nChw4c")?;
//! let plan = Plan::reorder(&planes, &blocked, &Options::default())?;
//!
//! let mut pixels = [0xff; 8];
//! plan.run(&[1, 2, 3, 4, 5, 6], &mut pixels)?;
//! assert_eq!(pixels, [1, 3, 5, 0, 2, 4, 6, 0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Buffers are byte slices of any alignment. Only [`Plan::convert`] changes any bits. The
//! instruction set is chosen at run time, so an ordinary release build gets the fastest one.

mod caches;
mod channels;
mod error;
mod families;
mod isa;
mod kernel;
mod machine;
mod options;
mod pieces;
mod plan;
mod planner;
mod rows;
mod run;
mod simd;
mod wisdom;
mod workers;

#[doc(hidden)]
pub use caches::Caches;
pub use error::Error;
pub use isa::Isa;
#[doc(hidden)]
pub use machine::Machine;
pub use options::{Effort, Options};
pub use plan::Plan;
pub use wisdom::Wisdom;
#[doc(hidden)]
pub use workers::CurrentPool;
pub use workers::Workers;

use layoutbench_layouts::HostBuffer;

/// Moves `src` into the layout of `dst` and zeroes its padding, expecting `dst` to be read next.
///
/// It plans on every call, which takes microseconds. Keep a [`Plan`] for small tensors that are
/// moved often, or to give other [`Options`].
///
/// ```
/// use layoutbench_layouts::{DType, Descriptor, HostBuffer};
///
/// let planes = Descriptor::new(DType::U8, &[1, 3, 1, 2], "nchw")?;
/// let mut dst = HostBuffer::new(planes.with_layout("nhwc")?)?;
/// let mut src = HostBuffer::new(planes)?;
/// src.data_mut().copy_from_slice(&[1, 2, 3, 4, 5, 6]);
///
/// layoutbench_kernels::reorder(&src, &mut dst)?;
/// assert_eq!(dst.data(), [1, 3, 5, 2, 4, 6]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn reorder(src: &HostBuffer, dst: &mut HostBuffer) -> Result<(), Error> {
    let options = Options::default().with_read_next(true);
    Plan::reorder(src.descriptor(), dst.descriptor(), &options)?.run(src.data(), dst.data_mut())
}
