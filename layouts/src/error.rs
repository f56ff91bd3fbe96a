use crate::{DType, MAX_RANK};

/// Why a type, a layout or a buffer was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Text that does not spell a type, dims or a layout of the tensor's rank.
    #[error("bad {kind} `{text}`: {cause}{}", did_you_mean(.nearest))]
    #[non_exhaustive]
    Spelling {
        /// `type`, `dims`, `layout`, `shape` or `option`.
        kind: &'static str,
        /// The text, cut short if it is very long.
        text: String,
        /// What is wrong with it.
        cause: String,
        /// The nearest spelling that is valid in its place.
        nearest: Option<String>,
    },
    /// A tensor with no dims or more than [`MAX_RANK`].
    #[error("a tensor has 1 to {MAX_RANK} dims, not {0}")]
    Rank(usize),
    /// Parts that do not make a layout, such as an order that names a dim twice.
    #[error("{0}")]
    Layout(String),
    /// The size in bytes exceeds `isize::MAX`.
    #[error(
        "the size overflows: with its padding and gaps a tensor may span at most {} bytes",
        isize::MAX
    )]
    Overflow,
    /// A source and a destination that are not the same tensor.
    #[error("the source and the destination differ in type or dims; only `convert` changes a type")]
    Mismatch,
    /// A conversion that does not suit its tensors, with the cause and a valid form.
    #[error("{0}")]
    Conversion(String),
    /// A table that does not suit its move, with the index at fault.
    #[error("{0}")]
    Table(String),
    /// A destination in which two indices share an address.
    #[error("the destination's elements overlap; each stride must clear the dims inside it")]
    Overlap,
    /// An operation on channels was given something other than `f32` of rank 2 or more.
    #[error("bias and mean need an f32 tensor of 2 or more dims, the second being the channels")]
    Channels,
    /// A slice of the wrong length.
    #[error("a slice of length {got} was given where {needed} is needed")]
    #[non_exhaustive]
    Length {
        /// The length needed.
        needed: usize,
        /// The length given.
        got: usize,
    },
    /// A Rust type whose size is not that of the tensor's elements.
    #[error("{dtype} elements take {} bytes, not {got}", .dtype.bits() as f32 / 8.0)]
    #[non_exhaustive]
    ElementSize {
        /// The tensor's type.
        dtype: DType,
        /// The size of the Rust type.
        got: usize,
    },
    /// The system refused this many bytes.
    #[error("cannot allocate {0} bytes")]
    Allocation(usize),
}

impl Error {
    pub(crate) fn spelling(
        kind: &'static str,
        text: &str,
        cause: impl Into<String>,
        nearest: Option<String>,
    ) -> Self {
        const SHOWN: usize = 80;
        let mut shown: String = text.chars().take(SHOWN).collect();
        if shown.len() < text.len() {
            shown += "...";
        }
        Self::Spelling {
            kind,
            text: shown,
            cause: cause.into(),
            nearest,
        }
    }

    pub(crate) fn unless_holds(bytes: &[u8], needed: usize) -> Result<(), Self> {
        let got = bytes.len();
        if got < needed {
            return Err(Self::Length { needed, got });
        }
        Ok(())
    }

    pub(crate) fn unless_length(got: usize, needed: usize) -> Result<(), Self> {
        if got != needed {
            return Err(Self::Length { needed, got });
        }
        Ok(())
    }
}

fn did_you_mean(nearest: &Option<String>) -> String {
    nearest
        .as_ref()
        .map_or_else(String::new, |text| format!("; did you mean `{text}`?"))
}
