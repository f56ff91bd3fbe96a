//! Draws ordinary cases at random, so that speed can be stated on shapes that nobody tuned for.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;
use layoutbench_layouts::format_dims;

use super::{Case, Kind};

pub(crate) const DEFAULT_SEED: u64 = 0;

const CASES_PER_KIND: usize = 24;
const SMALLEST_BYTES: f64 = (16 << 10) as f64;
const LARGEST_BYTES: f64 = (96 << 20) as f64;

const CHANNELS: [usize; 20] = [
    8, 16, 24, 32, 40, 48, 64, 72, 80, 96, 128, 160, 192, 256, 320, 384, 512, 768, 1024, 2048,
];

/// Every kind has one case in each of as many ranges of size, equally wide on a log scale. So seeds
/// differ in shapes, and not in how much of the survey fits a cache.
pub(super) fn cases(seed: u64) -> Vec<Case> {
    let of_kind = |kind: Kind| {
        let mut draw = Draw(Rng::with_seed(seed.rotate_left(8) ^ kind as u64));
        let mut by_size = BTreeMap::new();
        while by_size.len() < CASES_PER_KIND {
            let case: Case = draw.line(kind).parse().expect("the line is valid");
            let place = (case.bytes() as f64 / SMALLEST_BYTES).log(LARGEST_BYTES / SMALLEST_BYTES);
            let range = (place * CASES_PER_KIND as f64) as usize;
            let suits = kind != Kind::Conversions || suits_range(&case, range);
            if Kind::of(&case) == Some(kind) && (0.0..1.0).contains(&place) && suits {
                by_size.entry(range).or_insert(case.unspelled());
            }
        }
        by_size.into_values()
    };
    Kind::ALL.into_iter().flat_map(of_kind).collect()
}

/// Every fifth conversion has groups of scales, and every other one of those a 4-bit source.
fn suits_range(case: &Case, range: usize) -> bool {
    let dims = case.dst.dims();
    let scales = case.conversion.scale_dims(dims.len()).unwrap_or_default();
    let has_groups = scales
        .iter()
        .zip(dims)
        .any(|(&count, &dim)| 1 < count && count < dim);
    (has_groups, case.src.dtype().bits() == 4) == (range % 5 == 2, range % 10 == 2)
}

/// Dims, and the layouts to go between.
type Change = (Vec<usize>, [String; 2]);

struct Draw(Rng);

impl Draw {
    fn line(&mut self, kind: Kind) -> String {
        let byte = if kind == Kind::Images { "u8" } else { "s8" };
        let dtype = self.one_of(&["f32", "f32", "bf16", byte]);
        let (dims, [from, to]) = match kind {
            Kind::Images => self.image(),
            Kind::Activations => (self.activation(), self.either_way("abcd", "acdb")),
            Kind::ChannelBlocks => self.channel_blocks(),
            Kind::Weights => self.weights(dtype),
            Kind::Matrices => (vec![self.side(), self.side()], self.either_way("ab", "ba")),
            Kind::Permutations if self.0.bool() => self.attention(),
            Kind::Permutations => self.permutation(),
            Kind::Views => self.view(),
            Kind::Conversions => return self.conversion(),
        };
        format!("reorder {dtype} {} {from} {to}", format_dims(&dims))
    }

