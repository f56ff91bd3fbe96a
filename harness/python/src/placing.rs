//! `take`, `scatter` and `pad`: copies by a table of indices, and into a border.

#![expect(clippy::too_many_arguments, reason = "they are Python's keywords")]

use layoutbench_layouts::{DType, Descriptor};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyInt;

use crate::copy::{thread_count, write};
use crate::indices::{Indices, read_widths};
use crate::memory::{Destination, Memory, Source};
use crate::strided::{Operands, Placement, zeroed};
use crate::view::{View, shape};
use crate::{plans, terms, value_error};

/// Return the entries of `array` that `indices` name along `axis`, as `numpy.take` does.
///
/// They go into `out`, or else into a new array of `dtype`, which is by default that of `array`.
/// `scale` and `shift` broadcast to the result. They and `threads` are as in `copy`.
///
/// Raises `IndexError`, and writes nothing, if an index is out of range.
#[pyfunction]
#[pyo3(signature = (array, indices, axis=0, out=None, *, dtype=None, scale=None, shift=None, threads=1))]
pub(crate) fn take<'py>(
    array: &Bound<'py, PyAny>,
    indices: &Bound<PyAny>,
    axis: Option<isize>,
    out: Option<&Bound<'py, PyAny>>,
    dtype: Option<&Bound<'py, PyAny>>,
    scale: Option<&Bound<PyAny>>,
    shift: Option<&Bound<PyAny>>,
    #[pyo3(from_py_with = thread_count)] threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let array = match axis {
        Some(_) => array,
        None => &array.call_method1("reshape", (-1,))?,
    };
    let (mut from, src_memory) = Memory::of(array, "array")?;
    if from.dims.is_empty() {
        from = from.broadcast(&[1]);
    }
    let indices = Indices::read(indices, &from.dims, axis.unwrap_or(0))?;
    let (out, to, memory) = result(array, from.dtype, &indices.picked, dtype, out)?;
    let terms = indices.terms([to.dtype, from.dtype], [scale, shift])?;
    let placement = Placement::Gather(indices.dim, &indices.table);
    write(&out, memory, &src_memory, &to.dims, |target, source| {
        if let Some(merged) = indices.merged(&to) {
            return Operands::new(&merged, &from, &terms, placement, threads).run(target, source);
        }
        let staged = View::row_major(to.dtype, &to.dims);
        let (merged, mut bytes) = (
            indices.merged(&staged).expect("it is row-major"),
            zeroed(staged.span())?,
        );
        Operands::new(&merged, &from, &terms, placement, threads)
            .run(Destination::new(&mut bytes), source)?;
        Operands::plain(&to, &staged, threads).run(target, Source::new(&bytes))
    })?;
    Ok(out)
}

/// Write `src` to the entries of `dst` that `indices` name along `axis`. The others stay as they are.
///
/// It is the inverse of `take`. `src`, `scale` and `shift` broadcast to the shape that `take`
/// would return. The last two and `threads` are as in `copy`.
///
/// Raises `IndexError` if an index is out of range, and `ValueError` if two name the same entry.
/// Nothing is written then.
#[pyfunction]
#[pyo3(signature = (dst, indices, src, axis=0, *, scale=None, shift=None, threads=1))]
pub(crate) fn scatter(
    dst: &Bound<PyAny>,
    indices: &Bound<PyAny>,
    src: &Bound<PyAny>,
    axis: isize,
    scale: Option<&Bound<PyAny>>,
    shift: Option<&Bound<PyAny>>,
    #[pyo3(from_py_with = thread_count)] threads: usize,
) -> PyResult<()> {
    let (to, memory) = Memory::of(dst, "dst")?;
    let (from, src_memory) = Memory::of(src, "src")?;
    let indices = Indices::read(indices, &to.dims, axis)?;
    from.check_broadcast("src", indices.shape())?;
    let terms = indices.terms([to.dtype, from.dtype], [scale, shift])?;
    let placement = Placement::Scatter(indices.dim, &indices.table);
    let written = write(
        dst,
        memory,
        &src_memory,
        &indices.picked,
        |target, source| {
            let staged;
            let (from, source) = match indices.merged(&from) {
                Some(merged) => (merged, source),
                None => {
                    staged = indices.merged_copy(&from, source)?;
                    (staged.view, Source::new(&staged.bytes))
                }
            };
            Operands::new(&to, &from, &terms, placement, threads).run(target, source)
        },
    );
    if written.is_err() || to.is_empty() {
        indices.check_distinct()?;
    }
    written
}

