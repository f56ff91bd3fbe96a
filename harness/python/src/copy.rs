//! `copy`, and the moves into and out of blocked layouts.

use layoutbench_layouts::{DType, Descriptor, Flips, Tables};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::indices::Integers;
use crate::memory::{Destination, Memory, Source};
use crate::plans::{self, Job, Shape};
use crate::strided::{Operands, Placement};
use crate::terms::{self, Term};
use crate::view::View;
use crate::{torch, value_error};

/// A smaller copy ends before another thread could take the GIL, and taking it back can cost
/// milliseconds.
const FEWEST_ELEMENTS_WITHOUT_GIL: usize = 1024;

pub(crate) const DST_SHAPE: &str = "dst's shape";

/// Write `cast(src * scale + shift)` into `dst`, in one pass.
///
/// As in `numpy.copyto`, `src` broadcasts to `dst`, and the two may overlap. Both are arrays on
/// the CPU with the buffer protocol or DLPack, and with any strides.
///
/// `scale` and `shift` are numbers, or arrays that broadcast to `dst`. They and the arithmetic are
/// in float32, or in float64 if either type has 64 bits. Casts round to nearest even; to an integer
/// they saturate, and NaN gives 0.
///
/// With `group`, such as `(128, 128)`, each block of that shape along the last axes shares one
/// scale and shift, which then broadcast to the number of blocks. The last block may be partial.
///
/// `threads` is the most that may work on it. The GIL is released.
///
/// Raises `TypeError` or `ValueError`, and writes nothing, for a wrong type, shape or device, or
/// a read-only `dst`.
#[pyfunction]
#[pyo3(signature = (dst, src, scale=None, shift=None, threads=1, group=None))]
pub(crate) fn copy(
    dst: &Bound<PyAny>,
    src: &Bound<PyAny>,
    scale: Option<&Bound<PyAny>>,
    shift: Option<&Bound<PyAny>>,
    #[pyo3(from_py_with = thread_count)] threads: usize,
    group: Option<&Bound<PyAny>>,
) -> PyResult<()> {
    let (to, dst_memory) = Memory::of(dst, "dst")?;
    let (from, src_memory) = Memory::of(src, "src")?;
    from.check_broadcast("src", (DST_SHAPE, &to.dims))?;
    let group = (group.map(|group| read_group(group, to.dims.len()))).transpose()?;
    let (placement, shape) = match &group {
        None => (Placement::Plain, (DST_SHAPE, &to.dims)),
        Some(_) if scale.or(shift).is_none() => {
            return Err(value_error("a group needs a scale or a shift"));
        }
        Some(group) => {
            let blocks = to
                .dims
                .iter()
                .zip(group)
                .map(|(all, &one)| all.div_ceil(one));
            (
                Placement::Groups(group),
                ("the number of blocks", &blocks.collect()),
            )
        }
    };
    let terms = terms::read([to.dtype, from.dtype], (shape.0, shape.1), [scale, shift])?;
    let operands = Operands::new(&to, &from, &terms, placement, threads);
    write(dst, dst_memory, &src_memory, &to.dims, |target, source| {
        operands.run(target, source)
    })
}

/// One extent for each of `rank` dims.
fn read_group(group: &Bound<PyAny>, rank: usize) -> PyResult<Vec<usize>> {
    let given = Integers::read(group, "group")?;
    let extents = given
        .values()
        .map(|it| usize::try_from(it).ok().filter(|&it| it > 0));
    match extents.collect::<Option<Vec<_>>>() {
        Some(extents) if given.dims.len() <= 1 && extents.len() <= rank => {
            Ok(terms::at_rank(&extents, rank))
        }
        _ => Err(value_error(format!(
            "group is {group}; give an extent of 1 or more for each of the last axes, of which dst has {rank}"
        ))),
    }
}

/// Lets `work` write the elements of `dims` to `dst`, and tells PyTorch if it is a tensor.
pub(crate) fn write(
    dst: &Bound<PyAny>,
    mut memory: Memory,
    src_memory: &Memory,
    dims: &[usize],
    work: impl FnOnce(Destination, Source) -> PyResult<()> + Send,
) -> PyResult<()> {
    let (target, source) = (memory.destination()?, src_memory.source());
    match dims.iter().copied().fold(1, usize::saturating_mul) {
        ..FEWEST_ELEMENTS_WITHOUT_GIL => work(target, source)?,
        _ => dst.py().detach(move || work(target, source))?,
    }
    match memory.is_from_dlpack() {
        true => torch::mark_written(dst),
        false => Ok(()),
    }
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
    scale: Option<&Bound<PyAny>>,
    shift: Option<&Bound<PyAny>>,
    #[pyo3(from_py_with = thread_count)] threads: usize,
) -> PyResult<()> {
    move_described(packed, array, threads, |to, from| {
        let (src, flips) = descriptor(from)?;
        let dst = Descriptor::new(to.dtype, &from.dims, layout).map_err(value_error)?;
        let shape = ("array's shape", &from.dims[..]);
        let terms = terms::read([to.dtype, from.dtype], shape, [scale, shift])?;
        Ok((dst, src, flips, terms))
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
        Ok((dst, src, Flips::NONE, [None, None]))
    })
}

fn move_described(
    dst: &Bound<PyAny>,
    src: &Bound<PyAny>,
    threads: usize,
    describe: impl FnOnce(&View, &View) -> PyResult<(Descriptor, Descriptor, Flips, [Option<Term>; 2])>,
) -> PyResult<()> {
    let (to, dst_memory) = Memory::of(dst, "dst")?;
    let (from, src_memory) = Memory::of(src, "array")?;
    let (dst_layout, src_layout, flips, terms) = describe(&to, &from)?;
    let conversion = terms::conversion(&terms, src_layout.rank()).with_flips(flips);
    let job = Job {
        shape: Shape::Described(Box::new((dst_layout, src_layout, conversion))),
        terms: terms.map(|term| term.map_or(Vec::new(), |term| term.bytes)),
        threads,
    };
    write(
        dst,
        dst_memory,
        &src_memory,
        &to.dims,
        |target, source| match target.overlaps(source) {
            true => Err(value_error("the arrays overlap")),
            false => plans::run(job, Tables::default(), target, source),
        },
    )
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
