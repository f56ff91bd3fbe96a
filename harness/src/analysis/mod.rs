//! Rows to findings, as plain values.

pub(crate) mod compare;
mod conditions;
mod data;
pub(crate) mod layouts;
pub(crate) mod replay;
pub(crate) mod sources;
pub(crate) mod stats;

pub(crate) use conditions::{Conditions, Variation};
pub(crate) use data::{Contender, Data, Point};
pub(crate) use sources::{Source, open};
