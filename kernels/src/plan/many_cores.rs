//! Tests of plans for described servers, which are made but never run.

use layoutbench_layouts::{DType, Descriptor, parse_dims};

use super::Plan;
use crate::run::Units;
use crate::{Caches, Machine, Options};

/// Cores, the cores that share a last-level cache, and its MiB.
const SERVERS: [(usize, usize, usize); 4] =
    [(16, 8, 32), (64, 8, 32), (112, 56, 105), (192, 16, 32)];

fn on((cores, cores_each, mib): (usize, usize, usize)) -> Options {
    let machine = Machine {
        caches: Caches {
            bytes_each: mib << 20,
            cores_each,
            count: cores / cores_each,
        },
        streams_from_bytes: usize::MAX,
        ..Machine::detect()
    };
    Options::default().with_machine(machine).with_threads(cores)
}

/// A copy that reads and writes this much in all.
fn copy(kib: usize, options: &Options) -> Plan {
    let layout = Descriptor::new(DType::U8, &[kib << 9], "a").unwrap();
    Plan::copy(&layout, options).unwrap()
}

#[test]
fn a_job_streams_only_if_it_overflows_the_caches_of_all_its_threads() {
    for server @ (cores, cores_each, mib) in SERVERS {
        let (one, all) = (mib << 10, (cores / cores_each * mib) << 10);
        let streams = |kib, threads| copy(kib, &on(server).with_threads(threads)).streams();
        assert!(!streams(all / 4 * 3, cores) && streams(all, cores));
        assert!(!streams(one / 4 * 3, cores_each) && streams(one, cores_each));
        assert!(streams(one, 1));
    }
}

#[test]
fn threads_grow_with_the_job_up_to_all_cores() {
    for server @ (cores, ..) in SERVERS {
        let threads = [128, 1 << 10, 8 << 10, 1 << 20].map(|kib| copy(kib, &on(server)).threads());
        assert_eq!(threads, [1, 8, cores.min(64), cores]);
    }
}

/// The bytes that each thread writes if all run at one pace.
fn bytes_by_thread(plan: &Plan) -> Vec<f64> {
    let units = Units::of(&plan.target);
    let mut bytes = vec![0.0; plan.threads()];
    for (index, step) in plan.steps().iter().enumerate() {
        let size_of_share = |thread: usize| {
            let own = thread * units.per_thread..(thread + 1) * units.per_thread;
            let mut size = 0;
            let blocks = units.blocks(&own, index, step.walk.blocks());
            if !blocks.is_empty() {
                step.walk.for_each(blocks, |block, _| {
                    size += block.x.len() * block.y.len() * block.z.len();
                });
            }
            size as f64
        };
        let sizes = Vec::from_iter((0..plan.threads()).map(size_of_share));
        let bytes_per_index = step.piece.stored_bytes() as f64 / sizes.iter().sum::<f64>();
        for (bytes, size) in bytes.iter_mut().zip(sizes) {
            *bytes += size * bytes_per_index;
        }
    }
    bytes
}

#[test]
fn no_thread_gets_much_more_than_its_share_of_a_large_job() {
    for (dtype, dims, from, to) in [
        (DType::F32, "128x256x56x56", "abcd", "abcd"),
        (DType::F32, "128x256x56x56", "abcd", "acdb"),
        (DType::F32, "101x250x57x57", "abcd", "aBcd16b"),
        (DType::F32, "130x3x224x224", "abcd", "aBcd16b"),
        (DType::U8, "61x3x1080x1920", "acdb", "abcd"),
        (DType::F32, "10007x10009", "ab", "ba"),
        (DType::Bf16, "14336x14336", "ab", "BA16a64b2a"),
    ] {
        let layout = |tag| Descriptor::new(dtype, &parse_dims(dims).unwrap(), tag).unwrap();
        for server in SERVERS {
            let plan = Plan::reorder(&layout(from), &layout(to), &on(server)).unwrap();
            let bytes = bytes_by_thread(&plan);
            let even = bytes.iter().sum::<f64>() / server.0 as f64;
            let most = bytes.into_iter().fold(0.0, f64::max) / even;
            assert!(most <= 1.1, "{most} times its share of {dims}: {plan}");
        }
    }
}
