//! Other libraries' names for layouts. Each is rewritten to letters and blocks, and its alphabet
//! is found from the letters it uses.

use std::ops::RangeInclusive;

use super::tag::{LETTERS, Letters, Tag, UNKNOWN, rank_mismatch};
use crate::MAX_RANK;
use crate::dims::number;

/// Alphabets other than `a..l`, each naming the dims in logical order.
pub(super) const FAMILIES: &[&str] = &[
    "nc", "ncw", "nchw", "ncdhw", "hw", "chw", // activations
    "oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw", // weights
    "tn", "tnc", "ldnc", "ldsnc", "ldio", "ldgo", "ldigo", // recurrent networks
    "bfyx", "bfzyx", "bfwzyx", "oiyx", "oizyx", "goiyx", "goizyx", // OpenVINO
];

/// Whole names, the tags they stand for and the ranks they have.
pub(super) const NAMES: &[(&str, &str, RangeInclusive<usize>)] = &[
    // PyTorch
    ("contiguous", "x", 1..=MAX_RANK),
    ("contiguous_format", "x", 1..=MAX_RANK),
    ("channels_last", "axb", 4..=4),
    ("channels_last_3d", "axb", 5..=5),
    // Keras, TensorFlow
    ("channels_first", "x", 3..=5),
    ("NCHW_VECT_C", "aBx4b", 4..=4),
    // StreamExecutor, whose YX stands for all spatial dims
    ("kBatchDepthYX", "x", 3..=5),
    ("kBatchYXDepth", "axb", 3..=5),
    ("kYXDepthBatch", "xba", 3..=5),
    ("kYXBatchDepth", "xab", 3..=5),
    ("kBatchDepthYX4", "aBx4b", 3..=5),
    ("kBatchDepthYX32", "aBx32b", 3..=5),
    ("kOutputInputYX", "x", 3..=5),
    ("kOutputYXInput", "axb", 3..=5),
    ("kOutputInputYX4", "aBx4b", 3..=5),
    ("kOutputInputYX32", "aBx32b", 3..=5),
    ("kInputYXOutput", "bxa", 3..=5),
    ("kYXInputOutput", "xba", 3..=5),
    // TensorRT
    ("kLINEAR", "x", 1..=MAX_RANK),
    // The only names in oneDNN's header that have a capital without a block
    ("OhwI24o", "Acdb24a", 4..=4),
    ("OhwI32o", "Acdb32a", 4..=4),
    ("gOhwI24o", "aBdec24b", 5..=5),
    ("gOhwI32o", "aBdec32b", 5..=5),
];

/// Names of logical order and of its reverse, at any rank. `C` and `F` are NumPy's.
const ROW_MAJOR: &[&str] = &["C", "row-major", "row_major"];
const COLUMN_MAJOR: &[&str] = &["F", "column-major", "column_major", "col_major", "fortran"];

/// Letter tags for two words that name no layout but have the same letters: the dims are taken
/// to be in the first one's order. Words shorter than the rank name the last dims. `None` for any
/// other pair.
///
/// ```
/// let tags = layoutbench_layouts::layout_pair("bshd", "bhsd", 4);
/// assert_eq!(tags, Some(("abcd".into(), "acbd".into())));
/// ```
pub fn layout_pair(from: &str, to: &str, rank: usize) -> Option<(String, String)> {
    let (from, to) = (free_word(from, rank)?, free_word(to, rank)?);
    let unnamed = rank - from.len();
    let named = to.chars().map(|letter| Some(unnamed + from.find(letter)?));
    let order = (0..unnamed).map(Some).chain(named).collect::<Option<_>>()?;
    let tag = Tag::new(order, Vec::new(), rank).ok()?;
    Some((Tag::row_major(rank).to_string(), tag.to_string()))
}

/// `word` in lower case, if it is letters of the user's own choosing for up to `rank` dims.
fn free_word(word: &str, rank: usize) -> Option<String> {
    let lower = word.to_ascii_lowercase();
    let is_capitals = word.bytes().all(|c| c.is_ascii_uppercase());
    // Mixed capitals are a blocked tag that lacks its block.
    let is_word = is_capitals || word.bytes().all(|c| c.is_ascii_lowercase());
    if !is_word || word.len() > rank || rank > MAX_RANK || word.len() < rank.min(2) {
        return None;
    }
    // Only oneDNN puts time before the batch whatever the layout, and it writes no capitals.
    let is_sequence = is_capitals && matches!(family_of(&lower), Some("tn" | "tnc"));
    let is_known = |name| [rank, word.len()].iter().any(|&r| resolve(name, r).is_ok());
    (is_sequence || !(is_known(word) || is_known(&lower))).then_some(lower)
}

/// The name of a common layout of matrices, activations or weights.
pub(crate) fn usual_name(tag: &Tag) -> Option<String> {
    let rank = tag.order.len();
    let has_order = |name| resolve(name, rank).is_ok_and(|named| named.order == tag.order);
    let blocks_only = |dims: &[usize]| tag.blocks.iter().all(|block| dims.contains(&block.dim));
    let is_plain = tag.blocks.is_empty();
    if rank == 2 && is_plain {
        let names = if has_order("C") {
            ROW_MAJOR
        } else {
            COLUMN_MAJOR
        };
        return Some(names[1].to_owned());
    }
    let families = [["ncw", "oiw"], ["nchw", "oihw"], ["ncdhw", "oidhw"]];
    let [activations, weights] = families.get(rank.checked_sub(3)?)?;
    let family = if blocks_only(&[1]) && (has_order("abx") || has_order("axb")) {
        activations
    } else if is_plain && has_order("xba") || !blocks_only(&[1]) && blocks_only(&[0, 1]) {
        weights
    } else {
        return None;
    };
    let name = tag.spell(family).to_string();
    Some(if is_plain { name.to_uppercase() } else { name })
}

