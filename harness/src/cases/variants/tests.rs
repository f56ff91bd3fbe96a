use super::*;

fn variant(line: &str, change: Change) -> Option<String> {
    let variants = shape_variants(&line.parse().unwrap(), 1);
    let found = variants.iter().find(|(known, _)| *known == change);
    found.map(|(_, case)| case.to_string())
}

#[test]
fn each_variant_removes_its_suspect_alone() {
    use Change::*;
    for (line, change, expected) in [
        (
            "reorder f32 1024x1024 ab ba",
            OddExtents,
            Some("reorder f32 1040x1040 ab ba"),
        ),
        (
            "reorder f32 1024x1024 ab ba",
            OddPitches,
            Some("reorder f32 1024x1024 strides:1040x1 strides:1x1040"),
        ),
        ("reorder f32 1024x1024 ab ba", WholeVectors, None),
        ("reorder f32 1024x1024 ab ba", AlignedRows, None),
        ("reorder f32 40x50 ab ba", OddExtents, None),
        ("reorder f32 40x50 ab ba", OddPitches, None),
        ("reorder f32 40x50 ab ba", InCache, None),
        // The tail of 1001 stays, and so does the conflict of 1024.
        (
            "reorder f32 1024x1001 ab ba",
            OddExtents,
            Some("reorder f32 1040x1001 ab ba"),
        ),
        (
            "reorder f32 1024x1001 ab ba",
            WholeVectors,
            Some("reorder f32 1024x1008 ab ba"),
        ),
        (
            "reorder f32 1024x1001 ab ba",
            AlignedRows,
            Some("reorder f32 1024x1001 strides:1008x1 ba"),
        ),
        // 1024 would trade the tail for a conflict.
        (
            "reorder f32 1008x1020 ab ba",
            WholeVectors,
            Some("reorder f32 1008x1040 ab ba"),
        ),
        (
            "reorder f32 1008x1020 ab ba",
            AlignedRows,
            Some("reorder f32 1008x1020 strides:1040x1 ba"),
        ),
        (
            "reorder f32 256x250 ab ba",
            WholeVectors,
            Some("reorder f32 256x272 ab ba"),
        ),
        // Height and width are one run on both sides, which gaps would cut.
        (
            "reorder f32 1x16x7x7 nchw nhwc",
            AlignedRows,
            Some("reorder f32 1x16x7x7 strides:1024x64x7x1 acdb"),
        ),
        (
            "reorder f32 1x15x5x16 nchw nChw8c",
            WholeVectors,
            Some("reorder f32 1x16x5x16 abcd aBcd8b"),
        ),
        (
            "copy f32 512x100 strides:1024x1",
            OddPitches,
            Some("copy f32 512x100 strides:1040x1"),
        ),
    ] {
        assert_eq!(
            variant(line, change).as_deref(),
            expected,
            "{change:?} of {line}"
        );
    }
}

#[test]
fn every_kind_of_case_has_variants_of_the_same_kind_and_the_right_size() {
    for line in [
        "copy u8 3000000 a",
        "reorder u8 1x3x1080x1920 nhwc nchw",
        "reorder s4 1024x2048 ab ba",
        "reorder bf16 8x512x12x64 abcd acbd",
        "reorder f32 8x64x28x28 strides:0x1x0x0 abcd",
        "reorder f32 1x64x100x100 strides:1048576x16384x128x1 nhwc",
        "reorder s8 250x255x3x3 abcd ABcd4b16a4b",
        "zero-pad f32 8x17x56x56 nChw16c",
        "bias f32 8x17x56x56 nhwc",
        "mean f32 8x64x32x32 nchw",
        "convert u8 f32 1x3x720x1280 nhwc nchw scale=channel shift=channel flip=b",
        "convert s4 f32 1024x2048 ab ab scale=1024x64",
        "conv f32 1x64x56x56 nhwc out=32 kernel=3 stride=2",
        "pool f32 1x64x112x112 nchw kernel=2",
    ] {
        let case: Case = line.parse().unwrap();
        let variants = shape_variants(&case, 1);
        for needed in [Change::Tiny, Change::InCache, Change::Batched] {
            assert!(
                variants.iter().any(|(change, _)| *change == needed),
                "{needed:?} of {line}"
            );
        }
        for (change, variant) in variants {
            let growth = variant.working_set() as f64 / case.working_set() as f64;
            let has_its_size = match change {
                Change::Tiny => growth < 0.1,
                Change::InCache => variant.working_set() <= 2 * IN_CACHE,
                Change::Batched => growth > 4.0,
                _ => (0.5..2.5).contains(&growth),
            };
            assert!(has_its_size, "{change:?} of {line}: {variant}");
            assert_eq!((variant.op, variant.window), (case.op, case.window));
            assert_eq!(variant.to_string().parse::<Case>().unwrap(), variant);
        }
    }
}
