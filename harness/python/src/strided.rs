//! A copy between any two views, reduced to jobs that the kernels take.

use std::cmp::Reverse;

use layoutbench_layouts::{DType, MAX_RANK};
use pyo3::PyResult;
use pyo3::exceptions::{PyMemoryError, PyTypeError};

use crate::dtypes::{self, ByteOrder};
use crate::memory::{Destination, Source};
use crate::plans::{self, Axis, Job, Shape};
use crate::terms::Term;
use crate::view::View;

/// `src`, the scale and the shift all broadcast to `dst`.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub dst: &'a View,
    pub src: &'a View,
    pub terms: [Option<&'a Term>; 2],
    pub threads: usize,
}

/// An axis, with the strides in bytes of the destination, the source, the scale and the shift.
#[derive(Clone, Copy)]
struct Loop {
    extent: usize,
    strides: [isize; 4],
}

const DST: usize = 0;
const SRC: usize = 1;
const TERMS: [usize; 2] = [2, 3];

impl<'a> Operands<'a> {
    pub fn plain(dst: &'a View, src: &'a View, threads: usize) -> Self {
        Self {
            dst,
            src,
            terms: [None; 2],
            threads,
        }
    }

    /// What the kernels cannot take as it is goes through a temporary copy.
    pub fn run(self, mut dst: Destination, src: Source) -> PyResult<()> {
        if self.dst.is_empty() {
            return Ok(());
        }
        let types = [self.dst.dtype, self.src.dtype];
        let moves_bits = types[DST] == types[SRC]
            && self.dst.order == self.src.order
            && self.terms.iter().all(Option::is_none);
        let is_truth = types[SRC] == DType::Bool && !moves_bits;
        if dst.overlaps(src) || is_truth || !(moves_bits || self.src.is_native()) {
            let (mut view, mut staged) = stage(self.src, src, self.threads)?;
            if is_truth {
                // Any byte but 0 is true.
                staged.iter_mut().for_each(|byte| *byte = (*byte).min(1));
                view.dtype = DType::U8;
            }
            return Operands { src: &view, ..self }.run(dst, Source::new(&staged));
        }
        if !(moves_bits || self.dst.is_native()) {
            let mut view = View::row_major(self.dst.dtype, &self.dst.dims);
            let mut staged = zeroed(view.span())?;
            Operands { dst: &view, ..self }.run(Destination::new(&mut staged), src)?;
            set_order(&mut view, &mut staged, self.dst.order);
            return Operands::plain(self.dst, &view, self.threads).run(dst, Source::new(&staged));
        }
        if self.dst.steps_by_whole_elements() && self.src.steps_by_whole_elements() {
            return self.run_loops(types, &self.loops(None), &mut dst, src);
        }
        let bytes = Loop {
            extent: types[DST].size(),
            strides: [1, 1, 0, 0],
        };
        self.run_loops([DType::U8; 2], &self.loops(Some(bytes)), &mut dst, src)
    }

    /// As few loops as cover the operands, in the order of the destination and forwards through it.
    fn loops(&self, innermost: Option<Loop>) -> Vec<Loop> {
        let rank = self.dst.dims.len();
        let [scale, shift] = self.terms.map(|term| term.map(|term| &term.view));
        let views = [Some(self.dst), Some(self.src), scale, shift];
        let along = |dim: usize| {
            let strides = views.map(|view| view.map_or(0, |view| view.broadcast_stride(dim, rank)));
            let direction = if strides[DST] < 0 { -1 } else { 1 };
            Loop {
                extent: self.dst.dims[dim],
                strides: strides.map(|stride| stride * direction),
            }
        };
        let mut loops = Vec::with_capacity(rank + 1);
        loops.extend(
            (0..rank)
                .map(along)
                .chain(innermost)
                .filter(|each| each.extent > 1),
        );
        loops.sort_by_key(|each| Reverse(each.strides[DST]));
        loops.dedup_by(|inner, outer| {
            let end = inner
                .strides
                .map(|stride| stride.checked_mul(inner.extent as isize));
            let continues = inner.strides[DST] != 0 && end == outer.strides.map(Some);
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
        plans::run(job, dst.skip(starts[DST]), src.skip(starts[SRC]))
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
    if each.strides[side] == size as isize && !inner.iter().any(varies) {
        return values.extend_from_slice(&bytes[..each.extent * size]);
    }
    for index in 0..each.extent {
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

/// A compact copy of the source in this machine's byte order, which broadcasts as the source does.
fn stage(from: &View, src: Source, threads: usize) -> PyResult<(View, Vec<u8>)> {
    let mut view = from.compacted(from.dtype);
    view.order = from.order;
    let mut bytes = zeroed(view.span())?;
    Operands::plain(&view, &from.unbroadcast(), threads).run(Destination::new(&mut bytes), src)?;
    set_order(&mut view, &mut bytes, ByteOrder::Native);
    Ok((view, bytes))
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
