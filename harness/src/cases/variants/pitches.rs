//! The distances between rows: which of them conflict in a cache, and views that change them.

use layoutbench_layouts::Descriptor;

use super::{Case, LINE, layouts, with_layouts};

/// Rows whose stride is a multiple of `n` lines reach only every `n`th set of a cache. They count
/// as conflicting once they would fill this many bytes of those sets: a quarter of a small L1.
const CONFLICTING_BYTES: usize = 8 << 10;
/// Every cache has at least this many ways.
const FEWEST_CONFLICTING_ROWS: usize = 4;

/// How badly the case's strides conflict; 0 if none does.
pub(super) fn conflicts(case: &Case) -> u32 {
    let dims = row_dims(case);
    let of_layout = |layout: &Descriptor| {
        let along = |&dim: &usize| conflict(layout, dim, layout.strides()[dim]);
        dims.iter().map(along).sum::<u32>()
    };
    layouts(case).into_iter().map(of_layout).sum()
}

/// One line more between the rows that conflict.
pub(super) fn without_conflicts(case: &Case) -> Option<Case> {
    with_pitches(case, off_conflict)
}

/// Every row starts on a line, and no new conflict comes of that.
pub(super) fn aligned(case: &Case) -> Option<Case> {
    with_pitches(case, |layout, dim, stride| {
        match stride.next_multiple_of(per_line(layout)) {
            // Rows this short would be mostly gap.
            aligned if aligned == stride || aligned > 2 * stride => stride,
            aligned => off_conflict(layout, dim, aligned),
        }
    })
}

/// `layout` with other extents. A view keeps the sizes of its gaps.
pub(super) fn resized(layout: &Descriptor, dims: &[usize]) -> Option<Descriptor> {
    match layout.has_gaps() {
        true => view(layout, dims, |_, stride| stride),
        false => Descriptor::new(layout.dtype(), dims, &layout.tag()).ok(),
    }
}

/// The dims that `layout` steps through, innermost first.
pub(super) fn stepped_dims(layout: &Descriptor) -> impl Iterator<Item = usize> {
    let steps = |&dim: &usize| outer_extent(layout, dim) > 1 && layout.strides()[dim] > 0;
    layout.order().iter().rev().copied().filter(steps)
}

pub(super) fn per_line(layout: &Descriptor) -> usize {
    8 * LINE / layout.dtype().bits()
}

fn outer_extent(layout: &Descriptor, dim: usize) -> usize {
    let blocks = layout.blocks().iter().filter(|block| block.dim == dim);
    layout.padded_dims()[dim] / blocks.map(|block| block.size).product::<usize>()
}

fn conflict(layout: &Descriptor, dim: usize, stride: usize) -> u32 {
    if stride == 0 || !stride.is_multiple_of(per_line(layout)) {
        return 0;
    }
    let (rows, doublings) = (
        outer_extent(layout, dim),
        (stride / per_line(layout)).trailing_zeros(),
    );
    let fills_sets = rows.saturating_mul(LINE << doublings.min(20)) >= CONFLICTING_BYTES;
    match rows >= FEWEST_CONFLICTING_ROWS && fills_sets {
        true => doublings,
        false => 0,
    }
}

fn off_conflict(layout: &Descriptor, dim: usize, stride: usize) -> usize {
    match conflict(layout, dim, stride) {
        0 => stride,
        _ => stride + per_line(layout),
    }
}

/// The dims whose strides separate rows. A dim that continues the same inner dim in every layout
/// only makes rows longer, unless all do and a kernel may see rows anywhere.
fn row_dims(case: &Case) -> Vec<usize> {
    let continued = |layout: &Descriptor, dim: usize| {
        let inner = stepped_dims(layout)
            .take_while(|&inner| inner != dim)
            .last()?;
        let span = layout.strides()[inner] * outer_extent(layout, inner);
        (span == layout.strides()[dim]).then_some(inner)
    };
    let layouts = layouts(case);
    let starts_rows = |&dim: &usize| {
        let inner = continued(layouts[0], dim);
        case.src.dims()[dim] > 1
            && (inner.is_none() || layouts.iter().any(|other| continued(other, dim) != inner))
    };
    let dims = Vec::from_iter((0..case.src.rank()).filter(starts_rows));
    match dims.len() {
        ..=1 => Vec::from_iter(0..case.src.rank()),
        _ => dims,
    }
}

/// Blocked layouts cannot have gaps, and stay. oneDNN has no tuned window over a view.
fn with_pitches(case: &Case, pitch: impl Fn(&Descriptor, usize, usize) -> usize) -> Option<Case> {
    let dims = row_dims(case);
    with_layouts(case, |layout| {
        if !layout.blocks().is_empty() || case.window.is_some() {
            return Some(layout.clone());
        }
        let innermost = stepped_dims(layout).next();
        view(layout, layout.dims(), |dim, stride| {
            match dims.contains(&dim) && Some(dim) != innermost {
                true => pitch(layout, dim, stride),
                false => stride,
            }
        })
    })
}

/// From the innermost dim outwards, `pitch` is given the stride that would keep the old gap.
fn view(
    layout: &Descriptor,
    dims: &[usize],
    pitch: impl Fn(usize, usize) -> usize,
) -> Option<Descriptor> {
    let mut strides = layout.strides().to_vec();
    let (mut old_span, mut span) = (1, 1);
    for &dim in layout.order().iter().rev() {
        let (old_stride, old_extent) = (layout.strides()[dim], layout.dims()[dim]);
        if old_extent == 1 {
            strides[dim] = span;
        } else if old_stride > 0 {
            // Rows that overlap keep their stride.
            let gap = old_stride.checked_sub(old_span);
            strides[dim] = gap.map_or(old_stride, |gap| pitch(dim, span + gap));
            old_span = old_stride.checked_mul(old_extent)?;
        } else {
            continue;
        }
        span = strides[dim].checked_mul(dims[dim])?;
    }
    let is_same = |dim: usize| dims[dim] == 1 || strides[dim] == layout.strides()[dim];
    if dims == layout.dims() && (0..dims.len()).all(is_same) {
        return Some(layout.clone());
    }
    Descriptor::strided(layout.dtype(), dims, &strides).ok()
}