/// Return `array` inside a border of `value`, as `numpy.pad` does.
///
/// `widths` is one number, one pair `(before, after)`, a pair for each axis, or a dict from axes to
/// numbers or pairs. The result goes into `out`, or else into a new array of `dtype`, which is by
/// default that of `array`. `scale` and `shift` broadcast to `array`, and do not apply to the
/// border. They and `threads` are as in `copy`.
#[pyfunction]
#[pyo3(
    signature = (array, widths, value=None, out=None, *, dtype=None, scale=None, shift=None, threads=1),
    text_signature = "(array, widths, value=0, out=None, *, dtype=None, scale=None, shift=None, threads=1)"
)]
pub(crate) fn pad<'py>(
    array: &Bound<'py, PyAny>,
    widths: &Bound<PyAny>,
    value: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
    dtype: Option<&Bound<'py, PyAny>>,
    scale: Option<&Bound<PyAny>>,
    shift: Option<&Bound<PyAny>>,
    #[pyo3(from_py_with = thread_count)] threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    static ELEMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (from, src_memory) = Memory::of(array, "array")?;
    let widths = read_widths(widths, from.dims.len())?;
    let padded = |(&extent, widths): (&usize, &[usize; 2])| {
        widths
            .iter()
            .fold(extent, |sum, &it| sum.saturating_add(it))
    };
    let dims = Vec::from_iter(from.dims.iter().zip(&widths).map(padded));
    let (out, to, memory) = result(array, from.dtype, &dims, dtype, out)?;
    let terms = terms::read(
        [to.dtype, from.dtype],
        ("array's shape", &from.dims),
        [scale, shift],
    )?;
    let is_zero =
        |value: &Bound<PyAny>| value.is_instance_of::<PyInt>() && matches!(value.extract(), Ok(0));
    let element: Vec<u8> = match value.filter(|value| !is_zero(value)) {
        Some(value) => (ELEMENT.import(out.py(), "layoutbench._arrays", "element")?)
            .call1((&out, value, to.dtype.name()))?
            .extract()?,
        None => vec![0; to.dtype.size()],
    };
    write(&out, memory, &src_memory, &dims, |mut target, source| {
        if element.iter().all(|&byte| byte == 0) && !from.is_empty() {
            let border = Placement::Border(&widths);
            return Operands::new(&to, &from, &terms, border, threads).run(target, source);
        }
        let mut parts = interior_and_slabs(&to, &widths)?;
        // The interior goes first, since the array may lie where the border will.
        let (interior, offset) = parts.remove(0);
        Operands::new(&interior, &from, &terms, Placement::Plain, threads)
            .run(target.skip(offset), source)?;
        let value = View::row_major(to.dtype, &[]);
        parts.iter().try_for_each(|(slab, offset)| {
            Operands::plain(slab, &value, threads).run(target.skip(*offset), Source::new(&element))
        })
    })?;
    Ok(out)
}

/// Parts that cover `whole` once, each with its offset.
fn interior_and_slabs(whole: &View, widths: &[[usize; 2]]) -> PyResult<Vec<(View, usize)>> {
    // No plan sees more than one part, so none can tell whether two share memory.
    let strides = Vec::from_iter(whole.strides.iter().map(|stride| stride.unsigned_abs()));
    if Descriptor::strided(DType::U8, &whole.dims, &strides).is_ok_and(|it| it.has_overlap()) {
        return Err(plans::overlapping_destination());
    }
    let mut parts = vec![(whole.clone(), 0)];
    for (dim, &[before, after]) in widths.iter().enumerate() {
        let ((rest, offset), end) = (&parts[0], whole.dims[dim]);
        let [inside, first, last] = [before..end - after, 0..before, end - after..end]
            .map(|indices| rest.part(dim, indices))
            .map(|(part, skipped)| (part, offset + skipped));
        parts[0] = inside;
        parts.extend([first, last]);
    }
    Ok(parts)
}

/// `out`, or else a new array of the kind of `like`, with its view and its memory.
fn result<'py>(
    like: &Bound<'py, PyAny>,
    default: DType,
    dims: &[usize],
    dtype: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, PyAny>, View, Memory<'py>)> {
    static RESULT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let out = match (out, dtype) {
        (Some(out), None) => out.clone(),
        _ => (RESULT.import(like.py(), "layoutbench._arrays", "result")?).call1((
            like,
            dims,
            default.name(),
            dtype,
            out,
        ))?,
    };
    let (view, memory) = Memory::of(&out, "out")?;
    if view.dims != dims {
        let (found, wanted) = (shape(&view.dims), shape(dims));
        return Err(value_error(format!(
            "out has shape {found}, but the result has shape {wanted}"
        )));
    }
    Ok((out, view, memory))
}
