//! Every way of writing a type, dims or a layout, and what a mistake is told.

use layoutbench_layouts::{DType, Descriptor, Error, blocked, layout_pair, nchw, nhwc, parse_dims};

fn at_rank(rank: usize, layout: &str) -> Result<Descriptor, Error> {
    Descriptor::new(DType::F32, &vec![3; rank], layout)
}

#[test]
fn names_resolve_to_letter_tags() {
    let table = "\
        nchw=abcd nhwc=acdb chwn=bcda nChw16c=aBcd16b hwio=cdba OIhw4i16o4i=ABcd4b16a4b \
        gOhwi8o=aBdec8b hwigo=decab Goihw16g=Abcde16a nc=ab io=ba nwc=acb ndhwc=acdeb ntc=bac \
        ldgoi=abdec hwc=bca x=a \
        abx=abcd axb=acdb xba=cdba aBx16b=aBcd16b axb=ab axb=a xcab=decab aBxC16b4c=aBdeC16b4c \
        NCHW=abcd NHWC=acdb NCHW16c=aBcd16b OIHW4i16o4i=ABcd4b16a4b HWIO=cdba \
        contiguous=abc contiguous_format=abcd channels_last=acdb torch.channels_last=acdb \
        channels_last_3d=acdeb \
        kBatchDepthYX=abcd BatchDepthYX=abcd kBatchYXDepth=acdb kYXDepthBatch=cdba \
        YXBatchDepth=cdab kBatchDepthYX4=aBcd4b BatchDepthYX32=aBcd32b kBatchYXDepth=acdeb \
        kOutputYXInput=acdb \
        CHW4=aBcd4b kCHW32=aBcd32b NC4HW4=aBcd4b NC8HW8=aBcd8b NC/32HW32=aBcd32b HWC8=acdB8b \
        HWC=acdb DHWC8=acdeB8b CDHW32=aBcde32b \
        bfyx=abcd byxf=acdb yxfb=cdba b_fs_yx_fsv16=aBcd16b b_fs_zyx_fsv32=aBcde32b \
        fs_b_yx_fsv32=Bacd32b bs_fs_yx_bsv16_fsv16=ABcd16a16b os_is_yx_isv16_osv16=ABcd16b16a \
        {3,2,1,0}=abcd {1,3,2,0}=acdb {1,3,2,0:T(8,128)(2,1)}=acDB4d128b2d {1,0:T(2,2)S(1)}=AB2a2b \
        {1,0:T(1,128)}=aB128b {0:T(1024)(128)}=A8a128a \
        [0,2,3,1]=acdb 0,2,3,1=acdb (1,0)=ba (0,)=a C=abc F=cba F=ba column-major=ba \
        OhwI24o=Acdb24a OhwI32o=Acdb32a gOhwI24o=aBdec24b gOhwI32o=aBdec32b \
        strides:9x1x3=acb lkjihgfedcba=lkjihgfedcba";
    for pair in table.split_whitespace() {
        let (name, tag) = pair.split_once('=').unwrap();
        let rank = tag.chars().take_while(char::is_ascii_alphabetic).count();
        let spelling = at_rank(rank, name).map(|layout| layout.spelling());
        assert_eq!(spelling.as_deref(), Ok(tag), "{name}");
    }
}

#[test]
fn two_unknown_words_of_the_same_letters_are_a_permutation() {
    for (from, to, tag) in [
        ("bshd", "bhsd", Some("acbd")),
        ("BLHD", "HBDL", Some("cadb")),
        ("nhwc", "nchw", None),
        ("ACDB", "ABCD", None),
        ("bShd", "bhSd", None),
        ("bshd", "bhsq", None),
        ("bssd", "bsds", None),
        ("NHD", "HND", Some("acbd")),
        ("NTC", "NCT", Some("abdc")),
        ("nhd", "hnds", None),
        ("hwc", "chw", None),
        ("ab", "ba", None),
    ] {
        let expected = tag.map(|tag| ("abcd".to_owned(), tag.to_owned()));
        assert_eq!(layout_pair(from, to, 4), expected, "{from} {to}");
    }
}

#[test]
fn capitals_for_a_sequence_are_in_the_first_words_order() {
    let tags = Some(("abc".to_owned(), "acb".to_owned()));
    assert_eq!(layout_pair("NTC", "NCT", 3), tags);
    assert_eq!(layout_pair("BTC", "BCT", 3), tags);
    assert_eq!(layout_pair("tnc", "ntc", 3), None);
}

