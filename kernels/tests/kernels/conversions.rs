//! Conversions agree with the reference, bit for bit, on every instruction set and recipe.

use layoutbench_kernels::{Error, Options, Plan};
use layoutbench_layouts::DType::{self, *};
use layoutbench_layouts::{Conversion, Descriptor, Flips, Paging, Tables, parse_dims, reference};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::guarded::Edge;
use crate::strategies::{Conditions, conditions, dims, equals, layout, noise, seeded};

/// Those that have loops of their own, and others that are often met.
const COMMON: [DType; 12] = [
    F32, F32, Bf16, F16, S32, S16, S8, U8, F8E4M3, S4, U4, F4E2M1,
];

const PLAIN: Conditions = Conditions {
    src: Edge::Back,
    dst: Edge::Back,
    threads: 1,
    in_memory: false,
};

fn convertible() -> Vec<DType> {
    DType::ALL
        .iter()
        .copied()
        .filter(|dtype| dtype.is_convertible())
        .collect()
}

#[derive(Clone, Debug)]
pub struct Job {
    pub from: Descriptor,
    pub to: Descriptor,
    pub conversion: Conversion,
}

impl Job {
    /// From a case's line, without its first word.
    pub fn parse(line: &str) -> Self {
        let words = Vec::from_iter(line.split_whitespace());
        let dims = parse_dims(words[2]).unwrap();
        let conversion = Conversion::parse(&words[5..], &dims).unwrap();
        let dims = [
            conversion.source_dims(&dims),
            conversion.destination_dims(&dims),
        ];
        let side =
            |i: usize| Descriptor::new(words[i].parse().unwrap(), &dims[i], words[3 + i]).unwrap();
        Self {
            from: side(0),
            to: side(1),
            conversion,
        }
    }

    /// Powers of two make ties, and the others inexact products.
    pub fn terms(&self) -> [Vec<f32>; 2] {
        let value = |byte: u8| match byte % 4 {
            0 => 0.5_f32.powi(i32::from(byte / 64)),
            1 => f32::from(byte / 8) / 2.0 - 8.0,
            _ => f32::from(byte) / 97.0 - 0.4,
        };
        let values = |len, seed| noise(len, seed).into_iter().map(value).collect();
        [
            values(self.conversion.scale_len(), 11),
            values(self.conversion.shift_len(), 1 << 30),
        ]
    }

    /// In random order. A gather's may repeat.
    pub fn tables(&self) -> [Vec<usize>; 2] {
        let table = |Paging { entries, count, .. }| {
            let keys = noise(entries, count as u64);
            let mut all = Vec::from_iter(0..entries);
            all.sort_by_key(|&entry| keys[entry]);
            all.into_iter().cycle().take(count).collect()
        };
        [self.conversion.gather(), self.conversion.scatter()].map(|side| side.map_or(vec![], table))
    }

    /// What the reference makes of a dirty destination.
    pub fn expected(&self, src: &[u8], dirty: &[u8], [scale, shift]: &[Vec<f32>; 2]) -> Vec<u8> {
        let ([gather, scatter], mut dst) = (&self.tables(), dirty.to_vec());
        let (how, tables) = (&self.conversion, Tables { gather, scatter });
        reference::convert_paged(
            &self.from,
            src,
            &self.to,
            &mut dst,
            how,
            [scale, shift],
            tables,
        )
        .unwrap();
        dst
    }

    pub fn check(&self, conditions: Conditions) {
        self.check_on(&source(&self.from), self.terms(), conditions);
    }

    fn check_on(&self, src: &[u8], terms: [Vec<f32>; 2], conditions: Conditions) {
        let (dirty, [gather, scatter]) = (noise(self.to.byte_size(), 1 << 40), &self.tables());
        let (expected, [scale, shift]) = (self.expected(src, &dirty, &terms), &terms);
        let plan = |options: &Options| {
            Plan::convert(
                &self.from,
                &self.to,
                &self.conversion,
                scale,
                shift,
                options,
            )
            .unwrap()
        };
        conditions.run_paged(
            plan,
            Tables { gather, scatter },
            [src, &dirty],
            equals(&expected),
        );
    }

