//! What the buffers hold before a call, and what the destination must hold after it.

use layoutbench_layouts::{Descriptor, Error, reference};

use crate::cases::{Case, Op};
use crate::engines::bias_terms;

/// Fills a destination before it is verified. No element of a source is all this byte, and as a
/// float it is NaN.
pub(super) const DIRT: u8 = 0xff;

/// Sums in `f32` stay well inside this, in any order of addition that uses vectors or blocks.
const MEAN_TOLERANCE: f32 = 1e-4;

/// A source as `engine.h` promises it: finite, normal, non-zero elements and zero padding.
pub(super) fn fill_source(case: &Case, src: &mut [u8]) -> Result<(), Error> {
    match case.op {
        Op::ZeroPad => return Ok(()),
        Op::Copy | Op::Reorder => fill_elements(src, case.src.dtype().size()),
        // From 1 to 2, of either sign, so that neither the product nor the shift drowns the other.
        Op::Bias => fill(src, |bits| {
            bits & lanes(0x807f_ffff, 4) | lanes(0x3f80_0000, 4)
        }),
        // From 1 to 2, times a factor that grows along the buffer and another that changes from
        // element to element, so that channels differ in their means in every layout.
        Op::Mean => {
            fill(src, |bits| {
                bits & lanes(0x007f_ffff, 4) | lanes(0x3f80_0000, 4)
            });
            let values = src.as_chunks_mut().0;
            let step = 1.0 / values.len() as f32;
            for (index, value) in values.iter_mut().enumerate() {
                let factor = (1.0 + index as f32 * step) * (16 + index % 48) as f32;
                *value = (f32::from_ne_bytes(*value) * factor).to_ne_bytes();
            }
        }
    }
    reference::zero_pad(&case.src, src)
}

/// Makes every byte that the operation must write wrong.
pub(super) fn dirty(case: &Case, dst: &mut [u8]) {
    match case.op {
        Op::ZeroPad => fill_elements(dst, case.dst.dtype().size()),
        _ => dst.fill(DIRT),
    }
}

/// What a dirtied destination must hold afterwards, by the reference.
pub(super) fn expect(case: &Case, src: &[u8], dst: &mut [u8]) -> Result<(), Error> {
    dirty(case, dst);
    match case.op {
        Op::Copy | Op::Reorder => reference::reorder(&case.src, src, &case.dst, dst),
        Op::ZeroPad => reference::zero_pad(&case.dst, dst),
        Op::Mean => reference::mean(&case.src, src, dst),
        Op::Bias => {
            let (scale, shift) = bias_terms(case.src.dims()[1]);
            reference::bias(&case.src, src, dst, &scale, &shift)
        }
    }
}

/// Describes the first place, in memory order, where `found` is not as `expected`.
pub(super) fn first_fault(case: &Case, expected: &[u8], found: &[u8]) -> Option<String> {
    if case.op == Op::Mean {
        let floats = |bytes: &[u8]| {
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&b| f32::from_ne_bytes(b)))
        };
        let mut pairs = floats(expected).into_iter().zip(floats(found)).enumerate();
        let is_close = |expected: f32, found: f32| (found / expected - 1.0).abs() <= MEAN_TOLERANCE;
        let (channel, (expected, found)) = pairs.find(|&(_, (a, b))| !is_close(a, b))?;
        return Some(format!(
            "wrong element at index [{channel}]: expected {expected}, found {found}"
        ));
    }
    let byte = first_difference(expected, found)?;
    Some(describe(&case.dst, byte, expected, found))
}

/// Changes with any one word of `bytes`, and with nearly any other change.
pub(super) fn checksum(bytes: &[u8]) -> u64 {
    let (lines, rest) = bytes.as_chunks::<64>();
    let (mut sums, mut weighted) = ([0_u64; 8], [0_u64; 8]);
    for line in lines {
        for (lane, &word) in line.as_chunks().0.iter().enumerate() {
            sums[lane] = sums[lane].wrapping_add(u64::from_ne_bytes(word));
            weighted[lane] = weighted[lane].wrapping_add(sums[lane]);
        }
    }
    let rest = rest.iter().map(|&byte| byte.into());
    let words = sums.into_iter().chain(weighted).chain(rest);
    words.fold(0, |hash, word| scramble(hash ^ word))
}

fn first_difference(a: &[u8], b: &[u8]) -> Option<usize> {
    const CHUNK: usize = 1 << 16;
    let start = CHUNK
        * a.chunks(CHUNK)
            .zip(b.chunks(CHUNK))
            .position(|(a, b)| a != b)?;
    (start..a.len()).find(|&byte| a[byte] != b[byte])
}

