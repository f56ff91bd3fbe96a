//! Gathers, scatters, borders and partial groups agree with the reference, and bad tables write nothing.

use layoutbench_kernels::{Effort, Options, Plan};
use layoutbench_layouts::{Conversion, Descriptor, Paging, Tables};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::conversions::{self, Job};
use crate::strategies::{conditions, pair, seeded};

/// The same order and blocks for other extents. A view keeps a gap after each row.
fn resized(layout: &Descriptor, dims: &[usize]) -> Descriptor {
    let dense =
        Descriptor::from_parts(layout.dtype(), dims, layout.order(), layout.blocks()).unwrap();
    if !layout.has_gaps() {
        return dense;
    }
    let row = dims[layout.order()[dims.len() - 1]];
    let spread = |&stride: &usize| stride + stride / row * 3;
    Descriptor::strided(
        layout.dtype(),
        dims,
        &Vec::from_iter(dense.strides().iter().map(spread)),
    )
    .unwrap()
}

/// A plain move or a conversion between such layouts, with one or more of the options.
pub fn job(layouts: impl Strategy<Value = (Descriptor, Descriptor)>) -> impl Strategy<Value = Job> {
    let plain_or_not = |(from, to): (Descriptor, Descriptor)| {
        let conversion = Conversion::default();
        let plain = |from: &Descriptor| {
            Just(Job {
                from: from.clone(),
                to: to.clone(),
                conversion: conversion.clone(),
            })
        };
        prop_oneof![2 => plain(&from), 1 => plain(&to), 3 => conversions::job_between((from.clone(), to.clone()))]
    };
    let paging = || {
        weighted(
            0.45,
            (any::<Index>(), any::<bool>(), select(vec![0, 1, 5, 16])),
        )
    };
    let widths = || vec(select(vec![0, 0, 0, 0, 1, 1, 3, 16]), 5);
    let group = weighted(0.3, vec(select(vec![1, 3, 8, 32, 128]), 5));
    let options = (
        [paging(), paging()],
        weighted(0.4, [widths(), widths()]),
        group,
    );
    (layouts.prop_flat_map(plain_or_not), options).prop_map(
        |(job, ([gather, scatter], pad, group))| {
            let (
                Job {
                    from,
                    to,
                    mut conversion,
                },
                mut border,
            ) = (job, pad.unwrap_or([vec![0; 5], vec![0; 5]]));
            let dims = to.dims();
            let paging = |layout: &Descriptor, (dim, is_outermost, more): (Index, bool, usize)| {
                let dim = if is_outermost {
                    layout.order()[0]
                } else {
                    dim.index(dims.len())
                };
                let entries = dims[dim] + more.min(3 * dims[dim]);
                Paging {
                    dim,
                    entries,
                    count: dims[dim],
                }
            };
            if let Some(paging) = gather.map(|drawn| paging(&from, drawn)) {
                // With fewer entries than indices, some repeat.
                let entries = if paging.entries == paging.count {
                    paging.count.div_ceil(2)
                } else {
                    paging.entries
                };
                conversion = conversion.with_gather(Paging { entries, ..paging });
            }
            if let Some(paging) = scatter.map(|drawn| paging(&to, drawn)) {
                conversion = conversion.with_scatter(paging);
                border.iter_mut().for_each(|widths| widths[paging.dim] = 0);
            }
            let limited = |widths: Vec<usize>| {
                Vec::from_iter(widths.iter().zip(dims).map(|(&width, &dim)| width.min(dim)))
            };
            let [before, after] = border.map(limited);
            conversion = conversion.with_pad(&before, &after);
            if let Some(group) = group.filter(|_| conversion.has_arithmetic()) {
                let blocks = Vec::from_iter(
                    dims.iter()
                        .zip(&group)
                        .map(|(dim, &extent)| dim.div_ceil(extent)),
                );
                conversion = conversion
                    .with_group(&group[..dims.len()])
                    .with_scale(&blocks)
                    .with_shift(&[1]);
            }
            Job {
                from: resized(&from, &conversion.source_dims(dims)),
                to: resized(&to, &conversion.destination_dims(dims)),
                conversion,
            }
        },
    )
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn small_moves(job in job(pair(2_000)), conditions in conditions()) {
        job.check(conditions);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn moves_of_many_blocks(job in job(pair(100_000)), conditions in conditions()) {
        job.check(conditions);
    }
}

#[test]
fn structures_that_random_moves_seldom_reach() {
    for line in [
        "bf16 bf16 40x16x8x128 abcd abcd gather=a:50 scatter=a:41",
        "u8 u8 3000x100 ab ab gather=a:70",
        "u8 u8 3000x100 ab ab scatter=a:70000",
        "bf16 bf16 40x16x2x64 abcd cdab gather=a:50",
        "f32 f32 700x64 ba ab scatter=a:900",
        "bf16 f32 700x64 ab ba gather=a:900 scale=700x2",
        "f32 s8 700x64 ba ab scatter=a:900 scale=700x1",
        "f32 f32 8x16x30x30 abcd abcd pad=0x0x1x1",
        "f32 f32 8x64x7x7 abcd abcd pad=0x1x2x0:0x0x1x3 gather=a:3",
        "u8 u8 2x3x200x300 acdb acdb pad=0x0x40x0:0x0x0x33",
        "u8 u8 1x3x20x300 acdb acdb pad=0x0x0x0:0x1x0x0",
        "f32 f32 2x40x5x5 abcd aBcd16b pad=0x3x1x1",
        "f32 f32 0x5 ab ab pad=1x1",
        "f32 f32 0x5 ab ba gather=a:3",
        "f32 f32 0x5 ab ba scatter=a:3",
        "s4 s4 5x7 ab ab scatter=a:9 pad=0x1",
        "f32 f16 300x300 AB100a100b AB3a3b group=7x11 gather=a:310 pad=1x2 flip=a",
        "f32 u4 300x301 AB100a100b AB3a3b scatter=b:311",
    ] {
        Job::parse(line).check_everywhere();
    }
}

/// A blocked layout on the other side gives the last entry a piece of its own.
#[test]
fn a_lone_entry_may_start_within_a_byte() {
    for entries in 4..12 {
        for line in [
            "f32 u4 4x65 AB3a16b ab scatter=a",
            "s4 s4 4x65 AB3a16b ab scatter=a",
            "s4 s4 4x65 ab AB3a16b gather=a",
            "u4 f32 4x33x33 abc ABC3a32c32b gather=a",
        ] {
            Job::parse(&format!("{line}:{entries}")).check_everywhere();
        }
    }
}

#[test]
fn a_bad_table_is_named_and_nothing_is_written() {
    for entries in [4, 5_000, 70_000, 9_000_000] {
        let Job {
            from,
            to,
            conversion,
        } = Job::parse(&format!("u8 u8 3 a a gather=a:4 scatter=a:{entries}"));
        let options = Options::default().with_effort(Effort::Measure);
        let plan = Plan::convert(&from, &to, &conversion, &[], &[], &options).unwrap();
        let mut dst = vec![9; entries];
        for (gather, scatter, said) in [
            (
                &[0, 4, 1][..],
                &[0, 1, 2][..],
                "index 4, at 1 in the gather's",
            ),
            (&[0, 1, usize::MAX], &[0, 1, 2], "index -1, at 2"),
            (
                &[0, 0, 0],
                &[0, 1, entries],
                "at 2 in the scatter's table, is outside",
            ),
            (&[0, 0, 0], &[3, 1, 3], "index 3 is repeated, at 2"),
            (&[0, 0], &[0, 1, 2], "has 2 indices, but the move takes 3"),
            (&[], &[], "has 0 indices"),
        ] {
            let error = plan
                .run_paged(Tables { gather, scatter }, &[1, 2, 3, 4], &mut dst)
                .unwrap_err();
            assert!(error.to_string().contains(said), "{error}");
            assert_eq!(dst[..4], [9; 4]);
        }
        let tables = Tables {
            gather: &[3, 3, 0],
            scatter: &[2, 0, 3],
        };
        plan.run_paged(tables, &[1, 2, 3, 4], &mut dst).unwrap();
        assert_eq!(dst[..4], [4, 9, 4, 1]);
        let plain = Plan::copy(&from, &Options::default()).unwrap();
        assert!(plain.run_paged(tables, &[1, 2, 3, 4], &mut dst).is_err());
    }
}