    /// At each edge, on one thread and on several, in cache and streamed.
    pub fn check_everywhere(&self) {
        for (edge, threads, in_memory) in [
            (Edge::Back, 1, false),
            (Edge::Front(0), 3, true),
            (Edge::Front(16), 1, true),
            (Edge::Front(20), 2, true),
        ] {
            self.check(Conditions {
                src: edge,
                dst: edge,
                threads,
                in_memory,
            });
        }
    }
}

/// Values at which some cast changes its behaviour.
fn edge_values() -> Vec<f64> {
    let powers = [
        -150, -149, -134, -133, -126, -25, -24, -17, -14, -10, -6, -1, 0, 3, 4, 7, 8, 15, 16, 24,
        31, 32, 53, 63, 64, 127, 128,
    ];
    let mut values = vec![0.0, f64::INFINITY, f64::NAN, 448.0, 464.0, 61440.0, 65520.0];
    for power in powers.map(|power| 2_f64.powi(power)) {
        // Ties of each float type, and what lies just beside them.
        let ties = [3, 4, 8, 11, 24].map(|bits| 2_f64.powi(-bits));
        let ties = ties
            .into_iter()
            .flat_map(|half| [1.0 + half, 1.0 + 3.0 * half, 1.0 - half / 2.0]);
        let near = ties.flat_map(|tie| {
            [
                tie,
                tie + 2_f64.powi(-23),
                tie + 2_f64.powi(-40),
                tie - 2_f64.powi(-40),
            ]
        });
        values.extend(
            near.map(|factor| power * factor)
                .chain([-1.5, -0.5, 0.0, 0.5].map(|step| power + step)),
        );
    }
    values.iter().flat_map(|&value| [value, -value]).collect()
}

/// Any bits, among stretches of ordinary values. The padding is dirty.
pub fn source(layout: &Descriptor) -> Vec<u8> {
    let (dtype, mut bytes) = (layout.dtype(), noise(layout.byte_size(), 1));
    if dtype.is_convertible() && dtype.bits() > 8 {
        let values = noise(bytes.len() / dtype.size(), 2).into_iter().enumerate();
        for (at, byte) in values.filter(|(at, _)| at % 211 > 50) {
            reference::store(
                dtype,
                &mut bytes,
                at,
                (f64::from(byte) - 100.0) / [0.5, 2.0, 7.0][at % 3],
            );
        }
    }
    bytes
}

fn types() -> impl Strategy<Value = (DType, DType)> {
    let any = || prop_oneof![4 => select(COMMON.to_vec()), 1 => select(convertible())];
    let moved = select(vec![U8, Bf16, F32, C64, C128, S4, U4]).prop_map(|dtype| (dtype, dtype));
    let usual = (
        select(vec![F32, F32, Bf16, F16]),
        select(vec![Bf16, F16, S8, U8, S4, U4]),
        proptest::bool::ANY,
    );
    let usual = usual.prop_map(|(wide, narrow, widens)| {
        if widens {
            (narrow, wide)
        } else {
            (wide, narrow)
        }
    });
    prop_oneof![3 => (any(), any()), 3 => usual, 1 => moved]
}

/// One value, or for each dim one, all or any number that divides it.
fn shape(dims: Vec<usize>) -> impl Strategy<Value = Option<Vec<usize>>> {
    let picks = vec((0..6, any::<Index>()), dims.len());
    proptest::option::weighted(
        0.6,
        picks.prop_map(move |picks| {
            let extent = |(&dim, (kind, index)): (&usize, (i32, Index))| match kind {
                0 => *index.get(&Vec::from_iter(
                    (1..=dim).filter(|&n| dim.is_multiple_of(n)),
                )),
                1 => dim,
                _ => 1,
            };
            dims.iter().zip(picks).map(extent).collect()
        }),
    )
}

