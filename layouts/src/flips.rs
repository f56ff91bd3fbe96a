//! The dims that a conversion reads backwards.

use std::fmt;
use std::ops::BitXor;

use crate::{Error, MAX_RANK};

/// A set of dims to read backwards, written as their letters: `bd`.
///
/// `a ^ b` is one flip after the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flips(u32);

impl Flips {
    /// No dim.
    pub const NONE: Self = Self(0);

    /// Reads letters, in any order, of a tensor of `rank` dims.
    pub fn parse(letters: &str, rank: usize) -> Result<Self, Error> {
        let all = Self((1 << rank.min(MAX_RANK)) - 1).to_string();
        let refuse = |cause: String| {
            let last = all.chars().last().unwrap_or('a');
            let form = format!("the dims are `{all}`, in logical order, as in `flip={last}`");
            let text = format!("flip={letters}");
            Error::spelling("option", &text, format!("{cause}; {form}"), None)
        };
        if letters.is_empty() {
            return Err(refuse("it names no dim".to_owned()));
        }
        letters.chars().try_fold(Self::NONE, |flips, letter| {
            match all.find(letter.to_ascii_lowercase()) {
                None => Err(refuse(format!("there is no dim `{letter}`"))),
                Some(dim) if flips.contains(dim) => Err(refuse(format!("`{letter}` comes twice"))),
                Some(dim) => Ok(flips ^ Self(1 << dim)),
            }
        })
    }

    /// Dim `d` is flipped if bit `d` is set.
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// The inverse of [`from_bits`](Self::from_bits).
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// Whether `dim` is flipped.
    pub const fn contains(self, dim: usize) -> bool {
        dim < u32::BITS as usize && self.0 >> dim & 1 == 1
    }

    /// Whether no dim is flipped.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl BitXor for Flips {
    type Output = Self;

    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl fmt::Display for Flips {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = ('a'..='z').enumerate();
        let mut flipped = letters.filter(|&(dim, _)| self.contains(dim));
        flipped.try_for_each(|(_, letter)| write!(f, "{letter}"))
    }
}
