//! The rules of a conversion, against the `half` crate and against values worked out by hand.

use half::{bf16, f16};
use layoutbench_layouts::DType::{self, *};
use layoutbench_layouts::{Conversion, Descriptor, Error, Flips, Tables, reference};

/// Converts a vector, with one value or none for each of the scale and the shift.
fn cast(from: DType, to: DType, src: &[u8], scale: &[f32], shift: &[f32]) -> Vec<u8> {
    let layout = |dtype| Descriptor::new(dtype, &[src.len() * 8 / from.bits()], "a").unwrap();
    let words = [vec!["scale=1"; scale.len()], vec!["shift=1"; shift.len()]].concat();
    let conversion = Conversion::parse(&words, &[1]).unwrap();
    let (from, to) = (layout(from), layout(to));
    let mut dst = vec![0xff; to.byte_size()];
    reference::convert(&from, src, &to, &mut dst, &conversion, scale, shift).unwrap();
    dst
}

#[test]
fn every_16_bit_float_widens_and_narrows_as_in_the_half_crate() {
    type Widen = fn(u16) -> f32;
    type Narrow = fn(f32) -> u16;
    let types: [(DType, Widen, Narrow); 2] = [
        (
            F16,
            |bits| f16::from_bits(bits).to_f32(),
            |x| f16::from_f32(x).to_bits(),
        ),
        (
            Bf16,
            |bits| bf16::from_bits(bits).to_f32(),
            |x| bf16::from_f32(x).to_bits(),
        ),
    ];
    for (dtype, widen, narrow) in types {
        let all: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_ne_bytes).collect();
        let wide: Vec<f32> = (0..=u16::MAX).map(widen).collect();
        assert!(cast(dtype, F32, &all, &[], &[]) == bytemuck::cast_slice(&wide));

        // Each value, the tie above it, and the neighbours of both.
        let ties = wide.windows(2).map(|pair| pair[0] / 2.0 + pair[1] / 2.0);
        let overflows = [65520.0, f32::from_bits(0x7f7f_8000)];
        let centres = wide.iter().copied().chain(ties).chain(overflows);
        let around = |x: f32| [-1, 0, 1].map(|step| x.to_bits().wrapping_add_signed(step));
        let probes: Vec<u32> = centres.flat_map(around).collect();
        let narrowed = Vec::from_iter(probes.iter().map(|&bits| narrow(f32::from_bits(bits))));
        let got = cast(F32, dtype, bytemuck::cast_slice(&probes), &[], &[]);
        assert!(got == bytemuck::cast_slice(&narrowed), "{dtype}");
    }
}

#[test]
fn casts_round_to_even_and_saturate() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let above_tie = 1.0 + 2f64.powi(-8) + 2f64.powi(-40);
    for (from, to, values, expected) in [
        (F32, S8, [0.5, 1.5, -2.5, nan], [0.0, 2.0, -2.0, 0.0]),
        (F32, U8, [-1.0, 255.5, inf, -inf], [0.0, 255.0, 255.0, 0.0]),
        (F32, S4, [7.5, -8.5, -0.5, 6.5], [7.0, -8.0, 0.0, 6.0]),
        (S8, U4, [-3.0, 16.0, 15.0, 1.0], [0.0, 15.0, 15.0, 1.0]),
        (
            F32,
            S32,
            [3e9, -3e9, nan, 1e9],
            [2147483647.0, -2147483648.0, 0.0, 1e9],
        ),
        (
            S32,
            U32,
            [16777217.0, -1.0, 0.0, 1.0],
            [16777217.0, 0.0, 0.0, 1.0],
        ),
        (
            F32,
            F8E4M3,
            [464.0, 465.0, inf, 0.001],
            [448.0, 448.0, 448.0, 0.001953125],
        ),
        (
            F32,
            F8E4M3,
            [17.0, 19.0, -0.0, 0.0009765625],
            [16.0, 20.0, -0.0, 0.0],
        ),
        (
            F32,
            F8E5M2,
            [61439.0, 61440.0, 9.0, nan],
            [57344.0, inf, 8.0, nan],
        ),
        (F32, F4E2M1, [0.25, 0.75, -2.5, 5.0], [0.0, 1.0, -2.0, 4.0]),
        (F32, F4E2M1, [-nan, -inf, 5.1, -0.3], [6.0, -6.0, 6.0, -0.5]),
        (F4E2M1, F32, [1.5, 3.0, -0.0, 9.0], [1.5, 3.0, -0.0, 6.0]),
        // One rounding, not two by way of f32.
        (
            F64,
            Bf16,
            [above_tie, 1e300, -1e-300, nan],
            [1.0078125, inf, -0.0, nan],
        ),
    ] {
        let mut src = vec![0; from.bytes_for(4)];
        for (at, value) in values.into_iter().enumerate() {
            reference::store(from, &mut src, at, value);
        }
        let dst = cast(from, to, &src, &[], &[]);
        let got = [0, 1, 2, 3].map(|at| reference::load(to, &dst, at));
        assert_eq!(format!("{got:?}"), format!("{expected:?}"), "{from} {to}");
    }
}

