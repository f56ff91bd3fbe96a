//! Moves agree with the reference, bit for bit, from dirty sources into dirty destinations.

use layoutbench_kernels::{Options, Plan};
use layoutbench_layouts::{DType, Descriptor, parse_dims, reference};
use proptest::prelude::*;

use crate::guarded::{Edge, Guarded};
use crate::strategies::{Conditions, conditions, noise, pair, seeded, tensor};

fn check_reorder(from: &Descriptor, to: &Descriptor, conditions: Conditions) {
    let (src, dirty) = (noise(from.byte_size(), 1), noise(to.byte_size(), 1 << 40));
    let mut expected = dirty.clone();
    reference::reorder(from, &src, to, &mut expected).unwrap();
    conditions.expect(
        |options| Plan::reorder(from, to, options).unwrap(),
        &src,
        &dirty,
        &expected,
    );
}

fn check_zero_pad(layout: &Descriptor, conditions: Conditions) {
    let dirty = noise(layout.byte_size(), 2);
    let mut expected = dirty.clone();
    reference::zero_pad(layout, &mut expected).unwrap();
    conditions.expect(
        |options| Plan::zero_pad(layout, options).unwrap(),
        &[],
        &dirty,
        &expected,
    );
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn small_reorders((from, to) in pair(6_000), conditions in conditions()) {
        check_reorder(&from, &to, conditions);
    }

    #[test]
    fn zero_pads(layout in tensor(30_000), conditions in conditions()) {
        check_zero_pad(&layout, conditions);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn reorders_large_enough_for_threads((from, to) in pair(200_000), conditions in conditions()) {
        check_reorder(&from, &to, conditions);
    }

    #[test]
    fn copies(layout in tensor(200_000), conditions in conditions()) {
        let (mut src, dirty) = (noise(layout.byte_size(), 3), noise(layout.byte_size(), 4));
        reference::zero_pad(&layout, &mut src).unwrap();
        let mut expected = dirty.clone();
        reference::copy(&layout, &src, &mut expected).unwrap();
        conditions.expect(|options| Plan::copy(&layout, options).unwrap(), &src, &dirty, &expected);
    }
}

/// Aligned and not, in cache and not, and against the back guard.
const CONDITIONS: [Conditions; 4] = {
    const fn conditions(edge: Edge, threads: usize, in_memory: bool) -> Conditions {
        Conditions {
            src: edge,
            dst: edge,
            threads,
            in_memory,
        }
    }
    [
        conditions(Edge::Front(0), 1, false),
        conditions(Edge::Front(0), 3, true),
        conditions(Edge::Front(20), 2, true),
        conditions(Edge::Back, 1, false),
    ]
};

fn describe(dtype: DType, dims: &str, layout: &str) -> Descriptor {
    Descriptor::new(dtype, &parse_dims(dims).unwrap(), layout).unwrap()
}

#[test]
fn transposes_on_both_sides_of_every_tile_edge() {
    let extents = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130];
    for dtype in [DType::U8, DType::Bf16, DType::F32, DType::F64] {
        for (rows, columns) in extents
            .into_iter()
            .flat_map(|rows| extents.map(|columns| (rows, columns)))
        {
            let from = Descriptor::new(dtype, &[rows, columns], "ab").unwrap();
            for conditions in [CONDITIONS[1], CONDITIONS[3]] {
                check_reorder(&from, &from.with_layout("ba").unwrap(), conditions);
            }
        }
    }
}

