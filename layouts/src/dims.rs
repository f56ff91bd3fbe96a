//! Lists of extents as text.

use std::num::IntErrorKind;

use crate::{Error, MAX_RANK};

/// Reads `1x3`, `1X3`, `1×3`, `[1, 3]`, `(1, 3)` or `torch.Size([1, 3])`.
///
/// ```
/// assert_eq!(layoutbench_layouts::parse_dims("[8, 3, 224, 224]")?, [8, 3, 224, 224]);
/// # Ok::<(), layoutbench_layouts::Error>(())
/// ```
pub fn parse_dims(text: &str) -> Result<Vec<usize>, Error> {
    let dims = numbers(text).map_err(|cause| Error::spelling("dims", text, cause, tidied(text)))?;
    if dims.len() > MAX_RANK {
        return Err(Error::Rank(dims.len()));
    }
    Ok(dims)
}

/// Writes the canonical form, `8x3x224x224`.
pub fn format_dims(dims: &[usize]) -> String {
    let extents: Vec<String> = dims.iter().map(usize::to_string).collect();
    extents.join("x")
}

/// Any count of numbers, written as dims are.
pub(crate) fn numbers(text: &str) -> Result<Vec<usize>, String> {
    items(text).map(number).collect()
}

/// The items of a list written as dims are.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    let text = without_class_name(text.trim());
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    match inside('[', ']').or_else(|| inside('(', ')')) {
        // Python writes a tuple of one as `(5,)`.
        Some(list) => {
            let list = list.trim_end();
            let list = list.strip_suffix(',').unwrap_or(list);
            list.split(&[','][..])
        }
        None => text.split(&['x', 'X', '×'][..]),
    }
}

/// The list in `torch.Size([1, 3])` or `TensorShape([1, 3])`.
fn without_class_name(text: &str) -> &str {
    let arguments = text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '.');
    let list = (arguments.strip_prefix('(')).and_then(|rest| rest.strip_suffix(')'));
    list.filter(|list| list.starts_with('[')).unwrap_or(text)
}

pub(crate) fn number(text: &str) -> Result<usize, String> {
    text.trim().parse::<usize>().map_err(|error| {
        match error.kind() {
            IntErrorKind::Empty => "a number is missing",
            IntErrorKind::PosOverflow => "a number overflows the address space",
            _ => "expected whole numbers, none negative, joined by `x`",
        }
        .to_owned()
    })
}

/// The text's numbers in canonical form, if only its punctuation is at fault.
fn tidied(text: &str) -> Option<String> {
    let extents = text.split([',', ';', '*', ' ', 'x', 'X', '×', '[', ']', '(', ')']);
    let extents = extents.filter(|extent| !extent.is_empty());
    let dims: Vec<usize> = extents.map(|n| n.parse().ok()).collect::<Option<_>>()?;
    (1..=MAX_RANK)
        .contains(&dims.len())
        .then(|| format_dims(&dims))
}
