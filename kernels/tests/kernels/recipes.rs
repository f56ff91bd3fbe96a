//! Every recipe writes the right bytes, and not only those that this machine would choose.

use std::cell::RefCell;
use std::collections::BTreeSet;

use layoutbench_kernels::{Isa, Machine, Options, Plan};
use layoutbench_layouts::{DType, Descriptor, Tables, reference};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

use crate::conversions::{self, Job};
use crate::guarded::{Edge, Guarded};
use crate::paging;
use crate::strategies::{edge, noise, pair, seeded};
use crate::structures::{layouts, planes};

/// Any machine whose instructions this CPU has, with caches that small tensors can exceed.
fn machine() -> impl Strategy<Value = Machine> {
    let sizes = [
        vec![0, 8 << 10, 32 << 20],
        vec![4 << 10, usize::MAX],
        vec![4 << 10, 24 << 10],
    ];
    let traits = (any::<[bool; 3]>(), select(vec![None, Some(1 << 10)]));
    (select(Isa::available()), sizes.map(select), traits).prop_map(
        |(isa, [cache_bytes, streams_from_bytes, libc_from_bytes], (flags, channel_stride))| {
            Machine {
                isa,
                has_vbmi: flags[0],
                has_near_cache: flags[1],
                caches: layoutbench_kernels::Caches::shared(cache_bytes),
                streams_from_bytes,
                libc_from_bytes,
                channel_stride,
                followed_pages: [16, 64][usize::from(flags[2])],
            }
        },
    )
}

/// A way from the estimate's recipe to another.
#[derive(Clone, Debug)]
struct Detour {
    runners_up: Vec<Index>,
    threads: usize,
    /// In place of every block's sizes, so that small tensors are cut too.
    block: Option<[usize; 3]>,
    stores: Option<&'static str>,
}

fn detour() -> impl Strategy<Value = Detour> {
    let bytes = || select(vec![0, 48, 64, 256, 1000, 8192, 262_144]);
    let block = proptest::option::of([bytes(), bytes(), bytes()]);
    let stores = proptest::option::of(select(vec!["cached", "streamed", "staged"]));
    (vec(any::<Index>(), 0..4), 1..5usize, block, stores).prop_map(
        |(runners_up, threads, block, stores)| Detour {
            runners_up,
            threads,
            block,
            stores,
        },
    )
}

impl Detour {
    fn follow(&self, mut plan: Plan) -> Plan {
        for index in &self.runners_up {
            let mut others: Vec<Plan> = plan.runners_up().collect();
            if !others.is_empty() {
                plan = others.swap_remove(index.index(others.len()));
            }
        }
        let threads = format!("threads={}", self.threads);
        plan = edited(&plan, |word| {
            word.starts_with("threads=").then(|| threads.clone())
        })
        .unwrap();
        if let Some([x, y, all]) = self.block {
            let resized = |word: &str| {
                let (_, order) = word.strip_prefix("block=")?.split_once(':')?;
                Some(format!("block={x}x{y}x{all}:{order}"))
            };
            plan = edited(&plan, resized).unwrap_or(plan);
        }
        let is_stores = |word: &str| ["cached", "streamed", "staged"].contains(&word);
        let stores = |word: &str| self.stores.filter(|_| is_stores(word)).map(str::to_owned);
        edited(&plan, stores).unwrap_or(plan)
    }
}

/// The plan with some words of its recipe replaced, if that builds.
fn edited(plan: &Plan, edit: impl Fn(&str) -> Option<String>) -> Option<Plan> {
    let recipe = plan.recipe().replace(';', " ;");
    let words = recipe
        .split(' ')
        .map(|word| edit(word).unwrap_or(word.to_owned()));
    plan.with_recipe(&words.collect::<Vec<_>>().join(" ")).ok()
}

/// Buffers, and what a plan must make of them.
struct Expected {
    src: Vec<u8>,
    dirty: Vec<u8>,
    dst: Vec<u8>,
    tables: [Vec<usize>; 2],
}

