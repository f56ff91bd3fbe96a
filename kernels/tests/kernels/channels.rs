//! Bias and mean agree with the reference, whatever the source's padding holds.

use layoutbench_kernels::{Error, Options, Plan};
use layoutbench_layouts::{Block, DType, Descriptor, reference};
use proptest::prelude::*;

use crate::strategies::{block_size, conditions, dims, noise, order, seeded};

fn tensor() -> impl Strategy<Value = Descriptor> {
    dims(2..=4, 100_000).prop_flat_map(|dims| {
        (order(dims.len()), proptest::option::of(block_size())).prop_map(move |(order, size)| {
            let blocks = Vec::from_iter(size.map(|size| Block { dim: 1, size }));
            Descriptor::from_parts(DType::F32, &dims, &order, &blocks).unwrap()
        })
    })
}

fn floats(len: usize, seed: u64) -> Vec<f32> {
    noise(len, seed)
        .into_iter()
        .map(|byte| f32::from(byte) / 97.0 - 0.4)
        .collect()
}

/// Floats in every element, and NaN in the padding.
fn source(layout: &Descriptor) -> Vec<u8> {
    let mut is_element = vec![1; layout.byte_size()];
    reference::zero_pad(layout, &mut is_element).unwrap();
    let values = floats(layout.byte_size() / 4, 6)
        .into_iter()
        .zip(is_element.chunks(4));
    let value = |(value, mark): (f32, &[u8])| if mark[0] == 1 { value } else { f32::NAN };
    values
        .map(value)
        .map(f32::to_ne_bytes)
        .collect::<Vec<_>>()
        .into_flattened()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn bias_is_exact(layout in tensor(), conditions in conditions()) {
        let channels = layout.dims()[1];
        let (scale, shift) = (floats(channels, 7), floats(channels, 1 << 30));
        let (src, dirty) = (source(&layout), noise(layout.byte_size(), 8));
        let mut expected = dirty.clone();
        reference::bias(&layout, &src, &mut expected, &scale, &shift).unwrap();
        let plan = |options: &Options| Plan::bias(&layout, &scale, &shift, options).unwrap();
        conditions.expect(plan, &src, &dirty, &expected);
    }

    #[test]
    fn mean_is_close(layout in tensor(), conditions in conditions()) {
        let (src, dirty) = (source(&layout), noise(4 * layout.dims()[1], 9));
        let mut expected = dirty.clone();
        reference::mean(&layout, &src, &mut expected).unwrap();
        conditions.run(|options| Plan::mean(&layout, options).unwrap(), &src, &dirty, |actual, plan| {
            for (actual, expected) in actual.as_chunks().0.iter().zip(expected.as_chunks().0) {
                let error = f32::from_ne_bytes(*actual) - f32::from_ne_bytes(*expected);
                assert!(error.abs() < 2e-6, "off by {error}: {plan}");
            }
        });
    }
}

#[test]
fn the_mean_of_nothing_is_nan() {
    let layout = Descriptor::new(DType::F32, &[0, 2, 3], "abc").unwrap();
    let mut means = [[0; 4]; 2];
    Plan::mean(&layout, &Options::default())
        .unwrap()
        .run(&[], means.as_flattened_mut())
        .unwrap();
    assert!(
        means
            .into_iter()
            .all(|mean| f32::from_ne_bytes(mean).is_nan())
    );
}

#[test]
fn other_types_and_blocks_are_refused() {
    let options = Options::default();
    for (dtype, layout) in [
        (DType::Bf16, "ab"),
        (DType::F32, "Ab4a"),
        (DType::F32, "strides:9x1"),
    ] {
        let layout = Descriptor::new(dtype, &[4, 4], layout).unwrap();
        assert_eq!(
            Plan::mean(&layout, &options).unwrap_err(),
            Error::UnsupportedChannels
        );
    }
    let layout = Descriptor::new(DType::F32, &[4, 4], "ab").unwrap();
    let error = Plan::bias(&layout, &[1.0; 4], &[0.0; 3], &options).unwrap_err();
    assert_eq!(error, Error::TermCount(4));
}
