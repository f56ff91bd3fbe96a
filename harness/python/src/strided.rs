//! A copy between any two views, reduced to jobs that the kernels take.

use std::borrow::Cow;
use std::cmp::Reverse;

use layoutbench_layouts::{DType, MAX_RANK, Tables};
use pyo3::PyResult;
use pyo3::exceptions::{PyMemoryError, PyTypeError};

use crate::dtypes::{self, ByteOrder};
use crate::memory::{Destination, Source};
use crate::plans::{self, Axis, Job, Role, Shape};
use crate::terms::Term;
use crate::value_error;
use crate::view::View;

/// `src`, the scale and the shift all broadcast to `dst`, but for what the placement says.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub dst: &'a View,
    pub src: &'a View,
    pub terms: [Option<&'a Term>; 2],
    pub placement: Placement<'a>,
    pub threads: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Placement<'a> {
    Plain,
    /// Along this dim, `dst` gets these entries of `src`, which has its rank.
    Gather(usize, &'a [usize]),
    /// Along this dim, only these entries of `dst` are written.
    Scatter(usize, &'a [usize]),
    /// Along each dim, `dst` has so many zeros before the elements and after them.
    Border(&'a [[usize; 2]]),
    /// The scale and the shift have one value for each block of these extents.
    Groups(&'a [usize]),
}

/// An axis, with the strides in bytes of the destination, the source, the scale and the shift.
#[derive(Clone, Copy)]
struct Loop {
    extent: usize,
    strides: [isize; 4],
    role: Role,
}

const DST: usize = 0;
const SRC: usize = 1;
const TERMS: [usize; 2] = [2, 3];

impl<'a> Operands<'a> {
    pub fn new(
        dst: &'a View,
        src: &'a View,
        terms: &'a [Option<Term>; 2],
        placement: Placement<'a>,
        threads: usize,
    ) -> Self {
        Self {
            dst,
            src,
            terms: terms.each_ref().map(Option::as_ref),
            placement,
            threads,
        }
    }

    pub fn plain(dst: &'a View, src: &'a View, threads: usize) -> Self {
        Self::new(dst, src, &[None, None], Placement::Plain, threads)
    }

    /// What the kernels cannot take as it is goes through a temporary copy.
    pub fn run(self, mut dst: Destination, src: Source) -> PyResult<()> {
        let axes = || (0..self.dst.dims.len()).map(|dim| self.along(dim));
        if axes().any(|(extent, _)| extent == 0) {
            return Ok(());
        }
        let types = [self.dst.dtype, self.src.dtype];
        let moves_bits = types[DST] == types[SRC]
            && self.dst.order == self.src.order
            && self.terms.iter().all(Option::is_none);
        let is_truth = types[SRC] == DType::Bool && !moves_bits;
        if dst.overlaps(src) || is_truth || !(moves_bits || self.src.is_native()) {
            let (mut view, mut staged, placement) = self.stage(src)?;
            if is_truth {
                // Any byte but 0 is true.
                staged.iter_mut().for_each(|byte| *byte = (*byte).min(1));
                view.dtype = DType::U8;
            }
            return Operands {
                src: &view,
                placement,
                ..self
            }
            .run(dst, Source::new(&staged));
        }
        // The kernels take a partial block only at the end.
        let has_reversed_groups = matches!(self.placement, Placement::Groups(_))
            && (axes().zip(&self.dst.strides))
                .any(|((_, role), &stride)| role.group() > 1 && stride < 0);
        if !(moves_bits || self.dst.is_native()) || has_reversed_groups {
            let [reading, writing] = match self.placement {
                Placement::Scatter(..) | Placement::Border(_) => [Placement::Plain, self.placement],
                _ => [self.placement, Placement::Plain],
            };
            let dims = Vec::from_iter(axes().map(|(extent, _)| extent));
            let mut view = View::row_major(self.dst.dtype, &dims);
            let mut staged = zeroed(view.span())?;
            Operands {
                dst: &view,
                placement: reading,
                ..self
            }
            .run(Destination::new(&mut staged), src)?;
            set_order(&mut view, &mut staged, self.dst.order);
            return Operands::new(self.dst, &view, &[None, None], writing, self.threads)
                .run(dst, Source::new(&staged));
        }
        if self.dst.steps_by_whole_elements() && self.src.steps_by_whole_elements() {
            return self.run_loops(types, &self.loops(None), &mut dst, src);
        }
        let bytes = Loop {
            extent: types[DST].size(),
            strides: [1, 1, 0, 0],
            role: Role::Plain,
        };
        self.run_loops([DType::U8; 2], &self.loops(Some(bytes)), &mut dst, src)
    }

    /// A compact copy of what is read of the source, in this machine's byte order, and the
    /// placement that is left to do. The copy broadcasts as the source does.
    fn stage(self, src: Source) -> PyResult<(View, Vec<u8>, Placement<'a>)> {
        let (dtype, each_once) = (self.src.dtype, self.src.unbroadcast());
        let (mut view, from, [now, later]) = match self.placement {
            Placement::Gather(..) => (
                View::row_major(dtype, &self.dst.dims),
                self.src,
                [self.placement, Placement::Plain],
            ),
            _ => (
                self.src.compacted(dtype),
                &each_once,
                [Placement::Plain, self.placement],
            ),
        };
        view.order = from.order;
        let mut bytes = zeroed(view.span())?;
        Operands::new(&view, from, &[None, None], now, self.threads)
            .run(Destination::new(&mut bytes), src)?;
        set_order(&mut view, &mut bytes, ByteOrder::Native);
        Ok((view, bytes, later))
    }

    /// The number of elements that move along `dim`, and its role.
    fn along(&self, dim: usize) -> (usize, Role) {
        let (extent, rank) = (self.dst.dims[dim], self.dst.dims.len());
        let varies = |term: &&Term| term.view.broadcast_stride(dim, rank) != 0;
        match self.placement {
            Placement::Gather(paged, _) if paged == dim => {
                (extent, Role::Gather(self.src.dims[dim]))
            }
            Placement::Scatter(paged, table) if paged == dim => {
                (table.len(), Role::Scatter(extent))
            }
            Placement::Border(widths) if widths[dim] != [0; 2] => (
                extent - widths[dim][0] - widths[dim][1],
                Role::Border(widths[dim]),
            ),
            Placement::Groups(group)
                if group[dim] > 1 && self.terms.iter().flatten().any(varies) =>
            {
                (extent, Role::Group(group[dim]))
            }
            _ => (extent, Role::Plain),
        }
    }

    /// As few loops as cover the operands, in the order of the destination and forwards through it.
    fn loops(&self, innermost: Option<Loop>) -> Vec<Loop> {
        let rank = self.dst.dims.len();
        let [scale, shift] = self.terms.map(|term| term.map(|term| &term.view));
        let views = [Some(self.dst), Some(self.src), scale, shift];
        let along = |dim: usize| {
            let mut strides =
                views.map(|view| view.map_or(0, |view| view.broadcast_stride(dim, rank)));
            let (extent, mut role) = self.along(dim);
            // A paged side that runs backwards gets a mirrored table instead.
            match &mut role {
                Role::Gather(_) => strides[SRC] = strides[SRC].abs(),
                Role::Scatter(_) => strides[DST] = strides[DST].abs(),
                Role::Border(widths) if strides[DST] < 0 => widths.reverse(),
                _ => {}
            }
            let direction = if strides[DST] < 0 { -1 } else { 1 };
            Loop {
                extent,
                strides: strides.map(|stride| stride * direction),
                role,
            }
        };
        let mut loops = Vec::with_capacity(rank + 1);
        loops.extend(
            (0..rank)
                .map(along)
                .chain(innermost)
                .filter(|each| each.extent > 1 || each.role != Role::Plain),
        );
        loops.sort_by_key(|each| Reverse(each.strides[DST]));
        loops.dedup_by(|inner, outer| {
            let end = inner
                .strides
                .map(|stride| stride.checked_mul(inner.extent as isize));
            let continues = [inner.role, outer.role] == [Role::Plain; 2]
                && inner.strides[DST] != 0
                && end == outer.strides.map(Some);
            if continues {
                *outer = Loop {
                    extent: outer.extent * inner.extent,
                    ..*inner
                };
            }
            continues
        });
        loops
    }

    fn run_loops(
        &self,
        types: [DType; 2],
        loops: &[Loop],
        dst: &mut Destination,
        src: Source,
    ) -> PyResult<()> {
        if loops.len() > MAX_RANK {
            if loops.iter().any(|each| each.role != Role::Plain) {
                return Err(value_error(format!(
                    "with indices, a border or groups, at most {MAX_RANK} axes may be left once \
                     those that are contiguous in both arrays are merged"
                )));
            }
            check_nested(loops, types[DST])?;
        }
        self.run_from([0; 4], types, loops, dst, src)
    }

    /// `starts` are the lowest offsets that the loops reach in each operand.
    fn run_from(
        &self,
        starts: [usize; 4],
        types: [DType; 2],
        loops: &[Loop],
        dst: &mut Destination,
        src: Source,
    ) -> PyResult<()> {
        if let Some((outer, inner)) = loops.split_first().filter(|_| loops.len() > MAX_RANK) {
            return (0..outer.extent).try_for_each(|index| {
                let starts = std::array::from_fn(|side| starts[side] + outer.offset(side, index));
                self.run_from(starts, types, inner, dst, src)
            });
        }
        let axis = |each: &Loop| Axis {
            extent: each.extent,
            dst_stride: each.strides[DST] as usize / types[DST].size(),
            src_stride: each.strides[SRC] / types[SRC].size() as isize,
            terms_vary: TERMS.map(|side| each.strides[side] != 0),
            role: each.role,
        };
        let mut terms = [Vec::new(), Vec::new()];
        for ((values, term), side) in terms.iter_mut().zip(self.terms).zip(TERMS) {
            if let Some(term) = term {
                values.reserve_exact(term.bytes.len());
                let size = term.view.dtype.size();
                gather(loops, side, size, &term.bytes[starts[side]..], values);
            }
        }
        let shape = Shape::Strided {
            to: types[DST],
            from: types[SRC],
            axes: loops.iter().map(axis).collect(),
        };
        let job = Job {
            shape,
            terms,
            threads: self.threads,
        };
        let (gather, scatter) = match self.placement {
            Placement::Gather(dim, table) => (from_lowest(table, self.src, dim), Cow::default()),
            Placement::Scatter(dim, table) => (Cow::default(), from_lowest(table, self.dst, dim)),
            _ => Default::default(),
        };
        let tables = Tables {
            gather: &gather,
            scatter: &scatter,
        };
        plans::run(job, tables, dst.skip(starts[DST]), src.skip(starts[SRC]))
    }
}

/// The entries of `view` that `table` names, counted from the one at the lowest address.
fn from_lowest<'a>(table: &'a [usize], view: &View, dim: usize) -> Cow<'a, [usize]> {
    match view.strides[dim] < 0 {
        true => table
            .iter()
            .map(|entry| view.dims[dim] - 1 - entry)
            .collect(),
        false => table.into(),
    }
}

impl Loop {
    /// From the lowest offset that the loop reaches.
    fn offset(&self, side: usize, index: usize) -> usize {
        let stride = self.strides[side];
        let steps = if stride < 0 {
            self.extent - 1 - index
        } else {
            index
        };
        steps * stride.unsigned_abs()
    }
}

/// Appends a term's values, of `size` bytes each, in the order that the loops first meet them.
fn gather(loops: &[Loop], side: usize, size: usize, bytes: &[u8], values: &mut Vec<u8>) {
    let varies = |each: &Loop| each.strides[side] != 0;
    let Some(at) = loops.iter().position(varies) else {
        return values.extend_from_slice(&bytes[..size]);
    };
    let (each, inner) = (loops[at], &loops[at + 1..]);
    let count = each.extent.div_ceil(each.role.group());
    if each.strides[side] == size as isize && !inner.iter().any(varies) {
        return values.extend_from_slice(&bytes[..count * size]);
    }
    for index in 0..count {
        gather(
            inner,
            side,
            size,
            &bytes[each.offset(side, index)..],
            values,
        );
    }
}

/// The kernels see only the inner loops, so they cannot tell whether the outer ones write an
/// element twice. None does if each steps over all that is inside it.
fn check_nested(loops: &[Loop], dtype: DType) -> PyResult<()> {
    let mut inside = dtype.size();
    for (depth, each) in loops.iter().rev().enumerate() {
        if depth >= MAX_RANK && (each.strides[DST] as usize) < inside {
            return Err(plans::overlapping_destination());
        }
        inside += each.offset(DST, each.extent - 1);
    }
    Ok(())
}

/// For a view without gaps.
fn set_order(view: &mut View, bytes: &mut [u8], order: ByteOrder) {
    if std::mem::replace(&mut view.order, order) != order {
        dtypes::swap_bytes(view.dtype, bytes);
    }
}

pub(crate) fn zeroed(len: usize) -> PyResult<Vec<u8>> {
    let mut bytes = Vec::new();
    let refused = |_| PyMemoryError::new_err(format!("cannot allocate {len} bytes"));
    bytes.try_reserve_exact(len).map_err(refused)?;
    bytes.resize(len, 0);
    Ok(bytes)
}

pub(crate) fn check_types(from: DType, to: DType, has_arithmetic: bool) -> PyResult<()> {
    let counts_truths = from == DType::Bool && to.is_convertible();
    match [from, to].into_iter().find(|dtype| !dtype.is_convertible()) {
        _ if counts_truths => Ok(()),
        Some(dtype) if from != to || has_arithmetic => Err(PyTypeError::new_err(format!(
            "cannot convert {from} to {to}: {dtype} can only be copied as it is, with no other \
             type, scale or shift"
        ))),
        _ => Ok(()),
    }
}