impl Expected {
    /// Without a source, a zero-pad.
    fn of_move(from: Option<&Descriptor>, to: &Descriptor) -> Self {
        let (src, dirty) = (
            noise(from.map_or(0, Descriptor::byte_size), 1),
            noise(to.byte_size(), 1 << 40),
        );
        let mut dst = dirty.clone();
        match from {
            Some(from) => reference::reorder(from, &src, to, &mut dst).unwrap(),
            None => reference::zero_pad(to, &mut dst).unwrap(),
        }
        Self {
            src,
            dirty,
            dst,
            tables: Default::default(),
        }
    }

    fn check(&self, plan: &Plan, edges: [Edge; 2]) {
        let mut dst = Guarded::holding(&self.dirty, edges[1]);
        let ([gather, scatter], mut src) = (&self.tables, Guarded::holding(&self.src, edges[0]));
        (plan.run_paged(Tables { gather, scatter }, src.bytes(), dst.bytes())).unwrap();
        assert!(
            dst.surroundings_are_intact(),
            "wrote outside at {edges:?}: {plan}"
        );
        assert!(dst.bytes() == self.dst, "wrong bytes at {edges:?}: {plan}");
    }
}

fn check(plan: &Plan, from: Option<&Descriptor>, to: &Descriptor, edges: [Edge; 2]) {
    Expected::of_move(from, to).check(plan, edges);
}

/// Each step as `isa family tile stores`, and how its grid can be shifted.
fn paths(plan: &Plan) -> Vec<String> {
    let (recipe, text) = (plan.recipe(), plan.to_string());
    let descriptions = text
        .lines()
        .filter(|line| line.starts_with("  ") && !line.starts_with("   "));
    let path = |(step, description): (&str, &str)| {
        let words = step
            .split([' ', ':'])
            .filter(|word| word.parse::<u8>().is_err());
        let shifts = ["seam", "ends"]
            .into_iter()
            .filter(|way| description.ends_with(way));
        let words = Vec::from_iter(words.take(3).chain(shifts));
        format!("{} {}", plan.isa(), words.join(" "))
    };
    recipe
        .split("; ")
        .skip(1)
        .zip(descriptions)
        .map(path)
        .collect()
}

/// Checks random recipes on random machines until all that are `wanted` have been reached. The first
/// plan on each path is run with each buffer at every offset from a cache line.
fn search<T: std::fmt::Debug>(
    jobs: impl Strategy<Value = T>,
    prepare: impl Fn(&T, &Options) -> (Plan, Expected),
    wanted: impl Fn(Isa) -> Vec<&'static str>,
) {
    let reached = RefCell::new(BTreeSet::new());
    let missed = || {
        let of_isa = |isa| {
            wanted(isa)
                .into_iter()
                .map(move |path| format!("{isa} {path}"))
        };
        let is_reached = |path: &String| {
            reached
                .borrow()
                .iter()
                .any(|own: &String| own.starts_with(path))
        };
        let all = Isa::available().into_iter().flat_map(of_isa);
        Vec::from_iter(all.filter(|path| !is_reached(path)))
    };
    let cases = (jobs, machine(), detour(), [edge(), edge()]);
    // The more instruction sets a CPU has, the more batches it takes.
    for batch in 0..150 {
        let mut config = seeded(1000);
        if let RngSeed::Fixed(seed) = &mut config.rng_seed {
            *seed += batch;
        }
        let outcome = TestRunner::new(config).run(&cases, |(job, machine, detour, edges)| {
            let (plan, expected) = prepare(
                &job,
                &Options::default().with_machine(machine).with_threads(1),
            );
            let plan = detour.follow(plan);
            expected.check(&plan, edges);
            let paths = paths(&plan);
            if !paths.iter().all(|path| reached.borrow().contains(path)) {
                for offset in 0..64 {
                    expected.check(&plan, [offset * 21 % 64, offset].map(Edge::Front));
                }
                reached.borrow_mut().extend(paths);
            }
            Ok(())
        });
        outcome.unwrap();
        if batch >= 2 && missed().is_empty() {
            return;
        }
    }
    panic!("never reached: {:#?}", missed());
}

