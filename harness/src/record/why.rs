//! Which rows of a `why` run stand for which change to its case.

use serde::{Deserialize, Serialize};

use super::Key;
use crate::cases::Change;

/// One variant. Its row may serve several, and all rows have one sample from each round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub change: Change,
    /// Without the instruction set.
    #[serde(flatten)]
    pub key: Key,
}
