//! Plans for conversions.

use layoutbench_layouts::{Conversion, Descriptor, format_dims};

use super::Plan;
use crate::pieces::Cast;
use crate::{Error, Options};

impl Plan {
    /// Writes `cast(src * scale + shift)` for every element, in one pass and by the rules of
    /// [`Conversion`], and zeroes the destination's padding. Gaps are left alone. A plan that
    /// gathers or scatters is run by [`run_paged`](Self::run_paged).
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
        Self::of_conversion(src, dst, conversion, Some([scale, shift]), options)
    }

    /// [`convert`](Self::convert) with a scale and a shift in `f64`. They keep that precision if
    /// either type has 64 bits, and are rounded to `f32` otherwise.
    pub fn convert_f64(
        src: &Descriptor,
        dst: &Descriptor,
        conversion: &Conversion,
        scale: &[f64],
        shift: &[f64],
        options: &Options,
    ) -> Result<Self, Error> {
        Self::of_conversion(src, dst, conversion, Some([scale, shift]), options)
    }

    /// A plan with the choices that [`convert`](Self::convert) would make, but with a scale and a
    /// shift that change nothing. So it takes no time or memory for their values.
    #[doc(hidden)]
    pub fn convert_without_values(
        src: &Descriptor,
        dst: &Descriptor,
        conversion: &Conversion,
        options: &Options,
    ) -> Result<Self, Error> {
        Self::of_conversion::<f32>(src, dst, conversion, None, options)
    }

    fn of_conversion<T: Copy + Into<f64>>(
        src: &Descriptor,
        dst: &Descriptor,
        conversion: &Conversion,
        values: Option<[&[T]; 2]>,
        options: &Options,
    ) -> Result<Self, Error> {
        if dst.has_overlap() {
            return Err(Error::OverlappingDestination);
        }
        conversion.check(src, dst).map_err(Error::Conversion)?;
        let needs = [
            ("scale", conversion.scale_len()),
            ("shift", conversion.shift_len()),
        ];
        for ((name, needed), values) in needs.into_iter().zip(values.into_iter().flatten()) {
            if needed != values.len() {
                let actual = values.len();
                return Err(Error::ValueCount {
                    name,
                    needed,
                    actual,
                });
            }
        }
        let types = [src.dtype(), dst.dtype()];
        let cast = Cast::new(
            types,
            conversion.has_arithmetic(),
            values.unwrap_or([&[], &[]]),
        );
        let cast = Some(cast).filter(|cast| !cast.moves_bits() || cast.to.bits() == 4);
        if cast.is_none() && conversion.is_plain() {
            return Self::reorder(src, dst, options);
        }
        Self::of_moves(Some(src), dst, conversion, cast, options, || {
            let (dims, from, to) = (
                format_dims(&conversion.dims(src)),
                src.spelling(),
                dst.spelling(),
            );
            let line = format!(
                "convert {} {} {dims} {from} {to} {conversion}",
                types[0], types[1]
            );
            line.trim_end().to_owned()
        })
    }
}