    /// An image into a model, weights as they are packed or quantized in groups, or activations
    /// between two layers.
    fn conversion(&mut self) -> String {
        let (types, (dims, [from, to]), options) = match self.0.usize(..5) {
            4 => self.grouped_weights(),
            0 => {
                let types = ["u8", self.one_of(&["f32", "f32", "f16", "bf16"])];
                let layouts = ["acdb", self.one_of(&["abcd", "abcd", "acdb"])];
                let flip = self.one_of(&["", "", "flip=b", "flip=d"]);
                let options = format!("scale=channel shift=channel {flip}");
                (types, (self.image().0, layouts.map(String::from)), options)
            }
            1 => {
                let narrow = self.one_of(&["bf16", "s8"]);
                let (dims, layouts) = self.weights(narrow);
                let per_output = format!("scale={}{}", dims[0], "x1".repeat(dims.len() - 1));
                let options = if narrow == "s8" {
                    per_output
                } else {
                    String::new()
                };
                (["f32", narrow], (dims, layouts), options)
            }
            _ => {
                let narrow = self.one_of(&["bf16", "f16", "s8", "u8"]);
                let options = match narrow {
                    "s8" => self.one_of(&["scale=1", "scale=channel"]),
                    "u8" => "scale=1 shift=1",
                    _ => "",
                };
                let other = self.one_of(&["abcd", "acdb", "acdb", "aBcd16b"]);
                let types = self.one_of(&[["f32", narrow], [narrow, "f32"]]);
                (
                    types,
                    (self.activation(), self.either_way("abcd", other)),
                    options.into(),
                )
            }
        };
        let (types, dims) = (types.join(" "), format_dims(&dims));
        format!("convert {types} {dims} {from} {to} {options}")
    }