#[test]
fn a_tuple_that_is_no_permutation_is_strides() {
    let read = |dims: &[usize], layout| match Descriptor::with_flips(DType::F32, dims, layout) {
        Ok((layout, flips)) => format!("{} {flips}", layout.spelling()),
        Err(error) => error.to_string(),
    };
    for (dims, layout, expected) in [
        (&[4, 8][..], "(16, 1)", "strides:16x1 "),
        (&[4, 8], "[1, 4]", "ba "),
        (&[4, 8], "(1, 0)", "ba "),
        (&[4, 8], "(-8, 1)", "ab a"),
        (&[5, 1], "(1, 1)", "ab "),
        (&[2, 4, 8], "(0, 0, 1)", "strides:0x0x1 "),
        (&[2, 4, 8], "(0, 2, 2)", "each of the 3 dims once"),
        (&[2, 4, 8], "(1, 3, 2)", "each of the 3 dims once"),
        (&[2, 4, 8], "(0, -1, 1)", "bad layout"),
        (
            &[4, 8],
            "(32, 4)",
            "write `strides:32x4`; did you mean `ab`?",
        ),
    ] {
        let got = read(dims, layout);
        let is_refusal = got.starts_with("bad") && expected.len() > 9 && got.contains(expected);
        assert!(got == expected || is_refusal, "{layout}: {got}");
    }
}

#[test]
fn common_layouts_have_usual_names_that_read_back() {
    for (rank, tag, name) in [
        (4, "abcd", Some("NCHW")),
        (4, "acdb", Some("NHWC")),
        (5, "aBcde16b", Some("nCdhw16c")),
        (4, "cdba", Some("HWIO")),
        (4, "ABcd4b16a4b", Some("OIhw4i16o4i")),
        (2, "ba", Some("column-major")),
        (4, "acbd", None),
        (4, "strides:99x27x9x2", None),
        (2, "BA16a64b", None),
        (1, "a", None),
    ] {
        let layout = at_rank(rank, tag).unwrap();
        assert_eq!(layout.usual_name().as_deref(), name, "{tag}");
        assert_eq!(at_rank(rank, name.unwrap_or(tag)), Ok(layout));
    }
}

#[test]
fn a_negative_stride_is_a_flip() {
    let read = |layout| Descriptor::with_flips(DType::U8, &[1, 3, 8, 8], layout);
    let (layout, flips) = read("strides:192x-1x24x3").unwrap();
    assert_eq!(format!("{layout} {flips}"), "u8 1x3x8x8 acdb b");
    assert!(read("nhwc").unwrap().1.is_empty());
    let message = read("strides:-1x3").unwrap_err().to_string();
    assert!(message.contains("rank 2"), "{message}");
}

#[test]
fn xla_tiles_place_elements_as_xla_does() {
    let tiled = Descriptor::new(DType::F32, &[3, 5], "{1, 0:T(2, 2)}").unwrap();
    assert_eq!((tiled.offset(&[2, 3]), tiled.byte_size()), (17, 96));
}

#[test]
fn a_refused_layout_gets_its_cause_and_the_nearest_valid_one() {
    for (rank, typed, cause, nearest) in [
        (4, "NCHW16", "lacks its dim", Some("NCHW16c")),
        (4, "nhwx", "no such", Some("nhwc")),
        (4, "nchww", "no such", Some("nchw")),
        (4, "nChw16", "lacks its dim", Some("nChw16c")),
        (4, "nChw16x", "names no dim", Some("nChw16c")),
        (4, "nchw16c", "no capital", Some("nChw16c")),
        (4, "abcd16b", "no capital", Some("aBcd16b")),
        (4, "aBcd16c", "no block", Some("aBcd16b")),
        (4, "aBcd16", "lacks its dim", Some("aBcd16b")),
        (4, "aBcd", "no block", Some("abcd")),
        (4, "aBcd0b", "cannot be 0", Some("aBcd8b")),
        (4, "abcc", "once", Some("abcd")),
        (4, "chanels_last", "no such", Some("channels_last")),
        (4, "channels-last", "no such", Some("channels_last")),
        (4, "kBatchDepthXY", "no such", Some("kBatchDepthYX")),
        (4, "b_fs_yx_fs16", "no such", Some("b_fs_yx_fsv16")),
        (3, "nchw", "rank 4, but the dims have rank 3", Some("ncw")),
        (5, "nhwc", "rank 4", Some("ndhwc")),
        (5, "nChw8c", "rank 4", Some("nCdhw8c")),
        (2, "abcd", "rank 4", Some("ab")),
        (5, "channels_last", "rank 4", Some("channels_last_3d")),
        (3, "{1,3,2,0}", "rank 4", Some("{1,2,0}")),
        (2, "{1,1}", "once", Some("{1,0}")),
        (2, "{1,0:T(*,2)}", "merges", Some("{1,0}")),
        (1, "{0:T(1024)(128)(2,1)}", "reorder the parts", Some("{0}")),
        (2, "stride=3x1", "no such", Some("strides:3x1")),
        (2, "strides:1", "rank 1", None),
        (2, "strides:3x-1", "none negative", None),
        (
            4,
            "0,2,2,1",
            "once; a layout is a letter tag (`abcd`)",
            None,
        ),
        (4, "banana", "a permutation (`[0,1,2,3]`)", None),
        (4, "bshd", "a view (`strides:8x4x2x1`)", None),
    ] {
        match at_rank(rank, typed) {
            Err(Error::Spelling {
                cause: got,
                nearest: offered,
                ..
            }) => {
                assert_eq!(offered.as_deref(), nearest, "{typed}");
                assert!(got.contains(cause), "{typed}: {got}");
            }
            other => panic!("{typed}: {other:?}"),
        }
    }
}

