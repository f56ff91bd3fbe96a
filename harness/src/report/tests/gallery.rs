//! Made-up runs of every kind, from the plainest to the most awkward.

use crate::analysis::Source;
pub use crate::analysis::testing::sources;
use crate::cases::{Case, Op, Suite, first_run};
use crate::machine::NumaNode;
use crate::record::testing::{row, run};
use crate::record::{
    Cache, Flag, LoggedTimes, Node, Remedy, Replay, ReplayCase, Row, Run, SkippedLine, Status,
    Verdicts,
};

pub const HOSTILE: &str = "=1+1 </script><img src=x onerror=\"document.title='ran'\"> ]]>&amp; {{7*7}} |*a*\n\u{1b}[2J\u{202e} 試験😀";

/// A row whose limit depends on its working set, and which reaches `share` of it.
pub fn modelled(case: &str, engine: &str, threads: usize, share: f64) -> Row {
    let bytes = case.parse::<Case>().unwrap().bytes().max(1);
    let gbps = match bytes >> 10 {
        0..=48 => 300.0,
        49..=1024 => 170.0,
        1025..=32768 => 90.0,
        _ => 40.0 / (threads as f64).powf(0.4),
    };
    let limit_ns = 5.0 + bytes as f64 / gbps / (threads as f64).powf(0.9);
    let mut row = row(case, engine, limit_ns / share, limit_ns);
    row.bytes = bytes;
    row.key.threads = threads;
    row
}

fn grid(cases: &[Case], engines: &[&str], threads: &[usize], seed: u64) -> Run {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut rows = Vec::new();
    for case in cases {
        for &threads in threads {
            for (rank, engine) in engines.iter().enumerate() {
                let usual = if case.op == Op::Reorder {
                    0.5 + 0.45 * random.f64()
                } else {
                    0.9 + 0.1 * random.f64()
                };
                let share = usual / (1.0 + rank as f64 * 6.0 * random.f64());
                rows.push(modelled(&case.to_string(), engine, threads, share));
            }
        }
    }
    run(rows)
}

fn cases(lines: impl IntoIterator<Item = String>) -> Vec<Case> {
    lines
        .into_iter()
        .map(|line| line.parse().unwrap())
        .collect()
}

fn of_kind(kind: &str, mut run: Run) -> Run {
    run.settings.kind = kind.into();
    run
}

/// Two threads pay from 256 KiB on. With two nodes, remote memory takes 1.6 times as long.
pub fn machine(nodes: u32) -> Run {
    let cases = first_run::cases(32 << 20);
    let rows = cases.iter().flat_map(|case| {
        let share = if case.op == Op::Reorder { 0.8 } else { 1.0 };
        let on = |threads| modelled(&case.to_string(), "layoutbench", threads, share);
        let mut two = on(if case.bytes() < 256 << 10 { 1 } else { 2 });
        two.key.threads = 2;
        [on(1), two]
    });
    let mut run = run(rows);
    (run.settings.describes_machine, run.host.nodes) = (true, numa(nodes).host.nodes);
    cases.iter().for_each(|case| run.remember_name(case));
    for node in (0..nodes).filter(|_| nodes > 1) {
        let ns = 1e7 * (1.0 + 0.6 * f64::from(node));
        let mut row = row(&cases[cases.len() - 1].to_string(), "layoutbench", ns, ns);
        (row.bytes, row.key.threads, row.key.cpu_node) = (256 << 20, 2, Some(Node::Id(0)));
        [row.key.src_node, row.key.dst_node] = [Some(Node::Id(node)); 2];
        run.rows.push(row);
    }
    run
}

pub fn sweep(suite: Suite) -> Run {
    let share = |index| if index % 29 == 9 { 0.3 } else { 0.8 };
    let cases = suite.cases().into_iter().enumerate();
    run(cases.flat_map(|(index, case)| {
        [("layoutbench", share(index)), ("naive", 0.1)]
            .map(|(engine, share)| modelled(&case.to_string(), engine, 1, share))
    }))
}

/// Conversions take 1000 ns, and bias saves 300 ns in the last layout.
pub fn layouts() -> Run {
    let tags = ["abcd", "acdb", "aBcd8b", "aBcd16b"];
    let mut rows = Vec::new();
    for from in tags {
        let mut add = |op: &str, to: &str, ns| {
            rows.push(row(
                format!("{op} f32 1x17x8x8 {from} {to}").trim(),
                "layoutbench",
                ns,
                400.0,
            ))
        };
        add("copy", "", 450.0);
        add("bias", "", if from == "aBcd16b" { 500.0 } else { 800.0 });
        add("mean", "", 600.0);
        for to in tags.into_iter().filter(|to| *to != from) {
            add("reorder", to, 1000.0);
        }
    }
    let mut run = of_kind("layouts", run(rows));
    run.layout_names = [("abcd", "nchw"), ("aBcd16b", "nChw16c")]
        .map(|(tag, name)| (tag.into(), name.into()))
        .into();
    run
}

