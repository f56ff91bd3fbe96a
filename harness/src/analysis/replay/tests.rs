use super::*;
use crate::input::tests::{model_log, parsed};
use crate::record::{Cache, Key, Limit, Timing};

type Engine<'a> = (&'a str, &'a [f64], &'a [f64]);

const BOTH: [Engine; 2] = [("layoutbench", &[0.2], &[0.3]), ("onednn", &[0.8], &[30.0])];

/// Replays a file in which every case takes an engine these milliseconds, warm and fresh, and the
/// limit 0.1 ms.
fn replayed_with(file: &str, engines: &[Engine], change: impl Fn(&mut Row)) -> Replay {
    let workload = parsed(file).unwrap();
    let cases = costliest_first(&workload);
    let timing = |ms: &[f64]| Timing::new(ms.iter().map(|ms| ms * 1e6).collect(), 1).unwrap();
    let mut rows = Vec::new();
    for case in &cases {
        for &(engine, warm, fresh) in engines {
            for (cache, ms) in [(Cache::Warm, warm), (Cache::Fresh, fresh)] {
                let key = Key {
                    case: case.to_string(),
                    engine: engine.to_owned(),
                    cache,
                    threads: 1,
                    ..Key::default()
                };
                let limit = Limit {
                    method: String::new(),
                    timing: timing(&[0.1]),
                };
                rows.push(Row::measured(key, case.bytes(), timing(ms), Some(limit)));
            }
        }
    }
    rows.iter_mut().for_each(change);
    let host = Host {
        isas: vec!["portable".into(), "avx2".into()],
        ..Host::default()
    };
    record(&workload, &cases, &rows, &host)
}

fn replayed(file: &str, engines: &[Engine]) -> Replay {
    replayed_with(file, engines, |_| {})
}

fn savings(replay: &Replay) -> Vec<String> {
    let remedies = replay.remedies.iter();
    remedies
        .map(|remedy| format!("{}: {:.1}", remedy.title, remedy.saved_ms))
        .collect()
}

#[test]
fn what_the_log_shows_ranks_above_what_was_measured() {
    // A pass has 9 reorders of 1 ms: 3 pack weights, and the others go to and fro between two layouts.
    let replay = replayed(&model_log(3), &BOTH);
    let expected = [
        "Keep one layout between layers: 18.0",
        "Pack weights once: 6.0",
        "Use a faster kernel: 16.2",
    ];
    assert_eq!(savings(&replay), expected);
    assert!(
        replay.remedies[0].lines[0]
            .code
            .contains("torch.channels_last")
    );
    assert!(
        replay
            .remedies
            .iter()
            .all(|remedy| !remedy.lines.is_empty())
    );
    assert_eq!(
        (replay.layout_ms, replay.remedies[1].saved_pass_ms),
        (Some(9.0), Some(3.0))
    );
    assert_eq!(replay.caveats, [""; 0]);
}

#[test]
fn a_slower_machine_saves_no_more_than_the_log_spent() {
    let log = format!(
        "onednn_verbose,info,cpu,runtime:OpenMP,nthr:8\nonednn_verbose,info,cpu,isa:Intel AVX-512\n{}",
        model_log(3)
    );
    let replay = replayed(
        &log,
        &[
            ("onednn", &[80.0], &[90.0]),
            ("layoutbench", &[20.0], &[30.0]),
        ],
    );
    assert_eq!(savings(&replay)[2], "Use a faster kernel: 20.2");
    for said in ["8 threads", "Intel AVX-512", "80.0x as long"] {
        assert!(replay.caveats[0].contains(said), "{:?}", replay.caveats);
    }
}

#[test]
fn a_reference_loop_does_not_stand_for_a_logged_jit_kernel() {
    let replay = replayed_with(&model_log(3), &BOTH, |row| {
        row.is_fallback = row.key.engine == "onednn"
    });
    assert!(!savings(&replay).concat().contains("faster kernel"));
    assert!(replay.caveats[0].contains("no tuned path here"));
}

#[test]
fn reuse_needs_slow_calls_after_the_first_pass() {
    let pass = model_log(1);
    let slow = pass.replacen(",1\n", ",11\n", 1);
    let reuse = |passes: [&str; 4], engines: &[Engine]| {
        let mut savings = savings(&replayed(&passes.concat(), engines));
        savings.pop().filter(|last| last.starts_with("Reuse"))
    };
    assert_eq!(
        reuse([&slow, &slow, &slow, &slow], &BOTH).unwrap(),
        "Reuse the destination: 40.0"
    );
    assert_eq!(reuse([&slow, &pass, &pass, &pass], &BOTH), None);
    assert_eq!(reuse([&pass, &pass, &slow, &pass], &BOTH), None);
    assert_eq!(
        reuse([&slow, &slow, &slow, &slow], &[("onednn", &[1.0], &[1.0])]),
        None
    );
}

#[test]
fn noise_small_savings_and_unmeasured_kernels_give_no_remedy() {
    let noisy: [Engine; 2] = [
        ("mine", &[2.0, 3.0, 4.0], &[3.0]),
        ("layoutbench", &[1.5, 2.5, 3.5], &[3.0]),
    ];
    assert_eq!(
        savings(&replayed("copy u8 8 a", &noisy)),
        ["Use a faster kernel (at most): 2.9"]
    );

    let long_layers = model_log(3).replace(",5\n", ",500\n");
    assert_eq!(savings(&replayed(&long_layers, &BOTH)), [""; 0]);

    let replay = replayed(&model_log(3), &BOTH[..1]);
    assert!(!savings(&replay).concat().contains("faster kernel"));
    assert!(replay.caveats[0].contains("--engine onednn"));
}

#[test]
fn two_logs_are_compared_by_their_steady_passes() {
    let pair = |a: &str, b: &str| record_pair([&parsed(a).unwrap(), &parsed(b).unwrap()]);
    let eager = model_log(3);
    let layers: String = eager
        .split_inclusive('\n')
        .filter(|line| line.contains("convolution"))
        .collect();
    let packed = layers.replacen(",5\n", ",35\n", 1);
    let both = pair(&eager, &packed).unwrap();
    assert_eq!(
        (both.ms(), both.winner(), both.break_even()),
        ([24.0, 15.0], Winner::Side(1, 1.6), Some(4))
    );
    assert_eq!(
        (&*both.kinds[0].name, both.kinds[0].ms(), both.cases.len()),
        ("reorder", -9.0, 4)
    );

    let uneven = model_log(2) + &model_log(1).replace(",5\n", ",9\n");
    assert_eq!(pair(&eager, &uneven).unwrap().winner(), Winner::TooClose);
    assert_eq!(
        pair(&eager, &model_log(1)).unwrap().winner(),
        Winner::Unknown
    );
    assert!(
        pair(&eager, "copy u8 8 a")
            .unwrap_err()
            .to_string()
            .contains("holds no times")
    );
}
