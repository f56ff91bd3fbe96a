use super::*;

fn canonical(line: &str) -> String {
    let cases = parse_line(line).unwrap();
    let cases: Vec<_> = cases.iter().map(Case::to_string).collect();
    cases.join("; ")
}

#[test]
fn lines_have_one_canonical_form() {
    for (line, expected) in [
        ("  # only a comment", ""),
        (
            "REORDER\tFP32 [1, 3, 8, 8]  nchw nChw16c # why",
            "reorder f32 1x3x8x8 abcd aBcd16b",
        ),
        (
            "Zero_Pad\u{a0}int8 (2, 3) {1, 0:T(2, 2)}",
            "zero-pad s8 2x3 AB2a2b",
        ),
        ("reorder u8 2 × 3 x 4 x axb", "reorder u8 2x3x4 abc acb"),
        ("reorder u8 5 x a", "copy u8 5 a"),
        ("reorder f32 2x3 nc strides:3x1", "copy f32 2x3 ab"),
        (
            "reorder f32 2x3 strides:0x1 strides:8x2",
            "reorder f32 2x3 strides:0x1 strides:8x2",
        ),
        ("mean f32 1x{2, 3} nc", "mean f32 1x2 ab; mean f32 1x3 ab"),
    ] {
        assert_eq!(canonical(line), expected);
        assert!(expected.split("; ").all(|case| canonical(case) == case));
    }
}

#[test]
fn mistakes_are_named() {
    for (line, said) in [
        ("reoder f32 2x3 ab ba", "did you mean `reorder`?"),
        ("transpose f32 2x3 ab ba", "one of copy, reorder"),
        ("reorder f32 2x3 ab", "ends before TO"),
        ("reorder 2x3 ab ba", "DTYPE is missing"),
        ("copy f32 2x3 ab ba", "`ba` is left over"),
        ("copy f32 [2, 3 ab", "not closed"),
        ("copy f32 2x3 strides:1x1", "overlap"),
        ("reorder f32 2x3 ab strides:0x1", "overlap"),
        ("bias u8 2x3 ab", "f32"),
        ("mean f32 7 a", "2 or more dims"),
        ("copy f32 4294967296x4294967296 ab", "overflows"),
    ] {
        let message = format!("{:#}", parse_line(line).unwrap_err());
        assert!(message.contains(said), "{line}: {message}");
    }
}

#[test]
fn bytes_count_padding_but_not_gaps() {
    for (line, bytes) in [
        ("reorder f32 1x3x2 abc aBc8b", 24 + 64),
        ("reorder u8 2x3 strides:100x2 ab", 12),
        ("zero-pad f32 1x3x2 aBc8b", 40),
        ("mean f32 2x3 aB4b", 32 + 12),
    ] {
        assert_eq!(line.parse::<Case>().unwrap().bytes(), bytes, "{line}");
    }
}

#[test]
fn dims_in_memory_order_are_pointed_out() {
    let warning = |line: &str| dim_order_warning(&line.parse().unwrap());
    let said = warning("reorder f32 1x224x224x3 nhwc nchw").unwrap();
    assert!(
        said.ends_with("`reorder f32 1x3x224x224 acdb abcd`?"),
        "{said}"
    );
    assert!(
        warning("copy u8 1x16x112x112x3 ndhwc")
            .unwrap()
            .contains("1x3x16x112x112")
    );
    for fine in [
        "1x3x224x224 nhwc",
        "1x224x224x3 nchw",
        "64x64x3x3 ohwi",
        "1x512x4x4 nhwc",
    ] {
        assert_eq!(warning(&format!("copy f32 {fine}")), None);
    }
}