#[test]
fn moves_by_random_recipes_agree_at_every_offset_and_reach_every_path() {
    let jobs = (layouts(), proptest::bool::weighted(0.1));
    let prepare = |((from, to), zero_pads): &((Descriptor, Descriptor), bool),
                   options: &Options| {
        let from = Some(from).filter(|_| !zero_pads);
        let plan = match from {
            Some(from) => Plan::reorder(from, to, options),
            None => Plan::zero_pad(to, options),
        };
        (plan.unwrap(), Expected::of_move(from, to))
    };
    search(jobs, prepare, |isa| {
        let mut wanted = vec![
            "runs libc cached",
            "runs vectors cached",
            "runs vectors streamed",
            "mask lines cached",
            "short-runs moves cached",
            "broadcast vectors cached",
            "broadcast vectors streamed",
            "transpose scalar cached",
            "transpose scalar streamed",
            "transpose scalar staged",
        ];
        if isa != Isa::Portable {
            wanted.extend([
                "cells loads cached",
                "permute loads cached",
                "permute loads streamed",
                "transpose lines cached seam",
                "transpose lines cached ends",
                "transpose lines streamed seam",
                "transpose lines streamed ends",
                "transpose lines staged",
                "transpose gather cached seam",
                "transpose gather streamed",
                "transpose gather staged",
                "transpose scatter cached",
                "transpose scatter staged",
                "transpose interleave cached",
                "transpose interleave staged",
                "transpose deinterleave cached ends",
                "transpose deinterleave streamed",
                "transpose deinterleave staged",
                "transpose triples cached",
                "transpose triples staged",
                "wide-transpose gather cached",
                "wide-transpose scatter cached",
            ]);
        }
        wanted.extend(match isa {
            Isa::Avx2 => &[
                "permute broadcast cached",
                "permute planes cached",
                "permute planes streamed",
                "transpose vectors cached seam",
                "wide-transpose vectors cached",
            ][..],
            Isa::Avx512 => &[
                "transpose halves cached seam",
                "transpose halves streamed",
                "transpose masked cached",
            ],
            _ => &[],
        });
        if isa == Isa::Avx512 && Machine::detect().has_vbmi {
            wanted.extend(["transpose packed cached", "transpose packed staged"]);
        }
        wanted
    });
}

#[test]
fn conversions_by_random_recipes_agree_at_every_offset_and_reach_every_path() {
    let jobs = prop_oneof![
        conversions::job(6_000),
        layouts().prop_flat_map(conversions::job_between),
        layouts().prop_flat_map(conversions::tiled_job_between)
    ];
    search(jobs, prepare_conversion, |isa| {
        let mut wanted = vec![
            "convert scalar cached",
            "staged-convert first cached",
            "staged-convert first streamed",
            "staged-convert last cached",
            "staged-convert last streamed",
        ];
        if isa != Isa::Portable {
            wanted.extend([
                "convert vectors cached",
                "convert vectors streamed",
                "convert interleaved cached",
                "convert interleaved streamed",
                "transpose unpack cached seam",
                "transpose unpack cached ends",
                "transpose unpack streamed seam",
                "transpose unpack streamed ends",
                "convert pixels cached",
                "convert pixels streamed",
                "transpose pack staged",
                "transpose unpack staged",
                "transpose pack cached seam",
                "transpose pack cached ends",
                "transpose pack streamed seam",
                "transpose pack streamed ends",
            ]);
        }
        wanted
    });
}

