//! Conversions: casts, scales, shifts, flips, and all moves of 4-bit types.
//!
//! A conversion has no transposes of its own. It takes a tensor in blocks that fit the first-level
//! cache, and passes each through the few stages that it needs:
//!
//! ```text
//! source -> unpack -> move -> reverse -> convert -> move -> pack or stream -> destination
//! ```
//!
//! A move is a plan of the other families, for one block. The other stages work on rows. Converting
//! comes before or after the move, so that the narrower type is moved. It is the only stage where
//! both layouts share their rows, and where the shuffles of the cast itself can split or interleave
//! a few channels.

#![allow(unsafe_code)]

mod block;
mod elements;
mod pipeline;
mod prefetch;
mod region;
mod route;
mod rows;
mod stage;
mod terms;

use std::sync::Arc;

use layoutbench_layouts::{Conversion, Descriptor};

pub use region::Region;

use crate::families::MOVES;
use crate::pieces::Piece;
use crate::planner::{Families, Schedule, Target};
use region::{DST, Job, SRC};

static CONVERSIONS: Families = &[&route::FAMILY];

/// A checked conversion, cut into regions.
pub struct Regions {
    job: Job,
    /// `None` if there would be too many.
    all: Option<Vec<Region>>,
}

impl Regions {
    /// `terms` has the scale's values and the shift's.
    pub fn new(
        src: &Descriptor,
        dst: &Descriptor,
        conversion: &Conversion,
        terms: [&[f32]; 2],
    ) -> Self {
        let job = Job::new(src.dtype(), dst.dtype(), terms);
        let all = region::cut(&job, src, dst, conversion);
        Self { job, all }
    }

    /// Only the padding of a layout.
    pub fn padding(layout: &Descriptor) -> Self {
        let job = Job::new(layout.dtype(), layout.dtype(), [&[], &[]]);
        let all = region::cut(&job, layout, layout, &Conversion::default());
        Self {
            job,
            all: all.map(|all| all.into_iter().flat_map(Region::padding).collect()),
        }
    }

    /// Whether two blocks could write halves of one byte, so that one thread must write them all.
    pub fn share_bytes(&self) -> bool {
        let are_whole = |all: &Vec<Region>| all.iter().all(|region| region.has_whole_bytes(DST));
        self.job.to.bits() == 4 && !self.all.as_ref().is_some_and(are_whole)
    }

    /// Takes what the regions were cut from; no source for padding alone.
    pub fn schedule(
        self,
        src: Option<&Descriptor>,
        dst: &Descriptor,
        conversion: &Conversion,
        target: &Target,
    ) -> Schedule {
        let shares_bytes = self.share_bytes();
        let Some(all) = self.all else {
            return elements::schedule(self.job, src, dst, conversion, target);
        };
        let src_bytes = src.unwrap_or(dst).byte_size();
        let moves = all.iter().map(|region| region.as_move(src_bytes));
        if let Some(pieces) = moves.collect() {
            return Schedule::new(pieces, MOVES, target);
        }
        let piece = |region: Region| Piece {
            src: region.byte_offset(SRC),
            dst: region.byte_offset(DST),
            width: dst.dtype().bytes_for(region.places()),
            src_bytes,
            region: Some(Arc::new(Region {
                shares_bytes,
                ..region.in_squares().unwrap_or(region)
            })),
            ..Piece::default()
        };
        Schedule::new(all.into_iter().map(piece).collect(), CONVERSIONS, target)
    }
}
