//! Why a plan cannot be made or run.

use crate::Isa;

/// Why a plan cannot be made or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The two sides of a reorder differ in type or dims.
    #[error("source and destination must have the same type and dims")]
    DifferentTensors,
    /// Two elements of the destination share an address.
    #[error("the destination's elements overlap; give it strides that keep them apart")]
    OverlappingDestination,
    /// A buffer is shorter than its layout.
    #[error("the {side} holds {actual} bytes, but its layout needs {needed}")]
    #[non_exhaustive]
    ShortBuffer {
        /// `source` or `destination`.
        side: &'static str,
        /// The bytes that the layout spans.
        needed: usize,
        /// The bytes given.
        actual: usize,
    },
    /// The text names no instruction set.
    #[error("unknown instruction set {0:?}: write portable, avx2, avx512 or neon")]
    UnknownIsa(String),
    /// The CPU lacks the instruction set.
    #[error("this CPU does not have {0}; its best is {best}", best = Isa::best())]
    UnavailableIsa(Isa),
    /// A conversion does not suit its tensors, or a table its conversion.
    #[error(transparent)]
    Conversion(layoutbench_layouts::Error),
    /// A conversion was given another number of values than its shape has.
    #[error("the {name} needs {needed} values, in row-major order, but has {actual}")]
    #[non_exhaustive]
    ValueCount {
        /// `scale` or `shift`.
        name: &'static str,
        /// The values in its shape; 0 if the conversion has none.
        needed: usize,
        /// The values given.
        actual: usize,
    },
    /// `bias` or `mean` was asked of a tensor that they do not work on.
    #[error(
        "bias and mean need f32 with channels (dim 1), no gaps, and no block but one of channels"
    )]
    UnsupportedChannels,
    /// `bias` was not given one scale and one shift per channel.
    #[error("bias needs one scale and one shift for each of the {0} channels")]
    TermCount(usize),
    /// The text is no recipe for the plan's job on its instruction set.
    #[error("the recipe {0:?} does not suit this job")]
    UnsuitableRecipe(String),
    /// The text is not wisdom that this release reads.
    #[error("line {line}: {reason}")]
    #[non_exhaustive]
    BadWisdom {
        /// Counted from 1.
        line: usize,
        /// What is wrong there, and the remedy.
        reason: &'static str,
    },
}