/// Each part of a streamed row moves its ends to lines, however short a recipe makes it.
#[test]
fn the_shortest_parts_of_a_streamed_row_leave_no_gap() {
    let options = Options::default().with_cache_bytes(0);
    let (plan, expected) = prepare_conversion(&Job::parse("u4 u8 4000 a a"), &options);
    let detour = Detour {
        runners_up: vec![],
        threads: 1,
        block: Some([64; 3]),
        stores: Some("streamed"),
    };
    expected.check(&detour.follow(plan), [Edge::Front(16); 2]);
}

/// Random jobs are too small for these: planes that are streamed together or apart, blocks of weights
/// whose rows are joined or staged, and short rows that start within a byte.
#[test]
fn long_and_odd_rows_agree_wherever_the_destination_starts() {
    let lines = [
        "u8 f32 1x3x4x400 acdb abcd scale=1x3x1x1 shift=1x3x1x1 flip=b",
        "u8 bf16 1x4x3x608 acdb abcd scale=1x4x1x1 shift=1x4x1x1 flip=d",
        "u8 f16 1x2x3x611 acdb abcd scale=1x2x1x1",
        "u8 f32 3x2x400 bca abc scale=1x1x1 scatter=a:5",
        "s16 f32 2x1600 ba ab scale=2x1",
        "f32 bf16 32x128 ab BA16a64b2a",
        "f32 s8 64x128 ab BA16a64b4a scale=64x1",
        "f32 f32 32x32x3x3 abcd ABcd16b16a",
        "s4 f32 5x7x75 abc bac scale=1x7x1 shift=1x7x1",
        "u4 f16 6x35x5 abc abc scale=1x35x1",
    ];
    for (line, isa) in lines
        .iter()
        .flat_map(|line| Isa::available().into_iter().map(move |isa| (line, isa)))
    {
        for (cache_bytes, block) in [(32 << 20, None), (0, None), (0, Some([640; 3]))] {
            let machine = Machine {
                isa,
                has_near_cache: true,
                caches: layoutbench_kernels::Caches::shared(cache_bytes),
                ..Machine::detect()
            };
            let options = Options::default().with_machine(machine).with_threads(1);
            let (plan, expected) = prepare_conversion(&Job::parse(line), &options);
            let detour = Detour {
                runners_up: vec![],
                threads: 1,
                block,
                stores: None,
            };
            let plan = detour.follow(plan);
            for offset in [0, 1, 2, 4, 16, 20, 32, 48, 60] {
                expected.check(&plan, [Edge::Back, Edge::Front(offset)]);
            }
        }
    }
}

fn prepare_conversion(job: &Job, options: &Options) -> (Plan, Expected) {
    let (src, dirty) = (
        conversions::source(&job.from),
        noise(job.to.byte_size(), 1 << 40),
    );
    let terms @ [scale, shift] = &job.terms();
    let plan = Plan::convert(&job.from, &job.to, &job.conversion, scale, shift, options);
    let (dst, tables) = (job.expected(&src, &dirty, terms), job.tables());
    (
        plan.unwrap(),
        Expected {
            src,
            dirty,
            dst,
            tables,
        },
    )
}