/// A tail costs 3x, and the rest runs at half of the limit.
pub fn why() -> Run {
    let has_tail = |case: &crate::cases::Case| case.src.dims()[1] == 1001;
    crate::analysis::why::tests::slowed("reorder f32 1024x1001 ab ba", 3.0, has_tail)
}

/// A remote source costs 25%, and a remote destination 40% on top.
pub fn numa(nodes: u32) -> Run {
    let mut rows = Vec::new();
    for case in [
        "copy f32 64x256x56x56 abcd",
        "reorder f32 64x256x56x56 abcd acdb",
    ] {
        let mut add = |[cpu, src, dst]: [Node; 3], penalty: f64| {
            let mut row = modelled(case, "layoutbench", 1, 0.9 / penalty);
            (row.key.cpu_node, row.key.src_node, row.key.dst_node) =
                (Some(cpu), Some(src), Some(dst));
            rows.push(row);
        };
        for cpu in 0..nodes {
            let all = (0..nodes).flat_map(|src| (0..nodes).map(move |dst| (src, dst)));
            for (src, dst) in all.filter(|(src, dst)| nodes <= 8 || src == dst) {
                let penalty =
                    if src == cpu { 1.0 } else { 1.25 } * if dst == cpu { 1.0 } else { 1.4 };
                add([cpu, src, dst].map(Node::Id), penalty);
            }
            if nodes > 1 {
                add([Node::Id(cpu), Node::Interleaved, Node::Interleaved], 1.3);
            }
        }
        if nodes > 1 {
            add([Node::All; 3], 0.5);
        }
    }
    let mut run = of_kind("numa", run(rows));
    let node = |id: u32| NumaNode {
        id,
        cpus: vec![id as usize],
        memory_bytes: 1 << 36,
        distances: (0..nodes)
            .map(|to| {
                if to == id {
                    10
                } else {
                    16 + 16 * ((to ^ id) & 1)
                }
            })
            .collect(),
    };
    run.host.nodes = (0..nodes).map(node).collect();
    run
}

pub fn replay(file: &str) -> Run {
    let cases = &Suite::Reference.cases()[..20];
    let mut run = of_kind("replay", grid(cases, &["layoutbench", "onednn"], &[1], 1));
    let fresh = run.rows.iter().map(|warm| {
        let mut row = modelled(
            &warm.key.case,
            &warm.key.engine,
            1,
            warm.of_limit().unwrap().value / 3.0,
        );
        row.key.cache = Cache::Fresh;
        row
    });
    run.rows.extend(fresh.collect::<Vec<_>>());
    let logged = |case: &Case| {
        let ms = case.bytes() as f64 / 1e7;
        let logged = LoggedTimes {
            min_ms: ms / 2.0,
            median_ms: ms,
            max_ms: 4.0 * ms,
            total_ms: 6.0 * ms,
        };
        ReplayCase {
            case: case.to_string(),
            calls: 6,
            logged: Some(logged),
            ..ReplayCase::default()
        }
    };
    let mut cases: Vec<ReplayCase> = cases.iter().map(logged).collect();
    cases.sort_by(|a, b| {
        b.logged
            .unwrap()
            .total_ms
            .total_cmp(&a.logged.unwrap().total_ms)
    });
    run.replay = Some(Replay {
        file: file.into(),
        logged_threads: Some(4),
        logged_total_ms: Some(2000.0),
        skipped_share: Some(0.1),
        cases,
        skipped: vec![SkippedLine {
            line: 7,
            reason: file.into(),
        }],
        remedies: vec![Remedy {
            title: "Reuse the destination".into(),
            detail: "Fresh less warm, over all calls. ".repeat(4),
            saved_ms: 12.5,
            ..Remedy::default()
        }],
        ..Replay::default()
    });
    run
}