#[test]
fn structures_that_random_layouts_seldom_reach() {
    let cases = [
        ("34x34x3x3", "abcd", "ABcd4b16a4b"),
        ("32x32x3x3", "abcd", "ABcd8b16a2b"),
        ("20x40x3x3", "cdba", "ABcd16b16a"),
        ("70x130", "ab", "BA16a64b4a"),
        ("2x72x9x9", "aBcd8b", "aBcd16b"),
        ("2x100x5x5", "aBcd24b", "aBcd16b"),
        ("3x101", "aB2b9b", "aB6b4b"),
        ("2x20x8x8", "abcd", "acdB8b"),
        ("2x3x40x40", "acdb", "aBcd16b"),
        ("2x33x12x64", "abcd", "acbd"),
        ("3x5x700", "abc", "bac"),
        ("4096x70", "ab", "ba"),
        ("2101x67", "ab", "ba"),
        ("1027x35", "ab", "ba"),
        ("3x3x41x43", "abcd", "acdb"),
        ("2x3x48x48", "abcd", "acdb"),
        ("2x3x64x64", "abcd", "acdb"),
        ("1x7x40x41", "abcd", "acdb"),
        ("2x12x32x32", "abcd", "acdb"),
        ("32x16x1x7", "abcd", "ABcd8b16a2b"),
        ("2x3", "ab", "aB3000b"),
    ];
    for dtype in [DType::U8, DType::Bf16, DType::F32] {
        for (dims, from, to) in cases {
            let (from, to) = (describe(dtype, dims, from), describe(dtype, dims, to));
            for conditions in CONDITIONS {
                check_reorder(&from, &to, conditions);
                check_reorder(&to, &from, conditions);
                check_zero_pad(&to, conditions);
            }
        }
    }
}

#[test]
fn rows_of_whole_lines_in_planes_that_start_anywhere() {
    for (dtype, rows, len) in [(DType::U8, 4, 1024), (DType::Bf16, 2, 1024)] {
        for pitch in [rows, 100] {
            let dims = [3, rows, len];
            let from = Descriptor::strided(dtype, &dims, &[len * pitch + 4, 1, pitch]).unwrap();
            let to = Descriptor::strided(dtype, &dims, &[rows * len + 8, len, 1]).unwrap();
            for conditions in CONDITIONS {
                check_reorder(&from, &to, conditions);
            }
        }
    }
}

#[test]
fn sources_may_broadcast() {
    for strides in [
        "strides:0x1x0",
        "strides:1x0x0",
        "strides:1x1x1",
        "strides:0x0x0",
    ] {
        let from = describe(DType::F32, "20x70x33", strides);
        for (to, conditions) in ["abc", "acb", "aBc16b", "cba"].into_iter().zip(CONDITIONS) {
            check_reorder(&from, &from.with_layout(to).unwrap(), conditions);
        }
    }
}

#[test]
fn layouts_of_too_many_pieces_go_element_by_element() {
    let from = describe(DType::U8, "300x300", "AB100a100b");
    let to = from.with_layout("AB3a3b").unwrap();
    let plan = Plan::reorder(&from, &to, &Options::default()).unwrap();
    assert!(plan.to_string().contains("element by element"), "{plan}");
    check_reorder(&from, &to, CONDITIONS[1]);

    let all_padded = describe(DType::U8, "5x5x5x5x5x5x5x5", "ABCDEFGH3a3b3c3d3e3f3g3h");
    check_zero_pad(&all_padded, CONDITIONS[3]);
}

#[test]
fn offsets_pass_four_gibibytes() {
    let view = describe(DType::U8, "70x70", "strides:67108864x1");
    let dense = view.with_layout("ba").unwrap();
    assert!(view.byte_size() > 1 << 32);
    let original = noise(dense.byte_size(), 5);
    for isa in layoutbench_kernels::Isa::available() {
        let options = Options::default().with_isa(isa);
        let mut huge = Guarded::zeroed(view.byte_size(), Edge::Back);
        Plan::reorder(&dense, &view, &options)
            .unwrap()
            .run(&original, huge.bytes())
            .unwrap();
        assert_eq!(
            huge.bytes()[view.offset(&[69, 3])],
            original[dense.offset(&[69, 3])]
        );
        let mut back = vec![0; original.len()];
        Plan::reorder(&view, &dense, &options)
            .unwrap()
            .run(huge.bytes(), &mut back)
            .unwrap();
        assert_eq!(back, original);
    }
}
