//! What plans promise besides the right bytes.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use layoutbench_kernels::{Error, Isa, Options, Plan, Workers};
use layoutbench_layouts::{Conversion, DType, Descriptor, parse_dims};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator, with a count.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn bytes_allocated(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

/// Runs the parts on the calling thread, the last first.
struct Backwards;

// SAFETY: each part runs once, before `run` returns.
unsafe impl Workers for Backwards {
    fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
        (0..parts).rev().for_each(job);
    }
}

fn f32s(dims: &str, layout: &str) -> Descriptor {
    Descriptor::new(DType::F32, &parse_dims(dims).unwrap(), layout).unwrap()
}

fn reorder(dims: &str, from: &str, to: &str, options: &Options) -> Plan {
    Plan::reorder(&f32s(dims, from), &f32s(dims, to), options).unwrap()
}

/// A transpose with groups of scales.
fn convert(from: DType, to: DType, options: &Options) -> Plan {
    let side = |dtype, layout| Descriptor::new(dtype, &[256, 512], layout).unwrap();
    let groups = Conversion::default().with_scale(&[256, 16]);
    Plan::convert(
        &side(from, "ab"),
        &side(to, "ba"),
        &groups,
        &[1.0; 4096],
        &[],
        options,
    )
    .unwrap()
}

#[test]
fn running_allocates_nothing() {
    let options = Options::default().with_threads(2).with_cache_bytes(0);
    let blocked = f32s("2x20x50x50", "aBcd16b");
    let plans = [
        reorder("2x20x50x50", "abcd", "aBcd16b", &options),
        reorder("2x3x50x50", "abcd", "acdb", &options),
        reorder("301x301", "ab", "ba", &options),
        reorder("300x300", "AB100a100b", "AB3a3b", &options),
        Plan::copy(&blocked, &options).unwrap(),
        Plan::zero_pad(&blocked, &options).unwrap(),
        Plan::bias(&blocked, &[1.0; 20], &[0.0; 20], &options).unwrap(),
        Plan::mean(&blocked, &options).unwrap(),
        convert(DType::F32, DType::S8, &options),
        convert(DType::U4, DType::F32, &options),
    ];
    let (src, mut dst) = (vec![1; 1 << 20], vec![0; 1 << 20]);
    for plan in plans {
        assert_eq!(
            bytes_allocated(|| plan.run_on(&Backwards, &src, &mut dst).unwrap()),
            0,
            "{plan}"
        );
    }
}

#[test]
fn planning_takes_no_more_memory_for_a_larger_tensor() {
    let options = Options::default().with_threads(2).with_cache_bytes(0);
    for (from, to) in [
        ("abcd", "acdb"),
        ("abcd", "ABcd4b16a4b"),
        ("aBcd24b", "aBcd16b"),
    ] {
        let memory = |dims| bytes_allocated(|| drop(reorder(dims, from, to, &options)));
        let (large, vast) = (memory("1000x1000x32x32"), memory("97000x97000x512x512"));
        assert!(
            vast <= large + 1024 && vast < 256 << 10,
            "{from} to {to}: {large}, then {vast}"
        );
    }
}

#[test]
fn kernels_follow_the_structure_of_the_problem() {
    let options = Options::default()
        .with_threads(1)
        .with_cache_bytes(usize::MAX);
    let vectors = Isa::best() != Isa::Portable;
    for (dims, from, to, with_vectors) in [
        ("2x64x1x1", "abcd", "acdb", "copy 512 bytes"),
        ("2x64x32x32", "abcd", "acdb", "in tiles of 16 by 16"),
        ("2x64x32x32", "abcd", "aBcd8b", "in tiles of 16 by 8"),
        ("64x64x3x3", "abcd", "ABcd16b16a", "144 across"),
    ] {
        let plan = reorder(dims, from, to, &options).to_string();
        assert!(plan.contains(with_vectors) || !vectors, "{plan}");
    }
    let pixels = reorder("2x3x32x32", "abcd", "acdb", &options).implementation();
    let shuffles = pixels.contains("permute") || pixels.contains("interleave");
    assert!(shuffles || !vectors, "{pixels}");
}

#[test]
fn small_tensors_stay_on_one_thread() {
    let options = Options::default().with_threads(4);
    assert_eq!(reorder("1x16x7x7", "abcd", "acdb", &options).threads(), 1);
    assert_eq!(reorder("8x64x56x56", "abcd", "acdb", &options).threads(), 4);
}

#[test]
fn empty_tensors_need_no_buffers() {
    let options = Options::default();
    for dims in ["0x3x4x4", "2x0x4x4", "2x3x0x4"] {
        let (layout, terms) = (f32s(dims, "aBcd8b"), [0.0; 3]);
        let terms = &terms[..layout.dims()[1]];
        let plans = [
            reorder(dims, "abcd", "aBcd8b", &options),
            Plan::copy(&layout, &options).unwrap(),
            Plan::zero_pad(&layout, &options).unwrap(),
            Plan::bias(&layout, terms, terms, &options).unwrap(),
        ];
        for plan in plans {
            assert_eq!(plan.run(&[], &mut []), Ok(()));
        }
    }
}

#[test]
fn misuse_is_an_error() {
    let options = Options::default();
    let plan = reorder("4x4", "ab", "ba", &options);
    let short = |src: usize, dst: usize| {
        plan.run(&[0; 64][..src], &mut [0; 64][..dst])
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        short(63, 64),
        "the source holds 63 bytes, but its layout needs 64"
    );
    assert_eq!(
        short(64, 0),
        "the destination holds 0 bytes, but its layout needs 64"
    );

    let refusal = |to: Descriptor, options: &Options| {
        Plan::reorder(&f32s("4x4", "ab"), &to, options).unwrap_err()
    };
    assert_eq!(
        refusal(f32s("4x5", "ab"), &options),
        Error::DifferentTensors
    );
    assert_eq!(
        refusal(f32s("4x4", "strides:2x1"), &options),
        Error::OverlappingDestination
    );
    let foreign = if Isa::Neon.is_available() {
        Isa::Avx2
    } else {
        Isa::Neon
    };
    assert_eq!(
        refusal(f32s("4x4", "ba"), &options.with_isa(foreign)),
        Error::UnavailableIsa(foreign)
    );
}
