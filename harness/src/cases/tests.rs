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
        (
            "Convert uint8 float32 1 x 3 x 8 x 8 nhwc nchw flip=db shift = 1x1x1x1 scale=channel",
            "convert u8 f32 1x3x8x8 acdb abcd scale=1x3x1x1 shift=1 flip=bd",
        ),
        (
            "convert s4 bf16 2x{32..=64..32} ab ab scale=channel",
            "convert s4 bf16 2x32 ab ab scale=1x32; convert s4 bf16 2x64 ab ab scale=1x64",
        ),
        ("convert f32 f32 2x3 ab ba", "reorder f32 2x3 ab ba"),
        ("convert u4 u4 2x3 ab ab", "copy u4 2x3 ab"),
        (
            "reorder u8 1x3x8x8 strides:192x-1x24x3 nchw",
            "convert u8 u8 1x3x8x8 acdb abcd flip=b",
        ),
        ("convert u8 u8 2x3 strides:3x-1 ab flip=b", "copy u8 2x3 ab"),
        (
            "reorder u8 2x3 ab strides:-3x1",
            "convert u8 u8 2x3 ab ab flip=a",
        ),
        (
            "reorder f32 2x5x6x7 abcd 0, 2, 3, 1",
            "reorder f32 2x5x6x7 abcd acdb",
        ),
        ("reorder f64 300x200 C F", "reorder f64 300x200 ab ba"),
        (
            "reorder f32 2x8x16x4 bshd bhsd",
            "reorder f32 2x8x16x4 abcd acbd",
        ),
        (
            "reorder f16 1x600x2048 NTC NCT",
            "reorder f16 1x600x2048 abc acb",
        ),
        ("reorder f16 4x6x8 tnc ntc", "reorder f16 4x6x8 abc bac"),
        (
            "reorder bf16 40x16x8x64 NHD HND",
            "reorder bf16 40x16x8x64 abcd acbd",
        ),
        (
            "reorder bf16 torch.Size([40, 16, 8, 64]) (16384, 512, 64, 1) contiguous",
            "reorder bf16 40x16x8x64 strides:16384x512x64x1 abcd",
        ),
        (
            "reorder u8 1x1x1x1x1x1x1x1x1x1x1x4x8 (64,64,64,64,64,64,64,64,64,64,64,16,1) C",
            "reorder u8 4x8 strides:16x1 ab",
        ),
        ("copy complex128 64x64 ab", "copy c128 64x64 ab"),
        (
            "reorder f32 2x2x2x2x2x2x2x2x2x2x2x2x2x2 abcdefghijklmn hijklmnabcdefg",
            "reorder f32 128x128 ab ba",
        ),
        (
            "convert f32 f16 1x2x3x1x1x1x1x1x1x1x1x5x7 C [12,0,1,2,3,4,5,6,7,8,9,10,11]",
            "convert f32 f16 30x7 ab ba",
        ),
        ("copy u8 2x2x2x2x2x2x2x2x2x2x2x2x2 F", "copy u8 8192 a"),
        (
            "reorder f32 2x3 nc ab GATHER = A:9",
            "copy f32 2x3 ab gather=a:9",
        ),
        (
            "copy f32 2x3 strides:8x2 pad=0x1:0x0",
            "copy f32 2x3 strides:8x2 pad=0x1:0x0",
        ),
        ("copy f32 2x3 ab pad=0x0", "copy f32 2x3 ab"),
        (
            "convert u8 u8 2x3 ab ba pad=0x1:0x1 scatter=a:4 gather=b:2",
            "reorder u8 2x3 ab ba gather=b:2 scatter=a:4 pad=0x1",
        ),
        (
            "copy f32 5x8 ab group=2x4",
            "convert f32 f32 5x8 ab ab scale=3x2 group=2x4",
        ),
        (
            "convert fp4 f16 2x64 ab ab group=1x32",
            "convert f4_e2m1 f16 2x64 ab ab scale=2x2",
        ),
        ("mean f32 1x{2, 3} nc", "mean f32 1x2 ab; mean f32 1x3 ab"),
    ] {
        assert_eq!(canonical(line), expected);
        assert!(expected.split("; ").all(|case| canonical(case) == case));
    }
}

#[test]
fn names_keep_the_spelling_that_was_typed() {
    for (line, name) in [
        (
            "reorder f32 1x3x8x8 abcd channels_last",
            "reorder f32 1x3x8x8 abcd channels_last",
        ),
        (
            "reorder f32 2x8x16x4 bshd bhsd",
            "reorder f32 2x8x16x4 bshd bhsd",
        ),
        (
            "reorder u8 1x3x8x8 strides:192x-1x24x3 nchw",
            "convert u8 u8 1x3x8x8 NHWC nchw flip=b",
        ),
    ] {
        let case: Case = line.parse().unwrap();
        assert_eq!(case.name(), name);
        assert_eq!(name.parse::<Case>().unwrap(), case);
    }
}