#[test]
fn tables_and_borders_by_random_recipes_agree_at_every_offset_and_reach_every_path() {
    search(paging::job(layouts()), prepare_conversion, |isa| {
        let mut wanted = vec![
            "runs vectors cached",
            "runs vectors streamed",
            "convert scalar cached",
            "transpose scalar cached",
        ];
        if isa != Isa::Portable {
            wanted.extend([
                "convert vectors streamed",
                "permute loads cached",
                "transpose lines streamed",
                "transpose lines staged",
                "transpose unpack cached",
                "transpose pack cached",
            ]);
        }
        wanted
    });
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Only the scratch block then cuts rows, within blocks of several planes. Random detours
    /// seldom get there with a destination that starts on a line.
    #[test]
    fn planes_are_staged_in_the_largest_blocks((from, to) in planes(), machine in machine(), tile in any::<Index>()) {
        let plan = Plan::reorder(&from, &to, &Options::default().with_machine(machine)).unwrap();
        for runners_up in [vec![], vec![tile]] {
            let detour = Detour { runners_up, threads: 1, block: Some([262_144; 3]), stores: Some("staged") };
            check(&detour.follow(plan.clone()), Some(&from), &to, [Edge::Back, Edge::Front(0)]);
        }
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_damaged_recipe_is_refused_or_right(
        (from, to) in prop_oneof![pair(3_000), planes()],
        machine in machine(),
        place in any::<Index>(),
        damage in "[0-9]{0,21}|[ ;:x=-]|lines|gather|scalar|runs libc|streamed|staged",
        edges in [edge(), edge()],
    ) {
        let plan = Plan::reorder(&from, &to, &Options::default().with_machine(machine)).unwrap();
        let mut recipe = plan.recipe();
        let separators: Vec<usize> = recipe.match_indices([' ', ':', 'x', '=']).map(|(at, _)| at).collect();
        let nth = place.index(separators.len());
        let end = separators.get(nth + 1).copied().unwrap_or(recipe.len());
        recipe.replace_range(separators[nth] + 1..end, &damage);
        if let Ok(damaged) = plan.with_recipe(&recipe) {
            check(&damaged, Some(&from), &to, edges);
        }
    }
}

#[test]
fn few_channels_of_every_width_move_between_planes_and_pixels() {
    if !Isa::Avx2.is_available() {
        return;
    }
    let options = Options::default().with_isa(Isa::Avx2).with_threads(1);
    let pixels = [DType::U8, DType::Bf16, DType::F32, DType::F64]
        .map(|dtype| (2..=4).map(move |channels| (dtype, channels)));
    for (dtype, channels) in pixels
        .into_iter()
        .flatten()
        .filter(|&pixel| pixel != (DType::F64, 4))
    {
        for len in [1024, 1024 + 64, 1000 + 1] {
            let planes = Descriptor::new(dtype, &[2, channels, len], "abc").unwrap();
            let pixels = planes.with_layout("acb").unwrap();
            for (from, to) in [(&planes, &pixels), (&pixels, &planes)] {
                let plan = Plan::reorder(from, to, &options).unwrap();
                let recipe = |stores| format!("threads=1 in=cache; permute planes {stores}");
                let cached = plan.with_recipe(&recipe("cached")).unwrap();
                let streamed = plan.with_recipe(&recipe("streamed")).ok();
                assert!(streamed.is_some() || len % 64 != 0);
                for plan in streamed.iter().chain([&cached]) {
                    for edges in [[Edge::Back, Edge::Front(0)], [Edge::Front(0), Edge::Back]] {
                        check(plan, Some(from), to, edges);
                    }
                }
            }
        }
    }
}

#[test]
fn a_recipe_reads_back_and_suits_no_other_job() {
    let options = Options::default().with_threads(1);
    let plan = |dims: &[usize], from, to| {
        let from = Descriptor::new(DType::U8, dims, from).unwrap();
        Plan::reorder(&from, &from.with_layout(to).unwrap(), &options).unwrap()
    };
    let plans = [
        plan(&[70, 130], "ab", "ba"),
        plan(&[70, 130], "ab", "BA16a64b4a"),
        plan(&[300, 300], "AB100a100b", "AB3a3b"),
    ];
    for (index, plan) in plans.iter().enumerate() {
        for (other, recipe) in plans.iter().map(Plan::recipe).enumerate() {
            let again = plan
                .with_recipe(&recipe)
                .ok()
                .map(|again| again.to_string());
            assert_eq!(
                again,
                (index == other).then(|| plan.to_string()),
                "{recipe}"
            );
        }
    }
    assert!(format!("{:#}", plans[0]).contains("runner-up"));
    assert!(
        plans[0]
            .runners_up()
            .all(|other| other.estimate() >= plans[0].estimate())
    );
}
