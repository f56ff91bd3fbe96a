//! `copy`, and the moves into and out of blocked layouts.

use layoutbench_layouts::{Conversion, DType, Descriptor, Flips};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::memory::Memory;
use crate::plans::{self, Job, Shape};
use crate::strided::{self, Operands};
use crate::terms::{self, Term};
use crate::view::View;
use crate::{torch, value_error};

/// A smaller copy ends before another thread could take the GIL, and taking it back can cost
/// milliseconds.
const FEWEST_ELEMENTS_WITHOUT_GIL: usize = 1024;

/// Write `cast(src * scale + shift)` into `dst`, in one pass.
///
/// As in `numpy.copyto`, `src` broadcasts to `dst`, and the two may overlap. Both are arrays on
/// the CPU with the buffer protocol or DLPack, and with any strides.
///
/// `scale` and `shift` are numbers, or arrays that broadcast to `dst`. They and the arithmetic are
/// in float32, or in float64 if either type has 64 bits. Casts round to nearest even; to an integer
/// they saturate, and NaN gives 0.
///
/// `threads` is the most that may work on it. The GIL is released.
///
/// Raises `TypeError` or `ValueError`, and writes nothing, for a wrong type, shape or device, or
/// a read-only `dst`.
#[pyfunction]
#[pyo3(signature = (dst, src, scale=None, shift=None, threads=1))]
pub(crate) fn copy(
    dst: &Bound<PyAny>,
    src: &Bound<PyAny>,
    scale: Option<&Bound<PyAny>>,
    shift: Option<&Bound<PyAny>>,
    #[pyo3(from_py_with = thread_count)] threads: usize,
) -> PyResult<()> {
    let py = dst.py();
    let (to, mut dst_memory) = Memory::of(dst, "dst")?;
    let (from, src_memory) = Memory::of(src, "src")?;
    let [scale, shift] = check(&to, &from, scale, shift)?;
    let (target, source) = (dst_memory.destination()?, src_memory.source());
    let operands = Operands {
        dst: &to,
        src: &from,
        terms: [scale.as_ref(), shift.as_ref()],
        threads,
    };
    without_gil(py, &to.dims, move || operands.run(target, source))?;
    match dst_memory.is_from_dlpack() {
        true => torch::mark_written(dst),
        false => Ok(()),
    }
}

/// Checks the shapes and types of a copy, and reads its scale and shift.
pub(crate) fn check(
    dst: &View,
    src: &View,
    scale: Option<&Bound<PyAny>>,
    shift: Option<&Bound<PyAny>>,
) -> PyResult<[Option<Term>; 2]> {
    src.check_broadcast("src", &dst.dims)?;
    strided::check_types(src.dtype, dst.dtype, scale.or(shift).is_some())?;
    let dtype = terms::arithmetic_type(dst.dtype, src.dtype);
    let read = |term: Option<_>, name| {
        term.map(|term| Term::read(term, name, &dst.dims, dtype))
            .transpose()
    };
    Ok([read(scale, "scale")?, read(shift, "shift")?])
}

/// The shape of the row-major array that holds a tensor of `dims` in `layout`.
#[pyfunction]
pub(crate) fn packed_shape(dims: Vec<usize>, layout: &str) -> PyResult<Vec<usize>> {
    let layout = Descriptor::new(DType::U8, &dims, layout).map_err(value_error)?;
    if layout.has_gaps() {
        return Err(value_error(
            "a packed layout has no gaps; copy into a view instead",
        ));
    }
    let mut outer = layout.padded_dims().to_vec();
    for block in layout.blocks() {
        outer[block.dim] /= block.size;
    }
    let outer = layout.order().iter().map(|&dim| outer[dim]);
    Ok(outer
        .chain(layout.blocks().iter().map(|block| block.size))
        .collect())
}

/// Fills `packed`, which is row-major and apart from `array`.
#[pyfunction]
pub(crate) fn pack(
    packed: &Bound<PyAny>,
    array: &Bound<PyAny>,
    layout: &str,
    #[pyo3(from_py_with = thread_count)] threads: usize,
) -> PyResult<()> {
    move_described(packed, array, threads, |_, from| {
        let (src, flips) = descriptor(from)?;
        Ok((src.with_layout(layout).map_err(value_error)?, src, flips))
    })
}

/// The inverse of `pack`; both arrays are row-major.
#[pyfunction]
pub(crate) fn unpack(
    array: &Bound<PyAny>,
    packed: &Bound<PyAny>,
    layout: &str,
    #[pyo3(from_py_with = thread_count)] threads: usize,
) -> PyResult<()> {
    move_described(array, packed, threads, |to, _| {
        let (dst, _) = descriptor(to)?;
        let src = dst.with_layout(layout).map_err(value_error)?;
        Ok((dst, src, Flips::NONE))
    })
}

fn move_described(
    dst: &Bound<PyAny>,
    src: &Bound<PyAny>,
    threads: usize,
    describe: impl FnOnce(&View, &View) -> PyResult<(Descriptor, Descriptor, Flips)>,
) -> PyResult<()> {
    let py = dst.py();
    let (to, mut dst_memory) = Memory::of(dst, "dst")?;
    let (from, src_memory) = Memory::of(src, "array")?;
    let (target, source) = (dst_memory.destination()?, src_memory.source());
    let (dst_layout, src_layout, flips) = describe(&to, &from)?;
    let conversion = Conversion::default().with_flips(flips);
    let shape = Shape::Described(Box::new((dst_layout, src_layout, conversion)));
    let job = Job {
        shape,
        terms: Default::default(),
        threads,
    };
    if target.overlaps(source) {
        return Err(value_error("the arrays overlap"));
    }
    without_gil(py, &to.dims, move || plans::run(job, target, source))
}

/// The view as the kernels describe it, and the dims that run backwards through it.
pub(crate) fn descriptor(view: &View) -> PyResult<(Descriptor, Flips)> {
    if !view.is_native() {
        return Err(value_error(
            "the strides are not whole elements, or the bytes are not in this machine's order: \
             make a copy with `contiguous` first",
        ));
    }
    let size = view.dtype.size() as isize;
    let strides = Vec::from_iter(view.strides.iter().map(|stride| stride / size));
    Descriptor::signed_strides(view.dtype, &view.dims, &strides).map_err(value_error)
}

pub(crate) fn thread_count(threads: &Bound<PyAny>) -> PyResult<usize> {
    match threads.extract::<isize>() {
        Ok(count @ 1..) => Ok(count as usize),
        Err(error) if error.is_instance_of::<PyTypeError>(threads.py()) => Err(error),
        _ => Err(value_error(format!(
            "threads is {threads}; give a count of 1 or more"
        ))),
    }
}

fn without_gil<T: Send>(py: Python, dims: &[usize], work: impl FnOnce() -> T + Send) -> T {
    match dims.iter().copied().fold(1, usize::saturating_mul) {
        ..FEWEST_ELEMENTS_WITHOUT_GIL => work(),
        _ => py.detach(work),
    }
}