#[test]
fn types_have_their_usual_spellings() {
    for (text, name) in [
        ("FP32", "f32"),
        ("torch.float32", "f32"),
        ("int8", "s8"),
        ("uint8_t", "u8"),
        ("f8e4m3fn", "f8_e4m3"),
        ("float8_e4m3", "f8_e4m3ieee"),
        ("<i8", "s64"),
        ("|b1", "bool"),
        (">u1", "u8"),
        ("pred", "bool"),
        ("int4", "s4"),
        ("complex128", "c128"),
    ] {
        assert_eq!(text.parse::<DType>().unwrap().name(), name);
    }
    for &dtype in DType::ALL {
        assert_eq!(dtype.name().to_uppercase().parse(), Ok(dtype));
    }
    let message = |text: &str| text.parse::<DType>().unwrap_err().to_string();
    assert!(message("flaot32").ends_with("did you mean `float32`?"));
    assert!(message("f23").ends_with("did you mean `f32`?"));
    assert!(message("f4").ends_with("did you mean `f32`?"));
    assert!(message(">f4").contains("cannot say its byte order; `f32`"));
    assert!(message("int2").contains("sub-byte"));
}

#[test]
fn dims_have_their_usual_spellings() {
    for text in [
        "1x3",
        "1X3",
        "1×3",
        "[1, 3]",
        "(1, 3)",
        "(1,3,)",
        "torch.Size([1, 3])",
    ] {
        assert_eq!(parse_dims(text), Ok(vec![1, 3]), "{text}");
    }
    for (text, said) in [
        ("1,3", "did you mean `1x3`?"),
        ("1xx3", "a number is missing"),
        ("1x-3", "none negative"),
        ("99999999999999999999", "overflows"),
        ("1x1x1x1x1x1x1x1x1x1x1x1x1", "not 13"),
    ] {
        let message = parse_dims(text).unwrap_err().to_string();
        assert!(message.contains(said), "{message}");
    }
}

#[test]
fn sizes_are_checked() {
    let huge = usize::MAX / 4;
    for (dims, layout) in [
        (vec![huge, 2], "ab".to_owned()),
        (vec![huge], "a".to_owned()),
        (vec![usize::MAX], "A2a".to_owned()),
        (vec![1, 1], format!("AB{huge}a{huge}b")),
        (vec![3, 3], format!("strides:{huge}x1")),
        (vec![huge, huge], "strides:0x0".to_owned()),
        (vec![huge, huge, 0], "abc".to_owned()),
    ] {
        let made = Descriptor::new(DType::F32, &dims, &layout);
        assert_eq!(made, Err(Error::Overflow), "{layout}");
    }
    let empty = Descriptor::new(DType::F32, &[2, 0, 5], "aBc8b").unwrap();
    assert!(empty.is_empty() && empty.byte_size() == 0 && !empty.has_padding());
}

#[test]
fn constructors_make_the_layouts_they_name() {
    let f32 = DType::F32;
    for (made, name) in [
        (nchw::ncw(f32, [3; 3]), "ncw"),
        (nchw::ncdhw(f32, [3; 5]), "ncdhw"),
        (nhwc::nwc(f32, [3; 3]), "nwc"),
        (nhwc::ndhwc(f32, [3; 5]), "ndhwc"),
        (blocked::ncw(f32, [3; 3], 4), "nCw4c"),
        (blocked::ncdhw(f32, [3; 5], 8), "nCdhw8c"),
    ] {
        let made = made.unwrap();
        assert_eq!(made.with_layout(name), Ok(made));
    }
    assert!(blocked::nchw(f32, [3; 4], 0).is_err());
}