fn describe(layout: &Descriptor, byte: usize, expected: &[u8], found: &[u8]) -> String {
    let size = layout.dtype().size();
    let offset = byte / size;
    let hex = |bytes: &[u8]| {
        let element = bytes[offset * size..][..size].iter().rev();
        String::from_iter(element.map(|byte| format!("{byte:02x}")))
    };
    let (expected, found) = (hex(expected), hex(found));
    let Some(index) = layout.index_at(offset) else {
        return format!("wrote to a gap of the view, first at index {offset} of the buffer");
    };
    let is_element = index
        .iter()
        .zip(layout.dims())
        .all(|(at, extent)| at < extent);
    let fault = if is_element {
        "wrong element"
    } else {
        "dirty padding"
    };
    format!("{fault} at index {index:?} (offset {offset}): expected 0x{expected}, found 0x{found}")
}

/// Random elements whose two bits below the sign differ. In every float type those begin the
/// exponent, which is then neither all zeros nor all ones.
fn fill_elements(bytes: &mut [u8], size: usize) {
    let high = lanes(1 << (8 * size - 2), size);
    fill(bytes, |bits| bits & !high | !bits << 1 & high);
}

/// `element`, of `size` bytes, repeated through a word.
const fn lanes(element: u64, size: usize) -> u64 {
    element * (u64::MAX / (u64::MAX >> (64 - 8 * size)))
}

/// The same random words every time, each passed through `shape`.
fn fill(bytes: &mut [u8], shape: impl Fn(u64) -> u64) {
    let word = |index: usize| shape(scramble(index as u64 + 1)).to_ne_bytes();
    let (words, rest) = bytes.as_chunks_mut();
    rest.copy_from_slice(&word(words.len())[..rest.len()]);
    for (index, bytes) in words.iter_mut().enumerate() {
        *bytes = word(index);
    }
}

#[inline(always)]
fn scramble(word: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = word.wrapping_mul(ODD);
    let product = (product ^ product >> 32).wrapping_mul(ODD);
    product ^ product >> 29
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outputs(line: &str) -> (Case, Vec<u8>, Vec<u8>) {
        let case: Case = line.parse().unwrap();
        let (mut src, mut dst) = (vec![0; case.src_len()], vec![0; case.dst.byte_size()]);
        fill_source(&case, &mut src).unwrap();
        expect(&case, &src, &mut dst).unwrap();
        (case, src, dst)
    }

    #[test]
    fn exponents_are_never_all_zeros_or_all_ones() {
        for size in [1, 2, 4, 8] {
            let mut bytes = vec![0; 1001 * size];
            fill_elements(&mut bytes, size);
            let tops = Vec::from_iter(bytes.chunks(size).map(|element| element[size - 1]));
            assert!(tops.iter().all(|top| matches!(top >> 5 & 3, 1 | 2)));
            assert!(std::collections::HashSet::<_>::from_iter(tops).len() > 120);
        }
    }

    #[test]
    fn a_source_has_zero_padding() {
        let (case, src, _) = outputs("reorder bf16 2x5x3 aBc4b abc");
        assert!(reference::padding_is_zero(&case.src, &src).unwrap());
    }

    #[test]
    fn a_fault_is_named_by_its_kind_and_place() {
        for (line, byte, fault) in [
            (
                "reorder f32 2x3 ab ba",
                13,
                "wrong element at index [1, 1] (offset 3)",
            ),
            ("reorder u8 2x3 ab aB4b", 7, "dirty padding at index [1, 3]"),
            ("zero-pad u8 2x3 aB4b", 4, "wrong element at index [1, 0]"),
            (
                "copy u8 2x3 strides:8x2",
                1,
                "a gap of the view, first at index 1",
            ),
            ("mean f32 2x3x5 abc", 11, "wrong element at index [2]"),
        ] {
            let (case, _, expected) = outputs(line);
            assert_eq!(first_fault(&case, &expected, &expected), None);
            let mut found = expected.clone();
            found[byte] ^= 1;
            let note = first_fault(&case, &expected, &found).unwrap();
            assert!(note.contains(fault), "{note}");
        }
    }

    #[test]
    fn a_mean_may_round_but_not_come_from_a_neighbouring_channel() {
        for layout in ["abcd", "acdb", "aBcd16b"] {
            let (case, _, expected) = outputs(&format!("mean f32 2x32x24x24 {layout}"));
            let mut found = expected.clone();
            found[0] ^= 3;
            assert_eq!(first_fault(&case, &expected, &found), None);
            found[..8].rotate_left(4);
            assert!(first_fault(&case, &expected, &found).is_some(), "{layout}");
            found.fill(DIRT);
            assert!(first_fault(&case, &expected, &found).is_some());
        }
    }

    #[test]
    fn the_checksum_sees_every_byte_and_their_order() {
        let (_, src, _) = outputs("copy u8 200 a");
        for byte in 0..src.len() {
            let mut changed = src.clone();
            changed[byte] ^= 0x80;
            assert_ne!(checksum(&changed), checksum(&src));
        }
        let mut swapped = src.clone();
        swapped[..128].rotate_left(64);
        assert_ne!(checksum(&swapped), checksum(&src));
    }
}
