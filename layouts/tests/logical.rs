//! XLA's shapes, logical buffers and their sets.

use layoutbench_layouts::logical::{
    BufferId, BufferValue, CompactSet, HashedSet, LogicalBuffer, MAX_TUPLE_DEPTH, Shape,
};

#[test]
fn shapes_know_their_size_padding_and_descriptor() {
    for (text, bytes, padding, described) in [
        ("f32[2,3]", Some(24), Some(0), Ok("f32 2x3 ab")),
        ("pred[2,3]{0,1:S(1)}", Some(6), Some(0), Ok("bool 2x3 ba")),
        (
            "bf16[3,5]{1,0:T(8,128)(2,1)}",
            Some(2048),
            Some(2018),
            Ok("bf16 3x5 AB4a128b2a"),
        ),
        (
            "bf16[9]{0:T(1024)(128)(2,1)}",
            Some(2048),
            Some(2030),
            Err("reorder the parts"),
        ),
        (
            "f32[2,3,5]{2,1,0:T(*,4,2)}",
            Some(192),
            Some(72),
            Err("merges"),
        ),
        ("s32[]{:T(128)}", Some(512), Some(508), Err("not 0")),
        ("u8[5]{0:L(4)}", Some(8), Some(3), Err("L(...)")),
        ("s4[9]{0}", Some(9), Some(0), Err("own size")),
        ("s4[9]{0:E(4)}", Some(5), Some(0), Ok("s4 9 a")),
        ("s2[9]{0:E(2)}", Some(3), Some(0), Err("sub-byte")),
        ("c128[2]", Some(32), Some(0), Ok("c128 2 a")),
        ("f8e4m3[2]", Some(2), Some(0), Ok("f8_e4m3ieee 2 a")),
        ("f8e4m3fn[2]", Some(2), Some(0), Ok("f8_e4m3 2 a")),
        ("f8e4m3fn[<=10]", Some(10), Some(0), Err("run time")),
        ("f32[?,2]", None, None, Err("run time")),
    ] {
        let shape: Shape = text.parse().unwrap();
        let array = shape.as_array().unwrap();
        assert_eq!(
            (shape.byte_size(), array.padding_bytes()),
            (bytes, padding),
            "{text}"
        );
        assert_eq!(shape.to_string(), text);
        match (array.descriptor(), described) {
            (Ok(layout), Ok(expected)) => assert_eq!(layout.to_string(), expected),
            (Err(error), Err(cause)) => assert!(error.to_string().contains(cause), "{error}"),
            (got, _) => panic!("{text}: {got:?}"),
        }
    }
}

#[test]
fn tuples_nest_up_to_a_limit() {
    let (shape, rest) =
        Shape::parse_prefix("((), /*index=1*/(token[], f32[2]{0})) tuple()").unwrap();
    assert_eq!(
        (shape.to_string().as_str(), rest),
        ("((), (token[], f32[2]{0}))", " tuple()")
    );
    assert_eq!(shape.byte_size(), Some(16));
    assert!(shape.at(&[1, 1]).is_some() && shape.at(&[1, 1, 0]).is_none());

    let nested = |depth| format!("{}{}", "(".repeat(depth), ")".repeat(depth)).parse::<Shape>();
    assert!(nested(MAX_TUPLE_DEPTH).is_ok());
    assert!(
        nested(100_000)
            .unwrap_err()
            .to_string()
            .contains("limit of 64")
    );
    for bad in [
        "f32[2]{1}",
        "f33[2]",
        "f32[2",
        "(f32[2] f32[2])",
        "f32[9999999999,9999999999]",
    ] {
        assert!(bad.parse::<Shape>().is_err(), "{bad}");
    }
}

#[test]
fn both_sets_are_built_from_any_collection_of_buffers() {
    let buffer = |id| LogicalBuffer::new(BufferId(id), "x", &Shape::Token, &[]).unwrap();
    let buffers = [5, 1, 5, 3, 9, 1].map(buffer);
    for count in 0..=buffers.len() {
        let values = || {
            buffers[..count]
                .iter()
                .map(|buffer| buffer as &dyn BufferValue)
        };
        let (compact, hashed) = (
            CompactSet::from_iter(values()),
            HashedSet::from_iter(values()),
        );
        let mut sorted: Vec<_> = hashed.iter().collect();
        sorted.sort();
        assert_eq!(compact.iter().collect::<Vec<_>>(), sorted);
        assert_eq!(compact.len(), [0, 1, 2, 2, 3, 4, 4][count]);
        assert_eq!(compact.contains(BufferId(3)), count > 3);
        assert_eq!(compact.is_empty(), hashed.is_empty());
    }
}