pub fn job(most: usize) -> impl Strategy<Value = Job> {
    let layouts = |dims: Vec<usize>| {
        let both = (layout(U8, dims.clone()), layout(U8, dims), 0..5);
        both.prop_map(|(from, to, kind)| match kind == 0 && !from.has_gaps() {
            true => (from.clone(), from),
            false => (from, to),
        })
    };
    dims(1..=4, most)
        .prop_flat_map(layouts)
        .prop_flat_map(job_between)
}

/// Any types and options, between these layouts.
pub fn job_between(layouts: (Descriptor, Descriptor)) -> impl Strategy<Value = Job> {
    job_of(types(), layouts)
}

/// The same for types that have converting tiles.
pub fn tiled_job_between(layouts: (Descriptor, Descriptor)) -> impl Strategy<Value = Job> {
    let narrowing = [(F32, Bf16), (F32, F16), (F32, S8), (F32, U8), (Bf16, S8)];
    let widening = [
        (Bf16, F32),
        (F16, F32),
        (U8, F32),
        (S8, Bf16),
        (U4, F16),
        (S4, F32),
    ];
    job_of(select([&narrowing[..], &widening].concat()), layouts)
}

fn job_of(
    types: impl Strategy<Value = (DType, DType)>,
    (from, to): (Descriptor, Descriptor),
) -> impl Strategy<Value = Job> {
    let dims = to.dims().to_vec();
    let flips = prop_oneof![Just(0), 0..1_u32 << dims.len()];
    let options = (shape(dims.clone()), shape(dims), flips, any::<bool>());
    (types, options).prop_map(move |(types, (scale, shift, flips, computes))| {
        let typed = |layout: &Descriptor, dtype| {
            let own = layout.with_dtype(dtype);
            own.or_else(|_| layout.row_major().with_dtype(dtype))
                .unwrap()
        };
        let mut conversion = Conversion::default().with_flips(Flips::from_bits(flips));
        let computes = types.1.is_convertible() && (types.0 != types.1 || computes);
        if let Some(shape) = scale.filter(|_| computes) {
            conversion = conversion.with_scale(&shape);
        }
        if let Some(shape) = shift.filter(|_| computes) {
            conversion = conversion.with_shift(&shape);
        }
        Job {
            from: typed(&from, types.0),
            to: typed(&to, types.1),
            conversion,
        }
    })
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn small_conversions(job in job(4_000), conditions in conditions()) {
        job.check(conditions);
    }
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn conversions_of_many_blocks(job in job(150_000), conditions in conditions()) {
        job.check(conditions);
    }

    #[test]
    fn four_bit_zero_pads(layout in dims(1..=4, 5_000).prop_flat_map(|dims| layout(U8, dims)), conditions in conditions()) {
        let Ok(layout) = layout.with_dtype(U4) else { return Ok(()) };
        let dirty = noise(layout.byte_size(), 2);
        let mut expected = dirty.clone();
        reference::zero_pad(&layout, &mut expected).unwrap();
        conditions.expect(|options| Plan::zero_pad(&layout, options).unwrap(), &[], &dirty, &expected);
    }
}

#[test]
fn every_pair_of_types_agrees_on_ties_limits_and_subnormals() {
    let values = edge_values();
    for from in convertible() {
        // All values of a narrow type, and of a wide one the edges and any bits.
        let mut src = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_le_bytes));
        match from.bits() {
            ..=8 => src.truncate(512),
            16 => {}
            _ => {
                src = noise(from.bytes_for(values.len() + 1000), 3);
                for (at, &value) in values.iter().enumerate() {
                    reference::store(from, &mut src, at, value);
                }
            }
        }
        let len = src.len() * 8 / from.bits();
        for to in convertible() {
            let job = |options| Job::parse(&format!("{from} {to} {len} a a {options}"));
            job("").check_on(&src, [vec![], vec![]], PLAIN);
            if from.bits() != 16 || COMMON.contains(&to) {
                job("scale=1").check_on(&src, [vec![0.5], vec![]], PLAIN);
                let terms = [vec![f32::INFINITY, 0.0], vec![-0.25]];
                job("scale=2 shift=1").check_on(&src, terms, PLAIN);
            }
        }
    }
}