pub(super) fn resolve(text: &str, rank: usize) -> Result<Tag, String> {
    let text = text.strip_prefix("torch.").unwrap_or(text);
    let is_among = |names: &[&str]| names.iter().any(|name| text.eq_ignore_ascii_case(name));
    if is_among(ROW_MAJOR) {
        return Ok(Tag::row_major(rank));
    }
    if is_among(COLUMN_MAJOR) {
        return Tag::new((0..rank).rev().collect(), Vec::new(), rank);
    }
    if let Some((_, tag, ranks)) = NAMES.iter().find(|(name, ..)| is_name(text, name)) {
        if !ranks.contains(&rank) {
            return Err(rank_mismatch(
                rank.clamp(*ranks.start(), *ranks.end()),
                rank,
            ));
        }
        return resolve_letters(Letters::split(tag)?, rank);
    }
    let letters = match tensor_rt(text, rank).or_else(|| open_vino(text)) {
        Some(letters) => letters,
        None => Letters::split(text)?,
    };
    resolve_letters(letters, rank)
}

fn is_name(text: &str, name: &str) -> bool {
    text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(name.trim_start_matches('k'))
}

fn resolve_letters(letters: Letters, rank: usize) -> Result<Tag, String> {
    let outer = letters.outer.to_ascii_lowercase();
    if let Some(family) = family_of(&outer) {
        // TVM and plain capitals: the capitals say nothing, the blocks all.
        return if letters.outer.bytes().all(|c| c.is_ascii_uppercase()) {
            letters.with_right_capitals().resolve(family, rank)
        } else {
            letters.resolve(family, rank)
        };
    }
    if outer.is_empty() || !outer.chars().all(|c| c == 'x' || LETTERS.contains(c)) {
        return Err(UNKNOWN.to_owned());
    }
    with_remaining_dims(letters, rank).resolve(LETTERS, rank)
}

/// The family that has just these letters, in any order.
pub(super) fn family_of(outer: &str) -> Option<&'static str> {
    let mut families = FAMILIES.iter().copied();
    families.find(|family| family.len() == outer.len() && family.chars().all(|c| outer.contains(c)))
}

/// benchdnn's `x` stands for the dims after the last one named; named dims that the tensor lacks
/// are dropped.
fn with_remaining_dims(mut letters: Letters, rank: usize) -> Letters {
    if !letters.outer.contains('x') {
        return letters;
    }
    let dim = |letter: char| LETTERS.find(letter.to_ascii_lowercase());
    let named = letters.outer.chars().filter_map(dim).max();
    let remaining = LETTERS.get(named.map_or(0, |last| last + 1)..rank);
    letters.outer = letters.outer.replace('x', remaining.unwrap_or(""));
    let exists = |letter| dim(letter).is_none_or(|dim| dim < rank);
    letters.outer.retain(exists);
    letters.blocks.retain(|&(_, letter)| exists(letter));
    letters
}

/// `kCHW4`, `HWC8`, `NC4HW4`: a bare number blocks the channels, and the batch goes unnamed.
fn tensor_rt(text: &str, rank: usize) -> Option<Letters> {
    let text = text.strip_prefix('k').unwrap_or(text);
    let name = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let size = &text[name.len()..];
    let mut outer = name.to_ascii_lowercase();
    if size.is_empty() {
        // Without a block, `HWC` may as well be a whole tensor of rank 3.
        if rank != name.len() + 1 || name != name.to_ascii_uppercase() {
            return None;
        }
    } else if let Some(rest) = outer.strip_prefix("nc") {
        outer = format!("c{}", rest.trim_start_matches('/').strip_prefix(size)?);
    }
    if !matches!(outer.as_str(), "chw" | "hwc" | "cdhw" | "dhwc") {
        return None;
    }
    let blocks = match size {
        "" => Vec::new(),
        _ => vec![(number(size).ok()?, 'c')],
    };
    outer.insert(0, 'n');
    Some(Letters { outer, blocks }.with_right_capitals())
}

/// `b_fs_yx_fsv16`: `fs` is the slices of dim `f`, and `fsv16` a block of 16 of it.
fn open_vino(text: &str) -> Option<Letters> {
    text.find('_')?;
    let mut letters = Letters {
        outer: String::new(),
        blocks: Vec::new(),
    };
    for part in text.to_ascii_lowercase().split('_') {
        match part.as_bytes() {
            [dim, b's', b'v', ..] => letters
                .blocks
                .push((number(&part[3..]).ok()?, (*dim).into())),
            _ if !letters.blocks.is_empty() => return None,
            [dim, b's'] => letters.outer.push(dim.to_ascii_uppercase().into()),
            _ => letters.outer.push_str(part),
        }
    }
    family_of(&letters.outer.to_ascii_lowercase()).filter(|family| family.ends_with("yx"))?;
    Some(letters)
}
