//! The ndarray crate as its users would call it: `assign` between two views, or a parallel `Zip`.

use layoutbench_layouts::Tables;
use ndarray::{
    ArrayView, ArrayViewMut, Axis, Dimension, Ix5, IxDyn, ShapeBuilder, ShapeError, Zip,
};

use super::{Declined, Engine, Planned, RunFailed, Setup};
use crate::cases::Case;

pub(super) const NAME: &str = "ndarray";

pub(super) struct Ndarray;

impl Engine for Ndarray {
    fn name(&self) -> &str {
        NAME
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        if !(case.src.blocks().is_empty() && case.dst.blocks().is_empty()) {
            return Err(Declined("ndarray has no blocked layouts".into()));
        }
        let dtype = case.src.dtype();
        let keeps_bits = dtype == case.dst.dtype() && !case.conversion.has_arithmetic();
        if !(case.op.is_move() && keeps_bits) {
            return Err(Declined(
                "ndarray takes part in copies, reorders and flips only".into(),
            ));
        }
        if case.conversion.changes_extents() {
            return Err(Declined("ndarray takes no tables or borders here".into()));
        }
        if dtype.bits() < 8 {
            return Err(Declined("ndarray has no 4-bit types".into()));
        }
        // A rank known at compile time is what most users have, and is the faster.
        Ok(if case.src.rank() <= 5 {
            Box::new(Assignment::new(case, setup, Ix5::zeros(5)))
        } else {
            Box::new(Assignment::new(case, setup, IxDyn::zeros(case.src.rank())))
        })
    }
}

/// The axes stand in the destination's order, as after `permuted_axes`.
struct Assignment<D> {
    shape: D,
    src_strides: D,
    dst_strides: D,
    flipped: Vec<Axis>,
    element_bytes: usize,
    parallel: bool,
}

impl<D: Dimension> Assignment<D> {
    fn new(case: &Case, setup: &Setup, axes: D) -> Self {
        let order = case.dst.order();
        let arranged = |values: &[usize]| {
            let mut arranged = axes.clone();
            let (unused, used) = arranged.slice_mut().split_at_mut(axes.ndim() - order.len());
            unused.fill(1);
            for (slot, &dim) in used.iter_mut().zip(order) {
                *slot = values[dim];
            }
            arranged
        };
        Self {
            shape: arranged(case.dst.dims()),
            src_strides: arranged(case.src.strides()),
            dst_strides: arranged(case.dst.strides()),
            flipped: (0..order.len())
                .filter(|&place| case.conversion.flips().contains(order[place]))
                .map(|place| Axis(axes.ndim() - order.len() + place))
                .collect(),
            element_bytes: case.dst.dtype().size(),
            parallel: setup.threads > 1,
        }
    }

    fn assign<const N: usize>(&self, src: &[u8], dst: &mut [u8]) -> Result<(), ShapeError> {
        let shape = |strides: &D| self.shape.clone().strides(strides.clone());
        let mut src = ArrayView::from_shape(shape(&self.src_strides), src.as_chunks::<N>().0)?;
        self.flipped.iter().for_each(|&axis| src.invert_axis(axis));
        let mut dst = ArrayViewMut::from_shape(shape(&self.dst_strides), dst.as_chunks_mut().0)?;
        if self.parallel {
            Zip::from(dst).and(src).par_for_each(|to, from| *to = *from);
        } else {
            dst.assign(&src);
        }
        Ok(())
    }
}

impl<D: Dimension> Planned for Assignment<D> {
    fn run(&mut self, _: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        let assigned = match self.element_bytes {
            1 => self.assign::<1>(src, dst),
            2 => self.assign::<2>(src, dst),
            4 => self.assign::<4>(src, dst),
            8 => self.assign::<8>(src, dst),
            _ => self.assign::<16>(src, dst),
        };
        assigned.map_err(|error| RunFailed(error.to_string()))
    }
}