#[test]
fn structures_that_random_conversions_seldom_reach() {
    for line in [
        "u8 f32 1x3x37x224 strides:99999x1x1920x3 abcd scale=channel shift=channel flip=b",
        "u8 f16 2x3x40x96 acdb abcd scale=1 flip=bd",
        "u8 f32 1x3x50x333 acdb acdb scale=channel shift=1 flip=b",
        "u8 u8 1x3x20x333 acdb acdb flip=d",
        "u8 u8 1x3x20x333 strides:1x1x1400x4 acdb flip=bcd",
        "f32 f32 33x20x3x3 abcd abcd flip=cd",
        "u8 f32 2x3x40x41 acdb aBcd8b scale=channel shift=channel",
        "f32 u8 1x3x70x99 abcd acdb scale=1 shift=1",
        "f32 f32 3x300x7x7 abcd abcd scale=channel shift=channel",
        "f32 s8 2x20x9x9 aBcd16b aBcd8b scale=channel flip=b",
        "f32 s8 2x20x9x9 aBcd16b acdb scale=channel flip=b",
        "f32 s8 40x70x3x3 abcd ABcd4b16a4b scale=40x1x1x1",
        "f32 bf16 200x300 ba BA16a64b2a",
        "s4 bf16 70x1024 ab ab scale=70x32",
        "u4 f32 256x130 ab ba scale=8x130 shift=8x130",
        "s4 f16 33x1023 ab ab scale=33x1",
        "u4 u4 258x514 ab ba",
        "u4 u4 257x513 ab ba",
        "s4 s4 128x250 ba BA16a64b2a",
        "f32 s4 300x1001 ab ab scale=1",
        "f32 u4 600x1000 ab ab scale=600x10 shift=1",
        "s8 bf16 2x5x9x37 acdb abcd shift=channel flip=d",
        "u8 f32 3x44 ab ab flip=b",
        "u8 bf16 1x4x3x32 acdb abcd scale=channel flip=d",
        "u8 f16 1x2x1x4099 acdb abcd shift=channel",
        "bf16 u8 2x70x33 acb abc scale=2x1x1 flip=c",
        "bf16 f32 3x2x70 acb abc",
        "f32 s8 3x333 ab ab scale=3x1 flip=b",
        "f32 s8 2x3x20x33 abcd acdb scale=channel flip=b",
        "f16 u8 1x4x9x41 abcd acdb shift=channel",
        "f32 s8 128x300 ab BA16a64b4a scale=1x300 shift=1",
        "bf16 f16 64x130 ab BA16a64b2a",
        "f32 bf16 2x9001 ab ba",
        "u4 f16 9x1000 ab ab scale=9x20 shift=9x1",
        "s4 s4 64x256 ab BA16a64b2a",
        "s8 f32 24x4096 ab ba scale=24x128",
        "bf16 s8 30x1000 ab ab scale=30x10 shift=1x125",
        "u8 bf16 3x3x23x30 acdb acdb scale=channel flip=d",
        "u8 f32 1x40x3x5 aBcd16b aBcd8b shift=channel flip=b",
        "f32 s8 78x3x5x5 acdb AcdB64a4b scale=78x1x1x1",
        "f32 u4 301x299 AB100a100b AB3a3b scale=7x13 flip=b",
        "f32 f32 0x5 ab ba scale=1",
        "s4 f16 9x1312 ab ab scale=9x41",
        "u4 bf16 5x2048 ab ab scale=5x16 shift=5x64",
        "f4_e2m1 bf16 7x1000 ab ab group=1x32",
        "s4 s8 3x1002 ab ab",
        "f16 s8 11x992 ab ab scale=11x31",
        "f8_e4m3 bf16 300x260 ab ab group=128x128",
        "bf16 f8_e4m3 300x260 ab ba group=128x128 shift=3x1 scale=3x3",
        "s8 f32 2x32x20x20 abcd acdb scale=channel",
        "bf16 f32 2x32x20x20 abcd aBcd16b",
        "f32 bf16 2x128x20x20 abcd acdb",
        "f32 s8 2x64x20x20 abcd acdb scale=channel",
        "f32 s8 2x32x20x20 abcd aBcd16b scale=1",
        "f32 bf16 2x32x20x20 abcd aBcd16b",
        "f32 bf16 2x3x20x21 abcd acdb",
        "f32 s8 256x128 ba BA16a64b4a scale=8x128",
        "bf16 f32 2x150x3x64 abcd acbd",
        "s8 f16 70x3x128 abc bac scale=70x3x1 shift=1",
        "u4 f16 70x3x128 abc bac scale=70x3x4",
        "bf16 f32 70x128 ab ab gather=a:100",
        "f32 bf16 3x54x21 Cab32c abc",
        "f32 f32 300x1229 ab ba scale=300x1",
        "s4 f32 217x559 ba ab scale=1 flip=a",
        "u4 f16 33x3x481 abc aCb32c scale=1 flip=c",
        "s4 f16 73x1089 ab ab group=1x64",
        "f32 u4 70x512 ab ab scale=70x8 shift=70x8",
        "u8 f16 50x312 ab aB32b scale=50x1 shift=50x1",
        "f32 bf16 64x51 ab BA16a64b2a",
        "f32 s8 2x9x40x41 abcd aBcd16b scale=channel shift=1",
        "f32 bf16 25x32x3x3 acdb AcdB32a2b",
        "u8 f32 2x12x40x41 abcd aBcd16b scale=channel shift=channel",
        "u8 f32 50x40 strides:3x0 ab scale=50x1",
        "s16 f32 2x9001 ba ab scale=1 flip=b",
        "u8 f32 1x3x50x333 acdb acdb scale=channel shift=channel",
        "f32 f16 300x300 AB100a100b AB3a3b scale=2x2 flip=a",
    ] {
        Job::parse(line).check_everywhere();
    }
}