    /// A matrix whose rows have a scale for every 32, 64 or 128 elements, as in language models.
    fn grouped_weights(&mut self) -> ([&'static str; 2], Change, String) {
        let (wide, group) = (
            self.one_of(&["f32", "bf16", "f16"]),
            self.one_of(&[32, 64, 128]),
        );
        let types = self.one_of(&[["s4", wide], ["u4", wide], ["s8", wide], [wide, "s8"]]);
        let dims = vec![self.side(), self.side().next_multiple_of(group)];
        let shape = format_dims(&[dims[0], dims[1] / group]);
        let options = match types[0] {
            "u4" => format!("scale={shape} shift={shape}"),
            _ => format!("scale={shape}"),
        };
        let layouts = ["ab", self.one_of(&["ab", "ab", "ba"])].map(String::from);
        (types, (dims, layouts), options)
    }

    fn image(&mut self) -> Change {
        let (height, width) = match self.0.bool() {
            true => self.one_of(&[
                (224, 224),
                (480, 640),
                (640, 640),
                (720, 1280),
                (1080, 1920),
            ]),
            false => (self.between(24..=1200), self.between(24..=1600)),
        };
        let dims = vec![self.batch(), self.one_of(&[2, 3, 3, 3, 4]), height, width];
        (dims, self.either_way("abcd", "acdb"))
    }

    fn activation(&mut self) -> Vec<usize> {
        let side = self.one_of(&[7, 10, 14, 20, 28, 32, 40, 56, 64, 80, 112, 128, 224]);
        let (height, width) = match self.0.usize(..3) {
            0 => (self.between(6..=160), self.between(6..=160)),
            _ => (side, side),
        };
        vec![self.batch(), self.channels(), height, width]
    }

    fn channel_blocks(&mut self) -> Change {
        let blocked = self.one_of(&["aBcd4b", "aBcd8b", "aBcd16b", "aBcd16b", "aBcd32b"]);
        let other = self.one_of(&["abcd", "abcd", "acdb", "acdb", "aBcd8b"]);
        (self.activation(), self.either_way(blocked, other))
    }

    fn weights(&mut self, dtype: &str) -> Change {
        // Narrow types keep the input channels of one 32-bit product side by side.
        let (filters, matrix) = match dtype {
            "f32" => (["ABcd16b16a", "ABcd8b8a", "Acdb16a"], "BA16a64b"),
            "bf16" => (["ABcd8b16a2b", "AcdB32a2b", "Acdb16a"], "BA16a64b2a"),
            _ => (["ABcd4b16a4b", "AcdB64a4b", "ABcd2b8a4b"], "BA16a64b4a"),
        };
        let (dims, from, to) = if self.0.usize(..5) == 0 {
            (
                vec![self.side(), self.side()],
                self.one_of(&["ab", "ba"]),
                matrix,
            )
        } else {
            let side = self.one_of(&[1, 3, 3, 3, 5]);
            let dims = vec![self.channels(), self.channels(), side, side];
            let to = self.one_of(&[&filters[..], &["cdba", "Acdb64a"]].concat());
            (dims, self.one_of(&["abcd", "abcd", "acdb"]), to)
        };
        (dims, [from, to].map(String::from))
    }

    /// Batch, tokens, heads and a head's size.
    fn attention(&mut self) -> Change {
        let tokens = self.one_of(&[16, 49, 77, 128, 197, 384, 512, 1024, 1500, 2048]);
        let heads = self.one_of(&[2, 4, 8, 12, 16, 32]);
        let size = self.one_of(&[32, 40, 64, 64, 80, 128]);
        let other = self.one_of(&["acbd", "acbd", "acdb"]);
        (
            vec![self.batch(), tokens, heads, size],
            self.either_way("abcd", other),
        )
    }

    fn permutation(&mut self) -> Change {
        let rank = self.0.usize(3..=6);
        let longest = 1 << (30 / rank);
        let dims = (0..rank).map(|_| self.between(2..=longest)).collect();
        let from = &"abcdef"[..rank];
        let mut to = Vec::from_iter(from.chars());
        self.0.shuffle(&mut to);
        (dims, [from.into(), String::from_iter(to)])
    }

    /// A crop or some channels of a larger tensor, as source or destination.
    fn view(&mut self) -> Change {
        let dims = self.activation();
        let [mut channels, mut height, mut width] = [dims[1], dims[2], dims[3]];
        if self.0.bool() {
            channels += self.between(1..=channels);
        } else {
            height += self.between(1..=height);
            width += self.between(1..=width);
        }
        let image = channels * height * width;
        let strides = match self.0.bool() {
            true => [image, height * width, width, 1],
            false => [image, 1, width * channels, channels],
        };
        let view = format!("strides:{}", format_dims(&strides));
        let dense = self.one_of(&["abcd", "acdb"]);
        (dims, self.either_way(&view, dense))
    }

    fn batch(&mut self) -> usize {
        self.one_of(&[1, 1, 1, 2, 4, 8, 16, 32])
    }

    fn channels(&mut self) -> usize {
        match self.0.usize(..3) {
            0 => self.between(3..=300),
            _ => self.one_of(&CHANNELS),
        }
    }

    /// Of a matrix: any number, a multiple of 64, or a power of two.
    fn side(&mut self) -> usize {
        let any = self.between(16..=8192);
        self.one_of(&[any, any.next_multiple_of(64), any.next_power_of_two()])
    }

    fn either_way(&mut self, one: &str, other: &str) -> [String; 2] {
        self.one_of(&[[one, other], [other, one]]).map(String::from)
    }

    /// Uniform on a log scale.
    fn between(&mut self, range: RangeInclusive<usize>) -> usize {
        let (least, most) = (*range.start() as f64, *range.end() as f64);
        (least * (most / least).powf(self.0.f64())).round() as usize
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_seed_covers_all_kinds_and_sizes() {
        for seed in [0, 1, u64::MAX] {
            let cases = cases(seed);
            for (kind, drawn) in Kind::ALL.iter().zip(cases.chunks(CASES_PER_KIND)) {
                assert!(drawn.iter().all(|case| Kind::of(case) == Some(*kind)));
                assert!(drawn.is_sorted_by_key(Case::bytes));
                assert!((16 << 10..24 << 10).contains(&drawn[0].bytes()));
                assert!((64 << 20..96 << 20).contains(&drawn[CASES_PER_KIND - 1].bytes()));
            }
        }
    }

    #[test]
    fn a_fifth_of_the_conversions_have_groups_and_some_have_4_bits() {
        let conversions = &cases(3)[7 * CASES_PER_KIND..];
        let grouped = conversions.iter().filter(|case| {
            let scales = case.conversion.scale().unwrap_or_default();
            matches!(scales, &[_, count] if (2..case.dst.dims()[1]).contains(&count))
        });
        let bits = Vec::from_iter(grouped.map(|case| case.src.dtype().bits() == 4));
        assert_eq!(bits, [true, false, true, false, true]);
    }

    #[test]
    fn a_seed_gives_the_same_cases_and_another_seed_others() {
        let (first, second) = (cases(1), cases(2));
        assert_eq!(first, cases(1));
        let shared = first.iter().filter(|case| second.contains(case)).count();
        assert!(shared < first.len() / 10, "{shared}");
    }
}