#[test]
fn layouts_that_nobody_typed_get_their_usual_names() {
    for (layouts, names) in [
        ("abcd acdb", "NCHW NHWC"),
        ("acdb aBcd16b", "NHWC nChw16c"),
        ("abcd ABcd16b16a", "OIHW OIhw16i16o"),
        ("cdba acdb", "HWIO OHWI"),
        ("abcd acbd", "abcd acbd"),
    ] {
        let case: Case = format!("reorder f32 32x32x3x3 {layouts}").parse().unwrap();
        let name = case.clone().unspelled().name();
        assert_eq!(name, format!("reorder f32 32x32x3x3 {names}"));
        assert_eq!(name.parse::<Case>().unwrap(), case);
    }
    for line in [
        "reorder s8 975x228x202 abc cba",
        "copy f16 2x16x8x64 abcd gather=a:9",
    ] {
        assert_eq!(line.parse::<Case>().unwrap().unspelled().name(), line);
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
        ("convert f32 2x3 ab ba", "TO_TYPE is missing"),
        ("convert f32 u8 2x3 ab scale=1", "`scale=1` comes before TO"),
        ("reorder f32 u8 2x3 ab ba", "only `convert` takes"),
        ("reorder f32 2x3 ab ba flip=a", "only `convert` scales"),
        ("convert f32 u8 2x3 ab ba scale=1x2", "2 does not divide 3"),
        ("convert f32 u8 2x3 ab ba flip=c", "as in `flip=b`"),
        ("copy f32 2x3 ab gather=4096", "as in `a:4096`"),
        ("copy f32 2x3 ab gater=a:9", "gather=a:9"),
        ("copy f32 2x3 ab scatter=b:2", "no entry is written twice"),
        ("copy f32 2x3 ab pad=1", "one for each dim of 2x3"),
        ("copy f32 2x3 strides:-9x1 pad=1x1", "cannot be negative"),
        ("copy f32 2x3 ab pad=0x9223372036854775807", "overflows"),
        ("bias f32 2x3 ab pad=1x1", "takes no options"),
        ("convert c64 f32 2x3 ab ba", "the types that convert are"),
        ("reorder u8 2x2x2x2x2x2x2x2x2x2x2x2x2 C F", "13 are left"),
        (
            "copy u8 2x2x2x2x2x2x2x2x2x2x2x2x2 abc",
            "a permutation of them all",
        ),
        ("convert >f4 f32 900x700 C C", "cannot say its byte order"),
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
        ("copy s4 64x64 ab", 2048 + 2048),
        ("convert u8 f32 2x3 ab ba scale=channel", 6 + 24),
        ("reorder u8 2x3 ab aB4b gather=a:100", 6 + 8),
        ("copy u8 2x3 ab scatter=a:100 pad=0x1", 6 + 10),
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
    let said = warning("reorder u8 480x640x3 hwc chw").unwrap();
    assert!(
        said.contains("480 channels") && said.contains("u8 3x480x640"),
        "{said}"
    );
    let said = warning("copy u8 480x640x3 hwc pad=1x1x0").unwrap();
    assert!(said.ends_with("whatever the layout"), "{said}");
    for fine in [
        "3x480x640 hwc",
        "1x3x224x224 nhwc",
        "1x224x224x3 nchw",
        "64x64x3x3 ohwi",
        "1x512x4x4 nhwc",
    ] {
        assert_eq!(warning(&format!("copy f32 {fine}")), None);
    }
}

#[test]
fn a_hint_keeps_the_move_that_was_meant() {
    for (typed, meant) in [
        ("NHWC [0,3,1,2]", "acdb abcd"),
        ("NHWC adbc", "acdb abcd"),
        ("{2,1,3,0} NHWC", "abcd acdb"),
        ("NHWC (0, 2, 1, 3)", "acdb adcb"),
        ("[0,2,3,1] [0,1,2,3]", "acdb abcd"),
        ("nhwc chwn", "acdb bcda"),
        ("nhwc nChw8c", "acdb aBcd8b"),
        (
            "nhwc strides:99999x1000x1x300",
            "acdb strides:99999x300x1000x1",
        ),
        (
            "nhwc nchw scale=channel flip=b",
            "acdb abcd scale=1x3x1x1 flip=b",
        ),
        (
            "nhwc nchw shift=1x1x1x3 flip=cd",
            "acdb abcd shift=1x3x1x1 flip=bd",
        ),
    ] {
        let case = format!("convert u8 f32 1x36x48x3 {typed}").parse().unwrap();
        let said = dim_order_warning(&case).unwrap();
        let hint = format!("`convert u8 f32 1x3x36x48 {meant}`?");
        assert!(said.ends_with(&hint), "{typed}: {said}");
    }
}
