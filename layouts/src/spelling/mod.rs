//! Layouts as text: letter tags, views, and the names that other libraries use.

mod names;
mod suggest;
mod tag;
pub(crate) mod xla;

pub use names::layout_pair;
pub(crate) use names::usual_name;
pub(crate) use tag::Tag;

use crate::{Error, dims};

/// No layout's name is longer, even with twelve strides.
const LONGEST: usize = 400;

/// What a layout's spelling comes down to.
pub(crate) enum Spelled {
    Tag(Tag),
    Strides(Vec<usize>),
}

pub(crate) fn parse(text: &str, rank: usize) -> Result<Spelled, Error> {
    resolve(text, rank).map_err(|mut cause| {
        let nearest = (text.len() <= LONGEST).then(|| suggest::nearest_layout(text.trim(), rank));
        let nearest = nearest.flatten();
        if nearest.is_none() {
            cause = format!("{cause}; {}", suggest::forms(rank));
        }
        Error::spelling("layout", text, cause, nearest)
    })
}

/// The strides of a view that has a negative one.
pub(crate) fn signed_strides(text: &str) -> Option<Vec<isize>> {
    let strides = strip_prefix_in_any_case(text.trim(), "strides:")?;
    let strides = dims::items(strides).map(|stride| stride.trim().parse().ok());
    let strides: Vec<isize> = strides.collect::<Option<_>>()?;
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
