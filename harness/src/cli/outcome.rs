//! The exit status.

/// How a command ended. Of several outcomes, the greatest applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Success,
    /// A comparison lacks evidence on a case that needs it.
    Undecided,
    /// Bad input, a failed build, or nothing could be measured. Any `Err` counts as this.
    Unusable,
    /// A regression, a wrong output or a crashed engine.
    Failed,
}

impl Outcome {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Unusable => 2,
            Self::Undecided => 3,
        }
    }
}