#[test]
fn a_scale_and_a_shift_keep_their_precision_with_a_64_bit_type() {
    let Job {
        from,
        to,
        conversion,
    } = Job::parse("s32 s64 3 a a scale=1 shift=1");
    let options = Options::default();
    let plan = Plan::convert_f64(
        &from,
        &to,
        &conversion,
        &[16_777_217.0],
        &[1_700_000_001.0],
        &options,
    );
    let (src, mut dst) = ([0, 1, -2].map(i32::to_ne_bytes), [[0; 8]; 3]);
    plan.unwrap()
        .run(src.as_flattened(), dst.as_flattened_mut())
        .unwrap();
    assert_eq!(
        dst.map(i64::from_ne_bytes),
        [1_700_000_001, 1_716_777_218, 1_666_445_567]
    );
}

#[test]
fn a_conversion_that_does_not_suit_is_refused() {
    let Job {
        from,
        to,
        conversion,
    } = Job::parse("f32 s8 4x6 ab ba scale=1x6");
    let plan = |from, to, scale: &[f32]| {
        Plan::convert(from, to, &conversion, scale, &[], &Options::default())
    };
    assert!(matches!(
        plan(&from, &to, &[1.0]),
        Err(Error::ValueCount { needed: 6, .. })
    ));
    let complex = from.with_dtype(C64).unwrap();
    assert!(matches!(
        plan(&complex, &to, &[1.0; 6]),
        Err(Error::Conversion(_))
    ));
    let broadcast = to.with_layout("strides:0x1").unwrap();
    assert!(matches!(
        plan(&from, &broadcast, &[1.0; 6]),
        Err(Error::OverlappingDestination)
    ));
}
