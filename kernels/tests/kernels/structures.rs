//! Pairs of layouts with the structures that kernels are made for, which random ones seldom have.

use layoutbench_layouts::Descriptor;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::strategies::{dtype, pair, tensor};

pub fn layouts() -> impl Strategy<Value = (Descriptor, Descriptor)> {
    prop_oneof![
        6 => pair(6_000),
        4 => planes(),
        4 => whole_tiles(),
        1 => broadcast(),
        1 => pitched_rows(),
        1 => filters(),
        1 => pixels(),
    ]
}

/// Planes of rows that are mostly whole lines, each stride with a gap or none. Random layouts
/// seldom have rows on lines, which streaming needs, and almost never in planes that are not.
pub fn planes() -> impl Strategy<Value = (Descriptor, Descriptor)> {
    let dims = (
        2..4usize,
        select(vec![2, 3, 4, 6, 9, 16, 21, 64, 70]),
        select(vec![64, 256, 300, 512, 1024]),
    );
    let gaps = vec(select(vec![0, 0, 0, 0, 4, 64]), 4);
    (dtype(), dims, gaps, any::<bool>()).prop_map(|(dtype, (planes, rows, len), gaps, back)| {
        let (across, along) = (rows + gaps[0], len + gaps[1]);
        let view =
            |strides: &[usize]| Descriptor::strided(dtype, &[planes, rows, len], strides).unwrap();
        let from = view(&[len * across + gaps[2], 1, across]);
        let to = view(&[rows * along + gaps[3], along, 1]);
        if back { (to, from) } else { (from, to) }
    })
}

/// Pixels into planes whose short rows have gaps between them.
fn pitched_rows() -> impl Strategy<Value = (Descriptor, Descriptor)> {
    let dims = (1..3usize, 4..70usize, 1..12usize, 2..20usize);
    (dtype(), dims, 1..9usize, 0..3usize).prop_map(|(dtype, (n, c, h, w), gap, more_rows)| {
        let (dims, pitch) = ([n, c, h, w], w + gap);
        let plane = (h + more_rows) * pitch;
        let to = Descriptor::strided(dtype, &dims, &[c * plane, plane, pitch, 1]);
        (Descriptor::new(dtype, &dims, "acdb").unwrap(), to.unwrap())
    })
}

/// Small filters into layouts whose rows are short too.
fn filters() -> impl Strategy<Value = (Descriptor, Descriptor)> {
    let dims = (1..40usize, 1..40usize, select(vec![1, 3, 5]), 2..6usize);
    let layout = select(vec!["cdba", "ABcd8b8a", "Acdb16a"]);
    (dtype(), dims, layout).prop_map(|(dtype, (o, i, h, w), layout)| {
        let from = Descriptor::new(dtype, &[o, i, h, w], "abcd").unwrap();
        let to = from.with_layout(layout).unwrap();
        (from, to)
    })
}

/// Rows and columns of whole pixels change places.
fn pixels() -> impl Strategy<Value = (Descriptor, Descriptor)> {
    let dims = (1..40usize, 1..40usize, select(vec![3, 3, 4, 12, 16, 80]));
    (dtype(), dims).prop_map(|(dtype, (h, w, c))| {
        let from = Descriptor::new(dtype, &[h, w, c], "abc").unwrap();
        (from.with_layout("bac").unwrap(), from)
    })
}

/// Planes, pixels and blocks whose extents fill whole tiles, so that grids have seams.
fn whole_tiles() -> impl Strategy<Value = (Descriptor, Descriptor)> {
    let dims = (
        select(vec![1, 2, 32]),
        select(vec![2, 3, 4, 8, 16, 64, 128]),
        1..4usize,
    );
    let layout = || {
        select(vec![
            "abc", "abc", "acb", "acb", "aBc4b", "aBc16b", "cba", "Acb32a", "aBc2b",
        ])
    };
    let len = select(vec![9, 64, 100, 192]);
    (dtype(), dims, len, layout(), layout()).prop_map(|(dtype, (n, c, times), len, from, to)| {
        let len = (len * times).min(40_000 / n / c);
        let from = Descriptor::new(dtype, &[n, c, len], from).unwrap();
        (from.with_layout(to).unwrap(), from)
    })
}

/// A source with some strides of 0.
fn broadcast() -> impl Strategy<Value = (Descriptor, Descriptor)> {
    (tensor(6_000), any::<[bool; 5]>()).prop_map(|(to, repeats)| {
        let strides = to.row_major().strides().to_vec();
        let strides = strides
            .iter()
            .zip(repeats)
            .map(|(stride, repeats)| stride * usize::from(!repeats));
        (
            Descriptor::strided(to.dtype(), to.dims(), &Vec::from_iter(strides)).unwrap(),
            to,
        )
    })
}
