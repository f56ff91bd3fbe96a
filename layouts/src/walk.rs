//! Visits to a tensor's elements and padding, one at a time, in logical order.

use std::ops::Range;

use crate::Descriptor;

/// Calls `visit` with every logical index and its offset, in elements, in each of `layouts`,
/// which share their dims.
pub(crate) fn elements<const N: usize>(
    layouts: [&Descriptor; N],
    mut visit: impl FnMut(&[usize], [usize; N]),
) {
    let ranges: Vec<_> = layouts[0].dims().iter().map(|&extent| 0..extent).collect();
    let along = |dim, i| layouts.map(|layout| layout.offset_along(dim, i));
    indices(&ranges, &along, &mut visit);
}

/// Calls `visit` with the offset of every element of padding, once each. The half byte that
/// follows an odd number of 4-bit elements is padding too.
pub(crate) fn padding(layout: &Descriptor, mut visit: impl FnMut(usize)) {
    let places: usize = layout.padded_dims().iter().product();
    if layout.dtype().bits() == 4 && places % 2 == 1 {
        visit(places);
    }
    let mut ranges: Vec<_> = layout.padded_dims().iter().map(|&end| 0..end).collect();
    for (dim, &extent) in layout.dims().iter().enumerate() {
        ranges[dim].start = extent;
        let along = |dim, i| [layout.offset_along(dim, i)];
        indices(&ranges, &along, &mut |_, [at]| visit(at));
        ranges[dim] = 0..extent;
    }
}

/// Calls `visit` with every index in `ranges`, and the sums over its dims of `along(dim, i)`.
pub(crate) fn indices<const N: usize>(
    ranges: &[Range<usize>],
    along: &impl Fn(usize, usize) -> [usize; N],
    visit: &mut impl FnMut(&[usize], [usize; N]),
) {
    if !ranges.iter().any(Range::is_empty) {
        let mut index = vec![0; ranges.len()];
        descend(ranges, along, 0, &mut index, [0; N], visit);
    }
}

/// One loop per dim; `outer` is the offset that the dims before `dim` add up to.
fn descend<const N: usize>(
    ranges: &[Range<usize>],
    along: &impl Fn(usize, usize) -> [usize; N],
    dim: usize,
    index: &mut [usize],
    outer: [usize; N],
    visit: &mut impl FnMut(&[usize], [usize; N]),
) {
    for i in ranges[dim].clone() {
        index[dim] = i;
        let added = along(dim, i);
        let offsets = std::array::from_fn(|k| outer[k] + added[k]);
        if dim + 1 == ranges.len() {
            visit(index, offsets);
        } else {
            descend(ranges, along, dim + 1, index, offsets, visit);
        }
    }
}