#[test]
fn the_product_is_rounded_before_the_sum_in_the_wider_type() {
    let x = 1.0 + 2f32.powi(-12);
    let of = |to| reference::load(to, &cast(F32, to, &x.to_ne_bytes(), &[x], &[-1.0]), 0);
    assert_eq!(of(F32), 2f64.powi(-11));
    assert_eq!(of(F64), 2f64.powi(-11) + 2f64.powi(-24));

    let (negative_zero, signalling) = ((-0f32).to_ne_bytes(), 0x7f80_0001_u32.to_ne_bytes());
    assert_eq!(cast(F32, F32, &negative_zero, &[2.0], &[]), negative_zero);
    assert_eq!(cast(F32, F32, &signalling, &[], &[]), signalling);
    let odd = (i64::MAX - 2).to_ne_bytes();
    assert_eq!(cast(S64, U64, &odd, &[], &[]), odd);
}

#[test]
fn values_are_indexed_as_the_destination_is_and_padding_stays_zero() {
    let from = Descriptor::new(U8, &[2, 4], "ab").unwrap();
    let to = Descriptor::new(U8, &[2, 4], "aB5b").unwrap();
    let conversion = Conversion::parse(&["scale=1x2", "shift=2x1", "flip=b"], &[2, 4]).unwrap();
    let (src, mut dst) = ([1, 2, 3, 4, 5, 6, 7, 8], [9; 10]);
    let (scale, shift) = ([1.0, 10.0], [0.0, 100.0]);
    reference::convert(&from, &src, &to, &mut dst, &conversion, &scale, &shift).unwrap();
    assert_eq!(dst, [4, 3, 20, 10, 0, 108, 107, 160, 150, 0]);
    let short = reference::convert(&from, &src, &to, &mut dst, &conversion, &scale, &[]);
    assert!(matches!(short, Err(Error::Length { .. })));
}

#[test]
fn entries_are_picked_flipped_scaled_and_then_placed() {
    let run = |options: &str, [gather, scatter]: [&[usize]; 2], scale: &[f32]| {
        let how = Conversion::parse(&Vec::from_iter(options.split(' ')), &[2, 3]).unwrap();
        let [from, to] = [how.source_dims(&[2, 3]), how.destination_dims(&[2, 3])]
            .map(|dims| Descriptor::new(U8, &dims, "ab").unwrap());
        let (src, mut dst) = ([1, 2, 3, 4, 5, 6, 7, 8, 9], vec![99; to.byte_size()]);
        let tables = Tables { gather, scatter };
        reference::convert_paged(&from, &src, &to, &mut dst, &how, [scale, &[]], tables).unwrap();
        dst
    };
    assert_eq!(
        run("gather=a:3 flip=a", [&[2, 0], &[]], &[]),
        [1, 2, 3, 7, 8, 9]
    );
    assert_eq!(
        run("group=2x2", [&[], &[]], &[2.0, 10.0]),
        [2, 4, 30, 8, 10, 60]
    );
    assert_eq!(
        run("pad=1x0:0x1", [&[], &[]], &[]),
        [0, 0, 0, 0, 1, 2, 3, 0, 4, 5, 6, 0]
    );
    assert_eq!(
        run("scatter=a:3 pad=0x1:0x0", [&[], &[2, 0]], &[]),
        [0, 4, 5, 6, 99, 99, 99, 99, 0, 1, 2, 3]
    );
}

