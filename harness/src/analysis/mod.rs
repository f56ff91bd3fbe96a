//! Rows to findings, as plain values.

pub(crate) mod compare;
mod conditions;
mod data;
pub(crate) mod doubts;
pub(crate) mod drift;
pub(crate) mod history;
pub(crate) mod layouts;
pub(crate) mod machine;
pub(crate) mod numa;
pub(crate) mod ratios;
pub(crate) mod replay;
mod sources;
pub(crate) mod stats;
pub(crate) mod survey;
pub(crate) mod sweeps;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod why;

pub(crate) use conditions::{Conditions, Variation};
pub(crate) use data::{Contender, Data, Point};
pub(crate) use sources::{Source, open};
