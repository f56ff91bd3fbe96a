//! Layouts as text: letter tags, views, and the names that other libraries use.

mod names;
mod suggest;
mod tag;
pub(crate) mod xla;

pub use names::layout_pair;
pub(crate) use names::usual_name;
pub(crate) use tag::Tag;

use std::str::FromStr;

use crate::{DType, Descriptor, Error, dims, view};

/// No layout's name is longer, even with twelve strides.
const LONGEST: usize = 400;

/// What a layout's spelling comes down to.
pub(crate) enum Spelled {
    Tag(Tag),
    Strides(Vec<usize>),
}

pub(crate) fn parse(text: &str, dtype: DType, dims: &[usize]) -> Result<Spelled, Error> {
    let rank = dims.len();
    let as_strides = tuple::<usize>(text).filter(|strides| strides.len() == rank);
    resolve(text, rank).or_else(|mut cause| {
        if let Some(strides) = as_strides.filter(|strides| !is_mistyped_order(dims, strides)) {
            return match strides_in_bytes(dtype, dims, &strides) {
                None => Ok(Spelled::Strides(strides)),
                Some(dense) => {
                    let cause = format!(
                        "these may be NumPy's strides, in bytes; if they count elements, write \
                         `strides:{}`",
                        dims::format_dims(&strides)
                    );
                    Err(Error::spelling("layout", text, cause, Some(dense.tag())))
                }
            };
        }
        let nearest = (text.len() <= LONGEST).then(|| suggest::nearest_layout(text.trim(), rank));
        let nearest = nearest.flatten();
        if nearest.is_none() {
            cause = format!("{cause}; {}", suggest::forms(rank));
        }
        Err(Error::spelling("layout", text, cause, nearest))
    })
}

/// The numbers of a list in round or square brackets, as a framework prints strides.
fn tuple<T: FromStr>(text: &str) -> Option<Vec<T>> {
    text.trim().starts_with(['(', '[']).then(|| numbers(text))?
}

fn numbers<T: FromStr>(text: &str) -> Option<Vec<T>> {
    dims::items(text).map(|n| n.trim().parse().ok()).collect()
}

/// Whether numbers that are no permutation were still meant as one: they could all be dims, and
/// as strides they would overlap otherwise than a broadcast does.
fn is_mistyped_order(dims: &[usize], numbers: &[usize]) -> bool {
    let moving = dims.iter().zip(numbers).filter(|(_, stride)| **stride > 0);
    let (extents, strides): (Vec<usize>, Vec<usize>) = moving.unzip();
    numbers.iter().all(|&number| number <= dims.len()) && view::overlaps(&extents, &strides)
}

/// The layout without gaps that `strides` give if they count bytes.
fn strides_in_bytes(dtype: DType, dims: &[usize], strides: &[usize]) -> Option<Descriptor> {
    let size = dtype.size();
    let in_elements: Vec<_> = strides.iter().map(|stride| stride / size).collect();
    let are_whole = size > 1 && strides.iter().all(|stride| stride % size == 0);
    let layout = Descriptor::strided(dtype, dims, &in_elements).ok()?;
    (are_whole && layout.element_count() > 1 && !layout.has_gaps()).then_some(layout)
}

/// The strides of a view that has a negative one.
pub(crate) fn signed_strides(text: &str) -> Option<Vec<isize>> {
    let strides: Vec<isize> = match strip_prefix_in_any_case(text.trim(), "strides:") {
        Some(strides) => numbers(strides)?,
        // NumPy and PyTorch also count dims from the end, as in `permute(0, -1, 1)`.
        None => tuple(text).filter(|numbers: &Vec<isize>| {
            numbers.iter().any(|n| n.unsigned_abs() > numbers.len())
        })?,
    };
    strides.iter().any(|&stride| stride < 0).then_some(strides)
}

fn resolve(text: &str, rank: usize) -> Result<Spelled, String> {
    let text = text.trim();
    if text.len() > LONGEST {
        Err(format!("it is longer than {LONGEST} characters"))
    } else if let Some(strides) = strip_prefix_in_any_case(text, "strides:") {
        let strides = dims::numbers(strides)?;
        if strides.len() != rank {
            return Err(tag::rank_mismatch(strides.len(), rank));
        }
        Ok(Spelled::Strides(strides))
    } else if text.starts_with('{') {
        xla::XlaLayout::parse(text)?.tag(rank).map(Spelled::Tag)
    } else if let Some(order) = permutation(text) {
        Tag::new(order, Vec::new(), rank).map(Spelled::Tag)
    } else {
        names::resolve(text, rank).map(Spelled::Tag)
    }
}

/// `[0, 2, 3, 1]`, with any brackets but XLA's or none: the dims outermost first, as NumPy's
/// `transpose` and ONNX's `perm` list them.
fn permutation(text: &str) -> Option<Vec<usize>> {
    if text.starts_with(['[', '(']) {
        dims::numbers(text).ok()
    } else {
        dims::numbers(&format!("[{text}]")).ok()
    }
}

fn strip_prefix_in_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
