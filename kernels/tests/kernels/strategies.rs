//! Seeded random tensors and layouts, and the ways to run a plan.

use layoutbench_kernels::{Isa, Options, Plan};
use layoutbench_layouts::{Block, DType, Descriptor, Tables};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::guarded::{Edge, Guarded};

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another search.
pub fn seeded(cases: u32) -> ProptestConfig {
    let asked = ProptestConfig::default();
    let is_set = |name| std::env::var_os(name).is_some();
    ProptestConfig {
        cases: if is_set("PROPTEST_CASES") {
            asked.cases
        } else {
            cases
        },
        rng_seed: if is_set("PROPTEST_RNG_SEED") {
            asked.rng_seed
        } else {
            RngSeed::Fixed(1)
        },
        failure_persistence: None,
        ..asked
    }
}

pub fn dtype() -> impl Strategy<Value = DType> {
    select(vec![DType::U8, DType::Bf16, DType::F32, DType::F64])
}

/// Extents around the edges of tiles and blocks, cut down to `most` elements in all.
pub fn dims(
    ranks: std::ops::RangeInclusive<usize>,
    most: usize,
) -> impl Strategy<Value = Vec<usize>> {
    let extent = prop_oneof![
        4 => 1..10usize,
        3 => select(vec![4, 8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 128, 256, 1024]),
        2 => 10..300usize,
        1 => 300..5000usize,
    ];
    let fit = move |mut dims: Vec<usize>| {
        let mut room = most;
        for extent in &mut dims {
            *extent = room.min(*extent);
            room /= *extent;
        }
        dims
    };
    vec(extent, ranks).prop_map(fit).prop_shuffle()
}

pub fn order(rank: usize) -> impl Strategy<Value = Vec<usize>> {
    let plain: Vec<usize> = (0..rank).collect();
    prop_oneof![Just(plain.clone()), Just(plain).prop_shuffle()]
}

pub fn block_size() -> impl Strategy<Value = usize> {
    prop_oneof![4 => select(vec![2, 4, 8, 16, 32, 64]), 1 => 1..25usize]
}

/// Any order with up to three blocks, or a view with gaps.
pub fn layout(dtype: DType, dims: Vec<usize>) -> impl Strategy<Value = Descriptor> + use<> {
    let rank = dims.len();
    let blocks = prop_oneof![Just(vec![]), vec((any::<Index>(), block_size()), 1..=3)];
    let gaps = proptest::option::weighted(0.15, vec(select(vec![0, 0, 0, 1, 2, 16]), rank));
    (order(rank), blocks, gaps).prop_map(move |(order, blocks, gaps)| {
        if let Some(gaps) = gaps {
            let (mut strides, mut span) = (vec![0; rank], 1);
            for &dim in order.iter().rev() {
                strides[dim] = span + gaps[dim];
                span = strides[dim] * dims[dim];
            }
            return Descriptor::strided(dtype, &dims, &strides).unwrap();
        }
        let block = |&(dim, size): &(Index, usize)| Block {
            dim: dim.index(rank),
            size,
        };
        let mut blocks: Vec<Block> = blocks.iter().map(block).collect();
        loop {
            let layout = Descriptor::from_parts(dtype, &dims, &order, &blocks).unwrap();
            if layout.byte_size() < 2 << 20 || blocks.pop().is_none() {
                return layout;
            }
        }
    })
}

pub fn tensor(most: usize) -> impl Strategy<Value = Descriptor> {
    (dtype(), dims(1..=5, most)).prop_flat_map(|(dtype, dims)| layout(dtype, dims))
}

pub fn pair(most: usize) -> impl Strategy<Value = (Descriptor, Descriptor)> {
    tensor(most).prop_flat_map(|from| (layout(from.dtype(), from.dims().to_vec()), Just(from)))
}

/// Any bit patterns, the same for the same seed.
pub fn noise(len: usize, seed: u64) -> Vec<u8> {
    let word = |i: usize| {
        let mixed = (i as u64 + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 29)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9)
            .to_ne_bytes()
    };
    let mut bytes = (0..len.div_ceil(8))
        .map(word)
        .collect::<Vec<_>>()
        .into_flattened();
    bytes.truncate(len);
    bytes
}

/// Where the buffers lie and what a plan may use.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub src: Edge,
    pub dst: Edge,
    pub threads: usize,
    pub in_memory: bool,
}

pub fn edge() -> impl Strategy<Value = Edge> {
    prop_oneof![
        Just(Edge::Front(0)),
        Just(Edge::Back),
        select(vec![16, 32, 48]).prop_map(Edge::Front),
        (1..64usize).prop_map(Edge::Front)
    ]
}

pub fn conditions() -> impl Strategy<Value = Conditions> {
    (edge(), edge(), 1..6usize, any::<bool>()).prop_map(|(src, dst, threads, in_memory)| {
        Conditions {
            src,
            dst,
            threads,
            in_memory,
        }
    })
}

impl Conditions {
    /// Gives `check` what each instruction set makes of these buffers, and its plan.
    pub fn run(
        self,
        plan: impl Fn(&Options) -> Plan,
        src: &[u8],
        dst: &[u8],
        check: impl Fn(&[u8], &Plan),
    ) {
        self.run_paged(plan, Tables::default(), [src, dst], check);
    }

    pub fn run_paged(
        self,
        plan: impl Fn(&Options) -> Plan,
        tables: Tables,
        [src, dst]: [&[u8]; 2],
        check: impl Fn(&[u8], &Plan),
    ) {
        let mut src = Guarded::holding(src, self.src);
        for isa in Isa::available() {
            let cache = if self.in_memory { 0 } else { usize::MAX };
            let plan = plan(
                &Options::default()
                    .with_isa(isa)
                    .with_threads(self.threads)
                    .with_cache_bytes(cache),
            );
            let mut dst = Guarded::holding(dst, self.dst);
            plan.run_paged(tables, src.bytes(), dst.bytes()).unwrap();
            assert!(dst.surroundings_are_intact(), "wrote outside: {plan}");
            check(dst.bytes(), &plan);
        }
    }

    pub fn expect(self, plan: impl Fn(&Options) -> Plan, src: &[u8], dst: &[u8], expected: &[u8]) {
        self.run(plan, src, dst, equals(expected));
    }
}

pub fn equals(expected: &[u8]) -> impl Fn(&[u8], &Plan) {
    move |actual, plan| {
        let first_wrong = || actual.iter().zip(expected).position(|(a, b)| a != b);
        assert!(
            actual == expected,
            "byte {:?} is wrong: {plan}",
            first_wrong()
        );
    }
}
