//! Inputs that real data holds, and that some good kernels get wrong by design.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Probe {
    Nan,
    Infinity,
    NegativeZero,
    Subnormal,
    /// Numbers beyond `f8_e4m3`, or beyond an integer type, saturate to the very last bit.
    Overflow,
    /// Both buffers are aligned to an element and no further.
    Alignment,
    /// The source ends at an unreadable page.
    PageEnd,
}

impl Probe {
    pub const ALL: [Self; 7] = [
        Self::Nan,
        Self::Infinity,
        Self::NegativeZero,
        Self::Subnormal,
        Self::Overflow,
        Self::Alignment,
        Self::PageEnd,
    ];

    /// Kernels fail these by crashing.
    pub fn is_of_addresses(self) -> bool {
        matches!(self, Self::Alignment | Self::PageEnd)
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nan => "NaN",
            Self::Infinity => "infinities",
            Self::NegativeZero => "-0",
            Self::Subnormal => "subnormals",
            Self::Overflow => "overflow",
            Self::Alignment => "buffers aligned only to an element",
            Self::PageEnd => "a source that ends at an unreadable page",
        })
    }
}

/// The probes that were tried, each with what went wrong, or `None` if it passed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probes(pub BTreeMap<Probe, Option<String>>);

impl Probes {
    pub fn failed(&self) -> impl Iterator<Item = (Probe, &str)> {
        (self.0.iter()).filter_map(|(&probe, fault)| Some((probe, fault.as_deref()?)))
    }

    /// Names the failed probes, if there are any.
    pub fn note(&self) -> Option<String> {
        describe(self.failed())
    }

    /// Names the probes that fail here and that `base` passed, if there are any.
    pub fn lost_since(&self, base: &Self) -> Option<String> {
        describe((self.failed()).filter(|(probe, _)| base.0.get(probe) == Some(&None)))
    }
}

fn describe<'a>(failed: impl Iterator<Item = (Probe, &'a str)>) -> Option<String> {
    let each = failed.map(|(probe, fault)| format!("fails the probe of {probe} ({fault})"));
    Some(text::joined(each, "; ")).filter(|all| !all.is_empty())
}