pub fn gate(head: &str) -> Run {
    let [base, mut run] =
        [1, 2].map(|seed| of_kind("gate", grid(&Suite::Ci.cases(), &["head"], &[1], seed)));
    run.rows[3] = Row::untimed(run.rows[3].key.clone(), 1, Status::Wrong, head);
    let rules = Verdicts {
        base: "main".into(),
        head: head.into(),
        threshold_percent: 5.0,
        ..Verdicts::default()
    };
    run.verdicts = Some(crate::analysis::compare::judge(
        &base, &run, rules, 0.0, false,
    ));
    run
}

pub fn hostile() -> Run {
    let long = HOSTILE.repeat(40);
    let mut run = grid(
        &Suite::Ci.cases()[..4],
        &[
            HOSTILE,
            &long,
            "WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW",
        ],
        &[1],
        1,
    );
    run.rows[0] = Row::untimed(run.rows[0].key.clone(), 1, Status::Crashed, &long);
    run.rows[1].flags.push(Flag::Sentence(HOSTILE.into()));
    run.rows.push(modelled(
        "reorder bf16 2x3x4x5x6x7x8x9x2x3x4x5 abcdefghijkl lkjihgfeDCBA2a2b2c2d2a2b",
        HOSTILE,
        1,
        0.01,
    ));
    run.settings.label = Some(HOSTILE.into());
    run.settings.command.push(HOSTILE.into());
    (run.host.name, run.host.cpu) = (HOSTILE.into(), long);
    run.notes.push(HOSTILE.into());
    run.complete = false;
    run
}

pub fn five_thousand_rows() -> Run {
    let lines = (0..1250).map(|n| {
        format!(
            "reorder f32 {}x{}x14x14 abcd aBcd16b",
            1 + n / 250,
            1 + n % 250
        )
    });
    let mut run = grid(&cases(lines), &["layoutbench", "onednn"], &[1, 2], 1);
    for row in &mut run.rows {
        row.plan_ns = Some(1234.5);
        row.evidence = serde_json::from_str(r#"{"pages_placed": 1, "huge_share": 0.987, "cpus": [0, 1], "page_faults": 0, "context_switches": 12, "migrations": 0,
            "per_byte": {"cycles": 0.1234567, "instructions": 0.1234567, "cache_misses": 0.01234567, "tlb_misses": 0.0001234567}}"#).unwrap();
        row.flags.push(Flag::Sentence("A long sentence on what disturbed the measurement, followed by another with what to do about it.".into()));
    }
    run
}

pub fn labelled(label: &str, seed: u64) -> Run {
    let mut run = grid(&Suite::Ci.cases(), &["layoutbench"], &[1], seed);
    run.settings.label = Some(label.into());
    run
}

pub fn all() -> Vec<(&'static str, Vec<Source>)> {
    let one = || modelled("copy f32 1x64x56x56 abcd", "layoutbench", 1, 0.97);
    let reference = Suite::Reference.cases();
    let alone = [
        ("no-rows", run([])),
        ("one-row", run([one()])),
        (
            "no-limit",
            run([Row {
                limit: None,
                ..one()
            }]),
        ),
        (
            "few-rows",
            grid(&reference[..3], &["layoutbench", "onednn"], &[1, 2], 1),
        ),
        (
            "reference",
            grid(
                &reference,
                &["layoutbench", "onednn", "ndarray"],
                &[1, 2],
                1,
            ),
        ),
        (
            "threads",
            grid(&Suite::Ci.cases(), &["layoutbench"], &[1, 2, 4, 8, 16], 1),
        ),
        ("survey", crate::analysis::testing::survey()),
        (
            "convert",
            grid(&Suite::Convert.cases(), &["layoutbench", "naive"], &[1], 1),
        ),
        ("machine", machine(2)),
        ("sizes", sweep(Suite::Sizes)),
        ("channels", sweep(Suite::Channels)),
        ("layouts", layouts()),
        ("why", why()),
        ("numa-1", numa(1)),
        ("numa-3", numa(3)),
        ("numa-8", numa(8)),
        ("numa-64", numa(64)),
        ("replay", replay("model.log")),
        ("gate", gate("the working tree")),
        ("hostile", hostile()),
        ("hostile-replay", replay(HOSTILE)),
        ("hostile-gate", gate(HOSTILE)),
        ("five-thousand", five_thousand_rows()),
    ];
    let mut all: Vec<_> = alone
        .into_iter()
        .map(|(name, run)| (name, sources([run])))
        .collect();
    all.push((
        "two-labels",
        sources([labelled("before", 1), labelled("after", 2)]),
    ));
    all.push((
        "many-labels",
        sources((0..12).map(|n| labelled(&format!("{HOSTILE} {n}"), n))),
    ));
    all
}
