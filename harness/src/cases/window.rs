//! The sliding window of `conv`, `depthwise` and `pool`, and the words that describe it.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use layoutbench_layouts::{DType, Descriptor};

use super::Op;

const LARGEST_KERNEL: usize = 127;
/// 1 GiB of `f32`. The weights are made when a case is planned, outside the check of free memory.
const MOST_WEIGHTS: usize = 1 << 28;

/// The same along every spatial dim. The input is padded by `(kernel - 1) / 2` on each side, so an
/// odd kernel with a stride of 1 keeps the extents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    /// The output channels of a `conv`. The others keep their channels.
    pub(crate) out: Option<usize>,
    pub(crate) kernel: usize,
    pub(crate) stride: usize,
}

impl Window {
    /// Reads words such as `kernel=3`. What they leave out comes from `usual`, or else is an error.
    pub(crate) fn parse(op: Op, words: &[impl AsRef<str>], usual: Option<Self>) -> Result<Self> {
        let example = match op {
            Op::Conv => "out=64 kernel=3",
            _ => "kernel=3",
        };
        let form = format!("`{op}` takes `{example}`, and may take `stride=2`");
        let (mut out, mut kernel, mut stride) = (None, None, None);
        for word in words.iter().map(AsRef::as_ref) {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            let option = match name.to_lowercase().as_str() {
                "out" if op == Op::Conv => &mut out,
                "kernel" => &mut kernel,
                "stride" => &mut stride,
                _ => bail!("`{word:.40}` is not an option here: {form}"),
            };
            let number = (value.parse().ok().filter(|&number: &usize| number > 0))
                .with_context(|| format!("`{word:.40}` needs one whole number above 0: {form}"))?;
            ensure!(option.replace(number).is_none(), "`{name}=` is given twice");
        }
        let missing = |name| format!("`{name}=` is missing: {form}");
        let out = out.or(usual.and_then(|usual| usual.out));
        let kernel = kernel.or(usual.map(|usual| usual.kernel));
        Ok(Self {
            out: (op == Op::Conv)
                .then(|| out.with_context(|| missing("out")))
                .transpose()?,
            kernel: kernel.with_context(|| missing("kernel"))?,
            stride: stride.unwrap_or(1),
        })
    }

    pub(crate) fn padding(self) -> usize {
        (self.kernel - 1) / 2
    }

    /// How many elements of `src` each output is made from.
    pub(crate) fn inputs_per_output(self, src: &Descriptor) -> usize {
        let channels = self.out.map_or(1, |_| src.dims()[1]);
        channels.saturating_mul(self.kernel.pow(src.rank() as u32 - 2))
    }

    /// The result of sliding over `src`, in the same layout and without gaps.
    pub(super) fn output(self, op: Op, src: &Descriptor) -> Result<Descriptor> {
        let Self { kernel, stride, .. } = self;
        ensure!(
            matches!(src.dtype(), DType::F32 | DType::Bf16),
            "`{op}` takes f32 or bf16, not {}",
            src.dtype()
        );
        ensure!(
            (3..=5).contains(&src.rank()),
            "`{op}` takes a batch, channels and 1 to 3 spatial dims, as in 1x64x56x56"
        );
        ensure!(
            kernel.max(stride) <= LARGEST_KERNEL,
            "the kernel and the stride may be at most {LARGEST_KERNEL}"
        );
        let mut dims = src.dims().to_vec();
        dims[1] = self.out.unwrap_or(dims[1]);
        ensure!(
            op == Op::Pool || dims[1].saturating_mul(self.inputs_per_output(src)) <= MOST_WEIGHTS,
            "this `{op}` has more than {MOST_WEIGHTS} weights, which is the limit"
        );
        for extent in dims[2..].iter_mut().filter(|extent| **extent > 0) {
            let room = (extent
                .saturating_add(2 * self.padding())
                .checked_sub(kernel))
            .with_context(|| format!("kernel={kernel} does not fit an extent of {extent}"))?;
            *extent = room / stride + 1;
        }
        Ok(Descriptor::new(src.dtype(), &dims, &src.tag())?)
    }
}

/// `out=64 kernel=3 stride=2`. A stride of 1 is left out.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(out) = self.out {
            write!(f, "out={out} ")?;
        }
        write!(f, "kernel={}", self.kernel)?;
        if self.stride != 1 {
            write!(f, " stride={}", self.stride)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::cases::Case;

    #[test]
    fn the_output_has_the_extents_that_frameworks_give() {
        for (line, canonical, output) in [
            (
                "conv f32 1x3x224x224 nhwc stride=2 kernel=7 out=64",
                "conv f32 1x3x224x224 acdb out=64 kernel=7 stride=2",
                "f32 1x64x112x112 acdb",
            ),
            (
                "Depthwise bf16 2x17x9 nCw8c KERNEL=3 stride=1",
                "depthwise bf16 2x17x9 aBc8b kernel=3",
                "bf16 2x17x9 aBc8b",
            ),
            (
                "pool f32 1x4x5x6x7 ncdhw kernel=2 stride=2",
                "pool f32 1x4x5x6x7 abcde kernel=2 stride=2",
                "f32 1x4x2x3x3 abcde",
            ),
        ] {
            let case: Case = line.parse().unwrap();
            assert_eq!(case.to_string(), canonical);
            assert_eq!(case.dst.to_string(), output);
            assert_eq!(canonical.parse::<Case>().unwrap(), case);
        }
    }

    #[test]
    fn mistakes_name_their_cause() {
        for (line, cause) in [
            ("conv f32 1x4x8x8 nchw kernel=3", "`out=` is missing"),
            ("pool f32 1x4x8x8 nchw", "`kernel=` is missing"),
            ("pool f32 1x4x8x8 nchw kernel=3 out=4", "`out=4` is not"),
            ("pool f32 1x4x8x8 nchw kernel=3x3", "one whole number"),
            ("pool f32 1x4x8x8 nchw kernel=3 stride=0", "above 0"),
            ("pool f32 1x4x8x8 nchw kernel=3 kernel=5", "twice"),
            ("pool f32 1x4x8x8 nchw kernel=4294967296", "at most 127"),
            ("pool f32 1x4x1x8 nchw kernel=2", "an extent of 1"),
            ("pool u8 1x4x8x8 nchw kernel=3", "f32 or bf16"),
            ("depthwise f32 4x8 ab kernel=3", "spatial dims"),
            ("conv f32 1x99999x8 ncw out=99999 kernel=1", "weights"),
        ] {
            let error = format!("{:#}", line.parse::<Case>().unwrap_err());
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
