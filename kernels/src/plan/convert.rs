//! Plans for conversions.

use layoutbench_layouts::{Conversion, Descriptor, format_dims};

use super::{Plan, Work};
use crate::convert::Regions;
use crate::{Error, Options};

impl Plan {
    /// Writes `cast(src * scale + shift)` for every element, in one pass and by the rules of
    /// [`Conversion`], and zeroes the destination's padding. Gaps are left alone.
    ///
    /// `scale` and `shift` hold their shapes' values in row-major order, and are empty where the
    /// conversion has none. The plan keeps a copy, so it grows with them.
    ///
    /// ```
    /// use layoutbench_kernels::{Options, Plan};
    /// use layoutbench_layouts::{Conversion, DType, Descriptor};
    ///
    /// // Two BGR pixels to RGB planes, with the red one doubled.
    /// let pixels = Descriptor::new(DType::U8, &[1, 3, 1, 2], "nhwc")?;
    /// let planes = Descriptor::new(DType::S8, pixels.dims(), "nchw")?;
    /// let conversion = Conversion::parse(&["scale=channel", "flip=b"], pixels.dims())?;
    /// let scale = [2.0, 1.0, 1.0];
    /// let plan = Plan::convert(&pixels, &planes, &conversion, &scale, &[], &Options::default())?;
    ///
    /// let mut out = [0; 6];
    /// plan.run(&[1, 2, 3, 4, 5, 100], &mut out)?;
    /// assert_eq!(out, [6, 127, 2, 5, 1, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn convert(
        src: &Descriptor,
        dst: &Descriptor,
        conversion: &Conversion,
        scale: &[f32],
        shift: &[f32],
        options: &Options,
    ) -> Result<Self, Error> {
        if dst.has_overlap() {
            return Err(Error::OverlappingDestination);
        }
        conversion.check(src, dst).map_err(Error::Conversion)?;
        for (name, needed, actual) in [
            ("scale", conversion.scale_len(), scale.len()),
            ("shift", conversion.shift_len(), shift.len()),
        ] {
            if needed != actual {
                return Err(Error::ValueCount {
                    name,
                    needed,
                    actual,
                });
            }
        }
        if conversion.is_plain() && src.dtype() == dst.dtype() && dst.dtype().bits() > 4 {
            return Self::reorder(src, dst, options);
        }
        let regions = Regions::new(src, dst, conversion, [scale, shift]);
        Self::of_regions(regions, Some(src), dst, conversion, options)
    }

    /// Without a source, a zero-pad.
    pub(super) fn of_regions(
        regions: Regions,
        src: Option<&Descriptor>,
        dst: &Descriptor,
        conversion: &Conversion,
        options: &Options,
    ) -> Result<Self, Error> {
        let read = |src: &Descriptor| src.padded_bytes().min(src.byte_size());
        let bytes = src.map_or(dst.padding_bytes(), |src| read(src) + dst.padded_bytes());
        let mut target = options.target(bytes)?;
        if regions.share_bytes() {
            target.threads = 1;
        }
        let work = Work::Moves(regions.schedule(src, dst, conversion, &target));
        let job = || match src {
            Some(src) => {
                let (types, dims) = (
                    format!("{} {}", src.dtype(), dst.dtype()),
                    format_dims(src.dims()),
                );
                let (from, to) = (src.spelling(), dst.spelling());
                let line = format!("convert {types} {dims} {from} {to} {conversion}");
                line.trim_end().to_owned()
            }
            None => format!("zero-pad {dst}"),
        };
        let lengths = [src.map_or(0, Descriptor::byte_size), dst.byte_size()];
        Ok(Self::new(target, lengths, work, options, job))
    }
}