#[test]
fn four_bit_elements_pack_low_half_first() {
    let rows = Descriptor::new(U4, &[3, 3], "ab").unwrap();
    let (src, mut dst) = ([0x21, 0x43, 0x65, 0x87, 0xf9], [0xff; 6]);
    reference::reorder(&rows, &src, &rows.with_layout("ba").unwrap(), &mut dst).unwrap();
    assert_eq!(dst, [0x41, 0x27, 0x85, 0x63, 0x09, 0xff]);
    assert_eq!((rows.byte_size(), rows.index_at(9)), (5, None));

    let padded = Descriptor::new(S4, &[3], "A4a").unwrap();
    let mut data = [0xff; 2];
    assert!(padded.has_padding() && reference::padding_is_zero(&padded, &data) == Ok(false));
    reference::zero_pad(&padded, &mut data).unwrap();
    assert_eq!(data, [0xff, 0x0f]);

    assert_eq!(rows.with_layout("strides:3x1"), Ok(rows.clone()));
    let view = rows.with_layout("strides:4x1").unwrap_err().to_string();
    assert!(
        view.contains("a view of u4") && view.contains("`ab`"),
        "{view}"
    );
}

#[test]
fn sixteen_byte_elements_move_whole() {
    let rows = Descriptor::new(C128, &[2, 2], "ab").unwrap();
    let mut dst = [0; 64];
    let src = [[1; 16], [2; 16], [3; 16], [4; 16]];
    let columns = rows.with_layout("ba").unwrap();
    reference::reorder(&rows, src.as_flattened(), &columns, &mut dst).unwrap();
    assert_eq!(dst, [0, 2, 1, 3].map(|at| src[at]).as_flattened());
}

#[test]
fn options_have_one_canonical_form() {
    let read = |words: &[&str]| Conversion::parse(words, &[2, 6, 4]).unwrap().to_string();
    assert_eq!(read(&[]), "");
    assert_eq!(
        read(&["FLIP=ca", "shift=1x1x1", "scale=[2, 3, 1]"]),
        "scale=2x3x1 shift=1 flip=ac"
    );
    assert_eq!(read(&["group=1x4x9"]), "scale=2x2x1 group=1x4x9");
    assert_eq!(read(&["group=1x3x9", "pad=0x0x0"]), "scale=2x2x1");
    assert_eq!(
        read(&["pad=0x1x1:0x1x1", "Scatter=A:5", "gather=c:2"]),
        "gather=c:2 scatter=a:5 pad=0x1x1"
    );
}

#[test]
fn a_refused_conversion_gets_its_cause_and_a_valid_form() {
    for (words, cause, form) in [
        ("scale=1x4x1", "4 does not divide 6", "`1x6x1`"),
        ("scale=1x0x1", "0 does not divide 6", "`1x6x1`"),
        ("shift=6", "rank 1", "`1x6x1`"),
        ("scale=0.5", "not values", "`1`"),
        ("flip=d", "no dim `d`", "`flip=c`"),
        ("flip=bb", "twice", "`abc`"),
        ("flip=", "names no dim", "`flip=c`"),
        ("scale=1 scale=1", "twice", "keep one"),
        ("scales=1", "the options are", "did you mean `scale=1`?"),
        ("scale=1x4x1", "last block is partial", "`group=`"),
        ("scale=2x3x1 group=1x4x4", "makes 2x2x1 blocks", "or 1"),
        ("scale=1 group=1x4x4", "no scale or shift", "`scale=2x2x1`"),
        ("group=1x0x4", "1 or more", "3 dims"),
        ("group=4", "3 numbers", "2x6x4"),
        ("gather=d:9", "`abc`", "`a:4096`"),
        ("gather=9", "`abc`", "`a:4096`"),
        ("gather=a:0", "gather=a:0", "an entry to pick"),
        ("scatter=b:5", "6 indices", "written twice"),
        (
            "scatter=a:5 pad=1x0x0",
            "no place for a border",
            "the others",
        ),
        ("pad=1x1", "3 numbers", "2x6x4"),
        ("fast", "the options are", "`flip=LETTERS`"),
    ] {
        let words: Vec<_> = words.split(' ').collect();
        let said = Conversion::parse(&words, &[2, 6, 4])
            .unwrap_err()
            .to_string();
        assert!(said.contains(cause) && said.contains(form), "{said}");
    }
    let layout = |dtype| Descriptor::new(dtype, &[2, 6], "ab").unwrap();
    let check = |conversion: Conversion, from, to| conversion.check(&layout(from), &layout(to));
    let flip = |bits| Conversion::default().with_flips(Flips::from_bits(bits));
    assert_eq!(check(flip(2), C64, C64), Ok(()));
    assert!(check(flip(4), F32, F32).is_err());
    assert!(check(flip(0).with_scale(&[2, 4]), F32, F32).is_err());
    assert!(check(flip(0).with_shift(&[1]), Bool, Bool).is_err());
    let said = check(flip(0), C64, F32).unwrap_err().to_string();
    assert!(
        said.contains("c64 cannot") && said.contains("f32, f16"),
        "{said}"
    );
}
