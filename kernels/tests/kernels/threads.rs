//! A result does not depend on which threads compute it.

#![allow(unsafe_code)]

use layoutbench_kernels::{Isa, Options, Plan};
use layoutbench_layouts::{DType, Descriptor, parse_dims, reference};

use crate::strategies::noise;

fn f32s(dims: &str, layout: &str) -> Descriptor {
    Descriptor::new(DType::F32, &parse_dims(dims).unwrap(), layout).unwrap()
}

fn bytes(floats: impl Iterator<Item = f32>) -> Vec<u8> {
    Vec::from_iter(floats.map(f32::to_ne_bytes)).into_flattened()
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes)
}

#[test]
fn a_mean_has_the_same_bits_in_every_run_and_on_any_threads() {
    for (dims, layout) in [
        ("8x3x200x200", "abcd"),
        ("8x3x200x200", "acdb"),
        ("2x300x31x31", "abcd"),
        ("2x300x31x31", "acdb"),
        ("2x300x31x31", "aBcd16b"),
        ("2x300x31x31", "aBcd24b"),
        ("1x2500x13x13", "acdb"),
        ("5x5000x7x7", "abcd"),
    ] {
        let layout = f32s(dims, layout);
        // Values of both signs, so that any other order of additions shows in the result.
        let values = noise(layout.byte_size() / 4, 1).into_iter();
        let src = bytes(values.map(|byte| (f32::from(byte) - 127.5) / 0.37));
        let mut exact = vec![0; 4 * layout.dims()[1]];
        reference::mean(&layout, &src, &mut exact).unwrap();
        for isa in Isa::available() {
            let mean_on = |threads| {
                let options = Options::default().with_isa(isa).with_threads(threads);
                let (plan, mut means) = (Plan::mean(&layout, &options).unwrap(), exact.clone());
                means.fill(0xff);
                plan.run(&src, &mut means).unwrap();
                means
            };
            let alone = mean_on(1);
            for (mean, exact) in floats(&alone).zip(floats(&exact)) {
                assert!((mean - exact).abs() < 1e-4, "{mean} for {exact}: {layout}");
            }
            for threads in [2, 3, 7, 7, 16] {
                assert!(
                    mean_on(threads) == alone,
                    "{layout}, {isa}, {threads} threads"
                );
            }
        }
    }
}

#[test]
fn a_mean_survives_parts_that_cancel_and_values_whose_sum_overflows() {
    let mean = |layout: &Descriptor, value: &dyn Fn(usize) -> f32| {
        let src = bytes((0..layout.byte_size() / 4).map(value));
        let plan = Plan::mean(layout, &Options::default().with_threads(4)).unwrap();
        let mut means = vec![0; 4 * layout.dims()[1]];
        plan.run(&src, &mut means).unwrap();
        Vec::from_iter(floats(&means))
    };
    let quarters = |index: usize| [1e9, 1.0, -1e9, 1.0][index >> 16];
    let cancelling = mean(&f32s("4x1x256x256", "abcd"), &quarters);
    assert_eq!(cancelling, [0.5]);
    for layout in ["abcd", "acdb", "aBcd8b"] {
        assert_eq!(mean(&f32s("4x5x99x99", layout), &|_| 3e38), [3e38; 5]);
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod float_mode {
    use std::arch::asm;
    use std::sync::Barrier;

    use layoutbench_kernels::Workers;

    use super::*;

    /// The default, then flushing results, taking inputs for zero, and rounding towards zero.
    #[cfg(target_arch = "x86_64")]
    const MODES: [u64; 4] = [0x1f80, 0x9f80, 0x1fc0, 0x7f80];
    /// The default, then flushing, and rounding towards zero.
    #[cfg(target_arch = "aarch64")]
    const MODES: [u64; 3] = [0, 1 << 24, 3 << 22];

    /// Sets the thread's mode, and returns the one that it had.
    fn swap_mode(mode: u64) -> u64 {
        let mut before = 0_u64;
        // SAFETY: the modes are valid, and these tests do no arithmetic of their own in them.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut before, in(reg) &raw const mode);
            #[cfg(target_arch = "aarch64")]
            asm!("mrs {0}, fpcr", "msr fpcr, {1}", inout(reg) before, in(reg) mode);
        }
        before & !0x3f
    }

    /// New threads that are in this mode before their part, and must be after it.
    struct InMode(u64);

    // SAFETY: each part is spawned once, and the scope joins them all.
    unsafe impl Workers for InMode {
        fn run(&self, parts: usize, job: &(dyn Fn(usize) + Sync)) {
            let start = &Barrier::new(parts);
            std::thread::scope(|scope| {
                for part in 0..parts {
                    scope.spawn(move || {
                        swap_mode(self.0);
                        start.wait();
                        job(part);
                        assert_eq!(swap_mode(MODES[0]), self.0, "the mode was not restored");
                    });
                }
            });
        }
    }

    #[test]
    fn every_thread_follows_the_caller_and_is_left_as_it_was() {
        // The larger job is claimed in pieces.
        for dims in ["1x3x128x128", "11x3x160x160"] {
            let layout = f32s(dims, "abcd");
            let values = [1e-40, 1.2e-38, 0.3, 0.9, 1.7].into_iter().cycle();
            let src = bytes(values.take(layout.byte_size() / 4));
            let [alone, together] = [1, 3].map(|threads| {
                let options = Options::default().with_threads(threads);
                Plan::bias(&layout, &[0.7, 1e3, 0.1], &[0.0; 3], &options).unwrap()
            });
            assert_eq!(together.threads(), 3);
            let run = |plan: &Plan, workers: &dyn Workers, mode| {
                let mut dst = vec![0; src.len()];
                swap_mode(mode);
                plan.run_on(workers, &src, &mut dst).unwrap();
                assert_eq!(swap_mode(MODES[0]), mode);
                dst
            };
            let expected = MODES.map(|mode| run(&alone, &InMode(mode), mode));
            assert!(expected[1..].iter().all(|other| *other != expected[0]));
            for workers_mode in MODES {
                let pool = rayon::ThreadPoolBuilder::new()
                    .num_threads(3)
                    .start_handler(move |_| _ = swap_mode(workers_mode))
                    .build()
                    .unwrap();
                for (mode, expected) in MODES.into_iter().zip(&expected) {
                    for workers in [&pool as &dyn Workers, &InMode(workers_mode)] {
                        let is_same = run(&together, workers, mode) == *expected;
                        assert!(is_same, "caller in {mode:x}, workers in {workers_mode:x}");
                    }
                }
            }
        }
    }
}
