//! The valid layout nearest to one that was refused.

use super::names::{FAMILIES, NAMES, family_of};
use super::tag::{LETTERS, Letters, Tag};
use super::{Spelled, resolve};
use crate::nearest::nearest;
use crate::{Block, MAX_RANK, dims};

/// Names worth offering that no rule below makes.
const COMMON: &[&str] = &[
    "hwio",
    "dhwio",
    "hwigo",
    "chwn",
    "CHW4",
    "CHW32",
    "HWC8",
    "NC4HW4",
    "b_fs_yx_fsv16",
    "b_fs_zyx_fsv16",
    "abx",
    "axb",
];

/// The forms that a layout takes, for text that resembles none.
pub(super) fn forms(rank: usize) -> String {
    let plain = Tag::row_major(rank);
    let order: Vec<_> = plain.order.iter().map(usize::to_string).collect();
    let strides: Vec<_> = (0..rank).rev().map(|dim| 1 << dim).collect();
    format!(
        "a layout is a letter tag (`{plain}`), a name (`nchw`, `nChw16c`, `channels_last`, `F`), \
         a permutation (`[{}]`), XLA's form (`{}`) or a view (`strides:{}`)",
        order.join(","),
        minor_to_major(&plain),
        dims::format_dims(&strides),
    )
}

/// Whatever is returned is valid at `rank`.
pub(super) fn nearest_layout(text: &str, rank: usize) -> Option<String> {
    let valid = |candidate: &String| resolve(candidate, rank).is_ok();
    if let Some((_, strides)) = text.split_once([':', '=']).filter(|_| !text.contains('{')) {
        let strides = dims::parse_dims(strides).ok();
        let tidied = strides.map(|strides| format!("strides:{}", dims::format_dims(&strides)));
        return tidied.filter(valid);
    }
    if let Some(same) = same_at_this_rank(text, rank).filter(valid) {
        return Some(same);
    }
    if text.starts_with('{') {
        return Some(minor_to_major(&Tag::row_major(rank)));
    }
    let mut candidates = repaired(text, rank);
    candidates.extend(usual(rank));
    if text.bytes().all(|c| !c.is_ascii_lowercase()) {
        let in_capitals = |name: &String| {
            let mut letters = Letters::split(name).ok()?;
            letters.outer.make_ascii_uppercase();
            Some(letters.to_string())
        };
        let capitals: Vec<_> = candidates.iter().filter_map(in_capitals).collect();
        candidates.extend(capitals);
    }
    let resembles = |name: &String| {
        let edits = strsim::osa_distance(&text.to_lowercase(), &name.to_lowercase());
        edits <= (text.len() / 3).max(1)
    };
    nearest(text, candidates.into_iter().filter(valid)).filter(resembles)
}

/// For a layout of another rank, its like at this one: `ndhwc` for `nhwc`.
fn same_at_this_rank(text: &str, rank: usize) -> Option<String> {
    let tag = (1..=MAX_RANK).find_map(|rank| match resolve(text, rank) {
        Ok(Spelled::Tag(tag)) => Some(tag),
        _ => None,
    })?;
    let (named, mut order) = (tag.order.len(), tag.order);
    let last = order.iter().position(|&dim| dim + 1 == named)?;
    order.splice(last + 1..last + 1, named..rank);
    order.retain(|&dim| dim < rank);
    let blocks = tag.blocks.into_iter().filter(|block| block.dim < rank);
    let tag = Tag::new(order, blocks.collect(), rank).ok()?;
    if text.starts_with('{') && tag.blocks.is_empty() {
        return Some(minor_to_major(&tag));
    }
    if text.contains("channels_last") && matches!(rank, 4 | 5) {
        return Some(["channels_last", "channels_last_3d"][rank - 4].to_owned());
    }
    let family = Letters::split(text).ok();
    let family = family.and_then(|letters| family_of(&letters.outer.to_ascii_lowercase()));
    let mut sized = FAMILIES.iter().filter(|sibling| sibling.len() == rank);
    let sibling = family.and_then(|family| sized.find(|sibling| sibling[..2] == family[..2]));
    Some(tag.spell(sibling.unwrap_or(&LETTERS)).to_string())
}

fn minor_to_major(tag: &Tag) -> String {
    let dims: Vec<_> = tag.order.iter().rev().map(usize::to_string).collect();
    format!("{{{}}}", dims.join(","))
}

/// The text mended for each alphabet of this rank: letters that are foreign or repeated give way
/// to the missing ones, and the capitals are made to agree with the blocks.
fn repaired(text: &str, rank: usize) -> Vec<String> {
    // A last block may lack its letter.
    let Ok(typed) = Letters::split(text).or_else(|_| Letters::split(&format!("{text}z"))) else {
        return Vec::new();
    };
    let repair = |alphabet: &str| {
        let lower = typed.outer.to_ascii_lowercase();
        let mut missing = alphabet.chars().filter(|&c| !lower.contains(c));
        let mut outer = String::new();
        for letter in lower.chars() {
            let fits = alphabet.contains(letter) && !outer.contains(letter);
            outer.extend(fits.then_some(letter).or_else(|| missing.next()));
        }
        outer.extend(missing);

        let capitals: Vec<_> = typed
            .outer
            .chars()
            .filter(char::is_ascii_uppercase)
            .collect();
        let marked = (capitals.len() == 1).then(|| capitals[0].to_ascii_lowercase());
        let channel = alphabet.chars().nth(1).unwrap_or('a');
        let mut blocks = typed.blocks.clone();
        for (size, letter) in &mut blocks {
            if *size == 0 {
                *size = 16;
            }
            if !alphabet.contains(letter.to_ascii_lowercase()) || marked.is_some() {
                *letter = marked.unwrap_or(channel);
            }
        }
        if blocks.is_empty() {
            blocks.extend(marked.map(|letter| (16, letter)));
        }
        Letters { outer, blocks }.with_right_capitals().to_string()
    };
    let mut repairs: Vec<_> = alphabets(rank).map(repair).collect();
    if typed.blocks.is_empty() {
        repairs.push(typed.outer.to_ascii_lowercase());
    }
    repairs
}

fn usual(rank: usize) -> Vec<String> {
    let plain = Tag::row_major(rank);
    let mut tags = vec![plain.clone()];
    if rank > 1 {
        let mut channels_last = plain.clone();
        channels_last.order[1..].rotate_left(1);
        tags.push(channels_last);
        tags.extend([16, 8, 4, 32].map(|size| Tag {
            blocks: vec![Block { dim: 1, size }],
            ..plain.clone()
        }));
    }
    let spelled = alphabets(rank).flat_map(|alphabet| tags.iter().map(|tag| tag.spell(alphabet)));
    let names = NAMES.iter().map(|(name, ..)| name).chain(COMMON);
    let spelled = spelled.map(|letters| letters.to_string());
    spelled.chain(names.map(|&name| name.to_owned())).collect()
}

fn alphabets(rank: usize) -> impl Iterator<Item = &'static str> {
    let families = FAMILIES.iter().filter(move |family| family.len() == rank);
    std::iter::once(&LETTERS[..rank]).chain(families.copied())
}
